"""What a body becomes, and what the relay's rules then make of it. No server is involved."""

import base64
import json
import random
import uuid
from pathlib import Path

import orjson
import pytest

from convalesce_events.codec import decode
from convalesce_events.document import inflate, open_document
from convalesce_events.errors import SettingsError
from convalesce_events.sealing import Keyring, generate_keys
from convalesce_gateway import wiring
from convalesce_gateway.errors import Refusal
from convalesce_gateway.intake import Post
from convalesce_rules import Rules, parse_policy
from tests.support.events import encode_v1, make_document, make_event, suite_result
from tests.support.gateway import (
    TOKEN,
    events_body,
    make_chunks,
    make_observation,
    merged,
    observations_body,
)

SAVED = Path(__file__).parents[1] / "events" / "saved"
LIMIT = 5_000_000


def convert(route, body, max_record_bytes=1_000_000, sender="", **variables):
    variables = {"gateway_tokens": TOKEN, **variables}
    intake = wiring.build_intake(wiring.read_settings(variables), variables)
    gzipped = route == "observations"
    post = Post(body, gzipped, TOKEN.encode(), sender, "10.0.0.7", max_record_bytes)
    return getattr(intake, route)(post, LIMIT).records


def events_of(*observations, **options):
    records = convert("observations", observations_body(*observations), **options)
    return [decode(record.value) for record in records]


def relayed(events, policy=""):
    """Gives the payload as Convalesce would have it."""
    rules = Rules(policies=[parse_policy(policy)] if policy else [])
    return merged(
        {**event, **orjson.loads(rules.apply_json(inflate(event, Keyring())))} for event in events
    )


def with_meta(**meta):
    return {"kwargs": {"validation_result_suite": {"results": [], "meta": meta}}}


def meta_after(**meta):
    return relayed(events_of(make_observation(with_meta(**meta))))["kwargs"][
        "validation_result_suite"
    ]["meta"]


def test_an_observation_keeps_its_identity_and_facts():
    sent = make_observation(emitted_at="2024-05-06T09:08:09.123456+02:00", tool_version="0.18.22")
    [event] = events_of(sent, sender="risk", labels="env=prod")
    assert str(event["observation_id"]) == sent["observation_id"]
    assert event["emitted_at"].isoformat() == "2024-05-06T07:08:09.123456+00:00"
    assert (event["gx_version"], event["client_version"]) == ("0.18.22", "1.0.0")
    assert (event["host"], event["labels"]) == ("risk", {"env": "prod", "sender": "risk"})
    assert [each["column"] for each in event["expectations"]] == ["state"]
    assert relayed([event]) == sent["payload"]


def test_credentials_and_tokens_are_masked_before_kafka_and_the_rest_is_sealed():
    password = uuid.uuid4().hex
    public, private = generate_keys()
    payload = make_document([f"postgresql://ann:{password}@db/shop", f"see {TOKEN}", "lost"])
    [event] = events_of(make_observation(payload["payload"]), seal_public_key=public)
    text = inflate(event, Keyring([private])).decode()
    assert event["seal_key_id"]
    assert (password in text, TOKEN in text, "lost" in text) == (False, False, True)


def test_a_sender_cannot_write_the_rules_private_notes():
    sent = make_observation(context={"": {"first": 7}}, chunk={"dataset_name": "other"})
    document = open_document(events_of(sent)[0], Keyring())
    assert "chunk" not in document
    assert "first" not in document["context"][""]


def test_references_are_written_in_full_in_any_order():
    inner = {"n": 1}
    outer = {"inner": inner, "again": inner}
    written = {"inner": {**inner, "$id": 2}, "again": {"$ref": 2}, "$id": 1}
    assert meta_after(early=[{"$ref": 1}], a=written, b={"$ref": 1}) == {
        "early": [outer],
        "a": outer,
        "b": outer,
    }


def test_what_only_looks_like_a_reference_stays():
    meta = {"a": {"$ref": "#/x"}, "b": {"$ref": 3}, "c": {"$id": 1, "n": 2}, "d": {"$ref": True}}
    assert meta_after(**meta) == meta


def test_a_cycle_is_cut_and_declared():
    [event] = events_of(make_observation(with_meta(a={"n": 1, "self": {"$ref": 4}, "$id": 4})))
    document = open_document(event, Keyring())
    assert document["payload"] == with_meta(a={"n": 1, "self": {"redacted": True}})
    assert [each["reason"] for each in document["excluded"]] == ["cycle"]


def test_a_shared_object_is_judged_in_each_place():
    password = uuid.uuid4().hex
    meta = meta_after(note={"text": password, "$id": 1}, password={"$ref": 1})
    assert password not in json.dumps(meta["password"])


