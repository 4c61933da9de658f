"""The shipper's decisions, on a clock that the test turns."""

import json
import math
import random
from collections import Counter
from functools import partial
from types import SimpleNamespace

import pytest

from convalesce_events.errors import SetupProblem, Unreadable
from convalesce_relay.delivery.interfaces import ATTEMPT_SECONDS, Item, Limits, Preparer
from convalesce_relay.delivery.retry import RetryLimits
from convalesce_relay.delivery.shipper import Shipper
from convalesce_relay.delivery.workers import Workers, attempt
from convalesce_relay.errors import NotNow, Pending, Refused, ServerError
from convalesce_relay.kafka.record import Record

LIMITS = Limits(batch_items=50, batch_bytes=5_000_000, requests_in_flight=16)


class Clock:
    def __init__(self):
        self.now = 1_000.0

    def __call__(self):
        return self.now


class InlineWorkers:
    """Makes each call when its outcome is collected, unless `delay` keeps it in flight."""

    def __init__(self, clock):
        self.delay = lambda _call: 0
        self._clock = clock
        self._started = []

    def start(self, call, done):
        self._started.append((self._clock() + self.delay(call), call, done))

    def collect(self, wait):
        self._clock.now += wait
        due = [each for each in self._started if each[0] <= self._clock()]
        self._started = [each for each in self._started if each[0] > self._clock()]
        for _, call, done in due:
            attempt(call, done)()


class Rig:
    """Each record's observation is its [partition, offset]. `judge` raises to fail a request."""

    def __init__(self, sizes, judge=lambda _: None, unreadable=(), rate=math.inf, **limits):
        self.clock = Clock()
        self.clock.now = 0
        self.judge = judge
        self.unreadable = unreadable
        self.item_bytes, self.pieces, self.prepare_seconds = 0, 1, 0
        self.requests, self.accepted, self.dead, self.settlements = [], [], [], []
        self.preparations = Counter()
        self.dead_letter_problem = self.attempt_problem = self.prepare_failure = None
        self.attempts, self.attempted_at = [], {}
        self.preparer = Preparer(1, lambda records: map(self.prepare, records[:2]))
        self.workers = InlineWorkers(self.clock)
        sender = SimpleNamespace(
            preparer=lambda: self.preparer, send=self.send, limits=LIMITS._replace(**limits)
        )
        self.outcomes = []
        callbacks = SimpleNamespace(
            store_attempt=self.store_attempt,
            reject=self.reject,
            on_settled=self.settlements.append,
            on_answer=lambda outcome, _: self.outcomes.append(outcome),
        )
        self.shipper = Shipper(sender, callbacks, self.workers, RetryLimits(), rate, self.clock)
        for partition, size in enumerate(sizes):
            self.shipper.open(partition, 0)
            records = [Record(partition, offset, 0, None, b"x") for offset in range(size)]
            self.shipper.add(partition, records, size)

    def prepare(self, record):
        self.clock.now += self.prepare_seconds
        if self.prepare_failure:
            raise self.prepare_failure
        self.preparations[record[:2]] += 1
        if record[:2] in self.unreadable:
            raise Unreadable("damaged")
        body = json.dumps(record[:2]).encode().ljust(self.item_bytes)
        return [
            Item(record, "", None, None, None, None, (), body, completes_record=not left)
            for left in reversed(range(self.pieces))
        ]

    def send(self, preparer, bodies):
        if preparer is not self.preparer:
            raise Pending
        places = [tuple(json.loads(body[:20])) for body in bodies]
        # Every test shows that no request goes without a recent attempt under its revision.
        for place in places:
            assert self.clock() - self.attempted_at[preparer.revision, place] < 2 * ATTEMPT_SECONDS
        self.requests.append((self.clock(), places))
        self.judge(places)
        self.accepted += places

    def store_attempt(self, attempt):
        if self.attempt_problem:
            raise SetupProblem(self.attempt_problem)
        self.attempts.append(attempt)
        for record in attempt.records:
            self.attempted_at[attempt.revision, record[:2]] = self.clock()

    def reject(self, rejections):
        if self.dead_letter_problem:
            raise SetupProblem(self.dead_letter_problem)
        self.dead += [record[:2] for record, _ in rejections]

    def run(self, seconds, tick=0.25):
        until = self.clock() + seconds
        while self.clock() < until:
            self.shipper.step()
            if not self.shipper.has_work:
                break
            self.workers.collect(0)
            self.assert_only_settled_offsets_are_committable()
            self.clock.now += tick
        return self

    def assert_only_settled_offsets_are_committable(self):
        whole = (place for place, count in Counter(self.accepted).items() if count >= self.pieces)
        settled = {*whole, *self.dead}
        for partition, position in enumerate(self.positions):
            assert all((partition, offset) in settled for offset in range(position))

    @property
    def positions(self):
        return [backlog.position for backlog in self.shipper.backlogs().values()]

    @property
    def hold(self):
        return next(iter(self.shipper.holds.problems), None)


def failing(error, when=lambda _: True):
    def judge(places):
        if when(places):
            raise error

    return judge


