"""Defines `audit`, which counts the values that have left for Convalesce."""

from datetime import datetime, timezone
from typing import Any

import typer

from convalesce_relay import wiring
from convalesce_relay.cli.filters import require_all_opened, with_filters
from convalesce_relay.cli.terminal import (
    AsJson,
    Exit,
    OptionalSince,
    Until,
    examples,
    load_config,
    progress_bar,
    say,
    say_json_lines,
    say_table,
)
from convalesce_relay.operations.audit import Audit, AuditReport, Subject, Total
from convalesce_relay.selection import Filters, Selection
from convalesce_relay.state.stored import StoredState
from convalesce_relay.text import counted, moment

commands = typer.Typer()

# In the order of how much they show.
_FORMS = {
    "send": "in clear",
    "shape": "shape only",
    "fingerprint": "fingerprinted",
    "count": "withheld",
}
_AS_STORED = "All that Kafka has of them is counted as having left."
_CAUSES = {
    "no_receipt": "The relays are past {events} without a receipt. " + _AS_STORED,
    "other_release": "Release {releases} made or tried {sendings}, with its own detectors. "
    + _AS_STORED,
    "unknown_revision": "The rules of {sendings} are lost or unreadable. " + _AS_STORED,
    "unopened": "Not counted: {events} that cannot be opened. The warnings name each.",
    "removed": "Not counted: {sendings} of events that Kafka no longer has, after retention or "
    "a purge. They may have left from {first} to {last}, under revisions {revisions}.",
    "unrecorded": "Not counted: {events} from before {last}, of which Kafka has no receipt either.",
}


@commands.command(
    epilog=examples("audit --since 7d", "audit --asset customers --column email --json")
)
@with_filters
def audit(
    *, since: OptionalSince = None, until: Until = None, filters: Filters, as_json: AsJson = False
) -> None:
    """Show how many values of each column have left, in which form and when.

    It shows no values. A time range takes results that were made or sent in it. Exits with 3 if
    some part of the answer cannot be known.
    """
    selection = Selection.parse(since, until, filters)
    config = load_config()
    cluster = wiring.cluster(config)
    events = wiring.event_reader(config, cluster)
    state = StoredState(config.settings, cluster)
    with progress_bar("Auditing") as show:
        report = Audit(state, events, wiring.receipt_reader(config, cluster), selection).run(show)
    if as_json:
        _say_json(report, sorted(events.documents.unopened))
    else:
        _say_report(report, filters)
    require_all_opened(events.documents)
    if report.unknowns:
        raise typer.Exit(Exit.NEEDS_ATTENTION)


def _say_json(report: AuditReport, unopened: list[str]) -> None:
    for kind, rows in (("column", report.sent), ("attempt", report.attempted)):
        say_json_lines(
            {
                "type": kind,
                **subject._asdict(),
                "values": total.count,
                "confirmed": total.confirmed,
                **_when(total),
            }
            for subject, total in _in_order(rows)
        )
    say_json_lines(
        {"type": "unknown", "cause": cause.value, "count": total.count, **_when(total)}
        for cause, total in report.unknowns.items()
    )
    counts = {"events": report.events, "sendings": report.sendings, "waiting": report.waiting}
    more = {"other_releases": sorted(report.releases), "unopened": unopened}
    say_json_lines([{"type": "summary", **counts, **more}])


def _say_report(report: AuditReport, filters: Filters) -> None:
    if report.sent:
        _say_rows(report.sent)
    summary = (
        f"{counted(report.events, 'stored event')}, with {counted(report.sendings, 'receipt')}"
    )
    waiting = f"; {report.waiting:,} not delivered yet" if report.waiting else ""
    say(f"{summary} of delivery{waiting}.")
    if filters.columns:
        say("Other columns of these results are not listed. Leave out --column to see them.")
    if report.attempted:
        say()
        say("These may have left too, in requests that failed, were refused or were cut off:")
        _say_rows(report.attempted)
    for cause, total in report.unknowns.items():
        first, last, revisions = _when(total).values()
        words = _CAUSES[cause.value].format(
            events=counted(total.count, "event"),
            sendings=counted(total.count, "sending"),
            releases=", ".join(sorted(report.releases)),
            first=moment(first),
            last=moment(last),
            revisions=_listed(revisions),
        )
        say(f"Unknown: {words}")


def _say_rows(rows: dict[Subject, Total]) -> None:
    lines = []
    for subject, total in _in_order(rows):
        first, last, revisions = _when(total).values()
        count = f"{total.count:,}"
        if total.confirmed < total.count:
            count = f"{total.confirmed:,} to {count}" if total.confirmed else f"up to {count}"
        column, form = subject.column or "(no column)", _FORMS[subject.form]
        if subject.content:
            column += f" <{subject.content}>"
            form = "masked" if subject.form == "count" else form
        asset = "/".join(name or "?" for name in (subject.datasource, subject.asset))
        lines.append((asset, column, form, count, moment(first), moment(last), _listed(revisions)))
    say_table(("ASSET", "COLUMN", "LEFT", "VALUES", "FIRST", "LAST", "REVISIONS"), lines)
    say()


def _in_order(rows: dict[Subject, Total]) -> list[tuple[Subject, Total]]:
    def sort_key(row: tuple[Subject, Total]) -> tuple[object, ...]:
        *names, form = row[0]
        return *((name or "").casefold() for name in names), [*_FORMS].index(form)

    return sorted(rows.items(), key=sort_key)


def _when(total: Total) -> dict[str, Any]:
    first, last = (datetime.fromtimestamp(each, timezone.utc) for each in (total.first, total.last))
    return {"first": first, "last": last, "revisions": sorted(total.revisions)}


def _listed(revisions: list[int]) -> str:
    return ",".join(map(str, revisions)) or "?"
