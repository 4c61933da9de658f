"""Defines `topics create`, which makes the pipeline's four topics."""

from typing import Annotated, Optional

import typer

from convalesce_events.kafka.registry import Registry
from convalesce_relay import wiring
from convalesce_relay.cli.terminal import (
    examples,
    load_config,
    say,
)
from convalesce_relay.kafka.topics import Topics, create_topics

commands = typer.Typer(
    name="topics",
    no_args_is_help=True,
    help="The topics for events, dead letters, state and receipts.",
)


@commands.command(epilog=examples("topics create", "topics create --partitions 24"))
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
