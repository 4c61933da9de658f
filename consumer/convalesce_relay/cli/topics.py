"""Defines `topics create`, which makes the four topics, and `adopt`, which binds them to a key."""

from typing import Annotated, Optional

import typer

from convalesce_events.kafka.registry import Registry
from convalesce_relay import wiring
from convalesce_relay.cli.terminal import (
    examples,
    load_config,
    say,
)
from convalesce_relay.convalesce.client import IngestClient
from convalesce_relay.kafka.topics import Topics, create_topics
from convalesce_relay.settings import read_ingest_key
from convalesce_relay.state.stored import StoredState
from convalesce_relay.text import counted

commands = typer.Typer()
topic_commands = typer.Typer(
    name="topics",
    no_args_is_help=True,
    help="The topics for events, dead letters, state and receipts.",
)
commands.add_typer(topic_commands)


@topic_commands.command(epilog=examples("topics create", "topics create --partitions 24"))
def create(
    partitions: Annotated[
        int, typer.Option(min=1, max=10_000, metavar="N", help="The most relays that can work.")
    ] = 12,
    replicas: Annotated[
        Optional[int], typer.Option(min=1, max=99, metavar="N", help="Default: up to 3.")
    ] = None,
    retention_days: Annotated[
        int, typer.Option(min=1, max=36_500, metavar="N", help="How far back replay can go.")
    ] = 30,
    max_message_bytes: Annotated[
        Optional[int],
        typer.Option(
            min=65_536, max=10**8, metavar="N", help="Largest record. Default: 8 MiB, or what fits."
        ),
    ] = None,
) -> None:
    """Create the topics that are missing. Existing ones are left as they are."""
    config = load_config()
    cluster, topics = wiring.cluster(config), Topics(config.settings.topic)
    for topic, created, concessions in create_topics(
        cluster, topics, partitions, replicas, retention_days, max_message_bytes
    ):
        say(f"Created {topic}." if created else f"{topic} exists, and was left as it is.")
        for name, value in concessions.items():
            say(f"  The cluster limits {name}, so it is {value or 'left at its default'}.")
    if registry := Registry.from_variables(config.variables):
        say(f"The event schema is in the registry, with id {registry.register(topics.events)}.")


@commands.command(epilog=examples("adopt", "adopt --only"))
def adopt(
    only: Annotated[
        bool, typer.Option("--only", help="Retire every other key: senders that have one hold.")
    ] = False,
) -> None:
    """Bind the topic to this endpoint and ingest key, after a rotation or a move.

    Convalesce must accept the key. Earlier keys for the same endpoint go on working.
    """
    config = load_config()
    key = read_ingest_key(config)
    state = StoredState(config.settings, wiring.cluster(config))
    state.read(create=True)
    destination = state.destination()
    changed = not destination.admits(state.endpoint, key) or (
        only and len(destination.bindings) > 1
    )
    if changed:
        IngestClient(config.settings).verify(key)
        destination = state.bind("only" if only else "adopt", key)
    say(
        f"{config.settings.topic} is {'now' if changed else 'already'} bound to "
        f"{state.endpoint} and this ingest key."
    )
    if others := len(destination.bindings) - 1:
        say(f"Also accepted: {counted(others, 'other key')}. `adopt --only` retires the others.")
