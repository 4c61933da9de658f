"""GX repeats one credential in several places: a request, a condition, an error."""

import json

import pandas as pd
import pytest
from great_expectations.expectations.registry import get_expectation_impl

from convalesce_emit_gx.gx.documents import Naming, forwarded_document
from convalesce_rules import Rules
from tests.gx.rules_support import GX1, Lab, expectation_results, raised

PLANTED = "planted"


@pytest.fixture
def lab(tmp_path):
    """Summing the ids overflows, which makes SQLite raise."""
    return Lab(pd.DataFrame({"id": [2**62] * 2, "password": PLANTED}), tmp_path)


def assert_removed(document, **switches):
    assert PLANTED in json.dumps(document)
    rules = Rules(**switches)
    rules.apply(document)
    once = json.dumps(document)
    assert PLANTED not in once
    rules.apply(document)
    assert json.dumps(document) == once


def test_a_password_in_a_row_condition_is_masked_there_and_in_the_drivers_error(lab):
    arguments = {
        "column": "id",
        "row_condition": f'col("password")=="{PLANTED}"',
        "condition_parser": "great_expectations__experimental__",
    }
    check = ("expect_column_sum_to_be_between", {**arguments, "min_value": 0})
    document = lab.run(lab.asset("sqlite"), [check])
    assert_removed(document)
    (result,) = expectation_results(document)
    assert raised(result)
    assert "password = ?" in json.dumps(result["exception_info"])


@pytest.mark.skipif(GX1, reason="only 0.x requests pass options through to the batch spec")
@pytest.mark.parametrize(
    ("options", "switches"),
    [
        ({"storage_options": {"key": PLANTED}}, {}),
        ({"sql": f"EXEC {PLANTED}"}, {"send_source": False}),
    ],
)
def test_options_passed_through_a_request_are_treated_as_a_batch_spec(lab, options, switches):
    from great_expectations.core.batch import RuntimeBatchRequest

    lab.context.add_datasource(
        "block",
        class_name="Datasource",
        execution_engine={"class_name": "PandasExecutionEngine"},
        data_connectors={"run": {"class_name": "RuntimeDataConnector", "batch_identifiers": ["n"]}},
    )
    request = RuntimeBatchRequest(
        "block",
        "run",
        "people",
        runtime_parameters={"batch_data": lab.frame},
        batch_identifiers={"n": "first"},
        batch_spec_passthrough={"reader_options": {"sep": ";", **options}},
    )
    document = lab.run_request(request, [("expect_column_to_exist", {"column": "id"})])
    assert_removed(document, **switches)
    meta = document["payload"]["kwargs"]["validation_result_suite"]["meta"]
    assert meta["active_batch_definition"]["batch_spec_passthrough"]["reader_options"]["sep"] == ";"


def test_what_is_rendered_from_a_masked_row_condition_is_withheld(lab):
    arguments = {
        "column": "id",
        "row_condition": f'col("password")=="{PLANTED}"',
        "condition_parser": "great_expectations__experimental__",
        "result_format": "BOOLEAN_ONLY",
    }
    asset = lab.asset("sqlite")
    if GX1:
        batch = asset.add_batch_definition_whole_table("all").get_batch()
        result = batch.validate(
            get_expectation_impl("expect_column_values_to_be_null")(**arguments)
        )
    else:
        validator = lab.context.get_validator(batch_request=asset.build_batch_request())
        result = validator.expect_column_values_to_be_null(**arguments)
    result.render()
    assert_removed(forwarded_document(result, None, Naming()))
