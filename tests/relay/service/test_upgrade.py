"""Progress, receipts and dead letters that earlier releases stored, and a return to 0.2.0."""

import base64
import json

import pytest

from convalesce_relay.replay.plan import ReplayRequest, progress_group
from convalesce_relay.selection import Filters
from tests.support.events import encode_v1, ids_of, make_event
from tests.support.operating import commit, fixture, objects, refuse, restore
from tests.support.releases import FIRST_RELEASE, SECOND_RELEASE, EarlierRelease
from tests.support.state import connect
from tests.support.waiting import wait_for

SAVED = fixture("progress_0.2.0.json")


def restore_second_release(pipeline, same_topic=True):
    """Restores its four topics, and gives a function that puts the new topic's id in a text."""
    topic_id = connect(pipeline)[1].topic_id(pipeline.topic) if same_topic else "another"

    def adapted(text):
        return text.replace(SAVED["topic_id"], topic_id)

    def adapted_record(record):
        value = record["value"] and adapted(base64.b64decode(record["value"]).decode())
        return {
            "key": record["key"] and record["key"].replace(SAVED["group"], pipeline.group),
            "value": value and base64.b64encode(value.encode()),
        }

    restore(pipeline, pipeline.topic, SAVED["events"])
    restore(pipeline, pipeline.dead_letter_topic, SAVED["dead_letters"])
    restore(pipeline, pipeline.receipts_topic, map(adapted_record, SAVED["receipts"]))
    restore(pipeline, pipeline.state_topic, map(adapted_record, SAVED["state"]))
    return adapted


def test_what_the_second_release_stored_means_what_it_did(pipeline):
    adapted = restore_second_release(pipeline)
    traces = objects(pipeline, "trace")
    assert {each["observation_id"]: each["state"] for each in traces} == SAVED["traced"]
    assert {one["release"] for each in traces for one in each["deliveries"]} == {"0.2.0"}
    assert objects(pipeline, "dlq", "list") == SAVED["listed"]

    request = ReplayRequest("2020-01-01", None, Filters(), as_new=True)
    partition, offset, plan = SAVED["replay_commit"]
    group = progress_group(connect(pipeline)[0].settings, request)
    commit(pipeline, [(partition, offset, adapted(plan))], group)
    objects(pipeline, "replay", "--since", "2020-01-01", "--as-new")
    assert ids_of(pipeline.receiver.observations) == SAVED["replayed_after"]


@pytest.mark.parametrize("since", ["nothing", "the offsets expired", "a new group", "a new topic"])
def test_a_relay_goes_on_from_the_second_releases_progress_on_that_topic_alone(pipeline, since):
    adapted = restore_second_release(pipeline, same_topic=since != "a new topic")
    if since in ("nothing", "a new topic"):
        partition, offset, metadata = SAVED["commit"]
        commit(pipeline, [(partition, offset, adapted(metadata))])
    pipeline.publish([event := make_event()])
    pipeline.drain(**({"GROUP": f"{pipeline.group}.new"} if since == "a new group" else {}))
    again = list(SAVED["traced"]) if since == "a new topic" else []
    assert ids_of(pipeline.receiver.observations) == again + ids_of([event])


@pytest.mark.slow
def test_after_a_return_to_the_second_release_it_reads_what_this_one_stored(pipeline):
    old, events = EarlierRelease(SECOND_RELEASE, pipeline), [make_event() for _ in range(7)]
    pipeline.publish(events[:1])
    old.run("run", "--drain")
    refuse(pipeline, events[1:4])
    pipeline.publish(events[1:5])
    pipeline.drain()
    objects(pipeline, "dlq", "discard", *ids_of(events[2:3]), "--yes")
    pipeline.publish(events[5:6])
    old.run("run", "--drain")
    pipeline.publish(events[6:])
    pipeline.drain()

    assert ids_of(pipeline.receiver.observations) == ids_of([events[0], *events[4:]])
    states = [json.loads(line)["state"] for line in old.run("trace", "--json").splitlines()]
    assert states == [
        "delivered",
        "dead-lettered",
        "discarded",
        "dead-lettered",
        *["delivered"] * 3,
    ]


def test_restarting_the_first_releases_relays_is_the_whole_upgrade(bare_pipeline):
    pipeline, ids = bare_pipeline, []
    first_release = EarlierRelease(FIRST_RELEASE, pipeline)

    def relay_more():
        events = [make_event() for _ in range(20)]
        pipeline.publish(map(encode_v1, events), partition=None)
        ids.extend(ids_of(events))
        pipeline.received(len(ids))

    first_release.run("topics", "create", "--partitions", "2")
    old = first_release.start("run")
    pipeline.publish([b"bad"])
    relay_more()
    assert pipeline.state_topic not in pipeline.admin.list_topics(None, 30).topics

    new = pipeline.start("run")
    new.wait_for_output("assigned partitions")
    relay_more()
    assert old.stop() == 0
    relay_more()
    wait_for(lambda: (pipeline.committed(0), pipeline.committed(1)) == (31, 30), "the commits")
    assert new.stop() == 0

    assert sorted(ids_of(pipeline.receiver.observations)) == sorted(ids)
    assert len(pipeline.run("dlq", "list", "--json").stdout.splitlines()) == 1
    pipeline.admin.delete_consumer_groups([pipeline.group])[pipeline.group].result()
    assert "0 delivered" in pipeline.drain().stderr
