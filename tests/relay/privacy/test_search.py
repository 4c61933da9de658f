"""`--contains` and `--column`."""

import html
import json
import subprocess
import unicodedata
from urllib.parse import quote, quote_plus

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from convalesce_events.codec import encode
from convalesce_events.errors import SettingsError
from convalesce_events.sealing import Keyring, Sealer, generate_keys
from convalesce_relay.demo.receiver import Answer
from convalesce_relay.events.contents import DocumentOpener, Matcher
from convalesce_relay.events.text_search import TextSearch
from convalesce_relay.ids import IdSet
from convalesce_relay.selection import Filters, Selection
from tests.support.events import ids_of, make_document, make_event
from tests.support.incidents import chunks, everything_stored, result
from tests.support.operating import objects, refuse
from tests.support.pipeline import COMMAND, foreign_environment

ENCODERS = [
    lambda text: json.dumps({"cell": text}),
    lambda text: json.dumps([text], ensure_ascii=False).replace("/", "\\/"),
    lambda text: "".join(json.dumps(c)[1:-1] if ord(c) > 127 else f"\\u{ord(c):04X}" for c in text),
    repr,
    ascii,
    quote,
    html.escape,
]
TEXTS = st.text(st.sampled_from([*"aZn7u é'\"\\/\n&ßΣЖ李😀"]), min_size=1, max_size=8)


@given(TEXTS, st.lists(st.sampled_from(ENCODERS), max_size=2), st.sampled_from([str, str.upper]))
def test_a_text_is_found_under_any_escapes_and_in_any_case(text, encoders, case):
    cell = f"<{text}>"
    for encoder in encoders:
        cell = encoder(cell)
    for document in (orjson.dumps([cell]), json.dumps([cell]).encode()):
        assert TextSearch([case(text)]).is_in_json(document)
        assert not TextSearch([text + "q"]).is_in_json(document)


@pytest.mark.parametrize(
    ("text", "cell", "found"),
    [
        ("strasse", "Straße", True),
        ("istanbul", "İSTANBUL", True),
        ("IŞIK", "\u0131ş\u0131k", True),
        ("José", unicodedata.normalize("NFD", "JOSÉ"), True),
        ("Ann O'Hara", "name = 'Ann O''Hara'", True),
        ("Ann Lee", quote_plus("to=Ann Lee"), True),
        ("Zoë", repr("Zoë".encode()), True),
        ("48213", 48213, True),
        ("48213", 48213.0, True),
        ("12.50", 12.5, True),
        ("48213.0", 48213, True),
        ("12000000000000000", 1.2e16, True),
        ("12.50", 112.5, False),
        ("007", 7, False),
        ("nancy", "\nancy", False),
        ("a.c", "abc", False),
    ],
)
def test_spellings_and_numbers(text, cell, found):
    assert TextSearch([text]).is_in_json(orjson.dumps({"list": [cell]})) is found


def matching(events, **filters):
    values = [encode(event) for event in events]
    selection = Selection(None, None, Filters(**filters))
    matcher = Matcher(selection, DocumentOpener(Keyring, None), IdSet(), lambda: values)
    return [matcher.match(value, event) for value, event in zip(values, events)]


@pytest.mark.parametrize(
    "fields",
    [
        {"host": "zoë-laptop"},
        {"checkpoint": "for Zoë"},
        {"dataset_name": "ZOË"},
        {"labels": {"owner": '{"name": "Zo\\u00eb"}'}},
        {"labels": {"zoë": "yes"}},
        {"validations": [{"suite": None, "datasource": None, "asset": "zoë", "success": True}]},
        {"expectations": [{**make_event()["expectations"][0], "column": "Zoë"}]},
    ],
)
def test_every_field_of_the_header_is_searched(fields):
    assert matching([make_event(**fields), make_event()], contains=("zoë",)) == [True, False]


def test_the_bytes_between_fields_are_not_text():
    # Avro writes the letter b before a string of 49 bytes.
    assert matching([make_event(host="ob" + "x" * 47)], contains=("bob",)) == [False]


def test_a_column_is_found_wherever_a_policy_rule_would_find_it():
    in_rows = make_document()
    [expectation_result] = in_rows["payload"]["kwargs"]["validation_result_suite"]["results"]
    expectation_result["result"]["unexpected_rows"] = [{"state": "lost", "Home Phone": "x"}]
    events = [result({"HOME_PHONE": ["x"]}), make_event(in_rows), result({"a": ["home_phone"]})]
    assert matching(events, columns=("home_ph*",)) == [True, True, False]


