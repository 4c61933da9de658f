"""Turns a request's body into Kafka records. Nothing here waits, or knows the HTTP server.

The published plugin's observations go through a host's own converter, rules and packer. Our
action's events have been through those already, and are only checked and labelled.
"""

from __future__ import annotations

import hmac
import json
import zlib
from datetime import timezone
from typing import Annotated, Any, Literal, NamedTuple, NoReturn, Optional
from uuid import UUID

import orjson
from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from convalesce_emit_gx.events import Draft, DraftBuilder, Packer, Stamp
from convalesce_emit_gx.gx.notes import add_notes
from convalesce_emit_gx.publisher import Record
from convalesce_emit_gx.serialize.walk import to_plain
from convalesce_events.codec import decode_for_shipping, has_checksum, with_label
from convalesce_events.config.settings import (
    DEAD_LETTER_HEADROOM_BYTES,
    RECEIVER_MAX_OBSERVATIONS,
)
from convalesce_events.document import parsed_bytes
from convalesce_events.errors import Unreadable
from convalesce_events.gateway_protocol import split_records
from convalesce_gateway.errors import Refusal, TooLarge, TooLargeForTopic
from convalesce_gateway.references import TOO_DEEP, References
from convalesce_rules import CannotFit, Validation, note_unknown_dataset_name, validations

SENDER_LABEL = "sender"
# What Kafka adds to a record that has a batch to itself.
_BATCH_OVERHEAD_BYTES = 100
# An event without a checksum is decoded whole, which can take fifty times its size in memory.
_MAX_UNCHECKED_EVENT_BYTES = 1_000_000
# GX writes no shorter result, so this limits how many a body may have. Each one costs memory.
_SHORTEST_RESULT_BYTES = 100
# What one body may take once parsed, which keeps a gateway under 256 MB.
_MAX_PARSED_BYTES = 130_000_000
# A copy that `$ref` adds takes at most this much memory for each byte that it is charged.
_PARSED_PER_ADDED_BYTE = 12
# `to_plain` takes this many times a payload's memory, since it makes a copy.
_CONVERTING_FACTOR = 2
_TOO_MANY_VALUES = "the body contains too many values to be read within the gateway's memory"
_GZIP_WINDOW = 31
_HOST_MAX_DEPTH = 64
_ORJSON_MAX_DEPTH = 254
# The identity of a validation whose rows may come from any query.
_UNKNOWN_ORIGIN = {"meta": {"batch_spec": {"query_truncated": True}}}

_Version = Annotated[Optional[str], Field(max_length=200)]
_ChunkNumber = Annotated[Optional[int], Field(strict=True, ge=0, lt=2**31)]


class Post(NamedTuple):
    """A request from a sender whose token is known."""

    body: bytes
    gzipped: bool
    token: bytes
    # The token's name, which may be empty.
    sender: str
    address: str
    max_record_bytes: int


class Batch(NamedTuple):
    """A request's records, and the number of observations or events that they came from."""

    records: list[Record]
    results: int


class _Observation(BaseModel):
    """One observation of the published plugin. Unknown fields are dropped."""

    tool: Literal["great_expectations"]
    event: Literal["validation_result"]
    envelope_version: Literal[2]
    tool_version: _Version = None
    client_version: _Version = None
    observation_id: UUID
    emitted_at: AwareDatetime
    payload: dict[str, Any]
    excluded: Optional[list[Any]] = None
    chunk_index: _ChunkNumber = None
    chunk_count: _ChunkNumber = None


