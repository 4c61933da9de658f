"""How long the commands of an engineer on call take, on small topics and on large ones."""

import json
import time
import uuid
from datetime import datetime, timedelta, timezone

import orjson

from benchmarks.rig import relay_command
from convalesce_events.codec import encode
from convalesce_events.sealing import Sealer, generate_keys
from convalesce_relay import wiring
from convalesce_relay.delivery.interfaces import Attempt, Item, Settlement
from convalesce_relay.demo.receiver import Answer
from convalesce_relay.kafka.record import Record
from convalesce_relay.receipts.format import ATTEMPTED, Command
from convalesce_relay.settings import read_config
from convalesce_relay.wiring import sending
from tests.support.operating import commit, produce

SMALL = 100


def timed(bench, pipeline, size, name, command, goal=None, ok=(0, 3), **settings):
    usage = relay_command(pipeline, *command.split(), ok=ok, **settings)
    bench.report(
        name, f"{size}: {usage}", f"{goal} s" if goal else "", not goal or usage.seconds < goal
    )
    return usage.output


def receipts(bench):
    """The CPU time of writing receipts and attempts, against that of a whole relay.

    A relay has no switch for them, and two runs of it differ by more than they cost.
    """
    count = bench.size(20_000)
    with bench.pipeline() as pipeline:
        pipeline.publish(bench.events(count), partition=None)
        whole = relay_command(pipeline, "run", "--drain")
        requests = len(pipeline.counter.requests)
        written = (orjson.loads(each.value()) for each in pipeline.records(pipeline.receipts_topic))
        attempts = sum(each["state"] == ATTEMPTED for each in written)
        config = read_config(pipeline.relay_variables())
        writer = sending.receipt_writer(config, wiring.cluster(config), Command.RUN)
        now = datetime.now(timezone.utc)
        record = Record(0, 123_456, int(now.timestamp() * 1000), None, None)
        items = [
            Item(record, str(uuid.uuid4()), now, None, None, None, (), b"", True)
            for _ in range(round(count / requests))
        ]
        # More often than a relay commits.
        flush_every = max(1, int(requests / whole.seconds / 10))
        ahead = [record._replace(offset=offset) for offset in range(count // attempts)]
        started = time.process_time()
        for _ in range(attempts):
            writer.store_attempt(Attempt(0, time.time(), 1, ahead, "an id of 22 characters"))
        for number in range(requests):
            writer.record(Settlement(0, time.time(), 1, items, (), "an id of 22 characters"))
            if number % flush_every == 0:
                writer.flush()
        writer.flush()
        spent = time.process_time() - started
    share = spent / whole.cpu_seconds
    figures = f"{share:.1%}"
    bench.report("Receipts' share of a relay's CPU time", figures, "under 3%", share < 0.03)


def dead_letters(bench):
    for count in (SMALL, bench.size(10_000)):
        with bench.pipeline() as pipeline:
            _dead_letters(bench, pipeline, count)


def _dead_letters(bench, pipeline, count):
    def measure(name, command, *arguments, **options):
        return timed(bench, pipeline, f"{count:,} letters", name, command, *arguments, **options)

    # A relay without the key dead-letters each of these, and one with it can redrive them.
    public, private = generate_keys()
    pipeline.publish(bench.events(count, Sealer(public)), partition=None)
    relay_command(pipeline, "run", "--drain", SEAL_PRIVATE_KEYS=generate_keys()[1])
    measure("`status`", "status", 0.5)
    measure("`check`", "check --role relay", 0.5)
    letters = measure("`dlq list`", "dlq list --json").splitlines()
    assert len(letters) == count
    name = json.loads(letters[count // 2])["id"]
    measure("`dlq show`", f"dlq show {name}", 3)
    measure("`dlq discard`", f"dlq discard {name} --yes")
    measure("`dlq redrive`", "dlq redrive", SEAL_PRIVATE_KEYS=private)
    pipeline.counter.expect(count - 1)
    assert pipeline.dead_letters() == []


def tracing(bench):
    for count in (SMALL, bench.size(100_000)):
        with bench.pipeline() as pipeline:
            _tracing(bench, pipeline, count)


def _tracing(bench, pipeline, count):
    def measure(name, command, *arguments, **options):
        return timed(bench, pipeline, f"{count:,} events", name, command, *arguments, **options)

    wanted = uuid.uuid4()
    pipeline.publish(_month_of_events(bench, count, wanted), partition=None)
    assert "waiting" in measure("`trace ID`, none relayed", f"trace {wanted}", 3)
    earlier = f"{pipeline.group}.earlier"
    ends = wiring.cluster(read_config(pipeline.relay_variables())).spans(pipeline.topic)
    commit(pipeline, [(partition, span.end) for partition, span in ends.items()], earlier)
    assert "unknown" in measure("`trace ID`, no receipts", f"trace {wanted}", 3, GROUP=earlier)
    pipeline.receiver.answer = lambda *_: Answer(202)
    relay_command(pipeline, "run", "--drain")
    assert "delivered" in measure("`trace ID`", f"trace {wanted}", 3)
    measure("`trace` of an unknown ID", f"trace {uuid.uuid4()}", 3, ok=(1,))
    measure("`trace` of the last day", "trace --since 1d --json")
    measure("`trace` of all", "trace --json")
    measure("`fleet` by checkpoint", "fleet")
    measure("`fleet` by host", "fleet --by host")
    _one_receipt_for_each_event(pipeline)
    assert "delivered" in measure("`trace ID`, each sent alone", f"trace {wanted}", 3)


def _month_of_events(bench, count, middle_id):
    """Events of 200 checkpoints on 5,000 pods."""
    start, step = datetime.now(timezone.utc) - timedelta(days=29), timedelta(days=29) / count
    for number in range(count):
        yield encode(
            {
                **bench.samples[number % len(bench.samples)],
                "observation_id": middle_id if number == count // 2 else uuid.uuid4(),
                "emitted_at": start + number * step,
                "checkpoint": f"checkpoint-{number % 200}",
                "host": f"pod-{number * 5_000 // count}",
            }
        )


def _one_receipt_for_each_event(pipeline):
    """Make the receipts those of a relay that keeps up, and so never has two events to send."""
    topic = f"{pipeline.topic}.receipts"
    receipts = [orjson.loads(message.value()) for message in pipeline.records(topic)]
    pipeline.delete_topic(topic)
    pipeline.create_topic(topic)
    for start in range(0, len(receipts), 1_000):
        alone = (
            {"value": orjson.dumps({**receipt, "events": [event]})}
            for receipt in receipts[start : start + 1_000]
            for event in receipt["events"]
        )
        produce(pipeline, topic, alone)
