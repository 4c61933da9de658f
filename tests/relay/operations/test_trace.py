import json
import signal
import uuid

import pytest
from confluent_kafka import TopicPartition

from convalesce_relay import wiring
from convalesce_relay.cli import trace as trace_command
from convalesce_relay.demo.receiver import Answer
from convalesce_relay.kafka.reader import show_nothing
from convalesce_relay.operations import trace
from convalesce_relay.operations.trace import Trace, Tracer
from convalesce_relay.receipts.format import Command, ResultState, new_receipt
from convalesce_relay.selection import Filters, Selection
from convalesce_relay.settings import read_config
from tests.support.events import ids_of, make_event
from tests.support.operating import commit, fixture, objects, produce, recreate, refuse, restore
from tests.support.waiting import wait_for


def states(pipeline, *arguments):
    return [each["state"] for each in objects(pipeline, "trace", *arguments)]


def traced(pipeline, event):
    [found] = objects(pipeline, "trace", *ids_of([event]))
    return found


def commands(found):
    return [delivery["command"] for delivery in found["deliveries"]]


def test_each_state_is_the_same_by_id_and_in_a_range(bare_pipeline):
    pipeline = bare_pipeline.create_topics(partitions=2)
    *settled, waiting = events = [make_event(labels={"team": f"t{n}"}) for n in range(5)]
    _, refused, redriven, discarded = settled
    refuse(pipeline, [refused, redriven, discarded])
    pipeline.publish(settled, partition=None)
    pipeline.drain()
    refuse(pipeline, [])
    pipeline.run("dlq", "redrive", *ids_of([redriven]))
    pipeline.run("dlq", "discard", *ids_of([discarded]), "--yes")
    pipeline.publish([waiting])

    found = objects(pipeline, "trace", "--since", "1h")
    assert found == [traced(pipeline, event) for event in events]
    assert [(each["state"], commands(each)) for each in found] == [
        ("delivered", ["run"]),
        ("dead-lettered", []),
        ("delivered", ["redrive"]),
        ("discarded", []),
        ("waiting", []),
    ]
    assert "422" in found[1]["reason"]
    assert (found[4]["labels"], states(pipeline, "--label", "team=t4")) == (
        {"team": "t4"},
        ["waiting"],
    )
    assert states(pipeline, *ids_of([waiting]), "--host", "other") == []
    assert "5 results: 2 delivered" in pipeline.run("trace").stdout


def test_a_replay_is_a_delivery_under_its_own_revision_and_a_copy_is_not_the_original(pipeline):
    pipeline.publish([event := make_event()])
    pipeline.run("replay", "--since", "1h", "--as-new")
    [copy] = pipeline.receiver.observations
    assert traced(pipeline, event)["state"] == "waiting"
    of_copy = traced(pipeline, copy)
    assert (of_copy["state"], of_copy["replay_of"]) == ("delivered", *ids_of([event]))

    pipeline.drain()
    policy = pipeline.folder / "policy.toml"
    policy.write_text('[[rule]]\ncolumn = "state"\nvalues = "count"\n')
    assert pipeline.run("policy", "apply", str(policy)).returncode == 0
    pipeline.run("replay", "--since", "1h")
    found = traced(pipeline, event)
    assert ids_of(found["deliveries"]) == ids_of([copy, event, event])
    assert commands(found) == ["replay", "run", "replay"]
    _, before, after = found["deliveries"]
    assert (before["revision"] < after["revision"], before["time"] < after["time"]) == (True, True)


def test_a_chunked_result_is_one_and_is_delivered_only_when_whole(pipeline):
    shared = uuid.uuid4()
    chunks = [make_event(observation_id=shared, chunk_index=n, chunk_count=3) for n in range(3)]
    pipeline.publish([chunks[0], chunks[1], chunks[0]])
    pipeline.drain()
    [found] = objects(pipeline, "trace")
    assert (found["state"], found["chunks_delivered"]) == ("waiting", 2)

    refuse(pipeline, chunks)
    pipeline.publish(chunks[2:])
    pipeline.drain()
    assert traced(pipeline, chunks[0])["state"] == "dead-lettered"
    refuse(pipeline, [])
    pipeline.run("dlq", "redrive")
    assert states(pipeline) == states(pipeline, str(shared).upper()) == ["delivered"]