class Intake:
    """Converts bodies, from any thread.

    Each method takes the most bytes of content that it may work on, and raises `TooLarge` as soon
    as it finds more. It converts the whole body or raises `Refusal`.
    """

    def __init__(self, builder: DraftBuilder, packer: Packer) -> None:
        self._builder = builder
        self._packer = packer

    def events(self, post: Post, max_bytes: int) -> Batch:
        """Takes the finished events of our action."""
        records = []
        try:
            for key, value in split_records(_content(post, max_bytes)):
                if len(value) > _MAX_UNCHECKED_EVENT_BYTES and not has_checksum(value):
                    raise TooLarge("an event over 1,000,000 bytes has no valid checksum")
                decode_for_shipping(value)
                if post.sender:
                    value = with_label(value, SENDER_LABEL, post.sender)
                records.append(Record(key, value))
        except Unreadable:
            raise Refusal(
                400, "the body is not a list of events: if the host is newer, upgrade the gateway"
            ) from None
        if any(each.size + _BATCH_OVERHEAD_BYTES > post.max_record_bytes for each in records):
            raise TooLargeForTopic
        return Batch(records, len(records))

    def observations(self, post: Post, max_bytes: int) -> Batch:
        """Takes the observations of the published plugin."""
        observations, documents = _read(_content(post, max_bytes), max_bytes)
        found = [each for document in documents for each in validations(document)]
        most = max_bytes // _SHORTEST_RESULT_BYTES
        if sum(1 + len(validation.results) for validation in found) > most:
            raise TooLarge(f"the body has more than {most:,} validations and expectations")
        records = []
        try:
            for observation, document in zip(observations, documents):
                records += self._pack(observation, document, post)
        except CannotFit:
            raise TooLargeForTopic from None
        return Batch(records, len(observations))

    def _pack(self, sent: _Observation, document: dict[str, Any], post: Post) -> list[Record]:
        def topic_takes(size: int) -> bool:
            return size + DEAD_LETTER_HEADROOM_BYTES <= post.max_record_bytes

        for validation in validations(document):
            add_notes(document, validation, validation.results, None)
        stamp = Stamp(
            gx_version=sent.tool_version or "unknown",
            client_version=sent.client_version or "unknown",
            observation_id=sent.observation_id,
            emitted_at=sent.emitted_at.astimezone(timezone.utc),
            # The plugin does not name its machine.
            host=post.sender or post.address,
            labels={SENDER_LABEL: post.sender} if post.sender else None,
        )
        if sent.chunk_index is None or sent.chunk_count is None:
            return self._packer.pack(self._builder.build(document, stamp, None), topic_takes)
        stamp = stamp._replace(chunk=(sent.chunk_index, sent.chunk_count))
        records = self._packer.pack(self._draft_chunk(document, stamp, post.token), topic_takes)
        # Most chunks name no checkpoint. One key keeps them in one partition, in order.
        return [record._replace(key=sent.observation_id.bytes) for record in records]

    def _draft_chunk(self, document: dict[str, Any], stamp: Stamp, token: bytes) -> Draft:
        """Applies the rules to a chunk, whose names may all be in other chunks."""
        if "dataset_name" not in document["payload"]:
            note_unknown_dataset_name(document)
        for validation in validations(document):
            _note_missing_origin(document, validation)
        # A withheld batch id becomes a salted token, on which all chunks must agree, whichever
        # gateway takes each. With our salt, a reader of the topic could test guesses at the id.
        # So the event stores a second salt, derived from ours, for the tokens that a relay makes.
        shared = document.setdefault("chunk", {})
        shared["salt"] = hmac.digest(
            token, f"gateway {stamp.observation_id}".encode(), "sha256"
        ).hex()
        draft = self._builder.build(document, stamp, None)
        shared["salt"] = hmac.digest(shared["salt"].encode(), b"relay", "sha256").hex()
        return draft._replace(text=orjson.dumps(document))


def _content(post: Post, max_bytes: int) -> bytes:
    content = post.body
    if post.gzipped:
        inflater = zlib.decompressobj(_GZIP_WINDOW)
        try:
            content = inflater.decompress(post.body, max_bytes + 1)
        except zlib.error:
            raise Refusal(400, "the body is not gzip") from None
        if len(content) <= max_bytes and (not inflater.eof or inflater.unused_data):
            raise Refusal(400, "the body is not one whole gzip stream")
    if len(content) > max_bytes:
        raise TooLarge(f"the body has more than {max_bytes:,} bytes")
    return content


