"""Gives the broker in memory the interface of confluent-kafka's three clients.

Only the calls that the relay makes are here. As in librdkafka, fetching, sending and committing go
on in the background, and callbacks run inside `poll`.
"""

import zlib
from collections import deque
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import ClassVar, Optional

import confluent_kafka
import confluent_kafka.admin
from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    OFFSET_INVALID,
    ConsumerGroupState,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec

from devtools.simulation.broker import Broker, Commit, Log, Record, refusal
from devtools.simulation.scheduler import Signal
from devtools.simulation.stdlib import Future, altered

_REQUEST_SECONDS = 60
_NO_RECORD = Record(OFFSET_INVALID, None, None, None, (0, -1), 0, None)


class Message:
    """A record or an error, as a client hands it over."""

    def __init__(self, place, record=_NO_RECORD, error=None, offset=None):
        self.place, self.record = place, record
        self._error = error
        self._offset = record.offset if offset is None else offset

    def topic(self):
        return self.place[0]

    def partition(self):
        return self.place[1]

    def offset(self):
        return self._offset

    def key(self):
        return self.record.key

    def value(self):
        return self.record.value

    def headers(self):
        return self.record.headers and list(self.record.headers)

    def timestamp(self):
        return self.record.timestamp

    def error(self):
        return self._error

    def __len__(self):
        return len(self.record.value or b"")


class Client:
    """What the three clients share: a link to the broker, and its metadata."""

    broker: ClassVar[Broker]
    """The cluster that new clients connect to."""

    def __init__(self, config):
        self.config = config
        self._broker = Client.broker
        self._scheduler = self._broker.scheduler
        self.link = self._broker.link(self._scheduler.process)

    def list_topics(self, topic=None, timeout=-1):
        def describe(name):
            found = self._broker.topics.get(name)
            partitions = {
                number: SimpleNamespace(id=number, leader=1, replicas=[1], isrs=[1], error=None)
                for number in range(len(found.logs) if found else 0)
            }
            error = None if found else KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART)
            return SimpleNamespace(topic=name, partitions=partitions, error=error)

        def serve():
            topics = {name: describe(name) for name in ([topic] if topic else self._broker.topics)}
            return SimpleNamespace(cluster_id="memory", brokers={1: None}, topics=topics)

        return self._ask("metadata", serve, timeout).result()

    def _ask(self, name, serve, timeout=None):
        """Sends a request, and gives the future of its answer."""
        future = Future()

        def outcome():
            try:
                return serve(), None
            except KafkaException as error:
                return None, error.with_traceback(None)

        self.link.request(
            name,
            outcome,
            lambda answer: future.end(*answer),
            lambda: future.end(error=refusal(KafkaError._TIMED_OUT)),
            timeout if timeout and timeout > 0 else _REQUEST_SECONDS,
        )
        return future

    def _in_background(self, seconds, call):
        self._scheduler.after(seconds, call, self.link.process)


class _Part:
    """The future of one item in a request for several, each of which can fail alone."""

    def __init__(self, whole, number):
        self._whole, self._number = whole, number

    def result(self, timeout=None):
        answer = self._whole.result(timeout)[self._number]
        if isinstance(answer, KafkaException):
            raise answer
        return answer


