"""Plans what a replay covers, and keeps its progress in Kafka so that any machine can resume it.

Each distinct command has a consumer group of its own. A partition's committed offset is the
progress, and the offset's metadata is the plan.
"""

import hashlib
import logging
import math
import uuid
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Optional
from uuid import UUID

import orjson
from confluent_kafka import KafkaException, TopicPartition
from pydantic import BaseModel, ValidationError

from convalesce_events.errors import SetupProblem
from convalesce_relay.events.reader import EventReader
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.reader import Span, record_count
from convalesce_relay.selection import Filters
from convalesce_relay.settings import RelaySettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReplayRequest:
    """The command as it was typed."""

    since: str
    until: Optional[str]
    filters: Filters
    as_new: bool = False
    rate: float = math.inf
    restart: bool = False


@dataclass
class ReplayPlan:
    """The times that a replay covers, and the offsets that it has yet to read."""

    since: datetime
    until: Optional[datetime]
    # New ids derive from it, so that a result's chunks agree, even across a resume.
    id_namespace: UUID
    topic_id: Optional[str]
    remaining: dict[int, Span]


class _Saved(BaseModel):
    """The metadata of one committed offset. This is a stored format."""

    version: Literal[1] = 1
    since: datetime
    until: Optional[datetime]
    id_namespace: UUID
    end: int
    topic_id: Optional[str] = None


def progress_group(settings: RelaySettings, request: ReplayRequest) -> Optional[str]:
    """Names the group that keeps a command's progress.

    The keys below are stored, through the hash, and therefore fixed. An option that was not
    given is left out, so that a new one changes the name of no earlier command.

    A command that looks inside events has no group: a hash of its text could be guessed.
    """
    filters = request.filters
    if filters.looks_inside:
        return None
    options = {
        "since": request.since,
        "until": request.until,
        "as_new": request.as_new,
        "checkpoint": filters.checkpoint,
        "suite": filters.suite,
        "datasource": filters.datasource,
        "asset": filters.asset,
        "host": filters.host,
        "failed_only": filters.failed_only,
        "labels": sorted(filters.labels),
    }
    given = {name: value for name, value in options.items() if value}
    identity = orjson.dumps([settings.topic, settings.endpoint, given], option=orjson.OPT_SORT_KEYS)
    return f"{settings.group}.replay.{hashlib.sha256(identity).hexdigest()[:16]}"


class ProgressStore:
    """Saves a plan in one command's consumer group, and reads it back. Calls block on Kafka.

    A command without a group saves nothing, and cannot be resumed.
    """

    def __init__(self, cluster: Cluster, topic: str, group: Optional[str]) -> None:
        self._cluster = cluster
        self._topic = topic
        self._group = group or ""
        self._consumer = cluster.consumer(group) if group else None

    def unfinished(self) -> Optional[ReplayPlan]:
        if self._consumer is None:
            return None
        partitions = self._cluster.partitions(self._topic)
        commits = self._cluster.committed(self._group, self._topic, partitions)
        try:
            saved = {
                partition: _Saved.model_validate_json(commit.metadata or "")
                for partition, commit in commits.items()
            }
        except ValidationError:
            raise SetupProblem(
                f"group {self._group} has progress that this release cannot read: "
                "resume with the release that began it, or pass --restart"
            ) from None
        remaining = {part: Span(commits[part].offset, each.end) for part, each in saved.items()}
        if all(span.start >= span.end for span in remaining.values()):
            return None
        first = saved[min(saved)]
        return ReplayPlan(first.since, first.until, first.id_namespace, first.topic_id, remaining)

    def save(self, plan: ReplayPlan) -> None:
        if self._consumer is None:
            return
        commits = []
        for partition, (start, end) in plan.remaining.items():
            saved = _Saved(
                since=plan.since,
                until=plan.until,
                id_namespace=plan.id_namespace,
                end=end,
                topic_id=plan.topic_id,
            )
            commits.append(TopicPartition(self._topic, partition, start, saved.model_dump_json()))
        try:
            self._consumer.commit(offsets=commits, asynchronous=False)
        except KafkaException as failure:
            raise self._cluster.problem(failure.args[0], "Read", self._group) from None

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()


def new_plan(
    events: EventReader, since: datetime, until: Optional[datetime], id_namespace: uuid.UUID
) -> ReplayPlan:
    topic_id = events.cluster.topic_id(events.topic)
    return ReplayPlan(since, until, id_namespace, topic_id, events.spans(since))


def warn_of_retention(events: EventReader, since: datetime) -> None:
    kept = events.cluster.spans(events.topic)
    recent = events.cluster.since(events.topic, kept, since)
    if trimmed := [part for part, span in kept.items() if 0 < span.start == recent[part].start]:
        log.warning(
            "retention has removed older events from partitions %s, and all that is left "
            "there is newer than --since: the start of the range may be gone",
            trimmed,
        )


def resumed_plans(
    events: EventReader, begun: ReplayPlan, since: datetime, until: Optional[datetime]
) -> list[ReplayPlan]:
    """Plans the rest of an interrupted replay, then what its times have come to mean since.

    Each plan takes the earlier ones as done, so any of them can be resumed in the same way.
    """
    kept = events.cluster.spans(events.topic)
    topic_id = events.cluster.topic_id(events.topic)
    beyond_end = any(span.end > kept[part].end for part, span in begun.remaining.items())
    if beyond_end or begun.topic_id not in (None, topic_id):
        log.warning("topic %s was recreated: the range is read from its start", events.topic)
        begun = new_plan(events, begun.since, begun.until, begun.id_namespace)
    begun.topic_id = topic_id
    log.info(
        "resuming the replay of events since %s, with %d left to scan (--restart begins a new one)",
        begun.since.isoformat(timespec="seconds"),
        record_count(begun.remaining),
    )
    plans = [begun]
    if (since, until) == (begun.since, begun.until):
        return plans
    seen_up_to = {part: begun.remaining.get(part, Span(0, 0)).end for part in kept}
    if until and begun.until and until > begun.until:
        now_in_range = new_plan(events, max(since, begun.until), until, begun.id_namespace)
        for part, (start, _) in now_in_range.remaining.items():
            now_in_range.remaining[part] = Span(min(start, seen_up_to[part]), seen_up_to[part])
        plans.append(now_in_range)
    published_since = new_plan(events, since, until, begun.id_namespace)
    for part, (start, end) in published_since.remaining.items():
        published_since.remaining[part] = Span(max(start, seen_up_to[part]), end)
    return [*plans, published_since]
