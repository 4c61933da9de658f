import json
import re
import subprocess
import sys
from functools import reduce
from unittest.mock import patch

import orjson
from hypothesis import given, settings
from hypothesis import strategies as st

from convalesce_rules import MASK_ALL, Rules, split, validations
from convalesce_rules.detectors import Suspects
from convalesce_rules.document.markers import scalars_in
from convalesce_rules.redaction.handlers.envelope import FIELD_NAMES
from convalesce_rules.redaction.masker import Masker
from convalesce_rules.text.names import Secrecy, secrecy
from tests.rules.documents import (
    applied,
    checkpoint,
    column_rule,
    declared,
    errored,
    expectation,
    failing,
    forwarded,
    merge,
    places,
    policy_rules,
    suite,
)

COUNTING = [
    Rules(),
    Rules(send_samples=False),
    Rules(send_source=False),
    Rules(send_samples=False, send_source=False),
    column_rule("email", "count"),
    column_rule("region", "count", send_source=False),
    policy_rules('[[rule]]\nasset = "people"\nvalues = "count"'),
]
WITHHOLDING_ALL = [COUNTING[1], column_rule("*", "count"), column_rule("*", "fingerprint")]
EVERY = [*COUNTING, column_rule("email", "fingerprint"), column_rule("*", "fingerprint")]
AWKWARD = [
    *("password_resets", "access_token", "secretary_roster", "secrets_db", "password", "token"),
    *("log", "manager", "stream", "filters", "lock", "query", "sql", "results", "meta"),
    *("redacted", "count", "unexpected_list", "a.b", "x[0]"),
]


def varied(column, value, key="note"):
    """An expectation of each kind, with a value in every place that can hold one."""
    rows = [{column: value, "id": 1}]
    return [
        failing(column, [value, None], value_set=["new"], meta={key: "by hand"}),
        expectation(result={"unexpected_rows": rows, "unexpected_index_list": rows}, column="id"),
        expectation("column_min_to_be_between", {"observed_value": value}, column=column),
        expectation(result={"unexpected_list": [[value, 1]]}, column_A=column, column_B="id"),
        expectation(
            "column_kl_divergence_to_be_less_than",
            {"details": {"observed_partition": {"values": [value], "weights": [1.0]}}},
            column=column,
        ),
        expectation("my_rule", {"odd_ones": {key: value}, "details": {key: 1}}, column=column),
        expectation(column=column, value_set=[value], meta={"profiler_details": {key: value}}),
        errored(f"bad {value}", f"Traceback (most recent call last):\n  x\nKeyError: {value}\n"),
    ]


@st.composite
def documents(draw):
    suites = []
    for n in range(draw(st.integers(1, 3))):
        results = varied(draw(st.sampled_from(["email", "state"])), f"Zelda{n}")
        results.append(errored("cannot reach postgresql://app:hunter22@db/shop"))
        suites.append(
            suite(
                *draw(st.lists(st.sampled_from(results), min_size=1, max_size=6)),
                name=f"suite{n}",
                asset=draw(st.sampled_from(["people", "orders"])),
                split=draw(st.sampled_from([{}, {"region": f"Zelda-r{n}"}])),
                query="SELECT email FROM t WHERE id > 3 AND password = 'hunter22'",
            )
        )
    return draw(st.sampled_from([checkpoint(*suites), forwarded(suites[0])]))


gx_names = st.sampled_from(sorted(FIELD_NAMES | {"redacted", "count", "value"}))
junk = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "Zelda", {}, {"redacted": True}]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(gx_names, inner, max_size=2),
    max_leaves=3,
)


@st.composite
def damaged_documents(draw):
    document = json.loads(json.dumps(draw(documents())))
    for _ in range(draw(st.integers(0, 3))):
        holder, key = draw(st.sampled_from(list(places(document["payload"]))))
        if isinstance(holder, dict) and draw(st.booleans()):
            key = draw(gx_names)
        holder[key] = json.loads(json.dumps(draw(junk)))
    return document


def readable(document):
    return set(re.findall(r"Zelda[\w-]*|hunter22|SELECT email", json.dumps(document)))


@settings(max_examples=200)
@given(damaged_documents())
def test_masking_and_withholding_twice_equals_once(document):
    for rules in COUNTING:
        once = applied(rules, document)
        assert applied(rules, once) == once


@settings(max_examples=150)
@given(documents(), st.sampled_from(COUNTING), st.sampled_from(EVERY))
def test_the_relay_only_tightens(document, host, relay):
    published = applied(host, document)
    sent = applied(relay, published)
    assert readable(sent) <= readable(published) & readable(applied(relay, document))
    assert {e["reason"] for e in sent["excluded"]} >= {e["reason"] for e in published["excluded"]}
    assert applied(Rules(), published) == published


