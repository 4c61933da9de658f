import json

import pytest

from convalesce_rules import Rules, parse_policy, validations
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
    is_fingerprint,
    judged,
    policy_rules,
    suite,
)

FINGERPRINT_EMAIL = column_rule("*email*", "fingerprint")
COUNT_EMAIL = column_rule("*email*", "count")
either = pytest.mark.parametrize("rules", [FINGERPRINT_EMAIL, COUNT_EMAIL])


def samples(rules, document):
    (validation,) = validations(applied(rules, document))
    return validation.results[0]["result"]["partial_unexpected_list"]


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("", True),
        ('datasource = "WARE*"', True),
        ('datasource = "ware"', False),
        ('asset = "order?"', True),
        ('asset = "orders"\nsuite = "weekly"', False),
        ('suite = "Nightly"', True),
        ('dataset_name = "shop.*.orders"', True),
        ('dataset_name = "crm.*"', False),
        ('column = "EMAIL"', True),
        ('column = "mail"', False),
    ],
)
def test_selectors_are_globs_that_must_all_match(selector, matches):
    rules = policy_rules(f'[[rule]]\n{selector}\nvalues = "count"')
    document = checkpoint(suite(failing("email", ["ann"])), dataset_name="shop.public.orders")
    assert samples(rules, document) == (counted(1) if matches else ["ann"])


@pytest.mark.parametrize("column", ['"Email"', "`email`", "[email]", "user.email", "email.domain"])
def test_a_quoted_or_nested_column_is_covered(column):
    document = forwarded(suite(failing(column, ["ann"])))
    assert samples(column_rule("email", "count"), document) == counted(1)


@pytest.mark.parametrize("order", [1, -1])
def test_the_strictest_rule_wins_in_any_order(order):
    tables = [f'[[rule]]\nvalues = "{v}"\n' for v in ("send", "count", "fingerprint")][::order]
    assert samples(policy_rules("".join(tables)), forwarded(suite(failing("a", [1])))) == counted(1)


def test_a_validation_with_no_names_matches_every_selector():
    rules = policy_rules('[[rule]]\ndatasource = "a"\nasset = "b"\nsuite = "c"\nvalues = "count"')
    assert samples(rules, forwarded({"results": [failing("state", ["lost"])]})) == counted(1)


def test_a_rule_for_a_dataset_name_leaves_checkpoints_that_set_none():
    rules = policy_rules('[[rule]]\ndataset_name = "crm.*"\nvalues = "count"')
    assert samples(rules, forwarded(suite(failing("state", ["lost"])))) == ["lost"]


def test_each_validation_of_a_checkpoint_takes_its_own_rules():
    rules = policy_rules('[[rule]]\nasset = "people"\nvalues = "count"')
    orders = suite(failing("name", ["lamp"]))
    document = applied(rules, checkpoint(suite(failing("name", ["ann"]), asset="people"), orders))
    assert "ann" not in json.dumps(document)
    assert validations(document)[1].body == orders


def test_fingerprints_keep_equal_values_equal_and_depend_on_the_key():
    document = forwarded(suite(failing("email", ["ann", "bob", "ann", 7, 7.0, "7", None])))
    ann, bob, ann_again, seven, seven_again, text, null = samples(FINGERPRINT_EMAIL, document)
    assert all(map(is_fingerprint, (ann, bob, seven, text)))
    assert (ann, seven, null) == (ann_again, seven_again, None)
    assert len({ann, bob, seven, text}) == 4
    assert samples(column_rule("email", "fingerprint"), document)[0] == ann
    other = Rules(
        policies=[parse_policy('[[rule]]\nvalues = "fingerprint"')], value_secret="another"
    )
    assert samples(other, document)[0] != ann


def test_a_value_that_looks_like_a_fingerprint_is_fingerprinted():
    (sample,) = samples(FINGERPRINT_EMAIL, forwarded(suite(failing("email", ["0123456789abcdef"]))))
    assert is_fingerprint(sample)
    assert sample != "0123456789abcdef"


def test_fingerprints_keep_their_counts_and_are_declared():
    document = applied(FINGERPRINT_EMAIL, forwarded(suite(failing("email", ["ann"]))))
    result = validations(document)[0].results[0]["result"]
    (ann,) = result["partial_unexpected_list"]
    assert result["partial_unexpected_counts"] == [{"value": ann, "count": 1}]
    where = "kwargs.validation_result_suite.results[0].result"
    assert declared(document) == {
        (f"{where}.partial_unexpected_list", "values fingerprinted"),
        (f"{where}.partial_unexpected_counts", "values fingerprinted"),
    }


def test_samples_off_outranks_a_fingerprint_rule():
    rules = column_rule("email", "fingerprint", send_samples=False)
    assert samples(rules, forwarded(suite(failing("email", ["ann"])))) == counted(1)


