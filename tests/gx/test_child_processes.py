"""`autoforward` in the processes that a host starts, and switched on by its variable alone."""

import subprocess
import sys
from pathlib import Path

import pytest

from convalesce_events.codec import decode
from tests.support.pipeline import foreign_environment

ROOT = Path(__file__).parents[2]
PARENT = """
import multiprocessing, os, subprocess, sys

def validate(name):
    os.environ["CONVALESCE_LABELS"] = f"started_by={name}"
    from tests.gx.project import ROW_COUNT, Project
    project = Project(None)
    project.validate(project.frame(), ROW_COUNT)

def start(method, target, *arguments):
    child = multiprocessing.get_context(method).Process(target=target, args=arguments)
    child.start()
    child.join()
    assert child.exitcode == 0

if __name__ == "__main__" and sys.argv[1] == "child":
    validate("subprocess")
elif __name__ == "__main__":
    start("forkserver", int)  # the server now runs, with an environment from before the call
    import convalesce_emit_gx
    convalesce_emit_gx.autoforward()
    way = sys.argv[1]
    if way == "subprocess":
        subprocess.run([sys.executable, __file__, "child"], check=True)
    elif way == "joblib":
        from joblib import Parallel, delayed
        Parallel(n_jobs=2)([delayed(validate)(way)])
    elif way == "grandchild":
        start("forkserver", start, "spawn", validate, way)
    else:
        start(way, validate, way)
"""
VALIDATE = "import parent; parent.validate('variable')"
slow = pytest.mark.slow


@pytest.fixture
def python(pipeline, tmp_path):
    (tmp_path / "parent.py").write_text(PARENT)

    def run(*arguments, **variables):
        environment = {**foreign_environment(), **pipeline.host_variables(), **variables}
        done = subprocess.run(
            [sys.executable, *arguments],
            env={**environment, "PYTHONPATH": str(ROOT)},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done

    return run


def starters(pipeline):
    return [decode(record.value())["labels"]["started_by"] for record in pipeline.records()]


@pytest.mark.parametrize(
    "way",
    [
        "forkserver",
        "subprocess",
        *(pytest.param(way, marks=slow) for way in ("spawn", "fork", "joblib", "grandchild")),
    ],
)
def test_a_child_forwards_once_however_it_is_started(python, pipeline, way):
    python("parent.py", way)
    assert starters(pipeline) == [way]


@slow
@pytest.mark.parametrize(
    ("variable", "value", "forwarded"),
    [
        ("CUSTOMER_CONVALESCE_AUTOFORWARD", "Yes", True),
        ("CONVALESCE_AUTOFORWARD", "off", False),
        ("CONVALESCE_AUTOFORWARD", "perhaps", False),
    ],
)
def test_the_variable_alone_decides(python, pipeline, variable, value, forwarded):
    done = python("-c", VALIDATE, **{variable: value})
    assert starters(pipeline) == ["variable"] * forwarded
    assert ("CONVALESCE_AUTOFORWARD" in done.stderr) is (value == "perhaps")


def test_a_process_without_the_variable_loads_nothing_of_ours(python):
    ours = "import sys; print([name for name in sys.modules if 'convalesce' in name])"
    assert python("-c", ours).stdout == "[]\n"


def test_gx_still_imports_once_another_package_has_replaced_our_files(python, tmp_path):
    (tmp_path / "convalesce_emit_gx.py").touch()
    (tmp_path / "great_expectations.py").touch()
    done = python("-c", "import great_expectations", CONVALESCE_AUTOFORWARD="true")
    assert "nothing is forwarded" in done.stderr
    assert "Traceback" not in done.stderr
