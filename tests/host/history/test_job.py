import json
import subprocess
import sys
import time
from datetime import datetime, timezone

import pytest

from convalesce_emit_gx.history.result_file import read_results
from convalesce_events.codec import decode
from devtools.kafka import free_port
from tests.support.events import ids_of, suite_result
from tests.support.pipeline import foreign_environment


def result_of(day, values=("lost",), **names):
    result = suite_result(values, **names)
    run_id = {"run_name": None, "run_time": f"2021-03-{day:02}T12:00:00.5+02:00"}
    result["meta"].update(run_id=run_id, great_expectations_version="0.18.3")
    return result


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "results"
    (folder / "deep").mkdir(parents=True)
    for day in (1, 2, 3):
        (folder / "deep" / f"{day}.json").write_text(json.dumps(result_of(day)))
    return folder


def events_on(pipeline):
    return [decode(record.value()) for record in pipeline.records()]


def test_ids_are_stable_times_are_the_runs_and_retention_counts_from_now(pipeline, folder):
    start = time.time()
    assert pipeline.run("import", folder).returncode == 0
    # As an editor on Windows would save it again, under another name.
    text = json.dumps(result_of(1), indent=2, sort_keys=True).replace("\n", "\r\n")
    (folder / "COPY.JSON").write_text(text, encoding="utf-8-sig")
    again = pipeline.run("import", folder, "--json", GX_SEND_SAMPLES="false")
    assert json.loads(again.stdout) == {
        "imported": 3,
        "repeated": 1,
        "skipped": 0,
        "later": 0,
        "dry_run": False,
    }

    events = events_on(pipeline)
    assert ids_of(events[:3]) == ids_of(events[3:])
    assert len(set(ids_of(events))) == 3
    assert events[0]["emitted_at"] == datetime(2021, 3, 1, 10, 0, 0, 500_000, timezone.utc)
    assert (events[0]["gx_version"], events[0]["labels"]) == ("0.18.3", {"imported": "true"})
    assert all(record.timestamp()[1] >= int(start * 1000) for record in pipeline.records())

    second_day = ("--since", "2021-03-02", "--until", "2021-03-03", "--label", "imported=true")
    shown = pipeline.run("tail", *second_day, "--json").stdout.splitlines()
    assert set(ids_of(map(json.loads, shown))) == set(ids_of(events[1:2]))
    assert pipeline.run("replay", *second_day).returncode == 0
    assert set(ids_of(pipeline.receiver.observations)) == set(ids_of(events[1:2]))


def test_damaged_files_are_named_and_skipped_and_the_rest_arrive(pipeline, folder):
    whole = json.dumps(result_of(9, ["row-value"]))
    damaged = {
        "cut.json": whole[:-30],
        "empty.json": "",
        "suite.json": '{"name": "row-value", "expectations": []}',
        "list.json": "[1]",
        "nested.json": "[" * 100_000,
        "timeless.json": json.dumps(suite_result(["row-value"])),
    }
    for name, text in damaged.items():
        (folder / name).write_text(text)
    (folder / "gone.json").symlink_to(folder / "nowhere")
    (folder / "loop").symlink_to(folder)
    (folder / "._hidden.json").write_text("x")
    (folder / "nan.json").write_text(json.dumps(result_of(4, [float("nan"), 2**70, "\udc80"])))
    # Another result with the same names and times is not taken for a copy.
    (folder / "twin.json").write_text(json.dumps(result_of(1, ["other"])))

    done = pipeline.run("import", folder, "--json")
    assert (done.returncode, json.loads(done.stdout)["skipped"]) == (3, len(damaged) + 1)
    assert all(name in done.stderr for name in [*damaged, "gone.json"])
    assert "row-value" not in done.stderr
    assert len(set(ids_of(events_on(pipeline)))) == 5


def test_until_leaves_out_what_the_action_has_published_since(pipeline, folder):
    done = pipeline.run("import", folder, "--until", "2021-03-03")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Left out 1 later result.")
    assert [event["emitted_at"].day for event in events_on(pipeline)] == [1, 2]


