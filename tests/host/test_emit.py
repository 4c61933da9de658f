import errno
import logging
import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import orjson
import pytest

from convalesce_emit_gx import collect_outcomes, kafka
from convalesce_emit_gx.emit import emit
from convalesce_emit_gx.errors import NotAResult
from convalesce_events.codec import decode
from convalesce_events.config.fields import load
from convalesce_events.config.settings import HostSettings
from convalesce_events.document import open_document
from convalesce_events.errors import SettingsError
from convalesce_events.sealing import Keyring, generate_keys
from tests.support.events import ids_of, make_document
from tests.support.hosts import BAD_KAFKA, NO_KAFKA, checkpoint_document

MARKER = "marker-value-7f3a"


def never_built():
    pytest.fail("the document was built")


def test_a_published_result_is_on_the_topic_when_emit_returns(host):
    before = time.time()
    result = host.emit()

    [record] = host.pipeline.records()
    event = decode(record.value())
    assert result == {
        "convalesce_emitted": True,
        "redacted": False,
        "status": "published",
        "observation_id": str(event["observation_id"]),
    }
    assert open_document(event, Keyring()) == make_document()
    assert record.key() == b"warehouse/orders/orders"
    assert before - 1 <= record.timestamp()[1] / 1000 <= time.time()
    assert not host.pipeline.outbox.exists()


@pytest.mark.parametrize("settings", [{}, {"KAFKA_ACKS": 1}, {"KAFKA_REQUEST_REQUIRED_ACKS": 0}])
def test_published_means_that_every_in_sync_replica_has_it(host, monkeypatch, settings):
    asked, producer = [], kafka.Producer

    def start(config):
        asked.append({name: value for name, value in config.items() if name.endswith("acks")})
        return producer(config)

    monkeypatch.setattr(kafka, "Producer", start)
    assert host.configure(**settings).emit()["status"] == "published"
    assert asked == [{"acks": "all"}]


def test_a_checkpoints_runs_share_its_name_as_key(host):
    host.emit(checkpoint_document(2, 1, 50))
    assert [record.key() for record in host.pipeline.records()] == [b"nightly"]


def test_a_missing_topic_spools_promptly_is_not_created_and_recovers(bare_host):
    start = time.monotonic()
    first = bare_host.emit()

    assert time.monotonic() - start < 5
    assert first["status"] == "spooled"
    assert "convalesce-relay topics create" in first["cause"]
    assert bare_host.pipeline.topic not in bare_host.pipeline.admin.list_topics(timeout=30).topics
    bare_host.pipeline.create_topics()
    results = [first, *bare_host.emit_until_published()]
    bare_host.flush()
    assert set(bare_host.ids()) == set(ids_of(results))


def test_a_topic_deleted_under_a_running_host_is_named(host):
    host.configure(PUBLISH_TIMEOUT=5).emit()
    host.pipeline.admin.delete_topics([host.pipeline.topic])[host.pipeline.topic].result(30)
    time.sleep(0.3)
    result = host.emit()
    assert result["status"] == "spooled"
    assert "the topic does not exist" in result["cause"]


def test_settings_are_read_again_when_they_change(host):
    host.emit()
    moved = host.configure(TOPIC=host.pipeline.dead_letter_topic, GX_SEND_SAMPLES="no").emit()
    assert moved["redacted"] is True
    assert host.ids(host.pipeline.dead_letter_topic) == [moved["observation_id"]]


def test_an_invalid_topic_name_spools_for_the_topic_that_is_set_later(host):
    result = host.configure(TOPIC="no spaces allowed").emit()
    assert result["status"] == "spooled"
    assert "CONVALESCE_TOPIC is not valid" in result["cause"]
    assert host.configure().flush().published == 1
    assert host.ids() == [result["observation_id"]]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (NO_KAFKA, "CONVALESCE_KAFKA_BOOTSTRAP_SERVERS is not set"),
        ({"KAFKA_LINGR_MS": "5"}, "CONVALESCE_KAFKA_LINGR_MS is not a Kafka client property"),
        ({"KAFKA_CONFIG_FILE": "/no/such/file"}, "CONVALESCE_KAFKA_CONFIG_FILE: cannot read"),
        ({"KAFKA_SASL_PASSWORD_FILE": "/no/such/file"}, "CONVALESCE_KAFKA_SASL_PASSWORD_FILE"),
    ],
)
def test_bad_kafka_settings_spool_and_name_the_fix_and_the_folder(
    lone_host, caplog, settings, named
):
    result = lone_host.configure(**settings).emit()
    assert (result["convalesce_emitted"], result["status"]) == (True, "spooled")
    assert named in result["cause"]
    assert named in caplog.text
    assert str(lone_host.pipeline.outbox) in caplog.text
    assert len(lone_host.waiting_files()) == 1


