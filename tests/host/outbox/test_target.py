import json
import shutil
from pathlib import Path

import pytest

from convalesce_emit_gx.outbox.entry import Target, names_of_cluster
from devtools.kafka import free_port

SAVED_ENTRY = Path(__file__).with_name("fixtures") / "outbox_entry_v1.event"


def spool_for_staging(host, **settings):
    staging = {"KAFKA_BOOTSTRAP_SERVERS": f"127.0.0.1:{free_port()}", "PUBLISH_TIMEOUT": 0.05}
    return host.configure(**{**staging, **settings}).emit()["observation_id"]


@pytest.mark.parametrize(
    "staging",
    [
        {},
        {"KAFKA_LINGR_MS": 5},
        {"TOPIC": "not a topic"},
        {"KAFKA_BOOTSTRAP_SERVERS": None, "KAFKA_CONFIG_FILE": "/no/staging.properties"},
    ],
)
def test_stagings_entries_stay_out_of_production_until_adopted(host, caplog, staging):
    waiting = spool_for_staging(host, **staging)
    published = [host.configure().emit()["observation_id"] for _ in range(2)]
    assert caplog.text.count("flush --adopt") == 1

    report = host.flush()
    assert (report.published, report.remaining, report.for_others) == (0, 1, 1)
    assert host.outbox().for_others == 1
    assert host.ids() == published

    assert host.flush(adopt=True)[:2] == (1, 0)
    assert host.ids() == [*published, waiting]


def test_an_entry_for_another_cluster_stays_there_when_it_was_set_aside(host):
    spool_for_staging(host)
    [entry] = host.waiting_files()
    entry.replace(entry.parents[1] / "set-aside" / entry.name)
    assert host.configure().flush()[:3] == (0, 0, 1)


def test_the_command_counts_a_mistyped_topics_entries_and_adopts_them(host):
    waiting = host.configure(TOPIC=f"{host.pipeline.topic}x").emit()["observation_id"]

    assert "with --adopt" in host.pipeline.run("check", "--role", "host").stdout
    done = host.pipeline.run("flush", "--json")
    assert (done.returncode, json.loads(done.stdout)["for_others"]) == (3, 1)
    assert f"1 for topic {host.pipeline.topic}x" in done.stderr
    assert "flush --adopt" in done.stderr

    assert host.pipeline.run("flush", "--adopt").returncode == 0
    assert host.ids() == [waiting]


def test_what_was_spooled_before_kafka_was_set_up_drains_once_it_is(host):
    early = spool_for_staging(host, KAFKA_BOOTSTRAP_SERVERS=None)
    assert host.configure().flush()[:2] == (1, 0)
    assert host.ids() == [early]


def test_an_entry_of_the_first_release_drains_into_any_cluster(host):
    topic = "convalesce.gx.validations"
    if topic not in host.pipeline.admin.list_topics(timeout=30).topics:
        host.pipeline.create_topic(topic)
    queue = host.pipeline.outbox / "convalesce-outbox" / f"{topic}.waiting"
    queue.mkdir(parents=True)
    shutil.copy(SAVED_ENTRY, queue)
    assert host.flush()[:2] == (1, 0)
    assert "00000000-0000-4000-8000-000000000001" in host.ids(topic)


def cluster(servers, user=""):
    variables = {"kafka_bootstrap_servers": servers, "kafka_sasl_username": user}
    return names_of_cluster(variables)


@pytest.mark.parametrize(
    ("written", "draining", "same"),
    [
        (("a:1,b:1",), ("c:1, B:1",), True),
        (("a",), ("SASL_SSL://a:9092",), True),
        (("[::1]",), ("[::1]:9092",), True),
        (("a.example.com:1", "old-user"), ("a.example.com:1", "new-user"), True),
        (("kafka:9092",), ("kafka:9092", "a login that was forgotten"), True),
        (("a:1",), ("a:2",), False),
        (("x.confluent.cloud:9092", "STAGING"), ("x.confluent.cloud:9092", "PRODUCTION"), False),
    ],
)
def test_a_cluster_is_known_by_any_of_its_addresses(written, draining, same):
    assert Target("t", cluster(*written)).is_on(cluster(*draining)) is same
