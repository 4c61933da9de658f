import json

import pytest

from convalesce_rules import (
    MalformedDocument,
    Rules,
    collect_settings,
    note_parameters,
    validations,
)
from tests.rules.documents import (
    WITHHELD,
    applied,
    checkpoint,
    column_rule,
    counted,
    declared,
    errored,
    expectation,
    failing,
    forwarded,
    judged,
    key_of,
    suite,
)

SAMPLES_OFF = Rules(send_samples=False)
withholding = pytest.mark.parametrize(
    "rules", [SAMPLES_OFF, column_rule("*", "count"), column_rule("*", "fingerprint")]
)
TRACEBACK = """Traceback (most recent call last):
  File "/lib/map.py", line 3, in parse
    return float(value)
ValueError: could not convert 'Zelda
ZeldaError: x'

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/lib/engine.py", line 9, in resolve
    raise MetricResolutionError(str(e)) from e
great_expectations.exceptions.exceptions.MetricResolutionError: could not convert 'Zelda'
"""


@pytest.mark.parametrize(
    "document", [None, [], {}, {"payload": {}}, {"payload": "Zelda", "excluded": []}]
)
def test_what_is_no_document_is_refused_without_being_quoted(document):
    with pytest.raises(MalformedDocument) as caught:
        Rules().apply(document)
    assert "Zelda" not in str(caught.value)


def test_samples_become_counts_and_are_declared():
    result = suite(failing("state", ["lost", "void"], value_set=["new"]))
    document = applied(SAMPLES_OFF, checkpoint(result))
    (expectation_result,) = validations(document)[0].results
    assert expectation_result["expectation_config"]["kwargs"]["value_set"] == counted(1)
    assert expectation_result["result"] == {
        "element_count": 1000,
        "unexpected_count": 2,
        "unexpected_percent": 0.2,
        "partial_unexpected_list": counted(2),
        "partial_unexpected_counts": counted(2),
    }
    where = f"kwargs.checkpoint_result.run_results.{key_of(result)}.results[0]"
    assert declared(document) == {
        (f"{where}.expectation_config.kwargs.value_set", "column values redacted"),
        (f"{where}.result.partial_unexpected_list", "sample redacted"),
        (f"{where}.result.partial_unexpected_counts", "sample redacted"),
    }


@withholding
@pytest.mark.parametrize(
    "result",
    [
        {"partial_unexpected_list": {"redacted": True, "x": "Zelda"}},
        {"partial_unexpected_list": {"redacted": True, "count": "Zelda"}},
        {"partial_unexpected_list": {"redacted": "Zelda"}},
        {"partial_unexpected_counts": [{"value": 1, "count": "Zelda"}]},
        {"unexpected_count": "Zelda"},
        {"unexpected_percent": ["Zelda"]},
        {"unexpected_index_column_names": [{"name": "Zelda"}]},
        {"observed_value": {"Zelda": 3}},
        {"worst_offenders": ["Zelda"]},
        {"Zelda": 3},
        {"details": {"zelda": 3}},
        {"details": {"mismatched": ["Zelda"]}},
        {"details": {"success_details": ["Zelda"]}},
        {"details": {"observed_partition": {"weights": ["Zelda"]}}},
        {"details": "Zelda"},
        {"redacted": True, "count": "Zelda"},
    ],
)
def test_an_odd_result_is_withheld_and_declared(rules, result):
    document = applied(rules, forwarded(suite(expectation(result=result, column="name"))))
    assert "zelda" not in json.dumps(document).lower()
    assert document["excluded"]


@withholding
def test_a_custom_expectation_keeps_its_field_names_and_counts(rules):
    result = expectation("my_rule", {"worst_offenders": [1, 2], "element_count": 5}, column="name")
    result["meta"] = {"seen": "Zelda"}
    result = judged(rules, result)
    assert result["result"] == {"worst_offenders": counted(2), "element_count": 5}
    assert result["meta"] == {"seen": WITHHELD}


