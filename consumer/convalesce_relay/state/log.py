"""Keeps a copy of the state topic, and writes back what Kafka loses of it."""

import contextlib
import getpass
import logging
import math
import os
import socket
import struct
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Optional, TypeVar, Union

from pydantic import BaseModel, ConfigDict, ValidationError

from convalesce_events.errors import SetupProblem
from convalesce_relay.kafka.clients import Denied, MissingTopic
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.follower import Diverged, Follower
from convalesce_relay.kafka.topics import Topics, ensure_topic
from convalesce_relay.text import counted

TRUSTED_SECONDS = 10
"""How long a copy counts as current after the leader has confirmed it."""

REVISIONS = "rules/"
BINDINGS = "destination/"
PURGES = "purged/"
REPORTS = "relay/"
LEASES = "lease/"
# Each of these keys is written once and never deleted, and their order matters.
_HISTORY = (REVISIONS, BINDINGS)
# These describe running processes, so a lost one is not worth writing back.
_TRANSIENT = (REPORTS, LEASES)

_ORDER_HEADER = "convalesce.order"
_ORDER = struct.Struct(">qq")
# The header stores its time minus this. Release 0.2.0 needs a negative number to sort it first.
_ORDER_BIAS = 2**62
_LOST = -1
_SPARE_RECORDS = 10_000

log = logging.getLogger(__name__)


class StateItem(NamedTuple):
    """The latest value of one key of the state topic."""

    order: tuple[int, int]
    """A sort key, in the order of first writing. For revisions and bindings: time and offset."""
    key: str
    value: bytes
    time: float
    """When Kafka appended the record, in Unix seconds."""
    offset: int
    """Negative if the topic has lost the record."""


RecordType = TypeVar("RecordType", bound="StoredRecord")


class StoredRecord(BaseModel):
    """A value in the state topic. Fields may never change within a version."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    version: Literal[1] = 1

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def read(cls: type[RecordType], item: Optional[StateItem]) -> Optional[RecordType]:
        """Gives None for a value that is absent or damaged, or that a later release wrote."""
        try:
            return cls.model_validate_json(item.value) if item else None
        except ValidationError:
            return None


def author() -> str:
    """Gives the `user@host` that signs stored records. Only Kafka's audit log can prove it."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = str(os.getuid())  # Containers often run as an id that has no name.
    return f"{user}@{socket.gethostname()}".encode(errors="replace").decode()


