"""Keeps every problem that someone must mend before the relay can go on."""

from collections.abc import Hashable
from typing import Optional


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
