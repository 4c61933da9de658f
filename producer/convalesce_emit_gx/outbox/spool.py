"""Moves results into the outbox, and from there to Kafka.

`OutboxSender` publishes entries, and removes each once it is acknowledged. `Spool` is a host's
side of it: it adds results, and decides when to drain them.
"""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Optional

from convalesce_emit_gx.errors import Lost, Unavailable, logger
from convalesce_emit_gx.outbox.entry import (
    ADOPT_ADVICE,
    CorruptEntry,
    OutboxEntry,
    names_of_cluster,
    read_entry,
    target_for,
)
from convalesce_emit_gx.outbox.store import Outbox, OutboxFull
from convalesce_emit_gx.publisher import Delivery, Publisher, Record, Status
from convalesce_emit_gx.waiting import Deadline, interrupted
from convalesce_events.config.environment import Variables

# The outbox is drained in turns of this length, and a checkpoint takes at most one.
_TURN_SECONDS = 0.25
_BETWEEN_TURNS_SECONDS = 0.05
_TURN_BATCH_ENTRIES = 25
_BATCH_BYTES = 500_000
_LISTED_AT_ONCE = 2_000
# How long a queue is left alone after a batch that got no answer, and after one that was refused.
_RETRY_UNANSWERED_SECONDS = 2
_RETRY_REFUSED_SECONDS = 60
_SHORTEST_LAST_TRY_SECONDS = 0.3

_Entries = dict[Path, OutboxEntry]


