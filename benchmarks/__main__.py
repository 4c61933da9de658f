"""Runs groups of benchmarks, and prints their figures as Markdown."""

import argparse
import os
import platform
import re
import sys
import time
import traceback

from benchmarks import gateway, host, idle, masking, on_call, policy, privacy, relay, wide
from benchmarks.rig import Bench, broker
from devtools.jars import ROOT

GROUPS = {
    group.__name__: group
    for group in (
        *(relay.real_events, relay.throughput, relay.other_events, relay.one_masked_event),
        *(host.real_actions, host.action, host.one_masked_value, wide.other_results),
        *(host.cold, host.cold_and_distant),
        *(relay.scaling, relay.latency, relay.replay, policy.following, on_call.receipts),
        *(idle.idle, gateway.gateway),
        *(masking.long_errors, masking.linear_time, masking.failing_values),
        *(wide.commands, wide.reading, on_call.dead_letters, on_call.tracing),
        *(policy.preview, privacy.incident, wide.importing, wide.outbox),
    )
}
PAGE = ROOT / "docs/performance.md"
HEADER = "| Measure | Result | Goal |\n|---|---|---|\n"
# On the page, a comment names the groups whose rows make up the table below it.
TABLE = re.compile(r"(<!-- bench: (.*) -->\n)(?:\|.*\n)*")


def write_page(rows):
    """Replaces each table all of whose groups have run."""

    def table(found):
        names = found[2].split()
        is_whole = rows.keys() >= set(names)
        return found[1] + HEADER + "".join(map(rows.get, names)) if is_whole else found[0]

    PAGE.write_text(TABLE.sub(table, PAGE.read_text(encoding="utf-8")), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description="Exits with 1 if a goal is missed.")
    parser.add_argument("only", nargs="*", help=f"some of: {', '.join(GROUPS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every large count")
    parser.add_argument("--write", action="store_true", help=f"put the figures into {PAGE.name}")
    options = parser.parse_args()
    if unknown := set(options.only) - set(GROUPS):
        parser.error(f"no benchmark is called {', '.join(unknown)}")

    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}")
    chosen, rows = options.only or GROUPS, {}
    with broker() as bootstrap:
        bench = Bench(bootstrap, options.scale)
        bench.warm_up_broker()
        for name in chosen:
            started = time.monotonic()
            try:
                GROUPS[name](bench)
            except Exception:  # The other groups still run, and the exit code tells.
                print(f"\n`{name}` failed:\n\n{traceback.format_exc()}{bench.take_rows()}")
                continue
            rows[name] = bench.take_rows()
            seconds = time.monotonic() - started
            print(f"\n`{name}`, in {seconds:.0f} s:\n\n{HEADER}{rows[name]}", end="", flush=True)
            if options.write:
                write_page(rows)
    return int(bool(bench.missed) or len(rows) < len(chosen))


sys.exit(main())
