"""Which rules a sender goes by, whatever it and the others were given."""

import orjson
import pytest

from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_events.sealing import generate_keys
from convalesce_relay.errors import Pending
from convalesce_relay.state import topic_state
from convalesce_relay.state.layer import Layer
from convalesce_relay.state.own_settings import OwnLayer
from convalesce_rules import collect_settings
from tests.support.events import make_document
from tests.support.state import (
    FINGERPRINT_STATE,
    HIDE_OTHER,
    HIDE_STATE,
    VALUE,
    WITHHELD,
    apply,
    change,
    comes_to_hold,
    comes_to_send,
    connect,
    policy_file,
    restore_from,
    rule,
    sent,
    stored,
)
from tests.support.waiting import wait_for

KEY = {"FINGERPRINT_KEY": "a long random secret"}


def settings_sent(state, environ):
    document = make_document()
    document["payload"]["settings"] = collect_settings(environ, secret=None, sealed=True).settings
    ruled = orjson.loads(state.wait_for_rules().rules.apply_json(orjson.dumps(document)))
    return ruled["payload"]["settings"]


@pytest.mark.parametrize("later", [{}, {"GX_SEND_SAMPLES": "true"}])
def test_looser_settings_are_reported_and_count_only_once_accepted(pipeline, follow, caplog, later):
    follow(relay=True, GX_SEND_SAMPLES="false").close()
    relay = follow(relay=True, SEND_SOURCE="false", **later)
    assert sent(relay) == sent(follow(GX_SEND_SAMPLES="true")) == WITHHELD
    assert relay.describe_rules().settings_looser
    assert "CONVALESCE_GX_SEND_SAMPLES=false is lifted" in caplog.text
    accepted = change(pipeline, "accept")
    assert (accepted.number, accepted.rules.settings.send_source) == (3, False)
    comes_to_send(relay, [VALUE])
    assert not relay.describe_rules().settings_looser


def test_the_default_mask_is_lifted_by_a_topics_first_relay_or_else_by_accept(pipeline, follow):
    card = "4" + "1" * 15
    first = follow(relay=True, MASK="none")
    assert sent(first, card) == [card]
    follow(relay=True).close()
    assert sent(follow(relay=True, MASK="none"), card) == ["<card>"]
    change(pipeline, "accept")
    wait_for(lambda: sent(first, card) == [card], "the mask to be lifted")


def test_only_a_relay_stores_what_it_was_given_and_only_when_that_is_new(pipeline, follow):
    path = policy_file(pipeline, HIDE_STATE)
    assert sent(follow(POLICY_FILE=path)) == WITHHELD
    assert sent(follow(relay=True)) == [VALUE]
    numbers = [follow(relay=True, POLICY_FILE=path).wait_for_rules().revision for _ in range(2)]
    assert numbers == [1, 1]


def test_neither_layer_lifts_the_other_and_clear_drops_both(pipeline, follow):
    follow(relay=True, POLICY_FILE=policy_file(pipeline, 'default = "count"\n')).close()
    apply(pipeline, rule("send", column="state"))
    assert sent(follow()) == WITHHELD
    change(pipeline, "clear")
    assert sent(follow()) == [VALUE]


def test_skipped_settings_and_the_mask_are_stored_too(pipeline, follow):
    follow(relay=True, SETTINGS_SKIP="SITE_*", MASK="email").close()
    replay = follow(SETTINGS_SKIP="ZONE", MASK="none")
    items = settings_sent(replay, {"SITE_NAME": "a", "ZONE": "b", "LANG": "c"})["items"]
    assert [item["name"] for item in items] == ["LANG"]
    assert sent(replay, "to ann@example.com") == ["to <email>"]


@pytest.mark.parametrize("command", [["clear"], ["accept"], ["rollback", 0]])
def test_a_running_relay_adds_its_own_rules_again(pipeline, follow, command):
    strict = follow(relay=True, POLICY_FILE=policy_file(pipeline, HIDE_STATE))
    other = follow(relay=True, POLICY_FILE=policy_file(pipeline, HIDE_OTHER, "other.toml"))
    assert HIDE_STATE not in change(pipeline, *command).rules.policies
    wait_for(lambda: len(stored(pipeline).revision().rules.policies) == 2, "both to be added")
    assert sent(follow()) == sent(strict) == WITHHELD
    strict.close()
    change(pipeline, "accept")
    comes_to_send(other, [VALUE])


def test_an_edit_reaches_every_sender_and_neither_a_broken_one_nor_a_typo_loosens(pipeline, follow):
    path = policy_file(pipeline, HIDE_OTHER)
    relay, bare = follow(relay=True, POLICY_FILE=path), follow()
    path.write_text(HIDE_STATE)
    comes_to_send(bare, WITHHELD)
    comes_to_send(relay, WITHHELD)
    in_force = relay.wait_for_rules()
    path.write_text(HIDE_STATE + "\n[[rule]]\ncolum = 'x'\n")
    assert "line 6" in wait_for(lambda: relay.own.problem, "the problem")
    path.unlink()
    wait_for(lambda: "cannot read" in relay.own.problem, "the file to be missed")
    assert relay.wait_for_rules() is in_force
    path.write_text(rule(column="stat"))
    wait_for(lambda: relay.wait_for_rules().revision == 3, "the mistyped rule to be added")
    assert (sent(relay), sent(bare), relay.own.problem) == (WITHHELD, WITHHELD, None)
    change(pipeline, "accept")
    comes_to_send(bare, [VALUE])


