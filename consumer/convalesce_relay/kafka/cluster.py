"""Wraps the requests that the relay makes of Kafka: offsets, configs, groups, reads and writes.

Each call blocks. It answers within a time limit, or raises `SetupProblem`.
"""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import chain
from typing import Any, Callable, Optional, TypeVar

from confluent_kafka import (
    Consumer,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, ResourceType

from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_events.kafka.settings import KafkaSettings
from convalesce_events.kafka.versions import require_client
from convalesce_relay.kafka.clients import (
    ClientFactory,
    close_in_background,
)
from convalesce_relay.kafka.reader import Reader, ShowProgress, Span, record_count, with_progress
from convalesce_relay.kafka.writer import Writer

Answer = TypeVar("Answer")

# librdkafka needs two seconds to call all brokers down.
_FIRST_TRY_SECONDS = 2.5
_RETRY_PAUSE_SECONDS = 0.05
# In earlier versions of confluent-kafka, `delete_records` corrupts memory.
_SAFE_DELETION = "2.15.1"
# What a cluster answers while it starts, or while a leader or a coordinator moves.
_TRANSIENT = (
    KafkaError._TIMED_OUT,
    KafkaError._TRANSPORT,
    KafkaError._WAIT_COORD,
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
)


class Cluster(ClientFactory):
    """The Kafka cluster. Safe to share between threads. Calls block, so the loop makes none."""

    def __init__(self, kafka: KafkaSettings, reader_group: str) -> None:
        super().__init__(kafka, reader_group)
        self.admin = self.client(AdminClient, "admin", {}, {"error_cb": self._note})
        self.broker_count = 1
        """The number of brokers in the cluster's last answer."""
        self._reader = Reader(self)
        self.search = self._reader.search
        self._group_consumers: dict[str, Consumer] = {}
        self._writer = Writer(self, {})
        self._cluster_id: Optional[str] = None

    def metadata(self, topic: str) -> Any:
        return self.ask(lambda seconds: self._metadata(topic, seconds), "Describe", topic)

    def partitions(self, topic: str) -> list[int]:
        return [*self.ask(lambda seconds: self._partitions(topic, seconds), "Describe", topic)]

    def topic_id(self, topic: str) -> Optional[str]:
        """Gives the id that changes when a topic is recreated; None where brokers have none.

        Each call leaks a little memory in confluent-kafka, so nothing may call it on a timer.
        """
        found = not self.is_mock(topic) and self._describe(topic, with_acls=False).topic_id
        has_id = found and (found.get_most_significant_bits() or found.get_least_significant_bits())
        return str(found) if has_id else None

    def allowed_operations(self, topic: str) -> Optional[set[str]]:
        """Gives what this user may do to a topic, such as `WRITE`; None if brokers do not say."""
        operations = (
            not self.is_mock(topic) and self._describe(topic, with_acls=True).authorized_operations
        )
        return {operation.name for operation in operations} if operations else None

    def spans(self, topic: str) -> dict[int, Span]:
        """Gives the offsets that each partition has, as its leader knows them."""

        def call(seconds: float) -> dict[int, Span]:
            deadline = time.monotonic() + seconds
            return self._spans(topic, self._partitions(topic, seconds), deadline)

        return self.ask(call, "Describe", topic)

    def available_spans(self, topic: str) -> dict[int, Optional[Span]]:
        """Gives None for a partition that has no leader, where `spans` would fail altogether."""

        def call(seconds: float) -> dict[int, Optional[Span]]:
            deadline = time.monotonic() + seconds
            partitions = self._partitions(topic, seconds)
            led = [number for number, each in partitions.items() if each.leader >= 0]
            return {**dict.fromkeys(partitions), **self._spans(topic, led or partitions, deadline)}

        return self.ask(call, "Describe", topic)

    def since(self, topic: str, spans: Mapping[int, Span], moment: datetime) -> dict[int, Span]:
        """Narrows spans to the records that Kafka dates from `moment` on."""
        if self.is_mock(topic):
            return dict(spans)
        spec = OffsetSpec.for_timestamp(max(0, int(moment.timestamp() * 1000)))
        found = self.ask(lambda left: self._offsets(topic, spans, spec, left), "Describe", topic)
        # Kafka answers -1 when nothing is that recent.
        return {
            part: Span(end if found[part].offset < 0 else min(found[part].offset, end), end)
            for part, (_, end) in spans.items()
        }

    def newest_timestamp_ms(self, topic: str) -> int:
        """Gives the latest time on any of the topic's records, or -1. It needs no Read ACL."""

        def call(seconds: float) -> int:
            deadline = time.monotonic() + seconds
            partitions = self._partitions(topic, seconds)
            found = self._offsets(topic, partitions, OffsetSpec.max_timestamp(), _left(deadline))
            return int(max(each.timestamp for each in found.values()))

        return self.ask(call, "Describe", topic)

    def committed(self, group: str, topic: str, partitions: list[int]) -> dict[int, Any]:
        """Gives the `TopicPartition` of each partition for which the group has an offset."""
        # The admin client's call for this crashes the process when a coordinator has moved.
        consumer = self._group_consumers.pop(group, None)
        consumer = self.consumer(group) if consumer is None else consumer

        def call(seconds: float) -> Any:
            try:
                return consumer.committed([TopicPartition(topic, p) for p in partitions], seconds)
            except KafkaException as failure:
                # A missing ACL is told only to `poll`, while `committed` times out.
                told = consumer.poll(0)
                raise failure if told is None else KafkaException(told.error()) from None

        try:
            found = self.ask(call, "Read", group)
        except SetupProblem:
            # A consumer reports a cause only once, so the next call needs a new one.
            close_in_background(consumer)
            raise
        if self._group_consumers.setdefault(group, consumer) is not consumer:
            close_in_background(consumer)
        for each in found:
            if each.error:
                raise self.problem(each.error, "Describe", topic)
        return {each.partition: each for each in found if each.offset >= 0}

    def describe_group(self, group: str, topic: str) -> Any:
        """Gives the group's `members`, and this user's `authorized_operations` on it.

        librdkafka can abort if the coordinator goes away meanwhile. So a relay never asks, and a
        command asks only when the coordinator has just answered.
        """
        if self.is_mock(topic):
            raise SetupProblem("this broker does not describe groups")

        def call(seconds: float) -> Any:
            return self.admin.describe_consumer_groups(
                [group], include_authorized_operations=True, request_timeout=seconds
            )[group].result()

        return self.ask(call, "Read", group)

    def topic_config(self, topic: str) -> dict[str, str]:
        def call(seconds: float) -> dict[str, str]:
            resource = ConfigResource(ResourceType.TOPIC, topic)
            answer = self.admin.describe_configs([resource], request_timeout=seconds)[resource]
            return {name: setting.value for name, setting in answer.result().items()}

        return {} if self.is_mock(topic) else self.ask(call, "DescribeConfigs", topic)

    def read(self, topic: str, spans: Mapping[int, Span]) -> Iterator[Any]:
        return chain.from_iterable(self._reader.batches(topic, spans))

    def scan(self, topic: str, spans: Mapping[int, Span], show: ShowProgress) -> Iterator[Any]:
        """Reads as `read` does, and reports its progress."""
        return with_progress(self.read(topic, spans), record_count(spans), show)

    def first_messages(self, topic: str, spans: Mapping[int, Span]) -> Iterator[Any]:
        """Yields the first message of each span."""
        firsts = {part: Span(start, min(end, start + 1)) for part, (start, end) in spans.items()}
        return self.read(topic, firsts)

    def write(self, topic: str, records: Iterable[tuple[Any, ...]]) -> list[Any]:
        """Appends each `(key, value[, headers])` to partition 0, and gives the stored messages."""
        fields = ("partition", "key", "value", "headers")
        reports = self._writer.write(topic, [dict(zip(fields, (0, *each))) for each in records])
        for error, _ in reports:
            if error:
                raise self.problem(error, "Write", topic)
        return [message for _, message in reports]

    def delete_before(
        self, topic: str, offsets: Mapping[int, int], is_safe: Callable[[], bool] = lambda: True
    ) -> bool:
        """Removes each partition's records below its offset, or gives False unless `is_safe`.

        Kafka deletes by offset alone, and a new leader may have other records at these offsets.
        So `is_safe` is asked just before each attempt.
        """
        try:
            require_client(_SAFE_DELETION, "deleting records")
        except SettingsError as error:
            raise SetupProblem(str(error)) from None

        def call(seconds: float) -> bool:
            if not is_safe():
                return False
            targets = [TopicPartition(topic, part, offset) for part, offset in offsets.items()]
            for future in self.admin.delete_records(targets, request_timeout=seconds).values():
                future.result()
            return True

        return self.ask(call, "Delete", topic)

    def is_mock(self, topic: str) -> bool:
        """Says whether this is the demo's embedded broker, which answers few admin calls."""
        if self._cluster_id is None:
            self._cluster_id = self.metadata(topic).cluster_id or ""
        return self._cluster_id.startswith("mockCluster")

    def ask(self, call: Callable[[float], Answer], operation: str, name: str) -> Answer:
        """Runs `call` with its time limit in seconds, and retries it while leaders move.

        `operation` and `name` are the ACL that the call needs, for the message if it is denied.
        """
        started, seconds = time.monotonic(), self.time_limit(_FIRST_TRY_SECONDS)
        while True:
            try:
                answer = call(seconds)
            except KafkaException as failure:
                self.admin.poll(0)
                error = failure.args[0]
                seconds = _left(started + self.time_limit()) - _RETRY_PAUSE_SECONDS
                # A refusal is final at once; silence gets the rest of the time.
                if self._refused or seconds < 0.1 or error.code() not in _TRANSIENT:
                    raise self.problem(error, operation, name) from None
                time.sleep(_RETRY_PAUSE_SECONDS)
            else:
                self.admin.poll(0)
                self._cause, self._refused = None, False
                return answer

    def _metadata(self, topic: str, seconds: float) -> Any:
        """Also measures the round trip, since most calls begin with this request."""
        started = time.monotonic()
        metadata = self.admin.list_topics(topic, seconds)
        self._round_trip = time.monotonic() - started
        self.broker_count = len(metadata.brokers)
        return metadata

    def _partitions(self, topic: str, seconds: float) -> dict[int, Any]:
        described = self._metadata(topic, seconds).topics[topic]
        if described.error:
            raise KafkaException(described.error)
        return dict(sorted(described.partitions.items()))

    def _spans(self, topic: str, partitions: Collection[int], deadline: float) -> dict[int, Span]:
        # Both requests are on their way before either is awaited.
        asked = [
            self._request_offsets(topic, partitions, spec, _left(deadline))
            for spec in (OffsetSpec.earliest(), OffsetSpec.latest())
        ]
        starts, ends = map(_results, asked)
        return {
            part: Span(min(starts[part].offset, ends[part].offset), ends[part].offset)
            for part in partitions
        }

    def _describe(self, topic: str, with_acls: bool) -> Any:
        def call(seconds: float) -> Any:
            return self.admin.describe_topics(
                TopicCollection([topic]),
                include_authorized_operations=with_acls,
                request_timeout=seconds,
            )[topic].result()

        return self.ask(call, "Describe", topic)

    def _offsets(
        self, topic: str, partitions: Iterable[int], spec: OffsetSpec, seconds: float
    ) -> dict[int, Any]:
        return _results(self._request_offsets(topic, partitions, spec, seconds))

    def _request_offsets(
        self, topic: str, partitions: Iterable[int], spec: OffsetSpec, seconds: float
    ) -> Any:
        wanted = {TopicPartition(topic, partition): spec for partition in partitions}
        return self.admin.list_offsets(wanted, request_timeout=seconds)


def _results(futures: Any) -> dict[int, Any]:
    return {target.partition: future.result() for target, future in futures.items()}


def _left(deadline: float) -> float:
    return max(0.01, deadline - time.monotonic())
