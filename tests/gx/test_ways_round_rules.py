"""Ways by which a covered value could cross in a real GX result, and what must still arrive."""

import json
import re
from collections import namedtuple
from decimal import Decimal

import pandas as pd
import pytest

from convalesce_emit_gx.gx.documents import Naming, forwarded_document
from convalesce_rules import Rules
from tests.gx.project import VERSION
from tests.gx.rules_support import (
    GX1,
    Lab,
    expectation_results,
    get_expectation_impl,
    raised,
    type_of,
)
from tests.rules.documents import (
    WITHHELD,
    applied,
    column_rule,
    counted,
    is_fingerprint,
    policy_rules,
)

EMAILS = [f"ZQ{name}@example.com" for name in ("ann", "bob", "cyd")]
TABLE = pd.DataFrame(
    {
        "id": [10, 11, 12],
        "age": [2, 0, 1],
        "email": EMAILS,
        "state": "kept",
        "salary": [77310, 77320, 77350],
        "doc": [json.dumps({"email": email}) for email in EMAILS],
        "dob": pd.to_datetime(["1984-07-23", "1991-02-06", "1991-02-07"]),
    }
)
SAMPLES_OFF = Rules(send_samples=False)
WITH_ROWS = {"result_format": "COMPLETE", "include_unexpected_rows": True}
User = namedtuple("User", "email plan")
levels = pytest.mark.parametrize("level", ["count", "fingerprint", "shape"])


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(TABLE, tmp_path_factory.mktemp("ways"))


def failing(column):
    if column == "id":  # 0.x shows no rows for a check on nulls.
        return ("expect_column_values_to_be_between", {"column": column, "max_value": 0})
    return ("expect_column_values_to_be_null", {"column": column})


def covered(rules, document, marker="zq"):
    assert marker in json.dumps(applied(Rules(), document)).lower()
    sent = applied(rules, document)
    assert marker not in json.dumps(sent).lower()
    return sent


def test_no_fingerprint_can_be_matched_to_a_known_value(lab):
    checks = [
        failing("state"),
        ("expect_column_values_to_be_in_set", {"column": "age", "value_set": [*range(3, 20)]}),
        ("expect_column_values_to_be_between", {"column": "age", "min_value": 0, "max_value": 1}),
        ("expect_column_distinct_values_to_be_in_set", {"column": "age", "value_set": [1]}),
    ]
    document = lab.run(lab.asset("pandas"), checks, result_format="COMPLETE")
    sent = expectation_results(applied(column_rule("age", "fingerprint"), document))
    state, in_set, between, distinct = (
        next(result for result in sent if type_of(result) == name) for name, _ in checks
    )
    assert all(map(is_fingerprint, in_set["result"]["unexpected_list"]))
    assert state["result"]["unexpected_index_list"] == counted(3)
    assert between["expectation_config"]["kwargs"]["min_value"] == WITHHELD
    for hashed in (
        in_set["expectation_config"]["kwargs"]["value_set"],
        [item["value"] for item in in_set["result"]["partial_unexpected_counts"]],
        distinct["result"]["observed_value"] or [],
    ):
        assert hashed == sorted(hashed)


@pytest.mark.parametrize("checked", ["id", "user"])
def test_a_rule_covers_a_key_inside_a_cell(lab, checked):
    cells = [{"email": e, "more": [{"Email": e}], "plan": "kept"} for e in EMAILS]
    frame = pd.DataFrame({"id": TABLE["id"], "user": cells})
    document = lab.run(
        lab.asset("pandas"), [failing(checked)], frame=frame, result_format=WITH_ROWS
    )
    (result,) = expectation_results(covered(column_rule("email", "count"), document))
    kept = {"email": WITHHELD, "more": [{"Email": WITHHELD}], "plan": "kept"}
    assert json.dumps(kept) in json.dumps(result["result"])


@levels
def test_a_rule_covers_a_key_in_json_that_is_stored_as_text(lab, level):
    covered(column_rule("email", level), lab.run(lab.asset("sqlite"), [failing("doc")]))


