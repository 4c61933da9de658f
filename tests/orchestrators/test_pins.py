"""The package against the versions that Airflow's constraint files pin.

`airflow_pins.csv` has the pins that concern our dependencies and theirs, from
`images/airflow/*/etc/airflow_constraints.txt` in aws/amazon-mwaa-docker-images.
"""

import csv
import subprocess
from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from devtools.jars import ROOT

ROWS = list(csv.DictReader((Path(__file__).parent / "airflow_pins.csv").read_text().splitlines()))
PINS = {
    airflow: {row["package"]: row[airflow] for row in ROWS if row[airflow]}
    for airflow in list(ROWS[0])[1:]
}


def resolve(*arguments, given=None):
    """Names the packages that an install on Python 3.11 would have."""
    command = [ROOT / ".venvs/uv/bin/uv", "pip", "compile", "-q", "--no-header", "--no-annotate"]
    done = subprocess.run(
        [*command, "--python-version", "3.11", *arguments],
        input=given,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return {line.split("==")[0] for line in done.stdout.splitlines()}


@pytest.mark.parametrize("airflow", PINS)
def test_each_range_admits_airflows_pin(airflow):
    pins, host = PINS[airflow], {"python_version": "3.11", "extra": ""}
    needed = [Requirement(line) for line in requires("convalesce-relay")]
    pinned = [x for x in needed if x.name in pins and (not x.marker or x.marker.evaluate(host))]
    assert len(pinned) > 8
    assert [str(each) for each in pinned if pins[each.name] not in each.specifier] == []


@pytest.mark.slow
@pytest.mark.parametrize("airflow", PINS)
def test_the_whole_install_resolves(airflow, tmp_path):
    constraints = tmp_path / "constraints.txt"
    constraints.write_text("".join(f"{name}=={pin}\n" for name, pin in PINS[airflow].items()))
    assert "fastavro" in resolve(ROOT / "pyproject.toml", "--extra", "msk", "-c", constraints)


@pytest.mark.slow
@pytest.mark.parametrize("gx", ["0.18.22", "1.25.0"])
def test_a_gx_host_gains_at_most_twenty_packages(gx):
    added = resolve(ROOT / "pyproject.toml") - resolve("-", given=f"great_expectations=={gx}")
    assert len({"convalesce-relay", *added}) <= 20, added
