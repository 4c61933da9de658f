"""The one allowance of time that every wait in a checkpoint draws on."""

import contextlib
import time
from collections.abc import Iterator


class Deadline:
    """It runs only while we wait, so that a result that takes long to encode still gets its try."""

    def __init__(self, seconds: float) -> None:
        self.left = seconds

    @contextlib.contextmanager
    def waiting(self, at_most: float = float("inf")) -> Iterator[float]:
        """Gives the `time.monotonic()` at which this wait must end."""
        start = time.monotonic()
        try:
            yield start + min(self.left, at_most)
        finally:
            self.left = max(0.0, self.left - (time.monotonic() - start))


def seconds_until(end: float) -> float:
    return max(0.0, end - time.monotonic())
