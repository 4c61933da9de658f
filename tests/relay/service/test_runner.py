"""The service's loop, turned by the test, on a broker in memory."""

import logging
import math
import random
from datetime import datetime, timezone
from functools import partial
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, TopicPartition

from convalesce_events.errors import SetupProblem, Unreadable
from convalesce_relay.delivery.prepare import Item, Limits, Preparer
from convalesce_relay.delivery.shipper import Outlets
from convalesce_relay.errors import NotNow, Pending
from convalesce_relay.service.runner import Service, Sink, Source
from convalesce_relay.state.destination import WrongDestination
from convalesce_relay.state.log import StateLog
from convalesce_relay.state.progress import RESAVE_SECONDS, GroupProgress, Progress
from convalesce_relay.telemetry.health import why_unhealthy, why_unready
from convalesce_rules import Tally
from tests.support.memory import Clock, InlineWorkers, MemoryKafka

TOPIC, GROUP = "events", "relays"


class World:
    """A record's value is also its observation. Each `*_failure` is raised while it is set."""

    def __init__(self, partitions=1):
        self.clock = Clock()
        self.kafka = MemoryKafka(self.clock)
        self.kafka.create(TOPIC, partitions)
        self.kafka.create(f"{TOPIC}.state")
        self.received, self.dead = [], []
        self.send_failure = self.rules_failure = self.receipts_failure = None
        self.consumers_silent = False
        self.refuses = None
        self._published = 0
        self._preparer = Preparer(1, partial(map, self._prepare))

    def publish(self, count, partition=0, size=0):
        values = [(b"%d" % (self._published + number)).ljust(size) for number in range(count)]
        self._published += count
        self.kafka.append(TOPIC, values, partition)
        return values

    def recreate(self, partitions=1):
        self.kafka.delete(TOPIC)
        self.kafka.create(TOPIC, partitions)

    def start(self):
        """A new relay, in place of any other, as after a kill."""
        self.kafka.owner = None
        self.workers = InlineWorkers(self.clock)
        self.progress = GroupProgress(self.kafka, StateLog(self.kafka, TOPIC), TOPIC, GROUP)
        sender = SimpleNamespace(
            preparer=self._current, send=self.send, limits=Limits(50, 10**6, 16)
        )
        outlets = Outlets(self.dead.extend, lambda _: None)
        rules = SimpleNamespace(tally=Tally(), policy_file_problem=None, in_force_rules=list)
        state = SimpleNamespace(rules=rules, destination=SimpleNamespace(endpoint="the test"))
        state.start = state.close = lambda: None
        self.service = Service(
            Source(TOPIC, GROUP, self.kafka, self._new_consumer, self.progress),
            Sink(sender, outlets, lambda: _raise_any(self.receipts_failure)),
            state,
            self.workers,
            self.clock,
        )
        return self

    def run(self, seconds=4):
        until = self.clock() + seconds
        while self.clock() < until:
            self.service.turn()
        return self

    def drain(self):
        return self.start().service.run(drain=True)

    def send(self, _preparer, bodies):
        _raise_any(self.send_failure or (self.refuses in bodies and NotNow("timeout")))
        self.received += bodies

    @property
    def unready(self):
        return why_unready(self.service.snapshot, self.clock())

    @property
    def counts(self):
        return self.service.snapshot.counts

    def committed(self, partition=0):
        place = self.kafka.committed(GROUP, TOPIC, [partition]).get(partition)
        return place and place.offset

    def _new_consumer(self):
        self.consumer = self.kafka.member(GROUP)
        self.consumer.silent = self.consumers_silent
        return self.consumer

    def _current(self):
        _raise_any(self.rules_failure)
        return self._preparer

    def _prepare(self, record):
        if record.value == b"bad":
            raise Unreadable("damaged")
        return [
            Item(record, "", datetime.now(timezone.utc), None, None, None, (), record.value, True)
        ]


def _raise_any(failure):
    if failure:
        raise failure


@pytest.fixture
def world():
    return World()


def test_it_delivers_in_order_commits_and_is_ready(world):
    values = world.publish(60)
    world.kafka.append(TOPIC, [b"bad"])
    values += world.publish(60)
    assert world.start().unready == "starting"
    world.run()
    assert (world.received, len(world.dead), world.committed()) == (values, 1, 121)
    assert (world.unready, world.counts.delivered) == (None, 120)


