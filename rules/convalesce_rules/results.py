"""The `result` of one expectation: what GX saw in the data."""

from __future__ import annotations

import re

from . import catalogue, markers, queries
from .catalogue import COLUMN_NAME, COUNTS, FLAG, NUMBER, ROW_LISTS, TEXT, VALUE_LISTS, Observed
from .document import child
from .markers import Json, is_marker
from .policy import COUNT, SEND
from .scope import Scope
from .values import Subject, hide, hide_counted, hide_rows, hide_statistic, hide_values, is_numeric

_RESULT = "result."
_DETAILS = "result.details."
_ROW_COUNT = r"\d+ unexpected rows?"  # As 0.18 words a query's count.


def mask_result(scope: Scope, result: Json) -> None:
    """With values allowed, they are left exactly as GX gave them, and never walked."""
    scope.screen(result, catalogue.RESULT, _RESULT)
    scope.screen(child(result, "details"), catalogue.DETAILS, _DETAILS)
    if "unexpected_index_query" in result:
        queries.index_query(scope, result)


def withhold_result(
    scope: Scope, result: Json, kind: Observed, subject: Subject, arguments: Json
) -> None:
    unclassified = False
    for name, value in result.items():
        if name in COUNTS:
            if type(value) not in NUMBER:
                unclassified = True
        elif name in VALUE_LISTS or name in ROW_LISTS or name == "partial_unexpected_counts":
            if scope.floor:
                scope.withhold(result, name, _RESULT, markers.SAMPLE)
            else:
                _sample(scope, result, name, subject)
        elif name == "observed_value":
            _observed_value(scope, result, kind, subject)
        elif name == "unexpected_index_query":
            queries.index_query(scope, result)
        elif name == "unexpected_index_column_names":
            scope.require_items(result, name, TEXT, _RESULT)
        elif name == "details" and type(value) is dict:
            _details(scope, value, kind, subject, arguments)
        else:
            unclassified = True
    if unclassified:
        scope.screen(result, catalogue.RESULT, _RESULT)


def _sample(scope: Scope, result: Json, name: str, subject: Subject) -> None:
    if name in VALUE_LISTS:
        hide_values(scope, result, name, _RESULT, subject, markers.SAMPLE)
    elif name in ROW_LISTS:
        hide_rows(scope, result, name, _RESULT)
    else:
        hide_counted(scope, result, name, _RESULT, subject)


def _observed_value(scope: Scope, result: Json, kind: Observed, subject: Subject) -> None:
    name = "observed_value"
    value = result[name]
    if type(value) in NUMBER and kind is not Observed.VALUES:
        if kind is not Observed.AGGREGATE and subject.level:
            hide(scope, result, name, _RESULT, subject.level, markers.COLUMN_VALUES)
    elif kind is Observed.SCHEMA:
        if type(value) is not str:
            scope.require_items(result, name, COLUMN_NAME, _RESULT)
    elif kind is Observed.AGGREGATE and type(value) is str and re.fullmatch(_ROW_COUNT, value):
        return
    elif kind is Observed.AGGREGATE and type(value) is dict:
        scope.screen(value, catalogue.ROW_COUNTS, f"{_RESULT}{name}.", keep_names=False)
    elif kind is Observed.QUANTILES and type(value) is dict:
        where = f"{_RESULT}{name}."
        scope.screen(value, catalogue.QUANTILES, where, keep_names=False)
        scope.require_items(value, "quantiles", NUMBER, where)
        for field in ("values", "value_ranges"):
            if field in value:
                hide_statistic(scope, value, field, where, subject.level)
    else:
        hide(scope, result, name, _RESULT, max(scope.floor, subject.level), markers.COLUMN_VALUES)


def _details(
    scope: Scope, details: Json, kind: Observed, subject: Subject, arguments: Json
) -> None:
    scope.screen(details, catalogue.DETAILS, _DETAILS, keep_names=False)
    for name, value in details.items():
        if name in ("unexpected_rows", "missing_rows"):
            written = [arguments[key] for key in catalogue.QUERY_ARGUMENTS if key in arguments]
            named = bool(written) and all(map(queries.keeps_column_names, written))
            hide_rows(scope, details, name, _DETAILS, named=named)
        elif name == "value_counts" and scope.floor:
            scope.withhold(details, name, _DETAILS, markers.COLUMN_VALUES)
        elif name == "value_counts":
            hide_counted(scope, details, name, _DETAILS, subject)
        elif name == "success_details":
            scope.require_items(details, name, FLAG, _DETAILS)
        elif name == "mismatched":
            _mismatched(scope, details, kind)
        elif type(value) is dict:
            hide_partition(scope, value, f"{_DETAILS}{name}.", subject.level, scope.floor)


def hide_partition(scope: Scope, partition: Json, where: str, level: int, floor: int) -> None:
    """A distribution: its weights stay, its categories are values, its bin edges statistics."""
    scope.screen(partition, catalogue.PARTITION, where, keep_names=False)
    scope.require_items(partition, "weights", NUMBER, where)
    scope.require_items(partition, "tail_weights", NUMBER, where)
    if "values" in partition:
        hide(scope, partition, "values", where, max(floor, level), markers.COLUMN_VALUES)
    if "bins" in partition:
        least = SEND if is_numeric(partition["bins"]) or not floor else COUNT
        hide(scope, partition, "bins", where, max(least, level), markers.COLUMN_VALUES)


def _mismatched(scope: Scope, details: Json, kind: Observed) -> None:
    mismatched = details["mismatched"]
    where = f"{_DETAILS}mismatched"
    if kind is not Observed.SCHEMA:
        scope.unclassified(details, "mismatched", _DETAILS)
    elif type(mismatched) is dict and not is_marker(mismatched):
        scope.screen(mismatched, catalogue.MISMATCHED_SET, f"{where}.", keep_names=False)
        for name in mismatched:
            scope.require_items(mismatched, name, COLUMN_NAME, f"{where}.")
    elif type(mismatched) is list and all(type(item) is dict for item in mismatched):
        for index, item in enumerate(mismatched):
            shape = catalogue.MISMATCHED_POSITION
            scope.screen(item, shape, f"{where}[{index}].", keep_names=False)
    else:
        scope.unclassified(details, "mismatched", _DETAILS)
