"""Decides what happens to a column's values, from the policies, its name and its lineage."""

from __future__ import annotations

import re
from copy import copy
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Optional

from convalesce_rules.document.levels import SECRET, SEND, unhashed
from convalesce_rules.document.origins import Origin
from convalesce_rules.text.names import Context, Secrecy, is_credential, kind_announced_by, secrecy

if TYPE_CHECKING:
    from convalesce_rules.policy.coverage import Coverage
    from convalesce_rules.policy.model import Policy, Rule
    from convalesce_rules.sql.graph import ColumnSources
    from convalesce_rules.sql.lineage import Lineage

_LONGEST_REMEMBERED_NAME = 256


class SelectorNames(NamedTuple):
    """The names by which a rule selects a validation. None is one that is not known."""

    datasource: Optional[str] = None
    asset: Optional[str] = None
    suite: Optional[str] = None
    dataset_name: Optional[str] = None


class Column(NamedTuple):
    """What was decided for one column, or for a key inside its cells."""

    name: Optional[str]
    level: int
    ambiguous_name: str = ""
    """Its name or its source's, if that only sometimes means a credential, as `token` does."""
    announced: str = ""
    """The kind of personal data that its name announces, for which bare digits then count."""
    content_rules: tuple[Rule, ...] = ()
    is_named_beside: bool = False
    """Whether the name stood beside one value, as a key or a neighbour, and not over a column."""

    def at(self, level: int) -> Column:
        """Gives the same column at another level."""
        return self if level == self.level else Column(self.name, level, *self[2:])

    def is_credential_value(self, value: Any) -> bool:
        """Whether a value confirms that the column's ambiguous name means a credential."""
        name = self.ambiguous_name
        return bool(name) and type(value) is str and is_credential(name, value, Context.COLUMN)


def strictness(column: Column) -> tuple[int, bool, bool]:
    """Gives the sort key by which the strictest of several columns is chosen."""
    return column.level, bool(column.ambiguous_name), bool(column.announced)


