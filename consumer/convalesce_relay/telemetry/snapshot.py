"""Defines the one frozen view of a running relay that metrics, health and `--drain` read."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Optional

from convalesce_relay.errors import Reason


class Lag(NamedTuple):
    is_ours: bool
    position: Optional[int]
    end: int
    events: int
    waited: float
    """Seconds since the oldest unsettled event was published."""


class Counts(NamedTuple):
    delivered: int
    dead_letters: Mapping[Reason, int]
    lost: int
    topic_recreations: int
    delivery_buckets: Sequence[int]
    delivery_seconds: float
    masked: Mapping[bytes, int]


class RulesReport(NamedTuple):
    policy_file_broken: bool
    settings_looser: bool
    ingest_key_unadopted: bool
    matches: Mapping[Any, int]
    """By each policy rule in force, whose text is its label."""


class Snapshot(NamedTuple):
    taken_at: float
    """On the monotonic clock."""
    started: bool
    holds: Sequence[str]
    stall: Optional[str]
    topic_id: Optional[str]
    lags: Mapping[int, Lag]
    requests: Mapping[str, int]
    request_seconds: float
    requests_in_flight: int
    rules_revision: Optional[int]
    rules: RulesReport
    counts: Counts
    quiet: Mapping[str, float]
    """When each overdue checkpoint was last heard from, in Unix seconds."""
