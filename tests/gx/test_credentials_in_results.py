"""Credentials in the cells, notes and names of real GX results, under default settings."""

import json
import random
import string
from importlib.metadata import version

import pandas as pd
import pytest

from convalesce_emit_gx.gx.documents import Naming, forwarded_document
from convalesce_rules import Rules, validations
from tests.gx.rules_support import GX1, Lab, expectation_results, get_expectation_impl, raised
from tests.rules.documents import WITHHELD, applied, counted, declared

WORD = "plantedword"
RANDOM = "".join(random.Random(7).choices(string.ascii_letters + string.digits, k=36))
URL = f"postgresql://app:{WORD}@db.example.com/shop"
OWN_KEY = "our-own-" + WORD
CELLS = [
    URL,
    f"https://api.example.com/v1?token={RANDOM}",
    f"Server=db;Uid=app;Pwd={WORD};",
    f"https://b.s3.amazonaws.com/k?X-Amz-Expires=60&X-Amz-Signature={RANDOM}",
    f"sent with {OWN_KEY}",
    "gh" + f"p_{RANDOM}",
    "-----BEGIN " + f"PRIVATE KEY-----\n{RANDOM}\n-----END PRIVATE KEY-----",
]
TABLE = pd.DataFrame(
    {
        "id": range(len(CELLS)),
        "note": CELLS,
        "password": [f"{WORD}{n}" for n in range(len(CELLS))],
        "password_hash": WORD,
        "api_key": WORD,
        "token": ["BTC", *(RANDOM[n:] for n in range(len(CELLS) - 1))],
        "account_key": 1042,
        "password_changed_at": "2024-05-06",
    }
)
RULES = Rules(own_secrets=[OWN_KEY])
NO_IDS = ("expect_column_values_to_be_between", {"column": "id", "max_value": -1})
WITH_ROWS = {"result_format": "COMPLETE", "include_unexpected_rows": True}
engines = pytest.mark.parametrize("engine", ["pandas", "sqlite"])


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(TABLE, tmp_path_factory.mktemp("credentials"))


def holds_a_secret(value):
    return WORD in json.dumps(value) or RANDOM[-20:] in json.dumps(value)


def cleaned(document):
    assert holds_a_secret(document)
    sent = applied(RULES, document)
    assert not holds_a_secret(sent)
    assert sent["excluded"]
    assert applied(RULES, sent) == sent
    return sent


def reasons(sent):
    """Leaves out the frame that early 1.x puts among the batch's identifiers."""
    return {reason for path, reason in declared(sent) if not path.endswith(".dataframe")}


def checks_of(column):
    return [
        ("expect_column_values_to_be_in_set", {"column": column, "value_set": ["none"]}),
        ("expect_column_distinct_values_to_be_in_set", {"column": column, "value_set": ["none"]}),
        ("expect_column_max_to_be_between", {"column": column}),
        ("expect_compound_columns_to_be_unique", {"column_list": [column, "account_key"]}),
        ("expect_column_pair_values_to_be_equal", {"column_A": "id", "column_B": column}),
    ]


@engines
def test_a_credential_inside_a_cell_is_masked_and_the_rest_stays(lab, engine):
    sent = cleaned(lab.run(lab.asset(engine), checks_of("note"), result_format="COMPLETE"))
    assert "postgresql://app:***@db.example.com/shop" in json.dumps(sent)
    assert reasons(sent) == {"credential masked", "ingest key masked"}


@engines
@pytest.mark.parametrize("column", ["password", "api_key"])
def test_a_column_named_as_a_credential_keeps_only_its_counts(lab, engine, column):
    allowed = ("expect_column_values_to_not_be_in_set", {"column": column, "value_set": [WORD]})
    checks = [*checks_of(column), allowed]
    sent = cleaned(lab.run(lab.asset(engine), checks, result_format="COMPLETE"))
    assert counted(len(CELLS)) in [
        e["result"].get("unexpected_list") for e in expectation_results(sent)
    ]
    assert len(CELLS) in [
        result["result"].get("unexpected_count") for result in expectation_results(sent)
    ]


