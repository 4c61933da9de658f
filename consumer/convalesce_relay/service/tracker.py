"""Keeps the relay's positions in step with Kafka: checks them, saves them, and finds new ones.

Each run goes in the one safe order: receipts, the check of the anchors, the state topic, and last
the group's offsets. A crash between any two repeats events, and loses none. A run also looks at
the partitions' ends, since a consumer is silent about a lost broker or a replaced topic.
"""

import logging
import math
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from convalesce_relay.kafka.anchors import anchors_at, broken_partitions
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.reader import Span
from convalesce_relay.receipts.writer import ReceiptWriter
from convalesce_relay.service.fetcher import Fetcher
from convalesce_relay.service.jobs import Clock
from convalesce_relay.service.membership import Membership
from convalesce_relay.service.partition import RESAVE_SECONDS, Partition, PendingSave, Phase
from convalesce_relay.state.positions import Position, PositionStore, ResumePoint
from convalesce_relay.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

_BUSY_SECONDS = 1
# A run makes requests of every broker, so an idle relay runs less often on a large cluster.
_IDLE_SECONDS_PER_BROKER = 5
_IDLE_SECONDS = 10, 30
_UNOWNED_SECONDS = 4 * RESAVE_SECONDS


class Source(NamedTuple):
    """The topic that a relay reads, and where its progress is kept."""

    topic: str
    group: str
    cluster: Cluster
    positions: PositionStore


class TopicView(NamedTuple):
    """The topic as the last run saw it."""

    asked_at: float
    spans: dict[int, Span]
    leaderless: list[int]
    elsewhere: dict[int, Optional[int]]
    """The position in other partitions that this relay watches, such as unowned ones."""


class _Plan(NamedTuple):
    """The loop's state at the start of a run."""

    made_at: float
    in_group: bool
    partitions: dict[int, Partition]
    progress: dict[int, PendingSave]
    saved: dict[int, Position]
    """The last saved positions, where it is too soon to save the same again."""
    to_locate: list[int]


@dataclass
class _Result:
    """What a run found and did."""

    spans: dict[int, Span]
    leaderless: list[int]
    broken: set[int] = field(default_factory=set)
    saved: dict[int, Position] = field(default_factory=dict)
    located: dict[int, Position] = field(default_factory=dict)
    elsewhere: dict[int, Optional[int]] = field(default_factory=dict)
    lost: int = 0
    was_recreated: bool = False


