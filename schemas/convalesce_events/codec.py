"""Turns events into Kafka record values and back, in Avro's single-object framing or Confluent's.

Only the newest schema is written. Every `.avsc` file beside this one is read, as the newest.
What an older one lacks is filled in here, since fastavro's schema resolution takes three times
as long as the read itself.
"""

from __future__ import annotations

import json
import zlib
from functools import cache, lru_cache, partial
from io import BytesIO
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any, Callable, Optional, cast

from fastavro import parse_schema, schemaless_reader, schemaless_writer
from fastavro.schema import fingerprint, to_parsing_canonical_form

from convalesce_events.errors import Unreadable
from convalesce_events.event import Event, Shippable, Summary
from convalesce_events.peek import peek_id

SchemaLookup = Callable[[int], bytes]
"""Gives the `schema_fingerprint` of the schema that a registry has under an id."""

_SINGLE_OBJECT_MARKER = b"\xc3\x01"
_SINGLE_OBJECT_PREFIX_BYTES = 10
_REGISTRY_MARKER = b"\x00"
_REGISTRY_PREFIX_BYTES = 5

# The last field: the union's second branch, and four bytes.
_CHECKSUM_BYTES = 5
_END_OF_ARRAY = b"\x00"
_REMEMBERED_VALUES = 4_096


def schema_fingerprint(schema_text: str) -> bytes:
    """Identifies a schema by its canonical form, which no `doc` string or layout changes."""
    canonical = to_parsing_canonical_form(json.loads(schema_text))
    return bytes.fromhex(fingerprint(canonical, "CRC-64-AVRO"))


def _write(schema: Any, datum: Any) -> bytes:
    written = BytesIO()
    schemaless_writer(written, schema, datum)
    return written.getvalue()


@cache
def _leading_fields(count: int) -> Any:
    """Gives the schema of the event's first fields. A host parses only the one that it writes."""
    return parse_schema({**_DEFINITION, "fields": _DEFINITION["fields"][:count]})


_FOLDER = Path(__file__).parent
SCHEMA_TEXT = (_FOLDER / "validation_event_v2.avsc").read_text(encoding="utf-8")
_DEFINITION = json.loads(SCHEMA_TEXT)
# Working it out would cost each host's start; a test compares it with the schema.
_FINGERPRINT = bytes.fromhex("87ab4cee302187c6")
_VERSION_1 = bytes.fromhex("8af9cfac5f85aaf4")
# How many of the schema's leading fields each form of the event has.
_SHIPPABLE, _SUMMARY, _EVENT = (len(form.__annotations__) for form in (Shippable, Summary, Event))
_THROUGH_LABELS = [*Event.__annotations__].index("labels") + 1
# Types, columns, verdicts and counts repeat, so each distinct value is encoded once.
_EXPECTATION_FIELDS = [
    (itemgetter(field["name"]), lru_cache(_REMEMBERED_VALUES)(partial(_write, field["type"])))
    for field in _DEFINITION["fields"][_EVENT - 1]["type"]["items"]["fields"]
]


def encode(event: Event) -> bytes:
    """Writes an event in the newest schema, with single-object framing."""
    parts = [_write(_leading_fields(_SUMMARY), event)]
    if expectations := event["expectations"]:
        parts.append(_write("long", len(expectations)))
        columns = (map(write, map(pick, expectations)) for pick, write in _EXPECTATION_FIELDS)
        parts += chain.from_iterable(zip(*columns))
    parts.append(_END_OF_ARRAY)
    body = b"".join(parts)
    return b"".join((_SINGLE_OBJECT_MARKER, _FINGERPRINT, body, _checksum(body)))


def has_checksum(value: bytes) -> bool:
    """Tells whether `encode` wrote a value. Any other must be read to its end to be trusted."""
    return is_newest_version(value) and _has_valid_checksum(value[_SINGLE_OBJECT_PREFIX_BYTES:])


def with_label(value: bytes, key: str, label: str) -> bytes:
    """Sets a label in a value of any version, or raises `Unreadable`."""
    if not has_checksum(value):
        event = decode(value)
        event["labels"][key] = label
        return encode(event)
    # What follows the labels is most of the work of decoding, so it is copied as it is.
    stream = BytesIO(value[_SINGLE_OBJECT_PREFIX_BYTES:-_CHECKSUM_BYTES])
    try:
        head: Any = schemaless_reader(stream, _leading_fields(_THROUGH_LABELS), None)
    except Exception as error:  # fastavro raises whatever the damaged bytes lead it into
        raise Unreadable(f"the Avro body is cut or damaged ({type(error).__name__})") from None
    head["labels"][key] = label
    body = _write(_leading_fields(_THROUGH_LABELS), head) + stream.read()
    return b"".join((_SINGLE_OBJECT_MARKER, _FINGERPRINT, body, _checksum(body)))


