"""Stands in for the parts of the standard library that wait, or that differ from run to run."""

import builtins
import collections
import concurrent.futures
import datetime
import getpass
import hashlib
import logging
import os
import queue
import random
import secrets
import signal
import socket
import sys
import threading
import time
import uuid
from functools import partial
from types import ModuleType, SimpleNamespace

from pydantic_core import core_schema

from devtools.simulation.scheduler import START_OF_TIME, Scheduler, Signal


def altered(module, **replacements):
    """Copies a module, with some of its names replaced."""
    copy = ModuleType(module.__name__)
    vars(copy).update(vars(module), **replacements)
    return copy


class Forwarded:
    """Stands for an object that differs by run or by process, such as `os.environ`."""

    def __init__(self, find):
        self._find = find

    def __getattr__(self, name):
        return getattr(self._find(), name)

    def __getitem__(self, key):
        return self._find()[key]

    def __iter__(self):
        return iter(self._find())


def _process():
    return Scheduler.active.process


def _monotonic():
    return Scheduler.active.monotonic()


def _time():
    return START_OF_TIME + Scheduler.active.now + Scheduler.active.process.clock_error


def _sleep(seconds):
    Scheduler.active.sleep(max(seconds, Scheduler.active.timer_slack))


def _random_bytes(count=32):
    return Scheduler.active.random.randbytes(count)


class _AnyDatetime(type):
    def __instancecheck__(cls, instance):
        return isinstance(instance, datetime.datetime)


class _Datetime(datetime.datetime, metaclass=_AnyDatetime):
    """Makes ordinary datetimes, and reads `now` from the virtual clock."""

    def __new__(cls, *arguments, **options):
        return datetime.datetime(*arguments, **options)  # noqa: DTZ001

    @classmethod
    def now(cls, tz=None):
        return datetime.datetime.fromtimestamp(_time(), tz)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_):
        return core_schema.datetime_schema()


class Lock:
    def __init__(self):
        self._held = False
        self._released = Signal()

    def acquire(self, blocking=True, timeout=-1):
        Scheduler.active.maybe_switch()
        free = self._released.wait_for(lambda: not self._held, timeout if blocking else 0)
        self._held = self._held or free
        return free

    def release(self, *_):
        self._held = False
        self._released.notify()

    def locked(self):
        return self._held

    __enter__, __exit__ = acquire, release


class Condition(Lock):
    def __init__(self):
        super().__init__()
        self._notices = 0
        self._notified = Signal()

    def notify_all(self):
        self._notices += 1
        self._notified.notify()

    def wait(self, timeout=None):
        before = self._notices
        self.release()
        notified = self._notified.wait_for(lambda: self._notices > before, _not_negative(timeout))
        self.acquire()
        return notified

    def wait_for(self, predicate, timeout=None):
        deadline = None if timeout is None else _monotonic() + timeout
        while not (result := predicate()) and (deadline is None or _monotonic() < deadline):
            self.wait(deadline and deadline - _monotonic())
        return result


class Event:
    def __init__(self):
        self._set = False
        self._changed = Signal()

    def is_set(self):
        return self._set

    def set(self):
        self._set = True
        self._changed.notify()

    def clear(self):
        self._set = False

    def wait(self, timeout=None):
        return self._changed.wait_for(self.is_set, _not_negative(timeout))


def _not_negative(timeout):
    return timeout and max(0, timeout)


class Thread:
    def __init__(self, target, name=None, args=(), kwargs=None, daemon=None):
        self._call = partial(target, *args, **kwargs or {})
        self._started = False
        self._ended = Event()

    def start(self):
        self._started = True
        Scheduler.active.spawn(_process(), self._run)

    def is_alive(self):
        return self._started and not self._ended.is_set()

    def join(self, timeout=None):
        self._ended.wait(timeout)

    def _run(self):
        try:
            self._call()
        finally:
            self._ended.set()


class Queue:
    __class_getitem__ = classmethod(lambda cls, _: cls)

    def __init__(self):
        self._items = collections.deque()
        self._filled = Signal()

    def put(self, item):
        self._items.append(item)
        self._filled.notify(1)
        Scheduler.active.maybe_switch()

    def get(self, block=True, timeout=None):
        if not self._filled.wait_for(self.qsize, timeout if block else 0):
            raise queue.Empty
        return self._items.popleft()

    def get_nowait(self):
        return self.get(block=False)

    def qsize(self):
        return len(self._items)

    def empty(self):
        return not self._items


