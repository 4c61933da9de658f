"""Keeps a replay's plan and progress in Kafka, so that any machine can resume it.

Each distinct command has a consumer group of its own. A partition's committed offset is the
progress, and the offset's metadata is the plan.
"""

import hashlib
import math
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Optional
from uuid import UUID

import orjson
from confluent_kafka import KafkaException, TopicPartition
from pydantic import BaseModel, ValidationError

from convalesce_events.errors import SetupProblem
from convalesce_relay.kafka.cluster import Cluster, Span
from convalesce_relay.selection import Filters
from convalesce_relay.settings import RelaySettings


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
class Plan:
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
    """Names the group that holds a command's progress.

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
    """Saves a plan in one command's consumer group, and reads it back. Without one, nothing."""

    def __init__(self, cluster: Cluster, topic: str, group: Optional[str]) -> None:
        self._cluster = cluster
        self._topic = topic
        self._group = group or ""
        self._consumer = cluster.consumer(group) if group else None

    def unfinished(self) -> Optional[Plan]:
        if self._consumer is None:
            return None
        partitions = self._cluster.partitions(self._topic)
        places = self._cluster.committed(self._group, self._topic, partitions)
        try:
            saved = {
                partition: _Saved.model_validate_json(place.metadata or "")
                for partition, place in places.items()
            }
        except ValidationError:
            raise SetupProblem(
                f"group {self._group} holds progress that this release cannot read: "
                "resume with the release that began it, or pass --restart"
            ) from None
        remaining = {part: Span(places[part].offset, each.end) for part, each in saved.items()}
        if all(span.start >= span.end for span in remaining.values()):
            return None
        first = saved[min(saved)]
        return Plan(first.since, first.until, first.id_namespace, first.topic_id, remaining)

    def save(self, plan: Plan) -> None:
        if self._consumer is None:
            return
        places = []
        for partition, (start, end) in plan.remaining.items():
            saved = _Saved(
                since=plan.since,
                until=plan.until,
                id_namespace=plan.id_namespace,
                end=end,
                topic_id=plan.topic_id,
            )
            places.append(TopicPartition(self._topic, partition, start, saved.model_dump_json()))
        try:
            self._consumer.commit(offsets=places, asynchronous=False)
        except KafkaException as failure:
            raise self._cluster.problem(failure.args[0], "Read", self._group) from None

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()