def test_nothing_is_committed_before_its_receipt_and_sending_stops(world):
    first = world.publish(1)
    world.start().run()
    world.receipts_failure = SetupProblem("no receipts topic")
    second = world.publish(1)
    world.run()
    third = world.publish(1)
    world.run()
    assert (world.received, world.committed()) == (first + second, 1)
    assert world.unready == "no receipts topic"
    world.receipts_failure = None
    assert world.run().received == first + second + third
    assert (world.committed(), world.unready) == (3, None)


def test_a_handover_waits_for_the_request_in_flight_and_repeats_nothing(world):
    world.start().run()
    world.workers.delay = lambda call: 5 * (getattr(call, "func", None) == world.send)
    values = world.publish(70)
    world.run(1).consumer.rebalance()
    assert world.run(20).received == values


def test_a_handover_has_one_deadline(world):
    world.start().run()
    world.workers.delay = lambda _: 3_600
    world.publish(1)
    world.run(2).consumer.rebalance()
    began = world.clock()
    world.service.turn()
    assert 10 <= world.clock() - began < 14


def test_in_an_outage_it_keeps_polling_within_bounded_memory(world):
    world.send_failure = NotNow("503")
    values = world.publish(100, size=1_000_000)
    world.start()
    poll, read = world.consumer.poll, []
    world.consumer.poll = lambda timeout: read.append(poll(timeout)) or read[-1]
    world.run(30)
    assert len({each.offset() for each in read if each}) < 45
    polls = world.consumer.polled_at
    assert max(later - first for first, later in zip(polls, polls[1:])) < 1
    world.send_failure = None
    assert world.run(20).received == values


@pytest.mark.parametrize("new_events", [3, 10, 25])
@pytest.mark.parametrize("relay", ["running", "frozen", "killed", "held"])
def test_a_recreated_topic_is_read_from_its_start(world, relay, new_events):
    old = world.publish(10)
    world.start().run()
    if relay == "held":
        world.send_failure = SetupProblem("401")
        old += world.publish(2)
        world.run()
    world.recreate()
    if relay == "running":
        world.run(0.3)
    new = world.publish(new_events)
    if relay == "killed":
        world.start()
    world.run(2).send_failure = None
    world.run(20)
    assert set(world.received) == {*old, *new}
    assert world.received[-new_events:] == new
    assert (world.committed(), world.counts.topic_recreations) == (new_events, 1)
    assert (world.counts.lost, world.unready) == (0, None)


def test_an_offset_committed_for_the_deleted_topic_is_not_believed(world):
    world.publish(10)
    world.drain()
    stale = dict(world.kafka.offsets)
    world.recreate()
    world.kafka.offsets = stale
    new = world.publish(10)
    assert world.drain()
    assert world.received[10:] == new


def test_a_loss_is_counted_whole_though_the_partition_had_just_changed_hands(world):
    world.publish(1)
    world.start().run().send_failure = NotNow("503")
    world.publish(5)
    world.run().consumers_silent = True
    saves = world.kafka.spans(f"{TOPIC}.state")
    world.start()
    while world.kafka.spans(f"{TOPIC}.state") == saves:
        # Its first save comes before it has seen where the partition ends.
        world.service._looking._due = math.inf if world.service.snapshot.started else 0
        world.service.turn()
    world.recreate()
    assert world.start().run().counts.lost == 5


def test_what_went_with_a_topic_is_counted_once_even_in_partitions_that_are_gone(caplog):
    world = World(partitions=3)
    for partition in range(3):
        world.publish(2, partition)
    world.start().run().send_failure = NotNow("503")
    for partition in range(3):
        world.publish(5, partition)
    world.run().recreate(partitions=2)
    world.send_failure = None
    assert world.start().run().counts.lost == 15
    assert [each.args[0] for each in caplog.records if each.levelno == logging.ERROR] == [15]
    assert world.start().run().counts.lost == 0


@pytest.mark.parametrize(("removed_up_to", "lost"), [(0, 0), (3, 0), (8, 5), (10, 7)])
@pytest.mark.parametrize("offsets_expire", [False, True])
def test_it_goes_on_from_where_it_was_and_counts_the_loss(
    world, offsets_expire, removed_up_to, lost
):
    values = world.publish(3)
    world.drain()
    values += world.publish(7)[lost:]
    if offsets_expire:
        world.kafka.expire_offsets(GROUP)
    world.kafka.delete_before(TOPIC, {0: removed_up_to})
    assert world.drain()
    assert (world.received, world.counts.lost, world.committed()) == (values, lost, 10)


