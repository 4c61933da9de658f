import os
import pty
import shutil
import stat
import subprocess
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from convalesce_emit_gx.outbox.entry import (
    CorruptEntry,
    OutboxEntry,
    Target,
    read_entry,
    write_entry,
)
from convalesce_events.codec import decode
from convalesce_events.document import open_document
from convalesce_events.sealing import Keyring
from devtools.kafka import free_port
from tests.support.events import ids_of, make_document
from tests.support.hosts import BAD_KAFKA, checkpoint_document, finish, noise, set_topic_limit
from tests.support.pipeline import COMMAND
from tests.support.waiting import wait_for

SAVED_ENTRY = Path(__file__).with_name("fixtures") / "outbox_entry_v1.event"


def spool(host, count, document=None, **settings):
    host.configure(**BAD_KAFKA, **settings)
    results = [host.emit(document) for _ in range(count)]
    assert {result["status"] for result in results} == {"spooled"}
    host.configure()
    return ids_of(results)


def test_an_entry_saved_by_the_first_release_still_opens():
    record = read_entry(SAVED_ENTRY.read_bytes())
    event = decode(record.value)
    assert (record.target, record.key) == (("convalesce.gx.validations", ()), b"nightly")
    assert str(event["observation_id"]) == "00000000-0000-4000-8000-000000000001"
    suite = open_document(event, Keyring())["payload"]["kwargs"]["validation_result_suite"]
    assert suite["results"][0]["result"]["partial_unexpected_list"] == ["lost"]


def test_an_entry_saved_by_the_second_release_keeps_its_cluster_and_is_published_whole(host):
    saved = SAVED_ENTRY.with_name("outbox_entry_v2.event")
    entry = read_entry(saved.read_bytes())
    assert entry.target == ("convalesce.gx.validations", ("127.0.0.1:9",))
    queue = host.pipeline.outbox / "convalesce-outbox" / "saved.waiting"
    queue.mkdir(parents=True)
    shutil.copy(saved, queue)

    assert host.flush().for_others == 1
    assert host.flush(adopt=True).published == 1
    assert [(each.key(), each.value()) for each in host.pipeline.records()] == [entry.record]
    assert open_document(host.events()[0], Keyring()) == make_document()


@given(st.binary(), st.binary(), st.data())
def test_an_entry_reads_back_whole_or_not_at_all(key, value, data):
    written = OutboxEntry(Target("a.topic", ("a:1", "b:2")), key, value)
    entry = write_entry(written)
    assert read_entry(entry) == written
    place = data.draw(st.integers(0, len(entry) - 1))
    for damaged in (entry[:place], entry[:place] + bytes([entry[place] ^ 1]) + entry[place + 1 :]):
        with pytest.raises(CorruptEntry):
            read_entry(damaged)


def test_the_outbox_is_private(lone_host):
    spool(lone_host, 1)
    paths = [lone_host.pipeline.outbox, *lone_host.pipeline.outbox.rglob("*")]
    assert {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in paths} == {
        (True, 0o700),
        (False, 0o600),
    }


