import argparse
import os
import platform
import sys

from benchmarks import gateway, history, host, idle, masking, on_call, policy, privacy, relay, wide
from benchmarks.rig import Bench
from devtools.kafka import Cluster

GROUPS = {
    group.__name__: group
    for group in (
        *(relay.real_events, host.real_actions),
        *(relay.throughput, relay.other_events, relay.scaling, relay.replay, relay.latency),
        *(host.cold, host.cold_and_distant, host.action, host.process),
        *(on_call.receipts, on_call.dead_letters, on_call.tracing, history.importing),
        *(masking.long_errors, masking.linear_time, masking.failing_values),
        gateway.gateway,
        idle.idle,
        *(policy.preview, policy.following, privacy.incident),
        *(wide.commands, wide.other_results, wide.outbox, wide.reading, wide.policy),
    )
}

parser = argparse.ArgumentParser(description="Exits with 1 if a goal is missed.")
parser.add_argument("only", nargs="*", help=f"some of: {', '.join(GROUPS)}")
chosen = parser.parse_args().only or list(GROUPS)
if unknown := set(chosen) - set(GROUPS):
    parser.error(f"no benchmark is called {', '.join(unknown)}")

print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}")
with Cluster() as cluster:
    bench = Bench(cluster.bootstrap)
    bench.warm_up_broker()
    for name in chosen:
        GROUPS[name](bench)
sys.exit(bool(bench.missed))
