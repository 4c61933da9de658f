"""What every benchmark needs: a topic, a receiver that costs little, processes, and a report."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from datetime import datetime, timezone
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import orjson

from convalesce_events.codec import decode, encode
from convalesce_events.document import open_document
from convalesce_events.sealing import Keyring
from convalesce_relay.demo.receiver import Answer
from devtools.jars import ROOT
from devtools.kafka import Cluster
from tests.support.pipeline import COMMAND, Pipeline, foreign_environment

PYTHONS = {
    ("ours", "1.x"): sys.executable,
    ("ours", "0.18"): ROOT / ".venvs/gx-0.18.22/bin/python",
    ("published", "1.x"): ROOT / ".venvs/published-newest/bin/python",
    ("published", "0.18"): ROOT / ".venvs/published-0.18.22/bin/python",
}


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


class Arrivals:
    """Accepts at once and counts afterwards, so that no sender is charged for our parsing."""

    def __init__(self, receiver):
        self.delay = 0
        self.requests = []
        receiver.answer = self._answer

    def _answer(self, _path, _header, body):
        self.requests.append((time.time(), body))
        time.sleep(self.delay)
        return Answer(202)

    def arrivals(self):
        """When each observation arrived, by id."""
        return {
            observation["observation_id"]: moment
            for moment, body in self.requests
            for observation in orjson.loads(gzip.decompress(body))["observations"]
        }

    def expect(self, count):
        arrived = len(self.arrivals())
        assert arrived == count, f"{arrived} of {count} arrived"

    @property
    def span(self):
        """Seconds from the first request to the last one's answer."""
        return self.requests[-1][0] + self.delay - self.requests[0][0]


class Bench:
    """One run of the benchmarks. `scale` multiplies every large count."""

    def __init__(self, bootstrap, scale=1):
        self.bootstrap = bootstrap
        self.scale = scale
        self.missed = []
        self._rows = {}

    def size(self, count, least=200):
        return max(least, round(count * self.scale))

    @contextmanager
    def pipeline(self, partitions=12):
        with (
            tempfile.TemporaryDirectory() as folder,
            Pipeline(self.bootstrap, Path(folder)) as pipeline,
        ):
            pipeline.counter = Arrivals(pipeline.receiver)
            yield pipeline.create_topics(partitions)
            pipeline.admin.delete_topics([pipeline.topic])[pipeline.topic].result()

    def warm_up_broker(self):
        """A broker in service has long since compiled its hot paths; a new JVM has not."""
        with self.pipeline() as pipeline:
            command = [sys.executable, "-m", "benchmarks.spooler", str(self.size(8_000))]
            measured(command, pipeline.host_variables())

    def samples_of(self, gx, *jobs):
        """Gives the events of each job's real checkpoints."""
        with self.pipeline(1) as pipeline:
            calls, _ = run_jobs("ours", gx, jobs, pipeline.relay_variables())
            events = (decode(message.value()) for message in pipeline.records())
        return [[*islice(events, len(each))] for each in calls]

    @cached_property
    def samples(self):
        return self.samples_of("1.x", "small 40")[0]

    @cached_property
    def start_up_seconds(self):
        """The CPU time of a relay that finds nothing to do."""
        with self.pipeline() as pipeline:
            return min(relay_command(pipeline, "run", "--drain").cpu_seconds for _ in range(2))

    @property
    def payloads(self):
        return payloads_of(self.samples)

    def events(self, count, sealer=None, samples=None, encode=encode):
        """Record values with fresh ids. One in a hundred is from the host `rare`."""
        samples = samples or self.samples
        if sealer:
            samples = [
                {**each, "seal_key_id": sealer.key_id, "document": sealer.seal(each["document"])}
                for each in samples
            ]
        fresh = {"emitted_at": datetime.now(timezone.utc)}
        for number, event in enumerate(islice(cycle(samples), count)):
            host = "rare" if number % 100 == 0 else "usual"
            yield encode({**event, **fresh, "observation_id": uuid.uuid4(), "host": host})

    def report(self, measure, figures, goal="", met=True):
        """Adds a row. A measure that comes again, at another size, joins its earlier row."""
        if not met:
            self.missed.append(measure)
        earlier = self._rows[measure][0] + "; " if measure in self._rows else ""
        verdict = f"{goal}, missed" if measure in self.missed else goal
        self._rows[measure] = (earlier + figures, verdict)

    def take_rows(self):
        """Gives what was reported since the last call, as the rows of a Markdown table."""
        rows, self._rows = self._rows, {}
        lines = ([cell.replace("|", r"\|") for cell in (name, *rows[name])] for name in rows)
        return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


@contextmanager
def broker():
    """Gives the address of the broker that TEST_KAFKA names, or else of a new one."""
    if "TEST_KAFKA" in os.environ:
        yield os.environ["TEST_KAFKA"]
    else:
        with Cluster() as cluster:
            yield cluster.bootstrap


def payloads_of(events):
    return [open_document(event, Keyring())["payload"] for event in events]


def measured(command, variables, ok=(0,)):
    quiet = {"GX_ANALYTICS_ENABLED": "false", "GE_USAGE_STATS": "false"}
    environment = {**foreign_environment(), **quiet, **variables}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        subprocess.run(
            [sys.executable, "-S", ROOT / "benchmarks/usage.py", *map(os.fspath, command)],
            env=environment,
            stdout=output,
            stderr=errors,
            cwd=ROOT,
            check=True,
        )
        output.seek(0)
        errors.seek(0)
        *lines, usage = output.read().splitlines()
        code, *figures = json.loads(usage)
        assert code in ok, errors.read()[-3000:]
    return Usage(*figures, "\n".join(lines))


def relay_command(pipeline, *arguments, ok=(0,), **settings):
    return measured([*COMMAND, *arguments], pipeline.relay_variables(**settings), ok)


def run_jobs(side, gx, jobs, variables):
    """Gives the calls of the action in each job of `workload.py`, and what the process used."""
    usage = measured([PYTHONS[side, gx], "-m", "benchmarks.workload", *jobs], variables)
    return json.loads(usage.output), usage


def workload(pipeline, side, gx, job, **settings):
    [calls], usage = run_jobs(side, gx, [job], pipeline.relay_variables(**settings))
    return calls, usage
