import json
import time
from datetime import timedelta

import pytest
from confluent_kafka.admin import NewTopic

from convalesce_events.kafka.settings import KafkaSettings
from convalesce_relay.check.pipeline import CheckWarning, check_clock, check_events
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.topics import Topics, create_topics
from tests.support.events import make_event
from tests.support.waiting import wait_for


@pytest.fixture
def cluster(kafka):
    return Cluster(KafkaSettings({"kafka_bootstrap_servers": kafka}), "test.reader")


def create(pipeline, config):
    topic = NewTopic(pipeline.topic, 1, config=config)
    pipeline.admin.create_topics([topic])[pipeline.topic].result(60)
    wait_for(lambda: pipeline.admin.list_topics(timeout=30).topics.get(pipeline.topic), "the topic")


def skew(monkeypatch, **by):
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + timedelta(**by).total_seconds())


@pytest.mark.parametrize(
    ("hours", "named"), [(2, r"2:00:0\d ahead of"), (-31 * 24, r"3[01] days, .* behind")]
)
def test_a_wrong_clock_is_named(bare_pipeline, cluster, monkeypatch, hours, named):
    topics = Topics(bare_pipeline.topic)
    list(create_topics(cluster, topics, 1, None, 30, None))
    assert check_clock(cluster, topics) == "agrees with Kafka's"
    skew(monkeypatch, hours=hours)
    with pytest.raises(CheckWarning, match=named):
        check_clock(cluster, topics)


def test_without_writing_a_clock_is_compared_with_the_newest_event(pipeline, cluster, monkeypatch):
    topics = Topics(pipeline.topic)
    pipeline.publish([make_event()])
    monkeypatch.setattr(cluster, "allowed_operations", lambda _: {"DESCRIBE"})
    skew(monkeypatch, hours=2)
    assert check_clock(cluster, topics).startswith("2:00:")
    skew(monkeypatch, days=-31)
    with pytest.raises(CheckWarning, match=r"3[01] days, .* behind"):
        check_clock(cluster, topics)


def test_nothing_is_written_to_learn_the_time_where_a_relay_is_at_work(pipeline, cluster):
    cluster.write(pipeline.state_topic, [(b"progress", b"1")])
    assert check_clock(cluster, Topics(pipeline.topic)) == "agrees with Kafka's"
    assert b"clock" not in [each.key() for each in pipeline.records(pipeline.state_topic)]


def test_a_topic_that_trusts_the_hosts_clocks_is_a_concern(bare_pipeline, cluster):
    create(bare_pipeline, {"message.timestamp.type": "CreateTime"})
    with pytest.raises(CheckWarning, match="LogAppendTime"):
        check_events(cluster, Topics(bare_pipeline.topic), ["host"])


@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
def test_a_compacted_topic_fails_the_check_and_the_creation(bare_pipeline, policy):
    create(bare_pipeline, {"cleanup.policy": policy})
    for command in (["check"], ["topics", "create"]):
        done = bare_pipeline.run(*command)
        assert (done.returncode, "is compacted" in done.stdout + done.stderr) == (1, True)


def test_status_names_only_this_topics_relay_in_a_shared_group(pipeline):
    other = f"{pipeline.topic}-other"
    pipeline.run("topics", "create", "--partitions=1", TOPIC=other)
    pipeline.start("run", KAFKA_CLIENT_ID="ours")
    pipeline.start("run", KAFKA_CLIENT_ID="theirs", TOPIC=other)

    def relays(topic):
        members = json.loads(pipeline.run("status", "--json", TOPIC=topic).stdout)["members"]
        return [(member["client_id"], member["partitions"]) for member in members]

    wait_for(lambda: relays(other) == [("theirs", [0])], "the other topic's relay")
    wait_for(lambda: relays(pipeline.topic) == [("ours", [0])], "this topic's relay")
