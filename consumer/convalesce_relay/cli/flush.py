"""Defines `flush`, which publishes or lists what waits in a host's outbox."""

import os
from typing import Annotated

import typer

from convalesce_emit_gx.outbox import flush as outbox
from convalesce_events.config.environment import Variables
from convalesce_events.config.names import read_variables_strictly
from convalesce_events.errors import SettingsError
from convalesce_relay.cli.terminal import (
    AsJson,
    Exit,
    complain,
    examples,
    progress_bar,
    say,
    say_json,
)
from convalesce_relay.telemetry import logs
from convalesce_relay.text import counted

commands = typer.Typer()

_ADOPT = "Publish every entry to this topic, also those written for another cluster or topic."
_LIST = "Publish nothing. Print the id of each result that waits, one a line."


@commands.command(epilog=examples("flush", "flush --json", "flush --adopt", "flush --list"))
def flush(
    adopt: Annotated[bool, typer.Option("--adopt", help=_ADOPT)] = False,
    only_list: Annotated[bool, typer.Option("--list", help=_LIST)] = False,
    as_json: AsJson = False,
) -> None:
    """Publish all that waits in this host's outbox."""
    if only_list and adopt:
        raise SettingsError("--list publishes nothing, so it cannot go with --adopt: keep one")
    logs.configure("plain", "info")
    variables = read_variables_strictly(os.environ)
    if only_list:
        _list(variables, as_json)
    else:
        _publish(variables, adopt, as_json)


def _publish(variables: Variables, adopt: bool, as_json: bool) -> None:
    with progress_bar("Publishing") as show:
        report = outbox.flush(variables, show, adopt=adopt)
    if as_json:
        say_json(report._asdict())
    else:
        published = counted(report.published, "event")
        say(f"Published {published} from {report.folder}; {report.remaining:,} still waiting.")
    if report.problem:
        complain(report.problem)
        raise typer.Exit(Exit.FAILED if report.failed else Exit.NEEDS_ATTENTION)


def _list(variables: Variables, as_json: bool) -> None:
    listing = outbox.list_outbox(variables)
    if as_json:
        say_json(listing._asdict())
    else:
        for observation_id in listing.ids:
            say(observation_id)
    if listing.unreadable:
        complain(f"{counted(listing.unreadable, 'file')} in the outbox could not be read")
        raise typer.Exit(Exit.NEEDS_ATTENTION)
