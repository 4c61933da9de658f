"""Reads the receipts of given results, and pairs stored events with their receipts."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from operator import itemgetter
from typing import Callable, NamedTuple, Optional

from convalesce_events.event import Summary
from convalesce_events.peek import peek_id
from convalesce_relay.delivery.interfaces import ATTEMPT_SECONDS
from convalesce_relay.kafka.clients import MissingTopic
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.reader import ShowProgress
from convalesce_relay.kafka.record import Record
from convalesce_relay.kafka.topics import Topics
from convalesce_relay.receipts.format import (
    ATTEMPTED,
    UNNAMED_RELEASE,
    Command,
    Receipt,
    ResultState,
    parse_receipt,
)

# Up to this many ids, looking for them in the text is quicker than parsing every receipt.
_FEW_IDS = 10
_FACTS = itemgetter("state", "command", "time", "revision", "release")
# Who sent, under which rules, and from which topic and partition.
_Source = tuple[str, Optional[int], str, Optional[str], Optional[int]]
_SOURCE = itemgetter("command", "revision", "release", "topic_id", "partition")


class EventReceipt(NamedTuple):
    """What one receipt says of one event."""

    state: str
    command: str
    time: float
    revision: Optional[int]
    release: str
    observation_id: str
    """Empty in an attempt that names the event by its offset."""
    replay_of: Optional[str]
    chunk_index: Optional[int]
    chunk_count: Optional[int]
    location: Optional[tuple[int, int]]
    """The partition and offset, if they are of the topic as it is now."""
    first_time: float
    """When the first request for it may have left. It is `time`, unless an attempt came before."""


class ReceiptReader:
    """Searches the receipts topic. Each method blocks on Kafka."""

    def __init__(self, cluster: Cluster, topics: Topics) -> None:
        self._cluster = cluster
        self._topics = topics

    def find(
        self, observation_ids: Collection[str], show: ShowProgress
    ) -> dict[str, list[EventReceipt]]:
        """Gives each id's receipts, with those of its `replay --as-new` copies among them."""
        is_few = len(observation_ids) <= _FEW_IDS
        texts = [each.encode() for each in observation_ids] if is_few else None
        found: dict[str, list[EventReceipt]] = defaultdict(list)
        topic_id = self._cluster.topic_id(self._topics.events)
        for receipt in self._read(texts, show):
            for each in _of_events(receipt, topic_id, observation_ids, {}):
                for name in (each.observation_id, each.replay_of):
                    if name is not None and name in observation_ids:
                        found[name].append(each)
        return found

    def index(self, is_wanted: Callable[[str], bool], show: ShowProgress) -> "ReceiptIndex":
        """Reads all receipts, and keeps those of the wanted ids and every open attempt."""
        topic_id = self._cluster.topic_id(self._topics.events)
        return ReceiptIndex(self._read(None, show), topic_id, is_wanted)

    def originals(self, show: ShowProgress) -> Iterator[tuple[str, str]]:
        """Yields each id that `replay --as-new` made, with the id that it stands for."""
        for receipt in self._read([b'"replay_of":{'], show):
            yield from (receipt["replay_of"] or {}).items()

    def _read(self, texts: Optional[list[bytes]], show: ShowProgress) -> Iterator[Receipt]:
        """Reads the receipts that contain one of these texts, or all of them, oldest first."""
        topic = self._topics.receipts
        try:
            spans = self._cluster.spans(topic)
        except MissingTopic:
            return
        if texts is None:
            messages = self._cluster.scan(topic, spans, show)
        else:
            messages = self._cluster.search(topic, spans, texts, show)
        yield from filter(None, (parse_receipt(message.value()) for message in messages))


def _of_events(
    receipt: Receipt,
    topic_id: Optional[str],
    wanted: Optional[Collection[str]],
    first_times: Mapping[Optional[int], float],
) -> Iterator[EventReceipt]:
    facts: tuple[str, str, float, Optional[int], str] = _FACTS(receipt)
    partition = receipt["partition"] if receipt["topic_id"] == topic_id else None
    originals, time = receipt["replay_of"] or {}, receipt["time"]
    for offset, name, index, count in receipt["events"]:
        original = originals.get(name or "")
        if name is not None and (wanted is None or name in wanted or original in wanted):
            location = None if partition is None or offset is None else (partition, offset)
            first_time = first_times.get(offset, time)
            yield EventReceipt(*facts, name, original, index, count, location, first_time)


class _Tries(NamedTuple):
    """When requests may have carried one record, in Unix seconds."""

    first: float
    last: float
    appended_ms: float
    """Kafka's time of the record is no later than this."""


