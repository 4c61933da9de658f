"""Finds stored events by their own time, for every command that takes `--since`.

Kafka dates a record by its arrival, which can be months after the event's own time (an import, an
outbox, a slow clock) or days before it (a fast clock). So a search seeks to the earliest arrival
that could belong to the range, reads from there to the topic's end, and judges each event by
`emitted_at`.
"""

import contextlib
import logging
import math
import time
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from functools import cache, partial
from typing import Any, Callable, Optional

from convalesce_events.codec import decode_summary
from convalesce_events.errors import SetupProblem, Unreadable
from convalesce_events.event import Summary
from convalesce_events.peek import ID_ENDS_BY, peek_id, peek_time
from convalesce_relay.events.clock_leads import USUAL_LEAD_SECONDS, ClockLeads
from convalesce_relay.events.contents import DocumentOpener, Matcher
from convalesce_relay.ids import IdSet
from convalesce_relay.kafka.clients import Denied
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.reader import (
    ShowProgress,
    Span,
    show_nothing,
)
from convalesce_relay.kafka.record import Record
from convalesce_relay.selection import Selection
from convalesce_relay.state.log import StateLog
from convalesce_relay.state.positions import PositionStore
from convalesce_relay.state.purges import PurgeList

log = logging.getLogger(__name__)

_FOLLOW_SECONDS = 0.25
_RETRY_SECONDS = 3