def _read(text: bytes, max_bytes: int) -> tuple[list[_Observation], list[dict[str, Any]]]:
    """Gives a body's observations, and their documents."""
    needed = parsed_bytes(text)
    spare = _MAX_PARSED_BYTES - needed
    if spare < 0:
        raise TooLarge(_TOO_MANY_VALUES)
    observations = _parse(text)
    references = References(min(max_bytes, spare // _PARSED_PER_ADDED_BYTE))
    return observations, [_document(each, references, needed) for each in observations]


def _parse(text: bytes) -> list[_Observation]:
    try:
        # Unlike orjson, this keeps the long integers and lone surrogates that the plugin writes.
        body = _DECODER.decode(text.decode("utf-8-sig"))
    except ValueError:
        raise Refusal(400, "the body is not JSON") from None
    except RecursionError:
        raise Refusal(422, TOO_DEEP) from None
    listed = body.get("observations") if type(body) is dict else None
    if type(listed) is not list:
        raise Refusal(400, 'the body is not {"observations": [...]}')
    if len(listed) > RECEIVER_MAX_OBSERVATIONS:
        raise TooLarge(f"the body has more than {RECEIVER_MAX_OBSERVATIONS} observations")
    return [_observation(fields) for fields in listed]


def _refuse_constant(_: str) -> NoReturn:
    raise ValueError


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


def _observation(fields: Any) -> _Observation:
    try:
        observation = _Observation.model_validate(fields)
    except ValidationError as error:
        # Only the first step of a location is a name of ours.
        name = next(iter(error.errors()[0]["loc"]), "shape")
        if name in ("tool", "event"):
            raise Refusal(422, "the gateway takes only results of Great Expectations") from None
        raise Refusal(422, f"an observation's {name} is missing or not valid") from None
    index, count = observation.chunk_index, observation.chunk_count
    if (index, count) != (None, None) and (index is None or index >= (count or 0)):
        raise Refusal(422, "an observation's chunk_index is not within its chunk_count")
    return observation


def _document(observation: _Observation, references: References, needed: int) -> dict[str, Any]:
    """Builds what a host would have built. `needed` is the memory that the whole body takes."""
    excluded = to_plain(observation.excluded, []) if observation.excluded else []
    payload, observation.payload = observation.payload, {}
    has_repeats = references.resolve(payload, excluded)
    if not _is_plain(payload):
        needed += _PARSED_PER_ADDED_BYTE * references.added_bytes
        if _CONVERTING_FACTOR * needed > _MAX_PARSED_BYTES:
            raise TooLarge(_TOO_MANY_VALUES)
        payload = to_plain(payload, excluded)
    elif has_repeats:  # The rules judge each place by itself, so each needs its own copy.
        text = orjson.dumps(payload)
        del payload  # Its memory serves the copy.
        payload = orjson.loads(text)
    return {"payload": payload, "excluded": excluded}


def _is_plain(payload: Any) -> bool:
    """Tells whether a host's converter would leave JSON data as it is.

    orjson refuses long integers and lone surrogates. With padding, it refuses deep nesting too.
    """
    for _ in range(_ORJSON_MAX_DEPTH - _HOST_MAX_DEPTH):
        payload = [payload]
    try:
        orjson.dumps(payload)
    except orjson.JSONEncodeError:
        return False
    return True


def _note_missing_origin(document: dict[str, Any], validation: Validation) -> None:
    """Keeps the rules from taking a query that is in another chunk for no query."""
    if "$ref" in validation.meta or b'"$ref"' in orjson.dumps(validation.batch_spec):
        raise Refusal(422, "a validation's batch is described in another chunk")
    if "meta" not in validation.body:
        context = document.setdefault("context", {}).setdefault(validation.key, {})
        context["suite"] = orjson.loads(orjson.dumps(_UNKNOWN_ORIGIN))
