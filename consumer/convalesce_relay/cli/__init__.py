"""Assembles the `convalesce-relay` command.

Commands import what they use when they run, so that none pays for another's libraries.
"""

import gc
import os
import sys
from io import TextIOWrapper
from typing import Annotated, cast

import typer

from convalesce_events import __version__
from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_relay.cli import (
    adopt,
    audit,
    check,
    demo,
    dev,
    dlq,
    fleet,
    flush,
    gateway,
    import_results,
    keygen,
    policy,
    purge,
    replay,
    run,
    status,
    tail,
    topics,
    trace,
)
from convalesce_relay.cli.terminal import Exit, complain, examples

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=examples("demo", "topics create", "check", "run --metrics-port 9464")
    + "\n\nSettings come from CONVALESCE_* variables. Exit codes: 0 done, 1 failed, "
    "2 bad settings or usage, 3 done but something needs attention, 130 interrupted.",
)
for _module in (
    demo,
    dev,
    run,
    gateway,
    replay,
    check,
    status,
    trace,
    fleet,
    tail,
    audit,
    purge,
    keygen,
    adopt,
    flush,
    import_results,
):
    app.add_typer(_module.commands)
app.add_typer(topics.commands, name="topics", no_args_is_help=True)
app.add_typer(dlq.commands, name="dlq", no_args_is_help=True)
app.add_typer(policy.commands, name="policy", no_args_is_help=True)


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
    # Tearing down a Kafka client whose broker is away can take minutes, and nothing is left
    # to write.
    os._exit(code)
