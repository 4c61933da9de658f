"""Works out which jobs or hosts report, which are overdue, and which have a backlog."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import NamedTuple, Optional

from convalesce_events.event import Summary
from convalesce_relay.ids import IdSet
from convalesce_relay.kafka.record import Record
from convalesce_relay.telemetry.cadence import Cadence, run_time


class JobOrHost(NamedTuple):
    """What a row of the survey stands for: a host, a checkpoint, or a suite run on an asset."""

    host: Optional[str] = None
    checkpoint: Optional[str] = None
    datasource: Optional[str] = None
    asset: Optional[str] = None
    suite: Optional[str] = None

    @property
    def name(self) -> str:
        return "/".join(filter(None, self)) or "(unnamed)"


class FleetRow(NamedTuple):
    """One job's or host's results in the surveyed range."""

    source: JobOrHost
    results: int
    failed: int
    last_seen: datetime
    usual_interval_seconds: Optional[int]
    overdue: bool
    gx_versions: list[str]
    client_versions: list[str]
    outbox_depth: Optional[int]
    labels: dict[str, str]
    """The latest result's labels. The outbox depth is that result's too."""


@dataclass
class _History:
    """What has been seen of one source so far."""

    cadence: Cadence = field(default_factory=Cadence)
    results: int = 0
    failed: int = 0
    first_seen: float = math.inf
    jobs: set[JobOrHost] = field(default_factory=set)
    versions: set[tuple[str, str]] = field(default_factory=set)
    outbox_depth: Optional[int] = None
    labels: dict[str, str] = field(default_factory=dict)

    def add(self, event: Summary, job: JobOrHost, appended: float) -> None:
        emitted = run_time(event["emitted_at"].timestamp(), appended)
        if emitted >= self.cadence.last_seen:
            self.outbox_depth, self.labels = event["outbox_depth"], event["labels"]
        is_retry = event["labels"].get("try_number", "1") != "1"
        self.cadence.observe(emitted, appended, is_retry=is_retry)
        self.results += 1
        self.failed += not event["success"]
        self.first_seen = min(self.first_seen, emitted)
        self.jobs.add(job)
        self.versions.add((event["gx_version"], event["client_version"]))


def survey(
    events: Iterable[tuple[Record, Summary]],
    by_host: bool,
    now: float,
    dated_by_hosts: bool = False,
) -> list[FleetRow]:
    """Gives a row for each job or host: the overdue first, then any backlog, then the busiest."""
    histories: dict[JobOrHost, _History] = defaultdict(_History)
    seen = IdSet()
    for record, event in events:
        # An import names the machine that ran it, which did not run the checkpoints.
        if by_host and event["labels"].get("imported") == "true":
            continue
        # Of a result that the published plugin sent in chunks, only some name what was checked.
        if event["chunk_count"] and not (event["checkpoint"] or event["validations"]):
            continue
        if seen.add(event["observation_id"].hex):
            appended = record.timestamp_ms / 1000
            if dated_by_hosts:
                # The record's time then comes from the host's clock too.
                appended = min(event["emitted_at"].timestamp(), now)
            job = _job_of(event)
            histories[JobOrHost(event["host"]) if by_host else job].add(event, job, appended)
    # Results with no name at all come from unrelated jobs, and keep no schedule together.
    excused = _replaced_hosts(histories) if by_host else {JobOrHost()}
    rows = [
        _describe(source, history, source not in excused and history.cadence.is_overdue(now))
        for source, history in histories.items()
    ]
    return sorted(
        rows,
        key=lambda each: (
            not each.overdue,
            -(each.outbox_depth or 0),
            -each.results,
            each.source.name,
        ),
    )


def _job_of(event: Summary) -> JobOrHost:
    if event["checkpoint"] or not event["validations"]:
        return JobOrHost(None, event["checkpoint"])
    first = event["validations"][0]
    asset = event["dataset_name"] or first["asset"]
    return JobOrHost(datasource=first["datasource"], asset=asset, suite=first["suite"])


def _replaced_hosts(histories: dict[JobOrHost, _History]) -> set[JobOrHost]:
    """Finds the hosts, such as pods, whose every job has since moved to a new host."""
    newest_host: dict[JobOrHost, float] = defaultdict(float)
    for history in histories.values():
        for job in history.jobs:
            newest_host[job] = max(newest_host[job], history.first_seen)
    return {
        host
        for host, history in histories.items()
        if all(newest_host[each] > history.cadence.last_seen for each in history.jobs)
    }


def _describe(source: JobOrHost, history: _History, overdue: bool) -> FleetRow:
    interval = history.cadence.usual_interval
    return FleetRow(
        source=source,
        results=history.results,
        failed=history.failed,
        last_seen=datetime.fromtimestamp(history.cadence.last_seen, timezone.utc),
        usual_interval_seconds=None if interval is None else round(interval),
        overdue=overdue,
        gx_versions=sorted({gx for gx, _ in history.versions}),
        client_versions=sorted({client for _, client in history.versions}),
        outbox_depth=history.outbox_depth,
        labels=history.labels,
    )
