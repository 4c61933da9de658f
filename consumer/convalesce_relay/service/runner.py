"""Runs the loop of `run`: a member of the consumer group, which commits only what is settled."""

import logging
import math
import threading
import time
from functools import partial
from typing import Callable, Optional

from convalesce_events.errors import SetupProblem
from convalesce_relay.delivery.interfaces import Attempt, Settlement
from convalesce_relay.delivery.retry import RetryLimits
from convalesce_relay.delivery.shipper import STALL_SECONDS, Shipper
from convalesce_relay.delivery.workers import Workers
from convalesce_relay.errors import Pending
from convalesce_relay.kafka.record import Rejection
from convalesce_relay.kafka.topics import require_uncompacted
from convalesce_relay.service.fetcher import Fetcher
from convalesce_relay.service.jobs import JobRunner, RepeatedCall
from convalesce_relay.service.membership import Membership
from convalesce_relay.service.partition import Phase
from convalesce_relay.service.reporter import Reporter
from convalesce_relay.service.tracker import Source, Tracker
from convalesce_relay.sink import Sink
from convalesce_relay.state.keys import WrongDestination
from convalesce_relay.state.relay_state import RelayState
from convalesce_relay.telemetry.cadence import CheckpointSchedules
from convalesce_relay.telemetry.health import Snapshot
from convalesce_relay.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

_HANDOVER_SECONDS = 10
_SAVE_SECONDS = 3
# With a distant cluster. A handover must end before /healthz takes the loop for hung.
_LONGEST_SAVE_SECONDS = 40
_LEAVE_SECONDS = 5
_IDLE_WAIT = 0.1
_BUSY_WAIT = 0.01
_SNAPSHOT_INTERVAL = 0.1
# Sooner than a position is saved, so that `trace` is right just after a delivery.
_RECEIPTS_INTERVAL = 0.2
_CONFIG_INTERVAL = 30


class Drain:
    """Decides when `run --drain` is done: all that was on the topic at its start is settled."""

    def __init__(self, now: float) -> None:
        self.reached = self.stalled = False
        self._ends: dict[int, int] = {}
        self._progress: object = None
        self._moved_at = now

    def update(
        self, snapshot: Snapshot, delivered: int, is_whole: bool, stall_seconds: float
    ) -> None:
        """Judges a snapshot. `is_whole` says that the snapshot has the lag of every partition."""
        lags = snapshot.lags
        # An end goes back when the topic is recreated or loses its tail.
        self._ends |= {n: min(lag.end, self._ends.get(n, lag.end)) for n, lag in lags.items()}
        positions = {number: lag.position or 0 for number, lag in lags.items()}
        self.reached = (snapshot.started and is_whole) and all(
            position >= self._ends[number] for number, position in positions.items()
        )
        progress = positions, delivered, snapshot.rules_revision
        if progress != self._progress:
            self._progress, self._moved_at = progress, snapshot.taken_at
        self.stalled = not self.reached and snapshot.taken_at - self._moved_at > stall_seconds


