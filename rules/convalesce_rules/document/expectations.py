"""Lists the arguments of GX's built-in expectations, and reads one expectation's result."""

from __future__ import annotations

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
