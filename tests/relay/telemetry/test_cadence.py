import random

import pytest

from convalesce_relay.telemetry.cadence import Cadence

HOUR, DAY = 3_600, 86_400
NOW = 1_800_000_000


def cadence_of(ages, *, clock_error=0, arriving_together=False):
    cadence = Cadence()
    ages = list(ages)
    random.Random(1).shuffle(ages)
    for age in ages:
        cadence.observe(NOW - age + clock_error, NOW if arriving_together else NOW - age)
    return cadence


def every(interval, count, *, last):
    return [last + number * interval for number in range(count)]


@pytest.mark.parametrize(
    "arrival",
    [{}, {"arriving_together": True}, {"clock_error": 3 * DAY}, {"clock_error": -31 * DAY}],
    ids=["prompt", "spooled", "clock ahead", "clock behind"],
)
@pytest.mark.parametrize(
    ("ages", "overdue"),
    [
        (every(HOUR, 24, last=2.1 * HOUR), True),
        (every(HOUR, 3, last=2.1 * HOUR), True),
        (every(HOUR, 24, last=1.9 * HOUR), False),
        (every(7 * DAY, 4, last=6.9 * DAY), False),
        (every(7 * DAY, 4, last=15 * DAY), True),
        (every(HOUR, 2, last=DAY), False),
    ],
)
def test_two_missed_runs_are_overdue(ages, overdue, arrival):
    assert cadence_of(ages, **arrival).is_overdue(NOW) is overdue


def test_the_results_of_one_long_run_do_not_set_the_interval():
    nights = [age for night in every(DAY, 5, last=20 * HOUR) for age in every(90, 20, last=night)]
    assert cadence_of(nights).usual_interval == pytest.approx(DAY, rel=0.05)
    assert not cadence_of(nights).is_overdue(NOW)
    assert cadence_of(every(1, 50, last=DAY)).usual_interval is None


@pytest.mark.parametrize(("nights", "interval"), [(1, None), (2, None), (3, DAY)])
def test_retries_are_not_a_schedule(nights, interval):
    ages = [age for night in every(DAY, nights, last=9 * HOUR) for age in every(300, 3, last=night)]
    assert cadence_of(ages).usual_interval == (interval and pytest.approx(interval, rel=0.05))
    assert not cadence_of(ages).is_overdue(NOW)
    assert cadence_of(every(300, 10, last=HOUR)).is_overdue(NOW)


def test_one_past_outage_does_not_excuse_the_next():
    ages = every(HOUR, 5, last=3 * HOUR) + every(HOUR, 5, last=3 * DAY)
    assert cadence_of(ages).is_overdue(NOW)


def test_a_weekend_is_part_of_a_weekday_schedule():
    weekdays = [(week * 7 + day) * DAY for week in range(4) for day in range(5)]
    assert not cadence_of(age + 2.9 * DAY for age in weekdays).is_overdue(NOW)
    assert cadence_of(age + 3.5 * DAY for age in weekdays).is_overdue(NOW)


def test_one_result_from_a_fast_clock_neither_hides_a_silence_nor_makes_one():
    for last, overdue in ((0.5 * HOUR, False), (3 * HOUR, True)):
        cadence = cadence_of(every(HOUR, 10, last=last))
        cadence.observe(NOW + 900 * DAY, NOW - 20 * HOUR)
        assert cadence.is_overdue(NOW) is overdue


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize(
    ("weekdays", "results", "gap", "quiet_hours", "overdue_hours"),
    [(7, 300, 61, 20, 48), (5, 108, 300, 64, 72), (7, 288, 300, 0.1, 0.2)],
    ids=["a long nightly run", "office hours", "round the clock"],
)
def test_a_busy_checkpoints_breaks_are_remembered(
    order, weekdays, results, gap, quiet_hours, overdue_hours
):
    days = [day for day in range(26) if day % 7 < weekdays]
    times = [1e9 + day * 86_400 + n * gap for day in days for n in range(results)]
    cadence = Cadence()
    for time in order(times):
        cadence.observe(time, time)
    assert not cadence.is_overdue(times[-1] + quiet_hours * 3_600)
    assert cadence.is_overdue(times[-1] + overdue_hours * 3_600)
