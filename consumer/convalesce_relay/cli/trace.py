"""Defines `trace`, which says what became of each result."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Optional

import typer

from convalesce_relay import wiring
from convalesce_relay.cli.filters import require_all_opened, with_filters
from convalesce_relay.cli.terminal import (
    AsJson,
    OptionalSince,
    Until,
    examples,
    load_config,
    progress_bar,
    say,
    say_json_lines,
    say_table,
)
from convalesce_relay.operations.trace import Delivery, Trace, Tracer
from convalesce_relay.receipts.format import ResultState
from convalesce_relay.selection import Filters, Selection
from convalesce_relay.text import counted, moment

commands = typer.Typer()

_PAGE_ROWS = 10_000


@commands.command(
    epilog=examples(
        "trace --since 12h --checkpoint 'nightly*'",
        "trace --since 7d --state waiting --state unknown",
        "trace 0b9e5a52-6f0c-4d5e-9c1b-2f6a7c3d8e41",
    )
)
@with_filters
def trace(
    *,
    name: Annotated[
        Optional[str], typer.Argument(metavar="[ID]", help="An observation id.")
    ] = None,
    since: OptionalSince = None,
    until: Until = None,
    filters: Filters,
    states: Annotated[
        Optional[list[ResultState]],
        typer.Option(
            "--state", case_sensitive=False, help="Only results in this state. May be repeated."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show whether results were delivered, when, and under which rules."""
    selection = Selection.parse(since, until, filters)
    config = load_config()
    cluster = wiring.cluster(config)
    events, receipts = wiring.event_reader(config, cluster), wiring.receipt_reader(config, cluster)
    with progress_bar("Reading") as show:
        tracer = Tracer(events, receipts, wiring.dead_letter_reader(config, cluster), show)
        traces = tracer.selected(selection) if name is None else tracer.one(name, selection)
        traces = (each for each in traces if not states or each.state in states)
        if as_json:
            say_json_lines(
                {**each._asdict(), "deliveries": [one._asdict() for one in each.deliveries]}
                for each in traces
            )
        elif name is None:
            _say_all(traces)
        else:
            _say_one(next(traces, None))
    require_all_opened(events.documents)


def _say_all(traces: Iterable[Trace]) -> None:
    rows = (
        (
            each.observation_id,
            moment(each.emitted_at),
            each.checkpoint,
            each.host,
            each.state.value,
            _detail(each),
        )
        for each in traces
    )
    states: Counter[str] = Counter()
    # A table is kept in memory to be aligned.
    while page := list(islice(rows, _PAGE_ROWS)):
        say_table(("ID", "TIME", "CHECKPOINT", "HOST", "STATE", "DETAIL"), page)
        say()
        states.update(row[4] for row in page)
    tally = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
    if states:
        say(f"{counted(sum(states.values()), 'result')}: {tally}.")
    else:
        say("No result matches.")
        say("If you expected one, try a wider --since or fewer filters.")
        say("It may also wait on its host: `convalesce-relay fleet --by host` shows backlogs.")


def _detail(found: Trace) -> Optional[str]:
    if found.state is ResultState.PURGED:
        return (
            f"was delivered {_delivery(found.deliveries[0], found)}" if found.deliveries else None
        )
    if found.state is not ResultState.DELIVERED:
        return found.reason or _chunks(found)
    more = len(found.deliveries) - 1
    return _delivery(found.deliveries[0], found) + (f", and {more:,} more" if more else "")


def _say_one(found: Optional[Trace]) -> None:
    if found is None:
        say("That result does not match the filters.")
        return
    say(f"{found.observation_id}: {found.state.value}")
    if found.host is not None:
        outcome = "Validation passed" if found.success else "Validation failed"
        subject = f"{found.checkpoint or '(forwarded)'} on {found.host}"
        say(f"  {outcome} at {moment(found.emitted_at)}: {subject}")
    if found.labels:
        say("  Labels: " + ", ".join(f"{key}={value}" for key, value in found.labels.items()))
    if found.replay_of:
        say(f"  A copy of {found.replay_of}, made by `replay --as-new`")
    if chunks := _chunks(found):
        say(f"  {chunks}")
    for each in found.deliveries:
        say(f"  Delivered {_delivery(each, found)}")
    if found.reason:
        say(f"  {'Reason' if found.state != 'delivered' else 'Also a dead letter'}: {found.reason}")


def _chunks(found: Trace) -> Optional[str]:
    if found.chunk_count == 1:
        return None
    return f"{found.chunks_delivered:,} of {found.chunk_count:,} chunks delivered"


def _delivery(delivery: Delivery, found: Trace) -> str:
    text = f"at {moment(delivery.time)} by {delivery.command}, rules revision {delivery.revision}"
    is_copy = delivery.observation_id != found.observation_id
    return f"{text}, as {delivery.observation_id}" if is_copy else text
