"""A flow in real Prefect, which has an environment of its own: see `make test-all`."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from convalesce_events.codec import decode
from tests.support.pipeline import foreign_environment

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(600),
    pytest.mark.skipif(not find_spec("prefect"), reason="needs Prefect"),
]

FLOW = """
from prefect import flow, runtime, task
from tests.gx.project import ROW_COUNT, Project

def validate():
    project = Project(None)
    project.validate(project.frame(), ROW_COUNT)

@flow
def nightly():
    task(validate, name="called")()
    task(validate, name="submitted").submit().result()
    validate()
    return runtime.flow_run.id

print(nightly())
validate()
"""


def test_a_flow_and_its_tasks_each_publish_once_with_their_labels(pipeline, tmp_path):
    (tmp_path / "nightly.py").write_text(FLOW)
    prefect = {
        "PREFECT_HOME": str(tmp_path),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "DO_NOT_TRACK": "1",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    done = subprocess.run(
        [sys.executable, tmp_path / "nightly.py"],
        env={**foreign_environment(), **pipeline.host_variables(AUTOFORWARD="true"), **prefect},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    run = {"orchestrator": "prefect", "flow": "nightly", "run_id": done.stdout.split()[-1]}
    labels = [decode(record.value())["labels"] for record in pipeline.records()]
    assert labels == [{**run, "task": "called"}, {**run, "task": "submitted"}, run, {}]
