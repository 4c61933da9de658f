"""Counts what a gateway does, for Prometheus. No label has anything that a request chose."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import generate_latest

_PREFIX = "convalesce_gateway"
_STATUSES = (202, 400, 401, 408, 413, 422, 503)
_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2, 10)


class Metrics:
    """One gateway's metrics. The gauges are read when they are scraped."""

    def __init__(
        self,
        routes: Iterable[str],
        *,
        ready: Callable[[], bool],
        connections: Callable[[], int],
        body_bytes: Callable[[], int],
    ) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(namespace="convalesce", registry=registry)
        self._requests = Counter(
            f"{_PREFIX}_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self._results = Counter(
            f"{_PREFIX}_results",
            "Results and chunks that Kafka has acknowledged.",
            ["route", "sender"],
            registry=registry,
        )
        self._seconds = Histogram(
            f"{_PREFIX}_request_seconds",
            "Time from a request's headers to its 202.",
            buckets=_BUCKETS,
            registry=registry,
        )
        for name, meaning, read in (
            ("ready", "1 while /readyz passes.", ready),
            ("connections", "Open connections.", connections),
            ("body_bytes", "Bytes of large bodies that are not yet answered.", body_bytes),
        ):
            Gauge(f"{_PREFIX}_{name}", meaning, registry=registry).set_function(read)
        # An alert sees a counter rise only if it was there before.
        for route in routes:
            for status in _STATUSES:
                self._requests.labels(route, status)

    def count_request(self, route: str, status: int) -> None:
        self._requests.labels(route, status).inc()

    def count_accepted(self, route: str, sender: str, results: int, seconds: float) -> None:
        self._results.labels(route, sender).inc(results)
        self._seconds.observe(seconds)

    def render(self) -> bytes:
        return generate_latest(self._registry)
