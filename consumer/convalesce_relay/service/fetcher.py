"""Moves records from Kafka to the shipper, within a fixed amount of memory.

The consumer here belongs to no group. It is told each partition's offset when it is made, and is
replaced to add a partition, so it never has to pause, resume or seek. librdkafka can lose those
orders, and an open consumer may be waiting in a long fetch for its other partitions.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Collection
from typing import Any, Optional

from confluent_kafka import Consumer, KafkaError, TopicPartition

from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_relay.delivery.problems import LogThrottle
from convalesce_relay.delivery.shipper import Shipper
from convalesce_relay.kafka.clients import (
    CONSUMER_DEFAULTS,
    CONSUMER_REQUIRED,
    Denied,
    close_in_background,
)
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.record import Record
from convalesce_relay.service.jobs import Clock
from convalesce_relay.service.partition import Partition, Phase
from convalesce_relay.state.positions import Position

log = logging.getLogger(__name__)

# The memory for queued records. Partitions being read get half of what paused ones leave.
_QUEUE_BYTES = 24_000_000
_MOST_BYTES = 48_000_000
_MOST_PER_TURN = 1_000
# A fetch returns as soon as there is a record, so this only sets the rate of idle requests.
_IDLE_FETCH_MS_PER_BROKER = 1_000
_LONGEST_FETCH_MS = 15_000
# How long a partition with unread events may get none, before others are paused to make room.
_CROWDED_OUT_SECONDS = 1
# How long it may get none while there is room, before its consumer is replaced.
_STUCK_SECONDS = 20
_RECONNECT_SECONDS = 3


class Fetcher:
    """The reader of this relay's partitions. Only `read` blocks, for as long as it is told to."""

    def __init__(
        self, cluster: Cluster, topic: str, group: str, shipper: Shipper, clock: Clock
    ) -> None:
        self.partitions: dict[int, Partition] = {}
        self.error: Optional[SetupProblem] = None
        """The consumer's last error since it last worked."""
        self.hold: Optional[str] = None
        """Why no consumer could be made."""
        self._connect_again_at = -math.inf
        self._cluster = cluster
        self._topic = topic
        self._group = group
        self._shipper = shipper
        self._clock = clock
        self._consumer: Optional[Consumer] = None
        self._fetching: set[int] = set()
        self._paused: set[int] = set()
        self._starved_since: dict[int, float] = {}
        self._largest_record = _QUEUE_BYTES
        self._throttle = LogThrottle(log, clock)

    def add(self, numbers: Collection[int]) -> None:
        self.partitions.update({number: Partition(number) for number in numbers})

    def begin(self, number: int, position: Position) -> None:
        """Starts to read a partition that has been located."""
        self._forget(number)
        self.partitions[number] = Partition.reading_from(number, position)
        self._shipper.open(number, position.offset, position.topic_id)

    def remove(self, numbers: Collection[int]) -> None:
        for number in numbers:
            self._forget(number)
            del self.partitions[number]
        self.hold = None

    def close(self) -> None:
        if self._consumer is not None:
            close_in_background(self._consumer)
        self._consumer, self._fetching, self.error = None, set(), None

    def read(self, wait: float) -> bool:
        """Reads what there is room for, and says whether anything came."""
        room = self._regulate()
        if self._consumer is None or room <= 0:
            return False
        # A batch has no limit in bytes, and `consume` would wait for it to be full.
        count = max(1, min(_MOST_PER_TURN, room // (self._largest_record + 1)))
        messages = self._consumer.consume(count, 0)
        if wait and not messages and (first := self._consumer.poll(wait)) is not None:
            messages = [first, *self._consumer.consume(count, 0)]
        if messages:
            self._largest_record = max(self._largest_record // 4, *map(len, messages))
            self._take(messages)
        return bool(messages)

    def _take(self, messages: list[Any]) -> None:
        start = 0
        for index in [index for index, each in enumerate(messages) if each.error()]:
            self._take_records(messages[start:index])
            self._take_notice(messages[index])
            start = index + 1
        self._take_records(messages[start:])

    def _take_records(self, messages: list[Any]) -> None:
        by_partition: dict[int, list[Record]] = defaultdict(list)
        for record in Record.all_of(messages):
            by_partition[record.partition].append(record)
        for number, records in by_partition.items():
            if partition := self._heard_from(number):
                self._shipper.add(number, partition.add(records), partition.next_offset)

    def _take_notice(self, message: Any) -> None:
        error = message.error()
        if error.code() == KafkaError._PARTITION_EOF:
            if partition := self._heard_from(message.partition()):
                partition.pause_at(message.offset())
                self._shipper.add(partition.number, (), partition.next_offset)
                partition.settle_before(self._shipper.position(partition.number) or 0)
        # librdkafka looks the group up, though this consumer needs no right to it.
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
            self.error = self._cluster.problem(error, "Read", self._topic)
            if not isinstance(self.error, Denied):
                self._throttle.warning(str(self.error))

    def _heard_from(self, number: int) -> Optional[Partition]:
        """Gives the partition, unless what comes from it is no longer wanted."""
        self.error = None
        self._starved_since.pop(number, None)
        partition = self.partitions[number] if number in self._fetching else None
        return partition if partition and partition.phase is Phase.READING else None

    def _regulate(self) -> int:
        """Chooses the partitions to fetch, and gives the room that their queues have in bytes."""
        sizes = {number: each.bytes for number, each in self._shipper.backlogs().items()}
        reading = {n for n, each in self.partitions.items() if each.phase is Phase.READING}
        resume_below = _QUEUE_BYTES / 4 / max(1, len(sizes))
        self._paused = {number for number in self._paused if sizes[number] > resume_below}
        wanted = reading - self._paused
        total, flowing = sum(sizes.values()), sum(sizes[number] for number in wanted)
        room = (_QUEUE_BYTES - total - flowing) // 2
        if not flowing and total < _MOST_BYTES:
            room = max(room, 1)
        starved = self._seconds_starved([number for number in wanted if not sizes[number]])
        if room <= 0 and max(starved.values(), default=0) > _CROWDED_OUT_SECONDS:
            self._paused |= {number for number in wanted if sizes[number] > resume_below}
            self._starved_since.clear()
        for number, seconds in starved.items():
            if room > 0 and seconds > self._cluster.time_limit(_STUCK_SECONDS):
                log.info("partition %d gives no records: reading it with a new consumer", number)
                self.partitions[number].finish()
        self._fetch_only(wanted - self._paused)
        return room

    def _seconds_starved(self, empty: list[int]) -> dict[int, float]:
        """Gives how long each of these partitions has had unread events, and got none of them."""
        now, partitions = self._clock(), self.partitions
        self._starved_since = {
            number: self._starved_since.get(number, now)
            for number in empty
            if partitions[number].next_offset < partitions[number].end
        }
        return {number: now - since for number, since in self._starved_since.items()}

    def _fetch_only(self, numbers: set[int]) -> None:
        if numbers == self._fetching:
            return
        if self._consumer is not None and numbers and numbers < self._fetching:
            unwanted = sorted(self._fetching - numbers)
            self._consumer.incremental_unassign([TopicPartition(self._topic, n) for n in unwanted])
        else:
            self.close()
            if numbers and not self._connect(sorted(numbers)):
                return
        self._fetching = numbers

    def _connect(self, numbers: list[int]) -> bool:
        """Makes the consumer, unless that fails or has just failed, as a login can."""
        if self._clock() < self._connect_again_at:
            return False
        brokers = min(self._cluster.broker_count, len(numbers))
        wait = {"fetch.wait.max.ms": min(brokers * _IDLE_FETCH_MS_PER_BROKER, _LONGEST_FETCH_MS)}
        required = {**CONSUMER_REQUIRED, "group.id": self._group, "enable.auto.commit": False}
        try:
            consumer = self._cluster.client(
                Consumer, "consumer", CONSUMER_DEFAULTS | wait, required
            )
        except (SetupProblem, SettingsError) as problem:
            self.hold, self._connect_again_at = str(problem), self._clock() + _RECONNECT_SECONDS
            return False
        self._consumer, self.hold = consumer, None
        consumer.incremental_assign(
            [TopicPartition(self._topic, n, self.partitions[n].next_offset) for n in numbers]
        )
        return True

    def _forget(self, number: int) -> None:
        self._fetch_only(self._fetching - {number})
        self._paused.discard(number)
        self._shipper.close(number)
