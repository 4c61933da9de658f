import time

import pytest

from convalesce_emit_gx.outbox.entry import read_entry, write_entry
from convalesce_events.codec import decode
from convalesce_events.kafka.registry import Registry
from tests.support.events import ids_of
from tests.support.hosts import BAD_KAFKA, finish
from tests.support.loopback import StandInRegistry

pytestmark = pytest.mark.needs_client("2.8")


@pytest.fixture
def registry():
    with StandInRegistry() as registry:
        yield registry


def test_the_schema_is_registered_once_and_frames_every_event(host, registry):
    host.configure(SCHEMA_REGISTRY_URL=registry.url)
    results = [host.emit() for _ in range(3)]

    assert registry.subjects == {f"{host.pipeline.topic}-value": registry.FIRST_ID}
    assert len(registry.requests) == 3
    values = [record.value() for record in host.pipeline.records()]
    assert {value[:5] for value in values} == {bytes([0, 0, 0, 0, registry.FIRST_ID])}
    lookup = Registry.from_variables({"schema_registry_url": registry.url}).lookup
    assert ids_of(decode(value, lookup) for value in values) == ids_of(results)


def test_what_was_spooled_in_a_registry_outage_is_framed_when_it_is_published(host, registry):
    registry.forced = (503, b"down")
    first = host.configure(SCHEMA_REGISTRY_URL=registry.url).emit()
    assert "the Schema Registry answered 503" in first["cause"]
    spooled = decode(read_entry(host.waiting_files()[0].read_bytes()).value)
    assert str(spooled["observation_id"]) == first["observation_id"]

    registry.forced = None
    results = [first, *host.emit_until_published()]
    host.flush()
    assert [record.value()[0] for record in host.pipeline.records()] == [0] * len(results)


def test_an_entry_with_another_releases_schema_is_not_given_our_id(host, registry):
    host.configure(**BAD_KAFKA).emit()
    [file] = host.waiting_files()
    record = read_entry(file.read_bytes())
    other = record.value[:2] + bytes(8) + record.value[10:]
    file.write_bytes(write_entry(record._replace(value=other)))
    host.configure(SCHEMA_REGISTRY_URL=registry.url).flush()
    assert [each.value() for each in host.pipeline.records()] == [other]


def test_a_registry_that_hangs_spools_within_the_deadline(lone_host, registry):
    registry.running.clear()
    process = lone_host.start(
        "import confluent_kafka.schema_registry; publish()",
        SCHEMA_REGISTRY_URL=registry.url,
        KAFKA_BOOTSTRAP_SERVERS="127.0.0.1:9",
        PUBLISH_TIMEOUT=1,
    )
    [result], _ = finish(process)
    assert time.time() - result["ended"] < 1.5
    assert result["seconds"] < 2
    assert result["status"] == "spooled"
    assert "the Schema Registry did not answer" in result["cause"]