class Tracker:
    """The `Job` that checks and saves positions: each second while events flow, else seldom."""

    def __init__(
        self,
        source: Source,
        fetcher: Fetcher,
        membership: Membership,
        receipts: ReceiptWriter,
        metrics: Metrics,
        clock: Clock,
    ) -> None:
        self.view: Optional[TopicView] = None
        self.topic_id: Optional[str] = None
        """The topic's id when partitions were last located."""
        self.watches_all = False
        """Whether every run also finds how far the other relays are, as a drain needs."""
        self._topic, _, self._cluster, self._positions = source
        self._fetcher = fetcher
        self._membership = membership
        self._receipts = receipts
        self._metrics = metrics
        self._clock = clock
        self._recreated_as: Optional[str] = None
        # For each other partition: the time of its last save, and since when we have seen that.
        self._last_saves: dict[int, tuple[Optional[float], float]] = {}
        self._looked_elsewhere_at = -math.inf

    def time_limit(self, seconds: float) -> float:
        """Gives a time limit that allows for the distance to the cluster."""
        return self._cluster.time_limit(seconds)

    def interval(self) -> float:
        partitions = self._fetcher.partitions.values()
        if self.watches_all or not all(each.is_idle for each in partitions):
            return _BUSY_SECONDS
        least, most = _IDLE_SECONDS
        return min(max(least, _IDLE_SECONDS_PER_BROKER * self._cluster.broker_count), most)

    def plan(self) -> _Plan:
        now, partitions = self._clock(), dict(self._fetcher.partitions)
        progress = {
            number: each.progress()
            for number, each in partitions.items()
            if each.phase is not Phase.LOCATING
        }
        saved = {
            number: each.saved
            for number, each in partitions.items()
            if each.saved and (each.is_idle or now - each.saved_at < RESAVE_SECONDS)
        }
        to_locate = [number for number, each in partitions.items() if each.needs_locating]
        return _Plan(now, self._membership.subscribed, partitions, progress, saved, to_locate)

    def run(self, plan: _Plan) -> _Result:
        # A relay outside the group may be another team's, and writes nothing.
        if plan.in_group or plan.progress:
            self._receipts.flush()
        available = self._cluster.available_spans(self._topic)
        spans = {number: span for number, span in available.items() if span is not None}
        result = _Result(spans, sorted(available.keys() - spans.keys()))
        self._check_and_save(plan, result)
        if numbers := [number for number in plan.to_locate if number in spans]:
            self._take_over(numbers, result)
        result.elsewhere = self._look_elsewhere(plan, spans)
        return result

    def take(self, plan: _Plan, result: _Result) -> None:
        self.view = TopicView(plan.made_at, result.spans, result.leaderless, result.elsewhere)
        self._metrics.lost.inc(result.lost)
        for number, partition in plan.partitions.items():
            if self._fetcher.partitions.get(number) is not partition:
                continue
            if number in result.located:
                self._begin(number, result.located[number], result.was_recreated)
            elif number in result.broken:
                partition.finish()
            elif number in plan.progress and number not in result.leaderless:
                self._confirm(partition, plan.progress[number], result)

    def _begin(self, number: int, position: Position, was_recreated: bool) -> None:
        self.topic_id = position.topic_id
        if was_recreated and self._recreated_as != position.topic_id:
            self._recreated_as = position.topic_id
            self._metrics.topic_recreations.inc()
        self._fetcher.begin(number, position)
        for other in self._fetcher.partitions.values():
            # A partition that was empty has no anchor that could reveal a new topic.
            if other.topic_id != position.topic_id:
                other.finish()

    def _confirm(self, partition: Partition, progress: PendingSave, result: _Result) -> None:
        saved = result.saved.get(partition.number)
        if progress.unchecked:
            partition.confirm(progress, result.spans[partition.number].end)
            if saved:
                self._membership.commit(partition.number, saved.anchors[0], not partition.saved)
        if saved:
            partition.saved, partition.saved_at = saved, self._clock()

    # The methods below run on a worker, and block on Kafka.

    def _check_and_save(self, plan: _Plan, result: _Result) -> None:
        spans = result.spans
        anchors = {n: each.unchecked for n, each in plan.progress.items() if each.unchecked}
        gone = anchors.keys() - spans.keys() - set(result.leaderless)
        present = {number: some for number, some in anchors.items() if number in spans}
        result.broken = gone | broken_partitions(self._cluster, self._topic, spans, present)
        for number, (position, unchecked, gaps, _) in plan.progress.items():
            if unchecked:
                if number in result.broken or number not in spans:
                    continue
                result.lost += sum(_report_removed(number, gap, spans[number]) for gap in gaps)
                result.lost += _report_cut_short(number, position, spans[number])
                position = position.model_copy(update={"end": spans[number].end})
            if position != plan.saved.get(number):
                result.saved[number] = position
        self._positions.save(result.saved)

    def _take_over(self, numbers: list[int], result: _Result) -> None:
        """Finds where these partitions start, and reports what was lost since they were saved."""
        spans = {number: result.spans[number] for number in numbers}
        topic_id = self._cluster.topic_id(self._topic)
        starts = self._positions.locate(spans)
        offsets = {n: max(spans[n].start, start.offset or 0) for n, start in starts.items()}
        proven = {n: s.anchor for n, s in starts.items() if s.anchor and s.offset == offsets[n]}
        unproven = {number: offsets[number] for number in offsets.keys() - proven.keys()}
        firsts = {**proven, **anchors_at(self._cluster, self._topic, spans, unproven)}
        # An offset that was taken on trust may have gone with its topic before its record was read.
        trusted = {n: spans[n] for n, start in starts.items() if start.offset and not start.anchor}
        gone = {n for n, offset in self._locate(trusted).items() if offset != starts[n].offset}
        starts = {number: start for number, start in starts.items() if number not in gone}
        deleted = self._forget_removed_partitions(result) if 0 in spans else {}
        for number, start in starts.items():
            if start.saved and _is_of_deleted_topic(start, spans[number], topic_id):
                deleted[number] = start.saved
            else:
                result.lost += _report_start(number, start, spans[number], offsets[number])
            earlier = start.saved.anchors if start.saved and start.anchor else ()
            anchors = (firsts[number], *(a for a in earlier if a.offset < offsets[number]))
            position = Position(anchors=anchors, end=spans[number].end, topic_id=topic_id)
            result.located[number] = position
        if deleted:
            result.was_recreated = True
            result.lost += _report_deleted(deleted)

    def _forget_removed_partitions(self, result: _Result) -> dict[int, Position]:
        """Gives the positions of partitions that only an earlier topic of this name had."""
        saved = self._positions.saved()
        removed = saved.keys() - result.spans.keys() - set(result.leaderless)
        self._positions.save(dict.fromkeys(sorted(removed)))
        return {number: saved[number] for number in removed}

    def _look_elsewhere(self, plan: _Plan, spans: dict[int, Span]) -> dict[int, Optional[int]]:
        """Gives the position in other partitions: all for a drain, else those that may be stuck."""
        others = {number: span for number, span in spans.items() if number not in plan.partitions}
        if self.watches_all:
            return self._locate(others)
        if not plan.in_group:
            return {}
        last = self.view.elsewhere if self.view else {}
        if plan.made_at - self._looked_elsewhere_at < RESAVE_SECONDS:
            return last
        self._looked_elsewhere_at = plan.made_at
        saved = {number: each.offset for number, each in self._positions.saved().items()}
        behind = {n: span for n, span in others.items() if span.end != saved.get(n, span.start)}
        unowned = {number for number in others if self._seems_unowned(number, plan.made_at)}
        ends = {number: span.end for number, span in others.items() if number not in behind}
        caught_up = {number: end for number, end in ends.items() if last.get(number, end) != end}
        # A relay without partitions answers for its whole group.
        watched = {n: span for n, span in behind.items() if n in unowned or not plan.partitions}
        return {**caught_up, **self._locate(watched)}

    def _locate(self, spans: dict[int, Span]) -> dict[int, Optional[int]]:
        starts = self._positions.locate(spans) if spans else {}
        return {number: start.offset for number, start in starts.items()}

    def _seems_unowned(self, number: int, now: float) -> bool:
        saved_at = self._positions.saved_at(number)
        if number not in self._last_saves or self._last_saves[number][0] != saved_at:
            self._last_saves[number] = saved_at, now
        return now - self._last_saves[number][1] > _UNOWNED_SECONDS


