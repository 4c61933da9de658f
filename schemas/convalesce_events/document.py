"""Compresses and opens an event's document: JSON, compressed, and sealed when there is a key."""

from __future__ import annotations

import threading
from typing import Any

import orjson
import zstandard

from convalesce_events.errors import Unreadable
from convalesce_events.event import Shippable
from convalesce_events.sealing import Keyring

# Twice what Convalesce accepts. Hosts split well below it; it bounds a relay's memory.
MAX_DOCUMENT_BYTES = 10_000_000
# The most that each of these characters comes to once parsed, in bytes of memory.
_PARSED_BYTES = {b"{": 180, b"[": 100, b",": 45, b'"': 15}
_COPIES_OF_TEXT = 6
_MOST_PARSED_BYTES = 190_000_000
# No JSON costs more for each of its bytes than a list of empty objects, `{},{},`.
_DENSEST = (_PARSED_BYTES[b"{"] + _PARSED_BYTES[b","]) // 3
_SURELY_SMALL_BYTES = _MOST_PARSED_BYTES // (_DENSEST + _COPIES_OF_TEXT)


class _Zstandard(threading.local):
    """Keeps contexts for each thread: they are costly to build and unsafe to share."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_zstandard = _Zstandard()


def compress(document_json: bytes) -> bytes:
    """Gives a document's JSON as one Zstandard frame, with a checksum."""
    return _zstandard.compressor.compress(document_json)


def is_parseable(text: bytes) -> bool:
    """Says whether a relay has the memory to parse this JSON. Hosts publish nothing else."""
    return len(text) <= _SURELY_SMALL_BYTES or parsed_bytes(text) <= _MOST_PARSED_BYTES


def parsed_bytes(text: bytes) -> int:
    """Estimates the memory that parsing this JSON, and working on it, can take."""
    values = sum(text.count(mark) * size for mark, size in _PARSED_BYTES.items())
    return values + _COPIES_OF_TEXT * len(text)


def inflate(event: Shippable, keyring: Keyring) -> bytes:
    """Unseals and decompresses an event's document, which is not yet known to be JSON."""
    frame = event["document"]
    if event["seal_key_id"] is not None:
        frame = keyring.unseal(event["seal_key_id"], frame)
    try:
        # A frame that states its size is given that much memory, whatever the limit passed.
        if zstandard.frame_content_size(frame) > MAX_DOCUMENT_BYTES:
            raise Unreadable(f"the document inflates past {MAX_DOCUMENT_BYTES:,} bytes")
        return _zstandard.decompressor.decompress(frame, max_output_size=MAX_DOCUMENT_BYTES)
    except zstandard.ZstdError:
        raise Unreadable(
            f"the document is damaged, or inflates past {MAX_DOCUMENT_BYTES:,} bytes"
        ) from None


def open_document(event: Shippable, keyring: Keyring) -> Any:
    """Gives an event's document as Python data."""
    try:
        return orjson.loads(inflate(event, keyring))
    except orjson.JSONDecodeError:
        raise Unreadable("the document is not JSON") from None
