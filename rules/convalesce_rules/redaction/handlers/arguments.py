"""Handles an expectation's arguments. What a person wrote stays, unless it may be hidden data."""

from __future__ import annotations

from typing import Any

from convalesce_rules.document import markers
from convalesce_rules.document.expectations import (
    BOUND_ARGUMENTS,
    PATTERN_ARGUMENTS,
    PROFILER_META,
    QUERY_ARGUMENTS,
    arguments_of,
)
from convalesce_rules.document.levels import COUNT, FINGERPRINT, SECRET
from convalesce_rules.document.markers import Json, child
from convalesce_rules.document.observed import Observed
from convalesce_rules.redaction.handlers import batches, queries, results, samples, trees
from convalesce_rules.redaction.handlers.cells import hide, hide_guessable
from convalesce_rules.redaction.handlers.layouts import (
    ANY,
    COLUMN_NAME,
    FLAG,
    LIST,
    NUMBER,
    OBJECT,
    TEXT,
    Layout,
    handled,
    lists,
    nested,
    scalars,
)
from convalesce_rules.redaction.options import ValueKind
from convalesce_rules.redaction.scope import Scope
from convalesce_rules.text.names import Context, is_credential
from convalesce_rules.text.spans import Syntax

_TEXTS = (str, list)

RESULT_FORMAT = Layout(
    scalars(FLAG, "include_unexpected_rows exclude_unexpected_values"),
    scalars(FLAG, "return_unexpected_index_query map_expectation_unexpected_rows_as_dict"),
    scalars(TEXT, "result_format"),
    scalars(NUMBER, "partial_unexpected_count"),
    lists(TEXT, "unexpected_index_column_names"),
)


def withhold_unwritten(scope: Scope, expectation_result: Json, index: int, where: str) -> None:
    """Withholds the arguments that came from parameters, or that GX drew from the data."""
    arguments, validation = arguments_of(expectation_result), scope.table.validation
    arguments_where = f"{where}expectation_config.kwargs."
    for name in validation.filled_from_parameters(
        index, expectation_result, [*validation.parameters.values()]
    ):
        is_compared = name not in _OPTIONS or name in PATTERN_ARGUMENTS
        if scope.check.subject.level == SECRET and is_compared and type(arguments[name]) in _TEXTS:
            # What a credential is compared with is one too, whatever the parameter is called.
            scope.log.hidden.add(arguments[name], trees.WITHHELD_CREDENTIAL)
        if scope.min_level or name in PATTERN_ARGUMENTS:
            scope.record(scope.check.subject, COUNT, None if name in _OPTIONS else arguments[name])
            scope.withhold(arguments, name, arguments_where, markers.PARAMETER)
            details = child(child(expectation_result, "result"), "details")
            if name == "column_set" and "mismatched" in details:  # It lists the missing names.
                scope.withhold(details, "mismatched", f"{where}result.details.", markers.PARAMETER)
    metas = (
        *child(child(expectation_result, "expectation_config"), "meta"),
        *child(expectation_result, "meta"),
    )
    if scope.min_level and any(name in metas for name in PROFILER_META):
        for name, value in arguments.items():
            if not _is_option_or_statistic(name, value):
                scope.withhold(arguments, name, arguments_where, markers.COLUMN_VALUES)


def _is_option_or_statistic(name: str, value: Any) -> bool:
    if name == "quantile_ranges" and type(value) is dict:
        is_known = value.keys() <= results.QUANTILES.fields.keys()
        return is_known and all(map(results.is_numeric, value.values()))
    if name in BOUND_ARGUMENTS:
        return results.is_number(value)
    return name in _OPTIONS or name in QUERY_ARGUMENTS or name == "row_condition"


def _custom(scope: Scope, arguments: Json, name: str, where: str) -> None:
    """Handles an argument of a custom expectation, which may list values of its column."""
    subject = scope.check.subject
    if subject.level:
        if type(arguments[name]) is not bool:
            scope.withhold(arguments, name, where, markers.UNCLASSIFIED)
    else:
        kind = ValueKind.AMBIGUOUS if subject.ambiguous_name else ValueKind.WRITTEN
        trees.field(scope, arguments, name, where, kind)


def _pattern(scope: Scope, arguments: Json, name: str, where: str) -> None:
    """Handles a regex, a format or a schema, which may spell out a covered column's values."""
    level, value = scope.check.subject.level, arguments[name]
    items = value if type(value) is list else [value]
    if level and level != SECRET:
        scope.withhold(arguments, name, where, markers.COLUMN_VALUES)
    elif type(value) is dict:
        trees.names(scope, arguments, name, where)
    elif not COLUMN_NAME.issuperset(map(type, items)):
        trees.unclassified(scope, arguments, name, where)
    elif not scope.suspects.isdisjoint(items):
        masked = [scope.masked(i, where + name) if i in scope.suspects else i for i in items]
        arguments[name] = masked if type(value) is list else masked[0]


def _value_set(scope: Scope, arguments: Json, name: str, where: str) -> None:
    """Handles allowed or forbidden values. A profiler copies cells into these, unmarked."""
    subject = scope.check.subject
    if scope.min_level:
        hide(scope, arguments, name, where, subject.at(COUNT), markers.COLUMN_VALUES)
        return
    samples.records(scope, arguments, name, where, markers.COLUMN_VALUES)
    # People write them in order, which would tell which fingerprint is the smallest.
    if subject.level == FINGERPRINT and type(arguments[name]) is list:
        arguments[name].sort(key=str)


