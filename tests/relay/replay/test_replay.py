import json
import signal
import threading
import uuid

import pytest
from confluent_kafka import TopicPartition

from convalesce_events.errors import SetupProblem
from convalesce_relay import wiring
from convalesce_relay.demo.receiver import Answer
from convalesce_relay.kafka.reader import show_nothing
from convalesce_relay.receipts.format import Command
from convalesce_relay.replay.job import Replay
from convalesce_relay.replay.plan import ProgressStore, ReplayRequest, progress_group
from convalesce_relay.selection import Filters
from convalesce_relay.settings import read_config
from convalesce_relay.sink import Sink
from convalesce_relay.wiring import sending
from tests.support.events import ids_of, make_document, make_event
from tests.support.operating import commit, fixture, hours_ago, objects, restore
from tests.support.state import bind, connect


def replay(pipeline, *arguments, **settings):
    """The closing counts, and what arrived."""
    pipeline.receiver.observations.clear()
    done = pipeline.run("replay", "--json", *arguments, **settings)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), pipeline.receiver.observations


def test_a_range_goes_again_under_todays_rules_and_the_live_group_stays_put(bare_pipeline):
    pipeline = bare_pipeline.create_topics(partitions=3)
    document = make_document(["row value"])
    # The last is one that an outbox delivered late.
    events = [make_event(document, emitted_at=hours_ago(age)) for age in (5, 3, 1, 2.5)]
    pipeline.publish([*events, b"bad"])

    for _ in range(2):
        counts, arrived = replay(pipeline, "--since", "4h", "--until", "2h", GX_SEND_SAMPLES="0")
        assert ids_of(arrived) == ids_of(events[1::2])
        assert "row value" not in str(arrived)
        assert (counts["selected"], counts["scanned"], counts["unreadable"]) == (2, 5, 1)
    assert (pipeline.committed(), pipeline.dead_letters()) == (None, [])


def test_a_range_past_the_end_ends_with_nothing(pipeline):
    pipeline.publish([make_event()])
    counts, arrived = replay(pipeline, "--since", hours_ago(-1).isoformat())
    assert (counts["finished"], arrived) == (True, [])


def test_a_dry_run_counts_what_filters_select_and_needs_no_key(pipeline):
    wanted = make_event(host="Worker-7")
    pipeline.publish([make_event(), wanted, make_event(host="worker-7", success=True)])
    arguments = ("--since", "1h", "--host", "*-7", "--failed-only")
    counts, arrived = replay(pipeline, *arguments, "--dry-run", INGEST_KEY=None)
    assert (counts["selected"], arrived) == (1, [])
    assert ids_of(replay(pipeline, *arguments)[1]) == ids_of([wanted])


def test_an_interrupted_replay_resumes_to_its_fixed_end_with_the_same_new_ids(pipeline):
    original = uuid.uuid4()
    pipeline.publish(
        make_event(observation_id=original, chunk_index=n, chunk_count=300) for n in range(300)
    )
    command = ("--since", hours_ago(1).isoformat(), "--as-new")
    first = pipeline.start("replay", *command, "--rate", "20")
    pipeline.received(10)
    assert first.stop(signal.SIGINT) == 130
    before = list(pipeline.receiver.observations)
    pipeline.publish([make_event()])

    _, after = replay(pipeline, *command)

    assert after
    assert [each["chunk_index"] for each in before + after] == list(range(300))
    [fresh] = set(ids_of(before + after))
    _, again = replay(pipeline, *command)
    assert len(again) == 301
    assert not {fresh, str(original)} & set(ids_of(again))


def test_a_killed_replay_misses_nothing(pipeline):
    events = [make_event() for _ in range(200)]
    pipeline.publish(events)
    first = pipeline.start("replay", "--since", "1h", "--rate", "30")
    pipeline.received(40)
    first.stop(signal.SIGKILL)
    before = ids_of(pipeline.receiver.observations)
    after = ids_of(replay(pipeline, "--since", "1h")[1])
    assert len(after) < 200
    assert set(before + after) == set(ids_of(events))


def test_progress_is_never_saved_past_an_event_that_has_no_receipt(pipeline, monkeypatch):
    pipeline.publish([event := make_event()])
    config, cluster = connect(pipeline)
    write = cluster.write

    def refuse_receipts(topic, records):
        if topic == pipeline.receipts_topic and pipeline.receiver.observations:
            raise SetupProblem("no receipts today")
        return write(topic, records)

    monkeypatch.setattr(cluster, "write", refuse_receipts)
    request = ReplayRequest("2020-01-01", None, Filters())
    sink = Sink(
        sending.sender(config, cluster),
        wiring.dead_letter_writer(config, cluster),
        sending.receipt_writer(config, cluster, Command.REPLAY),
    )
    job = Replay(wiring.event_reader(config, cluster), request, threading.Event())
    group = group_of(pipeline, request)
    with pytest.raises(SetupProblem, match="no receipts today"):
        job.send(ProgressStore(cluster, pipeline.topic, group), sink, show_nothing)
    assert ids_of(pipeline.receiver.observations) == ids_of([event])
    assert cluster.committed(group, pipeline.topic, [0])[0].offset == 0


