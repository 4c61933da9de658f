"""The relay's loop, on the simulation's broker and clock."""

import math

import pytest
from confluent_kafka import KafkaError

from convalesce_events.errors import SetupProblem
from devtools.simulation.broker import Commit, Log
from devtools.simulation.clients import Consumer, Message
from devtools.simulation.network import Trap
from devtools.simulation.product import Product
from devtools.simulation.world import DEAD_LETTERS, EVENTS, RECEIPTS, STATE, World, output

# These relays run in the test's own process, where `run` refuses an older client.
pytestmark = pytest.mark.needs_client("2.10")


class Scene(World):
    """A world with its topics, and short ways to ask about the last relay that was started."""

    def set_up(self, partitions=1):
        self.run("topics", "create", "--partitions", str(partitions))
        return self

    def add(self, count, partition=0):
        return [self.publish(partition)[0].id for _ in range(count)]

    def relay_for(self, seconds=4, **variables):
        self.relay = self.start_relay(**variables)
        self.wait(seconds)
        return self.relay

    def drain(self, **variables):
        self.relay = self.run("run", "--drain", **variables)
        return self.relay.exit_code

    def restart(self, seconds=25):
        self.kill(self.relay)
        self.relay_for(seconds)

    def recreate(self, partitions=1):
        config = self.broker.topics[EVENTS].config
        self.broker.delete_topic(EVENTS)
        self.broker.create_topic(EVENTS, partitions, config)

    def lose_tail(self, end):
        self.broker.lose_tail((EVENTS, 0), end)
        self.wait(1)

    def fail_receiver(self, failure):
        self.receiver.failure = failure

    def consumer(self, in_group):
        readers = [each for each in self.broker.readers if each.link.process is self.relay]
        reading_events = [each for each in readers if (EVENTS, 0) in each._cursors]
        return next(each for each in reversed(reading_events) if bool(each.topic) == in_group)

    def complain(self, error, in_group):
        consumer = self.consumer(in_group)
        consumer._messages.append(Message((EVENTS, 0), error=error))

    @property
    def group(self):
        return self.broker.group(self.variables["group"])

    def committed(self, partition=0):
        commit = self.group.offsets.get((EVENTS, partition))
        return commit and commit.offset

    @property
    def received(self):
        """Every event that was accepted, in order and with repeats."""
        accepted = self.receiver.accepted
        requests = self.receiver.requests
        return [e for each in requests for e in each.events if each in accepted.get(e, ())]

    @property
    def unready(self):
        return self.why_unready(self.relay)

    @property
    def lost(self):
        return self._counted("events_lost_to_retention")

    @property
    def recreations(self):
        return self._counted("topic_recreations")

    def _counted(self, name):
        return self.relay.service.metrics.registry.get_sample_value(f"convalesce_{name}_total")


@pytest.fixture(scope="module")
def product():
    return Product()


@pytest.fixture
def bare(product, tmp_path):
    scene = Scene(product, tmp_path, timer_slack=0.05)
    yield scene
    scene.scheduler.close()
    assert not scene.scheduler.crashes


@pytest.fixture
def world(bare):
    return bare.set_up()


@pytest.fixture(params=["with topic ids", "without"])
def any_brokers(request, bare):
    bare.broker._has_topic_ids = request.param != "without"
    return bare.set_up()


def silence_fetches(monkeypatch, when=lambda consumer: True):
    """Has the relay's reading consumer give nothing, while all its other calls work."""
    fetch = Consumer._fetch_partition

    def silenced(self, place, *rest):
        is_fetcher = place[0] == EVENTS and self.config["group.id"] == "relays"
        if not (is_fetcher and when(self)):
            fetch(self, place, *rest)

    monkeypatch.setattr(Consumer, "_fetch_partition", silenced)


def test_it_delivers_in_order_commits_and_is_ready(world):
    ids = world.add(60)
    world.publish(0, damaged=True)
    ids += world.add(60)
    world.relay_for()
    assert (world.received, len(world.broker.records(DEAD_LETTERS))) == (ids, 1)
    assert (world.committed(), world.unready) == (121, None)


def refuse_receipts(world):
    """Kafka refuses a record without a key on a compacted topic."""
    world.broker.topics[RECEIPTS].config["cleanup.policy"] = "compact"