@pytest.mark.parametrize(
    "run_id",
    [
        "20210301T100000.000000Z",
        {"run_time": "2021-03-01T10:00:00"},
        {"run_time": "2021-03-01 05:00:00-05:00"},
    ],
)
def test_each_releases_way_to_write_the_time_is_read(tmp_path, run_id):
    result = suite_result(["lost"])
    result["meta"] = {"run_id": run_id, "great_expectations.__version__": "0.10.4"}
    (tmp_path / "old.json").write_text(json.dumps(result))
    (read,) = read_results(tmp_path / "old.json")
    assert read.run_time == datetime(2021, 3, 1, 10, tzinfo=timezone.utc)
    assert read.gx_version == "0.10.4"


def stored(tmp_path, version, run_time, **meta):
    result = suite_result(["lost"])
    result["meta"].update(meta, run_id={"run_time": run_time}, great_expectations_version=version)
    (tmp_path / "result.json").write_text(json.dumps(result))
    return tmp_path / "result.json"


@pytest.mark.parametrize(("version", "hour"), [("0.13.49", 17), ("0.15.50", 17), ("0.18.3", 10)])
def test_a_local_time_that_was_written_as_utc_is_put_right(tmp_path, version, hour):
    path = stored(
        tmp_path, version, "2021-03-01T10:00:00+00:00", validation_time="20210301T170002Z"
    )
    (read,) = read_results(path)
    assert read.run_time.hour == hour
    assert "2021-03-01T10:00:00+00:00" in read.identity


@pytest.mark.parametrize(
    ("run_time", "validated", "loaded", "imported"),
    [
        ("20200101T000000Z", "20240101T000000Z", "20240101T000000Z", 0),
        ("20200101T000000Z", "20200101T000000Z", "20240101T000000Z", 0),
        ("20300101T000000Z", "20300101T000000Z", "20210101T000000Z", 1),
    ],
    ids=["0.x backfill", "1.x backfill", "1.x run for a later day"],
)
def test_until_goes_by_the_clock(pipeline, tmp_path, run_time, validated, loaded, imported):
    times = {"validation_time": validated, "batch_markers": {"ge_load_time": loaded}}
    path = stored(tmp_path, "1.5.0", run_time, **times)
    done = pipeline.run("import", path, "--until", "2022-01-01", "--dry-run", "--json")
    assert json.loads(done.stdout)["imported"] == imported


def test_a_rule_for_any_named_dataset_covers_imported_results(pipeline, folder):
    policy = pipeline.folder / "policy.toml"
    policy.write_text('[[rule]]\ndataset_name = "shop.orders"\nvalues = "count"\n')
    pipeline.run("import", folder)
    pipeline.drain(POLICY_FILE=policy)
    assert len(pipeline.receiver.observations) == 3
    assert "lost" not in json.dumps(pipeline.receiver.observations)


def test_a_dry_run_needs_neither_gx_nor_kafka(folder):
    script = (
        "import sys; sys.modules.update(great_expectations=None, pandas=None, sqlalchemy=None);"
        "from convalesce_relay.cli import main; main()"
    )
    command = [sys.executable, "-c", script, "import", folder, "--dry-run"]
    done = subprocess.run(command, env=foreign_environment(), capture_output=True, text=True)
    assert done.stdout.startswith("Would import 3 results"), done.stderr


def test_with_kafka_away_it_fails_and_spools_nothing(pipeline, folder):
    away = {"KAFKA_BOOTSTRAP_SERVERS": f"127.0.0.1:{free_port()}", "PUBLISH_TIMEOUT": 0.2}
    done = pipeline.run("import", folder, **away)
    assert (done.returncode, done.stdout) == (1, "")
    assert "run it again" in done.stderr
    assert not [path for path in pipeline.outbox.rglob("*") if path.is_file()]
