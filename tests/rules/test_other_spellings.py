"""A covered column or table under another spelling, and the look-alikes that must still cross."""

import json

import pytest

from tests.rules.documents import (
    WITHHELD,
    applied,
    column_rule,
    counted,
    expectation,
    failing,
    forwarded,
    judged,
    policy_rules,
    suite,
)

COUNT_EMAIL = column_rule("email", "count")


def sent(rules, result, **spec):
    return json.dumps(judged(rules, result, **spec)["result"])


@pytest.mark.parametrize("level", ["count", "fingerprint", "shape"])
@pytest.mark.parametrize(
    ("column", "text"),
    [
        ("email", "login email=ZQ ok"),
        ("email", "plan: free\nEmail: ZQ"),
        ("email", "https://example.com/a?x=1&user%5Bemail%5D=ZQ"),
        ("email", "<user><ns:email>ZQ</ns:email></user>"),
        ("email", "User(email='ZQ')"),
        ("email", '"email"=>"ZQ"'),
        ("email", "Key (email)=(ZQ) already exists."),
        ("email", '[["plan", "free"], ["email", "ZQ"]]'),
        ("email", '[{"value": "ZQ", "name": "email"}]'),
        ("email", json.dumps(json.dumps({"body": json.dumps({"email": "ZQ"})}))),
        ("prénom", json.dumps({"prénom": "ZQ"})),
        ("tax_id", "Their old tax ID: ZQ"),
        ("user.email", '{"user": {"email": "ZQ"}}'),
    ],
)
def test_text_that_labels_a_value_with_a_covered_name_is_covered(column, text, level):
    assert "ZQ" not in sent(column_rule(column, level), failing("note", [text]))


@pytest.mark.parametrize(
    "text",
    ["sent an email at 10:30", "email_verified=true", "channel=email", '["email", "sms"]'],
)
def test_text_that_only_mentions_the_name_crosses(text):
    document = forwarded(suite(failing("note", [text])))
    assert applied(COUNT_EMAIL, document) == document


def test_a_stricter_rule_for_a_label_outranks_its_columns():
    rules = policy_rules(
        'default = "shape"\n[[rule]]\ncolumn = "email"\nvalues = "count"',
    )
    result = judged(rules, failing("note", ["email=ann", "plan=free"]))["result"]
    assert result["partial_unexpected_list"] == [WITHHELD, "aaaa=aaaa"]


@pytest.mark.parametrize(
    ("rule", "column", "is_covered"),
    [
        *(("email", name, True) for name in ("user__email", "v:email", "email[0]", "id;email;x")),
        *(("tax_id", name, True) for name in ("taxId", "TaxID", "Tax ID", "tax-id", "a.taxId_x")),
        ("tax id", "tax_id", True),
        ("email", "emailVerified", False),
        ("*ssn*", "business_name", False),
    ],
)
def test_a_name_is_covered_however_its_words_are_joined(rule, column, is_covered):
    assert ("ZQ" not in sent(column_rule(rule, "count"), failing(column, ["ZQ"]))) == is_covered


@pytest.mark.parametrize(
    ("asset", "path", "is_covered"),
    [
        ("payments", "C:\\exports\\payments.csv", True),
        ("payments", "/exports/payments_2024-03.csv", True),
        ("payments", "s3://lake/payments/day=2024-03-01/part-0001.snappy.parquet", True),
        ("payments", "s3://lake/payments/2024/03/01.parquet", True),
        ("data_2024", "/exports/data_2024.csv", True),
        ("payments", "/srv/payments/orders.csv", False),
    ],
)
def test_a_rule_for_an_asset_covers_its_files(asset, path, is_covered):
    rules = policy_rules(f'[[rule]]\nasset = "{asset}"\nvalues = "count"')
    assert ("ZQ" not in sent(rules, failing("note", ["ZQ"]), path=path)) == is_covered


@pytest.mark.parametrize(
    ("arguments", "observed"),
    [
        ({"group_by": "email"}, counted(1)),
        ({"query": "SELECT email FROM {batch} WHERE {col} < 0"}, counted(1)),
        ({"group_by": "state"}, [["ann", 3]]),
    ],
)
def test_a_custom_expectation_that_names_a_covered_column_is_covered(arguments, observed):
    result = expectation("per_group", {"observed_value": [["ann", 3]]}, column="id", **arguments)
    assert judged(COUNT_EMAIL, result)["result"]["observed_value"] == observed


def test_a_blanked_query_keeps_its_positions_and_its_limit():
    query = "SELECT email, n FROM {batch} WHERE n > %s GROUP BY 1, 2 LIMIT 50"
    result = judged(COUNT_EMAIL, expectation(unexpected_rows_query=query % 7))
    assert result["expectation_config"]["kwargs"]["unexpected_rows_query"] == query % "'***'"
