"""A real checkpoint, through real Kafka and a running relay, to the strict receiver."""

import copy
import json
import socket
import threading

import great_expectations as gx
import pandas as pd
import pytest

from convalesce_emit_gx import collect_outcomes, forward_validation_result
from convalesce_emit_gx.action import ConvalesceValidationAction
from convalesce_emit_gx.serialize.walk import to_plain
from convalesce_events.codec import decode
from tests.gx.delivery import result_for, suites_in
from tests.gx.project import EXPECTATIONS, ROW_COUNT, V1, VERSION, orders, suite_results

IN_SET = EXPECTATIONS[0][0]
NAMING = {"platform": "postgres", "dataset_name": "shop.public.orders", "platform_instance": "eu"}
WITH_ROWS = {"result_format": "COMPLETE", "include_unexpected_rows": True}

only_0x = pytest.mark.skipif(V1, reason="1.x has no block-config datasources")


def rows_in(suite):
    return result_for(suite, ROW_COUNT[0][0])["result"]["observed_value"]


def identifiers_of(suite):
    return suite["meta"]["active_batch_definition"]["batch_identifiers"]


def outcome_of(checkpoint_result):
    """What the action returns. 1.x keeps it nowhere, so there the action is run again."""
    if V1:
        return ConvalesceValidationAction().run(checkpoint_result)
    (run,) = checkpoint_result.run_results.values()
    return run["actions_results"]["convalesce"]


@pytest.mark.parametrize("source", ["frame", "table"])
@pytest.mark.parametrize("result_format", ["BOOLEAN_ONLY", "BASIC", "SUMMARY", "COMPLETE"])
def test_every_field_of_the_result_arrives(delivery, project, source, result_format):
    batch = getattr(project, source)()
    (result,) = suite_results(project.run((batch, EXPECTATIONS), result_format=result_format))
    observation = delivery.observation()
    (suite,) = suites_in(observation["payload"])
    assert observation["tool_version"] == gx.__version__
    assert suite["statistics"]["unsuccessful_expectations"] == 4
    assert suite == to_plain(result, [])
    assert suite["results"] == json.loads(json.dumps(result.to_json_dict()["results"]))


def test_the_payload_has_the_shape_of_its_major(delivery, project):
    result = project.run((project.table(), ROW_COUNT))
    payload = delivery.payload()
    arguments = payload.pop("kwargs")
    facts = {"args": [], "datasources": {"warehouse": {"type": "sqlite", "database": None}}}
    if V1:
        config = result.checkpoint_config
        (definition,) = config.validation_definitions
        assert payload == facts
        assert arguments["action_context"] == {"data": []}
        assert list(arguments["checkpoint_result"].pop("run_results")) == [
            str(key) for key in result.run_results
        ]
        arguments["checkpoint_result"].pop("result_url", None)  # only early 1.x has it
        assert arguments["checkpoint_result"] == {
            "run_id": {"run_name": None, "run_time": result.run_id.run_time.isoformat()},
            "success": True,
            "checkpoint_config": {
                "name": config.name,
                "id": config.id,
                "result_format": "SUMMARY",
                "validation_definitions": [{"name": definition.name, "id": definition.id}],
                "actions": [
                    {"type": "convalesce_emit", "name": "convalesce_emit", **dict.fromkeys(NAMING)}
                ],
            },
        }
    else:
        engine = {"execution_engine_class": "SqlAlchemyExecutionEngine", "dialect_name": "sqlite"}
        suite = {"expectation_suite_name": "suite2"}
        assert payload == {**facts, **engine}
        assert arguments == {
            "validation_result_suite_identifier": {
                "expectation_suite_identifier": suite,
                "run_id": arguments["validation_result_suite"]["meta"]["run_id"],
                "batch_identifier": "warehouse-orders",
            },
            "validation_result_suite": arguments["validation_result_suite"],
            "expectation_suite_identifier": suite,
            "checkpoint_identifier": None,
            "payload": {},
        }


def test_the_action_reports_the_id_that_arrives(delivery, project):
    outcome = outcome_of(project.run((project.frame(), ROW_COUNT)))
    assert (outcome["convalesce_emitted"], outcome["redacted"]) == (True, False)
    assert outcome["status"] == "published"
    assert outcome["observation_id"] == delivery.observations()[-1]["observation_id"]


