"""Keys, settings and sealing, from a host's publishing side through real Kafka and the relay."""

import os

import pytest

from convalesce_emit_gx.emit import emit
from convalesce_events.sealing import generate_keys
from convalesce_rules import collect_settings
from tests.support.events import make_document, make_event
from tests.support.leaks import (
    AT_REST,
    CLEAN_LOGS,
    CONTROL,
    Trail,
    markers_in,
    markers_on,
    only_the_control,
)

CREDENTIALS = {
    "DB_PW": "CANARYpassword",
    "STORE": "AccountName=a;AccountKey=CANARYazure;",
    "ALERTS": "https://hooks.slack.com/services/T/B/CANARYwebhook",
    "HEADER": "Bearer CANARYbearer",
}


@pytest.fixture
def trail(bare_pipeline, monkeypatch, caplog):
    for name in set(os.environ) - {"PATH"}:
        if not name.startswith("PYTEST"):
            monkeypatch.delenv(name)
    for name, value in CREDENTIALS.items():
        monkeypatch.setenv(name, value)
    return Trail(bare_pipeline, monkeypatch, caplog)


def publish(values=(CONTROL,)):
    assert emit(lambda: make_document(values), gx_version="1.0.0")["convalesce_emitted"]


def settings_of(observation):
    settings = observation["payload"]["settings"]
    return {item["name"]: item for item in settings["items"]}, settings.get("keyed_by")


def test_a_host_with_a_key_hashes_in_its_own_process_and_keeps_its_keys(trail, monkeypatch):
    monkeypatch.setenv("A_COPY", "CANARYfingerprintkey")
    trail.set_up_host(
        SEND_SETTINGS="true",
        FINGERPRINT_KEY="CANARYfingerprintkey",
        INGEST_KEY="CANARYingestkey",
        SCHEMA_REGISTRY_PASSWORD="CANARYregistry",
    )
    publish()
    assert trail.follow() == only_the_control()
    items, keyed_by = settings_of(*trail.pipeline.receiver.observations)
    expected = collect_settings(CREDENTIALS, secret="CANARYfingerprintkey", sealed=False).settings
    assert [items[name] for name in sorted(CREDENTIALS)] == expected["items"]
    assert keyed_by == expected["keyed_by"]
    assert items["CONVALESCE_SEND_SETTINGS"]["value"] == "true"
    assert not [name for name in items if name.endswith(("_KEY", "_PASSWORD", "_COPY"))]


def test_a_sealed_host_s_digests_are_keyed_by_the_relay(trail):
    public, private = generate_keys()
    trail.set_up_host(SEND_SETTINGS="true", SEAL_PUBLIC_KEY=public)
    publish()
    digests = [item.get("digest") for item in trail.unruled[0]["payload"]["settings"]["items"]]
    assert trail.follow(SEAL_PRIVATE_KEYS=private) == {
        **{place: set() for place in AT_REST},
        "receiver": {CONTROL},
        **CLEAN_LOGS,
    }
    receiver = trail.pipeline.receiver
    items, keyed_by = settings_of(*receiver.observations)
    assert all(len(items[name]["fingerprint"]) == 16 for name in CREDENTIALS)
    assert len([digest for digest in digests if digest]) >= len(CREDENTIALS)
    assert not [digest for digest in digests if digest and digest[:16] in str(items)]
    on_a_host = collect_settings({}, secret=receiver.ingest_key, sealed=False).settings
    assert keyed_by not in (None, on_a_host["keyed_by"])


def test_a_host_with_no_key_leaves_credentials_out_and_warns_once(trail):
    trail.set_up_host(SEND_SETTINGS="true")
    publish()
    publish()
    assert trail.follow() == only_the_control()
    observation = trail.pipeline.receiver.observations[0]
    assert settings_of(observation)[0].keys().isdisjoint(CREDENTIALS)
    declared = {item["path"] for item in observation["excluded"]}
    assert declared >= {f"settings.environment.{name}" for name in CREDENTIALS}
    assert sum("CONVALESCE_FINGERPRINT_KEY" in line for line in trail.host_log()) == 1


def test_an_event_published_past_the_host_s_rules_reaches_the_receiver_clean(pipeline):
    document = make_document(["CANARYrow"])
    suite = document["payload"]["kwargs"]["validation_result_suite"]
    suite["meta"]["batch_spec"] = {
        "query": "SELECT * FROM orders WHERE shop = 'CANARYquery'",
        "reader_options": {"con": "postgresql://ann:CANARYcon@db/shop"},
    }
    environment = {
        **CREDENTIALS,
        "COPY": "CANARYrelaykey",
        "SKIPPED": "CANARYskipped",
        "TZ": CONTROL,
    }
    document["payload"]["settings"] = {
        "items": [{"kind": "environment", "name": n, "value": v} for n, v in environment.items()]
    }
    pipeline.publish([make_event(document)])
    assert markers_on(pipeline.records()) == markers_in(document)
    done = pipeline.drain(
        GX_SEND_SAMPLES="false",
        SEND_SOURCE="false",
        SETTINGS_SKIP="SKIPPED",
        FINGERPRINT_KEY="CANARYrelaykey",
        LOG_LEVEL="debug",
    )
    assert markers_in(pipeline.receiver.observations, done.stdout + done.stderr) == {CONTROL}


def test_rotation_loses_nothing_even_when_the_old_key_is_retired_too_early(pipeline, monkeypatch):
    (old_public, old_private), (new_public, new_private) = generate_keys(), generate_keys()

    def publish_sealed(public, marker):
        for name, value in pipeline.host_variables(SEAL_PUBLIC_KEY=public).items():
            monkeypatch.setenv(name, value)
        publish([marker])

    publish_sealed(old_public, "CANARYold")
    publish_sealed(new_public, "CANARYnew")
    pipeline.drain(SEAL_PRIVATE_KEYS=f"{old_private},{new_private}")
    assert markers_in(pipeline.receiver.observations) == {"CANARYold", "CANARYnew"}

    publish_sealed(old_public, "CANARYlate")
    pipeline.drain(SEAL_PRIVATE_KEYS=new_private)
    (letter,) = pipeline.dead_letters()
    assert markers_on([*pipeline.records(), letter]) == set()
    pipeline.run("dlq", "redrive", SEAL_PRIVATE_KEYS=f"{new_private},{old_private}")
    assert markers_in(pipeline.receiver.observations) == {"CANARYold", "CANARYnew", "CANARYlate"}
