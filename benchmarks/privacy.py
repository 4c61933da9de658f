"""How long the commands of a privacy incident take, on a small topic and on a large one."""

import json
from functools import partial

import orjson

from benchmarks.rig import relay_command
from convalesce_events.document import compress, open_document
from convalesce_events.sealing import Keyring
from convalesce_relay.demo.receiver import Answer
from tests.support.state import apply, rule

PERSON = "Zoë Quist"
MEGABYTES = 256


def incident(bench):
    for count in (100, bench.size(10_000)):
        with bench.pipeline() as pipeline:
            _incident(bench, pipeline, count)


def _incident(bench, pipeline, count):
    measure = partial(_measure, bench, pipeline, count)
    pipeline.receiver.answer = lambda *_: Answer(202)
    # Half leave with no policy and half under one. A few in the middle name the person.
    pipeline.publish(bench.events(count // 2), partition=None)
    relay_command(pipeline, "run", "--drain")
    apply(pipeline, rule("shape", column="state"))
    pipeline.publish(bench.events(10, samples=[_with_person(bench.samples[0])]), partition=None)
    pipeline.publish(bench.events(count // 2 - 10), partition=None)
    relay_command(pipeline, "run", "--drain")

    assert measure("`audit`", "audit", goal=60)[-1]["sendings"] == count
    found = measure("`tail --contains`", "tail", "--no-follow", "--contains", PERSON, goal=15)
    assert len(found) == 10
    assert (
        len(measure("`tail --as-sent --contains`", "tail", "--as-sent", "--contains", PERSON)) == 10
    )
    assert not measure("`trace --column`, of one that none has", "trace", "--column", "ssn")
    [outcome] = measure("`purge --contains`", "purge", "--contains", PERSON, "--yes")
    assert outcome["deleted_events"] == 10
    [outcome] = measure("`purge` of all the rest", "purge", "--since", "1d", "--yes")
    assert len(outcome["results"]) >= count // 4
    assert pipeline.records() == []


def _with_person(event):
    document = open_document(event, Keyring())
    document["payload"]["kwargs"]["note"] = json.dumps({"name": PERSON.upper()})
    return {**event, "document": compress(orjson.dumps(document))}


def _measure(bench, pipeline, count, name, *arguments, goal=None):
    usage = relay_command(pipeline, *arguments, "--json")
    bench.report(
        name,
        f"{count:,} events: {usage}",
        f"{goal} s for 100,000, {MEGABYTES} MB" if goal else "",
        not goal or (usage.seconds < 1 + goal * count / 100_000 and usage.megabytes < MEGABYTES),
    )
    return [json.loads(line) for line in usage.output.splitlines()]
