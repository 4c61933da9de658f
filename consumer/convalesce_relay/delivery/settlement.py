"""Defines what the shipper reports once events are delivered or dead-lettered."""

from collections.abc import Sequence
from typing import NamedTuple, Optional

from convalesce_relay.delivery.prepare import Item
from convalesce_relay.kafka.record import Rejection


class Settlement(NamedTuple):
    """One accepted request, or one confirmed write of dead letters, of one partition."""

    partition: int
    time: float
    """Seconds since the epoch."""
    revision: int
    delivered: Sequence[Item]
    """One for each record that has now been accepted whole."""
    rejected: Sequence[Rejection]
    topic_id: Optional[str] = None
