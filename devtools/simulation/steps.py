"""Everything that can happen in a run: hosts' events, an operator's commands, and faults.

To add a step, write a function and give it a weight with `@step`. If it gives events up or
changes the rules, tell `run.checks`.
"""

from functools import partial
from random import Random
from typing import Callable, Optional

from devtools.simulation.broker import Commit, Record
from devtools.simulation.checks import RULES_SECONDS, Checks, Loosening, Purging, Tightening
from devtools.simulation.network import Trap
from devtools.simulation.receiver import FAILURES
from devtools.simulation.scheduler import Process
from devtools.simulation.world import (
    COLUMNS,
    DEAD_LETTERS,
    EVENTS,
    OUR_KEY,
    RECEIPTS,
    STATE,
    TOPICS,
    World,
    marker_of,
    output,
    policy,
)

_MOST_RELAYS = 3
_THEIR_KEY = "key-of-another-team"
_EVERY_LAYER = ("applied", "given")
_TRAPS = ("", "", "connect", "post", "commit", "write", *(f"write {each}" for each in TOPICS[1:]))


class Run:
    """What the steps of one run share."""

    def __init__(self, world: World, chance: Random) -> None:
        self.world = world
        self.chance = chance
        self.checks = Checks(world)
        self.partitions = chance.randint(1, 3)
        self.applied: frozenset[str] = frozenset()
        """What the operator last meant the policy to hide."""
        self.files: dict[Process, tuple[str, Optional[str]]] = {}
        """The names of each relay's key file and policy file."""
        self.strangers: list[Process] = []
        """Other teams' relays."""
        self.hand_set: dict[int, Commit] = {}
        """The offsets that the operator last gave the group."""

    def some_columns(self) -> frozenset[str]:
        return frozenset(each for each in COLUMNS if self.chance.random() < 0.5)

    def some_process(self) -> Optional[Process]:
        running = [each for each in self.world.processes if each.alive]
        return self.chance.choice(running) if running else None

    def some_relay(self) -> Optional[Process]:
        return self.chance.choice(self.world.relays) if self.world.relays else None

    def some_seconds(self) -> float:
        """Gives how long a fault lasts: within the relay's deadlines, or past each of them."""
        return self.chance.choice((1, 3, 6, 12, 12, 20, 35)) * self.chance.uniform(0.8, 1.2)

    def command(self, *arguments: str, name: Optional[str] = None) -> Process:
        """Starts a command, which now and then is killed or frozen on its way."""
        process = self.world.start(*arguments, name=name)
        if self.chance.random() < 0.2:
            _set_trap(self, process)
        return process


Step = Callable[[Run], None]
STEPS: dict[Step, float] = {}


def step(weight: float) -> Callable[[Step], Step]:
    def register(function: Step) -> Step:
        STEPS[function] = weight
        return function

    return register


# Hosts


def publish(run: Run, partition: Optional[int] = None, kind: Optional[str] = None) -> None:
    world, chance = run.world, run.chance
    if EVENTS not in world.broker.topics:
        return
    if partition is None:
        partition = chance.randrange(len(world.broker.topics[EVENTS].logs))
    kind = kind or chance.choices(("plain", "chunks", "refused", "damaged"), (14, 2, 3, 1))[0]
    events = world.publish(partition, 2 if kind == "chunks" else 1, kind == "damaged")
    if kind == "refused":
        world.receiver.refuses.add(events[0].id[0])
    # Until a relay takes it up, an offset that was set by hand is only a number.
    commit = world.broker.group(world.variables["group"]).offsets.get((EVENTS, partition))
    if commit and commit is run.hand_set.get(partition):
        run.checks.given_up.update(e.id for e in events if e.record.offset < commit.offset)


@step(3)
def publish_many(run: Run) -> None:
    for _ in range(run.chance.randint(3, 8)):
        publish(run)


# Relays


