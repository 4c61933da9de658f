"""Handles a column's values: single cells, rows, and the objects and lists inside a cell."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import orjson

from convalesce_rules.detectors import has_escapes, names_in
from convalesce_rules.document import markers
from convalesce_rules.document.levels import COUNT, FINGERPRINT, SECRET, SEND, SHAPE, unhashed
from convalesce_rules.document.markers import Json, is_marker, marker_for, text_of
from convalesce_rules.redaction.decision import Column, strictness
from convalesce_rules.redaction.handlers.layouts import SCALAR
from convalesce_rules.redaction.handlers.trees import MASKED_CREDENTIAL, WITHHELD_CREDENTIAL
from convalesce_rules.redaction.masker import PATTERN, REASONS
from convalesce_rules.redaction.repeats import Replacement
from convalesce_rules.redaction.scope import Log, Scope
from convalesce_rules.text.neighbours import neighbours
from convalesce_rules.text.spans import MASK, PERSONAL_KINDS

_WITHHELD = marker_for(True)
_MASKS = frozenset({MASK, *(f"<{kind}>" for kind in (*PERSONAL_KINDS, PATTERN))})
_CONTAINERS = (dict, list)
_CREDENTIAL_REASONS = frozenset({markers.CREDENTIAL, markers.SECRET, markers.OWN_SECRET})


class Cells:
    """The cells in one field of a result. Whatever happens to them is declared at its path.

    `reason` is declared for a cell that is withheld. `row_numbers` are the columns that only
    count the rows, whose fingerprints a reader could therefore work out.
    """

    def __init__(
        self, scope: Scope, path: str, reason: str, row_numbers: Collection[str] = ()
    ) -> None:
        self._scope = scope
        self._path = path
        self._reason = reason
        self._row_numbers = row_numbers
        self._reasons: set[str] = set()
        # The names that neighbours give to values further down, by each value's container and slot.
        self._given_names: dict[tuple[int, Any], list[str]] = {}

    def rewrite(self, container: Json, name: str, change: Callable[[Any], Any]) -> None:
        """Changes each item of the field's list, or else its one value, and declares that."""
        value = container[name]
        if not is_marker(value):
            container[name] = [*map(change, value)] if type(value) is list else change(value)
        self.declare()

    def declare(self) -> None:
        self._scope.declare(self._path, *sorted(self._reasons))

    def column(self, values: list[Any], column: Column) -> list[Any]:
        """Gives a column's values as they may cross, one by one only where that is needed."""
        scope, cell = self._scope, self.cell
        level = column.level
        if SEND < level < COUNT and values and _hide_nothing_else(scope, values, column):
            disguise = scope.setup.masker.shape_or_fingerprint
            self._reasons.add(REASONS[level])
            scope.record(column, level, values)
            scope.log.hidden.disguised += values
            return [disguise(value, level) for value in values]
        if level or column.announced or column.ambiguous_name or scope.has_rule:
            return [cell(value, column) for value in values]
        suspects = scope.suspects
        if scope.mentions:
            suspects = {each for each in values if type(each) not in _CONTAINERS} & suspects
            suspects -= scope.mentions
        return [
            cell(value, column) if type(value) in _CONTAINERS or value in suspects else value
            for value in values
        ]

    def cell(self, value: Any, column: Column, *, is_counted: bool = True) -> Any:
        """Gives one value of a column as it may cross."""
        scope, kind, level = self._scope, type(value), column.level
        if level < COUNT and (kind is str or kind in _CONTAINERS or scope.repeats):
            level = self._level(value, column)
        is_credential = (
            column.ambiguous_name and level < SECRET and column.is_credential_value(value)
        )
        if is_counted and scope.is_counting:
            came_hidden = is_credential or _is_mask(value)
            scope.log.values.append((column.name, COUNT if came_hidden else level, 1))
        if value is None:
            return None
        if is_credential:
            scope.log.hidden.add(value, MASKED_CREDENTIAL, column.name)
            if level < COUNT:
                self._reasons.add(markers.CREDENTIAL)
                return MASK
        if level:
            return self._hidden(value, column, level)
        if kind is dict:
            return self.row(value, column)
        if kind is list:
            return self._items(value, column)
        if column.announced or value in scope.suspects:
            value, reasons = scope.scan_cell(value, column)
            self._reasons.update(reasons)
        return value

    def row(self, row: Json, within: Column | None = None) -> Json:
        """Handles a row's cells by their columns, or the keys inside a cell of column `within`."""
        scope = self._scope
        self._note_neighbours(row)
        if within is None and (scope.decision.strictest or scope.suspects):
            for name in scope.table.hidden_keys(row, scope.decision):
                scope.record(scope.column(name), COUNT, 1)
                del row[name]
                self._reasons.add(markers.COLUMN_VALUES)
        for name, value in row.items():
            column = self._named(scope.column(name, within), row, name)
            if within is None and name in self._row_numbers:
                column = column.at(unhashed(column.level))
            elif within and within.ambiguous_name and not name.lower().endswith("id"):
                column = column._replace(
                    ambiguous_name=column.ambiguous_name or within.ambiguous_name
                )
            # A key is counted apart from its cell only where it is treated otherwise.
            is_counted = within is None or column.level != within.level
            row[name] = self.cell(value, column, is_counted=is_counted)
        if scope.suspects:
            scope.mask_keys(row, "", self._path, are_columns=True)
        return row

    def record(self, cells: list[Any], columns: Collection[Column]) -> list[Any]:
        """Handles one cell for each of some columns, in their order. One may name another."""
        record = {column.name or "": value for column, value in zip(columns, cells)}
        self._note_neighbours(record)
        return [
            self.cell(value, self._named(column, record, column.name))
            for column, value in zip(columns, cells)
        ]

    def _items(self, items: list[Any], column: Column) -> list[Any]:
        self._note_neighbours(items)
        for index, item in enumerate(items):
            named = self._named(column, items, index)
            items[index] = self.cell(item, named, is_counted=named.level != column.level)
        return items

    def _note_neighbours(self, node: Any) -> None:
        for name, container, slot in neighbours(node):
            self._given_names.setdefault((id(container), slot), []).append(name)

    def _named(self, column: Column, container: Any, slot: Any) -> Column:
        """Gives the column of one value, made stricter by any name that its neighbours give it."""
        names = self._given_names.pop((id(container), slot), None) if self._given_names else None
        if not names:
            return column
        beside = self._scope.decision.column_beside
        return max((beside(name, column) for name in names), key=strictness)

    def _level(self, value: Any, column: Column) -> int:
        """Gives the column's level, or a stricter one if the cell repeats or names hidden data."""
        scope, level, kind = self._scope, column.level, type(value)
        if kind in _CONTAINERS:
            # Without a level it is taken apart, and each key is judged alone.
            return level and self._level_inside(orjson.dumps(value).decode(), column, SECRET)
        if scope.repeats and kind is not bool and value in scope.suspects:
            owner = None if column.is_named_beside else column.name
            if repeated := scope.repeats.whole(text_of(value), owner):
                level = max(level, repeated.level)
        if kind is str and _may_name_a_key(scope, value):
            # The detectors mask a credential inside the text, and leave the rest.
            return max(level, self._level_inside(value, column, COUNT))
        return level

    def _level_inside(self, text: str, column: Column, highest: int) -> int:
        """Gives the strictest level, up to `highest`, of any name with a value in a cell's text."""
        scope, values = self._scope, names_in(text)
        if values is None:  # It is too large or too deep to be read.
            return max(column.level, scope.decision.unknown.level)
        names = set(values)
        if scope.decision.coverage:
            names |= scope.decision.coverage.paths_through(names)
        if highest < SECRET:  # Other words are cells' content, and stay out of the log.
            names = set(filter(scope.decision.may_name_a_key, names))
        level = column.level
        for name in names:
            inner = scope.decision.column(name, column)
            if column.level < inner.level <= highest:
                level = max(level, inner.level)
                scope.log.columns.append(inner.name)
                scope.record(inner, inner.level, 1)
            else:  # The cell's own rule is as strict, but would not hide the value's repeats.
                inner = scope.decision.column(name, _uncovered(column))
            if SEND < inner.level <= highest:
                for value in values.get(name) or values.get(name.rpartition(".")[2]) or ():
                    unsent_cells(scope).cell(value, inner)
        return level

    def _hidden(self, value: Any, column: Column, level: int) -> Any:
        """Gives a value's shape, fingerprint or marker, and remembers it if it must not recur."""
        if level < COUNT and type(value) is list:
            return [item if item is None else self._hidden(item, column, level) for item in value]
        scope, hidden = self._scope, None
        # Hashing what a host masked would claim that all those values are equal.
        if level < COUNT and self._path in scope.received and _is_mask(value):
            return value
        public = self._without_credentials(value, column) if column.level < SECRET else value
        if public == MASK != value and level < COUNT:
            return MASK
        # `true` and `false` differ in shape, and so are withheld.
        if level < COUNT and not (level == SHAPE and (type(value) is bool or value == _WITHHELD)):
            hidden, reason = scope.setup.masker.shape_or_fingerprint(public, level), REASONS[level]
        elif value == _WITHHELD:
            return value
        else:
            reason = markers.SECRET if level == SECRET else self._reason
        self._reasons.add(reason)
        if column.level == SECRET or (column.is_named_beside and column.level):
            text = hidden if hidden and type(value) not in _CONTAINERS else MASK
            scope.log.hidden.add(value, Replacement(text, reason, level), column.name)
        elif hidden:
            scope.log.hidden.disguised.append(value)
        # With no count, which a cell that only looks like a marker could fill with its own number.
        return dict(_WITHHELD) if hidden is None else hidden

    def _without_credentials(self, value: Any, column: Column) -> Any:
        """Masks a covered value as if no rule covered it, if there is a credential in it.

        So its shape shows nothing of the credential, and whatever repeats that is hidden.
        """
        scope = self._scope
        if not scope.suspects:
            return value
        unsent = unsent_cells(scope)
        if type(value) in (dict, list, tuple):
            copy = orjson.loads(orjson.dumps(value))
            public = unsent.cell(copy, _uncovered(column))
            reasons: Collection[str] = unsent._reasons
        elif value in scope.suspects:
            public, reasons = unsent._scope.scan_cell(value, column)
        else:
            return value
        found = _CREDENTIAL_REASONS.intersection(reasons)
        self._reasons |= found
        return public if found else value


