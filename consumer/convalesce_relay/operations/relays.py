"""Finds the running relays, from their reports and consumer groups, and waits for them."""

import contextlib
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Callable, NamedTuple, Optional

from confluent_kafka import ConsumerGroupState

from convalesce_events.errors import SetupProblem
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.state.log import TRUSTED_SECONDS, StateLog
from convalesce_relay.state.reports import RelayReport, recent_reports
from convalesce_relay.state.stored import StoredState

_LOOK_SECONDS = 0.1


@dataclass(frozen=True)
class Member:
    """A consumer in the relays' group, as Kafka describes it."""

    client_id: str
    host: str
    partitions: list[int]
    member_id: str

    def __str__(self) -> str:
        return f"{self.client_id} at {self.host}"


class Group(NamedTuple):
    """The members of one consumer group that read our topic."""

    members: list[Member]
    is_stable: bool
    """False while members join or leave, when a report can be a moment behind."""


class Relays(NamedTuple):
    """The relays that are working on a topic."""

    running: list[RelayReport]
    silent: list[Member]
    """Group members without a report: outdated relays, or other programs."""

    @classmethod
    def of(cls, reports: Sequence[RelayReport], groups: Mapping[str, Optional[Group]]) -> "Relays":
        stable = {name: group for name, group in groups.items() if group and group.is_stable}
        members = {each.member_id: each for group in stable.values() for each in group.members}
        # A relay that was killed leaves its group well before its report expires.
        running = [
            report
            for report in reports
            if report.group not in stable or report.member_id in (None, *members)
        ]
        reported = {report.member_id for report in reports}
        return cls(running, [each for name, each in members.items() if name not in reported])

    def silence_warning(self) -> Optional[str]:
        if not self.silent:
            return None
        return (
            f"in the group, but not reporting: {', '.join(map(str, self.silent))}. It may "
            "not follow the stored rules. If it is a relay, upgrade it; otherwise stop it"
        )


class Rollout(NamedTuple):
    """Which of the running relays have reported a change, and which have not."""

    following: list[RelayReport]
    behind: list[RelayReport]


def await_reports(
    log: StateLog, relays: Iterable[RelayReport], follows: Callable[[RelayReport], bool]
) -> Rollout:
    """Blocks until each of these relays reports that it follows a change that was just stored.

    It gives up when even a relay that is cut off must have stopped sending without the change.
    """
    expected, deadline = {report.id for report in relays}, time.monotonic() + TRUSTED_SECONDS
    while True:
        reports = [report for report in recent_reports(log) if report.id in expected]
        behind = [report for report in reports if not follows(report)]
        if not behind or time.monotonic() >= deadline:
            return Rollout([report for report in reports if report not in behind], behind)
        time.sleep(_LOOK_SECONDS)
        # The change is stored, so a failed read only makes this wait for the deadline.
        with contextlib.suppress(SetupProblem):
            if log.has_new_records():
                log.refresh()


def find_relays(state: StoredState) -> Relays:
    """Goes by the state as it was last read, and asks Kafka about each group."""
    reports = recent_reports(state.log)
    names = dict.fromkeys([state.settings.group, *(report.group for report in reports)])
    topic = state.settings.topic
    return Relays.of(reports, {name: describe_group(state.cluster, name, topic) for name in names})


def describe_group(cluster: Cluster, name: str, topic: str) -> Optional[Group]:
    """Gives None if the cluster will not say."""
    try:
        # First, to be sure that the coordinator answers: see `Cluster.describe_group`.
        cluster.committed(name, topic, [0])
        described = cluster.describe_group(name, topic)
    except SetupProblem:
        return None
    members = []
    for member in described.members:
        assigned = member.assignment.topic_partitions
        ours = sorted(each.partition for each in assigned if each.topic == topic)
        # Another team may use the same group's name for its own topic.
        if ours or not assigned:
            members.append(
                Member(member.client_id, member.host.lstrip("/"), ours, member.member_id)
            )
    return Group(members, described.state == ConsumerGroupState.STABLE or not described.members)
