import json
import os
import uuid

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from convalesce_events.codec import encode
from convalesce_events.errors import Unreadable
from convalesce_relay.dead_letters.format import error_headers
from convalesce_relay.errors import Refused, ServerError
from convalesce_relay.kafka.record import Record, Rejection
from tests.support.events import ids_of, make_document, make_event
from tests.support.operating import fixture, objects, produce, recreate, refuse, restore
from tests.support.waiting import wait_for


def listed(pipeline):
    return objects(pipeline, "dlq", "list")


def test_redrive_uses_todays_rules_and_sends_nothing_twice(pipeline):
    mended, stubborn = make_event(make_document(["row value"])), make_event()
    refuse(pipeline, [mended, stubborn])
    pipeline.publish([stubborn, b"bad", mended])
    pipeline.drain()
    letters = listed(pipeline)
    assert [each["observation_id"] for each in letters] == [
        *ids_of([stubborn]),
        None,
        *ids_of([mended]),
    ]

    refuse(pipeline, [stubborn])
    for delivered in (1, 0):
        done = pipeline.run("dlq", "redrive", "--json", GX_SEND_SAMPLES="false")
        assert (done.returncode, json.loads(done.stdout)["delivered"]) == (3, delivered)

    assert ids_of(pipeline.receiver.observations) == ids_of([mended])
    assert "row value" not in str(pipeline.receiver.observations)
    assert listed(pipeline) == letters[:2]


def test_one_id_redrives_all_its_chunks_and_no_other_letter(pipeline):
    shared = uuid.uuid4()
    chunks = [make_event(observation_id=shared, chunk_index=n, chunk_count=2) for n in (0, 1)]
    other = make_event()
    refuse(pipeline, [*chunks, other])
    pipeline.publish([chunks[0], other, chunks[1]])
    pipeline.drain()
    refuse(pipeline, [])

    assert pipeline.run("dlq", "redrive", str(shared).upper()).returncode == 0
    assert [each["chunk_index"] for each in pipeline.receiver.observations] == [0, 1]
    assert ids_of(listed(pipeline)) == ids_of([other])


def test_a_record_dead_lettered_twice_is_one_letter(pipeline):
    event = make_event()
    refuse(pipeline, [event])
    pipeline.publish([event])
    pipeline.drain()
    assert pipeline.run("replay", "--since", "1h").returncode == 3
    assert (len(pipeline.dead_letters()), len(listed(pipeline))) == (2, 1)
    refuse(pipeline, [])
    assert pipeline.run("dlq", "redrive").returncode == 0
    assert (len(pipeline.receiver.observations), listed(pipeline)) == (1, [])


def test_show_gives_the_reason_and_values_only_when_asked(pipeline):
    event = make_event(make_document(["row value"]), checkpoint="night\x1b[2Jly")
    refuse(pipeline, [event])
    pipeline.publish([event, None])
    pipeline.drain()
    [name] = ids_of([event])

    shown = pipeline.run("dlq", "show", name).stdout
    assert "answered 422" in shown
    assert "row value" not in shown
    assert "\x1b" not in shown + pipeline.run("dlq", "list").stdout
    assert "row value" in pipeline.run("dlq", "show", name, "--payload").stdout
    assert "no value" in pipeline.run("dlq", "show", listed(pipeline)[1]["id"]).stdout
    assert pipeline.run("dlq", "show", "9:9").returncode == 1


def test_a_wrong_key_stops_a_redrive_and_loses_nothing(pipeline):
    event = make_event()
    refuse(pipeline, [event])
    pipeline.publish([event])
    pipeline.drain()
    revoked, pipeline.receiver.ingest_key = pipeline.receiver.ingest_key, "another"
    done = pipeline.run("dlq", "redrive", INGEST_KEY=revoked)
    assert done.returncode == 1
    assert "CONVALESCE_INGEST_KEY" in done.stderr
    assert len(listed(pipeline)) == 1


def test_the_largest_record_of_a_created_topic_fits_its_dead_letters(bare_pipeline):
    pipeline = bare_pipeline
    assert pipeline.run("topics", "create", "--partitions", "1").returncode == 0
    batch_overhead = 74
    largest = b"x" * (8 * 1024 * 1024 - batch_overhead)
    pipeline.publish([largest])
    pipeline.drain()
    assert [letter.value() for letter in pipeline.dead_letters()] == [largest]


