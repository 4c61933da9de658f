"""Serves an operator's commands: publishes all that waits in the outbox, or reports on it."""

import contextlib
import time
from collections import Counter
from pathlib import Path
from typing import Callable, NamedTuple, Optional

from convalesce_emit_gx.errors import SWITCHED_OFF, Unavailable
from convalesce_emit_gx.host import open_publisher, persistent_folder, temporary_folder
from convalesce_emit_gx.outbox.entry import (
    ADOPT_ADVICE,
    CorruptEntry,
    Target,
    names_of_cluster,
    read_entry,
)
from convalesce_emit_gx.outbox.spool import OutboxSender
from convalesce_emit_gx.outbox.store import Outbox
from convalesce_emit_gx.waiting import COMMAND_SECONDS, Deadline
from convalesce_events.config.environment import Variables, with_secret_files
from convalesce_events.config.fields import load
from convalesce_events.config.settings import HostSettings
from convalesce_events.errors import SetupProblem
from convalesce_events.peek import peek_id

_LOCK_SECONDS = 30.0
_BATCH_ENTRIES = 200

Progress = Callable[[int, int], None]
"""Called with the events published so far, and the number that there were to publish."""


class FlushReport(NamedTuple):
    """What `flush` did, counted in entries."""

    published: int
    remaining: int
    set_aside: int
    folder: Path
    problem: Optional[str]
    # Those of the remaining that were written for another cluster or topic.
    for_others: int = 0
    # Whether the problem is one that another `flush` could get past.
    failed: bool = True


class OutboxReport(NamedTuple):
    """The state of an outbox, counted in entries."""

    folder: Path
    waiting: int
    bytes: int
    set_aside: int
    problem: Optional[str]
    # Those of the waiting that were written for another cluster or topic.
    for_others: int = 0


class OutboxListing(NamedTuple):
    """The results that rest in an outbox."""

    # Each once, oldest first.
    ids: list[str]
    # The number of damaged entries, which are never published.
    unreadable: int


def flush(
    variables: Variables, on_progress: Optional[Progress] = None, *, adopt: bool = False
) -> FlushReport:
    """Publishes each entry that was written for this cluster, or with `adopt` every entry.

    Entries set aside earlier get another try. Bad settings raise `SettingsError`.
    """
    variables = with_secret_files(variables)
    reports = [_flush(_Flush(variables, each), on_progress, adopt) for each in _outboxes(variables)]
    return FlushReport(
        published=sum(report.published for report in reports),
        remaining=sum(report.remaining for report in reports),
        set_aside=sum(report.set_aside for report in reports),
        folder=max(reports, key=lambda report: (report.remaining, report.published)).folder,
        problem="; ".join(dict.fromkeys(each.problem for each in reports if each.problem)) or None,
        for_others=sum(report.for_others for report in reports),
        failed=any(report.failed for report in reports),
    )


def _outboxes(variables: Variables) -> list[Outbox]:
    """Gives the user's outbox, and the temporary one that their jobs fill if they have no home."""
    settings = load(HostSettings, variables)
    folders = [persistent_folder(settings.spool_dir) or temporary_folder()]
    if settings.spool_dir is None and (other := temporary_folder()) != folders[0]:
        folders += [other] if other.exists() else []
    return [Outbox(folder, settings.spool_max_bytes) for folder in folders]


def _flush(run: "_Flush", on_progress: Optional[Progress], adopt: bool) -> FlushReport:
    outbox = run.outbox
    try:
        outbox.set_aside_abandoned()
        failure = run.publish(on_progress, adopt)
        remaining, set_aside = outbox.count(outbox.queues()), outbox.count([outbox.aside])
        others = run.count_for_others()
    except OSError as error:
        return FlushReport(run.published, 0, 0, outbox.folder, outbox.describe_failure(error))
    problems = (failure, _about_others(others), *run.refusals, _about_set_aside(outbox, set_aside))
    problem = "; ".join(filter(None, problems)) or None
    for_others = sum(others.values())
    failed = bool(failure or (run.refusals and remaining > for_others))
    return FlushReport(
        run.published, remaining, set_aside, outbox.folder, problem, for_others, failed
    )


def list_outbox(variables: Variables) -> OutboxListing:
    """Lists every result that a drain could still publish, for any cluster. Needs no Kafka."""
    ids: list[Optional[str]] = []
    for outbox in _outboxes(variables):
        try:
            for path in outbox.all_entries():
                with contextlib.suppress(FileNotFoundError):  # It has just been published.
                    ids.append(_id_in(path))
        except OSError as error:
            raise SetupProblem(outbox.describe_failure(error)) from None
    return OutboxListing(list(dict.fromkeys(filter(None, ids))), ids.count(None))


