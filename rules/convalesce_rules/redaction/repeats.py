"""Hidden once, hidden throughout: remembers what a walk hid, and finds it in other texts.

A search costs time in proportion to the text, however many values are hidden.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson

from convalesce_rules.document.levels import SEND
from convalesce_rules.document.markers import scalars_in, text_of
from convalesce_rules.text.names import Secrecy, secrecy
from convalesce_rules.text.spans import MASK, contains_any, fold, lazy

# A shorter value turns up by chance, so it counts only in its own column: whole, or in quotes.
_SHORTEST_DISTINCTIVE = 6
_PLACEHOLDERS = frozenset(
    {"unknown", "missing", "default", "deleted", "disabled", "redacted", "undefined", "not set"}
)
_QUOTED = r"""(?<=['"])[^'"\n]{1,24}(?=['"])"""
# pandas, pydantic and SQLAlchemy print only the start of a long value, or both its ends.
_ELLIPSES = ("...", "\N{HORIZONTAL ELLIPSIS}")
_CUT = lazy(r" ?(?:\.\.\.|\u2026)(?: \(\d+ characters truncated\) \.\.\. )?")
_SHORTEST_CUT = 12
_LONGEST_PART = 200
_NEVER_ESCAPED = lazy(r"[A-Za-z0-9_.~-]+")
# Up to this many texts, to search for each of them is quicker than to look at every position.
_FEW = 32
_BLOCK = 4  # The bytes of a C `int`.


class Replacement(NamedTuple):
    """What stands for a hidden text wherever it is repeated."""

    text: str
    reason: str
    level: int = SEND
    """The level at which a cell that repeats the whole of it is treated."""
    in_names: bool = False
    """Whether it is replaced in names and ids too, and not only in values."""


class Repeats:
    """The texts that must not show anywhere in one document, in any letter case."""

    def __init__(self) -> None:
        # Values are kept in lower case. Names are kept as they are, since case tells them apart.
        self._distinctive: dict[str, Replacement] = {}
        self._lengths_by_start: dict[str, set[int]] = {}
        self._in_order: list[str] = []
        # By text, and then by the column in which it counts. None stands for any column.
        self._short: dict[str, dict[str | None, Replacement]] = {}
        self.columns: set[str | None] = set()
        """The columns in which something was hidden."""
        self.has_names = False
        self.disguised: list[Any] = []
        """The originals of shapes and fingerprints. They too are searched for hidden values."""

    def __bool__(self) -> bool:
        return bool(self.columns)

    def add(self, value: Any, replacement: Replacement, column: str | None = None) -> None:
        """Remembers a hidden value, or each string and number inside it."""
        for text in map(text_of, scalars_in(value, keys=False)):
            if self._find(text) or not text.strip("* ") or text == replacement.text:
                continue
            self.columns.add(column)
            if _is_everyday(text):
                by_column = self._short.setdefault(fold(text), {})
                by_column.setdefault(column and column.lower(), replacement)
            else:
                for spelling in _spellings(text):
                    self._index(fold(spelling), replacement)

    def add_name(self, name: str, public: str, reason: str) -> None:
        """Remembers a name, id or path, from which GX builds keys and links."""
        self.columns.add(None)
        self.has_names = True
        # In a result's key, a suite's dots become slashes.
        for old, new in (
            (quote(name), quote(public)),
            (name.replace(".", "/"), public.replace(".", "/")),
            (name, public),
        ):
            self._index(old, Replacement(new, reason, in_names=True))

    def whole(self, text: str, column: str | None) -> Replacement | None:
        """Gives the replacement for a value of a column, if all of it is a hidden value."""
        by_column = self._short.get(fold(text), {})
        in_column = by_column.get(column and column.lower()) or by_column.get(None)
        return self._find(text) or in_column

    def replace(self, text: str, column: str | None, *, is_name: bool) -> tuple[str, list[str]]:
        """Gives the text without what was hidden, and the reasons for any change."""
        whole = self.whole(text, column)
        if whole and (whole.in_names or not is_name):
            return whole.text, [whole.reason]
        inside = (*self._inside(text), *self._cut_short(text))
        found = [each for each in inside if each[2].in_names or not is_name]
        if self._short and not is_name:
            hidden = {each: self.whole(each, column) for each in set(re.findall(_QUOTED, text))}
            for quoted in re.finditer(_QUOTED, text) if any(hidden.values()) else ():
                if replacement := hidden[quoted[0]]:
                    found.append((*quoted.span(), replacement))
        pieces: list[str] = []
        kept_from = 0
        for start, end, replacement in sorted(found):
            if start >= kept_from:
                pieces += text[kept_from:start], replacement.text
            kept_from = max(kept_from, end)
        return "".join(pieces) + text[kept_from:], sorted({each[2].reason for each in found})

    def shown_in(self, node: Any) -> set[Any]:
        """Gives every string and number of a tree that may repeat something hidden."""
        folded = orjson.dumps(node).lower()
        length = _SHORTEST_CUT if any(mark.encode() in folded for mark in _ELLIPSES) else None
        every = (*self._distinctive, *self._short)
        spellings = [orjson.dumps(text[:length])[1:-1].lower() for text in every]
        if all(map(bytes.isascii, spellings)) and not _may_occur(spellings, folded):
            return set()
        return {value for value in scalars_in(node) if self._may_be_in(text_of(value))}

    def _may_be_in(self, text: str) -> bool:
        if self._find(text) or any(self._inside(text)) or any(self._cut_short(text)):
            return True
        short = self._short.keys()
        return bool(short) and not short.isdisjoint(map(fold, [text, *re.findall(_QUOTED, text)]))

    def _find(self, text: str) -> Replacement | None:
        return self._distinctive.get(text) or self._distinctive.get(fold(text))

    def _index(self, text: str, replacement: Replacement) -> None:
        self._distinctive[text] = replacement
        self._in_order.clear()
        self._lengths_by_start.setdefault(fold(text[:_SHORTEST_DISTINCTIVE]), set()).add(len(text))

    def _inside(self, text: str) -> Iterator[tuple[int, int, Replacement]]:
        """Yields the longest hidden text at each place where one starts."""
        starts, folded = self._lengths_by_start, fold(text)
        places: Iterable[int] = range(len(text) - _SHORTEST_DISTINCTIVE + 1)
        if len(starts) <= _FEW:
            present = filter(folded.__contains__, starts)
            places = sorted(place for each in present for place in _places_of(each, folded))
        covered_until = 0
        for start in places:
            lengths = starts.get(folded[start : start + _SHORTEST_DISTINCTIVE])
            for length in sorted(lengths, reverse=True) if lengths else ():
                end = start + length
                is_new = covered_until < end <= len(text) and _stands_alone(text, start, end)
                if is_new and (replacement := self._find(text[start:end])):
                    yield start, end, replacement
                    covered_until = end
                    break

    def _cut_short(self, text: str) -> Iterator[tuple[int, int, Replacement]]:
        """Yields each start of a hidden value before an ellipsis, with any of its end after it."""
        if not contains_any(text, _ELLIPSES):
            return
        folded, position = fold(text), 0
        for cut in _CUT().finditer(folded):
            first, position = max(position, cut.start() - _LONGEST_PART), cut.end()
            for start in range(first, cut.start() - _SHORTEST_CUT + 1):
                if hidden := self._starting_with(folded[start : cut.start()]):
                    shown = _length_of_end(hidden, folded[position : position + _LONGEST_PART])
                    end = position + shown if shown else cut.start()
                    yield start, end, self._distinctive[hidden]._replace(text=MASK)
                    break

    def _starting_with(self, start: str) -> str | None:
        if start[:_SHORTEST_DISTINCTIVE] not in self._lengths_by_start:
            return None
        values = self._in_order = self._in_order or sorted(self._distinctive)
        value = values[min(bisect_left(values, start), len(values) - 1)]
        return value if value.startswith(start) and not self._distinctive[value].in_names else None


def json_spellings(values: Collection[Any]) -> list[bytes] | None:
    """Gives how JSON spells each of a few strings and numbers, or None if there are many."""
    if len(values) > _FEW:
        return None
    return [orjson.dumps(text_of(value))[1:-1] for value in values]


def may_contain(node: Any, spellings: list[bytes] | None) -> bool:
    """Quickly tells whether a tree may have any of the values that `json_spellings` was given."""
    if not spellings:
        return spellings is None
    return any(map(orjson.dumps(node).__contains__, spellings))


def places_containing(nodes: list[Any], spellings: list[bytes]) -> list[int]:
    """Gives the indexes of the trees for which `may_contain` is true."""
    texts = enumerate(map(orjson.dumps, nodes if spellings else ()))
    return [*{place: None for place, text in texts for each in spellings if each in text}]


def _may_occur(parts: list[bytes], text: bytes) -> bool:
    """Quickly tells whether a text may contain any of some parts, however many they are."""
    if len(parts) > _FEW:
        # Wherever a part stands, one way to cut it into blocks agrees with the text's own.
        has_blocks = set(_blocks(text)).issuperset
        parts = [
            part for part in parts if any(has_blocks(_blocks(part[n:])) for n in range(_BLOCK))
        ]
    return len(parts) > _FEW or any(map(text.__contains__, parts))


def _blocks(data: bytes) -> Iterable[int]:
    return memoryview(data[: len(data) // _BLOCK * _BLOCK]).cast("I")


def _length_of_end(hidden: str, text: str) -> int:
    """Gives how many of a text's first characters are the last ones of a hidden text."""
    return next((n for n in range(len(text), 0, -1) if hidden.endswith(text[:n])), 0)


