"""Runs the commands of an earlier release, taken from this repository's history."""

import os
import subprocess

import pytest

from devtools.jars import ROOT
from tests.support.pipeline import COMMAND, Process, foreign_environment

FIRST_RELEASE, SECOND_RELEASE = "6ad352b", "aa5ad24"
_PACKAGES = ("schemas", "rules", "producer", "consumer")


class EarlierRelease:
    """Starts commands like a `Pipeline`, on that pipeline's topics."""

    def __init__(self, commit, pipeline):
        archive = subprocess.run(
            ["git", "archive", commit, *_PACKAGES], cwd=ROOT, capture_output=True
        )
        if archive.returncode:
            pytest.skip("this copy of the source has no history")
        self._pipeline, self._folder = pipeline, pipeline.folder / commit
        self._folder.mkdir()
        subprocess.run(["tar", "x", "-C", self._folder], input=archive.stdout, check=True)

    def start(self, *arguments, **settings):
        path = os.pathsep.join(str(self._folder / package) for package in _PACKAGES)
        variables = {**self._pipeline.relay_variables(**settings), "PYTHONPATH": path}
        processes = self._pipeline.processes
        log = self._folder / f"process-{len(processes)}.log"
        processes.append(Process([*COMMAND, *arguments], foreign_environment() | variables, log))
        return processes[-1]

    def run(self, *arguments, **settings):
        """Runs a command to its end, which must be a success, and gives its output."""
        process = self.start(*arguments, **settings)
        assert process.popen.wait(150) == 0, process.output
        return process.output
