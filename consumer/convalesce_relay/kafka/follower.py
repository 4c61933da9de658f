"""Follows a topic of one partition from its start, with a consumer that stays open."""

import contextlib
import time
from typing import Any, NamedTuple, Optional

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec

from convalesce_relay.kafka.clients import ANSWER_SECONDS, close_in_background
from convalesce_relay.kafka.cluster import Cluster

_BATCH = 1_000
_TUNING = {
    # The broker answers as soon as there is a record, so a long wait costs no delay.
    "fetch.wait.max.ms": 2_000,
    "max.partition.fetch.bytes": 1024 * 1024,
    "auto.offset.reset": "error",
}
_NEW_LOG = (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE)


class Diverged(Exception):
    """The topic no longer has what was read from it: it was cut short, restored or replaced."""


class _LatestRecord(NamedTuple):
    """The newest record that was read. If a look-up by its time misses it, the log has changed."""

    offset: int
    timestamp_ms: int


class Follower:
    """A reader of one partition that gives each record once, in order. For one thread at a time."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster = cluster
        self._topic = topic
        self._consumer: Any = None
        self._arrived: list[Any] = []
        self._received: list[Any] = []
        self._position = 0
        self._latest: Optional[_LatestRecord] = None

    def has_new_records(self) -> bool:
        """Tells, without a request, whether the consumer has received anything since `read`."""
        if self._consumer is not None and not self._arrived:
            self._arrived = [each for each in self._consume(_BATCH, 0) if _needs_handling(each)]
        return bool(self._arrived)

    def read(self) -> list[Any]:
        """Gives every new record up to the end that the leader names now.

        Blocks for a round trip at least. Raises `Diverged` or `SetupProblem`, after which this
        follower is of no more use.
        """
        if self._consumer is None:
            # Asked to find the start itself, a new consumer would first idle for half a second.
            self._position, end = self._cluster.spans(self._topic)[0]
            self._open()
        else:
            end = self._confirmed_end()
        records: list[Any] = []
        while self._arrived or self._position < end:
            messages, self._arrived = self._arrived or self._next_messages(), []
            records += filter(self._take, messages)
        self._received = []
        return records

    def close(self) -> list[Any]:
        """Gives the records that it has received, and that no `read` got as far as giving."""
        if self._consumer is not None:
            close_in_background(self._consumer)
            self._consumer = None
        return [each for each in self._received if each.error() is None]

    def _consume(self, count: int, seconds: float) -> list[Any]:
        messages: list[Any] = self._consumer.consume(count, seconds)
        self._received += messages
        return messages

    def _confirmed_end(self) -> int:
        """Asks the leader for the end, and at the same time for the latest record that was read."""
        # librdkafka's own broker, which the demo runs, cannot look records up by time.
        latest = None if self._cluster.is_mock(self._topic) else self._latest
        specs = [OffsetSpec.latest()]
        if latest:
            specs.append(OffsetSpec.for_timestamp(latest.timestamp_ms))

        def ask(seconds: float) -> list[Any]:
            partition, admin = TopicPartition(self._topic, 0), self._cluster.admin
            asked = [
                admin.list_offsets({partition: spec}, request_timeout=seconds) for spec in specs
            ]
            return [future.result() for futures in asked for future in futures.values()]

        end, *found = self._cluster.ask(ask, "Describe", self._topic)
        if end.offset < self._position or any((f.offset, f.timestamp) != latest for f in found):
            raise Diverged
        return int(end.offset)

    def _open(self) -> None:
        self._consumer = self._cluster.consumer(None, **_TUNING)
        # Left to itself, librdkafka looks for a new topic's leader once a second. This comes
        # first, or it would queue behind a fetch that waits at the topic's end.
        with contextlib.suppress(KafkaException):
            self._consumer.list_topics(self._topic, ANSWER_SECONDS)
        self._consumer.assign([TopicPartition(self._topic, 0, self._position)])

    def _next_messages(self) -> list[Any]:
        deadline = time.monotonic() + self._cluster.time_limit(ANSWER_SECONDS)
        # `consume` would wait for a full batch.
        messages = self._consume(_BATCH, 0)
        while not messages and (left := deadline - time.monotonic()) > 0:
            messages = self._consume(1, left)
        if not messages:
            raise self._cluster.problem(KafkaError(KafkaError._TIMED_OUT))
        return messages

    def _take(self, message: Any) -> bool:
        """Moves past a message, and tells whether it is a record."""
        error = message.error()
        if error is None:
            if message.offset() < self._position:
                raise Diverged
            self._position = message.offset() + 1
            timestamp_ms = message.timestamp()[1]
            if timestamp_ms > (self._latest.timestamp_ms if self._latest else 0):
                self._latest = _LatestRecord(message.offset(), timestamp_ms)
        elif error.code() == KafkaError._PARTITION_EOF:
            self._position = max(self._position, message.offset())
        elif error.code() in _NEW_LOG:
            raise Diverged
        elif _needs_handling(message):
            raise self._cluster.problem(error, "Read", self._topic)
        return error is None


def _needs_handling(message: Any) -> bool:
    # librdkafka insists on a group and looks it up, but this needs no right to it.
    harmless = (KafkaError._PARTITION_EOF, KafkaError.GROUP_AUTHORIZATION_FAILED)
    return message.error() is None or message.error().code() not in harmless