@pytest.mark.parametrize(
    "name", ["email_x", "\ufeffemail", "\xef\xbb\xbfemail", "Email ", "email.1", "email (2)"]
)
def test_a_rule_covers_a_name_that_a_tool_changed(lab, name):
    frame = TABLE[["id", "email", "state"]].rename(columns={"email": name})
    checks = [failing(name), failing("id")]
    document = lab.run(lab.asset("pandas"), checks, frame=frame, result_format=WITH_ROWS)
    assert "kept" in json.dumps(covered(column_rule("email", "count"), document))


@levels
@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, state, lower(email) AS contact FROM people",
        "SELECT id, state, p.email contact FROM people p",
        "SELECT id, state, json_extract(doc, '$.email') AS contact FROM people",
        "SELECT id, state, e AS contact FROM (SELECT id, state, email AS e FROM people)",
    ],
)
def test_a_rule_covers_what_a_query_asset_derives_from_its_column(lab, query, level):
    asset = lab.sqlite.add_query_asset(lab.name("query"), query=query)
    document = lab.run(asset, [failing("contact"), failing("id")], result_format=WITH_ROWS)
    assert "kept" in json.dumps(covered(column_rule("email", level), document))
    # A relay cannot follow a query that the host kept home.
    covered(column_rule("email", level), applied(Rules(send_source=False), document))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT j.value FROM (SELECT * FROM {batch}) AS b, json_each(b.doc) AS j",
        "SELECT * FROM (SELECT state FROM {batch} UNION SELECT email FROM people)",
        "SELECT i, j FROM (WITH x(i, j) AS (SELECT id, email FROM {batch}) SELECT * FROM x)",
        "SELECT max(email) FROM {batch}",
    ],
)
def test_a_rule_covers_what_a_rows_query_may_derive_from_its_column(lab, query):
    check = ("unexpected_rows_expectation", {"unexpected_rows_query": query})
    document = lab.run(lab.asset("sqlite"), [check], result_format="COMPLETE")
    covered(column_rule("email", "count"), document)


def test_a_rule_for_an_asset_covers_its_table_however_it_is_read(lab):
    rules = policy_rules('[[rule]]\nasset = "people"\nvalues = "count"')
    pd.DataFrame({"id": [10], "item": ["lamp"]}).to_sql("orders", lab.url, index=False)
    join = "SELECT o.id, email FROM orders o JOIN main.people p ON o.id = p.id"
    assets = [
        lab.sqlite.add_table_asset("staff", table_name="people"),
        lab.sqlite.add_table_asset("main.people", table_name="people", schema_name="main"),
        lab.sqlite.add_query_asset("picked", query='SELECT * FROM main."People"'),
        lab.sqlite.add_query_asset("joined", query=join),
        lab.pandas.add_sql_query_asset("read", sql=join, con=lab.url),
        lab.pandas.add_sql_table_asset("whole", table_name="people", con=lab.url),
    ]
    for asset in assets:
        covered(rules, lab.run(asset, [failing("email")]))
    orders = lab.sqlite.add_table_asset("orders", table_name="orders")
    rows = {"unexpected_rows_query": join.replace("orders", "(SELECT * FROM {batch})")}
    checks = [failing("item"), ("unexpected_rows_expectation", rows)]
    assert "lamp" in json.dumps(covered(rules, lab.run(orders, checks, result_format="COMPLETE")))


@levels
def test_a_rule_for_a_date_covers_the_day_of_its_batch(lab, level):
    day = {"year": 1984, "month": 7, "day": 23}
    document = lab.run_split(
        lab.asset("sqlite"), [failing("id")], "year_and_month_and_day", "dob", **day
    )
    sent = json.dumps(applied(column_rule("dob", level), document))
    assert "year_1984" in json.dumps(applied(column_rule("email", level), document))
    assert "year_1984" not in sent
    assert ": 1984" not in sent


def test_a_rule_covers_a_pattern_that_a_parameter_filled(lab):
    filled = {"column": "email", "regex": {"$PARAMETER": "who"}}
    checks = [
        ("expect_column_values_to_match_regex", filled),
        ("expect_column_values_to_not_match_regex", {"column": "state", "regex": "written"}),
    ]
    document = lab.run(lab.asset("pandas"), checks, parameters={"who": "ZQann"})
    assert "written" in json.dumps(covered(column_rule("email", "count"), document))


