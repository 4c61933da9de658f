"""Writes receipts: an attempt before a request, and its outcome before progress is saved."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import Optional, Protocol

import orjson

from convalesce_events.errors import SetupProblem
from convalesce_events.peek import peek_id, peek_time
from convalesce_relay.delivery.interfaces import Attempt, Settlement
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.topics import Topics, ensure_topic
from convalesce_relay.receipts.format import (
    ATTEMPTED,
    Command,
    EventRef,
    ResultState,
    new_receipt,
)

_MOST_PER_WRITE = 1_000


class ClockLeadRecorder(Protocol):
    """Records how far hosts' clocks run ahead. It is flushed before the receipts are."""

    def note(self, emitted: float, appended: float) -> None:
        """Takes an event's own time and Kafka's, in Unix seconds. Never blocks."""

    def flush(self) -> None:
        """Blocks until what was noted is stored, or raises `SetupProblem`."""


class ReceiptWriter:
    """Collects receipts on one thread without blocking, while any other flushes them."""

    def __init__(
        self, cluster: Cluster, topics: Topics, command: Command, clock_leads: ClockLeadRecorder
    ) -> None:
        self._cluster = cluster
        self._topics = topics
        self._command = command
        self._clock_leads = clock_leads
        self._pending: deque[bytes] = deque()
        self._flushing = threading.Lock()
        self._topic_known = False

    @property
    def has_unwritten(self) -> bool:
        return bool(self._pending)

    def store_attempt(self, attempt: Attempt, replay_of: Optional[dict[str, str]] = None) -> None:
        """Blocks until the attempt is written, or raises `SetupProblem`."""
        receipt = new_receipt(ATTEMPTED, self._command, attempt.time, attempt.revision, [])
        if self._command is Command.REDRIVE:
            receipt["letters"] = [(each.offset, peek_id(each.value)) for each in attempt.records]
        else:
            receipt["topic_id"], receipt["partition"] = attempt.topic_id, attempt.partition
            receipt["offsets"] = _runs([each.offset for each in attempt.records])
            receipt["appended_ms"] = max([each.timestamp_ms for each in attempt.records])
        receipt["replay_of"] = replay_of
        # What an earlier failure has left goes first, so that attempts cannot pile up.
        if not self._topic_known:
            self.flush()
        self._pending.append(orjson.dumps(receipt))
        self.flush()

    def record(self, settlement: Settlement, replay_of: Optional[dict[str, str]] = None) -> None:
        """Queues a receipt for what was delivered, dead-lettered or dropped as purged."""
        delivered: list[EventRef] = []
        for item in settlement.delivered:
            record = item.record
            delivered.append(
                (record.offset, item.observation_id, item.chunk_index, item.chunk_count)
            )
            self._clock_leads.note(item.emitted_at.timestamp(), record.timestamp_ms / 1000)
        rejected: list[EventRef] = []
        for rejection in settlement.rejected:
            record = rejection.record
            rejected.append((record.offset, peek_id(record.value), None, None))
            self._clock_leads.note(peek_time(record.value) or 0, record.timestamp_ms / 1000)
        purged: list[EventRef] = [
            (record.offset, peek_id(record.value), None, None) for record in settlement.purged
        ]
        outcomes = {
            ResultState.DELIVERED: delivered,
            ResultState.DEAD_LETTERED: rejected,
            ResultState.PURGED: purged,
        }
        for state, events in outcomes.items():
            if events:
                time, revision = settlement.time, settlement.revision
                receipt = new_receipt(state, self._command, time, revision, events)
                if self._command is not Command.REDRIVE:
                    receipt["topic_id"] = settlement.topic_id
                    receipt["partition"] = settlement.partition
                receipt["replay_of"] = replay_of
                self._pending.append(orjson.dumps(receipt))

    def flush(self) -> None:
        """Writes all that is queued, or raises `SetupProblem` and keeps it.

        The first call makes sure of the topic, so call it once before sending anything.
        """
        with self._flushing:
            if not self._topic_known:
                ensure_topic(self._cluster, self._topics, self._topics.receipts)
            try:
                self._write_pending()
            except SetupProblem:
                self._topic_known = False
                raise
            self._topic_known = True

    def _write_pending(self) -> None:
        self._clock_leads.flush()
        left = len(self._pending)
        while left:
            values = [self._pending[index] for index in range(min(left, _MOST_PER_WRITE))]
            self._cluster.write(self._topics.receipts, [(None, value) for value in values])
            for _ in values:
                self._pending.popleft()
            left -= len(values)


def _runs(offsets: Sequence[int]) -> list[tuple[int, int]]:
    """Shortens ascending offsets to the start and the end of each unbroken run."""
    present = set(offsets)
    starts = [each for each in offsets if each - 1 not in present]
    return list(zip(starts, [each + 1 for each in offsets if each + 1 not in present]))
