"""Stored rules and the destination, through real relays and commands."""

import json
import signal
import time

import pytest
from confluent_kafka import TopicPartition

from convalesce_events.sealing import Sealer, generate_keys
from convalesce_relay.demo.receiver import Answer
from convalesce_relay.errors import Pending
from convalesce_relay.state.reports import recent_reports
from convalesce_relay.wiring import sending
from tests.support.events import encode_v1, ids_of, make_document, make_event
from tests.support.operating import recreate
from tests.support.state import (
    FINGERPRINT_STATE,
    HIDE_OTHER,
    HIDE_STATE,
    VALUE,
    WITHHELD,
    accept_keys,
    apply,
    change,
    connect,
    failing_values,
    policy_file,
    stored,
)
from tests.support.waiting import wait_for


def events(count=1):
    return [make_event(make_document([VALUE])) for _ in range(count)]


def lines(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def arrived(pipeline, sent):
    """The observations of these events, once all are there."""
    ids = set(ids_of(sent))
    wait_for(lambda: ids <= set(ids_of(list(pipeline.receiver.observations))), "the events")
    return [each for each in pipeline.receiver.observations if each["observation_id"] in ids]


@pytest.mark.parametrize("given", ["a policy file", "a switch"])
def test_every_sender_withholds_what_a_relay_did_from_a_bare_environment(pipeline, given):
    settings = {"GX_SEND_SAMPLES": "false"}
    if given == "a policy file":
        settings = {"POLICY_FILE": policy_file(pipeline, HIDE_STATE)}
    accepted, refused, later = events(3)
    pipeline.publish([accepted, refused])
    pipeline.receiver.intercept = lambda batch: (
        Answer(422) if ids_of([refused])[0] in ids_of(batch) else None
    )
    pipeline.drain(**settings)
    pipeline.receiver.intercept = lambda _: None

    previews = lines(pipeline.run("tail", "--no-follow", "--payload", "--json"))
    letter = pipeline.run("dlq", "show", ids_of([refused])[0], "--payload")
    assert "partial_unexpected_list" in letter.stdout
    assert VALUE not in letter.stdout
    assert pipeline.run("dlq", "redrive").returncode == 0
    assert pipeline.run("replay", "--since", "1h").returncode == 0
    pipeline.publish([later])
    pipeline.drain()
    observations = [*previews, *pipeline.receiver.observations]
    assert [failing_values(each) for each in observations] == [WITHHELD] * 7


def test_a_relay_with_nothing_to_send_still_stores_its_rules(pipeline):
    pipeline.drain(SEND_SOURCE="false")
    assert stored(pipeline).revision().rules.settings.send_source is False


def test_a_sender_without_the_fingerprint_key_or_the_state_sends_nothing(pipeline):
    pipeline.publish(events())
    apply(pipeline, FINGERPRINT_STATE)
    relay = pipeline.start("run")
    relay.wait_for_output("CONVALESCE_FINGERPRINT_KEY")
    assert relay.stop() == 0
    replay = pipeline.run("replay", "--since", "1h")
    assert (replay.returncode, "CONVALESCE_FINGERPRINT_KEY" in replay.stderr) == (1, True)
    pipeline.delete_topic(pipeline.state_topic)
    for words in ("topics create", "has lost its rules"):
        replay = pipeline.run("replay", "--since", "1h")
        assert (replay.returncode, words in replay.stderr) == (1, True)
        pipeline.run("topics", "create")
    assert pipeline.receiver.observations == []


@pytest.mark.parametrize("lost", ["a policy", pytest.param("a purge", marks=pytest.mark.slow)])
def test_the_group_shows_that_the_state_was_lost_with_the_receipts(pipeline, lost):
    pipeline.publish(first := events())
    pipeline.drain()
    pipeline.publish(second := events())
    purge = "purge", *ids_of(second), "--yes", "--no-delete"
    order = ("policy", "apply", policy_file(pipeline, HIDE_STATE), "--yes")
    assert pipeline.run(*(order if lost == "a policy" else purge)).returncode == 0
    for topic in (pipeline.state_topic, pipeline.receipts_topic):
        recreate(pipeline, topic)

    relay = pipeline.start("run")
    relay.wait_for_output("has lost its records")
    assert "has lost its records" in pipeline.run("replay", "--since", "1h").stderr
    if lost == "a purge":
        assert pipeline.run(*purge).returncode == 0
        order = "policy", "clear"
    assert pipeline.run(*order).returncode == 0
    pipeline.publish(last := events())
    [observation] = arrived(pipeline, last)
    sent = first + second + last if lost == "a policy" else first + last
    assert ids_of(pipeline.receiver.observations) == ids_of(sent)
    assert failing_values(observation) == (WITHHELD if lost == "a policy" else [VALUE])


def test_three_relays_follow_a_policy_even_for_events_that_they_were_retrying(bare_pipeline):
    pipeline = bare_pipeline.create_topics(partitions=3)
    relays = [pipeline.start("run") for _ in range(3)]
    for relay in relays:
        relay.wait_for_output("revision 0")
    tried = []
    pipeline.receiver.intercept = lambda batch: tried.extend(batch) or Answer(503)
    pipeline.publish(retried := events(30), partition=None)
    assert failing_values(wait_for(lambda: tried, "a first attempt")[0]) == [VALUE]

    wait_for(lambda: len(recent_reports(stored(pipeline).log)) == 3, "the relays' reports")
    applied = pipeline.run("policy", "apply", policy_file(pipeline, HIDE_STATE))
    assert "3 of 3 running relays reported it." in applied.stdout
    pipeline.receiver.intercept = lambda _: None
    pipeline.publish(later := events(30), partition=None)
    assert all(failing_values(each) == WITHHELD for each in arrived(pipeline, retried + later))


@pytest.mark.slow
def test_a_busy_relay_that_was_frozen_reads_the_rules_before_it_sends_again(bare_pipeline):
    pipeline, sent = bare_pipeline.create_topics(partitions=4), events(3_000)
    pipeline.publish(sent, partition=None)
    relay = pipeline.start("run", BATCH_SIZE=5)
    pipeline.received(100)
    relay.popen.send_signal(signal.SIGSTOP)
    apply(pipeline, HIDE_STATE)
    time.sleep(10)
    before = len(pipeline.receiver.observations)
    relay.popen.send_signal(signal.SIGCONT)
    arrived(pipeline, sent)
    later = [failing_values(each) for each in pipeline.receiver.observations[before:]]
    assert later
    assert later == [WITHHELD] * len(later)


def test_what_was_prepared_under_older_rules_is_not_posted(pipeline):
    config, cluster = connect(pipeline)
    sender = sending.sender(config, cluster)
    old = sender.preparer()
    apply(pipeline, HIDE_STATE)
    wait_for(lambda: sender.preparer() is not old, "the new rules")
    requests = accept_keys(pipeline)
    with pytest.raises(Pending):
        sender.send(old, [])
    assert requests == []
    sender.send(sender.preparer(), [])
    assert len(requests) == 1


def test_a_replay_withholds_what_a_paused_relay_was_given_unless_a_command_lifts_it(pipeline):
    pipeline.publish(events())
    relay = pipeline.start("run", GX_SEND_SAMPLES="false")
    pipeline.received(1)
    relay.popen.send_signal(signal.SIGSTOP)
    assert pipeline.run("replay", "--since", "1h").returncode == 0
    change(pipeline, "clear")
    relay.popen.send_signal(signal.SIGCONT)
    wait_for(lambda: stored(pipeline).revision().number == 3, "the relay to add its rules again")
    assert pipeline.run("replay", "--since", "2h").returncode == 0
    assert [failing_values(each) for each in pipeline.receiver.observations] == [WITHHELD] * 3


def test_a_key_that_is_added_to_the_seal_keys_file_opens_events_at_once(pipeline):
    (old_public, old_private), (new_public, new_private) = generate_keys(), generate_keys()
    path = pipeline.folder / "seal-keys"
    path.write_text(old_private)
    pipeline.start("run", SEAL_PRIVATE_KEYS_FILE=path)
    pipeline.publish([make_event(sealer=Sealer(old_public))])
    pipeline.received(1)
    path.write_text(f"{old_private}\r\n{new_private}\r\n")
    pipeline.publish([make_event(sealer=Sealer(key)) for key in (new_public, old_public)])
    pipeline.received(3)
    assert pipeline.dead_letters() == []


def test_a_relay_takes_up_its_file_on_sighup_and_restores_a_deleted_state_topic(pipeline):
    path = policy_file(pipeline, HIDE_OTHER)
    relay = pipeline.start("run", POLICY_FILE=path)
    pipeline.publish(first := events())
    assert failing_values(arrived(pipeline, first)[0]) == [VALUE]
    path.write_text(HIDE_STATE)
    relay.popen.send_signal(signal.SIGHUP)
    relay.wait_for_output("revision 2")
    before = stored(pipeline)

    pipeline.admin.delete_topics([pipeline.state_topic])[pipeline.state_topic].result(60)
    relay.wait_for_output("restored")
    pipeline.publish(second := events())
    assert failing_values(arrived(pipeline, second)[0]) == WITHHELD
    assert relay.stop() == 0
    after = stored(pipeline)
    assert after.revisions() == before.revisions()
    assert after.destination() == before.destination()
    assert after.destination().bindings


def test_a_relay_with_another_teams_key_sends_nothing_and_takes_no_partition(bare_pipeline):
    pipeline = bare_pipeline.create_topics(partitions=2)
    pipeline.publish(events())
    pipeline.drain()
    keys = accept_keys(pipeline, "theirs")
    theirs = pipeline.start("run", INGEST_KEY="theirs")
    theirs.wait_for_output("convalesce-relay adopt")
    assert "CONVALESCE_TOPIC" in theirs.output
    assert pipeline.run("replay", "--since", "1h", INGEST_KEY="theirs").returncode == 1
    pipeline.publish(later := events(4), partition=None)
    pipeline.drain()
    assert len(arrived(pipeline, later)) == 4
    assert {*keys} == {pipeline.receiver.ingest_key}


def test_no_relay_ever_holds_during_a_key_rotation_as_the_docs_give_it(pipeline):
    accept_keys(pipeline, "old", "new")

    def delivers():
        pipeline.publish(batch := events())
        return arrived(pipeline, batch)

    old = pipeline.start("run", INGEST_KEY="old")
    delivers()
    typo = pipeline.run("adopt", INGEST_KEY="typo")
    assert (typo.returncode, "401" in typo.stderr) == (1, True)
    assert pipeline.run("adopt", INGEST_KEY="new").returncode == 0
    delivers()
    new = pipeline.start("run", INGEST_KEY="new")
    new.wait_for_output("rules in force")
    assert old.stop() == 0
    delivers()
    assert pipeline.run("adopt", "--only", INGEST_KEY="new").returncode == 0
    delivers()
    assert "adopt" not in old.output + new.output
    assert "another ingest key" in pipeline.run("replay", "--since", "1h", INGEST_KEY="old").stderr


def test_a_deployment_without_a_state_topic_goes_on_from_its_offsets(bare_pipeline):
    pipeline = bare_pipeline
    for topic in (pipeline.topic, pipeline.dead_letter_topic):
        pipeline.create_topic(topic, message_timestamp_type="CreateTime")
    done, waiting = events(2)
    pipeline.publish([encode_v1(done), encode_v1(waiting)])
    connect(pipeline)[1].consumer(pipeline.group).commit(
        offsets=[TopicPartition(pipeline.topic, 0, 1)], asynchronous=False
    )
    pipeline.drain(POLICY_FILE=policy_file(pipeline, HIDE_STATE))
    [observation] = pipeline.receiver.observations
    assert (ids_of([observation]), failing_values(observation)) == (ids_of([waiting]), WITHHELD)
    assert stored(pipeline).revision().rules.policies == (HIDE_STATE,)
