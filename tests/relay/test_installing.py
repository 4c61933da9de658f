"""Installs as users make them, outside the checkout. The git one takes the last commit."""

import subprocess

import pytest

from devtools.jars import ROOT
from tests.support.events import make_event
from tests.support.pipeline import foreign_environment

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
UV = ROOT / ".venvs/uv/bin/uv"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([UV, "build", "--quiet", "--out-dir", folder, ROOT], check=True)
    [built] = folder.glob("*.whl")
    return built


def install(requirement, folder):
    python = ROOT / ".venv/bin/python"
    subprocess.run([UV, "venv", "--quiet", "--python", python, "env"], cwd=folder, check=True)
    subprocess.run([UV, "pip", "install", "-qp", "env", requirement], cwd=folder, check=True)

    def run(*arguments, **variables):
        command = [folder / "env/bin/convalesce-relay", *arguments]
        environment = {**foreign_environment(), **variables}
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_with_the_gx_extra(source, wheel, tmp_path):
    address = wheel.as_uri() if source == "wheel" else f"git+{ROOT.as_uri()}"
    done = install(f"convalesce-relay[gx] @ {address}", tmp_path)("demo")
    assert (done.returncode, done.stderr) == (0, "")
    assert "1 unexpected ['lost']" in done.stdout


def test_the_relay_runs_without_it(wheel, pipeline, tmp_path):
    run = install(wheel, tmp_path)
    pipeline.publish([make_event()])
    for command in ("run --drain", "check", "flush"):
        done = run(*command.split(), **pipeline.relay_variables())
        assert done.returncode == 0, done.stdout + done.stderr
    assert len(pipeline.receiver.observations) == 1
    assert "[gx]" in run("demo").stderr
