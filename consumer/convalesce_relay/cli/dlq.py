"""Defines `dlq list`, `dlq show`, `dlq redrive` and `dlq discard`."""

import threading
from typing import Annotated, Any, Optional

import typer

from convalesce_events.errors import SettingsError
from convalesce_relay import wiring
from convalesce_relay.cli.filters import require_all_opened, with_filters
from convalesce_relay.cli.terminal import (
    AsJson,
    Exit,
    OptionalSince,
    Payload,
    Until,
    examples,
    header_of,
    load_config,
    on_stop_signal,
    progress_bar,
    say,
    say_event,
    say_json,
    say_json_lines,
    say_table,
)
from convalesce_relay.dead_letters.format import Letter
from convalesce_relay.dead_letters.settling import Settler
from convalesce_relay.receipts.format import Command
from convalesce_relay.selection import Filters, Selection
from convalesce_relay.text import counted, moment

commands = typer.Typer(
    name="dlq",
    no_args_is_help=True,
    help="List, send again or give up events that could not be delivered.",
)

_ID_HELP = "An ID from `dlq list`. An observation id takes all of its chunks."
_JSON_FIELDS = (
    "observation_id",
    "chunk_index",
    "time",
    "reason",
    "checkpoint",
    "host",
    "labels",
    "origin",
    "origin_topic_id",
)


@commands.command("list", epilog=examples("dlq list", "dlq list --since 2d --asset orders --json"))
@with_filters
def list_letters(
    *, since: OptionalSince = None, until: Until = None, filters: Filters, as_json: AsJson = False
) -> None:
    """List the dead letters that have been neither redriven nor discarded."""
    selection = Selection.parse(since, until, filters)
    config = load_config()
    reader = wiring.dead_letter_reader(config, wiring.cluster(config))
    with progress_bar("Reading") as show:
        letters = reader.selected(selection, show)
    if as_json:
        say_json_lines(map(_facts, letters))
    elif letters:
        _say_letters(letters)
    else:
        say("No dead letters." if selection.is_everything else "No dead letter matches.")
    require_all_opened(reader.documents)


@commands.command(epilog=examples("dlq show 0:17", "dlq show 0:17 --payload"))
def show(
    name: Annotated[str, typer.Argument(metavar="ID", help=_ID_HELP)],
    payload: Payload = False,
    as_json: AsJson = False,
) -> None:
    """Show why an event is a dead letter, and its verdicts."""
    config = load_config()
    cluster = wiring.cluster(config)
    reader = wiring.dead_letter_reader(config, cluster)
    letters = reader.named([name])
    preview = None
    if payload:
        # Only this needs the rules and an HTTP client, which are slow to load.
        from convalesce_relay.wiring import sending

        preview = sending.payloads(config, cluster).today
    for letter, event, observations in reader.opened(letters, preview):
        if as_json:
            details = {"observation": observations[0]} if observations else {}
            say_json({**_facts(letter), "header": header_of(event) if event else None, **details})
            continue
        source = f"offset {letter.origin}"
        if letter.origin_topic_id not in (None, reader.events_topic_id()):
            source += " of an earlier topic of this name"
        say(f"Dead letter {letter.location}, {letter.size:,} bytes, from {source}")
        say(f"Reason: {letter.reason}")
        if event:
            say_event(event)
        for observation in observations:
            say_json(observation, indent=2)


@commands.command(
    epilog=examples("dlq redrive", "dlq redrive 0:17 0:18", "dlq redrive --host 'etl-*'")
)
@with_filters
def redrive(
    *,
    names: Annotated[Optional[list[str]], typer.Argument(metavar="[ID]...", help=_ID_HELP)] = None,
    since: OptionalSince = None,
    until: Until = None,
    filters: Filters,
    as_json: AsJson = False,
) -> None:
    """Send dead letters again, under today's rules. Those that fail stay listed."""
    selection = Selection.parse(since, until, filters)
    if names and not selection.is_everything:
        raise SettingsError("give ids or filters, but not both")
    config = load_config()
    cluster = wiring.cluster(config)
    # Only this needs the rules and an HTTP client, which are slow to load.
    from convalesce_relay.wiring import sending

    sender = sending.sender(config, cluster)
    receipts = sending.receipt_writer(config, cluster, Command.REDRIVE)
    stop = threading.Event()
    on_stop_signal(stop.set)
    reader = wiring.dead_letter_reader(config, cluster)
    with progress_bar("Sending") as show:
        settler = Settler(reader, wiring.dead_letter_writer(config, cluster), show)
        outcome = settler.redrive(names or selection, sender, receipts, stop)
    failing = outcome.still_failing
    if as_json:
        say_json(vars(outcome))
    else:
        if failing:
            rows = ([*each.values()] for each in failing)
            say_table(("ID", "REASON"), ((name, ": ".join(words)) for name, *words in rows))
        say(f"Delivered {counted(outcome.delivered, 'dead letter')}; {len(failing):,} still fail.")
    if not outcome.finished:
        raise typer.Exit(Exit.INTERRUPTED)
    require_all_opened(reader.documents)
    if failing:
        raise typer.Exit(Exit.NEEDS_ATTENTION)


@commands.command(epilog=examples("dlq discard 0:17 0:18 --yes"))
def discard(
    names: Annotated[list[str], typer.Argument(metavar="ID...", help=_ID_HELP)],
    yes: Annotated[bool, typer.Option("--yes", help="Confirm: this cannot be undone.")] = False,
    as_json: AsJson = False,
) -> None:
    """Take dead letters off the list without sending them."""
    config = load_config()
    cluster = wiring.cluster(config)
    if not yes:
        letters = wiring.dead_letter_reader(config, cluster).named(names)
        if not as_json:
            _say_letters(letters)
        these = counted(len(letters), "dead letter")
        raise SettingsError(f"nothing was discarded: add --yes to give up {these} for good")
    with progress_bar("Deleting") as show:
        outcome = wiring.settler(config, cluster, show).discard(names)
    if as_json:
        say_json(vars(outcome))
    else:
        say(f"Discarded {counted(outcome.discarded, 'dead letter')}.")


def _say_letters(letters: list[Letter]) -> None:
    say_table(
        ("ID", "TIME", "CHECKPOINT", "HOST", "REASON"),
        ((one.name, moment(one.time), one.checkpoint, one.host, one.reason) for one in letters),
    )


def _facts(letter: Letter) -> dict[str, Any]:
    return {"id": letter.name, **{field: getattr(letter, field) for field in _JSON_FIELDS}}