@withholding
@pytest.mark.parametrize(
    "item",
    [
        "Zelda",
        {"path": "Zelda", "reason": "sample redacted"},
        {"path": "kwargs", "reason": "Zelda"},
        {"path": "kwargs", "reason": "sample redacted", "was": "Zelda"},
        {"path": "kwargs.checkpoint_result.run_results.Zelda.results[0]", "reason": "bulk data"},
        {"path": "kwargs.validation_result_suite.results[0].result.details.Zelda", "reason": "x"},
        {"path": "kwargs.validation_result_suite.results[Zelda]", "reason": "bulk data"},
    ],
)
def test_a_documents_own_declarations_cannot_carry_values(rules, item):
    document = {**forwarded(suite(expectation(column="name"))), "excluded": [item]}
    document = applied(rules, document)
    assert "Zelda" not in json.dumps(document)
    assert len(document["excluded"]) == 1


@withholding
@pytest.mark.parametrize("by_metric", [False, True])
def test_an_exception_keeps_only_its_type(rules, by_metric):
    result = errored("could not convert 'Zelda'", TRACEBACK)
    expected = {
        "raised_exception": True,
        "exception_message": WITHHELD,
        "exception_traceback": WITHHELD,
        "exception_type": "ValueError",
    }
    if by_metric:
        ids = [f"('column.min', 'batch_id=Zelda{n}', ())" for n in (1, 2)]
        result["exception_info"] = dict.fromkeys(ids, result["exception_info"])
        expected = {"column.min": expected, "column.min#1": expected}
    assert judged(rules, result)["exception_info"] == expected


def test_arguments_filled_from_parameters_go_and_written_ones_stay():
    result = suite(
        expectation(column="name", value_set=["Zelda"], mostly=0.5),
        expectation("column_max_to_be_between", column="id", min_value=1, max_value=4418),
    )
    result["suite_parameters"] = {"names": ["Zelda"], "last_id": 4417}
    document = forwarded(result)
    note_parameters(document, "", 1, ["max_value"])
    (validation,) = validations(applied(SAMPLES_OFF, document))
    first, second = (
        expectation_result["expectation_config"]["kwargs"]
        for expectation_result in validation.results
    )
    assert (first["value_set"], first["mostly"]) == (counted(1), 0.5)
    assert (second["min_value"], second["max_value"]) == (1, WITHHELD)
    assert validation.body["suite_parameters"] == {"names": counted(1), "last_id": WITHHELD}


def regions(*names):
    document = checkpoint(*(suite(failing("id", [1]), split={"region": name}) for name in names))
    keys = [validation.key for validation in validations(document)]
    document["payload"]["result_urls"] = dict.fromkeys(keys, "https://gx.example/results/1")
    path = f"kwargs.checkpoint_result.run_results.{keys[0]}.meta.batch_spec.batch_data"
    document["excluded"].append({"path": path, "reason": "bulk data"})
    return document


@pytest.mark.parametrize(
    "rules", [SAMPLES_OFF, column_rule("region", "count"), column_rule("region", "fingerprint")]
)
def test_batches_split_by_value_stay_distinguishable_without_their_values(rules):
    document = applied(rules, regions("Zelda/1", "Zelda.2"))
    assert "Zelda" not in json.dumps(document)
    first, second = validations(document)
    assert list(document["payload"]["result_urls"]) == [first.key, second.key]
    for validation in (first, second):
        batch_id = validation.results[0]["expectation_config"]["kwargs"]["batch_id"]
        assert batch_id.startswith("warehouse-orders-redacted_")
        assert validation.key.endswith(f"/{batch_id}")
    assert (f"{first.path}.meta.batch_spec.batch_data", "bulk data") in declared(document)


def test_a_token_holds_across_events_but_cannot_be_computed_elsewhere():
    def key(rules):
        return validations(applied(rules, regions("north")))[0].key

    assert key(SAMPLES_OFF) == key(SAMPLES_OFF) != key(Rules(send_samples=False))


def test_a_batch_id_is_not_trusted_because_its_identifiers_look_withheld():
    document = regions("Zelda")
    meta = validations(document)[0].body["meta"]
    meta["batch_parameters"] = meta["batch_spec"]["batch_identifiers"] = {"region": WITHHELD}
    meta["active_batch_definition"]["batch_identifiers"] = {}
    assert "Zelda" not in json.dumps(applied(SAMPLES_OFF, document))


def test_a_rule_for_another_column_leaves_partition_values():
    document = regions("north")
    assert applied(column_rule("email", "count"), document) == document


