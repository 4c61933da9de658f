"""The relay keeps its promises under 200 seeds, and a seed gives the same run everywhere."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from devtools.simulation.planted import FAULTS
from devtools.simulation.product import Product
from devtools.simulation.runner import simulate

# The in-memory broker imitates today's client, and the simulation deletes records.
pytestmark = pytest.mark.needs_client("2.15.1")

SEEDS, SEEDS_A_TEST = 200, 20


@pytest.fixture(scope="module")
def product():
    return Product()


@pytest.mark.parametrize("first", range(1, SEEDS + 1, SEEDS_A_TEST))
def test_the_promises_hold(product, first):
    for seed in range(first, first + SEEDS_A_TEST):
        violation = simulate(product, seed).violation
        assert violation is None, f"`make simulate SEED={seed}` prints the history"


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(product, name):
    caught_as, edit = FAULTS[name]
    faulty = Product([edit])
    for seed in range(1, 2_001):
        if (simulate(faulty, seed).violation or "").startswith(caught_as):
            assert simulate(product, seed).violation is None
            return
    pytest.fail("no seed caught it")


def test_a_seed_replays_exactly_in_another_process(product):
    """There the seeds run in the opposite order, and strings hash differently."""
    seeds = range(1, 9)
    program = (
        "from devtools.simulation.runner import Product, simulate\n"
        "product = Product()\n"
        f"histories = [simulate(product, seed).history for seed in reversed({seeds})]\n"
        "print(*reversed(histories), sep='\\n')"
    )
    elsewhere = subprocess.run(
        [sys.executable, "-c", program],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "PYTHONHASHSEED": "7"},
        capture_output=True,
        check=True,
        text=True,
    )
    here = "".join(f"{simulate(product, seed).history}\n" for seed in seeds)
    assert here.count(" posts ") > len(seeds)
    assert elsewhere.stdout.splitlines() == here.splitlines()
