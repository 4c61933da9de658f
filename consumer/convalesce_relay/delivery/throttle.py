"""Keeps a lasting problem from flooding the log."""

import logging
from typing import Callable

_REPEAT_SECONDS = 30


class LogThrottle:
    """Logs each distinct warning at most twice a minute."""

    def __init__(self, log: logging.Logger, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._log = log
        self._said: dict[str, float] = {}

    def warning(self, message: str) -> None:
        now = self._clock()
        self._said = {text: at for text, at in self._said.items() if now - at < _REPEAT_SECONDS}
        if message not in self._said:
            self._said[message] = now
            self._log.warning("%s", message)
