"""Runs the loop of `run`: a member of the consumer group, which commits only what is settled."""

import logging
import math
import threading
import time
from functools import partial
from typing import Callable, NamedTuple, Optional

from confluent_kafka import Consumer, KafkaError

from convalesce_events.errors import SetupProblem
from convalesce_relay.delivery.prepare import Sender
from convalesce_relay.delivery.retry import RetryLimits
from convalesce_relay.delivery.settlement import Settlement
from convalesce_relay.delivery.shipper import STALL_SECONDS, Outlets, Shipper
from convalesce_relay.delivery.workers import Workers
from convalesce_relay.errors import Pending
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.topics import require_uncompacted
from convalesce_relay.service.assignment import Phase
from convalesce_relay.service.catch_up import CatchUp
from convalesce_relay.service.committer import Committer
from convalesce_relay.service.group_reader import GroupReader
from convalesce_relay.service.membership import Membership
from convalesce_relay.service.periodic import Periodic, Task
from convalesce_relay.service.reporter import Reporter
from convalesce_relay.service.topic_monitor import TopicMonitor
from convalesce_relay.state.destination import WrongDestination
from convalesce_relay.state.progress import GroupProgress
from convalesce_relay.state.topic_state import RelayState
from convalesce_relay.telemetry.totals import Totals

log = logging.getLogger(__name__)

_HANDOVER_SECONDS = 10
_SAVE_SECONDS = 3
_LEAVE_SECONDS = 5
_IDLE_WAIT = 0.1
_BUSY_WAIT = 0.01
_SNAPSHOT_INTERVAL = 0.1
_KAFKA_INTERVAL = 1
_RECEIPTS_INTERVAL = 0.2
_CONFIG_INTERVAL = 30


class Source(NamedTuple):
    topic: str
    group: str
    cluster: Cluster
    new_consumer: Callable[[], Consumer]
    progress: GroupProgress


class Sink(NamedTuple):
    sender: Sender
    outlets: Outlets
    flush_receipts: Callable[[], None]


