"""Handles an expectation's `result`: counts, samples, statistics and the column names found."""

from __future__ import annotations

import re
from typing import Any

from convalesce_rules.document import markers
from convalesce_rules.document.levels import COUNT, SEND
from convalesce_rules.document.markers import Json, is_marker, marker_for
from convalesce_rules.document.observed import Observed
from convalesce_rules.redaction.decision import Column, strictness
from convalesce_rules.redaction.handlers import queries, samples, trees
from convalesce_rules.redaction.handlers.cells import Cells, hide, hide_guessable, hide_set
from convalesce_rules.redaction.handlers.layouts import (
    ANY,
    COLUMN_NAME,
    FLAG,
    LIST,
    NUMBER,
    OBJECT,
    TEXT,
    Layout,
    elsewhere,
    handled,
    lists,
    nested,
    scalars,
)
from convalesce_rules.redaction.scope import Scope

_ROW_COUNT = r"\d+ unexpected rows?"  # As 0.18 words a query's count.
_NUMBER_AS_TEXT = r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_MASKED_NUMBERS = ("<card>", "<ssn>", "<phone>")

DISTRIBUTION = Layout(
    lists(NUMBER, "weights tail_weights"), elsewhere(ANY, "values bins"), keys_may_be_values=True
)
QUANTILES = Layout(
    lists(NUMBER, "quantiles"), elsewhere(ANY, "values value_ranges"), keys_may_be_values=True
)
ROW_COUNTS = Layout(scalars(NUMBER, "self other"), keys_may_be_values=True)
MISMATCHED_SET = Layout(
    lists(COLUMN_NAME, "missing"), elsewhere(LIST, "unexpected"), keys_may_be_values=True
)
MISMATCHED_POSITION = Layout(
    scalars(COLUMN_NAME, "Expected Found"),
    scalars(NUMBER, ["Expected Column Position"]),
    keys_may_be_values=True,
)


def statistic(scope: Scope, container: Json, name: str, where: str) -> None:
    """Handles a count, a sum or a mean, or a bound on one. Digits alone never make it a card."""
    subject = scope.check.subject
    if scope.check.kind is not Observed.TOTAL:
        return
    if subject.level or subject.announced:
        hide_guessable(scope, container, name, where, subject)
    else:
        scope.record(subject, SEND, container[name])


def is_number(value: Any, *, as_text: bool = False) -> bool:
    if type(value) is not str:
        return type(value) in NUMBER
    return value in _MASKED_NUMBERS or (as_text and bool(re.fullmatch(_NUMBER_AS_TEXT, value)))


def is_numeric(value: Any, *, as_text: bool = False) -> bool:
    """Whether it is a number, a list of numbers, or a list of ranges."""
    items = value if type(value) is list else [value]
    numbers = (number for item in items for number in (item if type(item) is list else [item]))
    return all(is_number(number, as_text=as_text) for number in numbers)


def _observed(scope: Scope, result: Json, name: str, where: str) -> None:
    """Handles `observed_value`, by what the type of the expectation says that it is."""
    check, value = scope.check, result[name]
    kind = check.kind
    if is_number(value, as_text=check.is_numeric) and kind is not Observed.VALUES:
        if kind is Observed.AGGREGATE or kind is Observed.TOTAL:
            statistic(scope, result, name, where)
        else:
            hide(scope, result, name, where, check.observed, markers.COLUMN_VALUES)
    elif kind is Observed.SCHEMA:
        if type(value) is str:
            scope.mask_name(result, name, where + name)
        else:
            _found_names(scope, result, name, where)
    elif kind is Observed.AGGREGATE and type(value) is str and re.fullmatch(_ROW_COUNT, value):
        return
    elif kind is Observed.AGGREGATE and type(value) is dict:
        ROW_COUNTS.walk(scope, value, f"{where}{name}.")
    elif kind is Observed.QUANTILES and type(value) is dict:
        _quantiles(scope, value, f"{where}{name}.")
    else:
        hide_set(scope, result, name, where, _with_min_level(scope))


def _quantiles(scope: Scope, quantiles: Json, where: str) -> None:
    QUANTILES.walk(scope, quantiles, where)
    for name in ("values", "value_ranges"):
        hide_guessable(
            scope, quantiles, name, where, _with_min_level(scope, quantiles.get(name, ""))
        )


