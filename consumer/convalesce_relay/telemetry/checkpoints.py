"""Notices checkpoints that have gone quiet, among those whose events this relay has shipped."""

import math
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Optional

from convalesce_relay.delivery.settlement import Settlement
from convalesce_relay.telemetry.cadence import Cadence

_MOST_CHECKPOINTS = 2_000
_NAME_CHARACTERS = 200
_REVIEW_INTERVAL = 1
# A checkpoint that has been overdue this long was retired.
_FORGET_SECONDS = 7 * 86_400


@dataclass
class _Checkpoint:
    """One checkpoint's schedule, and the partition that its events were last in."""

    partition: int
    cadence: Cadence = field(default_factory=Cadence)
    overdue_at: Optional[float] = None
    """None until it is worked out, after each event."""


class QuietCheckpoints:
    """Learns each checkpoint's schedule from delivered events, within a bound on memory."""

    def __init__(self) -> None:
        self._checkpoints: dict[str, _Checkpoint] = {}
        self._overdue: dict[str, float] = {}
        self._reviewed = 0.0

    def observe(self, settlement: Settlement) -> None:
        known = self._checkpoints
        for item in settlement.delivered:
            name = (item.checkpoint or "")[:_NAME_CHARACTERS]
            checkpoint = known.get(name)
            if checkpoint is None:
                if not name or len(known) >= 2 * _MOST_CHECKPOINTS:
                    continue
                checkpoint = known[name] = _Checkpoint(settlement.partition)
            checkpoint.cadence.observe(item.emitted_at.timestamp(), item.record.timestamp_ms / 1000)
            checkpoint.partition, checkpoint.overdue_at = settlement.partition, None

    def overdue(
        self, now: float, caught_up: Container[int], assigned: Container[int]
    ) -> dict[str, float]:
        """Gives when each was last heard from. In a partition that lags, nobody is overdue yet."""
        if abs(now - self._reviewed) >= _REVIEW_INTERVAL:
            self._reviewed = now
            self._forget(now, assigned)
            self._overdue = {
                name: each.cadence.last_seen
                for name, each in self._checkpoints.items()
                if each.partition in caught_up and _overdue_at(each) < now
            }
        return self._overdue

    def _forget(self, now: float, assigned: Container[int]) -> None:
        kept = [
            (name, each)
            for name, each in self._checkpoints.items()
            if each.partition in assigned and now - _overdue_at(each) < _FORGET_SECONDS
        ]
        if len(kept) > _MOST_CHECKPOINTS:
            # Names that are used once must not push out those with a schedule.
            kept.sort(key=lambda pair: (_overdue_at(pair[1]) < math.inf, pair[1].cadence.last_seen))
        self._checkpoints = dict(kept[-_MOST_CHECKPOINTS:])


def _overdue_at(checkpoint: _Checkpoint) -> float:
    if checkpoint.overdue_at is None:
        checkpoint.overdue_at = checkpoint.cadence.overdue_at or math.inf
    return checkpoint.overdue_at
