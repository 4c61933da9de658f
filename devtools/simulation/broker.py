"""A Kafka cluster in memory: its topics and groups, and the accidents that can befall them.

`clients` gives it confluent-kafka's interface. tests/simulation/test_broker_contract.py checks
both against real Kafka.
"""

import bisect
from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Optional

from confluent_kafka import KafkaError, KafkaException, Uuid

from devtools.simulation.network import Link
from devtools.simulation.scheduler import START_OF_TIME, Process, Scheduler

if TYPE_CHECKING:
    from devtools.simulation.clients import Consumer

Place = tuple[str, int]
"""A topic's name and a partition's number."""

_DEFAULT_CONFIG = {
    "cleanup.policy": "delete",
    "retention.ms": "604800000",
    "retention.bytes": "-1",
    "max.message.bytes": "1048588",
    "message.timestamp.type": "CreateTime",
}


def refusal(code: int) -> KafkaException:
    return KafkaException(KafkaError(code))


@dataclass(eq=False)
class Record:
    offset: int
    key: Optional[bytes]
    value: Optional[bytes]
    headers: Optional[list[tuple[str, Optional[bytes]]]]
    timestamp: tuple[int, int]
    """Its type, and Unix milliseconds."""
    appended_at: float
    writer: Optional[Process]


@dataclass(eq=False)
class Log:
    """One partition. Compaction leaves gaps between its offsets."""

    start: int = 0
    end: int = 0
    records: list[Record] = field(default_factory=list)

    def between(self, start: int, end: int) -> list[Record]:
        if start >= end:
            return []
        offsets = [each.offset for each in self.records]
        return self.records[bisect.bisect_left(offsets, start) : bisect.bisect_left(offsets, end)]

    def end_at(self, moment: float) -> int:
        """Gives the end of a replica that has all that was appended until then."""
        return next((each.offset for each in self.records if each.appended_at > moment), self.end)


class Topic(NamedTuple):
    id: Uuid
    config: dict[str, str]
    logs: list[Log]


class Commit(NamedTuple):
    offset: int
    metadata: Optional[str] = None


class Group:
    """Shares partitions out cooperatively: one gets a new owner only after the old one lets go."""

    def __init__(self, broker: "Broker") -> None:
        self.offsets: dict[Place, Commit] = {}
        self.members: dict[Consumer, float] = {}
        """When each was last heard from."""
        self.owners: dict[Place, Consumer] = {}
        self._broker = broker
        self._revoking: set[Place] = set()

    def join(self, member: "Consumer") -> None:
        self.members[member] = self._broker.scheduler.now
        member.told_to_take([])
        self.rebalance()

    def leave(self, member: "Consumer") -> None:
        self.members.pop(member, None)
        self.release(member, self.owned_by(member))

    def release(self, member: "Consumer", places: list[Place]) -> None:
        for place in places:
            if self.owners.get(place) is member:
                del self.owners[place]
                self._revoking.discard(place)
        self.rebalance()

    def owned_by(self, member: "Consumer") -> list[Place]:
        return sorted(place for place, owner in self.owners.items() if owner is member)

    def commit(self, member: Optional["Consumer"], offsets: dict[Place, Commit]) -> None:
        """Takes offsets from a member, or from anybody while the group is empty."""
        if member not in self.members and (member is not None or self.members):
            raise refusal(KafkaError.UNKNOWN_MEMBER_ID)
        for place, commit in offsets.items():
            self._broker.log(*place)
            self.offsets[place] = commit

    def expel_silent_members(self) -> None:
        now = self._broker.scheduler.now
        for member, heard_at in list(self.members.items()):
            if member.sends_heartbeats:
                self.members[member] = now
            elif now - heard_at > member.session_seconds:
                self.leave(member)
                member.expelled()

    def rebalance(self) -> None:
        if not self.members:
            return
        name = next(iter(self.members)).topic
        topic = self._broker.topics.get(name)
        places = [(name, number) for number in range(len(topic.logs) if topic else 0)]
        shares = {each: [p for p in self.owned_by(each) if p in places] for each in self.members}
        for place in places:
            if place not in self.owners:
                min(shares.values(), key=len).append(place)
        while len(most := max(shares.values(), key=len)) > len(min(shares.values(), key=len)) + 1:
            min(shares.values(), key=len).append(most.pop())
        for member, share in shares.items():
            if extra := [p for p in self.owned_by(member) if p not in {*share, *self._revoking}]:
                self._revoking.update(extra)
                member.told_to_release(extra)
            if free := [place for place in share if place not in self.owners]:
                self.owners.update(dict.fromkeys(free, member))
                member.told_to_take(free)


