"""What a relay can carry."""

import json
import time
from itertools import islice
from statistics import median, quantiles

import orjson

from benchmarks import results
from benchmarks.public import HELD_OUT
from benchmarks.rig import PYTHONS, measured, payloads_of, relay_command, workload
from convalesce_events.sealing import Sealer, generate_keys
from devtools.jars import ROOT
from tests.support.events import encode_v1
from tests.support.state import rule
from tests.support.waiting import wait_for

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
    "stored": ("Results that GX's own project stored, about 11 KB each", 10_000, 30),
    "pandas": ("Real tables in pandas", 10_000, 30),
    "sql-table": ("Real tables in SQLite", 10_000, 30),
    "query": ("Real tables behind a query", 10_000, 30),
    "unsaved": ("Clean results, forwarded with a suite that is not saved", 20_000, 35),
    "log": ("20 failing log lines", 10_000, 10),
    "credentials": ("20 failing cells, a tenth of them with a credential", 8_000, 10),
    "redirect": ("20 links with an encoded redirect", 4_000, 5),
    "json": ("20 JSON cells of 700 bytes, with keys named `token` and `key`", 2_000, 5),
    "complaint": ('20 sentences that each end in "password"', 1_000, 5),
    "letter": ("20 letters that each quote `password: expired`", 1_000, 5),
    "json_log": ("20 JSON log lines that each name `auth`, `token` and a password", 1_000, 5),
    "constraint": ("20 database errors that each quote `Key (id)=(…)`", 1_000, 5),
    "markdown": ("20 pages of Markdown that each name an API key", 1_000, 5),
}
_BASELINE_SAMPLES = 300
# By GX version: a title, a job of `workload.py`, and how many events are made of its results.
OTHER_EVENTS = {
    "0.18": [
        ("Clean results of GX 0.18", "small 20", 20_000),
        ("Clean results of GX 0.18 on SQLite", "sql 10", 20_000),
    ],
    "1.x": [
        ("Clean results on SQLite", "sql 10", 20_000),
        ("150 expectations", "150 4", 4_000),
        ("30,000 failing rows", "failing-rows 4", 300),
        ("30,000 failing rows of free text", "free-text 4", 200),
    ],
}


def with_policy(pipeline, text):
    path = pipeline.folder / "policy.toml"
    path.write_text(text)
    return {"POLICY_FILE": path, "FINGERPRINT_KEY": "a long random secret"}


def baseline(pipeline, samples):
    """Gives the CPU seconds that the published plugin spends on one of these results."""
    path = pipeline.folder / "payloads.json"
    path.write_bytes(orjson.dumps(payloads_of(samples[:_BASELINE_SAMPLES])))
    command = [PYTHONS["published", "1.x"], ROOT / "benchmarks/published_sender.py", path]
    count, seconds = json.loads(measured(command, pipeline.relay_variables()).output)
    pipeline.counter.expect(count)
    pipeline.counter.requests.clear()
    return seconds / count


def compare(bench, name, samples, values, goal=None, policy=None, **settings):
    """Times a relay on `values`, and the plugin on their `samples` just before and just after.

    Each row has a topic of its own, since a topic keeps the rules that it was relayed under.
    Neither side is charged for starting its process.
    """
    values, start_up = list(values), bench.start_up_seconds
    with bench.pipeline() as pipeline:
        pipeline.publish(values, partition=None)
        settings |= with_policy(pipeline, policy) if policy else {}
        before = baseline(pipeline, samples)
        usage = relay_command(pipeline, "run", "--drain", **settings)
        pipeline.counter.expect(len(values))
        pipeline.counter.requests.clear()
        theirs = 2 / (before + baseline(pipeline, samples))
    ours = len(values) / (usage.cpu_seconds - start_up)
    bench.report(
        name,
        f"{ours / theirs:.1f}x: {ours:,.0f} against {theirs:,.0f}, in {usage.megabytes:.0f} MB",
        f"{goal}x" if goal else "",
        ours / theirs >= (goal or 0),
    )
    assert usage.megabytes < MOST_MEGABYTES, usage


def many_rules(count):
    rules = [rule(column=f"*c{number}_*") for number in range(count - 1)]
    return "".join([*rules, rule("fingerprint", column="state")])


