"""Stores events that wait for Kafka: one file each, in a folder for each target.

A file is written in `incoming`, synced, and then renamed, so a waiting file is always whole.
`usage` keeps a running total of bytes, so that no event pays for counting the others.
"""

import contextlib
import errno
import itertools
import os
import sys
import threading
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Optional

from convalesce_emit_gx.outbox.entry import (
    CorruptEntry,
    OutboxEntry,
    Target,
    read_entry,
    write_entry,
)
from convalesce_emit_gx.publisher import Record

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        # Not flock, which a forked child would go on holding.
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


_QUEUE_SUFFIX = ".waiting"
_ENTRY_SUFFIX = ".event"
# The lock's holder may be frozen. An inexact total is better than a lost or late event.
_USAGE_LOCK_SECONDS = 0.1
_RECOUNT_SECONDS = 0.15
# A full outbox is counted again after this many times as long as its last count took.
_RECOUNT_SPACING = 100
_ABANDONED_SECONDS = 3_600
# Up to the first, the entries are counted for every event. Past the second, counting stops.
_SHALLOW_ENTRIES = 200
_DEEPEST_ENTRIES = 100_000
# With what follows it, a longer one would not fit a file name.
_TOPIC_CHARACTERS = 200

# The system's lock belongs to the whole process, so threads take turns here first.
_thread_locks: dict[tuple[int, Path], threading.Lock] = {}


class OutboxFull(Exception):
    """The result would take the outbox past its size limit."""


