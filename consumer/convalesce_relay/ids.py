"""Reads observation ids, and keeps sets of them in a quarter of the memory of a `set`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Optional, Union
from uuid import UUID

from convalesce_events.errors import SettingsError
from convalesce_events.peek import peek_id

COPY_LABEL = "convalesce.replay_of"
"""The label in which a copy made by `replay --as-new` names its original. It is stored."""
# The label as Avro writes it: each of its two strings follows a byte with twice its length.
_ORIGINAL = re.compile(rb"\x28convalesce\.replay_of\x48([0-9a-f-]{36})")
_BUCKETS = 16_384
_ID_BYTES = 16


class IdSet:
    """A set of ids that only grows. One thread may add while others ask."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._buckets: dict[int, bytearray] = defaultdict(bytearray)
        self._count = 0
        for name in names:
            self.add(name)

    def __len__(self) -> int:
        return self._count

    def __contains__(self, name: Optional[str]) -> bool:
        packed = _packed(name or "")
        bucket = self._buckets.get(hash(packed) % _BUCKETS, b"")
        return len(packed) == _ID_BYTES and packed in bucket and _is_aligned(packed, bucket)

    def add(self, name: str) -> bool:
        """Adds an id, and says whether it is new. A result's chunks and repeats share one id."""
        packed = _packed(name)
        bucket = self._buckets[hash(packed) % _BUCKETS]
        if len(packed) != _ID_BYTES or (packed in bucket and _is_aligned(packed, bucket)):
            return False
        bucket += packed
        self._count += 1
        return True

    def covers(self, value: Optional[bytes]) -> bool:
        """Says whether a record is one of these results, or a copy of one. It decodes nothing."""
        return self._count > 0 and (peek_id(value) in self or peek_original_id(value) in self)


def peek_original_id(value: Optional[bytes]) -> Optional[str]:
    """Gives the id of the result that `replay --as-new` copied into this record, if it did."""
    found = _ORIGINAL.search(value or b"")
    return found[1].decode() if found else None


def parse_id(given: str) -> str:
    """Reads an observation id that somebody typed, or raises `SettingsError`."""
    try:
        return str(UUID(given.strip().lstrip("\ufeff")))
    except ValueError:
        # It is not repeated, since it may be the value that was meant for `--contains`.
        raise SettingsError(
            "an argument is not an observation id: give one as `tail` shows it, "
            "or search with filters such as --since and --checkpoint"
        ) from None


def _is_aligned(packed: bytes, bucket: Union[bytes, bytearray]) -> bool:
    """Tells one of a bucket's ids from the end of one and the start of the next."""
    start = bucket.find(packed)
    while start > 0 and start % _ID_BYTES:
        start = bucket.find(packed, start + 1)
    return start >= 0


def _packed(name: str) -> bytes:
    try:
        return bytes.fromhex(name.replace("-", ""))
    except ValueError:
        return b""
