"""Records as they were first stored, which every later release must read the same."""

import json
from itertools import zip_longest
from pathlib import Path

from convalesce_relay.state.layer import Layer
from tests.support.state import FINGERPRINT_STATE, HIDE_OTHER, VALUE, connect, sent, stored

SAVED = Path(__file__).parents[1] / "fixtures/state_v1.json"
ENDPOINT = "http://127.0.0.1:9"


def test_version_1_records_mean_what_they_did_in_any_order(pipeline, follow):
    records = [
        (each["key"], each["value"], [(k, bytes.fromhex(v)) for k, v in each["headers"].items()])
        for each in reversed(json.loads(SAVED.read_text()))
    ]
    connect(pipeline)[1].write(pipeline.state_topic, records)
    state = stored(pipeline, ENDPOINT=ENDPOINT)
    revisions = [(r.number, r.change.command, r.rules.applied) for r in state.revisions()[1:]]
    assert revisions == [
        (1, "apply", HIDE_OTHER),
        (2, "clear", None),
        (3, "apply", FINGERPRINT_STATE),
        (4, "run", FINGERPRINT_STATE),
    ]
    rules = state.in_force().rules
    assert rules.policies == (HIDE_OTHER,)
    assert rules.settings == Layer(
        gx_send_samples=True,
        send_source=False,
        send_settings=True,
        mask=("card", "email"),
        settings_skip=("SITE_*",),
    )
    assert state.leased_layers() == [Layer(send_settings=False)]
    admitted = [state.destination().admits(ENDPOINT, key) for key in ("old-key", "new-key", "x")]
    assert admitted == [True, True, False]
    settings = {"ENDPOINT": ENDPOINT, "INGEST_KEY": "new-key"}
    relay = follow(relay=True, FINGERPRINT_KEY="a long random secret", **settings)
    [fingerprint] = sent(relay)
    assert len(bytes.fromhex(fingerprint)) == 8
    # What an old relay kept in a lease must outlast that relay.
    assert stored(pipeline).in_force().rules.settings.send_settings is False


def test_a_topic_of_release_0_2_0_has_the_history_that_it_gave_before_and_after_a_relay_runs(
    pipeline, follow
):
    saved, cluster = (
        json.loads(SAVED.with_name("state_0.2.0.json").read_text()),
        connect(pipeline)[1],
    )
    cluster.write(pipeline.state_topic, saved["state"])
    cluster.write(pipeline.receipts_topic, saved["receipts"])
    settings = {"ENDPOINT": saved["endpoint"], "INGEST_KEY": "new-key", "MASK": "email"}
    for _ in range(2):
        shown = pipeline.run("policy", "history", "--json").stdout.splitlines()
        for line, then in zip_longest(shown, saved["history"]):
            assert {name: json.loads(line)[name] for name in then} == then
        relay = follow(relay=True, **settings)
        assert sent(relay) == [VALUE]
        relay.close()
