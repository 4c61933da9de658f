"""SQL fails closed, on generated queries. Real SQLite says where a value flows."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from convalesce_rules import Rules, validations
from convalesce_rules.sql.literals import without_literals
from tests.rules.documents import applied, column_rule, failing, forwarded, suite

PLANTED = "Zq"
NOISE = [
    "ticket #12",
    "it's",
    'a "b',
    "\\",
    "$$",
    "(",
    "select",
    "from t --",
    "[",
    "`",
    "// x",
    ";",
]
KEYWORD_ALIASES = ["at", "end", "desc", "over", "window", "rows", "first", "filter", "partition"]
EXPRESSIONS = [
    *("{a}", "{a}", "({a})", "lower({a})", "{a} || {b}", "cast({a} as text)", "{a} collate nocase"),
    *("coalesce(null, {a}, {s})", "case when {b} is not null then {a} else {s} end"),
    *("replace({a}, {s}, {s})", "(select {a})", "max({a}) over (partition by {b})"),
    *("json_array({a}, {n}) ->> 0", "(select x from (select {a} as x))"),
    *("{a} is distinct from {b}", "instr({a}, {q})", "{a} like {s} escape '\\'", "{n} * 1 || {a}"),
]


class Writer:
    """Writes one query over `people`. With a `secret` column it may name that, and else never."""

    def __init__(self, seed, secret=None):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.secret = secret
        self.count = 0

    def gap(self):
        noise = f"{self.pick(NOISE)} {PLANTED} {self.pick(NOISE)}"
        return self.pick([" "] * 6 + ["\n\t", "\r\n", f" /* {noise} */ ", f" -- {noise}\n", "/**/"])

    def join(self, *parts):
        return "".join(part + self.gap() for part in parts)

    def string(self):
        return "'" + f"{PLANTED}{self.pick([*NOISE, '#N/A', '/*', ''])}".replace("'", "''") + "'"

    def quoted(self, name):
        forms = ['"{}"', "`{}`", "[{}]"] + ["{}"] * 4 * (name not in KEYWORD_ALIASES)
        return self.pick(forms).format(self.pick([name, name.upper()]))

    def new_name(self):
        self.count += 1
        return f"c{self.count}"

    def expression(self, columns):
        a, b = (self.quoted(self.pick(columns)) for _ in range(2))
        if self.secret and "state" in columns and self.random.random() < 0.2:
            a = self.pick(["(doc ->> '{}')", "json_extract(doc, '$.{}')"]).format(self.secret)
        values = {"s": self.string(), "q": f'"{PLANTED}@x"', "n": "7170"}
        return self.pick(EXPRESSIONS).format(a=a, b=b, **values)

    def select(self, depth, width):
        """Gives a query and the names of its columns."""
        table, columns = self.table(depth)
        spare = self.random.sample(KEYWORD_ALIASES, width)
        names = [self.pick([self.new_name(), self.new_name(), keyword]) for keyword in spare]
        items = [
            self.join(self.expression(columns), *self.pick([["as"], []]), self.alias(name))
            for name in names
        ]
        where = ["where", self.string(), "is not null"] * self.pick([0, 1])
        return self.join("select", ", ".join(items), "from", table, *where), names

    def alias(self, name):
        return self.pick([self.quoted(name), f"'{name}'", name])

    def query(self, depth):
        width = self.pick([1, 2, 3])
        text, names = self.select(depth, width)
        form = self.pick(["plain", "plain", "union", "with", "renamed"])
        if form == "union":
            text = self.join(text, self.pick(["union", "union all"]), self.select(depth, width)[0])
        elif form != "plain":
            view, listed = self.new_name(), ""
            if form == "renamed":
                names = [self.new_name() for _ in names]
                listed = f"({', '.join(map(self.quoted, names))})"
            text = self.join("with", view + listed, f"as ({text})", "select * from", view)
        return text, names

    def table(self, depth):
        if depth and self.random.random() < 0.7:
            text, names = self.query(depth - 1)
            return self.join(f"({text})", self.pick(["", self.new_name()])), names
        columns = ["id", "state", *[self.secret] * 2 * bool(self.secret)]
        if self.random.random() < 0.2:
            columns.remove("id")  # `json_each` has one too.
            unpacked = self.quoted(self.pick(columns))
            # Its `value` may come from any key of an object, so that any rule covers it.
            return f"people, json_each(json_array({unpacked}))", [
                *columns,
                *["value"] * 2 * bool(self.secret),
            ]
        return self.quoted("people"), columns


def run(query, secret, value):
    """Gives each column's values, in a table whose secret column and key hold `value`."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"create table people (id, state, doc, {secret})")
        row = [json.dumps({secret: value}), value]
        database.execute("insert into people values (1, 'ny', ?, ?)", row)
        cursor = database.execute(query)
        rows = cursor.fetchall()
        return {each[0]: {row[at] for row in rows} for at, each in enumerate(cursor.description)}


