from datetime import datetime, timezone

from convalesce_relay.delivery.interfaces import Item, Settlement
from convalesce_relay.kafka.record import Record
from convalesce_relay.telemetry.cadence import CheckpointSchedules

HOUR = 3_600


def observe(checkpoints, name, *hours):
    items = [
        Item(
            Record(0, 0, hour * HOUR * 1000, None, None),
            *("", datetime.fromtimestamp(hour * HOUR, timezone.utc), name, None, None),
            *((), b"", True),
        )
        for hour in hours
    ]
    checkpoints.observe(Settlement(0, 0, 0, items, ()))
    return checkpoints


def test_a_checkpoint_is_overdue_until_it_reports_or_is_retired():
    checkpoints = observe(CheckpointSchedules(), "hourly", 1, 2, 3, 4)
    assert checkpoints.overdue(5.5 * HOUR, [0], [0]) == {}
    assert checkpoints.overdue(6.5 * HOUR, [0], [0]) == {"hourly": 4 * HOUR}
    assert observe(checkpoints, "hourly", 7).overdue(7 * HOUR, [0], [0]) == {}
    assert checkpoints.overdue(200 * HOUR, [0], [0]) == {}


def test_none_is_overdue_in_a_partition_that_lags_or_that_has_been_away():
    checkpoints = observe(CheckpointSchedules(), "hourly", 1, 2, 3, 4)
    assert checkpoints.overdue(7 * HOUR, [], [0]) == {}
    assert checkpoints.overdue(8 * HOUR, [0], [0]) != {}
    assert checkpoints.overdue(9 * HOUR, [], []) == checkpoints.overdue(10 * HOUR, [0], [0]) == {}


def test_names_that_are_used_once_do_not_push_out_a_schedule():
    checkpoints = observe(CheckpointSchedules(), "hourly", 1, 2, 3, 4)
    for second in range(3):
        for number in range(3_000):
            observe(checkpoints, f"once {second} {number}", 5)
        assert list(checkpoints.overdue(7 * HOUR + second, [0], [0])) == ["hourly"]