class StateLog:
    """A copy of the state topic. Safe to share between threads.

    It forgets a key only for a tombstone, never because Kafka has lost it. `get` and `items`
    answer from memory; the other methods may wait for Kafka, and raise `SetupProblem`.
    """

    def __init__(self, cluster: Cluster, events_topic: str) -> None:
        self._cluster = cluster
        self._topics = Topics(events_topic)
        self.events_topic = events_topic
        self.topic = self._topics.state
        self.confirmed_at = -math.inf
        """The copy has all that was written before this time, on the monotonic clock."""
        self.whole_reads = 0
        """How often the topic has been read from its start."""
        # Replaced and never changed, so that readers need no lock.
        self._items: dict[str, StateItem] = {}
        self._follower: Optional[Follower] = None
        self._refreshed_at = -math.inf
        self._trimmed_at = 0
        self._reading = threading.Lock()

    def get(self, key: str) -> Optional[StateItem]:
        return self._items.get(key)

    def items(self, prefix: Union[str, tuple[str, ...]]) -> list[StateItem]:
        return sorted(item for key, item in self._items.items() if key.startswith(prefix))

    def put(self, values: Mapping[str, Optional[bytes]]) -> None:
        """Writes with acknowledgement; None deletes. The copy has it after the next refresh."""
        self._cluster.write(self.topic, [(key.encode(), value) for key, value in values.items()])

    @property
    def is_stale(self) -> bool:
        """Whether the last refresh was so long ago that the next must read the topic whole."""
        unwatched = time.monotonic() - self._refreshed_at
        return self._follower is None or unwatched > self._cluster.time_limit(TRUSTED_SECONDS)

    def has_new_records(self) -> bool:
        """Tells whether records have arrived that `refresh` would take up. Makes no request."""
        with self._reading:
            return self._follower is None or self._follower.has_new_records()

    def refresh(self, create: bool = False) -> None:
        """Reads to the end that the leader names. With `create`, makes a missing topic."""
        with self._reading:
            try:
                self._catch_up()
            except (MissingTopic, Denied):
                if not create:
                    raise
                ensure_topic(self._cluster, self._topics, self.topic)
                self._catch_up()

    def close(self) -> None:
        """Disconnects. The next refresh connects again."""
        with self._reading:
            self._drop_follower()

    def restore(self, before_offset: int = 0) -> None:
        """Writes back the items that the topic has lost, or that stood before an offset."""
        if count := self._write_again(before_offset):
            log.warning("restored %s that %s had lost", counted(count, "record"), self.topic)

    def maintain(self) -> None:
        """Restores what retention has removed, and bounds a topic that Kafka does not compact."""
        start, end = self._cluster.spans(self.topic)[0]
        if any(item.offset < start for item in self._items.values()):
            # Another relay may have written them again just now.
            self.refresh()
            self.restore(start)
        spare = max(_SPARE_RECORDS, 2 * len(self._items))
        if end - max(start, self._trimmed_at) > spare or end < self._trimmed_at:
            self._trimmed_at = end
            try:
                keeps_all = self._cluster.topic_config(self.topic).get("cleanup.policy") == "delete"
            except Denied:
                # It is probably compacted, and then Kafka refuses.
                with contextlib.suppress(SetupProblem):
                    self._trim(start, end - spare // 2)
            else:
                if keeps_all:
                    self._trim(start, end - spare // 2)

    def _trim(self, start: int, middle: int) -> None:
        """Deletes the older records. Keys that change often are newer, so no copy races them."""
        if middle > start:
            # This deletes nothing, but fails without the right to, before anything is written.
            self._cluster.delete_before(self.topic, {0: 0})
            self.refresh()
            self._write_again(middle)
            self._cluster.delete_before(self.topic, {0: middle})

    def _write_again(self, before_offset: int) -> int:
        """Appends a copy of each item that stands before an offset, and gives their number."""
        old = [
            item
            for item in self._items.values()
            if item.offset < before_offset and not item.key.startswith(_TRANSIENT)
        ]
        records: list[tuple[Any, ...]] = []
        if any(item.key.startswith(_HISTORY) for item in old):
            # All of it, so that what survived and what was lost stay in one order.
            for (milliseconds, offset), key, value, *_ in self.items(_HISTORY):
                header = _ORDER_HEADER, _ORDER.pack(milliseconds - _ORDER_BIAS, offset)
                records.append((key.encode(), value, [header]))
        records += ((e.key.encode(), e.value) for e in old if not e.key.startswith(_HISTORY))
        if records:
            self._cluster.write(self.topic, records)
            self.refresh()
        return len(old)

    def _catch_up(self) -> None:
        if self.is_stale:
            self._drop_follower()
        started = time.monotonic()
        try:
            if not self._read_on():
                self._read_whole()
        except SetupProblem:
            self._drop_follower()
            raise
        self.confirmed_at, self._refreshed_at = started, time.monotonic()

    def _read_on(self) -> bool:
        """Takes up new records. False if the topic is not, or not surely, the one read so far."""
        if self._follower is None:
            return False
        try:
            records = self._follower.read()
        except (Diverged, SetupProblem):
            return False
        if records:
            self._items = _updated(self._items, records)
        return True

    def _read_whole(self) -> None:
        self._drop_follower()
        self._follower = Follower(self._cluster, self.topic)
        try:
            records = self._follower.read()
        except Diverged:
            raise SetupProblem(f"topic {self.topic} changed while it was read: try again") from None
        found, known = _updated({}, records), self._items
        deleted = {key for key in map(_key, records) if not key.startswith(_HISTORY)} - found.keys()
        lost = {
            key: item._replace(offset=_LOST)
            for key, item in known.items()
            if not (key in found or key in deleted or key.startswith(_TRANSIENT))
        }
        items = {**found, **lost}
        # A backup's records have new times and offsets, but keep the order that they had.
        for item in self.items(_HISTORY):
            now = items[item.key]
            items[item.key] = now._replace(order=min(item.order, now.order))
        self._items = items
        self.whole_reads += 1

    def _drop_follower(self) -> None:
        """Keeps the orders that a failed read had received, since Kafka may have lost them now."""
        if self._follower:
            orders = (r for r in self._follower.close() if _key(r).startswith((*_HISTORY, PURGES)))
            self._items = _updated(self._items, orders)
        self._follower = None


def _updated(items: Mapping[str, StateItem], records: Iterable[Any]) -> dict[str, StateItem]:
    updated = dict(items)
    latest = max((item.order[0] for item in items.values()), default=0)
    for record in records:
        key, value, offset = _key(record), record.value(), record.offset()
        milliseconds, known = record.timestamp()[1], updated.get(key)
        if not key.startswith(_HISTORY):
            if value is None:
                updated.pop(key, None)
            else:
                updated[key] = StateItem((0, offset), key, value, milliseconds / 1000, offset)
        elif value is not None:
            # Kafka's time also places a lost record among those that were written after the loss.
            order = _first_order(record) or (max(milliseconds, latest + 1), offset)
            order = min(order, known.order) if known else order
            updated[key] = StateItem(order, key, value, milliseconds / 1000, offset)
            latest = max(latest, order[0])
        elif known:
            updated[key] = known._replace(offset=_LOST)
    return updated


def _first_order(record: Any) -> Optional[tuple[int, int]]:
    """Gives the order that a record had before it was written back, if it was."""
    header = dict(record.headers() or ()).get(_ORDER_HEADER) or b""
    if len(header) != _ORDER.size:
        return None
    first, offset = _ORDER.unpack(header)
    # Release 0.2.0 wrote a small negative number here, and no time.
    return first + _ORDER_BIAS if first < -_ORDER_BIAS // 2 else first, offset


def _key(record: Any) -> str:
    return str((record.key() or b"").decode(errors="replace"))