@pytest.mark.needs_client("2.15.1")
def test_it_says_when_retention_has_been_at_the_range(pipeline):
    pipeline.publish(make_event() for _ in range(5))
    assert "retention" not in pipeline.run("replay", "--since", "1h").stderr
    for future in pipeline.admin.delete_records([TopicPartition(pipeline.topic, 0, 2)]).values():
        future.result()
    done = pipeline.run("replay", "--since", "1h")
    assert "retention has removed" in done.stderr
    assert "Replayed 3 events" in done.stdout


def test_a_replay_that_the_first_release_began_resumes_as_it_would_have(bare_pipeline):
    pipeline, saved = bare_pipeline.create_topics(partitions=2), fixture("replay_v1.json")
    filters = Filters("night*", "o*", "w*", "o*", "w*", failed_only=True)
    request = ReplayRequest("2020-01-01", "2100-01-01", filters, as_new=True)
    then = {f"CONVALESCE_{name.upper()}": saved[name] for name in ("topic", "endpoint", "group")}
    assert progress_group(read_config(then).settings, request) == saved["progress_group"]

    restore(pipeline, pipeline.topic, saved["events"])
    commit(pipeline, [each.values() for each in saved["progress"]], group_of(pipeline, request))
    _, arrived = replay(pipeline, *saved["arguments"][1:])
    assert sorted(ids_of(arrived)) == sorted(saved["sent_after"])


def test_labels_select_and_make_another_command(pipeline):
    wanted = make_event(labels={"team": "risk", "env": "prod"})
    pipeline.publish([make_event(), wanted, make_event(labels={"team": "risk"})])
    _, arrived = replay(pipeline, "--since", "1h", "--label", "team=r*", "--label", "env=prod")
    assert ids_of(arrived) == ids_of([wanted])
    none, one_way, another = (
        group_of(pipeline, ReplayRequest("1h", None, Filters(labels=labels)))
        for labels in ((), ("a=1", "b=2"), ("b=2", "a=1"))
    )
    assert none != one_way == another


def group_of(pipeline, request):
    return progress_group(read_config(pipeline.relay_variables()).settings, request)


def interrupted(pipeline, since, until, *, at, end, hours_back, topic_id=None):
    """Leave the progress of `replay --since {since}h --until {until}h`, typed some hours ago."""
    plan = {
        "version": 1,
        "since": hours_ago(hours_back + since).isoformat(),
        "until": until and hours_ago(hours_back + until).isoformat(),
        "id_namespace": str(uuid.uuid4()),
        "end": end,
        "topic_id": topic_id,
    }
    request = ReplayRequest(f"{since}h", until and f"{until}h", Filters())
    commit(pipeline, [(0, at, json.dumps(plan))], group_of(pipeline, request))


def test_an_age_typed_again_days_later_also_covers_what_it_means_now(pipeline):
    _sent, unsent, _between, recent = events = [
        make_event(emitted_at=hours_ago(age)) for age in (73.5, 73, 30, 1)
    ]
    pipeline.publish(events)
    interrupted(pipeline, 2, None, at=1, end=2, hours_back=72)
    assert ids_of(replay(pipeline, "--since", "2h")[1]) == ids_of([unsent, recent])


def test_an_age_for_until_takes_in_what_was_passed_over_and_repeats_nothing(pipeline):
    _sent, passed_over, unsent, _too_new, late = events = [
        make_event(emitted_at=hours_ago(age)) for age in (3.5, 2.5, 4.5, 1.5, 3.5)
    ]
    pipeline.publish(events)
    interrupted(pipeline, 4, 2, at=2, end=4, hours_back=1)
    _, arrived = replay(pipeline, "--since", "4h", "--until", "2h")
    assert ids_of(arrived) == ids_of([unsent, passed_over, late])


def test_progress_from_an_earlier_topic_skips_nothing(pipeline):
    events = [make_event() for _ in range(4)]
    pipeline.publish(events)
    interrupted(pipeline, 2, None, at=2, end=3, hours_back=0, topic_id="an earlier one")
    assert ids_of(replay(pipeline, "--since", "2h")[1]) == ids_of(events)


def test_a_refused_copy_keeps_its_new_id_through_the_redrive(pipeline):
    pipeline.publish([original := make_event()])
    bind(pipeline)
    attempts = []
    pipeline.receiver.intercept = lambda sent: attempts.extend(sent) or Answer(422)
    assert pipeline.run("replay", "--since", "1h", "--as-new").returncode == 3
    pipeline.receiver.intercept = lambda _: None

    assert ids_of(objects(pipeline, "dlq", "list")) == ids_of(attempts) != ids_of([original])
    assert pipeline.run("dlq", "redrive").returncode == 0
    assert pipeline.receiver.observations == attempts
