"""Turns events into Kafka record values and back, in Avro's single-object framing or Confluent's.

Only the newest schema is written. Every `.avsc` file beside this one is read, as the newest.
What an older one lacks is filled in here, since fastavro's schema resolution takes three times
as long as the read itself.

fastavro does the reading. A host only writes, and importing fastavro would be a quarter of its
start-up time, so `_writer` writes the schema's few types. A test holds its bytes to fastavro's.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from functools import cache, lru_cache, partial
from io import BytesIO
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any, Callable, Optional, cast

from convalesce_events.errors import Unreadable
from convalesce_events.event import Event, Shippable, Summary
from convalesce_events.peek import peek_id

SchemaLookup = Callable[[int], bytes]
"""Gives the `schema_fingerprint` of the schema that a registry holds under an id."""
_Writer = Callable[[Any], bytes]
_Reader = Callable[[BytesIO], Any]

_SINGLE_OBJECT_MARKER = b"\xc3\x01"
_SINGLE_OBJECT_PREFIX_BYTES = 10
_REGISTRY_MARKER = b"\x00"
_REGISTRY_PREFIX_BYTES = 5

# The last field: the union's second branch, and four bytes.
_CHECKSUM_BYTES = 5
_REMEMBERED_VALUES = 4_096
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)

_FOLDER = Path(__file__).parent
SCHEMA_TEXT = (_FOLDER / "validation_event_v2.avsc").read_text(encoding="utf-8")
_DEFINITION = json.loads(SCHEMA_TEXT)
# Working it out would cost each host's start; a test holds it to the schema.
_FINGERPRINT = bytes.fromhex("87ab4cee302187c6")
_VERSION_1 = bytes.fromhex("8af9cfac5f85aaf4")
# How many of the schema's leading fields each form of the event has.
_SHIPPABLE, _SUMMARY, _EVENT = (len(form.__annotations__) for form in (Shippable, Summary, Event))
_THROUGH_LABELS = [*Event.__annotations__].index("labels") + 1


def schema_fingerprint(schema_text: str) -> bytes:
    """Identifies a schema by its canonical form, which no `doc` string or layout changes."""
    from fastavro.schema import fingerprint, to_parsing_canonical_form

    canonical = to_parsing_canonical_form(json.loads(schema_text))
    return bytes.fromhex(fingerprint(canonical, "CRC-64-AVRO"))


def _number(value: int, bits: int = 64) -> bytes:
    """Writes a zigzag varint."""
    rest = value << 1 if value >= 0 else ~(value << 1)
    if rest >> bits:
        raise ValueError(f"a number does not fit {bits} bits")
    written = []
    while rest > 0x7F:
        written.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes((*written, rest))


def _string(value: str) -> bytes:
    text = value.encode()
    return _number(len(text)) + text


def _block(count: int, parts: Iterable[bytes]) -> bytes:
    """Writes the items of an array or a map, which end with a count of 0."""
    return b"".join((_number(count), *parts, b"\x00")) if count else b"\x00"


_WRITERS: dict[str, _Writer] = {
    "boolean": lambda value: b"\x01" if value else b"\x00",
    "int": partial(_number, bits=32),
    "long": _number,
    "bytes": lambda value: _number(len(value)) + value,
    "string": _string,
    "uuid": lambda value: _string(str(value)),
    "timestamp-micros": lambda value: _number(
        (value.astimezone(timezone.utc) - _EPOCH) // timedelta(microseconds=1)
    ),
    "map": lambda value: _block(len(value), map(_string, chain.from_iterable(value.items()))),
}


def _writer(schema: Any) -> _Writer:
    """Gives the writer of a field. Unions are `["null", X]`, maps hold text, and arrays records."""
    if isinstance(schema, str):
        return _WRITERS[schema]
    if isinstance(schema, list):
        write = _writer(schema[1])
        return lambda value: b"\x00" if value is None else b"\x02" + write(value)
    if schema["type"] == "enum":
        return lambda value: _number(schema["symbols"].index(value))
    if schema["type"] != "array":
        return _WRITERS[schema.get("logicalType", schema["type"])]
    # Types, columns, verdicts and counts repeat, so each distinct value is encoded once.
    fields = [
        (itemgetter(field["name"]), lru_cache(_REMEMBERED_VALUES)(_writer(field["type"])))
        for field in schema["items"]["fields"]
    ]

    def write_records(records: list[Any]) -> bytes:
        columns = [map(write, map(pick, records)) for pick, write in fields]
        return _block(len(records), chain.from_iterable(zip(*columns)))

    return write_records


_FIELD_WRITERS = [(each["name"], _writer(each["type"])) for each in _DEFINITION["fields"][:_EVENT]]


def encode(event: Event) -> bytes:
    """Writes an event in the newest schema, with single-object framing."""
    return _framed(event, _EVENT)


def _framed(event: Any, field_count: int, other_fields: bytes = b"") -> bytes:
    """Writes an event's leading fields, then fields that are already encoded, and the checksum."""
    fields = [write(event[name]) for name, write in _FIELD_WRITERS[:field_count]]
    body = b"".join((*fields, other_fields))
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
        head = _leading_fields_reader(_THROUGH_LABELS)(stream)
    except Exception as error:  # fastavro raises whatever the damaged bytes lead it into
        raise Unreadable(f"the Avro body is cut or damaged ({type(error).__name__})") from None
    head["labels"][key] = label
    return _framed(head, _THROUGH_LABELS, stream.read())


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


def _reader(definition: Any) -> _Reader:
    from fastavro import parse_schema, schemaless_reader

    schema = parse_schema(definition)
    return lambda stream: schemaless_reader(stream, schema, None)


@cache
def _leading_fields_reader(count: int) -> _Reader:
    return _reader({**_DEFINITION, "fields": _DEFINITION["fields"][:count]})


@cache
def _known_schemas() -> dict[bytes, _Reader]:
    texts = (path.read_text(encoding="utf-8") for path in _FOLDER.glob("*.avsc"))
    return {schema_fingerprint(text): _reader(json.loads(text)) for text in texts}


def _read(value: Optional[bytes], lookup: Optional[SchemaLookup], field_count: int) -> Any:
    if not value:
        raise Unreadable("the record has no value")
    written_with, body = _unframe(value, lookup)
    try:
        if written_with == _FINGERPRINT and _has_valid_checksum(body):
            return _leading_fields_reader(field_count)(BytesIO(body))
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
    event = _known_schemas()[written_with](stream)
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
