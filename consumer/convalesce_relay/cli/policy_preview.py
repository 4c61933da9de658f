"""Carries out `policy diff`, and prints what it found."""

import shlex
import sys
from collections.abc import Collection
from pathlib import Path

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from convalesce_relay import wiring
from convalesce_relay.cli.filters import require_all_opened
from convalesce_relay.cli.terminal import Exit, load_config, progress_bar, say_json
from convalesce_relay.operations.policy_diff import Counts, PolicyDiff, Preview, Row, Unmatched
from convalesce_relay.selection import Selection
from convalesce_relay.state.own_settings import read_policy
from convalesce_relay.state.topic_state import TopicState
from convalesce_relay.text import counted, printable

_WORDS = {"send": "sent", "shape": "shape only", "fingerprint": "fingerprinted"}
_CHANGES = {"tighter": "green", "looser": "bold red", "none": "dim"}

# In a pipe, a row stays on one line, where it can be grepped.
_console = Console(width=None if sys.stdout.isatty() else 10_000)


def preview(file: str, selection: Selection, every_row: bool, as_json: bool) -> None:
    text = read_policy(file, "policy file")
    config = load_config()
    cluster = wiring.cluster(config)
    state = TopicState(config, cluster)
    is_relays_file = state.own.watches(Path(file))
    events = wiring.event_reader(config, cluster)
    policy_diff = PolicyDiff(state, events, wiring.keyring(config))
    with progress_bar("Previewing") as show_progress:
        found = policy_diff.run(text, selection, show_progress, is_relays_file)
    if as_json:
        _say_preview_json(found, every_row)
    else:
        _say_preview(found, file, every_row, is_relays_file)
    require_all_opened(events.documents)
    if found.unmatched or not found.events:
        raise typer.Exit(Exit.NEEDS_ATTENTION)


def _say_preview_json(found: Preview, every_row: bool) -> None:
    for row in found.rows if every_row else found.changed:
        say_json({"type": "column", **row._asdict(), "change": row.change})
    for each in found.unmatched:
        say_json({"type": "unmatched_rule", **each._asdict(), "rule": str(each.rule)})
    counts = {"events": found.events, "unreadable": found.unreadable}
    say_json({"type": "summary", "revision": found.revision, **counts})


def _say_preview(found: Preview, file: str, every_row: bool, is_relays_file: bool) -> None:
    if found.unreadable:
        _say(f"Passed over {counted(found.unreadable, 'record')} that cannot be read.", "yellow")
    if not found.events:
        _say("No stored event is in this range, so the policy was not tried: widen the range.")
        return
    against = f"revision {found.revision}" if found.revision else "today's rules"
    _say(f"{file} against {against}, over {counted(found.events, 'event')}", "bold")
    _say()
    say_rows(found.rows if every_row else found.changed)
    for line in _totals(found.rows, every_row):
        _say(line)
    for each in found.unmatched:
        _say()
        _say(f"The rule on line {each.line} matches nothing: {each.rule}", "bold yellow")
        for line in _reasons(each):
            _say(f"  {line}")
    if not (found.unmatched or is_relays_file):
        _say()
        _say(f"To put it in force: convalesce-relay policy apply {shlex.quote(file)}", "dim")


def say_rows(rows: list[Row]) -> None:
    if rows:
        _console.print(_table(rows))
        _say()


def _say(line: str = "", style: str = "") -> None:
    _console.print(Text(printable(line), style), soft_wrap=True)


def _table(rows: list[Row]) -> Table:
    columns = [
        Column(name, justify="right" if name == "Values" else "left", overflow="fold")
        for name in ("Asset", "Column", "Values", "Now", "Would be", "Change")
    ]
    table = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for row, following in zip(rows, [*rows[1:], rows[-1]]):
        column = Text(printable(row.column)) if row.column else Text("(no column)", "italic")
        style = _CHANGES[row.change]
        table.add_row(
            Text(printable("/".join(name or "?" for name in (row.datasource, row.asset)))),
            column.append(f" <{row.content}>" if row.content else "", "cyan"),
            f"{max(sum(row.now.values()), sum(row.would.values())):,}",
            _in_words(row.now, row),
            Text(_in_words(row.would, row), style),
            Text("" if row.change == "none" else row.change, style),
            end_section=following[:2] != row[:2],
        )
    return table


def _in_words(counts: Counts, row: Row) -> str:
    words = {**_WORDS, "count": "masked" if row.content else "withheld"}
    if len(counts) <= 1:
        return words[next(iter(counts), "count")]
    return ", ".join(f"{count:,} {words[treatment]}" for treatment, count in counts.items())


def _totals(rows: list[Row], every_row: bool) -> list[str]:
    def columns(change: str) -> set[tuple[object, ...]]:
        return {row[:3] for row in rows if row.change == change}

    tighter, looser = columns("tighter"), columns("looser")
    parts = [f"{_columns_in_words(tighter)} would show less"] if tighter else []
    parts += [f"{_columns_in_words(looser)} would show MORE"] if looser else []
    summary = ", and ".join(parts) or "nothing would change"
    lines = [f"{summary[0].upper()}{summary[1:]}."]
    plain = {row[:3] for row in rows if "send" in row.would} - tighter - looser
    if plain and not every_row:
        lines.append(f"Still sent unchanged: {_columns_in_words(plain)}, which --all lists.")
    return lines


def _columns_in_words(columns: Collection[tuple[object, ...]]) -> str:
    """Counts the rows' columns, and mentions `(no column)` apart. Each ends with its name."""
    named = sum(1 for *_, name in columns if name)
    parts = [counted(named, "column")] if named else []
    parts += ["the values with no column"] if named < len(columns) else []
    return " and ".join(parts)


def _reasons(unmatched: Unmatched) -> list[str]:
    reasons = [
        f"No {selector} has that name." + (f" Nearest: {', '.join(names)}" if names else "")
        for selector, names in unmatched.nearest.items()
    ]
    if not reasons and unmatched.rule.content:
        return [f"No {' or '.join(unmatched.rule.content)} was found there."]
    return reasons or ["Each name exists, but no result has them together."]
