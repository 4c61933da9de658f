"""Which endpoint and keys a topic's events may go to."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from convalesce_events.errors import SetupProblem
from convalesce_relay.demo.receiver import Answer
from convalesce_relay.state.keys import WrongDestination
from tests.support.state import (
    HIDE_OTHER,
    HIDE_STATE,
    VALUE,
    WITHHELD,
    accept_keys,
    apply,
    change,
    comes_to_hold,
    comes_to_send,
    policy_file,
    sent,
    stored,
)
from tests.support.waiting import wait_for


@pytest.fixture(autouse=True)
def requests(pipeline):
    return accept_keys(pipeline, "ours", "theirs", "next")


def admitted(pipeline, *keys, **settings):
    state = stored(pipeline, **settings)
    return [key for key in keys if state.destination().admits(state.endpoint, key)]


def test_only_an_accepted_empty_request_binds_and_no_key_is_stored(pipeline, follow, requests):
    with pytest.raises(SetupProblem, match="401"):
        follow(relay=True, INGEST_KEY="typo")
    assert not stored(pipeline).destination().is_bound
    for _ in range(2):
        follow(relay=True, INGEST_KEY="ours")
    assert admitted(pipeline, "ours", "typo") == ["ours"]
    assert (requests, pipeline.receiver.observations) == (["typo", "ours"], [])
    assert not any(b"ours" in (r.value() or b"") for r in pipeline.records(pipeline.state_topic))


def test_a_relay_that_starts_in_an_outage_stores_its_rules_and_binds_later(pipeline, follow):
    pipeline.receiver.intercept = lambda _: Answer(503)
    relay = follow(relay=True, wait=False, INGEST_KEY="ours", GX_SEND_SAMPLES="false")
    comes_to_hold(relay, "answered 503")
    assert stored(pipeline).revision().rules.settings.gx_send_samples is False
    pipeline.receiver.intercept = lambda _: None
    comes_to_send(relay, WITHHELD)


def test_of_two_teams_that_start_together_one_sends_under_the_rules_of_both(pipeline, follow):
    both_are_verifying = threading.Barrier(2)
    pipeline.receiver.intercept = lambda _: both_are_verifying.wait(30) and None

    def start(key, text):
        try:
            return follow(True, INGEST_KEY=key, POLICY_FILE=policy_file(pipeline, text, key))
        except WrongDestination:
            return None

    with ThreadPoolExecutor() as pool:
        [winner] = filter(None, pool.map(start, ["ours", "theirs"], [HIDE_STATE, HIDE_OTHER]))
    assert admitted(pipeline, "ours", "theirs") == [winner.ingest_key]
    assert {*winner.revision().rules.policies} == {HIDE_STATE, HIDE_OTHER}


def test_an_endpoint_is_the_same_however_it_is_spelt(pipeline):
    stored(pipeline, ENDPOINT="https://localhost/openapi").bind("first", "ours")
    assert admitted(pipeline, "ours", ENDPOINT="HTTPS://LocalHost:443/openapi/")
    for other in ("http://localhost/openapi", "https://localhost", "https://localhost:8/openapi"):
        assert not admitted(pipeline, "ours", ENDPOINT=other)


def test_adopting_keeps_earlier_keys_unless_told_not_to_or_the_endpoint_moves(pipeline):
    stored(pipeline).bind("first", "old")
    stored(pipeline).bind("adopt", "new")
    assert admitted(pipeline, "old", "new") == ["old", "new"]
    stored(pipeline).bind("only", "new")
    assert admitted(pipeline, "old", "new") == ["new"]
    moved = {"ENDPOINT": "http://127.0.0.1:9"}
    stored(pipeline, **moved).bind("adopt", "new")
    assert (admitted(pipeline, "new"), admitted(pipeline, "new", **moved)) == ([], ["new"])


def test_a_new_key_in_the_file_is_used_only_once_it_is_adopted(pipeline, follow, requests, caplog):
    path = pipeline.folder / "key"
    path.write_text("ours")
    relay = follow(relay=True, INGEST_KEY=None, INGEST_KEY_FILE=path)
    path.write_text("theirs")
    wait_for(lambda: relay.describe_rules().ingest_key_unadopted, "the other key to be noticed")
    assert "convalesce-relay adopt" in caplog.text
    assert (sent(relay), relay.ingest_key) == ([VALUE], "ours")
    path.write_text("next")
    stored(pipeline).bind("adopt", "next")
    wait_for(lambda: relay.ingest_key == "next", "the adopted key to be used")
    assert not relay.describe_rules().ingest_key_unadopted
    assert (admitted(pipeline, "ours", "theirs", "next"), requests) == (["ours", "next"], ["ours"])


def test_another_team_cannot_change_the_rules(pipeline, follow):
    follow(relay=True, INGEST_KEY="ours", GX_SEND_SAMPLES="false").close()
    theirs = follow(relay=True, wait=False, INGEST_KEY="theirs", SEND_SOURCE="false")
    comes_to_hold(theirs, "another ingest key")
    with pytest.raises(SetupProblem, match="another team"):
        change(pipeline, "clear", INGEST_KEY="theirs")
    assert change(pipeline, "accept", INGEST_KEY="ours").rules.settings.given() == {
        "gx_send_samples": False
    }
    assert apply(pipeline, HIDE_STATE, INGEST_KEY=None).number == 3


def test_a_binding_that_cannot_be_read_admits_nobody_until_one_is_adopted(pipeline):
    state = stored(pipeline)
    state.bind("first", "ours")
    state.log.put({state.log.items("destination/")[0].key: b"{"})
    state.bind("first", "theirs")
    assert admitted(pipeline, "ours", "theirs") == []
    state.bind("adopt", "ours")
    assert admitted(pipeline, "ours", "theirs") == ["ours"]


def test_a_team_that_binds_a_wiped_topic_loses_it_when_the_state_is_restored(pipeline):
    ours = stored(pipeline)
    ours.bind("first", "ours")
    pipeline.delete_topic(pipeline.state_topic)
    pipeline.create_topic(pipeline.state_topic, cleanup_policy="compact")
    stored(pipeline).bind("first", "theirs")
    ours.read()
    ours.log.restore()
    assert admitted(pipeline, "ours", "theirs") == ["ours"]
