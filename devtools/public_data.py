"""Measures what the default rules cost ordinary data.

    python -m devtools.public_data [--list] FOLDER...

Each folder contains `.csv` tables or `.log` files that other people wrote. Every column, and every
log as a column of lines, passes through the rules as failing values, twenty at a time as GX lists
them. This prints how many distinct cells changed, and exits with 1 above 0.01%.
"""

from __future__ import annotations

import argparse
import csv
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from convalesce_rules import Rules
from tests.rules.documents import failing, judged

_MOST_ROWS = 5_000
_VALUES_IN_A_RESULT = 20
_MOST_CHANGED = 0.0001


def _columns(path: Path) -> Iterator[tuple[str, list[str]]]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        if path.suffix == ".log":
            rows = [["line"], *([line.rstrip("\r\n")] for line in islice(file, _MOST_ROWS))]
        else:
            rows = list(islice(csv.reader(file), _MOST_ROWS))
    for index, name in enumerate(rows[0] if rows else ()):
        cells = (row[index] for row in rows[1:] if index < len(row) and row[index])
        yield name, list(dict.fromkeys(cells))


def _changes(rules: Rules, name: str, cells: list[str]) -> Iterator[tuple[str, object]]:
    for start in range(0, len(cells), _VALUES_IN_A_RESULT):
        sent = cells[start : start + _VALUES_IN_A_RESULT]
        arrived = judged(rules, failing(name, sent))["result"]["partial_unexpected_list"]
        arrived = arrived if isinstance(arrived, list) else [arrived] * len(sent)
        yield from ((before, after) for before, after in zip(sent, arrived) if before != after)


def main() -> int:
    parser = argparse.ArgumentParser(description="Counts the ordinary cells that the rules change.")
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--list", action="store_true", help="print each cell that changes")
    options = parser.parse_args()
    csv.field_size_limit(2**30)
    rules, all_cells, all_changed = Rules(), 0, 0
    for folder in options.folders:
        paths = sorted(path for path in folder.rglob("*") if path.suffix in (".csv", ".log"))
        cells = changed = 0
        for path in paths:
            for name, column in _columns(path):
                changes = list(_changes(rules, name, column))
                cells, changed = cells + len(column), changed + len(changes)
                for before, after in changes if options.list else ():
                    print(f"  {path.name} {name!r}: {before!r} -> {after!r}")
        print(f"{folder.name}: {changed:,} of {cells:,} cells changed, in {len(paths):,} files")
        all_cells, all_changed = all_cells + cells, all_changed + changed
    print(f"In all: {all_changed / max(all_cells, 1):.4%}")
    return int(all_changed > _MOST_CHANGED * all_cells)


if __name__ == "__main__":
    sys.exit(main())
