"""The run, and its accounts."""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from devtools.jars import ROOT
from devtools.kafka import Cluster, free_port
from devtools.soak.faults import REQUEST_TIMEOUT, SESSION_SECONDS, Chaos, FaultyReceiver
from tests.support.pipeline import Pipeline, foreign_environment
from tests.support.waiting import wait_for


@dataclass
class Accounts:
    statuses: Counter
    delivered: int
    dead_lettered: int
    lost: int
    repeated: int
    out_of_order: int
    """Published events whose first arrival came after that of a later one from their host."""
    faults: Counter
    receiver_faults: Counter


def soak(*, seed, brokers, hosts, relays, events, seconds):
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster([free_port() for _ in range(brokers)]) as cluster,
        Pipeline(cluster.bootstrap, Path(folder)) as pipeline,
    ):
        wait_for(lambda: len(pipeline.admin.list_topics(None, 60).brokers) == brokers, "brokers")
        created = pipeline.run("topics", "create")
        assert created.returncode == 0, created.stderr
        receiver = FaultyReceiver(pipeline.receiver, seed)
        settings = {"TIMEOUT": REQUEST_TIMEOUT, "KAFKA_SESSION_TIMEOUT_MS": SESSION_SECONDS * 1000}
        chaos = Chaos(
            lambda: pipeline.start("run", **settings), relays, cluster.brokers, receiver, seed
        )
        reports = [Path(folder, f"host-{number}.txt") for number in range(hosts)]
        publishers = [
            _start_host(pipeline, number, events // hosts, seconds, report)
            for number, report in enumerate(reports)
        ]
        try:
            while any(publisher.poll() is None for publisher in publishers):
                chaos.round()
        finally:
            for publisher in publishers:
                publisher.kill()
        assert [publisher.returncode for publisher in publishers] == [0] * hosts

        wait_for(lambda: pipeline.run("flush").returncode == 0, "the outbox to empty", 300)
        wait_for(lambda: not pipeline.run("status", "--max-lag", "0").returncode, "no lag", 900)
        assert [relay.stop() for relay in chaos.relays] == [0] * relays
        letters = pipeline.run("dlq", "list", "--json").stdout.splitlines()
        return _account(
            [[line.split() for line in report.read_text().splitlines()] for report in reports],
            receiver,
            {json.loads(line)["observation_id"] for line in letters},
            chaos.done,
        )


def _start_host(pipeline, number, count, seconds, report):
    arguments = map(str, (number, count, seconds, report))
    environment = {**foreign_environment(), **pipeline.host_variables(PUBLISH_TIMEOUT=None)}
    command = [sys.executable, "-m", "devtools.soak.host", *arguments]
    return subprocess.Popen(command, env=environment, cwd=ROOT)


def _account(reports, receiver, dead, faults):
    first_arrival = {}
    for place, observation_id in enumerate(receiver.arrivals):
        first_arrival.setdefault(observation_id, place)
    lost = out_of_order = 0
    for outcomes in reports:
        earliest_later = len(receiver.arrivals)
        for observation_id, status in reversed(outcomes):
            place = first_arrival.get(observation_id)
            if place is None:
                lost += observation_id not in dead
            elif status == "published":
                out_of_order += place > earliest_later
                earliest_later = min(earliest_later, place)
    return Accounts(
        statuses=Counter(status for outcomes in reports for _, status in outcomes),
        delivered=len(first_arrival),
        dead_lettered=len(dead),
        lost=lost,
        repeated=len(receiver.arrivals) - len(first_arrival),
        out_of_order=out_of_order,
        faults=faults,
        receiver_faults=receiver.faults,
    )
