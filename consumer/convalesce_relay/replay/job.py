"""Sends a time range of the topic again, under today's rules."""

import logging
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Callable

from convalesce_events.codec import decode, encode
from convalesce_events.peek import peek_id
from convalesce_relay.delivery.bounded_run import BoundedRun
from convalesce_relay.delivery.interfaces import Attempt, Settlement
from convalesce_relay.events.reader import EventReader
from convalesce_relay.ids import COPY_LABEL, peek_original_id
from convalesce_relay.kafka.reader import ShowProgress, Span, record_count
from convalesce_relay.kafka.record import Record, Rejection
from convalesce_relay.replay.plan import (
    ProgressStore,
    ReplayPlan,
    ReplayRequest,
    new_plan,
    resumed_plans,
    warn_of_retention,
)
from convalesce_relay.selection import Selection
from convalesce_relay.sink import Sink

log = logging.getLogger(__name__)


@dataclass
class ReplayCounts:
    """What `replay` did, or with `--dry-run` would do."""

    scanned: int = 0
    selected: int = 0
    dead_lettered: int = 0
    unreadable: int = 0
    finished: bool = False


class Replay:
    """One run of `replay`. Its methods block until it is done or `stop` is set."""

    def __init__(self, events: EventReader, request: ReplayRequest, stop: threading.Event) -> None:
        self._events = events
        self._request = request
        self._stop = stop
        self._selection = Selection.parse(request.since, request.until, request.filters)
        assert self._selection.since
        self._since = self._selection.since
        self._counts = ReplayCounts()

    def count(self, show: ShowProgress) -> ReplayCounts:
        """Does the dry run, which sends nothing, and neither reads nor leaves progress."""
        counts, spans = self._counts, self._first_plan().remaining
        for _, summary in self._events.scan(self._selection, spans, show):
            if self._stop.is_set():
                break
            counts.scanned += 1
            counts.selected += summary is not None
        else:
            counts.finished = True
        counts.unreadable = self._events.unreadable
        return counts

    def send(self, store: ProgressStore, sink: Sink, show: ShowProgress) -> ReplayCounts:
        with closing(store):
            begun = None if self._request.restart else store.unfinished()
            if begun:
                plans = resumed_plans(self._events, begun, self._since, self._selection.until)
            else:
                plans = [self._first_plan()]
            total = sum(record_count(plan.remaining) for plan in plans)
            sink.receipts.flush()
            tasks = (
                _PlanTask(
                    plan,
                    self._request,
                    self._events,
                    store,
                    sink,
                    self._counts,
                    lambda done: show(done, total),
                )
                for plan in plans
                if record_count(plan.remaining) or not begun
            )
            self._counts.finished = all(task.run(self._stop) for task in tasks)
        self._counts.unreadable = self._events.unreadable
        return self._counts

    def _first_plan(self) -> ReplayPlan:
        warn_of_retention(self._events, self._since)
        return new_plan(self._events, self._since, self._selection.until, uuid.uuid4())


class _PlanTask:
    """The `BoundedTask` of `replay`: the sending of one plan. It adds to the replay's counts."""

    def __init__(
        self,
        plan: ReplayPlan,
        request: ReplayRequest,
        events: EventReader,
        store: ProgressStore,
        sink: Sink,
        counts: ReplayCounts,
        show: Callable[[int], None],
    ) -> None:
        self._plan = plan
        self._request = request
        self._events = events
        self._store = store
        self._sink = sink
        self._counts = counts
        self._show = show
        self._scanned_at_end = counts.scanned + record_count(plan.remaining)

    def run(self, stop: threading.Event) -> bool:
        """Blocks until the plan is sent (True) or `stop` is set (False)."""
        remaining = self._plan.remaining
        starts = {partition: span.start for partition, span in remaining.items()}
        self._store.save(self._plan)
        finished = BoundedRun(self._sink.sender, self, starts, self._request.rate).ship(stop)
        if finished:
            self.save({partition: span.end for partition, span in remaining.items()})
        return finished

    def wants(self, record: Record) -> bool:
        return record.value is not None

    def store_attempt(self, attempt: Attempt) -> None:
        replay_of = _originals_of(attempt.records) if self._request.as_new else None
        self._sink.receipts.store_attempt(attempt._replace(topic_id=self._plan.topic_id), replay_of)

    def reject(self, rejections: list[Rejection]) -> None:
        self._sink.dead_letters.write(rejections)

    def on_settled(self, settlement: Settlement) -> None:
        self._counts.selected += len(settlement.delivered)
        self._counts.dead_lettered += len(settlement.rejected)
        records = [item.record for item in settlement.delivered]
        records += [rejection.record for rejection in settlement.rejected]
        records += settlement.purged
        replay_of = _originals_of(records) if self._request.as_new else None
        self._sink.receipts.record(settlement._replace(topic_id=self._plan.topic_id), replay_of)

    def save(self, positions: Mapping[int, int]) -> None:
        remaining = self._plan.remaining
        for partition, position in positions.items():
            remaining[partition] = Span(position, remaining[partition].end)
        self._sink.receipts.flush()
        self._store.save(self._plan)
        self._counts.scanned = self._scanned_at_end - record_count(remaining)
        self._show(self._counts.scanned)

    def records(self) -> Iterator[Record]:
        """Yields every record, so that progress moves on; those not selected have no value."""
        plan, spans = self._plan, dict(self._plan.remaining)
        selection = Selection(plan.since, plan.until, self._request.filters)
        expected = {partition: span.start for partition, span in spans.items()}
        skipped: list[tuple[int, Span]] = []
        for record, summary in self._events.scan(selection, spans):
            if record.offset > expected[record.partition]:
                skipped.append((record.partition, Span(expected[record.partition], record.offset)))
            expected[record.partition] = record.offset + 1
            if summary is None:
                yield record._replace(value=None)
            else:
                yield self._renamed(record, plan.id_namespace) if self._request.as_new else record
        skipped += [(part, Span(expected[part], span.end)) for part, span in spans.items()]
        # Transaction markers leave gaps too; only offsets below the log's start were removed.
        kept = self._events.cluster.spans(self._events.topic)
        removed = sum(
            max(0, min(end, kept[part].start) - start)
            for part, (start, end) in skipped
            if part in kept
        )
        if removed:
            log.warning("retention removed %d events of the range before they were read", removed)

    def _renamed(self, record: Record, namespace: uuid.UUID) -> Record:
        """Puts the new id in the bytes themselves, with the original's, which a purge goes by."""
        event = decode(record.value, self._events.lookup)
        original = str(event["observation_id"])
        event["observation_id"] = uuid.uuid5(namespace, original)
        event["labels"][COPY_LABEL] = original
        return record._replace(value=encode(event))


def _originals_of(records: Iterable[Record]) -> dict[str, str]:
    """Gives each copy's original id, from its bytes: a recreated topic gives offsets out again."""
    return {peek_id(each.value) or "": peek_original_id(each.value) or "" for each in records}