def _places_of(part: str, text: str) -> Iterator[int]:
    place = -1
    while (place := text.find(part, place + 1)) != -1:
        yield place


def _is_everyday(text: str) -> bool:
    """Whether other columns may well contain the text by chance: "1234", "unknown", "password"."""
    if len(text) < _SHORTEST_DISTINCTIVE or text.lower() in _PLACEHOLDERS:
        return True
    return len(text) < 12 and text.isalpha() and secrecy(text) is not Secrecy.ORDINARY


def _spellings(text: str) -> set[str]:
    """Gives a text as it is, and as a link, a printed string, JSON, HTML, CSV and SQL spell it."""
    if _NEVER_ESCAPED().fullmatch(text):
        return {text}
    import html  # Its table of entities is slow to load.

    quoted = (repr(text), repr(text.encode())[1:], orjson.dumps(text).decode(), json.dumps(text))
    doubled = (text.replace(mark, 2 * mark) for mark in "'\"")
    escaped = (
        *(each[1:-1] for each in quoted),
        *doubled,
        html.escape(text),
        html.escape(text, False),
    )
    # Lowering the case cannot turn `%C3%89` (É) into `%C3%A9` (é), so each case is escaped.
    cases = (text,) if text.isascii() else (text, text.upper(), text.lower())
    in_links = (
        spelling
        for link in map(partial(quote, safe=""), cases)
        for spelling in (link, link.replace("%2F", "/"), link.replace("%20", "+"))
    )
    return {*cases, *escaped, *in_links} - {MASK}


def _stands_alone(text: str, start: int, end: int) -> bool:
    """Tells a match from digits that are only a part of a longer number."""
    is_continued = text[start - 1 : start].isdigit() or text[end : end + 1].isdigit()
    return not (is_continued and text[start:end].isdigit())
