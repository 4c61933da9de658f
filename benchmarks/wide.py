"""Every other interface, small and large."""

import json
import sys
from datetime import datetime, timedelta, timezone
from itertools import cycle
from statistics import median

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
# By GX version: a title, and a job of `workload.py`.
OTHER_RESULTS = {
    "1.x": {
        "11 expectations on SQLite": "sql 20",
        "11 expectations, forwarded": "small 20 forward",
        "150 expectations, forwarded": "150 5 forward",
        "30,000 failing rows of free text": "free-text 5",
    },
    "0.18": {
        "11 expectations on SQLite": "sql 20",
        "150 expectations": "150 5",
        "30,000 failing rows of free text": "free-text 4",
    },
}
# GX itself takes minutes over these, so they need `--scale 10`, as the largest topics do.
LARGEST_RESULTS = {
    "1,500 expectations": "1500 4",
    "30,000 failing rows with index columns": "indexed-rows 6",
    "300,000 failing rows": "failing-rows:300000 4",
}
OTHER_SETTINGS = [
    ("11 expectations, samples off", "small 20", {"GX_SEND_SAMPLES": "false"}),
    ("11 expectations, settings on", "small 20", {"SEND_SETTINGS": "true"}),
    ("30,000 failing e-mail addresses, `CONVALESCE_MASK=all`", "failing-rows 5", {"MASK": "all"}),
]
IMPORT_START = datetime(2024, 1, 1, tzinfo=timezone.utc)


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
    for gx, rows in OTHER_RESULTS.items():
        compare(bench, gx, [(title, job, None) for title, job in rows.items()])
    for title, job, settings in OTHER_SETTINGS:
        compare(bench, "1.x", [(title, job, None)], **settings)
    if bench.scale >= 10:
        compare(bench, "1.x", [(title, job, None) for title, job in LARGEST_RESULTS.items()])


def outbox(bench):
    for count in (100, bench.size(1_000)):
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
    for count in (2_000, bench.size(20_000)):
        with bench.pipeline() as pipeline:
            pipeline.publish(bench.events(count, Sealer(public)), partition=None)
            for command in ("tail --no-follow", "tail --no-follow --json --payload"):
                usage = relay_command(pipeline, *command.split(), SEAL_PRIVATE_KEYS=private)
                bench.report(f"`{command}`", f"{count:,} sealed events: {usage}")
            usage = relay_command(pipeline, "run", "--drain", SEAL_PRIVATE_KEYS=generate_keys()[1])
            bench.report("Dead-lettering them", f"{count:,} sealed events: {usage}")


def importing(bench):
    """Imports copies of real results, each with a time of its own."""
    results = [
        result
        for payload in bench.payloads
        for result in payload["kwargs"]["checkpoint_result"]["run_results"].values()
    ]
    for count in (100, bench.size(1_000)):
        with bench.pipeline() as pipeline:
            store = pipeline.folder / "validations"
            for number, result in zip(range(count), cycle(results)):
                moment = IMPORT_START + timedelta(hours=number)
                result["meta"]["run_id"]["run_time"] = moment.isoformat()
                # As GX lays them out.
                folder = store / "orders" / "__none__" / f"{moment:%Y%m%dT%H%M%S.%fZ}"
                folder.mkdir(parents=True)
                (folder / "batch.json").write_text(json.dumps(result, indent=2))
            usage = relay_command(pipeline, "import", store)
            assert len(pipeline.records()) == count
            bench.report(
                "`import`",
                f"{count:,} results: {usage}",
                "20 s for 10,000, 200 MB",
                usage.seconds < 1 + 20 * count / 10_000 and usage.megabytes < 200,
            )