class AdminClient(Client):
    def poll(self, timeout=0):
        return 0

    def create_topics(self, topics, validate_only=False, request_timeout=None):
        def create(topic):
            if not validate_only:
                self._broker.create_topic(topic.topic, topic.num_partitions, topic.config or {})

        named = {topic.topic: topic for topic in topics}
        return self._ask_each("create topics", create, named, request_timeout)

    def describe_topics(self, topics, include_authorized_operations=False, request_timeout=None):
        def describe(name):
            return SimpleNamespace(topic_id=self._broker.topic(name).id, authorized_operations=None)

        named = {name: name for name in topics.topic_names}
        return self._ask_each("describe topics", describe, named, request_timeout)

    def describe_configs(self, resources, request_timeout=None):
        def describe(resource):
            config = self._broker.topic(resource.name).config
            return {name: SimpleNamespace(value=value) for name, value in config.items()}

        named = {resource: resource for resource in resources}
        return self._ask_each("describe configs", describe, named, request_timeout)

    def describe_consumer_groups(self, names, request_timeout=None, **_):
        def member(group, consumer):
            places = [TopicPartition(*place) for place in group.owned_by(consumer)]
            return SimpleNamespace(
                member_id=consumer.memberid(),
                client_id=consumer.config.get("client.id", "rdkafka"),
                host="/127.0.0.1",
                assignment=SimpleNamespace(topic_partitions=places),
            )

        def describe(name):
            group = self._broker.group(name)
            members = [member(group, each) for each in group.members]
            state = ConsumerGroupState.STABLE if members else ConsumerGroupState.EMPTY
            return SimpleNamespace(members=members, state=state, authorized_operations=None)

        return self._ask_each("describe groups", describe, {n: n for n in names}, request_timeout)

    def list_offsets(self, specs, request_timeout=None, **_):
        def find(place):
            if not self._broker.has(_place(place)):
                raise refusal(KafkaError._NOENT)
            return _offset_for(self._broker.log(place.topic, place.partition), specs[place]._value)

        return self._ask_each("list offsets", find, {p: p for p in specs}, request_timeout)

    def delete_records(self, places, request_timeout=None):
        last_reads, self.link.last_reads = self.link.last_reads, {}

        def delete(place):
            read_at = last_reads.get(_place(place), float("inf"))
            self._broker.delete_on_request(_place(place), place.offset, read_at)

        return self._ask_each("delete records", delete, {p: p for p in places}, request_timeout)

    def _ask_each(self, name, serve, items, timeout):
        def answer(item):
            try:
                return serve(item)
            except KafkaException as error:
                return error.with_traceback(None)

        whole = self._ask(name, lambda: [answer(item) for item in items.values()], timeout)
        return {key: _Part(whole, number) for number, key in enumerate(items)}


def _offset_for(log: Log, wanted: int):
    """Answers ListOffsets, where `wanted` is a time in milliseconds or one of three codes."""
    if wanted == OffsetSpec.earliest()._value:
        return SimpleNamespace(offset=log.start, timestamp=-1)
    if wanted == OffsetSpec.latest()._value:
        return SimpleNamespace(offset=log.end, timestamp=-1)
    if wanted == OffsetSpec.max_timestamp()._value:
        wanted = max((each.timestamp[1] for each in log.records), default=0)
    found = next((each for each in log.records if each.timestamp[1] >= wanted), None)
    return SimpleNamespace(
        offset=found.offset if found else -1, timestamp=found.timestamp[1] if found else -1
    )


class Producer(Client):
    """Keeps one request in flight. A record that times out may have been written."""

    def __init__(self, config):
        super().__init__(config)
        self._patience = int(config.get("message.timeout.ms", 300_000)) / 1000
        self._unsent = deque()
        self._reports = deque()
        self._unreported = 0
        self._sending = False
        self._reported = Signal()

    def __len__(self):
        return self._unreported

    def produce(self, topic, value=None, key=None, partition=-1, on_delivery=None, headers=None):
        pairs = headers.items() if isinstance(headers, dict) else headers or ()
        headers = [(name, _as_bytes(each)) for name, each in pairs] or None
        record = (topic, partition), _as_bytes(key), _as_bytes(value), headers
        self._unsent.append((self._scheduler.now + self._patience, record, on_delivery))
        self._unreported += 1
        self.link.last_reads.clear()
        if not self._sending:
            self._sending = True
            self._scheduler.soon(self._send, self.link.process)

    def poll(self, timeout=None):
        self._reported.wait_for(lambda: self._reports, timeout)
        served = 0
        while self._reports:
            on_delivery, message = self._reports.popleft()
            self._unreported -= 1
            served += 1
            if on_delivery:
                on_delivery(message.error(), message)
        self._reported.notify()
        return served

    def flush(self, timeout=None):
        self._reported.wait_for(lambda: len(self._reports) == self._unreported, timeout)
        self.poll(0)
        return self._unreported

    def _send(self):
        self._sending = bool(self._unsent)
        if not self._sending:
            return
        # A write of several records is not atomic: it can be cut between any two.
        count = self._scheduler.random.choice((1, len(self._unsent), len(self._unsent)))
        batch = [self._unsent.popleft() for _ in range(count)]
        deadline, ((topic, _), *_), _ = batch[0]

        def report(messages):
            self._reports.extend(zip((on_delivery for *_, on_delivery in batch), messages))
            self._reported.notify()
            self._send()

        def timed_out():
            error = KafkaError(KafkaError._MSG_TIMED_OUT)
            report([Message(record[0], error=error) for _, record, _ in batch])

        def serve():
            return [self._append(*record) for _, record, _ in batch]

        self.link.request(
            f"write {topic}", serve, report, timed_out, deadline - self._scheduler.now
        )

    def _append(self, place, key, value, headers):
        try:
            if place[1] < 0:
                place = place[0], zlib.crc32(key or b"") % len(self._broker.topic(place[0]).logs)
            return Message(
                place, self._broker.append(place, key, value, headers, self.link.process)
            )
        except KafkaException as failure:
            return Message(place, error=failure.args[0])


