"""Every other interface, at two sizes a factor of ten apart."""

import sys
from statistics import median

from benchmarks.host import compare
from benchmarks.relay import per_cpu_second, with_policy
from benchmarks.rig import measured, relay_command
from convalesce_events.sealing import Sealer, generate_keys

COMMANDS = (
    "--version",
    "keygen",
    "flush",
    "topics create",
    "check",
    "status",
    "tail --no-follow",
    "dlq list",
    "dlq redrive",
    "replay --since 1h",
    "run --drain",
)


def brief(usage):
    return f"{usage.seconds:.2f} s, {usage.megabytes:.0f} MB"


def commands(bench):
    with bench.pipeline() as pipeline:
        for command in COMMANDS:
            runs = [relay_command(pipeline, *command.split()) for _ in range(3)]
            typical = median(run.seconds for run in runs)
            bench.report(f"`{command}` with nothing to do", f"{typical:.2f} s")


def other_results(bench):
    on_both = [
        ("11 expectations on SQLite", "sql 20", None),
        ("30,000 failing rows of free text", "free-text 5", None),
    ]
    on_1x = [
        ("forwarded, 11 expectations", "small 20 forward", None),
        ("30,000 failing rows with index columns", "indexed-rows 4", None),
        ("300,000 failing rows", "failing-rows:300000 3", None),
    ]
    compare(bench, "1.x", [*on_both, *on_1x])
    compare(bench, "0.18", [*on_both, ("150 expectations", "150 5", None)])
    rows = [("11 expectations, samples off and settings on", "small 20", None)]
    compare(bench, "1.x", rows, GX_SEND_SAMPLES="false", SEND_SETTINGS="true")


def outbox(bench):
    for count in (1_000, 10_000):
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
            figures = (
                f"spool {spooling:.2f} ms; next publish {emit(1):.0f} ms; flush {brief(flush)}"
            )
            bench.report(f"Outbox, {count:,} waiting", figures)


def reading(bench):
    public, private = generate_keys()
    for count in (2_000, 20_000):
        with bench.pipeline() as pipeline:
            pipeline.publish(bench.events(count, Sealer(public)), partition=None)
            keys = {"SEAL_PRIVATE_KEYS": private}
            for command, settings in [
                ("tail --no-follow", {}),
                ("tail --no-follow --json --payload", keys),
                ("run --drain", {"SEAL_PRIVATE_KEYS": generate_keys()[1]}),
                ("dlq list", {}),
                ("dlq redrive", keys),
            ]:
                usage = relay_command(pipeline, *command.split(), **settings)
                what = "dead-lettering" if command.startswith("run") else f"`{command}`"
                bench.report(f"{what}, {count:,} events", brief(usage))
            pipeline.counter.expect(count)


def policy(bench):
    count = 30_000
    with bench.pipeline() as pipeline:
        pipeline.publish(bench.events(count), partition=None)
        for size in (50, 500):
            rules = [f'[[rule]]\ncolumn = "*c{n}_*"\nvalues = "count"\n' for n in range(size - 1)]
            rules.append('[[rule]]\ncolumn = "state"\nvalues = "fingerprint"\n')
            rate = per_cpu_second(
                pipeline, count, str(size), **with_policy(pipeline, "".join(rules))
            )
            bench.report(f"Events per CPU-second, a policy of {size} rules", f"{rate:,.0f}")
