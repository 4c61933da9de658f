"""Lets long reads of a topic say how far they are, without knowing of terminals."""

from collections.abc import Iterable, Iterator
from typing import Callable, TypeVar

Thing = TypeVar("Thing")

ShowProgress = Callable[[int, int], None]
"""Is called with the number of things done, and the number to do in all."""

_SHOW_EVERY = 1_000


def show_nothing(done: int, total: int) -> None:
    """Stands in for a progress bar."""


def shown(things: Iterable[Thing], total: int, show: ShowProgress) -> Iterator[Thing]:
    """Yields the things, and now and then say how many have gone by."""
    for done, thing in enumerate(things):
        if not done % _SHOW_EVERY:
            show(done, total)
        yield thing
