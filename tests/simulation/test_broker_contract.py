"""Asks the same of real Kafka and of the broker in memory, through the same client calls."""

import shutil
import signal
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, contextmanager

import confluent_kafka
import confluent_kafka.admin
import pytest
from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_INVALID,
    TIMESTAMP_LOG_APPEND_TIME,
    ConsumerGroupState,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import ConfigResource, NewPartitions, NewTopic, OffsetSpec, ResourceType

from devtools.kafka import QUICK_START, Cluster, free_port
from devtools.simulation import clients
from devtools.simulation.broker import Broker
from devtools.simulation.scheduler import Process, Scheduler

# The in-memory broker imitates today's client, and the simulation deletes records.
pytestmark = pytest.mark.needs_client("2.15.1")

END = "end"
CONSUMER = {
    "auto.offset.reset": "earliest",
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 6_000,
    "heartbeat.interval.ms": 100,
    "auto.commit.interval.ms": 50,
    "fetch.wait.max.ms": 20,
}


class Kafka:
    """A topic and a group of one test's own, with short ways to use them."""

    def __init__(self, library, bootstrap):
        self.topic = self.group = f"contract-{uuid.uuid4().hex}"
        self.calls = []
        self.cleanup = ExitStack()
        self._library, self._config = library, {"bootstrap.servers": bootstrap}
        self.admin = library.admin.AdminClient(self._config)

    def until(self, ready):
        for _ in range(3_000):
            if result := ready():
                return result
            self.sleep(0.02)
        raise AssertionError("it did not happen within a minute")

    def place(self, *offset_and_metadata, partition=0):
        return TopicPartition(self.topic, partition, *offset_and_metadata)

    def create(self, partitions=1, values=(b"a", b"b", b"c"), **options):
        self.admin.create_topics([NewTopic(self.topic, partitions, **options)])[self.topic].result()
        self.until(lambda: code_of(self.span) is None)
        self.append(*values)
        return self

    def producer(self, **config):
        quick = {"topic.metadata.propagation.max.ms": 100, "linger.ms": 0, "max.in.flight": 1}
        return self._library.Producer({**self._config, **quick, **config})

    def write(self, records, producer=None):
        """Gives each record's report."""
        producer, reports = self.producer() if producer is None else producer, []
        for record in records:
            producer.produce(
                self.topic, partition=0, on_delivery=lambda *each: reports.append(each), **record
            )
        assert (len(producer), reports) == (len(records), [])
        assert producer.flush(60) == 0
        return reports

    def append(self, *values):
        assert not any(error for error, _ in self.write([{"value": each} for each in values]))

    def consumer(self, **config):
        consumer = self._library.Consumer(
            {**self._config, **CONSUMER, "group.id": self.group, **config}
        )
        self.cleanup.callback(consumer.close)
        return consumer

    def reader(self, offset=OFFSET_BEGINNING, **config):
        consumer = self.consumer(**{"enable.auto.commit": False, **config})
        consumer.incremental_assign([self.place(offset)])
        consumer.list_topics(self.topic, 10)
        return consumer

    def member(self, name="first", **config):
        def note(callback):
            def call(_, places):
                if places:
                    self.calls.append((name, callback, len(places)))

            return call

        consumer = self.consumer(**{"client.id": name, **config})
        consumer.subscribe(
            [self.topic], **{f"on_{c}": note(c) for c in ("assign", "revoke", "lost")}
        )
        return consumer

    def messages(self, consumer):
        """Reads up to the first notice of an end, or the first error."""
        read = [self.until(lambda: consumer.consume(1, 0))[0]]
        return read if read[0].error() else read + self.messages(consumer)

    def offsets(self, consumer):
        *records, end = self.messages(consumer)
        assert end.error().code() == KafkaError._PARTITION_EOF
        return [*(each.offset() for each in records), (END, end.offset())]

    def offset_for(self, spec):
        return next(iter(self.admin.list_offsets({self.place(): spec}).values())).result()

    def span(self):
        # Otherwise the client goes on using a leader's epoch from before a restart.
        self.admin.list_topics(self.topic, 30)
        return tuple(
            self.offset_for(s).offset for s in (OffsetSpec.earliest(), OffsetSpec.latest())
        )

    def topic_id(self):
        described = self.admin.describe_topics(TopicCollection([self.topic]))
        return str(described[self.topic].result().topic_id)

    def delete_before(self, offset):
        next(iter(self.admin.delete_records([self.place(offset)]).values())).result()

    def committed(self, consumer):
        [place] = consumer.committed([self.place()], 30)
        return None if place.offset == OFFSET_INVALID else (place.offset, place.metadata or None)

    def store(self, consumer, offset):
        consumer.store_offsets(offsets=[self.place(offset, "stamp")])
        self.until(lambda: self.committed(consumer) == (offset, "stamp"))


