"""Everyday tables through a real checkpoint: what must be hidden, and what must arrive whole."""

import hashlib
import json
import random
import string
import uuid
from types import SimpleNamespace

import great_expectations as gx
import pandas as pd
import pytest
import sqlalchemy as sa

from convalesce_emit_gx.gx.documents import Naming, forwarded_document
from convalesce_rules import MASK_ALL, Rules, Survey, parse_policy
from tests.gx.rules_support import GX1, Lab, expectation_results, get_expectation_impl
from tests.rules.detectors.cases import grouped, iban, with_check_digit
from tests.rules.documents import applied, column_rule, policy_rules

SECRET = "plantedword"
ADDRESS = "ZQann@example.com"
CHANCE = random.Random(5)
CARD = with_check_digit("453201511283036")
IBAN = iban("DE", "370400440532013000")
WITH_ROWS = {"result_format": "COMPLETE", "include_unexpected_rows": True}
DEFAULTS = Rules()
ALLOW_LIST = policy_rules('default = "count"\n[[rule]]\ncolumn = "id"\nvalues = "send"')
engines = pytest.mark.parametrize("engine", ["pandas", "sqlite"])


def random_text(length, letters=string.ascii_letters + string.digits):
    return "".join(CHANCE.choices(letters, k=length))


def all_fail(column):
    return ("expect_column_values_to_be_in_set", {"column": column, "value_set": [-1]})


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(pd.DataFrame({"id": [1]}), tmp_path_factory.mktemp("guarantees"))


def run(lab, frame, checks, engine="pandas"):
    """A checkpoint over a frame, or over a table that holds it, which shows its failing rows."""
    if engine == "pandas":
        return lab.run(lab.asset(engine), checks, frame=frame, result_format=WITH_ROWS)
    name = lab.name("table")
    frame.to_sql(name, lab.url, index=False)
    asset = lab.sqlite.add_table_asset(name, table_name=name)
    return lab.run(asset, checks, result_format=WITH_ROWS)


def without(rules, document, *markers):
    before, after = json.dumps(document), json.dumps(applied(rules, document))
    assert [marker for marker in markers if marker not in before] == []
    assert [marker for marker in markers if marker in after] == []
    return after


@engines
def test_encoded_cells_are_judged_as_what_they_spell(lab, engine):
    cells = [
        f"user%5Bpassword%5D={SECRET}a",
        *(grouped(number, sign) for number in (CARD, IBAN) for sign in ("%20", "+")),
        f"user,password\nann,{SECRET}b\n",
        json.dumps({"new_value": f"{SECRET}c", "FIELD": "password"}),
        json.dumps({"columnnames": ["id", "password"], "columnvalues": [1, f"{SECRET}d"]}),
        json.dumps({"columns": [{"name": "password", "type": "text", "value": f"{SECRET}e"}]}),
    ]
    document = run(lab, pd.DataFrame({"body": cells}), [all_fail("body")], engine)
    without(DEFAULTS, document, SECRET, *cells[1:5])


@engines
@pytest.mark.parametrize(
    "row",
    [
        {"FIELD": "password", "NEW_VALUE": SECRET},
        {"option_name": "mailserver_password", "option_value": SECRET},
        {"field": "password", "from": f"{SECRET}old", "to": SECRET},
        {"name": "Ann", "field": "password", "value": SECRET},
        {"name": "smtp_password", "value": SECRET},
    ],
    ids=lambda row: " ".join(row),
)
def test_a_value_that_its_row_names_as_a_credential_is_hidden_throughout(lab, engine, row):
    frame, checked = pd.DataFrame([row, dict.fromkeys(row, "kept")]), [*row][-1]
    longest = ("expect_column_max_to_be_between", {"column": checked})
    assert "kept" in without(
        DEFAULTS, run(lab, frame, [all_fail(checked), longest], engine), SECRET
    )


