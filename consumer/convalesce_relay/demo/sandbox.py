"""Runs an embedded broker and a stand-in receiver, both on loopback and gone at exit."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from confluent_kafka import Producer

from convalesce_relay.demo.receiver import StandInReceiver
from convalesce_relay.kafka.topics import Topics
from convalesce_relay.settings import read_config

_QUIET_AND_LOCAL = {"GX_ANALYTICS_ENABLED": "false", "GE_USAGE_STATS": "false", "no_proxy": "*"}
_CONNECTION_VARIABLES = (
    "KAFKA_",
    "SCHEMA_REGISTRY_",
    "INGEST_KEY",
    "ENDPOINT",
    "TOPIC",
    "SPOOL_",
    "GATEWAY_",
)


class Sandbox(NamedTuple):
    """A running stand-in receiver, and the variables that point to it and to the broker."""

    receiver: StandInReceiver
    variables: dict[str, str]


@contextmanager
def sandbox(keep_rules: bool) -> Iterator[Sandbox]:
    """Points this process's variables at the sandbox, whatever its shell was set up for."""
    topics = Topics(read_config({}).settings.topic)
    # librdkafka's mock cluster lives as long as this client. It has no call to create a topic,
    # but makes any that a client asks about.
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    for topic in (topics.events, topics.dead_letters, topics.state, topics.receipts):
        [broker] = owner.list_topics(topic, 10).brokers.values()
    with StandInReceiver() as receiver, tempfile.TemporaryDirectory() as outbox:
        variables = {
            "CONVALESCE_KAFKA_BOOTSTRAP_SERVERS": f"{broker.host}:{broker.port}",
            "CONVALESCE_TOPIC": topics.events,
            "CONVALESCE_ENDPOINT": receiver.endpoint,
            "CONVALESCE_INGEST_KEY": receiver.ingest_key,
            # What a trial spools must never reach the real topic later.
            "CONVALESCE_SPOOL_DIR": outbox,
        }
        for name in list(os.environ):
            _, ours, rest = name.partition("CONVALESCE_")
            if ours and (rest.startswith(_CONNECTION_VARIABLES) or not keep_rules):
                del os.environ[name]
        os.environ.update({**variables, **_QUIET_AND_LOCAL})
        yield Sandbox(receiver, variables)
