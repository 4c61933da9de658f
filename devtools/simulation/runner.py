"""Runs one seed: sets an installation up, takes random steps, ends the faults, and checks."""

import gc
import json
import math
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from random import Random
from typing import NamedTuple, Optional

from devtools.simulation import steps
from devtools.simulation.checks import RULES_SECONDS, Violation
from devtools.simulation.product import Product
from devtools.simulation.receiver import names
from devtools.simulation.steps import Run
from devtools.simulation.world import COLUMNS, EVENTS, RECEIPTS, World, marker_of, output, value_in

_DRAIN_SECONDS = 180
_STOP_SECONDS = 30


class Outcome(NamedTuple):
    seed: int
    violation: Optional[str]
    history: str
    seconds: float
    """Simulated time."""


def simulate(product: Product, seed: int) -> Outcome:
    chance = Random(seed)
    # A collection would run finalizers at a moment that the seed does not decide.
    gc.disable()
    with tempfile.TemporaryDirectory() as folder:
        slack = 0.05 if seed % 100 == 0 else chance.choice((0.3, 0.6, 1, 1))
        world = World(product, Path(folder), seed, slack, has_topic_ids=chance.random() < 0.8)
        try:
            run = Run(world, chance)
            _set_up(run)
            _take_steps(run)
            _end_faults(run)
            _drain(run)
            _send_once_more(run)
            _account_for_events(run)
            _audit(run)
            violation = None
        except Violation as broken:
            violation = str(broken)
        finally:
            world.scheduler.close()
            gc.enable()
            gc.collect(0)
    return Outcome(seed, violation, world.history(), world.now)


def _set_up(run: Run) -> None:
    world, chance = run.world, run.chance
    world.broker.fetch_size = chance.choice((1, 3, 1_000, 1_000))
    world.variables["batch_size"] = chance.choice(("1", "3", "50"))
    world.broker.follower_lag = chance.choice((0, 0.5, 3))
    world.run("topics", "create", "--partitions", str(run.partitions))
    world.latency = chance.choice((0.002, 0.002, 0.02, 0.1))
    for _ in range(chance.choice((0, 0, 1, 2))):
        chance.choice((steps.apply_a_policy, steps.clear_the_policy))(run)
        world.wait(2)
    for _ in range(chance.choice((1, 1, 2, 3))):
        steps.start_relay(run)


def _take_steps(run: Run) -> None:
    """Leaves out half of the kinds of step, so that the others meet each other more often."""
    chance = run.chance
    kinds = [each for each in steps.STEPS if chance.random() < 0.5] or [steps.kill]
    weights = [steps.STEPS[each] for each in kinds]
    for step in chance.choices(kinds, weights, k=chance.randint(4, 14)):
        steps.publish(run)
        run.world.wait(chance.choice((0, 0.1, 1, 2, 4, 11)) * chance.uniform(0.8, 1.2))
        step(run)
        run.checks.so_far()
    run.world.wait(chance.choice((0, 2, 12)))
    steps.publish_many(run)
    run.world.wait(chance.choice((0, 2)))


def _end_faults(run: Run) -> None:
    world = run.world
    world.note("sees the faults end")
    world.receiver.failure, world.broker.follower_lag = None, 0
    for process in world.processes:
        link = world.broker.link(process)
        link.trap, link.fetch_delay, link.latency = None, 0, world.latency
        world.thaw(process)
    for stranger in run.strangers:
        world.kill(stranger)
    for relay in world.relays:
        world.write_file(run.files[relay][0], world.key)