def test_naming_applies_to_its_own_checkpoint_alone(delivery, project):
    batch = project.frame()
    project.run((batch, ROW_COUNT), **NAMING)
    project.run((batch, ROW_COUNT))
    named, unnamed = (each["payload"] for each in delivery.observations())
    assert named.items() >= NAMING.items()
    assert unnamed.keys().isdisjoint(NAMING)


@pytest.mark.parametrize("source", ["frame", "table", pytest.param("block", marks=only_0x)])
def test_failing_rows_cross_but_the_frame_and_passing_rows_do_not(delivery, project, source):
    if source == "block":
        batch = project.block_config(batch_data=orders())
    else:
        batch = getattr(project, source)()
    project.run((batch, EXPECTATIONS[:1]), result_format=WITH_ROWS)
    sent = json.dumps(delivery.observation())
    assert "failing-note" in sent
    assert "passing-note" not in sent


def test_several_validations_each_arrive_with_their_own_batch(delivery, project):
    warehouse = project.sqlite()
    paid = "SELECT * FROM orders WHERE state = 'paid'"
    batches = [project.table(warehouse), project.query(paid, warehouse), project.files_by_month()]
    project.run(*[(batch, ROW_COUNT) for batch in batches])
    payloads = [each["payload"] for each in delivery.observations()]
    table, query, files = (suite for payload in payloads for suite in suites_in(payload))
    assert len(payloads) == (1 if V1 else 3)
    assert [rows_in(table), rows_in(query), rows_in(files)] == [6, 2, 3]
    assert table["meta"]["batch_spec"]["table_name"] == "orders"
    assert query["meta"]["batch_spec"]["query"] == paid
    assert files["meta"]["batch_spec"]["path"].endswith("orders_2024-03.csv")
    assert {k: v for payload in payloads for k, v in payload["datasources"].items()} == {
        "warehouse": {"type": "sqlite", "database": None},
        "files": {"type": "pandas_filesystem", "database": None},
    }


@pytest.mark.parametrize(("chosen", "month"), [(None, 3), (2, 2)])
def test_a_monthly_batch_arrives_as_the_month_validated(delivery, project, chosen, month):
    project.run((project.files_by_month(chosen), ROW_COUNT))
    project.run((project.table_by_month(chosen), ROW_COUNT))
    files, table = delivery.suites()
    assert identifiers_of(files)["month"] == f"{month:02}"
    assert table["meta"]["batch_spec"]["batch_identifiers"] == {
        "placed": {"year": 2024, "month": month}
    }
    assert rows_in(files) == rows_in(table) == month


def test_each_run_time_frame_arrives_as_itself(delivery, project):
    for count in (2, 5):
        project.run((project.frame(orders().head(count)), ROW_COUNT))
    assert [rows_in(suite) for suite in delivery.suites()] == [2, 5]


@only_0x
def test_a_block_config_query_arrives(delivery, project):
    query = "SELECT * FROM orders WHERE id > 4"
    project.run((project.block_config(query=query), ROW_COUNT))
    payload = delivery.payload()
    (suite,) = suites_in(payload)
    assert (rows_in(suite), suite["meta"]["batch_spec"]["query"]) == (2, query)
    assert identifiers_of(suite) == {"load": "nightly"}
    assert payload["datasources"] == {"block": {"type": "sqlite", "database": None}}


def test_a_long_query_is_cut_and_declared(delivery, project):
    query = f"SELECT * FROM orders WHERE note != '{'x' * 21_000}'"
    project.run((project.query(query), ROW_COUNT))
    observation = delivery.observation()
    spec = suites_in(observation["payload"])[0]["meta"]["batch_spec"]
    assert (spec["query"], spec["query_truncated"]) == (query[:20_000], True)
    assert [item["reason"] for item in observation["excluded"]] == ["query cut"]


