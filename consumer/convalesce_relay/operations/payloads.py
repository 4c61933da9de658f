"""Shows the observations that an event becomes, through the same preparer that senders use."""

import logging
import time
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any

import orjson

from convalesce_events import __version__
from convalesce_events.errors import Unreadable
from convalesce_events.event import Event
from convalesce_relay.convalesce.envelope import RulesInForce
from convalesce_relay.convalesce.preparing import PreparerFactory
from convalesce_relay.kafka.record import Record
from convalesce_relay.receipts.format import ATTEMPTED, ResultState
from convalesce_relay.receipts.reader import EventReceipt, ReceiptIndex
from convalesce_relay.state.topic_state import TopicState
from convalesce_relay.text import moment
from convalesce_rules import Rules

log = logging.getLogger(__name__)

# A long listing looks for new purges this often.
_PURGES_SECONDS = 1


class Payloads:
    """Builds the observations that `--payload` shows. A purged event gives none."""

    def __init__(self, state: TopicState, preparers: PreparerFactory) -> None:
        self.state = state
        self._preparers = preparers

    def today(self, record: Record) -> list[Any]:
        return self.under(self.state.wait_for_rules(), record)

    def under(self, rules: RulesInForce, record: Record) -> list[Any]:
        [items] = self._preparers.under(rules).prepare([record])
        return [orjson.loads(item.body) for item in items]


class SentPayloads:
    """Rebuilds past deliveries for `--as-sent`. `uncertain` counts those that it cannot prove.

    It needs only the revisions that they were sent under, and not the rules in force.
    """

    def __init__(self, payloads: Payloads, index: ReceiptIndex, positions: dict[int, int]) -> None:
        self.uncertain: int = 0
        self._payloads = payloads
        self._index = index
        self._positions = positions
        payloads.state.read()
        self._stored = payloads.state.rules_by_revision()
        self._built: dict[int, Rules] = {}

    def of(self, record: Record, event: Event) -> Iterator[tuple[str, list[Any]]]:
        """Yields a description of each delivery of an event, with what it carried."""
        name, receipts = event["observation_id"], self._index.take(record, event)
        attempts = [each for each in receipts if each.state == ATTEMPTED]
        if len(receipts) == len(attempts) and record.offset < self._positions.get(
            record.partition, 0
        ):
            self._note_uncertain(
                name, "the relays are past it without a receipt, so it is not shown"
            )
        for each in attempts:
            log.warning("%s: it may also have left under revision %s", name, each.revision)
        for each in receipts:
            if each.state != ResultState.DELIVERED:
                continue
            if each.revision is None or each.revision not in self._stored:
                cause = f"revision {each.revision} is lost or needs a later release"
                self._note_uncertain(name, f"{cause}, so it is not shown")
                continue
            if each.release != __version__:
                self._note_uncertain(
                    name, f"release {each.release} sent it, and may have hidden less"
                )
            try:
                observations = self._payloads.under(self._rules(each.revision), record)
            except Unreadable as error:
                self._note_uncertain(name, f"it was sent, but cannot be shown: {error}")
                continue
            for observation in observations:
                if observation["observation_id"] == str(name):
                    observation["observation_id"] = each.observation_id
            yield _described(each), observations

    def _rules(self, number: int) -> RulesInForce:
        state = self._payloads.state
        if number not in self._built:
            self._built[number] = state.build_rules(self._stored[number].layers)
        if time.monotonic() - state.log.confirmed_at > _PURGES_SECONDS:
            state.read()
        return RulesInForce(number, self._built[number], state.purges.known())

    def _note_uncertain(self, name: object, cause: str) -> None:
        self.uncertain += 1
        log.warning("%s: %s", name, cause)


def _described(receipt: EventReceipt) -> str:
    when = datetime.fromtimestamp(receipt.time, timezone.utc)
    return f"Sent at {moment(when)} by {receipt.command}, revision {receipt.revision}:"