def _is_of_deleted_topic(start: ResumePoint, span: Span, topic_id: Optional[str]) -> bool:
    """Says so when the topic has another id, unless a record shows it to be a copy."""
    is_proven = start.anchor is not None and start.anchor.record_offset >= span.start
    ids = {topic_id, start.saved and start.saved.topic_id}
    return len(ids - {None}) > 1 and not is_proven


def _report_start(number: int, start: ResumePoint, span: Span, offset: int) -> int:
    """Logs what a partition has lost since it was last saved, and gives the number of events."""
    if start.saved and start.is_broken:
        lost = _unsettled(start.saved)
        log.log(
            logging.ERROR if lost else logging.WARNING,
            "partition %d no longer has the record that the relays had reached, as after a "
            "restore or an unclean election, so it is read again from offset %d. It lost %d "
            "events before they were relayed, and any that no relay had seen",
            *(number, offset, lost),
        )
        return lost
    lost = _report_cut_short(number, start.saved, span) if start.saved else 0
    if start.offset is not None:
        lost += _report_removed(number, Span(start.offset, offset), span)
    return lost


def _report_removed(number: int, gap: Span, span: Span) -> int:
    """Transactions' markers leave gaps too. Only offsets below the partition's start were lost."""
    lost = max(0, min(span.start, gap.end) - gap.start)
    if lost:
        log.error(
            "retention removed %d events of partition %d before they were relayed "
            "(offsets %d to %d): raise the topic's retention.ms, or keep a relay running",
            *(lost, number, gap.start, gap.start + lost - 1),
        )
    return lost


def _report_cut_short(number: int, position: Position, span: Span) -> int:
    lost = max(0, position.end - span.end)
    if lost:
        log.error(
            "partition %d lost its last %d events before they were relayed, as after a restore or "
            "an unclean election: `convalesce-relay import` sends stored results",
            *(number, lost),
        )
    return lost


def _report_deleted(deleted: dict[int, Position]) -> int:
    lost = sum(map(_unsettled, deleted.values()))
    log.log(
        logging.ERROR if lost else logging.WARNING,
        "the topic was deleted and created again, and is read from its start. Its deletion "
        "removed %d events of partitions %s before they were relayed, and any that were "
        "published while no relay was looking: `convalesce-relay import` sends stored results",
        *(lost, sorted(deleted)),
    )
    return lost


def _unsettled(position: Position) -> int:
    return max(0, position.end - position.offset)
