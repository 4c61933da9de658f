"""Assembles the `convalesce-relay` command.

A command's module is imported only when that command is chosen. So no command waits for libraries
that it does not need, and some run where the Kafka client cannot be imported.

To add a command, write a module whose `commands` is a `typer.Typer`, and list it in `COMMANDS`.
"""

import gc
import os
import sys
from functools import cache
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated, Any, cast

import typer
from typer.core import TyperCommand, TyperGroup

from convalesce_events import __version__
from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_relay.cli.terminal import Exit, complain, examples

COMMANDS = {
    "demo": "Run a real checkpoint through a local pipeline, under a policy.",
    "dev": "Keep a local pipeline up, to try your own checkpoint and policy.",
    "run": "Relay events to Convalesce. Start as many as you need.",
    "gateway": "Take results over HTTP, and publish them to Kafka. Start as many as you need.",
    "replay": "Send a time range again, under today's rules.",
    "check": "Test this machine's set-up, and name each fix.",
    "status": "Show lag, running relays, dead letters and the rules in force.",
    "trace": "Show whether results were delivered, when, and under which rules.",
    "fleet": "Show who has gone quiet, or has a backlog.",
    "tail": "Watch verdicts as they are published. Sends nothing.",
    "audit": "Show how many values of each column have left, in which form and when.",
    "purge": "Block results for good, and delete them from Kafka.",
    "keygen": "Make a key pair for sealing events.",
    "adopt": "Bind the topic to this endpoint and ingest key, after a rotation or a move.",
    "flush": "Publish all that waits in this host's outbox.",
    "import": "Publish the results that GX has stored, under this host's rules.",
    "topics": "The topics for events, dead letters, state and receipts.",
    "dlq": "List, send again or give up events that could not be delivered.",
    "policy": "Preview, store and look up the rules that every sender follows.",
}
"""Each command, with its help's first line. Its module has the same name, or is named below."""

_MODULES = {
    "demo": "local",
    "dev": "local",
    "check": "machine",
    "keygen": "machine",
    "flush": "host",
    "import": "host",
    "adopt": "topics",
}


@cache
def load_command(name: str) -> Any:
    """Imports a command's module, and gives the command as typer runs it."""
    module = import_module(f"{__name__}.{_MODULES.get(name, name)}")
    parent = typer.Typer(rich_markup_mode=None)
    parent.add_typer(module.commands)
    return typer.main.get_group(parent).commands[name]


class _LazyGroup(TyperGroup):
    """The top-level command. It lists placeholders, and loads only the command that is chosen."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, summary in COMMANDS.items():
            self.add_command(TyperCommand(name, help=summary, short_help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[Any, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, load_command(name) if name else None, rest


app = typer.Typer(
    cls=_LazyGroup,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=examples("demo", "topics create", "check", "run --metrics-port 9464")
    + "\n\nSettings come from CONVALESCE_* variables. Exit codes: 0 done, 1 failed, "
    "2 bad settings or usage, 3 done but something needs attention, 130 interrupted.",
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"convalesce-relay {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Ship Great Expectations results from Kafka to Convalesce."""


def main() -> None:
    # A name that the locale cannot write must not end a command.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    # Commands make many objects and few cycles. At the default, collecting takes up to a third.
    gc.set_threshold(20_000)
    code = 0
    try:
        app(prog_name="convalesce-relay")
    except SettingsError as error:
        complain(str(error))
        code = Exit.BAD_SETTINGS
    except SetupProblem as problem:
        complain(str(problem))
        code = Exit.FAILED
    except SystemExit as finished:
        code = int(finished.code or 0)
    sys.stdout.flush()
    # Tearing down a Kafka client whose broker is down can take minutes, and nothing is left
    # to write.
    os._exit(code)
