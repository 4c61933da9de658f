"""Events to and from Kafka record values, in Avro's single-object framing or Confluent's."""

import json
from io import BytesIO
from pathlib import Path
from typing import Any, Callable, Optional, cast

from fastavro import parse_schema, schemaless_reader, schemaless_writer
from fastavro.schema import fingerprint, to_parsing_canonical_form

from convalesce_events.errors import Unreadable
from convalesce_events.event import Event, Summary

SchemaLookup = Callable[[int], bytes]
"""Gives the `schema_fingerprint` of the schema that a registry holds under an id."""

_SINGLE_OBJECT_MARKER = b"\xc3\x01"
_SINGLE_OBJECT_PREFIX_BYTES = 10
_REGISTRY_MARKER = b"\x00"
_REGISTRY_PREFIX_BYTES = 5


def schema_fingerprint(schema_text: str) -> bytes:
    canonical = to_parsing_canonical_form(json.loads(schema_text))
    return bytes.fromhex(fingerprint(canonical, "CRC-64-AVRO"))


SCHEMA_TEXT = Path(__file__).with_name("validation_event_v1.avsc").read_text(encoding="utf-8")
_DEFINITION = json.loads(SCHEMA_TEXT)
_SCHEMA = parse_schema(_DEFINITION)
_SUMMARY_SCHEMA = parse_schema(
    {**_DEFINITION, "fields": _DEFINITION["fields"][: len(Summary.__annotations__)]}
)
_FINGERPRINT = schema_fingerprint(SCHEMA_TEXT)
_PREFIX = _SINGLE_OBJECT_MARKER + _FINGERPRINT


def encode(event: Event) -> bytes:
    value = BytesIO()
    value.write(_PREFIX)
    schemaless_writer(value, _SCHEMA, event)
    return value.getvalue()


def with_registry_framing(value: bytes, schema_id: int) -> bytes:
    """Reframe what `encode` wrote. The Avro body is the same in both framings."""
    return _REGISTRY_MARKER + schema_id.to_bytes(4, "big") + value[_SINGLE_OBJECT_PREFIX_BYTES:]


def decode(value: Optional[bytes], lookup: Optional[SchemaLookup] = None) -> Event:
    event, rest = _read(value, _SCHEMA, lookup)
    if rest:
        raise Unreadable("the Avro body is followed by stray bytes")
    return cast(Event, event)


def decode_summary(value: Optional[bytes], lookup: Optional[SchemaLookup] = None) -> Summary:
    """Stops before the expectations, which are most of the work, and so misses damage there."""
    return cast(Summary, _read(value, _SUMMARY_SCHEMA, lookup)[0])


def _read(value: Optional[bytes], schema: Any, lookup: Optional[SchemaLookup]) -> tuple[Any, int]:
    """The record, and how many bytes follow it."""
    if not value:
        raise Unreadable("the record has no value")
    body = BytesIO(value)
    body.seek(_body_offset(value, lookup))
    try:
        return schemaless_reader(body, schema, None), len(value) - body.tell()
    except Exception as error:  # fastavro raises whatever the damaged bytes lead it into
        raise Unreadable(f"the Avro body is cut or damaged ({type(error).__name__})") from None


def _body_offset(value: bytes, lookup: Optional[SchemaLookup]) -> int:
    if value.startswith(_PREFIX):
        return _SINGLE_OBJECT_PREFIX_BYTES
    if value.startswith(_SINGLE_OBJECT_MARKER) and len(value) > _SINGLE_OBJECT_PREFIX_BYTES:
        raise Unreadable("unknown schema: if a newer host wrote it, upgrade the relay and redrive")
    if not value.startswith(_REGISTRY_MARKER) or len(value) <= _REGISTRY_PREFIX_BYTES:
        raise Unreadable("not an Avro event: neither single-object nor Schema Registry framing")
    if lookup is None:
        raise Unreadable(
            "unknown schema: the record has Schema Registry framing; "
            "set CONVALESCE_SCHEMA_REGISTRY_URL and redrive"
        )
    schema_id = int.from_bytes(value[1:_REGISTRY_PREFIX_BYTES], "big")
    if lookup(schema_id) != _FINGERPRINT:
        raise Unreadable(f"unknown schema: registry id {schema_id} is not an event that we know")
    return _REGISTRY_PREFIX_BYTES