def test_a_refused_batch_is_halved_down_to_the_one_event():
    rig = Rig([120], failing(Refused("422"), lambda places: (0, 37) in places)).run(60)
    assert rig.dead == [(0, 37)]
    assert rig.accepted == [(0, offset) for offset in range(120) if offset != 37]
    assert len(rig.requests) < 25
    assert set(rig.preparations.values()) == {1}


def test_an_outage_of_hours_costs_nothing_and_is_not_hammered():
    rig = Rig([10], failing(NotNow("503"))).run(3 * 3600, tick=5)
    assert (rig.positions, rig.dead, rig.hold) == ([0], [], None)
    assert len(rig.requests) < 3 * 3600 / 7
    assert set(rig.preparations.values()) == {1}
    rig.judge = lambda _: None
    assert rig.run(16).positions == [10]


@pytest.mark.parametrize(("asked", "waited"), [(20, 20), (86_400, 60)])
def test_retry_after_holds_back_every_partition_up_to_a_cap(asked, waited):
    rig = Rig([1, 1], failing(NotNow("429", asked)), requests_in_flight=1).run(waited + 1)
    first, second = (moment for moment, _ in rig.requests)
    # A step may go to storing an attempt.
    assert waited <= second - first <= waited + 0.25


def test_a_hold_probes_with_one_request_and_ends_when_mended():
    rig = Rig([5] * 12, failing(SetupProblem("401"))).run(120)
    assert rig.hold == "401"
    assert len(rig.requests) < 12 + 25
    rig.judge = lambda _: None
    assert rig.run(16).positions == [5] * 12
    assert (rig.hold, rig.dead) == (None, [])


def test_after_100_refusals_in_a_row_one_event_a_minute_is_tried():
    rig = Rig([500], failing(Refused("400"))).run(10, tick=0.01)
    assert len(rig.dead) == 100
    assert "100 events in a row" in rig.hold
    assert len(rig.run(300).dead) == 105
    rig.judge = lambda _: None
    assert rig.run(120).positions == [500]
    assert (len(rig.dead), rig.hold) == (105, None)


def test_scattered_refusals_and_unreadable_records_never_hold():
    unreadable = {(0, offset) for offset in range(400, 700)}
    refuse_odd = failing(Refused("400"), lambda places: any(offset % 2 for _, offset in places))
    rig = Rig([700], refuse_odd, unreadable).run(50, tick=0.01)
    assert (len(rig.dead), len(rig.accepted)) == (500, 200)


def test_an_event_that_alone_draws_500s_is_dead_lettered_after_five_minutes():
    rig = Rig([60], failing(ServerError("500"), lambda places: (0, 20) in places)).run(299)
    assert (rig.dead, rig.positions) == ([], [20])
    assert (rig.run(100).dead, rig.positions) == ([(0, 20)], [60])


def test_500s_for_everything_dead_letter_nothing():
    rig = Rig([30, 30], failing(ServerError("500"))).run(3600, tick=1)
    rig.judge = lambda _: None
    assert (rig.run(60).dead, rig.positions) == ([], [30, 30])
    assert [offset for partition, offset in rig.accepted if not partition] == list(range(30))


def test_a_receiver_that_accepts_only_empty_requests_costs_few_dead_letters_in_a_day():
    rig = Rig([30] * 4, failing(ServerError("500"), bool)).run(86_400, tick=15)
    assert 0 < len(rig.dead) < 10


def test_the_last_event_and_its_neighbours_can_be_blamed_for_500s_too():
    rig = Rig([3], failing(ServerError("500"), lambda places: {(0, 1), (0, 2)} & {*places}))
    assert (rig.run(1_200, tick=1).accepted, rig.dead) == ([(0, 0)], [(0, 1), (0, 2)])


def test_an_event_that_is_being_retried_is_prepared_again_under_new_rules():
    rig = Rig([3], failing(NotNow("503"))).run(30)
    rig.preparer, rig.judge = Preparer(2, partial(map, rig.prepare)), lambda _: None
    assert (rig.run(16).positions, set(rig.preparations.values())) == ([3], {2})
    assert [settlement.revision for settlement in rig.settlements] == [2]


def test_a_step_prepares_only_for_a_moment():
    rig = Rig([50] * 12)
    rig.prepare_seconds = 0.04
    rig.shipper.step()
    assert rig.clock() < 0.2
    assert rig.run(100, tick=0).positions == [50] * 12


def test_a_pending_answer_is_no_hold_and_does_not_end_one():
    rig = Rig([1])
    for failure, hold in [(Pending(), None), (SetupProblem("down"), "down"), (Pending(), "down")]:
        rig.prepare_failure = failure
        assert rig.run(20).hold == hold
    rig.prepare_failure = None
    assert (rig.run(1).positions, rig.hold) == ([1], None)


def test_a_split_record_is_settled_by_its_last_piece():
    rig = Rig([2], batch_items=2)
    rig.pieces = 3
    assert rig.run(10).positions == [2]
    assert [len(each.delivered) for each in rig.settlements] == [0, 1, 1]


