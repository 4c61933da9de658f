"""Defaults and their exceptions, shapes, content rules, and several policies at once."""

import json
from collections import Counter

import pytest

from convalesce_rules import MASK_ALL, Rules, Survey, Tally, parse_mask, parse_policy, validations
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

ANN = "ann@example.com"
ONLY_STATE = 'default = "count"\n[[rule]]\ncolumn = "state"\nvalues = "send"\n'


def rule(values, **selectors):
    lines = (f"{key} = {json.dumps(glob)}\n" for key, glob in selectors.items())
    return f'[[rule]]\n{"".join(lines)}values = "{values}"\n'


def samples(rules, column, values, **spec):
    return judged(rules, failing(column, values), **spec)["result"]["partial_unexpected_list"]


def test_a_default_covers_all_that_no_rule_names():
    rules = policy_rules(ONLY_STATE + rule("shape", column="postcode"))
    row = {"state": "lost", "postcode": "Ab-12 x", "a": "Ann", "city_Leeds": 1}
    result = expectation(
        result={"unexpected_rows": [row], "unexpected_index_list": [7]}, column="a"
    )
    assert judged(rules, result)["result"] == {
        "unexpected_rows": [{"state": "lost", "postcode": "Aa-99 a", "a": WITHHELD}],
        "unexpected_index_list": counted(1),
    }
    assert "Zelda" not in json.dumps(judged(rules, errored("bad Zelda")))


@pytest.mark.parametrize("column", ["state_x", "user.state", "state.owner", "states", 0, None])
def test_only_a_certain_match_lifts_the_default(column):
    assert samples(policy_rules(ONLY_STATE), '"STATE"', ["lost"]) == ["lost"]
    assert samples(policy_rules(ONLY_STATE), column, ["lost"]) == counted(1)


def test_an_unknown_asset_matches_every_rule_that_restricts_and_none_that_lifts():
    rules = policy_rules('default = "count"\n' + rule("send", asset="orders"))
    assert samples(rules, "a", [1]) == [1]
    assert samples(rules, "a", [1], asset="") == counted(1)
    assert samples(rules, "a", [1], asset="other", table_name="orders") == counted(1)
    weaker = policy_rules('default = "count"\n' + rule("shape", asset="orders"))
    assert samples(weaker, "a", [1], asset="") == counted(1)


def test_an_allowed_asset_does_not_allow_the_tables_that_an_expectation_joins():
    rules = policy_rules('default = "count"\n' + rule("send", asset="orders"))

    def rows(query):
        details = {"details": {"unexpected_rows": [{"a": 1}]}}
        result = judged(rules, expectation(result=details, unexpected_rows_query=query))
        return result["result"]["details"]["unexpected_rows"]

    assert rows("SELECT * FROM {batch}") == [{"a": 1}]
    assert rows("SELECT * FROM {batch} JOIN people USING (id)") == counted(1)


def test_send_lifts_neither_another_rule_nor_a_credential_nor_another_policys_default():
    assert samples(policy_rules(ONLY_STATE + rule("count", column="s*")), "state", [1]) == counted(
        1
    )
    assert samples(policy_rules(rule("send", column="password")), "password", [1]) == counted(1)
    both = Rules(policies=map(parse_policy, [ONLY_STATE, 'default = "shape"']))
    assert samples(both, "state", ["lost"]) == ["aaaa"]
    assert samples(both, "other", ["lost"]) == counted(1)


def test_an_allowed_column_keeps_its_keys_unless_a_rule_names_one():
    rules = policy_rules(ONLY_STATE + rule("count", column="state.by"))
    assert samples(rules, "state", [{"is": "lost", "by": "Ann"}]) == [
        {"is": "lost", "by": WITHHELD}
    ]


def test_a_shape_shows_no_letter_digit_or_picture_of_any_script():
    values = ["Ab-12 x", "Жук٣ 山😀\n", -12.5, 7.0, None, True, {"Ann": 1}]
    shapes = ["Aa-99 a", "Aaa9 a?\n", "-99.9", "9", None, WITHHELD, '{"Aaa":9}']
    assert samples(column_rule("a", "shape"), "a", values) == shapes
    assert samples(column_rule("a", "shape"), "a", shapes[:5]) == shapes[:5]


@pytest.mark.parametrize(("level", "shown"), [("count", "<email>"), ("shape", "aaa@aaaaaaa.aaa")])
def test_a_content_rule_acts_on_the_match_wherever_it_is(level, shown):
    results = [
        failing("note", [f"ask {ANN} today", {ANN: [ANN]}], value_set=[ANN], meta={"by": ANN}),
        errored(f"cannot parse {ANN}"),
    ]
    document = checkpoint(suite(*results, query=f"SELECT 1 FROM t WHERE a = '{ANN}'"))
    sent = applied(policy_rules(rule(level, content=["phone", "email"])), document)
    assert json.dumps(sent["payload"]) == json.dumps(document["payload"]).replace(ANN, shown)
    assert len({reason for _, reason in declared(sent)}) == 1


