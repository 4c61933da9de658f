"""Gives commands what they share: options, signals, and output in which users' text stays text."""

import functools
import inspect
import json
import logging
import os
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated, Any, Callable, Optional

import typer

from convalesce_events.errors import SettingsError
from convalesce_relay.telemetry import logs
from convalesce_relay.text import counted, printable

if TYPE_CHECKING:
    from convalesce_events.event import Event
    from convalesce_relay.events.contents import Documents
    from convalesce_relay.settings import Config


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
_Glob = Annotated[
    Optional[str], typer.Option(metavar="GLOB", help="Only names that match, in any letter case.")
]
_Labels = Annotated[
    Optional[list[str]],
    typer.Option("--label", metavar="KEY=GLOB", help="Only results so labelled. May be repeated."),
]
_FailedOnly = Annotated[
    Optional[bool], typer.Option("--failed-only", help="Only results that failed.")
]
_Contains = Annotated[
    Optional[list[str]],
    typer.Option(
        metavar="TEXT",
        help="Only results that hold this text as they are stored, in any letter case. "
        "- reads it from standard input. If repeated, any one will do.",
    ),
]
_Columns = Annotated[
    Optional[list[str]],
    typer.Option("--column", metavar="GLOB", help="Only results that show such a column."),
]
# Keyed by the fields of `Filters`.
_FILTER_OPTIONS = {
    **dict.fromkeys(("checkpoint", "suite", "datasource", "asset", "host"), _Glob),
    "labels": _Labels,
    "columns": _Columns,
    "contains": _Contains,
    "failed_only": _FailedOnly,
}


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces a command's `filters` parameter with the options that make up a `Filters`."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from convalesce_relay.selection import Filters

        given = {name: arguments.pop(name) for name in _FILTER_OPTIONS}
        given["contains"] = map(_text_to_find, given["contains"] or ())
        given |= {name: tuple(given[name] or ()) for name in ("labels", "columns", "contains")}
        filters = Filters(**{name: value for name, value in given.items() if value is not None})
        command(filters=filters, **arguments)

    keyword = inspect.Parameter.KEYWORD_ONLY
    options = [
        inspect.Parameter(name, keyword, default=None, annotation=annotation)
        for name, annotation in _FILTER_OPTIONS.items()
    ]
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        parameters += options if parameter.name == "filters" else [parameter.replace(kind=keyword)]
    # typer reads both.
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _text_to_find(given: str) -> str:
    if given == "-":
        data = sys.stdin.buffer.read()
        # PowerShell writes UTF-16 to a file.
        encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        given = data.decode(encoding, "replace").strip()
        if "\n" in given:
            logging.getLogger(__name__).warning("--contains takes all its lines as one text")
    if any(each == "\ufffd" or "\ud800" <= each <= "\udfff" for each in given):
        raise SettingsError("the text for --contains is not UTF-8, so it would never be found")
    return given


def require_all_opened(documents: "Documents") -> None:
    """Ends the command with exit code 3 if it could not look inside some results."""
    if count := len(documents.unopened):
        complain(f"{counted(count, 'result')}, named above, could not be opened, and may match too")
        raise typer.Exit(Exit.NEEDS_ATTENTION)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, Optional[int]], None]]:
    """Gives a `show(done, total)` that draws a bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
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
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def examples(*commands: str) -> str:
    # The \b keeps the help formatter from joining the lines.
    return "\b\nExamples:\n" + "\n".join(f"  convalesce-relay {command}" for command in commands)


def load_config() -> "Config":
    from convalesce_relay.settings import read_config

    config = read_config(os.environ)
    logs.configure(config.settings.log_format, config.settings.log_level)
    return config


def on_stop_signal(stop: Callable[[], None]) -> None:
    """Calls `stop` at the first signal, and let a second one end the process."""

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)


def say(line: str = "") -> None:
    print(printable(line), flush=True)


def complain(line: str) -> None:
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


def moment(when: Optional[datetime]) -> Optional[str]:
    return None if when is None else f"{when:%Y-%m-%d %H:%M:%SZ}"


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


def header_of(event: "Event") -> dict[str, Any]:
    return {name: value for name, value in event.items() if name != "document"}


def say_event(event: "Event") -> None:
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