def test_a_rule_covers_its_column_in_a_melted_frame(lab):
    frame = pd.DataFrame({"id": [1], "email": [ADDRESS], "city": ["Leeds"]}).melt("id")
    document = run(lab, frame, [all_fail("value")])
    for level in ("count", "fingerprint", "shape"):
        assert "Leeds" in without(column_rule("email", level), document, "ZQann")


def test_a_labelled_number_leaves_the_index_query_when_it_is_the_frames_index(lab):
    frame = pd.DataFrame({"ssn": range(219099901, 219099931), "n": 1}).set_index("ssn")
    without(DEFAULTS, run(lab, frame, [all_fail("n")]), "2190999")


def test_a_rule_covers_the_patterns_of_its_column(lab):
    frame = pd.DataFrame({"email": ['"a"']})
    checks = [
        ("expect_column_values_to_match_regex_list", {"regex_list": ["ZQregex"]}),
        ("expect_column_values_to_match_like_pattern", {"like_pattern": "ZQlike%"}),
        ("expect_column_values_to_match_json_schema", {"json_schema": {"enum": ["ZQenum"]}}),
    ]
    document = run(lab, frame, [(name, {"column": "email", **given}) for name, given in checks])
    without(column_rule("email", "count"), document, "ZQregex", "ZQlike", "ZQenum")


@pytest.mark.parametrize("reshape", ["get_dummies", "pivot"])
def test_column_names_that_are_made_of_covered_values_are_withheld(lab, reshape):
    frame = pd.DataFrame({"id": [1, 2], "email": [ADDRESS, "ZQbob@example.com"], "n": [3, 4]})
    if reshape == "pivot":
        frame = frame.pivot(index="id", columns="email", values="n").reset_index()
    else:
        frame = pd.get_dummies(frame, columns=["email"])
    checks = [
        ("expect_table_columns_to_match_set", {"column_set": ["id", "n"]}),
        ("expect_table_columns_to_match_ordered_list", {"column_list": ["id", "n"]}),
        all_fail("id"),
    ]
    document = run(lab, frame, checks)
    for rules in (column_rule("email", "count"), ALLOW_LIST):
        without(rules, document, "ZQann", "ZQbob")


def test_dummies_of_a_credentials_column_are_withheld_without_a_rule(lab):
    frame = pd.DataFrame({"id": [1, 2], "password": ["ZQhunter2", "letmein"], "password_age": 3})
    checks = [("expect_table_columns_to_match_set", {"column_set": ["id"]}), all_fail("id")]
    document = run(lab, pd.get_dummies(frame, columns=["password"]), checks)
    assert "password_age" in without(DEFAULTS, document, "ZQhunter2", "letmein")


@pytest.mark.parametrize(
    ("column", "rules"), [("password", DEFAULTS), ("city", column_rule("city", "count"))]
)
def test_the_bare_names_that_pivot_makes_of_hidden_values_are_withheld(lab, column, rules):
    frame = pd.DataFrame({"id": [1, 2], "a": 1, "b": 2, column: ["letmein", "dragon"], "n": 3})
    expected = ("expect_table_columns_to_match_set", {"column_set": ["id", "a", "b"]})

    def pivoted(frame, column, values="n"):
        frame = frame.pivot(index=["id", "a", "b"], columns=column, values=values).reset_index()
        if GX1:
            return run(lab, frame, [expected, all_fail("id")])
        request = lab.asset("pandas").build_batch_request(dataframe=frame)
        validator = lab.context.get_validator(batch_request=request)
        getattr(validator, expected[0])(**expected[1])
        return forwarded_document(validator.validate(), validator, Naming())

    for values in ("n", ["n"]):  # A list makes each name a pair.
        without(rules, pivoted(frame, column, values), "letmein", "dragon")
    assert "dragon" in without(rules, pivoted(frame.rename(columns={column: "pet"}), "pet"))


