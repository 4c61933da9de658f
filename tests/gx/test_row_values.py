"""Row values and queries in real GX results, with and without the switch that withholds them."""

import json

import pandas as pd
import pytest

from convalesce_emit_gx.gx.documents import Naming, forwarded_document
from convalesce_rules import Rules, validations
from tests.gx.rules_support import GX1, Lab, expectation_results, get_expectation_impl, raised
from tests.rules.documents import WITHHELD, applied, column_rule, counted, declared

TABLE = pd.DataFrame(
    {
        "id": [1, 2, 3],
        "name": ["ZQann", "ZQbob", "ZQcyd"],
        "region": ["ZQnorth", "ZQsouth", "ZQsouth"],
        "joined": pd.to_datetime(["2024-01-05", "2024-02-06", "2024-02-07"]),
        **{name: ["token=abc"] * 3 for name in ("log", "manager", "stream", "filters", "lock")},
    }
)
SAMPLES_OFF = Rules(send_samples=False)
SOURCE_OFF = Rules(send_source=False)
WITHHOLDING = [SAMPLES_OFF, column_rule("*", "count"), column_rule("*", "fingerprint")]
HAS_ID = ("expect_column_to_exist", {"column": "id"})
LOW_IDS = ("expect_column_values_to_be_between", {"column": "id", "max_value": 1})
WITH_ROWS = {
    "result_format": "COMPLETE",
    "include_unexpected_rows": True,
    "unexpected_index_column_names": ["id"],
}
engines = pytest.mark.parametrize("engine", ["pandas", "sqlite"])
only_0x = pytest.mark.skipif(GX1, reason="GX 1.x has no such feature")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(TABLE, tmp_path_factory.mktemp("rows"))


def withheld(document, marker="ZQ"):
    """The document with samples off, once the marker is shown to cross by default only."""
    assert marker in json.dumps(applied(Rules(), document))
    for rules in WITHHOLDING:
        sent = applied(rules, document)
        assert marker not in json.dumps(sent)
        assert sent["excluded"]
        assert [e["success"] for e in expectation_results(sent)] == [
            e["success"] for e in expectation_results(document)
        ]
    return applied(SAMPLES_OFF, document)


def needs(name):
    try:
        get_expectation_impl(name)
    except Exception:
        pytest.skip(f"this GX has no {name}")


@pytest.mark.parametrize("statistic", ["min", "sum"])
def test_a_statistic_of_text_is_withheld(lab, statistic):
    check = (f"expect_column_{statistic}_to_be_between", {"column": "name"})
    (result,) = expectation_results(withheld(lab.run(lab.asset("pandas"), [check])))
    assert result["result"]["observed_value"] == WITHHELD


@engines
def test_kl_divergence_keeps_weights_but_not_categories(lab, engine):
    expected = {"values": ["north"], "weights": [1.0]}
    arguments = {"column": "region", "partition_object": expected, "threshold": 0.1}
    document = lab.run(
        lab.asset(engine), [("expect_column_kl_divergence_to_be_less_than", arguments)]
    )
    (before,), (after,) = expectation_results(document), expectation_results(withheld(document))
    for name, partition in before["result"]["details"].items():
        assert after["result"]["details"][name] == {**partition, "values": counted(3)}
    kept = {**expected, "values": counted(1)}
    assert after["expectation_config"]["kwargs"]["partition_object"] == kept


def test_rows_missing_from_a_comparison_are_counted(lab):
    needs("expect_query_results_to_match_comparison")
    arguments = {
        "base_query": "SELECT name FROM {batch} WHERE id = 1",
        "comparison_query": "SELECT name FROM people",
        "comparison_data_source_name": "warehouse",
    }
    check = ("expect_query_results_to_match_comparison", arguments)
    document = lab.run(lab.asset("sqlite"), [check], result_format="COMPLETE")
    (result,) = expectation_results(withheld(document))
    assert result["result"]["details"]["missing_rows"] == counted(2)
    assert "SELECT" not in json.dumps(expectation_results(applied(SOURCE_OFF, document)))


def test_rendered_content_is_withheld(lab):
    result, batch = lab.validate_one("expect_column_min_to_be_between", column="name")
    result.render()
    document = forwarded_document(result, batch, Naming())
    assert "ZQ" in json.dumps(expectation_results(document)[0]["rendered_content"])
    assert expectation_results(withheld(document))[0]["rendered_content"]["redacted"] is True


