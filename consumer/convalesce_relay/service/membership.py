"""Keeps the relay in its consumer group, which shares out the partitions and keeps the commits.

The group's consumer reads no records. Its partitions stay paused, and `fetcher` reads them.
"""

import contextlib
import logging
import math
import os
import socket
from collections.abc import Collection
from enum import Enum, auto
from typing import Any, Optional, Protocol

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from convalesce_events.errors import SetupProblem
from convalesce_relay.delivery.problems import LogThrottle
from convalesce_relay.delivery.shipper import STALL_SECONDS
from convalesce_relay.delivery.workers import Workers
from convalesce_relay.kafka.anchors import Anchor
from convalesce_relay.kafka.clients import CONSUMER_DEFAULTS, CONSUMER_REQUIRED, Denied
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.service.jobs import Clock
from convalesce_relay.state.positions import commit_metadata
from convalesce_relay.telemetry.health import Snapshot

log = logging.getLogger(__name__)

_REJOIN_SECONDS = 3
_DEFAULTS = {
    **CONSUMER_DEFAULTS,
    "partition.assignment.strategy": "cooperative-sticky",
    # How long a killed relay's partitions wait, and how soon the others hear of a rebalance.
    "session.timeout.ms": 15_000,
    "heartbeat.interval.ms": 1_000,
    "auto.commit.interval.ms": 250,
    "topic.metadata.refresh.interval.ms": 10_000,
}
# A fatal error names its cause only in its text.
_SAME_INSTANCE_ID = [
    KafkaError(code).str()
    for code in (KafkaError.FENCED_INSTANCE_ID, KafkaError.UNRELEASED_INSTANCE_ID)
]
_FENCED = "This relay has left the group: give each its own group.instance.id, and restart it"
_EXPELLED = "This relay keeps trying to join: if that lasts, check CONVALESCE_KAFKA_GROUP_PROTOCOL"


class PartitionOwner(Protocol):
    """The part of the relay that acts on the group's assignments. Calls run on the loop."""

    def take_partitions(self, numbers: list[int]) -> None:
        """Starts work on partitions that the group has assigned."""

    def release_partitions(self, numbers: list[int], in_good_order: bool) -> None:
        """Ends work on partitions. With `in_good_order`, it may block to save their positions."""


class _State(Enum):
    """Whether the relay is in its group."""

    OUTSIDE = auto()
    SUBSCRIBED = auto()
    # The group must see the old consumer go, or it would refuse a new one with its instance id.
    REPLACING = auto()


