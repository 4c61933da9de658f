"""Runs the calls that wait on the network, and hands each outcome back to the loop's thread."""

import threading
from functools import partial
from queue import Empty, Queue
from typing import Any, Callable, Optional

from convalesce_events.errors import SetupProblem, Unreadable
from convalesce_relay.errors import NotNow, Pending, Refused

Done = Callable[[Any, Optional[Exception]], None]
"""Takes a call's result and None, or None and its failure."""


class Workers:
    """A pool of threads. Unlike in a `ThreadPoolExecutor`, a stuck one cannot delay the exit."""

    def __init__(self) -> None:
        self._running = self._threads = 0
        # Not SimpleQueue: its `get` can wait for ever once a timeout has run out mid-call.
        self._waiting: Queue[tuple[Callable[[], object], Done]] = Queue()
        self._finished: Queue[Callable[[], None]] = Queue()

    def start(self, call: Callable[[], object], done: Done) -> None:
        self._running += 1
        if self._threads < self._running:
            self._threads += 1
            threading.Thread(target=self._work, daemon=True).start()
        self._waiting.put((call, done))

    def collect(self, wait: float) -> None:
        """Calls `done` for each call that has ended, waiting that long for the first."""
        while True:
            try:
                report = self._finished.get(timeout=wait)
            except Empty:
                return
            wait = 0
            self._running -= 1
            report()

    def _work(self) -> None:
        while True:
            self._finished.put(attempt(*self._waiting.get()))


def attempt(call: Callable[[], object], done: Done) -> Callable[[], None]:
    """Makes the call, and gives a function that passes its outcome to `done`.

    After an unexpected exception, that function raises it instead, which ends the loop.
    """
    try:
        return partial(done, call(), None)
    except (NotNow, Pending, Refused, SetupProblem, Unreadable) as error:
        # Its frames would keep the request's body alive.
        error.__context__ = error.__cause__ = None
        return partial(done, None, error.with_traceback(None))
    except Exception as error:
        return partial(_raise, error)


def _raise(error: Exception) -> None:
    raise error
