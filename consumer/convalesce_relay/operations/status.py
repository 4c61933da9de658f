"""Reads how far behind the relays are, which of them run, and what governs the topic."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Optional

from convalesce_events.errors import SetupProblem
from convalesce_relay.dead_letters.reader import DeadLetterReader
from convalesce_relay.kafka.clients import MissingTopic
from convalesce_relay.kafka.reader import Span
from convalesce_relay.operations.relays import Member, Relays, describe_group
from convalesce_relay.state.layer import summary
from convalesce_relay.state.positions import PositionStore
from convalesce_relay.state.reports import recent_reports
from convalesce_relay.state.stored import StoredState
from convalesce_relay.text import counted


@dataclass(frozen=True)
class PartitionStatus:
    """How much waits in one partition."""

    partition: int
    committed: Optional[int]
    end: int
    lag: int
    oldest_waiting_seconds: Optional[float]
    lost_to_retention: int


@dataclass(frozen=True)
class StoredSummary:
    """What the state topic contains. The texts are for people."""

    revision: Optional[int]
    rules: str
    endpoint: Optional[str]
    destination: str


@dataclass(frozen=True)
class Status:
    """All that `status` shows."""

    topic: str
    group: str
    lag: int
    oldest_waiting_seconds: Optional[float]
    dead_letters: Optional[int]
    """None when there is no dead-letter topic."""
    members: Optional[list[Member]]
    """None when the cluster will not say."""
    partitions: list[PartitionStatus]
    relays: Relays
    stored: StoredSummary


def read_status(state: StoredState, letters: DeadLetterReader) -> Status:
    cluster, topic, group = state.cluster, state.settings.topic, state.settings.group
    # Side by side, since most of the time goes on connecting.
    pool = ThreadPoolExecutor()
    summarised = pool.submit(_read_stored, state)
    dead_letters = pool.submit(_count, letters)
    spans = cluster.spans(topic)
    commits = cluster.committed(group, topic, list(spans))
    described = describe_group(cluster, group, topic)
    stored = summarised.result()
    committed = {partition: commit.offset for partition, commit in commits.items()}
    partitions = _partitions(state, spans, committed)
    ages = [each.oldest_waiting_seconds for each in partitions]
    relays = Relays.of(recent_reports(state.log), {group: described})
    return Status(
        topic=topic,
        group=group,
        lag=sum(each.lag for each in partitions),
        oldest_waiting_seconds=max((age for age in ages if age is not None), default=None),
        dead_letters=dead_letters.result(),
        members=described.members if described else None,
        partitions=partitions,
        relays=relays,
        stored=stored,
    )


def describe_destination(state: StoredState) -> str:
    bindings, unreadable = state.destination()
    if unreadable:
        return "cannot be read by this release: upgrade it, or run `convalesce-relay adopt`"
    if not bindings:
        return "not bound yet: the first relay whose key Convalesce accepts binds it"
    return f"{bindings[-1].endpoint}, with {counted(len(bindings), 'ingest key')}"


def _read_stored(state: StoredState) -> StoredSummary:
    try:
        state.read()
    except SetupProblem as problem:
        return StoredSummary(None, f"not known: {problem}", None, "not known")
    number, bindings = state.revision().number, state.destination().bindings
    try:
        rules = f"revision {number}: {summary(state.layers_in_force())}"
    except SetupProblem as problem:
        rules = str(problem)
    endpoint = bindings[-1].endpoint if bindings else None
    return StoredSummary(number, rules, endpoint, describe_destination(state))


def _partitions(
    state: StoredState, spans: dict[int, Span], committed: dict[int, int]
) -> list[PartitionStatus]:
    cluster, topic, group = state.cluster, state.settings.topic, state.settings.group
    starts = PositionStore(cluster, state.log, topic, group).locate(spans)
    resumed = {part: at.offset for part, at in starts.items() if at.offset is not None}
    # Elsewhere the partition's records were replaced, and retention is not the cause.
    intact = {part: offset for part, offset in resumed.items() if not starts[part].is_broken}
    waiting = {
        partition: Span(min(end, max(start, resumed.get(partition, 0))), end)
        for partition, (start, end) in spans.items()
    }
    ages = {
        message.partition(): round(max(0, time.time() - message.timestamp()[1] / 1000), 1)
        for message in cluster.first_messages(topic, waiting)
    }
    return [
        PartitionStatus(
            partition=partition,
            committed=committed.get(partition),
            end=end,
            lag=end - start,
            oldest_waiting_seconds=ages.get(partition),
            lost_to_retention=max(0, start - intact.get(partition, start)),
        )
        for partition, (start, end) in waiting.items()
    ]


def _count(letters: DeadLetterReader) -> Optional[int]:
    try:
        return letters.count()
    except MissingTopic:
        return None