names = st.sampled_from(AWKWARD) | st.text(st.characters(categories=["L", "N", "Zs"]), min_size=1)


@settings(max_examples=150)
@given(st.tuples(*[names] * 5), st.sampled_from(["token=abc", "Bearer bonds", "password", "é"]))
def test_with_everything_allowed_a_document_is_unchanged_whatever_its_names(names, sample):
    column, key, name, datasource, asset = names
    column, key = (
        f"{each} count" if secrecy(each) is Secrecy.CREDENTIAL else each for each in (column, key)
    )
    results = [
        *varied(column, "plain", key),
        failing(column, [sample], value_set=[sample], regex=r"^token=\w+$"),
    ]
    result = suite(*results, name=name, datasource=datasource, asset=asset, split={column: "x"})
    document = checkpoint(result, dataset_name=asset)
    assert applied(Rules(), document) == document


def test_no_odd_shape_in_any_place_gets_a_value_through():
    results = [e for e in varied("email", "x") if not e["expectation_config"]["meta"]]
    document = checkpoint(suite(*results, split={"region": "x"}))
    configs = [result["expectation_config"] for result in validations(document)[0].results]
    config = document["payload"]["kwargs"]["checkpoint_result"]["checkpoint_config"]
    del config["actions"]
    for holder, key in list(places(document["payload"])):
        if key in ("meta", "kwargs") and holder in configs:
            continue  # A person writes these, so they may hold anything.
        before = holder[key]
        for odd in ([["Zelda"]], {"redacted": True, "extra_field": "Zelda"}):
            holder[key] = odd
            for rules in WITHHOLDING_ALL:
                assert "Zelda" not in json.dumps(applied(rules, document)), key
        holder[key] = before


def without_tokens(value):
    return json.loads(re.sub("redacted_[0-9a-f]{16}", "token", json.dumps(value)))


@settings(max_examples=150)
@given(documents(), st.integers(2600, 7000), st.sampled_from(EVERY))
def test_chunks_merge_into_the_payload_before_and_after_the_relays_rules(document, limit, relay):
    published = applied(Rules(), document)
    chunks = split(json.loads(json.dumps(published)), lambda d: len(orjson.dumps(d)) <= limit)
    assert all(len(orjson.dumps(chunk)) <= limit for chunk in chunks)
    assert reduce(merge, (chunk["payload"] for chunk in chunks)) == published["payload"]

    sent = [applied(relay, chunk) for chunk in chunks]
    merged = {"payload": reduce(merge, (chunk["payload"] for chunk in sent))}
    whole = applied(relay, published)
    assert len(validations(merged)) == len(validations(whole))
    assert without_tokens(merged["payload"]) == without_tokens(whole["payload"])
    assert readable([[c["payload"], c["excluded"]] for c in sent]) <= readable(whole)


PASSWORD = "pg://app:hunter22@db/x"
CARD = int("4" + "1" * 15)
planted = st.sampled_from(
    [
        *(PASSWORD, CARD, float(CARD), f"paid by {CARD}", "ann@example.com", "our-own-key"),
        *({"password": "hunter22"}, {PASSWORD: 1}, {"token": "q8Zk2Lm0Xv7Rt5Yb1Nc4Hd9"}),
        {"storage_options": {"x": "y"}, "con": "Server=a;odd=b", "query": "select pwd p from t"},
    ]
)


@st.composite
def planted_documents(draw):
    """Mostly clean, so that the fast path has something to skip."""
    results = draw(st.lists(st.sampled_from(varied("email", "Zelda")), min_size=1, max_size=3))
    results.append(failing("state", ["lost"], value_set=["new"]))
    document = draw(st.sampled_from([checkpoint, forwarded]))(suite(*results))
    document = json.loads(json.dumps(document))
    for _ in range(draw(st.integers(0, 2))):
        holder, key = draw(st.sampled_from(list(places(document["payload"]))))
        if isinstance(holder, dict) and draw(st.booleans()):
            key = draw(gx_names | st.sampled_from(["password", "con", PASSWORD]))
        holder[key] = json.loads(json.dumps(draw(planted | junk)))
    return document


SCANNING = [
    Rules(own_secrets=["our-own-key"]),
    Rules(mask=MASK_ALL, send_samples=False),
    column_rule("state", "shape"),
    policy_rules('[[rule]]\ncontent = "email"\nvalues = "shape"'),
    policy_rules('default = "count"\n[[rule]]\ncolumn = "state"\nvalues = "send"'),
]


