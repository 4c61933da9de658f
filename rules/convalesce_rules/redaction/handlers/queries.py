"""Handles SQL and other ways to pick rows. They are masked and cut, or withheld on request."""

from __future__ import annotations

import re
from collections.abc import Iterable

from convalesce_rules.detectors import binds_credential
from convalesce_rules.document import markers
from convalesce_rules.document.levels import SECRET
from convalesce_rules.document.markers import Json, is_marker
from convalesce_rules.document.origins import CUT_MARK, LONGEST_QUERY, READER_QUERIES
from convalesce_rules.redaction.handlers import trees
from convalesce_rules.redaction.options import ValueKind
from convalesce_rules.redaction.scope import Scope
from convalesce_rules.text.spans import Syntax

# Other text that contains a query is cut like one, once it is too long for anybody to read.
LONGEST_TEXT = 100_000
_TEMPORARY_TABLE = r"g[ex]_te?mp_[0-9a-f]{8}\b"
# From 7 to 19 digits, perhaps in groups: `123-45-6789`.
_LONG_NUMBER = r"(?<![\w.])\d(?:[ -]?\d){6,18}(?!\w)"


def asset_query(scope: Scope, container: Json, name: str, where: str) -> None:
    """Handles the query that defines a batch."""
    query = container[name]
    if not scope.setup.send_source:
        del container[name]
        scope.declare(where + name, markers.QUERY_NOT_SENT)
        return
    is_cut = len(query) > 2 * LONGEST_QUERY
    if is_cut:
        _keep_start(scope, container, name, where, Syntax.SQL)
    written_query(scope, container, name, where)
    kept = container[name]
    if type(kept) is str and (is_cut or len(kept) > LONGEST_QUERY):
        container[name] = kept[:LONGEST_QUERY]
        container["query_truncated"] = True
        scope.declare(where + name, markers.QUERY_CUT)


def written_query(scope: Scope, container: Json, name: str, where: str) -> None:
    """Handles a query that a person wrote. Its literals go if it names a covered column."""
    query, decision = container[name], scope.decision
    if type(query) is not str or not scope.setup.send_source:
        _mask(scope, container, name, where)
        return
    # Literals go in place of a repeated value, which could also be the name of a column.
    is_repeating = scope.repeats and scope.repeats.replace(query, None, is_name=False)[1]
    _mask(scope._replace(repeats=None), container, name, where)
    if is_repeating or decision.names_a_column(container[name]):
        from convalesce_rules.sql.literals import without_literals  # Few hosts ever need the lexer.

        query = container[name]
        container[name] = without_literals(query, lambda n: scope.table.knows_column(n, decision))
        if container[name] != query:
            scope.declare(where + name, markers.COLUMN_VALUES)


def index_query(scope: Scope, result: Json, name: str, where: str) -> None:
    """Handles `unexpected_index_query`: the SQL or the row index that finds the failing rows."""
    query = result[name]
    if type(query) is str and not query.startswith("df.filter(items="):
        is_covered = scope.check.subject.level or scope.decision.names_a_column(query)
        if scope.min_level or is_covered or may_quote_a_credential(scope, query):
            scope.withhold(result, name, where, markers.SAMPLE)
        else:
            _mask(scope, result, name, where)
            mask_announced_numbers(scope, result, name, where)
        return
    index = [*map(scope.column, _index_names(result))] or [scope.decision.unknown]
    hidden_in = scope.repeats.columns - {None} if scope.repeats else ()
    is_ambiguous = scope.suspects and any(column.ambiguous_name for column in index)
    words = re.findall(r"[^\s'\",()\[\]]+", str(query)) if is_ambiguous else ()
    if scope.strictest or any(
        column.level
        or column.announced
        or column.name in hidden_in
        or (column.ambiguous_name and any(map(column.is_credential_value, words)))
        for column in index
    ):
        scope.withhold(result, name, where, markers.SAMPLE)
    elif type(query) is not str:
        _mask(scope, result, name, where)
    elif query in scope.suspects:
        has_ids = any(map(scope.table.ids_of, index))
        result[name] = scope.masked(query, where + name, Syntax.CELL, is_lookalike=has_ids)