@pytest.mark.parametrize("statistic", ["mean", "sum"])
def test_a_rule_covers_a_mean_or_a_sum(lab, statistic):
    rules, name = column_rule("salary", "count"), f"expect_column_{statistic}_to_be_between"
    total = (name, {"column": "salary", "min_value": 0})
    nulls = ("expect_column_values_to_not_be_null", {"column": "salary"})
    one = {"row_condition": "id == 10", "condition_parser": "pandas"}
    mostly_null = TABLE.assign(salary=[77310, None, None])
    for checks, frame in (
        ([total], TABLE[:1]),
        ([total, nulls], TABLE[:1]),
        ([total, nulls], mostly_null),
        ([total, failing("id")], mostly_null),
        ([(name, {**total[1], **one}), nulls], TABLE),
    ):
        covered(rules, lab.run(lab.asset("pandas"), checks, frame=frame), marker=": 77310")
    zeros = lab.run(lab.asset("pandas"), [total, nulls], frame=TABLE.assign(salary=[187345, 0, 0]))
    covered(rules, zeros, marker=": 187345" if statistic == "sum" else ": 62448.3")


@pytest.mark.parametrize("rules", [SAMPLES_OFF, column_rule("*", "fingerprint")])
def test_a_first_row_that_was_taken_for_the_header_is_withheld(lab, tmp_path, rules):
    names = ["id", "email", "state"]
    checks = [
        ("expect_table_columns_to_match_ordered_list", {"column_list": names}),
        ("expect_table_columns_to_match_set", {"column_set": names}),
        failing("email"),
    ]
    TABLE[names].to_csv(tmp_path / "bare.csv", header=False, index=False)
    covered(
        rules, lab.run(lab.pandas.add_csv_asset(lab.name("csv"), tmp_path / "bare.csv"), checks)
    )
    TABLE[[*names, "salary"]].to_csv(tmp_path / "drifted.csv", index=False)
    drifted = lab.run(
        lab.pandas.add_csv_asset(lab.name("csv"), tmp_path / "drifted.csv"), checks[:2]
    )
    assert applied(rules, drifted) == drifted


@pytest.mark.skipif(VERSION < (1, 3), reason="Batch.validate takes no parameters")
def test_a_forwarded_result_whose_suite_is_gone_fails_closed(lab):
    import great_expectations as gx

    kind = get_expectation_impl("expect_column_max_to_be_between")
    suite = gx.ExpectationSuite("unsaved", [kind(column="id", max_value={"$PARAMETER": "n + 1"})])
    definition = lab.asset("pandas").add_batch_definition_whole_dataframe("all")
    batch = definition.get_batch({"dataframe": TABLE})
    result = batch.validate(suite, expectation_parameters={"n": 884200})
    covered(SAMPLES_OFF, forwarded_document(result, None, Naming()), marker="88420")


def test_a_cell_that_looks_like_a_marker_is_fingerprinted(lab):
    frame = pd.DataFrame({"id": [1], "state": [{"redacted": True, "count": 884217}]})
    checks = [failing("state"), failing("id")]
    document = lab.run(lab.asset("pandas"), checks, frame=frame, result_format=WITH_ROWS)
    sent = covered(column_rule("state", "fingerprint"), document, marker=": 884217")
    state, other = (result["result"] for result in expectation_results(sent))
    assert is_fingerprint(state["unexpected_list"][0])
    assert other["unexpected_rows"][0]["state"] == state["unexpected_list"][0]


def test_a_subclass_of_a_built_in_is_judged_as_that_built_in(lab):
    class ExpectTableToBeLong(get_expectation_impl("expect_table_row_count_to_be_between")):
        if GX1:
            min_value: int = 100
        else:
            default_kwarg_values = {"min_value": 100}

    document = lab.run(lab.asset("pandas"), [("expect_table_to_be_long", {"max_value": 500})])
    (result,) = expectation_results(applied(column_rule("email", "count"), document))
    assert result["result"]["observed_value"] == 3


