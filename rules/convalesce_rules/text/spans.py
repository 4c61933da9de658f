"""Defines what the detectors share: a text's syntax, the kinds of finding, and spans."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cache, cached_property, partial
from typing import AnyStr, NamedTuple

MASK = "***"

CREDENTIAL = "credential"
OWN_SECRET = "own secret"
# The part of a very long message that was dropped, and so not read.
UNREAD = "unread"
PERSONAL_KINDS = ("card", "iban", "ssn", "email", "phone", "ip")
DEFAULT_PERSONAL_KINDS = frozenset(PERSONAL_KINDS[:3])

# Where spans overlap, the kind that comes first here names the whole.
_PRECEDENCE = (UNREAD, OWN_SECRET, CREDENTIAL, "email", "iban", "card", "ssn", "ip", "phone")

Range = tuple[int, int]


class Span(NamedTuple):
    """A part of a text that a detector found, and what is to stand in its place."""

    start: int
    end: int
    kind: str = CREDENTIAL
    replacement: str = MASK
    decoded: str = ""
    """What the part says, if it is written with escapes."""


class Syntax(Enum):
    """What kind of text is searched. Each value says what counts as a credential in it."""

    CELL = "a table's value: as prose, but a digest or a UUID under `key` is a surrogate key"
    PROSE = "people's own words: only what cannot be anything but a credential"
    MESSAGE = "a program's output: whatever follows a credential's name"
    SQL = "a query or a row condition: masks go inside literals and comments"
    CONNECTION = "a connection string: every parameter that is not known to be safe"
    LOCATION = "a reader's path or URL: as a message, and every parameter that looks random"
    OUTCOME = "what another action returned: as a message, and the path of every URL"

    __hash__ = object.__hash__  # `Enum`'s own is slow, and these are keys of caches.

    @cached_property
    def is_prose(self) -> bool:
        """Whether people wrote the text, so that `password: too short` may be just a remark."""
        return self is Syntax.CELL or self is Syntax.PROSE


def lazy(pattern: AnyStr, flags: int = 0) -> Callable[[], re.Pattern[AnyStr]]:
    """Gives a function that compiles a pattern on first use, so that importing costs nothing."""
    return cache(partial(re.compile, pattern, flags))


def fold(text: str) -> str:
    """Lowers the case and keeps every offset; the dotted capital I alone would grow."""
    return text.replace("\u0130", "i").lower()


def contains_any(text: str, words: Iterable[str]) -> bool:
    return any(map(text.__contains__, words))


def run_length(run: re.Pattern[str], text: str, start: int = 0) -> int:
    """Gives the length of a pattern's match at `start`, or 0."""
    match = run.match(text, start)
    return match.end() - start if match else 0


def starts_word(text: str, start: int) -> bool:
    """Tells whether a word may start here. A printed string spells its line ends out."""
    before = text[start - 1 : start]
    is_joined = before.isascii() and before.isalnum()
    return not is_joined or text.endswith(("\\n", "\\r", "\\t"), 0, start)


def merge(spans: Iterable[Span]) -> list[Span]:
    """Sorts spans, drops the empty ones, and joins those that overlap."""
    merged: list[Span] = []
    for span in sorted(spans):
        if span.start >= span.end:
            continue
        if merged and span.start < merged[-1].end:
            last = merged[-1]
            first = min(last, span, key=lambda one: _PRECEDENCE.index(one.kind))
            merged[-1] = first._replace(start=last.start, end=max(last.end, span.end))
        else:
            merged.append(span)
    return merged


def substitute(text: str, spans: Iterable[Span]) -> str:
    """Puts each replacement in its place. The spans are in order, and apart."""
    pieces: list[str] = []
    kept_from = 0
    for span in spans:
        pieces += text[kept_from : span.start], span.replacement
        kept_from = span.end
    return "".join(pieces) + text[kept_from:]