class RealKafka(Kafka):
    sleep = staticmethod(time.sleep)

    def __init__(self, bootstrap, cluster=None):
        super().__init__(confluent_kafka, bootstrap)
        self._cluster = cluster

    def delete(self):
        self.admin.delete_topics([self.topic])[self.topic].result()

    def add_partition(self):
        self.admin.create_partitions([NewPartitions(self.topic, 2)])[self.topic].result()

    def compact(self):
        """The broker's cleaner does it, once a further record has closed the segment."""

    @contextmanager
    def outage(self):
        self._cluster.brokers[0].freeze()
        yield
        self._cluster.brokers[0].thaw()

    @contextmanager
    def restored_afterwards(self):
        broker = self._cluster.brokers[0]
        folder, backup = broker.folder / "data" / f"{self.topic}-0", broker.folder / self.topic
        shutil.copytree(folder, backup, ignore=shutil.ignore_patterns("*index"))
        yield
        broker.kill()
        shutil.rmtree(folder)
        backup.rename(folder)
        broker.start()
        broker.wait_until_listening()
        self.until(lambda: code_of(self.span) is None)

    def freezable_member(self):
        """Gives a way to freeze it, a way to thaw it, and what callbacks it has had."""
        config = {**self._config, **CONSUMER, "group.id": self.group}
        program = (
            "import confluent_kafka as k\n"
            f"consumer = k.Consumer({config!r})\n"
            f"consumer.subscribe([{self.topic!r}], on_lost=lambda *_: exit())\n"
            "while True: consumer.poll(0.1)"
        )
        child = subprocess.Popen([sys.executable, "-c", program])
        self.cleanup.callback(lambda: (child.kill(), child.wait()))
        return (
            lambda: child.send_signal(signal.SIGSTOP),
            lambda: child.send_signal(signal.SIGCONT),
            lambda: child.poll() == 0,
        )


class MemoryKafka(Kafka):
    def __init__(self):
        self._scheduler = Scheduler()
        self._broker = clients.Client.broker = Broker(self._scheduler)
        self.sleep = self._scheduler.sleep
        super().__init__(clients.MODULES["confluent_kafka"], "memory")

    def delete(self):
        self._broker.delete_topic(self.topic)

    def add_partition(self):
        self._broker.add_partition(self.topic)

    def compact(self):
        self._broker.compact((self.topic, 0))

    @contextmanager
    def outage(self):
        self.admin.link.down_until = self._scheduler.now + 4
        yield

    @contextmanager
    def restored_afterwards(self):
        end = self.span()[1]
        yield
        self._broker.lose_tail((self.topic, 0), end)

    def freezable_member(self):
        process, lost = Process("member", 1, {}), []

        def program():
            consumer = self._library.Consumer({**CONSUMER, "group.id": self.group})
            consumer.subscribe([self.topic], on_lost=lambda *_: lost.append(True))
            while not lost:
                consumer.poll(0.1)

        self._scheduler.spawn(process, program)
        return (
            lambda: setattr(process, "frozen", True),
            lambda: self._scheduler.thaw(process),
            lambda: lost,
        )


def code_of(call):
    try:
        call()
    except KafkaException as failure:
        return failure.args[0].code()
    return None


@pytest.fixture(params=["memory", "real"])
def subject(request):
    real = request.param == "real"
    kafka = RealKafka(request.getfixturevalue("kafka")) if real else MemoryKafka()
    with kafka.cleanup:
        yield kafka
    code_of(kafka.delete)


@pytest.fixture(scope="module")
def own_cluster(java):
    properties = {"log.cleaner.backoff.ms": 200, "log.initial.task.delay.ms": 0}
    with Cluster(properties=properties, java_options=[QUICK_START]) as cluster:
        yield cluster


