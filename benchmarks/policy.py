"""Previewing a policy, and how soon running relays follow one."""

import json
import re
import time
from statistics import median

from benchmarks.rig import relay_command
from tests.support.state import apply, rule
from tests.support.waiting import wait_for

POLICY = "".join(
    [
        'default = "count"\n',
        rule("send", column="state"),
        rule("fingerprint", column="total"),
    ]
)


def preview(bench):
    for count in (100, bench.size(10_000)):
        with bench.pipeline() as pipeline:
            pipeline.publish(bench.events(count), partition=None)
            apply(pipeline, rule("shape", column="state"))
            path = pipeline.folder / "policy.toml"
            path.write_text(POLICY)
            usage = relay_command(pipeline, "policy", "diff", path, "--since", "1h", "--json")
            assert json.loads(usage.output.splitlines()[-1])["events"] == count
            bench.report(
                "`policy diff`",
                f"{count:,} events: {usage}",
                "60 s for 100,000, 200 MB",
                usage.seconds < 1 + 60 * count / 100_000 and usage.megabytes < 200,
            )


def following(bench):
    with bench.pipeline(3) as pipeline:
        relays = [pipeline.start("run") for _ in range(3)]

        def follow(number):
            in_force = re.compile(rf"rules in force: revision {number}\b")
            wait_for(lambda: all(in_force.search(each.output) for each in relays), "the relays")

        follow(0)
        delays = []
        for number in range(1, 11):
            # Applies at every point between two of a relay's reads.
            time.sleep(number / 25)
            started = time.monotonic()
            apply(pipeline, rule(column=f"c{number}"))
            follow(number)
            delays.append(time.monotonic() - started)
        bench.report(
            "From `policy apply` to the last of 3 relays",
            f"median {median(delays):.2f} s, most {max(delays):.2f} s",
            "within 2 s",
            max(delays) < 2,
        )