def _drain(run: Run) -> None:
    world, checks = run.world, run.checks

    def unfinished() -> list[str]:
        checks.so_far()
        complaints = [f"{each.name}: {world.why_unready(each)}" for each in _unready(world)]
        commands = [each for each in world.processes if each.alive and each not in world.relays]
        complaints += [f"{each.name} has not ended" for each in commands]
        if waiting := [each.id for each in checks.unsettled()]:
            complaints.append(f"{names(waiting)} still wait")
        return complaints

    deadline = world.now + _DRAIN_SECONDS
    while not world.relays or not world.wait_for(lambda: not unfinished(), 6):
        if world.now > deadline:
            raise Violation(f"stuck: {'; '.join(unfinished())}")
        _follow_advice(run)


def _send_once_more(run: Run) -> None:
    """Shows under which rules the relays have ended up, and a sender that starts afresh."""
    world = run.world
    orders = [each.in_force_at for each in run.checks.tightenings if each.in_force_at <= world.now]
    world.wait(max(0, max(orders, default=-math.inf) + RULES_SECONDS - world.now))
    for partition in range(len(world.broker.topics[EVENTS].logs)):
        steps.publish(run, partition)
    if orders and run.chance.random() < 0.3:
        world.start("replay", "--since", "1m")
    _drain(run)


def _unready(world: World) -> list:
    return [each for each in world.relays if world.why_unready(each)]


def _follow_advice(run: Run) -> None:
    """Does what relays and errors ask for, but only what a loss of the state can make needful."""
    world = run.world
    if not world.relays:
        steps.start_relay(run)
        world.wait(1)
    advice = " ".join(world.why_unready(each) for each in _unready(world))
    if world.processes[-1].exit_code == 1:
        advice += world.processes[-1].stderr.getvalue()
    if run.checks.state_was_lost and "adopt" in advice:
        world.run("adopt")
    if run.checks.state_was_lost and "policy apply" in advice:
        world.broker.link(steps.apply(run, run.applied)).trap = None


def _account_for_events(run: Run) -> None:
    """Asks the commands what became of each event, and stops the relays."""
    world = run.world
    for relay in world.relays:
        world.stop(relay)
    if not world.wait_for(lambda: not world.relays, _STOP_SECONDS):
        raise Violation(f"stuck: {world.relays[0].name} does not stop")
    trace, letters = world.run("trace", "--json"), world.run("dlq", "list", "--json")
    run.checks.traces.append(trace)
    run.checks.so_far()
    for command in (trace, letters):
        if command.exit_code != 0:
            raise Violation(f"stuck: {command.name} fails: {command.stderr.getvalue()}")
    run.checks.at_end({(each["observation_id"], each["chunk_index"]) for each in output(letters)})


def _audit(run: Run) -> None:
    """Checks that `audit` reports all that left of one result, also in requests that failed.

    It takes the result that was sent in the most ways. Receipts that Kafka has lost excuse it.
    """
    world, broker = run.world, run.world.broker
    if len(broker.records(RECEIPTS)) < len(broker.ever_appended[RECEIPTS]):
        return
    kept = {(marker_of(e.id[0]), e.id[1]) for e in world.events_in(broker.records(EVENTS))}
    ways, left = defaultdict(set), defaultdict(set)
    for request in world.receiver.requests:
        for observation in json.loads(request.body)["observations"]:
            marker, chunk = observation["tool_version"], observation["chunk_index"]
            shown = tuple(each for each in COLUMNS if value_in(each) in str(observation))
            if (marker, chunk) in kept:
                ways[marker].add(shown)
                left[marker].update((column, chunk) for column in shown)
    if not ways:
        return
    marker = max(ways, key=lambda each: (len(ways[each]), len(left[each])))
    audit, reported = world.run("audit", "--contains", marker, "--json"), Counter()
    if audit.exit_code not in (0, 3):
        raise Violation(f"stuck: {audit.name} fails: {audit.stderr.getvalue()}")
    for row in output(audit):
        if row.get("form") == "send":
            reported[row["column"]] += row["values"]
    if missed := Counter(column for column, _ in left[marker]) - reported:
        raise Violation(f"audit: {audit.name} misses {sorted(missed)} of {marker}, which left")
