"""Settles dead letters, by sending them again or giving them up, and deletes them from Kafka.

Commands need no lock: each deletes only records that it has read, after it has copied those that
still wait. Two that run at once can leave a redriven letter listed, but cannot lose one.
"""

import contextlib
import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Union

from convalesce_events.errors import SetupProblem
from convalesce_relay.dead_letters.format import Letter
from convalesce_relay.dead_letters.reader import DeadLetterReader, Scan
from convalesce_relay.dead_letters.writer import DeadLetterWriter
from convalesce_relay.delivery.bounded_run import BoundedRun
from convalesce_relay.delivery.interfaces import Attempt, Sender, Settlement
from convalesce_relay.errors import Refused
from convalesce_relay.kafka.reader import ShowProgress, record_count, with_progress
from convalesce_relay.kafka.record import Record, Rejection
from convalesce_relay.receipts.writer import ReceiptWriter
from convalesce_relay.selection import Selection

log = logging.getLogger(__name__)

# Another command's marks and copies can arrive during a round.
_DELETION_ROUNDS = 4


@dataclass
class RedriveOutcome:
    """What `dlq redrive` did."""

    delivered: int = 0
    still_failing: list[dict[str, str]] = field(default_factory=list)
    """The `id` and `reason` of each, and the receiver's `explanation` if it gave one."""
    finished: bool = False


@dataclass
class DiscardOutcome:
    """What `dlq discard` did."""

    discarded: int
    deleted: bool
    """Whether their bytes have left Kafka."""


class Settler:
    """Redrives or discards dead letters, and then deletes them. Each call blocks on Kafka."""

    def __init__(
        self, reader: DeadLetterReader, writer: DeadLetterWriter, show: ShowProgress
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._show = show

    def redrive(
        self,
        which: Union[Sequence[str], Selection],
        sender: Sender,
        receipts: ReceiptWriter,
        stop: threading.Event,
    ) -> RedriveOutcome:
        """Sends the named or selected letters again. Those that fail go on waiting."""
        letters = self._find(which)
        task = _Redrive(letters, self._reader, self._writer, receipts, sender, self._show)
        outcome = task.outcome
        receipts.flush()
        starts = dict.fromkeys(letter.partition for letter in letters)
        # Refusals must not keep later letters from their turn.
        outcome.finished = BoundedRun(sender, task, starts, expect_refusals=True).ship(stop)
        # The next scan needs as much memory again.
        letters.clear()
        if outcome.finished:
            self.delete_settled()
        else:
            self._note_undeleted(self._reader.scan(show=self._show))
        return outcome

    def discard(self, names: Sequence[str]) -> DiscardOutcome:
        letters = self._reader.named(names)
        self._reader.notes.note_discarded(letters)
        self._writer.mark_settled(letters)
        return DiscardOutcome(len(letters), self.delete_settled())

    def settle_for_good(self, letters: Sequence[Letter]) -> None:
        """Deletes these letters, and all others that no longer wait. It keeps no note of them."""
        self._writer.mark_settled(letters)
        self.delete_settled()

    def delete_settled(self) -> bool:
        """Removes all but the waiting letters from Kafka, or warns and gives False."""
        deleted = False
        for _ in range(_DELETION_ROUNDS):
            spans = self._reader.spans()
            # Taken before the scan, so that a tail that is lost during it is noticed too.
            last_records = self._reader.last_records(spans)
            scan = self._reader.scan(show=self._show, spans=spans)
            if record_count(scan.spans) == len(scan.letters):
                return True
            try:
                deleted = self._delete_all_but(scan, last_records) or deleted
                if deleted and record_count(self._reader.spans()) == len(scan.letters):
                    return True
            except SetupProblem as problem:
                log.warning("settled letters are off the list, but still in Kafka: %s", problem)
                self._note_undeleted(scan)
                return False
        if not deleted:
            log.warning("settled letters are off the list, but still in Kafka: it kept changing")
        return deleted

    def _find(self, which: Union[Sequence[str], Selection]) -> list[Letter]:
        if not isinstance(which, Selection):
            return self._reader.named(which)
        if which.is_everything:
            return self._reader.scan(show=self._show).letters
        return self._reader.selected(which, self._show)

    def _delete_all_but(self, scan: Scan, last_records: object) -> bool:
        """Kafka deletes only from a partition's start, so letters in the way move to its end."""
        cuts: dict[int, int] = {}
        in_the_way: list[Letter] = []
        for partition, span in scan.spans.items():
            letters = [each for each in scan.letters if each.partition == partition]
            cuts[partition] = min((each.offset for each in letters), default=span.end)
            if span.end - cuts[partition] > len(letters):
                cuts[partition] = span.end
                in_the_way += letters
        if in_the_way:
            # Otherwise copies would only pile up.
            self._writer.require_right_to_delete()
            found = self._reader.messages_in_place(in_the_way)
            messages = (message for _, message in found if message is not None)
            copied = self._writer.copy(with_progress(messages, len(in_the_way), self._show))
            if copied < len(in_the_way):
                return False
        # If the topic has lost its tail meanwhile, other letters stand at these offsets.
        return self._writer.delete_before(
            cuts, lambda: self._reader.last_records(scan.spans) == last_records
        )

    def _note_undeleted(self, scan: Scan) -> None:
        """Keeps the count in `status` right while settled letters stay on the topic."""
        counts = {partition: span.end - span.start for partition, span in scan.spans.items()}
        for letter in scan.letters:
            counts[letter.partition] -= 1
        with contextlib.suppress(SetupProblem):
            self._reader.notes.note_undeleted(scan.spans, counts)


class _Redrive:
    """The `BoundedTask` of `dlq redrive`. It marks each letter that is delivered as settled."""

    def __init__(
        self,
        letters: Sequence[Letter],
        reader: DeadLetterReader,
        writer: DeadLetterWriter,
        receipts: ReceiptWriter,
        sender: Sender,
        show: ShowProgress,
    ) -> None:
        self.outcome = RedriveOutcome()
        self._letters = letters
        self._reader = reader
        self._writer = writer
        self._receipts = receipts
        self._sender = sender
        self._show = show
        # Not by offset, which two letters share if the topic loses its tail meanwhile.
        self._in_flight: dict[Record, Letter] = {}
        self._unmarked: list[Letter] = []

    def records(self) -> Iterator[Record]:
        for letter, message in self._reader.messages_of(self._letters):
            record = Record.of(message)
            self._in_flight[record] = letter
            yield record

    def wants(self, record: Record) -> bool:
        return True

    def store_attempt(self, attempt: Attempt) -> None:
        self._receipts.store_attempt(attempt)

    def reject(self, rejections: list[Rejection]) -> None:
        """Only reports them, since they are dead letters already."""
        for record, error in rejections:
            failure = {"id": self._in_flight.pop(record).name, "reason": str(error)}
            if isinstance(error, Refused) and (words := self._sender.explain(error.explanation)):
                failure["explanation"] = words
            self.outcome.still_failing.append(failure)

    def on_settled(self, settlement: Settlement) -> None:
        self._receipts.record(settlement._replace(rejected=()))
        self._unmarked += (self._in_flight.pop(item.record) for item in settlement.delivered)

    def save(self, positions: Mapping[int, int]) -> None:
        outcome = self.outcome
        self._receipts.flush()
        self._writer.mark_settled(self._unmarked)
        outcome.delivered += len(self._unmarked)
        self._unmarked.clear()
        self._show(outcome.delivered + len(outcome.still_failing), len(self._letters))
