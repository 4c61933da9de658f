"""Says which tables a query uses, and what each of its columns may derive from.

The rules need this because a query can rename a covered column: `SELECT email AS contact`.
"""

from __future__ import annotations

import re

from convalesce_rules.sql.graph import ColumnGraph, ColumnSources
from convalesce_rules.sql.graph_reader import UnreadableQuery, read_graphs


class Lineage:
    """The tables and columns of a query, under every reading of it."""

    def __init__(self, query: str) -> None:
        self.opaque = False
        """The query cannot be read at all, so that any column may derive from anything."""
        self._graphs: list[ColumnGraph] = []
        try:
            self._graphs = read_graphs(query)
        except UnreadableQuery:
            self.opaque = True
        self._words = set(re.findall(r"\w+", query.casefold())) if self.opaque else set()
        self.tables = self._words.union(*(graph.tables for graph in self._graphs))
        self.names = [*{name: None for graph in self._graphs for name in graph.named}]
        """The names that the query gives to columns."""

    def sources(self, column: str) -> ColumnSources:
        """Gives all that a column of the result may derive from."""
        found = ColumnSources(set(self._words), computed=self.opaque, unnamed=self.opaque)
        for graph in self._graphs:
            for output in graph.reach(column.casefold()):
                found.add(output.sources)
        return found

    def selected(self, *, computed: bool = False) -> set[str]:
        """Gives every column and key in any select list, or only those that are computed from."""
        every = (output.sources for graph in self._graphs for output in graph.outputs)
        chosen = [each.columns | each.keys for each in every if each.computed or not computed]
        return self._words.union(*chosen)

    def takes_whole_row(self) -> bool:
        """Whether `ColumnSources.whole_row` may be set for any column."""
        return any(output.sources.whole_row for graph in self._graphs for output in graph.outputs)
