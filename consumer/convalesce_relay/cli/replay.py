"""Defines `replay`, which sends a time range again."""

import math
import threading
from dataclasses import asdict
from typing import Annotated, Optional

import typer

from convalesce_relay import wiring
from convalesce_relay.cli.filters import require_all_opened, with_filters
from convalesce_relay.cli.terminal import (
    AsJson,
    Exit,
    Since,
    Until,
    examples,
    load_config,
    on_stop_signal,
    progress_bar,
    say,
    say_json,
)
from convalesce_relay.receipts.format import Command
from convalesce_relay.replay.job import Replay
from convalesce_relay.replay.plan import ProgressStore, ReplayRequest, progress_group
from convalesce_relay.selection import Filters
from convalesce_relay.text import counted
from convalesce_relay.wiring import sending

commands = typer.Typer()


@commands.command(
    epilog=examples(
        "replay --since 2h --dry-run",
        "replay --since 2026-03-01 --until 2026-03-02 --suite 'orders*' --failed-only",
    )
)
@with_filters
def replay(
    since: Since,
    *,
    until: Until = None,
    filters: Filters,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and send nothing.")] = False,
    rate: Annotated[
        Optional[float], typer.Option(min=0.1, metavar="N", help="At most N events a second.")
    ] = None,
    as_new: Annotated[
        bool, typer.Option("--as-new", help="Give fresh ids, so that none counts as a repeat.")
    ] = False,
    restart: Annotated[
        bool, typer.Option("--restart", help="Begin anew, even if this replay was interrupted.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Send a time range again, under today's rules.

    The same command resumes an interrupted replay, unless it has --contains or --column. The
    running relays are not affected.
    """
    request = ReplayRequest(since, until, filters, as_new, rate or math.inf, restart)
    stop = threading.Event()
    config = load_config()
    cluster = wiring.cluster(config)
    events = wiring.event_reader(config, cluster)
    job = Replay(events, request, stop)
    on_stop_signal(stop.set)
    with progress_bar("Scanning") as show:
        if dry_run:
            counts = job.count(show)
        else:
            group = progress_group(config.settings, request)
            sink = sending.sink(config, cluster, sending.sender(config, cluster), Command.REPLAY)
            counts = job.send(ProgressStore(cluster, config.settings.topic, group), sink, show)
    if as_json:
        say_json({**asdict(counts), "dry_run": dry_run})
    else:
        verb = "Would replay" if dry_run else "Replayed"
        say(f"{verb} {counted(counts.selected, 'event')} of {counts.scanned:,} scanned.")
        if counts.dead_lettered:
            say(f"Dead-lettered {counts.dead_lettered:,}: see `convalesce-relay dlq list`.")
        if events.hidden:
            say(f"Left out {counted(events.hidden, 'purged event')}.")
        if counts.unreadable:
            say(f"Passed over {counted(counts.unreadable, 'record')} that could not be decoded.")
        if not counts.finished:
            resumes = not (dry_run or filters.looks_inside)
            say("Interrupted: the same command resumes it." if resumes else "Interrupted.")
    if not counts.finished:
        raise typer.Exit(Exit.INTERRUPTED)
    require_all_opened(events.documents)
    if counts.dead_lettered:
        raise typer.Exit(Exit.NEEDS_ATTENTION)
