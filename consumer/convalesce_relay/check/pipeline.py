"""Runs the checks of a machine that uses Kafka itself: a relay, a gateway, or most hosts."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import cache
from typing import Optional

from convalesce_events.kafka.registry import Registry
from convalesce_events.kafka.settings import KafkaSettings
from convalesce_relay import wiring
from convalesce_relay.check.kafka import (
    check_clock,
    check_companion,
    check_dead_letters,
    check_events,
    check_group,
)
from convalesce_relay.check.results import (
    CheckResult,
    Checks,
    CheckWarning,
    is_unencrypted,
    run_check,
)
from convalesce_relay.convalesce.client import IngestClient
from convalesce_relay.kafka.clients import MissingTopic
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.topics import Topics
from convalesce_relay.operations.status import describe_destination, read_status
from convalesce_relay.settings import Config, read_ingest_key
from convalesce_relay.state.layer import summary
from convalesce_relay.state.own_settings import OwnLayer
from convalesce_relay.state.stored import StoredState
from convalesce_relay.state.topic_state import TopicState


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
    return f"revision {state.revision().number}: {summary(layers)}"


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
