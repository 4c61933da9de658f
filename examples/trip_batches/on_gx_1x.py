"""On GX 1.x, a batch definition says how to split, and a run's parameters choose the batch."""

import great_expectations as gx
import great_expectations.expectations as gxe

from convalesce_emit_gx.action import ConvalesceValidationAction


def run_all(folder, file_pattern, months, database_url, frame):
    context = gx.get_context(mode="ephemeral")
    expectations = [
        gxe.ExpectTableRowCountToBeBetween(min_value=1),
        gxe.ExpectColumnValuesToBeBetween(column="passenger_count", min_value=1, max_value=6),
        gxe.ExpectColumnValuesToBeBetween(column="fare_amount", min_value=0),
    ]
    suite = context.suites.add(gx.ExpectationSuite("trips", expectations=expectations))

    def definition(name, batches):
        return context.validation_definitions.add(
            gx.ValidationDefinition(name=name, data=batches, suite=suite)
        )

    def run(name, definitions, parameters=None, **naming):
        checkpoint = gx.Checkpoint(
            name=name,
            validation_definitions=definitions,
            actions=[ConvalesceValidationAction(**naming)],
        )
        result = context.checkpoints.add(checkpoint).run(batch_parameters=parameters)
        return name, result.run_results.values()

    sources = context.data_sources
    asset = sources.add_pandas_filesystem("files", base_directory=folder).add_csv_asset("trips")
    files = definition("files", asset.add_batch_definition_monthly("months", regex=file_pattern))
    asset = sources.add_sqlite("warehouse", connection_string=database_url).add_table_asset("trips")
    table = definition("table", asset.add_batch_definition_monthly("months", "pickup_datetime"))
    asset = sources.add_pandas("memory").add_dataframe_asset("trips")
    in_memory = definition("frame", asset.add_batch_definition_whole_dataframe("whole"))

    year, month = months[0]
    yield run("last_file", [files])
    yield run("last_month_of_table", [table])
    # A file's month is the text in its name. A table's is a number.
    yield run("chosen_file", [files], {"year": year, "month": month})
    yield run("chosen_month_of_table", [table], {"year": int(year), "month": int(month)})
    yield run("several_requests", [files, table])
    # A frame has no name that Convalesce could know it by, so the action gives it one.
    naming = {"platform": "sqlite", "dataset_name": "main.trips"}
    yield run("run_time_frame", [in_memory], {"dataframe": frame}, **naming)
