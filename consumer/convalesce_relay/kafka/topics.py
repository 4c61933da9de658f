"""Names the pipeline's topics, and creates them within what the cluster allows."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Optional, Union

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewTopic

from convalesce_events.config.settings import DEAD_LETTER_HEADROOM_BYTES, TOPIC_MAX_MESSAGE_BYTES
from convalesce_events.errors import SetupProblem
from convalesce_relay.kafka.clients import ANSWER_SECONDS, Denied, MissingTopic
from convalesce_relay.kafka.cluster import Cluster

DAY_MS = 86_400_000
_MIB = 1024 * 1024
_DEFAULT_RETENTION_MS = 30 * DAY_MS
_CREATE_SECONDS = 30
_SIZE = "max.message.bytes"
_REFUSED_CONFIG = (
    KafkaError.POLICY_VIOLATION,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REQUEST,
)

Choices = Mapping[str, Sequence[Union[str, int, None]]]
"""The values that will do for each topic config, best first. None leaves it to the cluster."""


class Topics(NamedTuple):
    """The names of the four topics, which all follow that of the events."""

    events: str

    @property
    def dead_letters(self) -> str:
        return f"{self.events}.dlq"

    @property
    def state(self) -> str:
        return f"{self.events}.state"

    @property
    def receipts(self) -> str:
        return f"{self.events}.receipts"


class TopicOutcome(NamedTuple):
    """What `topics create` did about one topic."""

    topic: str
    created: bool
    concessions: dict[str, Optional[str]]
    """Each config that the cluster refused, with the value that it took instead."""


def create_topics(
    cluster: Cluster,
    topics: Topics,
    partitions: int,
    replicas: Optional[int],
    retention_days: int,
    record_bytes: Optional[int],
) -> Iterator[TopicOutcome]:
    """Creates every topic that is missing, and leaves the others as they are."""
    replicas = replicas or min(3, len(cluster.metadata(topics.events).brokers))
    retention_ms = retention_days * DAY_MS
    largest = record_bytes or TOPIC_MAX_MESSAGE_BYTES
    # Hosted services cap a record at one of these sizes.
    sizes = [largest + DEAD_LETTER_HEADROOM_BYTES, largest]
    sizes += [] if record_bytes else [2 * _MIB, _MIB, 1_000_000]

    # Dead letters first, so that no relay meets a bad event with nowhere to put it.
    letters = _create(cluster, topics.dead_letters, 1, replicas, {**_log(-1), _SIZE: sizes})
    yield letters
    room = int(letters.concessions.get(_SIZE) or sizes[0])
    sizes = [size - DEAD_LETTER_HEADROOM_BYTES for size in sizes if size <= room]
    events = _create(
        cluster, topics.events, partitions, replicas, {**_log(retention_ms), _SIZE: sizes}
    )
    yield events
    if not events.created:
        retention_ms = _retention_ms(cluster, topics.events)
    for name, choices in _companions(topics, retention_ms).items():
        yield _create(cluster, name, 1, replicas, choices)
    for name in (topics.events, topics.dead_letters, topics.receipts):
        require_uncompacted(cluster, name)


def ensure_topic(cluster: Cluster, topics: Topics, name: str) -> bool:
    """Creates the state or receipts topic if it is missing, to match the events topic."""
    try:
        with contextlib.suppress(MissingTopic):
            cluster.partitions(name)
            return False
        first = cluster.partitions(topics.events)[0]
        layout = cluster.metadata(topics.events).topics[topics.events].partitions[first]
        choices = _companions(topics, _retention_ms(cluster, topics.events))[name]
        return _create(cluster, name, 1, len(layout.replicas), choices).created
    except Denied as denied:
        raise _not_ours_to_create(topics, name, denied) from None


def require_creatable(cluster: Cluster, topics: Topics, name: str) -> None:
    """Raises if `ensure_topic` would lack an ACL. Creates nothing."""
    deadline = time.monotonic() + ANSWER_SECONDS
    error = _try_create(cluster, NewTopic(name, 1), deadline, validate_only=True)
    if error and isinstance(denied := cluster.problem(error, "Create", name), Denied):
        raise _not_ours_to_create(topics, name, denied)


def _not_ours_to_create(topics: Topics, name: str, denied: Denied) -> SetupProblem:
    return SetupProblem(
        f"topic {name} is missing or closed to this Kafka user: run `convalesce-relay topics "
        "create` as a user that may create topics, and allow relays Read and Write on topics "
        f"{topics.state} and {topics.receipts} ({denied})"
    )


def require_uncompacted(cluster: Cluster, topic: str) -> None:
    """Raises if Kafka compacts the topic. A user that may not read configs learns nothing."""
    if "compact" in _config_if_shown(cluster, topic).get("cleanup.policy", ""):
        raise SetupProblem(
            f"topic {topic} is compacted, so Kafka drops all but the last record of each key, "
            "such as a checkpoint's earlier results: set its cleanup.policy to delete"
        )


def _config_if_shown(cluster: Cluster, topic: str) -> dict[str, str]:
    try:
        return cluster.topic_config(topic)
    except SetupProblem:
        # Raises if the trouble is with the cluster or the topic, and not with its configs.
        cluster.partitions(topic)
        return {}


def _retention_ms(cluster: Cluster, topic: str) -> int:
    return int(_config_if_shown(cluster, topic).get("retention.ms", _DEFAULT_RETENTION_MS))


def _log(*retention_ms: int) -> Choices:
    return {
        "cleanup.policy": ["delete"],
        "retention.ms": retention_ms,
        "retention.bytes": [-1, None],
    }


def _companions(topics: Topics, retention_ms: int) -> dict[str, Choices]:
    # Every command reads the state whole, and Kafka compacts only segments that have closed.
    state: Choices = {
        "cleanup.policy": ["compact", "delete"],
        "retention.ms": [-1, None],
        "segment.bytes": [_MIB, None],
        "segment.ms": [600_000, 4 * 3_600_000, None],
    }
    receipts = _log(-1)
    if retention_ms >= 0:
        # Kafka removes whole segments, so an event can outlive its retention by a week.
        receipts = _log(retention_ms + 8 * DAY_MS, retention_ms)
    return {topics.state: state, topics.receipts: receipts}


def _create(
    cluster: Cluster, name: str, partitions: int, replicas: int, choices: Choices
) -> TopicOutcome:
    """Creates a topic, trying ever more fallback configs until the cluster takes one.

    Hosted services word their refusals differently, so the refused config cannot be told.
    """
    with contextlib.suppress(MissingTopic, Denied):
        cluster.partitions(name)
        return TopicOutcome(name, False, {})
    choices = {
        **choices,
        "min.insync.replicas": [2 if replicas >= 3 else 1, None],
        # By a host's own clock, an event could expire unread or be refused.
        "message.timestamp.type": ["LogAppendTime", None],
    }
    deadline = time.monotonic() + _CREATE_SECONDS
    for ranks in sorted(itertools.product(*(range(len(v)) for v in choices.values())), key=sum):
        values = {key: choices[key][rank] for key, rank in zip(choices, ranks)}
        config = {key: str(value) for key, value in values.items() if value is not None}
        error = _try_create(cluster, NewTopic(name, partitions, replicas, config=config), deadline)
        if error is None or error.code() == KafkaError.TOPIC_ALREADY_EXISTS:
            _await_leaders(cluster, name, deadline)
            conceded = {key: config.get(key) for key, rank in zip(choices, ranks) if rank}
            return TopicOutcome(name, error is None, {} if error else conceded)
        problem = cluster.problem(error, "Create", name)
        if error.code() not in _REFUSED_CONFIG:
            break
    if isinstance(problem, Denied):
        raise problem
    raise SetupProblem(
        f"cannot create topic {name}: {problem}. See `convalesce-relay topics create --help` "
        "for what can be changed, or create it with your provider's tools"
    )


def _try_create(
    cluster: Cluster, topic: NewTopic, deadline: float, validate_only: bool = False
) -> Optional[KafkaError]:
    seconds = max(0.01, deadline - time.monotonic())
    try:
        cluster.admin.create_topics([topic], validate_only=validate_only, request_timeout=seconds)[
            topic.topic
        ].result()
    except KafkaException as failure:
        error: KafkaError = failure.args[0]
        return error
    return None


def _await_leaders(cluster: Cluster, name: str, deadline: float) -> None:
    """Waits for the brokers to serve a new topic: the controller answers before they do."""
    while time.monotonic() < deadline - ANSWER_SECONDS:
        try:
            cluster.spans(name)
            return
        except Denied:
            raise
        except SetupProblem:
            time.sleep(0.05)