@pytest.mark.parametrize("value", ["false", "OFF", "flase"])
def test_a_disabled_host_builds_nothing(lone_host, value):
    lone_host.configure(ENABLED=value)
    result = emit(never_built, gx_version="1.25.0")
    assert (result["convalesce_emitted"], result["status"]) == (False, "disabled")


def test_a_dry_run_logs_the_header_alone(host, caplog):
    result = host.configure(DRY_RUN="true").emit(make_document([MARKER]))
    assert (result["convalesce_emitted"], result["status"]) == (False, "disabled")
    assert "expect_column_values_to_be_in_set" in caplog.text
    assert MARKER not in caplog.text
    assert host.pipeline.records() == []
    assert not host.pipeline.outbox.exists()


def test_an_unreadable_privacy_switch_withholds_and_warns_once(lone_host, caplog):
    lone_host.emit(make_document([MARKER]))
    assert MARKER in lone_host.spooled_text()

    lone_host.configure(GX_SEND_SAMPLES="flase", SEND_SETTINGS="ture")
    results = [lone_host.emit(make_document([MARKER])) for _ in range(2)]

    assert [result["redacted"] for result in results] == [True, True]
    assert MARKER not in lone_host.spooled_text()
    assert '"settings"' not in lone_host.spooled_text()
    assert caplog.text.count("CONVALESCE_GX_SEND_SAMPLES is not valid") == 1


def test_another_bad_setting_takes_its_default_in_a_checkpoint_and_is_refused_elsewhere(
    lone_host, caplog
):
    assert lone_host.configure(PUBLISH_TIMEOUT="soon").emit()["status"] == "spooled"
    assert "CONVALESCE_PUBLISH_TIMEOUT is not valid: set it to a number" in caplog.text
    for value in ("soon", "nan", "0"):
        with pytest.raises(SettingsError, match="CONVALESCE_PUBLISH_TIMEOUT is not valid"):
            load(HostSettings, {"publish_timeout": value})


def test_a_sealed_result_opens_with_the_relays_key_from_topic_and_outbox(host):
    public, private = generate_keys()
    host.configure(SEAL_PUBLIC_KEY=public, **BAD_KAFKA).emit(make_document([MARKER]))
    assert MARKER.encode() not in host.waiting_files()[0].read_bytes()
    host.configure(SEAL_PUBLIC_KEY=public).emit(make_document([MARKER]))
    host.flush()

    keyring = Keyring([private])
    events = host.events()
    assert [event["seal_key_id"] for event in events] == keyring.key_ids * 2
    assert [open_document(event, keyring) for event in events] == [make_document([MARKER])] * 2


@pytest.mark.parametrize(
    "settings",
    [
        {"SEAL_PUBLIC_KEY": "cvpub1oops"},
        {"SEAL_PUBLIC_KEY": generate_keys()[1]},
        {"SEAL_PUBLIC_KEY_FILE": "/no/such/file"},
    ],
    ids=["mistyped", "private", "no file"],
)
def test_a_bad_seal_key_loses_the_result_rather_than_write_it_plain(lone_host, caplog, settings):
    result = lone_host.configure(**settings).emit()
    assert (result["convalesce_emitted"], result["status"]) == (False, "lost")
    assert "CONVALESCE_SEAL_PUBLIC_KEY" in result["error"]
    assert caplog.records[-1].levelname == "ERROR"
    assert not lone_host.pipeline.outbox.exists()


@pytest.mark.parametrize(
    ("lines", "settings"),
    [
        ("", {}),
        ("lingr.ms=5\n", {}),
        ("= not a setting\n", {}),
        ("sasl.username={{ API_KEY }}\n", {}),
        ("", {"KAFKA_LINGR_MS": 5}),
        ("", {"KAFKA_SASL_PASSWORD": "another-password"}),
        ("", {"TOPIC": "not a topic"}),
    ],
)
def test_the_password_in_the_properties_file_is_masked_whatever_else_is_wrong(
    lone_host, tmp_path, lines, settings
):
    file = tmp_path / "client.properties"
    file.write_text(f"{lines}bootstrap.servers=127.0.0.1:9\nsasl.password=tiger-lily-42\n")
    document = make_document()
    document["payload"]["kwargs"]["validation_result_suite"]["results"][0]["exception_info"] = {
        "raised_exception": True,
        "exception_message": "could not use tiger-lily-42 here",
    }
    lone_host.emit(document)
    assert "tiger-lily-42" in lone_host.spooled_text()
    lone_host.configure(KAFKA_CONFIG_FILE=file, PUBLISH_TIMEOUT=0.05, **settings).emit(document)
    assert "could not use *** here" in lone_host.spooled_text()


