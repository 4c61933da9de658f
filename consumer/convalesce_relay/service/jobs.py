"""Repeats the calls that wait for Kafka, off the loop's thread."""

import math
from functools import partial
from typing import Callable, Generic, Optional, Protocol, TypeVar

from convalesce_relay.delivery.problems import Holds
from convalesce_relay.delivery.workers import Workers

Clock = Callable[[], float]
"""Gives seconds on a monotonic clock."""

Plan = TypeVar("Plan")
Result = TypeVar("Result")

_RETRY_SECONDS = 1


class Job(Protocol[Plan, Result]):
    """Work that is planned on the loop's thread, done on a worker, and taken in by the loop."""

    def interval(self) -> float:
        """Gives how long after the start of the last run the next is due, as things stand."""

    def plan(self) -> Plan:
        """Copies all that `run` needs of the loop's state."""

    def run(self, plan: Plan) -> Result:
        """Waits for Kafka, and may raise `SetupProblem`. It must not touch the loop's state."""

    def take(self, plan: Plan, result: Result) -> None:
        """Applies the result of a run that succeeded."""


class JobRunner(Generic[Plan, Result]):
    """Runs a job whenever it is due, never twice at once. A failed run is reported as a hold."""

    def __init__(
        self, job: Job[Plan, Result], workers: Workers, holds: Holds, clock: Clock
    ) -> None:
        self.running = False
        self._job = job
        self._workers = workers
        self._holds = holds
        self._clock = clock
        self._started = -math.inf

    @property
    def failing(self) -> bool:
        return self in self._holds

    def run_soon(self) -> None:
        self._started = -math.inf

    def turn(self) -> None:
        if self.running:
            return
        interval = _RETRY_SECONDS if self.failing else self._job.interval()
        if self._clock() - self._started >= interval:
            self.running, self._started, plan = True, self._clock(), self._job.plan()
            self._workers.start(partial(self._job.run, plan), partial(self._finish, plan))

    def _finish(self, plan: Plan, result: Result, error: Optional[Exception]) -> None:
        self.running = False
        self._holds.report(self, error)
        if error is None:
            self._job.take(plan, result)


class RepeatedCall:
    """A job that is one call at a fixed interval, and has no result."""

    def __init__(self, call: Callable[[], None], interval: float) -> None:
        self._call = call
        self._interval = interval

    def interval(self) -> float:
        return self._interval

    def plan(self) -> None:
        pass

    def run(self, plan: None) -> None:
        self._call()

    def take(self, plan: None, result: None) -> None:
        pass
