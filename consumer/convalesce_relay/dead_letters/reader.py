"""Finds the dead letters that still wait, by reading the dead-letter topic."""

import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, Callable, NamedTuple, Optional

from convalesce_events.codec import decode
from convalesce_events.errors import SetupProblem, Unreadable
from convalesce_events.event import Event
from convalesce_events.peek import ID_ENDS_BY, peek_id
from convalesce_relay.dead_letters.format import Letter, describe, digest_of, marked_digest, outline
from convalesce_relay.dead_letters.notes import LetterNotes
from convalesce_relay.events.contents import DocumentOpener, Matcher
from convalesce_relay.ids import IdSet
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.reader import (
    ShowProgress,
    Span,
    record_count,
    show_nothing,
    with_progress,
)
from convalesce_relay.kafka.record import Record
from convalesce_relay.kafka.topics import Topics
from convalesce_relay.selection import Filters, Selection

# Reading past this many records takes about as long as asking for another range.
_NEAR = 2_000
_MOST_TO_COUNT_BY_READING = 1_000
# Up to this many ids, looking for them in the bytes is quicker than reading each record's id.
_FEW_IDS = 3
_LOCATION = re.compile(r"[0-9]+:[0-9]+")


class Scan(NamedTuple):
    """The letters that waited, oldest first, and the offsets that were read to find them."""

    letters: list[Letter]
    spans: dict[int, Span]


