"""Works out what has left for Convalesce, from the stored events and their receipts.

A receipt names the revision of the rules under which its events were sent, so applying that
revision again gives what was sent. Where that fails, an event counts as if all that it contains had
left, and the report says so. Senders store an attempt before their requests, so an attempt without
a receipt of delivery shows what else may have left.
"""

import math
import re
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, Optional

from convalesce_events import __version__
from convalesce_events.errors import SetupProblem, Unreadable
from convalesce_events.event import Summary
from convalesce_events.peek import peek_id
from convalesce_relay.events.column_search import ColumnSearch
from convalesce_relay.events.reader import EventReader
from convalesce_relay.ids import IdSet
from convalesce_relay.kafka.reader import ShowProgress, Span, record_count
from convalesce_relay.kafka.record import Record
from convalesce_relay.receipts.format import ATTEMPTED, UNNAMED_RELEASE, Command, ResultState
from convalesce_relay.receipts.reader import EventReceipt, ReceiptReader
from convalesce_relay.selection import Selection
from convalesce_relay.state.layer import Layer, counting_rules
from convalesce_relay.state.revisions import StoredRules
from convalesce_relay.state.stored import StoredState
from convalesce_rules import ColumnId, Findings, Rules, matches

# A round takes about half a KB for each receipt of an event, and reads both topics whole.
ROUND_EVENTS = 200_000
_QUERY = re.compile(rb"(?i)select")
# The states of receipts whose events have left, or may have.
_SENT = (ResultState.DELIVERED, ATTEMPTED)


class UnknownCause(str, Enum):
    """Why the audit cannot know what left."""

    NO_RECEIPT = "no_receipt"
    OTHER_RELEASE = "other_release"
    UNKNOWN_REVISION = "unknown_revision"
    UNOPENED = "unopened"
    REMOVED = "removed"
    UNRECORDED = "unrecorded"


class Subject(NamedTuple):
    """What a row counts: one column's values in one form. None is a name that is not known."""

    datasource: Optional[str]
    asset: Optional[str]
    column: Optional[str]
    content: Optional[str]
    """The kind of personal data, where the row counts matches that were replaced inside values."""
    form: str


@dataclass
class Total:
    """A count of values or events, with the times and revisions at which they were sent."""

    count: int = 0
    confirmed: int = 0
    """How much of the count is certain."""
    first: float = math.inf
    last: float = -math.inf
    revisions: set[int] = field(default_factory=set)

    def add(self, count: int, period: "Period", is_certain: bool = False) -> None:
        self.count += count
        self.confirmed += count * is_certain
        self.first, self.last = min(self.first, period.first), max(self.last, period.last)
        self.revisions.update(period.revisions)


class Period(NamedTuple):
    """When something was sent, in Unix seconds, and under which revisions."""

    first: float
    last: float
    revisions: Sequence[int] = ()


@dataclass
class AuditReport:
    """What `audit` found. It has no values."""

    sent: dict[Subject, Total] = field(default_factory=lambda: defaultdict(Total))
    attempted: dict[Subject, Total] = field(default_factory=lambda: defaultdict(Total))
    """What requests that failed, were refused or were cut off may have carried besides."""
    unknowns: dict[UnknownCause, Total] = field(default_factory=lambda: defaultdict(Total))
    """Counts events, or their sendings."""
    releases: set[str] = field(default_factory=set)
    """The other releases that sent events."""
    events: int = 0
    sendings: int = 0
    waiting: int = 0
    """The events that nothing has delivered, and that a relay has yet to send."""


