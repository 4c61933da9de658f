"""Defines `import`, which publishes the results that GX has stored on a host."""

import os
from dataclasses import asdict
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated

import typer

from convalesce_emit_gx.history.bulk import BulkPublisher
from convalesce_emit_gx.history.job import ImportJob
from convalesce_emit_gx.history.store import ResultStore
from convalesce_relay.cli.terminal import AsJson, Exit, Until, examples, progress_bar, say, say_json
from convalesce_relay.selection import parse_time
from convalesce_relay.telemetry import logs
from convalesce_relay.text import counted

commands = typer.Typer()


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
