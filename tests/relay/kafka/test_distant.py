"""A relay whose broker is far away, and what an idle one asks of it."""

import time
import urllib.request

import pytest

from devtools.kafka import free_port
from tests.support.distant import DistantBroker
from tests.support.events import make_document, make_event
from tests.support.state import HIDE_STATE, VALUE, WITHHELD, apply, failing_values
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def next_result(pipeline):
    arrived, count = pipeline.receiver.observations, len(pipeline.receiver.observations)
    pipeline.publish([make_event(make_document([VALUE]))])
    wait_for(lambda: len(arrived) > count, "the result", 180)
    return failing_values(arrived[-1])


def test_a_relay_two_seconds_from_kafka_delivers_follows_the_rules_and_stays_ready(pipeline):
    port = free_port()
    with DistantBroker(pipeline.bootstrap, round_trip=2) as broker:
        options = "--metrics-port", str(port), "--metrics-host", "127.0.0.1"
        relay = pipeline.start("run", *options, KAFKA_BOOTSTRAP_SERVERS=broker.bootstrap)
        assert next_result(pipeline) == [VALUE]
        apply(pipeline, HIDE_STATE)
        for _ in range(40):
            time.sleep(1)
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz") as answer:
                assert answer.status == 200
        assert next_result(pipeline) == WITHHELD
    assert "holding" not in relay.output


def test_an_idle_relay_makes_at_most_five_requests_a_second(bare_pipeline):
    pipeline = bare_pipeline.create_topics(partitions=12)
    with DistantBroker(pipeline.bootstrap, round_trip=0) as broker:
        pipeline.start("run", KAFKA_BOOTSTRAP_SERVERS=broker.bootstrap)
        next_result(pipeline)
        time.sleep(5)
        before, started = len(broker.requests), time.monotonic()
        time.sleep(30)
        assert len(broker.requests) - before <= 5 * (time.monotonic() - started)
