"""Works out what became of results, from their records, receipts, dead letters and offsets.

Only a receipt makes a result delivered. Senders write a receipt first, then a letter's mark or an
offset. A trace reads them in the opposite order, so an event that is settled meanwhile is seen as
it was before, or as it is after.
"""

import contextlib
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timezone
from typing import NamedTuple, Optional, Union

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
from convalesce_relay.receipts.format import ResultState
from convalesce_relay.receipts.reader import EventReceipt, ReceiptReader
from convalesce_relay.selection import Selection

# A round takes about 1 KB for each result, and reads all the receipts.
ROUND_RESULTS = 80_000
_NO_RECEIPT = "the relays are past it, and no receipt says that it arrived: replay it to be sure"


class StoredEvent(NamedTuple):
    """The facts of one record on the topic. It is kept small, since there may be millions."""

    partition: int
    offset: int
    chunk_index: Optional[int]
    chunk_count: Optional[int]
    emitted_at: datetime
    checkpoint: Optional[str]
    host: str
    success: bool
    labels: tuple[str, ...]
    """Keys and values in turn."""


class Evidence(NamedTuple):
    """What Kafka knows of some results, apart from their events. Results go by observation id."""

    positions: dict[int, int]
    """The offset from which the relays go on in each partition."""
    letters: dict[str, Letter]
    discarded: set[str]
    receipts: dict[str, list[EventReceipt]]
    purged: IdSet


class Delivery(NamedTuple):
    """One sending of a result, by one command of one release under one revision of the rules."""

    time: datetime
    revision: Optional[int]
    command: str
    observation_id: str
    """Differs from the result's own after `replay --as-new`."""
    release: str


class Trace(NamedTuple):
    """What became of one result."""

    observation_id: str
    state: ResultState
    reason: Optional[str]
    deliveries: list[Delivery]
    replay_of: Optional[str]
    chunk_count: int
    chunks_delivered: int
    # These are None when the topic does not have the event.
    emitted_at: Optional[datetime] = None
    checkpoint: Optional[str] = None
    host: Optional[str] = None
    success: Optional[bool] = None
    labels: Optional[dict[str, str]] = None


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
                f"nothing is known of {name}: topic {self._events.topic} has no readable "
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


def judge(name: str, events: Sequence[StoredEvent], evidence: Evidence) -> Trace:
    """Calls a result delivered only if every chunk has a receipt under the result's own id."""
    receipts = evidence.receipts.get(name, [])
    own = [each for each in receipts if each.observation_id == name]
    arrived = {_chunk(each) for each in own if each.state == ResultState.DELIVERED}
    count, delivered = _most_complete(arrived, events)
    letter = evidence.letters.get(name)
    reason = letter.reason if letter else None
    replay_of = own[0].replay_of if own else None
    purged = evidence.purged
    if purged and (name in purged or replay_of in purged):
        state = ResultState.PURGED
    elif delivered == count:
        state = ResultState.DELIVERED
    elif letter:
        state = ResultState.DEAD_LETTERED
    elif name in evidence.discarded:
        state = ResultState.DISCARDED
    elif not events or _was_passed_over(events, arrived, evidence):
        state, reason = ResultState.UNKNOWN, _NO_RECEIPT
    else:
        state = ResultState.WAITING
    facts = name, state, reason, _deliveries(receipts), replay_of, count, delivered
    if not events:
        return Trace(*facts)
    first = events[0]
    if state is ResultState.PURGED:
        # Its names and labels may be what had to go.
        return Trace(*facts, first.emitted_at)
    labels = dict(zip(first.labels[::2], first.labels[1::2]))
    return Trace(*facts, first.emitted_at, first.checkpoint, first.host, first.success, labels)


def _chunk(event: Union[EventReceipt, StoredEvent]) -> tuple[int, int]:
    return event.chunk_index or 0, event.chunk_count or 1


def _was_passed_over(
    events: Sequence[StoredEvent], arrived: set[tuple[int, int]], evidence: Evidence
) -> bool:
    """Says whether some chunk has no receipt, and no record that a relay has yet to send."""
    due = {
        _chunk(each) for each in events if each.offset >= evidence.positions.get(each.partition, 0)
    }
    return bool({_chunk(each) for each in events} - due - arrived)


def _most_complete(arrived: set[tuple[int, int]], events: Sequence[StoredEvent]) -> tuple[int, int]:
    """Gives the number of chunks, and how many arrived. Two sendings may be split differently."""
    if not arrived:
        return _chunk(events[0])[1] if events else 1, 0
    by_count = Counter(count for _, count in arrived)
    return max(by_count.items(), key=lambda each: each[1] / each[0])


def _deliveries(receipts: Sequence[EventReceipt]) -> list[Delivery]:
    """Joins the chunks of each sending, and dates it by the last of them."""
    deliveries: list[Delivery] = []
    latest: dict[object, tuple[int, set[Optional[int]]]] = {}
    for each in receipts:
        if each.state != ResultState.DELIVERED:
            continue
        sending = each.revision, each.command, each.observation_id, each.release
        delivery = Delivery(datetime.fromtimestamp(each.time, timezone.utc), *sending)
        if sending not in latest or each.chunk_index in latest[sending][1]:
            latest[sending] = len(deliveries), set()
            deliveries.append(delivery)
        index, chunks = latest[sending]
        deliveries[index] = delivery
        chunks.add(each.chunk_index)
    return deliveries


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
