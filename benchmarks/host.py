"""Measures what a checkpoint pays."""

import compileall
from statistics import median

from benchmarks import results
from benchmarks.distance import distant_services
from benchmarks.public import HELD_OUT
from benchmarks.rig import PYTHONS, Bench, measured, relay_command, run_jobs, workload
from devtools.jars import ROOT

WARM_UP_RUNS = 2
# One process varies by more than the gap being measured, and drifts with its neighbours.
PROCESS_PAIRS = 50
COLD_PAIRS = 11
SPOOLER = ("-m", "benchmarks.spooler")
# A title, a job of `workload.py`, and the goal.
ACTION = {
    "1.x": [
        ("11 expectations", "small 40", 8),
        ("150 expectations", "150 8", 30),
        ("`COMPLETE`, 30,000 failing rows", "failing-rows 8", 30),
    ],
    "0.18": [
        ("11 expectations", "small 40", 6),
        ("`COMPLETE`, 30,000 failing rows", "failing-rows 6", 30),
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
}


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
            f"{ours:.2f} ms against {theirs:.1f} ms: {theirs / ours:.1f}x",
            f"{goal}x" if goal else "",
            not goal or theirs / ours >= goal,
        )


def action(bench):
    for gx, rows in ACTION.items():
        compare(bench, gx, rows)


def real_actions(bench):
    rows = [
        (title, results.job(name, HELD_OUT, runs=12, cells=200), goal)
        for name, (title, goal) in REAL_ACTIONS.items()
    ]
    compare(bench, "1.x", rows)


def cold_milliseconds(pipeline, variables, gx, *arguments):
    """Gives the published plugin's median and ours, over new processes in alternating order."""
    compile_sources()
    times = {"published": [], "ours": []}
    for pair in range(COLD_PAIRS):
        for side in sorted(times, reverse=pair % 2 == 0):
            [[call]], _ = run_jobs(side, gx, [" ".join(["small 1", *arguments])], variables)
            times[side].append(1000 * call["cold_seconds"])
    relay_command(pipeline, "run", "--drain")
    pipeline.counter.expect(2 * COLD_PAIRS)
    return [median(each) for each in times.values()]


def compile_sources():
    """Does what pip does on installing, and has done for the published plugin."""
    for folder in ("producer", "rules", "schemas"):
        compileall.compile_dir(ROOT / folder, quiet=1)


def cold(bench):
    for gx, arguments, goal in (("1.x", (), 2), ("0.18", (), None), ("1.x", ("forward",), None)):
        with bench.pipeline() as pipeline:
            theirs, ours = cold_milliseconds(pipeline, pipeline.relay_variables(), gx, *arguments)
        bench.report(
            f"Import and first publish, GX {gx}{', forwarded' * len(arguments)}",
            f"published {theirs:.1f} ms, ours {ours:.1f} ms: {ours / theirs:.2f}x as long",
            f"{goal}x as long" if goal else "",
            not goal or ours / theirs <= goal,
        )


def cold_and_distant(bench):
    with distant_services(to_broker=0.002, to_convalesce=0.040) as services:
        distant = Bench(services.bootstrap)
        with distant.pipeline() as pipeline:
            # A broker in service has long since compiled its TLS and its logins.
            for _ in range(20):
                measured([PYTHONS["ours", "1.x"], *SPOOLER, "200"], services.variables(pipeline))
        with distant.pipeline() as pipeline:
            theirs, ours = cold_milliseconds(pipeline, services.variables(pipeline), "1.x")
    bench.report(
        "The same with TLS, SASL 2 ms and Convalesce 40 ms away",
        f"published {theirs:.1f} ms, ours {ours:.1f} ms: {theirs / ours:.2f}x",
        "2x",
        theirs / ours >= 2,
    )


def process(bench):
    compile_sources()
    usages = {"published": [], "ours": []}
    with bench.pipeline() as pipeline:
        for pair in range(PROCESS_PAIRS):
            for side in sorted(usages, reverse=pair % 2 == 0):
                usages[side].append(workload(pipeline, side, "1.x", "small 1")[1])
        relay_command(pipeline, "run", "--drain")
        pipeline.counter.expect(2 * PROCESS_PAIRS)
    ratio = median(ours.seconds / theirs.seconds for theirs, ours in zip(*usages.values()))
    theirs, ours = (median(run.seconds for run in runs) for runs in usages.values())
    their_size, our_size = (median(run.megabytes for run in runs) for runs in usages.values())
    bench.report(
        "Whole process: import, one checkpoint, exit",
        f"published {theirs:.2f} s, ours {ours:.2f} s: {ratio:.3f}x its time",
        "1.05x",
        ratio <= 1.05,
    )
    bench.report(
        "The same, peak memory",
        f"published {their_size:.0f} MB, ours {our_size:.0f} MB",
        "40 MB more",
        our_size - their_size <= 40,
    )
