"""Every expectation that the installed GX ships, over a table in which every cell is a marker."""

import inspect
import json
import re

import great_expectations.expectations.core as core
import pandas as pd
import pytest
from great_expectations.expectations.registry import list_registered_expectation_implementations

from convalesce_rules import Rules
from tests.gx.rules_support import (
    GX1,
    Lab,
    expectation_results,
    get_expectation_impl,
    raised,
    type_of,
)
from tests.rules.documents import applied, column_rule, declared

NUMBERS = [7731009, 7731002, 7731057, 7731057, 7731410, 7739983, 7731166]
TABLE = pd.DataFrame(
    {
        "pii_key": [f"ZQkey{n}" for n in range(7)],
        "pii_text": ["ZQb", "ZQa", "ZQc", "ZQc", "ZQe", None, "ZQd"],
        "pii_text2": ["ZQb", "ZQz", "ZQy", "ZQx", "ZQe", "ZQw", "ZQv"],
        "pii_number": NUMBERS,
        "pii_number2": [NUMBERS[0], *NUMBERS[:0:-1]],
    }
)
TEXT_MARKER = "ZQ"
NUMBER_MARKER = rf"\b(?:{'|'.join(map(str, NUMBERS))})\b"
# What a person wrote, which only a rule for the column takes out.
WRITTEN_MARKER = r"WRITTEN|\b8842\d{3}\b"

FORMATS = {
    "BOOLEAN_ONLY": "BOOLEAN_ONLY",
    "BASIC": "BASIC",
    "SUMMARY": "SUMMARY",
    "COMPLETE": "COMPLETE",
    "with rows": {
        "result_format": "COMPLETE",
        "include_unexpected_rows": True,
        "unexpected_index_column_names": ["pii_key"],
    },
}
ROW_STATISTICS = re.compile("_(min|max|median|quantile_values)_to_be_between|kl_divergence")
POLICIES = {level: column_rule("pii_*", level) for level in ("count", "fingerprint")}
COUNTS = ("_count", "_percent", "_percent_total", "_percent_nonmissing")
SAMPLES_OFF = Rules(send_samples=False)


def arguments_for(name, column):
    one, other = ("WRITTEN1", "WRITTEN2") if column == "pii_text" else (8842001, 8842002)
    counting = re.search("length|kl_|table_|unique_value|proportion|mean|stdev|sum_to_be", name)
    low, high = (0, 1) if counting else (8842001, 8842002)
    if column == "pii_text" and re.search("_(min|max|sum)_to_be", name):
        low = high = None  # GX takes no text for a bound, and cannot compare a number with one.
    return {
        **dict.fromkeys(["column", "column_A"], column),
        **dict.fromkeys(["column_list", "column_set"], (f"{column}2", column)),
        **dict.fromkeys(["regex", "like_pattern"], "Z" if "not" in name else "none"),
        **dict.fromkeys(["regex_list", "like_pattern_list"], ("Z" if "not" in name else "none",)),
        "column_B": f"{column}2",
        "value_set": [one],
        "value_pairs_set": [(one, other)],
        "min_value": low,
        "max_value": high,
        "value": 1,
        "sum_total": 8842003,
        "type_": "INTEGER" if column == "pii_text" else "TEXT",
        "type_list": ["BOOLEAN"],
        "threshold": 0.1,
        "double_sided": True,
        "partition_object": {"values": [one], "weights": [1.0]} if column == "pii_text" else None,
        "quantile_ranges": {"quantiles": [0.5], "value_ranges": [[8842001, 8842002]]},
        "json_schema": {"type": "object"},
        "strftime_format": "%Y",
        "other_table_name": "people",
        "unexpected_rows_query": "SELECT * FROM {batch}",
        "base_query": f"SELECT {column} FROM {{batch}}",
        "comparison_query": f"SELECT {column}2 AS {column} FROM people",
        "comparison_data_source_name": "warehouse",
    }


def built_in():
    for name in list_registered_expectation_implementations():
        kind = get_expectation_impl(name)
        if kind.__module__.startswith(core.__name__) and not inspect.isabstract(kind):
            yield name, kind


def checks():
    for name, kind in built_in():
        takes = kind.__fields__ if GX1 else {*kind.args_keys, *kind.success_keys}
        columns = {"column", "column_A", "column_list"}.intersection(takes)
        suitable = ["pii_text", "pii_number"]
        if not columns or re.search("regex|like_pattern|json|dateutil|strftime|lengths", name):
            suitable.remove("pii_number")
        elif re.search("mean|stdev|z_scores|creasing|values_to_be_between|multicolumn_sum", name):
            suitable.remove("pii_text")
        for column in suitable:
            given = arguments_for(name, column).items()
            yield name, {k: list(v) if type(v) is tuple else v for k, v in given if k in takes}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(TABLE, tmp_path_factory.mktemp("builtin"))