def _distribution(scope: Scope, container: Json, name: str, where: str) -> None:
    """Handles a histogram. Its weights stay, while its categories and edges count as values."""
    partition, where = container[name], f"{where}{name}."
    DISTRIBUTION.walk(scope, partition, where)
    hide_guessable(scope, partition, "values", where, _with_min_level(scope))
    hide_guessable(
        scope, partition, "bins", where, _with_min_level(scope, partition.get("bins", ""))
    )


def _with_min_level(scope: Scope, statistics: Any = "") -> Column:
    """Gives the checked column, withheld if samples are off and `statistics` are no numbers."""
    subject = scope.check.observed
    if subject.level < scope.min_level and not is_numeric(
        statistics, as_text=scope.check.is_numeric
    ):
        return subject.at(COUNT)
    return subject


def _mismatched(scope: Scope, details: Json, name: str, where: str) -> None:
    """Handles the column names that differ from those that a schema check expected."""
    value, path = details[name], where + name
    if scope.check.kind is not Observed.SCHEMA:
        _custom(scope, details, name, where)
    elif type(value) is dict:
        MISMATCHED_SET.walk(scope, value, f"{path}.")
        if type(value.get("unexpected")) is list:
            _found_names(scope, value, "unexpected", f"{path}.")
    elif all(type(item) is dict for item in value):
        for index, item in enumerate(value):
            if _is_hidden_name(scope, item.get("Found"), item.get("Expected Column Position")):
                scope.withhold(item, "Found", f"{path}[{index}].", markers.COLUMN_VALUES)
            MISMATCHED_POSITION.walk(scope, item, f"{path}[{index}].")
    else:
        trees.unclassified(scope, details, name, where)


def _found_names(scope: Scope, container: Json, name: str, where: str) -> None:
    found = container[name]
    for index, item in enumerate(found) if type(found) is list else ():
        if _is_hidden_name(scope, item, index):
            found[index] = marker_for(True)
            scope.declare(where + name, markers.COLUMN_VALUES)
        elif type(item) is str:
            scope.log.columns.append(item)
            scope.mask_name(found, index, where + name)
    if type(found) is not list or not all(type(n) in COLUMN_NAME or is_marker(n) for n in found):
        trees.unclassified(scope, container, name, where)


def _is_hidden_name(scope: Scope, name: Any, position: Any) -> bool:
    """Whether a column's name that GX found may contain a value that is withheld here."""
    if type(name) is list and not scope.hides_unknown:  # A pivot of several columns gives these.
        return any(_is_hidden_name(scope, part, None) for part in name if part != "")
    if type(name) not in (str, int) or name == position:
        return False
    if (scope.suspects or scope.strictest) and scope.table.spells_a_secret(
        str(name), scope.decision
    ):
        return True
    return bool(scope.strictest) and scope.table.may_be_a_value(name, scope.decision)


def _custom(scope: Scope, container: Json, name: str, where: str) -> None:
    """Handles what a custom expectation returned, which may contain cells of the checked column."""
    subject = scope.check.observed
    if scope.hides_unknown:
        scope.record(subject, COUNT, container[name])
        trees.unclassified(scope, container, name, where)
    elif not is_marker(container[name]):
        scope.record(subject, SEND, container[name])
        column = max(subject, scope.decision.column_beside(name, subject), key=strictness)
        cells = Cells(scope, where + name, markers.UNCLASSIFIED)
        container[name] = cells.cell(container[name], column, is_counted=False)
        cells.declare()
        trees.without_queries(scope, container, name, where)


DETAILS = Layout(
    handled(ANY, "value_counts", samples.counted_values),
    handled(ANY, "unexpected_rows missing_rows", samples.query_rows),
    handled(OBJECT, "observed_partition expected_partition", _distribution),
    lists(FLAG, "success_details"),
    handled(OBJECT | LIST, "mismatched", _mismatched),
    other=_custom,
    keys_may_be_values=True,
)
RESULT = Layout(
    scalars(NUMBER, "element_count missing_count missing_percent unexpected_count"),
    scalars(NUMBER, "unexpected_percent unexpected_percent_total unexpected_percent_nonmissing"),
    handled(ANY, "partial_unexpected_list unexpected_list partial_missing_list", samples.values),
    handled(ANY, "partial_unexpected_index_list unexpected_index_list", samples.rows),
    handled(ANY, "unexpected_rows", samples.rows),
    handled(ANY, "partial_unexpected_counts", samples.counted_values),
    handled(ANY, "observed_value", _observed),
    handled(ANY, "unexpected_index_query", queries.index_query),
    lists(TEXT, "unexpected_index_column_names"),
    nested(OBJECT, "details", DETAILS),
    other=_custom,
)
