"""Measures what the rules cost ordinary SQL.

    python -m devtools.public_sql FOLDER...

Each folder contains `.sql` files that other people wrote. For the queries in each, this prints how
many arrive unchanged by default, with their failing values, and how many keep those values under
a rule for a column that they never name. With `--list` it names the files that do not.
"""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path

from convalesce_rules import Rules
from convalesce_rules.document.origins import LONGEST_QUERY
from convalesce_rules.sql.grammar import split
from convalesce_rules.sql.lexer import readings
from tests.rules.documents import applied, column_rule, failing, forwarded, suite

_VALUE = "an ordinary value"


def _queries(folder: Path) -> Iterator[tuple[Path, str]]:
    """Yields each file's first query, unless it is a template or too long to cross whole."""
    for path in sorted(folder.rglob("*.sql")):
        text = path.read_text(encoding="utf-8-sig")
        for statement in split(readings(text)[0].tokens, ";"):
            # A table or a view is defined by a query, which is what an asset would contain.
            codes = [token.code for token in statement]
            start = next((at for at, code in enumerate(codes) if code in ("select", "with")), None)
            is_query = codes[0] in ("select", "with", "create", "(") and "function" not in codes
            if is_query and start is not None:
                while start and codes[start - 1] == "(":
                    start -= 1
                first = statement[start]
                query = text[first.start : statement[-1].end]
                if len(query) <= LONGEST_QUERY and not re.search(r"\{[{%#]", text):
                    yield path, query
                break


def _crosses(rules: Rules, query: str) -> tuple[bool, bool]:
    """Whether the query arrives unchanged, and whether the values of each of its aliases do."""
    columns = sorted({"id", *re.findall(r"(?i)\bas\s+(\w+)", query)})
    checks = [failing(column, [_VALUE]) for column in columns]
    sent = forwarded(suite(*checks, query=query))
    expected = json.dumps(sent).count(_VALUE)
    arrived = json.dumps(applied(rules, sent))
    return json.dumps(query) in arrived, arrived.count(_VALUE) == expected


def main() -> None:
    """Prints one row for each folder."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--list", action="store_true")
    arguments = parser.parse_args()
    default, ruled = Rules(), column_rule("never_named", "count")
    print(f"{'':40}{'queries':>10}{'whole by default':>18}{'spared by a rule':>18}")
    for folder in arguments.folders:
        total = whole = spared = 0
        for path, query in _queries(folder):
            is_whole, is_spared = all(_crosses(default, query)), all(_crosses(ruled, query))
            total, whole, spared = total + 1, whole + is_whole, spared + is_spared
            if arguments.list and not (is_whole and is_spared):
                print(f"  {'not spared' if is_whole else 'changed'}: {path}")
        print(f"{folder.name:40}{total:>10}{whole:>18}{spared:>18}")


if __name__ == "__main__":
    main()
