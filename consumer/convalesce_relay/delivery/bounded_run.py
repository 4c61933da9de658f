"""Ships a finite run of records, for `replay` and `dlq redrive`."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Callable, Optional

from convalesce_events.errors import SetupProblem
from convalesce_relay.delivery.interfaces import Sender, Settlement
from convalesce_relay.delivery.retry import RetryLimits
from convalesce_relay.delivery.shipper import STALL_SECONDS, Callbacks, Shipper
from convalesce_relay.delivery.workers import Workers
from convalesce_relay.kafka.record import Record, Rejection

# Somebody is waiting, and what is set aside is still stored, so one event gets less time.
_RETRIES = RetryLimits(server_errors=5, server_error_seconds=10)
_BUFFER_BYTES = 16_000_000
_MOST_PER_TURN = 2_000
_SAVE_INTERVAL = 0.25
_FINISH_SECONDS = 10


class BoundedRun:
    """Drives a shipper until some records are settled. A hold ends it with `SetupProblem`."""

    def __init__(
        self,
        sender: Sender,
        starts: Mapping[int, Optional[int]],
        reject: Callable[[list[Rejection]], None],
        settled: Callable[[Settlement], None],
        skip: Callable[[Record], bool] = lambda _: False,
        rate: float = math.inf,
        expect_refusals: bool = False,
    ) -> None:
        def note(settlement: Settlement) -> None:
            self._moved = time.monotonic()
            settled(settlement)

        retries = _RETRIES._replace(refusals_in_a_row=math.inf) if expect_refusals else _RETRIES
        self._moved = time.monotonic()
        self._skip = skip
        self._workers = Workers()
        self._shipper = Shipper(sender, Callbacks(reject, note), self._workers, retries, rate)
        for partition, start in starts.items():
            self._shipper.open(partition, start)

    def positions(self) -> dict[int, int]:
        """Gives, for each partition, the offset before which all is settled."""
        return {part: each.position or 0 for part, each in self._shipper.backlogs().items()}

    def ship(
        self, records: Iterator[Record], save: Callable[[], None], stop: threading.Event
    ) -> bool:
        """Gives True when all are settled, False when stopped. Saves often, and last of all."""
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
                    save()
                    saved = time.monotonic()
            return False
        finally:
            deadline = time.monotonic() + _FINISH_SECONDS
            while shipper.in_flight and time.monotonic() < deadline:
                self._workers.collect(0.1)
            save()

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
            wanted = [record for record in added if not self._skip(record)]
            self._shipper.add(partition, wanted, added[-1].offset + 1)
            self._moved = time.monotonic()
        return bool(taken)
