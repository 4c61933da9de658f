import time

from convalesce_relay.kafka.record import Record
from convalesce_relay.operations.fleet import survey
from tests.support.events import make_event
from tests.support.operating import hours_ago, objects


def runs(ages, **fields):
    return [make_event(emitted_at=hours_ago(age), **fields) for age in ages]


def overdue_hosts(events):
    arrivals = [
        Record(0, 0, int(each["emitted_at"].timestamp() * 1000), None, None) for each in events
    ]
    reporters = survey(zip(arrivals, events), True, time.time())
    return [each.source.host for each in reporters if each.overdue]


def test_an_hourly_checkpoint_that_missed_two_runs_is_overdue_and_a_weekly_one_is_not(pipeline):
    hourly = runs([2.2 + n for n in range(10)], checkpoint="hourly", outbox_depth=0)
    hourly[0].update(outbox_depth=7, gx_version="1.9.0", labels={"team": "risk"}, success=True)
    weekly = runs([24 * (6 + 7 * n) for n in range(4)], checkpoint="weekly")
    pipeline.publish([*weekly, *hourly, hourly[3]])

    first, second = objects(pipeline, "fleet", "--by", "checkpoint", code=3)
    assert first == {
        "checkpoint": "hourly",
        "name": "hourly",
        "results": 10,
        "failed": 9,
        "last_seen": hourly[0]["emitted_at"].isoformat(),
        "usual_interval_seconds": 3_600,
        "overdue": True,
        "gx_versions": ["1.25.0", "1.9.0"],
        "client_versions": ["0.1.0"],
        "outbox_depth": 7,
        "labels": {"team": "risk"},
    }
    assert (second["name"], second["overdue"]) == ("weekly", False)
    assert pipeline.run("fleet", "--checkpoint", "weekly").returncode == 0
    assert objects(pipeline, "fleet", "--since", "1h") == []


def test_a_live_job_without_a_checkpoint_does_not_hide_a_dead_one(pipeline):
    def direct(ages, asset, **fields):
        names = {"datasource": "shop", "asset": asset, "suite": "daily", "success": True}
        return runs(ages, checkpoint=None, validations=[names], **fields)

    retried = [direct([30 - n], "refunds", labels={"try_number": str(n + 1)})[0] for n in range(5)]
    pipeline.publish([*direct(range(6), "orders"), *direct([9, 8, 7], "users"), *retried])
    rows = objects(pipeline, "fleet", code=3)
    assert [(row["name"], row["checkpoint"], row["asset"], row["overdue"]) for row in rows] == [
        ("shop/users/daily", None, "users", True),
        ("shop/orders/daily", None, "orders", False),
        ("shop/refunds/daily", None, "refunds", False),
    ]


def test_the_table_stays_short_among_thousands_of_pods_and_keeps_what_matters(pipeline):
    pods = [make_event(host=f"pod-{n}", emitted_at=hours_ago(n / 60)) for n in range(5_000)]
    pods[4_000]["outbox_depth"] = 3
    pipeline.publish([*pods, *runs([5, 6, 7], host="quiet-vm", checkpoint="other")])
    done = pipeline.run("fleet", "--by", "host")
    lines = done.stdout.splitlines()
    assert (done.returncode, len(lines) < 40) == (3, True)
    assert [line.split()[0] for line in lines[1:3]] == ["quiet-vm", "pod-4000"]
    assert lines[-1] == "5,001 hosts: 1 overdue, 1 with a backlog."


def test_a_pod_that_was_replaced_is_not_overdue_but_one_of_a_standing_pair_is():
    assert overdue_hosts(runs([9, 8, 7], host="old") + runs([1, 0], host="new")) == []
    assert overdue_hosts(runs([9, 8, 7], host="a") + runs(range(10), host="b")) == ["a"]


def test_the_machine_that_imported_a_history_is_not_overdue():
    assert overdue_hosts(runs([9, 8, 7], host="laptop", labels={"imported": "true"})) == []
