"""Defines the interface through which a host hands events to Kafka, directly or by a gateway.

`kafka.KafkaPublisher` and `gateway.GatewayPublisher` implement it. A process imports only the one
that it uses, so a host behind a gateway never loads the Kafka client.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, Optional

from convalesce_emit_gx.waiting import Deadline
from convalesce_events.config.settings import DEAD_LETTER_HEADROOM_BYTES

# Just under Kafka's default. An outbox entry may be sealed, and then cannot be split later.
ASSUMED_LIMIT_BYTES = 1_000_000
# Asking for the limit costs a round trip, and hardly any topic refuses a record this small.
_SAFE_WITHOUT_ASKING_BYTES = 32_768


class Record(NamedTuple):
    """One Kafka record. Its value is an encoded event, without Schema Registry framing."""

    key: bytes
    value: bytes

    @property
    def size(self) -> int:
        return len(self.key) + len(self.value)


class Status(Enum):
    """What has become of a record that was sent."""

    PENDING = auto()
    # Every in-sync replica has it.
    ACKNOWLEDGED = auto()
    # Nobody could take it in time. It may have arrived all the same.
    UNAVAILABLE = auto()
    # The set-up is wrong, such as a login or a topic. The record is fine.
    REFUSED = auto()
    # These two are faults of the record, so sending it again is no use.
    TOO_LARGE = auto()
    INVALID = auto()


class Delivery:
    """Follows one record until it is answered. Another thread may set its status."""

    def __init__(self, record: Record, topic: str) -> None:
        self.record = record
        self.topic = topic
        self.status = Status.PENDING
        # The publisher's own account of a failure, which `Publisher.explain` puts into words.
        self.error: Any = None
        # In Unix seconds, if the topic stamps records by the broker's clock.
        self.broker_time: Optional[float] = None

    @property
    def settled(self) -> bool:
        return self.status is not Status.PENDING

    @property
    def acknowledged(self) -> bool:
        return self.status is Status.ACKNOWLEDGED

    @property
    def unanswered(self) -> bool:
        return self.status in (Status.PENDING, Status.UNAVAILABLE)

    @property
    def too_large(self) -> bool:
        return self.status is Status.TOO_LARGE


class Publisher(ABC):
    """A process's way to the events topic. Threads may share one.

    No method blocks past the deadline that it is given, and one without a deadline never blocks.
    After `report_outage`, a publisher looks for the topic in the background, and clears `outage`
    when it is back. Constructing one raises `SettingsError` for a bad setting.
    """

    topic: str
    # The largest record that this client will send, whatever the topic takes.
    client_limit: int
    # Why nothing can be published now, with the fix. None while all is thought to be well.
    outage: Optional[str] = None

    @abstractmethod
    def require_ready(self, deadline: Deadline) -> None:
        """Waits until `send` may be called. During an outage it raises `Unavailable` at once."""

    @abstractmethod
    def send(self, records: Sequence[Record], topic: str = "") -> Sequence[Delivery]:
        """Starts to send records, in order, to the given topic or else to the publisher's own."""

    @abstractmethod
    def wait(self, deliveries: Sequence[Delivery], end: float) -> None:
        """Waits until all are settled or waiting is no use, at most until monotonic time `end`."""

    @abstractmethod
    def explain(self, failed: Delivery) -> str:
        """Says in one line why a record was not acknowledged, and how to fix that."""

    @abstractmethod
    def report_outage(self, cause: str) -> None:
        """Notes that a record was not acknowledged, so that later callers need not wait."""

    @abstractmethod
    def retry_now(self) -> None:
        """Cuts short the pause before the next look for the topic."""

    @abstractmethod
    def record_limit(self, deadline: Deadline, *, afresh: bool) -> Optional[int]:
        """Gives the topic's max.message.bytes, if half the time left is enough to learn it."""

    @abstractmethod
    def assume_record_limit(self, limit: int) -> None:
        """Lowers the limit, after a record within it was refused as too large."""

    @abstractmethod
    def close(self, wait: float) -> None:
        """Stops the background work, and waits at most this many seconds for it to end."""

    def publish(self, records: Sequence[Record], deadline: Deadline) -> Sequence[Delivery]:
        """Sends records and waits for their answers. Raises `Unavailable` during an outage."""
        self.require_ready(deadline)
        deliveries = self.send(records)
        with deadline.waiting() as end:
            self.wait(deliveries, end)
        return deliveries


class SizeLimit:
    """Finds how large a record the topic takes, as far as one result needs to know."""

    def __init__(self, publisher: Optional[Publisher], deadline: Deadline) -> None:
        self._publisher = publisher
        self._deadline = deadline
        self._client_limit = publisher.client_limit if publisher else ASSUMED_LIMIT_BYTES
        self._limit = min(_SAFE_WITHOUT_ASKING_BYTES, self._client_limit)
        self._asked = False

    def takes(self, size: int) -> bool:
        """Tells whether a record of this size fits, with room for a dead letter's headers."""
        needed = size + DEAD_LETTER_HEADROOM_BYTES
        if needed > self._limit and not self._asked:
            self._ask(afresh=False)
        return needed <= self._limit

    def lower_below(self, refused_size: int) -> None:
        """Asks for the limit again, and halves it if that does not explain the refusal."""
        self._ask(afresh=True)
        if self.takes(refused_size):
            self._limit = refused_size // 2 + DEAD_LETTER_HEADROOM_BYTES
            if self._publisher:
                self._publisher.assume_record_limit(self._limit)

    def _ask(self, *, afresh: bool) -> None:
        self._asked = True
        learnt = self._publisher and self._publisher.record_limit(self._deadline, afresh=afresh)
        self._limit = min(learnt or ASSUMED_LIMIT_BYTES, self._client_limit)
