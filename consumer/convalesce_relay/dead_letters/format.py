"""Defines what the dead-letter topic contains: original bytes, with Kafka Connect's error headers.

A letter that is redriven or discarded is *settled*, and is followed on the topic by a *mark*.
Unlike a consumer group's offset, a mark never expires and can settle letters in any order.
"""

import hashlib
from datetime import datetime, timezone
from sys import intern
from typing import Any, NamedTuple, Optional

from convalesce_events.codec import SchemaLookup, decode_summary
from convalesce_events.errors import Unreadable
from convalesce_events.peek import peek_id
from convalesce_relay.errors import Reason
from convalesce_relay.kafka.record import Rejection

# Stored, and therefore fixed. Discarded letters get the same mark, so that every release heeds it.
MARK_HEADER = "convalesce.redriven.v1"
_TOPIC_ID_HEADER = "convalesce.topic.id"
# On a letter that was moved to the topic's end: the offset and the time that it first had.
_FIRST_HEADER = "convalesce.first"
_CONNECT = "__connect.errors."
_MAX_REASON_CHARACTERS = 500


class Letter(NamedTuple):
    """What is known of a dead letter, without its bytes."""

    partition: int
    offset: int
    first_offset: int
    """The offset that it had before any command moved it."""
    digest: str
    """Identifies the letter, in all its copies."""
    time: datetime
    reason: str
    observation_id: Optional[str]
    # Only `describe` gives the rest, since a scan keeps every letter in memory.
    origin: Optional[str] = None
    origin_topic_id: Optional[str] = None
    size: Optional[int] = None
    chunk_index: Optional[int] = None
    checkpoint: Optional[str] = None
    host: Optional[str] = None
    labels: Optional[dict[str, str]] = None

    @property
    def location(self) -> str:
        return f"{self.partition}:{self.first_offset}"

    @property
    def name(self) -> str:
        """Gives the observation id, or the location of a letter too damaged to have one."""
        return self.observation_id or self.location


def error_headers(
    rejection: Rejection, topic: str, topic_id: Optional[str], group: str
) -> dict[str, str]:
    connect = {
        "topic": topic,
        "partition": rejection.record.partition,
        "offset": rejection.record.offset,
        "connector.name": group,
        "task.id": 0,
        "stage": "VALUE_CONVERTER" if rejection.reason is Reason.UNREADABLE else "TASK_PUT",
        "class.name": "convalesce_relay",
        "exception.class.name": rejection.reason.value,
        "exception.message": str(rejection.error)[:_MAX_REASON_CHARACTERS],
    }
    headers = {_CONNECT + name: str(value) for name, value in connect.items()}
    return {**headers, _TOPIC_ID_HEADER: topic_id} if topic_id else headers


def marked_digest(message: Any) -> Optional[str]:
    """Gives the digest of the letter that a mark settles, or None if the message is no mark."""
    return _headers(message).get(MARK_HEADER)


def digest_of(message: Any) -> str:
    return _digest(_headers(message), message.value())


def copy_of(message: Any) -> dict[str, Any]:
    """Gives the record that moves a letter to the end of its partition."""
    headers = [each for each in message.headers() or () if each[0] != _FIRST_HEADER]
    return {
        "partition": message.partition(),
        "key": message.key(),
        "value": message.value(),
        "headers": [*headers, (_FIRST_HEADER, b"%d %d" % _first(message, _headers(message)))],
    }


def outline(message: Any) -> Letter:
    """Gives enough to find and settle a letter, without decoding its event."""
    headers, value = _headers(message), message.value()
    first_offset, first_ms = _first(message, headers)
    return Letter(
        partition=message.partition(),
        offset=message.offset(),
        first_offset=first_offset,
        digest=_digest(headers, value),
        time=datetime.fromtimestamp(first_ms / 1000, timezone.utc),
        # Interned, since a listing has the same few texts many times.
        reason=intern(headers.get(_CONNECT + "exception.message", "")),
        observation_id=peek_id(value),
    )


def describe(message: Any, lookup: Optional[SchemaLookup]) -> Letter:
    headers = _headers(message)
    letter = outline(message)._replace(
        origin=_origin(headers),
        origin_topic_id=intern(headers.get(_TOPIC_ID_HEADER, "")) or None,
        size=len(message),
    )
    try:
        event = decode_summary(message.value(), lookup)
    except Unreadable:
        return letter
    return letter._replace(
        chunk_index=event["chunk_index"],
        checkpoint=event["checkpoint"],
        host=intern(event["host"]),
        labels=event["labels"],
    )


def _headers(message: Any) -> dict[str, str]:
    pairs = message.headers() or ()
    return {name: (value or b"").decode(errors="replace") for name, value in pairs}


def _first(message: Any, headers: dict[str, str]) -> tuple[int, int]:
    if _FIRST_HEADER not in headers:
        return message.offset(), message.timestamp()[1]
    offset, milliseconds = headers[_FIRST_HEADER].split()
    return int(offset), int(milliseconds)


def _origin(headers: dict[str, str]) -> str:
    return f"{headers.get(_CONNECT + 'partition', '?')}:{headers.get(_CONNECT + 'offset', '?')}"


def _digest(headers: dict[str, str], value: Optional[bytes]) -> str:
    """Hashes the bytes with their origin, since an offset alone recurs in a recreated topic."""
    return hashlib.sha256(_origin(headers).encode() + b"\0" + (value or b"")).hexdigest()
