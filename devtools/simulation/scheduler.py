"""Runs the threads of simulated processes one at a time, on a virtual clock.

Each thread is a greenlet that runs until it waits. The seed decides which one runs next, so the
same seed always gives the same run. Time passes only while every thread waits.
"""

import heapq
import io
import itertools
import math
import random
import traceback
from collections.abc import Mapping
from typing import Any, Callable, ClassVar, Optional

from greenlet import GreenletExit, getcurrent, greenlet

START_OF_TIME = 1_900_000_000
"""The Unix time at which every run begins."""

_LONGEST_WAKE_UP = 0.0005
_SWITCH_CHANCE = 0.05
# A thread that asks this often without waiting is spinning, and the clock must move on for it.
_LONGEST_SPIN = 200


class Process:
    """One run of a program: its variables, its output, and whether it gets to run."""

    def __init__(self, name: str, number: int, environ: Mapping[str, str]) -> None:
        self.name = name
        self.pid = 1_000 + number
        self.environ = dict(environ)
        self.stdout, self.stderr = io.StringIO(), io.StringIO()
        self.signal_handlers: dict[int, Any] = {}
        self.clock_error = 0.0
        self.started_at = Scheduler.active.now
        self.ended_at = math.inf
        self.frozen = False
        self.exit_code: Optional[int] = None
        self.service: Any = None
        """A relay's service, once it has been built."""
        self.deferred: list[Callable[[], object]] = []
        """What came due while it was frozen."""

    @property
    def alive(self) -> bool:
        return self.ended_at == math.inf


class Scheduler:
    """The clock, the timers and the threads of one run.

    The code that makes it counts as a process too. Whenever that code waits, the others run.
    """

    active: ClassVar["Scheduler"]
    """The scheduler that the product's stand-in libraries use."""

    def __init__(self, seed: int = 0, timer_slack: float = 0) -> None:
        Scheduler.active = self
        self.random = random.Random(seed)
        self.now = 0.0
        self.timer_slack = timer_slack
        """No timeout runs out sooner. A busy machine wakes threads late too, and it saves CPU."""
        self.history: list[str] = []
        self.crashes: list[str] = []
        self.process = self._driver = Process("operator", 0, {})
        self._hub = getcurrent()
        self._timers: list[tuple[float, int, Optional[Process], Callable[[], object]]] = []
        self._order = itertools.count()
        self._threads: list[tuple[Process, greenlet]] = []
        self._spins = 0
        self._closed = False

    def monotonic(self) -> float:
        """Reads the current process's monotonic clock, which has an origin of its own."""
        return self.now + self.process.pid

    def note(self, who: str, what: str) -> None:
        if not self._closed:
            self.history.append(f"{self.now:8.3f}  {who:<12} {what}")

    def after(
        self, seconds: float, call: Callable[[], object], process: Optional[Process] = None
    ) -> None:
        """Makes a call that never waits. A process's timers freeze and die with it."""
        heapq.heappush(self._timers, (self.now + seconds, next(self._order), process, call))

    def soon(self, call: Callable[[], object], process: Process) -> None:
        self.after(self.random.random() * _LONGEST_WAKE_UP, call, process)

    def spawn(self, process: Process, call: Callable[[], object]) -> None:
        def run() -> None:
            try:
                call()
            except Exception:
                if not self._closed:
                    self.crashes.append(f"{process.name} crashed: {traceback.format_exc(-6)}")

        thread = greenlet(run, self._hub)
        self._threads.append((process, thread))
        self.soon(thread.switch, process)

    def call_in(self, process: Process, call: Callable[[], Any]) -> Any:
        """Makes a call that never waits, with a process's clock and variables."""
        before, self.process = self.process, process
        try:
            return call()
        finally:
            self.process = before

    def thaw(self, process: Process) -> None:
        process.frozen = False
        while process.deferred:
            self.soon(process.deferred.pop(), process)

    def sleep(self, seconds: float) -> None:
        """Waits exactly this long."""
        self.suspend([], seconds)

    def maybe_switch(self) -> None:
        """Lets other threads run, now and then, as the operating system may at any time."""
        if self.random.random() < _SWITCH_CHANCE and getcurrent() is not self._hub:
            self.sleep(self.random.random() * _LONGEST_WAKE_UP)

    def count_spin(self) -> None:
        self._spins += 1
        if self._spins > _LONGEST_SPIN:
            self.sleep(max(0.01, self.timer_slack))

    def suspend(self, waiting: list[Any], seconds: Optional[float]) -> None:
        """Stops this thread until its waiter in `waiting` is called, or the time is up."""
        if self._closed:
            raise GreenletExit
        thread, resumed = getcurrent(), False

        def resume() -> None:
            nonlocal resumed
            if not resumed:
                resumed = True
                if thread is not self._hub:
                    thread.switch()

        waiter = resume, self.process
        waiting.append(waiter)
        if seconds is not None:
            self.after(seconds, *waiter)
        self._spins = 0
        if thread is self._hub:
            while not resumed:
                self._run_next_timer()
            self.process = self._driver
        else:
            self._hub.switch()
        if waiter in waiting:
            waiting.remove(waiter)

    def close(self) -> None:
        """Unwinds every thread, to free its memory. Nothing that happens meanwhile counts."""
        self._closed = True
        for process, thread in self._threads:
            self.process = process
            if thread:
                thread.throw()
        self._threads.clear()
        self._timers.clear()

    def _run_next_timer(self) -> None:
        self.now, _, process, call = heapq.heappop(self._timers)
        if process is None:
            call()
        elif process.frozen:
            process.deferred.append(call)
        elif process.alive:
            self.process = process
            call()


class Signal:
    """Something that threads wait on, until what they wait for has come true."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Callable[[], None], Process]] = []

    def notify(self, count: Optional[int] = None) -> None:
        """Wakes the threads that have waited longest, or all."""
        for waiter in self._waiting[:count]:
            Scheduler.active.soon(*waiter)
        del self._waiting[:count]

    def wait_for(self, ready: Callable[[], object], timeout: Optional[float] = None) -> bool:
        """Says whether `ready` came true in time. None and negative timeouts never run out."""
        if ready():
            return True
        scheduler = Scheduler.active
        if timeout == 0:
            scheduler.count_spin()
            return bool(ready())
        endless = timeout is None or timeout < 0
        deadline = None if endless else scheduler.now + max(timeout, scheduler.timer_slack)
        while deadline is None or scheduler.now < deadline:
            # The microsecond keeps rounding from waking the thread just before its deadline.
            scheduler.suspend(self._waiting, deadline and deadline - scheduler.now + 1e-6)
            if ready():
                return True
        return False