def test_a_new_group_has_lost_nothing(world):
    values = world.publish(5)
    world.kafka.delete_before(TOPIC, {0: 3})
    assert world.drain()
    assert (world.received, world.counts.lost) == (values[3:], 0)


def test_offsets_that_an_operator_sets_are_obeyed(world):
    values = world.publish(5)
    world.drain()
    world.consumer.commit([TopicPartition(TOPIC, 0, 2)])
    world.drain()
    assert world.received == values + values[2:]


def test_without_topic_ids_it_repeats_rather_than_skips(world):
    world.kafka.topic_id = lambda _: None
    values = world.publish(5)
    world.start().run().recreate()
    values += world.publish(2)
    assert world.run().received == values
    world.recreate()
    values += world.publish(9)
    assert world.start().run().received == values


def silence_consumers(world):
    world.consumer.silent = world.consumers_silent = True


def test_a_consumer_that_outlives_its_topic_is_replaced(world):
    world.start().run().recreate()
    world.consumer.silent = True
    values = world.publish(3)
    assert (world.run(6).received, world.committed()) == (values, 3)


def test_a_consumer_that_stops_giving_records_is_replaced_after_a_minute(world):
    world.start().run().consumer.silent = True
    values = world.publish(3)
    assert world.run(55).received == []
    assert (world.run(15).received, world.unready) == (values, None)


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (lambda world: setattr(world, "send_failure", NotNow("answered 503")), "answered 503"),
        (silence_consumers, "convalesce-relay check"),
        (lambda world: setattr(world, "rules_failure", Pending()), "convalesce-relay check"),
        (lambda world: setattr(world.workers, "delay", lambda _: 10**6), "convalesce-relay check"),
    ],
    ids=["receiver down", "consumer silent", "rules never read", "every call hangs"],
)
def test_a_minute_without_progress_is_reported_whatever_its_cause(world, caplog, fault, named):
    world.start().run(90)
    assert world.unready is None
    fault(world)
    world.publish(1)
    assert world.run(55).unready is None
    world.run(10)
    assert all(named in world.run(0.5).unready for _ in range(150))
    assert world.service.snapshot.stall in caplog.text
    assert why_unhealthy(world.service.snapshot, world.clock()) is None


def test_one_stuck_partition_is_reported_while_another_flows():
    world = World(partitions=2)
    world.start().run()
    [stuck] = world.publish(1, partition=1)
    world.refuses = stuck
    for _ in range(7):
        world.publish(1)
        world.run(10)
    assert (len(world.received), "partitions [1]" in world.unready) == (7, True)


def test_a_relay_with_no_partitions_answers_for_its_group(world):
    world.start().kafka.owner = "another relay"
    assert world.run(90).unready is None
    world.publish(2)
    assert "partitions [0]" in world.run(65).unready
    world.consumer.commit([TopicPartition(TOPIC, 0, 2)])
    assert world.run().unready is None


def test_a_partition_that_the_group_leaves_to_nobody_is_noticed_and_taken_up():
    world = World().start().run()
    # The consumer never hears of this one.
    world.kafka.topics[TOPIC].logs.append(SimpleNamespace(start=0, messages=[]))
    waiting = world.publish(2, partition=1)
    for _ in range(30):
        # As a relay would that has the partition, and is holding.
        world.progress.save({1: Progress(topic_id=world.kafka.topic_id(TOPIC), offset=0, end=2)})
        assert (world.run(RESAVE_SECONDS).unready, world.received) == (None, [])

    complaints = [world.run(0.1).unready for _ in range(1_200)]
    assert any("partitions [1]" in each for each in filter(None, complaints))
    assert (world.unready, world.received) == (None, waiting)


def test_a_relay_goes_on_saving_progress_only_while_events_wait(world):
    def saves_in_a_minute():
        before = world.run().kafka.spans(f"{TOPIC}.state")[0].end
        return world.run(60).kafka.spans(f"{TOPIC}.state")[0].end - before

    world.start().send_failure = NotNow("timeout")
    world.publish(1)
    assert saves_in_a_minute() >= 60 / (RESAVE_SECONDS + 2)
    world.send_failure = None
    world.run(60)
    assert saves_in_a_minute() == 0


def test_a_missing_acl_holds_until_a_record_arrives(world):
    world.start().consumer.silent = True
    world.publish(1)
    world.run().consumer.errors.append(KafkaError(KafkaError.TOPIC_AUTHORIZATION_FAILED))
    assert "Read on topic events" in world.run(30).unready
    world.consumer.silent = False
    assert world.run().unready is None


