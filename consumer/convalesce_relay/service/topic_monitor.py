"""Looks at the topic every second: whether it is still the same one, and where it now ends.

A consumer is silent about a lost broker or a replaced topic, and a paused one learns no new ends.
"""

import logging
import math
from typing import Callable, NamedTuple, Optional

from convalesce_relay.kafka.cluster import Cluster, Span
from convalesce_relay.service.assignment import Assigned, Phase
from convalesce_relay.service.periodic import Task
from convalesce_relay.state.progress import RESAVE_SECONDS, GroupProgress
from convalesce_relay.telemetry.totals import Totals

log = logging.getLogger(__name__)

_ID_SECONDS = 10
_UNTENDED_SECONDS = 4 * RESAVE_SECONDS


class TopicView(NamedTuple):
    asked_at: float
    topic_id: Optional[str]
    spans: dict[int, Span]
    elsewhere: dict[int, Optional[int]]
    """The group's position in partitions that are not this relay's, where it was asked.

    Unless the whole group was asked about, these are the partitions that no relay tends.
    """


class TopicMonitor:
    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        progress: GroupProgress,
        assigned: dict[int, Assigned],
        totals: Totals,
        clock: Callable[[], float],
    ) -> None:
        self.found = False
        self.view: Optional[TopicView] = None
        self._cluster = cluster
        self._topic = topic
        self._sought_untended_at = self._identified_at = -math.inf
        self._last_saves: dict[int, tuple[object, float]] = {}
        self._progress = progress
        self._assigned = assigned
        self._totals = totals
        self._clock = clock

    def plan(self, ask_group: bool) -> Task:
        asked_at, ours = self._clock(), set(self._assigned)
        seek_untended = bool(ours) and asked_at - self._sought_untended_at >= RESAVE_SECONDS
        if seek_untended:
            self._sought_untended_at = asked_at

        def call() -> TopicView:
            # Apart from the spans, which one leaderless partition is enough to withhold.
            self.found = self.found or bool(self._cluster.partitions(self._topic))
            # The id last: if it is the one that a partition knows, so were the spans.
            spans = self._cluster.spans(self._topic)
            others = spans.keys() - ours
            if not ask_group:
                others = self._untended(others, spans) if seek_untended and others else set()
            if not others:
                return TopicView(asked_at, self._topic_id(spans, asked_at), spans, {})
            starts = self._progress.starts(others)
            elsewhere = {part: start.offset for part, start in starts.partitions.items()}
            return TopicView(asked_at, starts.topic_id, spans, elsewhere)

        return call, self._take

    def _topic_id(self, spans: dict[int, Span], now: float) -> Optional[str]:
        """Asks seldom while the topic is unchanged, since each answer leaks in confluent-kafka."""
        if self.view and self.view.spans == spans and now - self._identified_at < _ID_SECONDS:
            return self.view.topic_id
        self._identified_at = now
        return self._cluster.topic_id(self._topic)

    def _untended(self, partitions: set[int], spans: dict[int, Span]) -> set[int]:
        """Finds those in which events may wait, and whose progress nobody goes on saving."""
        saved, now, untended = self._progress.saved(), self._clock(), set()
        for part in partitions:
            save = self._progress.last_save(part)
            if part not in self._last_saves or self._last_saves[part][0] != save:
                self._last_saves[part] = save, now
            settled = saved[part].offset if part in saved else spans[part].start
            if settled != spans[part].end and now - self._last_saves[part][1] > _UNTENDED_SECONDS:
                untended.add(part)
        return untended

    def _take(self, view: TopicView) -> None:
        self.view = view
        for partition, assigned in self._assigned.items():
            if assigned.topic_id != view.topic_id or partition not in view.spans:
                # They may be jumps from the one topic into the other.
                assigned.gaps.clear()
                if assigned.phase in (Phase.SEEKING, Phase.READING):
                    assigned.phase = Phase.FINISHING
            else:
                assigned.end = view.spans[partition].end
                self._explain_gaps(partition, assigned, view)

    def _explain_gaps(self, partition: int, assigned: Assigned, view: TopicView) -> None:
        """Transaction markers leave gaps too; only offsets below the log's start were lost."""
        log_start = view.spans[partition].start
        while assigned.gaps and assigned.gaps[0].seen_at <= view.asked_at:
            gap = assigned.gaps.pop(0)
            lost = min(log_start, gap.end) - gap.start
            if lost > 0:
                self._totals.lost += lost
                log.error(
                    "retention removed %d events of partition %d before they were relayed "
                    "(offsets %d to %d): raise the topic's retention.ms, or keep a relay running",
                    *(lost, partition, gap.start, gap.start + lost - 1),
                )
