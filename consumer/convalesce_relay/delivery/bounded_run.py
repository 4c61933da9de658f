"""Ships a finite run of records, for `replay` and `dlq redrive`."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Optional, Protocol

from convalesce_events.errors import SetupProblem
from convalesce_relay.delivery.interfaces import Attempt, Sender, Settlement
from convalesce_relay.delivery.retry import RetryLimits
from convalesce_relay.delivery.shipper import STALL_SECONDS, Shipper
from convalesce_relay.delivery.workers import Workers
from convalesce_relay.kafka.record import Record, Rejection

# Somebody is waiting, and what is set aside is still stored, so one event gets less time.
_RETRIES = RetryLimits(server_errors=5, server_error_seconds=10)
_BUFFER_BYTES = 16_000_000
_MOST_PER_TURN = 2_000
_SAVE_INTERVAL = 0.25
_FINISH_SECONDS = 10


class BoundedTask(Protocol):
    """The part of a bounded run that differs between `replay` and `dlq redrive`."""

    def records(self) -> Iterator[Record]:
        """Yields the records, in order within each partition. It blocks on Kafka."""

    def wants(self, record: Record) -> bool:
        """Says whether to send a record. The position moves past it either way."""

    def store_attempt(self, attempt: Attempt) -> None:
        """Blocks a worker until the attempt is stored, or raises `SetupProblem`."""

    def reject(self, rejections: list[Rejection]) -> None:
        """Blocks a worker until these records are safe elsewhere, or raises `SetupProblem`."""

    def on_settled(self, settlement: Settlement) -> None:
        """Learns that events need nothing more. It must not block."""

    def save(self, positions: Mapping[int, int]) -> None:
        """Blocks until the progress is stored. All before each partition's position is settled."""


class BoundedRun:
    """Drives a shipper until a task's records are settled. A hold ends it with `SetupProblem`."""

    def __init__(
        self,
        sender: Sender,
        task: BoundedTask,
        starts: Mapping[int, Optional[int]],
        rate: float = math.inf,
        expect_refusals: bool = False,
    ) -> None:
        retries = _RETRIES._replace(refusals_in_a_row=math.inf) if expect_refusals else _RETRIES
        self._task = task
        self._moved = time.monotonic()
        self._workers = Workers()
        self._shipper = Shipper(sender, self, self._workers, retries, rate)
        for partition, start in starts.items():
            self._shipper.open(partition, start)

    def ship(self, stop: threading.Event) -> bool:
        """Blocks until all is settled (True) or `stop` is set (False). Saves often, and last."""
        records = self._task.records()
        shipper, saved = self._shipper, time.monotonic()
        try:
            while not stop.is_set():
                taken = self._fill(records)
                if not taken and not shipper.has_work:
                    return True
                shipper.step()
                self._workers.collect(0 if taken else 0.01)
                self._require_progress()
                if time.monotonic() - saved > _SAVE_INTERVAL:
                    self._save()
                    saved = time.monotonic()
            return False
        finally:
            deadline = time.monotonic() + _FINISH_SECONDS
            while shipper.in_flight and time.monotonic() < deadline:
                self._workers.collect(0.1)
            self._save()

    def store_attempt(self, attempt: Attempt) -> None:
        self._task.store_attempt(attempt)

    def reject(self, rejections: list[Rejection]) -> None:
        self._task.reject(rejections)

    def on_settled(self, settlement: Settlement) -> None:
        self._moved = time.monotonic()
        self._task.on_settled(settlement)

    def on_answer(self, outcome: str, seconds: float) -> None:
        """Does nothing, since a command has no metrics."""

    def _save(self) -> None:
        backlogs = self._shipper.backlogs()
        self._task.save({partition: each.position or 0 for partition, each in backlogs.items()})

    def _require_progress(self) -> None:
        if problems := self._shipper.holds.problems:
            raise SetupProblem(problems[0])
        if time.monotonic() - self._moved > STALL_SECONDS:
            raise SetupProblem(
                f"no progress for {STALL_SECONDS} s: run the same command again to go on"
            )

    def _fill(self, records: Iterator[Record]) -> bool:
        room = _BUFFER_BYTES - sum(each.bytes for each in self._shipper.backlogs().values())
        taken: dict[int, list[Record]] = {}
        for record in islice(records, _MOST_PER_TURN if room > 0 else 0):
            taken.setdefault(record.partition, []).append(record)
            room -= len(record.value or b"")
            if room <= 0:
                break
        for partition, added in taken.items():
            wanted = [record for record in added if self._task.wants(record)]
            self._shipper.add(partition, wanted, added[-1].offset + 1)
            self._moved = time.monotonic()
        return bool(taken)
