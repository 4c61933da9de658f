"""Works out which of the policies' rules apply to some rows, and the level of each column.

If we cannot tell whether a rule that hides values applies, we apply it. A rule that exempts a
column from the default applies only where it certainly matches.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from convalesce_rules.document.levels import LEVELS, SEND
from convalesce_rules.policy.model import Policy, Rule
from convalesce_rules.policy.selectors import (
    compile_pattern,
    exact_spellings,
    matcher,
    matches,
    possible_spellings,
    stem,
    whole_spellings,
)

_MOST_WORDS = 4096
# `re` tries each stem at each place. RE2 tries all at once, but is slower to import and to call.
_MOST_STEMS_FOR_RE = 20


class RowSource(NamedTuple):
    """The names by which a rule may select some rows. None stands for a name that is not known."""

    datasource: str | None = None
    asset: str | None = None
    suite: str | None = None
    dataset_name: str | None = None
    tables: Collection[str] | None = None
    """Every table that the rows may come from."""
    joined: Collection[str] | None = None
    """Those of them that an expectation's own query adds to its asset."""


class Coverage:
    """The rules that apply to one source of rows. Where policies differ, the strictest wins."""

    def __init__(self, policies: Iterable[Policy], source: RowSource) -> None:
        self.rules: list[Rule] = []
        self._content_rules: list[Rule] = []
        # Each default that is in force, with the globs of the columns that are exempt from it.
        self._defaults: list[tuple[int, list[str]]] = []
        for policy in policies:
            applying = [rule for rule in policy.rules if _may_apply(rule, source)]
            self._content_rules += (rule for rule in applying if rule.acts_on_matches)
            self.rules += (rules := [rule for rule in applying if not rule.acts_on_matches])
            exempt = [rule.column or "*" for rule in rules if _certainly_applies(rule, source)]
            if policy.default != "send" and "*" not in exempt:
                self._defaults.append((LEVELS[policy.default], exempt))
        self._restricting = [(LEVELS[rule.values], rule.column or "*") for rule in self.rules]
        self.strictest = max((at for at, _ in self._restricting + self._defaults), default=SEND)
        stems = {stem(glob) for level, glob in self._restricting if level and glob != "*"}
        compiled = re.compile if len(stems) <= _MOST_STEMS_FOR_RE else compile_pattern
        self.stems = compiled("|".join(sorted(stems)).encode()) if stems else None
        self.has_default = bool(self._defaults)
        self._exempt = {glob for _, exempt in self._defaults for glob in exempt}
        self._spelt_out = {glob.casefold() for _, glob in self._restricting}
        self.matching = lru_cache(maxsize=4)(self._matching)
        """The rules that match any of some columns."""

    def level(self, column: str) -> int:
        """Gives a column's level, under the rules and the defaults."""
        level = _level(self._restricting, column)
        for default, exempt in self._defaults:
            if not any(_matches_any(glob, exact_spellings(column)) for glob in exempt):
                level = max(level, default)
        return level

    def level_by_name(self, name: str) -> int:
        """Gives a name's level under only those rules that have a `column` selector."""
        return _level([rule for rule in self._restricting if rule[1] != "*"], name)

    def paths_through(self, keys: set[str]) -> set[str]:
        """Gives the rules' dotted columns, such as `user.email`, whose steps are all in `keys`."""
        paths = (glob for _, glob in self._restricting if "." in glob)
        return {p for p in paths if {*p.casefold().split(".")} <= {*map(str.casefold, keys)}}

    def spells_out(self, column: str) -> bool:
        """Tells whether a policy's author wrote this column's name, so that it is no value."""
        if any(_matches_any(glob, exact_spellings(column)) for glob in self._exempt):
            return True
        return not self._spelt_out.isdisjoint(whole_spellings(column))

    def names_a_column(self, text: str) -> bool:
        """Tells whether a query or a condition might name a covered column."""
        if not self.strictest or self._defaults:
            return bool(self._defaults)
        folded = text.casefold()
        for level, glob in self._restricting:
            # Not every engine quotes a name that has a space in it.
            if level and re.search(r"[^\w*?]", glob) and matcher(f"*{glob}*")(folded):
                return True
        names = set(re.findall(r"\w+", text))
        for quotes in ('"', "'", "`", r"[\[\]]"):
            names.update(re.split(quotes, text)[1:-1])
        # So many words are a list of values, and slow to clear.
        return len(names) > _MOST_WORDS or any(map(self.level, names))

    def content_rules(self, column: str | None) -> list[Rule]:
        """Gives the content rules for a column, or all of them for text of no known column."""
        if column is None or not self._content_rules:
            return self._content_rules
        spellings = possible_spellings(column)
        return [rule for rule in self._content_rules if _matches_any(rule.column or "*", spellings)]

    def _matching(self, columns: frozenset[str]) -> list[Rule]:
        spellings = {spelling for column in columns for spelling in possible_spellings(column)}
        rules = dict.fromkeys(self.rules)
        return [rule for rule in rules if not rule.column or _matches_any(rule.column, spellings)]


def _level(rules: list[tuple[int, str]], column: str) -> int:
    spellings = possible_spellings(column) if rules else set()
    return max((level for level, glob in rules if _matches_any(glob, spellings)), default=SEND)


def _matches_any(glob: str, spellings: Iterable[str]) -> bool:
    return any(map(matcher(glob), spellings))


def _selected(rule: Rule, source: RowSource) -> list[tuple[str, str | None]]:
    pairs = (
        (rule.datasource, source.datasource),
        (rule.suite, source.suite),
        (rule.dataset_name, source.dataset_name),
    )
    return [(glob, name) for glob, name in pairs if glob is not None]


def _may_apply(rule: Rule, source: RowSource) -> bool:
    if rule.values == "send":
        return _certainly_applies(rule, source)
    if not all(name is None or matches(glob, name) for glob, name in _selected(rule, source)):
        return False
    if rule.asset is None or source.asset is None or source.tables is None:
        return True
    spellings = {each for name in (source.asset, *source.tables) for each in _table_spellings(name)}
    # A query that leaves out the schema may still mean the table that the rule spells in full.
    table = rule.asset.casefold().rpartition(".")[2]
    return _matches_any(rule.asset, spellings) or table in source.tables


def _certainly_applies(rule: Rule, source: RowSource) -> bool:
    pairs = _selected(rule, source)
    if rule.asset is not None:
        joined = [None] if source.joined is None else source.joined
        pairs += ((rule.asset, name) for name in (source.asset, *joined))
    return all(name is not None and matches(glob, name) for glob, name in pairs)


def _table_spellings(name: str) -> set[str]:
    """Gives a table's name with and without its quotes, its schema, and a date at its end."""
    parts = re.sub("[\"'`\\[\\]]", "", name.casefold()).split(".")
    undated = re.sub(r"[_-](?:19|20)\d\d[\d_t-]*\Z", "", parts[-1])
    return {name.casefold(), undated, *(".".join(parts[-count:]) for count in (1, 2, 3))}
