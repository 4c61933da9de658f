"""An event's document: JSON, compressed, and sealed when there is a key."""

import threading
from typing import Any

import orjson
import zstandard

from convalesce_events.errors import Unreadable
from convalesce_events.event import Event
from convalesce_events.sealing import Keyring

# Twice what Convalesce accepts. Hosts split well below it; it bounds a relay's memory.
MAX_DOCUMENT_BYTES = 10_000_000


class _Zstandard(threading.local):
    """Contexts are costly to build and unsafe to share."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_zstandard = _Zstandard()


def compress(document_json: bytes) -> bytes:
    return _zstandard.compressor.compress(document_json)


def open_document(event: Event, keyring: Keyring) -> Any:
    frame = event["document"]
    if event["seal_key_id"] is not None:
        frame = keyring.unseal(event["seal_key_id"], frame)
    try:
        # A frame that states its size is given that much memory, whatever the limit passed.
        if zstandard.frame_content_size(frame) > MAX_DOCUMENT_BYTES:
            raise Unreadable(f"the document inflates past {MAX_DOCUMENT_BYTES:,} bytes")
        text = _zstandard.decompressor.decompress(frame, max_output_size=MAX_DOCUMENT_BYTES)
    except zstandard.ZstdError:
        raise Unreadable(
            f"the document is damaged, or inflates past {MAX_DOCUMENT_BYTES:,} bytes"
        ) from None
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        raise Unreadable("the document is not JSON") from None
