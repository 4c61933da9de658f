"""Defines the `policy` commands, which preview, change and look up the stored rules."""

from typing import Annotated, Optional

import typer

from convalesce_events.errors import SettingsError
from convalesce_relay import wiring
from convalesce_relay.cli.filters import with_filters
from convalesce_relay.cli.terminal import (
    AsJson,
    Exit,
    OptionalSince,
    Until,
    complain,
    examples,
    load_config,
    say,
    say_json,
    say_table,
)
from convalesce_relay.operations import policy_history
from convalesce_relay.operations.policy_changes import PolicyChanges, Proposal
from convalesce_relay.operations.relays import Rollout
from convalesce_relay.selection import Filters, Selection
from convalesce_relay.state.layer import Layer
from convalesce_relay.state.own_settings import read_policy
from convalesce_relay.state.stored import StoredState
from convalesce_relay.text import counted

commands = typer.Typer(
    name="policy",
    no_args_is_help=True,
    help="Preview, store and look up the rules that every sender follows.",
)

PolicyFile = Annotated[str, typer.Argument(metavar="FILE", help="A policy, in TOML.")]
RevisionNumber = Annotated[
    Optional[int], typer.Argument(metavar="[REVISION]", min=0, help="From `policy history`.")
]
Yes = Annotated[bool, typer.Option("--yes", help="Go ahead even if it lets more data out.")]


@commands.command(
    epilog=examples("policy diff policy.toml --since 7d", "policy diff policy.toml --asset 'pay*'")
)
@with_filters
def diff(
    file: PolicyFile,
    filters: Filters,
    since: OptionalSince = None,
    until: Until = None,
    every_row: Annotated[
        bool, typer.Option("--all", help="List the columns that would not change too.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show what a policy would change, on stored events. Sends and stores nothing.

    Exits with 3 if a rule matches nothing.
    """
    selection = Selection.parse(since, until, filters)
    # The other policy commands start sooner without its libraries.
    from convalesce_relay.cli.policy_preview import preview

    preview(file, selection, every_row, as_json)


@commands.command(epilog=examples("policy apply policy.toml", "policy apply looser.toml --yes"))
def apply(file: PolicyFile, yes: Yes = False, as_json: AsJson = False) -> None:
    """Store a policy in place of the last one applied. Running relays follow within 2 s.

    Exits with 2 if that would let more data out, unless given --yes.
    """
    text = read_policy(file, "policy file")
    changes = _open_changes()
    _carry_out(changes, changes.apply(text), yes, as_json)


@commands.command(epilog=examples("policy accept", "policy accept --yes"))
def accept(yes: Yes = False, as_json: AsJson = False) -> None:
    """Keep the relays' latest settings, and drop what they added before.

    Exits with 2 if that would let more data out, unless given --yes.
    """
    changes = _open_changes()
    _carry_out(changes, changes.accept(), yes, as_json)


@commands.command(epilog=examples("policy rollback", "policy rollback 3 --yes"))
def rollback(number: RevisionNumber = None, yes: Yes = False, as_json: AsJson = False) -> None:
    """Return to the previous rules, or to those of a revision.

    Exits with 2 if that would let more data out, unless given --yes.
    """
    changes = _open_changes()
    _carry_out(changes, changes.rollback(number), yes, as_json)


@commands.command(epilog=examples("policy clear"))
def clear(as_json: AsJson = False) -> None:
    """Drop the applied policy, and the policies and switches that relays were given."""
    changes = _open_changes()
    _carry_out(changes, changes.clear(), True, as_json)


@commands.command(epilog=examples("policy show", "policy show 3"))
def show(number: RevisionNumber = None, as_json: AsJson = False) -> None:
    """Show the rules in force, or those of an earlier revision."""
    state = _open_state()
    state.read()
    revision = state.in_force() if number is None else state.numbered(number)
    if revision is None:
        raise SettingsError(f"there is no revision {number}: see `convalesce-relay policy history`")
    if as_json:
        say_json(policy_history.as_json(state, revision))
        return
    say(f"Revision {revision.number}: {policy_history.origin(revision)}.")
    applied, _, *files = revision.rules.layers
    _say_layer("Stored by `policy apply`", applied)
    _say_layer("Settings that relays added", revision.rules.settings)
    for layer in files:
        _say_layer("A policy file that a relay added", layer)
    kinds = ", ".join(["credentials", *(revision.rules.settings.with_default_mask().mask or ())])
    by_default = " by default" if revision.rules.settings.mask is None else ""
    say()
    say(f"Masked in every text{by_default}: {kinds}.")


@commands.command(epilog=examples("policy history", "policy history --json"))
def history(as_json: AsJson = False) -> None:
    """List every revision, oldest first, with who made it and what it changed."""
    state = _open_state()
    state.read()
    revisions = policy_history.history(state)
    if as_json:
        for each in revisions:
            say_json(each)
    elif revisions:
        headings = ("REVISION", "TIME", "AUTHOR", "COMMAND", "CHANGE")
        say_table(headings, [row for each in revisions for row in policy_history.rows(each)])
    else:
        say("No rules have been stored. `convalesce-relay policy apply FILE` stores the first.")


def _open_state() -> StoredState:
    config = load_config()
    return StoredState(config.settings, wiring.cluster(config))


def _open_changes() -> PolicyChanges:
    return PolicyChanges(_open_state())


def _carry_out(changes: PolicyChanges, proposal: Proposal, yes: bool, as_json: bool) -> None:
    if proposal.lifted and not as_json:
        say("This lets more reach Convalesce:")
        for line in proposal.lifted:
            say(f"  {line}")
    if proposal.lifted and not yes:
        if as_json:
            say_json({"revision": None, "looser": proposal.lifted})
        complain("nothing was stored: if that is meant, run the same command with --yes")
        raise typer.Exit(Exit.BAD_SETTINGS)
    state, revision = changes.state, changes.store(proposal, yes)
    stored = policy_history.as_json(state, revision)
    if not as_json:
        say(f"Stored revision {revision.number} for {state.settings.topic}.")
        for line in stored["changes"] or ["No rule has changed."]:
            say(f"  {line}")
    rollout = changes.await_relays(revision.number)
    notes = policy_history.notes_after(state, revision, relays_run=bool(rollout.following))
    notes += [f"{relay.name} is holding: {relay.hold}" for relay in rollout.following if relay.hold]
    if silence := changes.relays.silence_warning():
        notes.append(f"Warning: {silence}.")
    if as_json:
        relays = {"following": len(rollout.following), "behind": len(rollout.behind)}
        say_json({**stored, "looser": proposal.lifted, "relays": relays, "notes": notes})
        return
    for note in (_describe_rollout(rollout), *notes):
        say(note)


def _describe_rollout(rollout: Rollout) -> str:
    following, behind = rollout
    if not (following or behind):
        return "No relay has reported that it is running. Each reads the rules when it starts."
    text = (
        f"{len(following)} of {counted(len(following) + len(behind), 'running relay')} reported it."
    )
    if behind:
        names = ", ".join(relay.name for relay in behind)
        text += f" No word from {names}. A relay sends nothing until it has read the rules."
    return text


def _say_layer(title: str, layer: Layer) -> None:
    lines = [*layer.assignments(), *(layer.policy or "").expandtabs(4).strip().splitlines()]
    say()
    say(f"{title}:" if lines else f"{title}: nothing.")
    for line in lines:
        say(f"  {line}".rstrip())