def test_letters_and_marks_of_the_first_release_open_and_can_be_redriven(pipeline):
    saved = fixture("dead_letters_v1.json")
    restore(pipeline, pipeline.dead_letter_topic, saved["dead_letters"])
    for letter, then in zip(listed(pipeline), saved["listed"]):
        assert {**then, "time": letter["time"]}.items() <= letter.items()
    assert "on worker-1" in pipeline.run("dlq", "show", saved["listed"][1]["id"]).stdout

    [outcome] = objects(pipeline, "dlq", "redrive", code=3)
    assert ids_of(pipeline.receiver.observations) == ids_of(saved["listed"][1:])
    assert [each["id"] for each in outcome["still_failing"]] == ["0:1"]


@pytest.mark.parametrize(("place", "error"), [(1, Unreadable), (2, Refused), (4, ServerError)])
def test_headers_are_those_of_the_first_release_whatever_the_error_is_called(place, error):
    then = fixture("dead_letters_v1.json")["dead_letters"][place]["headers"]
    topic, offset, group, message = (
        then[f"__connect.errors.{name}"]
        for name in ("topic", "offset", "connector.name", "exception.message")
    )
    renamed = type("Renamed", (error,), {})(message)
    rejection = Rejection(Record(0, int(offset), 0, None, b""), renamed)
    assert error_headers(rejection, topic, None, group) == then


@pytest.mark.needs_client("2.15.1")
def test_a_discard_needs_consent_and_settled_letters_leave_the_topic(pipeline):
    oldest, middle, newest = events = [make_event() for _ in range(3)]
    refuse(pipeline, events)
    for values in (events, [b"bad"]):
        pipeline.publish(values)
        pipeline.drain()
    refuse(pipeline, [])

    unconfirmed = pipeline.run("dlq", "discard", *ids_of([middle]))
    assert (unconfirmed.returncode, "--yes" in unconfirmed.stderr) == (2, True)
    assert pipeline.run("dlq", "discard", "0:1", "0:99", "--yes").returncode == 1
    assert len(listed(pipeline)) == 4

    [outcome] = objects(pipeline, "dlq", "discard", *ids_of([middle]), "0:3", "--yes")
    assert outcome == {"discarded": 2, "deleted": True}
    assert [each.value() for each in pipeline.dead_letters()] == [encode(oldest), encode(newest)]
    assert ids_of(listed(pipeline)) == ids_of([oldest, newest])
    assert pipeline.run("dlq", "redrive").returncode == 0
    assert ids_of(pipeline.receiver.observations) == ids_of([oldest, newest])
    assert pipeline.dead_letters() == []


@pytest.mark.needs_client("2.15.1")
def test_letters_that_were_moved_keep_their_names_times_and_order(pipeline):
    refuse(pipeline, [event := make_event()])
    pipeline.publish([event, *(f"bad {number}".encode() for number in range(4))])
    pipeline.drain()
    letters = listed(pipeline)
    for name in ("0:3", "0:2"):
        objects(pipeline, "dlq", "discard", name, "--yes")
    assert listed(pipeline) == [letters[0], letters[1], letters[4]]
    assert len(pipeline.dead_letters()) == 3
    assert objects(pipeline, "dlq", "show", "0:0")[0]["id"] == letters[0]["id"]
    assert pipeline.run("dlq", "show", "0:3").returncode == 1


def test_discards_side_by_side_bring_no_letter_back(pipeline):
    produce(pipeline, pipeline.dead_letter_topic, [{"value": f"bad {n}"} for n in range(5)])
    commands = [pipeline.start("dlq", "discard", f"0:{n}", "--yes") for n in (1, 2, 3)]
    assert [each.popen.wait(120) for each in commands] == [0, 0, 0]
    assert [each["id"] for each in listed(pipeline)] == ["0:0", "0:4"]


def test_a_letter_that_is_too_large_does_not_repeat_its_neighbours(pipeline):
    def set_limit(size):
        item = ConfigEntry(
            "max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET
        )
        topic = ConfigResource("topic", pipeline.dead_letter_topic, incremental_configs=[item])
        pipeline.admin.incremental_alter_configs([topic])[topic].result(30)

    set_limit(20_000)
    values = [f"bad {number}".encode() for number in range(19)]
    values.insert(10, os.urandom(50_000))
    pipeline.publish(values)
    relay = pipeline.start("run")
    relay.wait_for_output("max.message.bytes")
    set_limit(100_000)
    wait_for(lambda: pipeline.committed() == 20, "the commit")
    assert sorted(letter.value() for letter in pipeline.dead_letters()) == sorted(values)


def test_a_letter_says_when_its_offset_is_of_an_earlier_topic(pipeline):
    pipeline.publish([b"bad"])
    pipeline.drain()
    assert "earlier topic" not in pipeline.run("dlq", "show", "0:0").stdout
    recreate(pipeline, pipeline.topic)
    assert "earlier topic" in pipeline.run("dlq", "show", "0:0").stdout
