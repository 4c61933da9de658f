import copy
import gc
import inspect
import json
import multiprocessing
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import great_expectations as gx
import pytest
from great_expectations.checkpoint.actions import ValidationAction

from convalesce_emit_gx import autoforward, forward_validation_result
from convalesce_emit_gx.gx import documents
from convalesce_emit_gx.gx.autoforward import wrappers
from convalesce_emit_gx.gx.forwarding import published
from convalesce_emit_gx.serialize.walk import to_plain
from convalesce_events.codec import decode
from tests.gx.project import (
    EXPECTATIONS,
    ROW_COUNT,
    V1,
    VERSION,
    WITHOUT_OUR_ACTION,
    expectation,
    orders,
    suite_results,
)

SQLITE = {"warehouse": {"type": "sqlite", "database": None}}

only_0x = pytest.mark.skipif(V1, reason="needs the 0.x API")
only_1x = pytest.mark.skipif(not V1, reason="needs the 1.x API")


@pytest.fixture(autouse=True)
def _switched_on(monkeypatch):
    """Switches it on twice, and afterwards gives the other tests their GX back."""
    for place in wrappers():
        module, name = place.split(":")
        kind, method = name.split(".")
        holder = getattr(import_module(f"great_expectations.{module}"), kind)
        monkeypatch.setattr(holder, method, vars(holder)[method])
    monkeypatch.setattr(published, "remembering", False)
    monkeypatch.setenv("CONVALESCE_AUTOFORWARD", "")
    process = multiprocessing.current_process()
    monkeypatch.setattr(process, "_config", dict(process._config))
    autoforward()
    autoforward()


def test_a_checkpoint_without_our_action_arrives_as_if_it_had_it(delivery, project):
    batch = project.table()
    project.run((batch, EXPECTATIONS), (batch, ROW_COUNT), **WITHOUT_OUR_ACTION)
    automatic = [each["payload"] for each in delivery.observations()]
    project.run((batch, EXPECTATIONS), (batch, ROW_COUNT))
    by_action = [each["payload"] for each in delivery.observations()]
    assert len(automatic) == len(by_action) == (1 if V1 else 2)
    assert automatic[0].keys() == by_action[0].keys()
    assert automatic[0]["kwargs"].keys() == by_action[0]["kwargs"].keys()
    assert automatic[0]["datasources"] == SQLITE


def test_our_action_publishes_with_its_naming_and_nothing_repeats_it(delivery, project):
    result = project.run((project.frame(), ROW_COUNT), dataset_name="shop.orders")
    outcomes = [forward_validation_result(each) for each in suite_results(result)]
    if V1:
        outcomes.append(forward_validation_result(result))
    observation = delivery.observation()
    assert observation["payload"]["dataset_name"] == "shop.orders"
    assert {each["observation_id"] for each in outcomes} == {observation["observation_id"]}


def test_a_direct_validation_goes_once_even_when_it_or_its_copy_is_forwarded(delivery, project):
    result, validator = project.validate(project.table(), EXPECTATIONS)
    observation = delivery.observation()
    assert observation["payload"]["kwargs"]["validation_result_suite"] == to_plain(result, [])
    assert observation["payload"]["datasources"] == SQLITE
    for again in (result, result.to_json_dict()):
        outcome = forward_validation_result(again, validator)
        assert (outcome["status"], outcome["observation_id"]) == (
            "published",
            observation["observation_id"],
        )
    assert delivery.observations() == []


def test_a_name_that_comes_too_late_is_reported_and_its_rule_still_holds(
    pipeline, project, monkeypatch, caplog
):
    for name, value in pipeline.host_variables().items():
        monkeypatch.setenv(name, value)
    result, validator = project.validate(project.frame(), EXPECTATIONS[:1])
    forward_validation_result(result, validator, dataset_name="late")
    assert "already published" in caplog.text

    policy = pipeline.folder / "policy.toml"
    policy.write_text('[[rule]]\ndataset_name = "late"\nvalues = "count"\n')
    pipeline.drain(POLICY_FILE=policy)
    (observation,) = pipeline.receiver.observations
    assert result.results[0].result["partial_unexpected_list"] == ["lost"]
    assert "lost" not in json.dumps(observation)


def test_equal_validations_each_go_and_none_is_kept_alive(delivery, project):
    _, source = project.validate_one(project.table(), *ROW_COUNT[0])
    delivery.observations()
    given = [gx.ExpectationSuite("s", expectations=[expectation(*ROW_COUNT[0])])] if V1 else []
    results = [weakref.ref(source.validate(*given)) for _ in range(3)]
    assert len(delivery.observations()) == 3
    gc.collect()
    assert [each() for each in results] == [None] * 3


@only_1x
def test_one_expectation_on_a_batch_goes_once(delivery, project):
    forward_validation_result(*project.validate_one(project.table(), *EXPECTATIONS[0]))
    suite = delivery.suite()
    assert suite["meta"]["active_batch_definition"]["data_asset_name"] == "orders"
    assert len(suite["results"]) == 1


@pytest.mark.skipif(VERSION < (1, 3), reason="Batch.validate takes no parameters")
def test_samples_off_withholds_just_the_parameters_of_an_unsaved_suite(delivery, project):
    delivery.configure(GX_SEND_SAMPLES="false")
    kind = "expect_column_values_to_match_regex"
    filled = expectation(kind, {"column": "note", "regex": {"$PARAMETER": "note"}})
    written = expectation(kind, {"column": "state", "regex": "new|paid"})
    suite = gx.ExpectationSuite("unsaved", expectations=[filled, written])
    batch = project.frame()
    batch.request.get_batch(batch.parameters).validate(
        expect=suite, expectation_parameters={"note": "passing-note"}
    )
    sent = json.dumps(delivery.observation())
    assert "passing-note" not in sent
    assert "paid" in sent


