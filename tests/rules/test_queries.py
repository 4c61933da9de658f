import json
from unittest.mock import patch

import pytest

from convalesce_rules import Rules, validations
from convalesce_rules.detectors import Detectors
from tests.rules.documents import (
    applied,
    checkpoint,
    declared,
    errored,
    expectation,
    failing,
    forwarded,
    judged,
    suite,
)

SOURCE_OFF = Rules(send_source=False)
SPEC = "kwargs.validation_result_suite.meta.batch_spec"


def everywhere(query):
    rendered = expectation(unexpected_rows_query=query)
    rendered["rendered_content"] = [{"value": {"params": {"query": {"value": query}}}}]
    parameterised = suite(failing("id", [1]))
    parameterised["suite_parameters"] = {"sql": query}
    return [
        suite(failing("id", [1]), query=query),
        suite(failing("id", [1]), reader_options={"sql": query}),
        suite(expectation(result={"unexpected_index_query": f"SELECT id FROM ({query})"})),
        suite(expectation(unexpected_rows_query=query)),
        suite(expectation(base_query=query, comparison_query=query)),
        suite(expectation(template_dict={"user_query": query})),
        suite(expectation(meta={"notes": {"content": [f"Checked with `{query}`"]}})),
        suite(errored(f"(sqlite3.OperationalError) no such table\n[SQL: {query}]")),
        suite(errored("failed", f"Traceback:\nLINE 1: ...{query[20:]}")),
        suite(rendered),
        parameterised,
    ]


@pytest.mark.parametrize("result", everywhere("select id, total from hidden_table"))
def test_with_source_off_no_query_crosses(result):
    assert "hidden_table" in json.dumps(applied(Rules(), checkpoint(result)))
    document = applied(SOURCE_OFF, checkpoint(result))
    assert "hidden_table" not in json.dumps(document)
    assert {reason for _, reason in declared(document)} == {"query not sent"}


@pytest.mark.parametrize("result", everywhere("select id, total from f(password = 'hunter22')"))
def test_a_credential_is_masked_wherever_the_query_crosses(result):
    document = applied(Rules(), checkpoint(result))
    assert "hunter22" not in json.dumps(document)
    assert "password = '***')" in json.dumps(document)
    assert {reason for _, reason in declared(document)} == {"credential masked"}


def test_source_off_leaves_values_and_errors_that_hold_no_query():
    index = expectation(result={"unexpected_index_query": "df.filter(items=[3], axis=0)"})
    results = [failing("note", ["select one from these"]), errored("no column 'zz'"), index]
    document = checkpoint(suite(*results))
    assert applied(SOURCE_OFF, document) == document


def test_a_metric_id_cannot_carry_the_query():
    result = errored("failed")
    result["exception_info"] = {
        "('query.table', (), 'query=CALL hidden()')": result["exception_info"]
    }
    assert list(judged(SOURCE_OFF, result)["exception_info"]) == ["query.table"]


@pytest.mark.parametrize(("length", "is_cut"), [(20_000, False), (20_001, True)])
def test_a_long_query_is_cut_and_flagged(length, is_cut):
    query = "SELECT 1 FROM t".ljust(length, "é")
    document = applied(Rules(), forwarded(suite(failing("id", [1]), query=query)))
    spec = validations(document)[0].body["meta"]["batch_spec"]
    assert spec["query"] == query[:20_000]
    assert spec.get("query_truncated", False) is is_cut
    assert declared(document) == ({(f"{SPEC}.query", "query cut")} if is_cut else set())


@pytest.mark.parametrize("room", range(14, 24))
def test_a_query_is_masked_before_it_is_cut(room):
    query = "SELECT 1 FROM t".ljust(20_000 - room) + "password = 'hunter22-and-more'" + " " * 50
    once = applied(Rules(), forwarded(suite(failing("id", [1]), query=query)))
    assert "'hu" not in json.dumps(once)
    assert applied(Rules(), once) == once


@pytest.mark.parametrize("start", [19_990, 29_990])
def test_only_the_start_of_a_huge_query_is_scanned_and_no_credential_is_split(start):
    query = "SELECT 1 FROM t WHERE".ljust(start - 11) + "password = 'hunter22-and-more'"
    query += " OR password = 'hunter22'" * 22_000
    with patch.object(Detectors, "find", autospec=True, side_effect=Detectors.find) as find:
        once = applied(Rules(), forwarded(suite(failing("id", [1]), query=query)))
    assert max(len(call.args[1]) for call in find.call_args_list) <= 30_000
    assert "'hu" not in json.dumps(once)
    assert 19_980 < len(validations(once)[0].batch_spec["query"]) <= 20_000
    assert applied(Rules(), once) == once


def test_a_credential_longer_than_what_is_scanned_is_still_masked():
    query = f"SELECT 1 FROM t WHERE password = '{'hunter22' * 8000}' AND id > 3"
    document = applied(Rules(), forwarded(suite(failing("id", [1]), query=query)))
    assert "hunter22" not in json.dumps(document)
    assert validations(document)[0].batch_spec["query"].startswith("SELECT 1 FROM t WHERE pass")


def test_every_copy_of_a_huge_query_is_cut():
    query = "SELECT 1 FROM t WHERE 1" + " OR a = crypt('hunter22')" * 22_000
    index = expectation(result={"unexpected_index_query": query})
    results = [index, expectation(unexpected_rows_query=query), errored(f"[SQL: {query}]")]
    once = applied(Rules(), forwarded(suite(*results, query=query)))
    assert "hunter22" not in json.dumps(once)
    assert len(json.dumps(once)) < 4 * 21_000
    assert [reason for _, reason in declared(once)].count("query cut") == 4
