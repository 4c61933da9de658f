"""Takes records to the receiver or to the dead letters, in order for each partition.

`run`, `replay` and `dlq redrive` all ship through this. It knows nothing of consumers: the
caller adds records, calls `step`, and commits each partition's position.

No record goes into a request before a stored attempt names it, with the revision of the rules. So
`audit` knows what may have left, even if no answer comes or the process is killed.
"""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from itertools import takewhile
from typing import Callable, NamedTuple, Optional

from convalesce_events.errors import SetupProblem
from convalesce_relay.delivery.interfaces import (
    ATTEMPT_SECONDS,
    Attempt,
    Callbacks,
    Item,
    Preparer,
    Sender,
    Settlement,
)
from convalesce_relay.delivery.problems import Holds, LogThrottle
from convalesce_relay.delivery.queue import Backlog, PartitionQueue
from convalesce_relay.delivery.retry import CircuitBreaker, Retry, RetryLimits
from convalesce_relay.delivery.workers import Workers
from convalesce_relay.errors import NotNow, Pending, Refused, ServerError
from convalesce_relay.kafka.record import Record, Rejection

log = logging.getLogger(__name__)

STALL_SECONDS = 60
_PREPARED_BYTES = 10_000_000
_PREPARE_SECONDS_A_STEP = 0.1
_PENDING_SECONDS = 0.02
# An attempt also names records that wait, so that a backlog needs one write for many requests.
# It names few at first, and more while they get through, so that an outage names no more than left.
_MOST_AHEAD = 2_000
_AHEAD_GROWTH = 4


class _State(Enum):
    """What a partition is waiting for."""

    IDLE = auto()
    IN_FLIGHT = auto()
    # Its first event keeps drawing 500s. An empty request will show whether anything is accepted.
    PROBE_DUE = auto()


class _StoredAttempt(NamedTuple):
    """The offsets that a partition may send, under which revision and until when."""

    offsets: frozenset[int] = frozenset()
    revision: int = 0
    expires_at: float = -math.inf

    def is_valid(self, revision: int, now: float) -> bool:
        return revision == self.revision and now < self.expires_at

    def allowed(self, batch: Sequence[Item], revision: int, now: float) -> Sequence[Item]:
        """Gives the part of a batch, from its start, to send now. With none, store an attempt."""
        if not self.is_valid(revision, now):
            return ()
        if batch[0].record.offset in self.offsets and batch[-1].record.offset in self.offsets:
            return batch
        # Storing an attempt is quicker than a request for the last few records of this one.
        if batch[0].record.offset != min(self.offsets):
            return ()
        return [*takewhile(lambda item: item.record.offset in self.offsets, batch)]


@dataclass(eq=False)
class _Partition:
    """One partition's queue, and the state of its next call."""

    number: int
    topic_id: Optional[str]
    queue: PartitionQueue
    retry: Retry
    state: _State = _State.IDLE
    revision: int = 0
    attempt: _StoredAttempt = _StoredAttempt()  # noqa: RUF009
    last_failure: Optional[str] = None