def remember_hidden(scope: Scope, value: Any, column: Column) -> None:
    """Looks into values that are withheld whole for any that must not be repeated elsewhere."""
    may_hide = value and (scope.suspects or scope.decision.singles_out_columns)
    if may_hide and may_change(scope, value, column):
        unsent_cells(scope).cell(orjson.loads(orjson.dumps(value)), _uncovered(column))


def unsent_cells(scope: Scope) -> Cells:
    """Gives a handler for cells that will not cross, which logs nothing but what it hides."""
    return Cells(scope._replace(is_counting=False, log=Log(scope.log.hidden)), "", markers.SAMPLE)


def hide(scope: Scope, container: Json, name: str, where: str, column: Column, reason: str) -> None:
    """Handles a field that contains a value of one column, or a list of them."""
    value = container[name]
    is_by_cell = column.level < COUNT and (column.level or may_change(scope, value, column))
    if is_by_cell and value is not None and not is_marker(value):
        cells = Cells(scope, where + name, reason)
        container[name] = (cells.column if type(value) is list else cells.cell)(value, column)
        cells.declare()
        return
    if scope.is_counting:
        scope.record(column, column.level, value)
    if column.level == COUNT:
        remember_hidden(scope, value, column)
        scope.withhold(container, name, where, reason)
    elif column.level == SECRET and not (type(value) is list and value.count(None) == len(value)):
        if not is_marker(value):
            scope.log.hidden.add(value, WITHHELD_CREDENTIAL, column.name)
        scope.withhold(container, name, where, markers.SECRET)


