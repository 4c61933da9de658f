"""Every other interface, small and large."""

import sys
from statistics import median

from benchmarks import relay
from benchmarks.host import compare
from benchmarks.rig import measured, relay_command
from convalesce_events.sealing import Sealer, generate_keys
from tests.support.state import policy_file, rule

COMMANDS = (
    *("--version", "keygen", "flush", "topics create", "run --drain", "adopt", "check", "status"),
    *("tail --no-follow", "dlq list", "dlq redrive", "replay --since 1h", "fleet", "audit"),
    *("policy apply {} --yes", "policy show", "policy history", "policy rollback --yes"),
    *("policy clear", "policy accept"),
)


def commands(bench):
    with bench.pipeline() as pipeline:
        path = policy_file(pipeline, rule(column="email"))
        seconds = {
            command: relay_command(pipeline, *command.format(path).split()).seconds
            for command in COMMANDS
        }
    slowest = max(seconds, key=seconds.get)
    bench.report(
        f"Each of {len(seconds)} commands, on an empty topic",
        f"median {median(seconds.values()):.2f} s, at most {seconds[slowest]:.2f} s (`{slowest}`)",
    )


def other_results(bench):
    rows = [
        ("11 expectations on SQLite", "sql 20", None),
        ("11 expectations, forwarded", "small 20 forward", None),
        ("30,000 failing rows of free text", "free-text 5", None),
        ("10,000 failing rows with index columns", "indexed-rows:10000 4", None),
    ]
    compare(bench, "1.x", rows)
    rows = [("11 expectations, samples off and settings on", "small 20", None)]
    compare(bench, "1.x", rows, GX_SEND_SAMPLES="false", SEND_SETTINGS="true")


def outbox(bench):
    for count in (100, bench.size(2_000)):
        with bench.pipeline() as pipeline:

            def emit(count, pipeline=pipeline, **settings):
                command = [sys.executable, "-m", "benchmarks.spooler", str(count)]
                return 1000 * float(measured(command, pipeline.host_variables(**settings)).output)

            # Out of reach at the same address, since entries stay with their cluster.
            away = {"KAFKA_SECURITY_PROTOCOL": "ssl", "PUBLISH_TIMEOUT": 0.1}
            spooling = emit(count, **away)
            flush = relay_command(pipeline, "flush")
            assert len(pipeline.records()) == count
            emit(count, **away)
            waiting = f"{count:,} waiting:"
            bench.report("Spooling one more result", f"{waiting} {spooling:.1f} ms")
            bench.report("The next publish, which drains some", f"{waiting} {emit(1):.0f} ms")
            bench.report("`flush`", f"{waiting} {flush}")


def reading(bench):
    public, private = generate_keys()
    for count in (100, bench.size(10_000)):
        with bench.pipeline() as pipeline:
            pipeline.publish(bench.events(count, Sealer(public)), partition=None)
            for command in ("tail --no-follow", "tail --no-follow --json --payload"):
                usage = relay_command(pipeline, *command.split(), SEAL_PRIVATE_KEYS=private)
                bench.report(f"`{command}`", f"{count:,} sealed events: {usage}")


def policy(bench):
    count = bench.size(20_000)
    rules = [rule(column=f"*c{number}_*") for number in range(499)]
    text = "".join([*rules, rule("fingerprint", column="state")])
    theirs = relay.baseline(bench, bench.samples)
    relay.compare(bench, "Clean results under 500 rules", theirs, bench.events(count), policy=text)