@pytest.mark.parametrize(
    "meta",
    [
        {f"a{n}": {"$id": n, "x": [{"$ref": n - 1}] * 9} for n in range(1, 40)},
        {"big": {"$id": 1, "text": "x" * 100_000}, "copies": [{"$ref": 1}] * 100},
        {"big": {"$id": 1, "x" * 100_000: 1}, "copies": [{"$ref": 1}] * 100},
        {"big": {"$id": 1, "n": [10**4000] * 30}, "copies": [{"$ref": 1}] * 100},
    ],
    ids=["nested", "text", "key", "numbers"],
)
def test_references_that_multiply_are_refused(meta):
    with pytest.raises(Refusal, match=r"\$ref adds") as refused:
        events_of(make_observation(with_meta(**meta)))
    assert refused.value.status == 413


def test_a_chain_of_references_counts_as_depth():
    chain = {f"a{n}": {"$id": n, "next": {"$ref": n + 1}} for n in range(2_000)}
    with pytest.raises(Refusal, match="levels deep"):
        events_of(make_observation(with_meta(**chain)))


@pytest.mark.parametrize(("depth", "reasons"), [(50, []), (70, ["nested too deeply"])])
def test_deep_data_is_cut_as_on_a_host(depth, reasons):
    deep = json.loads('{"a":' * depth + "1" + "}" * depth)
    [event] = events_of(make_observation(with_meta(deep=deep)))
    assert [each["reason"] for each in open_document(event, Keyring())["excluded"]] == reasons


def test_long_integers_keep_their_digits_and_a_lone_surrogate_costs_nothing_else():
    meta = meta_after(big=10**25 + 1, text="a\ud800b", other="whole")
    assert (str(meta["big"]), meta["other"]) == (str(10**25 + 1), "whole")


def test_a_reference_into_another_chunk_can_still_be_joined():
    identifier = {"expectation_suite_identifier": {"expectation_suite_name": "orders", "$id": 61}}
    chunks = make_chunks(
        {"kwargs": {"validation_result_suite_identifier": identifier}},
        {"kwargs": {"expectation_suite_identifier": {"$ref": 61}}},
    )
    assert relayed([events_of(chunk)[0] for chunk in chunks]) == merged(chunks)


def in_chunks(result, **beside):
    """Splits a result as the published plugin does, and converts each chunk alone."""
    chunks = make_chunks({"args": []}, {"kwargs": {"validation_result_suite": result}}, beside)
    return chunks, [events_of(chunk)[0] for chunk in chunks]


def test_chunks_keep_their_places_and_share_a_partition():
    chunks, events = in_chunks(suite_result(), dataset_name="shop.orders")
    assert [(each["chunk_index"], each["chunk_count"]) for each in events] == [
        (0, 3),
        (1, 3),
        (2, 3),
    ]
    assert relayed(events) == merged(chunks)
    assert len({each.key for each in convert("observations", observations_body(*chunks))}) == 1


@pytest.mark.parametrize(
    "policy",
    [
        '[[rule]]\ndataset_name = "hr.*"\nvalues = "count"',
        '[[rule]]\nasset = "orders"\ncolumn = "state"\nvalues = "count"',
        'default = "count"\n[[rule]]\ndataset_name = "shop.*"\nvalues = "send"',
    ],
)
def test_a_policy_holds_for_a_chunk_whose_names_are_elsewhere(policy):
    _, events = in_chunks(suite_result(["row value"]), dataset_name="hr.staff")
    assert "row value" in json.dumps(relayed(events))
    assert "row value" not in json.dumps(relayed(events, policy))


def test_a_rule_for_another_asset_leaves_a_chunk_alone():
    _, events = in_chunks(suite_result(["row value"]))
    policy = '[[rule]]\nasset = "staff"\nvalues = "count"'
    assert "row value" in json.dumps(relayed(events, policy))


def test_a_policy_holds_when_the_query_that_renames_a_column_is_in_another_chunk():
    result = suite_result(["row value"])
    result["meta"]["batch_spec"] = {"query": "SELECT email AS state FROM staff"}
    parts = [{"results": result.pop("results")}, result]
    chunks = make_chunks(*({"kwargs": {"validation_result_suite": part}} for part in parts))
    policy = '[[rule]]\ncolumn = "email"\nvalues = "count"'
    assert "row value" not in json.dumps(relayed(events_of(*chunks), policy))

    with pytest.raises(Refusal, match="another chunk"):
        events_of(*make_chunks(with_meta(batch_spec={"$ref": 9}), {}))