class EventReader:
    """Searches the events topic, and blocks on Kafka. It leaves out purged results unless asked.

    `unreadable` counts the records that it could not decode, and `hidden` the purged events that
    would have been selected.
    """

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        group: str,
        documents: DocumentOpener,
        state: StateLog,
    ) -> None:
        self.cluster = cluster
        self.topic = topic
        self.documents = documents
        self.lookup = documents.lookup
        self.purges = PurgeList(state)
        self.unreadable = self.hidden = 0
        self.on_unreadable: Callable[[Record, Unreadable], None] = self._warn_of_first
        self._clock_leads = ClockLeads(state)
        self._positions = PositionStore(cluster, state, topic, group)

    def positions(self) -> dict[int, int]:
        """Gives the offset from which the relays go on in each partition."""
        starts = self._positions.locate(self.cluster.spans(self.topic))
        return {partition: start.offset or 0 for partition, start in starts.items()}

    def spans(
        self, since: Optional[datetime], show: ShowProgress = show_nothing
    ) -> dict[int, Span]:
        """Gives the offsets that contain every event dated `since` or later."""
        kept = self.cluster.spans(self.topic)
        if since is None:
            return kept
        earliest, settled = since.timestamp() - USUAL_LEAD_SECONDS, {}
        # If either read fails, all counts as unsettled. Positions come first, since a relay stores
        # a clock's lead before the position that passes it.
        with contextlib.suppress(SetupProblem):
            offsets = self.positions()
            oldest = cache(partial(self._oldest, kept))
            earliest = self._clock_leads.earliest_append(since.timestamp(), oldest)
            settled = offsets
        if earliest <= 0:
            return kept
        spans = self.cluster.since(self.topic, kept, datetime.fromtimestamp(earliest, timezone.utc))
        # No relay has seen these events, so their clocks' leads are not noted yet.
        unsettled = {
            part: Span(max(kept[part].start, settled.get(part, 0)), span.start)
            for part, span in spans.items()
        }
        for message in self._read(unsettled, show):
            if (peek_time(message.value()) or 0) >= since.timestamp():
                start, end = spans[message.partition()]
                spans[message.partition()] = Span(min(start, message.offset()), end)
        return spans

    def dated_by_hosts(self) -> bool:
        """Says whether records carry whatever time their producer gave them."""
        with contextlib.suppress(SetupProblem):
            config = self.cluster.topic_config(self.topic)
            return config.get("message.timestamp.type") == "CreateTime"
        return False

    def select(
        self, selection: Selection, show: ShowProgress = show_nothing, with_purged: bool = False
    ) -> Iterator[tuple[Record, Summary]]:
        """Yields the selected events that are on the topic now."""
        spans = self.spans(selection.since, show)
        for record, summary in self.scan(selection, spans, show, with_purged):
            if summary:
                yield record, summary

    def matching_records(self, selection: Selection, show: ShowProgress) -> Iterator[Record]:
        """Yields all that is selected, also what is purged or cannot be decoded."""
        spans = self.spans(selection.since, show)
        matcher = self._matcher(selection, spans, self.purges.read())
        return filter(matcher.match_record, map(Record.of, self._read(spans, show)))

    def follow(self, selection: Selection) -> Iterator[tuple[Record, Optional[Summary]]]:
        """Scans for ever, from the selection's start or else from now."""
        topic_id, spans = self.cluster.topic_id(self.topic), self.spans(selection.since)
        reached = {part: start if selection.since else end for part, (start, end) in spans.items()}
        log.info("following %s; Ctrl-C ends it", self.topic)
        while True:
            try:
                kept = self.cluster.spans(self.topic)
                if reached != {part: span.end for part, span in kept.items()}:
                    if (latest := self.cluster.topic_id(self.topic)) != topic_id:
                        topic_id, reached = latest, {}
                    spans = {
                        part: Span(max(start, reached.get(part, 0)), end)
                        for part, (start, end) in kept.items()
                    }
                    for record, summary in self.scan(selection, spans):
                        reached[record.partition] = record.offset + 1
                        yield record, summary
                    reached = {part: span.end for part, span in spans.items()}
                time.sleep(_FOLLOW_SECONDS)
            except Denied:
                raise
            except SetupProblem as problem:
                log.warning("%s", problem)
                time.sleep(_RETRY_SECONDS)

    def scan(
        self,
        selection: Selection,
        spans: Mapping[int, Span],
        show: ShowProgress = show_nothing,
        with_purged: bool = False,
    ) -> Iterator[tuple[Record, Optional[Summary]]]:
        """Yields every record of these spans, with its summary if it is selected."""
        since = selection.since.timestamp() if selection.since else -math.inf
        until = selection.until.timestamp() if selection.until else math.inf
        purged = self.purges.read()
        matcher = self._matcher(selection, spans, purged)
        inside = matcher if selection.filters.looks_inside else None
        for message in self._read(spans, show):
            record, summary = Record.of(message), None
            moment = peek_time(record.value)
            if moment is None or since <= moment < until:
                summary = self._decode(record, inside)
            if summary and not matcher.match(record.value, summary):
                summary = None
            if summary and not with_purged and purged.covers(record.value):
                summary, self.hidden = None, self.hidden + 1
            yield record, summary

    def with_id(
        self, observation_id: str, spans: Mapping[int, Span], show: ShowProgress
    ) -> Iterator[tuple[Record, Summary]]:
        """Yields the events of these spans that have this id."""
        texts = {observation_id.encode(), observation_id.upper().encode()}
        messages = self.cluster.search(self.topic, spans, texts, show, ID_ENDS_BY)
        for message in self._of_one_topic(messages):
            if peek_id(message.value()) == observation_id:
                record = Record.of(message)
                if summary := self._decode(record):
                    yield record, summary

    def _matcher(self, selection: Selection, spans: Mapping[int, Span], purged: IdSet) -> Matcher:
        def reread() -> Iterator[Optional[bytes]]:
            return (message.value() for message in self.cluster.read(self.topic, spans))

        return Matcher(selection, self.documents, purged, reread)

    def _read(self, spans: Mapping[int, Span], show: ShowProgress) -> Iterator[Any]:
        return self._of_one_topic(self.cluster.scan(self.topic, spans, show))

    def _of_one_topic(self, messages: Iterator[Any]) -> Iterator[Any]:
        topic_id = self.cluster.topic_id(self.topic)
        yield from messages
        if self.cluster.topic_id(self.topic) != topic_id:
            raise SetupProblem(
                f"topic {self.topic} was recreated while it was being read: run the command again"
            )

    def _decode(self, record: Record, matcher: Optional[Matcher] = None) -> Optional[Summary]:
        try:
            return decode_summary(record.value, self.lookup)
        except Unreadable as error:
            self.unreadable += 1
            self.on_unreadable(record, error)
            if matcher and matcher.match_undecodable(record, error):
                name = peek_id(record.value) or f"{record.partition}:{record.offset}"
                self.documents.note_unopened(name, "it has the text, but cannot be decoded")
            return None

    def _warn_of_first(self, record: Record, error: Unreadable) -> None:
        if self.unreadable == 1:
            log.warning(
                "passing over what cannot be decoded, such as partition %d offset %d: %s",
                *(record.partition, record.offset, error),
            )

    def _oldest(self, kept: Mapping[int, Span]) -> float:
        times = (
            message.timestamp()[1] for message in self.cluster.first_messages(self.topic, kept)
        )
        return float(min(times, default=math.inf) / 1000)