class Membership:
    """This relay's membership of its consumer group. Only `poll`, `close` and a handover block."""

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        group: str,
        owner: PartitionOwner,
        workers: Workers,
        clock: Clock,
    ) -> None:
        self.error: Optional[SetupProblem] = None
        """The consumer's last error since it last worked."""
        self.member_id: Optional[str] = None
        self._cluster = cluster
        self._topic = topic
        self._group = group
        self._owner = owner
        self._workers = workers
        self._clock = clock
        self._state = _State.OUTSIDE
        self._assigned: set[int] = set()
        self._topic_id: Optional[str] = None
        self._replaced_at = self._expelled_at = -math.inf
        self._throttle = LogThrottle(log, clock)
        self._consumer = self._new_consumer()

    @property
    def subscribed(self) -> bool:
        return self._state is _State.SUBSCRIBED

    @property
    def hold(self) -> Optional[SetupProblem]:
        """Gives the reason, if the group refuses this relay."""
        is_expelled = self._clock() - self._expelled_at < 4 * _REJOIN_SECONDS
        is_denied = isinstance(self.error, Denied) and not self._assigned
        return self.error if is_expelled or is_denied else None

    def join(self) -> None:
        if self._state is _State.OUTSIDE:
            self._state = _State.SUBSCRIBED
            self._consumer.subscribe(
                [self._topic],
                on_assign=self._on_assign,
                on_revoke=self._on_revoke,
                on_lost=self._on_lost,
            )

    def leave(self) -> None:
        if self.subscribed:
            self._state, self.member_id = _State.OUTSIDE, None
            self._consumer.unsubscribe()

    def hand_over_all(self) -> None:
        self._release(self._assigned, in_good_order=True)

    def close(self) -> None:
        """Commits and leaves the group. It blocks for long if a broker is down."""
        self._consumer.close()

    def poll(self, wait: float) -> None:
        """Serves the group's callbacks, which also keeps the relay in it."""
        message = self._consumer.poll(wait)
        if message is None:
            return
        error = message.error()
        if error is None or error.code() == KafkaError._PARTITION_EOF:
            # librdkafka can lose a pause that comes before it has started the partition.
            self._pause([number for number in self._assigned if number == message.partition()])
        else:
            self._note_error(error)

    def commit(self, number: int, anchor: Anchor, is_first: bool) -> None:
        """Has a partition's offset committed soon."""
        partition = TopicPartition(self._topic, number, anchor.offset, commit_metadata(anchor))
        # Refused when the partition is no longer ours. Its new owner goes by the saved position.
        with contextlib.suppress(KafkaException):
            # librdkafka commits what is stored, and knows when a rebalance makes that unsafe.
            self._consumer.store_offsets(offsets=[partition])
            if is_first:
                # But it never commits an offset that is not beyond the group's.
                self._consumer.commit(offsets=[partition], asynchronous=True)

    def review(self, snapshot: Snapshot) -> None:
        """Replaces a consumer that has outlived its topic, was expelled, or missed a rebalance.

        A consumer that knew an earlier topic of this name may never commit again. A consumer that
        missed a rebalance keeps its old partitions, and leaves its new ones unowned.
        """
        now = snapshot.taken_at
        self._topic_id = self._topic_id or snapshot.topic_id
        finishing = any(lag.is_ours and lag.position is None for lag in snapshot.lags.values())
        outlived = snapshot.topic_id != self._topic_id and not finishing
        unowned = any(lag.events and not lag.is_ours for lag in snapshot.lags.values())
        rested = now - self._replaced_at > STALL_SECONDS
        stuck = self._assigned and unowned and snapshot.stall and rested and not snapshot.holds
        expelled = self._replaced_at < self._expelled_at < now - _REJOIN_SECONDS
        if self.subscribed and (outlived or stuck or expelled):
            log.info("joining the group again, with a new consumer")
            self._topic_id, self._replaced_at = snapshot.topic_id, now
            self.hand_over_all()
            self._state = _State.REPLACING
            old, self._consumer = self._consumer, self._new_consumer()
            self._workers.start(old.close, self._after_closing)

    def _new_consumer(self) -> Consumer:
        # The client's id tells relays apart in Kafka's own tools.
        client_id = f"convalesce-relay-{socket.gethostname()}-{os.getpid()}"
        required = {**CONSUMER_REQUIRED, "group.id": self._group, "enable.auto.commit": True}
        defaults = {**_DEFAULTS, "client.id": client_id}
        return self._cluster.client(Consumer, "member", defaults, required)

    def _after_closing(self, *_: Any) -> None:
        self._state = _State.OUTSIDE

    def _note_error(self, error: KafkaError) -> None:
        about_group = error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED
        self.error = self._cluster.problem(
            error, "Read", self._group if about_group else self._topic
        )
        if error.fatal() or error.code() == KafkaError._FATAL:
            if any(cause in error.str() for cause in _SAME_INSTANCE_ID):
                raise SetupProblem(f"{self.error}. {_FENCED}")
            # Such as a group that cannot change its protocol in the middle of a rebalance.
            self.error = SetupProblem(f"{self.error}. {_EXPELLED}")
            self._expelled_at = self._clock()
        elif not isinstance(self.error, Denied):
            self._throttle.warning(str(self.error))

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if consumer is not self._consumer:
            return
        self.error, self.member_id = None, consumer.memberid()
        if numbers := sorted({partition.partition for partition in partitions} - self._assigned):
            self._assigned.update(numbers)
            self._pause(numbers)
            self._owner.take_partitions(numbers)
            log.info("assigned partitions %s", numbers)

    def _on_revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if consumer is self._consumer:
            self._release({partition.partition for partition in partitions}, in_good_order=True)

    def _on_lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if consumer is self._consumer:
            self._release({partition.partition for partition in partitions}, in_good_order=False)

    def _release(self, given_up: set[int], in_good_order: bool) -> None:
        if numbers := sorted(given_up & self._assigned):
            self._owner.release_partitions(numbers, in_good_order)
            self._assigned.difference_update(numbers)
            log.info("%s partitions %s", "handed over" if in_good_order else "lost", numbers)

    def _pause(self, numbers: Collection[int]) -> None:
        self._consumer.pause([TopicPartition(self._topic, number) for number in numbers])
