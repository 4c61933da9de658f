import re
import subprocess
import sys

import pytest

from convalesce_rules import PolicyError, Rule, Rules, parse_policy

CLEAN = """# Customers' addresses stay home.
[[rule]]
datasource = "warehouse"
column = "*email*"
values = "fingerprint"

[[rule]]
asset = "payments"
values = "count"
"""
NAMES = [f"n{number}" for number in range(101)]
RULES = (
    Rule("fingerprint", datasource="warehouse", column="*email*"),
    Rule("count", asset="payments"),
)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  \n\n\t"),
        CLEAN.rstrip(),
        CLEAN + 'description = "Asked for by the privacy office"',
        CLEAN.replace('"payments"', '[\n  "payments",\n  "payments",\n]'),
        CLEAN.replace("[[rule]]", "[[ Rule ]]", 1),
        CLEAN.replace("values", "VALUES").replace("count", "Count").replace("column", "Column"),
        CLEAN.replace('"payments"', "' payments '"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(text):
    assert parse_policy(text).rules == RULES


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("asset", "table", "line 8: unknown key 'table'; a rule takes"),
        ('"count"', '"hash"', "line 9: values must be .* not 'hash'"),
        ('values = "count"', "", "line 7: this rule needs values"),
        ('"payments"', "[]", "line 8: asset is an empty list"),
        ('"payments"', '["a", 7]', "line 8: asset must be a quoted string .* or a list"),
        ('"payments"', '["a", "^b$"]', "line 8: asset is a glob, not a regular expression"),
        ('asset = "payments"', "pattern = '(EMP'", "line 8: pattern is not an RE2 .*missing"),
        ('asset = "payments"', "pattern = '(?<=a)b'", "line 8: .* no look-around"),
        ('asset = "payments"', "pattern = '[0-9]*'", "line 8: pattern matches empty text"),
        ('asset = "payments"', "pattern = ''", "line 8: pattern matches empty text"),
        ('asset = "payments"', r'pattern = "E\d+"', "line 8: .* a pattern in single quotes"),
        ('asset = "payments"', r'pattern = "\bE1"', "line 8: pattern has a backspace"),
        ('asset = "payments"', f"pattern = '{'a' * 1001}'", "line 8: pattern is over 1,000"),
        ('asset = "payments"', "pattern = ['a', 'b']", "line 8: pattern must be one quoted"),
        ('"count"', '"send"\npattern = "E1"', "line 10: a pattern rule cannot"),
        ('"payments"', f"{NAMES}\nsuite = {NAMES}", "line 7: .* over 10,000 combinations"),
        ('"payments"', '""', "line 8: asset must be a quoted string"),
        ('"payments"', "payments", "line 8: not valid TOML"),
        ('"payments"', "\u201cpayments\u201d", "line 8: not valid TOML"),
        ('values = "count"', 'values = "count"\nValues = "send"', "line 10: values is given twice"),
        ("[[rule]]\nasset", "[[rules]]\nasset", "line 7: unknown key 'rules'"),
        ("# Customers'", 'default = "hide" #', "line 1: default must be .* not 'hide'"),
        ("# Customers'", 'defaults = "count" #', "line 1: unknown key 'defaults'"),
        ('"payments"', '"payments"\ndefault = "count"', "line 9: .* move it above the first"),
        ('asset = "payments"', 'content = "name"', "line 8: content must be one of card, "),
        ('asset = "payments"', 'content = "email, ip"', "line 8: content must be .* a list"),
        ('asset = "payments"', "content = []", "line 8: content must be"),
        ('"count"', '"send"\ncontent = "email"', "line 10: a content rule cannot"),
        ('"count"\n', '"count', "line 9: not valid TOML"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_error_gives_its_line_and_cause(old, new, message, newline):
    with pytest.raises(PolicyError, match=message) as caught:
        parse_policy(CLEAN.replace(old, new).replace("\n", newline))
    assert "\n" not in str(caught.value)


def test_single_brackets_are_explained():
    with pytest.raises(PolicyError, match=r"line 2: each rule starts with \[\[rule\]\]"):
        parse_policy('\n[rule]\nvalues = "count"')


def test_an_empty_file_is_refused_but_one_of_comments_has_no_rules():
    with pytest.raises(PolicyError, match="line 1: the file is empty"):
        parse_policy("\ufeff\n")
    assert parse_policy("# nothing yet\n").rules == ()


def test_fingerprints_need_a_key_that_is_not_the_ingest_key():
    with pytest.raises(PolicyError, match="CONVALESCE_FINGERPRINT_KEY"):
        Rules(policies=[parse_policy(CLEAN)], settings_secret="the-ingest-key")


def test_a_host_pays_for_no_policy_library():
    code = "import sys, convalesce_rules; print({'pydantic', 'tomllib', 'tomli'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_default_and_content_rules_are_read_with_their_lines():
    policy = parse_policy('DEFAULT = "Count"\n\n[[rule]]\ncontent = "Email"\nvalues = "shape"')
    assert (policy.default, policy.lines) == ("count", (3,))
    assert policy.rules == (Rule("shape", content=("email",)),)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (".*email.*", ["*email*"]),
        ("email.*", ["email*"]),
        ("^email$", ["email"]),
        ("/email/", ["email"]),
        ("%email%", ["*email*"]),
        (r"phone_\d+", ["phone_*"]),
        ("(?i)email", ["email"]),
        ("email|phone", ["email", "phone"]),
        ("^(home|work)_phone$", ["home_phone", "work_phone"]),
        ("{home,work}_phone", ["home_phone", "work_phone"]),
        ("email, phone", ["email", "phone"]),
        ("email;phone", ["email", "phone"]),
    ],
)
def test_a_regular_expression_or_a_list_is_refused_with_the_right_spelling(written, meant):
    with pytest.raises(PolicyError, match="line 4: column") as caught:
        parse_policy(CLEAN.replace('"*email*"', f"'{written}'"))
    assert re.findall('"(.*?)"', str(caught.value)) == meant


@pytest.mark.parametrize(
    "selector",
    [
        *('dataset_name = "shop.*.orders"', 'suite = "orders.*"', 'column = "price (usd)"'),
        *('column = "growth%"', 'column = "c[0-9]*"', 'column = "last[,] first"', 'column = "c++"'),
    ],
)
def test_a_glob_that_only_resembles_one_is_accepted(selector):
    assert len(parse_policy(f'[[rule]]\n{selector}\nvalues = "count"').rules) == 1


def test_lists_give_a_rule_for_each_combination_at_their_tables_line():
    policy = parse_policy('\n[[rule]]\nasset = ["a", "b"]\ncolumn = ["x", "y*"]\nvalues = "count"')
    pairs = [(rule.asset, rule.column) for rule in policy.rules]
    assert pairs == [("a", "x"), ("a", "y*"), ("b", "x"), ("b", "y*")]
    assert policy.lines == (2, 2, 2, 2)