def _as_bytes(text):
    return text.encode() if isinstance(text, str) else text


@dataclass
class _Cursor:
    """A consumer's place in one partition."""

    fetched: int
    """The next offset to fetch, or one of librdkafka's logical offsets."""
    position: int = OFFSET_INVALID
    """The offset after the last record that was handed over."""
    told_end: Optional[int] = None
    stored: Optional[Commit] = None
    committed: int = -1
    high_watermark: int = OFFSET_INVALID


class Consumer(Client):
    """Reads assigned partitions, or one topic as a member of its group.

    It keeps its offsets when a partition is replaced or cut back, and notices only when they are
    out of range. That is librdkafka at its blindest, where leader epochs show it nothing.
    """

    def __init__(self, config):
        super().__init__(config)
        self.topic = None
        self.session_seconds = int(config.get("session.timeout.ms", 45_000)) / 1000
        self._group = self._broker.group(config["group.id"])
        self._member_id = f"member-{self._scheduler.random.getrandbits(32):08x}"
        self._callbacks = {}
        self._cursors = {}
        self._paused = set()
        self._messages = deque()
        self._rebalances = deque()
        self._arrived = Signal()
        self._fetching = self._committing = self._closed = False

    # Reading

    def poll(self, timeout=None):
        return next(iter(self.consume(1, timeout)), None)

    def consume(self, num_messages=1, timeout=-1):
        if self._closed:
            raise RuntimeError("Consumer closed")
        taken = []
        while len(taken) < num_messages and self._arrived.wait_for(self._has_news, timeout):
            if self._rebalances:
                self._rebalances.popleft()()
                continue
            taken.append(message := self._messages.popleft())
            if message.error() is None:
                self._cursors[message.place].position = message.offset() + 1
                self.link.records_read.add(message.record)
        return taken

    def assign(self, places):
        self._drop(list(self._cursors))
        self.incremental_assign(places)

    def unassign(self):
        self.assign([])

    def incremental_assign(self, places):
        if any(_place(each) in self._cursors for each in places):
            raise refusal(KafkaError._CONFLICT)
        self._cursors.update({_place(each): _Cursor(each.offset) for each in places})
        self._broker.readers[self] = None
        self._fetch_soon()

    def incremental_unassign(self, places):
        self._drop([_place(each) for each in places])

    def assignment(self):
        return [TopicPartition(*place) for place in self._cursors]

    def seek(self, place):
        if _place(place) not in self._cursors:
            raise refusal(KafkaError._UNKNOWN_PARTITION)
        self._cursors[_place(place)].position = OFFSET_INVALID
        self._refetch(_place(place), place.offset)

    def pause(self, places):
        for place in map(_place, places):
            self._paused.add(place)
            if place in self._cursors:
                waiting = (m.offset() for m in self._messages if m.place == place and not m.error())
                self._refetch(place, next(waiting, self._cursors[place].fetched))

    def resume(self, places):
        self._paused.difference_update(map(_place, places))
        self._fetch_soon()

    def position(self, places):
        cursors = [self._cursors.get(_place(each), _Cursor(0)) for each in places]
        return [TopicPartition(*_place(p), each.position) for p, each in zip(places, cursors)]

    def get_watermark_offsets(self, place, timeout=None, cached=False):
        if cached:
            return OFFSET_INVALID, self._cursors.get(_place(place), _Cursor(0)).high_watermark

        def serve():
            if not self._broker.has(_place(place)):
                raise refusal(KafkaError._UNKNOWN_PARTITION)
            log = self._broker.log(*_place(place))
            return log.start, log.end

        return self._ask("list offsets", serve, timeout).result()

    def topic_changed(self, topic):
        if any(place[0] == topic for place in self._cursors):
            self._fetch_soon()

    def _has_news(self):
        return self._rebalances or self._messages

    def _refetch(self, place, offset):
        self._messages = deque(each for each in self._messages if each.place != place)
        self._cursors[place].fetched, self._cursors[place].told_end = offset, None
        self._fetch_soon()

    def _drop(self, places):
        for place in places:
            self._cursors.pop(place, None)
        self._messages = deque(each for each in self._messages if each.place not in places)

    def _fetch_soon(self, wait=0):
        if not self._fetching:
            self._fetching = True
            delay = wait + self.link.delay() + self.link.latency + self.link.fetch_delay
            self._in_background(delay, self._fetch)

    def _fetch(self):
        self._fetching = False
        if not self.link.is_up:
            self._fetch_soon()
            return
        for place, cursor in self._cursors.items():
            if place not in self._paused and self._broker.has(place):
                self._fetch_partition(place, cursor, self._broker.log(*place))
        if self._messages:
            self._arrived.notify()

    def _fetch_partition(self, place, cursor, log):
        if not self._locate(place, cursor, log):
            return
        lag = self._broker.follower_lag if self.config.get("client.rack") else 0
        end = cursor.high_watermark = log.end_at(self._scheduler.now - lag) if lag else log.end
        records = log.between(cursor.fetched, end)[: self._broker.fetch_size]
        self._messages.extend(Message(place, record) for record in records)
        if records:
            self.link.last_reads[place] = self._scheduler.now
        cursor.fetched = records[-1].offset + 1 if records else max(cursor.fetched, end)
        if cursor.fetched == end != cursor.told_end and self.config.get("enable.partition.eof"):
            cursor.told_end = end
            error = KafkaError(KafkaError._PARTITION_EOF)
            self._messages.append(Message(place, error=error, offset=end))
        if cursor.fetched < log.end:
            self._fetch_soon(0 if records else 0.5)

    def _locate(self, place, cursor, log):
        """Turns a logical offset, or one that is out of range, into one that can be fetched."""
        if cursor.fetched is None:
            return False
        if cursor.fetched == OFFSET_INVALID and place in self._group.offsets:
            cursor.fetched = cursor.committed = self._group.offsets[place].offset
        ends = {OFFSET_BEGINNING: log.start, OFFSET_END: log.end}
        cursor.fetched = ends.get(cursor.fetched, cursor.fetched)
        if not log.start <= cursor.fetched <= log.end:
            resets = {"earliest": log.start, "latest": log.end, "error": None}
            cursor.fetched = resets[self.config.get("auto.offset.reset", "latest")]
            cursor.told_end = None
        if cursor.fetched is None:
            self._messages.append(Message(place, error=KafkaError(KafkaError._AUTO_OFFSET_RESET)))
        return cursor.fetched is not None

    # Offsets

    def store_offsets(self, offsets):
        if any(_place(each) not in self._cursors for each in offsets):
            raise refusal(KafkaError._STATE)
        for each in offsets:
            self._cursors[_place(each)].stored = Commit(each.offset, each.metadata)
        if not self._committing:
            self._committing = True
            interval = int(self.config.get("auto.commit.interval.ms", 5_000)) / 1000
            self._in_background(interval * self._scheduler.random.random(), self._commit_stored)

    def commit(self, offsets, asynchronous=True):
        done = self._commit({_place(each): Commit(each.offset, each.metadata) for each in offsets})
        if asynchronous:
            return None
        done.result()
        return offsets

    def committed(self, places, timeout=None):
        def find(place):
            offset, metadata = self._group.offsets.get(place, Commit(OFFSET_INVALID))
            return TopicPartition(*place, offset, *[metadata] if metadata else [])

        return self._ask("committed", lambda: [find(_place(p)) for p in places], timeout).result()

    def _commit_stored(self):
        self._committing = False
        # By itself, librdkafka never commits an offset below the one that it last did.
        due = {
            place: cursor.stored
            for place, cursor in self._cursors.items()
            if cursor.stored and cursor.stored.offset > cursor.committed
        }
        return self._commit(due) if due and self.config.get("enable.auto.commit", True) else None

    def _commit(self, offsets):
        member = self if self.topic else None

        def serve():
            self._group.commit(member, offsets)
            for place in offsets.keys() & self._cursors.keys():
                self._cursors[place].committed = offsets[place].offset

        return self._ask("commit", serve)

    # Membership

    @property
    def sends_heartbeats(self):
        return self.link.process.alive and not self.link.process.frozen and self.link.is_up

    def memberid(self):
        return self._member_id if self in self._group.members else ""

    def subscribe(self, topics, **callbacks):
        [self.topic], self._callbacks = topics, callbacks
        self._join()

    def unsubscribe(self):
        self._tell(self._leave)

    def close(self):
        if not self._closed and self.topic:
            self._leave().exception()
        self._closed = True
        self._drop(list(self._cursors))
        self._broker.readers.pop(self, None)

    def told_to_take(self, places):
        self._hear(partial(self._take, places))

    def told_to_release(self, places):
        self._hear(partial(self._release, places))

    def expelled(self):
        self._hear(self._rejoin)

    def _hear(self, rebalance):
        """Takes in the group's word with the next heartbeat. Until then it goes on as it was."""
        self._in_background(self.link.delay(), partial(self._tell, rebalance))

    def _tell(self, rebalance):
        self._rebalances.append(rebalance)
        self._arrived.notify()

    def _join(self):
        self._ask("join", lambda: self.topic and self._group.join(self), float("inf"))

    def _take(self, places):
        owned = self._group.owned_by(self)
        places = [place for place in places if place in owned and place not in self._cursors]
        if self.topic and (places or not owned):
            self._call("on_assign", places)
            self.incremental_assign([TopicPartition(*p) for p in places if p not in self._cursors])

    def _release(self, places):
        release = partial(self._group.release, self, places)
        last_commit = self._give_up("on_revoke", [p for p in places if p in self._cursors])
        _after(last_commit, lambda: self._ask("rejoin", release, float("inf")))

    def _rejoin(self):
        self._give_up("on_lost", list(self._cursors))
        self._join()

    def _leave(self):
        def leave():
            request = self._ask("leave", partial(self._group.leave, self), self.session_seconds)
            request.add_done_callback(left.end)

        left = Future()
        last_commit = self._give_up("on_revoke", list(self._cursors))
        self.topic = None
        _after(last_commit, leave)
        return left

    def _give_up(self, callback, places):
        """Gives the future of the last commit, if there is one."""
        last_commit = None
        if places:
            self._call(callback, places)
            last_commit = self._commit_stored() if callback == "on_revoke" else None
            self._drop(places)
        return last_commit

    def _call(self, name, places):
        if callback := self._callbacks.get(name):
            callback(self, [TopicPartition(*place) for place in places])


def _after(future, call):
    """Makes a call once a request has ended, as librdkafka's own thread does. Nothing waits."""
    if future:
        future.add_done_callback(lambda _: call())
    else:
        call()


def _place(topic_partition):
    return topic_partition.topic, topic_partition.partition


_admin = altered(confluent_kafka.admin, AdminClient=AdminClient)
MODULES = {
    "confluent_kafka": altered(
        confluent_kafka, Consumer=Consumer, Producer=Producer, Message=Message, admin=_admin
    ),
    "confluent_kafka.admin": _admin,
}