@pytest.mark.skipif(not GX1, reason="only 1.x leaves a class's defaults out of its results")
def test_a_column_that_a_class_supplies_is_judged_as_that_column(lab):
    class ExpectStateToBeNull(get_expectation_impl("expect_column_values_to_be_null")):
        column: str = "state"

    document = lab.run(lab.asset("pandas"), [("expect_state_to_be_null", {})])
    assert "kept" in json.dumps(applied(column_rule("email", "count"), document))
    covered(column_rule("state", "count"), document, marker="kept")


@pytest.mark.parametrize("number", [2**70, Decimal("12345678901234567890.123456789")])
def test_with_samples_off_a_statistic_that_travels_as_text_stays(lab, number):
    frame = pd.DataFrame({"big": [number], "digits": [str(number)]})
    checks = [("expect_column_max_to_be_between", {"column": name}) for name in frame]
    document = lab.run(lab.asset("pandas"), checks, frame=frame)
    assert not any(map(raised, expectation_results(document)))
    big, digits = (
        e["result"]["observed_value"] for e in expectation_results(applied(SAMPLES_OFF, document))
    )
    assert float(big) == float(number)
    assert digits == WITHHELD


@pytest.mark.parametrize("folder", ["region=ZQnorth", "ZQnorth"])
def test_a_rule_covers_its_value_in_a_files_path(lab, tmp_path, folder):
    (tmp_path / folder).mkdir()
    TABLE[["id"]].to_csv(tmp_path / folder / "part.csv", index=False)
    source = lab.sources.add_pandas_filesystem(lab.name("files"), base_directory=tmp_path)
    pattern = r".*/part\.csv" if "=" in folder else r"(?P<region>\w+)/part\.csv"
    if GX1:
        from great_expectations.core.partitioners import FileNamePartitionerPath

        split = FileNamePartitionerPath(regex=re.compile(pattern))
        document = lab.run(source.add_csv_asset("parts"), [failing("id")], split=split)
    else:
        document = lab.run(source.add_csv_asset("parts", batching_regex=pattern), [failing("id")])
    sent = covered(column_rule("region", "count"), document)
    assert "***/part.csv" in json.dumps(sent)
    assert applied(column_rule("region", "count"), sent) == sent
    assert "ZQnorth/part.csv" in json.dumps(applied(column_rule("email", "count"), document))


def test_a_cell_that_looks_like_a_marker_loses_its_number_under_a_count_rule(lab):
    frame = pd.DataFrame({"id": [1], "state": [{"redacted": True, "count": 884217}]})
    document = lab.run(lab.asset("pandas"), [failing("id")], frame=frame, result_format=WITH_ROWS)
    covered(column_rule("state", "count"), document, marker=": 884217")


def test_a_serial_id_is_no_key_to_the_fingerprints(lab):
    frame = pd.DataFrame({"id": range(1, 21), "age": range(20, 0, -1)})
    too_old = ("expect_column_values_to_be_between", {"column": "age", "max_value": 0})
    form = {**WITH_ROWS, "unexpected_index_column_names": ["id"]}
    document = lab.run(lab.asset("pandas"), [too_old], frame=frame, result_format=form)
    (result,) = expectation_results(applied(column_rule("*", "fingerprint"), document))
    for row in (*result["result"]["unexpected_index_list"], *result["result"]["unexpected_rows"]):
        assert row["id"] == WITHHELD
        assert is_fingerprint(row["age"])


@pytest.mark.parametrize(
    "cell",
    [
        [("email", EMAILS[0]), ("plan", "kept")],
        [{"key": "email", "value": EMAILS[0]}, "kept"],
        User(EMAILS[0], "kept"),
    ],
)
def test_a_rule_covers_a_key_that_is_spelt_in_a_list_or_a_tuple(lab, cell):
    frame = pd.DataFrame({"id": [1], "user": [cell]})
    checks = [failing("id"), failing("user")]
    document = lab.run(lab.asset("pandas"), checks, frame=frame, result_format=WITH_ROWS)
    assert "kept" in json.dumps(covered(column_rule("email", "count"), document))
