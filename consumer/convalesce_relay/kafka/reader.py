"""Reads ranges of a topic outside any consumer group, and reports how far a long read is."""

import contextlib
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from operator import itemgetter
from typing import Any, Callable, NamedTuple, Optional, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from convalesce_events.kafka.versions import client_is_at_least
from convalesce_relay.kafka.clients import ClientFactory, close_in_background

# A read has no size limit, so its deadline is on silence. This outlasts a leader election.
_STALL_SECONDS = 30
_USED_STALL_SECONDS = 1
_BATCH = 1_000
_TUNING = {
    # A fetch that waits at the end of a partition holds up the next read on its connection.
    "fetch.wait.max.ms": 5,
    "max.partition.fetch.bytes": 1024 * 1024,
    # A search empties the prefetch in about this time.
    "fetch.queue.backoff.ms": 2,
    # The limit in bytes counts only values, and a dead letter's mark has none.
    "queued.min.messages": 10_000,
}
# A relay reads one record of each partition every second, and must not fetch megabytes for that.
_FEW_RECORDS_EACH = 8
_TUNING_FOR_FEW = {**_TUNING, "max.partition.fetch.bytes": 32 * 1024, "queued.min.messages": 1}

Thing = TypeVar("Thing")

ShowProgress = Callable[[int, int], None]
"""Is called with the number of things done, and the number to do in all."""

_SHOW_EVERY = 1_000


class Span(NamedTuple):
    """Offsets from `start` up to, not including, `end`."""

    start: int
    end: int


class Reader:
    """Reads ranges from their leaders, and blocks meanwhile. It keeps idle consumers for reuse."""

    def __init__(self, clients: ClientFactory) -> None:
        self._clients = clients
        self._idle_for_few: list[Consumer] = []
        self._idle_for_many: list[Consumer] = []

    def batches(self, topic: str, spans: Mapping[int, Span]) -> Iterator[list[Any]]:
        unread = {part: span for part, span in spans.items() if span.start < span.end}
        limit = self._clients.time_limit
        is_few = record_count(unread) <= _FEW_RECORDS_EACH * len(unread)
        idle = self._idle_for_few if is_few else self._idle_for_many
        # A reused consumer may stay silent at an end or on a recreated topic, so it gets less time.
        if unread and (used := _take(idle)) is not None:
            yield from self._consume(used, idle, topic, unread, limit(_USED_STALL_SECONDS))
        if unread:
            fresh = self._clients.consumer(None, **(_TUNING_FOR_FEW if is_few else _TUNING))
            yield from self._consume(fresh, idle, topic, unread, limit(_STALL_SECONDS))
        if unread:
            raise self._clients.problem(KafkaError(KafkaError._TIMED_OUT))

    def search(
        self,
        topic: str,
        spans: Mapping[int, Span],
        texts: Collection[bytes],
        show: ShowProgress,
        first_bytes: Optional[int] = None,
        with_empty: bool = False,
    ) -> Iterator[Any]:
        """Yields the messages whose value, or else its first bytes, contains one of a few texts.

        Those without a value come too, if `with_empty`.
        """
        done, total, part = 0, record_count(spans), itemgetter(slice(first_bytes))
        for batch in self.batches(topic, spans):
            show(done, total)
            done += len(batch)
            values: list[Any] = [*map(Message.value, batch)]
            joined = b"".join(map(part, filter(None, values)))
            found = [text for text in texts if text in joined]
            if found or (with_empty and not all(values)):
                for message, value in zip(batch, values):
                    if any(text in part(value) for text in found) if value else with_empty:
                        yield message

    def _consume(
        self,
        consumer: Consumer,
        idle: list[Consumer],
        topic: str,
        unread: dict[int, Span],
        max_silence: float,
    ) -> Iterator[list[Any]]:
        """Yields messages until `max_silence` seconds of silence, and takes them off `unread`.

        A consumer that has read them all joins `idle`.
        """
        starts = {part: span.start for part, span in unread.items()}
        ends = {part: span.end for part, span in unread.items()}
        try:
            consumer.incremental_assign([TopicPartition(topic, p, starts[p]) for p in starts])
            # Left to itself, librdkafka looks for a new topic's leaders once a second.
            with contextlib.suppress(KafkaException):
                consumer.list_topics(topic, _USED_STALL_SECONDS)
            while ends and (messages := _next_messages(consumer, max_silence)):
                # A search passes over millions of messages, so no Python runs for each of them.
                ended: set[Any] = set()
                if any(map(Message.error, messages)):
                    ended = {
                        each.partition()
                        for each in messages
                        if self._is_end(each, topic)
                        and self._nothing_follows(consumer, each, ends.get(each.partition(), 0))
                    }
                    messages = [each for each in messages if not each.error()]
                last: dict[Any, Any] = dict(zip(map(Message.partition, messages), messages))
                starts.update({part: each.offset() + 1 for part, each in last.items()})
                if reached := {part for part in last if starts[part] >= ends.get(part, 0)}:
                    messages = [m for m in messages if m.offset() < ends.get(m.partition(), 0)]
                for part in (reached | ended) & ends.keys():
                    del ends[part]
                    consumer.incremental_unassign([TopicPartition(topic, part)])
                yield messages
        finally:
            unread.clear()
            unread.update({part: Span(starts[part], end) for part, end in ends.items()})
            # Before 2.6.1, freeing a consumer that has read can block for ever.
            if unread or not client_is_at_least("2.6.1"):
                close_in_background(consumer)
            else:
                idle.append(consumer)

    def _nothing_follows(self, consumer: Consumer, end_notice: Any, wanted_end: int) -> bool:
        """Asks the leader about an early end, which may be only the end of a follower's copy."""
        if end_notice.offset() >= wanted_end:
            return True
        partition = TopicPartition(end_notice.topic(), end_notice.partition())
        try:
            offsets = consumer.get_watermark_offsets(partition, self._clients.time_limit())
        except KafkaException as failure:
            raise self._clients.problem(failure.args[0], "Describe", partition.topic) from None
        return offsets is not None and bool(end_notice.offset() >= offsets[1])

    def _is_end(self, message: Any, topic: str) -> bool:
        """Tells the end of a partition from a record, and raises for any other error."""
        code = message.error() and message.error().code()
        # librdkafka insists on a group and looks it up, but this needs no right to it.
        if code not in (None, KafkaError._PARTITION_EOF, KafkaError.GROUP_AUTHORIZATION_FAILED):
            raise self._clients.problem(message.error(), "Read", topic)
        return bool(code == KafkaError._PARTITION_EOF)


def record_count(spans: Mapping[int, Span]) -> int:
    return sum(max(0, end - start) for start, end in spans.values())


def _take(idle: list[Consumer]) -> Optional[Consumer]:
    try:
        return idle.pop()
    except IndexError:
        return None


def _next_messages(consumer: Consumer, max_silence: float) -> list[Any]:
    """Gives records and errors; none once `max_silence` has run out."""
    deadline = time.monotonic() + max_silence
    while time.monotonic() < deadline:
        # `consume` would wait for a full batch.
        if messages := consumer.consume(_BATCH, 0) or consumer.consume(1, 0.2):
            return messages
    return []


def show_nothing(done: int, total: int) -> None:
    """Stands in for a progress bar."""


def with_progress(things: Iterable[Thing], total: int, show: ShowProgress) -> Iterator[Thing]:
    """Yields the things, and now and then reports how many have gone by."""
    for done, thing in enumerate(things):
        if not done % _SHOW_EVERY:
            show(done, total)
        yield thing
