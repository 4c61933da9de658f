"""Defines the graph of a query's columns, and finds in it what one column may derive from.

Each node is an `Output`: one item of a select list. `graph_reader` builds the graph from a query.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from convalesce_rules.text.neighbours import is_value_field

# Engines cut long names short, Oracle at 30 characters.
_SHORTEST_CUT_NAME = 30


@dataclass(eq=False)
class ColumnSources:
    """What one column may derive from. Names are case-folded."""

    columns: set[str] = field(default_factory=set)
    keys: set[str] = field(default_factory=set)
    """Names inside a column: the steps of a JSON path, or a map's key."""
    other_words: set[str] = field(default_factory=set)
    """Other words that might name a column: qualifiers, keywords and the text of strings."""
    computed: bool = False
    """It is more than a new name for one column."""
    unnamed: bool = False
    """It may contain a column that the query never names, such as one picked by its position."""
    whole_row: bool = False
    """It contains all of a table's row, without the names of its columns."""

    def add(self, other: ColumnSources) -> None:
        """Makes it derive from whatever another does."""
        self.columns |= other.columns
        self.keys |= other.keys
        self.other_words |= other.other_words
        self.computed |= other.computed
        self.unnamed |= other.unnamed
        self.whole_row |= other.whole_row


@dataclass(eq=False)
class Output:
    """One item of a select list, or a run of columns whose names and number are not known."""

    sources: ColumnSources = field(default_factory=ColumnSources)
    name: str | None = None
    run: str | None = None
    """For a run, what it comes from. Runs that are equal in this have the same columns."""
    inputs: list[Output] = field(default_factory=list)
    """The outputs that it takes in by position, as a subquery or as a row."""
    references: set[str] = field(default_factory=set)
    """The names in it, each of which may be an alias from elsewhere in the query."""


Row = list[Output]


class ColumnGraph:
    """The outputs of every select list in one reading of a query."""

    def __init__(self) -> None:
        self.tables: set[str] = set()
        self.outputs: Row = []
        self.named: dict[str, Row] = {}
        self.nameless: Row = []
        """The outputs that the engine names, so that any column may be one of them."""
        self.of_any_value: Row = []
        """The keys by which a `SELECT *` picks rows, and so names each of its columns of values."""
        self.result_names: set[str | None] = set()
        self.selects = 0
        """The number of select lists. A part that cannot be followed counts as one too."""

    def reach(self, name: str) -> Iterable[Output]:
        """Gives every output that a column of this name may take its values from."""
        is_plain = self.selects == 1 and name in self.result_names
        waiting = [*self.named.get(name, ()), *(() if is_plain else self.nameless)]
        if name not in self.named:  # An engine numbers the second use of a name, or cuts it short.
            stem = re.sub(r"[_:]{1,2}\d{1,4}\Z", "", name)
            for given, group in self.named.items():
                if given == stem or (len(name) >= _SHORTEST_CUT_NAME and given.startswith(name)):
                    waiting += group
        reached: set[Output] = set()
        followed = {name}
        while waiting:
            if (output := waiting.pop()) not in reached:
                reached.add(output)
                waiting += output.inputs
                for reference in output.references - followed:
                    followed.add(reference)
                    waiting += self.named.get(reference, ())
        if self.of_any_value and any(map(is_value_field, followed)):
            reached.update(self.of_any_value)
        return reached

    def every_column(self) -> Row:
        """Gives the outputs from which any look-up starts."""
        return [*self.nameless, *(output for group in self.named.values() for output in group)]
