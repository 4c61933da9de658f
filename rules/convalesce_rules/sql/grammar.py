"""Splits nested tokens into the parts of a query: branches, clauses, list items and aliases.

It knows only what the dialects share. A keyword counts as one only where it can start a clause,
since engines also allow most of them as names.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from convalesce_rules.sql.lexer import NOTHING, Kind, Token, at, with_neighbours

Tokens = Sequence[Token]

_QUERY_STARTS = frozenset({"select", "with", "from", "values", "table"})
_SET_OPERATORS = frozenset({"union", "intersect", "except", "minus"})
_SET_OPTIONS = frozenset({"all", "distinct", "by", "name", "corresponding"})
_LATER_CLAUSES = frozenset({"where", "having", "qualify", "window", "limit", "fetch", "into"})
_JOIN_WORDS = frozenset(
    {"left", "right", "full", "inner", "outer", "cross", "natural", "semi", "anti", "asof"}
)
_SELECT_OPTIONS = frozenset({"all", "distinct", "distinctrow", "straight_join"})
# These end an expression, although they look like an alias.
_POSTFIXES = frozenset({"isnull", "notnull", "precision", "varying"})


class Branch(NamedTuple):
    """One side of a `UNION` or its like."""

    operator: str
    """The operator before it. Empty for the first branch, and `name` for `UNION BY NAME`."""
    tokens: Tokens


class Clauses(NamedTuple):
    """The parts of one `SELECT`."""

    select: Tokens
    tables: Tokens
    rest: Tokens


class Joined(NamedTuple):
    """One table of a `FROM` clause."""

    table: Tokens
    condition: Tokens
    merges_columns: bool
    """`USING` and `NATURAL` drop and move columns, so that their positions are not known."""


def split(tokens: Tokens, separator: str = ",") -> list[Tokens]:
    """Gives the non-empty runs of tokens between separators."""
    runs: list[list[Token]] = [[]]
    for token in tokens:
        if token.code == separator:
            runs.append([])
        else:
            runs[-1].append(token)
    return [run for run in runs if run]


def is_subquery(token: Token) -> bool:
    """Whether a token is a query in parentheses."""
    if token.code != "(":
        return False
    first, second = at(token.children, 0), at(token.children, 1)
    if first.code == "(":
        is_whole = len(token.children) == 1 or second.code in {*_SET_OPERATORS, "order", "limit"}
        return is_whole and is_subquery(first)
    return starts_query(token.children)


def starts_query(tokens: Tokens) -> bool:
    """Whether some tokens start with a query's keyword, and not a column of that name."""
    first = at(tokens, 0).code
    if first in ("values", "table"):
        return len(tokens) > 1 and tokens[1].kind is not Kind.SIGN
    return first in _QUERY_STARTS


def branches(tokens: Tokens) -> list[Branch]:
    """Splits a query at its set operators. BigQuery's `* EXCEPT (a)` is none."""
    found: list[Branch] = []
    operator, start = "", 0
    for index, token in enumerate(tokens):
        if token.code not in _SET_OPERATORS:
            continue
        following = index + 1
        while at(tokens, following).code in _SET_OPTIONS:
            following += 1
        ahead = tokens[following : following + 2]
        if at(ahead, 0).code == "from" and following == index + 1:
            continue  # It is the last column's alias.
        if starts_query(ahead) or is_subquery(at(ahead, 0)):
            found.append(Branch(operator, tokens[start:index]))
            by_name = tokens[following - 1].code in ("name", "corresponding")
            operator, start = "name" if by_name else token.code, following
    return [*found, Branch(operator, tokens[start:])]


def clauses(tokens: Tokens) -> Clauses:
    """Splits one `SELECT`, whose `FROM` may also come first."""
    parts: dict[str, list[Token]] = {"select": [], "from": [], "rest": []}
    current = "rest"
    has_from = any(token.code == "from" for token in tokens)
    for before, token, after in with_neighbours(tokens):
        if before.code in (".", "as", ":") or (token.code, before.code) == ("from", "distinct"):
            parts[current].append(token)
        elif token.code in ("select", "from") and not parts[token.code]:
            current = token.code
        else:
            is_clause = token.code in _LATER_CLAUSES or after.code == "by"
            is_column = before.code == "," or after.code in (",", ".") or after is NOTHING
            in_list = current == "select" and has_from and not parts["from"]
            if (
                is_clause
                and not is_column
                and parts[current]
                and (token.code == "into" or not in_list)
            ):
                current = "rest"
            parts[current].append(token)
    return Clauses(_without_options(parts["select"]), parts["from"], parts["rest"])


def joined(tokens: Tokens) -> list[Joined]:
    """Splits a `FROM` clause into its tables."""
    found: list[Joined] = []
    table: list[Token] = []
    condition: list[Token] = []
    merges = False
    for before, token, after in with_neighbours(tokens):
        code = "" if before.code in (".", "as") else token.code
        is_view = code == "lateral" and after.code == "view"
        if code in (",", "join", "apply", "straight_join") or is_view:
            found.append(Joined(table, condition, merges))
            table, condition = [], []
        elif code in ("on", "using") or condition:
            condition.append(token)
        elif not (code == "lateral" or (code in _JOIN_WORDS and table)):
            table.append(token)
        merges |= code in ("using", "natural")
    return [each for each in (*found, Joined(table, condition, merges)) if each.table]


def aliased(item: Tokens) -> tuple[Tokens, Token | None]:
    """Splits an item of a select list into its expression and its alias."""
    last, before = item[-1], at(item, len(item) - 2)
    if len(item) < 2 or last.kind in (Kind.SIGN, Kind.GROUP, Kind.NUMBER):
        return item, None
    if before.code == "as":
        return item[:-2], last
    codes = [token.code for token in item]
    is_operand = (
        not before.ends_operand
        or last.code in _POSTFIXES
        or (last.code == "end" and codes.count("case") >= codes.count("end"))
        or at(item, len(item) - 3).code == "interval"
    )
    return (item, None) if is_operand else (item[:-1], last)


def dotted(tokens: Tokens, start: int = 0) -> list[Token]:
    """Gives the parts of the name that starts at an index, such as `main.payments`."""
    parts: list[Token] = []
    for index in range(start, len(tokens), 2):
        if tokens[index].kind not in (Kind.WORD, Kind.NAME, Kind.QUOTED):
            break
        parts.append(tokens[index])
        if at(tokens, index + 1).code != ".":
            break
    return parts


def is_dotted_name(tokens: Tokens) -> bool:
    """Whether some tokens are one name and nothing else."""
    return 2 * len(dotted(tokens)) - 1 == len(tokens)


def _without_options(select: Tokens) -> Tokens:
    first, second = at(select, 0).code, at(select, 1)
    if (first, second.code) == ("distinct", "on"):
        return select[3:]
    if first in _SELECT_OPTIONS:
        select = select[1:]
        first, second = at(select, 0).code, at(select, 1)
    if first == "top" and (second.kind in (Kind.NUMBER, Kind.STRING) or second.code == "("):
        return select[2 + (at(select, 2).code == "percent") :]
    return select
