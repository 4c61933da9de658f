"""The relay as a process, while Kafka changes under it."""

import os
import signal

import pytest
from confluent_kafka import Producer, TopicPartition

from convalesce_events.codec import encode
from convalesce_relay.demo.receiver import Answer
from devtools.kafka import QUICK_START, Cluster
from tests.support.events import ids_of, make_event
from tests.support.operating import commit, objects, produce, refuse
from tests.support.pipeline import Pipeline
from tests.support.waiting import wait_for

NEW_PROTOCOL = pytest.param("consumer", marks=pytest.mark.needs_client("2.12"))


def publish(pipeline, count):
    events = [make_event() for _ in range(count)]
    pipeline.publish(events)
    return ids_of(events)


@pytest.mark.parametrize("protocol", ["classic", pytest.param("consumer", marks=pytest.mark.slow)])
@pytest.mark.parametrize("relay_is", ["running", "frozen", "held"])
def test_all_of_a_recreated_topic_is_delivered(pipeline, relay_is, protocol):
    publish(pipeline, 200)
    relay = pipeline.start("run", KAFKA_GROUP_PROTOCOL=protocol)
    wait_for(lambda: pipeline.committed() == 200, "the commit")
    if relay_is == "held":
        pipeline.receiver.intercept = lambda _: Answer(401)
        publish(pipeline, 1)
        relay.wait_for_output("CONVALESCE_INGEST_KEY")
    elif relay_is == "frozen":
        relay.popen.send_signal(signal.SIGSTOP)
    pipeline.delete_topic(pipeline.topic)
    pipeline.create_topic(pipeline.topic)
    # Fewer than before, and then more: the old offset is first outside the new log, then inside.
    ids = publish(pipeline, 150 if relay_is == "running" else 300)
    pipeline.receiver.intercept = lambda _: None
    relay.popen.send_signal(signal.SIGCONT)

    wait_for(lambda: set(ids) <= set(ids_of(pipeline.receiver.observations)), "the new events")
    wait_for(lambda: pipeline.committed() == len(ids), "the commit on the new topic")
    relay.wait_for_output("deleted and created again")
    assert relay.stop() == 0


@pytest.mark.parametrize(("removed_up_to", "lost"), [(0, 0), (8, 5)])
@pytest.mark.needs_client("2.15.1")
def test_after_its_offsets_expire_a_group_goes_on_from_where_it_was(pipeline, removed_up_to, lost):
    ids = publish(pipeline, 3)
    pipeline.drain()
    ids += publish(pipeline, 7)[lost:]
    pipeline.admin.delete_consumer_groups([pipeline.group])[pipeline.group].result()
    place = TopicPartition(pipeline.topic, 0, removed_up_to)
    for future in pipeline.admin.delete_records([place]).values():
        future.result()
    assert (f"retention removed {lost} events" in pipeline.drain().stderr) == bool(lost)
    assert (ids_of(pipeline.receiver.observations), pipeline.committed()) == (ids, 10)


@pytest.mark.parametrize("protocol", ["classic", NEW_PROTOCOL])
def test_of_two_relays_with_one_instance_id_one_exits_and_says_why(pipeline, protocol):
    settings = {"KAFKA_GROUP_INSTANCE_ID": "twin", "KAFKA_GROUP_PROTOCOL": protocol}
    relays = [pipeline.start("run", **settings)]
    relays[0].wait_for_output("assigned")
    relays.append(pipeline.start("run", **settings))
    [fenced] = wait_for(lambda: [each for each in relays if each.popen.poll()], "an exit")
    assert (fenced.popen.returncode, "group.instance.id" in fenced.output) == (1, True)
    ids = publish(pipeline, 1)
    assert ids_of(pipeline.received(1)) == ids


@pytest.mark.slow
@pytest.mark.usefixtures("kafka")
@pytest.mark.needs_client("2.12")
def test_a_relay_that_its_group_turns_away_holds_until_it_can_join(tmp_path):
    with (
        Cluster(properties={"group.consumer.migration.policy": "disabled"}) as cluster,
        Pipeline(cluster.bootstrap, tmp_path) as pipeline,
    ):
        classic = pipeline.create_topics().start("run")
        classic.wait_for_output("assigned")
        relay = pipeline.start("run", KAFKA_GROUP_PROTOCOL="consumer")
        relay.wait_for_output("keeps trying to join")
        assert classic.stop() == 0
        ids = publish(pipeline, 1)
        assert (ids_of(pipeline.received(1)), relay.stop()) == (ids, 0)


def test_a_compacted_topic_is_named(bare_pipeline):
    pipeline = bare_pipeline.create_topics(cleanup_policy="compact")
    pipeline.start("run").wait_for_output("set its cleanup.policy to delete")


def test_a_group_of_a_new_name_sends_nothing_twice(pipeline):
    ids = publish(pipeline, 3)
    pipeline.drain()
    ids += publish(pipeline, 2)
    renamed = f"{pipeline.group}.renamed"
    assert objects(pipeline, "status", GROUP=renamed)[0]["lag"] == 2
    pipeline.drain(GROUP=renamed)
    assert ids_of(pipeline.receiver.observations) == ids


