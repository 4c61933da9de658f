"""What the finders share: lazy patterns, and turning the spans they find into masks."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cache, partial

MASK = "***"

Span = tuple[int, int]

_ROUNDS = 4


class Reading(Enum):
    """How much doubt a text gets."""

    PROSE = "people's own words and data: only what cannot be anything but a credential"
    MESSAGE = "a program's output: whatever follows a credential's name"
    CONNECTION = "a connection string: every parameter that is not known to be safe"


def lazy(pattern: str, flags: int = 0) -> Callable[[], re.Pattern[str]]:
    """Compile on first use: most hosts never meet a credential and should not pay at import."""
    return cache(partial(re.compile, pattern, flags))


def fold(text: str) -> str:
    """Lower case with every offset kept; the dotted capital I alone would grow."""
    return text.replace("\u0130", "i").lower()


def mentions(text: str, hints: Iterable[str]) -> bool:
    return any(map(text.__contains__, hints))


def mask_spans(text: str, spans: Iterable[Span]) -> str:
    pieces: list[str] = []
    kept_from = 0
    for start, end in sorted(spans):
        if start >= end:
            continue
        if start > kept_from or not pieces:
            pieces += text[kept_from:start], MASK
        kept_from = max(kept_from, end)
    return "".join(pieces) + text[kept_from:] if pieces else text


def settle(text: str, mask: Callable[[str], str]) -> str:
    """Mask until nothing changes, so that the relay finds nothing to add to a host's work.

    One mask can change how its neighbours read. Text that never settles is masked whole.
    """
    for _ in range(_ROUNDS):
        masked = mask(text)
        if masked == text:
            return text
        text = masked
    return MASK
