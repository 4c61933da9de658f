"""`purge`, through real relays and commands."""

import json
import re
import signal
import uuid
from urllib.request import urlopen

import pytest

from convalesce_events.sealing import Sealer, generate_keys
from convalesce_relay.demo.receiver import Answer
from convalesce_relay.errors import Pending
from convalesce_relay.kafka.anchors import anchors_at, broken_partitions
from convalesce_relay.kafka.record import Record
from convalesce_relay.state.log import StateLog
from convalesce_relay.state.purges import PurgeList
from convalesce_relay.wiring import sending
from devtools.kafka import free_port
from tests.support.events import ids_of
from tests.support.incidents import chunks, everything_stored, result, states
from tests.support.operating import objects, recreate, refuse
from tests.support.releases import SECOND_RELEASE, EarlierRelease
from tests.support.state import connect
from tests.support.waiting import wait_for

pytestmark = pytest.mark.needs_client("2.15.1")


def ann(**fields):
    return result({"name": ["Ann Quist"]}, **fields)


def bob(**fields):
    return result({"name": ["Bob"]}, **fields)


def purge(pipeline, *arguments, code=0, **settings):
    [outcome] = objects(pipeline, "purge", *arguments, code=code, **settings)
    return outcome


def lost_events(port):
    with urlopen(f"http://127.0.0.1:{port}/metrics", timeout=30) as answer:
        metrics = answer.read().decode()
    return float(re.search(r"^convalesce_events_lost_to_retention_total (.+)", metrics, re.M)[1])


@pytest.mark.parametrize("lost", [0, 1])
def test_a_relay_that_starts_after_a_purge_counts_no_loss(pipeline, lost):
    """With `lost`, one more event is deleted by hand, to show that the counter would move."""
    pipeline.publish([bob(), ann()])
    pipeline.drain()
    pipeline.publish([bob(), last := bob()])
    assert purge(pipeline, "--contains", "quist", "--yes")["deleted_events"] == 1
    connect(pipeline)[1].delete_before(pipeline.topic, {0: 2 + lost})
    port = free_port()
    pipeline.start("run", "--metrics-host", "127.0.0.1", "--metrics-port", str(port))
    assert ids_of(pipeline.received(4 - lost))[-1:] == ids_of([last])
    assert lost_events(port) == lost


def test_it_deletes_up_to_the_last_match_that_relays_have_passed_and_goes_on_later(pipeline):
    before, sent, refused, after = bob(), ann(), ann(), bob()
    pipeline.publish([before, sent, refused, after])
    refuse(pipeline, [refused, after])
    pipeline.drain()
    waiting, unsent = bob(), chunks({"name": ["Ann Quist"]}, {"city": ["Oslo"]})
    pipeline.publish([waiting, *unsent])

    plan = purge(pipeline, "--contains", "quist", code=2)
    assert plan["results"] == sorted(ids_of([sent, refused, unsent[0]]))
    assert (plan["events"], plan["dead_letters"], plan["other_results"]) == (4, 1, 3)
    assert b"purged/" not in everything_stored(pipeline)[0]

    first = purge(pipeline, "--contains", "quist", "--yes", code=3)
    assert (first["deleted_events"], first["deleted_dead_letters"]) == (2, 1)
    assert pipeline.watermarks(pipeline.topic) == [(3, 7)]
    assert ids_of(objects(pipeline, "dlq", "list")) == ids_of([after])
    assert len(pipeline.dead_letters()) == 1

    relay = pipeline.drain()
    assert "before they were relayed" not in relay.stderr
    assert ids_of(pipeline.receiver.observations) == ids_of([before, sent, waiting])
    assert [*states(pipeline, "--state", "purged")] == ids_of(unsent[:1])
    # Any later purge finishes it, although its own filter matches nothing.
    assert purge(pipeline, "--contains", "nobody", "--yes")["deleted_events"] == 2
    assert pipeline.records() == []
    assert states(pipeline, *ids_of([sent])) == {ids_of([sent])[0]: "purged"}
    assert b"quist" not in everything_stored(pipeline)[0].lower()


def test_nothing_gives_a_blocked_result_or_a_copy_of_it(pipeline):
    blocked, other = ann(labels={"customer": "Quist"}), bob()
    late = ann(sealer=Sealer(generate_keys()[0]))
    pipeline.publish([blocked, other])
    pipeline.receiver.intercept = lambda sent: Answer(422) if sent else None
    pipeline.drain()
    objects(pipeline, "replay", "--since", "1h", "--as-new", code=3)
    pipeline.receiver.intercept = lambda _: None

    outcome = purge(pipeline, *ids_of([blocked, late]), "--yes", "--no-delete")
    [copy] = outcome["copies"]
    assert (len(pipeline.records()), len(pipeline.dead_letters())) == (2, 4)
    assert states(pipeline, copy) == {copy: "purged"}
    pipeline.publish([late])
    pipeline.drain()
    for command in ("tail --no-follow --payload", "tail --no-follow", "trace", "dlq list"):
        assert "Quist" not in json.dumps(objects(pipeline, *command.split()))
    assert pipeline.run("dlq", "show", copy, "--payload").returncode == 1
    assert objects(pipeline, "dlq", "redrive")[0]["delivered"] == 2
    objects(pipeline, "replay", "--since", "1h", "--as-new")
    assert len(pipeline.receiver.observations) == 3
    assert "Quist" not in json.dumps(pipeline.receiver.observations)


