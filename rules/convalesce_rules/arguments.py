"""An expectation's arguments. What a person wrote stays, unless a rule covers its column."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from . import catalogue, markers, queries
from .catalogue import BOUND_ARGUMENTS, OPTIONS, QUERY_ARGUMENTS, SET_ARGUMENTS, Observed
from .credentials import is_credential_name
from .document import Validation, child
from .markers import Json, is_marker
from .policy import SEND
from .results import hide_partition
from .scope import Scope
from .values import Subject, hide, hide_values, is_numeric

WHERE = "expectation_config.kwargs."
# Never scanned for credentials: a pattern or an allowed value may well look like one.
UNSCANNED = frozenset(
    {*OPTIONS, *BOUND_ARGUMENTS, *SET_ARGUMENTS, "quantile_ranges", "partition_object"}
)
_NEVER_PARAMETERS = frozenset({*catalogue.COLUMN_ARGUMENTS, "batch_id", "result_format"})
_SCALAR_OPTIONS = {name: types - {list, dict} for name, types in OPTIONS.items()}


def mask_arguments(scope: Scope, arguments: Json) -> None:
    for name in arguments:
        if name in QUERY_ARGUMENTS:
            queries.written_query(scope, arguments, name, WHERE)
        elif name == "row_condition":
            _condition(scope, arguments)
        elif name not in UNSCANNED:
            scope.scan(arguments, name, WHERE)


def withhold_arguments(
    scope: Scope, arguments: Json, kind: Observed, subject: Subject, *, profiled: bool
) -> None:
    """`profiled` means that GX drew the arguments from the data."""
    drawn = profiled and scope.floor
    for name, value in arguments.items():
        if type(value) in _SCALAR_OPTIONS.get(name, ()):
            continue
        if name in OPTIONS:
            _option(scope, arguments, name)
        elif name in QUERY_ARGUMENTS:
            queries.written_query(scope, arguments, name, WHERE)
        elif name == "row_condition":
            _condition(scope, arguments)
        elif drawn and not _is_statistic(name, value):
            scope.withhold(arguments, name, WHERE, markers.COLUMN_VALUES)
        elif subject.level:
            _under_rule(scope, arguments, name, kind, subject)
        elif name not in UNSCANNED:
            scope.scan(arguments, name, WHERE)


def filled_from_parameters(validation: Validation, index: int, entry: Json) -> Collection[str]:
    """The arguments that the host noted, that GX noted, or that equal one of the parameters."""
    config = child(entry, "expectation_config")
    noted = child(validation.context, "parameter_arguments").get(str(index))
    filled = [*noted] if type(noted) is list else []
    for meta in (child(config, "meta"), child(entry, "meta")):
        filled += child(meta, "substituted_parameters")
    values = [value for value in parameters(validation.body) if type(value) is not bool]
    return [
        name
        for name, value in child(config, "kwargs").items()
        if name not in _NEVER_PARAMETERS
        and (name in filled or (value is not None and type(value) is not bool and value in values))
    ]


def parameters(suite: Json) -> list[Any]:
    given = (child(suite, "suite_parameters"), child(suite, "evaluation_parameters"))
    return [value for group in given if not is_marker(group) for value in group.values()]


def result_format(scope: Scope, holder: Json, where: str) -> None:
    options = scope.screen_child(holder, "result_format", catalogue.RESULT_FORMAT, where)
    if options:
        names = "unexpected_index_column_names"
        scope.require_items(options, names, catalogue.TEXT, f"{where}result_format.")


def _option(scope: Scope, arguments: Json, name: str) -> None:
    value = arguments[name]
    if type(value) not in OPTIONS[name]:
        scope.unclassified(arguments, name, WHERE)
    elif type(value) is list:
        scope.require_items(arguments, name, catalogue.COLUMN_NAME, WHERE)
    elif name == "result_format":
        result_format(scope, arguments, WHERE)


def _condition(scope: Scope, arguments: Json) -> None:
    """A filter on rows, as text or as a tree, compares columns with values."""
    if scope.strictest and scope.columns.level_named_in(str(arguments["row_condition"])):
        scope.withhold(arguments, "row_condition", WHERE, markers.COLUMN_VALUES)
    else:
        _mask_comparisons(scope, arguments["row_condition"], f"{WHERE}row_condition.")
        scope.scan(arguments, "row_condition", WHERE)


def _mask_comparisons(scope: Scope, node: Any, where: str) -> None:
    """Later 1.x parses `password == "x"` into a tree, which must hide what the text would."""
    if type(node) is not dict:
        return
    column, operand = child(node, "column").get("name"), node.get("parameter")
    is_text = operand and type(operand) in (str, list)
    if is_text and type(column) is str and is_credential_name(column):
        scope.withhold(node, "parameter", where, markers.CREDENTIAL)
    if type(conditions := node.get("conditions")) is list:
        for index, condition in enumerate(conditions):
            _mask_comparisons(scope, condition, f"{where}conditions[{index}].")


def _is_statistic(name: str, value: Any) -> bool:
    if name == "quantile_ranges" and type(value) is dict:
        return value.keys() <= catalogue.QUANTILES.keys() and all(map(is_numeric, value.values()))
    return name in BOUND_ARGUMENTS and type(value) in catalogue.NUMBER


def _under_rule(scope: Scope, arguments: Json, name: str, kind: Observed, subject: Subject) -> None:
    value = arguments[name]
    where = f"{WHERE}{name}."
    if name in SET_ARGUMENTS:
        hide_values(scope, arguments, name, WHERE, subject, markers.COLUMN_VALUES)
    elif name in BOUND_ARGUMENTS:
        if kind is not Observed.AGGREGATE or type(value) not in catalogue.NUMBER:
            hide(scope, arguments, name, WHERE, subject.level, markers.COLUMN_VALUES)
    elif name == "partition_object" and type(value) is dict:
        hide_partition(scope, value, where, subject.level, floor=SEND)
    elif name == "quantile_ranges" and type(value) is dict:
        scope.screen(value, catalogue.QUANTILES, where, keep_names=False)
        scope.require_items(value, "quantiles", catalogue.NUMBER, where)
        for field in ("values", "value_ranges"):
            if field in value:
                hide(scope, value, field, where, subject.level, markers.COLUMN_VALUES)
    elif type(value) is not bool:
        scope.withhold(arguments, name, WHERE, markers.UNCLASSIFIED)