class Audit:
    """One run of `audit`. It blocks while it reads the events and the receipts."""

    def __init__(
        self, state: StoredState, events: EventReader, receipts: ReceiptReader, selection: Selection
    ) -> None:
        self._state = state
        self._events = events
        self._receipts = receipts
        self._filters = selection.filters
        self._since = selection.since.timestamp() if selection.since else -math.inf
        self._until = selection.until.timestamp() if selection.until else math.inf
        self._columns = ColumnSearch(self._filters.columns) if self._filters.columns else None
        # Columns that a query made from those that were asked for.
        self._aliases: set[ColumnId] = set()
        self._report = AuditReport()
        self._counter = _ValueCounter()
        self._undecodable: Optional[Unreadable] = None
        self._positions: dict[int, int] = {}
        self._rules: dict[Optional[int], StoredRules] = {}
        self._attempts_stored_from = -math.inf
        self._purged = IdSet()
        self._removed_with_receipt: Counter[int] = Counter()

    def run(self, show: ShowProgress) -> AuditReport:
        events, report = self._events, self._report
        # In the opposite order to a sender's, so that no event is past without its receipt.
        self._positions = events.positions()
        events.on_unreadable = self._note_undecodable
        spans = events.spans(None)
        rounds = 1 + record_count(spans) // ROUND_EVENTS
        for number in range(rounds):
            self._audit_round(number, rounds, show)
        self._note_unrecorded(spans)
        for rows in (report.sent, report.attempted):
            for subject in [each for each in rows if not self._is_asked_for(each)]:
                del rows[subject]
        return report

    def _audit_round(self, number: int, rounds: int, show: ShowProgress) -> None:
        def is_wanted(name: Optional[str]) -> bool:
            return rounds == 1 or zlib.crc32((name or "").encode()) % rounds == number

        events = self._events
        index = self._receipts.index(is_wanted, show)
        self._attempts_stored_from = index.attempts_stored_from
        self._state.read()
        self._rules = dict(self._state.rules_by_revision().items())
        self._purged = self._state.purges.known()
        # An old event may have been sent in the range, so all times are read.
        selection = Selection(None, None, self._filters)
        for record, event in events.scan(selection, events.spans(None), show, with_purged=True):
            error, self._undecodable = self._undecodable, None
            name, receipts = peek_id(record.value), index.take(record, event)
            if not is_wanted(name):
                continue
            if event:
                self._audit_event(record, event, receipts)
            elif error and name and any(each.state in _SENT for each in receipts):
                self._note_unopened(record, error)
        self._note_removed(index.untaken())
        if number == 0:
            self._note_removed(index.untaken_offsets())

    def _audit_event(self, record: Record, event: Summary, receipts: list[EventReceipt]) -> None:
        appended = record.timestamp_ms / 1000
        outcomes = [each for each in receipts if each.state != ATTEMPTED]
        was_relayed = any(each.command == Command.RUN for each in outcomes)
        is_passed = was_relayed or record.offset < self._positions.get(record.partition, 0)
        is_delivered = any(each.state == ResultState.DELIVERED for each in outcomes)
        sendings = [each for each in receipts if each.state in _SENT]
        sendings += self._unstored_attempts(appended, sendings)
        is_of_range = self._in_range(event["emitted_at"].timestamp())
        if not is_of_range:
            sendings = [each for each in sendings if self._overlaps_range(_period(each))]
            is_of_range = self._in_range(appended) or (not is_passed and appended < self._until)
            if not (sendings or is_of_range):
                return
        self._report.events += 1
        self._report.waiting += not (is_passed or is_delivered or self._purged.covers(record.value))
        try:
            document = self._events.documents.open(event)
            self._counter.open(document)
            if self._columns and _QUERY.search(document):
                self._aliases |= self._columns.covered(document)
            for each in sendings:
                self._add_sending(each)
            if is_of_range and is_passed and not was_relayed:
                period = Period(appended, time.time())
                self._add(self._counter.as_stored(), period)
                self._report.unknowns[UnknownCause.NO_RECEIPT].add(1, period)
        except Unreadable as error:
            # What is damaged for us was damaged for the relay, but the relay may have had a key.
            if is_delivered or event["seal_key_id"]:
                self._note_unopened(record, error)

    def _unstored_attempts(self, appended: float, known: list[EventReceipt]) -> list[EventReceipt]:
        """Assumes an attempt on an event that waited while senders stored none."""
        until = self._attempts_stored_from
        if appended >= until or any(each.release == UNNAMED_RELEASE for each in known):
            return []
        facts = ATTEMPTED, Command.RUN, until, None, UNNAMED_RELEASE
        return [EventReceipt(*facts, "", None, None, None, None, appended)]

    def _add_sending(self, receipt: EventReceipt) -> None:
        is_attempt, period = receipt.state == ATTEMPTED, _period(receipt)
        self._report.sendings += not is_attempt
        rules = self._rules.get(receipt.revision)
        if receipt.release == __version__ and rules:
            self._add(self._counter.under(rules), period, is_attempt, is_certain=not is_attempt)
            return
        self._add(self._counter.as_stored(), period, is_attempt)
        cause = UnknownCause.UNKNOWN_REVISION
        if receipt.release != __version__:
            cause = UnknownCause.OTHER_RELEASE
            self._report.releases.add(receipt.release)
        self._report.unknowns[cause].add(1, period)

    def _add(
        self,
        counts: Counter[Subject],
        period: Period,
        is_attempt: bool = False,
        is_certain: bool = False,
    ) -> None:
        for subject, count in counts.items():
            if not is_attempt:
                self._report.sent[subject].add(count, period, is_certain)
            elif subject.form != "count":
                self._report.attempted[subject].add(count, period)

    def _note_undecodable(self, _: Record, error: Unreadable) -> None:
        self._undecodable = error

    def _note_unopened(self, record: Record, error: Unreadable) -> None:
        self._events.documents.note_unopened(peek_id(record.value) or "", error)
        self._report.unknowns[UnknownCause.UNOPENED].add(
            1, Period(record.timestamp_ms / 1000, time.time())
        )

    def _note_removed(self, receipts: Iterable[EventReceipt]) -> None:
        """Takes the receipts whose events are gone. Nothing says whether the filters match them."""
        locations = set()
        for each in receipts:
            may_have_left = each.state in _SENT or each.release == UNNAMED_RELEASE
            if each.state != ATTEMPTED:
                locations.add(each.location)
            if may_have_left and each.time >= self._since:
                self._report.unknowns[UnknownCause.REMOVED].add(1, _period(each))
        self._removed_with_receipt.update(each[0] for each in locations if each)

    def _note_unrecorded(self, spans: dict[int, Span]) -> None:
        """Counts the offsets of which Kafka has kept neither the event nor a receipt."""
        missing = {p: span.start - self._removed_with_receipt[p] for p, span in spans.items()}
        spans = {part: span for part, span in spans.items() if missing[part] > 0}
        fronts = self._events.cluster.first_messages(self._events.topic, spans)
        oldest_kept = {each.partition(): each.timestamp()[1] / 1000 for each in fronts}
        for part in spans:
            if (before := oldest_kept.get(part, time.time())) >= self._since:
                self._report.unknowns[UnknownCause.UNRECORDED].add(
                    missing[part], Period(before, before)
                )

    def _is_asked_for(self, subject: Subject) -> bool:
        """Keeps the rows that the filters name, and those whose name is not known."""
        filters = self._filters
        tables = (filters.datasource, subject.datasource), (filters.asset, subject.asset)
        if any(glob and name and not matches(glob, name) for glob, name in tables):
            return False
        if not (self._columns and subject.column):
            return True
        return self._columns.names(subject.column) or subject[:3] in self._aliases

    def _in_range(self, moment: float) -> bool:
        return self._since <= moment < self._until

    def _overlaps_range(self, period: Period) -> bool:
        return self._since <= period.last and period.first < self._until


