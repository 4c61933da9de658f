"""What a relay can carry."""

import json
import time
from itertools import islice
from statistics import median, quantiles

from benchmarks import results
from benchmarks.public import HELD_OUT
from benchmarks.rig import PYTHONS, measured, payloads_of, relay_command, workload
from convalesce_events.sealing import Sealer, generate_keys
from devtools.jars import ROOT
from tests.support.events import encode_v1
from tests.support.operating import commit
from tests.support.waiting import wait_for

EVENTS = 100_000
MOST_MEGABYTES = 256
# `state` has failing values in nearly every event.
FINGERPRINTS = """
[[rule]]
column = "state"
values = "fingerprint"

[[rule]]
column = "*email*"
values = "fingerprint"
"""
ALLOW_LIST = """
default = "count"

[[rule]]
column = "state"
values = "send"

[[rule]]
column = "total"
values = "send"
"""
# For each workload of `results.py`: its title, how many events, and the goal.
REAL_EVENTS = {
    "stored": ("results that GX's own project stored", 30_000, 30),
    "pandas": ("real tables in pandas", 20_000, 30),
    "sql-table": ("real tables in SQLite", 20_000, 30),
    "query": ("real tables behind a query", 20_000, 30),
    "unsaved": ("forwarded, with a suite that is not saved", 60_000, 35),
    "log": ("20 failing log lines", 20_000, 10),
    "credentials": ("20 failing cells, a tenth with a credential", 20_000, 10),
    "redirect": ("20 links with an encoded redirect", 10_000, 5),
    "json": ("20 JSON cells with keys named `token` and `key`", 5_000, 5),
}
_BASELINE_SAMPLES = 500
# The GX version, the workload, how many real results, and how many events are made of them.
OTHER_EVENTS = {
    "GX 0.18": ("0.18", "small", 50, 50_000),
    "SQLite": ("1.x", "sql", 20, 50_000),
    "SQLite, GX 0.18": ("0.18", "sql", 20, 50_000),
    "150 expectations": ("1.x", 150, 10, 10_000),
    "30,000 failing rows": ("1.x", "failing-rows", 4, 300),
    "30,000 rows of free text": ("1.x", "free-text", 4, 100),
}


def with_policy(pipeline, text):
    path = pipeline.folder / "policy.toml"
    path.write_text(text)
    return {"POLICY_FILE": path, "FINGERPRINT_KEY": "a long random secret"}


def drain(pipeline, count, group="", **settings):
    """What the whole process used, start-up and librdkafka's threads included."""
    pipeline.counter.requests.clear()
    if group:
        # A new group would go on from where the last one stopped.
        partitions = range(len(pipeline.watermarks(pipeline.topic)))
        commit(pipeline, [(number, 0) for number in partitions], pipeline.group + group)
    usage = relay_command(pipeline, "run", "--drain", GROUP=pipeline.group + group, **settings)
    pipeline.counter.expect(count)
    return usage


def per_cpu_second(pipeline, count, group, **settings):
    return count / drain(pipeline, count, group, **settings).cpu_seconds


def baseline(bench, samples):
    """The published plugin's events per CPU-second, on the same results."""
    with bench.pipeline(1) as pipeline:
        path = pipeline.folder / "payloads.json"
        path.write_text(json.dumps(payloads_of(samples)))
        command = [PYTHONS["published", "1.x"], ROOT / "benchmarks/published_sender.py", path]
        count, seconds = json.loads(measured(command, pipeline.relay_variables()).output)
        pipeline.counter.expect(count)
    return count / seconds


def compare(bench, name, theirs, values, goal=None, policy=None, **settings):
    """Each row has a topic of its own, since a topic keeps the rules that it was relayed under."""
    values = list(values)
    with bench.pipeline() as pipeline:
        pipeline.publish(values, partition=None)
        settings |= with_policy(pipeline, policy) if policy else {}
        usage = drain(pipeline, len(values), **settings)
    ours = len(values) / usage.cpu_seconds
    rates = f"published {theirs:,.1f}, ours {ours:,.1f}"
    bench.report(
        f"Events per CPU-second{name and ', '}{name}",
        f"{rates}: {ours / theirs:.1f}x, {usage.megabytes:.0f} MB",
        f"{f'{goal}x, ' if goal else ''}{MOST_MEGABYTES} MB",
        ours / theirs >= (goal or 0) and usage.megabytes < MOST_MEGABYTES,
    )


