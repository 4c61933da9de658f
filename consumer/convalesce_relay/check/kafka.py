"""Checks the topics, the ACLs and the clock. Each check gives a summary, or raises its fix."""

import contextlib
import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Optional

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME

from convalesce_events.config.settings import DEAD_LETTER_HEADROOM_BYTES
from convalesce_events.errors import SetupProblem
from convalesce_relay.check.results import CheckWarning
from convalesce_relay.kafka.clients import Denied, MissingTopic
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.topics import DAY_MS, Topics, require_creatable, require_uncompacted
from convalesce_relay.operations.status import Status
from convalesce_relay.text import counted

_SHORT_RETENTION_DAYS = 3
_SKEW_SECONDS = 60


def check_events(cluster: Cluster, topics: Topics, roles: list[str]) -> str:
    needs = ["Write"] * ("host" in roles or "gateway" in roles) + ["Read"] * ("relay" in roles)
    summary, config = _inspect(cluster, topics.events, needs)
    require_uncompacted(cluster, topics.events)
    warnings = []
    if 0 <= int(config.get("retention.ms", -1)) < _SHORT_RETENTION_DAYS * DAY_MS:
        warnings.append("a longer outage loses events: raise its retention.ms")
    if config.get("message.timestamp.type") == "CreateTime":
        warnings.append(
            "a host's wrong clock can make an event expire unread: "
            "set its message.timestamp.type to LogAppendTime"
        )
    if warnings:
        raise CheckWarning("; ".join([summary, *warnings]))
    return summary


def check_dead_letters(cluster: Cluster, topics: Topics) -> str:
    summary, config = _inspect(cluster, topics.dead_letters, ["Read", "Write"])
    require_uncompacted(cluster, topics.dead_letters)
    largest = 0
    with contextlib.suppress(SetupProblem):
        largest = int(cluster.topic_config(topics.events).get("max.message.bytes", 0))
    if int(config.get("max.message.bytes", largest)) < largest:
        raise SetupProblem(
            f"{summary}; the topic takes larger events: "
            f"raise its max.message.bytes to {largest + DEAD_LETTER_HEADROOM_BYTES}"
        )
    if int(config.get("retention.ms", -1)) >= 0:
        raise CheckWarning(f"{summary}; dead letters would expire: set its retention.ms to -1")
    return summary


def check_companion(cluster: Cluster, topics: Topics, name: str) -> str:
    """Checks the state or the receipts topic, which a relay may create."""
    try:
        summary, config = _inspect(cluster, name, ["Read", "Write"])
    except MissingTopic:
        require_creatable(cluster, topics, name)
        raise CheckWarning(
            f"{name} does not exist yet: the first relay to start creates it"
        ) from None
    if name == topics.receipts:
        require_uncompacted(cluster, name)
    elif "delete" in config.get("cleanup.policy", "") and int(config.get("retention.ms", -1)) >= 0:
        raise CheckWarning(
            f"{summary}; stored rules would expire: set its cleanup.policy to compact"
        )
    return summary


def check_group(cluster: Cluster, status: Status) -> str:
    if status.members is not None:
        allowed = cluster.describe_group(status.group, status.topic).authorized_operations
        _require(["Read"], {each.name for each in allowed or ()}, "group", status.group)
    summary = f"{status.group}: {counted(status.lag, 'event')} waiting"
    if status.members is not None:
        summary += f", {counted(len(status.members), 'relay')} running"
    if warning := status.relays.silence_warning():
        raise CheckWarning(f"{summary}; {warning}")
    if status.lag and status.members == [] and not status.relays.running:
        raise CheckWarning(f"{summary}: start `convalesce-relay run`")
    if status.dead_letters:
        letters = counted(status.dead_letters, "dead letter")
        raise CheckWarning(f"{summary}, {letters}: see `convalesce-relay dlq list`")
    return summary


def check_clock(cluster: Cluster, topics: Topics) -> str:
    """Goes by the newest record. Kafka tells its own time only in the answer to a write."""
    lead = _age_of_newest(cluster, topics.state)
    if lead is None or abs(lead) > _SKEW_SECONDS:
        lead = _lead_by_writing(cluster, topics.state)
    if lead is None:
        # A write to the events topic would trouble its readers, and a host has no other.
        lead = _age_of_newest(cluster, topics.events)
        if lead is None or lead >= -_SKEW_SECONDS:
            seen = f"{_duration(lead)} past the newest event, but " if lead else ""
            return f"{seen}not measured without Write on {topics.state}; the action measures it"
    if abs(lead) > _SKEW_SECONDS:
        raise CheckWarning(
            f"this machine's clock is {_duration(lead)} {'ahead of' if lead > 0 else 'behind'} "
            "Kafka's: set it right, since results and ages such as --since 2h are dated by it"
        )
    return "agrees with Kafka's"


def _age_of_newest(cluster: Cluster, topic: str) -> Optional[float]:
    with contextlib.suppress(SetupProblem):
        if (milliseconds := cluster.newest_timestamp_ms(topic)) > 0:
            return time.time() - milliseconds / 1000
    return None


def _lead_by_writing(cluster: Cluster, state_topic: str) -> Optional[float]:
    with contextlib.suppress(SetupProblem):
        if "WRITE" in (cluster.allowed_operations(state_topic) or ()):
            [stored] = cluster.write(state_topic, [(b"clock", None)])
            kind, milliseconds = stored.timestamp()
            if kind == TIMESTAMP_LOG_APPEND_TIME:
                return float(time.time() - milliseconds / 1000)
    return None


def _duration(seconds: float) -> timedelta:
    return timedelta(seconds=round(abs(seconds)))


def _inspect(cluster: Cluster, topic: str, needs: list[str]) -> tuple[str, dict[str, str]]:
    """Gives a summary of the topic, and its configs."""
    try:
        summary = f"{topic}: {counted(len(cluster.spans(topic)), 'partition')}"
    except Denied:
        raise Denied(" and ".join(needs), "topic", topic) from None
    _require(needs, cluster.allowed_operations(topic), "topic", topic)
    try:
        config = cluster.topic_config(topic)
    except SetupProblem as problem:
        raise CheckWarning(f"{topic} exists, but its limits cannot be read: {problem}") from None
    # Not every hosted service shows every config.
    if "max.message.bytes" in config:
        summary += f", records up to {int(config['max.message.bytes']):,} bytes"
    if config.get("cleanup.policy") == "compact":
        summary += ", compacted"
    elif "retention.ms" in config:
        retention = int(config["retention.ms"])
        summary += ", kept for ever" if retention < 0 else f", kept {retention / DAY_MS:.3g} days"
    return summary, config


def _require(needs: Iterable[str], allowed: Optional[set[str]], kind: str, name: str) -> None:
    if allowed and (missing := [each for each in needs if each.upper() not in allowed]):
        raise Denied(" and ".join(missing), kind, name)
