"""Reads an event's id and time straight from its bytes, for scans that pass over most events.

Every version of the event begins with these two fields. Nothing else is checked, so whatever
is acted on must still be decoded.
"""

from __future__ import annotations

import re
from functools import cache
from typing import Optional

ID_ENDS_BY = 47
"""The number of leading bytes that contain the id, in either framing."""


@cache  # Every host imports this module, and few use it.
def _start() -> re.Pattern[bytes]:
    """Matches either framing, Avro's length byte for 36 characters, the id, and the time."""
    return re.compile(
        rb"(?:\xc3\x01.{8}|\x00.{4})\x48([0-9a-fA-F-]{36})([\x80-\xff]{0,9}[\x00-\x7f])", re.DOTALL
    )


def peek_id(value: Optional[bytes]) -> Optional[str]:
    """Gives the observation id, or None if the value does not begin as an event does."""
    found = _start().match(value or b"")
    return found[1].decode().lower() if found else None


def peek_time(value: Optional[bytes]) -> Optional[float]:
    """Gives `emitted_at` in Unix seconds, or None if the value does not begin as an event does."""
    found = _start().match(value or b"")
    if not found:
        return None
    zigzag = 0
    for byte in reversed(found[2]):
        zigzag = zigzag << 7 | byte & 0x7F
    return (zigzag >> 1 ^ -(zigzag & 1)) / 1e6
