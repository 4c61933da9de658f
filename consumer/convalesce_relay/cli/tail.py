"""Defines `tail`."""

import sys
from typing import TYPE_CHECKING, Annotated, Optional

import typer

from convalesce_relay.cli.terminal import (
    AsJson,
    Exit,
    OptionalSince,
    Payload,
    examples,
    header_of,
    load_config,
    progress_bar,
    require_all_opened,
    say_event,
    say_json,
    with_filters,
)

if TYPE_CHECKING:
    from convalesce_events.event import Event
    from convalesce_relay.kafka.record import Record
    from convalesce_relay.selection import Filters

commands = typer.Typer()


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
    filters: "Filters",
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
    from convalesce_relay import wiring
    from convalesce_relay.operations.tail import follow_events, stored_events
    from convalesce_relay.selection import Selection

    selection = Selection.parse(since, until, filters)
    config = load_config()
    cluster = wiring.cluster(config)
    events = wiring.event_reader(config, cluster)
    indent = None if as_json else 2
    payloads = wiring.payloads(config, cluster) if payload and not as_sent else None
    sent = None

    def write(record: "Record", event: "Event") -> None:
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
        follow_events(events, selection, write)
        return
    with progress_bar("Reading") as show:
        sent = wiring.sent_payloads(config, events, selection, show) if as_sent else None
        stored_events(events, selection, write, show)
    require_all_opened(events.documents)
    if sent and sent.doubts:
        raise typer.Exit(Exit.NEEDS_ATTENTION)
