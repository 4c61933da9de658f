"""Defines `purge`, which blocks results for good and deletes them from Kafka."""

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
    examples,
    load_config,
    progress_bar,
    say,
    say_json,
)
from convalesce_relay.ids import parse_id
from convalesce_relay.operations.purge import DeletionPlan, Purge, PurgeOutcome, Targets
from convalesce_relay.selection import Filters, Selection
from convalesce_relay.state.stored import StoredState
from convalesce_relay.text import counted

commands = typer.Typer()

_IDS_SHOWN = 20


@commands.command(
    epilog=examples(
        "purge --contains - < value.txt",
        "purge --asset customers --column email --since 2026-03-03 --yes",
        "purge 0b9e5a52-6f0c-4d5e-9c1b-2f6a7c3d8e41 --yes --no-delete",
    )
)
@with_filters
def purge(
    *,
    names: Annotated[
        Optional[list[str]],
        typer.Argument(metavar="[ID]...", help="Observation ids, also of results yet to arrive."),
    ] = None,
    since: OptionalSince = None,
    until: Until = None,
    filters: Filters,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm: this cannot be undone.")] = False,
    no_delete: Annotated[
        bool, typer.Option("--no-delete", help="Only block the results, and leave Kafka as it is.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Block results for good, and delete them from Kafka.

    Without --yes it says what it would do, and exits with 2. It exits with 3 while something
    remains: run it again. Convalesce's copy is not deleted.
    """
    selection = Selection.parse(since, until, filters)
    if bool(names) != selection.is_everything:
        raise SettingsError(
            "give ids or filters, but not both"
            if names
            else "say what to purge: give ids, or filters such as --contains and --since"
        )
    ids = [parse_id(name) for name in names or ()]
    config = load_config()
    cluster = wiring.cluster(config)
    events = wiring.event_reader(config, cluster)
    with progress_bar("Purging" if yes else "Searching") as show:
        letters = wiring.dead_letter_reader(config, cluster, events.documents)
        settler = wiring.settler(config, cluster, show)
        job = Purge(StoredState(config.settings, cluster), events, letters, settler, show)
        targets = job.named(ids) if ids else job.selected(selection)
        outcome = job.carry_out(targets, not no_delete) if yes else None
        plan = None if yes or no_delete else job.locate(targets)
    unopened = sorted(events.documents.unopened)
    facts = {"results": sorted(targets.results), "copies": sorted(targets.copies)}
    if outcome is None:
        if as_json:
            say_json({**facts, **_counts(plan), "unopened": unopened})
        else:
            _say_plan(targets, plan, unopened)
        raise SettingsError("nothing was purged: add --yes to purge these for good")
    if unopened:
        outcome.remaining.append(_unopened(unopened))
    if as_json:
        say_json({**facts, **vars(outcome), "unopened": unopened})
    else:
        _say_outcome(targets, outcome, no_delete)
    if outcome.remaining:
        raise typer.Exit(Exit.NEEDS_ATTENTION)


def _counts(plan: Optional[DeletionPlan]) -> dict[str, int]:
    return {
        "events": sum(map(len, plan.cuts.values())) if plan else 0,
        "dead_letters": plan.dead_letters if plan else 0,
        "other_results": plan.others if plan else 0,
    }


def _say_plan(targets: Targets, plan: Optional[DeletionPlan], unopened: list[str]) -> None:
    say(f"Would purge {_results(targets)}.")
    for name in sorted(targets.results)[:_IDS_SHOWN]:
        say(f"  {name}")
    if (more := len(targets.results) - _IDS_SHOWN) > 0:
        say(f"  ... and {more:,} more, which --json lists")
    if plan:
        events, letters, others = _counts(plan).values()
        say(f"Would delete {counted(events, 'event')} and {counted(letters, 'dead letter')}.")
        say(
            f"Kafka deletes only from a partition's start, so {counted(others, 'other result')} "
            "could no longer be replayed or audited. None that still waits is deleted."
        )
    if unopened:
        say(_unopened(unopened))


def _say_outcome(targets: Targets, outcome: PurgeOutcome, no_delete: bool) -> None:
    if targets.results:
        say(f"Purged {_results(targets)}, which will never be sent or shown again.")
    else:
        say("No stored result matches.")
    if no_delete:
        say("Nothing was deleted from Kafka.")
    else:
        events, letters = outcome.deleted_events, outcome.deleted_dead_letters
        say(f"Deleted {counted(events, 'event')} and {counted(letters, 'dead letter')} from Kafka.")
    for line in outcome.remaining:
        say(f"Not done: {line}")
    if targets.results:
        say("What was delivered is still at Convalesce. Ask them to delete it, by these ids:")
        names = sorted(targets.results | targets.copies)
        print("".join(f"  {name}\n" for name in names), end="")


def _results(targets: Targets) -> str:
    text = counted(len(targets.results), "result")
    if targets.copies:
        text += f", with {len(targets.copies):,} sent under new ids by `replay --as-new`"
    if targets.undecodable:
        text += f", and {counted(len(targets.undecodable), 'record')} that cannot be decoded"
    return text


def _unopened(names: list[str]) -> str:
    return (
        f"{counted(len(names), 'result')} could not be searched, and may match too. "
        "The warnings name each: give the key that opens it, or purge it by its id."
    )