@pytest.fixture(params=["memory", pytest.param("real", marks=pytest.mark.slow)])
def breakable(request):
    """A cluster that a test may freeze and restart."""
    cluster = request.getfixturevalue("own_cluster") if request.param == "real" else None
    kafka = RealKafka(cluster.bootstrap, cluster) if cluster else MemoryKafka()
    with kafka.cleanup:
        yield kafka


# Records


def test_what_is_written_is_read_back_in_order(subject):
    subject.create(values=(), config={"message.timestamp.type": "LogAppendTime"})
    records = [{"key": "k", "value": b"v", "headers": {"name": "text"}}, {"key": b"k"}]
    assert [(error, each.offset()) for error, each in subject.write(records)] == [
        (None, 0),
        (None, 1),
    ]
    *read, end = subject.messages(subject.reader())
    assert [(each.key(), each.value(), each.headers(), len(each)) for each in read] == [
        (b"k", b"v", [("name", b"text")], 1),
        (b"k", None, None, 0),
    ]
    assert (end.topic(), end.partition(), end.offset()) == (subject.topic, 0, 2)
    kind, stamp = read[0].timestamp()
    assert kind == TIMESTAMP_LOG_APPEND_TIME
    assert subject.offset_for(OffsetSpec.for_timestamp(stamp)).offset == 0
    assert subject.offset_for(OffsetSpec.for_timestamp(stamp + 10**7)).offset == -1
    assert subject.offset_for(OffsetSpec.max_timestamp()).timestamp == read[1].timestamp()[1]


def test_each_new_end_is_told_once(subject):
    reader = subject.create().reader(1)
    assert subject.offsets(reader) == [1, 2, (END, 3)]
    assert reader.poll(0.2) is None
    subject.append(b"d")
    assert subject.offsets(reader) == [3, (END, 4)]
    assert reader.position([subject.place()])[0].offset == 4
    assert reader.get_watermark_offsets(subject.place(), 30) == (0, 4)
    assert reader.get_watermark_offsets(subject.place(), cached=True)[1] == 4
    assert code_of(lambda: reader.incremental_assign([subject.place(0)])) == KafkaError._CONFLICT


def test_a_paused_partition_is_silent_and_a_seek_after_resuming_decides(subject):
    reader = subject.create().reader()
    subject.offsets(reader)
    reader.pause([subject.place()])
    subject.append(b"d")
    assert reader.poll(0.3) is None
    reader.resume([subject.place()])
    assert subject.offsets(reader) == [3, (END, 4)]
    reader.seek(subject.place(1))
    assert subject.offsets(reader) == [1, 2, 3, (END, 4)]


@pytest.mark.parametrize("offset", [0, 99])
def test_an_offset_outside_the_log_becomes_its_start_or_an_error(subject, offset):
    subject.create().delete_before(2)
    subject.delete_before(0)
    assert subject.span() == (2, 3)
    assert code_of(lambda: subject.delete_before(99)) == KafkaError.OFFSET_OUT_OF_RANGE
    assert subject.offsets(subject.reader(offset)) == [2, (END, 3)]
    [refusal] = subject.messages(subject.reader(offset, **{"auto.offset.reset": "error"}))
    assert refusal.error().code() == KafkaError._AUTO_OFFSET_RESET


# Topics


def test_how_each_call_fails_on_a_missing_topic(subject):
    missing = KafkaError.UNKNOWN_TOPIC_OR_PART
    assert (
        subject.admin.list_topics(subject.topic, 30).topics[subject.topic].error.code() == missing
    )
    assert (code_of(subject.span), code_of(subject.topic_id)) == (KafkaError._NOENT, missing)
    reader = subject.reader()
    assert reader.poll(0.2) is None
    unknown = code_of(lambda: reader.get_watermark_offsets(subject.place(), 30))
    assert unknown == KafkaError._UNKNOWN_PARTITION
    [(error, _)] = subject.write([{"value": b"a"}])
    assert error.code() in (missing, KafkaError._UNKNOWN_TOPIC)


