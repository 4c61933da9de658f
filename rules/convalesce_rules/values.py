"""Column values, in each of the forms that GX lists them, turned into fingerprints or counts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import orjson

from . import markers
from .catalogue import NUMBER
from .fingerprints import fingerprint
from .markers import Json, is_marker, marker_for
from .policy import COUNT, FINGERPRINT, SEND
from .scope import Scope


class Subject:
    """The columns that one expectation looks at, and the strictest policy level among them."""

    __slots__ = ("columns", "level")

    def __init__(self, scope: Scope, arguments: Json) -> None:
        self.columns: Sequence[Any]
        if "column" in arguments:
            self.columns = (arguments["column"],)
            self.level = scope.columns.level(arguments["column"])
            return
        if "column_A" in arguments:
            self.columns = (arguments["column_A"], arguments.get("column_B"))
        else:
            listed = arguments.get("column_list")
            self.columns = listed if type(listed) is list else ()
        self.level = max(map(scope.columns.level, self.columns), default=scope.columns.strictest)


def hide(scope: Scope, holder: Json, name: str, where: str, level: int, reason: str) -> None:
    """A value, or a list of values, that all take one level."""
    if level == COUNT:
        scope.withhold(holder, name, where, reason)
    elif level == FINGERPRINT:
        _rewrite(scope, holder, name, where, lambda value: _cells(scope, value, level), reason)


def hide_statistic(scope: Scope, holder: Json, name: str, where: str, level: int) -> None:
    """Samples off leaves numbers alone; a rule for their column does not."""
    if scope.floor and not is_numeric(holder[name]):
        level = COUNT
    hide(scope, holder, name, where, level, markers.COLUMN_VALUES)


def hide_values(
    scope: Scope, holder: Json, name: str, where: str, subject: Subject, reason: str
) -> None:
    """A list of one column's values, or of pairs or records of the subject's columns."""
    if len(subject.columns) <= 1 or type(holder[name]) is not list:
        hide(scope, holder, name, where, subject.level, reason)
    elif subject.level == COUNT and all(scope.columns.level(c) == COUNT for c in subject.columns):
        scope.withhold(holder, name, where, reason)
    elif subject.level:
        _rewrite(scope, holder, name, where, lambda item: _record(scope, item, subject), reason)


def hide_counted(scope: Scope, holder: Json, name: str, where: str, subject: Subject) -> None:
    """A list of `{value, count}`."""
    items = holder[name]
    if not subject.level:
        return
    if subject.level == COUNT or type(items) is not list:
        scope.withhold(holder, name, where, markers.SAMPLE)
        return

    def counted(item: Any) -> Any:
        if type(item) is dict and item.keys() == {"value", "count"} and type(item["count"]) is int:
            if len(subject.columns) > 1:
                return {**item, "value": _record(scope, item["value"], subject)}
            return {**item, "value": _cell(scope, item["value"], subject.level)}
        return _cell(scope, item, COUNT)

    _rewrite(scope, holder, name, where, counted, markers.SAMPLE)


def hide_rows(scope: Scope, holder: Json, name: str, where: str, *, named: bool = True) -> None:
    """Failing rows or their index. Only a row keyed by true column names can keep some cells."""
    rows = holder[name]
    if scope.floor or type(rows) is not list:
        scope.withhold(holder, name, where, markers.SAMPLE)
        return
    level_of = scope.columns.level if named else lambda _: scope.strictest
    names = {column for row in rows if type(row) is dict for column in row}
    if scope.strictest == COUNT and all(level_of(column) == COUNT for column in names):
        scope.withhold(holder, name, where, markers.SAMPLE)
        return

    def row_of(row: Any) -> Any:
        if type(row) is dict and not is_marker(row):
            return {column: _cells(scope, cell, level_of(column)) for column, cell in row.items()}
        return _cells(scope, row, scope.strictest)

    _rewrite(scope, holder, name, where, row_of, markers.SAMPLE)


def is_numeric(value: Any) -> bool:
    """A number, a list of numbers, or a list of ranges."""
    if type(value) is not list:
        return type(value) in NUMBER
    return all(
        type(item) in NUMBER or (type(item) is list and NUMBER.issuperset(map(type, item)))
        for item in value
    )


def _rewrite(
    scope: Scope, holder: Json, name: str, where: str, change: Callable[[Any], Any], reason: str
) -> None:
    before = holder[name]
    scope.applied.clear()
    holder[name] = [change(item) for item in before] if type(before) is list else change(before)
    if FINGERPRINT in scope.applied:
        scope.declare(where + name, markers.FINGERPRINTED)
    if COUNT in scope.applied:
        scope.declare(where + name, reason)


def _record(scope: Scope, record: Any, subject: Subject) -> Any:
    level = scope.columns.level
    # A pair comes as (A, B). The order of a longer record depends on the engine.
    if type(record) is list and len(record) == 2 and type(subject.columns) is tuple:
        return [_cell(scope, cell, level(column)) for column, cell in zip(subject.columns, record)]
    if type(record) is dict and all(column in subject.columns for column in record):
        return {column: _cell(scope, cell, level(column)) for column, cell in record.items()}
    return _cell(scope, record, subject.level)


def _cells(scope: Scope, value: Any, level: int) -> Any:
    if level == FINGERPRINT and type(value) is list:
        return [_cell(scope, item, level) for item in value]
    return _cell(scope, value, level)


def _cell(scope: Scope, value: Any, level: int) -> Any:
    if level == SEND or value is None or is_marker(value):
        return value
    scope.applied.add(level)
    if level == COUNT:
        return marker_for(value)
    # pandas turns a column of integers into floats as soon as one is missing.
    if type(value) is float and value.is_integer():
        return fingerprint(scope.key, str(int(value)))
    try:
        return fingerprint(scope.key, orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode())
    except orjson.JSONEncodeError:
        return marker_for(value)
