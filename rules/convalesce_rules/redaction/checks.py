"""Works out which columns an expectation checks, and what its validation shows of the table."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from convalesce_rules.detectors import ids_among
from convalesce_rules.document.expectations import (
    COLUMN_ARGUMENTS,
    QUERY_ARGUMENTS,
    arguments_of,
    columns_named,
    type_of,
)
from convalesce_rules.document.levels import SECRET
from convalesce_rules.document.markers import Json, child
from convalesce_rules.document.observed import OBSERVED, Observed
from convalesce_rules.document.origins import Origin
from convalesce_rules.document.validations import Validation
from convalesce_rules.redaction.decision import Column, Decision, SelectorNames, strictness
from convalesce_rules.text.names import (
    credential_at_start,
    ends_in_a_credential,
    is_description,
    is_plain_name,
    splits,
)
from convalesce_rules.text.neighbours import is_name_field, is_value_field

# The fields that list rows or their index, and so not the checked column.
_ROW_FIELDS = ("unexpected_rows", "unexpected_index_list", "partial_unexpected_index_list")
_VALUE_FIELDS = ("partial_unexpected_list", "unexpected_list", "observed_value")
_COUNT_FIELDS = ("partial_unexpected_counts", "value_counts")
_ROWS_TO_JUDGE_BY = 20
# An address, a number or a date, or the tuple that a pivot of several columns makes.
_LIKE_A_VALUE = r"@|\d{5}|^[\d(+]"
# What `get_dummies` puts into a cell, as a file may spell it, or a shape or fingerprint of that.
_LIKE_A_FLAG = r"(?i)[\d\W]*|true|false|yes|no|[yntf]|nan|none|null|a+|[0-9a-f]{16}"


class Check(NamedTuple):
    """The columns that one expectation checks, and the kind of value that it observes."""

    kind: Observed
    columns: Sequence[Column]
    subject: Column
    """The strictest of the columns."""
    observed: Column
    """The column of its observed value: `subject`, unless `group_by="email"` names another."""
    is_pair: bool = False
    has_query: bool = False
    is_numeric: bool = False
    """Whether the observed value is made of numbers, though some travel as text."""
    is_named_by_rows: bool = False
    """Whether the subject is a column such as `value`, whose rows another column may name."""


class Table:
    """The table that one validation checked, as far as the document shows it.

    `is_partial` says that other chunks contain more of the validation.
    """

    def __init__(
        self,
        validation: Validation,
        names: SelectorNames,
        origin: Origin,
        *,
        is_partial: bool = False,
    ) -> None:
        self.validation = validation
        self.names = names
        self.origin = origin
        self.is_partial = is_partial
        self.partition = {**child(validation.definition, "batch_identifiers")}
        """The values by which the batch was split off, as they came."""
        self._hidden_keys: dict[tuple[Decision, tuple[str, ...]], list[str]] = {}
        self._ids: dict[str | None, set[Any]] = {}

    def ids_of(self, column: Column) -> set[Any]:
        """Gives the values that look like personal data alone, but are ids among their column."""
        key = column.name and column.name.rpartition(".")[2]
        if key not in self._ids:
            self._ids[key] = ids_among(column.name or "", self._values_by_column.get(key, ()))
        return self._ids[key]

    def knows_column(self, name: Any, decision: Decision) -> bool:
        """Whether a person wrote this column's name, in the suite or in a rule."""
        if str(name).casefold() in self._expected_columns:
            return True
        return decision.coverage is not None and decision.coverage.spells_out(str(name))

    def spells_a_secret(self, name: str, decision: Decision) -> bool:
        """Tells whether `pivot` or `get_dummies` may have made a found name from a hidden value.

        `password_letmein` reads like any name, and is known only by others such as `password_x7Kq`.
        """
        sources = map(decision.column, self.validation.pivoted)
        if any(each.level or each.announced or each.is_credential_value(name) for each in sources):
            return not self.knows_column(name, decision)
        start = credential_at_start(name)
        if not start or self.knows_column(name, decision):
            return False
        return start in self._spread_credentials or ends_in_a_credential(name)

    def hidden_keys(self, row: Json, decision: Decision) -> list[str]:
        """Gives the keys of a row that may be values. Every row has the same, so it is cached."""
        key = decision, tuple(row)
        if key not in self._hidden_keys:
            self._hidden_keys[key] = [
                name
                for name in row
                if self.spells_a_secret(name, decision)
                or (decision.strictest and self.may_be_a_value(name, decision, in_row=True))
            ]
        return self._hidden_keys[key]

    def may_be_a_value(self, name: str | int, decision: Decision, *, in_row: bool = False) -> bool:
        """Whether a column's name that GX found may be a withheld value, or be made of one.

        `get_dummies` and `pivot` name columns after values, and a file without a header has its
        first row for names.
        """
        if self.knows_column(name, decision):
            return False
        if decision.strictest and self._is_made_of_a_value(str(name), decision):
            return True
        if self.origin.is_sql and str(name).isidentifier():
            return False
        found, known = self._found_and_known
        if not found:  # Without a check of the schema, a row's keys count as real names.
            return not in_row
        # The names are real if the suite expects half of them. Under a rule it must expect more,
        # since a pivot keeps the columns of its index.
        has_half = not decision.strictest and known * 2 >= max(len(self._expected_columns), 1)
        return not (known * 2 > found or has_half)

    def _is_made_of_a_value(self, name: str, decision: Decision) -> bool:
        coverage = decision.coverage
        if coverage is None or coverage.has_default or re.search(_LIKE_A_VALUE, name):
            return True
        for start, ending in () if name in self._text_columns else splits(name):
            is_known = self.knows_column(start, decision)
            if decision.level_by_name(start) or (is_known and coverage.level(start)):
                # Beside `status_pending`, `status_verified` is made of a value too.
                is_fact = is_plain_name(name) and is_description(ending)
                if start in self._starts_of_categories or not is_fact:
                    return True
        return False

    @cached_property
    def _spread_credentials(self) -> set[str]:
        return set(map(credential_at_start, filter(ends_in_a_credential, self._unexpected_names)))

    @cached_property
    def _starts_of_categories(self) -> set[str]:
        """The starts of those found names that go on with a plain word, which may be a value."""
        names = filter(is_plain_name, self._unexpected_names - self._text_columns)
        return {start for name in names for start, end in splits(name) if not is_description(end)}

    @cached_property
    def _text_columns(self) -> set[str]:
        """The plain names whose cells show text. `get_dummies`, which gives flags, made none."""
        cells = (cell for rows in self._rows() for row in rows for cell in row.items())
        texts = {
            n for n, cell in cells if type(cell) is str and not re.fullmatch(_LIKE_A_FLAG, cell)
        }
        return set(filter(is_plain_name, texts))

    def _rows(self) -> Iterator[list[Json]]:
        """Yields the first few of each list of rows that have keys."""
        for expectation_result in self.validation.results:
            result = child(expectation_result, "result")
            for rows in map({**child(result, "details"), **result}.get, _ROW_FIELDS):
                if type(rows) is list and rows and type(rows[0]) is dict:
                    yield [row for row in rows[:_ROWS_TO_JUDGE_BY] if type(row) is dict]

    @cached_property
    def _unexpected_names(self) -> set[str]:
        """The columns that checks of the schema and failing rows show, and the suite does not.

        It must be read before the first of them is withheld.
        """
        names = [*chain(*self._schemas(), *(rows[0] for rows in self._rows()))]
        return {n for n in names if type(n) is str and n.casefold() not in self._expected_columns}

    @cached_property
    def _expected_columns(self) -> set[str]:
        names: list[Any] = []
        for expectation_result in self.validation.results:
            index = child(expectation_result, "result").get("unexpected_index_column_names")
            for given in (
                *map(arguments_of(expectation_result).get, (*COLUMN_ARGUMENTS, "column_set")),
                index,
            ):
                names += given if type(given) is list else [given]
        return {str(name).casefold() for name in names if type(name) in (str, int)}

    @cached_property
    def _found_and_known(self) -> tuple[int, int]:
        """How many columns a check of the schema found, and how many of those are expected."""
        found = next(self._schemas(), [])
        return len(found), sum(str(name).casefold() in self._expected_columns for name in found)

    def _schemas(self) -> Iterator[list[Any]]:
        """Yields the names that each check of the schema found."""
        for expectation_result in self.validation.results:
            found = child(expectation_result, "result").get("observed_value")
            if type(found) is list and OBSERVED.get(type_of(expectation_result)) is Observed.SCHEMA:
                yield found

    @cached_property
    def _values_by_column(self) -> dict[str | None, set[Any]]:
        found: defaultdict[str | None, set[Any]] = defaultdict(set)
        for expectation_result in self.validation.results:
            arguments = arguments_of(expectation_result)
            result = child(expectation_result, "result")
            names = [str(name).rpartition(".")[2] for name in columns_named(arguments)]
            shown = {**child(result, "details"), **result}
            listed = [arguments.get("value_set"), *map(shown.get, _VALUE_FIELDS)]
            for counts in map(shown.get, _COUNT_FIELDS):
                if type(counts) is list:
                    listed.append([item.get("value") for item in counts if type(item) is dict])
            if len(names) == 1:
                _gather(listed, names[0], found)
            for values in listed if len(names) > 1 else ():
                for value in values if type(values) is list else [values]:
                    cells = value if type(value) is list and len(value) == len(names) else [value]
                    for name, cell in zip(names, cells):
                        _gather(cell, name, found)
            _gather([*map(shown.get, _ROW_FIELDS)], None, found)
        return found


