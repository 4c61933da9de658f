"""Defines a policy and its rules, which say what happens to the values of which columns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from convalesce_rules.policy.selectors import compile_pattern

SELECTORS = ("datasource", "asset", "suite", "dataset_name", "column")


class Rule(NamedTuple):
    """One `[[rule]]` table. Selectors are globs; None matches everything."""

    values: str
    datasource: str | None = None
    asset: str | None = None
    suite: str | None = None
    dataset_name: str | None = None
    column: str | None = None
    content: tuple[str, ...] = ()
    pattern: str | None = None
    """An RE2 expression. Like `content`, it makes the rule act on matches inside text."""

    @property
    def acts_on_matches(self) -> bool:
        return bool(self.content or self.pattern)

    def compiled(self) -> Any:
        return compile_pattern(self.pattern or "")

    def __str__(self) -> str:
        given = {**self._asdict(), "content": ",".join(self.content), "values": None}
        selectors = [f"{key}={glob}" for key, glob in given.items() if glob]
        return " ".join([*selectors, f"values={self.values}"])


class Policy:
    """A policy file's rules, and the `default` level for columns that no rule names.

    `lines` gives each rule's line in the file.
    """

    def __init__(
        self, rules: Iterable[Rule] = (), default: str = "send", lines: Iterable[int] = ()
    ) -> None:
        self.rules = tuple(rules)
        self.default = default
        self.lines = tuple(lines)

    @property
    def fingerprints(self) -> bool:
        return "fingerprint" in (self.default, *(rule.values for rule in self.rules))