@pytest.mark.parametrize(
    "keys",
    [{}, {"INGEST_KEY": "known-to-convalesce", "FINGERPRINT_KEY_FILE": "/no/such/file"}],
    ids=["no key", "unreadable fingerprint key"],
)
def test_without_a_key_credential_settings_stay_home_with_one_warning(
    lone_host, monkeypatch, caplog, keys
):
    monkeypatch.setenv("DB_PASSWORD", MARKER)
    monkeypatch.setenv("REGION", "eu-west")
    lone_host.configure(SEND_SETTINGS="true", **keys)
    lone_host.emit()
    lone_host.emit()

    items = orjson.loads(lone_host.spooled_text())["payload"]["settings"]["items"]
    assert {"kind": "environment", "name": "REGION", "value": "eu-west"} in items
    assert "DB_PASSWORD" not in [item["name"] for item in items]
    assert caplog.text.count("to send their fingerprints") == 1


@pytest.mark.parametrize(
    ("error", "told"),
    [(NotAResult("expected a result"), "expected a result"), (KeyError(MARKER), "KeyError")],
)
def test_a_failure_to_build_is_reported_without_its_text(lone_host, caplog, error, told):
    def build():
        raise error

    result = emit(build, gx_version="1.25.0")
    assert (result["convalesce_emitted"], result["status"]) == (False, "lost")
    assert told in result["error"]
    assert MARKER not in result["error"] + caplog.text


def test_glues_prefix_works(lone_host, monkeypatch):
    monkeypatch.setenv("CUSTOMER_CONVALESCE_SPOOL_DIR", os.environ["CONVALESCE_SPOOL_DIR"])
    monkeypatch.delenv("CONVALESCE_SPOOL_DIR")
    assert uuid.UUID(lone_host.emit()["observation_id"])
    assert len(lone_host.waiting_files()) == 1


def test_a_caller_may_give_the_id_time_host_and_labels(lone_host):
    given = {
        "observation_id": uuid.uuid4(),
        "emitted_at": datetime(2024, 5, 1, tzinfo=timezone.utc),
        "host": "elsewhere",
    }
    lone_host.configure(LABELS="team=risk,env=prod,source=postgresql://u:hunter2@h/x")
    lone_host.emit(**given, labels={"env": "test"})
    event = lone_host.spooled_event()
    assert {name: event[name] for name in given} == given
    assert event["labels"] == {"team": "risk", "env": "test", "source": "postgresql://u:***@h/x"}


def test_an_event_says_how_many_wait_in_the_outbox(host):
    host.configure(**BAD_KAFKA)
    host.emit()
    host.emit()
    host.configure().emit()
    host.flush()
    host.emit()
    assert [event["outbox_depth"] for event in host.events()] == [2, 0, 1, 0]


def test_outcomes_are_collected_for_this_thread_and_block_alone(lone_host):
    lone_host.emit()
    with collect_outcomes() as outer, ThreadPoolExecutor() as pool:
        first = lone_host.emit()
        pool.submit(lone_host.emit).result()
        with collect_outcomes() as inner:
            second = lone_host.configure(ENABLED="no").emit()
    lone_host.emit()
    assert (outer, inner) == ([first, second], [second])


def test_a_log_handler_that_raises_changes_nothing(lone_host, monkeypatch):
    # Its `emit` raises NotImplementedError.
    monkeypatch.setattr(logging.getLogger("convalesce_emit_gx"), "handlers", [logging.Handler()])
    assert lone_host.emit()["status"] == "spooled"


def test_variables_and_a_host_name_that_are_not_utf_8_cost_no_result(lone_host, monkeypatch):
    name = os.fsdecode("café".encode("latin-1"))
    monkeypatch.setenv("CITY", name)
    lone_host.configure(**NO_KAFKA, LABELS=f"team={name}", SEND_SETTINGS="true")
    assert lone_host.emit(host=name)["status"] == "spooled"
    event = lone_host.spooled_event()
    assert event["host"] == event["labels"]["team"] == "caf\\udce9"


@pytest.mark.parametrize(("code", "status"), [(errno.EINVAL, "spooled"), (errno.EIO, "lost")])
def test_a_volume_that_cannot_sync_is_used_unless_it_fails(lone_host, monkeypatch, code, status):
    def fsync(_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fsync)
    assert lone_host.emit()["status"] == status


def test_a_url_is_not_taken_for_the_outboxs_folder(lone_host, monkeypatch, tmp_path, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    assert lone_host.configure(**NO_KAFKA, SPOOL_DIR="s3://lake/gx").emit()["status"] == "spooled"
    assert "CONVALESCE_SPOOL_DIR is not valid" in caplog.text
    assert [each.name for each in tmp_path.iterdir()] == ["state"]


def test_the_topic_under_a_kafka_name_is_pointed_to_its_variable(host):
    assert "did you mean CONVALESCE_TOPIC?" in host.configure(KAFKA_TOPIC="gx").emit()["cause"]