@engines
def test_a_column_with_an_ambiguous_name_loses_only_what_looks_random(lab, engine):
    sent = cleaned(lab.run(lab.asset(engine), checks_of("token"), result_format="COMPLETE"))
    assert ["BTC", *["***"] * 6] in [
        e["result"].get("unexpected_list") for e in expectation_results(sent)
    ]


@engines
def test_credentials_leave_the_rows_and_index_of_another_columns_check(lab, engine):
    form = {**WITH_ROWS, "unexpected_index_column_names": ["api_key", "account_key"]}
    (result,) = expectation_results(
        cleaned(lab.run(lab.asset(engine), [NO_IDS], result_format=form))
    )
    assert result["result"]["unexpected_index_list"][0] == {
        "id": 0,
        "api_key": WITHHELD,
        "account_key": 1042,
    }
    assert "2024-05-06" in json.dumps(result["result"]["unexpected_rows"])


@pytest.mark.parametrize(
    "columns", ["*", "id, password AS p", "id, lower(api_key)", "id, 'x' || password_hash AS x"]
)
def test_credentials_leave_the_rows_of_a_query(lab, columns):
    query = {"unexpected_rows_query": f"SELECT {columns} FROM {{batch}}"}
    check = ("unexpected_rows_expectation", query)
    (result,) = expectation_results(
        cleaned(lab.run(lab.asset("sqlite"), [check], result_format="COMPLETE"))
    )
    assert result["result"]["details"]["unexpected_rows"][1]["id"] == 1


def test_a_query_asset_cannot_rename_a_credential(lab):
    asset = lab.sqlite.add_query_asset(lab.name("q"), query="SELECT password AS p FROM people")
    cleaned(lab.run(asset, [("expect_column_values_to_be_null", {"column": "p"})]))


def test_a_key_inside_a_cell_is_judged_by_its_name(tmp_path):
    cell = {"owner": "ann", "api_key": WORD, "more": [{"token": RANDOM}, {"token": "BTC"}]}
    lab = Lab(pd.DataFrame({"id": [1]}), tmp_path)
    lab.frame = pd.DataFrame({"id": [1], "config": [cell]})
    checks = [NO_IDS, ("expect_column_values_to_be_null", {"column": "config"})]
    sent = cleaned(lab.run(lab.asset("pandas"), checks, result_format=WITH_ROWS))
    kept = {"owner": "ann", "api_key": WITHHELD, "more": [{"token": "***"}, {"token": "BTC"}]}
    assert [kept] in [result["result"]["unexpected_list"] for result in expectation_results(sent)]


def test_meta_arguments_and_details_are_judged_by_name(lab):
    class ExpectColumnMinToBeVouchedFor(get_expectation_impl("expect_column_min_to_be_between")):
        if GX1:
            api_key: str

        def _validate(self, metrics, **_):
            result = {"details": {"token": RANDOM, "token_count": 3}, "element_count": URL}
            return {"success": False, "result": result}

    meta = {"password": WORD, "vault": [{"clientSecret": WORD, "owner": "ann"}]}
    arguments = {"column": "id", "api_key": WORD, "meta": meta}
    check = ("expect_column_min_to_be_vouched_for", arguments)
    (expectation_result,) = expectation_results(cleaned(lab.run(lab.asset("pandas"), [check])))
    assert expectation_result["expectation_config"]["meta"]["vault"] == [
        {"clientSecret": WITHHELD, "owner": "ann"}
    ]
    assert expectation_result["result"]["details"] == {"token": "***", "token_count": 3}


def test_a_password_in_an_argument_or_a_name_leaves_every_key_and_id_built_from_it(lab):
    checks = [
        ("expect_column_values_to_be_in_set", {"column": "id", "value_set": [URL]}),
        ("expect_column_values_to_match_regex", {"column": "password_changed_at", "regex": URL}),
    ]
    document = lab.run(lab.asset("pandas", URL), checks, run_name=URL)
    document["payload"].update(dataset_name=URL, platform_instance=URL)
    sent = cleaned(document)
    masked = URL.replace(WORD, "***")
    assert validations(sent)[0].asset == masked
    assert (
        expectation_results(sent)[0]["expectation_config"]["kwargs"]["batch_id"]
        == f"frames-{masked}"
    )
    assert not holds_a_secret(applied(Rules(send_samples=False), document))


