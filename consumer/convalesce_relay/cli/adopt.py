"""Defines `adopt`, the only way to bind a topic to a further key or another endpoint."""

from typing import Annotated

import typer

from convalesce_relay import wiring
from convalesce_relay.cli.terminal import examples, load_config, say
from convalesce_relay.convalesce.client import IngestClient
from convalesce_relay.settings import read_ingest_key
from convalesce_relay.state.stored import StoredState
from convalesce_relay.text import counted

commands = typer.Typer()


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