@pytest.fixture(
    scope="module",
    params=[(engine, form) for engine in ("pandas", "sqlite") for form in FORMATS],
    ids=" ".join,
)
def document(request, lab):
    engine, form = request.param
    return lab.run(lab.asset(engine), list(checks()), result_format=FORMATS[form])


def numbers_of(result):
    return {k: v for k, v in result["result"].items() if k.endswith(COUNTS)}, result["success"]


def without_value_sets(result):
    sets = dict.fromkeys(["value_set", "value_pairs_set", "partition_object"])
    config = result["expectation_config"]
    return {**config, "kwargs": {**config["kwargs"], **sets}}


def test_every_built_in_runs_and_by_default_crosses_unchanged(document):
    assert {type_of(result) for result in expectation_results(document)} == {
        name for name, _ in built_in()
    }
    assert (
        len({type_of(result) for result in expectation_results(document) if not raised(result)})
        >= 40
    )
    assert applied(Rules(), document) == document


@pytest.mark.parametrize("engine", ["pandas", "sqlite"])
def test_the_search_finds_markers_when_nothing_is_withheld(lab, engine):
    chosen = [check for check in checks() if check[0] == "expect_column_values_to_be_in_set"]
    text = json.dumps(applied(Rules(), lab.run(lab.asset(engine), chosen)))
    for marker in (TEXT_MARKER, NUMBER_MARKER, WRITTEN_MARKER):
        assert re.search(marker, text)


def test_every_field_is_classified(document):
    for rules in (SAMPLES_OFF, *POLICIES.values()):
        withheld = declared(applied(rules, document))
        assert [path for path, reason in withheld if reason.startswith("unclassified")] == []


def test_with_samples_off_only_counts_statistics_and_written_arguments_cross(document):
    sent = applied(SAMPLES_OFF, document)
    assert not re.search(f"{TEXT_MARKER}|WRITTEN", json.dumps(sent))
    for before, after in zip(expectation_results(document), expectation_results(sent)):
        assert numbers_of(after) == numbers_of(before)
        assert without_value_sets(after) == without_value_sets(before)
        observed = before["result"].get("observed_value")
        if TEXT_MARKER not in json.dumps(observed) and "_set" not in type_of(before):
            assert after["result"].get("observed_value") == observed
        if not ROW_STATISTICS.search(type_of(before)):
            assert not re.search(NUMBER_MARKER, json.dumps(after)), type_of(before)
    assert applied(SAMPLES_OFF, sent) == sent


@pytest.mark.parametrize("level", POLICIES)
def test_under_a_rule_no_value_crosses_but_counts_and_aggregates_do(document, level):
    sent = applied(POLICIES[level], document)
    assert not re.findall(f"{TEXT_MARKER}|{NUMBER_MARKER}|{WRITTEN_MARKER}", json.dumps(sent))
    for before, after in zip(expectation_results(document), expectation_results(sent)):
        assert numbers_of(after) == numbers_of(before)
        observed = before["result"].get("observed_value")
        aggregate = re.search("stdev|count|proportion|kl_|table_|type", type_of(before))
        if aggregate and TEXT_MARKER not in json.dumps(observed):
            assert after["result"].get("observed_value") == observed


@pytest.mark.parametrize(
    ("column", "own_values"), [("pii_text", "ZQ[acd]"), ("pii_text2", "ZQ[v-z]")]
)
def test_a_rule_for_one_column_follows_it_into_pairs_records_and_rows(document, column, own_values):
    for level in POLICIES:
        sent = applied(column_rule(column, level), document)
        assert not re.findall(own_values, json.dumps(sent))
        for before, after in zip(expectation_results(document), expectation_results(sent)):
            if before["expectation_config"]["kwargs"].get("column") == "pii_number":
                assert after["result"].get("unexpected_list") == before["result"].get(
                    "unexpected_list"
                )


def test_by_default_no_built_in_shows_a_value_of_a_column_named_as_a_credential(document):
    renamed = json.loads(re.sub(r"\bpii_(text|number|key)", r"\1_password", json.dumps(document)))
    sent = applied(Rules(), renamed)
    assert not re.findall(f"{TEXT_MARKER}|{NUMBER_MARKER}|{WRITTEN_MARKER}", json.dumps(sent))
    assert [*map(numbers_of, expectation_results(sent))] == [
        *map(numbers_of, expectation_results(renamed))
    ]