def test_the_cloud_page_arrives(delivery, project):
    page = "https://app.greatexpectations.io/validation-results/1"
    batch = project.frame()
    if V1:
        result = project.run((batch, ROW_COUNT))
        ((identifier, suite_result),) = result.run_results.items()
        suite_result.result_url = page
        ConvalesceValidationAction().run(result)
    else:
        from great_expectations.data_context.cloud_constants import GXCloudRESTResource
        from great_expectations.data_context.types.resource_identifiers import GXCloudIdentifier

        result, validator = project.validate(batch, ROW_COUNT)
        identifier = GXCloudIdentifier(GXCloudRESTResource.VALIDATION_RESULT, id="1")
        stored = {"store": {"id": "1", "validation_result_url": page}}
        ConvalesceValidationAction().run(result, identifier, validator, payload=stored)
    assert delivery.observations()[-1]["payload"]["result_urls"] == {str(identifier): page}


def test_an_errored_expectation_is_told_from_a_failed_one(delivery, project):
    checks = [
        EXPECTATIONS[0],
        ("expect_column_values_to_be_unique", {"column": "absent"}),
        ("expect_column_max_to_be_between", {"column": "state", "max_value": 3}),
    ]
    project.run((project.frame(orders().dropna()), checks))
    suite = delivery.suite()
    failed, keyed, flat = (result_for(suite, kind)["exception_info"] for kind, _ in checks)
    assert failed["raised_exception"] is False
    assert flat["raised_exception"] is True
    assert "does not exist" in json.dumps(keyed)
    header = decode(delivery.pipeline.records()[-2].value())  # the last is the marker
    verdicts = {each["type"]: each["verdict"] for each in header["expectations"]}
    assert [verdicts[kind] for kind, _ in checks] == ["FAILED", "ERRORED", "ERRORED"]


def test_samples_off_leaves_counts_and_statistics(delivery, project):
    delivery.configure(GX_SEND_SAMPLES="false")
    project.run((project.frame(), EXPECTATIONS), result_format=WITH_ROWS)
    observation = delivery.observation()
    (suite,) = suites_in(observation["payload"])
    result = result_for(suite, IN_SET)["result"]
    for name in ("unexpected_list", "unexpected_rows", "unexpected_index_list"):
        assert result[name] == {"redacted": True, "count": 1}
    assert result["unexpected_index_query"] == {"redacted": True}
    assert (result["unexpected_count"], result["unexpected_percent"]) == (1, 20)
    assert result_for(suite, EXPECTATIONS[3][0])["result"] == {"observed_value": 6}
    assert result_for(suite, EXPECTATIONS[4][0])["result"].get("observed_value") in (
        {"redacted": True, "count": 2},
        None,  # the newest GX reports the unexpected values alone
    )
    assert observation["excluded"]
    for value in ("lost", "south", "failing-note"):
        assert value not in json.dumps(observation)


def test_samples_off_withholds_parameters_but_not_written_arguments(delivery, project):
    delivery.configure(GX_SEND_SAMPLES="false")
    kind = "expect_column_values_to_match_regex"
    filled = (kind, {"column": "note", "regex": {"$PARAMETER": "note"}})
    checks = [filled, (kind, {"column": "state", "regex": "new|paid"})]
    project.run((project.frame(), checks), parameters={"note": "passing-note"})
    arguments = [result["expectation_config"]["kwargs"] for result in delivery.suite()["results"]]
    assert {each["column"]: each["regex"] for each in arguments} == {
        "note": {"redacted": True},
        "state": "new|paid",
    }


def test_source_off_keeps_the_query_home(delivery, project):
    delivery.configure(SEND_SOURCE="false")
    query = "SELECT * FROM orders WHERE id != 987654"
    project.run((project.query(query), EXPECTATIONS[:1]), result_format="COMPLETE")
    observation = delivery.observation()
    assert "987654" not in json.dumps(observation)
    assert "query not sent" in {item["reason"] for item in observation["excluded"]}


@pytest.mark.filterwarnings("ignore:Query string argument")
def test_a_password_in_a_batch_spec_is_masked(delivery, project):
    url = project.sqlite_url()
    project.run(
        (project.pandas_query("SELECT * FROM orders", f"{url}?password=hunter2"), ROW_COUNT)
    )
    options = delivery.suite()["meta"]["batch_spec"]["reader_options"]
    assert options["con"] == f"{url}?password=***"


