"""What each position of a GX result holds, from 0.17.15 on. Anything else is unclassified."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto

Types = frozenset[type]
Shape = Mapping[str, Types]

NUMBER: Types = frozenset({int, float, type(None)})
FLAG: Types = frozenset({bool, type(None)})
TEXT: Types = frozenset({str, type(None)})
# A file without a header has numbers for column names.
COLUMN_NAME: Types = TEXT | {int}
OBJECT: Types = frozenset({dict, type(None)})
LIST: Types = frozenset({list, type(None)})
# For a field with a rule of its own, which deals with every type.
RULED = NUMBER | FLAG | TEXT | OBJECT | LIST


def _all(types: Types, names: str) -> Shape:
    return dict.fromkeys(names.split(), types)


PAYLOAD = {
    **_all(OBJECT, "kwargs datasources result_urls"),
    **_all(TEXT, "execution_engine_class dialect_name database platform platform_instance"),
    **_all(TEXT, "dataset_name"),
    **_all(RULED, "args settings"),
}
DATASOURCE = _all(TEXT, "type database schema")
KWARGS = {
    **_all(OBJECT, "checkpoint_result validation_result_suite"),
    **_all(OBJECT | TEXT, "validation_result_suite_identifier expectation_suite_identifier"),
    **_all(OBJECT | TEXT, "checkpoint_identifier"),
    **_all(RULED, "action_context payload"),
}
SUITE_IDENTIFIER = _all(TEXT, "expectation_suite_name name resource_type resource_name id cloud_id")
IDENTIFIER = {
    **SUITE_IDENTIFIER,
    **_all(OBJECT | TEXT, "expectation_suite_identifier run_id"),
    **_all(TEXT, "batch_identifier configuration_key"),
}
RUN_ID = _all(TEXT, "run_name run_time")
CHECKPOINT_RESULT = {
    **_all(OBJECT, "run_results checkpoint_config"),
    "run_id": OBJECT | TEXT,
    "success": FLAG,
}
CHECKPOINT_CONFIG = {
    **_all(TEXT, "name id"),
    **_all(LIST, "actions validation_definitions"),
    "result_format": OBJECT | TEXT,
}
VALIDATION_DEFINITION = _all(TEXT, "name id")
RESULT_FORMAT = {
    **_all(FLAG, "include_unexpected_rows exclude_unexpected_values return_unexpected_index_query"),
    **_all(FLAG, "map_expectation_unexpected_rows_as_dict"),
    "result_format": TEXT,
    "partial_unexpected_count": NUMBER,
    "unexpected_index_column_names": LIST,
}

SUITE_RESULT = {
    **_all(TEXT, "suite_name id ge_cloud_id result_url"),
    **_all(OBJECT, "statistics meta"),
    **_all(RULED, "suite_parameters evaluation_parameters"),
    "success": FLAG,
    "results": LIST,
}
STATISTICS = _all(
    NUMBER,
    "evaluated_expectations successful_expectations unsuccessful_expectations success_percent",
)
SUITE_META = {
    **_all(TEXT, "great_expectations_version expectation_suite_name validation_time"),
    **_all(TEXT, "checkpoint_name checkpoint_id validation_id"),
    **_all(OBJECT, "batch_spec batch_markers active_batch_definition batch_parameters"),
    "run_id": OBJECT | TEXT,
}
BATCH_MARKERS = _all(TEXT, "ge_load_time pandas_data_fingerprint")
BATCH_DEFINITION = {
    **_all(TEXT, "datasource_name data_connector_name data_asset_name batching_regex"),
    "batch_identifiers": OBJECT,
}
BATCH_SPEC = {
    **_all(TEXT, "type data_asset_name table_name schema_name temp_table_schema_name"),
    **_all(TEXT, "class_name module_name data_asset_name_prefix data_asset_name_suffix"),
    **_all(TEXT, "query path reader_method batch_data"),
    **_all(TEXT, "splitter_method partitioner_method sampling_method"),
    **_all(FLAG, "query_truncated create_temp_table include_schema_name"),
    **_all(OBJECT, "batch_identifiers reader_options"),
    **_all(OBJECT, "splitter_kwargs partitioner_kwargs sampling_kwargs"),
}
SPLITTER = {
    **_all(TEXT, "column_name date_format_string hash_function_name"),
    **_all(LIST, "column_names date_parts"),
    **_all(NUMBER, "divisor mod hash_digits"),
    "batch_identifiers": OBJECT,
}

EXPECTATION_RESULT = {
    **_all(OBJECT, "expectation_config result meta exception_info"),
    "success": FLAG,
    "rendered_content": RULED,
}
EXPECTATION_CONFIG = {
    **_all(TEXT, "type expectation_type id ge_cloud_id severity"),
    **_all(OBJECT, "kwargs meta"),
    **_all(RULED, "description notes expectation_context rendered_content"),
    "success_on_last_run": FLAG,
}
EXCEPTION = {
    **_all(TEXT, "exception_message exception_traceback exception_type"),
    "raised_exception": FLAG,
}

COUNTS = _all(
    NUMBER,
    "element_count missing_count missing_percent unexpected_count unexpected_percent"
    " unexpected_percent_total unexpected_percent_nonmissing",
)
VALUE_LISTS = frozenset({"partial_unexpected_list", "unexpected_list", "partial_missing_list"})
ROW_LISTS = frozenset({"partial_unexpected_index_list", "unexpected_index_list", "unexpected_rows"})
RESULT = {
    **COUNTS,
    **dict.fromkeys(VALUE_LISTS | ROW_LISTS, RULED),
    **_all(RULED, "observed_value partial_unexpected_counts unexpected_index_query"),
    "unexpected_index_column_names": LIST,
    "details": OBJECT,
}
DETAILS = {
    **_all(RULED, "value_counts unexpected_rows missing_rows"),
    **_all(OBJECT, "observed_partition expected_partition"),
    "success_details": LIST,
    "mismatched": OBJECT | LIST,
}
PARTITION = _all(RULED, "values bins weights tail_weights")
QUANTILES = _all(RULED, "quantiles values value_ranges")
ROW_COUNTS = _all(NUMBER, "self other")
MISMATCHED_SET = _all(LIST, "unexpected missing")
MISMATCHED_POSITION = {**_all(COLUMN_NAME, "Expected Found"), "Expected Column Position": NUMBER}

COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")
QUERY_ARGUMENTS = frozenset({"query", "unexpected_rows_query", "base_query", "comparison_query"})
BOUND_ARGUMENTS = frozenset({"min_value", "max_value", "value", "sum_total"})
SET_ARGUMENTS = frozenset({"value_set", "value_pairs_set"})
# Arguments that name things or tune a check, and so hold no column's values.
OPTIONS = {
    **_all(COLUMN_NAME, "column column_A column_B"),
    **_all(TEXT, "batch_id other_table_name comparison_data_source_name"),
    **_all(TEXT, "regex like_pattern match_on strftime_format output_strftime_format type_"),
    **_all(TEXT, "condition_parser ignore_row_if method escape"),
    **_all(LIST, "column_list column_set regex_list like_pattern_list type_list"),
    **_all(NUMBER, "mostly threshold column_index multiplier"),
    **_all(NUMBER, "tail_weight_holdout internal_weight_holdout"),
    **_all(FLAG, "strict_min strict_max strictly or_equal exact_match ties_okay double_sided"),
    **_all(FLAG, "bucketize_data parse_strings_as_datetimes allow_cross_type_comparisons"),
    **_all(FLAG, "catch_exceptions include_config auto"),
    "allow_relative_error": FLAG | NUMBER | TEXT,
    "json_schema": OBJECT,
    "result_format": OBJECT | TEXT,
}
PROFILER_META = ("profiler_config", "profiler_details")

# Every name above, for telling GX's own fields from data in a declared path.
FIELDS = frozenset().union(
    *(PAYLOAD, DATASOURCE, KWARGS, IDENTIFIER, RUN_ID, CHECKPOINT_RESULT, CHECKPOINT_CONFIG),
    *(SUITE_RESULT, SUITE_META, BATCH_DEFINITION, BATCH_SPEC, SPLITTER),
    *(EXPECTATION_RESULT, EXPECTATION_CONFIG, EXCEPTION, RESULT, DETAILS, PARTITION, QUANTILES),
    *(OPTIONS, QUERY_ARGUMENTS, BOUND_ARGUMENTS, SET_ARGUMENTS, PROFILER_META),
    ("*", "environment", "data", "sql", "params", "filters", "substituted_parameters"),
    ("row_condition", "quantile_ranges", "partition_object"),
)


class Observed(Enum):
    """What an expectation's observed value and bounds are."""

    SCHEMA = auto()  # Column names and types.
    AGGREGATE = auto()  # A number that is no row's value: a count, a length, a mean.
    ORDER = auto()  # A statistic that may be one row's value: a minimum, a median.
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
        """column_mean_to_be_between column_stdev_to_be_between column_sum_to_be_between
        column_kl_divergence_to_be_less_than column_unique_value_count_to_be_between
        column_proportion_of_unique_values_to_be_between
        column_proportion_of_non_null_values_to_be_between
        column_value_lengths_to_be_between column_value_lengths_to_equal
        table_column_count_to_be_between table_column_count_to_equal
        table_row_count_to_be_between table_row_count_to_equal
        table_row_count_to_equal_other_table""",
    ),
    "unexpected_rows_expectation": Observed.AGGREGATE,
    **_observing(Observed.QUANTILES, "column_quantile_values_to_be_between"),
    **_observing(
        Observed.VALUES,
        """column_distinct_values_to_be_in_set column_distinct_values_to_contain_set
        column_distinct_values_to_equal_set column_most_common_value_to_be_in_set""",
    ),
}