class OutboxSender:
    """Publishes the entries that were written for `cluster`, or with `adopt` all of them.

    Adopted entries go to the publisher's own topic.
    """

    def __init__(
        self, outbox: Outbox, publisher: Publisher, cluster: tuple[str, ...], adopt: bool = False
    ) -> None:
        self._cluster = cluster
        self._adopt = adopt
        self._outbox = outbox
        self._publisher = publisher
        self._in_flight: dict[Path, Delivery] = {}
        # When each queue may be tried, in monotonic time. Never, if it is another cluster's.
        self._due: dict[Path, float] = {}
        self._last_warning = ""
        self.published = 0

    def next_due(self) -> float:
        """Gives the monotonic time at which there is next something to send. Infinite if never."""
        queues = (queue for queue in self._outbox.queues() if self._outbox.count([queue], 1))
        return min(map(self._due_at, queues), default=math.inf)

    def retry_now(self) -> None:
        """Makes every queue that has failed due again."""
        self._due = {queue: due for queue, due in self._due.copy().items() if due == math.inf}

    def take_turn(self, end: float) -> None:
        """Sends what it can until `end`. The next turn settles what is then still in flight."""
        start = time.monotonic()
        if self.next_due() > start:
            return
        with self._outbox.draining(wait=0) as ours:
            if not ours:
                return
            # The rest is kept for removing the files of the last batch.
            end -= 0.15 * (end - start)
            self._settle_or_defer(end)
            own = self._publisher.topic + "@"
            for queue in sorted(self._outbox.queues(), key=lambda q: not q.name.startswith(own)):
                if not self._in_flight and self._due_at(queue) <= time.monotonic() < end:
                    self._drain_queue(queue, end)

    def batches(self, paths: Iterable[Path], entries: int) -> Iterator[_Entries]:
        """Reads entries in batches of at most the given number, and sets corrupt ones aside."""
        batch: _Entries = {}
        size = 0
        for path in paths:
            try:
                entry = read_entry(path.read_bytes())
            except FileNotFoundError:
                continue
            except CorruptEntry:
                self._set_aside(path, "it is damaged, or from a later release")
                continue
            if self._adopt or entry.target.is_on(self._cluster):
                batch[path] = entry
                size += entry.record.size
            if len(batch) >= entries or size >= _BATCH_BYTES:
                yield batch
                batch, size = {}, 0
        if batch:
            yield batch

    def send(self, batch: _Entries) -> None:
        """Starts to publish a batch, which `settle` then waits for."""
        by_topic: dict[str, list[Path]] = {}
        for path, entry in batch.items():
            by_topic.setdefault("" if self._adopt else entry.target.topic, []).append(path)
        self._in_flight = {}
        for topic, paths in by_topic.items():
            deliveries = self._publisher.send([batch[path].record for path in paths], topic)
            self._in_flight.update(zip(paths, deliveries))

    def settle(self, end: float) -> Optional[Delivery]:
        """Waits until `end` for the batch in flight. Gives a delivery that failed or is pending."""
        self._publisher.wait(list(self._in_flight.values()), end)
        settled = {path: sent for path, sent in self._in_flight.items() if sent.settled}
        self._in_flight = {p: sent for p, sent in self._in_flight.items() if p not in settled}
        acknowledged = [path for path, sent in settled.items() if sent.acknowledged]
        self._outbox.remove(acknowledged)
        self.published += len(acknowledged)
        failed = next(iter(self._in_flight.values()), None)
        for path, sent in settled.items():
            if sent.status in (Status.TOO_LARGE, Status.INVALID):
                self._set_aside(path, self._publisher.explain(sent))
            elif not sent.acknowledged:
                failed = sent
        return failed

    def explain(self, failed: Delivery) -> str:
        return f"events for topic {failed.topic} still wait: {self._publisher.explain(failed)}"

    def _due_at(self, queue: Path) -> float:
        due = self._due.get(queue)
        if due is None:
            meant = self._outbox.target_of(queue)
            due = self._due[queue] = 0.0 if meant.is_on(self._cluster) else math.inf
            if due:
                logger.warning(
                    "Convalesce: events for %s wait in %s. %s", meant, queue, ADOPT_ADVICE
                )
        return due

    def _drain_queue(self, queue: Path, end: float) -> None:
        paths = _large_ones_last(self._outbox.entries(queue, _LISTED_AT_ONCE))
        batch_seconds = 0.0
        for batch in self.batches(paths, _TURN_BATCH_ENTRIES):
            sent_at = time.monotonic()
            # A batch that outlasts `end` is repeated if the process then exits.
            if sent_at + batch_seconds >= end:
                return
            self.send(batch)
            if not self._settle_or_defer(end):
                return
            batch_seconds = time.monotonic() - sent_at
        self._outbox.remove_if_empty(queue)

    def _settle_or_defer(self, end: float) -> bool:
        """Tells whether the batch in flight is done with. If it failed, its queue is deferred."""
        queues = {path.parent for path in self._in_flight}
        failed = self.settle(end)
        if failed and not self._in_flight:
            seconds = _RETRY_UNANSWERED_SECONDS if failed.unanswered else _RETRY_REFUSED_SECONDS
            self._due.update(dict.fromkeys(queues, time.monotonic() + seconds))
            fix = "" if failed.topic == self._publisher.topic else f". {ADOPT_ADVICE}"
            if (warning := self.explain(failed) + fix) != self._last_warning:
                self._last_warning = warning
                logger.warning("Convalesce: in %s, %s", self._outbox.folder, warning)
        return failed is None

    def _set_aside(self, path: Path, cause: str) -> None:
        if path.parent != self._outbox.aside and path.exists():
            self._outbox.set_aside(path)
            logger.warning(
                "Convalesce: set %s aside in %s: %s", path.name, self._outbox.aside, cause
            )