def test_being_fenced_ends_the_relay(world):
    cause = KafkaError(KafkaError.FENCED_INSTANCE_ID).str()
    world.start().consumer.errors.append(KafkaError(KafkaError._FATAL, f"Fatal error: {cause}"))
    with pytest.raises(SetupProblem, match="fenced"):
        world.service.run()


def test_after_any_other_fatal_error_a_relay_holds_and_joins_again(world):
    world.start().run().consumer.silent = True
    world.consumer.errors.append(KafkaError(KafkaError._FATAL, "The group id does not exist"))
    waiting = world.publish(2)
    assert "The group id does not exist" in world.run(1).unready
    assert (world.run(6).unready, world.received) == (None, waiting)


def test_a_hold_ends_with_its_work(world):
    world.send_failure = SetupProblem("401")
    world.publish(1)
    assert world.start().run().unready == "401"
    world.consumer.rebalance("on_lost")
    world.service.turn()
    world.kafka.owner = "another relay"
    assert world.run().unready is None


def test_a_broker_that_is_away_and_a_compacted_topic_are_said(world):
    world.start().run().kafka.problem_now = "no broker"
    assert world.run().unready == "no broker"
    world.kafka.problem_now = None
    assert world.run().unready is None
    world.kafka.topics[TOPIC].policy = "compact"
    assert "is compacted" in world.run(31).unready
    values = world.publish(1)
    assert world.run().received == values


def test_a_partition_without_a_leader_does_not_keep_a_relay_from_the_others(world):
    spans = world.kafka.spans
    world.kafka.partitions = lambda _: [0]
    world.kafka.spans = lambda topic: (
        _raise_any(topic == TOPIC and SetupProblem("no leader")) or spans(topic)
    )
    values = world.publish(1)
    assert (world.start().run().received, world.unready) == (values, "no leader")


def test_a_vetoed_relay_is_not_in_the_group(world):
    world.rules_failure = WrongDestination("another key")
    values = world.publish(1)
    assert (world.start().run().unready, world.kafka.owner) == ("another key", None)
    world.rules_failure = None
    assert world.run().received == values
    world.rules_failure = WrongDestination("another key")
    assert world.run().kafka.owner is None
    with pytest.raises(WrongDestination):
        world.drain()


def test_a_drain_gives_up_after_a_minute_without_progress(world, caplog):
    world.send_failure = SetupProblem("the key is wrong")
    world.publish(1)
    began = world.clock()
    assert not world.drain()
    assert 60 < world.clock() - began < 65
    assert caplog.records[-1].args == (60, "the key is wrong")
    assert not world.committed()


def test_a_loop_that_does_not_turn_is_unhealthy(world):
    world.start().run().clock.now += 61
    assert "has not turned" in why_unhealthy(world.service.snapshot, world.clock())
    assert "has not turned" in world.unready


@pytest.mark.parametrize("seed", range(20))
def test_under_random_faults_every_event_arrives_or_is_counted_as_lost(seed):
    chance, world = random.Random(seed), World(partitions=2).start()
    published, lost = [], 0
    for _ in range(25):
        published += world.publish(chance.randrange(30), chance.randrange(2))
        world.send_failure = chance.choice([None, None, NotNow("503")])
        fault = chance.choice(["kill", "revoke", "lose", "expire", "recreate", "retention", None])
        world.run(chance.uniform(0, 2))
        if fault == "recreate":
            # A loss can be counted only on a topic that a relay has begun to read.
            if all(lag.position is not None for lag in world.run(4).service.snapshot.lags.values()):
                world.recreate(partitions=2)
        elif fault == "retention":
            world.run(4).kafka.delete_before(TOPIC, {0: world.kafka.spans(TOPIC)[0].end})
        elif fault == "expire":
            world.kafka.expire_offsets(GROUP)
        elif fault == "kill":
            lost += world.run(0.2).counts.lost
            world.start()
        elif fault and world.kafka.owner:
            world.consumer.rebalance("on_revoke" if fault == "revoke" else "on_lost")
    world.send_failure = None
    lost += world.run(30).counts.lost
    kept = {each.value() for each in world.kafka.read(TOPIC, world.kafka.spans(TOPIC))}
    assert kept <= set(world.received)
    assert len(set(published) - set(world.received)) <= lost
    assert world.unready is None
