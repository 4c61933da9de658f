"""What a relay can carry."""

import json
import time
from statistics import median, quantiles

from benchmarks.rig import PYTHONS, measured, relay_command, workload
from convalesce_events.sealing import Sealer, generate_keys
from devtools.jars import ROOT
from tests.support.waiting import wait_for

EVENTS = 100_000
BASELINE_EVENTS = 3_000
POLICY = """
[[rule]]
column = "*email*"
values = "fingerprint"

[[rule]]
datasource = "shop"
column = "total"
values = "count"
"""


def with_policy(pipeline, text):
    path = pipeline.folder / "policy.toml"
    path.write_text(text)
    return {"POLICY_FILE": path, "FINGERPRINT_KEY": "a long random secret"}


def per_cpu_second(pipeline, count, group, **settings):
    """The whole process, start-up and librdkafka's threads included."""
    pipeline.counter.requests.clear()
    usage = relay_command(pipeline, "run", "--drain", GROUP=pipeline.group + group, **settings)
    pipeline.counter.expect(count)
    return count / usage.cpu_seconds


def baseline(bench):
    with bench.pipeline() as pipeline:
        path = pipeline.folder / "payloads.json"
        path.write_text(json.dumps(bench.payloads))
        script = ROOT / "benchmarks/published_sender.py"
        command = [PYTHONS["published", "1.x"], script, path, str(BASELINE_EVENTS)]
        runs = [float(measured(command, pipeline.relay_variables()).output) for _ in range(3)]
        pipeline.counter.expect(3 * BASELINE_EVENTS)
    return BASELINE_EVENTS / median(runs)


def throughput(bench):
    theirs = baseline(bench)

    def report(name, ours, goal):
        figures = f"published {theirs:,.0f}, ours {ours:,.0f}: {ours / theirs:.1f}x"
        bench.report(f"Events per CPU-second{name}", figures, f"{goal}x", ours / theirs >= goal)

    with bench.pipeline() as pipeline:
        pipeline.publish(bench.events(EVENTS), partition=None)
        report("", per_cpu_second(pipeline, EVENTS, "plain"), 15)
        strict = {"GX_SEND_SAMPLES": "false", **with_policy(pipeline, POLICY)}
        report(
            ", samples off and a policy", per_cpu_second(pipeline, EVENTS, "strict", **strict), 10
        )
    public, private = generate_keys()
    with bench.pipeline() as pipeline:
        pipeline.publish(bench.events(EVENTS, Sealer(public)), partition=None)
        report(", sealed", per_cpu_second(pipeline, EVENTS, "", SEAL_PRIVATE_KEYS=private), 10)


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
        calls, _ = workload(pipeline, "ours", "1.x", "small", 400)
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