@step(2)
def start_relay(run: Run) -> None:
    world, chance = run.world, run.chance
    if len(world.relays) >= _MOST_RELAYS:
        return
    key_file, policy_file = f"key-{len(world.processes)}", None
    variables = {"ingest_key_file": world.write_file(key_file, world.key)}
    if chance.random() < 0.3:
        variables["kafka_client_rack"] = "far"
    columns = run.some_columns() if chance.random() < 0.25 else None
    if columns:
        policy_file = f"own-{len(world.processes)}-{'-'.join(sorted(columns))}.toml"
        variables["policy_file"] = world.write_file(policy_file, policy(columns))
    elif chance.random() < 0.05:
        variables["gx_send_samples"], columns = "false", frozenset(COLUMNS)
    relay = world.start_relay(**variables)
    relay.clock_error = chance.choice((0, 0, 0, 3, -3, 400, -400))
    run.files[relay] = key_file, policy_file
    if columns:
        run.checks.own_columns[relay] = columns
        run.checks.tightenings.append(Tightening(relay, "given", columns))


@step(2)
def restart_relay(run: Run) -> None:
    if relay := run.some_relay():
        run.world.stop(relay)
        run.world.wait(run.chance.uniform(0, 2))
    start_relay(run)


@step(1)
def drain(run: Run) -> None:
    process = run.command("run", "--drain", name="drain")
    run.checks.drains[process] = run.checks.unsettled()


@step(2)
def kill(run: Run) -> None:
    if process := run.some_process():
        run.world.kill(process)
    start_relay(run)


@step(2)
def freeze(run: Run) -> None:
    if process := run.some_process():
        run.world.freeze(process, run.some_seconds())


@step(4)
def kill_or_freeze_at_a_step(run: Run) -> None:
    if relay := run.some_relay():
        _set_trap(run, relay)
        publish_many(run)


def _set_trap(run: Run, process: Process) -> None:
    world, chance = run.world, run.chance
    freezing = partial(world.freeze, process, run.some_seconds())
    spring = chance.choice((partial(world.kill, process), freezing))
    prefix = chance.choice(_TRAPS)
    world.broker.link(process).trap = Trap(prefix, chance.randrange(4 if prefix else 30), spring)


@step(1)
def mistype_a_policy_file(run: Run) -> None:
    relay = run.some_relay()
    if relay and (name := run.files[relay][1]) and not run.world.why_unready(relay):
        run.checks.so_far()
        run.checks.own_columns.pop(relay, None)
        run.world.note(f"edits {name}, so that it hides nothing")
        run.world.write_file(name, policy(()))


@step(1)
def put_another_teams_key_in_a_file(run: Run) -> None:
    relay = run.some_relay()
    if relay in run.files and not run.world.why_unready(relay):
        run.world.note(f"puts another team's key in {relay.name}'s key file")
        run.world.write_file(run.files[relay][0], _THEIR_KEY)


@step(1)
def start_another_teams_relay(run: Run) -> None:
    """Points it at our topic and our group, once the topic is bound to us."""
    world = run.world
    if world.receiver.accepted and not (run.checks.state_was_lost or run.strangers):
        run.strangers.append(world.start("run", name="stranger", ingest_key=_THEIR_KEY))


# The network and the receiver


@step(2)
def cut_off_from_kafka(run: Run) -> None:
    world, seconds = run.world, run.some_seconds()
    for process in run.chance.choice((world.processes, [run.some_process()])):
        if process and process.alive:
            world.scheduler.note(process.name, f"LOSES KAFKA for {seconds:.0f} s")
            world.broker.link(process).down_until = world.now + seconds


@step(2)
def slow_down_reads(run: Run) -> None:
    if process := run.some_process():
        link = run.world.broker.link(process)
        link.fetch_delay, link.latency = run.chance.choice(
            ((3, 0.01), (15, 0.01), (0, 0.3), (0, 1))
        )
        what = f"is {link.latency} s from Kafka, and its fetches take {link.fetch_delay} s more"
        run.world.scheduler.note(process.name, what)


@step(1)
def let_followers_lag(run: Run) -> None:
    run.world.broker.follower_lag = run.chance.choice((0, 0.5, 3, 30))
    run.world.note(f"sees followers lag by {run.world.broker.follower_lag} s")


@step(3)
def fail_the_receiver(run: Run) -> None:
    world, receiver, seconds = run.world, run.world.receiver, run.some_seconds()
    receiver.failure, receiver.failure_rate = (
        run.chance.choice(FAILURES),
        run.chance.choice((0.5, 1)),
    )
    world.note(f"sees the receiver fail for {seconds:.0f} s: {receiver.failure}")
    world.scheduler.after(seconds, lambda: setattr(receiver, "failure", None))


