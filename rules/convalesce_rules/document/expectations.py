"""Lists the arguments of GX's built-in expectations, and what each expectation observes."""

from __future__ import annotations

from enum import Enum, auto

from convalesce_rules.document.markers import Json, child, is_marker

COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")
PATTERN_ARGUMENTS = frozenset(
    {"regex", "regex_list", "like_pattern", "like_pattern_list", "json_schema", "strftime_format"}
)
QUERY_ARGUMENTS = frozenset({"query", "unexpected_rows_query", "base_query", "comparison_query"})
BOUND_ARGUMENTS = frozenset({"min_value", "max_value", "value", "sum_total"})
# The arguments in which a built-in expectation takes a name, a pattern or values.
BUILT_IN_ARGUMENTS = PATTERN_ARGUMENTS.union(
    COLUMN_ARGUMENTS,
    BOUND_ARGUMENTS,
    ("value_set", "value_pairs_set", "column_set", "type_", "type_list"),
)
# The fields of a validation that contain its run-time parameters, on 1.x and on 0.x.
PARAMETER_FIELDS = ("suite_parameters", "evaluation_parameters")
# The keys in `meta` by which 0.x marks an expectation that it drew from the data.
PROFILER_META = ("profiler_config", "profiler_details")
NOTHING_RAISED = {
    "raised_exception": False,
    "exception_traceback": None,
    "exception_message": None,
}


class Observed(Enum):
    """What an expectation's observed value and bounds are."""

    SCHEMA = auto()  # Column names and types.
    AGGREGATE = auto()  # A number that is no row's value: a count, a length.
    TOTAL = auto()  # A mean or a sum, which is a row's value if the other rows are null or zero.
    ORDER = auto()  # A statistic that is usually one row's value: a minimum, a median.
    QUANTILES = auto()
    VALUES = auto()  # Column values, even where they are numbers.


def _observing(kind: Observed, names: str) -> dict[str, Observed]:
    return {f"expect_{name}": kind for name in names.split()}


# Every other expectation, custom ones too, is treated as ORDER.
OBSERVED = {
    **_observing(
        Observed.SCHEMA,
        """column_to_exist column_type_to_be column_values_to_be_of_type
        column_values_to_be_in_type_list table_columns_to_match_ordered_list
        table_columns_to_match_set""",
    ),
    **_observing(
        Observed.AGGREGATE,
        """column_stdev_to_be_between
        column_kl_divergence_to_be_less_than column_unique_value_count_to_be_between
        column_proportion_of_unique_values_to_be_between
        column_proportion_of_non_null_values_to_be_between
        column_value_lengths_to_be_between column_value_lengths_to_equal
        table_column_count_to_be_between table_column_count_to_equal
        table_row_count_to_be_between table_row_count_to_equal
        table_row_count_to_equal_other_table""",
    ),
    **_observing(Observed.TOTAL, "column_mean_to_be_between column_sum_to_be_between"),
    "unexpected_rows_expectation": Observed.AGGREGATE,
    **_observing(Observed.QUANTILES, "column_quantile_values_to_be_between"),
    **_observing(
        Observed.VALUES,
        """column_distinct_values_to_be_in_set column_distinct_values_to_contain_set
        column_distinct_values_to_equal_set column_most_common_value_to_be_in_set""",
    ),
}


def type_of(expectation_result: Json) -> str:
    """Gives the type of an expectation, such as `expect_column_to_exist`."""
    config = child(expectation_result, "expectation_config")
    name = config.get("type") or config.get("expectation_type")
    return name if type(name) is str else ""


def arguments_of(expectation_result: Json) -> Json:
    return unmarked(child(expectation_result, "expectation_config"), "kwargs")


def columns_named(arguments: Json) -> list[object]:
    """Gives the columns that an expectation checks: one, a pair, a list, or none."""
    if "column" in arguments:
        return [arguments["column"]]
    if "column_A" in arguments:
        return [arguments["column_A"], arguments.get("column_B")]
    names = arguments.get("column_list")
    return names if type(names) is list else []


def has_raised(expectation_result: Json) -> bool:
    """Tells whether an expectation raised. GX gives one record, or one for each failed metric."""
    info = child(expectation_result, "exception_info")
    if "raised_exception" in info:
        return info["raised_exception"] is True
    return any(child(info, metric).get("raised_exception") is True for metric in info)


def unmarked(container: Json, name: str) -> Json:
    """Gives the object under a name, or an empty one if it was withheld."""
    value = child(container, name)
    return {} if "redacted" in value and is_marker(value) else value
