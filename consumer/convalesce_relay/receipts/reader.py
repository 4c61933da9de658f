"""Reads the receipts of given results."""

from collections import defaultdict
from collections.abc import Collection
from operator import itemgetter
from typing import NamedTuple, Optional

from convalesce_relay.kafka.cluster import Cluster, MissingTopic, record_count
from convalesce_relay.kafka.progress_reports import ShowProgress, shown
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
    place: Optional[tuple[int, int]]
    """The partition and offset, if they are of the topic as it is now."""


class ReceiptReader:
    """Searches the receipts topic."""

    def __init__(self, cluster: Cluster, topics: Topics) -> None:
        self._cluster = cluster
        self._topics = topics

    def find(
        self, observation_ids: Collection[str], show: ShowProgress
    ) -> dict[str, list[EventReceipt]]:
        """Gives each id's receipts, with those of its `replay --as-new` copies among them."""
        topic, topic_id = self._topics.receipts, self._cluster.topic_id(self._topics.events)
        try:
            spans = self._cluster.spans(topic)
        except MissingTopic:
            return {}
        if len(observation_ids) <= _FEW_IDS:
            texts = [each.encode() for each in observation_ids]
            messages = self._cluster.search(topic, spans, texts, show)
        else:
            messages = shown(self._cluster.read(topic, spans), record_count(spans), show)
        found: dict[str, list[EventReceipt]] = defaultdict(list)
        for message in messages:
            if receipt := parse_receipt(message.value()):
                _collect(receipt, receipt["topic_id"] == topic_id, observation_ids, found)
        return found


def _collect(
    receipt: Receipt, current: bool, wanted: Collection[str], found: dict[str, list[EventReceipt]]
) -> None:
    facts: tuple[str, str, float, Optional[int], str] = _FACTS(receipt)
    partition, originals = receipt["partition"], receipt["replay_of"] or {}
    for offset, name, index, count in receipt["events"]:
        if name is None:
            continue
        original = originals.get(name)
        for asked in (name, original):
            if asked is not None and asked in wanted:
                place = None
                if current and partition is not None and offset is not None:
                    place = partition, offset
                found[asked].append(EventReceipt(*facts, name, original, index, count, place))
