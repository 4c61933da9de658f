from datetime import datetime, timedelta, timezone

import pytest

from convalesce_events.errors import SettingsError
from convalesce_relay.selection import Filters, parse_time
from tests.support.events import make_event

NOW = datetime(2027, 1, 2, 12, tzinfo=timezone.utc)


@pytest.mark.parametrize(
    ("text", "hours_ago"),
    [
        ("2h", 2),
        ("90m", 1.5),
        ("1H30M", 1.5),
        ("1d 12h", 36),
        ("2027-01-02", 12),
        ("2027-01-02T10:00:00Z", 2),
        ("2027-01-02 10:00", 2),
        ("2027-01-02T10:00:00+02:00", 4),
    ],
)
def test_times_and_ages(text, hours_ago):
    assert parse_time(text, NOW, "--since") == NOW - timedelta(hours=hours_ago)


@pytest.mark.parametrize("text", ["", "2", "2027", "yesterday", "01/02/2027", "9999999999d"])
def test_what_is_not_clearly_a_time_is_refused(text):
    with pytest.raises(SettingsError, match="--since"):
        parse_time(text, NOW, "--since")


@pytest.mark.parametrize("text", ["1M", "3 M", "1.5M", "1M2d"])
def test_an_age_that_may_be_months_is_refused(text):
    with pytest.raises(SettingsError, match="months or minutes"):
        parse_time(text, NOW, "--since")


@pytest.mark.parametrize(
    ("filters", "matches"),
    [
        (Filters(), True),
        (Filters(checkpoint="NIGHT*", host="worker-?"), True),
        (Filters(checkpoint="night"), False),
        (Filters(host="other"), False),
        (Filters(suite="a", asset="orders"), True),
        (Filters(suite="a", asset="users"), False),
        (Filters(datasource="lake"), False),
        (Filters(failed_only=True), True),
        (Filters(suite="a", failed_only=True), False),
        (Filters(suite="b", failed_only=True), True),
        (Filters(labels=("dag_id=ORDERS_*", "Team = risk")), True),
        (Filters(labels=("dag_id=orders_*", "team=sales")), False),
        (Filters(labels=("run_id=*a=b",)), True),
        (Filters(labels=("env=*",)), False),
    ],
)
def test_filters_must_hold_for_one_validation(filters, matches):
    validations = [
        {"suite": "a", "datasource": "warehouse", "asset": "orders", "success": True},
        {"suite": "b", "datasource": None, "asset": "users", "success": False},
    ]
    labels = {"dag_id": "orders_daily", "team": "risk", "run_id": "manual a=b"}
    assert filters.match(make_event(validations=validations, labels=labels)) is matches


@pytest.mark.parametrize("label", ["", "team", "=risk", " =risk"])
def test_a_label_filter_needs_a_key_and_a_glob(label):
    with pytest.raises(SettingsError, match="KEY=GLOB"):
        Filters(labels=(label,))
