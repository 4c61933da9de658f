"""Reports what the rules did, in numbers and names alone, for metrics, previews and audits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple, Optional, Protocol

if TYPE_CHECKING:
    from convalesce_rules.policy.model import Rule

# A datasource, an asset and a column. None is a name that is not known.
ColumnId = tuple[Optional[str], Optional[str], Optional[str]]


class Findings(NamedTuple):
    """What the walk met in one validation, or in what surrounds the validations.

    It contains no value, and its names are masked. A form is `send`, `shape`, `fingerprint` or
    `count`. The fields after `rules` are filled only for an observer that counts values.
    """

    reasons: Sequence[str]
    """The reason of each declaration that the rules added."""
    rules: Sequence[Rule]
    """Each rule that matched a column, and a content rule once for each match in text."""
    names: Collection[tuple[str, str]] = ()
    """Each selector, such as `asset`, with a name that it could have matched."""
    values: Sequence[tuple[ColumnId, str, int]] = ()
    """How many values of a column left in a form. A place and form may come more than once."""
    contents: Sequence[tuple[ColumnId, str, str]] = ()
    """The kind and form of each piece of personal data that was replaced inside a value or text."""


class Observer(Protocol):
    """Watches `Rules` at work. It is called on the thread that applies them."""

    counts_values: bool
    """Whether it wants every value counted. Even a clean document is then walked."""

    def observe(self, findings: Findings) -> None:
        """Takes the findings of one part of a document, once the whole document has passed."""


class Tally:
    """Counts declarations and matches of rules, for metrics. Any thread may copy a counter."""

    counts_values = False

    def __init__(self) -> None:
        self.reasons: Counter[str] = Counter()
        self.rules: Counter[Rule] = Counter()

    def observe(self, findings: Findings) -> None:
        for reason in findings.reasons:
            self.reasons[reason] += 1
        for rule in findings.rules:
            self.rules[rule] += 1


class Survey(Tally):
    """Also counts every value by its place and form, and collects the names that it meets."""

    counts_values = True

    def __init__(self) -> None:
        super().__init__()
        self.values: Counter[tuple[ColumnId, str]] = Counter()
        self.contents: Counter[tuple[ColumnId, str, str]] = Counter()
        self._names: set[tuple[str, str]] = set()

    @property
    def names(self) -> dict[str, set[str]]:
        """By selector, every name that it could have matched."""
        selectors = ("datasource", "asset", "suite", "dataset_name", "column")
        return {each: {name for key, name in self._names if key == each} for each in selectors}

    def observe(self, findings: Findings) -> None:
        super().observe(findings)
        self._names.update(findings.names)
        for place, form, count in findings.values:
            self.values[place, form] += count
        for content in findings.contents:
            self.contents[content] += 1