def reader_options(scope: Scope, spec: Json, name: str, where: str) -> None:
    """Handles the arguments of a pandas or Spark reader, which may have a query and parameters."""
    options, where = spec[name], f"{where}{name}."
    if is_marker(options):
        return
    scope.mask_keys(options, where)
    if params := options.get("params"):
        queries = [query for query in map(options.get, READER_QUERIES) if type(query) is str]
        if scope.strictest:
            scope.withhold(options, "params", where, markers.PARAMETER)
        elif any(binds_credential(sql, repr(params)) for sql in queries):
            scope.withhold(options, "params", where, markers.SECRET)
    for option in [*options]:
        is_query = option in READER_QUERIES
        if is_query and type(options[option]) is str:
            asset_query(scope, options, option, where)
        elif option == "filters":
            row_filter(scope, options, option, where)
        elif is_query and options[option] and (scope.hides_unknown or not scope.setup.send_source):
            _mask(scope, options, option, where)
        else:
            trees.field(scope, options, option, where, ValueKind.OPTIONS)


def row_filter(scope: Scope, container: Json, name: str, where: str) -> None:
    """Handles a reader's or a sampler's choice of rows, which compares columns with values."""
    text = str(container[name])
    if container[name] and scope.decision.names_a_column(text):
        scope.withhold(container, name, where, markers.COLUMN_VALUES)
    elif any(scope.decision.column(n).level == SECRET for n in re.findall(r"'(\w+)'[,:}]", text)):
        scope.withhold(container, name, where, markers.SECRET)
    else:
        trees.names(scope, container, name, where)


def cut_and_mask(scope: Scope, container: Json, name: str, where: str, syntax: Syntax) -> None:
    """Masks text that contains a query. A huge one is cut first, since GX repeats it many times."""
    if len(container[name]) > LONGEST_TEXT:
        _keep_start(scope, container, name, where, syntax)
        container[name] += CUT_MARK
        scope.declare(where + name, markers.QUERY_CUT)
    elif syntax is not Syntax.SQL or container[name] in scope.suspects:
        subject = scope.check.subject._replace(
            announced="", content_rules=scope.decision.unknown.content_rules
        )
        container[name] = scope.masked(container[name], where + name, syntax, subject)


def may_quote_a_credential(scope: Scope, text: str) -> bool:
    """Whether text about a column with an ambiguous name has what may be one of its secrets."""
    subject = scope.check.subject
    if not subject.ambiguous_name:
        return False
    words = re.findall(r"[\w+/=.-]{8,}", re.sub(_TEMPORARY_TABLE, "", text))
    return any(map(subject.is_credential_value, set(words)))


def announced_kinds(scope: Scope) -> Iterable[str]:
    """Gives the kinds of personal data for which the expectation or its queries name a column."""
    announced_kinds = {column.announced for column in (scope.check.subject, *scope.check.columns)}
    return sorted((announced_kinds | scope.decision.announced_kinds) - {""})


def mask_announced_numbers(scope: Scope, container: Json, name: str, where: str) -> None:
    """Treats each number in a text as a cell of a column such as `ssn`, which it may quote."""
    for kind in announced_kinds(scope) if type(container[name]) is str else ():
        column = scope.decision.unknown._replace(announced=kind)
        container[name] = re.sub(
            _LONG_NUMBER,
            lambda number: scope.masked(number[0], where + name, Syntax.CELL, column),  # noqa: B023
            container[name],
        )


def _index_names(result: Json) -> list[object]:
    """Gives the index columns that the user asked for, and those that the listed rows show."""
    names: list[object] = []
    if type(asked := result.get("unexpected_index_column_names")) is list:
        names += asked
    for listed in map(result.get, ("partial_unexpected_index_list", "unexpected_index_list")):
        if listed and type(listed) is list and type(listed[0]) is dict:
            names += listed[0]
    return names


def _mask(scope: Scope, container: Json, name: str, where: str) -> None:
    if not scope.setup.send_source:
        scope.withhold(container, name, where, markers.QUERY_NOT_SENT)
    elif type(container[name]) is not str:
        trees.unclassified(scope, container, name, where)
    else:
        cut_and_mask(scope, container, name, where, Syntax.SQL)


def _keep_start(scope: Scope, container: Json, name: str, where: str, syntax: Syntax) -> None:
    start, reasons = scope.setup.masker.start_of(container[name], syntax, LONGEST_QUERY)
    scope.declare(where + name, *reasons)
    container[name] = scope.masked(start, where + name, syntax)
