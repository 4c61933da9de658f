"""Defines the snapshot of a running relay, and judges from it whether the relay is healthy.

Metrics, `/healthz`, `/readyz` and `run --drain` all read the same snapshot. Nothing here blocks.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Optional

# Longer than the loop can block for a good reason, such as a handover.
_HUNG_SECONDS = 60


class Lag(NamedTuple):
    """How far one partition has been settled, and how much waits in it."""

    is_ours: bool
    position: Optional[int]
    end: int
    events: int
    waited: float
    """Seconds since the oldest unsettled event was published."""


class RulesStatus(NamedTuple):
    """What the rules have matched, and where this relay's own settings are not what counts."""

    policy_file_broken: bool
    settings_looser: bool
    ingest_key_unadopted: bool
    matches: Mapping[Any, int]
    """The validations that each policy rule in force has matched. The rule's text is its label."""


class Snapshot(NamedTuple):
    """The relay at one moment. The loop replaces it, so other threads need no lock."""

    taken_at: float
    """On the monotonic clock."""
    started: bool
    holds: Sequence[str]
    stall: Optional[str]
    topic_id: Optional[str]
    lags: Mapping[int, Lag]
    requests_in_flight: int
    rules_revision: Optional[int]
    rules: RulesStatus
    overdue: Mapping[str, float]
    """When each overdue checkpoint was last heard from, in Unix seconds."""


def why_unhealthy(snapshot: Snapshot, now: float) -> Optional[str]:
    idle = now - snapshot.taken_at
    return f"the loop has not turned for {idle:.0f} s: restart it" if idle > _HUNG_SECONDS else None


def why_unready(snapshot: Snapshot, now: float) -> Optional[str]:
    starting = None if snapshot.started else "starting"
    return why_unhealthy(snapshot, now) or "; ".join(snapshot.holds) or snapshot.stall or starting
