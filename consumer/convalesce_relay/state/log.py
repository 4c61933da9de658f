"""Keeps a copy of the state topic: the latest value of each key, in the order of writing."""

import math
import struct
import threading
import time
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Optional, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from convalesce_events.errors import SetupProblem
from convalesce_relay.kafka.cluster import Cluster, Denied, MissingTopic, Span
from convalesce_relay.kafka.topics import Topics, ensure_topic

_SILENCE_SECONDS = 5
LEASES = "lease/"
LEASE_SECONDS = 30
_ORDER_HEADER = "convalesce.order"
_ORDER = struct.Struct(">qq")


class NotYet(SetupProblem):
    """Nothing may be sent for a moment, and nobody needs to act."""


class Entry(NamedTuple):
    order: tuple[int, int]
    """Minus the number of losses that it has survived, and the offset that it first had."""
    key: str
    value: bytes
    time: float
    """When Kafka took it, in Unix seconds."""
    seen: float
    """When this process read it, on the monotonic clock."""


Stored = TypeVar("Stored", bound="StoredRecord")


class StoredRecord(BaseModel):
    """A value in the state topic. Fields may never change within a version."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    version: Literal[1] = 1

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def read(cls: type[Stored], entry: Entry) -> Optional[Stored]:
        """Gives None for a value that is damaged, or that a later release wrote."""
        try:
            return cls.model_validate_json(entry.value)
        except ValidationError:
            return None


class StateLog:
    """Safe to share between threads. Only `refresh`, `restore` and `put` wait for Kafka.

    The copy forgets a key only for a tombstone: never because Kafka has lost it.
    """

    def __init__(self, cluster: Cluster, events_topic: str) -> None:
        self._cluster = cluster
        self._topics = Topics(events_topic)
        self.events_topic = events_topic
        self.topic = self._topics.state
        # Replaced and never changed, so that readers need no lock.
        self._entries: dict[str, Entry] = {}
        self._lost: set[str] = set()
        self._topic_id: Optional[str] = None
        self._read = Span(0, 0)
        self.read_at = -math.inf
        """The copy has all that was written before this, on the monotonic clock."""
        self._watching_since = -math.inf
        self._problem: Optional[str] = None
        self._reading = threading.Lock()

    def get(self, key: str) -> Optional[Entry]:
        return self._entries.get(key)

    def entries(self, prefix: str) -> list[Entry]:
        return sorted(entry for key, entry in self._entries.items() if key.startswith(prefix))

    def leases(self, prefix: str) -> list[Entry]:
        """Gives the leases of a kind, but for those that this process saw go unrenewed."""
        return [each for each in self.entries(prefix) if self.age(each) < LEASE_SECONDS]

    def age(self, entry: Entry) -> float:
        """Gives how long this process has seen an entry unchanged, so no two clocks need agree."""
        return self.read_at - max(entry.seen, self._watching_since)

    def drop_expired_leases(self) -> None:
        """Deletes what dead processes left, which each new one would have to wait out."""
        if old := [each.key for each in self.entries(LEASES) if self.age(each) >= LEASE_SECONDS]:
            self.put(dict.fromkeys(old))

    def put(self, values: Mapping[str, Optional[bytes]]) -> None:
        """Writes with acknowledgement; None deletes. The copy has it after the next refresh."""
        self._cluster.write(self.topic, [(key.encode(), value) for key, value in values.items()])

    def require_fresh(self) -> None:
        if self._problem:
            raise SetupProblem(self._problem)
        if self.read_at == -math.inf:
            raise NotYet(f"topic {self.topic} has not been read yet")
        if time.monotonic() - self.read_at > _SILENCE_SECONDS:
            raise SetupProblem(
                f"topic {self.topic} has not been read for {_SILENCE_SECONDS} s, so the rules may "
                "have changed: check the way to Kafka with `convalesce-relay check`"
            )

    def refresh(self, create: bool = False) -> None:
        """Reads to the topic's end. With `create`, makes the topic if it is missing."""
        with self._reading:
            try:
                self._catch_up(create)
            except SetupProblem as problem:
                self._problem = f"cannot read the stored rules: {problem}"
                raise
            self._problem = None

    def restore(self) -> int:
        """Writes back what Kafka has lost, each entry with its place, and gives their number."""
        with self._reading:
            lost = sorted(self._entries[key] for key in self._lost)
            if lost:
                records = [
                    (each.key.encode(), each.value, [(_ORDER_HEADER, _ORDER.pack(*each.order))])
                    for each in lost
                ]
                self._cluster.write(self.topic, records)
                self._lost.clear()
        return len(lost)

    def _catch_up(self, create: bool) -> None:
        started = time.monotonic()
        try:
            topic_id, span = self._locate()
        except SetupProblem as problem:
            if isinstance(problem, MissingTopic):
                self._start_over()
            if not (create and isinstance(problem, (MissingTopic, Denied))):
                raise
            ensure_topic(self._cluster, self._topics, self.topic)
            started = time.monotonic()
            topic_id, span = self._locate()
        if topic_id != self._topic_id or span.end < self._read.end or span.start > self._read.start:
            self._start_over()
        unread = Span(max(span.start, self._read.end), span.end)
        if unread.start < unread.end:
            entries = dict(self._entries)
            keys = {
                self._take(each, entries) for each in self._cluster.read(self.topic, {0: unread})
            }
            self._entries = entries
            self._lost -= keys
        if time.monotonic() - self.read_at > _SILENCE_SECONDS:
            # While Kafka was away, nobody could renew a lease.
            self._watching_since = time.monotonic()
        self._topic_id, self._read, self.read_at = topic_id, span, started

    def _locate(self) -> tuple[Optional[str], Span]:
        span = self._cluster.spans(self.topic)[0]
        # Asking for the id leaks memory in confluent-kafka, so an idle relay does not.
        unchanged = span == self._read and self._topic_id
        return self._topic_id if unchanged else self._cluster.topic_id(self.topic), span

    def _start_over(self) -> None:
        """Takes every entry for lost until it is read again, and for older than all that follow."""
        if self._read.end:
            self._entries = {
                key: entry._replace(order=(entry.order[0] - 1, entry.order[1]))
                for key, entry in self._entries.items()
            }
            self._lost = set(self._entries)
        self._read = Span(0, 0)

    @staticmethod
    def _take(message: Any, entries: dict[str, Entry]) -> str:
        key: str = (message.key() or b"").decode(errors="replace")
        if message.value() is None:
            entries.pop(key, None)
            return key
        kept = dict(message.headers() or ()).get(_ORDER_HEADER) or b""
        order = _ORDER.unpack(kept) if len(kept) == _ORDER.size else (0, message.offset())
        written = message.timestamp()[1] / 1000
        entries[key] = Entry(order, key, message.value(), written, time.monotonic())
        return key
