"""Builds the graph of a query's columns, by recursive descent through its clauses.

There is no schema to consult, so a name means the same everywhere in the query, which can only
add sources. Scopes matter only to expand `*`, where columns are paired by position. What cannot
be followed, such as a table function or a pivot, becomes a source of every column.
"""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Sequence

from convalesce_rules.sql import grammar
from convalesce_rules.sql.grammar import Tokens
from convalesce_rules.sql.graph import ColumnGraph, ColumnSources, Output, Row
from convalesce_rules.sql.keys import path_keys, row_key_name, row_keys, words
from convalesce_rules.sql.lexer import Kind, Token, at, flatten, nest, readings, with_neighbours
from convalesce_rules.text.neighbours import is_value_field
from convalesce_rules.text.spans import MASK

MAX_LENGTH = 200_000
"""The longest query that is followed, in characters."""
# `SELECT *, *` doubles the columns at each step, so expansion has a limit of its own.
_MAX_EXPANDED_COLUMNS = 200_000
# Table functions whose rows come from their arguments alone. Any other may read a table.
_UNPACKS = (
    r"unnest|flatten|explode|inline|json|xmltable|generate|generator|^range$|sequence|split"
    r"|regexp|^stack$|^each$|^numbers$|^values$"
)
# These part an object's values from their keys, by which a rule would have covered them.
_DROPS_KEYS = r"jsonb?_(?:each(?:_text)?|tree)|each"
# These do so too, but are mostly given arrays. A query that gives them an object reads the keys.
_MAY_DROP_KEYS = frozenset({"flatten", "openjson"})
# In a select list, these can make several columns, whatever alias they are given.
_SPREADS = frozenset({"unnest", "inline", "inline_outer", "json_tuple", "stack", "untuple"})
# These keep a row's column names, so that the rules judge each of its values by name.
_KEEPS_NAMES = r"^(?:to_json|row_to_json|jsonb?_agg|array_agg|any_value|object_construct|struct)"
# A table is often named in the plural or by a letter, and then has no column of its own name.
_UNLIKE_A_COLUMN = r".{1,2}|.*[^su]s"
_ADDS_NO_TABLE = frozenset({"create", "declare", "set", "use"})
# Among the rows by table, the key for all that a select list reads. No table has this name.
_EVERY_TABLE = "(from)"


class UnreadableQuery(Exception):
    """The query cannot be followed under this reading."""


class _NotAQuery(UnreadableQuery):
    """Under this reading the text is no query, so that only the other readings count."""


def read_graphs(query: str, *, is_remote: bool = False) -> list[ColumnGraph]:
    """Gives a graph for each valid reading. `is_remote` marks a query in another's string."""
    graphs: list[ColumnGraph] = []
    for reading in readings(query) if len(query) <= MAX_LENGTH else ():
        tokens = nest(reading.tokens)
        if tokens is None or not reading.is_complete:
            continue
        try:
            graphs.append(_Reader(reading.tokens, tokens, is_remote=is_remote).graph)
        except _NotAQuery:
            continue
    if not graphs:
        raise UnreadableQuery
    return graphs


def _picks_by_pattern(expression: Tokens) -> bool:
    """Tells an expression with DuckDB's `columns('a.*')` in it."""
    return any(
        (before.code == "columns" and token.kind is Kind.GROUP)
        or (not grammar.is_subquery(token) and _picks_by_pattern(token.children))
        for before, token, _ in with_neighbours(expression)
    )


def _may_pick_a_credential(token: Token) -> bool:
    return token.is_string and re.search("pass(?![a-vx-z])|pwd|secret", token.name) is not None


