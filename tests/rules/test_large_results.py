import json
from functools import reduce

import orjson
import pytest

from convalesce_rules import (
    CannotFit,
    Rules,
    note_expectation,
    note_unknown_dataset_name,
    split,
    validations,
)
from convalesce_rules.sizing import cut
from tests.rules.documents import (
    applied,
    checkpoint,
    column_rule,
    counted,
    declared,
    expectation,
    failing,
    forwarded,
    merge,
    policy_rules,
    suite,
)


class Limit:
    def __init__(self, size):
        self.size = size
        self.measured = 0

    def __call__(self, document):
        size = len(orjson.dumps(document))
        self.measured += size
        return size <= self.size


def many(count, **options):
    return suite(*(failing(f"c{n}", [f"Zelda{n}"]) for n in range(count)), **options)


def merged(chunks):
    excluded = [item for chunk in chunks for item in chunk["excluded"]]
    return {"payload": reduce(merge, (chunk["payload"] for chunk in chunks)), "excluded": excluded}


def test_what_fits_goes_whole_and_is_measured_once():
    document, fits = checkpoint(many(3)), Limit(10_000)
    (whole,) = split(document, fits)
    assert whole is document
    assert fits.measured == len(orjson.dumps(checkpoint(many(3))))


def test_validations_that_fit_are_not_opened():
    document = checkpoint(*(many(10, name=f"suite{n}") for n in range(9)))
    chunks = split(document, Limit(20_000))
    assert len(chunks) > 1
    assert [len(v.results) for chunk in chunks for v in validations(chunk)] == [10] * 9


@pytest.mark.parametrize("shape", [checkpoint, forwarded])
def test_ten_thousand_expectations_split_without_loss_or_waste(shape):
    document, fits = shape(many(10_000)), Limit(200_000)
    size = len(orjson.dumps(document))
    chunks = split(document, fits)
    assert merged(chunks) == shape(many(10_000))
    assert len(chunks) < 1.5 * size / fits.size
    assert fits.measured < 12 * size
    assert {
        (v.suite, v.datasource, v.asset, v.success) for c in chunks for v in validations(c)
    } == {("nightly", "warehouse", "orders", False)}


def test_half_a_million_allowed_values_are_cut_and_the_rest_arrives_whole():
    allowed = [f"value-{n}" for n in range(500_000)]
    document = forwarded(suite(failing("a", ["x"]), failing("b", ["y"])))
    validations(document)[0].results[0]["expectation_config"]["kwargs"]["value_set"] = allowed
    (whole,) = split(document, Limit(1_000_000))
    large, small = validations(whole)[0].results
    kept = large["expectation_config"]["kwargs"]["value_set"]
    assert len(kept) > 20_000
    assert kept == allowed[: len(kept)]
    assert (large["result"], small["result"]) == (
        failing("a", ["x"])["result"],
        failing("b", ["y"])["result"],
    )
    path = "kwargs.validation_result_suite.results[0].expectation_config.kwargs.value_set"
    assert declared(whole) == {(path, "cut to fit")}


def test_450_000_failing_rows_keep_their_verdict_and_counts():
    rows = list(range(450_000))
    document = checkpoint(suite(expectation(column="id")))
    validations(document)[0].results[0]["result"] = {
        "unexpected_count": 450_000,
        "partial_unexpected_list": rows[:20],
        "unexpected_list": rows,
        "unexpected_index_list": rows,
        "unexpected_index_query": f"df.filter(items={rows}, axis=0)",
    }
    fits = Limit(1_000_000)
    (whole,) = split(document, fits)
    assert fits(whole)
    (result,) = validations(whole)[0].results
    assert result["success"] is False
    assert result["result"]["unexpected_count"] == 450_000
    assert result["result"]["partial_unexpected_list"] == rows[:20]
    cuts = {path.rpartition(".")[2] for path, _ in declared(whole)}
    assert cuts == {"unexpected_list", "unexpected_index_list", "unexpected_index_query"}


@pytest.mark.parametrize(
    "huge",
    [
        {f"key{n}": n for n in range(20_000)},
        ["x" * 200_000],
        [["x"] * 50_000, ["y"] * 50_000],
        {f"a{n}": {f"b{m}": "x" * 200 for m in range(60)} for n in range(60)},
    ],
)
@pytest.mark.parametrize("shrink", [cut, split])
def test_any_shape_of_bulk_is_cut(huge, shrink):
    result = expectation(result={"observed_value": huge, "element_count": 7}, column="id")
    document, fits = checkpoint(suite(result)), Limit(20_000)
    chunks = shrink(document, fits) or [document]
    assert all(map(fits, chunks))
    assert validations(merged(chunks))[0].results[0]["result"]["element_count"] == 7
    assert {item["reason"] for item in chunks[0]["excluded"]} == {"cut to fit"}


def test_bulk_outside_the_expectations_is_cut_too():
    result = many(2)
    result["suite_parameters"] = {"ids": list(range(50_000))}
    document = checkpoint(result)
    document["payload"]["kwargs"]["action_context"]["data"] = [[{}, "x" * 100_000]]
    chunks = split(document, Limit(20_000))
    assert validations(merged(chunks))[0].results == many(2)["results"]
    assert {path.rpartition(".")[2] for path, _ in declared(chunks[0])} == {"ids", "data[0]"}


def test_the_hosts_declarations_ride_on_the_first_chunk_collapsed_if_need_be():
    document, fits = applied(Rules(send_samples=False), checkpoint(many(1000))), Limit(50_000)
    first, *rest = split(document, fits)
    assert all(map(fits, [first, *rest]))
    assert not any(chunk["excluded"] for chunk in rest)
    where = f"{validations(document)[0].path}.results[*].result"
    assert declared(first) == {
        (f"{where}.partial_unexpected_list", "sample redacted"),
        (f"{where}.partial_unexpected_counts", "sample redacted"),
    }
    assert "Zelda" not in json.dumps([first, *rest])


