"""Sends to Convalesce only what was prepared under rules that are still in force."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple, Optional

from convalesce_events.errors import SetupProblem
from convalesce_relay.convalesce.envelope import RulesInForce, room_for
from convalesce_relay.convalesce.preparing import PreparerFactory
from convalesce_relay.delivery.interfaces import Limits, Preparer
from convalesce_relay.errors import Pending
from convalesce_relay.state.topic_state import SenderState
from convalesce_rules import MASK_ALL, Rules

_EXPLANATION_CHARACTERS = 300


class _LatestPreparer(NamedTuple):
    """A preparer, and the rules that it was made for."""

    in_force: RulesInForce
    preparer: Preparer


class GuardedSender:
    """The `Sender` of `run`, `replay` and `dlq redrive`, through which every event leaves."""

    def __init__(self, state: SenderState, preparers: PreparerFactory) -> None:
        self._state = state
        self._preparers = preparers
        self._latest: Optional[_LatestPreparer] = None
        settings = state.settings
        room = room_for(settings.batch_size, settings.max_body_bytes)
        self.limits = Limits(settings.batch_size, room, settings.max_in_flight)

    def preparer(self) -> Preparer:
        rules = self._state.current()
        if self._latest is None or self._latest.in_force is not rules:
            self._latest = _LatestPreparer(rules, self._preparers.under(rules))
        return self._latest.preparer

    def explain(self, answer: bytes) -> str:
        """Makes the body of a refusal fit to show: one line, masked and then cut."""
        text = answer.decode(errors="replace")
        for rules in (self._latest.in_force.rules if self._latest else None, self._strict_rules):
            text = rules.mask_text(text) if rules else text
        text = " ".join(text.split())
        return (
            text if len(text) <= _EXPLANATION_CHARACTERS else text[:_EXPLANATION_CHARACTERS] + "..."
        )

    @cached_property
    def _strict_rules(self) -> Rules:
        return Rules(mask=MASK_ALL)

    def send(self, preparer: Preparer, observations: Sequence[bytes]) -> None:
        """Posts observations, and blocks until the answer.

        The rules are checked again before each write, since connecting can take long.
        """
        require_current = partial(self._require_current, preparer)
        require_current()
        self._state.client.post(observations, self._state.ingest_key, require_current)

    def _require_current(self, preparer: Preparer) -> None:
        """Raises `Pending` unless this preparer's rules are confirmed to be in force."""
        try:
            rules, latest = self._state.current(), self._latest
        except SetupProblem:
            raise Pending from None  # The next call of `preparer` reports the problem.
        if latest is None or latest.in_force is not rules or latest.preparer is not preparer:
            raise Pending
