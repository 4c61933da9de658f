"""Defines what the shipper exchanges with the rest of the relay: items, senders and settlements."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Callable, NamedTuple, Optional, Protocol

from convalesce_relay.kafka.record import Record, Rejection

ATTEMPT_SECONDS = 60
"""How long a stored `Attempt` allows requests. Readers of stored attempts rely on it."""


class Item(NamedTuple):
    """Bytes that are ready to send, with the facts of the event that they came from."""

    record: Record
    observation_id: str
    emitted_at: datetime
    checkpoint: Optional[str]
    chunk_index: Optional[int]
    chunk_count: Optional[int]
    masked: Sequence[bytes]
    """The reason for each thing that was left out of it."""
    body: bytes
    completes_record: bool
    """False for all but the last item of a record that had to be split."""


class Preparer(NamedTuple):
    """Turns records into items under one revision of the rules.

    Its items may be sent only while it is the sender's current preparer.
    """

    revision: int
    prepare: Callable[[Sequence[Record]], Iterator[Sequence[Item]]]
    """Gives the items of each record in turn, and may stop after any. It never waits.

    A record without items is purged, and is never to be sent.
    Raises `Unreadable`, `SetupProblem` or `Pending` in the turn of the record that is the cause.
    """


class Limits(NamedTuple):
    """The most that one request may contain, and how many requests may run at once."""

    batch_items: int
    batch_bytes: int
    requests_in_flight: int


class Sender(Protocol):
    """All that the shipper knows of a receiver and of the rules."""

    @property
    def limits(self) -> Limits:
        """The limits on requests, which never change."""

    def preparer(self) -> Preparer:
        """Gives the current one without waiting, or raises `Pending` or `SetupProblem`."""

    def send(self, preparer: Preparer, bodies: Sequence[bytes]) -> None:
        """Waits until the bodies are accepted, or raises `NotNow`, `Refused` or `SetupProblem`.

        Raises `Pending`, having sent nothing, if the preparer's rules may no longer be in force.
        """

    def explain(self, answer: bytes) -> str:
        """Makes the body of a refusal, which may quote the data, fit to show."""


class Attempt(NamedTuple):
    """The records that one partition's next requests may carry, and under which revision."""

    partition: int
    time: float
    """Seconds since the epoch. The requests begin within `ATTEMPT_SECONDS` of it."""
    revision: int
    records: Sequence[Record]
    topic_id: Optional[str]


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


class Callbacks(Protocol):
    """What the shipper needs from whoever drives it."""

    def store_attempt(self, attempt: Attempt) -> None:
        """Blocks a worker until the attempt is stored, or raises `SetupProblem`."""

    def reject(self, rejections: list[Rejection]) -> None:
        """Blocks a worker until these records are safe elsewhere, or raises `SetupProblem`."""

    def on_settled(self, settlement: Settlement) -> None:
        """Learns that events need nothing more. It runs on the loop, and must not block."""

    def on_answer(self, outcome: str, seconds: float) -> None:
        """Learns how a request ended. It runs on the loop, and must not block."""
