"""Relays of release 0.2.0 and of this one, side by side on one topic."""

import threading
from contextlib import contextmanager

import pytest

from tests.support.events import ids_of, make_document, make_event, suite_result
from tests.support.releases import SECOND_RELEASE, EarlierRelease
from tests.support.state import policy_file, rule, stored
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

COLUMNS = ("applied", "from_file", "added_later", "open")


@pytest.fixture
def pipeline(bare_pipeline):
    return bare_pipeline.create_topics(partitions=4)


@pytest.fixture
def old(pipeline):
    return EarlierRelease(SECOND_RELEASE, pipeline)


def event():
    document, results = make_document(), []
    for column in COLUMNS:
        [result] = suite_result([f"value in {column}"])["results"]
        result["expectation_config"]["kwargs"]["column"] = column
        results.append(result)
    document["payload"]["kwargs"]["validation_result_suite"]["results"] = results
    return make_event(document)


def crossed(observations):
    texts = [str(each) for each in observations]
    return {column for column in COLUMNS if any(f"value in {column}" in text for text in texts)}


@contextmanager
def load(pipeline):
    """Publishes until the block ends, and then waits for every event to arrive."""
    ids, done = [], threading.Event()

    def publish():
        while not done.wait(0.2):
            events = [event() for _ in range(8)]
            pipeline.publish(events, partition=None)
            ids.extend(ids_of(events))

    publisher = threading.Thread(target=publish)
    publisher.start()
    try:
        yield
    finally:
        done.set()
        publisher.join()
    arrived = pipeline.receiver.observations
    wait_for(lambda: {*ids} <= {*ids_of(list(arrived))}, "every event")


def flows(pipeline):
    pipeline.received(len(pipeline.receiver.observations) + 40)


def test_a_rolling_upgrade_and_its_roll_back_lose_nothing_and_loosen_nothing(pipeline, old):
    old.run("policy", "apply", policy_file(pipeline, rule(column="applied"), "applied.toml"))
    given = {"POLICY_FILE": policy_file(pipeline, rule(column="from_file"))}
    relays = [old.start("run", **given) for _ in range(2)]

    def replace_relays(release):
        for place, leaving in enumerate(relays):
            # The second of each pair is given no rules, and has only the stored ones to go by.
            relays[place] = release.start("run", **({} if place else given))
            relays[place].wait_for_output("assigned partitions")
            flows(pipeline)
            assert leaving.stop() == 0
            flows(pipeline)

    with load(pipeline):
        flows(pipeline)
        replace_relays(pipeline)
        assert crossed(pipeline.receiver.observations) == {"added_later", "open"}
        tighter = policy_file(pipeline, rule(column="applied") + rule(column="added_later"), "2")
        assert "2 of 2 running relays" in pipeline.run("policy", "apply", tighter).stdout
        flows(pipeline)
        since_tightened = len(pipeline.receiver.observations)
        replace_relays(old)
    assert crossed(pipeline.receiver.observations[since_tightened:]) == {"open"}
    assert pipeline.dead_letters() == []


def test_an_old_relay_holds_at_rules_that_it_would_misread_until_told_to_go_on(pipeline, old):
    first, second = (policy_file(pipeline, rule(column=name), name) for name in COLUMNS[1:3])
    earlier = old.start("run", POLICY_FILE=first)
    with load(pipeline):
        flows(pipeline)
        later = pipeline.start("run", POLICY_FILE=second)
        earlier.wait_for_output("If a later release wrote it, upgrade")
        since_added = len(pipeline.receiver.observations)
        assert earlier.stop() == 0
        flows(pipeline)
        assert later.stop() == 0

        both = policy_file(pipeline, first.read_text() + second.read_text(), "both")
        old.run("policy", "apply", both)
        old.start("run")
        flows(pipeline)
    assert crossed(pipeline.receiver.observations[since_added:]) == {"applied", "open"}


@pytest.mark.parametrize("looser", ["a switch", "a file"])
def test_an_old_relay_that_starts_with_looser_settings_loosens_nothing(pipeline, old, looser):
    strict = {"POLICY_FILE": policy_file(pipeline, rule(column="from_file"))}
    loose = {"POLICY_FILE": policy_file(pipeline, rule(column="form_file"), "typo.toml")}
    if looser == "a switch":
        strict, loose = {"GX_SEND_SAMPLES": "false"}, {"GX_SEND_SAMPLES": "true"}
    pipeline.drain(**strict)
    pipeline.start("run").wait_for_output("assigned partitions")
    with load(pipeline):
        earlier = old.start("run", **loose)
        wait_for(lambda: stored(pipeline).revision().number == 3, "the new relay's answer")
        earlier.wait_for_output("assigned partitions" if looser == "a switch" else "holding")
        flows(pipeline)
    assert "from_file" not in crossed(pipeline.receiver.observations)
