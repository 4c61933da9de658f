"""Turns records into the shipper's items: each event's observations, under the rules in force."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import Optional, TypeVar, Union

from convalesce_events.codec import SchemaLookup, decode_for_shipping
from convalesce_events.document import inflate
from convalesce_events.errors import SetupProblem, Unreadable
from convalesce_events.event import Shippable
from convalesce_events.sealing import Keyring
from convalesce_relay.convalesce.envelope import ObservationBuilder, RulesInForce, declared_reasons
from convalesce_relay.delivery.interfaces import Item, Preparer
from convalesce_relay.errors import Pending
from convalesce_relay.ids import IdSet
from convalesce_relay.kafka.record import Record

Result = TypeVar("Result")

_OPEN_BYTES = 500_000
_FAILURE_SECONDS = 1
_REMEMBERED_IDS = 1_000


class PreparerFactory:
    """Makes the preparer for a set of rules. Every sender and every `--payload` uses one."""

    def __init__(self, lookup: Optional[SchemaLookup], keyring: Keyring, max_bytes: int) -> None:
        self._lookup = lookup
        self._keyring = keyring
        self._max_bytes = max_bytes

    def under(self, rules: RulesInForce) -> Preparer:
        builder = ObservationBuilder(rules.rules, self._max_bytes)
        return Preparer(rules.revision, partial(self._unless_purged, builder, rules.purged))

    def _unless_purged(
        self, builder: ObservationBuilder, purged: IdSet, records: Sequence[Record]
    ) -> Iterator[list[Item]]:
        """Gives no items for a purged record, which is not even opened."""
        if purged:
            if purged.covers(records[0].value):
                return iter([[]])
            records = [*takewhile(lambda record: not purged.covers(record.value), records)]
        return self._prepare(builder, records)

    def _prepare(
        self, builder: ObservationBuilder, records: Sequence[Record]
    ) -> Iterator[list[Item]]:
        """Takes all records through a step before the next, which keeps its code in the cache."""
        opened = _eagerly(self._opened(records))
        built = _eagerly((event, builder.observations(event, text)) for event, text in opened)
        for record, (event, bodies) in zip(records, built):
            facts = (
                record,
                str(event["observation_id"]),
                event["emitted_at"],
                event["checkpoint"],
                event["chunk_index"],
                event["chunk_count"],
                declared_reasons(bodies[0]),
            )
            yield [Item(*facts, body, body is bodies[-1]) for body in bodies]

    def _opened(self, records: Sequence[Record]) -> Iterator[tuple[Shippable, bytes]]:
        room = _OPEN_BYTES
        for record in records:
            event = decode_for_shipping(record.value, self._lookup)
            text = inflate(event, self._keyring)
            yield event, text
            if (room := room - len(text)) <= 0:
                return


def _eagerly(results: Iterable[Result]) -> Iterator[Result]:
    """Works out all results before it gives the first. A failure still comes in its turn."""
    ready: list[Result] = []
    try:
        ready.extend(results)
    except (Unreadable, SetupProblem, Pending):
        yield from ready
        raise
    yield from ready


class BackgroundLookup:
    """Asks a Schema Registry on other threads, and raises `Pending` until it has answered."""

    def __init__(self, lookup: SchemaLookup) -> None:
        self._lookup = lookup
        self._answers: dict[int, Union[bytes, Exception]] = {}
        self._first_raised: dict[int, float] = {}

    def __call__(self, schema_id: int) -> bytes:
        answer = self._answers.get(schema_id)
        if isinstance(answer, bytes):
            return answer
        # A failure is kept until it has been seen, however long its partition backs off.
        if answer is not None and not isinstance(answer, Pending):
            now = time.monotonic()
            if now - self._first_raised.setdefault(schema_id, now) > _FAILURE_SECONDS:
                answer = None
        if answer is None:
            if len(self._answers) >= _REMEMBERED_IDS:
                self._answers.clear()
                self._first_raised.clear()
            self._first_raised.pop(schema_id, None)
            answer = self._answers[schema_id] = Pending()
            threading.Thread(target=self._ask, args=(schema_id,), daemon=True).start()
        raise answer.with_traceback(None)

    def _ask(self, schema_id: int) -> None:
        try:
            self._answers[schema_id] = self._lookup(schema_id)
        except (SetupProblem, Unreadable) as failure:
            self._answers[schema_id] = failure
