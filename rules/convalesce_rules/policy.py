"""The central policy: which columns of which assets may show their values."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Final, NamedTuple

# Ordered by strictness. Plain integers, because they are compared for every expectation.
SEND: Final = 0
FINGERPRINT: Final = 1
COUNT: Final = 2
LEVELS: Final = {"send": SEND, "fingerprint": FINGERPRINT, "count": COUNT}

_CACHE_SIZE = 4096
_LONGEST_NAME = 256
_QUOTES = "\"'`[]"


class Rule(NamedTuple):
    """One `[[rule]]` table. Selectors are globs; None matches everything."""

    values: str
    datasource: str | None = None
    asset: str | None = None
    suite: str | None = None
    dataset_name: str | None = None
    column: str | None = None


class Columns:
    """The rules that apply to one asset, looked up by column."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self._globs = sorted(
            {(LEVELS[rule.values], (rule.column or "*").casefold()) for rule in rules},
            reverse=True,
        )
        self.strictest = self._globs[0][0] if self._globs else SEND
        self._cached_level = lru_cache(_CACHE_SIZE)(self._level)

    def level(self, column: object) -> int:
        """What is no column name cannot be attributed, and takes the strictest rule."""
        if not self.strictest or type(column) is not str:
            return self.strictest
        return self._cached_level(column) if len(column) <= _LONGEST_NAME else self._level(column)

    def level_named_in(self, text: str) -> int:
        """The strictest level of any column that a query or a condition might name."""
        if not self.strictest:
            return SEND
        names = set(re.findall(r"\w+", text))
        for quotes in ('"', "'", "`", r"[\[\]]"):
            names.update(re.split(quotes, text)[1:-1])
        level = SEND
        for name in names:
            level = max(level, self.level(name))
            if level == self.strictest:
                break
        return level

    def _level(self, column: str) -> int:
        name = column.casefold()
        # A SQL column may come quoted, and a Spark one as a path into a struct.
        spellings = {name, *(part.strip(_QUOTES).strip() for part in (name, *name.split(".")))}
        for level, glob in self._globs:
            if glob in spellings or any(fnmatchcase(spelling, glob) for spelling in spellings):
                return level
        return SEND


UNRESTRICTED: Final = Columns()


class Policy:
    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.rules = tuple(rules)
        self._restricting = [rule for rule in self.rules if rule.values != "send"]
        self._shared_columns = lru_cache(256)(Columns)
        self.columns = lru_cache(_CACHE_SIZE)(self._columns)

    @property
    def fingerprints(self) -> bool:
        return any(rule.values == "fingerprint" for rule in self.rules)

    def _columns(
        self, datasource: str | None, asset: str | None, suite: str | None, dataset_name: str | None
    ) -> Columns:
        """None stands for a name that is not known, which every selector matches."""
        return self._shared_columns(
            tuple(
                rule
                for rule in self._restricting
                if _matches(rule.datasource, datasource)
                and _matches(rule.asset, asset)
                and _matches(rule.suite, suite)
                and _matches(rule.dataset_name, dataset_name)
            )
        )


def _matches(glob: str | None, name: str | None) -> bool:
    if glob is None or name is None:
        return True
    glob, name = glob.casefold(), name.casefold()
    return glob == name or fnmatchcase(name, glob)
