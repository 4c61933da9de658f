import copy
import json

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from convalesce_rules.environment import SettingsRules, collect_settings

KEY = "ingest-key-123456"
OTHER_KEY = "the-relay-s-own-key"

# What convalesce-emit-gx 1.0.0 posted: secret, keyed_by, name, value, fingerprint.
PUBLISHED = [
    (KEY, "a3a03aba732c1992", "DB_PASSWORD", "hunter2", "a283c3313dab2323"),
    (KEY, "a3a03aba732c1992", "API_TOKEN", "pässwörd-✓", "04d8f7031dafeafc"),
    (KEY, "a3a03aba732c1992", "EMPTY_SECRET", "", "fd393438bcda1a1a"),
    (KEY, "a3a03aba732c1992", "LONG", "ab " * 101, "abf391212baad3ca"),
    (KEY, "a3a03aba732c1992", "SUR_SECRET", "a\udcff", "107e662f5998b511"),
    ("fingerprint-clé", "fbee7ef87bffd4c5", "DB_PASSWORD", "hunter2", "76fb78042d5de2e2"),
    ("padded", "c7a1b9786ccbc4c1", "DB_PASSWORD", " hunter2 ", "92fc07d9bf612d0f"),
]


def collect(environ, secret=KEY, sealed=False, **options):
    return collect_settings(environ, secret=secret, sealed=sealed, **options)


def item(name, **content):
    return {"kind": "environment", "name": name, **content}


def forms(settings):
    return {item["name"]: list(item)[2] for item in settings["items"]}


def judge(settings, secret=OTHER_KEY, **options):
    payload, declared = {"settings": copy.deepcopy(settings)}, []
    SettingsRules(secret=secret, **options).apply(payload, lambda *item: declared.append(item))
    return payload.get("settings"), declared


@pytest.mark.parametrize(("secret", "keyed_by", "name", "value", "expected"), PUBLISHED)
def test_fingerprints_equal_the_published_plugin_s(secret, keyed_by, name, value, expected):
    assert collect({name: value}, secret).settings == {
        "items": [item(name, fingerprint=expected)],
        "keyed_by": keyed_by,
    }


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PW", "x"),
        ("db_pass", "x"),
        ("GITHUB_PAT", "x"),
        ("AIRFLOW_CONN_SHOP", "x"),
        ("SLACK_WEBHOOK", "x"),
        ("STORE", "AccountName=a;AccountKey=x;"),
        ("ALERTS", "https://hooks.slack.com/services/T/B/x"),
        ("ALERTS", "https://chat.example.com/hooks/x"),
        ("HEADER", "Bearer x"),
        ("HTTP_PROXY", "http://ann:p w@proxy:3128"),
        ("OPTIONS", '{"password": "x"}'),
        ("JAVA_OPTS", "-Xmx1g -Djavax.net.ssl.keyStorePassword=x"),
        ("THING", "wJalrXUtnFEMI/K7MDENG/" + "bPxRfiCYEXAMPLEKEY"),
        ("THING", "123e4567-e89b-12d3-a456-426614174000"),
        ("THING", "q7$Lm2#xP9!vR4&t"),
        ("NOTES", "a " * 150 + "b"),
    ],
)
def test_what_reads_as_a_credential_or_is_long_goes_as_a_fingerprint(name, value):
    assert forms(collect({name: value}).settings) == {name: "fingerprint"}


def test_the_rest_go_as_values_sorted_by_name():
    environ = {
        "PATH": "/usr/local/bin:/opt/python3.11/bin",
        "DATABASE_URL": "postgresql://ann@db:5432/shop?sslmode=require",
        "JAVA_OPTS": "-Xmx1g -Dmode=fast",
        "NOTES": "a " * 150,
        "EMPTY": "",
        "CONVALESCE_KAFKA_BOOTSTRAP_SERVERS": "broker-1.example.com:9092",
    }
    collected = collect(environ)
    assert collected.settings["items"] == [item(n, value=environ[n]) for n in sorted(environ)]
    assert collected.excluded == []


@pytest.mark.parametrize("prefix", ["CONVALESCE_", "CUSTOMER_CONVALESCE_"])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("INGEST_KEY", "{}"),
        ("API_KEY", "{}"),
        ("FINGERPRINT_KEY", "{}"),
        ("SEAL_PRIVATE_KEYS", "another-key, {}"),
        ("KAFKA_SASL_PASSWORD", "{}"),
        ("KAFKA_SSL_KEY_PEM", "{}"),
        ("KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET", "{}"),
        ("KAFKA_SASL_JAAS_CONFIG", 'Module required username="ann" password="{}";'),
        ("SCHEMA_REGISTRY_PASSWORD", "{}"),
        ("SCHEMA_REGISTRY_BASIC_AUTH_USER_INFO", "ann:{}"),
        ("SCHEMA_REGISTRY_URL", "https://ann:{}@registry"),
    ],
)
def test_our_own_secrets_and_copies_of_them_are_never_sent_in_any_form(prefix, name, value):
    environ = {prefix + name: value.format("opensesame"), "COPY": "a opensesame b", "TZ": "UTC"}
    collected = collect(environ)
    assert forms(collected.settings) == {"TZ": "value"}
    assert collected.excluded == [{"path": "settings.environment", "reason": "secret redacted"}]


