"""The relay as a process, on real Kafka."""

import re
import signal
import threading
import time

import pytest
import zstandard

from convalesce_events.codec import SCHEMA_TEXT, encode, with_registry_framing
from convalesce_events.document import compress
from convalesce_events.sealing import Sealer, generate_keys
from convalesce_relay.demo.receiver import Answer
from devtools.kafka import Cluster
from tests.support.events import ids_of, make_document, make_event
from tests.support.loopback import StandInRegistry
from tests.support.pipeline import Pipeline
from tests.support.state import bind
from tests.support.waiting import wait_for

QUICK_SESSION = {"KAFKA_SESSION_TIMEOUT_MS": 4000, "KAFKA_HEARTBEAT_INTERVAL_MS": 300}

NEW_PROTOCOL = pytest.param("consumer", marks=pytest.mark.needs_client("2.12"))


def publish(pipeline, count, partition=0):
    events = [make_event() for _ in range(count)]
    pipeline.publish(events, partition)
    return ids_of(events)


def members(pipeline):
    described = pipeline.admin.describe_consumer_groups([pipeline.group])[pipeline.group].result()
    return [member.member_id for member in described.members]


def test_a_drain_delivers_in_order_once_and_commits(pipeline):
    ids = publish(pipeline, 230)
    pipeline.drain()
    pipeline.drain()
    assert ids_of(pipeline.receiver.observations) == ids
    assert pipeline.receiver.observations[0]["payload"] == make_document()["payload"]
    assert pipeline.committed() == 230


def test_a_drain_of_an_empty_topic_ends(pipeline):
    assert "0 delivered" in pipeline.drain().stderr


def test_bad_records_are_dead_lettered_whole_and_their_neighbours_delivered(pipeline):
    bomb = zstandard.ZstdCompressor(write_content_size=False).compress(bytes(10**9))
    bad = [
        None,
        b"\x00\x01\x02",
        b'{"payload": "row value"}',
        encode(make_event())[:-10],
        encode(make_event(bomb)),
        encode(make_event(compress(b'["row value"]'))),
        encode(make_event(sealer=Sealer(generate_keys()[0]))),
    ]
    good = [make_event() for _ in bad]
    pipeline.publish(value for pair in zip(bad, good) for value in pair)

    done = pipeline.drain(SEAL_PRIVATE_KEYS=generate_keys()[1])

    assert ids_of(pipeline.receiver.observations) == ids_of(good)
    letters = pipeline.dead_letters()
    assert [letter.value() for letter in letters] == bad
    for number, letter in enumerate(letters):
        headers = dict(letter.headers())
        assert headers["__connect.errors.topic"] == pipeline.topic.encode()
        assert headers["__connect.errors.offset"] == b"%d" % (2 * number)
        assert b"row value" not in headers["__connect.errors.exception.message"]
    assert "row value" not in done.stderr


def test_after_401_from_the_second_event_all_arrive_once_the_key_is_right(pipeline):
    key_file = pipeline.folder / "key"
    key_file.write_text(pipeline.receiver.ingest_key)
    relay = pipeline.start("run", INGEST_KEY=None, INGEST_KEY_FILE=key_file)
    ids = publish(pipeline, 1)
    pipeline.received(1)
    pipeline.receiver.ingest_key = "rotated-key"
    ids += publish(pipeline, 20)
    relay.wait_for_output("correct CONVALESCE_INGEST_KEY")
    wait_for(lambda: pipeline.committed() == 1, "the commit")

    assert pipeline.run("adopt").returncode == 0
    key_file.write_text("rotated-key\n")

    assert ids_of(pipeline.received(21)) == ids
    assert pipeline.dead_letters() == []
    assert relay.stop() == 0
    assert "stand-in-key" not in relay.output


def test_an_outage_longer_than_the_poll_interval_keeps_the_relay_in_its_group(pipeline):
    bind(pipeline)
    attempts = []
    pipeline.receiver.intercept = lambda _: attempts.append(time.monotonic()) or Answer(503)
    # More than the relay buffers, so that it has to stop reading.
    events = [make_event(checkpoint="c" * 500_000) for _ in range(100)]
    pipeline.publish(events)
    pipeline.start("run", KAFKA_MAX_POLL_INTERVAL_MS=4000, **QUICK_SESSION)
    wait_for(lambda: attempts, "the first attempt")
    before = members(pipeline)
    wait_for(lambda: time.monotonic() - attempts[0] > 6, "the poll interval to pass")
    pipeline.receiver.intercept = lambda _: None
    assert ids_of(pipeline.received(100)) == ids_of(events)
    assert members(pipeline) == before


def test_a_stalled_event_before_a_dead_letter_survives_a_kill(pipeline):
    bind(pipeline)
    first, stalled = make_event(), make_event()
    pipeline.receiver.intercept = lambda sent: ids_of(sent) != ids_of([first]) and Answer(503)
    pipeline.publish([first, stalled, b"bad"])
    relay = pipeline.start("run", BATCH_SIZE=1, **QUICK_SESSION)
    assert wait_for(pipeline.committed, "a commit") == 1
    relay.stop(signal.SIGKILL)

    pipeline.receiver.intercept = lambda _: None
    pipeline.drain()
    assert ids_of(pipeline.receiver.observations) == ids_of([first, stalled])
    assert {letter.value() for letter in pipeline.dead_letters()} == {b"bad"}