class Broker:
    """The whole cluster. Its methods act at once; clients reach them through a `Link`."""

    def __init__(self, scheduler: Scheduler, has_topic_ids: bool = True) -> None:
        self.scheduler = scheduler
        self.topics: dict[str, Topic] = {}
        self.groups: dict[str, Group] = {}
        self.follower_lag = 0.0
        """How far behind the replica is that serves consumers with a `client.rack`."""
        self.fetch_size = 1_000
        """The most records of a partition that one fetch gives."""
        self.ever_appended: defaultdict[str, list[Record]] = defaultdict(list)
        """By topic, with what has since been deleted or lost."""
        self.deleted_on_request: defaultdict[str, list[Record]] = defaultdict(list)
        """By topic, what clients have deleted, but for what is `deleted_unseen`."""
        self.deleted_unseen: defaultdict[str, list[Record]] = defaultdict(list)
        """By topic, what took the place of lost records while a deletion was on its way."""
        self.readers: dict[Consumer, None] = {}
        self._has_topic_ids = has_topic_ids
        self._lost_at: dict[Place, float] = {}
        self._links: dict[Process, Link] = {}
        self._watch_groups()

    def link(self, process: Process) -> Link:
        if process not in self._links:
            self._links[process] = Link(self.scheduler, process)
        return self._links[process]

    def group(self, name: str) -> Group:
        if name not in self.groups:
            self.groups[name] = Group(self)
        return self.groups[name]

    def topic(self, name: str) -> Topic:
        if name not in self.topics:
            raise refusal(KafkaError.UNKNOWN_TOPIC_OR_PART)
        return self.topics[name]

    def has(self, place: Place) -> bool:
        return place[0] in self.topics and place[1] < len(self.topics[place[0]].logs)

    def log(self, topic: str, partition: int) -> Log:
        if not self.has((topic, partition)):
            raise refusal(KafkaError.UNKNOWN_TOPIC_OR_PART)
        return self.topics[topic].logs[partition]

    def records(self, topic: str) -> list[Record]:
        logs = self.topics[topic].logs if topic in self.topics else []
        return [record for log in logs for record in log.records]

    def create_topic(self, name: str, partitions: int, config: dict[str, str]) -> None:
        if name in self.topics:
            raise refusal(KafkaError.TOPIC_ALREADY_EXISTS)
        bits = [self.scheduler.random.getrandbits(63) * self._has_topic_ids for _ in range(2)]
        logs = [Log() for _ in range(partitions)]
        self.topics[name] = Topic(Uuid(*bits), {**_DEFAULT_CONFIG, **config}, logs)
        self._changed(name)

    def add_partition(self, topic: str) -> None:
        self.topic(topic).logs.append(Log())

    def delete_topic(self, name: str) -> None:
        for number in range(len(self.topic(name).logs)):
            self._lost_at[name, number] = self.scheduler.now
        del self.topics[name]
        for group in self.groups.values():
            group.offsets = {p: commit for p, commit in group.offsets.items() if p[0] != name}
        self._changed(name)

    def append(
        self,
        place: Place,
        key: Optional[bytes],
        value: Optional[bytes],
        headers: Optional[list[tuple[str, Optional[bytes]]]] = None,
        writer: Optional[Process] = None,
    ) -> Record:
        log, config, now = self.log(*place), self.topics[place[0]].config, self.scheduler.now
        if key is None and "compact" in config["cleanup.policy"]:
            raise refusal(KafkaError.INVALID_RECORD)
        by_broker = config["message.timestamp.type"] == "LogAppendTime"
        clock_error = writer.clock_error if writer and not by_broker else 0
        timestamp = 2 if by_broker else 1, int((START_OF_TIME + now + clock_error) * 1000)
        log.records.append(Record(log.end, key, value, headers, timestamp, now, writer))
        log.end += 1
        self.ever_appended[place[0]].append(log.records[-1])
        self._changed(place[0])
        return log.records[-1]

    def delete_before(self, place: Place, offset: int) -> list[Record]:
        log = self.log(*place)
        if offset > log.end:
            raise refusal(KafkaError.OFFSET_OUT_OF_RANGE)
        deleted = log.between(log.start, offset)
        log.start = max(log.start, offset)
        log.records = log.between(log.start, log.end)
        self._changed(place[0])
        return deleted

    def delete_on_request(self, place: Place, offset: int, read_at: float) -> None:
        """Deletes for a client whose last step before asking was to read the partition."""
        for record in self.delete_before(place, offset):
            is_unseen = read_at <= self._lost_at.get(place, -1) and read_at <= record.appended_at
            (self.deleted_unseen if is_unseen else self.deleted_on_request)[place[0]].append(record)

    def lose_tail(self, place: Place, end: int) -> None:
        """Cuts a partition back, as a restore does. Its offsets are then given out again."""
        log = self.log(*place)
        self._lost_at[place] = self.scheduler.now
        log.end = max(log.start, min(log.end, end))
        log.records = log.between(log.start, log.end)
        self._changed(place[0])

    def compact(self, place: Place) -> None:
        """Keeps only the last record of each key."""
        log = self.log(*place)
        last = {record.key: record for record in log.records}
        log.records = [record for record in log.records if last[record.key] is record]

    def _changed(self, topic: str) -> None:
        for reader in self.readers:
            reader.topic_changed(topic)

    def _watch_groups(self) -> None:
        self.readers = {each: None for each in self.readers if each.link.process.alive}
        for group in self.groups.values():
            if group.members:
                group.expel_silent_members()
                group.rebalance()
        self.scheduler.after(1, self._watch_groups)
