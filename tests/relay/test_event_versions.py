import pytest

from convalesce_events.codec import SCHEMA_TEXT, encode, with_registry_framing
from tests.support.events import V1_TEXT, encode_v1, make_event
from tests.support.loopback import StandInRegistry


@pytest.mark.needs_client("2.8")
def test_both_versions_in_both_framings_give_convalesce_the_same_observation(pipeline):
    event = make_event(labels={"team": "risk"}, outbox_depth=7)
    with StandInRegistry() as registry:
        values = []
        for value, schema in [(encode_v1(event), V1_TEXT), (encode(event), SCHEMA_TEXT)]:
            values += [value, with_registry_framing(value, registry.add(schema))]
        pipeline.publish(values)
        pipeline.drain(SCHEMA_REGISTRY_URL=registry.url)
    first, *others = pipeline.receiver.observations
    assert others == [first] * 3
    assert "risk" not in str(first)
