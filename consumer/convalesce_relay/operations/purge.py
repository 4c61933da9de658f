"""Carries out `purge`: blocks results by their ids, and then deletes their records from Kafka.

The ids are stored first, and all the rest follows from what is stored. So the command can stop
anywhere, and any later run goes on from there.
"""

import contextlib
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Optional

from convalesce_events.errors import SetupProblem
from convalesce_events.peek import peek_id
from convalesce_relay.dead_letters.format import Letter, outline
from convalesce_relay.dead_letters.reader import DeadLetterReader
from convalesce_relay.dead_letters.settling import Settler
from convalesce_relay.events.reader import EventReader
from convalesce_relay.ids import IdSet, peek_original_id
from convalesce_relay.kafka.anchors import Anchor, broken_partitions
from convalesce_relay.kafka.clients import MissingTopic
from convalesce_relay.kafka.reader import ShowProgress
from convalesce_relay.kafka.record import Record
from convalesce_relay.kafka.topics import Topics
from convalesce_relay.operations.relays import await_reports, find_relays
from convalesce_relay.receipts.reader import ReceiptReader
from convalesce_relay.selection import Selection
from convalesce_relay.state.stored import StoredState
from convalesce_relay.text import counted

_LOOK_SECONDS = 0.5
# A `replay` or `dlq redrive` does not report, and looks at the state topic twice in this time.
_UNREPORTED_SECONDS = 1
_PASSING_SECONDS = 5


@dataclass
class Targets:
    """The results and records that one `purge` is to remove."""

    results: set[str] = field(default_factory=set)
    copies: set[str] = field(default_factory=set)
    """The ids under which `replay --as-new` sent the same results."""
    undecodable: set[Optional[bytes]] = field(default_factory=set)
    """The values of records that contain the text, and are no events. No relay can send them."""


class DeletionPlan(NamedTuple):
    """Where Kafka keeps the results that are to be deleted."""

    cuts: dict[int, list[Anchor]]
    """The offset just after each of their events, by partition and in order."""
    dead_letters: int
    others: int
    """The number of other results before the last of them, which a cut takes too."""


@dataclass
class PurgeOutcome:
    """What `purge` did."""

    deleted_events: int = 0
    deleted_dead_letters: int = 0
    remaining: list[str] = field(default_factory=list)
    """A sentence for each thing that is not done yet, with what to do about it."""