def test_nothing_is_sent_before_its_attempt_is_stored(world):
    world.relay_for()
    refuse_receipts(world)
    ids = world.add(1)
    world.wait(8)
    assert (world.received, bool(world.unready)) == ([], True)
    world.broker.topics[RECEIPTS].config["cleanup.policy"] = "delete"
    world.wait(8)
    assert (world.received, world.unready) == (ids, None)


def test_nothing_is_committed_before_its_receipt_and_sending_stops(world):
    first = world.add(1)
    world.relay_for()
    world.broker.link(world.relay).trap = Trap("post", 0, lambda *_: refuse_receipts(world))
    second = world.add(1)
    world.wait(4)
    third = world.add(1)
    world.wait(4)
    assert (world.received, world.committed()) == (first + second, 1)
    assert world.unready
    world.broker.topics[RECEIPTS].config["cleanup.policy"] = "delete"
    world.wait(4)
    assert (world.received, world.committed(), world.unready) == (first + second + third, 3, None)


def test_a_handover_waits_for_the_request_in_flight_and_repeats_nothing(bare):
    world = bare.set_up(partitions=2)
    first = world.relay_for()
    world.fail_receiver("slow")
    ids = world.add(120) + world.add(120, partition=1)
    world.relay_for(3)
    world.stop(first)
    world.wait(90)
    assert sorted(world.received) == ids


def test_a_handover_has_one_deadline(world):
    relay = world.relay_for(timeout="120")
    world.fail_receiver("no answer")
    world.add(1)
    world.wait(2)
    world.stop(relay)
    began = world.now
    world.wait_for(lambda: not relay.alive, 60)
    assert 10 <= world.now - began < 14


def test_a_partition_that_fills_the_queues_does_not_keep_the_others_waiting(bare, monkeypatch):
    world = bare.set_up(partitions=2)
    monkeypatch.setattr(world.product.module("service.fetcher"), "_QUEUE_BYTES", 40_000)
    world.relay_for()
    stuck = world.add(300)
    answer = world.receiver.answer
    world.receiver.answer = lambda body, *rest: (
        503 if stuck[0][0].encode() in body else answer(body, *rest)
    )
    world.wait(5)
    other = world.add(100, partition=1)
    world.wait(10)
    assert world.received == other
    assert world.relay.service._shipper.backlogs()[0].bytes < 60_000
    world.wait(60)
    assert "partitions [0]" in world.unready
    world.receiver.answer = answer
    world.wait(20)
    assert (world.received, world.unready) == (other + stuck, None)


@pytest.mark.parametrize("new_events", [3, 10, 25])
@pytest.mark.parametrize("relay", ["running", "frozen", "killed", "held"])
def test_a_recreated_topic_is_read_from_its_start(any_brokers, relay, new_events):
    world = any_brokers
    old = world.add(10)
    world.relay_for()
    if relay == "held":
        world.fail_receiver(401)
        old += world.add(2)
        world.wait(4)
    if relay == "frozen":
        world.freeze(world.relay, 5)
    world.recreate()
    new = world.add(new_events)
    if relay == "killed":
        world.restart(0)
    world.wait(2)
    world.fail_receiver(None)
    world.wait(40)
    assert set(world.received) == {*old, *new}
    assert world.received[-new_events:] == new
    assert (world.committed(), world.lost, world.unready) == (new_events, 0, None)
    assert world.recreations == world.broker._has_topic_ids


@pytest.mark.parametrize("refill", [5, 20, 45])
@pytest.mark.parametrize("relay", ["running", "frozen", "killed"])
def test_after_a_lost_tail_all_that_refills_it_is_sent_and_little_else(any_brokers, relay, refill):
    world = any_brokers
    world.relay_for(batch_size="5")
    old = world.add(300)
    world.wait(10)
    if relay == "frozen":
        world.freeze(world.relay, 5)
    elif relay == "killed":
        world.kill(world.relay)
    world.lose_tail(280)
    new = world.add(refill)
    if relay == "killed":
        world.relay_for()
    world.wait(30)
    again = world.received[300:]
    assert again[-refill:] == new
    assert not set(again) & set(old[:200])
    assert (world.committed(), world.lost, world.unready) == (280 + refill, 0, None)


def test_a_tail_that_is_lost_before_its_position_is_saved_is_noticed(world):
    world.add(5)
    world.relay_for(5)
    world.add(5)
    world.wait(0.05)
    world.freeze(world.relay, 4)
    world.lose_tail(7)
    new = world.add(10)
    world.wait(20)
    assert set(new) <= set(world.received)


