"""Takes the values out of a query: its strings in any quoting, its numbers and its comments."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from convalesce_rules.sql.keys import path_keys, row_keys
from convalesce_rules.sql.lexer import NOTHING, Kind, Reading, Token, at, readings, with_neighbours
from convalesce_rules.text.spans import MASK, Span, substitute

_COMPARISONS = frozenset({"=", "==", "<>", "!=", "<", ">", "<=", ">=", "like", "ilike", "in", "is"})
_BEFORE_NAMES = frozenset({".", "as", "from", "join", "into", "update", "table"})
_BEFORE_COUNTS = frozenset({"limit", "offset", "top", "first", "next"})
_SIZED_TYPES = r"n?(?:var)?char2?|decimal|numeric|number|timestamp"
_NAME_OR_PATH = r"(?:\$\.)?[^\W\d][\w ]{0,63}"
_APOSTROPHE = r"(?i)[a-z]{2}'[a-z]"


def without_literals(sql: str, is_column: Callable[[str], bool] = lambda _: False) -> str:
    """Gives a query with `***` for each value. `blanks` says what `is_column` is for."""
    return substitute(sql, blanks(sql, readings(sql), is_column))


def blanks(sql: str, every: Sequence[Reading], is_column: Callable[[str], bool]) -> list[Span]:
    """Gives what is a value under any of a query's readings, in order and apart.

    `is_column` tells the names that a rule covers. Such a name is no value, so it stays where it
    is a JSON key or stands in double quotes.
    """
    if not every[0].is_complete and (apostrophe := re.search(_APOSTROPHE, sql)):
        # After a quote that opens nothing, strings cannot be told from code.
        first = re.search(r"""['"$\d#]|--|/[*/]""", sql) or apostrophe
        return [Span(first.start(), len(sql))]
    found = {blank for reading in every for blank in _blanks(sql, reading, is_column)}
    if len(every) > 1 and (start := _start_of_disagreement(every)) is not None:
        found = {blank for blank in found if blank.end <= start} | {Span(start, len(sql))}
    merged: list[Span] = []
    for blank in sorted(found, key=lambda each: (each.start, -each.end)):
        if not merged or blank.start >= merged[-1].end:
            merged.append(blank)
        else:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, blank.end))
    return merged


def _start_of_disagreement(every: Sequence[Reading]) -> int | None:
    """Finds where one reading starts a string or a comment inside another's, and ends it outside.

    From there on the readings take each other's code for values, so that nothing can be kept.
    """
    quoted = {
        (token.start, -token.end)
        for reading in every
        for token in (*reading.tokens, *reading.comments)
        if token.is_string or token.kind is Kind.COMMENT
    }
    outer_start = outer_end = 0
    for start, negated_end in sorted(quoted):
        if start >= outer_end:
            outer_start, outer_end = start, -negated_end
        elif -negated_end > outer_end:
            return outer_start
    return None


def _blanks(sql: str, reading: Reading, is_column: Callable[[str], bool]) -> Iterator[Span]:
    tokens = reading.tokens
    for comment in reading.comments:
        if comment.text.strip():
            is_block = sql.startswith("/*", comment.start)
            yield Span(*comment.text_range, replacement=f" {MASK}" + " " * is_block)
    keys = {token.start for token in (*path_keys(tokens), *row_keys(tokens))}
    names = _certain_names(tokens)
    counts = _counts(tokens)
    for before, token, _ in with_neighbours(tokens):
        if token.kind is Kind.NUMBER and token.start not in counts:
            yield Span(token.start, token.end, replacement=f"'{MASK}'")
        elif token.is_string and token.text:
            is_quoted = token.kind is Kind.QUOTED
            may_name = token.start in keys or (is_quoted and before.code not in _COMPARISONS)
            is_covered = (
                may_name
                and re.fullmatch(_NAME_OR_PATH, token.text)
                and is_column(token.text.removeprefix("$."))
            )
            if not (is_covered or (is_quoted and token.name in names)):
                yield Span(*token.text_range)


def _certain_names(tokens: Sequence[Token]) -> set[str]:
    """Gives the texts in double quotes that are names, since a string would make no sense there."""
    names: set[str] = set()
    # Only the first select list names the result's columns. A later one may be a row of values.
    in_first_list = at(tokens, 0).code == "select"
    depth = 0
    for index, (before, token, after) in enumerate(with_neighbours(tokens)):
        depth += (token.code in ("(", "[", "{")) - (token.code in (")", "]", "}"))
        in_first_list = in_first_list and token.code not in ("from", "union")
        if token.kind is not Kind.QUOTED:
            continue
        is_operand = at(tokens, index - 2).code == "distinct" or (depth and before.code == "from")
        is_listed = before.code in ("select", "distinct", ",") and after.code in (",", "from")
        is_compared = after.code in _COMPARISONS and (
            at(tokens, index + 2).kind in (Kind.STRING, Kind.NUMBER) or after.code == "is"
        )
        is_likely = (is_listed and in_first_list and not depth) or is_compared
        if (
            after.code == "."
            or (before.code in _BEFORE_NAMES and not is_operand)
            or (is_likely and re.fullmatch(_NAME_OR_PATH, token.text))
        ):
            names.add(token.name)
    return names


def _counts(tokens: Sequence[Token]) -> set[int]:
    """Gives where the numbers start that are no values: limits, positions and sizes of types."""
    starts: set[int] = set()
    for index, token in enumerate(tokens):
        if token.kind is not Kind.NUMBER:
            continue
        earlier, before, after = (at(tokens, index + step) for step in (-2, -1, 1))
        # `SELECT 1 FROM t` only asks whether there is a row.
        is_alone = after.code in ("from", "where") or after is NOTHING
        is_small = len(token.text) <= 4
        if (
            before.code in _BEFORE_COUNTS
            or (token.text == "1" and before.code == "select" and is_alone)
            or (is_small and before.code == "by")
            or (is_small and before.code == "," and earlier.start in starts)
            or (is_small and before.code == "(" and re.fullmatch(_SIZED_TYPES, earlier.code))
        ):
            starts.add(token.start)
    return starts
