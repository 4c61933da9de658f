"""Decides when to try again after a failure: for one partition, and for the receiver as a whole."""

import math
import random
from typing import NamedTuple, Optional

_FIRST_DELAY = 0.2
_LONGEST_DELAY = 15.0
_LONGEST_RETRY_AFTER = 60.0
_REFUSAL_PROBE_SECONDS = 60.0


class RetryLimits(NamedTuple):
    """How often a failure may repeat before the shipper stops treating it as temporary."""

    refusals_in_a_row: float = 100
    """After this many, the set-up is more likely wrong than the data."""
    server_errors: int = 10
    server_error_seconds: float = 300
    """An event that alone draws that many 500s, over this long, may be their cause."""


def backoff(failures: int) -> float:
    ceiling = min(_LONGEST_DELAY, _FIRST_DELAY * 2 ** min(failures - 1, 10))
    return random.uniform(ceiling / 2, ceiling)


class Retry:
    """One partition's failures since it last made progress, with its backoff and batch size."""

    def __init__(self, batch_items: int) -> None:
        self.not_before = 0.0
        self.batch_items = self._full_batch = batch_items
        self.last_server_error = math.inf
        self._first_server_error = math.inf
        self._failures = self._server_errors = 0

    def back_off(self, now: float) -> None:
        self._failures += 1
        self.not_before = now + backoff(self._failures)

    def reset(self) -> None:
        self._failures = self._server_errors = 0
        self.last_server_error = self._first_server_error = math.inf

    def halve_batch(self, failed_count: int) -> None:
        self.batch_items = max(1, failed_count // 2)

    def double_batch(self) -> None:
        self.batch_items = min(self._full_batch, self.batch_items * 2)

    def count_server_error(self, now: float) -> None:
        """Notes a 500 for the first event, sent alone."""
        self._server_errors += 1
        self._first_server_error = min(self._first_server_error, now)
        self.last_server_error = now

    def has_failed(self, times: int, seconds: float) -> bool:
        lasted = self.last_server_error - self._first_server_error
        return self._server_errors >= times and lasted >= seconds


class CircuitBreaker:
    """Says when any partition may ask the receiver. It also keeps to a rate, in items a second."""

    def __init__(self, refusal_limit: float, rate: float) -> None:
        self.problem: Optional[str] = None
        self.last_accepted = -math.inf
        self._refusal_limit = refusal_limit
        self._rate = rate
        self._not_before = 0.0
        self._setup_failures = 0
        self._refusals = 0

    @property
    def batch_items(self) -> float:
        return 1 if self._refusals >= self._refusal_limit else max(1, self._rate / 10)

    def allows(self, now: float, in_flight: int) -> bool:
        """Lets one request at a time find out whether a problem has been mended."""
        return now >= self._not_before and not (self.problem and in_flight)

    def sending(self, now: float, count: int) -> None:
        self._not_before = now + count / self._rate

    def accepted(self, now: float) -> None:
        self.last_accepted = now
        self.problem = None
        self._setup_failures = self._refusals = 0

    def refused(self, now: float) -> None:
        """Counts the refusal of an event that was sent alone."""
        self.problem = None
        self._refusals += 1
        if self._refusals >= self._refusal_limit:
            self.problem = (
                f"{self._refusal_limit} events in a row were refused, so the set-up is more likely "
                "wrong than the data: check the endpoint, and see `convalesce-relay dlq list`"
            )
            self._wait_until(now + _REFUSAL_PROBE_SECONDS)

    def misconfigured(self, now: float, problem: str) -> None:
        self.problem = problem
        # Requests that were in flight together fail together, and count once.
        if now >= self._not_before:
            self._setup_failures += 1
            self._wait_until(now + backoff(self._setup_failures))

    def retry_after(self, now: float, seconds: float) -> None:
        self._wait_until(now + min(seconds, _LONGEST_RETRY_AFTER))

    def _wait_until(self, moment: float) -> None:
        self._not_before = max(self._not_before, moment)