class Future:
    __class_getitem__ = classmethod(lambda cls, _: cls)

    def __init__(self):
        self._outcome = None
        self._ended = Signal()
        self._callbacks = []

    def end(self, result=None, error=None):
        """Sets the outcome, unless it has one."""
        self._outcome = self._outcome or (result, error)
        self._ended.notify()
        while self._callbacks:
            self._callbacks.pop(0)(self)

    def add_done_callback(self, callback):
        self._callbacks.append(callback)
        if self.done():
            self.end()

    def done(self):
        return self._outcome is not None

    def exception(self, timeout=None):
        if not self._ended.wait_for(self.done, timeout):
            raise concurrent.futures.TimeoutError
        return self._outcome[1]

    def result(self, timeout=None):
        if error := self.exception(timeout):
            raise error
        return self._outcome[0]


class ThreadPoolExecutor:
    """Gives each call a thread of its own."""

    def __init__(self, *_, **__):
        self._futures = []

    def submit(self, call, *arguments, **options):
        future = Future()

        def run():
            try:
                future.end(call(*arguments, **options))
            except Exception as error:
                future.end(error=error)

        self._futures.append(future)
        Thread(run).start()
        return future

    def map(self, call, items):
        return (future.result() for future in [self.submit(call, item) for item in items])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for future in self._futures:
            future.exception()


class _Logger(logging.Logger):
    """Writes to the run's history."""

    def setLevel(self, level):  # noqa: N802
        pass

    def _log(self, level, message, arguments, **_):
        text = message % arguments if arguments else message
        Scheduler.active.note(_process().name, f"{logging.getLevelName(level).lower()}: {text}")


def _print(*values, file=None, **options):
    print(*values, file=file or _process().stdout, **options)


def _handle_signal(number, handler):
    _process().signal_handlers[number] = handler


def _seeded(name):
    return lambda *arguments: getattr(Scheduler.active.random, name)(*arguments)


def _not_simulated(*_, **__):
    raise NotImplementedError("the simulation has no stand-in for this: add one to stdlib.py")


BUILTINS = {**vars(builtins), "print": _print}

_futures = altered(concurrent.futures, Future=Future, ThreadPoolExecutor=ThreadPoolExecutor)
MODULES = {
    "concurrent": SimpleNamespace(futures=_futures),
    "concurrent.futures": _futures,
    "datetime": altered(datetime, datetime=_Datetime),
    "getpass": altered(getpass, getuser=lambda: "ops"),
    # Key stretching would take most of a run's time.
    "hashlib": altered(
        hashlib, pbkdf2_hmac=lambda name, key, salt, _: hashlib.pbkdf2_hmac(name, key, salt, 1)
    ),
    "logging": altered(
        logging, getLogger=lambda name="": _Logger(name, logging.INFO), basicConfig=lambda **_: None
    ),
    "os": altered(
        os,
        environ=Forwarded(lambda: _process().environ),
        getpid=lambda: _process().pid,
        urandom=_random_bytes,
    ),
    "queue": altered(queue, Queue=Queue, SimpleQueue=Queue),
    "random": altered(random, **{name: _seeded(name) for name in ("random", "uniform", "choice")}),
    "secrets": altered(
        secrets, token_bytes=_random_bytes, token_hex=lambda count=32: _random_bytes(count).hex()
    ),
    "signal": altered(signal, signal=_handle_signal),
    "socket": altered(socket, gethostname=lambda: _process().name),
    "sys": altered(
        sys,
        stdout=Forwarded(lambda: _process().stdout),
        stderr=Forwarded(lambda: _process().stderr),
    ),
    "threading": altered(
        threading,
        Condition=Condition,
        Event=Event,
        Lock=Lock,
        Thread=Thread,
        **dict.fromkeys(("RLock", "Semaphore", "BoundedSemaphore", "Timer"), _not_simulated),
    ),
    "time": altered(time, monotonic=_monotonic, perf_counter=_monotonic, time=_time, sleep=_sleep),
    "uuid": altered(uuid, uuid4=lambda: uuid.UUID(bytes=_random_bytes(16), version=4)),
}
