"""`audit` and `tail --as-sent`, against what a receiver really got."""

import json
import re
import signal
import threading
from collections import Counter
from datetime import datetime, timezone
from random import Random

import pytest

from convalesce_events.sealing import Sealer, generate_keys
from convalesce_relay import wiring
from convalesce_relay.demo.receiver import Answer
from convalesce_relay.kafka.reader import show_nothing
from convalesce_relay.operations import audit
from convalesce_relay.operations.audit import Audit
from convalesce_relay.selection import Filters, Selection
from convalesce_relay.state.layer import Layer
from convalesce_relay.state.stored import StoredState
from tests.support.events import ids_of
from tests.support.incidents import chunks, result
from tests.support.operating import commit, hours_ago, objects, produce, recreate, refuse
from tests.support.releases import SECOND_RELEASE, EarlierRelease
from tests.support.state import apply, connect, rule, stored
from tests.support.waiting import wait_for

COLUMNS = ("name", "city", "note")


def values(asset, column, count):
    return [f"{asset} {column} value {number}" for number in range(count)]


def received(pipeline):
    """How many values of each asset and column the receiver got in each form."""
    found = Counter()
    for observation in pipeline.receiver.observations:
        suite = observation["payload"]["kwargs"]["validation_result_suite"]
        asset = suite["meta"]["active_batch_definition"]["data_asset_name"]
        for each in suite["results"]:
            column = each["expectation_config"]["kwargs"]["column"]
            listed = each["result"]["partial_unexpected_list"]
            if isinstance(listed, dict):
                found[asset, column, "count"] += listed["count"]
                continue
            for value in listed:
                is_print = re.search("[0-9a-f]{12}", str(value))
                form = "send" if "value" in str(value) else "fingerprint" if is_print else "shape"
                found[asset, column, form] += 1
    return found


def counted(lines, kind="column", field="values"):
    rows = (each for each in lines if each["type"] == kind)
    return +Counter({(row["asset"], row["column"], row["form"]): row[field] for row in rows})


def causes(lines):
    return {each["cause"]: each["count"] for each in lines if each["type"] == "unknown"}


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3))])
def test_it_agrees_with_the_receiver_over_a_seeded_history(bare_pipeline, seed, monkeypatch):
    pipeline, chance = bare_pipeline.create_topics(2), Random(seed)
    public, private = generate_keys()
    keys = {"SEAL_PRIVATE_KEYS": private}

    def some_result():
        asset = chance.choice(("customers", "orders"))
        fields = {"asset": asset, "sealer": chance.choice((None, Sealer(public)))}
        parts = [
            {column: values(asset, column, chance.randint(1, 5))}
            for column in chance.sample(COLUMNS, chance.randint(1, 3))
        ]
        if len(parts) > 1 and chance.random() < 0.5:
            return chunks(*parts, **fields)
        return [result({k: v for part in parts for k, v in part.items()}, **fields)]

    for replay in (["--as-new"], [], None):
        events = [event for _ in range(8) for event in some_result()]
        pipeline.publish([*events, chance.choice(events)], partition=None)
        refuse(pipeline, chance.sample(events, 2))
        pipeline.drain(**keys)
        if replay is not None:
            forms = chance.sample(("count", "shape", "fingerprint"), 2)
            apply(pipeline, "".join(rule(f, column=chance.choice(COLUMNS)) for f in forms))
            # Some of the copies become dead letters too.
            pipeline.receiver.intercept = lambda sent: (
                Answer(422) if "note value 4" in json.dumps(sent) else None
            )
            pipeline.run("replay", "--since", "1h", "--asset", "cust*", *replay, **keys)
        pipeline.receiver.intercept = lambda _: None
        if replay != []:
            objects(pipeline, "dlq", "redrive", **keys)

    lines = objects(pipeline, "audit", **keys)
    assert counted(lines) == counted(lines, field="confirmed") == received(pipeline)
    assert lines[-1]["sendings"] == len(pipeline.receiver.observations)
    assert {number for each in lines for number in each.get("revisions", ())} == {0, 1, 2}
    assert " value " not in json.dumps(lines)
    rebuilt = objects(pipeline, "tail", "--payload", "--as-sent", **keys)
    assert sorted(map(json.dumps, rebuilt)) == sorted(
        map(json.dumps, pipeline.receiver.observations)
    )

    monkeypatch.setattr(audit, "ROUND_EVENTS", 20)
    config, cluster = connect(pipeline, **keys)
    selection = Selection(None, None, Filters(asset="orders", columns=("n*",)))
    reader = wiring.event_reader(config, cluster)
    state, receipts = StoredState(config.settings, cluster), wiring.receipt_reader(config, cluster)
    report = Audit(state, reader, receipts, selection).run(show_nothing)
    assert {(s.asset, s.column, s.form): total.count for s, total in report.sent.items()} == {
        key: n for key, n in received(pipeline).items() if key[0] == "orders" and key[1] != "city"
    }
    assert not report.unknowns