def test_a_recreated_topic_has_another_id_and_no_offsets(subject):
    outsider = subject.create().consumer()
    outsider.commit(offsets=[subject.place(3)], asynchronous=False)
    first = subject.topic_id()
    assert code_of(subject.create) == KafkaError.TOPIC_ALREADY_EXISTS
    subject.delete()
    subject.until(lambda: code_of(subject.topic_id))
    subject.create(values=(), config={"cleanup.policy": "compact"})
    assert (subject.topic_id() != first, subject.span()) == (True, (0, 0))
    resource = ConfigResource(ResourceType.TOPIC, subject.topic)
    config = subject.admin.describe_configs([resource])[resource].result()
    assert config["cleanup.policy"].value == "compact"
    [(error, _)] = subject.write([{"value": b"no key"}])
    assert error.code() == KafkaError.INVALID_RECORD
    subject.until(lambda: subject.committed(outsider) is None)


def test_a_reader_keeps_its_offset_in_a_recreated_topic_and_says_nothing(subject):
    reader = subject.create().reader()
    subject.offsets(reader)
    reader.pause([subject.place()])
    subject.delete()
    subject.until(lambda: code_of(subject.topic_id))
    subject.create(values=[b"new"] * 5)
    reader.resume([subject.place()])
    assert subject.offsets(reader) == [3, 4, (END, 5)]


# Groups


def test_only_what_is_stored_is_committed_and_a_new_member_starts_there(subject):
    member = subject.create().member()
    assert subject.offsets(member) == [0, 1, 2, (END, 3)]
    assert (subject.calls, subject.committed(member)) == ([("first", "assign", 1)], None)
    subject.store(member, 1)
    member.store_offsets(offsets=[subject.place(2)])
    member.close()
    assert subject.calls[1:] == [("first", "revoke", 1)]
    assert subject.offsets(subject.member()) == [2, (END, 3)]


def test_a_lower_offset_is_committed_only_on_request(subject):
    member = subject.create().member()
    subject.offsets(member)
    subject.store(member, 2)
    member.poll(0.1)
    member.store_offsets(offsets=[subject.place(1, "stamp")])
    member.poll(0.3)
    assert subject.committed(member) == (2, "stamp")
    member.commit(offsets=[subject.place(1)], asynchronous=False)
    assert subject.committed(member) == (1, None)


def test_offsets_can_be_set_from_outside_only_while_the_group_is_empty(subject):
    member, outsider = subject.create().member(), subject.consumer()
    subject.offsets(member)

    def reset():
        outsider.commit(offsets=[subject.place(1)], asynchronous=False)

    assert code_of(reset) == KafkaError.UNKNOWN_MEMBER_ID
    member.unsubscribe()
    subject.until(lambda: member.poll(0) is None and code_of(reset) is None)
    assert subject.calls[1:] == [("first", "revoke", 1)]
    assert code_of(lambda: member.store_offsets(offsets=[subject.place(2)])) == KafkaError._STATE
    assert subject.committed(outsider) == (1, None)


def test_a_partition_changes_hands_only_after_its_owner_has_polled(subject):
    first = subject.create(partitions=2).member()
    subject.messages(first)
    second = subject.member("second")
    assert second.poll(1) is None
    subject.until(lambda: (first.poll(0), second.poll(0)) and len(subject.calls) == 3)
    assert subject.calls == [
        ("first", "assign", 2),
        ("first", "revoke", 1),
        ("second", "assign", 1),
    ]
    group = subject.admin.describe_consumer_groups([subject.group])[subject.group].result()
    shares = {each.client_id: len(each.assignment.topic_partitions) for each in group.members}
    assert (shares, group.state) == ({"first": 1, "second": 1}, ConsumerGroupState.STABLE)
    assert {each.member_id for each in group.members} == {first.memberid(), second.memberid()}


def test_a_new_partition_is_given_to_a_member(subject):
    member = subject.create().member(**{"topic.metadata.refresh.interval.ms": 200})
    subject.offsets(member)
    subject.add_partition()
    subject.until(lambda: (member.poll(0), len(subject.calls) == 2)[1])
    assert subject.calls == [("first", "assign", 1)] * 2


# Accidents


