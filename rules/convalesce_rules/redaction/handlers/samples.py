"""Handles the lists in which GX shows failing data: values, counted values, and rows."""

from __future__ import annotations

from typing import Any

from convalesce_rules.document import markers
from convalesce_rules.document.levels import COUNT, FINGERPRINT, SECRET, SEND
from convalesce_rules.document.markers import Json, is_marker, scalars_in
from convalesce_rules.redaction.decision import strictness
from convalesce_rules.redaction.handlers.cells import Cells, hide, may_change, unsent_cells
from convalesce_rules.redaction.scope import Scope
from convalesce_rules.text.neighbours import is_name_field

# A column that counts up from 0 or 1 through this many rows is taken for a serial id.
_SHORTEST_RUN = 10
# By each list of rows, the list that gives the checked column's values in the same order.
_VALUES_BESIDE = {
    "partial_unexpected_index_list": "partial_unexpected_list",
    "unexpected_index_list": "unexpected_list",
    "unexpected_rows": "partial_unexpected_list",
}


def values(scope: Scope, container: Json, name: str, where: str) -> None:
    """Handles the failing values of the checked columns."""
    if scope.min_level:
        hide(scope, container, name, where, scope.check.subject.at(COUNT), markers.SAMPLE)
    elif container[name] != [] or scope.check.subject.level >= COUNT:
        records(scope, container, name, where, markers.SAMPLE)


def records(scope: Scope, container: Json, name: str, where: str, reason: str) -> None:
    """Handles a list of the checked column's values, or of records of the checked columns."""
    check = scope.check
    if len(check.columns) <= 1 or type(container[name]) is not list:
        hide(scope, container, name, where, check.subject, reason)
    elif all(column.level >= COUNT for column in check.columns):
        for column in check.columns:
            if column is not check.subject:
                scope.record(column, COUNT, container[name])
        hide(scope, container, name, where, check.subject, reason)
    elif check.subject.level or may_change(scope, container[name], check.subject):
        cells = Cells(scope, where + name, reason)
        cells.rewrite(container, name, lambda record: _record(scope, cells, record))


def counted_values(scope: Scope, container: Json, name: str, where: str) -> None:
    """Handles a list of `{"value": ..., "count": ...}`."""
    items, subject = container[name], scope.check.subject
    if items == [] and not scope.min_level and subject.level < COUNT:
        return
    is_list = type(items) is list
    if scope.min_level or subject.level >= COUNT or (subject.level and not is_list):
        is_whole_column = scope.min_level and name == "value_counts"
        reason = markers.COLUMN_VALUES if is_whole_column else markers.SAMPLE
        if is_list:  # Only the values are remembered as hidden, and not their counts.
            container[name] = [item["value"] if _is_counted(item) else item for item in items]
        hide(scope, container, name, where, subject.at(max(COUNT, subject.level)), reason)
        container[name] = items if type(container[name]) is list else container[name]
        return
    if is_list and len(scope.check.columns) <= 1 and all(map(_is_counted, items)):
        listed = {name: (before := [item["value"] for item in items])}
        hide(scope, listed, name, where, subject, markers.SAMPLE)
        for item, value in zip(items, listed[name]) if listed[name] != before else ():
            item["value"] = value
    else:
        _counted_records(scope, container, name, where)
    # GX puts equal counts in the order of their values.
    if subject.level == FINGERPRINT and len(container[name]) > 1:
        container[name].sort(
            key=lambda item: (-item["count"] if _is_counted(item) else 0, str(item))
        )


def _counted_records(scope: Scope, container: Json, name: str, where: str) -> None:
    subject, cells = scope.check.subject, Cells(scope, where + name, markers.SAMPLE)
    if is_marker(container[name]):
        scope.record(subject, COUNT, container[name])

    def counted(item: Any) -> Any:
        if not _is_counted(item):
            return cells.cell(item, subject.at(COUNT) if subject.level else subject)
        item["value"] = _record(scope, cells, item["value"])
        return item

    cells.rewrite(container, name, counted)