@pytest.mark.parametrize(("kept", "lost"), [(8, 7), (3, 10)])
def test_waiting_events_that_go_with_a_tail_are_counted_once(world, kept, lost):
    world.add(5)
    world.relay_for()
    world.fail_receiver(503)
    world.add(10)
    world.wait(4)
    world.kill(world.relay)
    world.lose_tail(kept)
    world.fail_receiver(None)
    world.relay_for(25)
    assert world.lost == lost
    world.restart()
    assert world.lost == 0


def test_a_backlog_is_not_read_twice(world, monkeypatch):
    reader = world.product.module("kafka.reader").Reader
    batches, read_again = reader.batches, []

    def counted(self, topic, spans):
        if topic == EVENTS:
            read_again.extend(end - start for start, end in spans.values())
        return batches(self, topic, spans)

    monkeypatch.setattr(reader, "batches", counted)
    ids = world.add(300)
    world.broker.fetch_size, world.latency = 3, 0.1
    assert (world.drain(), world.received) == (0, ids)
    assert 0 < sum(read_again) < 100


def test_an_offset_committed_for_the_deleted_topic_is_not_believed(world):
    world.add(10)
    world.drain()
    stale = dict(world.group.offsets)
    world.recreate()
    world.group.offsets = stale
    new = world.add(10)
    assert (world.drain(), world.received[10:]) == (0, new)


def test_what_went_with_a_topic_is_counted_once_even_in_partitions_that_are_gone(bare):
    world = bare.set_up(partitions=3)
    for partition in range(3):
        world.add(2, partition)
    world.relay_for()
    world.fail_receiver(503)
    for partition in range(3):
        world.add(5, partition)
    world.wait(4)
    world.kill(world.relay)
    world.recreate(partitions=2)
    world.fail_receiver(None)
    world.relay_for(25)
    assert (world.lost, world.recreations) == (15, 1)
    world.restart()
    assert world.lost == 0


@pytest.mark.parametrize(("removed_up_to", "lost"), [(0, 0), (3, 0), (8, 5), (10, 7)])
@pytest.mark.parametrize("meanwhile", ["nothing", "offsets expire", "new group", "state is lost"])
def test_it_goes_on_from_where_it_was_and_counts_the_loss(
    any_brokers, meanwhile, removed_up_to, lost
):
    world = any_brokers
    ids = world.add(3)
    world.drain()
    ids += world.add(7)[lost:]
    if meanwhile == "offsets expire":
        world.group.offsets.clear()
    elif meanwhile == "new group":
        world.variables["group"] = "another"
    elif meanwhile == "state is lost":
        world.broker.append((STATE, 0), b"position/0", None)
    world.broker.delete_before((EVENTS, 0), removed_up_to)
    assert world.drain() == 0
    assert (world.received, world.lost, world.committed()) == (ids, lost, 10)


def test_a_running_relay_counts_what_retention_removes_ahead_of_it(world):
    ids = world.add(3)
    world.relay_for()
    world.freeze(world.relay, 3)
    ids += world.add(7)[5:]
    world.broker.delete_before((EVENTS, 0), 8)
    world.wait(10)
    assert (world.received, world.lost, world.committed()) == (ids, 5, 10)


def test_a_topic_that_is_recreated_after_all_of_it_expired_is_read_whole(any_brokers):
    world = any_brokers
    world.add(5)
    world.broker.delete_before((EVENTS, 0), 5)
    world.relay_for()
    world.freeze(world.relay, 3)
    world.recreate()
    new = world.add(9)
    world.wait(20)
    assert (set(world.received), world.lost) == (set(new), 0)


def test_a_first_relay_has_lost_nothing(world):
    ids = world.add(5)
    world.broker.delete_before((EVENTS, 0), 3)
    assert (world.drain(), world.received, world.lost) == (0, ids[3:], 0)


@pytest.mark.parametrize("keeps_metadata", [False, True])
def test_offsets_that_an_operator_sets_are_obeyed_once(world, keeps_metadata):
    ids = world.add(5)
    world.drain()
    metadata = world.group.offsets[EVENTS, 0].metadata if keeps_metadata else None
    world.group.offsets[EVENTS, 0] = Commit(2, metadata)
    world.drain()
    world.drain()
    assert world.received == ids + ids[2:]


