"""Owns the position of one partition, from its assignment to this relay until its handover.

Kafka can replace a partition's records under a running consumer, which then reads on at the same
offset as if nothing had happened. So the partition notes an anchor wherever that could have
occurred, and no position is saved until those anchors have been checked. An anchor is an offset
with a checksum of the record before it: see `kafka/anchors` and docs/contributing/state.md.
"""

import math
from collections import deque
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple, Optional

from convalesce_relay.kafka.anchors import Anchor
from convalesce_relay.kafka.reader import Span
from convalesce_relay.kafka.record import Record
from convalesce_relay.state.positions import Position

RESAVE_SECONDS = 5
"""A position is saved this often while events wait, which shows others that it has an owner."""

# A broker cannot lose a tail and take new records without being down for longer than this. A topic
# can be recreated faster, but that breaks every anchor, and one is checked before each save.
_SHORTEST_OUTAGE_MS = 1_000


class Phase(Enum):
    """The stages of a partition. After the last it begins again."""

    LOCATING = auto()
    """It waits to learn where it starts."""
    READING = auto()
    FINISHING = auto()
    """Its log may have been replaced. It sends what it had read, and is then located again."""


class PendingSave(NamedTuple):
    """A position that a partition would like to save, and what must be checked first."""

    position: Position
    unchecked: Sequence[Anchor]
    """Empty once the partition is finishing, since its position then claims nothing new."""
    gaps: Sequence[Span]
    """Offsets that the consumer passed over: transactions' markers, or removed events."""
    last_read: int
    """The offset of the last record that had been read."""


class Partition:
    """How far one partition has been read, settled, checked and saved."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.phase = Phase.LOCATING
        self.topic_id: Optional[str] = None
        self.end = 0
        self.saved: Optional[Position] = None
        self.saved_at = -math.inf
        self._anchors: tuple[Anchor, ...] = (Anchor(0),)
        self._checked_anchors: tuple[Anchor, ...] = self._anchors
        # The offset that the consumer has reached.
        self._read_up_to = Anchor(0)
        self._last_time_ms = 0
        self._unsettled: deque[Record] = deque()
        self._unchecked: list[Anchor] = []
        self._gaps: list[Span] = []

    @classmethod
    def reading_from(cls, number: int, position: Position) -> "Partition":
        partition = cls(number)
        partition.phase = Phase.READING
        partition.topic_id, partition.end = position.topic_id, position.end
        partition._anchors = partition._checked_anchors = position.anchors
        partition._read_up_to = position.anchors[0]
        partition._unchecked = [partition._read_up_to]
        return partition

    @property
    def next_offset(self) -> int:
        return self._read_up_to.offset

    @property
    def settled_offset(self) -> int:
        return self._anchors[0].offset

    @property
    def is_idle(self) -> bool:
        """Whether all that the partition is known to have is settled, and its position saved."""
        return (
            self.phase is Phase.READING
            and self.saved is not None
            and self.saved.offset == self.next_offset >= self.end
        )

    @property
    def needs_locating(self) -> bool:
        return self.phase is not Phase.READING and not self._unsettled

    def add(self, records: list[Record]) -> list[Record]:
        """Notes records as the consumer gave them, and gives those that are to be sent."""
        start = 0
        offset, time_ms = self.next_offset, self._last_time_ms
        for index, record in enumerate(records):
            if record.offset != offset or abs(record.timestamp_ms - time_ms) >= _SHORTEST_OUTAGE_MS:
                self._append(records[start:index])
                self.pause_at(record.offset)
                if self.phase is not Phase.READING:
                    return records[:index]
                start = index
            offset, time_ms = record.offset + 1, record.timestamp_ms
        self._append(records[start:])
        return records

    def pause_at(self, offset: int) -> None:
        """Notes a gap in offsets or in time before this offset, where the log may have changed."""
        if offset < self.next_offset:
            # A consumer goes backwards only in a log that was replaced.
            self.finish()
            return
        if offset > self.next_offset:
            self._gaps.append(Span(self.next_offset, offset))
            self._read_up_to = self._read_up_to._replace(offset=offset)
        self._note_read_anchor()

    def settle_before(self, offset: int) -> None:
        """Moves the position on, and keeps one earlier anchor for each doubling of the distance."""
        if offset <= self.settled_offset:
            return
        last, unsettled = None, self._unsettled
        while unsettled and unsettled[0].offset < offset:
            last = unsettled.popleft()
        newest = Anchor.after(last, offset) if last else self._anchors[0]._replace(offset=offset)
        oldest_at = {(offset - each.offset).bit_length(): each for each in self._anchors}
        self._anchors = (newest, *oldest_at.values())

    def finish(self) -> None:
        """Stops reading, since the log may no longer be the one that was read so far."""
        if self.phase is Phase.READING:
            self.phase = Phase.FINISHING

    def progress(self) -> PendingSave:
        anchors, unchecked = self._anchors, []
        if self.phase is Phase.READING:
            unchecked = list(self._unchecked)
            # The next save checks this anchor. This save would have to read the log up to it.
            self._note_read_anchor()
        else:
            anchors = self._checked_anchors
            if self.settled_offset > anchors[0].offset:
                # This anchor names an older record, so it fails its check and the next owner
                # starts further back. Its offset keeps what was sent from counting as lost.
                anchors = (anchors[0]._replace(offset=self.settled_offset), *anchors)
        end = max(self.end, self.next_offset if unchecked else 0)
        position = Position(anchors=anchors, end=end, topic_id=self.topic_id)
        gaps = list(self._gaps) if unchecked else []
        return PendingSave(position, unchecked, gaps, self._read_up_to.record_offset)

    def confirm(self, progress: PendingSave, end: int) -> None:
        """Notes that the anchors of a pending save were checked, and still match their records."""
        self._checked_anchors, self.end = progress.position.anchors, end
        # An anchor stays unchecked until a record after it has been read. Until then, Kafka could
        # still replace the log at that offset.
        done = sum(each.record_offset < progress.last_read for each in progress.unchecked)
        del self._unchecked[:done]
        del self._gaps[: len(progress.gaps)]

    def _append(self, records: list[Record]) -> None:
        if not records:
            return
        if self._read_up_to.record_offset < 0:
            # An anchor without a record cannot tell one topic from the next.
            self._unchecked.append(Anchor.after(records[0], records[0].offset + 1))
        self._unsettled += records
        self._read_up_to = Anchor.after(records[-1], records[-1].offset + 1)
        self._last_time_ms = records[-1].timestamp_ms

    def _note_read_anchor(self) -> None:
        if self._read_up_to != self._unchecked[-1]:
            self._unchecked.append(self._read_up_to)