def rows(scope: Scope, container: Json, name: str, where: str) -> None:
    """Handles failing rows or their index. Only a row keyed by column can keep any cells."""
    listed, unnamed, subject = container[name], scope.decision.unknown, scope.check.subject
    if scope.check.is_named_by_rows and type(listed) is list and not subject.level:
        _remember_named_values(scope, container, name)
    if scope.min_level or (scope.strictest and _keeps_no_cell(scope, listed)):
        _withhold_rows(scope, container, name, where)
    elif is_marker(listed) or not (unnamed.level or may_change(scope, listed, unnamed)):
        scope.record(unnamed, SEND, listed)
    else:
        is_hashing = scope.strictest >= FINGERPRINT
        row_numbers = _counting_columns(listed) - {subject.name} if is_hashing else set()
        cells = Cells(scope, where + name, markers.SAMPLE, row_numbers)
        # A row without names has the checked column among the rest. A bare index value does not.
        whole = subject if subject.level == SECRET or not unnamed.level else unnamed
        if not (scope.repeats and subject.name in scope.repeats.columns):
            whole = whole._replace(name=None)  # Its name is needed only to find short repeats.

        def row(item: Any) -> Any:
            if type(item) is dict and not is_marker(item):
                return cells.row(item)
            return cells.cell(item, whole if type(item) is list else unnamed)

        cells.rewrite(container, name, row)


def query_rows(scope: Scope, container: Json, name: str, where: str) -> None:
    """Handles rows that a query gave. Without that query, their columns' names prove nothing."""
    if scope.strictest and not scope.check.has_query:
        _withhold_rows(scope, container, name, where)
    else:
        rows(scope, container, name, where)


def _remember_named_values(scope: Scope, result: Json, name: str) -> None:
    """Finds the values of a column such as `value` that only their row or their index names.

    An index or a row without keys has no field for the value. The values are only remembered here,
    and are then hidden throughout.
    """
    subject = scope.check.subject
    if not (scope.suspects or scope.decision.singles_out_columns):
        return
    values = result.get(_VALUES_BESIDE.get(name, ""))
    unsent = unsent_cells(scope)
    for row, value in zip(result[name], values if type(values) is list else ()):
        words = row if type(row) is list else [row]
        if type(row) is dict:
            words = [cell for key, cell in row.items() if is_name_field(key)]
            value = row.get(subject.name or "", value)
        for word in words:
            if type(word) is str and word != value and type(value) not in (dict, list):
                column = scope.decision.column_beside(word, subject)
                if column.level:
                    unsent.cell(value, column)


def _counting_columns(listed: list[Any]) -> set[str]:
    """Gives the columns that run 0, 1, 2 or 1, 2, 3 down the first rows, as a serial id does."""
    first = [row for row in listed[:_SHORTEST_RUN] if type(row) is dict]
    runs = [[*range(start, start + _SHORTEST_RUN)] for start in (0, 1)] if first else []
    return {name for row in first[:1] for name in row if [r.get(name) for r in first] in runs}


def _keeps_no_cell(scope: Scope, listed: Any) -> bool:
    """Tells whether every cell of the rows would be withheld, so that one marker will do."""
    if type(listed) is not list:
        return True
    if scope.decision.unknown.level < COUNT or (not listed and scope.strictest < COUNT):
        return False
    if dict not in map(type, listed):
        return True
    names = {name for row in listed if type(row) is dict for name in row}
    return all(scope.column(name).level >= COUNT for name in names)


def _withhold_rows(scope: Scope, container: Json, name: str, where: str) -> None:
    listed = container[name]
    if scope.is_counting:
        named = [row for row in listed if type(row) is dict] if type(listed) is list else []
        scope.record(scope.decision.unknown, COUNT, listed[len(named) :] if named else listed)
        for column in (name for row in named for name in row):
            scope.record(scope.column(column), COUNT, 1)
    if scope.suspects and type(listed) is list:
        # Statistics, notes and queries may still cross, and repeat a credential from a row.
        unsent = unsent_cells(scope)
        for row in listed:
            if type(row) is dict and not scope.suspects.isdisjoint(scalars_in(row)):
                unsent.row(row)
    scope.withhold(container, name, where, markers.SAMPLE)


def _record(scope: Scope, cells: Cells, record: Any) -> Any:
    check = scope.check
    if len(check.columns) > 1:
        # A pair comes as (A, B). The order of a longer record depends on the engine, so it is
        # trusted only where no column needs more than the others.
        names = [column.name for column in check.columns]
        is_ordered = check.is_pair or not any(strictness(check.subject))
        if type(record) is list and len(record) == len(names) and is_ordered:
            return cells.record(record, check.columns)
        if type(record) is dict and all(name in names for name in record):
            return cells.row(record)
        if type(record) is list and check.subject.level == FINGERPRINT:
            record = tuple(record)  # Hashed whole, since other columns' cells may be known.
    return cells.cell(record, check.subject)


def _is_counted(item: Any) -> bool:
    return (
        type(item) is dict and len(item) == 2 and "value" in item and type(item.get("count")) is int
    )