def _id_in(path: Path) -> Optional[str]:
    try:
        return peek_id(read_entry(path.read_bytes()).value)
    except CorruptEntry:
        return None


def inspect_outbox(variables: Variables) -> OutboxReport:
    """Counts what waits, and tests that the outbox can be written."""
    run = _Flush(variables, _outboxes(variables)[0])
    outbox = run.outbox
    waiting = stored = set_aside = 0
    try:
        waiting, set_aside = outbox.count(outbox.queues()), outbox.count([outbox.aside])
        stored, others = outbox.stored_bytes(), run.count_for_others()
        outbox.try_writing()
    except OSError as error:
        return OutboxReport(
            outbox.folder, waiting, stored, set_aside, outbox.describe_failure(error)
        )
    problem = _about_set_aside(outbox, set_aside)
    if stored >= 0.9 * outbox.max_bytes:
        problem = (
            f"the outbox has {stored:,} of {outbox.max_bytes:,} bytes: "
            "run `convalesce-relay flush`, or raise CONVALESCE_SPOOL_MAX_BYTES"
        )
    return OutboxReport(outbox.folder, waiting, stored, set_aside, problem, sum(others.values()))


class _Flush:
    """One pass over one outbox, with a publisher of its own."""

    def __init__(self, variables: Variables, outbox: Outbox) -> None:
        self._variables = variables
        self._settings = settings = load(HostSettings, variables)
        self._cluster = names_of_cluster(variables)
        self._timeout = max(settings.publish_timeout, COMMAND_SECONDS)
        self.outbox = outbox
        self.published = 0
        # Why each queue that Kafka did not take still waits.
        self.refusals: list[str] = []

    def publish(self, on_progress: Optional[Progress], adopt: bool) -> Optional[str]:
        """Publishes what waits, and gives the cause if it had to stop."""
        settings, variables = self._settings, self._variables
        queues = [self.outbox.aside] + [
            queue
            for queue in self.outbox.queues()
            if adopt or self.outbox.target_of(queue).is_on(self._cluster)
        ]
        if not self.outbox.count(queues, at_most=1):
            return None
        if not settings.enabled or settings.dry_run:
            return SWITCHED_OFF
        publisher = open_publisher(settings, variables, self._timeout)
        try:
            publisher.require_ready(Deadline(self._timeout))
            with self.outbox.draining(wait=_LOCK_SECONDS) as ours:
                if not ours:
                    return "another process is draining this outbox: try again when it has finished"
                sender = OutboxSender(self.outbox, publisher, self._cluster, adopt)
                self._send(sender, queues, on_progress)
        except Unavailable as outage:
            return str(outage)
        finally:
            publisher.close(wait=1)
        return None

    def count_for_others(self) -> "Counter[Target]":
        others: Counter[Target] = Counter()
        for queue in self.outbox.queues():
            meant = self.outbox.target_of(queue)
            if meant.topic not in ("", self._settings.topic) or not meant.is_on(self._cluster):
                others[meant] += self.outbox.count([queue])
        return others

    def _send(self, sender: OutboxSender, queues: list[Path], show: Optional[Progress]) -> None:
        total = self.outbox.count(queues)
        for queue in queues:
            for batch in sender.batches(self.outbox.entries(queue), _BATCH_ENTRIES):
                sender.send(batch)
                failed = sender.settle(time.monotonic() + self._timeout)
                self.published = sender.published
                if show:
                    show(self.published, max(total, self.published))
                if failed and failed.unanswered:
                    raise Unavailable(sender.explain(failed))
                if failed:
                    self.refusals.append(f"for topic {failed.topic}, {sender.explain(failed)}")
                    break
            self.outbox.remove_if_empty(queue)
        self.outbox.correct_usage()


def _about_others(others: "Counter[Target]") -> Optional[str]:
    counts = ", ".join(f"{count:,} for {meant}" for meant, count in others.items())
    return f"written for another cluster or topic: {counts}. {ADOPT_ADVICE}" if others else None


def _about_set_aside(outbox: Outbox, count: int) -> Optional[str]:
    if not count:
        return None
    return (
        f"{count} set aside in {outbox.aside}, as damaged or refused by the topic: raise the "
        "topic's max.message.bytes and run `convalesce-relay flush`, then delete what is left"
    )