@withholding
def test_year_and_month_stay_unless_they_are_a_columns_name(rules):
    result, split = expectation("column_to_exist", column="id"), {"year": 1984, "month": 7}
    by_date = suite(result, split=split, partitioner_method="partition_on_year_and_month")
    assert applied(rules, checkpoint(by_date)) == checkpoint(by_date)
    assert "1984" not in json.dumps(applied(rules, checkpoint(suite(result, split=split))))


def test_a_data_docs_link_stays_unless_it_spells_a_partition_value():
    suites = [suite(failing("id", [1]), split=split) for split in ({}, {"region": "Zelda"})]
    document = checkpoint(*suites)
    pages = {
        key: {"site": f"file:///docs/{key.split('/')[-1]}.html"} for key in map(key_of, suites)
    }
    document["payload"]["kwargs"]["action_context"]["data"] = [
        [{"type": "update_data_docs", "name": "docs"}, pages],
        [{"type": "quarantine", "name": "mine"}, {"moved": ["Zelda"]}],
    ]
    text = json.dumps(applied(SAMPLES_OFF, document))
    assert "file:///docs/warehouse-orders.html" in text
    assert "quarantine" in text
    assert "Zelda" not in text


def test_nesting_without_end_is_withheld():
    deep = []
    for _ in range(1200):
        deep = [deep]
    document = forwarded(suite(expectation(column="id")))
    validations(document)[0].body["extra"] = deep
    assert b'[{"redacted":true,"count":1}]' in Rules().apply(document)
    assert len(document["excluded"]) == 1


def test_a_raw_document_loses_credentials_in_places_that_no_host_fills():
    document = checkpoint(suite(failing("id", [1])), engine={"password": "hunter22"})
    payload = document["payload"]
    payload["datasources"]["warehouse"].update(password="hunter22", url="mysql://a:hunter22@db/x")
    (definition,) = payload["kwargs"]["checkpoint_result"]["checkpoint_config"][
        "validation_definitions"
    ]
    definition["data"] = {"connection_string": "Server=db;PWD=hunter22"}
    document["excluded"].append({"path": "mysql://a:hunter22@db/x", "reason": "bulk data"})
    sent = applied(Rules(), document)
    assert "hunter22" not in json.dumps(sent)
    assert sent["payload"]["datasources"]["warehouse"]["database"] == "shop"
    assert ("engine.password", "secret redacted") in declared(sent)


def test_a_run_named_after_its_time_keeps_its_key():
    text = json.dumps(checkpoint(suite(expectation(column="id"))))
    document = json.loads(text.replace("__none__", "20260301T095959.000000Z"))
    assert applied(SAMPLES_OFF, document) == document


def test_what_a_host_declared_about_its_settings_survives_withholding():
    environ = {"DB_PW": "hunter22", "HOME": "/", "CONVALESCE_INGEST_KEY": "k" * 20}
    environ.update((f"V{n}", "x") for n in range(600))
    collected = collect_settings(environ, secret=None, sealed=False, skip=["HOME"], own_secrets=())
    document = forwarded(suite(expectation(column="id")), settings=collected.settings)
    document["excluded"] = collected.excluded
    assert len(collected.excluded) == 4
    assert applied(SAMPLES_OFF, document) == document


def test_numbered_columns_keep_their_names_with_samples_off():
    mismatched = [{"Expected Column Position": 1, "Expected": 2, "Found": 1}]
    result = {"observed_value": [0, 1], "details": {"mismatched": mismatched}}
    expectation_result = expectation(
        "table_columns_to_match_ordered_list", result, column_list=[0, 2]
    )
    document = checkpoint(suite(expectation_result, expectation("column_to_exist", column=0)))
    before = json.dumps(document)
    Rules(send_samples=False).apply(document)
    assert json.dumps(document) == before


def test_a_parsed_row_condition_loses_only_what_it_compares_with_a_credential():
    def condition(password):
        pairs = (("state", "paid"), ("password", password), ("api_key", ""))
        tests = [{"column": {"name": name}, "parameter": operand} for name, operand in pairs]
        return {"type": "or", "conditions": [{"type": "and", "conditions": tests}]}

    document = checkpoint(suite(expectation(column="id", row_condition=condition("hunter"))))
    Rules().apply(document)
    (result,) = validations(document)[0].results
    assert result["expectation_config"]["kwargs"]["row_condition"] == condition(WITHHELD)
    assert [each["reason"] for each in document["excluded"]] == ["credential masked"]