class _OpenAttempts:
    """The attempts that no later receipt of delivery answers, for each record.

    Only a receipt of the same command, revision and release answers one, since that sent the same.
    """

    def __init__(self) -> None:
        # A record goes by its offset, and a dead letter also by its id.
        self._tries: dict[_Source, dict[tuple[Optional[int], str], _Tries]] = {}

    def add(self, attempt: Receipt) -> None:
        records = [(offset, name or "") for offset, name in attempt.get("letters", ())]
        records += [(offset, "") for run in attempt.get("offsets", ()) for offset in range(*run)]
        tries, time = self._tries.setdefault(_SOURCE(attempt), {}), attempt["time"]
        new = _Tries(time, time + ATTEMPT_SECONDS, attempt.get("appended_ms", math.inf))
        for record in records:
            if (known := tries.setdefault(record, new)) is not new:
                last, appended_ms = map(max, known[1:], new[1:])
                tries[record] = _Tries(min(known.first, new.first), last, appended_ms)

    def answer(self, delivery: Receipt) -> dict[Optional[int], float]:
        """Closes the attempts of a delivery's events, and gives each offset's first time."""
        tries, first_times = self._tries.get(_SOURCE(delivery), {}), {}
        is_redrive = delivery["command"] == Command.REDRIVE
        for offset, name, _, _ in delivery["events"]:
            if known := tries.pop((offset, (name or "") if is_redrive else ""), None):
                first_times[offset] = min(known.first, delivery["time"])
        return first_times

    def of_events(self) -> Iterator[tuple[EventReceipt, float]]:
        """Yields each with its `appended_ms`.

        Its topic id counts for nothing: a sender can read on in a new topic before it notices.
        """
        for (command, revision, release, _, partition), tries in self._tries.items():
            for (offset, name), (first, last, appended_ms) in tries.items():
                location = None if partition is None or offset is None else (partition, offset)
                facts = ATTEMPTED, command, last, revision, release
                yield EventReceipt(*facts, name, None, None, None, location, first), appended_ms


class ReceiptIndex:
    """The receipts of some results, and the open attempts, ready to be paired with records."""

    def __init__(
        self, receipts: Iterable[Receipt], topic_id: Optional[str], is_wanted: Callable[[str], bool]
    ) -> None:
        self.attempts_stored_from = -math.inf
        """Before this time, a sender may have made requests without storing attempts."""
        self._is_wanted = is_wanted
        self._by_id: dict[str, list[EventReceipt]] = defaultdict(list)
        self._by_location: dict[object, list[tuple[EventReceipt, float]]] = defaultdict(list)
        self._paired_letters: set[str] = set()
        # Only the replay's own receipts say what a copy stands for. A redrive's do not.
        self._originals: dict[str, str] = {}
        attempts, first_of_relay, last_unnamed = _OpenAttempts(), math.inf, None
        for receipt in receipts:
            first_times = {}
            if receipt["release"] == UNNAMED_RELEASE:
                last_unnamed = receipt["time"]
            if receipt["state"] == ResultState.DELIVERED:
                first_times = attempts.answer(receipt)
            elif receipt["state"] == ATTEMPTED:
                attempts.add(receipt)
                if receipt["command"] == Command.RUN:
                    first_of_relay = min(first_of_relay, receipt["time"])
            else:
                self._originals.update(receipt["replay_of"] or {})
            for each in _of_events(receipt, topic_id, None, first_times):
                self._file(each)
        for each, appended_ms in attempts.of_events():
            if each.observation_id:
                self._file(each)
            else:
                self._by_location[each.location].append((each, appended_ms))
        if last_unnamed is not None:
            self.attempts_stored_from = max(last_unnamed, first_of_relay)

    def take(self, record: Record, event: Optional[Summary]) -> list[EventReceipt]:
        """Removes and gives one record's receipts. Chunks and repeats each have their own."""
        name = peek_id(record.value) or ""
        taken = self._take_attempts_at(record)
        rest: list[EventReceipt] = []
        for each in self._by_id.pop(name, ()):
            if each.location:
                is_ours = each.location == record[:2]
            else:
                is_ours = event is None or each.chunk_index in (None, event["chunk_index"])
            if each.state == ATTEMPTED and event and event["chunk_count"]:
                # A redrive's attempt does not name its chunk, so it counts once for each.
                self._paired_letters.add(name)
                rest.append(each)
                taken += [each] * (each not in taken)
            else:
                (taken if is_ours else rest).append(each)
        if rest:
            self._by_id[name] = rest
        return taken

    def untaken(self) -> Iterator[EventReceipt]:
        """Yields what names its event by id, and has found no record."""
        for name, receipts in self._by_id.items():
            is_paired = name in self._paired_letters
            yield from (each for each in receipts if not (is_paired and each.state == ATTEMPTED))

    def untaken_offsets(self) -> Iterator[EventReceipt]:
        """Yields the attempts that name their event by offset, and have found no record."""
        return (each for each, _ in chain.from_iterable(self._by_location.values()))

    def _take_attempts_at(self, record: Record) -> list[EventReceipt]:
        """Leaves those that were for an earlier record at this offset, which Kafka has lost."""
        found = self._by_location.pop(record[:2], ())
        if earlier := [pair for pair in found if pair[1] < record.timestamp_ms]:
            self._by_location[record[:2]] = earlier
        return [each for each, appended_ms in found if appended_ms >= record.timestamp_ms]

    def _file(self, receipt: EventReceipt) -> None:
        """Keeps a wanted receipt, under the id that its event has on the topic."""
        sent_as = receipt.observation_id
        name = receipt.replay_of or self._originals.get(sent_as, sent_as)
        if self._is_wanted(name):
            self._by_id[name].append(receipt)
