"""Defines `keygen`, which makes a key pair for sealing events."""

import typer

from convalesce_events.sealing import generate_keys
from convalesce_relay.cli.terminal import (
    AsJson,
    examples,
    say,
    say_json,
)

commands = typer.Typer()


@commands.command(epilog=examples("keygen", "keygen --json"))
def keygen(as_json: AsJson = False) -> None:
    """Make a key pair for sealing events."""
    public_key, private_key = generate_keys()
    if as_json:
        say_json({"public_key": public_key, "private_key": private_key})
        return
    say("# On every host:")
    say(f"CONVALESCE_SEAL_PUBLIC_KEY={public_key}")
    say("# On relays only. Back it up: nothing else opens the events.")
    say(f"CONVALESCE_SEAL_PRIVATE_KEYS={private_key}")