def test_chunks_agree_on_a_withheld_batch_id_and_do_not_store_its_salt():
    result = suite_result()
    result["results"][0]["expectation_config"]["kwargs"]["batch_id"] = "warehouse-orders-who_ann"
    result["meta"]["active_batch_definition"]["batch_identifiers"] = {"who": "ann"}
    [chunk, _] = make_chunks({"kwargs": {"validation_result_suite": result}}, {})
    first, second = (
        open_document(events_of(chunk, gx_send_samples="false")[0], Keyring()) for _ in range(2)
    )
    assert first == second
    assert "who_ann" not in json.dumps(first)
    guess = {"payload": chunk["payload"], "excluded": [], "chunk": first["chunk"]}
    Rules(send_samples=False).apply(guess)

    def batch_id(document):
        [expectation_result] = document["payload"]["kwargs"]["validation_result_suite"]["results"]
        return expectation_result["expectation_config"]["kwargs"]["batch_id"]

    assert batch_id(guess) != batch_id(first)


def test_a_result_too_large_for_the_topic_is_split_and_a_chunk_is_cut():
    chance = random.Random(1)
    result = suite_result()
    result["results"] = [
        suite_result([f"{chance.random()}" for _ in range(500)])["results"][0] for _ in range(20)
    ]
    payload = {"kwargs": {"validation_result_suite": result}}
    events = events_of(make_observation(payload), max_record_bytes=40_000)
    assert len(events) > 1
    assert relayed(events) == payload

    [event] = events_of(make_chunks({}, payload)[1], max_record_bytes=40_000)
    assert (event["chunk_index"], event["chunk_count"], len(event["expectations"])) == (1, 2, 20)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"tool": "dbt"}, "only results of Great Expectations"),
        ({"observation_id": "7"}, "observation_id"),
        ({"emitted_at": "2024-01-01T00:00:00"}, "emitted_at"),
        ({"payload": []}, "payload"),
        ({"chunk_index": 2, "chunk_count": 2}, "chunk_index"),
        ({"chunk_count": 2}, "chunk_index"),
    ],
)
def test_a_bad_observation_is_refused_by_name(fields, named):
    with pytest.raises(Refusal, match=named) as refused:
        events_of(make_observation(), {**make_observation(), **fields})
    assert refused.value.status == 422


@pytest.mark.parametrize("name", ["v1.plain", "v1.sealed", "v2.plain", "v2.sealed"])
def test_a_stored_event_passes_whole_and_gains_only_its_senders_label(name):
    value = (SAVED / f"validation_event_{name}.avro").read_bytes()
    assert [each.value for each in convert("events", events_body(value))] == [value]
    [labelled] = convert("events", events_body(value), sender="risk")
    event = decode(value)
    assert decode(labelled.value) == {**event, "labels": {**event["labels"], "sender": "risk"}}


def test_a_host_cannot_claim_another_senders_name():
    body = events_body(make_event(labels={"sender": "finance"}))
    assert decode(convert("events", body, sender="risk")[0].value)["labels"] == {"sender": "risk"}


@pytest.mark.parametrize(
    "body",
    [events_body(make_event())[:-1], events_body(encode_v1(make_event())[:-1]), b"\0" * 10_000],
    ids=["cut body", "cut event", "empty records"],
)
def test_what_is_not_events_is_refused(body):
    with pytest.raises(Refusal) as refused:
        convert("events", body)
    assert refused.value.status == 400


def test_only_an_event_with_a_checksum_may_be_large():
    event = make_event(bytes(1_100_000))
    assert convert("events", events_body(event), max_record_bytes=2_000_000)
    with pytest.raises(Refusal, match="checksum"):
        convert("events", events_body(encode_v1(event)), max_record_bytes=2_000_000)


def test_tokens_are_read_as_people_write_them():
    first, second = uuid.uuid4().hex, base64.b64encode(uuid.uuid4().bytes).decode()
    text = f"# For CI\r\nci:{first}  # until May\r\n\r\n{second},\r\n"
    tokens = wiring.read_settings({"gateway_tokens": text}).gateway_tokens
    assert [(name, each.get_secret_value()) for name, each in tokens] == [
        ("ci", first),
        ("", second),
    ]


@pytest.mark.parametrize("text", ["# none", ",", "ci:", f"ci: {TOKEN}", f"a:{TOKEN},b:{TOKEN}"])
def test_bad_tokens_are_named_and_not_shown(text):
    with pytest.raises(SettingsError, match="CONVALESCE_GATEWAY_TOKENS") as error:
        wiring.read_settings({"gateway_tokens": text})
    assert TOKEN not in str(error.value)