def test_the_default_outbox_is_in_the_users_home(lone_host, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    lone_host.configure(SPOOL_DIR=None).emit()
    report = lone_host.outbox()
    assert (report.waiting, report.problem) == (1, None)
    assert report.folder.is_relative_to(tmp_path)


def test_a_good_publish_drains_the_outbox_oldest_first(host):
    waiting = spool(host, 5)
    wait_for(lambda: host.emit() and not host.waiting_files(), "an empty outbox")
    assert [each for each in host.ids() if each in waiting] == waiting


def test_a_checkpoint_gives_a_long_backlog_only_its_share(host):
    spool(host, 1)
    [entry] = host.waiting_files()
    for number in range(5_000):
        os.link(entry, entry.with_name(f"{number}.event"))
    start = time.monotonic()
    assert host.emit()["status"] == "published"
    assert time.monotonic() - start < 1.5
    wait_for(lambda: host.emit() and len(host.waiting_files()) < 5_000, "some progress")
    assert host.waiting_files()


def test_flush_publishes_each_entry_to_its_own_topic(host):
    ours = spool(host, 150)
    theirs = spool(host, 2, TOPIC=host.pipeline.dead_letter_topic)
    progress = []

    report = host.flush(lambda done, total: progress.append((done, total)))

    assert (report.published, report.remaining, report.set_aside, report.problem) == (
        152,
        0,
        0,
        None,
    )
    assert progress[-1] == (152, 152)
    assert host.ids() == ours
    assert host.ids(host.pipeline.dead_letter_topic) == theirs
    assert host.outbox().bytes == 0


def test_entries_for_a_missing_topic_wait_without_blocking_others(host, caplog):
    spool(host, 1, TOPIC="a.missing.topic")
    ours = spool(host, 2)
    report = host.configure(TOPIC="another.missing.topic").flush()
    assert (report.published, report.remaining) == (2, 1)
    assert "a.missing.topic still wait: the topic does not exist" in report.problem
    assert host.ids() == ours
    assert [host.configure().emit()["status"] for _ in range(2)] == ["published"] * 2
    assert len(host.waiting_files()) == 1


def test_a_torn_entry_is_set_aside_and_reported(host, caplog):
    first, _, last = spool(host, 3)
    torn = host.waiting_files()[1]
    os.truncate(torn, 100)

    report = host.flush()

    assert (report.published, report.remaining, report.set_aside) == (2, 0, 1)
    assert host.ids() == [first, last]
    assert (report.folder / "set-aside" / torn.name).stat().st_size == 100
    assert torn.name in caplog.text
    assert "set-aside" in report.problem
    assert host.outbox().problem == report.problem


def test_what_a_killed_writer_left_long_ago_is_recovered(host):
    ids = spool(host, 2)
    old, recent = (
        path.replace(path.parents[1] / "incoming" / path.name) for path in host.waiting_files()
    )
    os.utime(old, (0, 0))
    assert host.flush().published == 1
    assert host.ids() == ids[:1]
    assert recent.exists()


def test_an_entry_too_large_for_the_topic_is_kept_aside_until_the_limit_is_raised(bare_host):
    bare_host.pipeline.create_topics(max_message_bytes=50_000)
    large = spool(bare_host, 1, make_document(noise(100_000)))
    # Together these are over the limit too, so they must not be sent as one batch.
    small = spool(bare_host, 20, make_document(noise(5_000)))

    report = bare_host.flush()
    assert (report.published, report.remaining, report.set_aside) == (20, 0, 1)
    assert bare_host.flush().set_aside == 1

    set_topic_limit(bare_host.pipeline, 1_000_000)
    assert bare_host.flush().problem is None
    assert bare_host.ids() == small + large


def test_files_that_are_not_ours_are_left_alone(host):
    host.pipeline.outbox.mkdir()
    foreign = host.pipeline.outbox / "batch-1.json.gz"
    foreign.write_bytes(b"x" * 10_000)
    spool(host, 1, SPOOL_MAX_BYTES=5_000)
    assert host.flush()[:3] == (1, 0, 0)
    assert foreign.read_bytes() == b"x" * 10_000


def test_a_full_outbox_refuses_the_new_result_loudly_and_keeps_the_old(lone_host, caplog):
    lone_host.configure(SPOOL_MAX_BYTES=3_000)
    results = [lone_host.emit() for _ in range(10)]

    kept = [result for result in results if result["status"] == "spooled"]
    assert 2_000 < lone_host.outbox().bytes <= 3_000
    assert kept == results[: len(lone_host.waiting_files())]
    assert (results[-1]["convalesce_emitted"], results[-1]["status"]) == (False, "lost")
    assert "CONVALESCE_SPOOL_MAX_BYTES" in results[-1]["error"]
    assert caplog.records[-1].levelname == "ERROR"

    shutil.rmtree(lone_host.waiting_files()[0].parent)
    wait_for(lambda: lone_host.emit()["status"] == "spooled", "room after files were deleted")


def test_a_result_is_spooled_with_all_its_chunks_or_none(lone_host):
    lone_host.configure(SPOOL_MAX_BYTES=15_000, MAX_BODY_BYTES=10_000)
    assert lone_host.emit(checkpoint_document(1, 10, 2_000))["status"] == "lost"
    assert lone_host.waiting_files() == []


def test_a_damaged_running_total_is_counted_again(lone_host):
    spool(lone_host, 3)
    report = lone_host.outbox()
    (report.folder / "usage").write_bytes(b"\xff" * 100)
    assert lone_host.configure(SPOOL_MAX_BYTES=report.bytes + 10).emit()["status"] == "lost"
    assert lone_host.configure().emit()["status"] == "spooled"


def test_a_full_disk_gives_lost_and_leaves_nothing_behind(lone_host):
    script = """
        import resource
        publish()
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
        publish()
    """
    (first, second), errors = finish(lone_host.start(script))
    assert (first["status"], second["status"]) == ("spooled", "lost")
    assert "CONVALESCE_SPOOL_DIR" in second["error"]
    assert "this result is lost" in errors
    assert len(list(lone_host.pipeline.outbox.rglob("*.event"))) == 1


def test_a_folder_that_cannot_be_made_gives_lost_and_fails_inspection(lone_host):
    lone_host.pipeline.outbox.write_text("a file is in the way")
    result = lone_host.emit()
    assert result["status"] == "lost"
    assert lone_host.outbox().problem in result["error"]


def test_an_unusable_outbox_does_not_stop_publishing(host):
    host.pipeline.outbox.write_text("a file is in the way")
    assert host.emit()["status"] == "published"


def test_flush_of_an_empty_outbox_needs_no_kafka(lone_host):
    report = lone_host.flush()
    assert (report.published, report.remaining, report.problem) == (0, 0, None)


def test_flush_publishes_nothing_in_a_dry_run(host):
    spool(host, 1)
    report = host.configure(DRY_RUN="on").flush()
    assert report.remaining == 1
    assert "CONVALESCE_DRY_RUN" in report.problem


@pytest.mark.slow
def test_flush_keeps_everything_when_the_broker_is_stopped(lone_host):
    spool(lone_host, 2)
    report = lone_host.configure(
        KAFKA_BOOTSTRAP_SERVERS=f"127.0.0.1:{free_port()}", PUBLISH_TIMEOUT=1
    ).flush()
    assert (report.published, report.remaining) == (0, 2)
    assert "CONVALESCE_KAFKA_BOOTSTRAP_SERVERS" in report.problem


def test_flush_shows_progress_on_a_terminal_only(host):
    spool(host, 3)
    assert host.pipeline.run("flush").stderr == ""
    spool(host, 3)
    screen, terminal = pty.openpty()
    subprocess.run(
        [*COMMAND, "flush"], env={**os.environ, "TERM": "xterm"}, stderr=terminal, check=True
    )
    os.close(terminal)
    assert b"Publishing" in os.read(screen, 10_000)
