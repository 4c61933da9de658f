"""Keeps each partition's progress with its topic's id, and decides where a relay starts.

A group's own offsets expire, and say nothing of which topic of that name they were for.
"""

import contextlib
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Optional

from convalesce_events.errors import SetupProblem
from convalesce_relay.kafka.cluster import Cluster, Span
from convalesce_relay.state.log import StateLog, StoredRecord

RESAVE_SECONDS = 5
"""Progress is saved this often while events wait, which tells other relays that it is tended."""

_STAMP = "topic-id:"


class Progress(StoredRecord):
    topic_id: Optional[str]
    offset: int
    """All before it is settled."""
    end: int
    """The partition's end when it was last seen, by which a deleted topic's loss is counted."""


class Start(NamedTuple):
    offset: Optional[int]
    """None for a partition that the group has never read."""
    rewound: bool = False
    """Whether the group may hold a later offset, which means nothing on this topic."""


class Starts(NamedTuple):
    topic_id: Optional[str]
    partitions: dict[int, Start]
    deleted: dict[int, Progress]
    """The last progress on an earlier topic of this name, by partition."""


def commit_stamp(topic_id: Optional[str]) -> str:
    """Gives the metadata that ties a committed offset to its topic."""
    return f"{_STAMP}{topic_id or ''}"


class GroupProgress:
    """Its calls wait for Kafka, and raise `SetupProblem`."""

    def __init__(self, cluster: Cluster, log: StateLog, topic: str, group: str) -> None:
        self._cluster = cluster
        self._log = log
        self._topic = topic
        self._group = group
        self._prefix = f"progress/{group}/"

    def save(self, progress: Mapping[int, Optional[Progress]]) -> None:
        if progress:
            self._log.put(
                {
                    f"{self._prefix}{part}": self._encoded(part, each) if each else None
                    for part, each in progress.items()
                }
            )

    def _encoded(self, partition: int, progress: Progress) -> bytes:
        """Keeps an end that an earlier owner saw, and this one has yet to see."""
        entry = self._log.get(f"{self._prefix}{partition}")
        known = entry and Progress.read(entry)
        if known and known.topic_id == progress.topic_id and known.end > progress.end:
            progress = progress.model_copy(update={"end": known.end})
        return progress.to_bytes()

    def starts(self, partitions: Collection[int]) -> Starts:
        # The id first: if the topic is replaced meanwhile, the next look at it will notice.
        topic_id = self._cluster.topic_id(self._topic)
        committed = self._cluster.committed(self._group, self._topic, list(partitions))
        saved = self.saved() if topic_id else {}
        found = Starts(topic_id, {}, {})
        for part in partitions:
            start = found.partitions[part] = resume_point(
                topic_id, committed.get(part), saved.get(part)
            )
            if start.rewound and part in saved and saved[part].topic_id != topic_id:
                found.deleted[part] = saved[part]
        # One leaderless partition is enough to withhold the spans, and must not stop the others.
        with contextlib.suppress(SetupProblem):
            spans = self._cluster.spans(self._topic)
            for part, start in found.partitions.items():
                if part in spans and (start.offset or 0) > spans[part].end:
                    found.partitions[part] = Start(spans[part].start, rewound=True)
            # Partitions that only the earlier topic had are nobody's, so the first one's owner
            # accounts for them.
            if 0 in partitions:
                found.deleted.update({p: each for p, each in saved.items() if p not in spans})
        return found

    def forget_deleted(self, found: Starts) -> None:
        """Replaces a deleted topic's progress after its loss is reported, to report it once."""
        anew = Progress(topic_id=found.topic_id, offset=0, end=0)
        self.save({part: anew if part in found.partitions else None for part in found.deleted})

    def take_over(self, found: Starts) -> None:
        """Stores a first progress where there is none."""
        if new := found.partitions.keys() - self.saved().keys():
            with contextlib.suppress(SetupProblem):
                spans = self._cluster.spans(self._topic)
                firsts = {
                    p: _first_offset(found.partitions[p], spans[p]) for p in new & spans.keys()
                }
                self.save(
                    {
                        p: Progress(topic_id=found.topic_id, offset=at, end=at)
                        for p, at in firsts.items()
                    }
                )

    def last_save(self, partition: int) -> object:
        """Gives something that changes with each save that `saved` has seen."""
        entry = self._log.get(f"{self._prefix}{partition}")
        return entry and entry.order

    def saved(self) -> dict[int, Progress]:
        self._log.refresh()
        return {
            int(part): progress
            for entry in self._log.entries(self._prefix)
            if (part := entry.key[len(self._prefix) :]).isdecimal()
            and (progress := Progress.read(entry))
        }


def _first_offset(start: Start, kept: Span) -> int:
    return kept.start if start.offset is None else start.offset


def resume_point(topic_id: Optional[str], committed: Any, saved: Optional[Progress]) -> Start:
    """Chooses between the group's committed `TopicPartition` and the saved progress."""
    stamp = (committed and committed.metadata) or ""
    ours = saved.offset if saved and saved.topic_id == topic_id else None
    if stamp == commit_stamp(topic_id):
        return Start(max(committed.offset, ours or 0))
    if stamp.startswith(_STAMP) or (saved and ours is None):
        return Start(ours or 0, rewound=True)
    # An offset with no stamp was set by hand, or by an earlier release, and is taken at its word.
    return Start(committed.offset if committed else ours)
