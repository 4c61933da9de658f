"""Runs a policy over stored events, and compares what would cross with what crosses now."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import accumulate
from typing import Literal, NamedTuple, Optional

from convalesce_events.document import inflate
from convalesce_events.errors import Unreadable
from convalesce_events.sealing import Keyring
from convalesce_relay.events.reader import EventReader
from convalesce_relay.kafka.reader import ShowProgress, show_nothing
from convalesce_relay.selection import Selection
from convalesce_relay.state.layer import Layer, counting_rules, parsed, strictest_settings
from convalesce_relay.state.topic_state import TopicState
from convalesce_rules import ColumnId, MalformedDocument, Rule, Survey, matches

_TREATMENTS = ("send", "shape", "fingerprint", "count")
_NEAREST = 3

Counts = dict[str, int]
"""Numbers of values by treatment."""


class Row(NamedTuple):
    """One column's values by treatment, under the rules in force and under the previewed ones."""

    datasource: Optional[str]
    asset: Optional[str]
    column: Optional[str]
    content: Optional[str]
    """The kind of personal data, where the row counts matches inside values."""
    now: Counts
    would: Counts

    @property
    def change(self) -> Literal["none", "looser", "tighter"]:
        """Calls it looser if any value at all would show more than it does."""
        now, would = _exposure(self.now), _exposure(self.would)
        if now == would:
            return "none"
        return "looser" if any(a < b for a, b in zip(now, would)) else "tighter"


class Unmatched(NamedTuple):
    """A rule of the previewed policy that matched nothing, with its line in the file."""

    line: int
    rule: Rule
    nearest: dict[str, list[str]]
    """Real names, for each selector that matches no name at all."""


class Preview(NamedTuple):
    """All that `policy diff` found."""

    revision: int
    events: int
    unreadable: int
    rows: list[Row]
    unmatched: list[Unmatched]

    @property
    def changed(self) -> list[Row]:
        return [row for row in self.rows if row.change != "none"]


class PolicyDiff:
    """One run of `policy diff`. It blocks while it reads the events, and writes nothing."""

    def __init__(self, state: TopicState, events: EventReader, keyring: Keyring) -> None:
        self._state = state
        self._events = events
        self._keyring = keyring

    def run(
        self,
        text: str,
        selection: Selection,
        show: ShowProgress = show_nothing,
        is_relays_file: bool = False,
    ) -> Preview:
        self._state.read()
        found = survey(self._documents(selection, show), *self._layers(text, is_relays_file))
        policy = parsed(text)
        unmatched = [
            Unmatched(line, rule, _nearest(rule, found.would.names))
            for line, rule in zip(policy.lines, policy.rules)
            if not found.would.rules[rule]
        ]
        return Preview(
            self._state.revision().number,
            found.documents,
            found.malformed + self._events.unreadable,
            _rows(found.now, found.would),
            unmatched,
        )

    def _documents(self, selection: Selection, show: ShowProgress) -> Iterator[bytes]:
        for _, event in self._events.select(selection, show):
            try:
                yield inflate(event, self._keyring)
            except Unreadable:
                self._events.unreadable += 1

    def _layers(self, text: str, is_relays_file: bool) -> tuple[list[Layer], list[Layer]]:
        """Gives the layers as they are, and as they would be."""
        applied, *added, own = self._state.layers()
        policy = Layer(policy=text)
        if not is_relays_file:
            return [applied, *added, own], [policy, *added, own]
        # The relays' file is not applied. Once accepted, an edit replaces what they added before.
        settings = strictest_settings([*added, own])
        return [applied, *added, settings], [applied, settings, policy]


def _exposure(counts: Counts) -> list[float]:
    """Gives the shares that show at least as much as each treatment does.

    Shares, since a cell that is withheld whole counts once, however many values it has.
    """
    total = sum(counts.values()) or 1
    return [n / total for n in accumulate(counts.get(each, 0) for each in _TREATMENTS[:-1])]


def _rows(before: Survey, after: Survey) -> list[Row]:
    found: dict[tuple[ColumnId, Optional[str]], tuple[Counter[str], Counter[str]]]
    found = defaultdict(lambda: (Counter(), Counter()))
    for side, counted in enumerate((before, after)):
        for (place, treatment), count in counted.values.items():
            found[place, None][side][treatment] += count
        for (place, kind, treatment), count in counted.contents.items():
            found[place, kind][side][treatment] += count
    rows = []
    for (place, content), sides in found.items():
        if content:
            # Nothing is looked for in a column that is withheld whole, and its own row says so.
            if any(whole and not whole["send"] for whole in found.get((place, None), ())):
                continue
            most = max(sum(side.values()) for side in sides)
            for counts in sides:
                counts["send"] = most - sum(counts.values())
        now, would = ({each: side[each] for each in _TREATMENTS if side[each]} for side in sides)
        now, would = now or _as_cell(before, place, would), would or _as_cell(after, place, now)
        rows.append(Row(*place, content, now, would))
    return sorted(rows, key=_reading_order)


def _as_cell(counted: Survey, place: ColumnId, other: Counts) -> Counts:
    """Gives a nested key the treatment of its cell, since it is counted only where they differ."""
    datasource, asset, column = place
    while column := (column or "").rpartition(".")[0]:
        for treatment in _TREATMENTS:
            if counted.values[(datasource, asset, column), treatment]:
                return {treatment: sum(other.values())}
    return {}


def _reading_order(row: Row) -> tuple[object, ...]:
    names = [(name is None, (name or "").casefold(), name) for name in row[:3]]
    return (*names, row.content or "")


def _nearest(rule: Rule, names: dict[str, set[str]]) -> dict[str, list[str]]:
    nearest = {}
    for selector, real in names.items():
        glob: Optional[str] = getattr(rule, selector)
        spelt = {name.casefold(): name for name in sorted(real) if name}
        if glob and not any(matches(glob, name) for name in real):
            wanted = glob.casefold().strip("*")
            close = get_close_matches(wanted, spelt, _NEAREST)
            close = close or get_close_matches(wanted, spelt, _NEAREST, cutoff=0)
            nearest[selector] = [spelt[name] for name in close]
    return nearest


class Surveys(NamedTuple):
    """The counts under the rules in force, and under those that are previewed."""

    now: Survey
    would: Survey
    documents: int
    malformed: int


def survey(documents: Iterable[bytes], now: list[Layer], would: list[Layer]) -> Surveys:
    before, after = Survey(), Survey()
    both = counting_rules(now, before), counting_rules(would, after)
    counted = malformed = 0
    for document in documents:
        try:
            for rules in both:
                rules.survey(document)
            counted += 1
        except MalformedDocument:
            malformed += 1
    return Surveys(before, after, counted, malformed)