def test_what_the_first_release_settled_is_unknown_unless_it_left_a_letter(bare_pipeline):
    pipeline, saved = bare_pipeline, fixture("dead_letters_v1.json")
    for topic, name in ((pipeline.topic, "events"), (pipeline.dead_letter_topic, "dead_letters")):
        pipeline.create_topic(topic)
        restore(pipeline, topic, saved[name])
    commit(pipeline, [(0, len(saved["events"]))])
    pipeline.publish([make_event()])
    earlier = ["unknown"] * 2 + ["dead-lettered"] * 2 + ["unknown"] * 2
    assert states(pipeline) == [*earlier, "waiting"]

    pipeline.drain()
    found = objects(pipeline, "trace")
    assert [each["state"] for each in found] == [*earlier, "delivered"]
    assert traced(pipeline, found[0]) == found[0]
    assert "no receipt" in pipeline.run("trace", *ids_of(found[:1])).stdout
    pipeline.run("dlq", "discard", *ids_of(found[2:3]), "--yes")
    pipeline.run("dlq", "redrive", *ids_of(found[3:4]))
    assert states(pipeline)[2:4] == ["discarded", "delivered"]


def test_a_new_group_that_is_set_to_the_end_has_delivered_nothing(pipeline):
    pipeline.publish([make_event(), make_event()])
    commit(pipeline, [(0, 2)])
    pipeline.drain()
    assert (states(pipeline), pipeline.receiver.observations) == (["unknown"] * 2, [])


def test_an_event_that_the_group_was_moved_past_is_not_called_delivered(bare_pipeline):
    pipeline = bare_pipeline.create_topics(partitions=2)
    pipeline.publish([make_event()])
    pipeline.drain()
    pipeline.publish([skipped := make_event(), make_event()])
    pipeline.publish([make_event()], partition=1)
    commit(pipeline, [(0, 2), (1, 1)])
    assert states(pipeline) == ["delivered", "unknown", "waiting", "unknown"]
    pipeline.drain()
    assert states(pipeline) == ["delivered", "unknown", "delivered", "unknown"]
    assert traced(pipeline, skipped)["state"] == "unknown"


def test_receipts_outlive_their_events_and_say_nothing_of_a_new_topic(pipeline):
    pipeline.publish([old := make_event()])
    pipeline.drain()
    recreate(pipeline, pipeline.topic)
    pipeline.publish([new := make_event()])
    assert (traced(pipeline, old)["state"], traced(pipeline, new)["state"]) == (
        "delivered",
        "waiting",
    )
    # A relay that has not noticed can still commit the old topic's offset.
    commit(pipeline, [(0, 1)])
    assert traced(pipeline, new)["state"] != "delivered"


@pytest.mark.parametrize("lost_by", ["retention", "deletion"])
@pytest.mark.needs_client("2.15.1")
def test_without_its_receipt_nothing_is_called_delivered(pipeline, lost_by):
    _, refused, redriven, discarded = events = [make_event() for _ in range(4)]
    pipeline.publish(events)
    refuse(pipeline, [refused, redriven, discarded])
    pipeline.drain()
    refuse(pipeline, [])
    pipeline.run("dlq", "redrive", *ids_of([redriven]))
    pipeline.run("dlq", "discard", *ids_of([discarded]), "--yes")
    if lost_by == "deletion":
        pipeline.delete_topic(pipeline.receipts_topic)
    else:
        expire(pipeline, pipeline.receipts_topic)
    expected = ["unknown", "dead-lettered", "unknown", "discarded"]
    assert states(pipeline) == [traced(pipeline, each)["state"] for each in events] == expected

    expire(pipeline, pipeline.dead_letter_topic)
    assert traced(pipeline, refused)["state"] == "unknown"


