"""Sends only to the topic's own destination, and only under rules that are still in force."""

import math
import time
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple, Optional

from convalesce_events.errors import SetupProblem
from convalesce_relay.convalesce.client import IngestClient
from convalesce_relay.convalesce.envelope import RulesInForce, room_for
from convalesce_relay.convalesce.preparing import PreparerFactory
from convalesce_relay.delivery.interfaces import Limits, Preparer
from convalesce_relay.errors import Pending
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.settings import Config
from convalesce_relay.state.own_settings import OwnIngestKey
from convalesce_relay.state.topic_state import TopicState
from convalesce_rules import MASK_ALL, Rules

_BIND_RETRY_SECONDS = 2
_EXPLANATION_CHARACTERS = 300


class SenderState(TopicState):
    """A sender's state, which gives no rules unless the topic is bound to its endpoint and key."""

    def __init__(self, config: Config, cluster: Cluster) -> None:
        super().__init__(config, cluster)
        self.client = IngestClient(config.settings)
        self._own_key = OwnIngestKey(config)
        self._bind_again_at = -math.inf
        self.ingest_key = ""
        """The key to send with, while there are `current` rules."""

    def _reread_inputs(self) -> None:
        self._own_key.reread()

    def _inputs(self) -> tuple[object, ...]:
        return *super()._inputs(), self._own_key.in_file

    def _prepare_for_use(self) -> None:
        self._bind(self._admitted_key())

    def _admitted_key(self) -> str:
        """Gives the key in use, or raises if the topic is bound to another destination."""
        destination = self.destination()
        key = self._own_key.choose(destination, self.endpoint)
        self._secrets = sorted({*self._secrets, key, self._own_key.in_file})
        destination.require(self.settings.topic, self.endpoint, key)
        return key

    def _bind(self, key: str) -> None:
        """Binds an unbound topic, once Convalesce has accepted an empty request with the key."""
        if not self.destination().is_bound:
            self.in_force()
            if self._problem and time.monotonic() < self._bind_again_at:
                raise self._problem.with_traceback(None)
            self._bind_again_at = time.monotonic() + _BIND_RETRY_SECONDS
            self.client.verify(key)
            # Of two teams that get here together, the one whose binding Kafka took first wins.
            self.bind("first", key).require(self.settings.topic, self.endpoint, key)
        self.ingest_key = key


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