def valid_queries(secret, column, count):
    """SQLite refuses some keywords as aliases, and those queries are passed over."""
    found = 0
    for seed in range(20 * count):
        query, _ = Writer(seed, secret).query(depth=seed % 3)
        try:
            first, second = run(query, column, "ann"), run(query, column, f"{PLANTED}@x bob")
        except sqlite3.OperationalError:
            continue
        yield query, list(first), {name for name in first if first[name] != second[name]}
        if (found := found + 1) == count:
            return
    pytest.fail("too few of the generated queries are valid")


def crossed(rules, query, columns):
    """Gives the query as it crosses, and the columns whose values do."""
    document = forwarded(suite(*(failing(name, ["a value"]) for name in columns), query=query))
    (validation,) = validations(applied(rules, document))
    sent = {n for n, one in zip(columns, validation.results) if "a value" in json.dumps(one)}
    return validation.batch_spec["query"], sent


@pytest.mark.parametrize(
    ("secret", "rules"), [("email", column_rule("email", "count")), ("password", Rules())]
)
def test_whatever_a_hidden_column_flows_into_is_hidden_and_the_query_has_no_literals(secret, rules):
    flows = 0
    for query, columns, changed in valid_queries(secret, secret, 250):
        text, sent = crossed(rules, query, columns)
        assert not sent & changed, query
        if secret in query.lower():
            assert PLANTED not in text, query
            assert "7170" not in text, query
        flows += bool(changed)
    assert flows > 50


@pytest.mark.parametrize("rules", [column_rule("email", "count"), Rules()], ids=["rule", "default"])
def test_a_query_that_names_no_hidden_column_costs_nothing(rules):
    for query, columns, _ in valid_queries(None, "email", 250):
        assert crossed(rules, query, columns) == (query, {*columns}), query


def test_a_query_without_its_literals_stays_as_it_is():
    for query, _, _ in valid_queries("email", "email", 150):
        once = without_literals(query)
        assert without_literals(once) == once, query


STRINGS = [
    *("'{}'", "'a''{}'", r"'a\'{}'", r"E'a\'{}'", "N'{}'", '"{}"', r'"a\"{}"', "$${}$$"),
    *("$t$a$$'{}$t$", "'''a'{}'''", '"""a"{}"""', "q'[a'{}]'", r"r'{}\'", r"'{}\'", "['{}']"),
]
COMMENTS = ["-- {}'\n", "# {}'\n", "#{}\n", "// {}'\n", "/* '{} */", "/* /* a */ {} */", "--{}\r\n"]


@pytest.mark.parametrize("string", STRINGS)
@pytest.mark.parametrize("comment", COMMENTS)
def test_no_dialects_way_to_quote_or_comment_keeps_a_value_or_hides_a_column(string, comment):
    string, comment = string.format(PLANTED), comment.format(PLANTED)
    query = f"select instr(a, {string}), {comment} email as c, {string} || b from t"
    text, sent = crossed(column_rule("email", "count"), query, ["c"])
    assert PLANTED not in text
    assert not sent
