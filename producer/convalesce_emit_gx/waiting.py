"""Waits within one deadline, without stalling other greenlets or swallowing a task's time limit.

Celery's and Airflow's time limits raise from a signal handler, in the middle of whatever is
running. There the exception would cost the result, and our own `except` clauses would swallow it.
"""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Iterator
from functools import partial
from types import FrameType
from typing import Any, Callable, Optional, TypeVar

Result = TypeVar("Result")

# A command holds up no checkpoint, so it gives a slow broker at least this long.
COMMAND_SECONDS = 10.0
# Another thread's poll may serve our acknowledgement, and then we notice only after this long.
_STEP_SECONDS = 0.005
_GREENLET_STEP_SECONDS = 0.001
_NAMES = ("ALRM", "VTALRM", "XCPU", "USR1", "USR2", "TERM", "INT", "HUP", "QUIT")
_SIGNALS = [getattr(signal, f"SIG{name}") for name in _NAMES if hasattr(signal, f"SIG{name}")]


class Deadline:
    """The seconds that one result may still spend waiting.

    It runs down only during waits, so a result that is slow to encode still gets its try.
    """

    def __init__(self, seconds: float) -> None:
        self.left = seconds

    @contextlib.contextmanager
    def waiting(self, at_most: float = float("inf")) -> Iterator[float]:
        """Gives the `time.monotonic()` at which this wait must end."""
        start = time.monotonic()
        try:
            yield start + min(self.left, at_most)
        finally:
            self.left = max(0.0, self.left - (time.monotonic() - start))


def wait_until(done_within: Callable[[float], bool], end: float) -> bool:
    """Repeats a call that may block for the given seconds, until it gives True or time is up."""
    cooperative = among_greenlets()
    while True:
        left = 0.0 if interrupted() else max(0.0, end - time.monotonic())
        if done_within(0 if cooperative else min(left, _STEP_SECONDS)):
            return True
        if not left:
            return False
        if cooperative:
            time.sleep(_GREENLET_STEP_SECONDS)


def among_greenlets() -> bool:
    """Tells whether gevent or eventlet has patched this process, so that we must not block."""
    return _thread_pool() is not None


def _thread_pool() -> Optional[Callable[[Callable[[], None]], object]]:
    """Gives the way to run a call on a real thread, if gevent or eventlet has patched ours."""
    gevent, eventlet = sys.modules.get("gevent.monkey"), sys.modules.get("eventlet.patcher")
    if gevent and gevent.is_module_patched("time"):
        return lambda call: sys.modules["gevent"].get_hub().threadpool.apply(call)
    if eventlet and eventlet.is_monkey_patched("time"):
        return lambda call: __import__("eventlet.tpool").tpool.execute(call)
    return None


def run_blocking(call: Callable[..., Result], *arguments: Any) -> Result:
    """Makes a call that blocks in C, on a real thread if it would stall other greenlets."""
    run = _thread_pool()
    if run is None:
        return call(*arguments)
    results: list[Result] = []
    errors: list[Exception] = []

    def attempt() -> None:
        try:
            results.append(call(*arguments))
        except Exception as error:  # the pool would print it
            errors.append(error)

    run(attempt)
    if errors:
        raise errors.pop()
    return results[0]


class _Deferred(threading.local):
    """The exception that a signal handler raised in this thread, until it is raised again."""

    active = False
    error: Optional[BaseException] = None


_deferred = _Deferred()


def interrupted() -> bool:
    """Tells whether an exception has been deferred, so that nothing should be waited for."""
    return _deferred.error is not None


@contextlib.contextmanager
def exceptions_deferred() -> Iterator[None]:
    """Lets signal handlers run on time, and raises their first exception when the block ends."""
    guards = {}
    # Among greenlets a handler interrupts whichever is running, so its exception is not the task's.
    numbers = () if among_greenlets() else _SIGNALS
    _deferred.active = True
    try:
        with contextlib.suppress(ValueError):  # handlers run, and are set, in the main thread only
            for number in numbers:
                handler = signal.getsignal(number)
                # Libraries hook Ctrl-C beneath Python's own handler, and setting it unhooks them.
                if callable(handler) and handler is not signal.default_int_handler:
                    guards[number] = handler, partial(_run_handler, handler)
                    signal.signal(number, guards[number][1])
        yield
    finally:
        _deferred.active = False
        error, _deferred.error = _deferred.error, None
        for number, (handler, guard) in guards.items():
            if signal.getsignal(number) is guard:
                signal.signal(number, handler)
        if error is not None:
            raise error


def _run_handler(handler: Any, number: int, frame: Optional[FrameType]) -> None:
    try:
        handler(number, frame)
    except BaseException as error:
        # A second signal means that its sender will not wait.
        if interrupted() or not _deferred.active:
            raise
        _deferred.error = error


def despite_ctrl_c(work: Callable[[], Result]) -> Result:
    """Does the work, and again if a first Ctrl-C interrupts it. The Ctrl-C is raised later."""
    try:
        return work()
    except KeyboardInterrupt as error:
        if interrupted():
            raise
        _deferred.error = error
    return work()