class Shipper:
    """Sends each partition's oldest records, one call at a time, so that they stay in order.

    No method blocks. Requests, and writes of attempts and dead letters, run on the workers.
    """

    def __init__(
        self,
        sender: Sender,
        callbacks: Callbacks,
        workers: Workers,
        retries: RetryLimits,
        rate: float = math.inf,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.holds = Holds()
        self.in_flight = 0
        self.revision: Optional[int] = None
        self._sender = sender
        self._callbacks = callbacks
        self._workers = workers
        self._retries = retries
        self._clock = clock
        self._partitions: dict[int, _Partition] = {}
        self._breaker = CircuitBreaker(retries.refusals_in_a_row, rate)
        self._blamed_since_delivery = 0
        self._throttle = LogThrottle(log, clock)

    @property
    def has_work(self) -> bool:
        return any(partition.queue for partition in self._partitions.values())

    @property
    def last_failure(self) -> Optional[str]:
        """Gives the reason why some partition is waiting to try again."""
        return next(filter(None, (each.last_failure for each in self._partitions.values())), None)

    def backlogs(self) -> dict[int, Backlog]:
        return {number: each.queue.backlog for number, each in self._partitions.items()}

    def position(self, number: int) -> Optional[int]:
        """Gives the offset before which all of an open partition is settled."""
        return self._partitions[number].queue.backlog.position

    def is_sending(self, number: int) -> bool:
        return number in self._partitions and self._partitions[number].state is _State.IN_FLIGHT

    def open(self, number: int, start: Optional[int], topic_id: Optional[str] = None) -> None:
        retry = Retry(self._sender.limits.batch_items)
        self._partitions[number] = _Partition(number, topic_id, PartitionQueue(start), retry)

    def close(self, number: int) -> None:
        self._partitions.pop(number, None)
        self.holds.report(number, None)

    def add(self, number: int, records: Sequence[Record], read_up_to: int) -> None:
        self._partitions[number].queue.add(records, read_up_to)

    def step(self) -> None:
        """Starts the calls that may start. `Workers.collect` takes in their outcomes."""
        has_work = self.has_work
        self.holds.report("receiver", self._breaker.problem if has_work else None)
        if not has_work:
            self.holds.report("attempts", None)
        try:
            preparer = self._sender.preparer()
        except (Pending, SetupProblem) as problem:
            self.holds.report("sender", None if isinstance(problem, Pending) else problem)
            return
        self.holds.report("sender", None)
        self.revision = preparer.revision
        now = self._clock()
        due = [
            each
            for each in self._partitions.values()
            if each.state is not _State.IN_FLIGHT and each.retry.not_before <= now and each.queue
        ]

        def in_time() -> bool:
            return self._clock() - now < _PREPARE_SECONDS_A_STEP

        # Longest idle first, so that no partition starves when there are more than slots.
        for partition in sorted(due, key=lambda each: each.retry.not_before):
            if self.in_flight >= self._sender.limits.requests_in_flight or not in_time():
                break
            if rejections := partition.queue.due_rejections:
                write = partial(self._callbacks.reject, rejections)
                self._start(partition, write, partial(self._after_rejecting, rejections))
            elif self._breaker.allows(self._clock(), self.in_flight) and self._make_room(partition):
                self._prepare(partition, preparer, in_time)
                if purged := partition.queue.settle_purged():
                    self._report(partition, (), (), purged)
                self._send(partition, preparer)

    def _make_room(self, partition: _Partition) -> bool:
        """Bounds prepared items' memory, without letting failing partitions block the rest."""
        others = [each for each in self._partitions.values() if each is not partition]
        excess = sum(each.queue.prepared_bytes for each in others) - _PREPARED_BYTES
        for each in others:
            if excess > 0 and each.retry.not_before > self._clock():
                excess -= each.queue.prepared_bytes
                each.queue.unprepare()
        return excess <= 0 or bool(partition.queue.prepared)

    def _prepare(
        self, partition: _Partition, preparer: Preparer, in_time: Callable[[], bool]
    ) -> None:
        partition.revision = preparer.revision
        partition.retry.not_before = self._clock()
        try:
            partition.queue.prepare(preparer, self._batch_items(partition), in_time)
        except Pending:
            if not partition.queue.prepared:
                partition.retry.not_before += _PENDING_SECONDS
                return
        except SetupProblem as problem:
            if not partition.queue.prepared:
                self._hold(partition, problem)
                return
        self.holds.report(partition.number, None)

    def _batch_items(self, partition: _Partition) -> int:
        return int(min(partition.retry.batch_items, self._breaker.batch_items))

    def _send(self, partition: _Partition, preparer: Preparer) -> None:
        most_bytes = self._sender.limits.batch_bytes
        batch = partition.queue.next_batch(self._batch_items(partition), most_bytes)
        if not batch:
            return
        now = self._clock()
        if partition.state is _State.PROBE_DUE:
            batch = ()
        elif not (batch := partition.attempt.allowed(batch, preparer.revision, now)):
            self._store_attempt(partition, now)
            return
        self._breaker.sending(now, len(batch))
        send = partial(self._sender.send, preparer, [item.body for item in batch])
        self._start(partition, send, partial(self._after_sending, batch, now))

    def _store_attempt(self, partition: _Partition, now: float) -> None:
        revision, last = partition.revision, partition.attempt
        used_up = len(last.offsets) if last.is_valid(revision, now) else 0
        records = partition.queue.next_records(min(_AHEAD_GROWTH * used_up, _MOST_AHEAD))
        attempt = Attempt(partition.number, time.time(), revision, records, partition.topic_id)
        offsets = frozenset([record.offset for record in records])
        stored = _StoredAttempt(offsets, revision, now + ATTEMPT_SECONDS)
        store = partial(self._callbacks.store_attempt, attempt)
        self._start(partition, store, partial(self._after_storing, stored))

    def _after_storing(
        self, stored: _StoredAttempt, partition: _Partition, error: Optional[Exception]
    ) -> None:
        self.holds.report("attempts", error)
        if error:
            partition.retry.back_off(self._clock())
        else:
            partition.attempt = stored
            # It keeps its turn, or else the attempt could expire before the next one.
            partition.retry.not_before = -math.inf

    def _start(
        self,
        partition: _Partition,
        call: Callable[[], None],
        after: Callable[[_Partition, Optional[Exception]], None],
    ) -> None:
        def done(_: object, error: Optional[Exception]) -> None:
            self.in_flight -= 1
            partition.state = _State.IDLE
            after(partition, error)

        self.in_flight += 1
        partition.state = _State.IN_FLIGHT
        self._workers.start(call, done)

    def _after_sending(
        self,
        batch: Sequence[Item],
        started: float,
        partition: _Partition,
        error: Optional[Exception],
    ) -> None:
        now, retry = self._clock(), partition.retry
        if isinstance(error, Pending):
            retry.not_before = now + _PENDING_SECONDS
            return
        self._callbacks.on_answer(self._note_answer(error, now), now - started)
        if isinstance(error, NotNow):
            partition.last_failure = str(error)
        if batch and isinstance(error, (Refused, ServerError)):
            retry.halve_batch(len(batch))
        if batch and error is None:
            self._blamed_since_delivery = 0
            retry.double_batch()
            self._settle(partition, partition.queue.settle_items(len(batch)), ())
        elif len(batch) == 1 and isinstance(error, Refused):
            self._breaker.refused(now)
            self._reject_first(partition, error)
        elif len(batch) == 1 and isinstance(error, ServerError):
            self._after_server_error(partition, now)
        elif not batch or isinstance(error, NotNow):
            retry.back_off(now)

    def _note_answer(self, error: Optional[Exception], now: float) -> str:
        if error is None:
            self._breaker.accepted(now)
            return "accepted"
        if isinstance(error, NotNow):
            self._breaker.retry_after(now, error.retry_after or 0)
            self._throttle.warning(f"{error}; retrying")
            return "not_now"
        if isinstance(error, SetupProblem):
            self._breaker.misconfigured(now, str(error))
            return "setup_problem"
        return "refused"

    def _after_server_error(self, partition: _Partition, now: float) -> None:
        retry, limits = partition.retry, self._retries
        others_accepted = self._breaker.last_accepted >= retry.last_server_error
        retry.count_server_error(now)
        # A receiver that accepts only empty requests must not cost an event every few minutes.
        seconds = limits.server_error_seconds * 2**self._blamed_since_delivery
        if not retry.has_failed(limits.server_errors, seconds):
            retry.back_off(now)
        elif others_accepted:
            self._blamed_since_delivery += 1
            reason = "Convalesce kept answering 500 to this event while it accepted other requests"
            self._reject_first(partition, ServerError(reason))
        else:
            partition.state = _State.PROBE_DUE

    def _reject_first(self, partition: _Partition, error: Exception) -> None:
        partition.queue.reject_first(error)
        partition.retry.reset()

    def _after_rejecting(
        self, rejections: list[Rejection], partition: _Partition, error: Optional[Exception]
    ) -> None:
        if error:
            self._hold(partition, error)
        else:
            partition.queue.settle_rejections()
            self.holds.report(partition.number, None)
            self._settle(partition, (), rejections)

    def _hold(self, partition: _Partition, problem: Exception) -> None:
        partition.retry.back_off(self._clock())
        if self._partitions.get(partition.number) is partition:
            self.holds.report(partition.number, problem)

    def _settle(
        self, partition: _Partition, delivered: Sequence[Item], rejected: Sequence[Rejection]
    ) -> None:
        partition.retry.reset()
        partition.last_failure = None
        self._report(partition, delivered, rejected, ())

    def _report(
        self,
        partition: _Partition,
        delivered: Sequence[Item],
        rejected: Sequence[Rejection],
        purged: Sequence[Record],
    ) -> None:
        if not partition.queue:
            partition.last_failure = None
        number, revision, topic_id = partition.number, partition.revision, partition.topic_id
        self._callbacks.on_settled(
            Settlement(number, time.time(), revision, delivered, rejected, topic_id, purged)
        )