def test_a_fingerprinted_match_equals_the_fingerprint_of_a_whole_cell():
    (whole,) = samples(column_rule("email", "fingerprint"), "email", [ANN])
    content = rule("fingerprint", content="email")
    assert is_fingerprint(whole)
    assert samples(policy_rules(content), "note", [f"ask {ANN}"]) == [f"ask {whole}"]
    assert samples(policy_rules(content, mask=MASK_ALL), "note", [ANN]) == ["<email>"]


def test_a_content_rule_keeps_to_its_selectors():
    rules = policy_rules(rule("count", content="email", asset="orders", column="note"))
    assert samples(rules, "note", [ANN]) == ["<email>"]
    assert samples(rules, "owner", [ANN]) == [ANN]
    assert samples(rules, "note", [ANN], asset="people") == [ANN]


def test_a_tally_counts_each_rules_matches_and_a_survey_every_value():
    text = (
        rule("count", column="email") + rule("shape", content="email") + rule("count", column="x")
    )
    policy, survey, plain = parse_policy(text), Survey(), Survey()
    rows = expectation(result={"unexpected_rows": [{"email": ANN, "id": 1}]}, column="id")
    document = forwarded(suite(failing("email", [ANN, ANN]), failing("note", [ANN]), rows))
    for tally in (Tally(), survey):
        rules = Rules(policies=[policy], observer=tally)
        assert applied(rules, document) == applied(rules, document)
        assert [tally.rules[each] for each in policy.rules] == [2, 4, 0]
        assert tally.reasons == {"sample redacted": 6, "values reduced to their shape": 4}
    for _ in range(2):
        Rules(observer=plain).survey(json.dumps(document).encode())
    by_column = {(place[2], level): count for (place, level), count in survey.values.items()}
    assert by_column == {("email", "count"): 10, ("note", "send"): 4, ("id", "send"): 2}
    assert plain.values == Counter({(place, "send"): n for (place, _), n in survey.values.items()})
    assert survey.contents == {(("warehouse", "orders", "note"), "email", "shape"): 4}
    assert survey.names["column"] == {"email", "note", "id"}
    assert ANN not in repr(vars(survey))


def test_a_mean_and_its_bounds_are_covered_however_many_rows_there_are():
    mean = expectation(
        "column_mean_to_be_between", {"observed_value": 9}, column="pay", min_value=8
    )
    counts = expectation(result={"element_count": 10, "missing_count": 0}, column="pay")
    document = applied(column_rule("pay", "count"), forwarded(suite(mean, counts)))
    result = validations(document)[0].results[0]
    assert result["result"] == {"observed_value": WITHHELD}
    assert result["expectation_config"]["kwargs"]["min_value"] == WITHHELD


def test_what_a_host_masked_is_not_fingerprinted_as_one_value():
    cards = [f"4{'1' * 15}", f"{'5' * 12}4444"]
    rules, samples = column_rule("paid_by", "fingerprint"), []
    for values in (cards, ["<card>"]):
        published = applied(Rules(), forwarded(suite(failing("paid_by", values))))
        (result,) = validations(applied(rules, published))[0].results
        samples.append(result["result"]["partial_unexpected_list"])
    assert samples[0] == ["<card>", "<card>"]
    assert samples[1] != ["<card>"]


@pytest.mark.parametrize(
    ("text", "kinds"), [(" Card, IP ", {"card", "ip"}), ("ALL", MASK_ALL), ("none", set())]
)
def test_the_mask_variable_is_read_as_people_type_it(text, kinds):
    assert parse_mask(text) == kinds


@pytest.mark.parametrize("text", ["", "cards", "none,card"])
def test_a_mask_variable_that_is_unclear_is_refused(text):
    with pytest.raises(ValueError, match="write all, none, or a list of card, iban"):
        parse_mask(text)


def test_bare_digits_are_masked_in_a_column_whose_name_says_what_they_are():
    number = int("219" + "09" + "4321")
    assert samples(Rules(), "ssn", [number, str(number), 7]) == ["<ssn>", "<ssn>", 7]
    assert samples(Rules(), "user", [{"ssn": number}]) == [{"ssn": "<ssn>"}]
    assert samples(Rules(), "order_id", [number]) == [number]
    by_number = checkpoint(suite(failing("id", [1]), split={"ssn": number}))
    assert str(number) not in json.dumps(applied(Rules(), by_number))
