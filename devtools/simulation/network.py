"""Carries a process's requests, slowly or not at all, and is where a fault can strike mid-step."""

from typing import Any, Callable, NamedTuple, Optional

from devtools.simulation.scheduler import Process, Scheduler


class Trap(NamedTuple):
    """A fault that waits for a process to take a certain kind of step."""

    prefix: str
    """How the step's name starts, such as `write` or `post`. An empty one matches any."""
    steps_to_pass: int
    spring: Callable[[str], None]


class Link:
    """One process's connection to Kafka."""

    def __init__(self, scheduler: Scheduler, process: Process) -> None:
        self.process = process
        self.latency = 0.002
        """The longest that a message takes, each way."""
        self.fetch_delay = 0.0
        """How much longer records take than other answers."""
        self.down_until = 0.0
        self.trap: Optional[Trap] = None
        self.requests = 0
        self.records_read: set[Any] = set()
        self.last_reads: dict[tuple[str, int], float] = {}
        """When each partition last gave it records, if it has not written or deleted since."""
        self._scheduler = scheduler

    @property
    def is_up(self) -> bool:
        return self.down_until <= self._scheduler.now

    def delay(self) -> float:
        """Gives how long a message that is sent now takes, with the wait for a broken link."""
        outage = max(0, self.down_until - self._scheduler.now)
        return outage + self.latency * (0.5 + self._scheduler.random.random() / 2)

    def step(self, name: str) -> None:
        """Marks a point at which the process may be killed or frozen."""
        trap = self.trap
        if trap and name.startswith(trap.prefix):
            if trap.steps_to_pass:
                self.trap = trap._replace(steps_to_pass=trap.steps_to_pass - 1)
            else:
                self.trap = None
                trap.spring(name)

    def request(
        self,
        name: str,
        serve: Callable[[], Any],
        answered: Callable[[Any], None],
        timed_out: Callable[[], None],
        timeout: float,
    ) -> None:
        """Has Kafka `serve` a request. One that times out may still have been served."""
        scheduler, deadline = self._scheduler, self._scheduler.now + timeout

        def travel(arrive: Callable[[], None], process: Optional[Process]) -> None:
            delay = self.delay()
            if scheduler.now + delay <= deadline:
                scheduler.after(delay, arrive, process)
            else:
                scheduler.after(max(0, deadline - scheduler.now), timed_out, self.process)

        def reach_kafka() -> None:
            answer = serve()
            self.step(f"{name}, once Kafka has it")
            travel(lambda: answered(answer), self.process)

        self.requests += 1
        self.step(name)
        if self.process.frozen or not self.process.alive:
            scheduler.after(0, lambda: travel(reach_kafka, None), self.process)
        else:
            travel(reach_kafka, None)
