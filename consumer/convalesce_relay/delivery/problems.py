"""Keeps track of problems: those that a person must mend, and those already logged."""

import logging
from collections.abc import Hashable
from typing import Callable, Optional

_REPEAT_SECONDS = 30


class Holds:
    """The problems that stop a relay until a person mends them. Each is called a hold.

    A hold is kept under the part that reported it, and only that part replaces or clears it.
    """

    def __init__(self) -> None:
        self._problems: dict[Hashable, str] = {}

    def __contains__(self, source: Hashable) -> bool:
        return source in self._problems

    @property
    def problems(self) -> tuple[str, ...]:
        """Gives each distinct cause with its fix, oldest first."""
        return tuple(dict.fromkeys(self._problems.values()))

    def report(self, source: Hashable, problem: Optional[object]) -> None:
        """Sets the source's problem, or clears it with None."""
        if problem is None:
            self._problems.pop(source, None)
        else:
            self._problems[source] = str(problem)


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
