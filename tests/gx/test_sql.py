"""What queries make of hidden columns, in the results of real checkpoints on real databases."""

import json

import pandas as pd
import pytest
import sqlalchemy as sa

from convalesce_rules import Rules, validations
from tests.gx.rules_support import Lab, expectation_results, raised
from tests.gx.test_postgres import postgres_url  # noqa: F401
from tests.rules.documents import applied, column_rule

SSN = "5" + "36904127"
PASSWORD, EMAIL = "Zq-made-up", "Zq-ann@example.com"
TABLE = pd.DataFrame(
    {
        "id": [1],
        "state": ["kept"],
        "password": [PASSWORD],
        "ssn": [SSN],
        "email": [EMAIL],
        "doc": [json.dumps({"password": PASSWORD, "email": EMAIL})],
        "tags": [json.dumps(["kept"])],
    }
)
DEFAULT, EMAIL_RULE = Rules(), column_rule("email", "count")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(TABLE, tmp_path_factory.mktemp("sql"))


@pytest.fixture(scope="module")
def postgres(lab, postgres_url):  # noqa: F811
    with sa.create_engine(postgres_url, poolclass=sa.pool.NullPool).begin() as connection:
        TABLE.to_sql("people", connection, index=False)
        for statement in (
            "create type address as (local text, domain text)",
            "create function parse_email(text) returns address language sql"
            " as $$ select $1, split_part($1, '@', 1) $$",
        ):
            connection.execute(sa.text(statement))
    return lab.sources.add_postgres("server", connection_string=postgres_url)


def checked(lab, source, query, column):
    """The document of a checkpoint in which every value of a query's column fails."""
    asset = source.add_query_asset(lab.name("query"), query=query)
    check = ("expect_column_values_to_be_null", {"column": column})
    document = lab.run(asset, [check], result_format="COMPLETE")
    assert not raised(expectation_results(document)[0])
    return document


def assert_hidden(rules, document, value="Zq"):
    assert value in json.dumps(expectation_results(document)[0]["result"])
    sent = applied(rules, document)
    assert value not in json.dumps(sent)
    assert expectation_results(sent)[0]["result"]["unexpected_count"] == 1


@pytest.mark.parametrize(
    ("rules", "query", "column"),
    [
        (DEFAULT, "select password as v from people /* ticket #12 */", "v"),
        (DEFAULT, "select password as v from people where state <> '#N/A'", "v"),
        (DEFAULT, r"select password as v from people where state like 'k%' escape '\'", "v"),
        (DEFAULT, "select doc->>'password' as p from people", "p"),
        (DEFAULT, "select value as v from people, json_each(doc) where key = 'password'", "v"),
        (DEFAULT, f"select password v from people where instr('{PASSWORD}', password)", "v"),
        (EMAIL_RULE, f'select email from people where instr(email, "{EMAIL}")', "email"),
        (EMAIL_RULE, f"select email as v /* as for {EMAIL} */ from people", "v"),
        (EMAIL_RULE, "select json_extract(doc, '$.email') v from people", "v"),
        (EMAIL_RULE, "select email at from people", "at"),
        (EMAIL_RULE, "select upper(at) || at as v from (select email as at from people)", "v"),
    ],
)
def test_a_hidden_column_stays_hidden_under_any_name(lab, rules, query, column):
    assert_hidden(rules, checked(lab, lab.sqlite, query, column))


@pytest.mark.parametrize("value", ["ssn", "trim(ssn)", "cast(ssn as integer)"])
def test_a_label_follows_its_column(lab, value):
    assert_hidden(DEFAULT, checked(lab, lab.sqlite, f"select {value} as v from people", "v"), SSN)


@pytest.mark.parametrize("rules", [DEFAULT, EMAIL_RULE], ids=["default", "rule"])
@pytest.mark.parametrize(
    "query",
    [
        "select state as v from people /* ticket #12: not the password */ where state <> '#N/A'",
        r"select state as v from people where state like 'k%' escape '\'",
        "select state as v from people, json_each(tags) j",
    ],
)
def test_a_query_that_names_no_hidden_column_arrives_whole(lab, rules, query):
    sent = applied(rules, checked(lab, lab.sqlite, query, "v"))
    assert expectation_results(sent)[0]["result"]["unexpected_list"] == ["kept"]
    assert validations(sent)[0].batch_spec["query"] == query


@pytest.mark.slow
def test_an_unnest_of_another_column_costs_nothing(lab, postgres):
    document = checked(lab, postgres, "select v from people, unnest(array[state]) as v", "v")
    assert expectation_results(applied(EMAIL_RULE, document))[0]["result"]["unexpected_list"] == [
        "kept"
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rules", "query", "column"),
    [
        (DEFAULT, "select u::text from people u", "u"),
        (DEFAULT, "select u from people u", "u"),
        (DEFAULT, "select concat(u.*) as v from people u", "v"),
        (DEFAULT, "select doc::json->>'password' as p from people", "p"),
        (DEFAULT, "select doc::json #>> '{password}' as p from people", "p"),
        (DEFAULT, f"select password as v from people where password = $${PASSWORD}$$", "v"),
        (
            EMAIL_RULE,
            "select (info).domain from (select parse_email(email) as info from people) p",
            "domain",
        ),
        (EMAIL_RULE, "select v from people, unnest(array[email]) as v", "v"),
        (EMAIL_RULE, "select v from people as p(a, b, c, d, v)", "v"),
    ],
)
def test_it_stays_hidden_in_postgresqls_own_forms(lab, postgres, rules, query, column):
    assert_hidden(rules, checked(lab, postgres, query, column))
