"""Follows the tour as a reader would, with the commands, files and output on its page."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.support.pipeline import Process, foreign_environment
from tests.support.waiting import wait_for

DOCS = Path(__file__).parents[2] / "docs"
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
BLOCK = re.compile(r"(.*?)```(\w+)\n(.*?)```", re.DOTALL)


def shows(output, sample):
    """Whether each line of the sample is in the output. Spacing is free, and `...` is any text."""
    patterns = (
        r"\s+".join(".*" if word == "..." else re.escape(word) for word in line.split())
        for line in sample.splitlines()
    )
    return all(re.search(pattern, output) for pattern in patterns)


def follow(blocks, folder, environment, first_terminal):
    """Saves each file, runs each command, and looks for each sample of output."""
    printed, seen = "", 0
    for introduction, language, text in blocks:
        if language == "sh":
            seen = len(first_terminal.output)
            command = ["bash", "-ec", text]
            done = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            assert "Convalesce:" not in done.stderr
            printed = done.stdout + done.stderr
        elif language != "text":
            (folder / re.search(r"Save this as `(.*?)`", introduction)[1]).write_text(text)
        elif "first terminal" in introduction:
            wait_for(lambda at=seen, text=text: shows(first_terminal.output[at:], text), text)
        else:
            assert shows(printed, text), printed


@pytest.mark.skipif(version("great_expectations") < "1", reason="the tour is for GX 1.x")
def test_the_tour_and_the_duckdb_recipe_show_what_their_pages_say(tmp_path):
    (_, _, start), *steps = BLOCK.findall((DOCS / "tour.md").read_text())
    environment = {**foreign_environment(), "PATH": PATH, "CONVALESCE_PUBLISH_TIMEOUT": "20"}
    dev = Process(shlex.split(start), environment, tmp_path / "dev.log")
    try:
        dev.wait_for_output("unset ")
        for line in re.findall(r"^export (.*)", dev.output, re.MULTILINE):
            environment.update([shlex.split(line)[0].split("=", 1)])
        follow(steps, tmp_path, environment, dev)
        assert "hunter2" not in dev.output
        if not shutil.which("duckdb", path=PATH):
            pytest.skip("the tour passed, but the DuckDB recipe needs duckdb-cli")
        recipe = BLOCK.findall((DOCS / "guides/query-with-duckdb.md").read_text())
        follow(recipe, tmp_path, environment, dev)
    finally:
        assert dev.stop(signal.SIGINT) == 0