def test_the_markers_of_transactions_are_no_loss_and_no_lag(pipeline):
    producer = Producer(
        {"bootstrap.servers": pipeline.bootstrap, "transactional.id": pipeline.topic}
    )
    producer.init_transactions(60)

    def transact(end):
        producer.begin_transaction()
        producer.produce(pipeline.topic, encode(event := make_event()))
        producer.flush(60)
        end(60)
        return ids_of([event])

    ids = transact(producer.commit_transaction)
    transact(producer.abort_transaction)
    wait_for(lambda: pipeline.watermarks(pipeline.topic) == [(0, 4)], "the markers")
    logs = pipeline.drain().stderr
    # An operator's offset, after a marker and an aborted event.
    commit(pipeline, [(0, 4)])
    ids += transact(producer.commit_transaction)
    wait_for(lambda: pipeline.watermarks(pipeline.topic) == [(0, 6)], "the marker")
    logs += pipeline.drain().stderr + pipeline.drain().stderr
    assert (ids_of(pipeline.receiver.observations), pipeline.committed()) == (ids, 6)
    assert ("retention" in logs, "no longer has" in logs) == (False, False)


@pytest.mark.parametrize("offsets", ["kept", "shifted and set by hand"])
def test_on_a_copy_of_the_topics_relays_go_on_from_where_they_were(pipeline, offsets):
    """Making each topic anew loses all that a copy would: its id, its times and the offsets."""
    publish(pipeline, 5)
    refuse(pipeline, [discarded := make_event()])
    pipeline.publish([discarded, make_event()])
    pipeline.drain()
    objects(pipeline, "dlq", "discard", *ids_of([discarded]), "--yes")
    refuse(pipeline, [])
    companions = pipeline.dead_letter_topic, pipeline.state_topic, pipeline.receipts_topic
    expired = 0 if offsets == "kept" else 3
    for topic in pipeline.topic, *companions:
        records = pipeline.records(topic)[expired if topic == pipeline.topic else 0 :]
        pipeline.delete_topic(topic)
        policy = "compact" if topic == pipeline.state_topic else "delete"
        pipeline.create_topic(topic, cleanup_policy=policy)
        copies = [
            {"key": r.key(), "value": r.value(), "headers": r.headers() or []} for r in records
        ]
        produce(pipeline, topic, copies)
    if expired:
        commit(pipeline, [(0, 7 - expired)])
    pipeline.receiver.observations.clear()

    ids = publish(pipeline, 6)
    logs = pipeline.drain().stderr
    assert ids_of(pipeline.receiver.observations) == ids
    assert not {"ERROR", "WARNING"} & set(logs.upper().split())
    assert objects(pipeline, "trace", *ids_of([discarded]))[0]["state"] == "discarded"


@pytest.mark.slow
@pytest.mark.parametrize("relay_is", ["stopped", "frozen"])
def test_all_that_refills_a_lost_tail_is_delivered(java, tmp_path, relay_is):
    with (
        Cluster(java_options=[QUICK_START]) as cluster,
        Pipeline(cluster.bootstrap, tmp_path) as pipeline,
    ):
        [broker] = cluster.brokers
        kept = publish(pipeline.create_topics(), 100)
        relay = pipeline.start("run", BATCH_SIZE=10)
        wait_for(lambda: pipeline.committed() == 100, "the first commit")
        [segment] = (broker.folder / "data" / f"{pipeline.topic}-0").glob("*.log")
        size = segment.stat().st_size
        publish(pipeline, 20)
        wait_for(lambda: pipeline.committed() == 120, "the second commit")
        if relay_is == "stopped":
            assert relay.stop() == 0
        else:
            relay.popen.send_signal(signal.SIGSTOP)
        broker.kill()
        os.truncate(segment, size)
        broker.start()
        broker.wait_until_listening()
        wait_for(lambda: pipeline.watermarks(pipeline.topic) == [(0, 100)], "the shorter log")
        ids = publish(pipeline, 30)
        states = {each["observation_id"]: each["state"] for each in objects(pipeline, "trace")}
        assert {states[name] for name in ids} == {"waiting"}

        if relay_is == "stopped":
            relay = pipeline.start("run")
        else:
            relay.popen.send_signal(signal.SIGCONT)
        arrived = pipeline.receiver.observations
        wait_for(lambda: set(ids) <= set(ids_of(arrived)), "the new events", 120)
        assert ids_of(arrived).count(kept[0]) == 1
        assert "no longer has" in relay.output


@pytest.mark.slow
def test_no_partition_is_ever_slow_to_start(bare_pipeline):
    """Pausing and resuming a partition at its start left about 1 in 300 stuck for a minute."""
    pipeline = bare_pipeline.create_topics(partitions=100)
    for _ in range(12):
        pipeline.publish([make_event() for _ in range(100)], partition=None)
        assert "new consumer" not in pipeline.drain().stderr
    assert len(pipeline.receiver.observations) == 1_200
