"""Defines `Scope`: what a handler knows where it stands, and the ways to change a document."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, Optional, Protocol

from convalesce_rules.document.levels import COUNT, SECRET
from convalesce_rules.document.markers import Json, is_field_name, is_marker, marker_for, text_of
from convalesce_rules.document.origins import Origin
from convalesce_rules.redaction.batch import BatchIdentity
from convalesce_rules.redaction.checks import Check, Table
from convalesce_rules.redaction.decision import Column, Decision, SelectorNames
from convalesce_rules.redaction.masker import Masker, Match
from convalesce_rules.redaction.repeats import Repeats, Replacement
from convalesce_rules.text.spans import MASK, Syntax

if TYPE_CHECKING:
    from convalesce_rules.environment import SettingsRules
    from convalesce_rules.observers import Observer

_SCANNED = (str, int, float)


class CachedConfiguration(NamedTuple):
    """The outcome of walking an expectation's configuration. Paths start at the expectation."""

    check: Optional[Check]
    """None for a configuration that must be walked each time."""
    batch_id: str = ""
    changed: bytes = b""
    """The configuration as it may cross, if that differs."""
    declared: Sequence[tuple[str, str]] = ()
    columns: Sequence[Any] = ()
    values: Sequence[tuple[Optional[str], int, int]] = ()


class Decide(Protocol):
    """Gives the decision for a table's rows, or for an expectation's own queries over them."""

    def __call__(
        self, names: SelectorNames, origin: Origin, queries: tuple[str | None, ...], /
    ) -> Decision: ...


class Setup(NamedTuple):
    """The switches, policies and caches of one `Rules`, which serve every document."""

    send_samples: bool
    send_source: bool
    masker: Masker
    decide: Decide
    settings: Callable[[], SettingsRules]
    observer: Optional[Observer]
    salt: bytes
    """Keys the tokens that stand for batch ids. It is never stored, so no guess can be checked."""
    cache: dict[tuple[Decision, bytes], CachedConfiguration]
    """The expectations' configurations that were met lately."""


class PublicKey(NamedTuple):
    """A validation's key as it may cross, and the reasons for any change."""

    key: str
    reasons: Sequence[str]


class Log:
    """What the walk did in one validation, or around them. Handlers only ever add to it."""

    __slots__ = ("columns", "decisions", "declared", "hidden", "matches", "values")

    def __init__(self, hidden: Repeats) -> None:
        self.hidden = hidden
        """What was hidden because of a name. All the logs of one walk share it."""
        self.declared: list[Json] = []
        self.decisions: list[Decision] = []
        self.columns: list[Any] = []
        self.values: list[tuple[str | None, int, int]] = []
        """A column's name, a level, and the number of values that left at that level."""
        self.matches: list[tuple[str | None, Match]] = []


