"""Defines the three outputs that `run` and `replay` share."""

from typing import NamedTuple

from convalesce_relay.dead_letters.writer import DeadLetterWriter
from convalesce_relay.delivery.interfaces import Sender
from convalesce_relay.receipts.writer import ReceiptWriter


class Sink(NamedTuple):
    """Where events are sent, and where what became of them is recorded."""

    sender: Sender
    dead_letters: DeadLetterWriter
    receipts: ReceiptWriter