def throughput(bench):
    def row(title, values, goal=None, policy=None, **settings):
        compare(bench, title, bench.samples, values, goal, policy, **settings)

    public, private = generate_keys()
    count = bench.size(20_000)
    row("Clean results of 11 expectations", bench.events(4 * count), 40)
    row("The same, sealed", bench.events(count, Sealer(public)), 25, SEAL_PRIVATE_KEYS=private)
    title = "The same, under a policy that fingerprints a failing column"
    row(title, bench.events(count), 20, FINGERPRINTS)
    title = "The same, under an allow-list and `CONVALESCE_MASK=all`"
    row(title, bench.events(count), 15, ALLOW_LIST, MASK="all")
    for size in (50, 500):
        row(f"The same, under {size} rules", bench.events(count), policy=many_rules(size))
    row("The same, in event version 1", bench.events(count, encode=encode_v1))


def real_events(bench):
    templates = results.templates(bench, HELD_OUT)
    for name, (title, count, goal) in REAL_EVENTS.items():
        events = [*islice(results.events(name, HELD_OUT, templates), bench.size(count))]
        compare(bench, title, events, bench.events(len(events), samples=events), goal)


def other_events(bench):
    for gx, rows in OTHER_EVENTS.items():
        by_job = bench.samples_of(gx, *(job for _, job, _ in rows))
        for (title, _, count), samples in zip(rows, by_job):
            compare(bench, title, samples, bench.events(bench.size(count), samples=samples))


def one_masked_event(bench):
    """Compares events in which a host has masked one value with events that have none."""
    [samples] = bench.samples_of("1.x", "half-masked 80")
    count, seconds = bench.size(20_000), ([], [])
    for first in (0, 1) * 3:
        with bench.pipeline() as pipeline:
            pipeline.publish(bench.events(count, samples=samples[first::2]), partition=None)
            usage = relay_command(pipeline, "run", "--drain")
            pipeline.counter.expect(count)
        seconds[first].append(usage.cpu_seconds - bench.start_up_seconds)
    clean, masked = (1e6 * median(each) / count for each in seconds)
    bench.report(
        "11 expectations and one value that the host masked, against none",
        f"{masked / clean:.2f}x as long: {masked:.0f} µs against {clean:.0f} µs",
        "1.2x as long",
        masked <= 1.2 * clean,
    )


def far_receiver_rate(bench, relays, count, **settings):
    values = list(bench.events(count))
    with bench.pipeline() as pipeline:
        pipeline.counter.delay = 0.1
        started = [pipeline.start("run", **settings) for _ in range(relays)]

        def shares():
            members = json.loads(pipeline.run("status", "--json").stdout)["members"]
            return [len(member["partitions"]) for member in members]

        wait_for(lambda: shares() == [12 // relays] * relays, "the group to split the partitions")
        requests = pipeline.counter.requests
        requests.clear()  # A relay starts by trying its key.
        pipeline.publish(values, partition=None)

        def has_all():
            """Counts only once all is quiet, since counting takes a core from the relays."""
            is_quiet = requests and time.time() - requests[-1][0] > 0.5
            return is_quiet and len(pipeline.counter.arrivals()) == count

        wait_for(has_all, "every event")
        assert [relay.stop() for relay in started] == [0] * relays
        return count / pipeline.counter.span


def scaling(bench):
    rate = far_receiver_rate(bench, 1, bench.size(48_000))
    bench.report(
        "A receiver 100 ms away, 12 partitions",
        f"{rate:,.0f} a second",
        "3,000",
        rate >= 3000,
    )
    count = bench.size(7_200)
    one, two = (far_receiver_rate(bench, relays, count, MAX_IN_FLIGHT=3) for relays in (1, 2))
    bench.report(
        "Two relays against one, 3 requests in flight each",
        f"{one:,.0f} and {two:,.0f} a second: {two / one:.2f}x",
        "1.7x",
        two / one >= 1.7,
    )


def latency(bench):
    with bench.pipeline() as pipeline:
        pipeline.start("run").wait_for_output("assigned")
        calls, _ = workload(pipeline, "ours", "1.x", f"small {bench.size(400, least=20)}")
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
    count = bench.size(30_000)
    with bench.pipeline() as pipeline:
        pipeline.publish(bench.events(count), partition=None)
        few = relay_command(pipeline, "replay", "--since", "1h", "--host", "rare").seconds
        pipeline.counter.expect(len(range(0, count, 100)))
        full = relay_command(pipeline, "replay", "--since", "1h").seconds
        pipeline.counter.expect(count)
    bench.report(
        f"A replay of 1% of {count:,} events, against a full one",
        f"{few:.1f} s and {full:.1f} s: {full / few:.1f}x",
        "3x",
        full / few >= 3,
    )