@pytest.mark.parametrize("protocol", ["classic", NEW_PROTOCOL])
def test_relays_join_and_leave_during_slow_requests(bare_pipeline, protocol):
    pipeline = bare_pipeline.create_topics(partitions=6)
    ids = publish(pipeline, 3000, partition=None)
    pipeline.receiver.intercept = lambda _: time.sleep(0.5)
    first = pipeline.start("run", BATCH_SIZE=5, KAFKA_GROUP_PROTOCOL=protocol)
    first.wait_for_output("assigned")
    second = pipeline.start("run", BATCH_SIZE=5, KAFKA_GROUP_PROTOCOL=protocol)
    second.wait_for_output("assigned")
    assert first.stop() == 0
    pipeline.receiver.intercept = lambda _: None
    received = ids_of(pipeline.received(3000))
    assert second.stop() == 0

    assert len(re.search(r"handed over partitions \[(.*)\]", first.output)[1].split()) == 3
    assert sorted(received) == sorted(ids)
    for partition in range(6):
        expected = ids[partition::6]
        assert list(filter(set(expected).__contains__, received)) == expected


def test_two_drains_share_the_work_and_both_end(bare_pipeline):
    pipeline = bare_pipeline.create_topics(partitions=4)
    ids = publish(pipeline, 400, partition=None)
    pipeline.receiver.intercept = lambda _: time.sleep(0.2)
    relays = [pipeline.start("run", "--drain", BATCH_SIZE=4) for _ in range(2)]
    assert [relay.popen.wait(90) for relay in relays] == [0, 0]
    assert set(ids_of(pipeline.receiver.observations)) == set(ids)


def test_partitions_are_in_flight_together(bare_pipeline):
    pipeline = bare_pipeline.create_topics(partitions=4)
    publish(pipeline, 4, partition=None)
    bind(pipeline)
    together = threading.Barrier(4, timeout=30)
    pipeline.receiver.intercept = lambda _: together.wait() and None
    pipeline.drain(TIMEOUT=60)
    assert len(pipeline.receiver.observations) == 4
    assert not together.broken


def test_a_relay_waits_for_its_topics(bare_pipeline):
    pipeline = bare_pipeline
    relay = pipeline.start("run")
    relay.wait_for_output(f"topic {pipeline.topic} does not exist")
    pipeline.create_topic(pipeline.topic)
    pipeline.publish([make_event(), b"bad"])
    relay.wait_for_output(f"holding: topic {pipeline.dead_letter_topic} does not exist")
    wait_for(lambda: pipeline.committed() == 1, "the commit before the bad record")
    pipeline.create_topic(pipeline.dead_letter_topic)
    wait_for(lambda: pipeline.committed() == 2, "the commit after it")
    assert (len(pipeline.receiver.observations), len(pipeline.dead_letters())) == (1, 1)


def test_a_sealed_event_holds_a_relay_that_has_no_key(pipeline):
    public, private = generate_keys()
    pipeline.publish([make_event(sealer=Sealer(public))])
    relay = pipeline.start("run")
    relay.wait_for_output("set CONVALESCE_SEAL_PRIVATE_KEYS")
    assert relay.stop() == 0
    pipeline.drain(SEAL_PRIVATE_KEYS=f"{generate_keys()[1]}, {private}")
    assert (len(pipeline.receiver.observations), pipeline.dead_letters()) == (1, [])


@pytest.mark.needs_client("2.8")
def test_a_registry_outage_holds_and_then_both_framings_are_read(pipeline):
    events = [make_event(), make_event()]
    with StandInRegistry() as registry:
        ours = registry.add(SCHEMA_TEXT)
        unknown = with_registry_framing(encode(make_event()), ours + 1)
        pipeline.publish([with_registry_framing(encode(events[0]), ours), unknown, events[1]])
        registry.forced = (503, b"down")
        relay = pipeline.start("run", SCHEMA_REGISTRY_URL=registry.url)
        relay.wait_for_output("holding: the Schema Registry answered 503")
        assert (pipeline.receiver.observations, pipeline.dead_letters()) == ([], [])
        registry.forced = None
        wait_for(lambda: pipeline.committed() == 3, "the commit")
    assert ids_of(pipeline.receiver.observations) == ids_of(events)
    assert [letter.value() for letter in pipeline.dead_letters()] == [unknown]