class _ValueCounter:
    """Counts the values that one document shows under each set of rules. It is their observer."""

    counts_values = True

    def __init__(self) -> None:
        self._document = b""
        self._rules: dict[Optional[StoredRules], Rules] = {}
        self._results: dict[Optional[StoredRules], Counter[Subject]] = {}
        self._counts: Counter[Subject] = Counter()
        self._has_hidden = False

    def open(self, document: bytes) -> None:
        self._document, self._results = document, {}

    def under(self, rules: StoredRules) -> Counter[Subject]:
        if rules not in self._results:
            self._results[rules] = self._survey(rules)
        return self._results[rules]

    def as_stored(self) -> Counter[Subject]:
        """Counts as if nothing was hidden but what the host had withheld."""
        if None not in self._results:
            counts = self._results[None] = Counter()
            for subject, count in self._survey(None).items():
                # No setting turns off the rules for credentials, but another release has others.
                counts[subject._replace(form="send") if self._has_hidden else subject] += count
        return self._results[None]

    def observe(self, findings: Findings) -> None:
        self._has_hidden |= bool(findings.reasons)
        for place, form, count in findings.values:
            self._counts[Subject(*place, None, form)] += count
        for place, kind, form in findings.contents:
            self._counts[Subject(*place, kind, form)] += 1

    def _survey(self, rules: Optional[StoredRules]) -> Counter[Subject]:
        self._counts, self._has_hidden = Counter(), False
        if rules not in self._rules:
            layers = rules.layers if rules else [Layer(mask=())]
            self._rules[rules] = counting_rules(layers, self)
        try:
            self._rules[rules].survey(self._document)
        except (MemoryError, SetupProblem):
            raise
        except Exception as error:  # Its text could quote the document.
            raise Unreadable(f"its document cannot be read ({type(error).__name__})") from None
        return self._counts


def _period(receipt: EventReceipt) -> Period:
    revisions = () if receipt.revision is None else (receipt.revision,)
    # An attempt allows requests for a while, which may not be over yet.
    last = min(receipt.time, time.time()) if receipt.state == ATTEMPTED else receipt.time
    return Period(receipt.first_time, max(receipt.first_time, last), revisions)