# These show no cue, and lose something only for the place in which they stand.
PLACED = [
    ("batch_spec", "reader_options", {"storage_options": {"x": "y"}}),
    ("batch_spec", "reader_options", {"con": "Server=a;odd=b", "sep": ";"}),
    ("batch_spec", "path", "https://example.com/a.csv?dl=q8Zk2Lm0Xv7Rt5Yb1Nc4Hd9"),
    ("batch_spec", "query", "select u::text as state from users u"),
    ("batch_spec", "query", "select password as state from users"),
    ("batch_spec", "query", "select state from users"),
    ("batch_spec", "query", "select " + "x, " * 7000 + "y from t"),
    ("batch_spec", "extra", {"headers": {"x": "y"}}),
    ("checkpoint_config", "actions", [{"type": "chat", "room": "ours"}]),
    ("kwargs", "action_context", {"data": [[{"type": "api"}, {"to": "https://example.com/a/b"}]]}),
    ("payload", "settings", {"items": "odd"}),
    ("payload", "args", [{"dsn": "odd=b"}]),
    ("exception_info", "exception_message", "refused token=abc"),
    ("warehouse", "properties", {"x": "y"}),
    ("meta", "batch_kwargs", {"reader_options": {"storage_options": {"x": "y"}}}),
    ("active_batch_definition", "batch_spec_passthrough", {"dsn": "odd=b"}),
    ("checkpoint_result", "headers", {"x": "y"}),
]


@st.composite
def routed_documents(draw):
    results = [failing("state", ["lost"]), failing("note", ["late"])]
    document = json.loads(
        json.dumps(draw(st.sampled_from([checkpoint, forwarded]))(suite(*results)))
    )
    holder_name, key, value = draw(st.sampled_from(PLACED))
    for holder, name in [*places(document)]:
        if name == holder_name:
            holder[name][key] = json.loads(json.dumps(value))
    return document


@settings(max_examples=200)
@given(planted_documents() | routed_documents())
def test_the_two_routes_agree(document):
    """If every string is a suspect, nothing passes as its bytes, and no part is skipped."""
    for rules in (*SCANNING, EVERY[-2]):
        quick = orjson.loads(rules.apply_json(orjson.dumps(document)))
        with patch.object(Masker, "suspects", return_value=Suspects(scalars_in(document), set())):
            walked = applied(rules, document)
        assert quick["payload"] == walked["payload"]
        assert declared(quick) == declared(walked)


@settings(max_examples=150)
@given(planted_documents())
def test_masking_twice_equals_once(document):
    for rules in SCANNING:
        once = applied(rules, document)
        assert applied(rules, once) == once


def test_no_credential_or_card_survives_in_any_place_as_a_value_or_a_key():
    document = json.loads(json.dumps(checkpoint(suite(*varied("email", "x"), split={"a": "x"}))))
    for holder, key in list(places(document["payload"])):
        before = holder[key]
        for secret in (PASSWORD, {PASSWORD: [[{"a": CARD}]]}, [{"a": {"password": "hunter22"}}]):
            holder[key] = secret
            assert not re.search(f"hunter22|{CARD}", json.dumps(applied(Rules(), document))), key
        holder[key] = before


nestings = st.lists(st.sampled_from(["a", "b.c", "count", "value", None]), max_size=8)


@given(nestings, nestings, st.sampled_from(["shape", "fingerprint", "count"]))
def test_no_value_survives_a_rule_at_any_depth(above, below, level):
    cell = "Zelda"
    for key in (*below, "Email", *above):
        cell = {key: cell, "beside": 1} if key else [cell]
    results = [
        failing("user", [cell, json.dumps(cell)], value_set=[cell]),
        expectation(result={"unexpected_rows": [{"user": cell}]}, column="id"),
        expectation(result={"unexpected_list": [[1, cell]]}, column_A="id", column_B="user"),
        expectation(result={"unexpected_list": [{"user": cell}]}, column_list=["id", "user"]),
        expectation("column_max_to_be_between", {"observed_value": cell}, column="user"),
    ]
    document = forwarded(suite(*results))
    assert applied(Rules(), document) == document
    assert "Zelda" not in json.dumps(applied(column_rule("email", level), document))


def test_a_host_with_a_clean_result_never_imports_the_walk():
    code = "import sys, json, convalesce_rules as r; r.Rules().apply(json.load(sys.stdin)); "
    code += "print('convalesce_rules.redaction.walk' in sys.modules)"
    for values, is_walked in ((["lost"], "False\n"), ([PASSWORD], "True\n")):
        text = json.dumps(checkpoint(suite(failing("state", values))))
        assert (
            subprocess.check_output([sys.executable, "-c", code], input=text, text=True)
            == is_walked
        )
