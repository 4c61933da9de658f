"""Defines how a host posts finished events to a gateway. Both ends import it.

A request's body is Kafka records end to end. Each is a key and then a value, and each of those
follows its length in four big-endian bytes. An empty body tests the token and Kafka.
"""

from __future__ import annotations

from collections.abc import Iterable

from convalesce_events.errors import Unreadable

EVENTS_PATH = "/v1/events"
CONTENT_TYPE = "application/vnd.convalesce.events"
# In each answer to a known token: the topic's max.message.bytes, as far as the gateway knows it.
MAX_RECORD_HEADER = "Convalesce-Max-Record-Bytes"
MAX_RECORDS = 1_000
MAX_REQUEST_BYTES = 8_000_000

_LENGTH_BYTES = 4


def join_records(records: Iterable[tuple[bytes, bytes]]) -> bytes:
    """Writes (key, value) pairs as a request's body."""
    fields = (field for record in records for field in record)
    return b"".join(len(field).to_bytes(_LENGTH_BYTES, "big") + field for field in fields)


def split_records(body: bytes) -> list[tuple[bytes, bytes]]:
    """Reads a request's body as (key, value) pairs, or raises `Unreadable`."""
    fields: list[bytes] = []
    end = 0
    while end < len(body):
        if len(fields) == 2 * MAX_RECORDS:
            raise Unreadable(f"the body has more than {MAX_RECORDS:,} records")
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(body[end:start], "big")
        fields.append(body[start:end])
    if end > len(body) or len(fields) % 2:
        raise Unreadable("the body ends in the middle of a record")
    return list(zip(fields[::2], fields[1::2]))