@step(0.15)
def suffer_a_long_outage(run: Run) -> None:
    """Lasts long enough that health has to say so."""
    world, relay = run.world, run.some_relay()
    if relay and run.chance.random() < 0.4:
        world.scheduler.note(relay.name, "LOSES KAFKA for 85 s")
        world.broker.link(relay).down_until = world.now + 85
    else:
        world.note("sees the receiver answer 503 for 110 s")
        world.receiver.failure, world.receiver.failure_rate = 503, 1
    publish_many(run)
    world.wait(110)
    world.receiver.failure = None


# Kafka's accidents


def _some_topic(run: Run) -> Optional[str]:
    topic = run.chance.choice((EVENTS, EVENTS, STATE, STATE, DEAD_LETTERS, RECEIPTS))
    return topic if topic in run.world.broker.topics else None


def _note_loss(run: Run, topic: str, records: list[Record]) -> None:
    run.checks.note_loss(topic, records)
    # Without the state topic, nothing can tell a newcomer whose the events are.
    for stranger in run.strangers if topic == STATE else ():
        run.world.kill(stranger)


def _restore(run: Run, topic: str, moment: float) -> None:
    world = run.world
    for number, log in enumerate(world.broker.topics[topic].logs):
        end = log.end_at(moment)
        if lost := log.between(end, log.end):
            world.note(f"sees {topic}/{number} CUT BACK from {log.end} to {end}")
            _note_loss(run, topic, lost)
            world.broker.lose_tail((topic, number), end)
            for _ in range(run.chance.choice((0, 1, len(lost) + 1)) if topic == EVENTS else 0):
                publish(run, number)


@step(3)
def lose_a_tail(run: Run) -> None:
    if topic := _some_topic(run):
        _restore(run, topic, run.world.now - run.some_seconds())


@step(2)
def lose_a_new_policy(run: Run) -> None:
    moment = run.world.now
    command = apply(run, run.some_columns())
    run.world.wait_for(lambda: not command.alive, 15)
    run.world.wait(run.chance.choice((0, 2)))
    if STATE in run.world.broker.topics:
        _restore(run, STATE, moment)


@step(0.5)
def restore_every_topic(run: Run) -> None:
    moment = run.world.now - run.some_seconds()
    for topic in list(run.world.broker.topics):
        _restore(run, topic, moment)


def _recreate(run: Run, topic: str, pause: float = 0) -> None:
    world = run.world
    config = world.broker.topics[topic].config
    world.note(f"DELETES {topic}")
    _note_loss(run, topic, world.broker.records(topic))
    world.broker.delete_topic(topic)
    if pause:
        world.wait(pause)
    if topic not in world.broker.topics:
        partitions = run.chance.randint(1, 3) if topic == EVENTS else 1
        world.note(f"creates {topic} with {partitions} partitions")
        world.broker.create_topic(topic, partitions, config)


@step(1.5)
def recreate_a_topic(run: Run) -> None:
    if topic := _some_topic(run):
        _recreate(run, topic, run.chance.choice((0, 0, 0.5, 4)))
        publish_many(run)


@step(0.7)
def lose_the_state_while_nothing_runs(run: Run) -> None:
    world, checks = run.world, run.checks
    _stop_every_relay(run)
    if not any(each.alive for each in world.processes):
        # The last requests of a killed process are still on their way.
        world.wait(2)
        for topic in run.chance.choice(([STATE], [STATE, RECEIPTS])):
            _recreate(run, topic)
        checks.so_far()
        commits = world.broker.group(world.variables["group"]).offsets.values()
        checks.only_the_group_remembers = any(each.metadata for each in commits)
        publish_many(run)
        run.chance.choice((replay, redrive, publish))(run)
    start_relay(run)
    world.wait(4)
    checks.so_far()
    checks.only_the_group_remembers = False


