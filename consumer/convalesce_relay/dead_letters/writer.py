"""Writes dead letters, their marks and their copies."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Callable, Optional

from confluent_kafka import KafkaError

from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_events.peek import peek_id
from convalesce_relay.dead_letters.format import MARK_HEADER, Letter, copy_of, error_headers
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.record import Record, Rejection
from convalesce_relay.kafka.topics import Topics
from convalesce_relay.kafka.writer import Writer

log = logging.getLogger(__name__)

_MOST_PER_WRITE = 10_000
_MOST_BYTES_PER_WRITE = 8_000_000
# Only the broker may call a letter too large, and only for its own size.
_ANY_SIZE = {"message.max.bytes": 100_000_000}
# The smallest limit that `topics create` gives a topic.
_IN_BULK = {**_ANY_SIZE, "batch.size": 65_536}


class DeadLetterWriter:
    """Writes to the dead-letter topic, and waits for the brokers. Safe to share between threads."""

    def __init__(self, cluster: Cluster, topics: Topics, group: str) -> None:
        self._cluster = cluster
        self._topics = topics
        self._group = group
        self._writer = Writer(cluster, _ANY_SIZE)
        # By partition: the records that a call wrote before it failed on another.
        self._written: dict[int, set[Record]] = {}

    def write(self, rejections: Sequence[Rejection]) -> None:
        """Writes one partition's letters. After a failure, a second call writes only the rest."""
        topic, partition = self._topics.events, rejections[0].record.partition
        topic_id = self._cluster.topic_id(topic)
        written = self._written.setdefault(partition, set())
        todo = [each for each in rejections if each.record not in written]
        messages = [
            {
                "key": each.record.key,
                "value": each.record.value,
                "headers": error_headers(each, topic, topic_id, self._group),
            }
            for each in todo
        ]
        errors = self._produce(self._writer, messages)
        for rejection, error in zip(todo, errors):
            if not error:
                written.add(rejection.record)
                name = peek_id(rejection.record.value) or "a record"
                log.warning(
                    "dead-lettered %s from partition %d offset %d: %s",
                    *(name, partition, rejection.record.offset, rejection.error),
                )
        self._raise_first(errors)
        self._written.pop(partition, None)

    def mark_settled(self, letters: Sequence[Letter]) -> None:
        """Takes letters off the list."""
        for start in range(0, len(letters), _MOST_PER_WRITE):
            marks = [
                # In the letter's partition, so that it cancels only copies written before it.
                {"partition": letter.partition, "headers": {MARK_HEADER: letter.digest}}
                for letter in letters[start : start + _MOST_PER_WRITE]
            ]
            self._raise_first(self._produce(self._writer, marks))

    def copy(self, messages: Iterable[Any]) -> int:
        """Writes letters again at the end of their partitions, and gives their number."""
        writer, size, count = Writer(self._cluster, _IN_BULK), 0, 0
        copies: list[dict[str, Any]] = []
        for message in messages:
            copies.append(copy_of(message))
            size, count = size + len(message), count + 1
            if size >= _MOST_BYTES_PER_WRITE or len(copies) == _MOST_PER_WRITE:
                self._raise_first(self._produce(writer, copies))
                copies, size = [], 0
        self._raise_first(self._produce(writer, copies))
        return count

    def require_right_to_delete(self) -> None:
        """Deletes nothing, and raises if deleting is not possible."""
        self._cluster.delete_before(self._topics.dead_letters, {0: 0})

    def delete_before(self, offsets: Mapping[int, int], is_safe: Callable[[], bool]) -> bool:
        return self._cluster.delete_before(self._topics.dead_letters, offsets, is_safe)

    def _produce(self, writer: Writer, records: list[dict[str, Any]]) -> list[Optional[KafkaError]]:
        """Gives each record's error, or None if it was written."""
        try:
            reports = writer.write(self._topics.dead_letters, records)
        except SettingsError as error:
            raise SetupProblem(str(error)) from None
        return [report.error for report in reports]

    def _raise_first(self, errors: list[Optional[KafkaError]]) -> None:
        topic = self._topics.dead_letters
        for error in filter(None, errors):
            if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
                raise SetupProblem(
                    f"a dead letter does not fit {topic}: raise its max.message.bytes"
                )
            raise self._cluster.problem(error, "Write", topic)