def _bound(scope: Scope, arguments: Json, name: str, where: str) -> None:
    kind = scope.check.kind
    if (kind is Observed.AGGREGATE or kind is Observed.TOTAL) and type(arguments[name]) in NUMBER:
        results.statistic(scope, arguments, name, where)
    else:
        hide_guessable(scope, arguments, name, where, scope.check.subject)


def _ranges(scope: Scope, arguments: Json, name: str, where: str) -> None:
    _with_layout(scope, arguments, name, where, results.QUANTILES, ("values", "value_ranges"))


def _distribution(scope: Scope, arguments: Json, name: str, where: str) -> None:
    partition = arguments[name]
    # Its categories are a value set.
    if scope.min_level and type(partition) is dict and "values" in partition:
        scope.withhold(partition, "values", f"{where}{name}.", markers.COLUMN_VALUES)
    _with_layout(scope, arguments, name, where, results.DISTRIBUTION, ("values", "bins"))


def _with_layout(
    scope: Scope, arguments: Json, name: str, where: str, layout: Layout, listing: tuple[str, ...]
) -> None:
    """Handles an object of the given layout, whose `listing` fields contain the column's values."""
    value, subject = arguments[name], scope.check.subject
    if type(value) is dict and (subject.level or value.keys() <= layout.fields.keys()):
        layout.walk(scope, value, f"{where}{name}.")
        for field in listing:
            hide_guessable(scope, value, field, f"{where}{name}.", subject)
    elif subject.level:
        _custom(scope, arguments, name, where)
    else:
        hide(scope, arguments, name, where, subject, markers.COLUMN_VALUES)


def _condition(scope: Scope, arguments: Json, name: str, where: str) -> None:
    """Handles a filter on rows, as text or as a tree. It compares columns with values."""
    value = arguments[name]
    if scope.decision.strictest and scope.decision.names_a_column(str(value)):
        scope.withhold(arguments, name, where, markers.COLUMN_VALUES)
        return
    if type(value) is not str or not scope.setup.send_source:
        _comparisons(scope, value, f"{where}{name}.")
        trees.written(scope, arguments, name, where)
    if type(arguments[name]) is str and value in scope.suspects:
        arguments[name] = scope.masked(arguments[name], where + name, Syntax.SQL)


def _comparisons(scope: Scope, node: Any, where: str) -> None:
    """Hides the credentials in the tree that later GX 1.x makes of `password == "x"`."""
    if type(node) is not dict:
        return
    name, operand = child(node, "column").get("name"), node.get("parameter")
    if operand and type(name) is str:
        column = scope.decision.column(name)
        operands = [each for each in (operand if type(operand) is list else [operand]) if each]
        if type(operand) in (str, list) and any(
            column.level == SECRET or is_credential(name, str(each), Context.COLUMN)
            for each in operands
        ):
            scope.log.hidden.add(operand, trees.WITHHELD_CREDENTIAL, name)
            scope.withhold(node, "parameter", where, markers.CREDENTIAL)
        elif column.announced:
            hide(scope, node, "parameter", where, column, markers.COLUMN_VALUES)
    if type(conditions := node.get("conditions")) is list:
        for index, each in enumerate(conditions):
            _comparisons(scope, each, f"{where}conditions[{index}].")


# Arguments that name things or tune a check, and so list no values.
_OPTIONS = {
    **scalars(COLUMN_NAME, "column column_A column_B"),
    **handled(TEXT, "batch_id", batches.batch_id),
    **scalars(TEXT, "other_table_name comparison_data_source_name"),
    **scalars(TEXT, "match_on output_strftime_format type_"),
    **scalars(TEXT, "condition_parser ignore_row_if method escape"),
    **lists(COLUMN_NAME, "column_list column_set type_list"),
    **scalars(NUMBER, "mostly threshold column_index multiplier"),
    **scalars(NUMBER, "tail_weight_holdout internal_weight_holdout"),
    **scalars(FLAG, "strict_min strict_max strictly or_equal exact_match ties_okay double_sided"),
    **scalars(FLAG, "bucketize_data parse_strings_as_datetimes allow_cross_type_comparisons"),
    **scalars(FLAG, "catch_exceptions include_config auto"),
    **scalars(FLAG | NUMBER | TEXT, "allow_relative_error"),
    **handled(TEXT, "regex like_pattern strftime_format", _pattern),
    **handled(LIST, "regex_list like_pattern_list", _pattern),
    **handled(OBJECT, "json_schema", _pattern),
    **nested(OBJECT | TEXT, "result_format", RESULT_FORMAT),
}
ARGUMENTS = Layout(
    _OPTIONS,
    handled(ANY, QUERY_ARGUMENTS, queries.written_query),
    handled(ANY, BOUND_ARGUMENTS, _bound),
    handled(ANY, "value_set value_pairs_set", _value_set),
    handled(ANY, "row_condition", _condition),
    handled(ANY, "quantile_ranges", _ranges),
    handled(ANY, "partition_object", _distribution),
    other=_custom,
    keeps_other_keys=True,
)
ARGUMENT_NAMES = frozenset(ARGUMENTS.fields)