def with_registry_framing(value: bytes, schema_id: int) -> bytes:
    """Reframes what `encode` wrote. The Avro body is the same in both framings."""
    return _REGISTRY_MARKER + schema_id.to_bytes(4, "big") + value[_SINGLE_OBJECT_PREFIX_BYTES:]


def is_newest_version(value: bytes) -> bool:
    """Tells what this release's `encode` wrote from an event that another release spooled."""
    return value.startswith(_SINGLE_OBJECT_MARKER + _FINGERPRINT)


def decode(value: Optional[bytes], lookup: Optional[SchemaLookup] = None) -> Event:
    """Reads a whole event of any version, or raises `Unreadable`."""
    return cast(Event, _read(value, lookup, _EVENT))


def decode_summary(value: Optional[bytes], lookup: Optional[SchemaLookup] = None) -> Summary:
    """Reads at least what a filter needs. Damage anywhere in the value is still noticed."""
    return cast(Summary, _read(value, lookup, _SUMMARY))


def decode_for_shipping(value: Optional[bytes], lookup: Optional[SchemaLookup] = None) -> Shippable:
    """Reads at least what shipping needs. Damage anywhere in the value is still noticed."""
    return cast(Shippable, _read(value, lookup, _SHIPPABLE))


@cache
def _known_schemas() -> dict[bytes, Any]:
    texts = (path.read_text(encoding="utf-8") for path in _FOLDER.glob("*.avsc"))
    return {schema_fingerprint(text): parse_schema(json.loads(text)) for text in texts}


def _read(value: Optional[bytes], lookup: Optional[SchemaLookup], field_count: int) -> Any:
    if not value:
        raise Unreadable("the record has no value")
    written_with, body = _unframe(value, lookup)
    try:
        if written_with == _FINGERPRINT and _has_valid_checksum(body):
            return schemaless_reader(BytesIO(body), _leading_fields(field_count), None)
        event = _read_to_the_end(body, written_with)
    except Unreadable:
        raise
    except Exception as error:  # fastavro raises whatever the damaged bytes lead it into
        raise Unreadable(f"the Avro body is cut or damaged ({type(error).__name__})") from None
    if written_with == _VERSION_1:
        event["outbox_depth"], event["labels"] = None, {}
        for expectation in event["expectations"]:
            expectation["id"] = expectation["severity"] = None
    return event


def _read_to_the_end(body: bytes, written_with: bytes) -> Any:
    """Reads all of a body that has no valid checksum, so that damage anywhere shows."""
    if written_with not in _known_schemas():
        raise Unreadable("unknown schema: if a newer host wrote it, upgrade the relay and redrive")
    stream = BytesIO(body)
    event: Any = schemaless_reader(stream, _known_schemas()[written_with], None)
    if stream.tell() != len(body):
        raise Unreadable("the Avro body is followed by stray bytes")
    if event.pop("checksum", None) is not None:
        raise Unreadable("the Avro body is damaged: its checksum does not match")
    return event


def _has_valid_checksum(body: bytes) -> bool:
    return body.endswith(_checksum(body[:-_CHECKSUM_BYTES]))


def _checksum(fields: bytes) -> bytes:
    return b"\x02" + zlib.crc32(fields).to_bytes(4, "big")


def _unframe(value: bytes, lookup: Optional[SchemaLookup]) -> tuple[bytes, bytes]:
    """Gives the fingerprint of the writer's schema, and the Avro body."""
    if value.startswith(_SINGLE_OBJECT_MARKER) and len(value) > _SINGLE_OBJECT_PREFIX_BYTES:
        start = _SINGLE_OBJECT_PREFIX_BYTES
        return value[len(_SINGLE_OBJECT_MARKER) : start], value[start:]
    if not value.startswith(_REGISTRY_MARKER) or len(value) <= _REGISTRY_PREFIX_BYTES:
        raise Unreadable("not an Avro event: neither single-object nor Schema Registry framing")
    if peek_id(value) is None:
        # A registry that hides schemas could not say so, and would hold the relay for this.
        raise Unreadable("not an Avro event: it has Schema Registry framing, but other fields")
    if lookup is None:
        raise Unreadable(
            "unknown schema: the record has Schema Registry framing; "
            "set CONVALESCE_SCHEMA_REGISTRY_URL and redrive"
        )
    schema_id = int.from_bytes(value[1:_REGISTRY_PREFIX_BYTES], "big")
    written_with = lookup(schema_id)
    if written_with not in _known_schemas():
        raise Unreadable(
            f"unknown schema: registry id {schema_id} is not an event that we know: "
            "if a newer host wrote it, upgrade the relay and redrive"
        )
    return written_with, value[_REGISTRY_PREFIX_BYTES:]