def test_a_running_relay_drops_what_it_retries_keeps_purges_and_repeats_nothing(pipeline):
    attempts = []
    pipeline.receiver.intercept = lambda sent: attempts.extend(sent) or (sent and Answer(503))
    first, retried, last = bob(), ann(), bob()
    pipeline.publish([first, retried, last])
    port = free_port()
    relay = pipeline.start("run", "--metrics-host", "127.0.0.1", "--metrics-port", str(port))
    wait_for(lambda: attempts, "an attempt")
    purge(pipeline, "--contains", "quist", "--yes", "--no-delete")
    pipeline.receiver.intercept = lambda _: None
    pipeline.received(2)

    recreate(pipeline, pipeline.state_topic)
    relay.wait_for_output("restored")
    assert purge(pipeline, *ids_of([retried]), "--yes")["deleted_events"] == 1
    assert b"purged/block/" in everything_stored(pipeline)[0]
    pipeline.publish([retried, later := bob()])
    pipeline.received(3)
    assert purge(pipeline, *ids_of([retried]), "--yes")["deleted_events"] == 1
    # Once it has saved a position past the cut, it has counted whatever it takes for lost.
    pipeline.publish([final := bob()])
    wait_for(lambda: pipeline.committed() == 6, "the last commit")
    assert lost_events(port) == 0
    assert relay.stop() == 0
    assert "relayed" not in relay.output + pipeline.drain().stderr
    assert ids_of(pipeline.receiver.observations) == ids_of([first, last, later, final])


def test_one_that_is_killed_after_it_has_blocked_is_finished_by_running_it_again(pipeline):
    pipeline.publish([sent := ann(), refused := ann(), other := bob()])
    refuse(pipeline, [refused])
    pipeline.drain()
    state = StateLog(connect(pipeline)[1], pipeline.topic)
    process = pipeline.start("purge", "--contains", "quist", "--yes")
    wait_for(lambda: len(PurgeList(state).read()) == 2, "the ids to be stored")
    process.stop(signal.SIGKILL)
    assert not purge(pipeline, "--contains", "quist", "--yes")["remaining"]
    assert (pipeline.watermarks(pipeline.topic), pipeline.dead_letters()) == ([(2, 3)], [])
    assert states(pipeline) | states(pipeline, *ids_of([sent])) == dict(
        zip(ids_of([other, sent]), ("delivered", "purged"))
    )


def test_a_batch_that_was_prepared_before_a_purge_is_not_sent(pipeline):
    pipeline.publish([event := ann()])
    pipeline.drain()
    config, cluster = connect(pipeline)
    sender, records = sending.sender(config, cluster), [*map(Record.of, pipeline.records())]
    before = sender.preparer()
    [[item]] = before.prepare(records)
    PurgeList(StateLog(cluster, pipeline.topic)).store(ids_of([event]), delete=False)
    wait_for(lambda: sender.preparer() is not before, "the purge")
    with pytest.raises(Pending):
        sender.send(before, [item.body])
    assert [*sender.preparer().prepare(records)] == [[]]


def test_a_cut_just_before_a_position_is_checked_does_not_break_it(pipeline):
    pipeline.publish([ann(), bob()])
    cluster = connect(pipeline)[1]
    spans = cluster.spans(pipeline.topic)
    anchor = anchors_at(cluster, pipeline.topic, spans, {0: 1})[0]
    cluster.delete_before(pipeline.topic, {0: 1})
    assert broken_partitions(cluster, pipeline.topic, spans, {0: [anchor]}) == set()


@pytest.mark.slow
def test_what_cannot_be_searched_remains_and_what_is_no_event_is_deleted_too(pipeline):
    public, private = generate_keys()
    sealed = ann(sealer=Sealer(public))
    pipeline.publish([b'{"name": "Ann Quist"}', sealed])
    pipeline.drain(SEAL_PRIVATE_KEYS=private)
    outcome = purge(pipeline, "--contains", "quist", "--yes", code=3)
    assert outcome["unopened"] == ids_of([sealed])
    assert (len(pipeline.records()), pipeline.dead_letters()) == (1, [])
    purge(pipeline, "--contains", "quist", "--yes", SEAL_PRIVATE_KEYS=private)
    assert pipeline.records() == []


@pytest.mark.parametrize("arguments", [[], ["Ann Quist"], [str(uuid.uuid4()), "--since", "1h"]])
def test_it_needs_either_ids_or_filters(bare_pipeline, arguments):
    done = bare_pipeline.run("purge", *arguments, "--yes")
    assert (done.returncode, "Quist" in done.stderr) == (2, False)


@pytest.mark.slow
def test_a_relay_of_the_second_release_is_named_and_can_read_on(pipeline):
    pipeline.publish([blocked := ann()])
    purge(pipeline, *ids_of([blocked]), "--yes", "--no-delete")
    pipeline.drain()
    EarlierRelease(SECOND_RELEASE, pipeline).start("run")
    pipeline.publish([other := bob()])
    assert ids_of(pipeline.received(1)) == ids_of([other])
    [remaining] = purge(pipeline, *ids_of([blocked]), "--yes", code=3)["remaining"]
    assert "may not know of purges" in remaining
