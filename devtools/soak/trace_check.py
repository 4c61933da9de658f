"""Compares `trace` with what the receiver saw."""

import json

GIVEN_UP = {"dead-lettered", "discarded"}
SAMPLE = 10


def disagreements(pipeline, published, arrived):
    """List each id on which `trace` is wrong. Call it once the relays have no lag.

    A result that is no longer on the topic is in no range, so a sample of those is asked by id.
    """
    arrived = set(arrived)
    states = _states(pipeline)
    wrong = [
        f"{name}: {state}, but it {'arrived' if name in arrived else 'did not arrive'}"
        for name, state in states.items()
        # A request may have arrived and still been answered with an error.
        if state not in GIVEN_UP and not (state == "delivered" and name in arrived)
    ]
    letters = pipeline.run("dlq", "list", "--json").stdout.splitlines()
    listed = {json.loads(line)["observation_id"] for line in letters}
    wrong += [
        f"{name}: dead-lettered, but not listed"
        for name, state in states.items()
        if state == "dead-lettered" and name not in listed
    ]
    for name in _sample(states):
        if (by_id := _states(pipeline, name)[name]) != states[name]:
            wrong.append(f"{name}: {states[name]} in a range, but {by_id} by id")
    for name in _sample(set(published) - set(states)):
        state = _states(pipeline, name, ok=(0, 1)).get(name)
        if state == "waiting" or (state == "delivered" and name not in arrived):
            wrong.append(f"{name}: {state}, though it is gone from the topic")
    return wrong


def _states(pipeline, *arguments, ok=(0,)):
    done = pipeline.run("trace", "--json", *arguments)
    assert done.returncode in ok, done.stderr
    traces = map(json.loads, done.stdout.splitlines())
    return {each["observation_id"]: each["state"] for each in traces}


def _sample(ids):
    # Ids are random, so the lowest are a fair sample.
    return sorted(ids)[:SAMPLE]
