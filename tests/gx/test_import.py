import json
from datetime import datetime, timezone

import pytest

from convalesce_events.codec import decode
from tests.gx.delivery import suites_in
from tests.gx.project import EXPECTATIONS, FILLED, NOTES, WITHOUT_OUR_ACTION, Project


@pytest.mark.parametrize("samples", ["true", "false"])
def test_a_real_projects_results_arrive_under_the_hosts_rules(pipeline, tmp_path, samples):
    (tmp_path / "project").mkdir()
    project = Project(tmp_path / "project", saved=True)
    start = datetime.now(timezone.utc)
    project.run((project.table(), [*EXPECTATIONS, FILLED]), parameters=NOTES, **WITHOUT_OUR_ACTION)
    project.run((project.frame(), EXPECTATIONS[:1]), **WITHOUT_OUR_ACTION)
    end = datetime.now(timezone.utc)

    done = pipeline.run("import", project.folder, "--json", GX_SEND_SAMPLES=samples)
    assert (done.returncode, json.loads(done.stdout)["imported"]) == (0, 2)
    events = [decode(record.value()) for record in pipeline.records()]
    assert all(start <= event["emitted_at"] <= end for event in events)
    assert [len(event["expectations"]) for event in events] == [7, 1]

    pipeline.drain()
    table, frame = (each["payload"] for each in pipeline.receiver.observations)
    assert table["datasources"] == {"warehouse": {"type": "sqlite", "database": None}}
    assert suites_in(table)[0]["statistics"]["evaluated_expectations"] == 7
    for value in ("paid", "lost", "passing-note"):
        assert (value in json.dumps(table)) is (samples == "true")
    assert "passing-note" not in json.dumps(frame)