def test_a_frozen_member_loses_its_partitions_and_hears_of_it_later(breakable):
    freeze, thaw, has_lost = breakable.create().freezable_member()

    def members():
        group = breakable.admin.describe_consumer_groups([breakable.group])[breakable.group]
        return [] if code_of(group.result) else group.result().members

    breakable.until(lambda: any(each.assignment.topic_partitions for each in members()))
    breakable.sleep(1)
    freeze()
    assert breakable.offsets(breakable.member()) == [0, 1, 2, (END, 3)]
    assert not has_lost()
    thaw()
    breakable.until(has_lost)


def test_in_an_outage_calls_time_out_and_a_reader_is_silent(breakable):
    reader, producer = (
        breakable.create().reader(),
        breakable.producer(**{"message.timeout.ms": 1_000}),
    )
    breakable.offsets(reader)
    with breakable.outage():
        silence = (KafkaError._TIMED_OUT, KafkaError._TRANSPORT)
        assert code_of(lambda: breakable.admin.list_topics(breakable.topic, 0.5)) in silence
        [(error, _)] = breakable.write([{"value": b"d"}], producer)
        assert (error.code(), reader.poll(0.5)) == (KafkaError._MSG_TIMED_OUT, None)
    breakable.append(b"e")
    assert breakable.offsets(reader)[0] == 3


def test_a_revoke_does_not_wait_for_its_last_commit_but_the_next_owner_does(breakable):
    first = breakable.create().member(**{"auto.commit.interval.ms": 600_000})
    breakable.offsets(first)
    first.store_offsets(offsets=[breakable.place(2)])
    first.unsubscribe()
    with breakable.outage():
        breakable.until(lambda: (first.poll(0), len(breakable.calls) == 2)[1])
        assert (breakable.calls[1], first.assignment()) == (("first", "revoke", 1), [])
        # So every `poll` has returned while Kafka was away.
        assert code_of(lambda: first.list_topics(breakable.topic, 0.5))
    assert breakable.offsets(breakable.member("second")) == [2, (END, 3)]


def test_a_restore_gives_offsets_out_again_under_the_same_topic_id(breakable):
    topic_id, outsider = breakable.create().topic_id(), breakable.consumer()
    with breakable.restored_afterwards():
        breakable.append(b"lost", b"lost")
        outsider.commit(offsets=[breakable.place(5)], asynchronous=False)
    assert (breakable.span(), breakable.topic_id()) == ((0, 3), topic_id)
    breakable.append(b"d", b"e", b"f")
    assert breakable.offsets(breakable.member()) == [5, (END, 6)]


def test_compaction_leaves_gaps_and_the_last_record_of_each_key(breakable):
    config = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    breakable.create(values=(), config=config)
    for key, value in [("a", b"1"), ("b", b"1"), ("a", b"2"), ("b", None), ("c", b"1")]:
        breakable.write([{"key": key, "value": value}])
        breakable.sleep(0.05)
    breakable.compact()
    breakable.until(lambda: breakable.offsets(breakable.reader()) == [2, 3, 4, (END, 5)])
    assert breakable.span() == (0, 5)


@pytest.fixture(params=["memory", pytest.param("real", marks=pytest.mark.slow)])
def with_a_follower(request):
    """A topic whose leader is in rack 0, and whose follower in rack 1 is a little behind."""
    if request.param == "memory":
        kafka = MemoryKafka()
        clients.Client.broker.follower_lag = 3
        yield kafka.create()
        return
    request.getfixturevalue("java")
    properties = {
        "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
        # A follower then learns of a new end only when its next fetch has waited this long.
        "replica.fetch.wait.max.ms": 500,
        "replica.fetch.min.bytes": 100_000,
    }
    ports = [free_port(), free_port()]
    with Cluster(ports, properties=properties, java_options=[QUICK_START]) as cluster:
        kafka = RealKafka(cluster.bootstrap)
        with kafka.cleanup:
            yield kafka.create(replica_assignment=[[0, 1]])


def test_a_followers_end_can_be_short_of_what_was_acknowledged(with_a_follower):
    kafka = with_a_follower

    def ends_early():
        reader = kafka.reader(**{"client.rack": "rack-1"})
        kafka.offsets(reader)
        kafka.append(b"d")
        end = reader.get_watermark_offsets(kafka.place(), 30)[1]
        assert kafka.span()[1] == end
        reader.seek(kafka.place(0))
        return kafka.offsets(reader)[-1][1] < end

    kafka.until(ends_early)
