"""Measures what a checkpoint pays."""

import compileall
from statistics import median
from typing import NamedTuple

from benchmarks import results
from benchmarks.distance import distant_services
from benchmarks.public import HELD_OUT
from benchmarks.rig import PYTHONS, Bench, measured, relay_command, run_jobs, workload
from devtools.jars import ROOT

WARM_UP_RUNS = 2
SPOOLER = ("-m", "benchmarks.spooler")
# A title, a job of `workload.py`, and the goal.
ACTION = {
    "1.x": [
        ("11 expectations", "small 40", 8),
        ("150 expectations", "150 6", 30),
        ("`COMPLETE`, 30,000 failing rows", "failing-rows 6", 30),
    ],
    "0.18": [
        ("11 expectations", "small 40", 6),
        ("`COMPLETE`, 30,000 failing rows", "failing-rows 5", 30),
    ],
}
REAL_ACTIONS = {
    "pandas": ("real tables in pandas", 1),
    "sql-table": ("real tables in SQLite", 1),
    "query": ("real tables behind a query", 1),
    "log": ("200 log lines", 1),
    "credentials": ("200 cells, a tenth with a credential", 5),
    "redirect": ("200 links with an encoded redirect", 2),
    "json": ("200 JSON cells with keys named `token` and `key`", 2),
    "base64": ("200 cells of 4 KB of base 64", 2),
    "complaint": ('200 sentences that each end in "password"', 1),
    "letter": ("200 letters that each quote `password: expired`", 1),
    "json_log": ("200 JSON log lines that each name `auth`, `token` and a password", 1),
    "constraint": ("200 database errors that each quote `Key (id)=(…)`", 1),
    "markdown": ("200 pages of Markdown that each name an API key", 1),
    "signup": ("200 JSON cells that each contain a password", 1),
}


class Process(NamedTuple):
    """What a process that runs one checkpoint costs."""

    cold_ms: float
    seconds: float
    megabytes: float


def warm_milliseconds(bench, side, gx, jobs, **settings):
    with bench.pipeline(1) as pipeline:
        by_job, _ = run_jobs(side, gx, jobs, pipeline.relay_variables(**settings))
        if side == "ours":
            relay_command(pipeline, "run", "--drain")
        pipeline.counter.expect(sum(map(len, by_job)))
    return [1000 * median(call["seconds"] for call in calls[WARM_UP_RUNS:]) for calls in by_job]


def compare(bench, gx, rows, **settings):
    """Runs all the rows' jobs in one process for each side."""
    jobs = [job for _, job, _ in rows]
    sides = (warm_milliseconds(bench, side, gx, jobs, **settings) for side in ("published", "ours"))
    for (name, _, goal), theirs, ours in zip(rows, *sides):
        bench.report(
            f"GX {gx}, {name}",
            f"{theirs / ours:.1f}x: {ours:.1f} ms against {theirs:.1f} ms",
            f"{goal}x" if goal else "",
            not goal or theirs / ours >= goal,
        )


def action(bench):
    for gx, rows in ACTION.items():
        compare(bench, gx, rows)


def one_masked_value(bench):
    """The two kinds of run alternate, because the machine's speed drifts by more than a fifth."""
    with bench.pipeline(1) as pipeline:
        calls, _ = workload(pipeline, "ours", "1.x", f"half-masked {bench.size(200, least=8)}")
    seconds = [call["seconds"] for call in calls[2 * WARM_UP_RUNS :]]
    clean, masked = (1000 * median(seconds[first::2]) for first in (0, 1))
    bench.report(
        "GX 1.x, 11 expectations and one masked value, against none",
        f"{masked / clean:.2f}x as long: {masked:.1f} ms against {clean:.1f} ms",
        "1.2x as long",
        masked <= 1.2 * clean,
    )


def real_actions(bench):
    rows = [
        (title, results.job(name, HELD_OUT, runs=12, cells=200), goal)
        for name, (title, goal) in REAL_ACTIONS.items()
    ]
    compare(bench, "1.x", rows)


def new_processes(pipeline, variables, gx, pairs):
    """Runs one checkpoint in each of many processes, the two sides in alternating order.

    Gives the published plugin's medians and ours: milliseconds cold, seconds in all, megabytes.
    """
    compile_sources()
    runs = {"published": [], "ours": []}
    for pair in range(pairs):
        for side in sorted(runs, reverse=pair % 2 == 0):
            [[call]], usage = run_jobs(side, gx, ["small 1"], variables)
            runs[side].append((1000 * call["cold_seconds"], usage.seconds, usage.megabytes))
    relay_command(pipeline, "run", "--drain")
    pipeline.counter.expect(2 * pairs)
    return [Process(*map(median, zip(*each))) for each in runs.values()]


def compile_sources():
    """Does what pip does on installing, and has done for the published plugin."""
    for folder in ("producer", "rules", "schemas"):
        compileall.compile_dir(ROOT / folder, quiet=1)


def cold(bench):
    for gx, count, goal in (("0.18", 7, None), ("1.x", 7, 2)):
        with bench.pipeline() as pipeline:
            pairs = bench.size(count, least=1)
            theirs, ours = new_processes(pipeline, pipeline.relay_variables(), gx, pairs)
        ratio = ours.cold_ms / theirs.cold_ms
        bench.report(
            f"Import and first publish, GX {gx}",
            f"{ratio:.1f}x as long: {ours.cold_ms:.0f} ms against {theirs.cold_ms:.0f} ms",
            f"{goal}x as long" if goal else "",
            not goal or ratio <= goal,
        )
    bench.report(
        "The whole process on 1.x, with GX's own import and work",
        f"{ours.seconds:.2f} s and {ours.megabytes:.0f} MB, "
        f"against {theirs.seconds:.2f} s and {theirs.megabytes:.0f} MB",
        "1.05x as long, 40 MB more",
        ours.seconds <= 1.05 * theirs.seconds and ours.megabytes <= theirs.megabytes + 40,
    )


def cold_and_distant(bench):
    with distant_services(to_broker=0.002, to_convalesce=0.040) as services:
        distant = Bench(services.bootstrap)
        with distant.pipeline() as pipeline:
            # A broker in service has long since compiled its TLS and its logins.
            for _ in range(bench.size(12, least=1)):
                measured([PYTHONS["ours", "1.x"], *SPOOLER, "50"], services.variables(pipeline))
        with distant.pipeline() as pipeline:
            pairs = bench.size(3, least=1)
            theirs, ours = new_processes(pipeline, services.variables(pipeline), "1.x", pairs)
    ratio = theirs.cold_ms / ours.cold_ms
    bench.report(
        "Import and first publish with TLS, a SASL broker 2 ms away and Convalesce 40 ms away",
        f"{ratio:.1f}x faster: {ours.cold_ms:.0f} ms against {theirs.cold_ms:.0f} ms",
        "2x faster",
        ratio >= 2,
    )
