"""How spooled results get out without an operator: in the background, at exit, and by `flush`."""

import json
import os
import re
import stat
import time
from pathlib import Path

import pytest

import convalesce_emit_gx
from devtools.kafka import free_port
from tests.support.events import ids_of
from tests.support.hosts import BAD_KAFKA, checkpoint_document, finish
from tests.support.loopback import LoadBalancer
from tests.support.waiting import wait_for

MANUAL = Path(__file__).parents[3] / "docs" / "guides" / "publish-from-a-checkpoint.md"


def broker_port(host):
    return int(host.pipeline.bootstrap.split(",")[0].rpartition(":")[2])


def test_an_entry_is_synced_whole_before_it_waits_and_its_folder_after(lone_host, monkeypatch):
    synced, fsync = [], os.fsync

    def note(descriptor):
        found = os.fstat(descriptor)
        size = found.st_size if stat.S_ISREG(found.st_mode) else None
        synced.append((found.st_ino, size, len(lone_host.waiting_files())))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", note)
    lone_host.emit()

    [entry] = lone_host.waiting_files()
    assert (entry.stat().st_ino, entry.stat().st_size, 0) in synced
    assert (entry.parent.stat().st_ino, None, 1) in synced


def test_a_live_process_drains_when_kafka_returns(host):
    # It takes connections, and forwards them only once it is entered.
    balancer = LoadBalancer(broker_port(host))
    host.configure(KAFKA_BOOTSTRAP_SERVERS=f"127.0.0.1:{balancer.port}", PUBLISH_TIMEOUT=1)
    results = [host.emit() for _ in range(60)]
    assert len(host.waiting_files()) == 60

    with balancer:
        wait_for(lambda: not host.waiting_files(), "an empty outbox")
    assert set(host.ids()) == set(ids_of(results))


@pytest.mark.parametrize(
    "ending",
    [
        "job()",
        "worker = multiprocessing.get_context('fork').Process(target=job); worker.start(); "
        "worker.join()",
    ],
    ids=["process", "forked worker"],
)
def test_an_ending_process_tries_once_more(bare_host, ending):
    script = f"""
        import multiprocessing
        from convalesce_emit_gx.outbox import spool
        from tests.support.pipeline import Pipeline
        from pathlib import Path
        spool.Spool._drain = lambda _: None  # so that only the last try can publish it
        spool._SHORTEST_LAST_TRY_SECONDS = 20  # for a busy test machine
        def job():
            publish()
            Pipeline({bare_host.pipeline.bootstrap!r}, Path()).create_topic(
                {bare_host.pipeline.topic!r}
            )
        {ending}
    """
    [result], _ = finish(bare_host.start(script))
    assert result["status"] == "spooled"
    assert bare_host.ids() == [result["observation_id"]]
    assert bare_host.waiting_files() == []


def test_flush_publishes_a_backlog_and_counts_what_is_left(host):
    host.configure(**BAD_KAFKA)
    ours = [host.emit() for _ in range(60)]
    host.configure(KAFKA_BOOTSTRAP_SERVERS="127.0.0.1:9", **BAD_KAFKA).emit()
    # A checkpoint's deadline, too short for any broker, does not bind `flush`.
    host.configure(PUBLISH_TIMEOUT=0.01)

    assert convalesce_emit_gx.flush(timeout=0) == 61
    assert convalesce_emit_gx.flush(timeout=60) == 1
    assert set(host.ids()) == set(ids_of(ours))


def test_flush_counts_an_entry_that_was_set_aside(host):
    host.configure(**BAD_KAFKA).emit()
    os.truncate(host.waiting_files()[0], 100)
    host.configure()
    assert convalesce_emit_gx.flush(timeout=60) == 1


def test_flush_gives_up_at_its_timeout(lone_host):
    lone_host.emit()
    lone_host.configure(KAFKA_BOOTSTRAP_SERVERS=f"127.0.0.1:{free_port()}", PUBLISH_TIMEOUT=300)
    start = time.monotonic()
    assert convalesce_emit_gx.flush(timeout=0.5) == 1
    assert time.monotonic() - start < 5


def test_flush_needs_no_kafka_for_an_empty_outbox_and_names_a_bad_setting(lone_host, caplog):
    assert convalesce_emit_gx.flush() == 0
    lone_host.emit()
    assert convalesce_emit_gx.flush(timeout=300) == 1
    assert "not flushed: CONVALESCE_KAFKA_BOOTSTRAP_SERVERS is not set" in caplog.text


def run_the_manuals_recipe(host, during_the_run="", **settings):
    section = MANUAL.read_text().partition("## A job with no lasting disk")[2]
    recipe = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    checkpoint = f"class checkpoint:\n    def run():\n        publish(); {during_the_run}\n"
    process = host.start(checkpoint + recipe.replace("timeout=60", "timeout=20"), **settings)
    output, errors = process.communicate(timeout=60)
    return process.returncode, json.loads(output), errors


def test_the_recipe_for_a_job_with_no_disk_outlasts_an_outage(bare_host):
    pipeline = bare_host.pipeline
    recover = (
        "from tests.support.pipeline import Pipeline; from pathlib import Path; "
        f"Pipeline({pipeline.bootstrap!r}, Path()).create_topic({pipeline.topic!r})"
    )
    code, result, errors = run_the_manuals_recipe(bare_host, recover)
    assert (code, result["status"]) == (0, "spooled"), errors
    assert set(bare_host.ids()) == {result["observation_id"]}


@pytest.mark.parametrize(
    ("settings", "status"),
    [({}, "spooled"), ({"SPOOL_MAX_BYTES": 0}, "lost"), ({"DRY_RUN": "on"}, "disabled")],
)
def test_the_recipe_fails_the_job_if_the_result_is_not_in_kafka(lone_host, settings, status):
    code, result, errors = run_the_manuals_recipe(lone_host, **settings)
    assert (code, result["status"]) == (1, status)
    assert "RuntimeError" in errors


def test_the_list_gives_each_waiting_id_once_and_publishes_nothing(host):
    assert host.pipeline.run("flush", "--list").stdout == ""
    host.configure(**BAD_KAFKA, MAX_BODY_BYTES=10_000)
    results = [host.emit(), host.emit(checkpoint_document(1, 10, 2_000)), host.emit()]
    results.append(host.configure(KAFKA_BOOTSTRAP_SERVERS="127.0.0.1:9", **BAD_KAFKA).emit())
    first = min(host.waiting_files(), key=lambda path: path.name)
    first.replace(first.parents[1] / "set-aside" / first.name)

    done = host.pipeline.run("flush", "--list")
    assert (done.returncode, done.stdout.split()) == (0, ids_of(results))
    assert host.ids() == []

    os.truncate(max(host.waiting_files(), key=lambda path: path.name), 100)
    done = host.pipeline.run("flush", "--list", "--json")
    assert json.loads(done.stdout) == {"ids": ids_of(results[:3]), "unreadable": 1}
    assert done.returncode == 3
