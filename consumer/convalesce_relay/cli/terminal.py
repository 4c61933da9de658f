"""Gives commands what they share: options, signals, and output in which users' text stays text.

Every command imports this, so it must load quickly and without the Kafka client.
"""

import json
import logging
import os
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from enum import IntEnum
from typing import Annotated, Any, Callable, Optional

import typer

from convalesce_events.event import Event
from convalesce_relay.settings import Config, read_config
from convalesce_relay.telemetry import logs
from convalesce_relay.text import moment, printable


class Exit(IntEnum):
    """The exit codes that all commands share."""

    FAILED = 1
    BAD_SETTINGS = 2
    NEEDS_ATTENTION = 3
    INTERRUPTED = 130


AsJson = Annotated[bool, typer.Option("--json", help="Write JSON, for scripts.")]
Payload = Annotated[
    bool, typer.Option("--payload", help="Show what Convalesce would get under today's rules.")
]
TIME_HELP = "ISO 8601 (UTC unless it names a zone), or an age such as 90m, 2h or 7d."
Since = Annotated[str, typer.Option(metavar="T", help=TIME_HELP)]
OptionalSince = Annotated[Optional[str], typer.Option(metavar="T", help=TIME_HELP)]
Until = Annotated[Optional[str], typer.Option(metavar="T", help="Up to this time.")]

_UNITS = {"d": 86_400, "h": 3_600, "m": 60}


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, Optional[int]], None]]:
    """Gives a `show(done, total)` that draws a bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    # It is slow to load, and scripts never need it.
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        # Lines for the same terminal go above the bar. Those for a pipe must stay in the pipe.
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def examples(*commands: str) -> str:
    # The \b keeps the help formatter from joining the lines.
    return "\b\nExamples:\n" + "\n".join(f"  convalesce-relay {command}" for command in commands)


def load_config() -> Config:
    config = read_config(os.environ)
    logs.configure(config.settings.log_format, config.settings.log_level)
    return config


def on_stop_signal(stop: Callable[[], None]) -> None:
    """Calls `stop` at the first signal, and lets a second one end the process."""

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)


def say(line: str = "") -> None:
    print(printable(line), flush=True)


def complain(line: str) -> None:
    """Prints an error to standard error, as a log line if logs are JSON."""
    if logs.is_json():
        logging.getLogger("convalesce_relay").error("%s", line)
    else:
        print(f"error: {printable(line)}", file=sys.stderr, flush=True)


def say_json(data: Any, indent: Optional[int] = None) -> None:
    """Prints JSON in ASCII, so that no control character reaches a terminal."""
    print(json.dumps(data, indent=indent, default=_json_form), flush=True)


def say_json_lines(objects: Iterable[Any]) -> None:
    """Prints as `say_json` does, without a write for each line."""
    encode = json.JSONEncoder(default=_json_form).encode
    sys.stdout.writelines(f"{encode(each)}\n" for each in objects)


def _json_form(value: Any) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a table, never wrapped or cut, so that ids can be copied and lines grepped."""
    lines = [["-" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(headings, *lines)]
    for cells in (headings, *lines):
        print("  ".join(cell.ljust(width) for cell, width in zip(cells, widths)).rstrip())


def duration(seconds: Optional[float]) -> Optional[str]:
    """Writes a time span in its largest unit, as `--since` takes it."""
    if seconds is None:
        return None
    unit, size = next((each for each in _UNITS.items() if seconds >= 0.98 * each[1]), ("s", 1))
    return f"{round(seconds / size, 1):g}{unit}"


def verdict(word: str, good: bool) -> str:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return word
    return typer.style(word, fg="green" if good else "red")


def header_of(event: Event) -> dict[str, Any]:
    return {name: value for name, value in event.items() if name != "document"}


def say_event(event: Event) -> None:
    """Prints a line for the result, for each validation, and for each failed expectation."""
    facts = f"{event['checkpoint'] or '(forwarded)'} on {event['host']}  {event['observation_id']}"
    if event["chunk_index"] is not None:
        facts += f"  chunk {event['chunk_index'] + 1} of {event['chunk_count']}"
    outcome = verdict("PASSED" if event["success"] else "FAILED", event["success"])
    lines = [f"{moment(event['emitted_at'])}  {outcome}  {printable(facts)}"]
    by_validation: dict[int, list[Any]] = {}
    for expectation in event["expectations"]:
        by_validation.setdefault(expectation["validation"], []).append(expectation)
    for number, validation in enumerate(event["validations"]):
        expectations = by_validation.get(number, [])
        if not expectations and event["chunk_index"] is not None:
            continue
        failed = [each for each in expectations if each["verdict"] != "PASSED"]
        subject = "/".join(filter(None, (validation["datasource"], validation["asset"])))
        passed = f"{len(expectations) - len(failed)} of {len(expectations)} passed"
        lines.append(printable(f"  {validation['suite'] or '?'} on {subject or '?'}: {passed}"))
        lines += [printable(f"    {_failure(each)}") for each in failed]
    print("\n".join(lines), flush=True)


def _failure(expectation: dict[str, Any]) -> str:
    line = f"{expectation['verdict'].lower()}: {expectation['type']}({expectation['column'] or ''})"
    if expectation["unexpected_count"] is not None:
        line += f", {expectation['unexpected_count']:,} unexpected"
        if expectation["element_count"] is not None:
            line += f" of {expectation['element_count']:,}"
    return line