def test_an_exception_that_quotes_a_value_keeps_its_type(lab):
    median = {"quantiles": [0.5], "value_ranges": [[0, 1]]}
    check = (
        "expect_column_quantile_values_to_be_between",
        {"column": "name", "quantile_ranges": median},
    )
    (result,) = expectation_results(withheld(lab.run(lab.asset("sqlite"), [check])))
    assert raised(result)
    assert '"exception_type": "ValueError"' in json.dumps(result)


def split_by(lab, kind, batch, **columns):
    asset = lab.asset("sqlite")
    if not GX1:
        getattr(asset, f"add_splitter_{kind}")(**columns)
        return lambda values: lab.run(asset, [HAS_ID], batch=dict(zip(batch, values)))
    from great_expectations.core import partitioners

    split = {
        "column_value": partitioners.PartitionerColumnValue,
        "multi_column_values": partitioners.PartitionerMultiColumnValue,
        "year_and_month": partitioners.ColumnPartitionerMonthly,
    }[kind](**columns)
    return lambda values: lab.run(asset, [HAS_ID], batch=dict(zip(batch, values)), split=split)


@pytest.mark.parametrize(
    ("kind", "columns"),
    [
        ("column_value", {"column_name": "region"}),
        ("multi_column_values", {"column_names": ["region"]}),
    ],
)
def test_batches_split_by_value_lose_the_value_and_stay_distinguishable(lab, kind, columns):
    run = split_by(lab, kind, ["region"], **columns)
    sent = [withheld(run([region])) for region in ("ZQnorth", "ZQsouth", "ZQnorth")]
    north, south, north_again = (
        expectation_results(document)[0]["expectation_config"]["kwargs"]["batch_id"]
        for document in sent
    )
    assert north == north_again != south
    kwargs = sent[0]["payload"]["kwargs"]
    if GX1:
        assert validations(sent[0])[0].key.endswith(f"/{north}")
    else:
        assert kwargs["validation_result_suite_identifier"]["batch_identifier"] == north
    assert not any(reason.startswith("unclassified") for _, reason in declared(sent[0]))


@pytest.mark.parametrize("rules", WITHHOLDING)
def test_year_and_month_stay(lab, rules):
    document = split_by(lab, "year_and_month", ["year", "month"], column_name="joined")([2024, 2])
    assert "year_2024" in json.dumps(document)
    assert applied(rules, document) == document


def test_a_monthly_file_keeps_its_name_and_month(lab, tmp_path):
    TABLE.to_csv(tmp_path / "eu_2024-02.csv", index=False)
    source = lab.sources.add_pandas_filesystem(lab.name("files"), base_directory=tmp_path)
    pattern = r"eu_(?P<year>\d{4})-(?P<month>\d{2})\.csv"
    if GX1:
        asset = source.add_csv_asset("monthly")
        split = asset.add_batch_definition_monthly("months", regex=pattern).partitioner
        document = lab.run(asset, [HAS_ID], split=split)
    else:
        document = lab.run(source.add_csv_asset("monthly", batching_regex=pattern), [HAS_ID])
    assert applied(SAMPLES_OFF, document) == document


def test_parameters_are_withheld_and_written_arguments_stay(lab):
    checks = [
        ("expect_column_values_to_be_in_set", {"column": "id", "value_set": {"$PARAMETER": "ids"}}),
        (
            "expect_column_max_to_be_between",
            {"column": "id", "min_value": 1, "max_value": {"$PARAMETER": "last + 1"}},
        ),
    ]
    document = lab.run(lab.asset("pandas"), checks, parameters={"ids": [77310], "last": 77310})
    sent = withheld(document, marker="7731")
    in_set, maximum = (
        result["expectation_config"]["kwargs"] for result in expectation_results(sent)
    )
    assert in_set["value_set"] == counted(1)
    assert (maximum["min_value"], maximum["max_value"]) == (1, WITHHELD)


@only_0x
def test_a_value_set_drawn_by_auto_is_withheld_and_numeric_bounds_stay(lab):
    request = lab.asset("pandas").build_batch_request(dataframe=TABLE)
    validator = lab.context.get_validator(batch_request=request)
    validator.expect_column_values_to_be_in_set("name", auto=True)
    validator.expect_column_max_to_be_between("id", auto=True)
    drawn = validator.get_expectation_suite(discard_failed_expectations=False).expectations
    in_set, maximum = expectation_results(withheld(lab.run_request(request, drawn)))
    assert in_set["expectation_config"]["kwargs"]["value_set"] == counted(3)
    assert maximum["expectation_config"]["kwargs"]["max_value"] == 3


@only_0x
def test_what_a_data_assistant_drew_is_withheld(lab):
    request = lab.asset("pandas").build_batch_request(dataframe=TABLE[["region", "joined"]])
    drawn = lab.context.assistants.onboarding.run(batch_request=request).expectation_configurations
    document = lab.run_request(request, drawn)
    withheld(document)
    withheld(document, marker="2024-0")