@step(1.5)
def lose_a_tail_under_a_deletion(run: Run) -> None:
    """Has a topic's offsets given out again at some step of a command that deletes by offset."""
    world, chance = run.world, run.chance
    command = chance.choice((discard, redrive, _start_a_purge))
    topic = EVENTS if command is _start_a_purge else DEAD_LETTERS
    _publish_refused(run)
    world.wait(2)
    started = len(world.processes)
    command(run)
    for process in world.processes[started:]:
        link = world.broker.link(process)
        link.trap = Trap("", chance.randrange(80), partial(world.freeze, process, 3))
        if world.wait_for(lambda p=process: p.frozen or not p.alive, 15) and process.frozen:
            _restore(run, topic, world.now - run.some_seconds())
            _publish_refused(run)


def _publish_refused(run: Run) -> None:
    for _ in range(run.chance.randint(2, 4)):
        publish(run, kind="refused")


@step(0.5)
def add_a_partition(run: Run) -> None:
    run.world.note(f"adds a partition to {EVENTS}")
    run.world.broker.add_partition(EVENTS)


@step(1)
def compact_the_state(run: Run) -> None:
    if STATE in run.world.broker.topics:
        run.world.note(f"sees {STATE} compacted")
        run.world.broker.compact((STATE, 0))


@step(1)
def expire_events(run: Run) -> None:
    for number, log in enumerate(run.world.broker.topics[EVENTS].logs):
        offset = run.chance.randint(log.start, log.end)
        run.world.note(f"sees retention remove {EVENTS}/{number} before {offset}")
        run.world.broker.delete_before((EVENTS, number), offset)


# Groups


def _stop_every_relay(run: Run) -> bool:
    """Says whether the group has emptied, as Kafka requires before its offsets are changed."""
    world = run.world
    for relay in world.relays:
        world.stop(relay)
    group = world.broker.group(world.variables["group"])
    return world.wait_for(lambda: not (world.relays or group.members), 30)


@step(1)
def reset_offsets(run: Run) -> None:
    world = run.world
    if _stop_every_relay(run):
        publish_many(run)
        group = world.broker.group(world.variables["group"])
        for number, log in enumerate(world.broker.topics[EVENTS].logs):
            offset = run.chance.choice((log.start, log.end, run.chance.randint(log.start, log.end)))
            world.note(f"SETS THE OFFSET of partition {number} to {offset}")
            run.checks.given_up.update(e.id for e in world.events_in(log.between(0, offset)))
            group.offsets[EVENTS, number] = run.hand_set[number] = Commit(offset)
    start_relay(run)


@step(0.5)
def expire_offsets(run: Run) -> None:
    if _stop_every_relay(run):
        run.world.note("sees the group's offsets expire")
        run.world.broker.group(run.world.variables["group"]).offsets.clear()
    start_relay(run)


@step(1)
def rename_the_group(run: Run) -> None:
    world = run.world
    for relay in world.relays:
        world.stop(relay)
    world.wait(run.chance.choice((0, 3)))
    world.variables["group"] = f"relays-{len(world.processes)}"
    world.note(f"renames the group to {world.variables['group']}")
    start_relay(run)


# Commands


def apply(run: Run, columns: frozenset[str], confirmed: bool = True) -> Process:
    """Applies a policy. Without `--yes` it may hide more, and never less."""
    path = run.world.write_file(f"hide-{'-'.join(sorted(columns))}.toml", policy(columns))
    process = run.command("policy", "apply", path, "--json", *["--yes"] * confirmed)
    run.applied = columns
    run.checks.tightenings.append(Tightening(process, "applied", columns, is_confirmed=confirmed))
    if confirmed:
        run.checks.loosenings.append(Loosening(process, ["applied"], set(COLUMNS) - columns))
    return process


@step(5)
def apply_a_policy(run: Run) -> None:
    apply(run, run.some_columns(), confirmed=run.chance.random() < 0.7)


@step(1)
def accept_the_relays_settings(run: Run) -> None:
    process = run.command("policy", "accept", "--yes")
    run.checks.loosenings.append(Loosening(process, ["given"], COLUMNS))


@step(1.5)
def roll_back(run: Run) -> None:
    checks = run.checks
    applied = [e for e in checks.tightenings if e.layer == "applied" and e.author.exit_code == 0]
    # After a loss, a number may name another revision.
    if checks.state_was_lost or not applied or run.chance.random() < 0.3:
        process = run.command("policy", "rollback", "--yes", "--json")
        checks.loosenings.append(Loosening(process, _EVERY_LAYER, COLUMNS))
        return
    earlier = run.chance.choice(applied)
    number = str(output(earlier.author)[0]["revision"])
    process = run.command("policy", "rollback", number, "--yes", "--json")
    checks.tightenings.append(Tightening(process, "applied", earlier.columns))
    checks.loosenings.append(Loosening(process, ["applied"], set(COLUMNS) - earlier.columns))
    checks.loosenings.append(Loosening(process, ["given"], COLUMNS))


