"""Gives commands the options that choose events, such as `--checkpoint` and `--contains`."""

import functools
import inspect
import logging
import sys
from typing import Annotated, Any, Callable, Optional

import typer

from convalesce_events.errors import SettingsError
from convalesce_relay.cli.terminal import Exit, complain
from convalesce_relay.events.contents import DocumentOpener
from convalesce_relay.selection import Filters
from convalesce_relay.text import counted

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
        help="Only results whose stored form has this text, in any letter case. "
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


def require_all_opened(documents: DocumentOpener) -> None:
    """Ends the command with exit code 3 if it could not look inside some results."""
    if count := len(documents.unopened):
        complain(f"{counted(count, 'result')}, named above, could not be opened, and may match too")
        raise typer.Exit(Exit.NEEDS_ATTENTION)
