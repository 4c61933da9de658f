"""The copy of the state topic, on real Kafka."""

import time

import pytest

from convalesce_events.errors import SetupProblem
from convalesce_relay.state import log as log_module
from convalesce_relay.state.log import StateLog
from tests.support.state import (
    HIDE_OTHER,
    HIDE_STATE,
    WITHHELD,
    apply,
    change,
    comes_to_send,
    connect,
    restore_from,
    rule,
    sent,
    stored,
)
from tests.support.waiting import wait_for


def opened(pipeline):
    log = StateLog(connect(pipeline)[1], pipeline.topic)
    log.refresh()
    return log


def contents(log):
    log.refresh()
    return [(item.key, item.value) for item in log.items("")]


def test_the_copy_has_each_keys_latest_value_in_the_order_of_writing(pipeline):
    log = opened(pipeline)
    log.put({"b": b"1", "a": b"2", "gone": b"3"})
    wait_for(log.has_new_records, "the records to arrive unasked")
    assert len(contents(log)) == 3
    log.put({"b": b"4", "gone": None})
    assert contents(log) == contents(opened(pipeline)) == [("a", b"2"), ("b", b"4")]
    assert log.whole_reads == 1


def test_an_order_that_had_only_just_arrived_survives_its_loss(pipeline):
    log = opened(pipeline)
    log.put({"kept": b"1"})
    log.refresh()
    backup = pipeline.records(pipeline.state_topic)
    log.put({"purged/block/new": b"2"})
    wait_for(log.has_new_records, "the record to arrive")
    restore_from(pipeline, backup)
    log.refresh()
    log.restore()
    assert contents(opened(pipeline)) == [("kept", b"1"), ("purged/block/new", b"2")]


@pytest.mark.parametrize("keep_times", [False, True])
@pytest.mark.parametrize("refilled", [0, 1, 2])
def test_a_lost_tail_is_noticed_however_far_the_topic_has_refilled(pipeline, keep_times, refilled):
    log = opened(pipeline)
    log.put({"kept": b"1"})
    backup = pipeline.records(pipeline.state_topic)
    log.put({"lost": b"2"})
    log.refresh()
    restore_from(pipeline, backup, keep_times)
    new = {f"new-{number}": b"3" for number in range(refilled)}
    opened(pipeline).put(new)
    log.refresh()
    log.restore()
    assert (
        dict(contents(log))
        == dict(contents(opened(pipeline)))
        == {
            "kept": b"1",
            "lost": b"2",
            **new,
        }
    )


@pytest.mark.parametrize("applied_meanwhile", [False, True])
def test_a_restored_backup_never_brings_older_rules_back(pipeline, applied_meanwhile):
    apply(pipeline, HIDE_OTHER)
    change(pipeline, "clear")
    backup = pipeline.records(pipeline.state_topic)
    apply(pipeline, HIDE_OTHER)
    apply(pipeline, HIDE_STATE)
    running, newest = stored(pipeline), HIDE_STATE
    restore_from(pipeline, backup)
    if applied_meanwhile:
        # With the receipts gone too, this takes a number that is already in use.
        pipeline.delete_topic(pipeline.receipts_topic)
        assert apply(pipeline, newest := rule(column="newest")).number == 3
    running.read()
    assert running.in_force().rules.applied == newest
    running.log.restore()
    # A restore that is still under way appends the backup after what was written back.
    connect(pipeline)[1].write(running.log.topic, [(r.key(), r.value()) for r in backup])
    running.read()
    assert stored(pipeline).in_force() == running.in_force()
    assert running.in_force().rules.applied == newest


@pytest.mark.parametrize("first_to_restore", [0, 1])
def test_of_two_revisions_that_were_lost_in_turn_the_later_wins(pipeline, first_to_restore):
    witnesses = []
    for text in (HIDE_OTHER, HIDE_STATE):
        assert apply(pipeline, text).number == 1
        witnesses.append(stored(pipeline))
        pipeline.delete_topic(pipeline.receipts_topic)
        restore_from(pipeline, [])
    for state in (witnesses[first_to_restore], witnesses[1 - first_to_restore]):
        state.read()
        state.log.restore()
    assert stored(pipeline).in_force().rules.applied == HIDE_STATE