def test_a_text_column_that_starts_with_a_covered_name_stays_in_failing_rows(lab):
    frame = pd.DataFrame(
        {"id": [1, 2], "email": ADDRESS, "email_campaign": "spring", "email_verified": True}
    )
    rules = column_rule("email", "count")
    sent = without(rules, run(lab, frame, [all_fail("id")]), "ZQann")
    assert '"email_campaign": "spring", "email_verified": true' in sent
    for flags in ([0, 1], ["True", "False"], [2.5, 3.0]):
        document = run(lab, frame.assign(email_zelda=flags), [all_fail("id")])
        assert "email_campaign" in without(rules, document, "email_zelda")


@pytest.mark.skipif(GX1, reason="only 0.x has this profiler")
def test_with_samples_off_a_profilers_value_sets_are_counted(lab):
    from great_expectations.profile.user_configurable_profiler import UserConfigurableProfiler

    asset, frame = lab.asset("pandas"), pd.DataFrame({"city": ["ZQleeds", "ZQyork"] * 20})
    validator = lab.context.get_validator(batch_request=asset.build_batch_request(dataframe=frame))
    suite = UserConfigurableProfiler(validator).build_suite()
    without(Rules(send_samples=False), lab.run(asset, suite.expectations, frame=frame), "ZQ")


def test_credentials_go_by_a_name_in_any_language_or_by_their_issuers_format(lab):
    tokens = [
        f"hcbik_{random_text(58, string.ascii_lowercase + string.digits)}",
        f"dt0s16.{random_text(24).upper()}.{random_text(64).upper()}",
        f"agent:acme:{random_text(32, '0123456789abcdef')}",
        f"{random_text(32, '0123456789abcdef')}.V1.{random_text(86)}",
        iban("AD", "00012030AB0359100100"),
    ]
    names = ["heslo", "salasana", "パスワード"]
    frame = pd.DataFrame({"note": tokens, **{name: f"{SECRET}{n}" for n, name in enumerate(names)}})
    without(DEFAULTS, run(lab, frame, [all_fail("note")]), SECRET, *tokens)


def test_a_password_that_sqlalchemy_quotes_as_a_bad_port_leaves_the_error(lab):
    class ExpectColumnMinToBeInStore(get_expectation_impl("expect_column_min_to_be_between")):
        def _validate(self, *_, **__):
            return sa.engine.make_url(f"postgresql://app:{SECRET}/shop")

    check = ("expect_column_min_to_be_in_store", {"column": "id", "min_value": 0})
    assert "ValueError" in without(DEFAULTS, lab.run(lab.asset("pandas"), [check]), SECRET)


@engines
def test_keys_ids_and_sums_that_only_resemble_secrets_arrive_whole(lab, engine):
    digests = [hashlib.md5(bytes([number])).hexdigest() for number in range(30)]
    ids = [int(CARD) + number for number in range(30)]
    frame = pd.DataFrame(
        {
            **dict.fromkeys(["account_key", "session_key", "key"], digests),
            "api_key_id": [str(uuid.UUID(digest)) for digest in digests],
            "order_id": ids,
            "link": [f"https://social.example.com/ann/status/{each}" for each in ids],
            "block": [f"blk_-{with_check_digit(f'4980916519894289{n:02}')}" for n in range(30)],
            "score": [f"-.{with_check_digit(f'5334564875302{n:02}')}" for n in range(30)],
            "application": [f"ca_{random_text(32)}" for _ in ids],
            "padding": "A" * 120,
            "version": [f"10.0.{number}.1" for number in range(30)],
            "bytes": [int(CARD), *[0] * 29],
        }
    )
    total = ("expect_column_sum_to_be_between", {"column": "bytes", "min_value": 0})
    document = run(lab, frame.drop(columns="bytes"), [*map(all_fail, [*frame][:-1])], engine)
    for each in (document, run(lab, frame, [total], engine)):
        assert CARD in json.dumps(each)
        for rules in (DEFAULTS, Rules(mask=MASK_ALL)):
            assert applied(rules, each)["excluded"] == each["excluded"]