class Service:
    """Does everything on one thread. Others read `snapshot`, and may call `stop`."""

    def __init__(
        self,
        source: Source,
        sink: Sink,
        state: RelayState,
        workers: Workers,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._source = source
        self._sink = sink
        self._state = state
        self._workers = workers
        self._clock = clock
        self._goal: Optional[CatchUp] = None
        self._stop_by = math.inf
        self._totals = totals = Totals()
        topic, _, cluster, new_consumer, progress = source
        outlets = sink.outlets._replace(settled=self._settled)
        self._shipper = shipper = Shipper(sink.sender, outlets, workers, RetryLimits(), clock=clock)
        self._reader = reader = GroupReader(new_consumer(), self._explain, topic, shipper, clock)
        self._monitor = TopicMonitor(cluster, topic, progress, reader.assigned, totals, clock)
        self._reporter = Reporter(reader, shipper, totals, state, clock)
        committer = Committer(reader, shipper, progress, sink.flush_receipts, totals, clock)
        periodic = partial(Periodic, workers=workers, holds=shipper.holds, clock=clock)
        self._saving = periodic(committer.plan, _KAFKA_INTERVAL)
        # Sooner than progress, so that `trace` is right just after a delivery.
        self._receipting = periodic(lambda: (sink.flush_receipts, _ignore), _RECEIPTS_INTERVAL)
        self._looking = periodic(self._plan_look, _KAFKA_INTERVAL)
        self._checking_config = periodic(self._plan_config_check, _CONFIG_INTERVAL)
        self._membership = Membership(
            reader, topic, new_consumer, workers, self._saving.hasten, self._finish
        )
        self.snapshot = self._reporter.snapshot(None, subscribed=False)

    def stop(self) -> None:
        """Asks the loop to end. Safe in a signal handler."""
        self._stop_by = min(self._stop_by, self._clock() + _HANDOVER_SECONDS)

    def reload(self) -> None:
        """Has the policy file read again at once. Safe in a signal handler."""
        self._state.reload()

    def run(self, drain: bool = False) -> bool:
        """Runs until stopped; with `drain`, until done or stalled. False if a drain fell short."""
        self._goal = goal = CatchUp(self._clock()) if drain else None
        self._state.start()
        log.info("relaying %s to %s", self._source.topic, self._state.endpoint)
        try:
            while self._stop_by == math.inf and not (goal and (goal.reached or goal.stalled)):
                self.turn()
        finally:
            self._shut_down()
        if goal and goal.stalled:
            cause = self._reporter.likely_cause()
            log.error("no progress for %d s, with events waiting: %s", STALL_SECONDS, cause)
        return goal is None or goal.reached

    def turn(self) -> None:
        shipper = self._shipper
        self._follow_destination()
        self._looking.turn()
        if self._membership.subscribed:
            self._checking_config.turn()
            self._saving.turn()
            self._receipting.turn()
        # Waits where the next thing will happen: on workers while any are due, else on Kafka.
        locating = any(each.phase is not Phase.READING for each in self._reader.assigned.values())
        working = shipper.has_work or locating or not self._membership.subscribed
        read = self._reader.read(0 if working else _IDLE_WAIT)
        # What is sent while progress cannot be saved would all be sent again.
        if not self._saving.failing:
            shipper.step()
        self._workers.collect(_BUSY_WAIT if working and not read else 0)
        if self._clock() - self.snapshot.taken_at >= _SNAPSHOT_INTERVAL:
            self.snapshot = self._reporter.snapshot(self._monitor.view, self._membership.subscribed)
            self._membership.review(self.snapshot)
            self._state.set_activity(
                next(iter(self.snapshot.holds), self.snapshot.stall),
                self._reader.consumer.memberid() or None,
                list(self._reader.assigned),
            )
            if self._goal:
                self._goal.update(self.snapshot)

    def _follow_destination(self) -> None:
        """Stays out of the group while vetoed: another team's relay must not sit on partitions."""
        try:
            self._sink.sender.preparer()
        except WrongDestination:
            if self._goal:
                raise
            self._membership.leave()
        except (Pending, SetupProblem):
            return
        else:
            if self._monitor.found:
                self._membership.join()

    def _plan_look(self) -> Task:
        needs_group = bool(self._goal) or (
            self._membership.subscribed and not self._reader.assigned
        )
        return self._monitor.plan(ask_group=needs_group)

    def _plan_config_check(self) -> Task:
        return partial(require_uncompacted, self._source.cluster, self._source.topic), _ignore

    def _explain(self, error: KafkaError) -> SetupProblem:
        about_group = error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED
        name = self._source.group if about_group else self._source.topic
        return self._source.cluster.problem(error, "Read", name)

    def _settled(self, settlement: Settlement) -> None:
        self._sink.outlets.settled(settlement)
        self._totals.add(settlement)

    def _finish(self, partitions: list[int]) -> None:
        """Lets these partitions' requests end, and saves. Kafka needs this before a handover."""
        deadline = min(self._stop_by, self._clock() + _HANDOVER_SECONDS)
        self._wait_while(lambda: any(map(self._shipper.is_sending, partitions)), deadline)
        deadline = self._clock() + _SAVE_SECONDS
        self._wait_while(lambda: self._saving.running, deadline)
        self._saving.hasten()
        self._saving.turn()
        self._wait_while(lambda: self._saving.running, deadline)

    def _wait_while(self, busy: Callable[[], bool], deadline: float) -> None:
        while busy() and self._clock() < deadline:
            self._workers.collect(_BUSY_WAIT)

    def _shut_down(self) -> None:
        self.stop()
        self._membership.hand_over_all()
        # Closing commits and leaves the group, and waits long for a broker that is away.
        closing = threading.Thread(target=self._reader.consumer.close, daemon=True)
        closing.start()
        self._state.close()
        closing.join(_LEAVE_SECONDS)
        if closing.is_alive() or self._saving.running or self._saving.failing:
            log.warning("Kafka did not confirm the last commit: some events may be sent again")
        counts = self._totals.counts()
        dead_lettered = sum(counts.dead_letters.values())
        log.info("stopped: %d delivered, %d dead-lettered", counts.delivered, dead_lettered)


def _ignore(_: object) -> None:
    pass
