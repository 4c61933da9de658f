"""What a checkpoint pays."""

from statistics import median

from benchmarks.rig import relay_command, workload

WARM_UP_RUNS = 2
# One process varies by more than the gap being measured, and drifts with its neighbours.
PROCESS_PAIRS = 50
ACTION = [
    ("11 expectations", "1.x", ("small", 60), 3),
    ("11 expectations", "0.18", ("small", 60), 2),
    ("150 expectations", "1.x", (150, 12), 10),
    ("COMPLETE, 30,000 failing rows", "1.x", ("failing-rows", 12), 10),
    ("COMPLETE, 30,000 failing rows", "0.18", ("failing-rows", 12), 10),
]


def warm_milliseconds(bench, side, gx, arguments, **settings):
    with bench.pipeline() as pipeline:
        calls, _ = workload(pipeline, side, gx, *arguments, **settings)
        if side == "ours":
            relay_command(pipeline, "run", "--drain")
        pipeline.counter.expect(len(calls))
    return 1000 * median(call["seconds"] for call in calls[WARM_UP_RUNS:])


def compare(bench, name, gx, arguments, goal=None, **settings):
    theirs, ours = (
        warm_milliseconds(bench, side, gx, arguments, **settings) for side in ("published", "ours")
    )
    bench.report(
        f"Action, {name}, GX {gx}",
        f"published {theirs:.1f} ms, ours {ours:.2f} ms: {theirs / ours:.1f}x",
        f"{goal}x" if goal else "",
        not goal or theirs / ours >= goal,
    )


def action(bench):
    for row in ACTION:
        compare(bench, *row)


def process(bench):
    usages = {"published": [], "ours": []}
    with bench.pipeline() as pipeline:
        for pair in range(PROCESS_PAIRS):
            for side in sorted(usages, reverse=pair % 2 == 0):
                usages[side].append(workload(pipeline, side, "1.x", "small", 1)[1])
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
