"""Keeps each partition's position in the state topic, and decides where relays go on from.

A position belongs to the topic, so it outlives any consumer group. The group's committed offset
is a second copy of it, and is also how an operator moves the relays.
"""

import contextlib
import re
from collections.abc import Mapping
from functools import cache, partial
from typing import Any, Callable, NamedTuple, Optional

from convalesce_relay.kafka.anchors import Anchor, broken_partitions
from convalesce_relay.kafka.clients import Denied, MissingTopic
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.reader import Span
from convalesce_relay.state.log import StateLog, StoredRecord

_PREFIX = "position/"
_METADATA = re.compile(r"position:(\d+):(-?\d+):(\d+)")
# Release 0.2.0 kept progress by group, and vouched for an offset with the topic's id alone.
_OLD_PREFIX = "progress/"
_OLD_METADATA = "topic-id:"


class Position(StoredRecord):
    """How far the relays are in one partition."""

    anchors: tuple[Anchor, ...]
    """All before the first anchor is settled. The others are earlier, as fallbacks."""
    end: int
    """The partition's end when it was last seen, by which a loss is counted."""
    topic_id: Optional[str]

    @property
    def offset(self) -> int:
        return self.anchors[0].offset


class _OldProgress(StoredRecord):
    """A position as release 0.2.0 stored it."""

    topic_id: Optional[str]
    offset: int
    end: int


class ResumePoint(NamedTuple):
    """The offset from which relays resume in one partition, with the evidence for it."""

    offset: Optional[int]
    """None if no relay has read any of the records that the partition now has."""
    anchor: Optional[Anchor] = None
    """The anchor that proved the offset, unless it is taken on trust."""
    saved: Optional[Position] = None
    """The position that was saved, unless an operator has overruled it."""
    is_broken: bool = False
    """Whether the partition no longer has the record at which the saved position ends."""


class PositionStore:
    """Reads and saves positions. `save` and `locate` block on Kafka, and raise `SetupProblem`."""

    def __init__(self, cluster: Cluster, log: StateLog, topic: str, group: str) -> None:
        self._cluster = cluster
        self._log = log
        self._topic = topic
        self._group = group

    def save(self, positions: Mapping[int, Optional[Position]]) -> None:
        """Stores each partition's position. None forgets it."""
        if positions:
            values = {p: each.to_bytes() if each else None for p, each in positions.items()}
            self._log.put({f"{_PREFIX}{partition}": value for partition, value in values.items()})

    def saved(self) -> dict[int, Position]:
        """Gives the positions in the state as it was last read."""
        return {
            int(number): position
            for item in self._log.items(_PREFIX)
            if (number := item.key.removeprefix(_PREFIX)).isdecimal()
            and (position := Position.read(item))
            and position.anchors
        }

    def saved_at(self, partition: int) -> Optional[float]:
        """Gives Kafka's time for the last save, in the state as it was last read."""
        item = self._log.get(f"{_PREFIX}{partition}")
        return item.time if item else None

    def locate(self, spans: Mapping[int, Span]) -> dict[int, ResumePoint]:
        """Finds the furthest offset in each partition before which all is known to be settled."""
        commits = self._cluster.committed(self._group, self._topic, list(spans))
        # Without the state topic there are still the group's offsets.
        with contextlib.suppress(MissingTopic, Denied):
            self._log.refresh()
        saved = self.saved()
        starts: dict[int, ResumePoint] = {}
        candidates: dict[int, list[Anchor]] = {}
        for partition, span in spans.items():
            commit, position = commits.get(partition), saved.get(partition)
            if commit and _is_set_by_hand(commit) and commit.offset <= span.end:
                starts[partition] = ResumePoint(commit.offset)
            else:
                anchors = {*(position.anchors if position else ()), *_committed_anchor(commit)}
                candidates[partition] = sorted(anchors)
        topic_id = cache(partial(self._cluster.topic_id, self._topic))
        for partition, anchor in self._furthest_valid(spans, candidates).items():
            position = saved.get(partition)
            is_broken = bool(position and (anchor is None or anchor < position.anchors[0]))
            start = ResumePoint(anchor and anchor.offset, anchor, position, is_broken)
            if not is_broken:
                old = self._old_offset(partition, commits.get(partition), position, topic_id)
                if (
                    old is not None
                    and (anchor.offset if anchor else -1) < old <= spans[partition].end
                ):
                    start = ResumePoint(old)
            starts[partition] = start
        return starts

    def _furthest_valid(
        self, spans: Mapping[int, Span], candidates: dict[int, list[Anchor]]
    ) -> dict[int, Optional[Anchor]]:
        """Gives each partition's furthest valid anchor, and drops invalid ones from the lists."""
        trying = {partition: some[-1:] for partition, some in candidates.items()}
        while broken := broken_partitions(self._cluster, self._topic, spans, trying):
            for partition in broken:
                candidates[partition].pop()
            trying = {partition: candidates[partition][-1:] for partition in broken}
        return {partition: some[-1] if some else None for partition, some in candidates.items()}

    def _old_offset(
        self,
        partition: int,
        commit: Any,
        position: Optional[Position],
        topic_id: Callable[[], Optional[str]],
    ) -> Optional[int]:
        """Gives how far relays of release 0.2.0 got on this very topic."""
        offsets = []
        metadata = (commit and commit.metadata) or ""
        if metadata.startswith(_OLD_METADATA) and metadata == _OLD_METADATA + (topic_id() or ""):
            offsets.append(commit.offset)
        if position is None:
            item = self._log.get(f"{_OLD_PREFIX}{self._group}/{partition}")
            if not (item or commit):
                items = self._log.items(_OLD_PREFIX)
                item = next((e for e in items[::-1] if e.key.endswith(f"/{partition}")), None)
            old = _OldProgress.read(item) if item else None
            if old and old.topic_id and old.topic_id == topic_id():
                offsets.append(old.offset)
        return max(offsets, default=None)


def commit_metadata(anchor: Anchor) -> str:
    """Gives the text that a relay commits with an offset."""
    return "position:{}:{}:{}".format(*anchor)


def has_relayed(cluster: Cluster, topic: str, group: str) -> bool:
    """Asks Kafka whether a relay has committed a position to this group."""
    try:
        commits = cluster.committed(group, topic, cluster.partitions(topic))
    except (MissingTopic, Denied):
        return False
    return any(map(_committed_anchor, commits.values()))


def _committed_anchor(commit: Any) -> list[Anchor]:
    found = commit and _METADATA.fullmatch(commit.metadata or "")
    return [Anchor(*map(int, found.groups()))] if found else []


def _is_set_by_hand(commit: Any) -> bool:
    """Says whether an operator set this offset, which then lacks a relay's matching metadata.

    Kafka's own tools drop the metadata. Some others keep that of the earlier offset.
    """
    if (commit.metadata or "").startswith(_OLD_METADATA):
        return False
    return [anchor.offset for anchor in _committed_anchor(commit)] != [commit.offset]
