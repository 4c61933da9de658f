"""The promises that every run must keep, judged from outside the product.

1. Nothing is sent under looser rules than a command put in force 10 s before, or to another team.
2. Every event that Kafka still has is delivered, dead-lettered, or given up on an order.
3. `trace` calls delivered only what the receiver has.
4. Once the faults end everything drains, and health tells the truth meanwhile.
5. A purged result is not sent 10 s later, is gone if `purge` says so, and takes none that waits.
6. `audit` reports all that left of a result, also in requests that failed. `runner` checks this.

Steps tell `Checks` what the operator ordered and what Kafka lost. One more loss is excused, because
Kafka's DeleteRecords names only an offset, and takes no condition: a partition loses its tail and
fills again between a command's last read of it and the deletion that is that command's next step.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Literal, Optional

from devtools.simulation.broker import Record
from devtools.simulation.receiver import EventId, Request, names
from devtools.simulation.scheduler import Process
from devtools.simulation.world import (
    COLUMNS,
    DEAD_LETTERS,
    EVENTS,
    OUR_KEY,
    RECEIPTS,
    STATE,
    Published,
    World,
    marker_of,
    output,
    value_in,
)

Layer = Literal["applied", "given"]
"""Whether a rule came from `policy apply`, or from a relay's own settings."""

RULES_SECONDS = 10
# The last write of a command that failed may still be on its way.
_LATE_WRITE_SECONDS = 5
# A relay reports a stall after 60 s. A dead relay's partitions first have to change hands.
_SILENT_STALL_SECONDS = 100
_SILENT_OUTAGE_SECONDS = 70


class Violation(Exception):
    """A broken promise."""


@dataclass(eq=False)
class Tightening:
    """An order to hide columns, by a command or by a relay's settings."""

    author: Process
    layer: Layer
    columns: frozenset[str]
    in_force_at: float = math.inf
    """When the command succeeded, or the relay was first seen ready."""
    lost_at: float = math.inf
    """When the state topic lost it."""
    remembered_by: set[Process] = field(default_factory=set)
    """The working senders that had read it by then."""
    is_confirmed: bool = True
    """False for a `policy apply` without `--yes`."""

    def may_give_way_to(self, other: "Tightening", moment: float) -> bool:
        """Says whether a policy without `--yes` may have replaced this one by then.

        That is allowed where added rules hide the same, and `policy accept` can drop those.
        """
        if other is self or other.is_confirmed or other.author.exit_code == 2:
            return False
        ended_at = other.author.ended_at + (other.author.exit_code != 0) * _LATE_WRITE_SECONDS
        return other.author.started_at < moment and self.author.started_at < ended_at


@dataclass
class Loosening:
    """A command after which these columns may cross, as far as these layers go."""

    author: Process
    layers: Collection[Layer]
    columns: Collection[str]

    def may_undo(self, order: Tightening, column: str, moment: float, is_added: bool) -> bool:
        ended_at = self.author.ended_at + (self.author.exit_code != 0) * _LATE_WRITE_SECONDS
        if self.author.started_at > moment or ended_at < order.author.started_at:
            return False
        # A `policy` command is also how an operator agrees to go on without rules that are lost.
        accepts_loss = order.lost_at <= ended_at and order.layer not in self.layers
        reaches = order.layer in self.layers or (is_added and "given" in self.layers)
        return accepts_loss or (reaches and column in self.columns)


@dataclass(eq=False)
class Purging:
    """An order to purge one result."""

    author: Process
    name: str
    deletes: bool
    """Whether its records are yet to be found gone."""
    lost_at: float = math.inf
    """When the state topic lost it."""
    remembered_by: set[Process] = field(default_factory=set)
    """The working senders that had read it by then."""

    def binds(self, request: Request) -> bool:
        # With 3 only the deletion remains. A search does not find what Kafka no longer has.
        is_stored = self.author.exit_code in (0, 3) and self.name in self.author.stdout.getvalue()
        can_know = request.started_at < self.lost_at or request.sender in self.remembered_by
        return is_stored and can_know and request.started_at > self.author.ended_at + RULES_SECONDS


