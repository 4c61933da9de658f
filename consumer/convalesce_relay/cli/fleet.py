"""Defines `fleet`, which lists the checkpoints or hosts that report, and flags overdue ones."""

import time
from enum import Enum
from typing import Annotated

import typer

from convalesce_relay import wiring
from convalesce_relay.cli.filters import require_all_opened, with_filters
from convalesce_relay.cli.terminal import (
    AsJson,
    Exit,
    Since,
    duration,
    examples,
    load_config,
    progress_bar,
    say,
    say_json,
    say_table,
)
from convalesce_relay.operations.fleet import FleetRow, survey
from convalesce_relay.selection import Filters, Selection
from convalesce_relay.text import counted, moment

commands = typer.Typer()

_MOST_ROWS = 30


class By(str, Enum):
    """What each row of `fleet` stands for, as `--by` names it."""

    CHECKPOINT = "checkpoint"
    HOST = "host"


@commands.command(epilog=examples("fleet", "fleet --by host --since 2d --label env=prod"))
@with_filters
def fleet(
    *,
    by: Annotated[By, typer.Option(case_sensitive=False, help="What to list.")] = By.CHECKPOINT,
    since: Since = "30d",
    filters: Filters,
    as_json: AsJson = False,
) -> None:
    """Show who has gone quiet, or has a backlog.

    Exits with 3 if any has missed two runs at its own usual interval.
    """
    selection = Selection.parse(since, None, filters)
    config = load_config()
    events = wiring.event_reader(config, wiring.cluster(config))
    with progress_bar("Reading") as show:
        rows = survey(
            events.select(selection, show), by is By.HOST, time.time(), events.dated_by_hosts()
        )
    if as_json:
        for each in rows:
            say_json(_as_json(each, by))
    else:
        _say_fleet(rows, by.value)
    require_all_opened(events.documents)
    if any(each.overdue for each in rows):
        raise typer.Exit(Exit.NEEDS_ATTENTION)


def _as_json(row: FleetRow, by: By) -> dict[str, object]:
    facts, source = row._asdict(), row.source._asdict()
    del facts["source"]
    names = {key: name for key, name in source.items() if name or key == by.value}
    return {**names, "name": row.source.name, **facts}


def _say_fleet(rows: list[FleetRow], noun: str) -> None:
    if not rows:
        say("No results in that range. Try a wider --since or fewer filters.")
        return
    say_table(
        (
            noun.upper(),
            "STATE",
            "LAST SEEN",
            "EVERY",
            "RESULTS",
            "FAILED",
            "OUTBOX",
            "GX",
            "CLIENT",
        ),
        (
            (
                each.source.name,
                "OVERDUE" if each.overdue else "ok" if each.usual_interval_seconds else None,
                moment(each.last_seen),
                duration(each.usual_interval_seconds),
                f"{each.results:,}",
                f"{each.failed:,}",
                each.outbox_depth,
                ",".join(each.gx_versions),
                ",".join(each.client_versions),
            )
            for each in rows[:_MOST_ROWS]
        ),
    )
    if rest := rows[_MOST_ROWS:]:
        results = counted(sum(each.results for each in rest), "result")
        say(f"... and {len(rest):,} more, with {results}. Use a filter, or --json for all.")
    overdue = sum(each.overdue for each in rows)
    backlogs = sum(bool(each.outbox_depth) for each in rows)
    say()
    say(f"{counted(len(rows), noun)}: {overdue:,} overdue, {backlogs:,} with a backlog.")