@pytest.mark.parametrize("steps", range(0, 24, 2))
def test_an_operators_offset_is_not_used_in_a_topic_that_was_recreated_meanwhile(world, steps):
    world.add(5)
    world.group.offsets[EVENTS, 0] = Commit(4)
    new = []

    def recreate(_):
        world.recreate()
        new.extend(world.add(6))

    link = world.broker.link(world.start_relay())
    later = Trap("", steps, recreate)
    link.trap = Trap("join", 0, lambda _: setattr(link, "trap", later))
    world.wait(30)
    assert len(new) == 6
    assert set(new) <= set(world.received)


def test_status_under_another_groups_name_finds_nothing_waiting(world):
    world.add(5)
    world.drain()
    assert output(world.run("status", "--json", group="another"))[0]["lag"] == 0


def test_a_consumer_that_stops_giving_records_is_replaced(world, monkeypatch):
    world.relay_for()
    stuck = world.consumer(in_group=False)
    silence_fetches(monkeypatch, lambda consumer: consumer is stuck)
    ids = world.add(3)
    world.wait(35)
    assert (world.received, world.unready, world.lost) == (ids, None, 0)
    assert "no longer has" not in world.history()


@pytest.mark.parametrize("fault", ["answered 503", "convalesce-relay check"])
def test_a_minute_without_progress_is_reported_whatever_its_cause(world, monkeypatch, fault):
    world.relay_for(90)
    assert world.unready is None
    if fault == "answered 503":
        world.fail_receiver(503)
    else:
        silence_fetches(monkeypatch)
    world.add(1)
    world.wait(55)
    assert world.unready is None
    world.wait(20)
    for _ in range(75):
        world.wait(1)
        assert fault in world.unready
    assert "stalled: no progress" in world.history()
    assert world.why_unhealthy(world.relay) is None


@pytest.mark.parametrize("failure", [503, 401])
def test_a_relay_that_drains_after_an_outage_advises_nothing(bare, failure):
    world = bare.set_up(partitions=6)
    world.relay_for()
    world.fail_receiver(failure)
    ids = [each for partition in range(6) for each in world.add(3, partition)]
    world.wait(100)
    world.fail_receiver(None)
    world.wait_for(lambda: world.received, 20)
    said = len(world.history())
    world.wait(30)
    assert (sorted(world.received), world.unready) == (ids, None)
    assert "stalled:" not in world.history()[said:]
    assert "restart this relay" not in world.history()


def test_a_relay_with_no_partitions_answers_for_its_group(world):
    world.relay_for()
    world.relay_for(90)
    assert world.unready is None
    world.fail_receiver(503)
    world.add(2)
    world.wait(85)
    assert "partitions [0]" in world.unready
    world.fail_receiver(None)
    world.wait(30)
    assert world.unready is None


def test_a_relay_does_not_answer_for_a_partition_that_another_one_holds(bare):
    world = bare.set_up(partitions=2)
    relays = [world.relay_for(), world.relay_for()]
    world.fail_receiver(503)
    world.add(1)
    world.wait(120)
    assert sorted(bool(world.why_unready(each)) for each in relays) == [False, True]


def test_a_partition_that_the_group_leaves_to_nobody_is_noticed_and_taken_up(world):
    world.relay_for()
    # The consumer never hears of this one.
    world.consumer(in_group=True).told_to_take = lambda places: None
    world.broker.topics[EVENTS].logs.append(Log())
    waiting = world.add(2, partition=1)
    world.wait(130)
    assert "partitions [1]" in world.history()
    assert (world.unready, world.received) == (None, waiting)


def test_a_relay_goes_on_saving_its_position_only_while_events_wait(world):
    def saves_in_a_minute():
        world.wait(20)
        before = len(world.broker.records(STATE))
        world.wait(60)
        return sum(each.key == b"position/0" for each in world.broker.records(STATE)[before:])

    world.relay_for()
    world.fail_receiver(503)
    world.add(1)
    assert 8 <= saves_in_a_minute() <= 12
    world.fail_receiver(None)
    assert saves_in_a_minute() == 0


def test_a_missing_acl_holds_until_a_record_arrives(world, monkeypatch):
    world.relay_for()
    with monkeypatch.context() as patch:
        silence_fetches(patch)
        world.add(1)
        world.complain(KafkaError(KafkaError.TOPIC_AUTHORIZATION_FAILED), in_group=False)
        world.wait(12)
        assert "Read on topic events" in world.unready
    world.add(1)
    world.wait(2)
    assert world.unready is None


