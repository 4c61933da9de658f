"""Runs the commands of docs/privacy.md, as they stand on the page."""

import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from devtools.jars import ROOT
from tests.support.events import ids_of
from tests.support.incidents import result, states
from tests.support.pipeline import foreign_environment

pytestmark = pytest.mark.needs_client("2.15.1")

MISTAKE, ERASURE = (ROOT / "docs/privacy.md").read_text().split("\n## Somebody asks to be erased")


def blocks(language, text):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def follow(pipeline, text):
    """Runs each command of some text in a shell, and gives their outputs."""
    variables = foreign_environment() | pipeline.relay_variables()
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{variables['PATH']}"
    outputs = []
    for line in "".join(blocks("sh", text)).splitlines():
        done = subprocess.run(
            ["sh", "-c", line], cwd=pipeline.folder, env=variables, capture_output=True, text=True
        )
        assert done.returncode == (2 if "# exits with 2" in line else 0), (line, done)
        outputs.append(done.stdout)
    return outputs


def without_times(text):
    return re.sub(r"\d{4}-\d\d-\d\d [\d:]+Z", "", text)


def test_a_column_that_was_sent_by_mistake(pipeline):
    leaked = [result({"diagnosis": ["gout", "flu"]}, asset="patients") for _ in range(2)]
    pipeline.publish([*leaked, other := result({"diagnosis": ["worn"]}, asset="engines")])
    pipeline.drain()
    (pipeline.folder / "policy.toml").write_text(*blocks("toml", MISTAKE))
    _, audited, as_sent, _, _ = follow(pipeline, MISTAKE)
    assert without_times(audited).startswith(without_times(*blocks("text", MISTAKE)))
    assert as_sent.count('"gout"') == 2
    assert states(pipeline) == {ids_of([other])[0]: "delivered"}


def test_an_erasure_request(pipeline):
    pipeline.publish([person := result({"name": ["Zoë Quist"]}), result({"name": ["Bob"]})])
    pipeline.drain()
    (pipeline.folder / "value.txt").write_text("zoë quist\n", "utf-8")
    found, _, _, erased, _, _, checked = follow(pipeline, ERASURE)
    assert all(ids_of([person])[0] in output for output in (found, erased))
    assert checked.startswith("No result matches.\nIf you expected one, ")
    [spooled] = re.findall(r"purge (\S{36})", ERASURE)
    pipeline.publish([result({}, observation_id=uuid.UUID(spooled))])
    assert [*states(pipeline).values()] == ["delivered", "purged"]
