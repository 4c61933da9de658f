"""Content that GX does not shape: reader options, other actions, and what people wrote."""

import json

import pytest

from convalesce_rules import Rules, validations
from tests.rules.documents import (
    WITHHELD,
    applied,
    checkpoint,
    counted,
    declared,
    expectation,
    forwarded,
    judged,
    suite,
)

URL = "pg://a:{}@db".format


def spec_after(**spec):
    document = applied(Rules(), forwarded(suite(expectation(column="id"), **spec)))
    kept = validations(document)[0].batch_spec
    return {name: kept[name] for name in spec}, document["excluded"]


def envelope_after(**kwargs):
    document = checkpoint(suite(expectation(column="id")))
    given = document["payload"]["kwargs"]
    given["checkpoint_result"]["checkpoint_config"]["actions"] = kwargs.pop("actions", [])
    given.update(kwargs)
    document = applied(Rules(), document)
    return document["payload"]["kwargs"], declared(document)


def test_a_batch_spec_keeps_its_harmless_facts():
    spec = {
        "table_name": "access_token",
        "path": "s3://secrets/tokens/2024.csv",
        "query": "SELECT token FROM access_token",
        "reader_options": {
            "sep": ";",
            "key": "hdf_table",
            "usecols": ["password", "token"],
            "dtype": {"password": "str"},
            "params": {"account_key": 1042},
            "storage_options": {
                "anon": False,
                "account_name": "acct",
                "client_kwargs": {"endpoint_url": "http://minio:9000", "region_name": "eu"},
                "default_block_size": 1024,
            },
        },
    }
    assert spec_after(**spec) == (spec, [])


@pytest.mark.parametrize("name", ["key", "account_key", "Cookie", "a_name_nobody_foresaw"])
def test_storage_options_keep_only_what_is_known_to_be_safe(name):
    kept, (item,) = spec_after(reader_options={"storage_options": {name: "x"}})
    assert kept == {"reader_options": {"storage_options": {name: WITHHELD}}}
    assert item["path"].endswith(f".reader_options.storage_options.{name}")


def test_reader_options_lose_their_credentials():
    options = {
        "con": {"host": "db", "port": 5432, "password": 1234, "query": {"a": "b"}},
        "sql": "SELECT 1 WHERE password = 'x'",
        "url": "jdbc:postgresql://db/shop?password=x",
        "sfPassword": "x",
        "auth": ["ann", "x"],
        "filters": [["password", "==", "x"]],
        "storage_options": {"connection_string": "AccountName=a;AccountKey=x;"},
    }
    kept, excluded = spec_after(reader_options=options)
    assert kept["reader_options"] == {
        "con": {"host": "db", "port": 5432, "password": WITHHELD, "query": {"a": WITHHELD}},
        "sql": "SELECT 1 WHERE password = '***'",
        "url": "jdbc:postgresql://db/shop?password=***",
        "sfPassword": WITHHELD,
        "auth": counted(2),
        "filters": counted(1),
        "storage_options": {"connection_string": "AccountName=a;AccountKey=***;"},
    }
    assert len(excluded) == 8


def test_other_actions_keep_only_what_is_known_to_be_safe():
    slack = {"type": "slack", "name": "token check", "slack_token": None, "notify_on": "all"}
    custom = {"type": "custom", "dataset_name": "shop.secrets", "retries": 3, "loud": True}
    kwargs, _ = envelope_after(actions=[{**slack, "slack_webhook": "x"}, {**custom, "to": "x"}])
    assert kwargs["checkpoint_result"]["checkpoint_config"]["actions"] == [
        {**slack, "slack_webhook": WITHHELD},
        {**custom, "to": WITHHELD},
    ]


def test_outcomes_hide_settings_and_called_urls_but_keep_links_to_data_docs():
    page = {"site": "https://docs.example.com/a.html"}
    docs = [{"type": "update_data_docs", "name": "docs"}, {"id": {**page, "password": "x"}}]
    api = [{"type": "api", "room": "opensesame"}, {"a-7": "https://example.com/b to opensesame"}]
    kwargs, found = envelope_after(action_context={"data": [docs, api]})
    assert kwargs["action_context"]["data"] == [
        [docs[0], {"id": {**page, "password": WITHHELD}}],
        [{"type": "api", "room": WITHHELD}, {"a-7": "https://example.com/*** to ***"}],
    ]
    assert ("kwargs.action_context.data[1][1]", "credential masked") in found


def test_a_0x_payload_is_judged_whatever_its_actions_are_named():
    docs = {"local_site": "https://docs.example.com/a.html", "class": "UpdateDataDocsAction"}
    mine = {"class": "Mine", "status": "sent"}
    given = {"secret": docs, "token": {**mine, "routing_key": "x"}, "password": "x"}
    assert envelope_after(payload=given)[0]["payload"] == {
        "secret": docs,
        "token": {**mine, "routing_key": WITHHELD},
        "password": WITHHELD,
    }


def test_a_schemas_keys_are_names_and_not_announcements():
    schema = {"properties": {"password": {"type": "string"}}}
    document = forwarded(suite(expectation(column="user", json_schema=schema)))
    assert applied(Rules(), document) == document


def test_credentials_in_keys_are_masked_without_losing_an_entry_or_entering_a_path():
    meta = {URL("one"): URL("x"), URL("two"): 2, "mine": "my-ingest-key"}
    document = forwarded(suite(expectation(column="id", meta=meta)))
    document = applied(Rules(own_secrets=["my-ingest-key"]), document)
    (result,) = validations(document)[0].results
    assert result["expectation_config"]["meta"] == {
        URL("***"): URL("***"),
        "*** 2": 2,
        "mine": "***",
    }
    assert {(path.rpartition("meta.")[2], reason) for path, reason in declared(document)} == {
        (URL("***"), "credential masked"),
        ("*** 2", "credential masked"),
        ("mine", "ingest key masked"),
    }


def test_validations_whose_keys_differ_only_in_a_credential_both_arrive():
    suites = [suite(expectation(column="id"), asset=URL(word)) for word in ("hunter1", "hunter2")]
    document = applied(Rules(), checkpoint(*suites))
    assert "hunter" not in json.dumps(document)
    assert len(validations(document)) == 2


@pytest.mark.parametrize(
    ("written", "crossing"),
    [
        (
            ["--host", "db", "--password", "hunter", "-v"],
            ["--host", "db", "--password", WITHHELD, "-v"],
        ),
        (
            {"credentials": {"prod": "x7Kq9ZpL2mWd", "user": "ann", "client_id": "b3Vn8RtY5cXe"}},
            {"credentials": {"prod": "***", "user": "ann", "client_id": "b3Vn8RtY5cXe"}},
        ),
    ],
)
def test_a_name_also_speaks_for_the_next_argument_and_for_what_is_nested(written, crossing):
    result = judged(Rules(), expectation(meta={"job": written}))
    assert result["expectation_config"]["meta"] == {"job": crossing}


def test_an_audit_row_loses_both_values_of_a_credential_and_keeps_any_other():
    def changes(hidden):
        return [
            {"id": 1, "field": "password", "old_value": hidden, "new_value": hidden},
            {"id": 2, "field": "state", "old_value": "new", "new_value": "paid"},
        ]

    result = {"unexpected_rows": changes("hunter")}
    expectation_result = judged(
        Rules(), expectation(result=result, meta={"log": changes("hunter")}, column="id")
    )
    assert expectation_result["result"]["unexpected_rows"] == changes(WITHHELD)
    assert expectation_result["expectation_config"]["meta"] == {"log": changes(WITHHELD)}