def test_a_file_caught_half_written_is_not_taken_up(bare_pipeline):
    path = policy_file(bare_pipeline, HIDE_OTHER + HIDE_STATE)
    own = OwnLayer(connect(bare_pipeline, POLICY_FILE=path)[0].settings)
    taken = []
    for text, signalled in [(HIDE_OTHER, 0), (HIDE_OTHER * 2, 0), (HIDE_OTHER * 2, 0), ("#", 1)]:
        path.write_text(text)
        own.reread(at_once=signalled)
        taken.append(own.layer.policy == text)
    assert taken == [False, False, True, True]


def test_fingerprints_need_the_relays_key(pipeline, follow):
    with pytest.raises(SettingsError, match="CONVALESCE_FINGERPRINT_KEY"):
        follow(relay=True, POLICY_FILE=policy_file(pipeline, FINGERPRINT_STATE))
    assert apply(pipeline, FINGERPRINT_STATE).number == 1
    fingerprints = sent(follow(relay=True, **KEY))
    assert fingerprints == sent(follow(**KEY)) != [VALUE]
    seal = {"SEAL_PRIVATE_KEYS": generate_keys()[1]}
    for relay, settings, words in [
        (True, {}, "needs a key"),
        (True, {"FINGERPRINT_KEY": pipeline.receiver.ingest_key}, "needs a key"),
        (True, seal, "under another key"),
        (False, {"FINGERPRINT_KEY": "test"}, "under another key"),
    ]:
        with pytest.raises(SetupProblem, match=words):
            follow(relay, **settings)
    rotated = sent(follow(relay=True, FINGERPRINT_KEY="a new random secret"))
    assert sent(follow(FINGERPRINT_KEY="a new random secret")) == rotated != fingerprints


def test_a_bare_sender_does_not_hash_settings_under_a_key_that_convalesce_knows(follow):
    environ = {"DB_PASSWORD": "guessable"}
    under_ingest_key = settings_sent(follow(), environ)
    follow(relay=True, **KEY)
    [item] = settings_sent(follow(), environ)["items"]
    assert "fingerprint" in item
    assert [item] != under_ingest_key["items"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda value: value[:-9],
        lambda value: value.replace(b'"version":1', b'"version":3'),
        lambda value: value.replace(b'"given":{', b'"given":{"send_names":false,'),
    ],
    ids=["damaged", "later version", "unknown setting"],
)
def test_a_revision_that_cannot_be_read_holds_until_an_operator_replaces_it(
    pipeline, follow, spoil
):
    key = apply(pipeline, HIDE_STATE).key
    state = stored(pipeline)
    relay = follow(relay=True)
    state.log.put({key: spoil(state.log.get(key).value), "someone/else": b"\xff"})
    comes_to_hold(relay, "cannot read")
    with pytest.raises(SetupProblem, match="cannot read"):
        follow(relay=True, GX_SEND_SAMPLES="true")
    assert apply(pipeline, HIDE_STATE).number == 2
    comes_to_send(relay, WITHHELD)


@pytest.mark.parametrize("missing", [0, 1])
def test_a_missing_revision_holds_a_new_sender_but_not_one_that_has_seen_it(
    pipeline, follow, missing
):
    revisions = [apply(pipeline, HIDE_OTHER), apply(pipeline, HIDE_STATE)]
    running, key = stored(pipeline), revisions[missing].key.encode()
    restore_from(pipeline, [r for r in pipeline.records(pipeline.state_topic) if r.key() != key])
    running.read()
    assert running.in_force() == revisions[1]
    for relay in (False, True):
        with pytest.raises(SetupProblem, match="policy apply"):
            follow(relay, SEND_SOURCE="false")


@pytest.mark.parametrize("given", [Layer(policy=rule("blur")), Layer(mask=("passport",))])
def test_rules_that_only_a_later_release_understands_hold(pipeline, follow, given):
    state = stored(pipeline)
    state.store(state.revision().next_change("run", given))
    with pytest.raises(SetupProblem, match="upgrade"):
        follow()


def test_lost_rules_hold_every_new_sender_until_they_are_stored_again(pipeline, follow):
    for _ in range(2):
        apply(pipeline, HIDE_STATE)
    pipeline.delete_topic(pipeline.state_topic)
    with pytest.raises(SetupProblem, match="does not exist"):
        follow()
    relay = follow(relay=True, wait=False, SEND_SOURCE="false")
    comes_to_hold(relay, "has lost its rules: revision 2")
    with pytest.raises(SetupProblem, match="has lost its rules"):
        follow()
    assert apply(pipeline, HIDE_STATE).number == 3
    comes_to_send(relay, WITHHELD)


@pytest.mark.parametrize(
    "receipt", [b'{"version":2}', b'{"version":2,"revision":1}', b"[]", b"\xff"]
)
def test_a_receipt_that_cannot_be_read_stops_nobody(pipeline, follow, receipt):
    apply(pipeline, HIDE_OTHER)
    connect(pipeline)[1].write(pipeline.receipts_topic, [(None, receipt)])
    relay = follow(relay=True)
    assert apply(pipeline, HIDE_STATE).number == 2
    comes_to_send(relay, WITHHELD)


def test_rules_count_for_ten_seconds_after_the_leader_has_confirmed_them(pipeline, monkeypatch):
    state = topic_state.TopicState(*connect(pipeline))
    with pytest.raises(Pending):
        state.current()
    state.step()
    with monkeypatch.context() as patch:
        patch.setattr(topic_state.time, "monotonic", lambda: state.log.confirmed_at + 9.9)
        assert state.current().revision == 0
        patch.setattr(topic_state.time, "monotonic", lambda: state.log.confirmed_at + 10.1)
        with pytest.raises(Pending):
            state.current()
