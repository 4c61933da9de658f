"""Remembers observation ids in a quarter of a set's room: a search may meet millions."""

from collections import defaultdict
from uuid import UUID

_BUCKETS = 16_384


class SeenIds:
    """A set of observation ids, which can only be added to."""

    def __init__(self) -> None:
        self._buckets: dict[int, bytearray] = defaultdict(bytearray)

    def is_new(self, observation_id: UUID) -> bool:
        """Says so only the first time. Chunks and repeats share an id."""
        packed = observation_id.bytes
        bucket = self._buckets[hash(packed) % _BUCKETS]
        if new := packed not in bucket:
            bucket += packed
        return new
