"""Takes the snapshot that health and metrics read, and logs any hold or stall.

A stall is judged by offsets alone, so that it also catches causes that nobody foresaw.
"""

import logging
import math
import time
from typing import NamedTuple, Optional

from convalesce_relay.delivery.problems import LogThrottle
from convalesce_relay.delivery.shipper import STALL_SECONDS, Shipper
from convalesce_relay.kafka.clients import Denied
from convalesce_relay.kafka.reader import Span
from convalesce_relay.service.fetcher import Fetcher
from convalesce_relay.service.jobs import Clock
from convalesce_relay.service.membership import Membership
from convalesce_relay.service.partition import Phase
from convalesce_relay.service.tracker import Tracker
from convalesce_relay.telemetry.cadence import CheckpointSchedules
from convalesce_relay.telemetry.health import Lag, RulesStatus, Snapshot

log = logging.getLogger(__name__)

_ABSENCE_SECONDS = 15
# After an outage each partition waits out its own backoff, so they do not all move at once.
_RECOVERY_SECONDS = 20
_UNKNOWN_CAUSE = "run `convalesce-relay check`, and restart this relay if that finds nothing"


class _Move(NamedTuple):
    """A partition's position, when it reached it, and when it was last seen there with a lag."""

    position: Optional[int]
    at: float
    seen_at: float


class Reporter:
    """Builds snapshots from the service's parts, and reports those parts' holds. Never blocks."""

    def __init__(
        self,
        fetcher: Fetcher,
        membership: Membership,
        tracker: Tracker,
        shipper: Shipper,
        checkpoints: CheckpointSchedules,
        clock: Clock,
    ) -> None:
        self._fetcher = fetcher
        self._membership = membership
        self._tracker = tracker
        self._shipper = shipper
        self._checkpoints = checkpoints
        self._clock = clock
        self._started = clock()
        self._moves: dict[int, _Move] = {}
        self._recovered_at = self._held_at = -math.inf
        self._throttle = LogThrottle(log, clock)
        self._troubled = False

    def snapshot(self, rules: RulesStatus) -> Snapshot:
        shipper, now = self._shipper, self._clock()
        lags = self._lags()
        self._report_holds(lags)
        caught_up = {
            number for number, each in lags.items() if each.is_ours and each.waited < STALL_SECONDS
        }
        snapshot = Snapshot(
            taken_at=now,
            started=self._membership.subscribed and self._tracker.view is not None,
            holds=shipper.holds.problems,
            stall=self._stall(lags),
            topic_id=self._tracker.topic_id,
            lags=lags,
            requests_in_flight=shipper.in_flight,
            rules_revision=shipper.revision,
            rules=rules,
            overdue=self._checkpoints.overdue(time.time(), caught_up, self._fetcher.partitions),
        )
        self._log_trouble(snapshot)
        return snapshot

    def likely_cause(self, otherwise: str = _UNKNOWN_CAUSE) -> str:
        shipper = self._shipper
        failure = shipper.last_failure and (
            f"{shipper.last_failure}: check CONVALESCE_ENDPOINT, the network and Convalesce itself"
        )
        causes = (*shipper.holds.problems, failure, self._fetcher.error, self._membership.error)
        return str(next(filter(None, causes), otherwise))

    def _report_holds(self, lags: dict[int, Lag]) -> None:
        holds, error, view = self._shipper.holds, self._fetcher.error, self._tracker.view
        # A consumer never says that a refusal has ended, so one counts only while events wait.
        is_denied = isinstance(error, Denied) and any(each.events for each in lags.values())
        holds.report(self._fetcher, error if is_denied else self._fetcher.hold)
        holds.report(self._membership, self._membership.hold)
        problem = None
        if view and view.leaderless:
            problem = f"partitions {view.leaderless} have no leader: start their brokers"
        holds.report(self._tracker, problem)

    def _lags(self) -> dict[int, Lag]:
        view = self._tracker.view
        if view is None:
            return {}
        lags = {}
        partitions, backlogs = self._fetcher.partitions, self._shipper.backlogs()
        for number in sorted(view.elsewhere.keys() | partitions.keys()):
            start, end = view.spans.get(number, Span(0, 0))
            ours = partitions.get(number)
            position = None if ours else view.elsewhere[number]
            if ours and ours.phase is Phase.READING:
                position, end = ours.settled_offset, max(end, ours.next_offset)
            oldest = backlogs[number].oldest if number in backlogs else None
            waited = max(0, time.time() - oldest.timestamp_ms / 1000) if oldest else 0.0
            events = max(end - max(start, position or 0), int(oldest is not None))
            lags[number] = Lag(ours is not None, position, end, events, waited)
        return lags

    def _stall(self, lags: dict[int, Lag]) -> Optional[str]:
        now, view = self._clock(), self._tracker.view
        limit = self._tracker.time_limit(STALL_SECONDS)
        for number, lag in lags.items():
            last = self._moves.get(number)
            if last and lag.events and lag.position in (None, last.position):
                self._moves[number] = last._replace(seen_at=now)
                continue
            if last and last.seen_at - last.at > limit:
                self._recovered_at = now
            self._moves[number] = _Move(lag.position, now, now)
        # Remembered for a while, so that a partition that comes and goes never looks healthy.
        self._moves = {n: m for n, m in self._moves.items() if now - m.seen_at < _ABSENCE_SECONDS}
        stuck = [number for number, move in self._moves.items() if move.seen_at - move.at > limit]
        otherwise = _UNKNOWN_CAUSE
        if stuck and now - self._recovered_at > _RECOVERY_SECONDS:
            what = f"with events waiting in partitions {stuck}"
            if self._fetcher.partitions.keys().isdisjoint(stuck):
                otherwise = "they are not this relay's, so see `convalesce-relay status`"
        elif now - (view.asked_at if view else self._started) > limit:
            what = "and no answer from Kafka"
        else:
            return None
        return f"no progress for {STALL_SECONDS} s, {what}: {self.likely_cause(otherwise)}"

    def _log_trouble(self, snapshot: Snapshot) -> None:
        for problem in snapshot.holds:
            self._held_at = snapshot.taken_at
            self._throttle.warning(f"holding: {problem}")
        if snapshot.stall and snapshot.taken_at - self._held_at > _RECOVERY_SECONDS:
            self._throttle.warning(f"stalled: {snapshot.stall}")
        troubled = bool(snapshot.holds or snapshot.stall)
        if self._troubled and not troubled:
            log.info("no longer holding or stalled")
        self._troubled = troubled
