"""Defines what the shipper reports once events are delivered, dead-lettered or dropped."""

from collections.abc import Sequence
from typing import NamedTuple, Optional

from convalesce_relay.delivery.prepare import Item
from convalesce_relay.kafka.record import Record, Rejection


class Settlement(NamedTuple):
    """One partition's accepted request, confirmed write of dead letters, or purged records."""

    partition: int
    time: float
    """Seconds since the epoch."""
    revision: int
    delivered: Sequence[Item]
    """One for each record that has now been accepted whole."""
    rejected: Sequence[Rejection]
    topic_id: Optional[str] = None
    purged: Sequence[Record] = ()