def test_a_login_that_fails_for_a_new_consumer_is_a_hold(world, monkeypatch):
    cluster = world.product.module("kafka.cluster").Cluster
    client = cluster.client

    def refused(self, kind, role, defaults, required):
        if defaults.get("fetch.wait.max.ms") == 1_000:
            raise SetupProblem("no token")
        return client(self, kind, role, defaults, required)

    ids = world.add(1)
    with monkeypatch.context() as patch:
        patch.setattr(cluster, "client", refused)
        world.relay_for()
        assert (world.unready, world.received) == ("no token", [])
    world.wait(5)
    assert (world.unready, world.received) == (None, ids)


def test_being_fenced_ends_the_relay(world):
    relay = world.relay_for()
    cause = KafkaError(KafkaError.FENCED_INSTANCE_ID).str()
    world.complain(KafkaError(KafkaError._FATAL, f"Fatal error: {cause}"), in_group=True)
    world.wait(5)
    assert (relay.exit_code, "fenced" in relay.stderr.getvalue()) == (1, True)


def test_after_any_other_fatal_error_a_relay_holds_and_joins_again(world):
    world.relay_for()
    expelled = world.consumer(in_group=True)
    world.complain(KafkaError(KafkaError._FATAL, "The group id does not exist"), in_group=True)
    world.wait(1)
    assert "The group id does not exist" in world.unready
    world.wait(6)
    ids = world.add(2)
    world.wait(2)
    assert (world.unready, world.received) == (None, ids)
    assert expelled not in world.group.members


def test_a_broker_that_is_away_and_a_compacted_topic_are_said(world):
    world.relay_for()
    world.broker.link(world.relay).down_until = world.now + 30
    world.wait(25)
    assert "Kafka" in world.unready
    world.wait(25)
    assert world.unready is None
    world.broker.topics[EVENTS].config["cleanup.policy"] = "compact"
    world.wait(31)
    assert "is compacted" in world.unready
    ids = world.add(1)
    world.wait(2)
    assert world.received == ids


def test_a_partition_without_a_leader_does_not_keep_a_relay_from_the_others(bare, monkeypatch):
    world = bare.set_up(partitions=2)
    cluster = world.product.module("kafka.cluster").Cluster
    partitions = cluster._partitions

    def without_leader(self, topic, seconds):
        found = partitions(self, topic, seconds)
        if topic == EVENTS:
            found[1].leader = -1
        return found

    ids, later = world.add(1), world.add(1, partition=1)
    with monkeypatch.context() as patch:
        patch.setattr(cluster, "_partitions", without_leader)
        world.relay_for()
        assert (world.received, world.committed()) == (ids, 1)
        assert "partitions [1] have no leader" in world.unready
    world.wait(4)
    assert (world.received, world.unready) == (ids + later, None)


def test_another_teams_relay_is_not_in_the_group(world):
    world.add(1)
    world.drain()
    world.add(1)
    world.relay_for(ingest_key="their-key")
    assert ("adopt" in world.unready, world.group.members) == (True, {})
    assert (world.drain(ingest_key="their-key"), len(world.received)) == (1, 1)


def test_a_drain_gives_up_after_a_minute_without_progress(world):
    world.drain()
    world.fail_receiver(401)
    world.add(1)
    began = world.now
    assert world.drain() == 1
    assert 60 < world.now - began < 65
    assert not world.committed()


def test_a_loop_that_does_not_turn_is_unhealthy(world):
    world.freeze(world.relay_for(), math.inf)
    world.wait(61)
    assert "has not turned" in world.why_unhealthy(world.relay)
    assert "has not turned" in world.unready


@pytest.mark.parametrize("round_trip", [0.55, 2])
def test_a_relay_far_from_kafka_delivers_and_stays_ready(world, round_trip):
    world.latency = round_trip / 1.5
    ids = world.add(3)
    world.relay_for(90)
    for _ in range(60):
        ids += world.add(1)
        world.wait(1)
        assert world.unready is None
    world.wait(30)
    assert (world.received, world.committed()) == (ids, 63)


def test_a_drain_far_from_kafka_saves_its_position(world):
    world.latency = 2 / 1.5
    ids = world.add(3)
    assert (world.drain(), world.drain(), world.received) == (0, 0, ids)