def test_it_says_what_it_cannot_know_and_never_counts_less(pipeline):
    public, private = generate_keys()
    plain = [result({"name": values("customers", "name", count)}) for count in (1, 2)]
    pipeline.publish([*plain, sealed := result({"name": ["x"]}, sealer=Sealer(public))])
    pipeline.drain(SEAL_PRIVATE_KEYS=private)
    apply(pipeline, rule(column="name"))
    receipts = [json.loads(each.value()) for each in pipeline.records(pipeline.receipts_topic)]
    name = ("customers", "name", "send")

    lines = objects(pipeline, "audit", code=3)
    assert (causes(lines), lines[-1]["unopened"]) == ({"unopened": 1}, ids_of([sealed]))
    for cause, change in (
        ("other_release", {"release": "9.9.9", "revision": 1}),
        ("unknown_revision", {"revision": None}),
        ("no_receipt", {"events": []}),
    ):
        recreate(pipeline, pipeline.receipts_topic)
        changed = [{"value": json.dumps(each | change)} for each in receipts]
        produce(pipeline, pipeline.receipts_topic, changed)
        lines = objects(pipeline, "audit", code=3, SEAL_PRIVATE_KEYS=private)
        assert (causes(lines), counted(lines)) == ({cause: 3}, {name: 4})
        assert not counted(lines, field="confirmed")
    done = pipeline.run("tail", "--as-sent", SEAL_PRIVATE_KEYS=private)
    assert (done.returncode, done.stderr.count("without a receipt")) == (3, 3)


@pytest.mark.needs_client("2.15.1")
def test_events_that_kafka_has_removed_are_reported_with_or_without_their_receipts(pipeline):
    pipeline.publish([result({"name": ["x"]}) for _ in range(3)])
    pipeline.drain()
    connect(pipeline)[1].delete_before(pipeline.topic, {0: 2})
    assert causes(objects(pipeline, "audit", code=3)) == {"removed": 2}
    recreate(pipeline, pipeline.receipts_topic)
    done = pipeline.run("audit")
    assert "Not counted: 2 events from before" in done.stdout
    assert re.search(r"warehouse/customers +name +in clear +up to 1 ", done.stdout)


def test_a_range_takes_old_results_that_were_sent_in_it_and_refusals_are_set_apart(pipeline):
    old, refused = result({"name": ["x"]}, emitted_at=hours_ago(72)), result({"city": ["x", "y"]})
    pipeline.publish([old, refused])
    refuse(pipeline, [refused])
    pipeline.drain()
    lines = objects(pipeline, "audit", "--since", "1h")
    assert counted(lines) == {("customers", "name", "send"): 1}
    assert counted(lines, "attempt") == {("customers", "city", "send"): 2}
    assert not counted(objects(pipeline, "audit", "--since", "48h", "--until", "24h"))


@pytest.fixture
def unanswered(pipeline):
    """Has the receiver take each request and never answer. Gives the observations that it took."""
    taken, over = [], threading.Event()

    def take(sent):
        taken.extend(sent)
        return sent and over.wait() and Answer(None)

    pipeline.receiver.intercept = take
    yield taken
    over.set()


def kill_once_it_has_sent(pipeline, taken, *command):
    taken.clear()
    process = pipeline.start(*command)
    wait_for(lambda: taken, "a request")
    process.stop(signal.SIGKILL)


def revisions_of_attempts(lines):
    rows = (each for each in lines if each["type"] == "attempt")
    return {(row["column"], row["form"]): (row["values"], row["revisions"]) for row in rows}


@pytest.mark.parametrize("command", ["replay --since 9d --asset customers", "dlq redrive"])
def test_a_command_that_is_killed_before_any_answer_is_reported(pipeline, unanswered, command):
    """The relay has sent nothing in clear, so only the command's own request shows the values."""
    old = {"emitted_at": hours_ago(72)}
    events = chunks({"name": ["x"]}, {"name": ["y", "z"]}, **old)
    events.append(result({"city": ["x"]}, asset="orders", **old))
    pipeline.publish(events)
    apply(pipeline, rule(column="*"))
    never_answer = pipeline.receiver.intercept
    refuse(pipeline, events[:2])
    pipeline.drain()
    apply(pipeline, rule(column="other"))
    pipeline.receiver.intercept = never_answer
    since = datetime.now(timezone.utc).isoformat()
    kill_once_it_has_sent(pipeline, unanswered, *command.split())
    assert '["y", "z"]' in json.dumps(unanswered)
    apply(pipeline, rule(column="*"))
    lines = objects(pipeline, "audit", "--since", since)
    assert revisions_of_attempts(lines) == {("name", "send"): (3, [2])}


