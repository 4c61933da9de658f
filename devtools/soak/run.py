"""Runs the faults against real processes, and then accounts for every result."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from devtools.jars import ROOT
from devtools.kafka import QUICK_START, Cluster, free_port
from devtools.soak.faults import BROKER_PROPERTIES, Chaos, FaultyReceiver
from devtools.soak.trace_check import disagreements
from tests.support.pipeline import Pipeline, foreign_environment
from tests.support.waiting import wait_for


@dataclass
class Accounts:
    """What became of the results of one run."""

    statuses: Counter
    """Hosts' outcomes, and `accepted` for a gateway's 202."""
    delivered: int
    dead_lettered: int
    lost: int
    """Events that neither arrived nor were dead-lettered, though no deleted topic had them."""
    deleted: int
    reported_lost: int
    trace_errors: list
    repeated: int
    out_of_order: int
    """Published events whose first arrival came after that of a later one from their host."""
    faults: Counter
    receiver_faults: Counter

    @property
    def passed(self):
        return not (self.lost or self.trace_errors) and self.reported_lost >= self.deleted


def soak(*, seed, brokers, hosts, relays, gateways, events, seconds):
    """Hosts publish `events` results, and a fifth as many again go through the gateways."""
    started = time.monotonic()

    def say(step):
        print(f"{time.monotonic() - started:4.0f} s  {step}", flush=True)

    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(
            [free_port() for _ in range(brokers)],
            properties=BROKER_PROPERTIES,
            java_options=[QUICK_START],
        ) as cluster,
        Pipeline(cluster.bootstrap, Path(folder)) as pipeline,
    ):
        wait_for(lambda: len(pipeline.admin.list_topics(None, 60).brokers) == brokers, "brokers")
        created = pipeline.run("topics", "create")
        assert created.returncode == 0, created.stderr
        receiver = FaultyReceiver(pipeline.receiver, seed)
        reports = [Path(folder, f"host-{number}.txt") for number in range(hosts)]
        variables = pipeline.host_variables(PUBLISH_TIMEOUT=None)
        publishers = [
            _start("host", variables, number, events // hosts, seconds, report)
            for number, report in enumerate(reports)
        ]
        ports = [free_port() for _ in range(gateways)]
        reports.append(Path(folder, "sender.txt"))
        publishers.append(_start("sender", {}, events // 5, seconds, reports[-1], *ports))
        try:
            chaos = Chaos(pipeline, relays, ports, cluster.brokers, publishers, receiver, seed, say)
            chaos.run()
        finally:
            for publisher in publishers:
                publisher.kill()
        assert [publisher.returncode for publisher in publishers] == [0] * len(publishers)
        assert [gateway.process.stop() for gateway in chaos.gateways] == [0] * gateways

        say("emptying the outbox")
        wait_for(lambda: pipeline.run("flush").returncode == 0, "the outbox to empty", 300)
        say("waiting for the relays")
        wait_for(lambda: not pipeline.run("status", "--max-lag", "0").returncode, "no lag", 900)
        assert [relay.stop() for relay in chaos.relays] == [0] * relays
        say("checking the accounts")
        outcomes = [[line.split() for line in each.read_text().splitlines()] for each in reports]
        return _account(pipeline, outcomes, receiver, chaos)


def _start(module, variables, *arguments):
    command = [sys.executable, "-m", f"devtools.soak.{module}", *map(str, arguments)]
    return subprocess.Popen(command, env={**foreign_environment(), **variables}, cwd=ROOT)


def _account(pipeline, reports, receiver, chaos):
    letters = pipeline.run("dlq", "list", "--json").stdout.splitlines()
    dead = {json.loads(line)["observation_id"] for line in letters}
    published = {observation_id for outcomes in reports for observation_id, _ in outcomes}
    missing = published - set(receiver.arrivals) - dead
    # From logs, since a killed relay's metrics go with it.
    logs = "".join(process.output for process in pipeline.processes)
    first_arrival = {}
    for place, observation_id in enumerate(receiver.arrivals):
        first_arrival.setdefault(observation_id, place)
    out_of_order = 0
    for outcomes in reports:
        earliest_later = len(receiver.arrivals)
        for observation_id, status in reversed(outcomes):
            place = first_arrival.get(observation_id)
            if place is not None and status == "published":
                out_of_order += place > earliest_later
                earliest_later = min(earliest_later, place)
    return Accounts(
        statuses=Counter(status for outcomes in reports for _, status in outcomes),
        delivered=len(first_arrival),
        dead_lettered=len(dead),
        lost=len(missing - chaos.on_deleted_topics),
        deleted=len(missing & chaos.on_deleted_topics),
        reported_lost=sum(map(int, re.findall(r"removed (\d+) events", logs))),
        trace_errors=disagreements(pipeline, published, receiver.arrivals)[:10],
        repeated=len(receiver.arrivals) - len(first_arrival),
        out_of_order=out_of_order,
        faults=chaos.done,
        receiver_faults=receiver.faults,
    )