def test_a_secret_that_came_from_a_file_is_not_sent_either():
    collected = collect({"A": "short", "B": KEY, "C": "shorter"}, own_secrets=["short"])
    assert forms(collected.settings) == {"C": "value"}


def test_skip_takes_exact_names_or_globs_on_host_and_relay():
    environ = dict.fromkeys(["AA", "AAB", "aa", "AWS_REGION", "AWS_SECRET"], "1")
    skip = [" AA ", "AWS_*"]
    on_host = collect(environ, skip=skip)
    on_relay, declared = judge(collect(environ).settings, skip=skip)
    assert list(forms(on_host.settings)) == list(forms(on_relay)) == ["AAB", "aa"]
    assert declared == [("settings.environment", "setting skipped")]
    assert on_host.excluded == [{"path": "settings.environment", "reason": "setting skipped"}]


def test_at_most_500_settings_go_and_the_cut_is_declared():
    environ = {f"V{number:03}": "1" for number in range(501)}
    collected = collect(environ)
    assert list(forms(collected.settings)) == sorted(environ)[:500]
    assert collected.excluded == [
        {"path": "settings.environment", "reason": "limited to 500 names"}
    ]
    judged, declared = judge({"items": [item(name, value="1") for name in environ]})
    assert judged["items"] == collected.settings["items"]
    assert declared == [("settings.environment", "limited to 500 names")]


def test_bytes_that_are_not_utf8_still_give_strict_json():
    collected = collect({"N\udcfe": "a\udcff", "PW_\udcfe": "x"}, secret=None)
    assert orjson.loads(orjson.dumps(list(collected)))[0] == {
        "items": [item("N\\udcfe", value="a\\udcff")]
    }


def test_a_host_with_no_key_leaves_credentials_out_and_says_so():
    collected = collect({"DB_PW": "x", "TZ": "UTC"}, secret=None)
    assert collected.settings == {"items": [item("TZ", value="UTC")]}
    assert collected.excluded == [
        {"path": "settings.environment.DB_PW", "reason": "no key to fingerprint with"}
    ]
    assert collected.unkeyed
    assert not collect({"TZ": "UTC"}, secret=None).unkeyed


def test_a_sealed_host_s_digests_pass_its_own_rules_and_are_keyed_by_the_relay():
    def relayed(value):
        collected = collect({"DB_PW": value}, secret=None, sealed=True)
        assert forms(collected.settings) == {"DB_PW": "digest"}
        assert judge(collected.settings, secret=None) == (collected.settings, [])
        return judge(collected.settings, secret=KEY)[0]

    assert forms(relayed("x")) == {"DB_PW": "fingerprint"}
    assert relayed("x") == relayed("x") != relayed("y")
    assert relayed("x")["keyed_by"] != collect({"DB_PW": "x"}).settings["keyed_by"]


def test_the_relay_fingerprints_what_a_host_should_have():
    judged, declared = judge({"items": [item("DB_PW", value="x")]}, secret=KEY)
    assert judged == collect({"DB_PW": "x"}).settings
    assert declared == [("settings.environment.DB_PW", "credential masked")]


@pytest.mark.parametrize("content", [{"value": "x"}, {"digest": "a" * 64}])
def test_hashes_under_different_keys_never_share_a_keyed_by(content):
    host = collect({"API_TOKEN": "x"}).settings
    judged, declared = judge({**host, "items": [*host["items"], item("DB_PW", **content)]})
    assert judged == host
    assert declared == [("settings.environment.DB_PW", "secret redacted")]


def test_the_relay_can_drop_all_settings():
    assert judge(collect({"TZ": "UTC"}).settings, send=False) == (
        None,
        [("settings", "settings not sent")],
    )


TEXTS = st.sampled_from(["environment", "TZ", "DB_PW", "Bearer hunter", "a" * 16, "b" * 64])
FIELDS = st.sampled_from(["items", "keyed_by", "kind", "name", "value", "fingerprint", "digest"])
JUNK = st.recursive(
    TEXTS | st.none() | st.integers(0, 1),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner, max_size=3),
    max_leaves=4,
)
ITEMS = st.builds(
    lambda name, form, content: item(name, **{form: content}),
    TEXTS,
    FIELDS.filter("name".__ne__),
    TEXTS | JUNK,
)


@given(JUNK | st.fixed_dictionaries({"items": st.lists(ITEMS | JUNK, max_size=4)}))
def test_whatever_a_host_sends_comes_out_clean_and_settled(settings):
    once, _ = judge(settings)
    assert "hunter" not in json.dumps(once)
    assert "digest" not in json.dumps(once)
    if once is not None:
        assert judge(once) == (once, [])
