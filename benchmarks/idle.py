"""What a relay costs while nothing is published: `python -m benchmarks.idle --minutes 60`."""

import argparse
import re
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import median

from benchmarks.rig import Bench
from devtools.kafka import Cluster
from tests.support.events import make_event

_WARM_UP_SECONDS = 8
# Allocators take minutes to settle, so a shorter run says nothing of growth.
_MINUTES_TO_JUDGE_MEMORY = 3
_SAMPLES = 60


def idle(bench, minutes=0.2):
    """Counts requests in librdkafka's own log, which has those of every client in the process."""
    with bench.pipeline() as pipeline:
        pipeline.publish([make_event() for _ in range(120)], partition=None)
        relay = pipeline.start("run", KAFKA_DEBUG="protocol")
        time.sleep(_WARM_UP_SECONDS)
        pipeline.counter.expect(120)
        before, cpu, started = _requests(relay), _cpu_seconds(relay), time.monotonic()
        megabytes = []
        for _ in range(_SAMPLES):
            time.sleep(minutes * 60 / _SAMPLES)
            megabytes.append(_megabytes(relay))
        seconds = time.monotonic() - started
        requests, cpu = _requests(relay) - before, _cpu_seconds(relay) - cpu
        assert relay.stop() == 0
    rate = sum(requests.values()) / seconds
    bench.report("Idle: Kafka requests a second", f"{rate:.1f}", "at most 5", 0 < rate <= 5)
    bench.report("Idle: share of one core", f"{cpu / seconds:.1%}")
    if minutes < _MINUTES_TO_JUDGE_MEMORY:
        return
    sixths = [median(megabytes[start : start + 10]) for start in range(0, _SAMPLES, 10)]
    # Allocators are still settling in the first half.
    growth = sixths[-1] - sixths[2]
    figures = f"{' '.join(f'{each:.2f}' for each in sixths)} MB over {seconds / 60:.0f} minutes"
    bench.report("Idle: memory", figures, "under 0.25 MB more in the second half", growth < 0.25)


def _requests(relay):
    return Counter(re.findall(r"Sent (\w+)Request", relay.output))


def _megabytes(relay):
    status = Path(f"/proc/{relay.popen.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024 / 1e6


def _cpu_seconds(relay):
    user, system = Path(f"/proc/{relay.popen.pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / 100


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Exits with 1 if a goal is missed.")
    parser.add_argument("--minutes", type=float, default=60)
    length = parser.parse_args().minutes
    with Cluster() as cluster:
        bench = Bench(cluster.bootstrap)
        idle(bench, length)
    print(bench.take_rows())
    sys.exit(bool(bench.missed))