class Service:
    """A running relay. Its loop has one thread; others may read `snapshot` and call `stop`.

    It is the `PartitionOwner` of its group membership, and the `Callbacks` of its shipper.
    """

    def __init__(self, source: Source, sink: Sink, state: RelayState, workers: Workers) -> None:
        topic, group, cluster, _ = self._source = source
        self._sink = sink
        self._state = state
        self._workers = workers
        self._clock = clock = time.monotonic
        self._drain: Optional[Drain] = None
        self._stop_by = math.inf
        self.metrics = metrics = Metrics()
        self._checkpoints = CheckpointSchedules()
        self._delivered = self._dead_lettered = 0
        self._shipper = shipper = Shipper(sink.sender, self, workers, RetryLimits(), clock=clock)
        self._fetcher = fetcher = Fetcher(cluster, topic, group, shipper, clock)
        self._membership = membership = Membership(cluster, topic, group, self, workers, clock)
        self._tracker = Tracker(source, fetcher, membership, sink.receipts, metrics, clock)
        self._reporter = Reporter(
            fetcher, membership, self._tracker, shipper, self._checkpoints, clock
        )
        self._tracking = JobRunner(self._tracker, workers, shipper.holds, clock)
        write_receipts = RepeatedCall(sink.receipts.flush, _RECEIPTS_INTERVAL)
        self._writing_receipts = JobRunner(write_receipts, workers, shipper.holds, clock)
        check_config = RepeatedCall(partial(require_uncompacted, cluster, topic), _CONFIG_INTERVAL)
        self._checking_config = JobRunner(check_config, workers, shipper.holds, clock)
        self.snapshot = self._reporter.snapshot(state.describe_rules())

    def stop(self) -> None:
        """Asks the loop to end. Safe in a signal handler."""
        self._stop_by = min(self._stop_by, self._clock() + _HANDOVER_SECONDS)

    def reload(self) -> None:
        """Has the policy file read again at once. Safe in a signal handler."""
        self._state.reload()

    def run(self, drain: bool = False) -> bool:
        """Runs until stopped; with `drain`, until done or stalled. False if a drain fell short."""
        self._drain = goal = Drain(self._clock()) if drain else None
        self._tracker.watches_all = drain
        self._state.start()
        log.info("relaying %s to %s", self._source.topic, self._state.endpoint)
        try:
            while self._stop_by == math.inf and not (goal and (goal.reached or goal.stalled)):
                self.turn()
        finally:
            self._shut_down()
        if goal and goal.stalled:
            log.error("no progress for %d s, with events waiting: %s", STALL_SECONDS, self.cause())
        return goal is None or goal.reached

    def cause(self) -> str:
        """Names the likeliest reason why events are not being sent, with its fix."""
        return self._reporter.likely_cause()

    def turn(self) -> None:
        """Takes one step of the loop, and waits at most a tenth of a second for something to do."""
        fetcher, membership, shipper = self._fetcher, self._membership, self._shipper
        self._follow_destination()
        self._start_due_jobs()
        # Waits where the next thing will happen: on workers while any are due, else on Kafka.
        locating = any(each.phase is not Phase.READING for each in fetcher.partitions.values())
        working = shipper.has_work or locating or fetcher.hold or not membership.subscribed
        wait = 0 if working else _IDLE_WAIT
        membership.poll(0 if fetcher.partitions else wait)
        read = fetcher.read(wait)
        # What is sent while positions cannot be saved would all be sent again.
        if not self._tracking.failing:
            shipper.step()
        self._workers.collect(_BUSY_WAIT if working and not read else 0)
        if self._clock() - self.snapshot.taken_at >= _SNAPSHOT_INTERVAL:
            self._take_snapshot()

    def take_partitions(self, numbers: list[int]) -> None:
        self._fetcher.add(numbers)
        self._tracking.run_soon()

    def release_partitions(self, numbers: list[int], in_good_order: bool) -> None:
        if in_good_order:
            deadline = min(self._stop_by, self._clock() + _HANDOVER_SECONDS)
            self._wait_while(lambda: any(map(self._shipper.is_sending, numbers)), deadline)
            seconds = min(self._source.cluster.time_limit(_SAVE_SECONDS), _LONGEST_SAVE_SECONDS)
            deadline = self._clock() + seconds
            self._wait_while(lambda: self._tracking.running, deadline)
            self._tracking.run_soon()
            self._tracking.turn()
            self._wait_while(lambda: self._tracking.running, deadline)
        self._fetcher.remove(numbers)

    def store_attempt(self, attempt: Attempt) -> None:
        self._sink.receipts.store_attempt(attempt)

    def reject(self, rejections: list[Rejection]) -> None:
        self._sink.dead_letters.write(rejections)

    def on_answer(self, outcome: str, seconds: float) -> None:
        self.metrics.count_request(outcome, seconds)

    def on_settled(self, settlement: Settlement) -> None:
        self._sink.receipts.record(settlement)
        self.metrics.count_settlement(settlement)
        self._checkpoints.observe(settlement)
        self._delivered += len(settlement.delivered)
        self._dead_lettered += len(settlement.rejected)
        partition = self._fetcher.partitions.get(settlement.partition)
        if partition and partition.phase is not Phase.LOCATING:
            partition.settle_before(self._shipper.position(partition.number) or 0)

    def _follow_destination(self) -> None:
        """Stays out of the group while the topic is bound elsewhere, and so has no partition."""
        try:
            self._sink.sender.preparer()
        except WrongDestination:
            if self._drain:
                raise
            self._membership.leave()
        except (Pending, SetupProblem):
            return
        else:
            if self._tracker.view:
                self._membership.join()

    def _start_due_jobs(self) -> None:
        self._tracking.turn()
        if self._membership.subscribed:
            self._checking_config.turn()
        if self._sink.receipts.has_unwritten or self._writing_receipts.failing:
            self._writing_receipts.turn()

    def _take_snapshot(self) -> None:
        self.snapshot = snapshot = self._reporter.snapshot(self._state.describe_rules())
        self._membership.review(snapshot)
        trouble = next(iter(snapshot.holds), snapshot.stall)
        self._state.set_activity(trouble, self._membership.member_id, [*self._fetcher.partitions])
        if self._drain:
            view = self._tracker.view
            is_whole = view and not view.leaderless and view.spans.keys() <= snapshot.lags.keys()
            limit = self._source.cluster.time_limit(STALL_SECONDS)
            self._drain.update(snapshot, self._delivered, bool(is_whole), limit)

    def _wait_while(self, busy: Callable[[], bool], deadline: float) -> None:
        """Takes in workers' outcomes until a deadline, which a stop signal can bring forward."""
        while busy() and self._clock() < min(deadline, self._stop_by + _SAVE_SECONDS):
            self._workers.collect(_BUSY_WAIT)

    def _shut_down(self) -> None:
        self._tracker.watches_all = False
        had_partitions = bool(self._fetcher.partitions)
        self._membership.hand_over_all()
        closing = threading.Thread(target=self._membership.close, daemon=True)
        closing.start()
        self._state.close()
        closing.join(_LEAVE_SECONDS)
        is_unsaved = had_partitions and (self._tracking.running or self._tracking.failing)
        if closing.is_alive() or is_unsaved:
            log.warning("Kafka did not confirm the last commit: some events may be sent again")
        log.info("stopped: %d delivered, %d dead-lettered", self._delivered, self._dead_lettered)