def hide_set(scope: Scope, container: Json, name: str, where: str, column: Column) -> None:
    """Like `hide`, but sorts fingerprints, whose order would show which value is the smallest."""
    hide(scope, container, name, where, column, markers.COLUMN_VALUES)
    if column.level == FINGERPRINT and type(container[name]) is list:
        container[name].sort(key=str)


def hide_guessable(scope: Scope, container: Json, name: str, where: str, column: Column) -> None:
    """Like `hide`, but never fingerprints: a reader could guess bounds, ranges and bin edges."""
    if name in container:
        hide(
            scope, container, name, where, column.at(unhashed(column.level)), markers.COLUMN_VALUES
        )


def may_change(scope: Scope, value: Any, column: Column) -> bool:
    """Quickly tells whether values of a column that is not covered need a look, one by one."""
    if column.announced or column.ambiguous_name:
        return True
    items = value if type(value) is list else [value]
    if not SCALAR.issuperset(map(type, items)):
        return bool(scope.suspects) or scope.decision.concerns_columns or scope.is_counting
    if scope.suspects and not scope.suspects.intersection(items) <= scope.mentions:
        return True
    if scope.is_counting and not _MASKS.isdisjoint(items):
        return True
    return scope.decision.singles_out_columns and (
        str in map(type, items) and _may_name_a_key(scope, orjson.dumps(items).decode())
    )


def _hide_nothing_else(scope: Scope, values: list[Any], column: Column) -> bool:
    """Whether a covered column's values are plain strings and numbers, to be treated alike."""
    are_plain = {str, int, float}.issuperset(map(type, values)) and _MASKS.isdisjoint(values)
    return are_plain and not (column.is_named_beside or may_change(scope, values, column))


def _uncovered(column: Column) -> Column:
    """Gives the column under no rule, and under a name that no rule or other column has."""
    return Column("*", SEND, *column[2:])


def _is_mask(value: Any) -> bool:
    return value in _MASKS if type(value) is str else value == _WITHHELD


def _may_name_a_key(scope: Scope, text: str) -> bool:
    decision = scope.decision
    return decision.singles_out_columns and (decision.may_name_a_key(text) or has_escapes(text))
