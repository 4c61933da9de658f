import json
import time

from convalesce_events import __version__
from convalesce_relay import wiring
from convalesce_relay.kafka.topics import Topics
from convalesce_relay.receipts.revisions import last_revision, mark_revision
from convalesce_relay.settings import read_config
from tests.support.events import ids_of, make_document, make_event
from tests.support.operating import objects, produce


def test_a_request_leaves_one_receipt_with_ids_and_nothing_else_of_the_events(pipeline):
    events = [make_event(make_document(["row value"])), make_event(chunk_index=1, chunk_count=2)]
    pipeline.publish(events)
    pipeline.drain()
    receipts = [json.loads(each.value()) for each in pipeline.records(f"{pipeline.topic}.receipts")]
    [receipt] = [each for each in receipts if each["events"]]
    first, second = ids_of(events)
    assert time.time() - 150 < receipt.pop("time") < time.time()
    assert isinstance(receipt.pop("revision"), int)
    assert receipt.pop("topic_id")
    assert receipt == {
        "version": 1,
        "state": "delivered",
        "command": "run",
        "release": __version__,
        "partition": 0,
        "events": [[0, first, None, None], [1, second, 1, 2]],
        "replay_of": None,
    }


def test_foreign_records_and_later_formats_are_passed_over(pipeline):
    pipeline.publish([event := make_event()])
    topic = f"{pipeline.topic}.receipts"
    produce(
        pipeline,
        topic,
        [{"value": each} for each in (None, b"{}", *ids_of([event]), json.dumps(ids_of([event])))],
    )
    assert objects(pipeline, "trace")[0]["state"] == "waiting"
    produce(pipeline, topic, [{"value": json.dumps({"version": 2, "ids": ids_of([event])})}])
    pipeline.drain()
    assert objects(pipeline, "trace")[0]["state"] == "delivered"


def test_the_last_revision_is_found_behind_receipts_that_have_none(pipeline):
    cluster = wiring.cluster(read_config(pipeline.relay_variables()))
    topics = Topics(pipeline.topic)
    assert last_revision(cluster, topics) == 0
    mark_revision(cluster, topics, 4)
    produce(pipeline, topics.receipts, [{"value": b'{"version":1,"revision":null}'}] * 300)
    assert last_revision(cluster, topics) == 4
