"""Reads the receipts of given results, and pairs stored events with their receipts."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Callable, NamedTuple, Optional

from convalesce_events.event import Summary
from convalesce_events.peek import peek_id
from convalesce_relay.kafka.clients import MissingTopic
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.reader import ShowProgress
from convalesce_relay.kafka.record import Record
from convalesce_relay.kafka.topics import Topics
from convalesce_relay.receipts.format import Receipt, parse_receipt

# Up to this many ids, looking for them in the text is quicker than parsing every receipt.
_FEW_IDS = 10
_FACTS = itemgetter("state", "command", "time", "revision", "release")


class EventReceipt(NamedTuple):
    """What one receipt says of one event."""

    state: str
    command: str
    time: float
    revision: Optional[int]
    release: str
    observation_id: str
    replay_of: Optional[str]
    chunk_index: Optional[int]
    chunk_count: Optional[int]
    location: Optional[tuple[int, int]]
    """The partition and offset, if they are of the topic as it is now."""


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
        for each in self._read(texts, show, observation_ids):
            for name in (each.observation_id, each.replay_of):
                if name is not None and name in observation_ids:
                    found[name].append(each)
        return found

    def every(self, show: ShowProgress) -> Iterator[EventReceipt]:
        """Yields all receipts, oldest first."""
        return self._read(None, show, None)

    def originals(self, show: ShowProgress) -> Iterator[tuple[str, str]]:
        """Yields each id that `replay --as-new` made, with the id that it stands for."""
        for each in self._read([b'"replay_of":{'], show, None):
            if each.replay_of:
                yield each.observation_id, each.replay_of

    def _read(
        self, texts: Optional[list[bytes]], show: ShowProgress, wanted: Optional[Collection[str]]
    ) -> Iterator[EventReceipt]:
        """Reads the records with one of these texts. None stands for any text, and any id."""
        topic, topic_id = self._topics.receipts, self._cluster.topic_id(self._topics.events)
        try:
            spans = self._cluster.spans(topic)
        except MissingTopic:
            return
        if texts is None:
            messages = self._cluster.scan(topic, spans, show)
        else:
            messages = self._cluster.search(topic, spans, texts, show)
        for message in messages:
            if receipt := parse_receipt(message.value()):
                yield from _of_events(receipt, receipt["topic_id"] == topic_id, wanted)


def _of_events(
    receipt: Receipt, is_current: bool, wanted: Optional[Collection[str]]
) -> Iterator[EventReceipt]:
    facts: tuple[str, str, float, Optional[int], str] = _FACTS(receipt)
    partition = receipt["partition"] if is_current else None
    originals = receipt["replay_of"] or {}
    for offset, name, index, count in receipt["events"]:
        original = originals.get(name or "")
        if name is not None and (wanted is None or name in wanted or original in wanted):
            location = None if partition is None or offset is None else (partition, offset)
            yield EventReceipt(*facts, name, original, index, count, location)


class ReceiptIndex:
    """The receipts of some results, each filed under the id that its event has on the topic."""

    def __init__(self, receipts: Iterable[EventReceipt], is_wanted: Callable[[str], bool]) -> None:
        self._by_id: dict[str, list[EventReceipt]] = defaultdict(list)
        # Only the replay's own receipt says what a copy stands for. A redrive's does not.
        originals: dict[str, str] = {}
        for each in receipts:
            if each.replay_of and each.state != "delivered":
                originals[each.observation_id] = each.replay_of
            name = each.replay_of or originals.get(each.observation_id, each.observation_id)
            if is_wanted(name):
                self._by_id[name].append(each)

    def take(self, record: Record, event: Optional[Summary]) -> list[EventReceipt]:
        """Removes and gives one record's receipts. Chunks and repeats each have their own."""
        name = peek_id(record.value) or ""
        taken: list[EventReceipt] = []
        rest: list[EventReceipt] = []
        for each in self._by_id.pop(name, ()):
            if each.location:
                is_ours = each.location == record[:2]
            else:
                is_ours = event is None or each.chunk_index in (None, event["chunk_index"])
            (taken if is_ours else rest).append(each)
        if rest:
            self._by_id[name] = rest
        return taken

    def untaken(self) -> Iterator[EventReceipt]:
        return chain.from_iterable(self._by_id.values())