@pytest.mark.needs_client("2.8")
def test_a_registry_that_does_not_answer_delays_only_its_own_events(bare_pipeline):
    pipeline = bare_pipeline.create_topics(partitions=2)
    with StandInRegistry() as registry:
        framed = make_event()
        pipeline.publish([with_registry_framing(encode(framed), registry.add(SCHEMA_TEXT))])
        registry.running.clear()
        relay = pipeline.start("run", SCHEMA_REGISTRY_URL=registry.url)
        wait_for(lambda: registry.requests, "the question")
        ids = publish(pipeline, 1, partition=1)
        assert ids_of(pipeline.received(1)) == ids
        assert "Schema Registry" not in relay.output
        registry.running.set()
        assert ids_of(pipeline.received(2)) == ids + ids_of([framed])


def test_after_a_413_a_lower_limit_splits_the_result_and_every_verdict_arrives(pipeline):
    document = make_document([f"value {number}" for number in range(2_000)])
    document["payload"]["kwargs"]["validation_result_suite"]["results"] *= 40
    event = make_event(document)
    pipeline.publish([event])
    pipeline.receiver.intercept = lambda sent: len(str(sent)) > 150_000 and Answer(413)
    pipeline.drain()
    assert pipeline.run("dlq", "redrive", MAX_BODY_BYTES=100_000).returncode == 0

    chunks = pipeline.receiver.observations
    assert set(ids_of(chunks)) == set(ids_of([event]))
    places = [(each["chunk_index"], each["chunk_count"]) for each in chunks]
    assert places == [(index, len(chunks)) for index in range(len(chunks))]
    suites = [each["payload"]["kwargs"].get("validation_result_suite", {}) for each in chunks]
    merged = [result for suite in suites for result in suite.get("results", ())]
    assert merged == document["payload"]["kwargs"]["validation_result_suite"]["results"]


def test_a_document_that_the_rules_grow_too_far_is_cut_and_arrives(pipeline):
    policy = pipeline.folder / "policy.toml"
    policy.write_text('[[rule]]\nvalues = "fingerprint"\n')
    pipeline.publish([make_event(make_document(range(400_000)))])
    pipeline.drain(POLICY_FILE=policy, FINGERPRINT_KEY="a long random secret")
    [observation] = pipeline.receiver.observations
    [expectation] = observation["payload"]["kwargs"]["validation_result_suite"]["results"]
    assert expectation["result"]["unexpected_count"] == 400_000
    assert 1_000 < len(expectation["result"]["partial_unexpected_list"]) < 400_000
    assert any("cut" in each["reason"] for each in observation["excluded"])


@pytest.mark.slow
def test_a_stop_does_not_wait_for_a_broker_that_is_frozen(java, tmp_path):
    with Cluster() as cluster, Pipeline(cluster.bootstrap, tmp_path) as pipeline:
        publish(pipeline.create_topics(), 1)
        relay = pipeline.start("run")
        pipeline.received(1)
        cluster.brokers[0].freeze()
        relay.popen.terminate()
        assert relay.popen.wait(25) == 0


@pytest.mark.slow
def test_a_drain_gives_up_after_a_minute_without_progress(pipeline):
    publish(pipeline, 1)
    done = pipeline.run("run", "--drain", INGEST_KEY="wrong")
    assert done.returncode == 1
    assert re.search("no progress for 60 s.*CONVALESCE_INGEST_KEY", done.stderr)
    assert not pipeline.committed()


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"INGEST_KEY": None}, "CONVALESCE_INGEST_KEY"),
        ({"KAFKA_BOOTSTRAP_SERVERS": None}, "CONVALESCE_KAFKA_BOOTSTRAP_SERVERS"),
        ({"KAFKA_NO_SUCH_THING": "1"}, "CONVALESCE_KAFKA_NO_SUCH_THING"),
        ({"KAFKA_MAX_POLL_INTERVAL_MS": "1000", **QUICK_SESSION}, "max.poll.interval.ms"),
        ({"ENABLED": "false"}, "CONVALESCE_ENABLED"),
        ({"DRY_RUN": "true"}, "CONVALESCE_DRY_RUN"),
        ({"GX_SEND_SAMPLES": "flase"}, "CONVALESCE_GX_SEND_SAMPLES"),
        ({"ENDPOINT": "127.0.0.1"}, "CONVALESCE_ENDPOINT"),
        ({"SEAL_PRIVATE_KEYS": "nonsense"}, "CONVALESCE_SEAL_PRIVATE_KEYS"),
        ({"policy": '[[rule]]\nvalues = "count"\ncolumm = "a"\n'}, "line 3"),
        ({"policy": '[[rule]]\nvalues = "fingerprint"\n'}, "CONVALESCE_FINGERPRINT_KEY"),
        (
            {"policy": '[[rule]]\nvalues = "fingerprint"\n', "FINGERPRINT_KEY": "stand-in-key"},
            "Convalesce does not know",
        ),
    ],
)
def test_a_bad_setting_gets_one_line(tmp_path, settings, named):
    settings = dict(settings)
    if "policy" in settings:
        settings["POLICY_FILE"] = tmp_path / "policy.toml"
        settings["POLICY_FILE"].write_text(settings.pop("policy"))
    with Pipeline("127.0.0.1:9", tmp_path) as pipeline:
        done = pipeline.run("run", **settings)
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert named in line