def expire(pipeline, topic):
    [future] = pipeline.admin.delete_records([TopicPartition(topic, 0, -1)]).values()
    future.result()


def test_after_a_kill_all_that_was_committed_is_delivered_and_nothing_else_is_claimed(pipeline):
    events = [make_event() for _ in range(400)]
    arrived = pipeline.receiver.observations
    pipeline.receiver.intercept = lambda _: Answer(503) if len(arrived) >= 200 else None
    pipeline.publish(events)
    relay = pipeline.start("run", BATCH_SIZE=5)
    wait_for(pipeline.committed, "a commit")
    relay.stop(signal.SIGKILL)
    found = objects(pipeline, "trace")
    delivered = [each for each in found if each["state"] == "delivered"]
    assert (
        set(ids_of(events[: pipeline.committed()]))
        <= set(ids_of(delivered))
        <= set(ids_of(arrived))
    )
    assert {(each["state"], *commands(each)) for each in found} == {
        ("delivered", "run"),
        ("waiting",),
    }


def test_an_id_that_is_unknown_or_mistyped_gets_advice(pipeline):
    unknown, mistyped = (pipeline.run("trace", each) for each in (str(uuid.uuid4()), "nightly"))
    assert (unknown.returncode, "flush" in unknown.stderr) == (1, True)
    assert (mistyped.returncode, "--checkpoint" in mistyped.stderr) == (2, True)


def test_a_letter_written_ahead_of_its_neighbours_does_not_make_them_look_older(pipeline):
    pipeline.publish([event := make_event(), b"bad"])
    topic_id = wiring.cluster(read_config(pipeline.relay_variables())).topic_id(pipeline.topic)
    receipts = [
        new_receipt(ResultState.DEAD_LETTERED, Command.RUN, 1, 0, [(1, None, None, None)]),
        new_receipt(ResultState.DELIVERED, Command.RUN, 2, 0, [(0, *ids_of([event]), None, None)]),
    ]
    values = [json.dumps({**each, "topic_id": topic_id, "partition": 0}) for each in receipts]
    produce(pipeline, f"{pipeline.topic}.receipts", [{"value": value} for value in values])
    commit(pipeline, [(0, 2)])
    assert commands(traced(pipeline, event)) == ["run"]


def test_a_range_of_several_rounds_gives_each_result_once(pipeline, monkeypatch):
    monkeypatch.setattr(trace, "ROUND_RESULTS", 2)
    shared = uuid.uuid4()
    first, last = (make_event(observation_id=shared, chunk_index=n, chunk_count=2) for n in (0, 1))
    others = [make_event() for _ in range(5)]
    pipeline.publish([first, *others, others[0], last])
    pipeline.drain()
    config = read_config(pipeline.relay_variables())
    cluster = wiring.cluster(config)
    readers = wiring.event_reader, wiring.receipt_reader, wiring.dead_letter_reader
    tracer = Tracer(*(build(config, cluster) for build in readers), show_nothing)
    found = [
        (each.observation_id, each.state)
        for each in tracer.selected(Selection(None, None, Filters()))
    ]
    assert sorted(found) == sorted((name, "delivered") for name in ids_of([first, *others]))


def test_a_long_table_is_written_in_pages_and_tallied_as_one(monkeypatch, capsys):
    monkeypatch.setattr(trace_command, "_PAGE_ROWS", 2)
    trace_command._say_all(
        Trace(f"id-{n}", ResultState.WAITING, None, [], None, 1, 0) for n in range(5)
    )
    output = capsys.readouterr().out
    assert (output.count("STATE"), output.count("id-")) == (3, 5)
    assert output.endswith("5 results: 5 waiting.\n")