def test_validations_on_several_threads_each_go_once(delivery, project):
    datasource = project.sqlite()
    validators = []
    for number in range(4):
        asset = datasource.add_table_asset(f"orders{number}", table_name="orders")
        validators.append(
            project.context.get_validator(
                batch_request=asset.build_batch_request(),
                expectation_suite=project.suite(ROW_COUNT),
            )
        )

    def work(validator):
        return [forward_validation_result(validator.validate()) for _ in range(3)]

    with ThreadPoolExecutor(4) as pool:
        outcomes = [each["observation_id"] for done in pool.map(work, validators) for each in done]
    arrived = [each["observation_id"] for each in delivery.observations()]
    assert sorted(arrived) == sorted(set(outcomes))
    assert len(arrived) == 12


@only_0x
@pytest.mark.parametrize("options", [{}, WITHOUT_OUR_ACTION], ids=["ours", "none"])
def test_a_concurrent_checkpoints_validations_each_go_once(delivery, project, options):
    from great_expectations.data_context.types.base import ConcurrencyConfig

    project.context.variables.concurrency = ConcurrencyConfig(enabled=True)
    project.run(*[(project.frame(), ROW_COUNT)] * 3, **options)
    assert len(delivery.suites()) == 3


class Failing(ValidationAction):
    if V1:
        type: str = "failing_before_ours"
        name: str = "failing"

    def run(self, *_, **__):
        raise ConnectionError("the chat service is away")


@pytest.mark.skipif((1,) <= VERSION < (1, 3), reason="takes no actions of one's own")
def test_a_checkpoint_that_raises_keeps_its_exception_and_its_results(delivery, project):
    sys.modules["failing_actions"] = sys.modules[__name__]
    failing = {"name": "f", "action": {"module_name": "failing_actions", "class_name": "Failing"}}
    with pytest.raises(ConnectionError, match="chat service"):
        project.run((project.frame(), ROW_COUNT), before=[Failing() if V1 else failing])
    assert delivery.suite()["success"] is True


def test_what_gx_validates_for_itself_or_while_a_suite_is_written_stays(delivery, project):
    batch = project.table()
    request = batch.request.build_batch_request() if V1 else batch.request
    validator = project.context.get_validator(
        batch_request=request, expectation_suite=project.suite(ROW_COUNT)
    )
    validator.expect_column_values_to_not_be_null("id")
    validator.discard_failing_expectations()
    if not V1:
        from great_expectations.profile.basic_dataset_profiler import BasicDatasetProfiler
        from great_expectations.profile.user_configurable_profiler import UserConfigurableProfiler

        UserConfigurableProfiler(validator, ignored_columns=["placed", "note"]).build_suite()
        project.context.assistants.missingness.run(batch_request=request)
        assert BasicDatasetProfiler.profile(gx.from_pandas(orders()[["id"]]))[1].results
    assert delivery.observations() == []


@only_0x
def test_a_dataset_of_the_older_api_goes_once(delivery):
    dataset = gx.from_pandas(orders())
    dataset.expect_column_values_to_not_be_null("state")
    dataset.validate()
    observation = delivery.observation()
    assert observation["payload"]["kwargs"]["validation_result_suite"]["success"] is False
    assert "passing-note" not in json.dumps(observation)


def test_a_wrapped_method_can_still_be_copied_and_pickled():
    empty = gx.ValidationDefinition.construct(name="empty") if V1 else gx.from_pandas(orders())
    method = empty.run if V1 else empty.validate
    for again in (copy.copy(method), copy.deepcopy(method), pickle.loads(pickle.dumps(method))):
        assert (type(again), again.__name__) == (type(method), method.__name__)


@pytest.mark.parametrize("place", wrappers())
def test_a_wrapped_function_pickles_and_copies_as_itself(place):
    module, name = place.split(":")
    method = attrgetter(name)(import_module(f"great_expectations.{module}"))
    assert pickle.loads(pickle.dumps(method)) == copy.deepcopy(method) == method
    assert inspect.signature(method).parameters.keys() != {"instance", "args", "kwargs"}


def test_a_failure_of_ours_stays_ours_and_forwarding_tries_again(delivery, project, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(documents, "to_plain", None)
        result, validator = project.validate(project.frame(), ROW_COUNT)
    assert result.success
    assert forward_validation_result(result, validator)["status"] == "published"
    assert delivery.suite()["success"] is True


def test_it_can_be_switched_on_before_gx_is_imported_and_labels_arrive(delivery, monkeypatch):
    delivery.configure(LABELS="team=risk, link=https://me:hunter2hunter2@wiki/x")
    monkeypatch.setenv("AIRFLOW_CTX_DAG_ID", "orders")
    monkeypatch.setenv("CONVALESCE_AUTOFORWARD", "")
    script = """
import sys, convalesce_emit_gx
convalesce_emit_gx.autoforward()
assert "great_expectations" not in sys.modules
from tests.gx.project import ROW_COUNT, Project
project = Project(None)
project.validate(project.frame(), ROW_COUNT)
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)
    labels = decode(delivery.pipeline.records()[-1].value())["labels"]
    assert "hunter2" not in labels.pop("link")
    assert labels == {"team": "risk", "orchestrator": "airflow", "dag_id": "orders"}
    assert "risk" not in json.dumps(delivery.observation())
