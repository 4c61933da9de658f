"""Gathers what is known of results: their records, receipts, dead letters and the relays' offsets.

Senders write a receipt first, then a letter's mark or an offset. A trace reads them in the
opposite order, so an event that is settled meanwhile is seen as it was before, or as it is after.
"""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator

from convalesce_events.errors import SetupProblem
from convalesce_events.event import Summary
from convalesce_relay.dead_letters.format import Letter
from convalesce_relay.dead_letters.reader import DeadLetterReader
from convalesce_relay.events.contents import Matcher
from convalesce_relay.events.reader import EventReader
from convalesce_relay.ids import IdSet, parse_id
from convalesce_relay.kafka.clients import MissingTopic
from convalesce_relay.kafka.reader import ShowProgress, Span
from convalesce_relay.kafka.record import Record
from convalesce_relay.operations.trace_state import Evidence, StoredEvent, Trace, judge
from convalesce_relay.receipts.format import ResultState
from convalesce_relay.receipts.reader import ReceiptReader
from convalesce_relay.selection import Selection

# A round takes about 1 KB for each result, and reads all the receipts.
ROUND_RESULTS = 80_000


class Tracer:
    """Collects the evidence on results for `trace`. Each method blocks on Kafka."""

    def __init__(
        self,
        events: EventReader,
        receipts: ReceiptReader,
        dead_letters: DeadLetterReader,
        show: ShowProgress,
    ) -> None:
        self._events = events
        self._receipts = receipts
        self._dead_letters = dead_letters
        self._show = show

    def selected(self, selection: Selection) -> Iterator[Trace]:
        """Traces each selected result that is on the topic, in rounds that bound the memory."""
        whole: dict[str, list[StoredEvent]] = {}
        chunked: dict[str, list[StoredEvent]] = defaultdict(list)
        seen = IdSet()
        for record, summary in self._events.select(selection, self._show, with_purged=True):
            name = str(summary["observation_id"])
            if summary["chunk_count"]:
                # These wait for the last round, by when all their chunks have been seen.
                chunked[name].append(_stored_event(record, summary))
            elif seen.add(name):
                whole[name] = [_stored_event(record, summary)]
            if len(whole) == ROUND_RESULTS:
                yield from self._oldest_first(whole)
                whole = {}
        for text, events in whole.items():
            chunked[text] += events
        yield from self._oldest_first(chunked)

    def one(self, given: str, selection: Selection) -> Iterator[Trace]:
        """Traces one result, unless the selection rules it out."""
        name = parse_id(given)
        evidence = self._evidence({name})
        found = self._records_of(name, evidence)
        values = [record.value for record, _ in found]
        matcher = Matcher(selection, self._events.documents, evidence.purged, lambda: values)
        if not all(matcher.match(record.value, summary) for record, summary in found):
            return
        known = (evidence.receipts, evidence.letters, evidence.discarded, evidence.purged)
        if not (found or any(name in each for each in known)):
            raise SetupProblem(
                f"nothing is known of {name}: topic {self._events.topic} holds no readable "
                "event of that id. If it was spooled, run `convalesce-relay flush` on its host"
            )
        yield judge(name, [_stored_event(*each) for each in found], evidence)

    def _oldest_first(self, results: dict[str, list[StoredEvent]]) -> Iterator[Trace]:
        if results:
            evidence = self._evidence(results)
            for name in sorted(results, key=lambda name: results[name][0].emitted_at):
                yield judge(name, results[name], evidence)

    def _evidence(self, names: Collection[str]) -> Evidence:
        positions = self._events.positions()
        letters: list[Letter] = []
        with contextlib.suppress(MissingTopic):
            letters = self._dead_letters.scan(names, self._show).letters
        # After the letters, since a command notes a discard before it removes the letter.
        discarded = self._dead_letters.notes.discarded_ids()
        receipts = self._receipts.find(names, self._show)
        by_name = {each.name: each for each in letters}
        return Evidence(positions, by_name, discarded, receipts, self._events.purges.read())

    def _records_of(self, name: str, evidence: Evidence) -> list[tuple[Record, Summary]]:
        """Reads one record where a receipt puts the result. Searches the topic otherwise."""
        kept = self._events.spans(None)
        locations = [each.location for each in evidence.receipts.get(name, ()) if each.location]
        if locations and locations[0][0] in kept:
            partition, offset = locations[0]
            span = Span(max(offset, kept[partition].start), offset + 1)
            found = list(self._events.with_id(name, {partition: span}, self._show))
            whole = any(not summary["chunk_count"] for _, summary in found)
            if whole or judge(name, [], evidence).state is ResultState.DELIVERED:
                return found
        cuts = {
            part: max(span.start, evidence.positions.get(part, 0)) for part, span in kept.items()
        }
        waiting = {part: Span(cuts[part], span.end) for part, span in kept.items()}
        settled = {part: Span(span.start, cuts[part]) for part, span in kept.items()}
        found = []
        for spans in (waiting, settled):
            for record, summary in self._events.with_id(name, spans, self._show):
                found.append((record, summary))
                if not summary["chunk_count"]:
                    return found
        return found


def _stored_event(record: Record, summary: Summary) -> StoredEvent:
    return StoredEvent(
        record.partition,
        record.offset,
        summary["chunk_index"],
        summary["chunk_count"],
        summary["emitted_at"],
        summary["checkpoint"] and sys.intern(summary["checkpoint"]),
        sys.intern(summary["host"]),
        summary["success"],
        tuple(sys.intern(text) for label in summary["labels"].items() for text in label),
    )
