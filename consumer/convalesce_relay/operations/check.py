"""Tries everything that this machine is set up for, and names each fix."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from typing import Callable, Literal, Optional
from urllib.parse import urlsplit

from convalesce_events.config.environment import read_variables
from convalesce_events.config.fields import load
from convalesce_events.config.installation import conflict
from convalesce_events.config.names import unknown_names
from convalesce_events.config.settings import HostSettings
from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_events.kafka.registry import Registry
from convalesce_events.kafka.settings import KafkaSettings
from convalesce_events.sealing import Sealer
from convalesce_relay import wiring
from convalesce_relay.kafka.cluster import Cluster, MissingTopic
from convalesce_relay.kafka.topics import Topics
from convalesce_relay.operations.check_kafka import (
    Concern,
    check_clock,
    check_companion,
    check_dead_letters,
    check_events,
    check_group,
)
from convalesce_relay.operations.status import describe_destination, read_status
from convalesce_relay.settings import Config, read_config, require_sending
from convalesce_relay.state.layer import summary
from convalesce_relay.state.own_settings import OwnLayer
from convalesce_relay.state.stored import StoredState
from convalesce_relay.state.topic_state import TopicState
from convalesce_relay.text import counted
from convalesce_rules import parse_mask

# The ingest key is no sign of a relay: a host that ran the published plugin may still have it.
_RELAY_SIGNS = ("seal_private_keys", "policy_file", "group")
_HOST_SIGNS = ("seal_public_key", "spool_dir", "publish_timeout")

Checks = dict[str, Callable[[], str]]


@dataclass(frozen=True)
class Finding:
    check: str
    result: Literal["ok", "warn", "fail"]
    detail: str


def run_checks(environ: Mapping[str, str], role: Optional[str]) -> Iterator[Finding]:
    yield _try("names", lambda: _names(environ))
    reported = {name.variable for name in unknown_names(environ)}
    try:
        config = read_config({name: environ[name] for name in environ.keys() - reported})
    except SettingsError as error:
        yield Finding("settings", "fail", str(error))
        return
    roles = [role] if role else _roles(config)
    yield _try("settings", lambda: _settings(config, roles))
    checks: Checks = {
        "registry": lambda: _registry(config, roles),
        "keys": lambda: _keys(config, roles),
    }
    if "host" in roles:
        checks["outbox"] = lambda: _outbox(config)
    if "relay" in roles:
        checks["policy"] = lambda: _policy(config)
        checks["ingest key"] = lambda: _ingest_key(config)
    # Side by side, so that the waits for slow or silent services do not add up.
    pool = ThreadPoolExecutor(max_workers=16)
    local = pool.map(_try, checks, checks.values())
    cluster = cache(lambda: wiring.cluster(config))
    broker = _try("broker", lambda: _broker(cluster(), config))
    yield broker
    if broker.result == "ok":
        checks = _kafka_checks(pool, cluster(), config, roles)
        yield from pool.map(_try, checks, checks.values())
    yield from local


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


def _try(check: str, attempt: Callable[[], str]) -> Finding:
    try:
        return Finding(check, "ok", attempt())
    except Concern as concern:
        return Finding(check, "warn", str(concern))
    except (SettingsError, SetupProblem) as problem:
        return Finding(check, "fail", str(problem))


def _roles(config: Config) -> list[str]:
    relay = any(name in config.variables for name in _RELAY_SIGNS)
    host = any(name in config.variables for name in _HOST_SIGNS) or bool(
        PathFinder.find_spec("great_expectations")
    )
    return ["host"] * host + ["relay"] * (relay or not host)


def _names(environ: Mapping[str, str]) -> str:
    unknown = unknown_names(environ)
    advice = "; ".join(name.advice for name in unknown)
    if any(name.resembles for name in unknown):
        raise SettingsError(advice)
    if unknown:
        raise Concern(advice)
    given = read_variables(environ)
    return f"{counted(len(given), 'CONVALESCE_* variable')}, all known"


def _settings(config: Config, roles: list[str]) -> str:
    if "relay" in roles:
        require_sending(config.settings)
    if "host" in roles:
        try:
            parse_mask(load(HostSettings, config.variables).mask or "none")
        except ValueError as fix:
            raise SettingsError(f"CONVALESCE_MASK is not valid: {fix}") from None
        if problem := conflict():
            raise SettingsError(problem)
        if config.settings.dry_run or not config.settings.enabled:
            raise Concern("nothing is published: unset CONVALESCE_DRY_RUN and CONVALESCE_ENABLED")
    hint = "--role chooses"
    if "relay" not in roles and config.settings.ingest_key:
        hint = "if a relay runs here too, `--role relay` tests it and the ingest key"
    return f"checking as {' and '.join(roles)} ({hint})"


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


def _keys(config: Config, roles: list[str]) -> str:
    facts = []
    public_key = config.variables.get("seal_public_key")
    sealed_to = Sealer(public_key).key_id if public_key else None
    opens = wiring.keyring(config).key_ids
    if "host" in roles:
        facts.append(f"seals to {sealed_to}" if sealed_to else "does not seal")
    if "relay" in roles:
        facts.append(f"opens {', '.join(opens)}" if opens else "has no key for sealed events")
        if sealed_to and opens and sealed_to not in opens:
            raise SettingsError(
                f"CONVALESCE_SEAL_PUBLIC_KEY ({sealed_to}) has no match in "
                "CONVALESCE_SEAL_PRIVATE_KEYS: add its private key"
            )
    return "; ".join(facts)


def _outbox(config: Config) -> str:
    from convalesce_emit_gx.outbox.flush import inspect_outbox

    outbox = inspect_outbox(config.variables)
    if outbox.problem:
        raise SetupProblem(outbox.problem)
    if outbox.waiting:
        waiting = counted(outbox.waiting, "event")
        others = f"; {outbox.for_others:,} for another cluster or topic" * bool(outbox.for_others)
        raise Concern(f"{waiting} waiting in {outbox.folder}{others}: run `convalesce-relay flush`")
    return f"{outbox.folder} is writable and empty"


def _policy(config: Config) -> str:
    own, file = summary([OwnLayer(config.settings).layer]), config.settings.policy_file
    return own + (f"; `convalesce-relay policy diff {file}` shows what it matches" if file else "")


def _read_state(config: Config, cluster: Cluster) -> Optional[TopicState]:
    state = TopicState(config, cluster)
    try:
        state.read()
    except MissingTopic:
        return None
    return state


def _rules(state: Optional[TopicState]) -> str:
    if state is None:
        return "none stored yet"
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
    wiring.verify_ingest_key(config)
    address = urlsplit(endpoint)
    if address.scheme == "http" and address.hostname not in ("127.0.0.1", "localhost", "::1"):
        raise Concern("accepted, but sent unencrypted: use https in CONVALESCE_ENDPOINT")
    return f"accepted by {endpoint}"
