"""What tests of the operator's commands share."""

import base64
import json
from datetime import datetime, timedelta, timezone
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition

from convalesce_relay.demo.receiver import Answer
from tests.support.events import ids_of


def hours_ago(hours):
    return datetime.now(timezone.utc) - timedelta(hours=hours)


def refuse(pipeline, events):
    refused = set(ids_of(events))
    pipeline.receiver.intercept = lambda sent: Answer(422) if refused & {*ids_of(sent)} else None


def objects(pipeline, *arguments, code=0, **settings):
    """The lines that a command writes with --json."""
    done = pipeline.run(*arguments, "--json", **settings)
    assert done.returncode == code, done.stderr + done.stdout[-2_000:]
    return [json.loads(line) for line in done.stdout.splitlines()]


def commit(pipeline, offsets, group=None):
    """Move a group by hand. Each offset is (partition, offset) or (partition, offset, metadata)."""
    config = {"bootstrap.servers": pipeline.bootstrap, "group.id": group or pipeline.group}
    consumer = Consumer(config)
    places = [TopicPartition(pipeline.topic, *each) for each in offsets]
    consumer.commit(offsets=places, asynchronous=False)
    consumer.close()


def recreate(pipeline, topic):
    pipeline.delete_topic(topic)
    pipeline.create_topic(topic)


def produce(pipeline, topic, messages):
    producer = Producer({"bootstrap.servers": pipeline.bootstrap})
    for message in messages:
        producer.produce(topic, **message)
    assert producer.flush(60) == 0


def fixture(name):
    """What the first release stored, saved from a run of it."""
    return json.loads((Path(__file__).parents[1] / "relay/fixtures" / name).read_text())


def restore(pipeline, topic, saved):
    messages = [
        {**each, "value": each["value"] and base64.b64decode(each["value"])} for each in saved
    ]
    produce(pipeline, topic, messages)
