"""Makes Kafka clients from the user's settings, and turns their errors into `SetupProblem`s."""

import threading
from collections.abc import Mapping
from typing import Any, Optional, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from convalesce_events.config.settings import DEAD_LETTER_HEADROOM_BYTES
from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_events.kafka.settings import ClientKind, KafkaSettings

Client = TypeVar("Client")

ANSWER_SECONDS = 10
"""How long a call waits for a nearby cluster. `Clients.time_limit` adds to it for a distant one."""
# A new client needs about this many round trips to connect, log in, find a leader and ask it.
_ROUND_TRIPS_PER_CALL = 15
_LONGEST_ROUND_TRIP = 3.0

# librdkafka's own defaults would prefetch 64 MB, and then idle for a second.
CONSUMER_DEFAULTS = {
    "queued.max.messages.kbytes": 8_192,
    "fetch.max.bytes": 8 * 1024 * 1024,
    # Small turns keep every partition supplied, and so every request slot in use.
    "max.partition.fetch.bytes": 256 * 1024,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 100,
}
CONSUMER_REQUIRED = {
    "auto.offset.reset": "earliest",
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
}
_PRODUCER_REQUIRED = {
    "acks": "all",
    "linger.ms": 0,
    # Keeps retries in order without idempotence, which not every hosted service has.
    "max.in.flight": 1,
    "enable.idempotence": False,
    # A topic's limit applies to a batch, so batches stay small enough never to exceed it.
    "batch.size": DEAD_LETTER_HEADROOM_BYTES,
    # Each write waits for its own records, so a host's small queue would only refuse them.
    "queue.buffering.max.messages": 100_000,
    "queue.buffering.max.kbytes": 1_048_576,
    "topic.metadata.propagation.max.ms": 2_000,
}
_DENIED_ON = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "topic",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "group",
}
_MISSING = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC)
_SILENCE = (
    KafkaError._TIMED_OUT,
    KafkaError._MSG_TIMED_OUT,
    KafkaError._TRANSPORT,
    KafkaError._WAIT_COORD,
)


class MissingTopic(SetupProblem):
    """A topic that the relay needs does not exist."""

    def __init__(self, topic: str) -> None:
        super().__init__(
            f"topic {topic} does not exist: give CONVALESCE_TOPIC the same value on hosts and "
            "relays, and if it has that already, run `convalesce-relay topics create`"
        )


class Denied(SetupProblem):
    """Kafka refused a call for want of an ACL."""

    def __init__(self, operation: str, kind: str, name: str) -> None:
        super().__init__(f"an ACL is missing: allow this Kafka user {operation} on {kind} {name}")


def close_in_background(consumer: Consumer) -> None:
    """Closes a consumer on another thread, since closing waits for brokers that may be down."""
    threading.Thread(target=consumer.close, daemon=True).start()


class ClientFactory:
    """Makes clients for one cluster, and remembers how it last failed and how fast it answers."""

    def __init__(self, kafka: KafkaSettings, reader_group: str) -> None:
        self._kafka = kafka
        self._reader_group = reader_group
        # What went wrong since the last answer; a timeout alone names no cause.
        self._cause: Optional[KafkaError] = None
        self._refused = False
        self._round_trip = 0.0

    def time_limit(self, seconds: float = ANSWER_SECONDS) -> float:
        """Gives a time limit for one call: `seconds`, and more the further away the cluster is."""
        return seconds + _ROUND_TRIPS_PER_CALL * min(self._round_trip, _LONGEST_ROUND_TRIP)

    def client(
        self,
        kind: type[Client],
        role: ClientKind,
        defaults: Mapping[str, Any],
        required: Mapping[str, Any],
    ) -> Client:
        try:
            config = self._kafka.config(role, defaults=defaults, required=required)
            return self._kafka.start(kind, config)
        except KafkaException as failure:
            # Properties that are each valid can still conflict, or name a bad certificate.
            cause = self._kafka.explain(failure.args[0])
            raise SettingsError(f"correct the CONVALESCE_KAFKA_* settings: {cause}") from None

    def consumer(self, group: Optional[str] = None, **tuning: Any) -> Consumer:
        """Makes a consumer that reads from leaders, joins no group and commits nothing itself."""
        required = {
            **CONSUMER_REQUIRED,
            # With a rack, Kafka would hand reads to a follower, whose copy ends earlier.
            "client.rack": "",
            **tuning,
            "group.id": group or self._reader_group,
            "enable.auto.commit": False,
            "error_cb": self._note,
        }
        return self.client(Consumer, "consumer", CONSUMER_DEFAULTS, required)

    def producer(self, **required: Any) -> Producer:
        """Makes a producer whose records are written in order, to every replica in sync."""
        timeout = {"message.timeout.ms": round(self.time_limit() * 1000)}
        required = {**_PRODUCER_REQUIRED, **timeout, "error_cb": self._note, **required}
        return self.client(Producer, "producer", {}, required)

    def problem(self, error: KafkaError, operation: str = "", name: str = "") -> SetupProblem:
        """Explains an error. `operation` is the ACL needed on the topic or group called `name`."""
        code = error.code()
        if name and code in _DENIED_ON:
            return Denied(operation, _DENIED_ON[code], name)
        if name and code in _MISSING:
            return MissingTopic(name)
        cause = self._cause if code in _SILENCE else None
        return SetupProblem(self._kafka.explain(cause or error))

    def _note(self, error: KafkaError) -> None:
        # "All brokers are down" follows the error that says why.
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._cause = error
        if error.code() in (KafkaError._ALL_BROKERS_DOWN, KafkaError._AUTHENTICATION):
            self._refused = True
