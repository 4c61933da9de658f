"""The example DAG in real Airflow, which has environments of its own: see `make test-all`."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

from convalesce_events.codec import decode
from tests.support.pipeline import foreign_environment

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("airflow"), reason="needs Airflow"),
]

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "airflow_dag"
LOOK_AROUND = """
import sys
from airflow import DAG
from airflow.decorators import task

@task
def look():
    ours = {name for name in sys.modules if "convalesce" in name or name == "great_expectations"}
    open(__file__ + ".seen", "w").write(" ".join(ours))

with DAG("look", schedule=None):
    look()
"""
VALIDATE = """
import subprocess, sys
from datetime import timedelta
from airflow import DAG
from airflow.decorators import task

def validate():
    from tests.gx.project import ROW_COUNT, Project
    project = Project(None)
    project.validate(project.frame(), ROW_COUNT)

@task
def mapped(shop):
    validate()

@task(retries=1, retry_delay=timedelta(0))
def retried(ti=None):
    validate()
    assert ti.try_number > 1

@task
def in_another_python():
    subprocess.run([sys.executable, __file__], check=True)

with DAG("shops", schedule=None):
    mapped.expand(shop=["north", "south"])
    retried()
    in_another_python()

with DAG("plain", schedule=None):
    mapped.override(task_id="once")("north")

if __name__ == "__main__":
    validate()
"""
PROVIDER_0 = """
import pandas as pd
from airflow import DAG
from great_expectations_provider.operators.great_expectations import GreatExpectationsOperator

with DAG("orders", schedule=None):
    GreatExpectationsOperator(
        task_id="check_frame",
        data_context_root_dir={root!r},
        dataframe_to_validate=pd.DataFrame({{"id": [1, 1]}}),
        data_asset_name="orders",
        execution_engine="PandasExecutionEngine",
        expectation_suite_name={suite!r},
        fail_task_on_validation_failure=False,
        return_json_dict=True,
    )
"""


def provider_is(major):
    installed = find_spec("airflow") and version("airflow-provider-great-expectations")
    return pytest.mark.skipif(str(installed)[0] != major, reason=f"needs provider {major}.x")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    airflow(home, "db", "migrate")
    return home


def airflow(home, *arguments, dags="none", **variables):
    environment = {
        **foreign_environment(),
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "false",
        "PYTHONPATH": str(ROOT),
        **variables,
    }
    command = [sys.executable, "-m", "airflow", *arguments]
    done = subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def dag_folder(tmp_path, source):
    folder = tmp_path / "dags"
    folder.mkdir()
    (folder / "dag.py").write_text(source)
    return folder


def labels_on(pipeline):
    return [decode(record.value())["labels"] for record in pipeline.records()]


@provider_is("1")
def test_each_operator_publishes_once_with_its_labels(home, pipeline, tmp_path):
    dags = shutil.copytree(EXAMPLE, tmp_path / "dags")
    variables = pipeline.host_variables(AUTOFORWARD="true")
    airflow(home, "dags", "test", "orders", dags=dags, **variables)
    labels = labels_on(pipeline)
    tasks = sorted(each.pop("task_id") for each in labels)
    assert tasks == ["check_file", "check_frame", "run_checkpoint"]
    (run_id,) = {each.pop("run_id") for each in labels}
    assert run_id.startswith("manual__")
    assert labels == [{"orchestrator": "airflow", "dag_id": "orders", "try_number": "1"}] * 3


@provider_is("0")
def test_the_older_operator_publishes_once_with_its_labels(home, pipeline, tmp_path):
    from tests.gx.project import Project

    project = Project(tmp_path, saved=True)
    suite = project.suite([("expect_column_values_to_be_unique", {"column": "id"})])
    names = {"root": project.context.root_directory, "suite": suite.expectation_suite_name}
    dags = dag_folder(tmp_path, PROVIDER_0.format(**names))
    variables = pipeline.host_variables(AUTOFORWARD="true")
    airflow(home, "dags", "test", "orders", dags=dags, **variables)
    (event,) = [decode(record.value()) for record in pipeline.records()]
    assert (event["labels"]["task_id"], event["success"]) == ("check_frame", False)


def test_mapped_and_retried_tasks_differ_and_a_tasks_child_forwards(home, pipeline, tmp_path):
    variables = pipeline.host_variables(AUTOFORWARD="true")
    airflow(home, "dags", "test", "shops", dags=dag_folder(tmp_path, VALIDATE), **variables)
    seen = [(x["task_id"], x.get("map_index"), x["try_number"]) for x in labels_on(pipeline)]
    assert sorted(seen) == [
        ("in_another_python", None, "1"),
        ("mapped", "0", "1"),
        ("mapped", "1", "1"),
        ("retried", None, "1"),
        ("retried", None, "2"),
    ]


@pytest.mark.parametrize("switch", [None, "false", "true"])
def test_a_task_without_gx_loads_next_to_nothing(home, pipeline, tmp_path, switch):
    dags = dag_folder(tmp_path, LOOK_AROUND)
    airflow(home, "dags", "test", "look", dags=dags, **pipeline.host_variables(AUTOFORWARD=switch))
    waiting = {"convalesce_autoforward", "convalesce_events", "convalesce_events.import_hook"}
    assert set((dags / "dag.py.seen").read_text().split()) == (waiting if switch else set())


def test_no_task_fails_once_another_package_has_replaced_our_files(home, pipeline, tmp_path):
    replaced = tmp_path / "site" / "convalesce_emit_gx"
    replaced.mkdir(parents=True)
    (replaced / "__init__.py").touch()
    variables = pipeline.host_variables(AUTOFORWARD="true")
    variables["PYTHONPATH"] = f"{replaced.parent}{os.pathsep}{ROOT}"
    output = airflow(
        home, "dags", "test", "plain", dags=dag_folder(tmp_path, VALIDATE), **variables
    )
    assert "nothing is forwarded" in output
