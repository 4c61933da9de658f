"""Checks a machine that uses Kafka itself: its topics, ACLs, clock, rules and ingest key.

Each check gives a summary, or raises its fix.
"""

import contextlib
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from datetime import timedelta
from functools import cache
from typing import Optional

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME

from convalesce_events.config.settings import DEAD_LETTER_HEADROOM_BYTES
from convalesce_events.errors import SetupProblem
from convalesce_events.kafka.registry import Registry
from convalesce_events.kafka.settings import KafkaSettings
from convalesce_relay import wiring
from convalesce_relay.check.results import (
    CheckResult,
    Checks,
    CheckWarning,
    is_unencrypted,
    run_check,
)
from convalesce_relay.convalesce.client import IngestClient
from convalesce_relay.kafka.clients import Denied, MissingTopic
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.topics import DAY_MS, Topics, require_creatable, require_uncompacted
from convalesce_relay.operations.status import Status, describe_destination, read_status
from convalesce_relay.settings import Config, read_ingest_key
from convalesce_relay.state.layer import summary as summarise
from convalesce_relay.state.own_settings import OwnLayer
from convalesce_relay.state.stored import StoredState
from convalesce_relay.state.topic_state import TopicState
from convalesce_relay.text import counted

_SHORT_RETENTION_DAYS = 3
_SKEW_SECONDS = 60


def pipeline_results(pool: Executor, config: Config, roles: list[str]) -> Iterator[CheckResult]:
    checks: Checks = {"registry": lambda: _registry(config, roles)}
    if "relay" in roles:
        checks["policy"] = lambda: _policy(config)
        checks["ingest key"] = lambda: _ingest_key(config)
    without_kafka = pool.map(run_check, checks, checks.values())
    cluster = cache(lambda: wiring.cluster(config))
    broker = run_check("broker", lambda: _broker(cluster(), config))
    yield broker
    if broker.result == "ok":
        checks = _kafka_checks(pool, cluster(), config, roles)
        yield from pool.map(run_check, checks, checks.values())
    yield from without_kafka


def _kafka_checks(pool: Executor, cluster: Cluster, config: Config, roles: list[str]) -> Checks:
    topics = Topics(config.settings.topic)
    checks: Checks = {"topic": lambda: check_events(cluster, topics, roles)}
    if cluster.metadata(topics.events).topics[topics.events].error:
        return checks
    if "relay" in roles:
        letters = wiring.dead_letter_reader(config, cluster)
        state = pool.submit(_read_state, config, cluster).result
        stored = StoredState(config.settings, cluster)
        checks |= {
            "dead letters": lambda: check_dead_letters(cluster, topics),
            "state": lambda: check_companion(cluster, topics, topics.state),
            "receipts": lambda: check_companion(cluster, topics, topics.receipts),
            "group": lambda: check_group(cluster, read_status(stored, letters)),
            "rules": lambda: _rules(state()),
            "destination": lambda: _destination(state()),
        }
    return checks | {"clock": lambda: check_clock(cluster, topics)}


def _broker(cluster: Cluster, config: Config) -> str:
    brokers = cluster.metadata(config.settings.topic).brokers
    return f"{len(brokers)} reached through {KafkaSettings(config.variables).bootstrap_servers}"


def _registry(config: Config, roles: list[str]) -> str:
    registry = Registry.from_variables(config.variables)
    if registry is None:
        return "not used"
    # A host that may write registers the schema itself.
    registry.check(config.settings.topic if "relay" in roles else None)
    return "reached"


def _policy(config: Config) -> str:
    """Tests this relay's own rules. Only the `rules` check says which are in force."""
    OwnLayer(config.settings)
    if file := config.settings.policy_file:
        return f"the file is valid; `convalesce-relay policy diff {file}` shows what it matches"
    return "this relay's own settings are valid; `rules` has what is in force"


def _read_state(config: Config, cluster: Cluster) -> Optional[TopicState]:
    state = TopicState(config, cluster)
    try:
        state.read()
    except MissingTopic:
        return None
    return state


def _rules(state: Optional[TopicState]) -> str:
    if state is None:
        return "none stored yet: the first relay stores its own"
    layers = state.layers()
    state.value_key(layers)
    return f"revision {state.revision().number}: {summarise(layers)}"


def _destination(state: Optional[TopicState]) -> str:
    if state is None:
        return "none stored yet"
    if key := state.settings.ingest_key:
        state.destination().require(state.settings.topic, state.endpoint, key.get_secret_value())
    return describe_destination(state)


def _ingest_key(config: Config) -> str:
    endpoint = config.settings.endpoint
    key = read_ingest_key(config)
    IngestClient(config.settings).verify(key)
    if is_unencrypted(endpoint):
        raise CheckWarning("accepted, but sent unencrypted: use https in CONVALESCE_ENDPOINT")
    return f"accepted by {endpoint}"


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
        # A relay that is holding may report without having joined the group.
        running = max(len(status.members), len(status.relays.running))
        summary += f", {counted(running, 'relay')} running"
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
