import io
import json
import uuid
from datetime import datetime, timezone
from pathlib import Path

import fastavro
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

import convalesce_events
from convalesce_events.codec import (
    SCHEMA_TEXT,
    decode,
    decode_for_shipping,
    decode_summary,
    encode,
    schema_fingerprint,
    with_registry_framing,
)
from convalesce_events.document import MAX_DOCUMENT_BYTES, compress, open_document
from convalesce_events.errors import Unreadable
from convalesce_events.event import Shippable, Summary
from convalesce_events.sealing import Keyring
from tests.support.events import V1_TEXT, encode_v1, make_document, make_event

SAVED = Path(__file__).with_name("saved")
SCHEMAS = sorted(Path(convalesce_events.__file__).parent.glob("*.avsc"))

names = st.none() | st.text(max_size=20)
counts = st.none() | st.integers(0, 2**63 - 1)
events = st.builds(
    make_event,
    st.binary(max_size=50),
    observation_id=st.uuids(),
    emitted_at=st.datetimes(datetime(1971, 1, 1), timezones=st.just(timezone.utc)),  # noqa: DTZ001
    host=st.text(max_size=20),
    checkpoint=names,
    dataset_name=names,
    labels=st.dictionaries(st.text(max_size=9), st.text(max_size=9), max_size=3),
    outbox_depth=counts,
    chunk_index=st.none() | st.integers(0, 1000),
    validations=st.lists(
        st.fixed_dictionaries(
            {"suite": names, "datasource": names, "asset": names, "success": st.booleans()}
        ),
        max_size=3,
    ),
    expectations=st.lists(
        st.fixed_dictionaries(
            {
                "validation": st.integers(0, 2),
                "type": st.text(max_size=20),
                "column": names,
                "verdict": st.sampled_from(["PASSED", "FAILED", "ERRORED"]),
                "element_count": counts,
                "unexpected_count": counts,
                "id": names,
                "severity": names,
            }
        ),
        max_size=3,
    ),
)


def our_schema(_):
    return schema_fingerprint(SCHEMA_TEXT)


def written_by_fastavro(schema_text, record):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, json.loads(schema_text), record)
    return b"\xc3\x01" + schema_fingerprint(schema_text) + body.getvalue()


@given(events)
def test_an_event_survives_both_framings(event):
    assert decode(encode(event)) == event
    for read, form in [(decode_summary, Summary), (decode_for_shipping, Shippable)]:
        assert read(encode(event)) == {name: event[name] for name in form.__annotations__}
    assert decode(with_registry_framing(encode(event), 7), our_schema) == event


@given(events)
def test_the_bytes_are_those_of_a_plain_avro_writer(event):
    value = encode(event)
    assert value == written_by_fastavro(SCHEMA_TEXT, {**event, "checksum": value[-4:]})
    assert decode_for_shipping(written_by_fastavro(SCHEMA_TEXT, event)) == event


@given(events)
def test_version_1_is_read_with_the_defaults_of_version_2(event):
    value = encode_v1(event)
    expectations = [{**each, "id": None, "severity": None} for each in event["expectations"]]
    expected = {**event, "labels": {}, "outbox_depth": None, "expectations": expectations}
    assert decode(value) == expected
    resolved = fastavro.schemaless_reader(
        io.BytesIO(value[10:]), json.loads(V1_TEXT), json.loads(SCHEMA_TEXT)
    )
    assert resolved == {**expected, "checksum": None}
    assert decode_summary(value).items() <= expected.items()
    old_schema = schema_fingerprint(V1_TEXT)
    assert decode(with_registry_framing(value, 7), lambda _: old_schema) == expected


@pytest.mark.parametrize("read", [decode, decode_summary, decode_for_shipping])
@pytest.mark.parametrize("write", [encode, encode_v1])
def test_a_record_cut_anywhere_is_unreadable(write, read):
    value = write(make_event())
    for length in range(len(value)):
        with pytest.raises(Unreadable):
            read(value[:length])


@pytest.mark.parametrize("read", [decode, decode_summary, decode_for_shipping])
def test_any_flipped_bit_is_noticed_even_where_the_reader_stops_early(read):
    value = encode(make_event(b"document"))
    for bit in range(8 * len(value)):
        damaged = int.from_bytes(value, "big") ^ (1 << bit)
        with pytest.raises(Unreadable):
            read(damaged.to_bytes(len(value), "big"))


@given(st.integers(0, 400), st.binary(min_size=1, max_size=8))
def test_damage_never_changes_a_document_unnoticed(place, noise):
    value = encode(make_event())
    try:
        damaged = decode(value[:place] + noise + value[place + len(noise) :])
        document = open_document(damaged, Keyring())
    except Unreadable:
        return
    assert document == make_document()


REGISTERED = with_registry_framing(encode(make_event()), 7)


@pytest.mark.parametrize(
    ("value", "lookup", "cause"),
    [
        (None, None, "no value"),
        (b"\x00\x01\x02", our_schema, "not an Avro event"),
        (b'{"observations": []}', None, "not an Avro event"),
        (b"\xc3\x01" + bytes(20), None, "upgrade the relay"),
        (bytes(20), our_schema, "not an Avro event"),
        (REGISTERED, None, "CONVALESCE_SCHEMA_REGISTRY_URL"),
        (REGISTERED, lambda _: schema_fingerprint('"string"'), "not an event that we know"),
        (encode(make_event()) + b"x", None, "stray bytes"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_cause_is_named(value, lookup, cause):
    with pytest.raises(Unreadable, match=cause):
        decode(value, lookup)


@pytest.mark.parametrize("states_size", [True, False])
def test_a_document_may_not_inflate_past_the_limit(states_size):
    compressor = zstandard.ZstdCompressor(write_content_size=states_size)
    text = b'"' + b"a" * (MAX_DOCUMENT_BYTES - 2) + b'"'
    assert open_document(make_event(compressor.compress(text)), Keyring()).startswith("aaa")
    with pytest.raises(Unreadable, match="inflates past"):
        open_document(make_event(compressor.compress(text + b" " * 200_000)), Keyring())


def test_the_reason_does_not_quote_the_document():
    with pytest.raises(Unreadable) as caught:
        open_document(make_event(compress(b'{"a": secret-value')), Keyring())
    assert str(caught.value) == "the document is not JSON"


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda path: path.stem)
@pytest.mark.parametrize("form", ["plain", "sealed"])
def test_saved_bytes_of_every_schema_still_open(schema, form):
    event = decode((SAVED / f"{schema.stem}.{form}.avro").read_bytes())
    keyring = Keyring([(SAVED / "test-only-private-key.txt").read_text()])
    assert event["observation_id"] == uuid.UUID(int=1)
    assert event["emitted_at"] == datetime(2027, 1, 2, 3, 4, 5, 6, timezone.utc)
    assert event["validations"][0]["asset"] == "orders"
    assert event["expectations"][0]["unexpected_count"] == 1
    assert open_document(event, keyring) == json.loads((SAVED / "document.json").read_text())