def test_a_parameter_named_as_a_credential_goes_whether_it_is_used_or_not(lab):
    arguments = {"column": "password_changed_at", "regex": {"$PARAMETER": "api_key"}}
    check = ("expect_column_values_to_match_regex", arguments)
    given = {"api_key": f"{WORD}1", "db_password": f"{WORD}2", "region": "north"}
    cleaned(lab.run(lab.asset("pandas"), [check], parameters=given))


def test_a_batch_split_on_a_credential_does_not_spell_it(lab):
    document = lab.run_split(lab.asset("sqlite"), [NO_IDS], "column_value", password=f"{WORD}1")
    cleaned(document)


@pytest.mark.skipif(GX1, reason="only 0.x requests have identifiers of their own")
def test_a_batch_identifier_named_as_a_credential_goes(lab):
    from great_expectations.core.batch import RuntimeBatchRequest

    connector = {"class_name": "RuntimeDataConnector", "batch_identifiers": ["password", "load"]}
    lab.context.add_datasource(
        "block",
        class_name="Datasource",
        execution_engine={"class_name": "PandasExecutionEngine"},
        data_connectors={"now": connector},
    )
    identifiers = {"password": WORD, "load": "nightly"}
    request = RuntimeBatchRequest("block", "now", "people", {"batch_data": TABLE}, identifiers)
    assert "nightly" in json.dumps(cleaned(lab.run_request(request, [NO_IDS])))


@pytest.mark.parametrize(("column", "is_kept"), [("password", False), ("note", True)])
def test_a_readers_positional_parameters_go_if_one_may_be_a_credential(lab, column, is_kept):
    query = f"SELECT id FROM people WHERE {column} <> ?"
    asset = lab.pandas.add_sql_asset(lab.name("read"), sql=query, con=lab.url, params=(WORD,))
    document = lab.run(asset, [NO_IDS])
    assert holds_a_secret(document)
    assert holds_a_secret(applied(RULES, document)) is is_kept


def test_a_readers_url_loses_any_parameter_that_looks_random(lab):
    document = lab.run(lab.asset("pandas"), [NO_IDS])
    validations(document)[0].batch_spec["path"] = f"https://example.com/a.csv?dl=1&rlkey={RANDOM}"
    assert validations(cleaned(document))[0].batch_spec["path"].endswith("?dl=1&rlkey=***")


@pytest.mark.parametrize("column", ["password", "token"])
def test_an_error_that_quotes_a_credentials_cell_keeps_only_its_type(lab, column):
    lab = Lab(TABLE[1:], lab.folder / lab.name("error"))
    median = {"quantiles": [0.5], "value_ranges": [[0, 1]]}
    arguments = {"column": column, "quantile_ranges": median}
    check = ("expect_column_quantile_values_to_be_between", arguments)
    (result,) = expectation_results(cleaned(lab.run(lab.asset("sqlite"), [check])))
    assert raised(result)
    assert '"exception_type": "ValueError"' in json.dumps(result)


def test_what_is_rendered_from_a_credentials_cell_is_withheld(lab):
    result, batch = lab.validate_one("expect_column_min_to_be_between", column="password")
    result.render()
    cleaned(forwarded_document(result, batch, Naming()))


def test_cards_are_masked_by_default_as_text_and_as_integers(tmp_path):
    card = "4" + "1" * 15
    frame = pd.DataFrame({"pan": [int(card), 7], "note": [f"paid with {card}.", "ann@example.com"]})
    lab = Lab(frame, tmp_path)
    checks = [("expect_column_values_to_be_null", {"column": name}) for name in frame]
    checks.append(("expect_column_max_to_be_between", {"column": "pan"}))
    document = lab.run(lab.asset("pandas"), checks)
    sent = applied(Rules(), document)
    assert card not in json.dumps(sent)
    lists = [
        result["result"].get("partial_unexpected_list") for result in expectation_results(sent)
    ]
    assert ["<card>", 7] in lists
    assert ["paid with <card>.", "ann@example.com"] in lists
    assert reasons(sent) == {"personal data masked"}
    assert applied(Rules(mask=()), document) == document
    assert "<email>" in json.dumps(applied(Rules(mask=["email"]), document))


