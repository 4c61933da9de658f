"""A cluster that lets clients read from a follower in their own rack (KIP-392)."""

import pytest
from confluent_kafka.admin import NewTopic

from convalesce_relay.kafka.reader import Span
from devtools.kafka import QUICK_START, Cluster, free_port
from tests.support.events import make_document, make_event
from tests.support.pipeline import Pipeline
from tests.support.state import HIDE_STATE, VALUE, WITHHELD, connect, failing_values, policy_file
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

FOLLOWERS_RACK = {"KAFKA_CLIENT_RACK": "rack-1"}


@pytest.fixture(scope="module")
def racks(java):
    properties = {
        "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"
    }
    ports = [free_port(), free_port()]
    with Cluster(ports, properties=properties, java_options=[QUICK_START]) as cluster:
        yield cluster


@pytest.fixture
def pipeline(racks, tmp_path):
    """Broker 0 leads every topic, and broker 1 follows."""
    with Pipeline(racks.bootstrap, tmp_path) as pipeline:
        wait_for(lambda: len(pipeline.admin.list_topics(None, 30).brokers) == 2, "both brokers")
        for suffix in ("", ".dlq", ".state", ".receipts"):
            name = pipeline.topic + suffix
            config = {"cleanup.policy": "compact"} if suffix == ".state" else {}
            topic = NewTopic(name, 1, replica_assignment=[[0, 1]], config=config)
            pipeline.admin.create_topics([topic])[name].result(60)
            wait_for(lambda name=name: pipeline.watermarks(name), f"the leader of {name}")
        yield pipeline


def test_each_record_can_be_read_as_soon_as_it_is_acknowledged(pipeline):
    _, cluster = connect(pipeline, **FOLLOWERS_RACK)
    topic = pipeline.dead_letter_topic
    for offset in range(30):
        cluster.write(topic, [(None, b"%d" % offset)])
        read = cluster.read(topic, {0: Span(offset, offset + 1)})
        assert [each.value() for each in read] == [b"%d" % offset]


def test_a_relay_follows_a_new_policy(pipeline):
    pipeline.start("run", **FOLLOWERS_RACK)
    pipeline.publish([make_event(make_document([VALUE]))])
    assert failing_values(pipeline.received(1)[0]) == [VALUE]
    assert pipeline.run("policy", "apply", str(policy_file(pipeline, HIDE_STATE))).returncode == 0

    def withholds():
        count = len(pipeline.receiver.observations)
        pipeline.publish([make_event(make_document([VALUE]))])
        return failing_values(pipeline.received(count + 1)[-1]) == WITHHELD

    wait_for(withholds, "the policy to be followed", 20)
