import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.admin import NewTopic

from convalesce_events.kafka.versions import client_is_at_least
from devtools.kafka import Cluster, free_port
from tests.support.events import ids_of
from tests.support.hosts import Host, checkpoint_document, finish, whole_from
from tests.support.pipeline import Pipeline
from tests.support.waiting import wait_for

DEADLINE = 1.0
# What is promised is half a second. The rest is for a busy test machine.
MARGIN = 1.0


def timed(action):
    start = time.monotonic()
    return action(), time.monotonic() - start


@pytest.mark.parametrize(
    ("listens", "cause"), [(False, "Connection refused"), (True, "did not answer in time")]
)
def test_a_new_process_is_held_once_for_the_deadline_and_exits_promptly(lone_host, listens, cause):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if listens else free_port()
        process = lone_host.start(
            "publish(); publish()",
            KAFKA_BOOTSTRAP_SERVERS=f"127.0.0.1:{port}",
            PUBLISH_TIMEOUT=DEADLINE,
        )
        (first, second), errors = finish(process)

    assert time.time() - second["ended"] < MARGIN
    assert (first["status"], second["status"]) == ("spooled", "spooled")
    assert first["seconds"] < DEADLINE + MARGIN
    assert second["seconds"] < DEADLINE / 2
    assert cause in first["cause"]
    assert "CONVALESCE_KAFKA_BOOTSTRAP_SERVERS" in first["cause"]
    assert [line.partition(":")[0] for line in errors.splitlines()] == ["Convalesce"] * 2


def test_a_frozen_broker_holds_each_thread_for_one_deadline_at_most(secure, secure_host):
    host = secure_host.configure(PUBLISH_TIMEOUT=DEADLINE)
    results = host.emit_until_published()
    large = checkpoint_document(1, 6, 200_000)
    secure.broker.freeze()
    try:
        with ThreadPoolExecutor(3) as pool:
            held = list(pool.map(lambda each: timed(lambda: host.emit(each)), [None, None, large]))
        after, seconds_after = timed(host.emit)
    finally:
        secure.broker.thaw()

    assert [result["status"] for result, _ in held] == ["spooled"] * 3
    assert max(seconds for _, seconds in held) < DEADLINE + MARGIN
    assert "did not answer in time" in held[0][0]["cause"]
    assert after["status"] == "spooled"
    assert seconds_after < DEADLINE / 2
    results += [result for result, _ in held] + [after, *host.emit_until_published()]
    host.flush()
    assert set(host.ids()) == set(ids_of(results))
    chunks = [e for e in host.events() if str(e["observation_id"]) == held[2][0]["observation_id"]]
    assert whole_from(chunks) == large["payload"]


@pytest.mark.slow
def test_a_running_host_outlives_a_broker_that_is_killed_and_restarted(secure, secure_host):
    host = secure_host.configure(PUBLISH_TIMEOUT=DEADLINE)
    results = host.emit_until_published()
    secure.broker.kill()
    try:
        missed, seconds = timed(host.emit)
    finally:
        secure.broker.start()
        secure.broker.wait_until_listening()

    assert missed["status"] == "spooled"
    assert seconds < DEADLINE + MARGIN
    assert "CONVALESCE_KAFKA_BOOTSTRAP_SERVERS" in missed["cause"]
    wait_for(lambda: not host.waiting_files(), "the outbox to drain with no further checkpoint")
    results += [missed, *host.emit_until_published()]
    host.configure().flush()
    assert set(host.ids()) == set(ids_of(results))


@pytest.mark.skipif(client_is_at_least("2.10"), reason="this client does not have the fault")
def test_a_host_survives_a_topic_that_is_recreated_between_two_refreshes(pipeline, monkeypatch):
    # glibc then overwrites what is freed, so that a client which goes on using it crashes.
    monkeypatch.setenv("MALLOC_PERTURB_", "165")
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")
    process = Host(pipeline, monkeypatch).start(
        "publish(); time.sleep(3.3); publish()", KAFKA_TOPIC_METADATA_REFRESH_INTERVAL_MS=1_000
    )
    assert "published" in process.stdout.readline()
    pipeline.delete_topic(pipeline.topic)
    pipeline.create_topic(pipeline.topic)
    [second], _ = finish(process)
    assert second["status"] == "published"


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_running_host_finds_a_topic_that_was_recreated_on_another_broker(
    java, tmp_path, monkeypatch
):
    with (
        Cluster([free_port() for _ in range(3)]) as cluster,
        Pipeline(cluster.bootstrap, tmp_path) as pipeline,
    ):

        def create_on(broker):
            topic = NewTopic(pipeline.topic, 1, replica_assignment=[[broker]])
            pipeline.admin.create_topics([topic])[pipeline.topic].result(60)

        create_on(2)
        # A restart raises the leader's epoch above that with which the new topic will start.
        cluster.brokers[2].kill()
        cluster.brokers[2].start()
        cluster.brokers[2].wait_until_listening()
        host = Host(pipeline, monkeypatch).configure(PUBLISH_TIMEOUT=3)
        host.emit_until_published()
        assert pipeline.records()[-1].leader_epoch() > 0

        pipeline.delete_topic(pipeline.topic)
        create_on(1)
        # The controller answers before the old leader has stopped serving.
        wait_for(lambda: pipeline.watermarks(pipeline.topic) == [(0, 0)], "the new topic")
        assert host.emit_until_published()[-1]["observation_id"] in host.ids()
