"""Declares every Prometheus metric of a relay.

To add one that counts what happens, add it to `Metrics`. To add one that describes the present,
add a field to `Snapshot` and a line to `_readings`.
"""

import collections
import time
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, Callable, Optional

from prometheus_client import CollectorRegistry, Counter, Histogram, Summary
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from convalesce_relay.delivery.interfaces import Settlement
from convalesce_relay.errors import Reason
from convalesce_relay.telemetry.health import Snapshot, why_unhealthy
from convalesce_relay.text import printable

NAMESPACE = "convalesce"

_OUTCOMES = ("accepted", "not_now", "setup_problem", "refused")
_DELIVERY_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 900, 3_600, 21_600, 86_400)
# Hosts choose these labels, and each one is a series.
_MOST_REASONS = 50
_MOST_OVERDUE_CHECKPOINTS = 100


class Metrics:
    """Counts what one relay has done since it started. The loop writes, and any thread reads."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        options: dict[str, Any] = {"namespace": NAMESPACE, "registry": self.registry}

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, **options)

        self.lost = counter(
            "events_lost_to_retention",
            "Events that Kafka removed before they were relayed, by retention or with their topic.",
        )
        self.topic_recreations = counter(
            "topic_recreations", "Times that the topic was found deleted and created again."
        )
        self._delivered = counter("events_delivered", "Events that Convalesce accepted.")
        self._dead_letters = counter("dead_letters", "Events written to the dead letters.", "cause")
        self._masked = counter(
            "masked", "Places that delivered events declare as masked, withheld or cut.", "reason"
        )
        self._requests = counter("requests", "Requests to Convalesce.", "outcome")
        self._request_seconds = Summary(
            "request_duration_seconds", "Time that requests to Convalesce took.", **options
        )
        self._delivery_seconds = Histogram(
            "delivery_seconds",
            "Time from an event's arrival in Kafka to its acceptance by Convalesce.",
            buckets=_DELIVERY_BUCKETS,
            **options,
        )
        self._reasons: set[bytes] = set()
        # A series that starts at 0 lets an alert see its first increase.
        for reason in Reason:
            self._dead_letters.labels(reason.name.lower())
        for outcome in _OUTCOMES:
            self._requests.labels(outcome)

    def count_request(self, outcome: str, seconds: float) -> None:
        self._requests.labels(outcome).inc()
        self._request_seconds.observe(seconds)

    def count_settlement(self, settlement: Settlement) -> None:
        delivered, observe = settlement.delivered, self._delivery_seconds.observe
        self._delivered.inc(len(delivered))
        for item in delivered:
            observe(max(0, settlement.time - item.record.timestamp_ms / 1000))
        for rejection in settlement.rejected:
            self._dead_letters.labels(rejection.reason.name.lower()).inc()
        masked = collections.Counter(chain.from_iterable(item.masked for item in delivered))
        for reason, count in masked.items():
            if reason in self._reasons or len(self._reasons) < _MOST_REASONS:
                self._reasons.add(reason)
                self._masked.labels(printable(reason.decode()[:100])).inc(count)


class SnapshotCollector(Collector):
    """Reads the metrics that describe the present from the latest snapshot, at each scrape."""

    def __init__(self, latest: Callable[[], Snapshot]) -> None:
        self._latest = latest

    def collect(self) -> Iterator[Metric]:
        return _readings(self._latest())


def _readings(snapshot: Snapshot) -> Iterator[Metric]:
    rules = snapshot.rules
    ours = {partition: lag for partition, lag in snapshot.lags.items() if lag.is_ours}
    overdue = sorted(snapshot.overdue.items(), key=lambda pair: pair[1])[
        -_MOST_OVERDUE_CHECKPOINTS:
    ]
    yield _gauge("requests_in_flight", "Requests awaiting an answer.", snapshot.requests_in_flight)
    yield _gauge("holding", "1 while the set-up must be mended.", bool(snapshot.holds))
    yield _gauge(
        "stalled",
        "1 while events wait and none has been settled for a minute, whatever the cause.",
        bool(snapshot.stall or why_unhealthy(snapshot, time.monotonic())),
    )
    yield _gauge("assigned_partitions", "Partitions that are this relay's.", len(ours))
    yield _labelled(
        "lag_events",
        "Events not yet settled.",
        "partition",
        {partition: lag.events for partition, lag in ours.items()},
    )
    yield _labelled(
        "oldest_waiting_seconds",
        "Time since the oldest unsettled event was published.",
        "partition",
        {partition: lag.waited for partition, lag in ours.items()},
    )
    yield _gauge("rules_revision", "The revision of the rules in force.", snapshot.rules_revision)
    yield _labelled(
        "rule_matches",
        "Validations that a rule matched.",
        "rule",
        rules.matches,
        CounterMetricFamily,
    )
    yield _gauge(
        "policy_file_broken",
        "1 while the policy file cannot be used, and the last good rules stay in force.",
        rules.policy_file_broken,
    )
    yield _gauge(
        "settings_looser",
        "1 while this relay's settings are looser than the stored rules, which stay in force.",
        rules.settings_looser,
    )
    yield _gauge(
        "ingest_key_unadopted",
        "1 while the key file has a key that the topic is not bound to.",
        rules.ingest_key_unadopted,
    )
    yield _gauge("checkpoints_overdue", "Checkpoints that have gone quiet.", len(snapshot.overdue))
    yield _labelled(
        "checkpoint_quiet_seconds",
        f"Time since an overdue checkpoint's last result, for at most {_MOST_OVERDUE_CHECKPOINTS}.",
        "checkpoint",
        {name: time.time() - last_seen for name, last_seen in overdue},
    )


def _gauge(name: str, meaning: str, value: Optional[float]) -> Metric:
    """Builds a gauge without labels. A value of None gives no sample."""
    return GaugeMetricFamily(f"{NAMESPACE}_{name}", meaning, value)


def _labelled(
    name: str, meaning: str, label: str, values: Mapping[Any, float], kind: Any = GaugeMetricFamily
) -> Metric:
    family = kind(f"{NAMESPACE}_{name}", meaning, labels=[label])
    # Two names can look alike once they are printable, and a series may appear only once.
    for text, value in {printable(str(key)): value for key, value in values.items()}.items():
        family.add_metric([text], value)
    metric: Metric = family
    return metric