class _Reader:
    """Fills a graph from one reading of a query. A method that reads a table gives its `Row`."""

    def __init__(self, flat: Tokens, nested: Tokens, *, is_remote: bool) -> None:
        self.graph = ColumnGraph()
        self._is_remote = is_remote
        # In scope: common table expressions, of which a recursive one is None while it is read,
        # and the tables of each `FROM` clause by name and alias.
        self._views: ChainMap[str, Row | None] = ChainMap()
        self._rows: ChainMap[str, Row] = ChainMap()
        self._aliases: set[str] = set()
        self._expanded = 0
        self._path_keys = {token.start for token in path_keys(flat)}
        self._row_keys = {token.start for token in row_keys(flat)}
        # Names that stand after a dot, and so are columns.
        self._qualified: set[str] = set()
        for before, token, _ in with_neighbours(flat):
            if token.code == "|>" or (token.code == MASK and before.code not in ("#", "/")):
                raise UnreadableQuery
            if before.code == "." and token.is_name:
                self._qualified.add(token.name)
        for statement in grammar.split(nested, ";"):
            self._statement(statement)

    def _statement(self, tokens: Tokens) -> None:
        if grammar.is_dotted_name(tokens):
            self._from(tokens)  # pandas takes a table's name for a query.
            return
        if tokens[0].code == "create":
            starts = (i for i, token in enumerate(tokens) if token.code in ("select", "with"))
            tokens = tokens[next(starts, 0) :]
        if grammar.starts_query(tokens) or tokens[0].code == "(":
            row = self._query(tokens)
            self._publish(row)
            self.graph.result_names = {output.name for output in row}
        elif tokens[0].code in _ADDS_NO_TABLE:
            self._unfollowed(tokens)
        else:
            raise _NotAQuery

    def _query(self, tokens: Tokens) -> Row:
        self._views = self._views.new_child()
        if at(tokens, 0).code == "with":
            tokens = self._common_tables(tokens[1:])
        first, *others = grammar.branches(tokens)
        row = self._branch(first.tokens)
        for operator, branch in others:
            other = self._branch(branch)
            if operator == "name":
                row = self._copy([*row, *other, Output(run="")])
            elif operator in ("union", "intersect"):
                row = self._pair(row, other)
        self._views = self._views.parents
        return row

    def _common_tables(self, tokens: Tokens) -> Tokens:
        """Reads what follows `WITH`, and gives the query after it."""
        is_recursive = at(tokens, 0).code == "recursive"
        position = int(is_recursive)
        while True:
            name, columns = at(tokens, position).name, at(tokens, position + 1)
            position += 1 + (columns.code == "(")
            start = position
            while at(tokens, position).code in ("as", "not", "materialized"):
                position += 1
            if position == start or at(tokens, position).code != "(":
                raise UnreadableQuery
            if is_recursive:
                self._views[name] = None
            row = self._query(tokens[position].children)
            self._views[name] = self._rename(row, columns.children) if columns.children else row
            self._publish(self._views[name] or [])
            if at(tokens, position + 1).code != ",":
                return tokens[position + 1 :]
            position += 2

    def _branch(self, tokens: Tokens) -> Row:
        first = at(tokens, 0)
        if first.code == "(":
            self._subqueries(tokens[1:])
            return self._query(first.children)
        if first.code == "table":
            return self._from(tokens[1:])
        if first.code == "values":
            rows = [grammar.split(each[-1].children or each) for each in grammar.split(tokens[1:])]
            return [self._expression([t for cell in cells for t in cell]) for cells in zip(*rows)]
        if first.code not in ("select", "from"):
            raise UnreadableQuery
        self.graph.selects += 1
        self._rows = self._rows.new_child()
        select, tables, rest = grammar.clauses(tokens)
        every = self._rows[_EVERY_TABLE] = self._from(tables)
        row = [each for item in grammar.split(select) for each in self._item(item, every)]
        self._subqueries(rest)
        self._name_values([*tables, *rest], row if select else every)
        self._rows = self._rows.parents
        return row if select else every

    def _name_values(self, filters: Tokens, row: Row) -> None:
        """Notes that under `WHERE key = 'email'`, the column `value` derives from `email`."""
        strings = flatten(filters) if self._row_keys else ()
        keys = {row_key_name(token) for token in strings if token.start in self._row_keys}
        if not keys:
            return
        picked = Output(ColumnSources(keys=keys, unnamed=MASK in keys))
        for output in row:
            if output.run is not None:
                self.graph.of_any_value.append(picked)
            elif any(map(is_value_field, output.sources.columns | output.sources.keys)):
                output.inputs.append(picked)

    def _from(self, tokens: Tokens) -> Row:
        every: Row = []
        for table, condition, merges_columns in grammar.joined(tokens):
            every += self._table(table)
            self._subqueries(condition)
            if merges_columns:
                every.append(Output(run=""))
        return every

    def _table(self, tokens: Tokens) -> Row:
        """Reads one table of a `FROM` clause, with its alias and whatever follows that."""
        if any(token.code in ("#", "/") for token in tokens[1:]):
            raise _NotAQuery
        if tokens[0].code == "view" and len(tokens) > 2:  # `LATERAL VIEW [OUTER] explode(a) t AS b`
            return [self._unfollowed(tokens[1:])]
        parts = [part.name for part in grammar.dotted(tokens)]
        length = max(1, 2 * len(parts) - 1)
        if grammar.is_subquery(tokens[0]):
            self._publish(row := self._query(tokens[0].children))
        elif tokens[0].code == "(":
            row = self._from(tokens[0].children)
        elif parts and at(tokens, length).code == "(":
            length += 1
            row = [self._table_function(tokens[:length])]
        elif len(parts) > 1 and parts[0] in self._rows:  # `FROM t, t.items` unpacks a column.
            row = [self._unfollowed(tokens[:length])]
            self.graph.tables.add(".".join(parts))
        elif parts and at(tokens, length).code not in ("-", "*", "."):
            row = self._named_table(".".join(parts))
            self._rows[parts[-1].rpartition(".")[2]] = row
        else:  # A file, a stage, a template, or a name with a dash in it.
            while at(tokens, length).start == tokens[length - 1].end:
                length += 1
            spelt = " ".join(token.name for token in flatten(tokens[:length]))
            self.graph.tables.update(re.findall(r"\w+", spelt))
            row = [Output(ColumnSources(unnamed=True), run=spelt)]
        return self._alias(row, [token for token in tokens[length:] if token.code != "as"])

    def _named_table(self, name: str) -> Row:
        if name not in self._views and name != "{batch}":
            self.graph.tables.add(name)
        return self._copy(self._views.get(name) or [Output(ColumnSources(unnamed=True), run=name)])

    def _table_function(self, call: Tokens) -> Output:
        name, arguments = call[-2].name, call[-1].children
        if name == "table":
            name = at(arguments, 0).name
        if re.search(_UNPACKS, name):
            output = self._unfollowed(call)
            if not self._drops_keys(name):
                return output
        else:
            # What stands before `=` here is an option's name, and no column's.
            values = [token for _, token, after in with_neighbours(arguments) if after.code != "="]
            output = self._unfollowed(values)
            for token in flatten(call):
                self.graph.tables.update(re.findall(r"\w+", token.name))
                if token.is_string and re.search(r"\bselect\b", token.name):  # As in `dblink`.
                    output.inputs += self._remote_outputs(token.text)
        return Output(ColumnSources(unnamed=True), run=f"{name} {call[0].start}", inputs=[output])

    def _remote_outputs(self, query: str) -> Row:
        """Gives all that a query in a string selects. One inside that again is not followed."""
        if self._is_remote:
            raise UnreadableQuery
        graphs = read_graphs(re.sub(r"""(['"])\1""", r"\1", query), is_remote=True)
        outputs = [output for graph in graphs for output in graph.every_column()]
        self.graph.outputs += (output for graph in graphs for output in graph.outputs)
        return outputs

    def _alias(self, row: Row, tokens: Tokens) -> Row:
        """Applies what follows a table: an alias, new names for its columns, a pivot or a hint."""
        first, second = at(tokens, 0), at(tokens, 1)
        if second.code == "(" and first.code not in ("with", "pivot", "unpivot", "tablesample"):
            items = grammar.split(second.children)
            if all(len(item) <= 2 for item in items):
                row, tokens = self._rename(row, second.children), [first, *tokens[2:]]
        if len(tokens) > 1:
            row = [*row, self._unfollowed(tokens)]
        for token in tokens:
            if token.kind not in (Kind.SIGN, Kind.GROUP, Kind.NUMBER):
                self._rows[token.name] = row
                self._aliases.add(token.name)
        return row

    def _item(self, item: Tokens, every: Row) -> Row:
        """Reads one item of a select list. `every` is what `*` stands for."""
        if item[0].code == "as" and at(item, 1).code in ("struct", "value") and len(item) > 2:
            row = self._item(item[2:], every)
            if item[1].code == "value":  # Its fields become the columns.
                self.graph.nameless += (output for output in row if output.run is None)
            return row
        for index, (before, token, _) in enumerate(with_neighbours(item)):
            if token.code == "*" and (index == 0 or before.code == "."):
                return self._star(item[: max(0, index - 1)], item[index + 1 :], every)
        expression, alias = grammar.aliased(item)
        output = self._expression(expression)
        if alias is not None and _picks_by_pattern(expression):  # The alias hides what it picked.
            output.sources.whole_row = True
        if alias is None and grammar.is_dotted_name(expression):
            alias = expression[-1]
        if alias is not None and alias.text != MASK:
            output.name = alias.name
            self._define(alias.name, output)
        if at(expression, 0).code in _SPREADS:
            self.graph.nameless.append(output)
        return [output]

    def _star(self, owner: Tokens, modifiers: Tokens, every: Row) -> Row:
        if owner:
            is_table = grammar.is_dotted_name(owner) and owner[-1].name in self._rows
            every = self._rows[owner[-1].name] if is_table else self._fields(owner)
        row = self._copy(every)
        for index in range(0, len(modifiers), 2):
            keyword, listed = modifiers[index].code, at(modifiers, index + 1)
            items = grammar.split(listed.children or [listed])
            if keyword in ("except", "exclude"):
                dropped = {item[-1].name for item in items}
                row = [output for output in row if output.name not in dropped]
                if any(output.run is not None for output in row):
                    row.append(Output(run=f"without {sorted(dropped)}"))
            elif keyword == "replace" and listed.children:
                changed = [output for item in items for output in self._item(item, every)]
                row = [*row, *changed, Output(run="")]
            else:
                rest = self._unfollowed(modifiers[index:])
                rest.sources.unnamed |= keyword == "apply"
                return [*row, rest]
        return row

    def _fields(self, struct: Tokens) -> Row:
        """Spreads a struct. If it is a table's row, as in `IF(a, t, u).*`, the names are kept."""
        fields = self._unfollowed(struct)
        runs = [output for output in fields.inputs if output.run]
        fields.inputs = [output for output in fields.inputs if not output.run]
        fields.sources.whole_row = False
        return [fields, *runs]

    def _expression(self, tokens: Tokens) -> Output:
        is_column = grammar.is_dotted_name(tokens)
        output = Output(ColumnSources(computed=not is_column))
        self.graph.outputs.append(output)
        self._collect(tokens, output, "")
        self._name_values(tokens, [output])
        if is_column and not tokens[-1].is_name:
            output.sources.columns.add(tokens[-1].name)
        return output

    def _collect(self, tokens: Tokens, output: Output, function: str) -> None:
        """Records all that an expression refers to. `function` is the one that it is given to."""
        sources = output.sources
        for index, (before, token, after) in enumerate(with_neighbours(tokens)):
            if token.kind is Kind.GROUP:
                if before.code in ("count", "exists"):
                    self._subqueries([token])
                elif grammar.is_subquery(token):
                    output.inputs += self._query(token.children)
                else:
                    sources.unnamed |= before.code == "columns" or before.code == "identifier"
                    if before.code == "columns":  # Its pattern may pick a credential by a part.
                        sources.whole_row |= any(map(_may_pick_a_credential, flatten([token])))
                    self._collect(token.children, output, before.code or function)
            elif token.code == "*":
                if index == 0 or before.code in (",", "distinct"):  # As in `concat(*)`.
                    row = self._rows.get(_EVERY_TABLE, [])
                    self._take_row(row, output, function, is_certain=True)
            elif token.kind is Kind.SIGN:
                is_position = token.code == "#" and after.kind is Kind.NUMBER
                is_position = is_position and not before.ends_operand
                if is_position or token.code[1:].isdigit():
                    sources.unnamed = True
                    output.inputs += self._copy(self._rows.get(_EVERY_TABLE, []))
                sources.unnamed |= token.code == MASK
            elif token.kind is not Kind.NUMBER and before.code not in ("as", "::"):
                self._word(tokens, index, output, function)

    def _word(self, tokens: Tokens, index: int, output: Output, function: str) -> None:
        """Records one name, keyword or string."""
        before, token, after = at(tokens, index - 1), tokens[index], at(tokens, index + 1)
        name, sources = token.name, output.sources
        if token.kind is Kind.WORD and after.code == "(":
            if self._drops_keys(name):
                for column in ("value", "atom"):
                    self._define(column, Output(ColumnSources(computed=True, unnamed=True)))
            return
        if after.code == "=>":  # The name of an argument.
            return
        sources.other_words |= words(name)
        is_key = token.start in self._path_keys
        if is_key:
            sources.keys |= words(name)
        # A host that blanked the query's literals may have blanked this name.
        sources.unnamed |= name == MASK and (is_key or token.kind is Kind.QUOTED)
        if token.kind is Kind.STRING:
            return
        output.references |= words(name)
        row = self._rows.get(name)
        if after.code == ".":
            if row is not None and at(tokens, index + 2).code == "*":
                self._take_row(row, output, function, is_certain=True)
            elif row is None and at(tokens, index + 2).name not in self._rows:
                sources.keys.add(name)  # A struct, or a function's schema.
        elif token.is_name or before.code == ".":
            # A column takes precedence over a table of the same name.
            if row is not None and name not in self._qualified:
                is_certain = (
                    name in self._aliases
                    or after.code == "::"
                    or function == "cast"
                    or (not function and re.fullmatch(_UNLIKE_A_COLUMN, name) is not None)
                )
                self._take_row(row, output, function, is_certain=is_certain)
            sources.columns.add(name)

    def _drops_keys(self, function: str) -> bool:
        reads_keys = function in _MAY_DROP_KEYS and "key" in self._qualified
        return reads_keys or re.fullmatch(_DROPS_KEYS, function) is not None

    def _take_row(self, row: Row, output: Output, function: str, *, is_certain: bool) -> None:
        """Makes an output derive from a whole row. `SELECT city FROM city` is not certain to."""
        output.inputs += self._copy(row)
        output.sources.computed = True
        if is_certain and not re.search(_KEEPS_NAMES, function):
            output.sources.whole_row |= any(each.run and each.sources.unnamed for each in row)

    def _subqueries(self, tokens: Tokens) -> None:
        """Reads the subqueries of a condition, which use tables but add no column to the result."""
        for token in tokens:
            if grammar.is_subquery(token):
                self._query(token.children)
            elif token.children:
                self._subqueries(token.children)

    def _pair(self, row: Row, other: Row) -> Row:
        """Gives each column of a union the values that stand at its position in another branch."""
        pairs = list(zip(row, other))
        is_aligned = len(row) == len(other) and all(a.run == b.run != "" for a, b in pairs)
        if not is_aligned:
            mixed = Output(ColumnSources(computed=True), run="", inputs=self._copy(other))
            return [*row, mixed]
        paired: Row = []
        for first, second in pairs:
            both = Output(name=first.name, run=first.run, inputs=[first, second])
            both.sources.unnamed = first.run is not None and first.sources.unnamed
            if first.name is not None:
                self._define(first.name, both)
            paired.append(both)
        return paired

    def _rename(self, row: Row, names: Tokens) -> Row:
        """Applies a list of new names, as in `AS t(a, b)`."""
        is_counted = all(output.run is None for output in row)
        everything = Output(ColumnSources(computed=True), inputs=self._copy(row))
        renamed: Row = []
        for index, item in enumerate(grammar.split(names)):
            source = row[index] if is_counted and index < len(row) else everything
            renamed.append(Output(name=item[0].name, inputs=[source]))
            self._define(item[0].name, renamed[-1])
        return renamed + (row[len(renamed) :] if is_counted else [*row, Output(run="")])

    def _unfollowed(self, tokens: Tokens) -> Output:
        """Makes all that some tokens refer to a source of every column."""
        output = Output(ColumnSources(computed=True), run="")
        self._collect(tokens, output, "struct")
        self.graph.outputs.append(output)
        self.graph.nameless.append(output)
        self.graph.selects += 1
        return output

    def _publish(self, row: Row) -> None:
        """Lets any name refer to those of a table's columns that the engine names."""
        self.graph.nameless += (output for output in row if output.name is None and not output.run)

    def _define(self, name: str, output: Output) -> None:
        self.graph.named.setdefault(name, []).append(output)

    def _copy(self, row: Sequence[Output]) -> Row:
        """Copies a row, and counts its columns against the limit on expansion."""
        self._expanded += len(row)
        if self._expanded > _MAX_EXPANDED_COLUMNS:
            raise UnreadableQuery
        return list(row)