class Decision:
    """Decides for the rows of one table, file or query.

    `kinds` is the personal data that is looked for. `lineage` is that of the queries that made
    the rows, and `has_unknown_query` says that the document does not contain one of them whole.
    Any column may then derive from the `unread_names` that such a query has in it.
    """

    def __init__(
        self,
        kinds: frozenset[str],
        coverage: Coverage | None = None,
        lineage: Lineage | None = None,
        *,
        has_unknown_query: bool = False,
        unread_names: frozenset[str] = frozenset(),
        announced_kinds: frozenset[str] = frozenset(),
    ) -> None:
        self.coverage = coverage
        self._kinds = kinds
        self._lineage = lineage
        self._has_unknown_query = has_unknown_query
        self._unread_names = sorted(unread_names)
        self.announced_kinds = announced_kinds
        """The kinds of personal data for which the queries name a column."""
        self.strictest = coverage.strictest if coverage else SEND
        self.concerns_columns = bool(
            lineage or unread_names or self.strictest or (coverage and coverage.rules)
        )
        """Whether a column may be covered though its own name shows no cue."""
        self.singles_out_columns = bool(coverage and coverage.stems)
        """Whether some rule restricts a column by its name."""
        self.unknown = Column(None, unhashed(self.strictest), "", "", self._content_rules(None))
        """The decision for a value that belongs to no known column."""

    def column(self, name: object, within: Column | None = None) -> Column:
        """Decides for a column, or for a name inside a cell of the column `within`."""
        if type(name) is not str:
            return self.unknown
        decide = _remembered if len(name) <= _LONGEST_REMEMBERED_NAME else Decision._decide
        if within is None:
            return decide(self, name, None, SEND)
        return decide(self, name, (within.name or "")[-_LONGEST_REMEMBERED_NAME:], within.level)

    def column_beside(self, name: str, container: Column) -> Column:
        """Decides for a value in the column `container`, to which a neighbour gives a name."""
        named = self.column(name, container)
        if container.level and container.level >= named.level:
            return container
        # The neighbour's name is itself a value, so observers go on seeing the container's.
        return Column(
            container.name,
            named.level,
            named.ambiguous_name or container.ambiguous_name,
            named.announced or container.announced,
            named.content_rules,
            is_named_beside=True,
        )

    def with_unknown(self, unknown: Column) -> Decision:
        """Gives a copy that treats values of no known column as `unknown` says."""
        other = copy(self)
        other.unknown = unknown
        return other

    def level_by_name(self, name: str) -> int:
        """Gives a name's level under only those rules that have a `column` selector."""
        return self.coverage.level_by_name(name) if self.coverage else SEND

    def names_a_column(self, text: str) -> bool:
        """Whether a query or a condition may name a covered column, or an alias of one."""
        if not (self.coverage and self.strictest):
            return False
        aliases = self._lineage.names if self._lineage else ()
        covered = (name for name in aliases if self.column(name).level not in (SEND, SECRET))
        folded = text.casefold()
        return (
            self._has_unknown_query
            or self.coverage.names_a_column(text)
            or any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", folded) for name in covered)
        )

    def may_name_a_key(self, text: str) -> bool:
        """Quickly tells whether a text may contain a covered name, as `email=...` does."""
        stems = self.coverage.stems if self.coverage else None
        return bool(stems and stems.search(text.casefold().encode(errors="replace")))

    def computes_from_a_credential(self) -> bool:
        """Tells whether a query may pass a credential to a function, whose error would quote it."""
        used = self._lineage.selected(computed=True) if self._lineage else ()
        return Secrecy.CREDENTIAL in map(secrecy, (*used, *self._unread_names))

    def _decide(self, name: str, parent: str | None, least: int) -> Column:
        path = f"{parent}.{name}" if parent else name
        names, renamed, level = [name], [name], max(least, self.level_by_name(path))
        if parent is None:
            level = self.unknown.level if self._has_unknown_query else SEND
            level = max(level, self._level(name))
            names += self._unread_names
            if self._lineage:
                sources = self._lineage.sources(name)
                names += sorted({*sources.columns, *sources.keys})
                # A digest of `token` looks random and is no secret, so only a new name is judged.
                renamed = renamed if sources.computed else names
                level = max(level, self._derived_level(sources))
        if Secrecy.CREDENTIAL in map(secrecy, names):
            level = SECRET
        # A query may have given the text of any column this name.
        is_derived = self._lineage or self._has_unknown_query
        return Column(
            path,
            level,
            next((each for each in renamed if secrecy(each) is Secrecy.AMBIGUOUS), ""),
            next((kind for kind in map(kind_announced_by, names) if kind in self._kinds), ""),
            self._content_rules(None if is_derived else path),
            is_named_beside=parent is not None,
        )

    def _derived_level(self, sources: ColumnSources) -> int:
        if sources.whole_row:  # Any column may be in it, a credential too.
            return SECRET
        level = max(
            self.unknown.level if sources.unnamed else SEND,
            SEND,
            *map(self._level, sources.columns),
            *map(self.level_by_name, {*sources.keys, *sources.other_words}),
        )
        return unhashed(level) if sources.computed else level

    def _level(self, name: str) -> int:
        return self.coverage.level(name) if self.coverage else SEND

    def _content_rules(self, name: str | None) -> tuple[Rule, ...]:
        return tuple(self.coverage.content_rules(name)) if self.coverage else ()


_remembered = lru_cache(maxsize=16384)(Decision._decide)
# Without a policy or a query of interest all tables share one decision, and so its columns.
_unrestricted = cache(Decision)


def decide(
    policies: tuple[Policy, ...],
    kinds: frozenset[str],
    names: SelectorNames,
    origin: Origin,
    queries: tuple[str | None, ...] = (),
) -> Decision:
    """Makes the decision for an origin's rows, or for an expectation's `queries` over them.

    None among the queries stands for one that the document does not contain whole.
    """
    every = (origin.query, *queries)
    text = _joined(every)
    unread = origin.unread_names
    words = {*re.findall(r"\w+", text), *unread}
    announced = kinds.intersection(map(kind_announced_by, words))
    lineage = _lineage(text) if text else None
    made = partial(Decision, kinds, lineage=lineage, unread_names=unread, announced_kinds=announced)
    if not policies:
        names_secret = any(secrecy(word) is not Secrecy.ORDINARY for word in words)
        is_restricted = announced or names_secret or (lineage and lineage.takes_whole_row())
        return made() if is_restricted else _unrestricted(kinds)

    from convalesce_rules.policy.coverage import Coverage, RowSource  # Most hosts have no policy.

    table = origin.table.casefold()
    tables = {table, *table.split("/"), *(lineage.tables if lineage else ())} - {""}
    joined = None if None in queries else _lineage(_joined(queries)).tables if queries else ()
    coverage = Coverage(policies, RowSource(*names, None if None in every else tables, joined))
    return made(coverage, has_unknown_query=None in every)


def _joined(queries: tuple[str | None, ...]) -> str:
    return "\n;\n".join(filter(None, queries))


@lru_cache(maxsize=256)
def _lineage(query: str) -> Lineage:
    from convalesce_rules.sql.lineage import Lineage  # Many hosts have no query.

    return Lineage(query)