class Outbox:
    """The outbox's folder, which any number of one user's processes may share.

    A *queue* is the folder of one target's waiting entries.
    """

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.folder = folder
        self.max_bytes = max_bytes
        self.aside = folder / "set-aside"
        self._incoming = folder / "incoming"
        self._usage = folder / "usage"
        self._drain_lock = folder / "drain.lock"
        self._depth = 0
        self._depth_expires = 0.0

    def add(self, target: Target, records: Sequence[Record]) -> None:
        """Stores all of one result's records durably, or raises `OutboxFull` or `OSError`."""
        entries = [write_entry(OutboxEntry(target, *record)) for record in records]
        size = sum(map(len, entries))
        stem = f"{time.time_ns():020d}-{os.urandom(6).hex()}"
        paths = [self._incoming / f"{stem}-{n:06d}{_ENTRY_SUFFIX}" for n in range(len(entries))]
        self._prepare()
        self._reserve(size)
        try:
            for path, entry in zip(paths, entries):
                _write_durably(path, entry)
            queue = self.queue_of(target)
            for path in paths:
                _move(path, queue)
            _sync_folder(queue)
        except OSError:
            with contextlib.suppress(OSError):
                for path in paths:
                    path.unlink(missing_ok=True)
                self._release(size)
            raise

    def queue_of(self, target: Target) -> Path:
        mark = zlib.crc32(ascii(tuple(target)).encode())
        return self.folder / f"{target.topic[:_TOPIC_CHARACTERS]}@{mark:08x}{_QUEUE_SUFFIX}"

    def target_of(self, queue: Path) -> Target:
        """Reads a queue's target from any of its entries, since they all share it."""
        for file in _scan(queue, _ENTRY_SUFFIX):
            with contextlib.suppress(FileNotFoundError, CorruptEntry):
                return read_entry(Path(file).read_bytes()).target
        return Target("")

    def queues(self) -> list[Path]:
        return sorted(self.folder / entry.name for entry in _scan(self.folder, _QUEUE_SUFFIX))

    def entries(self, queue: Path, at_most: Optional[int] = None) -> Iterator[Path]:
        """Lists entries oldest first, among the first `at_most` that the file system lists."""
        names = (entry.name for entry in _scan(queue, _ENTRY_SUFFIX))
        return (queue / name for name in sorted(itertools.islice(names, at_most)))

    def all_entries(self) -> list[Path]:
        """Lists every entry, oldest first, also those that are set aside or still being written."""
        folders = (self._incoming, *self.queues(), self.aside)
        paths = (path for folder in folders for path in self.entries(folder))
        return sorted(paths, key=lambda path: path.name)

    def count(self, queues: Iterable[Path], at_most: Optional[int] = None) -> int:
        files = (file for queue in queues for file in _scan(queue, _ENTRY_SUFFIX))
        return sum(1 for _ in itertools.islice(files, at_most))

    def depth(self) -> Optional[int]:
        """Counts the waiting events, a long backlog only now and then. None if it cannot."""
        start = time.monotonic()
        if self._depth <= _SHALLOW_ENTRIES or start >= self._depth_expires:
            try:
                self._depth = self.count(self.queues(), _DEEPEST_ENTRIES)
            except OSError:
                return None
            self._depth_expires = start + _RECOUNT_SPACING * (time.monotonic() - start)
        return self._depth

    def draining(self, wait: float) -> "contextlib.AbstractContextManager[bool]":
        """Takes the lock that lets one sender drain at a time. Gives False if it is taken."""
        return locked(self._drain_lock, wait)

    def remove(self, paths: Iterable[Path]) -> None:
        freed = 0
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                size = path.stat().st_size
                path.unlink()
                freed += size
        if freed:
            self._release(freed)

    def remove_if_empty(self, queue: Path) -> None:
        """Removes an empty queue, since a folder that once had many files stays slow to list."""
        if queue != self.aside:
            with contextlib.suppress(OSError):
                queue.rmdir()

    def set_aside(self, path: Path) -> None:
        _move(path, self.aside)

    def set_aside_abandoned(self) -> None:
        """Sets aside what a process was writing when it was killed."""
        for path in self.entries(self._incoming):
            with contextlib.suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    self.set_aside(path)

    def stored_bytes(self) -> int:
        return sum(self._sizes())

    def correct_usage(self) -> None:
        """Replaces the running total of bytes by an exact count."""
        with self._usage_lock():
            self._write_usage(self.stored_bytes(), 0.0)

    def try_writing(self) -> None:
        """Raises `OSError` unless an entry could be stored now."""
        self._prepare()
        trial = self._incoming / f"trial-{os.urandom(6).hex()}"
        try:
            _write_durably(trial, b"trial")
        finally:
            trial.unlink(missing_ok=True)

    def describe_failure(self, error: OSError) -> str:
        return (
            f"the outbox {self.folder} cannot be used ({error.strerror}): "
            "set CONVALESCE_SPOOL_DIR to a folder that this user can write, on a disk with room"
        )

    def _prepare(self) -> None:
        if not self._incoming.is_dir():
            self.folder.parent.parent.mkdir(parents=True, exist_ok=True)
            for folder in (self.folder.parent, self.folder, self.aside, self._incoming):
                _make_folder(folder)
            # Made now, so that it is the host's own even if root is the first to flush.
            self._drain_lock.touch(0o600)

    def _reserve(self, size: int) -> None:
        with self._usage_lock():
            used, recount_at = self._read_usage()
            # A crash, or files removed by hand, leave the total too high.
            if used is None or (used + size > self.max_bytes and time.time() >= recount_at):
                used, recount_at = self._recount(used)
            fits = used + size <= self.max_bytes
            self._write_usage(used + size if fits else used, recount_at)
        if not fits:
            raise OutboxFull

    def _release(self, size: int) -> None:
        with self._usage_lock():
            used, recount_at = self._read_usage()
            if used is not None:
                self._write_usage(max(0, used - size), recount_at)

    def _recount(self, recorded: Optional[int]) -> tuple[int, float]:
        start, used = time.monotonic(), 0
        for size in self._sizes():
            used += size
            if time.monotonic() - start > _RECOUNT_SECONDS:
                used = max(used, recorded or 0)
                break
        return used, time.time() + _RECOUNT_SPACING * (time.monotonic() - start)

    def _sizes(self) -> Iterator[int]:
        for folder in (self._incoming, *self.queues(), self.aside):
            for entry in _scan(folder, _ENTRY_SUFFIX):
                with contextlib.suppress(FileNotFoundError):
                    yield entry.stat().st_size

    def _usage_lock(self) -> "contextlib.AbstractContextManager[bool]":
        return locked(self.folder / "usage.lock", _USAGE_LOCK_SECONDS)

    def _read_usage(self) -> tuple[Optional[int], float]:
        try:
            used, recount_at = self._usage.read_bytes().split()
            return int(used), float(recount_at)
        except (FileNotFoundError, ValueError):
            return None, 0.0

    def _write_usage(self, used: int, recount_at: float) -> None:
        # In place and of one length, so that a reader without the lock never finds it empty.
        with os.fdopen(os.open(self._usage, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(b"%020d %020.3f\n" % (used, recount_at))


@contextlib.contextmanager
def locked(path: Path, wait: float) -> Iterator[bool]:
    """Locks out other processes and threads. Gives False if the lock stayed taken for `wait` s.

    The lock dies with its holder, and no child process inherits it.
    """
    end = time.monotonic() + wait
    thread_lock = _thread_locks.setdefault((os.getpid(), path), threading.Lock())
    if not thread_lock.acquire(timeout=wait):
        yield False
        return
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            while not (held := _try_lock(descriptor)) and time.monotonic() < end:
                time.sleep(0.001)
            yield held
        finally:
            os.close(descriptor)
    finally:
        thread_lock.release()


def _try_lock(descriptor: int) -> bool:
    try:
        _lock(descriptor)
    except OSError as error:
        # Some mounted volumes have no locks. There, the worst outcome is a repeated event.
        return error.errno not in (errno.EACCES, errno.EAGAIN)
    return True


def _scan(folder: Path, suffix: str) -> Iterator["os.DirEntry[str]"]:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        yield from (entry for entry in entries if entry.name.endswith(suffix))


def _write_durably(path: Path, content: bytes) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        _sync(file.fileno())


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some mounted volumes, such as SMB shares and buckets, have no such call.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise


def _move(path: Path, folder: Path) -> None:
    # A drainer removes a queue's folder whenever it finds it empty.
    while True:
        try:
            path.replace(folder / path.name)
            return
        except FileNotFoundError:
            if not path.exists():
                raise
            _make_folder(folder)


def _make_folder(folder: Path) -> None:
    with contextlib.suppress(FileExistsError):
        folder.mkdir(0o700)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    if sys.platform == "win32":
        return
    # It may have been drained and removed already, or be a parent that we cannot list.
    with contextlib.suppress(FileNotFoundError, PermissionError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)