class Purge:
    """One run of `purge`. Each method blocks on Kafka."""

    def __init__(
        self,
        state: StoredState,
        events: EventReader,
        letters: DeadLetterReader,
        settler: Settler,
        show: ShowProgress,
    ) -> None:
        self._state = state
        self._cluster = state.cluster
        self._topics = Topics(events.topic)
        self._events = events
        self._letters = letters
        self._settler = settler
        self._show = show
        self._cluster.partitions(events.topic)
        state.read(create=True)
        state.refuse_another_team()

    def named(self, names: Sequence[str]) -> Targets:
        return self._with_copies(Targets(set(names)))

    def selected(self, selection: Selection) -> Targets:
        """Finds the matching results among the events and the dead letters, purged ones too."""
        targets = Targets()
        records = self._events.matching_records(selection, self._show)
        for record in records:
            _add(targets, record)
        with contextlib.suppress(MissingTopic):
            for record in self._letters.matching_records(selection, self._show):
                _add(targets, record)
        return self._with_copies(targets)

    def locate(self, targets: Targets) -> DeletionPlan:
        """Finds the records of these results, and of any that an earlier purge has left."""
        to_delete = self._ids_to_delete(targets)
        cuts: dict[int, list[Anchor]] = defaultdict(list)
        seen, passed = IdSet(), Counter[int]()
        others: dict[int, int] = {}
        for message in self._messages(self._topics.events):
            partition, value = message.partition(), message.value()
            if to_delete.covers(value) or value in targets.undecodable:
                cuts[partition].append(Anchor.after(Record.of(message), message.offset() + 1))
                others[partition] = passed[partition]
            elif seen.add(peek_id(value) or ""):
                passed[partition] += 1
        letters = len(self._dead_letters(to_delete, targets))
        return DeletionPlan(dict(cuts), letters, sum(others.values()))

    def carry_out(self, targets: Targets, delete: bool) -> PurgeOutcome:
        outcome = PurgeOutcome()
        state = self._state
        state.purges.store(sorted(targets.results | targets.copies), delete)
        commands_know_at = time.monotonic() + _UNREPORTED_SECONDS
        count, relays = len(state.purges.known()), find_relays(state).running
        await_reports(state.log, relays, lambda report: report.purged >= count)
        if delete:
            self._cut(targets, bool(relays), outcome)
        time.sleep(max(0, commands_know_at - time.monotonic()))
        if delete:
            # After the cut, since a relay writes a dead letter before it passes the event.
            self._delete_dead_letters(targets, outcome)
        state.read()
        if silent := self._silent_members():
            outcome.remaining.append(
                f"These members of the group do not report, and may not know of purges: {silent}. "
                "Upgrade or stop them, and run this again."
            )
        return outcome

    def _with_copies(self, targets: Targets) -> Targets:
        """Adds the originals of copies, and then all copies of those."""
        receipts, results = ReceiptReader(self._cluster, self._topics), targets.results
        results |= {first for copy, first in receipts.originals(self._show) if copy in results}
        targets.copies |= {
            copy for copy, first in receipts.originals(self._show) if first in results
        }
        results -= targets.copies
        return targets

    def _ids_to_delete(self, targets: Targets) -> IdSet:
        to_delete = self._state.purges.to_delete()
        for name in (*targets.results, *targets.copies):
            to_delete.add(name)
        return to_delete

    def _silent_members(self) -> str:
        silent = find_relays(self._state).silent
        if silent:
            # A relay that has just joined reports a moment later.
            time.sleep(2 * _UNREPORTED_SECONDS)
            self._state.read()
            silent = find_relays(self._state).silent
        return ", ".join(map(str, silent))

    def _cut(self, targets: Targets, relays_run: bool, outcome: PurgeOutcome) -> None:
        """Cuts each partition after the last purged event that the relays have passed."""
        topic, possible = self._topics.events, self.locate(targets).cuts
        if not possible:
            return
        passed = self._passed(possible, _PASSING_SECONDS if relays_run else 0)
        if waiting := sum(map(len, possible.values())) - sum(passed.values()):
            outcome.remaining.append(
                f"No relay has passed {counted(waiting, 'purged event')} yet, and a cut there "
                "could take results that still wait. Let the relays catch up, and run this again."
            )
        cuts = {part: [possible[part][count - 1]] for part, count in passed.items() if count}
        if not cuts:
            return
        offsets = {part: cut.offset for part, [cut] in cuts.items()}
        try:
            if self._cluster.delete_before(topic, offsets, lambda: self._are_intact(cuts)):
                outcome.deleted_events = sum(passed.values())
            else:
                outcome.remaining.append(f"Topic {topic} was replaced meanwhile. Run this again.")
        except SetupProblem as problem:
            outcome.remaining.append(f"The events are blocked, but still in Kafka: {problem}")

    def _are_intact(self, cuts: dict[int, list[Anchor]]) -> bool:
        """Says whether each cut still lies just after its purged event."""
        cluster, topic = self._cluster, self._topics.events
        spans = cluster.spans(topic)
        return cuts.keys() <= spans.keys() and not broken_partitions(cluster, topic, spans, cuts)

    def _passed(self, cuts: dict[int, list[Anchor]], wait_seconds: float) -> dict[int, int]:
        """Counts each partition's cuts that the relays have reached. It waits while they move."""
        last, deadline = None, 0.0
        while True:
            positions = self._events.positions()
            passed = {p: bisect_left(each, (positions.get(p, 0) + 1,)) for p, each in cuts.items()}
            if passed != last:
                last, deadline = passed, time.monotonic() + wait_seconds
            is_all = all(passed[part] == len(each) for part, each in cuts.items())
            if is_all or time.monotonic() >= deadline:
                return passed
            time.sleep(_LOOK_SECONDS)

    def _delete_dead_letters(self, targets: Targets, outcome: PurgeOutcome) -> None:
        to_delete = self._ids_to_delete(targets)
        if found := self._dead_letters(to_delete, targets):
            # A purged letter already counts as settled, but one without an id needs a mark.
            self._settler.settle_for_good([each for each in found if not each.observation_id])
            left = len(self._dead_letters(to_delete, targets))
            outcome.deleted_dead_letters = max(0, len(found) - left)
            if left:
                outcome.remaining.append(
                    f"Topic {self._topics.dead_letters} still has "
                    f"{counted(left, 'purged dead letter')}. Mend the cause, and run this again."
                )

    def _dead_letters(self, to_delete: IdSet, targets: Targets) -> list[Letter]:
        """Gives the letters to delete, with any that are settled but still on the topic."""
        found = []
        with contextlib.suppress(MissingTopic):
            for message in self._messages(self._topics.dead_letters):
                value = message.value()
                if value in targets.undecodable or to_delete.covers(value):
                    found.append(outline(message))
        return found

    def _messages(self, topic: str) -> Iterator[Any]:
        return self._cluster.scan(topic, self._cluster.spans(topic), self._show)


def _add(targets: Targets, record: Record) -> None:
    name, original = peek_id(record.value), peek_original_id(record.value)
    if name:
        targets.results.add(original or name)
        targets.copies.update([name] if original else [])
    elif record.value:
        targets.undecodable.add(record.value)
