"""Other teams' consumers read our events with their own libraries."""

import json
import subprocess
from pathlib import Path

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from convalesce_events.codec import SCHEMA_TEXT, decode, encode, with_registry_framing
from convalesce_events.kafka.registry import Registry
from devtools.jars import classpath
from tests.support.events import make_event
from tests.support.loopback import StandInRegistry

READER = Path(__file__).parents[1] / "support" / "ReadEvent.java"


@pytest.mark.needs_client("2.8")
def test_confluents_own_serdes_and_ours_read_each_other():
    event = make_event(checkpoint="nächtlich", chunk_index=1, chunk_count=3)
    context = SerializationContext("events", MessageField.VALUE)
    topic_subject = {"subject.name.strategy": lambda context, _: f"{context.topic}-value"}
    with StandInRegistry() as server:
        registry = Registry.from_variables({"schema_registry_url": server.url})
        ours = with_registry_framing(encode(event), registry.register("events"))
        client = SchemaRegistryClient({"url": server.url})
        assert AvroDeserializer(client)(ours, context) == {**event, "checksum": ours[-4:]}
        theirs = AvroSerializer(client, SCHEMA_TEXT, conf=topic_subject)(event, context)
        assert decode(theirs, registry.lookup) == event


def test_apache_avro_for_java_reads_the_default_framing(java, tmp_path):
    event = make_event(checkpoint="nächtlich", labels={"team": "risk"})
    (tmp_path / "event.avsc").write_text(SCHEMA_TEXT, encoding="utf-8")
    command = ["java", "-cp", classpath("avro"), str(READER), str(tmp_path / "event.avsc")]
    done = subprocess.run(command, input=encode(event), capture_output=True, check=True)

    read = json.loads(done.stdout)
    assert bytes(byte % 256 for byte in read.pop("checksum")) == encode(event)[-4:]
    assert read.pop("document").encode("latin-1") == event.pop("document")
    assert read.pop("emitted_at") == round(event.pop("emitted_at").timestamp() * 1e6)
    assert read == {**event, "observation_id": str(event["observation_id"])}
