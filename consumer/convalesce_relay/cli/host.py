"""Defines `flush` and `import`, which publish what a host has kept. They need no relay."""

import os
from dataclasses import asdict
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated

import typer

from convalesce_emit_gx.history.bulk import BulkPublisher
from convalesce_emit_gx.history.job import ImportJob
from convalesce_emit_gx.history.store import ResultStore
from convalesce_emit_gx.outbox import flush as outbox
from convalesce_events.config.environment import Variables
from convalesce_events.config.names import read_variables_strictly
from convalesce_events.errors import SettingsError
from convalesce_relay.cli.terminal import (
    AsJson,
    Exit,
    Until,
    complain,
    examples,
    progress_bar,
    say,
    say_json,
)
from convalesce_relay.selection import parse_time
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


@commands.command(
    "import", epilog=examples("import my_project --dry-run", "import results/ --until 2026-03-01")
)
def import_results(
    path: Annotated[Path, typer.Argument(help="A GX project, or a folder of result files.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and publish nothing.")] = False,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Publish the results that GX has stored, under this host's rules.

    Each keeps the time of its run, and has the same id however often it is imported.
    """
    logs.configure("plain", "info")
    end = None if until is None else parse_time(until, datetime.now(timezone.utc), "--until")
    store = ResultStore(path)
    with BulkPublisher(os.environ, dry_run=dry_run) as publisher, progress_bar("Importing") as show:
        job = ImportJob(store, publisher, end)
        job.run(show)
    counts = job.counts
    if as_json:
        say_json({**asdict(counts), "dry_run": dry_run})
    else:
        verb = "Would import" if dry_run else "Imported"
        say(f"{verb} {counted(counts.imported, 'result')} from {store.results}.")
        if counts.repeated:
            say(f"Left out {counted(counts.repeated, 'duplicate')}.")
        if counts.later:
            say(f"Left out {counted(counts.later, 'later result')}.")
        if counts.skipped:
            say(f"Skipped {counted(counts.skipped, 'file')}, named above.")
    if counts.skipped:
        raise typer.Exit(Exit.NEEDS_ATTENTION)
