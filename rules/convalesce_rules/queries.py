"""SQL text: kept home on request, and otherwise masked, then cut."""

from __future__ import annotations

import re

from . import markers
from .markers import Json
from .scope import Scope

LONGEST_QUERY = 20_000

_LITERAL = r"'[^']*(?:'|$)|(?<![\w$])\d[\w.]*"
# Escapes, comments and double-quoted operands: dialects disagree on where these hold a literal.
_AMBIGUOUS = r"""(?i)\\|\$\w*\$|--|/\*|#|(?:[=<>]|\b(?:i?like|in|between)\b)[\s(]*"(?!\w+"\.)"""
_PLAIN_SELECT = r"(?is)\s*select\s+[\w.*]+(?:\s*,\s*[\w.*]+)*\s+from\b(?!.*\b(?:select|union)\b)"


def asset_query(scope: Scope, holder: Json, name: str, where: str) -> None:
    """The query that defines a batch."""
    if holder.get(name) is None:
        return
    if not scope.source:
        del holder[name]
        scope.declare(where + name, markers.QUERY_NOT_SENT)
        return
    written_query(scope, holder, name, where)
    query = holder[name]
    if type(query) is str and len(query) > LONGEST_QUERY:
        holder[name] = query[:LONGEST_QUERY]
        holder["query_truncated"] = True
        scope.declare(where + name, markers.QUERY_CUT)


def written_query(scope: Scope, holder: Json, name: str, where: str) -> None:
    """A query that a person wrote. Its literals go if it names a column under a rule."""
    _mask(scope, holder, name, where)
    query = holder[name]
    if type(query) is not str or not scope.columns.level_named_in(query):
        return
    if re.search(_AMBIGUOUS, query):
        scope.withhold(holder, name, where, markers.COLUMN_VALUES)
    elif (blanked := re.sub(_LITERAL, "'***'", query)) != query:
        holder[name] = blanked
        scope.declare(where + name, markers.COLUMN_VALUES)


def index_query(scope: Scope, result: Json) -> None:
    """GX's recipe for finding the failing rows: SQL around the asset's query, or a row index."""
    name = "unexpected_index_query"
    query = result[name]
    lists_rows = type(query) is not str or query.startswith("df.filter(items=")
    if scope.floor or (scope.strictest and (lists_rows or scope.columns.level_named_in(query))):
        scope.withhold(result, name, "result.", markers.SAMPLE)
    elif type(query) is not str or not lists_rows:
        _mask(scope, result, name, "result.")


def keeps_column_names(query: object) -> bool:
    """Whether a query's rows are keyed by the table's own names, with no alias or expression."""
    return type(query) is str and re.match(_PLAIN_SELECT, query) is not None


def _mask(scope: Scope, holder: Json, name: str, where: str) -> None:
    query = holder[name]
    if not scope.source:
        scope.withhold(holder, name, where, markers.QUERY_NOT_SENT)
    elif type(query) is not str:
        scope.unclassified(holder, name, where)
    elif (masked := scope.masker.sql(query)) != query:
        holder[name] = masked
        scope.declare(where + name, markers.CREDENTIAL)
