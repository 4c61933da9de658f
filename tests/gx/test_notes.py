"""What a result leaves out, and the host must find: parameters, subclasses and dropped results."""

import json

import great_expectations as gx
import pandas as pd
import pytest

from convalesce_emit_gx import forward_validation_result
from convalesce_events.codec import decode
from convalesce_events.document import open_document
from convalesce_events.sealing import Keyring
from tests.gx.delivery import suites_in
from tests.gx.project import EXPECTATIONS, FILLED, NOTES, V1, VERSION, Batch, expectation, orders

IN_SET = EXPECTATIONS[0][0]
MATCHES = "expect_column_values_to_match_regex"
WRITTEN = (MATCHES, {"column": "state", "regex": "paid"})

only_1x = pytest.mark.skipif(not V1, reason="needs the 1.x API")


@pytest.mark.parametrize("as_json", [False, True])
def test_a_saved_suite_tells_written_arguments_from_filled_ones(delivery, project, as_json):
    delivery.configure(GX_SEND_SAMPLES="false")
    checks = [(MATCHES, {"column": "note", "regex": {"$PARAMETER": "note"}}), WRITTEN]
    result, _ = project.validate(project.frame(), checks, parameters={"note": "passing-note"})
    forward_validation_result(result.to_json_dict() if as_json else result)
    sent = json.dumps(delivery.observation())
    assert "passing-note" not in sent
    # 0.x is not asked for its suites, and its JSON has lost the templates.
    assert ("paid" in sent) is (V1 or not as_json)


@only_1x
@pytest.mark.parametrize("samples", ["true", "false"])
@pytest.mark.parametrize("fate", ["deleted", "rewritten"])
def test_a_suite_that_is_gone_or_changed_fails_closed(delivery, project, fate, samples):
    delivery.configure(GX_SEND_SAMPLES=samples)
    result, _ = project.validate(project.frame(), [FILLED], parameters=NOTES)
    project.context.suites.delete(result.suite_name)
    if fate == "rewritten":
        written = expectation(IN_SET, {"column": "note", "value_set": ["other"]})
        project.context.suites.add(gx.ExpectationSuite(result.suite_name, expectations=[written]))
    forward_validation_result(result)
    assert ("passing-note" in json.dumps(delivery.observation())) is (samples == "true")


def test_a_parameter_named_as_a_credential_is_masked_in_the_argument(delivery, project):
    secret = "".join(reversed("x7Kq9ZpL2mW4"))
    filled = (IN_SET, {"column": "note", "value_set": {"$PARAMETER": "db_password"}})
    pattern = ("expect_column_values_to_match_regex", {"column": "shop", "regex": "^[a-f0-9]{32}$"})
    checks = [filled, pattern, EXPECTATIONS[0]]
    result, _ = project.validate(project.frame(), checks, parameters={"db_password": [secret]})
    forward_validation_result(result.to_json_dict())
    sent = json.dumps(delivery.observation())
    assert secret not in sent
    assert "paid" in sent
    assert pattern[1]["regex"] in sent


@only_1x
def test_a_definition_names_the_parameters_of_a_suite_that_is_not_at_hand(delivery, project):
    filled = (MATCHES, {"column": "note", "regex": {"$PARAMETER": "api_key"}})
    result, _ = project.validate(
        project.frame(), [filled, WRITTEN], parameters={"api_key": "ZQabc"}
    )
    definition = project.context.validation_definitions.get(result.suite_name)
    project.context.suites.delete(result.suite_name)
    forward_validation_result(result, definition)
    sent = json.dumps(delivery.observation())
    assert "ZQabc" not in sent
    assert "paid" in sent


def run_alone(project, built):
    batch = project.frame()
    suite = gx.ExpectationSuite("own", expectations=built)
    forward_validation_result(batch.request.get_batch(batch.parameters).validate(suite))


@only_1x
def test_a_subclass_keeps_its_count_and_its_default_column(pipeline, project, monkeypatch):
    class ExpectEnoughOrders(gx.expectations.ExpectTableRowCountToBeBetween):
        min_value: int = 1

    class ExpectKnownState(gx.expectations.ExpectColumnValuesToBeInSet):
        column: str = "state"
        value_set: list = ["new", "paid"]  # noqa: RUF012

    for name, value in pipeline.host_variables().items():
        monkeypatch.setenv(name, value)
    run_alone(project, [ExpectEnoughOrders(), ExpectKnownState()])
    (record,) = pipeline.records()
    assert {each["column"] for each in decode(record.value())["expectations"]} == {None, "state"}

    policy = pipeline.folder / "policy.toml"
    policy.write_text('[[rule]]\ncolumn = "state"\nvalues = "count"\n')
    pipeline.drain(POLICY_FILE=policy)
    (observation,) = pipeline.receiver.observations
    results = [each["result"] for each in suites_in(observation["payload"])[0]["results"]]
    assert {"observed_value": 6} in results
    assert "lost" not in json.dumps(observation)


def test_samples_off_keeps_a_long_number_but_not_a_texts_digits(delivery, project):
    delivery.configure(GX_SEND_SAMPLES="false")
    frame = pd.DataFrame({"big": [1, 2**70], "text": ["1", str(3**50)]})
    result, _ = project.validate(
        project.frame(frame),
        [
            ("expect_column_max_to_be_between", {"column": "big", "min_value": 0}),
            (
                "expect_column_most_common_value_to_be_in_set",
                {"column": "text", "value_set": ["1"]},
            ),
        ],
    )
    forward_validation_result(result)
    sent = json.dumps(delivery.observation())
    assert str(2**70) in sent
    assert str(3**50) not in sent


@only_1x
def test_a_result_that_gx_overwrites_is_declared(delivery, project, caplog):
    orders().to_csv(project.folder / "bad.csv", index=False)
    orders()[:2].to_csv(project.folder / "good.csv", index=False)
    asset = project.sources.add_pandas_filesystem(
        "files", base_directory=project.folder
    ).add_csv_asset("orders")
    suite = project.suite(EXPECTATIONS[:1])
    checkpoint = project.checkpoint((Batch(asset.add_batch_definition_path("any", "good.csv")), []))
    checkpoint.validation_definitions = [
        project.context.validation_definitions.add(
            gx.ValidationDefinition(
                name=name, data=asset.add_batch_definition_path(name, f"{name}.csv"), suite=suite
            )
        )
        for name in ("bad", "good")
    ]
    checkpoint.save()
    kept = len(checkpoint.run().run_results)
    reasons = [each["reason"] for each in delivery.observation()["excluded"]]
    assert ("result overwritten by GX" in reasons) is (kept == 1)
    assert ("GX dropped 1 of this checkpoint's 2 results" in caplog.text) is (kept == 1)
    assert kept == 1 or VERSION < (1, 3)


def test_the_header_has_each_expectations_id_and_severity(delivery, project):
    severity = {"severity": "warning"} if VERSION >= (1, 6) else {}
    result, _ = project.validate(project.frame(), [(IN_SET, {**EXPECTATIONS[0][1], **severity})])
    forward_validation_result(result)
    event = decode(delivery.pipeline.records()[-1].value())
    (header,) = event["expectations"]
    assert header["severity"] == severity.get("severity")
    assert header["id"] == getattr(result.results[0].expectation_config, "id", None)
    assert "context" not in open_document(event, Keyring())
