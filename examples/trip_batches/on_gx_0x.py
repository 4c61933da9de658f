"""On GX 0.x, a batch request may match many batches, and a checkpoint validates the last."""

import great_expectations as gx
from great_expectations.checkpoint import Checkpoint
from great_expectations.core import ExpectationConfiguration

ACTION = {"module_name": "convalesce_emit_gx.action", "class_name": "ConvalesceValidationAction"}


def run_all(folder, file_pattern, months, database_url, frame):
    context = gx.get_context(mode="ephemeral")
    between = "expect_column_values_to_be_between"
    expectations = [
        ExpectationConfiguration("expect_table_row_count_to_be_between", {"min_value": 1}),
        ExpectationConfiguration(
            between, {"column": "passenger_count", "min_value": 1, "max_value": 6}
        ),
        ExpectationConfiguration(between, {"column": "fare_amount", "min_value": 0}),
    ]
    context.add_expectation_suite("trips", expectations=expectations)

    def run(name, requests, suite="trips", **naming):
        checkpoint = Checkpoint(
            name=name,
            data_context=context,
            expectation_suite_name=suite,
            action_list=[{"name": "convalesce", "action": {**ACTION, **naming}}],
        )
        result = checkpoint.run(validations=[{"batch_request": each} for each in requests])
        return name, result.list_validation_results()

    sources = context.sources
    files = sources.add_pandas_filesystem("files", base_directory=folder).add_csv_asset(
        "trips", batching_regex=file_pattern, order_by=["year", "month"]
    )
    table = sources.add_sqlite("warehouse", connection_string=database_url).add_table_asset("trips")
    table.add_splitter_year_and_month("pickup_datetime").add_sorters(["year", "month"])
    in_memory = sources.add_pandas("memory").add_dataframe_asset("trips")

    every_file = files.build_batch_request()
    each_file = [files.build_batch_request({"year": y, "month": m}) for y, m in months]
    # A file's month is the text in its name. A table's is a number.
    first_month = dict(zip(["year", "month"], map(int, months[0])))
    yield run("last_file", [every_file])
    yield run("last_month_of_table", [table.build_batch_request()])
    yield run("chosen_file", each_file[:1])
    yield run("chosen_month_of_table", [table.build_batch_request(first_month)])
    yield run("several_requests", each_file)
    # A frame has no name that Convalesce could know it by, so the action gives it one.
    naming = {"platform": "sqlite", "dataset_name": "main.trips"}
    yield run("run_time_frame", [in_memory.build_batch_request(dataframe=frame)], **naming)

    # These two suites take their bounds and allowed values from all the months together.
    validator = context.get_validator(
        batch_request=every_file, create_expectation_suite_with_name="auto"
    )
    validator.expect_table_row_count_to_be_between(auto=True)
    validator.expect_column_values_to_be_in_set("store_and_fwd_flag", auto=True)
    validator.save_expectation_suite(discard_failed_expectations=False)
    yield run("auto", [every_file], suite="auto")

    assisted = context.assistants.onboarding.run(
        batch_request=every_file, include_column_names=["store_and_fwd_flag"]
    )
    context.add_expectation_suite(expectation_suite=assisted.get_expectation_suite("assistant"))
    yield run("assistant", [every_file], suite="assistant")
