import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from convalesce_rules.credentials import Masker

GONE = {"redacted": True}
METHODS = ("batch_spec", "actions", "action_results", "tree")
OUR_ACTION = {
    "type": "convalesce_emit",
    "name": "token check",
    "platform": "postgres",
    "dataset_name": "shop.public.secrets",
    "platform_instance": None,
}


def run(method, value, masker=None):
    declared = {}
    masked = getattr(masker or Masker(), method)(copy.deepcopy(value), "$", declared.__setitem__)
    return masked, declared


def test_a_batch_spec_keeps_its_harmless_facts():
    spec = {
        "data_asset_name": "password_resets",
        "table_name": "access_token",
        "path": "s3://secrets/tokens/2024.csv",
        "query": "SELECT token FROM access_token",
        "batch_identifiers": {"token": "a", "password": "b"},
        "partitioner_kwargs": {"column_name": "token", "batch_identifiers": {"token": "a"}},
        "reader_method": "read_csv",
        "reader_options": {
            "sep": ";",
            "key": "hdf_table",
            "usecols": ["password", "token"],
            "dtype": {"password": "str"},
            "storage_options": {
                "anon": False,
                "account_name": "acct",
                "client_kwargs": {"endpoint_url": "http://minio:9000", "region_name": "eu"},
                "default_block_size": 1024,
            },
        },
    }
    assert run("batch_spec", spec) == (spec, {})


@pytest.mark.parametrize(
    "name", ["key", "account_key", "Cookie", "PASSPHRASE", "token", "a_name_nobody_foresaw"]
)
def test_storage_options_keep_only_what_is_known_to_be_safe(name):
    masked, declared = run("batch_spec", {"reader_options": {"storage_options": {name: "x"}}})
    assert masked == {"reader_options": {"storage_options": {name: GONE}}}
    assert declared == {f"$.reader_options.storage_options.{name}": "secret redacted"}


def test_reader_options_lose_their_credentials():
    options = {
        "con": {"host": "db", "port": 5432, "password": 1234, "query": {"a": "b"}},
        "sql": "SELECT 1 WHERE password = 'x'",
        "url": "jdbc:postgresql://db/shop?password=x",
        "sfPassword": "x",
        "auth": ["ann", "x"],
        "storage_options": {"connection_string": "AccountName=a;AccountKey=x;"},
    }
    masked, declared = run("batch_spec", {"reader_options": options})
    assert masked["reader_options"] == {
        "con": {"host": "db", "port": 5432, "password": GONE, "query": {"a": GONE}},
        "sql": "SELECT 1 WHERE password = '***'",
        "url": "jdbc:postgresql://db/shop?password=***",
        "sfPassword": GONE,
        "auth": {"redacted": True, "count": 2},
        "storage_options": {"connection_string": "AccountName=a;AccountKey=***;"},
    }
    assert len(declared) == 7
    assert declared["$.reader_options.sql"] == "credential masked"


def test_other_actions_keep_only_what_is_known_to_be_safe():
    slack = {"type": "slack", "name": "alert", "slack_token": None, "notify_on": "all"}
    custom = {"type": "custom", "name": "mine", "retries": 3, "loud": True}
    actions = [{**slack, "slack_webhook": "x"}, {**custom, "target": "x"}, OUR_ACTION]
    assert run("actions", actions) == (
        [{**slack, "slack_webhook": GONE}, {**custom, "target": GONE}, OUR_ACTION],
        {"$[0].slack_webhook": "secret redacted", "$[1].target": "secret redacted"},
    )


def test_the_action_context_hides_settings_and_called_urls_but_keeps_links_to_data_docs():
    docs = [
        {"type": "update_data_docs", "name": "docs"},
        {"id": {"secret": "https://docs.example.com/a.html"}},
    ]
    api = [{"type": "api", "url": "x"}, {"partition-7": "posted to https://example.com/abc ok"}]
    masked, declared = run("action_results", {"data": [docs, api]})
    assert masked["data"] == [
        docs,
        [{"type": "api", "url": GONE}, {"partition-7": "posted to https://example.com/*** ok"}],
    ]
    assert declared == {"$.data[1][0].url": "secret redacted", "$.data[1][1]": "credential masked"}


def test_a_withheld_setting_that_an_action_repeats_is_masked_there_too():
    context = {"data": [[{"type": "custom", "room": "opensesame"}, {"said": "to opensesame"}]]}
    masked, _ = run("action_results", context)
    assert masked["data"] == [[{"type": "custom", "room": GONE}, {"said": "to ***"}]]


def test_a_0x_payload_is_judged_whatever_its_actions_are_named():
    docs = {"local_site": "https://docs.example.com/a.html", "class": "UpdateDataDocsAction"}
    payload = {"secret": docs, "token": {"class": "Mine", "status": "sent", "routing_key": "x"}}
    masked, _ = run("action_results", payload)
    assert masked == {
        "secret": docs,
        "token": {"class": "Mine", "status": "sent", "routing_key": GONE},
    }


def test_an_open_tree_is_never_judged_by_name():
    meta = {"password": "policy", "token": ["a"], "lock": {"secret": 1}, "log": "kept"}
    assert run("tree", meta) == (meta, {})


def test_credentials_in_keys_are_masked_without_losing_an_entry_or_entering_a_path():
    meta = {"pg://a:one@db": "pg://a:x@db", "pg://a:two@db": 2, "mine": "my-ingest-key"}
    masked, declared = run("tree", meta, Masker(["my-ingest-key"]))
    assert masked == {"pg://a:***@db": "pg://a:***@db", "*** 2": 2, "mine": "***"}
    assert declared == {
        "$.pg://a:***@db": "credential masked",
        "$.*** 2": "credential masked",
        "$.mine": "ingest key masked",
    }


def test_a_text_found_clean_in_one_place_is_still_judged_in_another():
    masker = Masker()
    for _ in range(2):
        masked, _ = run("batch_spec", {"path": "x", "storage_options": {"key": "x"}}, masker)
        assert masked == {"path": "x", "storage_options": {"key": GONE}}


@pytest.mark.parametrize("method", METHODS)
def test_what_is_too_deep_or_not_json_is_withheld(method):
    deep = "pg://a:hunter@db"
    for _ in range(5000):
        deep = {"name": deep}
    value = {"name": deep, "type": ("pg://a:hunter@db",)}
    assert "hunter" not in json.dumps(getattr(Masker(), method)(value, "$", lambda *_: None))


NAMES = st.sampled_from(
    [
        *("data", "type", "name", "class", "action", "con", "query", "storage_options", "key"),
        *("password", "dtype", "redacted", "count", "other", "pg://a:hunter@db"),
    ]
)
LEAVES = st.sampled_from([None, True, 0, 7, "", "plain", "update_data_docs", "pg://a:hunter@db"])
TREES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=8
)


@given(TREES)
def test_any_shape_comes_out_clean_with_changes_declared_once(value):
    masker = Masker()
    for method in METHODS:
        once, declared = run(method, value, masker)
        assert "hunter" not in json.dumps([once, declared])
        assert bool(declared) == (once != value)
        assert run(method, once, masker) == (once, {})