class Spool:
    """A host's use of its outbox. Without a publisher it only adds to it.

    Once the host has spooled a result, a background thread drains the outbox as soon as the
    publisher's outage ends. The thread stops when nothing is left for this cluster.
    """

    def __init__(
        self, outbox: Outbox, topic: str, variables: Variables, publisher: Optional[Publisher]
    ) -> None:
        self.outbox = outbox
        self._target = target_for(topic, variables)
        self._publisher = publisher
        self._sender = publisher and OutboxSender(outbox, publisher, names_of_cluster(variables))
        self._pid = os.getpid()
        self._closing = False
        self._thread: Optional[threading.Thread] = None
        self._thread_lock = threading.Lock()
        self._added = False
        # The monotonic time of the first result that we spooled and have not yet drained.
        self._waiting_since: Optional[float] = None

    def add(self, records: Sequence[Record], cause: str) -> None:
        """Stores one result durably, or raises `Lost`. `cause` says why it was not published."""
        folder = self.outbox.folder
        try:
            self.outbox.add(self._target, records)
        except OutboxFull:
            raise Lost(
                f"the outbox {folder} is full: run `convalesce-relay flush`, or raise "
                f"CONVALESCE_SPOOL_MAX_BYTES. It was needed because {cause}"
            ) from None
        except OSError as error:
            failure = self.outbox.describe_failure(error)
            raise Lost(f"{failure}. It was needed because {cause}") from None
        logger.warning(
            "Convalesce: %s. The result waits in %s until this process, a later checkpoint or "
            "`convalesce-relay flush` can publish it; in a container, that folder must be a "
            "mounted volume",
            cause,
            folder,
        )
        if self._sender:
            self._start_draining()

    def drain_briefly(self, deadline: Deadline) -> None:
        """Drains for one short turn, within a checkpoint's deadline. Never raises."""
        with deadline.waiting(at_most=_TURN_SECONDS) as end:
            self._take_turn(end)

    def drain_until(self, end: float) -> bool:
        """Takes turns until `end`, waiting out an outage. Tells whether nothing is left to send."""
        sender = self._sender
        if not sender:
            return False
        while self._in_use() and not interrupted() and (now := time.monotonic()) < end:
            if not self._take_turn(min(end, now + _TURN_SECONDS)):
                return False
            try:
                due = sender.next_due()
            except OSError:
                return False
            if due >= end:
                return due == math.inf
            time.sleep(_BETWEEN_TURNS_SECONDS)
        return False

    def try_once_more(self, seconds: float) -> None:
        """Drains, for at most this long, what an exiting process has spooled.

        A job that ends just after its deadline ran out should not wait for a second one. So
        until Kafka takes something, this waits only as long as the first result has waited.
        """
        publisher, sender, since = self._publisher, self._sender, self._waiting_since
        if not publisher or not sender or since is None:
            return
        start, published = time.monotonic(), sender.published
        publisher.retry_now()
        sender.retry_now()
        self.drain_until(start + min(seconds, max(start - since, _SHORTEST_LAST_TRY_SECONDS)))
        if sender.published > published:
            self.drain_until(start + seconds)

    def close(self, wait: float) -> None:
        """Stops the background thread, and waits at most this many seconds for its last turn."""
        self._closing = True
        if thread := self._thread:
            thread.join(wait)

    def _in_use(self) -> bool:
        # Unlike a thread, a greenlet lives on in a forked child.
        return not self._closing and self._pid == os.getpid()

    def _take_turn(self, end: float) -> bool:
        """Drains until `end`. Gives False, with a warning, if the outbox itself has failed."""
        try:
            if self._publisher and self._sender:
                self._publisher.require_ready(Deadline(end - time.monotonic()))
                self._sender.take_turn(end)
        except Unavailable:
            pass
        except OSError as error:
            logger.warning("Convalesce: %s", self.outbox.describe_failure(error))
            return False
        except Exception as error:  # a checkpoint must not fail for the sake of older results
            logger.warning("Convalesce: the outbox was not drained (%s)", type(error).__name__)
            return False
        return True

    def _start_draining(self) -> None:
        with self._thread_lock:
            self._waiting_since = self._waiting_since or time.monotonic()
            self._added = True
            if self._thread is None:
                thread = threading.Thread(target=self._drain, name="convalesce-outbox", daemon=True)
                with contextlib.suppress(RuntimeError):  # No thread: a later checkpoint drains.
                    thread.start()
                    self._thread = thread

    def _drain(self) -> None:
        """Runs in the background thread, and goes on if a result was added as it finished."""
        drained = False
        while True:
            with self._thread_lock:
                if not self._added:
                    self._thread = None
                    self._waiting_since = None if drained else self._waiting_since
                    return
                self._added = False
            drained = self.drain_until(math.inf)


def _large_ones_last(paths: Iterable[Path]) -> Iterator[Path]:
    """Defers large entries, which on a slow link outlast every turn and would block the rest."""
    large = []
    for path in paths:
        try:
            if path.stat().st_size > _BATCH_BYTES:
                large.append(path)
                continue
        except FileNotFoundError:
            continue
        yield path
    yield from large