class Scope(NamedTuple):
    """The facts about one validation or expectation. It never changes; it is passed down.

    A handler is also given a field's container, its name, and `where`: the container's path in the
    payload, with a dot at its end.
    """

    setup: Setup
    suspects: set[Any]
    """The only strings and numbers of the document that the detectors need to see."""
    mentions: set[str]
    """The suspects that matter only as names, and not as a column's values."""
    repeats: Optional[Repeats]
    """What an earlier walk over the same document hid, and this one hides throughout."""
    received: Collection[str]
    """The paths at which the document said, when it came, that something had been changed."""
    keys: Mapping[str, PublicKey]
    """By each validation's key, the form in which it may cross. It fills as they are walked."""
    min_level: int
    """The level that every row value has at least: COUNT with samples off, and otherwise SEND."""
    is_counting: bool
    log: Log
    table: Table
    batch: Optional[BatchIdentity]
    decision: Decision
    check: Check
    strictest: int
    """The strictest level that any row value may have here."""
    hides_unknown: bool
    """Whether unclassified fields are withheld: with samples off, a rule, or a secret column."""

    @property
    def has_rule(self) -> bool:
        """Whether a value that shows no cue must be looked at: to withhold it, or to count it."""
        is_switched_off = bool(self.min_level) or not self.setup.send_source
        return is_switched_off or self.is_counting or self.decision.concerns_columns

    def within(self, decision: Decision, check: Check) -> Scope:
        """Gives the scope of one expectation of this validation."""
        strictest = self.min_level or decision.strictest
        hides_unknown = bool(strictest) or check.subject.level == SECRET
        # The constructor is slow enough to matter for a suite of many expectations.
        return tuple.__new__(Scope, (*self[:-4], decision, check, strictest, hides_unknown))

    def column(self, name: object, within: Column | None = None) -> Column:
        """Decides for a column that the document shows, and logs its name."""
        column = self.decision.column(name, within)
        self.log.columns.append(column.name)
        return column

    def declare(self, path: str, *reasons: str) -> None:
        """Adds a declaration for each reason. They go into the document's `excluded` list."""
        for reason in reasons:
            self.log.declared.append({"path": path, "reason": reason})

    def withhold(self, container: Json, name: str, where: str, reason: str) -> None:
        """Puts a marker in a field's place, unless it is null or a marker already."""
        value = container[name]
        if value is not None and not (type(value) is dict and is_marker(value)):
            container[name] = marker_for(value)
            self.log.declared.append({"path": where + name, "reason": reason})

    def record(self, column: Column, level: int, value: Any) -> None:
        """Logs what becomes of a value, or of a list of them, if an observer counts values."""
        if not self.is_counting or value is None:
            return
        if type(value) is list:
            self.log.values.append((column.name, level, len(value)))
        elif is_marker(value):
            self.log.values.append((column.name, COUNT, value.get("count", 1)))
        else:
            self.log.values.append((column.name, level, 1))

    def mask_name(self, container: Any, slot: Any, path: str) -> None:
        """Masks a name or an id in place, and declares any change at the path."""
        if container[slot] in self.suspects:
            container[slot] = self.masked(container[slot], path, is_name=True)

    def masked(
        self,
        value: Any,
        path: str,
        syntax: Syntax = Syntax.PROSE,
        column: Column | None = None,
        **facts: bool,
    ) -> Any:
        """Like `scan`, but declares any change at the path."""
        value, reasons = self.scan(value, syntax, column, **facts)
        self.declare(path, *reasons)
        return value

    def scan(
        self,
        value: Any,
        syntax: Syntax = Syntax.PROSE,
        column: Column | None = None,
        *,
        is_name: bool = False,
        is_lookalike: bool = False,
    ) -> tuple[Any, Sequence[str]]:
        """Gives a string or a number without repeats or findings, and the reasons to declare."""
        if type(value) not in _SCANNED:
            return value, ()
        column = column or self.decision.unknown
        text = value if type(value) is str else text_of(value)
        repeated: Sequence[str] = ()
        masker = self.setup.masker
        masked = masker.mask(text, syntax, column.content_rules, column.announced, is_lookalike)
        for named in masked.named:
            public = masked.text if named == text else MASK
            self.log.hidden.add(named, Replacement(public, masked.reasons[0]), column.name)
        if masked.matches:
            self.log.matches.extend((column.name, match) for match in masked.matches)
        if self.repeats:
            owner = None if column.is_named_beside else column.name
            # Repeats go first, or a detector could take part of one and leave the rest.
            text, repeated = self.repeats.replace(text, owner, is_name=is_name)
            if repeated:
                masked = masker.mask(
                    text, syntax, column.content_rules, column.announced, is_lookalike
                )
        if repeated or masked.reasons:
            return masked.text, [*repeated, *masked.reasons]
        return value, ()

    def scan_cell(self, value: Any, column: Column) -> tuple[Any, Sequence[str]]:
        """Like `scan`, for a cell. Its column's other values may show that it is only an id."""
        is_number = type(value) is not str or value.replace(".", "").isdigit()
        is_lookalike = is_number and value in self.suspects and value in self.table.ids_of(column)
        return self.scan(value, Syntax.CELL, column, is_lookalike=is_lookalike)

    def mask_keys(
        self,
        container: Json,
        where: str,
        path: str | None = None,
        known: Collection[str] = (),
        *,
        are_columns: bool = False,
    ) -> None:
        """Masks an object's keys, but for `known` ones. Declares at each key, or else at `path`."""
        if self.suspects.isdisjoint(container):
            return
        scans = {
            # A column keeps its name though a password equals it, or a relay's rule would miss it.
            key: self.scan(key, is_name=are_columns and is_field_name(key))
            for key in container
            if key in self.suspects and key not in known
        }
        if not any(reasons for _, reasons in scans.values()):
            return
        renamed: Json = {}
        spare_names = (f"{MASK} {number}" for number in count(2))
        for key, value in container.items():
            public, reasons = scans.get(key, (key, ()))
            # Keys that differed only in what was masked must not overwrite each other.
            while reasons and (public in renamed or public in container):
                public = next(spare_names)
            renamed[public] = value
            self.declare(path or where + public, *reasons)
        container.clear()
        container.update(renamed)
