"""Defines `status`, which shows at a glance whether a topic is being relayed."""

from dataclasses import asdict
from datetime import timedelta
from typing import Annotated, Optional

import typer

from convalesce_relay import wiring
from convalesce_relay.cli.terminal import (
    AsJson,
    Exit,
    examples,
    load_config,
    say,
    say_json,
    say_table,
)
from convalesce_relay.operations.status import Status, read_status
from convalesce_relay.state.stored import StoredState
from convalesce_relay.text import counted

commands = typer.Typer()


@commands.command(epilog=examples("status", "status --json --max-lag 1000"))
def status(
    max_lag: Annotated[
        Optional[int], typer.Option(min=0, metavar="N", help="Exit with 3 if more are waiting.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show lag, running relays, dead letters and the rules in force."""
    config = load_config()
    cluster = wiring.cluster(config)
    state = StoredState(config.settings, cluster)
    found = read_status(state, wiring.dead_letter_reader(config, cluster))
    if as_json:
        running, silent = found.relays
        relays = [report.model_dump(exclude={"version", "settings"}) for report in running]
        say_json({**asdict(found), "relays": relays, "not_reporting": [*map(asdict, silent)]})
    else:
        _say_status(found)
    if max_lag is not None and found.lag > max_lag:
        raise typer.Exit(Exit.NEEDS_ATTENTION)


def _say_status(found: Status) -> None:
    owners = {part: str(member) for member in found.members or () for part in member.partitions}
    owners |= {part: relay.name for relay in found.relays.running for part in relay.partitions}
    say(f"Topic {found.topic}, group {found.group}")
    say()
    say_table(
        ("PARTITION", "COMMITTED", "END", "LAG", "OLDEST", "RELAY"),
        (
            (
                *(each.partition, each.committed, each.end, each.lag),
                _age(each.oldest_waiting_seconds),
                owners.get(each.partition),
            )
            for each in found.partitions
        ),
    )
    say()
    oldest = _age(found.oldest_waiting_seconds)
    say(f"Lag: {counted(found.lag, 'event')}" + (f", the oldest for {oldest}" if oldest else ""))
    _say_relays(found)
    if found.dead_letters is None:
        say("Dead letters: no topic for them. Run `convalesce-relay topics create`.")
    else:
        advice = ". See `convalesce-relay dlq list`." if found.dead_letters else ""
        say(f"Dead letters: {found.dead_letters:,}{advice}")
    say(f"Rules: {found.stored.rules}")
    say(f"Destination: {found.stored.destination}")
    if lost := sum(each.lost_to_retention for each in found.partitions):
        say(f"Lost to retention before they were relayed: {counted(lost, 'event')}")


def _say_relays(found: Status) -> None:
    running, silent = found.relays
    if running or silent:
        say(f"Relays: {len(running) + len(silent)}")
    elif found.members == []:
        say("Relays: none. Start one with `convalesce-relay run`.")
    else:
        say("Relays: none has reported")
    for relay in running:
        revision = "no revision" if relay.revision is None else f"revision {relay.revision}"
        group = "" if relay.group == found.group else f", in group {relay.group}"
        say(f"  {relay.name}: release {relay.release}, {revision}{group}")
        if relay.hold:
            say(f"    Holding: {relay.hold}")
        for warning in relay.warnings:
            say(f"    Warning: {warning}")
        if relay.looser:
            say("    Its settings are looser than the rules. `policy accept` would let out:")
            for line in relay.looser:
                say(f"      {line}")
    if silence := found.relays.silence_warning():
        say(f"  Warning: {silence}.")


def _age(seconds: Optional[float]) -> Optional[str]:
    return None if seconds is None else str(timedelta(seconds=round(seconds)))
