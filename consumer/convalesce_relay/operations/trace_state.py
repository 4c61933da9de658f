"""Works out a result's state from what a trace has gathered. Only a receipt makes it delivered."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import NamedTuple, Optional, Union

from convalesce_relay.dead_letters.format import Letter
from convalesce_relay.ids import IdSet
from convalesce_relay.receipts.format import ResultState
from convalesce_relay.receipts.reader import EventReceipt

_NO_RECEIPT = "the relays are past it, and no receipt says that it arrived: replay it to be sure"


class StoredEvent(NamedTuple):
    """The facts of one record on the topic. It is kept small, since there may be millions."""

    partition: int
    offset: int
    chunk_index: Optional[int]
    chunk_count: Optional[int]
    emitted_at: datetime
    checkpoint: Optional[str]
    host: str
    success: bool
    labels: tuple[str, ...]
    """Keys and values in turn."""


class Evidence(NamedTuple):
    """What Kafka knows of some results, apart from their events. Results go by observation id."""

    positions: dict[int, int]
    """The offset from which the relays go on in each partition."""
    letters: dict[str, Letter]
    discarded: set[str]
    receipts: dict[str, list[EventReceipt]]
    purged: IdSet


class Delivery(NamedTuple):
    """One sending of a result, by one command of one release under one revision of the rules."""

    time: datetime
    revision: Optional[int]
    command: str
    observation_id: str
    """Differs from the result's own after `replay --as-new`."""
    release: str


class Trace(NamedTuple):
    """What became of one result."""

    observation_id: str
    state: ResultState
    reason: Optional[str]
    deliveries: list[Delivery]
    replay_of: Optional[str]
    chunk_count: int
    chunks_delivered: int
    # These are None when the topic does not have the event.
    emitted_at: Optional[datetime] = None
    checkpoint: Optional[str] = None
    host: Optional[str] = None
    success: Optional[bool] = None
    labels: Optional[dict[str, str]] = None


def judge(name: str, events: Sequence[StoredEvent], evidence: Evidence) -> Trace:
    """Calls a result delivered only if every chunk has a receipt under the result's own id."""
    receipts = evidence.receipts.get(name, [])
    own = [each for each in receipts if each.observation_id == name]
    arrived = {_chunk(each) for each in own if each.state == ResultState.DELIVERED}
    count, delivered = _most_complete(arrived, events)
    letter = evidence.letters.get(name)
    reason = letter.reason if letter else None
    replay_of = own[0].replay_of if own else None
    purged = evidence.purged
    if purged and (name in purged or replay_of in purged):
        state = ResultState.PURGED
    elif delivered == count:
        state = ResultState.DELIVERED
    elif letter:
        state = ResultState.DEAD_LETTERED
    elif name in evidence.discarded:
        state = ResultState.DISCARDED
    elif not events or _was_passed_over(events, arrived, evidence):
        state, reason = ResultState.UNKNOWN, _NO_RECEIPT
    else:
        state = ResultState.WAITING
    facts = name, state, reason, _deliveries(receipts), replay_of, count, delivered
    if not events:
        return Trace(*facts)
    first = events[0]
    if state is ResultState.PURGED:
        # Its names and labels may be what had to go.
        return Trace(*facts, first.emitted_at)
    labels = dict(zip(first.labels[::2], first.labels[1::2]))
    return Trace(*facts, first.emitted_at, first.checkpoint, first.host, first.success, labels)


def _chunk(event: Union[EventReceipt, StoredEvent]) -> tuple[int, int]:
    return event.chunk_index or 0, event.chunk_count or 1


def _was_passed_over(
    events: Sequence[StoredEvent], arrived: set[tuple[int, int]], evidence: Evidence
) -> bool:
    """Says whether some chunk has no receipt, and no record that a relay has yet to send."""
    due = {
        _chunk(each) for each in events if each.offset >= evidence.positions.get(each.partition, 0)
    }
    return bool({_chunk(each) for each in events} - due - arrived)


def _most_complete(arrived: set[tuple[int, int]], events: Sequence[StoredEvent]) -> tuple[int, int]:
    """Gives the number of chunks, and how many arrived. Two sendings may be split differently."""
    if not arrived:
        return _chunk(events[0])[1] if events else 1, 0
    by_count = Counter(count for _, count in arrived)
    return max(by_count.items(), key=lambda each: each[1] / each[0])


def _deliveries(receipts: Sequence[EventReceipt]) -> list[Delivery]:
    """Joins the chunks of each sending, and dates it by the last of them."""
    deliveries: list[Delivery] = []
    latest: dict[object, tuple[int, set[Optional[int]]]] = {}
    for each in receipts:
        if each.state != ResultState.DELIVERED:
            continue
        sending = each.revision, each.command, each.observation_id, each.release
        delivery = Delivery(datetime.fromtimestamp(each.time, timezone.utc), *sending)
        if sending not in latest or each.chunk_index in latest[sending][1]:
            latest[sending] = len(deliveries), set()
            deliveries.append(delivery)
        index, chunks = latest[sending]
        deliveries[index] = delivery
        chunks.add(each.chunk_index)
    return deliveries