@either
@pytest.mark.parametrize("field", ["unexpected_rows", "unexpected_index_list"])
def test_a_column_is_covered_in_another_columns_rows(rules, field):
    result = expectation(result={field: [{"id": 4, "email": "ann"}]}, column="id")
    (row,) = judged(rules, result)["result"][field]
    assert row["id"] == 4
    assert row["email"] == WITHHELD if rules is COUNT_EMAIL else is_fingerprint(row["email"])


@either
@pytest.mark.parametrize(
    "result",
    [
        expectation(result={"unexpected_list": [["kept", "ann"]]}, column_A="a", column_B="email"),
        expectation(value_pairs_set=[["kept", "ann"]], column_A="a", column_B="email"),
        expectation(
            result={"unexpected_list": [{"a": "kept", "email": "ann"}]}, column_list=["a", "email"]
        ),
        expectation(
            result={"details": {"unexpected_rows": [{"a": "kept", "email": "ann"}]}},
            unexpected_rows_query="SELECT * FROM {batch}",
        ),
    ],
)
def test_only_the_covered_column_of_a_pair_or_record_goes(rules, result):
    text = json.dumps(judged(rules, result))
    assert "kept" in text
    assert "ann" not in text


@either
@pytest.mark.parametrize(
    "result",
    [
        expectation(column="email", value_set=["4417"]),
        expectation("column_values_to_be_between", column="email", min_value=4417),
        expectation("column_max_to_be_between", {"observed_value": 4417}, column="email"),
        expectation("column_median_to_be_between", {"observed_value": 4417}, column="email"),
        expectation("column_sum_to_be_between", {"observed_value": "a4417"}, column="email"),
        expectation(
            "column_quantile_values_to_be_between",
            {"observed_value": {"quantiles": [0.5], "values": [4417]}},
            column="email",
            quantile_ranges={"quantiles": [0.5], "value_ranges": [[4417, 5000]]},
        ),
        expectation(column="email", partition_object={"values": ["4417"], "weights": [1]}),
        expectation(column="email", forbidden=["4417"]),
        expectation(column="email", regex_list=["^4417$"]),
        expectation(column="email", like_pattern="4417%"),
        expectation(column="email", json_schema={"enum": ["4417"]}),
        expectation("column_sum_to_be_between", {"observed_value": 4417}, column="email"),
        expectation(column="id", row_condition='col("email")=="4417"'),
        expectation(column="id", row_condition={"column": {"name": "email"}, "parameter": 4417}),
        expectation(result={"unexpected_rows": [[1, "4417"]]}, column="id"),
        expectation(result={"unexpected_index_list": ["4417"]}, column="id"),
        expectation(result={"unexpected_index_query": "df.filter(items=['4417'])"}, column="id"),
        expectation(result={"unexpected_index_query": "SELECT 1 WHERE email = 4417"}, column="id"),
        expectation(
            result={"details": {"unexpected_rows": [{"e": "4417"}]}},
            unexpected_rows_query="SELECT email AS e FROM {batch}",
        ),
        expectation(unexpected_rows_query="SELECT * FROM {batch} WHERE email IN ('4417', 4417)"),
        expectation(unexpected_rows_query='SELECT * FROM {batch} WHERE email = "a4417"'),
        errored("cannot parse 4417"),
    ],
)
def test_a_rule_covers_its_column_wherever_the_values_appear(rules, result):
    assert "4417" in json.dumps(judged(Rules(), result))
    assert "4417" not in json.dumps(judged(rules, result))


@either
@pytest.mark.parametrize(
    "result",
    [
        failing("state", ["lost"], value_set=["new"], row_condition='col("total")>5'),
        expectation("column_max_to_be_between", {"observed_value": 9}, column="id", max_value=3),
        expectation("column_stdev_to_be_between", {"observed_value": 9}, column="email"),
        expectation("column_value_lengths_to_be_between", column="email", max_value=3),
        expectation("table_row_count_to_equal", {"observed_value": 9}, value=3),
        expectation("column_values_to_match_regex", column="state", regex="^[a-z]+$", mostly=0.9),
        expectation("table_columns_to_match_set", {"observed_value": ["email"]}, column_set=["a"]),
        expectation(
            result={"unexpected_index_query": "SELECT id FROM t WHERE id > 3"}, column="id"
        ),
        expectation(unexpected_rows_query="SELECT * FROM {batch} WHERE total < 0"),
    ],
)
def test_a_rule_leaves_other_columns_and_statistics_alone(rules, result):
    document = checkpoint(suite(result, query="SELECT email FROM orders"))
    assert applied(rules, document) == document


def test_a_query_that_names_a_covered_column_keeps_its_tables():
    document = forwarded(suite(failing("id", [1]), query="SELECT * FROM t2 WHERE email = 'ann'"))
    (validation,) = validations(applied(COUNT_EMAIL, document))
    assert validation.body["meta"]["batch_spec"]["query"] == "SELECT * FROM t2 WHERE email = '***'"
