"""Applies `--contains` and `--column`, the filters that look inside an event as it is stored."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Callable, Optional
from uuid import UUID

from convalesce_events.codec import SchemaLookup, decode, decode_summary
from convalesce_events.document import inflate
from convalesce_events.errors import SetupProblem, Unreadable
from convalesce_events.event import Summary
from convalesce_events.peek import peek_id, peek_time
from convalesce_events.sealing import Keyring
from convalesce_relay.events.text_search import TextSearch
from convalesce_relay.ids import IdSet
from convalesce_relay.kafka.record import Record
from convalesce_relay.selection import Filters, Selection

if TYPE_CHECKING:
    from convalesce_relay.events.column_search import ColumnSearch

log = logging.getLogger(__name__)

_TEXT, _COLUMN, _NAMES = 1, 2, 4


class DocumentOpener:
    """Opens events' documents for a command, and names each result that it cannot open."""

    def __init__(self, keyring: Callable[[], Keyring], lookup: Optional[SchemaLookup]) -> None:
        self.lookup = lookup
        self.unopened: set[str] = set()
        self._make_keyring = keyring

    @cached_property
    def _keyring(self) -> Keyring:
        return self._make_keyring()

    def open(self, event: Summary) -> bytes:
        """Gives the document's JSON, or raises `Unreadable`, also for want of a key."""
        try:
            return inflate(event, self._keyring)
        except SetupProblem:
            raise Unreadable("it is sealed: set CONVALESCE_SEAL_PRIVATE_KEYS") from None

    def note_unopened(self, name: str, cause: object) -> None:
        if name not in self.unopened:
            self.unopened.add(name)
            log.warning("cannot look inside %s: %s", name, cause)


class Matcher:
    """Decides which records of one read a selection is about.

    A result matches whole, whichever of its chunks has the names, the text or the column. So for a
    chunk that cannot answer alone, the matcher calls `reread` once. That must give the values of
    all the records of the read, and may block on Kafka.
    """

    def __init__(
        self,
        selection: Selection,
        documents: DocumentOpener,
        purged: IdSet,
        reread: Callable[[], Iterable[Optional[bytes]]],
    ) -> None:
        filters = selection.filters
        self._selection = selection
        self._documents = documents
        self._purged = purged
        self._reread = reread
        self._text = TextSearch(filters.contains)
        self._columns = _column_search(filters.columns) if filters.columns else None
        self._wanted = _TEXT * bool(filters.contains) | _COLUMN * bool(filters.columns)

    def match(self, value: Optional[bytes], event: Summary) -> bool:
        is_selected = self._selection.match(event)
        if is_selected and not self._wanted:
            return True
        if not (is_selected or self._may_lack_names(event)):
            return False
        if event["chunk_count"]:
            return self._found_in_chunks[event["observation_id"]] == self._wanted | _NAMES
        return self._found(value or b"", event) == self._wanted

    def match_undecodable(self, record: Record, error: Unreadable) -> bool:
        """Goes by a record's time and bare bytes. An event that may hide a match is named."""
        selection, moment = self._selection, peek_time(record.value)
        if not selection.covers_time(record.timestamp_ms / 1000 if moment is None else moment):
            return False
        if selection.filters == Filters():
            return True
        text = b"\n".join((record.key or b"", record.value or b"")).decode(errors="replace")
        if self._wanted & _TEXT and self._text.is_in(text):
            return True
        if name := peek_id(record.value):
            self._note_unopened(record.value, name, error)
        return False

    def match_record(self, record: Record) -> bool:
        try:
            return self.match(record.value, decode_summary(record.value, self._documents.lookup))
        except Unreadable as error:
            return self.match_undecodable(record, error)

    @cached_property
    def _found_in_chunks(self) -> dict[object, int]:
        found: dict[object, int] = defaultdict(int)
        for value in self._reread():
            with contextlib.suppress(Unreadable):
                event = decode_summary(value, self._documents.lookup)
                name = event["observation_id"]
                if not event["chunk_count"]:
                    continue
                is_selected = self._selection.match(event)
                found[name] |= _NAMES * is_selected
                if self._wanted & ~found[name] and (is_selected or self._may_lack_names(event)):
                    found[name] |= self._found(value or b"", event)
        return found

    def _may_lack_names(self, event: Summary) -> bool:
        """Of a result that the published plugin split, only some chunks name what was checked."""
        return bool(
            event["chunk_count"]
            and not (event["checkpoint"] and event["validations"])
            and self._selection.covers_time(event["emitted_at"].timestamp())
        )

    def _found(self, value: bytes, event: Summary) -> int:
        """Gives the filters that one event satisfies."""
        found, lookup = 0, self._documents.lookup
        # Decoding all fields is slow, and Avro keeps their text as it is. So this is tried first.
        bare = value.replace(event["document"], b"", 1).decode(errors="replace")
        if self._wanted & _TEXT and self._text.is_in(bare):
            texts = _texts([*event["labels"], decode(value, lookup)])
            found |= _TEXT * any(map(self._text.is_in, texts))
        if self._columns and self._columns.stems.is_in(bare):
            found |= _COLUMN * self._columns.is_in_header(decode(value, lookup))
        if found == self._wanted:
            return found
        try:
            document = self._documents.open(event)
            if self._wanted & ~found & _TEXT and self._text.is_in_json(document):
                found |= _TEXT
            # The walk is slow, and needless if the whole result lacks the text.
            may_match = event["chunk_count"] or found | _COLUMN == self._wanted
            if self._columns and not found & _COLUMN and may_match:
                found |= _COLUMN * self._columns.is_in(document)
        except Unreadable as error:
            self._note_unopened(value, str(event["observation_id"]), error)
        return found

    def _note_unopened(self, value: Optional[bytes], name: str, cause: object) -> None:
        if not self._purged.covers(value):
            self._documents.note_unopened(name, cause)


def _column_search(globs: tuple[str, ...]) -> "ColumnSearch":
    # It needs the rules, which take longer to import than most commands take to run.
    from convalesce_relay.events.column_search import ColumnSearch

    return ColumnSearch(globs)


def _texts(field: object) -> Iterator[str]:
    """Yields the text of a decoded event's fields. Numbers there are only counts."""
    if isinstance(field, dict):
        field = list(field.values())
    if isinstance(field, list):
        for each in field:
            yield from _texts(each)
    elif isinstance(field, (str, UUID)):
        yield str(field)
