"""Learns how often a checkpoint or a host reports, and says when it is overdue."""

import math
from bisect import bisect
from collections.abc import Container
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Optional

from convalesce_relay.delivery.interfaces import Settlement

# One run can publish many results.
_SAME_RUN_SECONDS = 60
_RUNS_KEPT = 200
# A few runs close together may be one run's retries. A schedule has more gaps, or longer ones.
_FEWEST_GAPS = 8
_LEAST_GAP_SECONDS = 45 * 60
_MISSED_RUNS = 2
_BREAK_TOLERANCE = 1.1
# Enough for two weekends, which the latest runs of a busy checkpoint do not reach back to.
_HOURS_KEPT = 16 * 24
_HOUR = 3_600

_MOST_CHECKPOINTS = 2_000
_NAME_CHARACTERS = 200
_REVIEW_INTERVAL = 1
# A checkpoint that has been overdue this long was retired.
_FORGET_SECONDS = 7 * 86_400


def run_time(emitted: float, appended: float) -> float:
    """Gives a result's own time, unless that is later than Kafka's: a clock is then ahead."""
    return appended if emitted - appended > _SAME_RUN_SECONDS else emitted


class Cadence:
    """The schedule of one checkpoint or host, learned from its runs. Times are Unix seconds."""

    def __init__(self) -> None:
        self._runs: list[float] = []
        self._delays: list[float] = []
        self._latest = 0.0
        # A bit for each hour that had a result. The lowest is the latest result's.
        self._hours = 1

    def observe(self, emitted: float, appended: float, *, is_retry: bool = False) -> None:
        """Notes a result, in any order, with its own time and the time that Kafka gave it."""
        emitted = run_time(emitted, appended)
        age = int(self._latest // _HOUR - emitted // _HOUR)
        if age < 0:
            self._hours = (self._hours << min(-age, _HOURS_KEPT)) % (1 << _HOURS_KEPT)
        if age < _HOURS_KEPT:
            self._hours |= 1 << max(age, 0)
        self._latest = max(self._latest, emitted)
        if is_retry:
            return
        index = bisect(self._runs, emitted)
        for run in self._runs[max(0, index - 1) : index + 1]:
            if abs(emitted - run) < _SAME_RUN_SECONDS:
                return
        self._runs.insert(index, emitted)
        self._delays.insert(index, appended - emitted)
        del self._runs[:-_RUNS_KEPT], self._delays[:-_RUNS_KEPT]

    @property
    def last_seen(self) -> float:
        """Gives the latest result's `run_time`."""
        return self._latest

    @property
    def usual_interval(self) -> Optional[float]:
        """Gives the usual time between runs, or None while there are too few to tell."""
        gaps = self._usual_gaps()
        # The median by time covered, so that the short gaps within a long run weigh little.
        half = sum(gaps) / 2
        return next((gap for gap, total in zip(gaps, accumulate(gaps)) if total >= half), None)

    @property
    def overdue_at(self) -> Optional[float]:
        """Gives the time at which two runs will have been missed, or None if that is unknown."""
        interval = self.usual_interval
        if interval is None:
            return None
        # A break that has come before, such as a weekend, is part of the schedule.
        allowed = max(_MISSED_RUNS * interval, _BREAK_TOLERANCE * self._usual_gaps()[-1])
        *_, idle, _ = sorted(map(len, f"{self._hours:b}".split("1")))
        # Only whole hours are counted, so a break may be up to two longer.
        if idle > 2 and len(self._runs) == _RUNS_KEPT:
            allowed = max(allowed, (idle + 2) * _HOUR)
        return self._latest + self._clock_error() + allowed

    def is_overdue(self, now: float) -> bool:
        limit = self.overdue_at
        return limit is not None and now > limit

    def _usual_gaps(self) -> list[float]:
        """Lists the gaps between runs, shortest first, without the longest: it may be an outage."""
        gaps = sorted(later - earlier for earlier, later in zip(self._runs, self._runs[1:]))[:-1]
        return gaps if len(gaps) >= _FEWEST_GAPS or sum(gaps) >= _LEAST_GAP_SECONDS else []

    def _clock_error(self) -> float:
        """Gives how far the host's clock is behind Kafka's.

        Results that were spooled or imported arrive together, each with another delay. Only a
        wrong clock delays run after run by the same amount.
        """
        earlier, latest = self._delays[-2:]
        steady = abs(latest - earlier) < (self._runs[-1] - self._runs[-2]) / 2
        return latest if steady else 0


@dataclass
class _Checkpoint:
    """One checkpoint's schedule, and the partition that its events were last in."""

    partition: int
    cadence: Cadence = field(default_factory=Cadence)
    overdue_at: Optional[float] = None
    """None until it is worked out, after each event."""


class CheckpointSchedules:
    """Learns each checkpoint's schedule from delivered events, within a bound on memory."""

    def __init__(self) -> None:
        self._checkpoints: dict[str, _Checkpoint] = {}
        self._overdue: dict[str, float] = {}
        self._reviewed = 0.0

    def observe(self, settlement: Settlement) -> None:
        known = self._checkpoints
        for item in settlement.delivered:
            name = (item.checkpoint or "")[:_NAME_CHARACTERS]
            checkpoint = known.get(name)
            if checkpoint is None:
                if not name or len(known) >= 2 * _MOST_CHECKPOINTS:
                    continue
                checkpoint = known[name] = _Checkpoint(settlement.partition)
            checkpoint.cadence.observe(item.emitted_at.timestamp(), item.record.timestamp_ms / 1000)
            checkpoint.partition, checkpoint.overdue_at = settlement.partition, None

    def overdue(
        self, now: float, caught_up: Container[int], assigned: Container[int]
    ) -> dict[str, float]:
        """Gives when each overdue checkpoint last ran. None in a lagging partition is overdue."""
        if abs(now - self._reviewed) >= _REVIEW_INTERVAL:
            self._reviewed = now
            self._forget(now, assigned)
            self._overdue = {
                name: each.cadence.last_seen
                for name, each in self._checkpoints.items()
                if each.partition in caught_up and _overdue_at(each) < now
            }
        return self._overdue

    def _forget(self, now: float, assigned: Container[int]) -> None:
        kept = [
            (name, each)
            for name, each in self._checkpoints.items()
            if each.partition in assigned and now - _overdue_at(each) < _FORGET_SECONDS
        ]
        if len(kept) > _MOST_CHECKPOINTS:
            # Names that are used once must not push out those with a schedule.
            kept.sort(key=lambda pair: (_overdue_at(pair[1]) < math.inf, pair[1].cadence.last_seen))
        self._checkpoints = dict(kept[-_MOST_CHECKPOINTS:])


def _overdue_at(checkpoint: _Checkpoint) -> float:
    if checkpoint.overdue_at is None:
        checkpoint.overdue_at = checkpoint.cadence.overdue_at or math.inf
    return checkpoint.overdue_at
