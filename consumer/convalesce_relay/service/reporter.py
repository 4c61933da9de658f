"""Takes the snapshot, notices any want of progress whatever its cause, and logs both."""

import logging
import time
from typing import Callable, NamedTuple, Optional

from convalesce_relay.delivery.shipper import STALL_SECONDS, Shipper
from convalesce_relay.delivery.throttle import Throttle
from convalesce_relay.kafka.cluster import Denied, Span
from convalesce_relay.service.assignment import Phase
from convalesce_relay.service.group_reader import GroupReader
from convalesce_relay.service.membership import REJOIN_SECONDS
from convalesce_relay.service.topic_monitor import TopicView
from convalesce_relay.state.topic_state import RelayState
from convalesce_relay.telemetry.snapshot import Lag, Snapshot
from convalesce_relay.telemetry.totals import Totals

log = logging.getLogger(__name__)

_ABSENCE_SECONDS = 15
_UNKNOWN_CAUSE = "run `convalesce-relay check`, and restart this relay if that finds nothing"


class _Move(NamedTuple):
    position: Optional[int]
    at: float
    seen_at: float


class Reporter:
    def __init__(
        self,
        reader: GroupReader,
        shipper: Shipper,
        totals: Totals,
        state: RelayState,
        clock: Callable[[], float],
    ) -> None:
        self._reader = reader
        self._shipper = shipper
        self._totals = totals
        self._state = state
        self._clock = clock
        self._started = clock()
        self._moves: dict[int, _Move] = {}
        self._throttle = Throttle(log, clock)
        self._troubled = False

    def snapshot(self, view: Optional[TopicView], subscribed: bool) -> Snapshot:
        reader, shipper, now = self._reader, self._shipper, self._clock()
        lags = self._lags(view)
        # The consumer never says that a refusal has ended, so one counts only while it matters.
        matters = not reader.assigned or any(each.events for each in lags.values())
        denied = matters and isinstance(reader.error, Denied)
        expelled = now - reader.expelled_at < 4 * REJOIN_SECONDS
        shipper.holds.report(reader, reader.error if denied or expelled else None)
        caught_up = {
            part for part, each in lags.items() if each.is_ours and each.waited < STALL_SECONDS
        }
        snapshot = Snapshot(
            taken_at=now,
            started=subscribed and view is not None,
            holds=shipper.holds.problems,
            stall=self._stall(lags, view.asked_at if view else self._started),
            topic_id=view.topic_id if view else None,
            lags=lags,
            requests=dict(shipper.requests),
            request_seconds=shipper.request_seconds,
            requests_in_flight=shipper.in_flight,
            rules_revision=shipper.revision,
            rules=self._state.describe_rules(),
            counts=self._totals.counts(),
            quiet=self._totals.checkpoints.overdue(time.time(), caught_up, reader.assigned),
        )
        self._log_trouble(snapshot)
        return snapshot

    def _lags(self, view: Optional[TopicView]) -> dict[int, Lag]:
        if view is None:
            return {}
        lags = {}
        backlogs = self._shipper.backlogs()
        for partition in sorted(view.elsewhere.keys() | self._reader.assigned.keys()):
            start, end = view.spans.get(partition, Span(0, 0))
            assigned, backlog = self._reader.assigned.get(partition), backlogs.get(partition)
            position, waited = None if assigned else view.elsewhere[partition], 0.0
            if assigned and backlog:
                if assigned.phase is Phase.READING:
                    position = assigned.committable(backlog.position)
                    end = max(end, assigned.next_offset or 0)
                if backlog.oldest:
                    waited = max(0, time.time() - backlog.oldest.timestamp_ms / 1000)
            events = max(end - max(start, position or 0), int(bool(backlog and backlog.oldest)))
            lags[partition] = Lag(assigned is not None, position, end, events, waited)
        return lags

    def _stall(self, lags: dict[int, Lag], looked_at: float) -> Optional[str]:
        """Judges by results alone. A relay also answers for the others' partitions in view."""
        now = self._clock()
        for partition, lag in lags.items():
            last = self._moves.get(partition)
            if last and lag.events and lag.position in (None, last.position):
                self._moves[partition] = last._replace(seen_at=now)
            else:
                self._moves[partition] = _Move(lag.position, now, now)
        # Remembered for a while, so that a partition that comes and goes never looks healthy.
        self._moves = {p: m for p, m in self._moves.items() if now - m.seen_at < _ABSENCE_SECONDS}
        stuck = [p for p, move in self._moves.items() if move.seen_at - move.at > STALL_SECONDS]
        if stuck:
            what = f"with events waiting in partitions {stuck}"
        elif now - looked_at > STALL_SECONDS:
            what = "and no answer from Kafka"
        else:
            return None
        return f"no progress for {STALL_SECONDS} s, {what}: {self.likely_cause()}"

    def likely_cause(self) -> str:
        shipper = self._shipper
        failure = shipper.last_failure and (
            f"{shipper.last_failure}: check CONVALESCE_ENDPOINT, the network and Convalesce itself"
        )
        causes = (*shipper.holds.problems, shipper.has_work and failure, self._reader.error)
        return str(next(filter(None, causes), _UNKNOWN_CAUSE))

    def _log_trouble(self, snapshot: Snapshot) -> None:
        for problem in snapshot.holds:
            self._throttle.warning(f"holding: {problem}")
        if snapshot.stall and not snapshot.holds:
            self._throttle.warning(f"stalled: {snapshot.stall}")
        troubled = bool(snapshot.holds or snapshot.stall)
        if self._troubled and not troubled:
            log.info("no longer holding or stalled")
        self._troubled = troubled
