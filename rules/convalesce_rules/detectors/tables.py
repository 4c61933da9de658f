"""Reads text that spells rows under the names of their columns. See `formats` for the rest."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache
from typing import Any

from convalesce_rules.detectors.escapes import DOUBLING, Decoded
from convalesce_rules.detectors.formats import records_of, stripped
from convalesce_rules.detectors.scanners import quick_test
from convalesce_rules.text.spans import Range, contains_any, lazy


def tables_in(text: str) -> list[Any]:
    """Gives the rows that each layout finds in a text."""
    found: list[Any] = []
    if ")" in text and _HAS_COLUMN_LIST(text):
        found += _listed_rows(text)
    if "\n" in text or "\r" in text:
        found.append(_csv(text.replace("┆", "│")))
        found += _aligned_rows(text) if "  " in text else ()
    return found


# CSV with a header.

# DuckDB and Polars draw a table with the last of these, and Polars its inner lines with `┆`.
_DELIMITERS = ",;\t|│"
# The header is the first line with a delimiter, after at most a few lines of title or comment.
_HEADER = lazy(
    r"\ufeff?\s*(?:(?:(?:\#|shape: )[^\r\n]*|sep=.|[^\r\n,;\t|│]+)[\r\n]\s*){0,4}([^\r\n]*)"
)
_ONE_COLUMN = lazy(r"""\ufeff?\s*("?\w[\w .-]{2,40}"?)[\r\n]""")
# What marks a line as JSON, XML, YAML or code, or as one item of a list.
_NO_HEADER = lazy(r"""[{}<>=]|: |&quot;|^\[|^[^,;\t|]*,\s*$""")
_MOST_WORDS_IN_A_NAME = 4


@cache
def _csv_field(delimiter: str) -> re.Pattern[str]:
    mark = re.escape(delimiter)
    quoted = rf' *"([^"]*(?:""[^"]*)*)(?:" *|\Z)(?![^{mark}\r\n])'
    return re.compile(rf"(?:{quoted}|([^{mark}\r\n]*))({mark}|[\r\n]+|\Z)")


def _csv(text: str) -> list[Any]:
    """Gives a dict for each row, or nothing if the text has no header."""
    header = _HEADER().match(text)
    if not (header and contains_any(header[1], _DELIMITERS)):
        header = _ONE_COLUMN().match(text)
    if not header or _NO_HEADER().search(header[1]):
        return []
    rows = _csv_rows(text, header.start(1), delimiter=max(_DELIMITERS, key=header[1].count))
    names = next(rows, [])
    # Lines of prose have commas too, but with spaces after them and between words in lower case.
    is_spaced = ", " in header[1] or len(names) == 1
    if is_spaced and any(" " in name and not name.istitle() for name in names):
        return []
    keys = [str(name) if name.count(" ") < _MOST_WORDS_IN_A_NAME else "" for name in names]
    return [records_of(list(zip(keys, row))) for row in rows]


def _csv_rows(text: str, start: int, delimiter: str) -> Iterator[list[Decoded]]:
    row = []
    for field in _csv_field(delimiter).finditer(text, start):
        if field[1] is None:
            row.append(Decoded.at(text, stripped(text, *field.span(2))))
        else:
            row.append(Decoded.at(text, field.span(1), DOUBLING['"']))
        if field[3] != delimiter:
            if any(row):
                yield row
            row = []


# A list of columns and then of values: SQL's `INSERT`, and PostgreSQL's `Key (a, b)=(1, 2)`.

_BEFORE_ROWS = r"\)(?:=|\s*values\s*)\("
_HAS_COLUMN_LIST = quick_test(_BEFORE_ROWS)
_COLUMN_LIST = lazy(rf"(?i)\(([^()]*){_BEFORE_ROWS}")
# A string or other value, which may be a call, and what ends it: `,`, `), (` or the last `)`.
_LISTED_VALUE = lazy(
    r"\s*(?:\w?'([^']*(?:''[^']*)*)'?(?:::\w+)?\s*|((?:[^,()]|\([^()]*\))*))(,|\)\s*,\s*\(|)"
)


def _listed_rows(text: str) -> Iterator[Any]:
    position = 0
    while columns := _COLUMN_LIST().search(text, position):
        names = [name.strip().strip('"`[]') for name in columns[1].split(",")]
        position, row, is_sql = columns.end(), [], not columns[0].endswith("=(")
        while value := _LISTED_VALUE().match(text, position):
            position, group = value.end(), 2 if value[1] is None else 1
            # In SQL, anything else is a parameter or an expression.
            is_data = group == 1 or value[2].strip().isdigit() or not is_sql
            row.append(Decoded.at(text, value.span(group), DOUBLING["'"]) if is_data else None)
            if value[3] != ",":
                yield records_of(list(zip(names, row)))
                row = []
            if not value[3]:
                break


# Columns that are aligned with spaces, as pandas and command-line tools print them.

# A line of nothing but names, and the two after it. pandas gives the first to the index's name.
_NAME = r"\w+(?:[.-]\w+)*"
_ALIGNED_HEADER = lazy(rf"(?m)^( *(?!\d){_NAME}(?: +{_NAME})+) *\r?\n(?=(.*)\n?(.*))")
# Two spaces that follow no sentence.
_GAP = lazy(r"[^\s.:?!)\"']  +\S")
_BLANK_LINE = lazy(r"\n[ \r]*\n|\Z")
# A pandas Series has no header: each line is a name and its value.
_END_OF_SERIES = lazy(r"dtype: \w+\s*\Z")
_WORD = lazy(r"\S+")
_HAS_MASK = lazy(r"\*\*\*|<[a-z]+>")
_PHRASE = lazy(r"\S+(?: \S+)*")


def _aligned_rows(text: str) -> Iterator[Any]:
    position = 0
    while header := _ALIGNED_HEADER().search(text, position):
        position, names = header.end(), [*_WORD().finditer(header[1])]
        # Lines of prose seldom have a gap, and do not line up.
        row = header[2] if len(header[2].split()) > 1 else header[3]
        if (_GAP().search(header[1]) or _GAP().search(row)) and _lines_up(names, row):
            blank = _BLANK_LINE().search(text, position - 1)
            columns, rows = _Columns(names), text[position : blank.start() if blank else None]
            if len(names) == 2 and not columns.has_index and _END_OF_SERIES().search(rows):
                position += len(rows)
                continue
            for line in rows.split("\n"):
                yield columns.row(text, position, position + len(line))
                position += len(line) + 1


def _lines_up(names: list[re.Match[str]], row: str) -> bool:
    """Tells whether two thirds of the names start or end where a word of the row does."""
    words = [*_WORD().finditer(row)]
    starts, ends = {word.start() for word in words}, {word.end() for word in words}
    count = sum(name.start() in starts or name.end() in ends for name in names)
    return count >= max(2, len(names) * 2 / 3)


class _Columns:
    """The names in a header, and where each stands in its line."""

    def __init__(self, names: list[re.Match[str]]) -> None:
        self._names = [name[0] for name in names]
        self._starts = [name.start() for name in names]
        self._ends = [name.end() for name in names]
        self.has_index = self._starts[0] > 0

    def row(self, text: str, start: int, end: int) -> Any:
        """Gives each cell to the name above it. Where that is not clear, to each that may be."""
        pairs: list[tuple[str, Decoded]] = []
        phrases = [*_PHRASE().finditer(text, start, end)]
        is_full = len(phrases) - self.has_index == len(self._names)
        if is_full and _HAS_MASK().search(text, start, end):
            # A mask is shorter than its value, and has moved the cells after it.
            cells = (Decoded.at(text, phrase.span()) for phrase in phrases[self.has_index :])
            return records_of([*zip(self._names, cells)])
        for phrase in phrases:
            first, last = self._above(phrase, start)
            # Columns may be only one space apart.
            for cell in _WORD().finditer(text, *phrase.span()) if last - first > 1 else [phrase]:
                first, last = self._above(cell, start)
                is_index = not last and cell.start() == start
                if first == last and not is_index:
                    first, last = max(0, first - 1), last + 1
                if cell[0].strip("-= "):  # It is no rule under the header.
                    value = Decoded.at(text, cell.span())
                    pairs += ((name, value) for name in self._names[first:last])
        return records_of(pairs)

    def _above(self, cell: re.Match[str], start_of_line: int) -> Range:
        """Gives the slice of the names that stand above some part of a cell."""
        first = bisect_right(self._ends, cell.start() - start_of_line)
        return first, bisect_left(self._starts, cell.end() - start_of_line)