def test_each_chunk_is_judged_alone_as_the_whole_would_be():
    document = checkpoint(many(60, split={"region": "Zelda"}), dataset_name="crm.people")
    chunks = split(document, Limit(6000))
    toml = '[[rule]]\ndataset_name = "crm.*"\nasset = "orders"\nvalues = "count"'
    sent = merged([applied(policy_rules(toml), chunk) for chunk in chunks])
    assert "Zelda" not in json.dumps(sent)
    (validation,) = validations(sent)
    assert len(validation.results) == 60
    for index in range(60):
        path = f"{validation.path}.results[{index}].result.partial_unexpected_list"
        assert (path, "sample redacted") in declared(sent)
    other = policy_rules(toml.replace("orders", "people"))
    assert [applied(other, chunk) for chunk in chunks] == chunks


def test_a_chunk_knows_which_arguments_were_parameters():
    result = suite(*(expectation(column="a", min_value=f"v{n}") for n in range(60)))
    result["suite_parameters"] = {"first": "v59"}
    chunks = split(checkpoint(result), Limit(4000))
    sent = merged([applied(Rules(send_samples=False), chunk) for chunk in chunks])
    bounds = [e["expectation_config"]["kwargs"]["min_value"] for e in validations(sent)[0].results]
    assert bounds == [*(f"v{n}" for n in range(59)), {"redacted": True}]


def test_a_document_that_fingerprints_grew_is_cut_back():
    document = forwarded(suite(expectation(column="id", value_set=list(range(5000)))))
    fits = Limit(len(orjson.dumps(document)))
    column_rule("id", "fingerprint").apply(document)
    assert not fits(document)
    cut(document, fits)
    assert fits(document)
    assert {reason for _, reason in declared(document)} == {"values fingerprinted", "cut to fit"}


def test_declarations_are_widened_before_any_data_is_cut():
    document = applied(Rules(send_samples=False), checkpoint(many(500)))
    payload = json.loads(json.dumps(document["payload"]))
    cut(document, Limit(len(orjson.dumps(payload)) + 1000))
    assert document["payload"] == payload
    assert len(document["excluded"]) == 2


def test_verdicts_and_counts_are_the_last_to_go():
    document = checkpoint(many(500))
    cut(document, Limit(len(orjson.dumps(document)) * 0.7))
    results = validations(document)[0].results
    assert [(e["success"], e["result"]["unexpected_count"]) for e in results] == [(False, 1)] * 500
    assert results[7]["expectation_config"]["kwargs"] == {"column": "c7"}


@pytest.mark.parametrize("shrink", [cut, split])
def test_a_hopeless_limit_is_reported(shrink):
    with pytest.raises(CannotFit):
        shrink(checkpoint(many(3)), Limit(100))


def test_a_first_chunk_with_no_room_for_every_identity_fails_closed():
    suites = [many(1, asset="people", split={"region": f"Zelda{n}"}) for n in range(80)]
    document = checkpoint(many(1), *suites)
    path = f"{validations(document)[-1].path}.meta.batch_spec.batch_data"
    document["excluded"].append({"path": path, "reason": "bulk data"})
    first, *_ = split(document, Limit(6000))
    assert "Zelda79" in json.dumps(first)
    sent = applied(policy_rules('[[rule]]\nasset = "people"\nvalues = "count"'), first)
    assert "Zelda79" not in json.dumps(sent)


@pytest.mark.parametrize("piece", [None, 1])
def test_a_relay_with_a_lower_limit_splits_an_event_or_a_chunk_again(piece):
    document = checkpoint(many(600, split={"region": "Zelda"}))
    if piece is not None:
        document = split(document, Limit(100_000))[piece]
    rules, text = Rules(send_samples=False), orjson.dumps(document)
    pieces = rules.apply_and_split(text, 20_000)
    assert len(pieces) > 3
    assert max(map(len, pieces)) <= 20_000
    assert pieces == rules.apply_and_split(text, 20_000)
    whole = orjson.loads(rules.apply_json(text))
    assert [*whole] == ["payload", "excluded"]
    assert merged([*map(orjson.loads, pieces)])["payload"] == whole["payload"]
    assert len(rules.apply_and_cut(text, len(text) * 2 // 3)) <= len(text) * 2 // 3


def test_a_chunk_keeps_what_the_host_noted_and_where_its_rows_came_from():
    results = [expectation("mine", {"observed_value": 5}, max_value=7) for _ in range(60)]
    document = checkpoint(suite(*results, failing("c", ["Zelda"]), query="SELECT email c FROM t"))
    (validation,) = validations(document)
    note_expectation(document, validation.key, 59, "expect_table_row_count_to_be_between")
    rules = column_rule("email", "count")
    sent = merged([applied(rules, chunk) for chunk in split(document, Limit(4000))])
    *_, unknown, noted, derived = (result["result"] for result in validations(sent)[0].results)
    assert (unknown["observed_value"], noted["observed_value"]) == ({"redacted": True}, 5)
    assert derived["partial_unexpected_list"] == counted(1)


@pytest.mark.parametrize("limit", [4000, 100_000])
def test_an_unknown_dataset_name_matches_every_rule_that_restricts(limit):
    document = forwarded(many(60))
    note_unknown_dataset_name(document)
    rules = policy_rules('[[rule]]\ndataset_name = "crm.*"\nvalues = "count"')
    for chunk in map(orjson.dumps, split(document, Limit(limit))):
        assert b"Zelda" not in rules.apply_json(chunk)
        assert b"dataset_name" not in Rules().apply_json(chunk)