@pytest.mark.parametrize("switch", [{"ENABLED": "false"}, {"DRY_RUN": "true"}])
def test_a_disabled_or_dry_action_sends_nothing(delivery, project, switch):
    delivery.configure(**switch)
    outcome = outcome_of(project.run((project.frame(), ROW_COUNT)))
    assert (outcome["convalesce_emitted"], outcome["status"]) == (False, "disabled")
    assert delivery.observations() == []


def test_missing_settings_are_named_and_the_checkpoint_goes_on(project, monkeypatch, caplog):
    monkeypatch.setenv("CONVALESCE_SPOOL_DIR", str(project.folder / "outbox"))
    result = project.run((project.frame(), ROW_COUNT))
    assert result.success
    assert outcome_of(result)["status"] == "spooled"
    assert "CONVALESCE_KAFKA_BOOTSTRAP_SERVERS" in caplog.text
    assert "Traceback" not in caplog.text


def test_gxs_objects_are_not_changed(delivery, project):
    frame = orders()
    delivery.configure(ENABLED="false")
    result = project.run((project.frame(frame), EXPECTATIONS), result_format="COMPLETE")
    ((identifier, _),), (suite_result,) = result.run_results.items(), suite_results(result)
    before = copy.deepcopy(suite_result.to_json_dict())
    delivery.configure(ENABLED="true", GX_SEND_SAMPLES="false")
    arguments = (result,) if V1 else (suite_result, identifier, None)
    assert ConvalesceValidationAction().run(*arguments)["redacted"] is True
    assert "lost" not in json.dumps(delivery.observation())
    assert suite_result.to_json_dict() == before
    pd.testing.assert_frame_equal(frame, orders())


def test_the_action_never_raises_on_what_is_no_result(delivery):
    outcome = ConvalesceValidationAction().run(*[None] * (1 if V1 else 3))
    assert outcome["convalesce_emitted"] is False
    assert "got NoneType" in outcome["error"]
    assert delivery.observations() == []


@pytest.mark.skipif(V1, reason="1.x refuses an unknown option when the action is built")
def test_a_misspelt_option_is_named_and_does_not_fail_the_checkpoint(delivery, project, caplog):
    assert project.run((project.frame(), ROW_COUNT), platfrom="postgres").success
    assert "platfrom" in caplog.text
    assert "platform" not in delivery.payload()


def test_a_caller_can_read_the_outcome_of_a_run(delivery, project):
    with collect_outcomes() as outcomes:
        project.run((project.frame(), ROW_COUNT))
    [outcome] = outcomes
    assert outcome["status"] == "published"
    assert outcome["observation_id"] == delivery.observation()["observation_id"]


def test_meta_whose_shared_parts_nest_deeply_costs_no_verdict(delivery, project):
    result, _ = project.validate(project.frame(), EXPECTATIONS)
    lineage = {"table": "orders"}
    for _ in range(22):
        lineage = {"left": lineage, "right": lineage}
    result.meta["lineage"] = lineage

    assert forward_validation_result(result)["status"] == "published"
    observation = delivery.observation()
    assert len(json.dumps(observation)) < 500_000
    assert "repeated too often" in {each["reason"] for each in observation["excluded"]}
    assert len(suites_in(observation["payload"])[0]["results"]) == len(EXPECTATIONS)


@pytest.mark.skipif(VERSION[:2] == (1, 0), reason="a run of 1.0 makes no action afresh")
def test_a_checkpoint_connects_while_it_validates_and_not_when_it_is_defined(project, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as broker:
        address = f"127.0.0.1:{broker.getsockname()[1]}"
        monkeypatch.setenv("CONVALESCE_KAFKA_BOOTSTRAP_SERVERS", address)
        before = set(threading.enumerate())
        ConvalesceValidationAction()
        assert set(threading.enumerate()) <= before

        broker.settimeout(30)
        accepted = []
        monkeypatch.setattr(
            ConvalesceValidationAction, "run", lambda *_, **__: accepted.append(broker.accept())
        )
        project.run((project.frame(), ROW_COUNT))
        accepted[0][0].close()
