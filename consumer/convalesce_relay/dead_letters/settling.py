"""Settles dead letters, by sending them again or giving them up, and deletes them from Kafka.

Commands need no lock: each deletes only records that it has read, after it has copied those that
still wait. Two that run at once can leave a redriven letter listed, but cannot lose one.
"""

import contextlib
import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from convalesce_events.errors import SetupProblem
from convalesce_relay.dead_letters.format import Letter, outline
from convalesce_relay.dead_letters.reader import DeadLetterReader, Scan
from convalesce_relay.dead_letters.writer import DeadLetterWriter
from convalesce_relay.delivery.bounded_run import BoundedRun
from convalesce_relay.delivery.interfaces import Attempt, Sender, Settlement
from convalesce_relay.errors import Refused
from convalesce_relay.kafka.reader import ShowProgress, record_count, with_progress
from convalesce_relay.kafka.record import Record, Rejection
from convalesce_relay.receipts.writer import ReceiptWriter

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
        letters: Sequence[Letter],
        sender: Sender,
        receipts: ReceiptWriter,
        stop: threading.Event,
    ) -> RedriveOutcome:
        """Sends letters again. Those that fail go on waiting."""
        task = _Redrive(letters, self._reader, self._writer, receipts, sender, self._show)
        outcome = task.outcome
        receipts.flush()
        starts = dict.fromkeys(letter.partition for letter in letters)
        # Refusals must not keep later letters from their turn.
        outcome.finished = BoundedRun(sender, task, starts, expect_refusals=True).ship(stop)
        if outcome.finished:
            self.delete_settled()
        else:
            self._note_undeleted(self._scan())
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
            scan = self._scan()
            if record_count(scan.spans) == len(scan.letters):
                return True
            try:
                deleted = self._delete_all_but(scan) or deleted
                if deleted and record_count(self._reader.spans()) == len(scan.letters):
                    return True
            except SetupProblem as problem:
                log.warning("settled letters are off the list, but still in Kafka: %s", problem)
                self._note_undeleted(scan)
                return False
        if not deleted:
            log.warning("settled letters are off the list, but still in Kafka: it kept changing")
        return deleted

    def _delete_all_but(self, scan: Scan) -> bool:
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
            # Deletes nothing. Without the right to delete, copies would only pile up.
            self._writer.delete_before({part: span.start for part, span in scan.spans.items()})
            messages = with_progress(
                self._reader.records_at(in_the_way), len(in_the_way), self._show
            )
            if self._writer.copy(messages) < len(in_the_way):
                return False
        # If the topic has lost its tail meanwhile, the copies stand at offsets that would go.
        if not self._reader.still_holds(scan):
            return False
        self._writer.delete_before(cuts)
        return True

    def _note_undeleted(self, scan: Scan) -> None:
        """Keeps the count in `status` right while settled letters stay on the topic."""
        counts = {partition: span.end - span.start for partition, span in scan.spans.items()}
        for letter in scan.letters:
            counts[letter.partition] -= 1
        with contextlib.suppress(SetupProblem):
            self._reader.notes.note_undeleted(scan.spans, counts)

    def _scan(self) -> Scan:
        return self._reader.scan(show=self._show)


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
        self._in_flight: dict[tuple[int, int], Letter] = {}
        self._unmarked: list[Letter] = []

    def records(self) -> Iterator[Record]:
        for message in self._reader.records_of(self._letters):
            letter = outline(message)
            self._in_flight[letter.partition, letter.offset] = letter
            yield Record.of(message)

    def wants(self, record: Record) -> bool:
        return True

    def store_attempt(self, attempt: Attempt) -> None:
        self._receipts.store_attempt(attempt)

    def reject(self, rejections: list[Rejection]) -> None:
        """Only reports them, since they are dead letters already."""
        for record, error in rejections:
            failure = {"id": self._in_flight.pop(record[:2]).name, "reason": str(error)}
            if isinstance(error, Refused) and (words := self._sender.explain(error.explanation)):
                failure["explanation"] = words
            self.outcome.still_failing.append(failure)

    def on_settled(self, settlement: Settlement) -> None:
        self._receipts.record(settlement._replace(rejected=()))
        self._unmarked += (self._in_flight.pop(item.record[:2]) for item in settlement.delivered)

    def save(self, positions: Mapping[int, int]) -> None:
        outcome = self.outcome
        self._receipts.flush()
        self._writer.mark_settled(self._unmarked)
        outcome.delivered += len(self._unmarked)
        self._unmarked.clear()
        self._show(outcome.delivered + len(outcome.still_failing), len(self._letters))
