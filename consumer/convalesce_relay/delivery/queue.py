"""Keeps one partition's records between reading and settling."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import accumulate, islice
from typing import Callable, NamedTuple, Optional

from convalesce_events.errors import Unreadable
from convalesce_relay.delivery.interfaces import Item, Preparer
from convalesce_relay.kafka.record import Record, Rejection

_RECORD_OVERHEAD_BYTES = 400
# Past this a request gains nothing from growing.
_FULL_ENOUGH_BYTES = 1_000_000
_MOST_REJECTIONS = 100


class Backlog(NamedTuple):
    """What waits in one partition's queue."""

    position: Optional[int]
    """The offset before which all is settled, or None until the first has been seen."""
    bytes: int
    oldest: Optional[Record]


class PartitionQueue:
    """One partition's unsettled records. Each waits, is prepared or rejected, and then settles."""

    def __init__(self, start: Optional[int]) -> None:
        self._waiting: deque[Record] = deque()
        self._prepared: list[Item] = []
        self._rejected: list[Rejection] = []
        self._purged: list[Record] = []
        self._preparer: Optional[Preparer] = None
        self._read_up_to = start
        self._bytes = 0
        self._prepared_bytes = 0

    def __bool__(self) -> bool:
        return bool(self._waiting or self._prepared or self._rejected)

    @property
    def backlog(self) -> Backlog:
        # What is prepared comes before what waits.
        oldest = self._prepared[0].record if self._prepared else next(iter(self._waiting), None)
        if self._rejected and (oldest is None or self._rejected[0].record.offset < oldest.offset):
            oldest = self._rejected[0].record
        return Backlog(oldest.offset if oldest else self._read_up_to, self._bytes, oldest)

    @property
    def prepared(self) -> Sequence[Item]:
        return self._prepared

    @property
    def prepared_bytes(self) -> int:
        return self._prepared_bytes

    @property
    def due_rejections(self) -> list[Rejection]:
        """Gives the rejections once nothing before them is left to send."""
        due = self._rejected and self.backlog.oldest is self._rejected[0].record
        return list(self._rejected) if due else []

    def next_batch(self, most_items: int, most_bytes: int) -> Sequence[Item]:
        """Gives the first prepared items that fit in one request, and always the very first."""
        items = self._prepared[:most_items]
        if self._prepared_bytes <= most_bytes:
            return items
        sizes = list(accumulate(len(item.body) for item in items))
        return items[: max(1, bisect_right(sizes, most_bytes))]

    def next_records(self, most_waiting: int) -> list[Record]:
        """Gives the prepared records, and the first of those that wait behind them."""
        prepared = [item.record for item in self._prepared if item.completes_record]
        return [*prepared, *islice(self._waiting, most_waiting)]

    def add(self, records: Sequence[Record], read_up_to: int) -> None:
        self._waiting += records
        self._bytes += _weight(records)
        self._read_up_to = read_up_to

    def prepare(self, preparer: Preparer, most_items: int, in_time: Callable[[], bool]) -> None:
        """Prepares up to one request's worth. Raises `SetupProblem` or `Pending`."""
        if preparer is not self._preparer:
            self.unprepare()
            self._preparer = preparer
        waiting, prepared = self._waiting, self._prepared
        while waiting and len(prepared) < most_items and self._prepared_bytes < _FULL_ENOUGH_BYTES:
            try:
                for items in preparer.prepare([*islice(waiting, most_items - len(prepared))]):
                    record = waiting.popleft()
                    if not items:
                        self._purged.append(record)
                    prepared += items
                    for item in items:
                        self._prepared_bytes += len(item.body)
            except Unreadable as error:
                # A fresh error, since this one's frames keep the whole document.
                self._reject(Rejection(waiting.popleft(), Unreadable(str(error))))
            if len(self._rejected) >= _MOST_REJECTIONS or not in_time():
                return

    def unprepare(self) -> None:
        """Puts prepared records back to wait, and frees their items."""
        records = [item.record for item in self._prepared if item.completes_record]
        self._waiting.extendleft(reversed(records))
        self._take(len(self._prepared))

    def settle_items(self, count: int) -> list[Item]:
        """Forgets the first items, and gives those that complete a record."""
        completing = [item for item in self._take(count) if item.completes_record]
        self._bytes -= _weight(item.record for item in completing)
        return completing

    def settle_purged(self) -> list[Record]:
        """Forgets and gives the records that `prepare` found to be purged."""
        purged, self._purged = self._purged, []
        self._bytes -= _weight(purged)
        return purged

    def reject_first(self, error: Exception) -> None:
        record = self._prepared[0].record
        self._take(sum(item.record is record for item in self._prepared))
        self._reject(Rejection(record, error))

    def settle_rejections(self) -> None:
        self._bytes -= _weight(each.record for each in self._rejected)
        self._rejected.clear()

    def _reject(self, rejection: Rejection) -> None:
        self._rejected.append(rejection)
        self._rejected.sort(key=lambda each: each.record.offset)

    def _take(self, count: int) -> list[Item]:
        taken = self._prepared[:count]
        del self._prepared[:count]
        self._prepared_bytes = sum(len(item.body) for item in self._prepared)
        return taken


def _weight(records: Iterable[Record]) -> int:
    return sum([len(record.value or b"") + _RECORD_OVERHEAD_BYTES for record in records])
