"""Defines `tail`, which prints the topic's events, or the observations that they become."""

import logging
import sys
from collections.abc import Iterable
from typing import Annotated, Callable, Optional

import typer

from convalesce_events.codec import decode
from convalesce_events.errors import Unreadable
from convalesce_events.event import Event, Summary
from convalesce_relay import wiring
from convalesce_relay.cli.filters import require_all_opened, with_filters
from convalesce_relay.cli.terminal import (
    AsJson,
    Exit,
    OptionalSince,
    Payload,
    examples,
    header_of,
    load_config,
    progress_bar,
    say_event,
    say_json,
)
from convalesce_relay.events.reader import EventReader
from convalesce_relay.kafka.record import Record
from convalesce_relay.selection import Filters, Selection
from convalesce_relay.text import counted

log = logging.getLogger(__name__)
commands = typer.Typer()

Write = Callable[[Record, Event], None]


@commands.command(
    epilog=examples("tail --failed-only", "tail --since 1h --no-follow --asset orders --payload")
)
@with_filters
def tail(
    *,
    since: OptionalSince = None,
    until: Annotated[
        Optional[str], typer.Option(metavar="T", help="Up to this time; implies --no-follow.")
    ] = None,
    follow: Annotated[
        bool,
        typer.Option(
            help="Wait for new events. Without --since, --follow starts from now "
            "and --no-follow from the topic's start."
        ),
    ] = True,
    filters: Filters,
    payload: Payload = False,
    as_sent: Annotated[
        bool,
        typer.Option(
            "--as-sent",
            help="Show each delivery as it was sent; implies --payload and --no-follow.",
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Watch verdicts as they are published. Sends nothing."""
    selection = Selection.parse(since, until, filters)
    config = load_config()
    cluster = wiring.cluster(config)
    events = wiring.event_reader(config, cluster)
    indent = None if as_json else 2
    if payload or as_sent:
        # Only this needs the rules and an HTTP client, which are slow to load.
        from convalesce_relay.wiring import sending

    payloads = sending.payloads(config, cluster) if payload and not as_sent else None
    sent = None

    def write(record: Record, event: Event) -> None:
        if sent:
            for description, observations in sent.of(record, event):
                if observations and not as_json:
                    print(description, file=sys.stderr, flush=True)
                for observation in observations:
                    say_json(observation, indent)
        elif payloads:
            for observation in payloads.today(record):
                say_json(observation, indent)
        elif as_json:
            say_json(header_of(event))
        else:
            say_event(event)

    if follow and until is None and not as_sent:
        _write_all(events, events.follow(selection), write)
        return
    with progress_bar("Reading") as show:
        sent = sending.sent_payloads(config, events, selection, show) if as_sent else None
        _write_all(events, events.select(selection, show), write)
    require_all_opened(events.documents)
    if sent and sent.uncertain:
        raise typer.Exit(Exit.NEEDS_ATTENTION)


def _write_all(
    events: EventReader, records: Iterable[tuple[Record, Optional[Summary]]], write: Write
) -> None:
    events.on_unreadable = _warn
    for record, selected in records:
        try:
            if selected:
                write(record, decode(record.value, events.lookup))
        except Unreadable as error:
            _warn(record, error)
    if events.hidden:
        log.warning("not shown: %s that Kafka still has", counted(events.hidden, "purged event"))


def _warn(record: Record, error: Unreadable) -> None:
    log.warning("partition %d offset %d: %s", record.partition, record.offset, error)
