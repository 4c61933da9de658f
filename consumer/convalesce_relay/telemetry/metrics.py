"""Declares every Prometheus metric, each as a reading of the snapshot."""

import time
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any, Callable, NamedTuple, Optional, Union

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
    SummaryMetricFamily,
)
from prometheus_client.registry import Collector

from convalesce_relay.errors import Reason
from convalesce_relay.telemetry.health import why_unhealthy
from convalesce_relay.telemetry.snapshot import Snapshot
from convalesce_relay.telemetry.totals import DELIVERY_BOUNDS
from convalesce_relay.text import printable

_PREFIX = "convalesce_"
_OUTCOMES = ("accepted", "not_now", "setup_problem", "refused")
_MOST_QUIET_SERIES = 100


class _Simple(NamedTuple):
    name: str
    meaning: str
    read: Callable[[Snapshot], Union[float, Mapping[Any, float], None]]
    label: Optional[str] = None


def _quiet_seconds(snapshot: Snapshot) -> dict[str, float]:
    latest = sorted(snapshot.quiet.items(), key=lambda pair: pair[1])[-_MOST_QUIET_SERIES:]
    return {name: time.time() - last_seen for name, last_seen in latest}


_COUNTERS = (
    _Simple("events_delivered", "Events that Convalesce accepted.", lambda s: s.counts.delivered),
    _Simple(
        "events_lost_to_retention",
        "Events that Kafka removed, by retention or with their topic, before they were relayed.",
        lambda s: s.counts.lost,
    ),
    _Simple(
        "topic_recreations",
        "Times that the topic was found deleted and created again.",
        lambda s: s.counts.topic_recreations,
    ),
    _Simple(
        "dead_letters",
        "Events written to the dead letters.",
        lambda s: {each.name.lower(): s.counts.dead_letters.get(each, 0) for each in Reason},
        "cause",
    ),
    _Simple(
        "requests",
        "Requests to Convalesce.",
        lambda s: {outcome: s.requests.get(outcome, 0) for outcome in _OUTCOMES},
        "outcome",
    ),
    _Simple("rule_matches", "Validations that a rule matched.", lambda s: s.rules.matches, "rule"),
    _Simple(
        "masked",
        "Places that delivered events declare as masked, withheld or cut.",
        lambda s: {reason.decode()[:100]: count for reason, count in s.counts.masked.items()},
        "reason",
    ),
)
_GAUGES = (
    _Simple("requests_in_flight", "Requests awaiting an answer.", lambda s: s.requests_in_flight),
    _Simple("holding", "1 while the set-up must be mended.", lambda s: bool(s.holds)),
    _Simple(
        "stalled",
        "1 while events wait and none has been settled for a minute, whatever the cause.",
        lambda s: bool(s.stall or why_unhealthy(s, time.monotonic())),
    ),
    _Simple(
        "assigned_partitions",
        "Partitions that are this relay's.",
        lambda s: sum(lag.is_ours for lag in s.lags.values()),
    ),
    _Simple(
        "lag_events",
        "Events not yet settled.",
        lambda s: {part: lag.events for part, lag in s.lags.items() if lag.is_ours},
        "partition",
    ),
    _Simple(
        "oldest_waiting_seconds",
        "Time since the oldest unsettled event was published.",
        lambda s: {part: lag.waited for part, lag in s.lags.items() if lag.is_ours},
        "partition",
    ),
    _Simple("rules_revision", "The revision of the rules in force.", lambda s: s.rules_revision),
    _Simple(
        "policy_file_broken",
        "1 while the policy file cannot be used, and the last good rules stay in force.",
        lambda s: s.rules.policy_file_broken,
    ),
    _Simple(
        "settings_looser",
        "1 while this relay's settings are looser than the stored rules, which stay in force.",
        lambda s: s.rules.settings_looser,
    ),
    _Simple(
        "ingest_key_unadopted",
        "1 while the key file holds a key that the topic is not bound to.",
        lambda s: s.rules.ingest_key_unadopted,
    ),
    _Simple("checkpoints_overdue", "Checkpoints that have gone quiet.", lambda s: len(s.quiet)),
    _Simple(
        "checkpoint_quiet_seconds",
        f"Time since an overdue checkpoint's last result, for at most {_MOST_QUIET_SERIES}.",
        _quiet_seconds,
        "checkpoint",
    ),
)


class SnapshotCollector(Collector):
    def __init__(self, latest: Callable[[], Snapshot]) -> None:
        self._latest = latest

    def collect(self) -> Iterator[Metric]:
        snapshot = self._latest()
        for kind, metrics in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for name, meaning, read, label in metrics:
                family = kind(_PREFIX + name, meaning, labels=[label] if label else [])
                reading = read(snapshot)
                if isinstance(reading, Mapping):
                    labelled = {printable(str(key)): value for key, value in reading.items()}
                    for text, value in labelled.items():
                        family.add_metric([text], value)
                elif reading is not None:
                    family.add_metric([], reading)
                yield family
        yield SummaryMetricFamily(
            _PREFIX + "request_duration_seconds",
            "Time that requests to Convalesce took.",
            sum(snapshot.requests.values()),
            snapshot.request_seconds,
        )
        bounds = [*(str(float(bound)) for bound in DELIVERY_BOUNDS), "+Inf"]
        yield HistogramMetricFamily(
            _PREFIX + "delivery_seconds",
            "Time from an event's arrival in Kafka to its acceptance by Convalesce.",
            list(zip(bounds, accumulate(snapshot.counts.delivery_buckets))),
            snapshot.counts.delivery_seconds,
        )