@pytest.mark.slow
@pytest.mark.needs_client("2.15.1")
def test_a_relays_unanswered_request_is_reported_whatever_becomes_of_its_events(
    pipeline, unanswered
):
    purged, skipped, sent = (result({column: ["x"]}) for column in COLUMNS)
    pipeline.publish([purged, skipped, sent])
    kill_once_it_has_sent(pipeline, unanswered, "run", "--drain")
    pipeline.publish([untried := result({"untried": ["x"]})])
    tried = revisions_of_attempts(objects(pipeline, "audit"))
    assert all(tried[column, "send"] == (1, [0]) for column in COLUMNS[: len(unanswered)])
    assert ("untried", "send") not in tried

    apply(pipeline, rule(column="*"))
    pipeline.receiver.intercept = lambda _: None
    # The killed relay would keep its place in the old group for a while.
    pipeline.group += ".new"
    commit(pipeline, [(0, 2)])
    pipeline.drain()
    assert ids_of(pipeline.receiver.observations) == ids_of([sent, untried])
    assert revisions_of_attempts(objects(pipeline, "audit", code=3)) == tried
    assert "may also have left under revision 0" in pipeline.run("tail", "--as-sent").stderr
    objects(pipeline, "purge", *ids_of([purged]), "--yes")
    lines = objects(pipeline, "audit", code=3)
    [removed] = [each for each in lines if each.get("cause") == "removed"]
    assert (removed["count"], removed["revisions"]) == (1, [0])


def test_an_attempt_is_not_taken_for_a_later_event_at_the_same_offset(pipeline):
    pipeline.publish([refused := result({"name": ["x"]})])
    refuse(pipeline, [refused])
    pipeline.drain()
    recreate(pipeline, pipeline.topic)
    pipeline.publish([result({"city": ["x"]})])
    lines = objects(pipeline, "audit", code=3)
    assert (counted(lines, "attempt"), causes(lines)["removed"]) == ({}, 1)


def test_a_purge_names_a_copy_whose_request_timed_out(pipeline, unanswered):
    pipeline.publish([event := result({"name": ["x"]})])
    apply(pipeline, rule(column="other"))
    pipeline.start("replay", "--since", "1h", "--as-new", TIMEOUT=0.2)
    wait_for(lambda: len(unanswered) > 1, "a second try")
    [plan] = objects(pipeline, "purge", *ids_of([event]), code=2)
    assert plan["copies"] == ids_of(unanswered[:1])


def test_what_was_sent_is_shown_although_todays_rules_need_a_later_release(pipeline):
    pipeline.publish([result({"name": ["x"]})])
    pipeline.drain()
    state = stored(pipeline)
    state.store(state.revision().next_change("run", Layer(mask=("passport",))))
    assert objects(pipeline, "tail", "--as-sent") == pipeline.receiver.observations


def test_a_result_that_only_a_replay_has_delivered_does_not_wait(pipeline):
    pipeline.publish([result({"name": ["x"]}), result({"name": ["x"]}, asset="orders")])
    apply(pipeline, rule(column="other"))
    objects(pipeline, "replay", "--since", "1h", "--asset", "orders")
    lines = objects(pipeline, "audit")
    assert (lines[-1]["waiting"], counted(lines, "attempt")) == (1, {})


@pytest.mark.slow
def test_what_waited_while_the_second_release_ran_may_have_left_as_stored(pipeline):
    pipeline.publish([result({"name": ["x"]}), refused := result({"city": ["x", "y"]})])
    refuse(pipeline, [refused])
    EarlierRelease(SECOND_RELEASE, pipeline).run("run", "--drain")
    lines = objects(pipeline, "audit", code=3)
    assert counted(lines, "attempt") == {("customers", "city", "send"): 2}


@pytest.mark.slow
def test_what_the_second_release_sent_is_counted_as_stored(pipeline):
    pipeline.publish([result({"name": values("customers", "name", 3)})])
    EarlierRelease(SECOND_RELEASE, pipeline).run("run", "--drain")
    lines = objects(pipeline, "audit", code=3)
    assert (counted(lines), lines[-1]["other_releases"]) == (received(pipeline), ["0.2.0"])
