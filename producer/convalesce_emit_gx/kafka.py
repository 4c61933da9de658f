"""Publishes events straight to Kafka, over one client for each process.

Whatever has no dependable timeout (name look-ups, the registry, starting and stopping a client) is
left to a background thread, for which callers wait only until their deadline.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent import futures
from typing import TYPE_CHECKING, Any, Callable, Optional, cast

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, KafkaError, KafkaException, Producer

from convalesce_emit_gx.errors import Unavailable
from convalesce_emit_gx.publisher import Delivery, Publisher, Record, Status
from convalesce_emit_gx.waiting import Deadline, run_blocking, wait_until
from convalesce_events.codec import is_newest_version, with_registry_framing
from convalesce_events.config.environment import Variables
from convalesce_events.config.settings import DEAD_LETTER_HEADROOM_BYTES
from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_events.kafka.settings import KafkaSettings

if TYPE_CHECKING:
    from convalesce_events.kafka.registry import Registry

# Short, so that the thread soon notices a refused login, or that the process is ending.
_PROBE_SECONDS = 0.1
_MAX_PAUSE_SECONDS = 2.0
_LIMIT_KEPT_SECONDS = 300
_LIMIT_RETRY_SECONDS = 30
_CLIENT_MAX_BYTES = 16 * 1024 * 1024
_NO_SUCH_PARTITION = 2**31 - 1
_LOGIN_FAILURES = (KafkaError._AUTHENTICATION, KafkaError._SSL)
# Any other error counts as `Status.REFUSED`.
_STATUS_OF_ERROR = {
    KafkaError._MSG_TIMED_OUT: Status.UNAVAILABLE,
    KafkaError.MSG_SIZE_TOO_LARGE: Status.TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE: Status.TOO_LARGE,
    KafkaError.INVALID_RECORD: Status.INVALID,
}

OnSettled = Callable[[Delivery], object]


class _KafkaDelivery(Delivery):
    """A delivery that librdkafka settles, in whichever thread polls its producer."""

    def __init__(
        self, record: Record, topic: str, producer: Any, on_settled: Optional[OnSettled]
    ) -> None:
        super().__init__(record, topic)
        # The answer comes through this one, even if the publisher has since replaced it.
        self.producer = producer
        self._on_settled = on_settled

    def settle(self, error: Any, message: Any = None) -> None:
        self.error = error
        if error is None:
            clock, milliseconds = message.timestamp()
            # The embedded broker of `dev` has no clock, and answers 1234 for every record.
            if clock == TIMESTAMP_LOG_APPEND_TIME and milliseconds != 1234:
                self.broker_time = milliseconds / 1000
            self.status = Status.ACKNOWLEDGED
        else:
            self.status = _STATUS_OF_ERROR.get(error.code(), Status.REFUSED)
        if self._on_settled:
            self._on_settled(self)


class KafkaPublisher(Publisher):
    """Publishes with `acks=all`, and starts to connect as soon as it is made.

    A record that is not acknowledged within `timeout` seconds is given up. `tuning` overrides
    librdkafka's properties, for a server that prefers throughput to a checkpoint's latency.
    """

    def __init__(
        self,
        variables: Variables,
        topic: str,
        timeout: float,
        tuning: Optional[Mapping[str, Any]] = None,
    ) -> None:
        self.topic = topic
        self._kafka = KafkaSettings(variables)
        self._timeout = timeout
        self._config = self._configure(tuning or {})
        self.client_limit = int(self._config["message.max.bytes"])

        self._producer: Any = None
        # Made here for its imports: a fork must not catch the thread with one half done.
        self._registry: Optional[Registry] = None
        if self._kafka.names_registry:
            from convalesce_events.kafka import registry

            self._registry = registry.Registry.from_variables(variables)
        self._schema_id: Optional[int] = None
        self._registering = False
        self._has_published = False
        self._last_error: Any = None
        self._topic_limit: Optional[int] = None
        self._limit_expires = 0.0

        self._pid = os.getpid()
        self._started = threading.Event()
        self._limit_answered = threading.Event()
        self._limit_answered.set()
        # Set when the thread has work: an outage to end, a limit to learn, or closing.
        self._wanted = threading.Event()
        self._pause_over = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._maintain, name="convalesce-kafka", daemon=True)
        self._thread.start()

    def require_ready(self, deadline: Deadline) -> None:
        if not self._started.is_set():
            with deadline.waiting() as end:
                if not wait_until(self._started.wait, end):
                    self.report_outage(self._cause_of(None))
        if outage := self.outage:
            raise Unavailable(outage)

    def send(
        self, records: Sequence[Record], topic: str = "", on_settled: Optional[OnSettled] = None
    ) -> Sequence[Delivery]:
        """Starts to send. Calls `on_settled` once a record, from here, `poll` or `wait`."""
        producer, topic = self._producer, topic or self.topic
        deliveries = [_KafkaDelivery(record, topic, producer, on_settled) for record in records]
        for delivery in deliveries:
            key, value = delivery.record
            try:
                producer.produce(topic, self._frame(value), key, on_delivery=delivery.settle)
            except KafkaException as refusal:
                delivery.settle(refusal.args[0])
            except BufferError:
                delivery.settle(KafkaError(KafkaError._QUEUE_FULL))
        return deliveries

    def wait(self, deliveries: Sequence[Delivery], end: float) -> None:
        # librdkafka's `flush` would wait for other threads' records too.
        unsettled = [
            cast(_KafkaDelivery, each) for each in reversed(deliveries) if not each.settled
        ]

        def poll(seconds: float) -> bool:
            unsettled[-1].producer.poll(seconds)
            while unsettled and unsettled[-1].settled:
                if unsettled.pop().acknowledged:
                    self._has_published, self._last_error = True, None
            return not unsettled or self._first_login_failed

        if unsettled:
            wait_until(poll, end)

    def poll(self, seconds: float) -> None:
        """Settles deliveries, for a caller that gave `on_settled` and does not `wait`.

        The client is replaced after an outage, and what the old one still had is never settled,
        so such a caller needs a timeout of its own.
        """
        if (producer := self._producer) is None:
            time.sleep(seconds)
        else:
            producer.poll(seconds)

    def probe(self, seconds: float) -> None:
        """Asks for the topic, and reports an outage unless a broker shows it in time. Blocks."""
        if self.outage or self._producer is None:
            return
        try:
            if not self._sees_topic(seconds):
                raise TimeoutError
        except TimeoutError:
            self.report_outage(self._cause_of(None))
        except KafkaException as error:
            self.report_outage(self._kafka.explain(error.args[0]))

    def explain(self, failed: Delivery) -> str:
        return self._cause_of(failed.error)

    def report_outage(self, cause: str) -> None:
        self.outage = cause
        self._started.set()
        self._wake()

    def retry_now(self) -> None:
        if self.outage:
            self._pause_over.set()

    def record_limit(self, deadline: Deadline, *, afresh: bool) -> Optional[int]:
        if afresh or time.monotonic() >= self._limit_expires:
            try:
                self.require_ready(deadline)
            except Unavailable:
                return self._topic_limit
            self._limit_answered.clear()
            self._wake()
            with deadline.waiting(at_most=deadline.left / 2) as end:
                wait_until(self._limit_answered.wait, end)
        return self._topic_limit

    def assume_record_limit(self, limit: int) -> None:
        self._topic_limit = limit

    def close(self, wait: float) -> None:
        self._closing = True
        self._pause_over.set()
        self._wanted.set()
        self._thread.join(wait)

    @property
    def _first_login_failed(self) -> bool:
        """Tells whether our first login or handshake has failed, so that waiting is no use."""
        error = None if self._has_published else self._last_error
        return error is not None and error.code() in _LOGIN_FAILURES

    def _frame(self, value: bytes) -> bytes:
        """Adds the registry's id. An event spooled by another release keeps its own framing."""
        if self._schema_id is None or not is_newest_version(value):
            return value
        return with_registry_framing(value, self._schema_id)

    def _cause_of(self, error: Any) -> str:
        """Explains a failure, preferring the connection's last error to a bare timeout."""
        if self._registering:
            return (
                f"the Schema Registry did not answer within {self._timeout:g} s: "
                "check CONVALESCE_SCHEMA_REGISTRY_URL, and that the registry is up"
            )
        if error is None or error.code() == KafkaError._MSG_TIMED_OUT:
            silence = KafkaError(KafkaError._TIMED_OUT, f"waited {self._timeout:g} s")
            error = self._last_error or silence
        return self._kafka.explain(error)

    def _wake(self) -> None:
        # Only the thread's questions need this slow import, but a fork must not catch it half done.
        import confluent_kafka.admin  # noqa: F401

        self._wanted.set()

    def _configure(self, tuning: Mapping[str, Any]) -> dict[str, Any]:
        timeout_ms = int(max(self._timeout, 5) * 1000)
        return self._kafka.config(
            "producer",
            defaults={
                "message.max.bytes": _CLIENT_MAX_BYTES,
                "partitioner": "murmur2_random",
                "enable.idempotence": False,
                "enable.metrics.push": False,
                # librdkafka leaves half of this between its first connections.
                "reconnect.backoff.ms": 20,
                "socket.timeout.ms": timeout_ms,
                "socket.connection.setup.timeout.ms": timeout_ms,
                "topic.metadata.propagation.max.ms": 0,
            },
            required={
                "linger.ms": 0,
                # The topic's limit applies to a whole batch, so batches are kept small.
                "batch.size": DEAD_LETTER_HEADROOM_BYTES,
                # What has been spooled should not also be sent much later.
                "message.timeout.ms": int(self._timeout * 1000),
                **tuning,
                "acks": "all",
                "error_cb": self._note_error,
            },
        )

    def _note_error(self, error: Any) -> None:
        # "All brokers are down" follows the error that says why.
        if self._last_error is None or error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error

    def _maintain(self) -> None:
        """Runs in the background thread, until the publisher is closed."""
        self._connect()
        while self._in_use():
            self._wanted.wait()
            self._wanted.clear()
            if self.outage:
                self._connect()
            if not self._limit_answered.is_set() and self._in_use():
                self._learn_limit()
        self.outage = "the Kafka settings changed, or the process is ending"
        self._started.set()
        if self._pid == os.getpid():
            run_blocking(setattr, self, "_producer", None)

    def _in_use(self) -> bool:
        # Unlike a thread, a greenlet lives on in a forked child.
        return not self._closing and self._pid == os.getpid()

    def _connect(self) -> None:
        """Returns once the client has started and, after a miss, the topic has been seen."""
        probe_seconds = pause = _PROBE_SECONDS
        hurried = False
        while self._in_use():
            try:
                # A new client connects at once, where the old one would first back off.
                self._start_clients(afresh=hurried)
                # Waiting for an answer here would put off the first result by 11 ms.
                if not self.outage:
                    self._started.set()
                    return
                if self._sees_topic(probe_seconds):
                    # The old one would ignore the leaders of a recreated topic for good.
                    run_blocking(self._new_producer)
                    self._last_error = self.outage = None
                    return
            except TimeoutError:
                probe_seconds = min(2 * probe_seconds, self._timeout)
            except KafkaException as error:
                self.report_outage(self._kafka.explain(error.args[0]))
            except (SettingsError, SetupProblem) as error:
                self.report_outage(str(error))
            except Exception as error:  # the thread must outlive anything, or nothing recovers
                self.report_outage(f"the Kafka client failed ({type(error).__name__})")
            hurried = self._pause_over.wait(pause)
            self._pause_over.clear()
            pause = _PROBE_SECONDS if hurried else min(1.5 * pause, _MAX_PAUSE_SECONDS)

    def _start_clients(self, *, afresh: bool) -> None:
        if self._producer is not None and not afresh:
            return
        if self._registry and self._schema_id is None:
            self._registering = True
            try:
                self._schema_id = self._registry.register(self.topic)
            finally:
                self._registering = False
        run_blocking(self._new_producer)

    def _new_producer(self) -> None:
        producer = self._kafka.start(Producer, self._config)
        # This is never sent, but has librdkafka look the topic up and log in to a broker now.
        producer.produce(self.topic, partition=_NO_SUCH_PARTITION)
        self._producer = producer

    def _sees_topic(self, seconds: float) -> bool:
        """Raises `TimeoutError` if a broker is connected but needs longer to answer."""
        try:
            metadata = run_blocking(self._producer.list_topics, self.topic, seconds)
            error = metadata.topics[self.topic].error
        except KafkaException as failure:
            if failure.args[0].code() == KafkaError._TIMED_OUT:
                raise TimeoutError from None
            self._producer.poll(0)
            error = self._last_error
            if error is None:
                return False
        if error is not None:
            raise KafkaException(error)
        return True

    def _learn_limit(self) -> None:
        kept_seconds = _LIMIT_KEPT_SECONDS
        try:
            self._topic_limit = run_blocking(self._ask_for_limit)
        except Exception:  # not every user may describe a topic, and not every broker can
            kept_seconds = _LIMIT_RETRY_SECONDS
        self._limit_expires = time.monotonic() + kept_seconds
        self._limit_answered.set()

    def _ask_for_limit(self) -> int:
        from confluent_kafka.admin import AdminClient, ConfigResource  # Slow: see `_wake`.

        admin = self._kafka.start(
            AdminClient, self._kafka.config("admin", defaults={}, required={})
        )
        resource = ConfigResource("topic", self.topic)
        answer = admin.describe_configs([resource], request_timeout=self._timeout)[resource]
        end = time.monotonic() + self._timeout
        wait_until(lambda step: bool(futures.wait([answer], step).done) or not self._in_use(), end)
        return int(answer.result(0)["max.message.bytes"].value)