@pytest.mark.skipif(not GX1, reason="only a 1.x batch validates a suite")
def test_a_forwarded_unsaved_suite_keeps_its_built_in_arguments_but_no_custom_secret(lab):
    class ExpectColumnToBeVouchedFor(get_expectation_impl("expect_column_values_to_be_null")):
        vouched_with: str

    written = {
        "strftime_format": ("match_strftime_format", "%Y-%m-%dT%H:%M:%SZ"),
        "regex": ("match_regex", "^(EU|US)x7Kq9ZpL2m$"),
        "value_set": ("be_in_set", [str(uuid.UUID(int=CHANCE.getrandbits(128)))]),
    }
    built = [
        get_expectation_impl(f"expect_column_values_to_{kind}")(column="at", **{name: value})
        for name, (kind, value) in written.items()
    ]
    token = random_text(24)
    built.append(ExpectColumnToBeVouchedFor(column="at", vouched_with=token))
    definition = lab.asset("pandas").add_batch_definition_whole_dataframe("all")
    batch = definition.get_batch({"dataframe": pd.DataFrame({"at": ["x"]})})
    result = batch.validate(gx.ExpectationSuite("unsaved", built))
    sent = without(DEFAULTS, forwarded_document(result, None, Naming()), token)
    assert all(json.dumps(value) in sent for _, value in written.values())


@pytest.mark.skipif(not GX1, reason="only a 1.x batch validates a suite")
@pytest.mark.parametrize("held_as", ["suite", "expectation", "attribute"])
def test_a_secret_parameter_of_a_forwarded_unsaved_suite_is_masked(lab, held_as):
    def validate_and_forward(self, checked):
        given = {"db_password": [SECRET], "api_key": f"{SECRET}2", "states": ["kept"]}
        result = batch.validate(checked or self.suite, expectation_parameters=given)
        return forwarded_document(result, None, Naming())

    def expectations():
        for kind, argument, name in (
            ("not_be_in_set", "value_set", "db_password"),
            ("not_match_regex", "regex", "api_key"),
            ("be_in_set", "value_set", "states"),
        ):
            build = get_expectation_impl(f"expect_column_values_to_{kind}")
            yield build(column="note", **{argument: {"$PARAMETER": name}})

    definition = lab.asset("pandas").add_batch_definition_whole_dataframe("all")
    batch = definition.get_batch({"dataframe": pd.DataFrame({"note": ["x"]})})
    if held_as == "expectation":
        without(DEFAULTS, validate_and_forward(None, next(expectations())), SECRET)
        return
    job = SimpleNamespace(suite=gx.ExpectationSuite("unsaved", [*expectations()]))
    arguments = (job, None) if held_as == "attribute" else (None, job.suite)
    assert "kept" in without(DEFAULTS, validate_and_forward(*arguments), SECRET)


def test_a_preview_counts_means_as_they_leave_whatever_the_first_run_showed(lab):
    checks = [
        (f"expect_column_{name}_to_be_between", {"column": "pay", "min_value": -1})
        for name in ("mean", "stdev")
    ]
    runs = [run(lab, pd.DataFrame({"pay": [5, last]}), checks) for last in (5, 6, 7)]
    for policy in ("#", '[[rule]]\ncolumn = "pay"\nvalues = "count"'):
        survey = Survey()
        rules = Rules(policies=[parse_policy(policy)], observer=survey)
        means = [expectation_results(applied(rules, each))[0] for each in runs]
        shown = [
            value
            for result in means
            for value in (
                result["result"]["observed_value"],
                result["expectation_config"]["kwargs"]["min_value"],
            )
        ]
        sent = sum(count for (_, form), count in survey.values.items() if form == "send")
        assert sum(survey.values.values()) == len(shown)
        assert sent == sum(type(value) is not dict for value in shown)