def test_a_column_is_followed_through_a_query(pipeline):
    def queried(query):
        document = make_document()
        [result] = document["payload"]["kwargs"]["validation_result_suite"]["results"]
        result["expectation_config"] = {
            "type": "unexpected_rows_expectation",
            "kwargs": {"unexpected_rows_query": query},
        }
        result["result"] = {"details": {"unexpected_rows": [{"n": "Ann", "city": "Oslo"}]}}
        return make_event(document)

    events = [queried(f"SELECT {name} AS n, city FROM {{batch}}") for name in ("name", "surname")]
    assert matching(events, columns=("name",)) == [True, False]
    pipeline.publish(events)
    pipeline.drain()
    [row, _] = objects(pipeline, "audit", "--column", "name")
    assert (row["column"], row["values"]) == ("n", 1)


def test_a_result_matches_with_all_its_chunks_or_none():
    events = [*chunks({"name": ["x"]}, {"city": ["Zoë"]}), *chunks({"name": ["x"]}, {"a": ["y"]})]
    assert matching(events, contains=("zoë",), columns=("name",)) == [True, True, False, False]


@pytest.mark.parametrize("more", [{}, {"contains": ("zoë",)}])
def test_a_chunk_without_names_goes_by_those_of_the_other_chunks(more):
    events = []
    for asset in ("customers", "orders"):
        nameless, named = chunks({"name": ["Zoë"]}, {"city": ["Oslo"]}, asset=asset)
        events += [{**nameless, "checkpoint": None, "validations": []}, named]
    found = matching(events, checkpoint="nightly", asset="customers", **more)
    assert found == [True, True, False, False]


@pytest.mark.parametrize("filters", [{"contains": ("",)}, {"contains": (" ",)}, {"columns": ("",)}])
def test_nothing_to_look_for_is_refused(filters):
    with pytest.raises(SettingsError, match="nothing to look for"):
        Filters(**filters)


def test_every_command_filters_and_none_keeps_the_text(pipeline):
    wanted, other = result({"name": ["Zoë Quist"]}), result({"name": ["Ann"]}, host="other")
    pipeline.publish([wanted, other])
    refuse(pipeline, [wanted, other])
    pipeline.drain()
    pipeline.receiver.intercept = lambda _: None
    variables = foreign_environment() | pipeline.relay_variables(LOG_LEVEL="debug")

    def run(*arguments, typed="\ufeffZOË QUIST\r\n"):
        command = [*COMMAND, *arguments, "--contains", "-", "--column", "na*", "--json"]
        done = subprocess.run(command, env=variables, input=typed.encode(), capture_output=True)
        assert done.returncode == 0, done.stderr
        assert b"quist" not in done.stderr.lower()
        return [json.loads(line) for line in done.stdout.splitlines()]

    for command in (["tail", "--no-follow"], ["trace"], ["dlq", "list"]):
        assert ids_of(run(*command)) == ids_of([wanted])
    assert [each["host"] for each in run("fleet", "--by", "host")] == ["worker-1"]
    assert run("dlq", "redrive")[0]["delivered"] == 1
    assert run("replay", "--since", "1h")[0]["selected"] == 1
    assert ids_of(pipeline.receiver.observations) == ids_of([wanted, wanted])
    assert ids_of(objects(pipeline, "dlq", "list", "--host", "oth*")) == ids_of([other])
    stored, groups = everything_stored(pipeline)
    assert b"quist" not in stored.lower()
    assert not [name for name in groups if "replay" in name]


def test_what_cannot_be_opened_is_counted_and_named(pipeline):
    public, private = generate_keys()
    sealed = result({"name": ["Zoë"]}, sealer=Sealer(public))
    pipeline.publish([sealed, result({"name": ["Ann"]})])
    for settings in ({}, {"SEAL_PRIVATE_KEYS": generate_keys()[1]}):
        done = pipeline.run("tail", "--no-follow", "--contains", "zoë", **settings)
        assert (done.returncode, done.stdout) == (3, "")
        assert ids_of([sealed])[0] in done.stderr
        assert "1 result, named above" in done.stderr
    found = objects(pipeline, "trace", "--contains", "zoë", SEAL_PRIVATE_KEYS=private)
    assert ids_of(found) == ids_of([sealed])


def test_a_redrive_prints_a_refusals_explanation_and_nothing_keeps_it(pipeline):
    pipeline.publish([make_event()])
    key = pipeline.receiver.ingest_key
    words = f"suite too long\n\x1b[31m for ann@example.com with {key} " + "pad " * 500
    pipeline.receiver.intercept = lambda sent: Answer(422, body=words.encode()) if sent else None
    relay = pipeline.drain(LOG_LEVEL="debug")
    done = pipeline.run("dlq", "redrive", LOG_LEVEL="debug")
    assert done.returncode == 3
    assert "Convalesce answered 422: suite too long" in done.stdout
    assert not any(text in done.stdout for text in ("ann@", key, "\x1b", "pad " * 100))
    headers = [each.headers() for each in pipeline.dead_letters()]
    assert "too long" not in f"{relay.stderr}{done.stderr}{headers}{everything_stored(pipeline)}"