def test_a_refused_piece_makes_one_dead_letter_of_its_record():
    rig = Rig([2], failing(Refused("422"), lambda places: (0, 0) in places))
    rig.pieces = 3
    assert (rig.run(10).dead, rig.accepted) == ([(0, 0)], [(0, 1)] * 3)


def test_large_items_that_keep_failing_do_not_block_other_partitions():
    rig = Rig([1] * 12, failing(NotNow("timeout"), lambda places: places != [(11, 0)]))
    rig.item_bytes = 4_900_000
    rig.shipper.step()
    assert len(rig.preparations) == 3
    assert rig.run(30).accepted == [(11, 0)]


def test_a_hold_for_refusals_ends_when_no_work_is_left():
    rig = Rig([100], failing(Refused("400"))).run(30, tick=0.01)
    assert (len(rig.dead), rig.hold) == (100, None)


def test_an_offset_waits_for_its_dead_letter():
    rig = Rig([5], unreadable={(0, 2)})
    rig.dead_letter_problem = "no topic"
    assert (rig.run(60).positions, rig.hold) == ([2], "no topic")
    rig.dead_letter_problem = None
    assert (rig.run(20).positions, rig.hold, len(rig.accepted)) == ([5], None, 4)


def test_one_step_starts_a_request_for_each_partition_though_preparing_takes_time():
    rig = Rig([100] * 12)
    rig.prepare_seconds = 0.0001
    while not rig.requests:
        rig.shipper.step()
        rig.workers.collect(0)
    rig.shipper.step()
    assert rig.shipper.in_flight == 12


def test_a_rate_is_kept():
    rig = Rig([200, 200], rate=20).run(10, tick=0.01)
    assert 170 <= len(rig.accepted) <= 202


def test_requests_stay_under_the_size_limit():
    rig = Rig([30], batch_bytes=10_000)
    rig.item_bytes = 3_000
    assert {len(places) for _, places in rig.run(10).requests} == {3}


def test_more_partitions_than_slots_take_turns():
    rig = Rig([1000] * 6, requests_in_flight=2).run(9.75)
    assert all(450 <= position <= 550 for position in rig.positions)


@pytest.mark.parametrize("seed", range(5))
def test_under_random_failures_all_settle_in_order(seed):
    chance = random.Random(seed)
    places = [(partition, offset) for partition in range(3) for offset in range(150)]
    refused, unreadable = set(chance.sample(places, 8)), set(chance.sample(places, 8))

    def judge(sent):
        if chance.random() < 0.3:
            raise chance.choice([NotNow("503"), ServerError("500"), SetupProblem("401")])
        if refused.intersection(sent):
            raise Refused("422")

    rig = Rig([150] * 3, judge, unreadable).run(10_000)
    assert sorted(rig.dead) == sorted(refused | unreadable)
    assert sorted(rig.accepted, key=lambda place: place[0]) == [
        place for place in places if place not in rig.dead
    ]


def test_looking_for_finished_work_never_blocks():
    workers, results = Workers(), []
    for _ in range(20_000):
        workers.collect(0)
    workers.start(lambda: 7, lambda *outcome: results.append(outcome))
    workers.collect(60)
    assert results == [(7, None)]


def test_a_fault_of_our_own_in_a_worker_ends_the_loop():
    workers = Workers()
    workers.start(lambda: 1 / 0, print)
    with pytest.raises(ZeroDivisionError):
        workers.collect(60)


def test_a_batch_whose_rules_changed_before_it_left_is_prepared_again():
    rig = Rig([2])
    rig.shipper.step()
    rig.preparer = rig.preparer._replace(revision=2)
    rig.run(1)
    assert (rig.accepted, rig.preparations[0, 0]) == ([(0, 0), (0, 1)], 2)
    assert [each.revision for each in rig.settlements] == [2]
    assert rig.outcomes == ["accepted"]


def test_nothing_is_sent_until_an_attempt_is_stored_and_a_backlog_needs_few():
    rig = Rig([3_000])
    rig.attempt_problem = "no receipts today"
    rig.run(30)
    assert (rig.requests, rig.shipper.holds.problems) == ([], ("no receipts today",))
    rig.attempt_problem = None
    rig.run(120)
    assert (len(rig.accepted), len(rig.attempts), rig.shipper.holds.problems) == (3_000, 4, ())


def test_an_attempt_that_runs_out_does_not_cut_a_request_short():
    rig = Rig([130])
    while len(rig.accepted) < 100:
        rig.run(0.25)
    rig.shipper.add(0, [Record(0, offset, 0, None, b"x") for offset in range(130, 200)], 200)
    assert [len(places) for _, places in rig.run(10).requests] == [50] * 4


def test_a_steady_trickle_is_sent_though_each_attempt_misses_the_newest_record():
    rig = Rig([0])
    for offset in range(10):
        rig.shipper.add(0, [Record(0, offset, 0, None, b"x")], offset + 1)
        rig.run(0.25)
    assert len(rig.accepted) >= 8


def test_in_an_outage_attempts_name_only_what_was_tried():
    rig = Rig([3_000], failing(NotNow("503"))).run(600)
    assert {place for _, place in rig.attempted_at} == {(0, offset) for offset in range(50)}