@step(2)
def tighten_behind_a_senders_back(run: Run) -> None:
    """Has a sender with events in hand miss a new policy for longer than it may."""
    world, relay = run.world, run.some_relay()
    if relay is None:
        return
    publish_many(run)
    world.wait(run.chance.choice((0, 0.01, 0.1)))
    link, seconds = world.broker.link(relay), run.chance.uniform(13, 20)
    how = run.chance.choice(("freeze", "freeze at a post", "fetches", "link"))
    if how == "freeze":
        world.freeze(relay, seconds)
    elif how == "freeze at a post":
        link.trap = Trap("connect", 0, partial(world.freeze, relay, seconds))
        publish(run)
        world.wait(1)
    elif how == "fetches":
        world.scheduler.note(relay.name, f"has its fetches take {seconds:.0f} s")
        link.fetch_delay = seconds
    else:
        world.scheduler.note(relay.name, f"LOSES KAFKA for {seconds:.0f} s")
        link.down_until = world.now + seconds
    if run.chance.random() < 0.5:
        world.note("sees the receiver answer 503 for 11 s")
        world.receiver.failure, world.receiver.failure_rate = 503, 1
        world.scheduler.after(11, lambda: setattr(world.receiver, "failure", None))
    apply(run, frozenset(COLUMNS))
    world.wait(seconds)


@step(1)
def clear_the_policy(run: Run) -> None:
    run.checks.loosenings.append(Loosening(run.command("policy", "clear"), _EVERY_LAYER, COLUMNS))


@step(1)
def rotate_the_key(run: Run) -> None:
    world, key = run.world, f"{OUR_KEY}-{len(run.world.processes)}"
    if world.run("adopt", ingest_key=key).exit_code == 0:
        world.key = key
        for relay in world.relays:
            world.write_file(run.files[relay][0], key)


@step(2)
def replay(run: Run) -> None:
    run.command("replay", "--since", "1h", *run.chance.choice(([], [], ["--as-new"])))


@step(2)
def redrive(run: Run) -> None:
    refuses = run.world.receiver.refuses
    refuses -= {each for each in sorted(refuses) if run.chance.random() < 0.5}
    run.command("dlq", "redrive")


@step(2)
def discard(run: Run) -> None:
    world = run.world
    if letters := world.events_in(world.broker.records(DEAD_LETTERS)):
        chosen = run.chance.choice(letters).id
        run.checks.given_up.add(chosen)
        run.command("dlq", "discard", chosen[0], "--yes")


@step(4)
def purge(run: Run) -> None:
    """Purges a result that is sent, dead-lettered or waiting, and often tries to send it again."""
    world, chance = run.world, run.chance
    if chance.random() < 0.4:
        fail_the_receiver(run)
        publish_many(run)
    moment, process = world.now, _start_a_purge(run)
    if chance.random() < 0.6:
        world.wait_for(lambda: not process.alive, 20)
        if chance.random() < 0.3 and STATE in world.broker.topics:
            _restore(run, STATE, moment)
        world.wait(RULES_SECONDS)
        chance.choice((replay, redrive))(run)


def _start_a_purge(run: Run) -> Process:
    chance, events = run.chance, list(run.world.published.values())
    name = chance.choice(chance.choice((events, events[-3:]))).id[0]
    deletes = chance.random() < 0.7
    run.checks.given_up.update(each.id for each in events if each.id[0] == name)
    which = chance.choice(([name], ["--contains", marker_of(name).upper()]))
    process = run.command("purge", *which, "--yes", "--json", *["--no-delete"] * (not deletes))
    run.checks.purgings.append(Purging(process, name, deletes))
    return process


@step(0.5)
def look_at_the_status(run: Run) -> None:
    run.command(*run.chance.choice((["status"], ["policy", "history"], ["dlq", "list"])))


@step(2)
def trace(run: Run) -> None:
    run.checks.traces.append(run.command("trace", "--json"))
