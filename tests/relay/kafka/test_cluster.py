import time
from concurrent.futures import ThreadPoolExecutor

import confluent_kafka
import pytest
from confluent_kafka import Producer, TopicPartition

from convalesce_events.errors import SetupProblem
from convalesce_events.kafka.settings import KafkaSettings
from convalesce_relay.kafka.clients import MissingTopic
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.reader import Span, show_nothing
from devtools.kafka import free_port
from tests.support.operating import hours_ago
from tests.support.waiting import wait_for


def connect(bootstrap):
    return Cluster(KafkaSettings({"kafka_bootstrap_servers": bootstrap}), "test.reader")


@pytest.fixture
def cluster(kafka):
    return connect(kafka)


def values(messages):
    return [message.value() for message in messages]


def delete(pipeline, cluster):
    pipeline.admin.delete_topics([pipeline.topic])[pipeline.topic].result(60)
    wait_for(lambda: cluster.metadata(pipeline.topic).topics[pipeline.topic].error, "the deletion")


@pytest.mark.needs_client("2.15.1")
def test_what_is_written_is_read_in_order_by_range(pipeline, cluster):
    topic, written = pipeline.topic, [b"%d" % number for number in range(300)]
    acknowledged = cluster.write(topic, [(b"key", value) for value in written])
    assert [message.offset() for message in acknowledged] == list(range(300))
    assert cluster.spans(topic) == {0: Span(0, 300)}
    for start, end in [(0, 300), (7, 9), (299, 300), (5, 5), (0, 1), (290, 400)]:
        assert values(cluster.read(topic, {0: Span(start, end)})) == written[start:end]

    cluster.delete_before(topic, {0: 298})
    assert values(cluster.read(topic, {0: Span(0, 300)})) == written[298:]


def test_a_search_keeps_to_its_range_and_passes_over_empty_records(pipeline, cluster):
    written = [b"a needle", None, b"nee", b"dle", b"pin", b"needle too"]
    cluster.write(pipeline.topic, [(None, value) for value in written])
    found = cluster.search(pipeline.topic, {0: Span(0, 5)}, [b"needle", b"pin"], show_nothing)
    assert values(found) == [b"a needle", b"pin"]


def test_the_embedded_broker_cannot_seek_a_time_so_all_of_it_is_in_range():
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = owner.list_topics("events", 30).brokers.values()
    cluster = connect(f"{broker.host}:{broker.port}")
    cluster.write("events", [(None, b"a")])
    assert cluster.since("events", cluster.spans("events"), hours_ago(1))[0] == Span(0, 1)


def test_reads_that_nest_overlap_or_stop_early_do_not_mix(pipeline, cluster):
    topic, whole = pipeline.topic, {0: Span(0, 3)}
    cluster.write(topic, [(None, b"a"), (None, b"b"), (None, b"c")])
    assert next(cluster.read(topic, whole)).value() == b"a"
    nested = [(m.value(), values(cluster.read(topic, whole))) for m in cluster.read(topic, whole)]
    assert nested == [(value, [b"a", b"b", b"c"]) for value in (b"a", b"b", b"c")]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: values(cluster.read(topic, whole)), range(12)))
    assert found == [[b"a", b"b", b"c"]] * 12


def test_a_recreated_topic_has_another_id_and_is_used_by_the_same_clients(pipeline, cluster):
    topic = pipeline.topic
    cluster.write(topic, [(None, b"old")] * 3)
    assert len(list(cluster.read(topic, cluster.spans(topic)))) == 3
    before = cluster.topic_id(topic)
    assert before == cluster.topic_id(topic)

    delete(pipeline, cluster)
    for call in (cluster.topic_id, cluster.spans, cluster.topic_config):
        with pytest.raises(MissingTopic):
            call(topic)
    pipeline.create_topic(topic)
    assert cluster.topic_id(topic) not in (None, before)
    cluster.write(topic, [(None, b"new")])
    assert values(cluster.read(topic, cluster.spans(topic))) == [b"new"]


def test_a_write_succeeds_as_soon_as_its_missing_topic_exists(bare_pipeline, cluster):
    topic = bare_pipeline.topic
    with pytest.raises(MissingTopic):
        cluster.write(topic, [(None, b"early")])
    bare_pipeline.create_topic(topic)
    assert cluster.write(topic, [(None, b"late")])[0].offset() == 0


def test_committed_offsets_are_those_of_the_partitions_that_have_one(bare_pipeline, cluster):
    topic, group = bare_pipeline.topic, bare_pipeline.group
    bare_pipeline.create_topic(topic, partitions=2)
    assert cluster.committed(group, topic, [0, 1]) == {}
    cluster.consumer(group).commit(offsets=[TopicPartition(topic, 1, 7, "a")], asynchronous=False)
    found = cluster.committed(group, topic, [0, 1])
    assert {part: (each.offset, each.metadata) for part, each in found.items()} == {1: (7, "a")}


def test_a_closed_port_is_named_without_waiting_for_the_whole_deadline():
    cluster, started = connect(f"127.0.0.1:{free_port()}"), time.monotonic()
    with pytest.raises(
        SetupProblem, match=r"cannot be reached.*CONVALESCE_KAFKA_BOOTSTRAP_SERVERS"
    ):
        cluster.spans("events")
    assert time.monotonic() - started < 9


@pytest.mark.parametrize("version", ["2.4.0", "2.9.0", "2.15.0", "2.15.0rc1"])
def test_a_client_that_corrupts_memory_is_never_asked_to_delete(
    pipeline, cluster, monkeypatch, version
):
    cluster.write(pipeline.topic, [(None, b"a")])
    monkeypatch.setattr(confluent_kafka, "__version__", version)
    with pytest.raises(SetupProblem, match=rf"needs confluent-kafka 2\.15\.1.*{version}"):
        cluster.delete_before(pipeline.topic, {0: 1})
    assert cluster.spans(pipeline.topic) == {0: Span(0, 1)}