class DeadLetterReader:
    """Lists and opens dead letters. Each call blocks on Kafka.

    A record that was dead-lettered twice is one letter. A letter of a purged result no longer
    waits, just like one that is settled.
    """

    def __init__(
        self, cluster: Cluster, topics: Topics, notes: LetterNotes, documents: DocumentOpener
    ) -> None:
        self.notes = notes
        self._cluster = cluster
        self._topics = topics
        self._lookup = documents.lookup
        self.documents = documents

    def spans(self) -> dict[int, Span]:
        return self._cluster.spans(self._topics.dead_letters)

    def count(self) -> int:
        """Counts the waiting letters. A large topic is counted by offsets, with any repeats."""
        spans = self.spans()
        if record_count(spans) <= _MOST_TO_COUNT_BY_READING:
            return len(self.scan().letters)
        return record_count(spans) - self.notes.undeleted(spans)

    def waiting(self, show: ShowProgress = show_nothing) -> list[Letter]:
        """Gives every waiting letter, with the facts from its event's header."""
        return self._scan(partial(describe, lookup=self._lookup), None, show, self.spans()).letters

    def scan(
        self,
        ids: Optional[Collection[str]] = None,
        show: ShowProgress = show_nothing,
        spans: Optional[dict[int, Span]] = None,
    ) -> Scan:
        """Finds the letters with these observation ids, or all, without decoding their events."""
        return self._scan(outline, ids, show, spans or self.spans())

    def selected(self, selection: Selection, show: ShowProgress = show_nothing) -> list[Letter]:
        """Gives the waiting letters whose events are selected."""
        letters = self.waiting(show)
        if selection.is_everything:
            return letters
        matcher = self._matcher(selection)
        # Without `--contains` or `--column`, a letter that has no names simply matches none.
        is_named = not selection.filters.looks_inside and selection.filters != Filters()
        tried = [each for each in letters if each.host is not None or not is_named]
        messages = with_progress(self.messages_of(tried), len(tried), show)
        found = {
            each.digest for each, message in messages if matcher.match_record(Record.of(message))
        }
        return [each for each in letters if each.digest in found]

    def matching_records(self, selection: Selection, show: ShowProgress) -> Iterator[Record]:
        """Yields the selected records that the topic has, whether or not they still wait."""
        records = map(Record.of, self._cluster.scan(self._topics.dead_letters, self.spans(), show))
        return filter(self._matcher(selection).match_record, records)

    def named(self, names: Iterable[str]) -> list[Letter]:
        """Gives the letters with these ids or locations, and the other chunks of their results."""
        wanted = {name.strip().lower() for name in names}
        letters = self.scan(None if any(map(_LOCATION.fullmatch, wanted)) else wanted).letters
        if unknown := wanted - {name for each in letters for name in (each.name, each.location)}:
            raise SetupProblem(
                f"no waiting dead letter is called {min(unknown)!r}: "
                "see `convalesce-relay dlq list`"
            )
        wanted |= {each.name for each in letters if each.location in wanted}
        chosen = [each for each in letters if each.name in wanted]
        return _oldest_first(describe(each, self._lookup) for _, each in self.messages_of(chosen))

    def opened(
        self, letters: list[Letter], preview: Optional[Callable[[Record], list[Any]]]
    ) -> Iterator[tuple[Letter, Optional[Event], list[Any]]]:
        """Yields each letter with its event, if it has one, and what `preview` makes of that."""
        for _, message in self.messages_of(letters):
            letter, event, observations = describe(message, self._lookup), None, []
            try:
                event = decode(Record.of(message).value, self._lookup)
                observations = preview(Record.of(message)) if preview else []
            except Unreadable as error:
                if event:
                    raise SetupProblem(f"{letter.name} has no payload to show: {error}") from None
            yield letter, event, observations

    def messages_of(self, letters: Sequence[Letter]) -> Iterator[tuple[Letter, Any]]:
        """Yields letters with their Kafka messages, and follows any that another command moves."""
        while letters:
            missing = set()
            for letter, message in self.messages_in_place(letters):
                if message is None:
                    missing.add(letter.digest)
                else:
                    yield letter, message
            moved = self.scan().letters if missing else ()
            letters = [each for each in moved if each.digest in missing]

    def messages_in_place(self, letters: Iterable[Letter]) -> Iterator[tuple[Letter, Any]]:
        """Yields each letter with its Kafka message, or with None if its offset no longer has it.

        After the topic has lost its tail, that offset can belong to another letter.
        """
        for run in _runs(letters):
            unread = deque(run)
            span = {run[0].partition: Span(run[0].offset, run[-1].offset + 1)}
            for message in self._cluster.read(self._topics.dead_letters, span):
                while unread and unread[0].offset <= message.offset():
                    letter = unread.popleft()
                    yield letter, message if letter.digest == digest_of(message) else None
            yield from ((letter, None) for letter in unread)

    def last_records(self, spans: Mapping[int, Span]) -> set[tuple[object, ...]]:
        """Identifies the last record of each span. While it stays, so does every one before it."""
        lasts = {part: Span(max(start, end - 1), end) for part, (start, end) in spans.items()}
        messages = self._cluster.read(self._topics.dead_letters, lasts)
        return {
            (m.partition(), m.offset(), m.timestamp(), marked_digest(m) or digest_of(m))
            for m in messages
        }

    def events_topic_id(self) -> Optional[str]:
        return self._cluster.topic_id(self._topics.events)

    def _matcher(self, selection: Selection) -> Matcher:
        def reread() -> Iterator[Optional[bytes]]:
            messages = self._cluster.read(self._topics.dead_letters, self.spans())
            return (message.value() for message in messages)

        return Matcher(selection, self.documents, self.notes.purges.read(), reread)

    def _scan(
        self,
        to_letter: Callable[[Any], Letter],
        ids: Optional[Collection[str]],
        show: ShowProgress,
        spans: dict[int, Span],
    ) -> Scan:
        purged = self.notes.purges.read() if record_count(spans) else IdSet()
        while True:
            messages = self._messages(ids, spans, show)
            letters = _unmarked(
                (m for m in messages if not purged.covers(m.value())), to_letter, ids
            )
            now = self.spans()
            # Otherwise another command has moved letters past the end that was read.
            if all(now.get(part, span).start == span.start for part, span in spans.items()):
                return Scan(_oldest_first(self.notes.without_discarded(letters)), spans)
            spans = now

    def _messages(
        self, ids: Optional[Collection[str]], spans: dict[int, Span], show: ShowProgress
    ) -> Iterator[Any]:
        """Yields at least the marks, and the letters with these ids."""
        topic = self._topics.dead_letters
        if ids is None or len(ids) > _FEW_IDS:
            return self._cluster.scan(topic, spans, show)
        texts = {text.encode() for name in ids for text in (name, name.upper())}
        return self._cluster.search(topic, spans, texts, show, ID_ENDS_BY, with_empty=True)


def _runs(letters: Iterable[Letter]) -> list[list[Letter]]:
    """Sorts letters by partition and offset, into runs that are each worth reading in one go."""
    runs: list[list[Letter]] = []
    for letter in sorted(letters):
        last = runs[-1][-1] if runs else None
        if last and last.partition == letter.partition and letter.offset - last.offset <= _NEAR:
            runs[-1].append(letter)
        else:
            runs.append([letter])
    return runs


def _unmarked(
    messages: Iterable[Any], to_letter: Callable[[Any], Letter], ids: Optional[Collection[str]]
) -> list[Letter]:
    """Gives the latest copy of each letter, unless a mark follows the offset that it first had."""
    letters: dict[str, Letter] = {}
    marks: dict[tuple[int, str], int] = {}
    for message in messages:
        value = message.value()
        if not value and (digest := marked_digest(message)):
            letters.pop(digest, None)
            marks[message.partition(), digest] = message.offset()
        elif ids is None or peek_id(value) in ids:
            letter = to_letter(message)
            if marks.get((letter.partition, letter.digest), -1) < letter.first_offset:
                letters[letter.digest] = letter
    return list(letters.values())


def _oldest_first(letters: Iterable[Letter]) -> list[Letter]:
    return sorted(letters, key=attrgetter("time", "first_offset"))
