"""Runs the simulation's seeds, and prints the history of the first that fails."""

import argparse
import gc
import multiprocessing
import os
import sys
from functools import cache

from devtools.simulation.product import Product
from devtools.simulation.runner import Outcome, simulate


@cache
def _product() -> Product:
    product = Product()
    gc.freeze()
    return product


def _run(seed: int) -> Outcome:
    outcome = simulate(_product(), seed)
    return outcome if outcome.violation else outcome._replace(history="")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, help="run this seed alone, and print its history")
    parser.add_argument("--seeds", type=int, default=10_000, help="how many (default: 10,000)")
    parser.add_argument("--first", type=int, default=1, help="the first seed (default: 1)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="default: one a core")
    options = parser.parse_args()
    if options.seed is not None:
        outcome = simulate(_product(), options.seed)
        print(outcome.history, outcome.violation or "Passed.", sep="\n")
        return bool(outcome.violation)
    failed, simulated = [], 0.0
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        for outcome in pool.imap(_run, range(options.first, options.first + options.seeds), 10):
            simulated += outcome.seconds
            if outcome.violation:
                failed.append(outcome.seed)
                print(f"seed {outcome.seed}: {outcome.violation}", flush=True)
            if outcome.seed % 500 == 0:
                print(f"up to seed {outcome.seed:,}: {len(failed):,} failed", flush=True)
        pool.close()
        pool.join()
    cpu = os.times().children_user + os.times().children_system
    print(
        f"{len(failed):,} of {options.seeds:,} seeds failed, "
        f"in {simulated / 3600:.1f} simulated hours and {cpu:.0f} s of CPU."
    )
    if failed:
        print(f"`make simulate SEED={failed[0]}` replays the first, and prints its history.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
