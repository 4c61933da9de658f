"""Pairs stored events with their receipts, for `audit` and `tail --as-sent`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Callable, Optional

from convalesce_events.event import Summary
from convalesce_events.peek import peek_id
from convalesce_relay.kafka.record import Record
from convalesce_relay.receipts.reader import EventReceipt


class Sendings:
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
            if each.place:
                is_ours = each.place == record[:2]
            else:
                is_ours = event is None or each.chunk_index in (None, event["chunk_index"])
            (taken if is_ours else rest).append(each)
        if rest:
            self._by_id[name] = rest
        return taken

    def untaken(self) -> Iterator[EventReceipt]:
        return chain.from_iterable(self._by_id.values())