class Checks:
    def __init__(self, world: World) -> None:
        self.tightenings: list[Tightening] = []
        self.loosenings: list[Loosening] = []
        self.purgings: list[Purging] = []
        self.own_columns: dict[Process, frozenset[str]] = {}
        """What each relay's own policy file hides, until that is edited."""
        self.given_up: set[EventId] = set()
        """Discarded, purged or skipped on an operator's order."""
        self.traces: list[Process] = []
        self.drains: dict[Process, list[Published]] = {}
        """What waited when each `run --drain` began."""
        self.state_was_lost = False
        self.only_the_group_remembers = False
        """Whether senders must hold: the state is lost, and the group shows that there was one."""
        self._world = world
        self._lost_letters: set[EventId] = set()
        self._receipts_lost_at = -math.inf
        self._requests_checked = 0
        # The senders that have got to the end of their first read of the state.
        self._at_work: set[Process] = set()
        self._all_ready_since = math.inf
        self._cut_off_since: dict[Process, float] = {}
        self._running_since: dict[Process, float] = {}
        self._violation: Optional[Violation] = None
        self._watch()

    def note_loss(self, topic: str, records: list[Record]) -> None:
        """Takes in that an accident has destroyed these records."""
        world = self._world
        if topic == DEAD_LETTERS:
            self._lost_letters.update(each.id for each in world.events_in(records))
        elif topic == RECEIPTS:
            self._receipts_lost_at = world.now
        elif topic == STATE and records:
            self.state_was_lost = True
            self._look()
            for order in self.tightenings:
                if order.in_force_at >= records[0].appended_at:
                    self._note_lost_order(order)
            self._note_lost_purges(records)

    def unsettled(self) -> list[Published]:
        """Gives the events that Kafka has, and that still wait for a relay."""
        return self._unsettled_among(self._world.broker.records(EVENTS))

    def _unsettled_among(self, records: list[Record]) -> list[Published]:
        world = self._world
        lettered = {each.id for each in world.events_in(world.broker.ever_appended[DEAD_LETTERS])}
        return [
            each
            for each in world.events_in(records)
            if not (each.id in world.receiver.accepted or each.id in lettered)
            and each.id not in self.given_up
        ]

    def so_far(self) -> None:
        """Raises `Violation` if a promise has been broken."""
        self._look()
        if self._violation:
            raise self._violation

    def at_end(self, dead_letters: Collection[EventId]) -> None:
        """Checks that every dead letter that is no longer listed has been accounted for."""
        world = self._world
        gone = {each.id for each in world.events_in(world.broker.ever_appended[DEAD_LETTERS])}
        gone -= {*dead_letters, *world.receiver.accepted, *self.given_up, *self._lost_letters}
        gone -= {each.id for each in world.events_in(world.broker.deleted_unseen[DEAD_LETTERS])}
        if gone:
            raise Violation(f"loss: the dead letters {names(sorted(gone))} have vanished")
        self.so_far()

    def _watch(self) -> None:
        self._look()
        self._world.scheduler.after(2, self._watch)

    def _look(self) -> None:
        try:
            if crashes := self._world.scheduler.crashes:
                raise Violation(f"crash: {crashes[0]}")
            self._note_orders_in_force()
            self._check_requests()
            self._check_deletions()
            self._check_traces()
            self._check_drains()
            self._check_health()
        except Violation as violation:
            self._violation = self._violation or violation

    # Rules and destination

    def _note_orders_in_force(self) -> None:
        for order in self.tightenings:
            if order.in_force_at < math.inf:
                continue
            if order.layer == "applied" and order.author.exit_code == 0:
                order.in_force_at = order.author.ended_at
            elif order.author in self._world.relays and not self._world.why_unready(order.author):
                order.in_force_at = self._world.now

    def _note_lost_order(self, order: Tightening) -> None:
        world = self._world
        written = [
            each
            for each in world.broker.ever_appended[STATE]
            if each.writer is order.author and each.appended_at <= order.in_force_at
        ]
        if order.lost_at == math.inf:
            order.lost_at = world.now
            order.remembered_by = {
                each
                for each in self._at_work
                if written and written[-1] in world.broker.link(each).records_read
            }

    def _binds(self, order: Tightening, request: Request) -> bool:
        """Says whether the sender could know of the order: Kafka may have lost every trace."""
        if request.started_at < order.in_force_at + RULES_SECONDS:
            return False
        if request.started_at < order.lost_at or request.sender in order.remembered_by:
            return True
        # A sender that starts later finds in the receipts that a revision is missing.
        witnessed = order.layer == "applied" and self._receipts_lost_at < order.author.started_at
        return witnessed and request.sender.started_at > max(order.lost_at, order.in_force_at)

    def _check_requests(self) -> None:
        requests = self._world.receiver.requests
        for request in requests[self._requests_checked :]:
            if request.events:
                self._at_work.add(request.sender)
                self._check_destination(request)
                if self.only_the_group_remembers:
                    raise Violation(f"leak: {_sending(request)}, as if there had never been rules")
                self._check_nothing_is_purged(request)
                for column in COLUMNS:
                    if value_in(column).encode() in request.body:
                        self._check_may_cross(column, request)
        self._requests_checked = len(requests)

    def _check_destination(self, request: Request) -> None:
        if not request.key.startswith(OUR_KEY):
            raise Violation(f"leak: {_sending(request)} with {request.key}")

    def _check_may_cross(self, column: str, request: Request) -> None:
        if column in self.own_columns.get(request.sender, ()):
            raise Violation(f"leak: {_sending(request)} with {column}, which its own file hides")
        for order in self.tightenings:
            if column not in order.columns or not self._binds(order, request):
                continue
            moment = request.started_at
            is_added = any(order.may_give_way_to(each, moment) for each in self.tightenings)
            if not any(each.may_undo(order, column, moment, is_added) for each in self.loosenings):
                raise Violation(
                    f"leak: {_sending(request)} with {column}, which {order.author.name} "
                    f"had hidden by {order.in_force_at:.3f}"
                )

    # Purges

    def _note_lost_purges(self, lost: list[Record]) -> None:
        broker = self._world.broker
        for order in self.purgings:
            stored = [each for each in lost if order.name.encode() in (each.value or b"")]
            if stored and order.lost_at == math.inf:
                order.lost_at = self._world.now
                order.remembered_by = {
                    each for each in self._at_work if stored[0] in broker.link(each).records_read
                }

    def _check_nothing_is_purged(self, request: Request) -> None:
        for order in self.purgings:
            if marker_of(order.name).encode() in request.body and order.binds(request):
                raise Violation(f"purge: {_sending(request)}, after {order.author.name} had ended")

    def _check_deletions(self) -> None:
        world = self._world
        cut = world.broker.deleted_on_request[EVENTS]
        if cut and (waiting := self._unsettled_among(cut)):
            raise Violation(f"loss: a purge deleted {names([each.id for each in waiting])} unsent")
        cut.clear()
        for order in self.purgings:
            if order.deletes and order.author.exit_code == 0:
                order.deletes, name = False, order.name.encode()
                for topic in (EVENTS, DEAD_LETTERS):
                    for record in world.broker.records(topic):
                        is_older = record.appended_at < order.author.started_at
                        if is_older and name in (record.value or b""):
                            raise Violation(f"purge: {order.author.name} left a record in {topic}")

    # What commands claim

    def _check_drains(self) -> None:
        for drain in [each for each in self.drains if not each.alive]:
            waited = self.drains.pop(drain)
            left = [each.id for each in self.unsettled() if each in waited]
            if left and drain.exit_code == 0:
                raise Violation(f"loss: {drain.name} exits with 0, and {names(left)} still wait")

    def _check_traces(self) -> None:
        for trace in [each for each in self.traces if not each.alive]:
            self.traces.remove(trace)
            for found in output(trace) if trace.exit_code == 0 else ():
                name = found["observation_id"]
                if found["state"] == "delivered" and not self._had_arrived(found, trace.ended_at):
                    raise Violation(
                        f"trace: {trace.name} calls {names([(name, None)])} delivered, "
                        "and the receiver does not have it"
                    )

    def _had_arrived(self, found: dict, moment: float) -> bool:
        """Says whether the receiver had every chunk of a result, or of a copy under a new id."""
        accepted, count = self._world.receiver.accepted, found["chunk_count"]
        return any(
            all(
                any(each.started_at <= moment for each in accepted.get((name, chunk), ()))
                for chunk in (range(count) if count > 1 else [None])
            )
            or (count == 1 and (name, 0) in accepted)
            for name in {found["observation_id"], *_ids(found["deliveries"])}
        )

    # Health

    def _check_health(self) -> None:
        world, now = self._world, self._world.now
        relays = [each for each in world.relays if not each.frozen]
        ready = [each for each in relays if not world.why_unready(each)]
        self._at_work.update(ready)
        self._running_since = {each: self._running_since.get(each, now) for each in relays}
        for relay, since in self._running_since.items():
            if now - since > 20 and (problem := world.why_unhealthy(relay)):
                raise Violation(f"health: {relay.name} runs, and /healthz says {problem}")
        self._cut_off_since = {
            each: self._cut_off_since.get(each, now)
            for each in ready
            if not world.broker.link(each).is_up
        }
        for relay, since in self._cut_off_since.items():
            if now - since > _SILENT_OUTAGE_SECONDS:
                raise Violation(f"health: {relay.name} is ready, without Kafka since {since:.3f}")
        all_ready = ready and ready == relays
        self._all_ready_since = min(self._all_ready_since, now) if all_ready else math.inf
        if now - self._all_ready_since > _SILENT_STALL_SECONDS:
            self._check_nothing_is_stuck()

    def _check_nothing_is_stuck(self) -> None:
        """Fails if a partition's events have long waited, while none of them has arrived."""
        world, long_ago = self._world, self._world.now - _SILENT_STALL_SECONDS
        moving = {
            each.partition
            for each in world.published.values()
            if any(r.started_at > long_ago for r in world.receiver.accepted.get(each.id, ()))
        }
        stuck = [
            each.id
            for each in self.unsettled()
            if each.record.appended_at < long_ago and each.partition not in moving
        ]
        if stuck:
            raise Violation(
                f"loss: every relay says that it is ready, and none sends {names(stuck)}"
            )


def _sending(request: Request) -> str:
    return f"at {request.started_at:.3f} {request.sender.name} sent {names(request.events)}"


def _ids(deliveries: Iterable[dict]) -> list[str]:
    return [each["observation_id"] for each in deliveries]