@only_0x
def test_a_block_config_batch_hides_its_identifiers_and_their_hash(lab):
    from great_expectations.core.batch import RuntimeBatchRequest

    lab.context.add_datasource(
        "block",
        class_name="Datasource",
        execution_engine={"class_name": "SqlAlchemyExecutionEngine", "connection_string": lab.url},
        data_connectors={
            "now": {"class_name": "RuntimeDataConnector", "batch_identifiers": ["who"]}
        },
    )
    request = RuntimeBatchRequest(
        "block", "now", "people", {"query": "SELECT id FROM people AS hidden"}, {"who": "ZQann"}
    )
    document = lab.run_request(request, [LOW_IDS], result_format=WITH_ROWS)
    hashed = expectation_results(document)[0]["expectation_config"]["kwargs"]["batch_id"]
    sent = withheld(document)
    assert hashed not in json.dumps(sent)
    assert not any(reason.startswith("unclassified") for _, reason in declared(sent))
    assert "hidden" not in json.dumps(applied(SOURCE_OFF, document))


def test_a_custom_expectations_unknown_fields_are_withheld(lab):
    class ExpectColumnMaxToBeFamous(get_expectation_impl("expect_column_max_to_be_between")):
        def _validate(self, metrics, **_):
            name = metrics["column.max"]
            result = {"best_known": name, "element_count": 3, "details": {name: 1}}
            return {"success": False, "result": result}

    document = lab.run(
        lab.asset("pandas"), [("expect_column_max_to_be_famous", {"column": "name"})]
    )
    (expectation_result,) = expectation_results(withheld(document))
    assert expectation_result["result"] == {
        "best_known": WITHHELD,
        "element_count": 3,
        "details": {},
    }


def test_with_source_off_a_query_asset_leaves_no_trace_of_its_query(lab):
    asset = lab.sqlite.add_query_asset("picked", query="SELECT * FROM people AS hidden")
    document = lab.run(asset, [LOW_IDS], result_format=WITH_ROWS)
    assert "hidden" in json.dumps(document)
    sent = applied(SOURCE_OFF, document)
    assert "hidden" not in json.dumps(sent)
    assert {reason for _, reason in declared(sent)} == {"query not sent"}
    assert "ZQbob" in json.dumps(sent)


def test_with_source_off_a_sql_error_keeps_its_type_but_not_its_query(lab):
    asset = lab.sqlite.add_query_asset("failing", query="SELECT * FROM people AS hidden")
    broken = ("expect_column_values_to_match_regex", {"column": "id", "regex": "("})
    document = lab.run(asset, [broken])
    assert "[SQL: SELECT" in json.dumps(expectation_results(document)[0]["exception_info"])
    text = json.dumps(applied(SOURCE_OFF, document))
    assert "hidden" not in text
    assert "SELECT" not in text
    assert "OperationalError" in text


def test_with_source_off_a_query_read_by_pandas_stays_home(lab):
    asset = lab.pandas.add_sql_asset("read", sql="SELECT * FROM people AS hidden", con=lab.url)
    document = lab.run(asset, [LOW_IDS])
    assert "hidden" in json.dumps(applied(Rules(), document))
    assert "hidden" not in json.dumps(applied(SOURCE_OFF, document))


@pytest.mark.parametrize("name", ["password_resets", "access_token", "secretary_roster"])
def test_nothing_is_lost_for_its_name(lab, name):
    source = lab.sources.add_sqlite(f"secrets_db_{name}", connection_string=lab.url)
    asset = source.add_query_asset(name, query="SELECT * FROM people WHERE log LIKE 'token%'")
    notes = dict.fromkeys(["log", "manager", "stream", "filters", "lock", "token"], "by hand")
    checks = [
        ("expect_column_values_to_be_in_set", {"column": "log", "value_set": ["a"], "meta": notes}),
        ("expect_column_values_to_match_like_pattern", {"column": "lock", "like_pattern": "pwd=%"}),
    ]
    document = lab.run(asset, checks, result_format=WITH_ROWS)
    assert "token=abc" in json.dumps(document)
    assert applied(Rules(), document) == document
    sent = applied(SAMPLES_OFF, document)
    assert {reason for _, reason in declared(sent)} <= {
        "sample redacted",
        "column values redacted",
        "exception text redacted",
    }
    assert validations(sent)[0].asset == name
    assert notes in [result["expectation_config"]["meta"] for result in expectation_results(sent)]
