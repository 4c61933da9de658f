"""Defines `check` and `keygen`, which help to set a machine up, and need no Kafka client."""

import os
from dataclasses import asdict
from enum import Enum
from typing import Annotated, Optional

import typer

from convalesce_events.sealing import generate_keys
from convalesce_relay.check.machine import run_checks
from convalesce_relay.cli.terminal import (
    AsJson,
    Exit,
    examples,
    say,
    say_json,
    verdict,
)
from convalesce_relay.text import printable

commands = typer.Typer()


class MachineRole(str, Enum):
    """The part that a machine plays in the pipeline, as `--role` names it."""

    HOST = "host"
    GATEWAY = "gateway"
    RELAY = "relay"


@commands.command(epilog=examples("check", "check --role relay --json"))
def check(
    role: Annotated[
        Optional[MachineRole],
        typer.Option(case_sensitive=False, help="By default, what the settings point to."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Test this machine's set-up, and name each fix."""
    results = []
    for each in run_checks(os.environ, role.value if role else None):
        results.append(each)
        if not as_json:
            result = verdict(each.result.ljust(4), each.result == "ok")
            print(f"{result}  {each.check:<12}  {printable(each.detail)}", flush=True)
    passed = all(each.result != "fail" for each in results)
    if as_json:
        say_json({"ok": passed, "checks": [asdict(each) for each in results]})
    if not passed:
        raise typer.Exit(Exit.FAILED)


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
