import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gx.delivery import result_for, suites_in
from tests.gx.project import V1

EXAMPLES = Path(__file__).parents[2] / "examples"
IN_SET = "expect_column_values_to_be_in_set"
ROW_COUNT = "expect_table_row_count_to_be_between"


@pytest.fixture
def example(monkeypatch):
    def main_of(script):
        monkeypatch.syspath_prepend((EXAMPLES / script).parent)
        return runpy.run_path(str(EXAMPLES / script))["main"]

    return main_of


def test_the_events_lab_passes_then_reports_an_unknown_type(delivery, example, tmp_path, capsys):
    lab = example("github_archive/lab.py")
    assert lab([str(tmp_path)]) == 0
    clean = delivery.suite()
    tiers = [result["expectation_config"]["meta"]["tier"] for result in clean["results"]]
    assert (clean["success"], clean["statistics"]["successful_expectations"]) == (True, 11)
    assert sorted(tiers) == ["blocking"] * 8 + ["informational"] + ["warning"] * 2
    assert "11 of 11 passed" in capsys.readouterr().out

    assert lab([str(tmp_path), "--unknown-type"]) == 0
    spoiled = delivery.suite()
    result = result_for(spoiled, IN_SET)
    assert spoiled["statistics"]["successful_expectations"] == 10
    assert spoiled["meta"]["batch_spec"]["path"].endswith("events_2024-01-02.parquet")
    assert result["result"]["unexpected_count"] == 1
    assert result["result"]["partial_unexpected_list"] == ["MysteryEvent"]
    assert result["expectation_config"]["meta"]["tier"] == "warning"
    pages = tmp_path.glob("*/uncommitted/data_docs/local_site/validations/**/*.html")
    assert sorted("MysteryEvent" in page.read_text() for page in pages) == [False, True]

    if not V1:
        command = [Path(sys.executable).with_name("great_expectations"), "checkpoint", "run"]
        done = subprocess.run([*command, "github_events"], cwd=tmp_path, capture_output=True)
        assert b"10 of 11" in done.stdout, done.stdout + done.stderr
        assert result_for(delivery.suite(), IN_SET)["result"] == result["result"]


def test_each_batch_of_trips_arrives_as_the_one_validated(delivery, example):
    example("trip_batches/trips.py")([])
    observations = delivery.observations()
    arrived = {}
    for payload in (each["payload"] for each in observations):
        config = payload["kwargs"].get("checkpoint_result", {}).get("checkpoint_config", {})
        for suite in suites_in(payload):
            name = config.get("name") or suite["meta"]["checkpoint_name"]
            arrived.setdefault(name, []).append(suite)
    rows = {
        name: [result_for(suite, ROW_COUNT)["result"]["observed_value"] for suite in suites]
        for name, suites in arrived.items()
    }
    assert rows == {
        "last_file": [300],
        "last_month_of_table": [300],
        "chosen_file": [100],
        "chosen_month_of_table": [100],
        "several_requests": [300, 300] if V1 else [100, 200, 300],
        "run_time_frame": [50],
        **({} if V1 else {"auto": [300], "assistant": [300]}),
    }
    assert json.dumps(observations).count('"dataset_name": "main.trips"') == (2 if V1 else 1)
    for name, source in [] if V1 else [("auto", "config"), ("assistant", "details")]:
        config = result_for(arrived[name][0], IN_SET)["expectation_config"]
        assert sorted(config["kwargs"]["value_set"]) == ["N", "Y"]
        assert f"profiler_{source}" in config["meta"]


@pytest.mark.parametrize(
    ("files", "cause"), [([], "has no file named like"), (["a_2024-01.csv"], "fare_amount")]
)
def test_a_folder_without_trips_is_refused_with_the_cause(example, tmp_path, capsys, files, cause):
    for name in files:
        (tmp_path / name).write_text("a,b\n1,2\n")
    with pytest.raises(SystemExit):
        example("trip_batches/trips.py")(["--trips", str(tmp_path)])
    assert cause in capsys.readouterr().err.splitlines()[-1]
