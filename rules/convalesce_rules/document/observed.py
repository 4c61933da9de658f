"""Lists what each of GX's built-in expectations observes."""

from __future__ import annotations

from enum import Enum, auto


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