def check_of(
    expectation_result: Json, notes: Json, decision: Decision, table: Table, known: frozenset[str]
) -> Check:
    """Works out an expectation's `Check`, from its result and the host's `notes` about it.

    `known` are the names of the built-in expectations' arguments.
    """
    name, arguments = type_of(expectation_result), arguments_of(expectation_result)
    if notes:
        arguments = {**child(notes, "defaults"), **arguments}
        name = name if name in OBSERVED else str(notes.get("base_type"))
    kind = OBSERVED.get(name, Observed.ORDER)
    columns = [*map(decision.column, columns_named(arguments))]
    if kind is Observed.SCHEMA and "column" not in arguments:  # It reads no cell.
        columns = [column for column in columns if column.level != SECRET]
    subject = max(columns, key=strictness, default=decision.unknown)
    is_named_by_rows = is_value_field(subject.name or "")
    if is_named_by_rows and len(columns) == 1:
        subject = _named_elsewhere(subject, arguments.get("row_condition"), decision, table)
    has_query = not QUERY_ARGUMENTS.isdisjoint(arguments)
    observed = subject
    if decision.strictest and not subject.level and (has_query or arguments.keys() - known):
        custom = (arguments[n] for n in arguments if n in QUERY_ARGUMENTS or n not in known)
        texts = (str(value) for value in custom if value and type(value) in (str, list, dict))
        observed = decision.unknown if any(map(decision.names_a_column, texts)) else subject
    is_pair = "column_A" in arguments and "column" not in arguments
    is_numeric = notes.get("numeric") is True
    return Check(kind, columns, subject, observed, is_pair, has_query, is_numeric, is_named_by_rows)


def _named_elsewhere(column: Column, condition: Any, decision: Decision, table: Table) -> Column:
    """Decides for a column such as `value`, whose rows another column names.

    A condition such as `name == "password"` picks those rows, or the batch is split by name. In a
    chunk, the rows that would show their names may be in another.
    """
    candidates = [column]
    words = re.findall(r"[\w.-]+", f"{condition} {table.partition}")
    if any(map(is_name_field, words)):
        candidates += (decision.column_beside(word, column) for word in words)
    if table.is_partial and decision.singles_out_columns and not column.level:
        candidates.append(column.at(decision.unknown.level))
    return max(candidates, key=strictness)


def _gather(node: Any, name: str | None, found: dict[str | None, set[Any]]) -> None:
    """Files each scalar of a tree under the nearest key above it."""
    if type(node) is dict:
        for key, item in node.items():
            _gather(item, key.rpartition(".")[2], found)
    elif type(node) is not list:
        found[name].add(node)
    elif {dict, list}.isdisjoint(map(type, node)):
        found[name].update(node)
    else:
        for item in node:
            _gather(item, name, found)