def throughput(bench):
    theirs = baseline(bench, bench.samples)
    public, private = generate_keys()
    compare(bench, "", theirs, bench.events(EVENTS), 40)
    sealed = bench.events(EVENTS, Sealer(public))
    compare(bench, "sealed", theirs, sealed, 25, SEAL_PRIVATE_KEYS=private)
    compare(bench, "a policy that fingerprints", theirs, bench.events(EVENTS), 20, FINGERPRINTS)
    compare(
        bench, "an allow-list, MASK=all", theirs, bench.events(EVENTS), 15, ALLOW_LIST, MASK="all"
    )
    compare(bench, "event version 1", theirs, bench.events(EVENTS, encode=encode_v1))


def real_events(bench):
    templates = results.templates(bench, HELD_OUT)
    for name, (title, count, goal) in REAL_EVENTS.items():
        events = [*islice(results.events(name, HELD_OUT, templates), count)]
        theirs = baseline(bench, events[:_BASELINE_SAMPLES])
        compare(bench, title, theirs, bench.events(count, samples=events), goal)


def other_events(bench):
    for name, (gx, shape, runs, count) in OTHER_EVENTS.items():
        [samples] = bench.samples_of(gx, f"{shape} {runs}")
        theirs = baseline(bench, samples)
        compare(bench, name, theirs, bench.events(count, samples=samples))


def far_receiver_rate(bench, relays, count, **settings):
    values = list(bench.events(count))
    with bench.pipeline() as pipeline:
        pipeline.counter.delay = 0.1
        started = [pipeline.start("run", **settings) for _ in range(relays)]

        def shares():
            members = json.loads(pipeline.run("status", "--json").stdout)["members"]
            return [len(member["partitions"]) for member in members]

        wait_for(lambda: shares() == [12 // relays] * relays, "the group to split the partitions")
        pipeline.publish(values, partition=None)
        wait_for(lambda: time.time() - 2 > (pipeline.counter.requests or [[1e99]])[-1][0], "quiet")
        pipeline.counter.expect(count)
        assert [relay.stop() for relay in started] == [0] * relays
        return count / pipeline.counter.span


def scaling(bench):
    rate = far_receiver_rate(bench, 1, 48_000)
    bench.report(
        "Receiver 100 ms away, 12 partitions", f"{rate:,.0f} a second", "3,000", rate >= 3000
    )
    one, two = (far_receiver_rate(bench, relays, 24_000, MAX_IN_FLIGHT=3) for relays in (1, 2))
    bench.report(
        "Two relays against one, 3 requests in flight each",
        f"{one:,.0f} and {two:,.0f} a second: {two / one:.2f}x",
        "1.7x",
        two / one >= 1.7,
    )


def latency(bench):
    with bench.pipeline() as pipeline:
        pipeline.start("run").wait_for_output("assigned")
        calls, _ = workload(pipeline, "ours", "1.x", "small 400")
        wait_for(lambda: len(pipeline.counter.arrivals()) == len(calls), "the last result")
        arrivals = pipeline.counter.arrivals().values()
    delays = [1000 * (arrived - call["began"]) for call, arrived in zip(calls, arrivals)]
    worst = quantiles(delays, n=100)[-1]
    bench.report(
        "From the action's start to the receiver, idle",
        f"median {median(delays):.1f} ms, 99% within {worst:.1f} ms",
        "100 ms",
        worst <= 100,
    )


def replay(bench):
    with bench.pipeline() as pipeline:
        pipeline.publish(bench.events(EVENTS), partition=None)
        few = relay_command(pipeline, "replay", "--since", "1h", "--host", "rare").seconds
        pipeline.counter.expect(EVENTS // 100)
        full = relay_command(pipeline, "replay", "--since", "1h").seconds
        pipeline.counter.expect(EVENTS)
    bench.report(
        "Replay of 1% against a full one, 100,000 events",
        f"{few:.1f} s and {full:.1f} s: {full / few:.1f}x",
        "3x",
        full / few >= 3,
    )