def test_ordinary_data_that_resembles_credentials_arrives_whole(tmp_path):
    names = ["account_key", "session_key", "qc_pass", "base_token", "cookie", "credentials"]
    frame = pd.DataFrame({"id": [1], **dict.fromkeys([*names, "prior_authorization"], "yes")})
    lab = Lab(frame.assign(token="BTC"), tmp_path)
    folder = tmp_path / "account_key=1042" / "day=2024-01-01"
    folder.mkdir(parents=True)
    lab.frame.to_csv(folder / "part.csv", index=False)
    notes = ["Primary key: order_id2024", "first_pass=0.93", "https://x.example.com/?key=DATA-123"]
    compared = [(name, value) for name, (value,) in lab.frame.items() if name != "id"]
    null = "expect_column_values_to_be_null"
    parser = {"condition_parser": "great_expectations__experimental__"}
    checks = [
        (null, {"column": name, "row_condition": f'col("{name}")=="{value}"', **parser})
        for name, value in compared
    ]
    checks.append((null, {"column": "id", "meta": {"notes": notes}}))
    tests = " AND ".join(f"{name} = '{value}'" for name, value in compared)
    query = lab.sqlite.add_query_asset("picked", query=f"SELECT * FROM people WHERE {tests}")
    file = lab.pandas.add_csv_asset("part", folder / "part.csv")
    for document in (
        lab.run(query, checks, result_format=WITH_ROWS),
        lab.run(file, checks[-1:], result_format=WITH_ROWS),
    ):
        assert applied(Rules(), document) == document


@pytest.mark.parametrize("index", [["api_key"], ["note", "api_key"]])
def test_a_credential_that_is_the_frames_index_leaves_the_index_query(lab, index):
    frame = pd.DataFrame({"id": [1, 2], "note": [3, 4], "api_key": [WORD, WORD * 2]}).set_index(
        index
    )
    cleaned(lab.run(lab.asset("pandas"), [NO_IDS], frame=frame, result_format="COMPLETE"))


def test_a_name_beside_its_value_is_judged_like_a_key(lab):
    meta = {
        "env": [{"name": "DB_PASSWORD", "value": WORD}, {"name": "REGION", "value": "north"}],
        "headers": [["X-Api-Key", WORD]],
        "token": {"value": RANDOM},
        "sensitive": ["password", "north"],
    }
    check = (NO_IDS[0], {**NO_IDS[1], "meta": meta})
    assert json.dumps(cleaned(lab.run(lab.asset("pandas"), [check]))).count("north") == 2


@pytest.mark.parametrize(
    "query",
    [
        "SELECT token AS t FROM {batch}",
        "SELECT password COLLATE nocase FROM {batch}",
        "SELECT * FROM (WITH x(i, j) AS (SELECT id, password FROM {batch}) SELECT * FROM x)",
    ],
)
def test_a_credential_stays_one_under_a_name_that_the_database_gives(lab, query):
    check = ("unexpected_rows_expectation", {"unexpected_rows_query": query})
    cleaned(lab.run(lab.asset("sqlite"), [check], result_format="COMPLETE"))


def test_a_parameter_that_a_credential_is_compared_with_goes_whatever_its_name(lab):
    arguments = {"column": "password", "value_set": {"$PARAMETER": "known"}}
    check = ("expect_column_values_to_not_be_in_set", arguments)
    cleaned(lab.run(lab.asset("pandas"), [check], parameters={"known": [WORD]}))


def test_a_readers_named_parameters_go_if_one_may_be_a_credential(lab):
    query = "SELECT id FROM people WHERE password <> :p"
    asset = lab.pandas.add_sql_asset(lab.name("read"), sql=query, con=lab.url, params={"p": WORD})
    cleaned(lab.run(asset, [NO_IDS]))


@pytest.mark.skipif(
    version("great_expectations").startswith("0.17"), reason="0.17 raises, and gives no result"
)
def test_the_error_of_a_function_that_a_query_gave_a_credential_goes(lab):
    query = "SELECT id, json_extract('{}', password) AS p FROM people"
    asset = lab.sqlite.add_query_asset(lab.name("q"), query=query)
    cleaned(lab.run(asset, [("expect_column_values_to_be_null", {"column": "p"})]))