def test_a_running_relay_keeps_the_newest_rules_through_a_restore(pipeline, follow):
    change(pipeline, "clear")
    relay = follow(relay=True)
    backup = pipeline.records(pipeline.state_topic)
    apply(pipeline, HIDE_STATE)
    comes_to_send(relay, WITHHELD)
    pipeline.admin.delete_topics([pipeline.state_topic])[pipeline.state_topic].result(60)

    def is_restored():
        assert sent(relay) == WITHHELD or isinstance(sent(relay), str)
        try:
            return stored(pipeline).revision().number == 2
        except SetupProblem:
            return False

    wait_for(is_restored, "the relay to write the state back")
    connect(pipeline)[1].write(relay.log.topic, [(r.key(), r.value()) for r in backup])
    comes_to_send(relay, WITHHELD)
    assert sent(follow()) == WITHHELD


@pytest.mark.needs_client("2.15.1")
def test_what_expires_from_a_topic_that_is_not_compacted_is_restored(bare_pipeline):
    bare_pipeline.create_topic(bare_pipeline.state_topic)
    log = opened(bare_pipeline)
    log.put({"rules/old": b"1", "rules/new": b"2", "other": b"3"})
    before = contents(log)
    connect(bare_pipeline)[1].delete_before(log.topic, {0: 1})
    log.maintain()
    assert contents(opened(bare_pipeline)) == before


@pytest.mark.parametrize(
    "cleanup_policy", [pytest.param("delete", marks=pytest.mark.needs_client("2.15.1")), "compact"]
)
def test_a_topic_that_kafka_does_not_compact_stays_small(
    bare_pipeline, monkeypatch, cleanup_policy
):
    pipeline = bare_pipeline
    monkeypatch.setattr(log_module, "_SPARE_RECORDS", 100)
    pipeline.create_topic(pipeline.topic)
    pipeline.create_topic(pipeline.state_topic, cleanup_policy=cleanup_policy)
    apply(pipeline, HIDE_OTHER)
    state, cluster = stored(pipeline), connect(pipeline)[1]
    state.log.put({"unknown": b"kept"})
    for number in range(3):
        apply(pipeline, rule(column=f"c{number}"))
        cluster.write(state.log.topic, [(b"busy", b"%d" % each) for each in range(300)])
        state.log.maintain()
    start, end = cluster.spans(state.log.topic)[0]
    assert end - start < 100 if cleanup_policy == "delete" else start == 0
    fresh = stored(pipeline)
    assert [each.number for each in fresh.revisions()] == [0, 1, 2, 3, 4]
    assert fresh.in_force().rules.applied == rule(column="c2")
    assert [fresh.log.get(key).value for key in ("unknown", "busy")] == [b"kept", b"299"]


@pytest.mark.slow
def test_compaction_loses_no_revision(bare_pipeline):
    eager = {"segment_ms": 100, "min_cleanable_dirty_ratio": 0.01}
    bare_pipeline.create_topic(bare_pipeline.topic)
    bare_pipeline.create_topic(bare_pipeline.state_topic, cleanup_policy="compact", **eager)
    state, cluster = stored(bare_pipeline), connect(bare_pipeline)[1]
    for number in range(5):
        state.log.put({"churn": b"x"})
        apply(bare_pipeline, rule(column=f"c{number}"))
    before = stored(bare_pipeline).revisions()

    def compacted():
        time.sleep(0.3)
        state.log.put({"churn": b"x"})
        first = next(cluster.read(state.log.topic, cluster.spans(state.log.topic)))
        return first.offset() > 0

    wait_for(compacted, "Kafka to compact the topic", 120)
    assert stored(bare_pipeline).revisions() == before
    assert [each.number for each in before] == [0, 1, 2, 3, 4, 5]
