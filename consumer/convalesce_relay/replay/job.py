"""Sends a time range of the topic again, under today's rules."""

import logging
import threading
import uuid
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Callable

from convalesce_events.codec import decode, encode
from convalesce_events.peek import peek_id
from convalesce_relay.delivery.bounded_run import BoundedRun
from convalesce_relay.delivery.interfaces import Settlement
from convalesce_relay.events.reader import EventReader
from convalesce_relay.ids import COPY_LABEL
from convalesce_relay.kafka.reader import ShowProgress, Span, record_count
from convalesce_relay.kafka.record import Record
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
    """One run of the `replay` command."""

    def __init__(self, events: EventReader, request: ReplayRequest, stop: threading.Event) -> None:
        self._events = events
        self._request = request
        self._stop = stop
        self._selection = Selection.parse(request.since, request.until, request.filters)
        assert self._selection.since
        self._since = self._selection.since
        self._counts = ReplayCounts()
        # The original id of each record on its way under a new one.
        self._originals: dict[tuple[int, int], str] = {}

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
            self._counts.finished = all(
                self._send(plan, store, sink, lambda done: show(done, total))
                for plan in plans
                if record_count(plan.remaining) or not begun
            )
        self._counts.unreadable = self._events.unreadable
        return self._counts

    def _first_plan(self) -> ReplayPlan:
        warn_of_retention(self._events, self._since)
        return new_plan(self._events, self._since, self._selection.until, uuid.uuid4())

    def _send(
        self, plan: ReplayPlan, store: ProgressStore, sink: Sink, show: Callable[[int], None]
    ) -> bool:
        sender, dead_letters, receipts = sink
        counts = self._counts
        scanned_at_end = counts.scanned + record_count(plan.remaining)

        def settled(settlement: Settlement) -> None:
            counts.selected += len(settlement.delivered)
            counts.dead_lettered += len(settlement.rejected)
            replay_of = self._take_originals(settlement) if self._request.as_new else None
            receipts.record(settlement._replace(topic_id=plan.topic_id), replay_of)

        def save(finished: bool = False) -> None:
            for partition, position in run.positions().items():
                end = plan.remaining[partition].end
                plan.remaining[partition] = Span(end if finished else position, end)
            receipts.flush()
            store.save(plan)
            counts.scanned = scanned_at_end - record_count(plan.remaining)
            show(counts.scanned)

        starts = {partition: span.start for partition, span in plan.remaining.items()}
        run = BoundedRun(
            sender,
            starts,
            dead_letters.write,
            settled,
            lambda record: record.value is None,
            self._request.rate,
        )
        store.save(plan)
        finished = run.ship(self._records(plan), save, self._stop)
        save(finished)
        return finished

    def _records(self, plan: ReplayPlan) -> Iterator[Record]:
        """Yields every record, so that progress moves on; those not selected have no value."""
        spans = dict(plan.remaining)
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
        removed = sum(max(0, min(end, kept[part].start) - start) for part, (start, end) in skipped)
        if removed:
            log.warning("retention removed %d events of the range before they were read", removed)

    def _renamed(self, record: Record, namespace: uuid.UUID) -> Record:
        """Puts the new id in the bytes themselves, with the original's, which a purge goes by."""
        event = decode(record.value, self._events.lookup)
        original = self._originals[record[:2]] = str(event["observation_id"])
        event["observation_id"] = uuid.uuid5(namespace, original)
        event["labels"][COPY_LABEL] = original
        return record._replace(value=encode(event))

    def _take_originals(self, settlement: Settlement) -> dict[str, str]:
        records = [item.record for item in settlement.delivered]
        records += [rejection.record for rejection in settlement.rejected]
        records += settlement.purged
        return {
            peek_id(record.value) or "": self._originals.pop(record[:2])
            for record in records
            if record[:2] in self._originals
        }
