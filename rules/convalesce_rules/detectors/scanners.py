"""Tells which cues a text shows. A cue is a pattern without which a detector is not run.

`WordScanner` is quick to start and serves a new process. `SetScanner` is far quicker on each byte,
but first has to compile every cue. Both give the same answers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, Protocol, Union

import re2

# A pattern, or a function that writes it once it is needed.
Source = Union[str, Callable[[], str]]
Cues = frozenset["Cue"]

NO_CUES: Cues = frozenset()
NOT_ASCII = "\x7f"
"""As a cue's word, it stands for any character beyond ASCII."""

# A large document is scanned in pieces, so that a match costs only its own piece a closer look.
_PIECE = 40_000
# Strings are tested this many at a time, and one by one only after a match.
_BATCH = 10
# What one call of `WordScanner` costs, in bytes scanned, and how much quicker splitting is.
_BYTES_FOR_A_CALL = 150
_SPLITTING_SPEEDUP = 20

# What may start an escape inside a string. The offset in `12:00+01:00` is no joined word.
_ESCAPE = r"%[0-9a-f]{2}|[\w\x80-\xff]\+(?:\D|\d\D|\d\d[^:])|&#?\w{2,7};|\x01[ \x01'/nrtux]"

_FOLDED = bytes(min(byte, ord(NOT_ASCII)) for byte in range(256)).lower()

_OPTIONS = re2.Options()
_OPTIONS.encoding = re2.Options.Encoding.LATIN1
_OPTIONS.case_sensitive = False
_OPTIONS.log_errors = False  # Our own secrets are among the patterns.
_OPTIONS.max_mem = 16 << 20


class Gate:
    """Short patterns, all of which match wherever one of the gate's cues does.

    RE2 builds its states as it meets new text, and a long cue, or one that skips any text, makes
    them many and slow to build. So such a cue is looked for only after its gate has matched.
    """

    def __init__(self, *patterns: Source, rewrite: Callable[[bytes], bytes] | None = None) -> None:
        """`rewrite` takes out of a text the matches that are known to be harmless."""
        self.patterns = patterns
        self.rewrite = rewrite


class Cue:
    """An RE2 pattern, and any words of which every match contains one.

    The pattern ignores letter case, except inside `(?-i:...)`. It sees flat JSON, in which `"`
    always starts or ends a string: a quote inside a string is ` '`, a line end or a tab is two
    spaces, and a backslash is a space and `\\x01`.
    """

    def __init__(self, pattern: Source, *words: str, gate: Gate | None = None) -> None:
        self.pattern = pattern
        self.words = words or ("",)
        self.gate = gate


class Piece(NamedTuple):
    """A part of a flat document that needs a closer look. It starts outside any string."""

    start: int
    end: int
    may_show_cues: bool
    may_have_escapes: bool


class Scanner(Protocol):
    """Searches flat JSON for a fixed set of cues."""

    def cues_in(self, flat: bytes) -> Cues: ...

    def pieces(self, flat: bytes) -> Iterable[Piece]:
        """Gives the parts of a document in which a string may show a cue or have an escape."""

    def cues_by_string(self, strings: Iterable[bytes]) -> dict[bytes, Cues]:
        """Gives the cues of each string that shows any. The strings come without their quotes."""


class WordScanner:
    """Looks for the cues' words, and compiles only the cues whose words occur."""

    def __init__(self, cues: Sequence[Cue]) -> None:
        self.bytes_scanned = 0
        self._by_word: dict[str, list[Cue]] = {}
        for cue in cues:
            for word in cue.words:
                self._by_word.setdefault(word, []).append(cue)
        # Results repeat their own strings, and each other's.
        self._cleared: set[bytes] = set()

    def cues_in(self, flat: bytes) -> Cues:
        self.bytes_scanned += len(flat) + _BYTES_FOR_A_CALL
        words = filter(folded(flat).__contains__, self._by_word)
        likely = {cue for word in words for cue in self._by_word[word]}
        return frozenset([cue for cue in likely if _shows(cue, flat)])

    def pieces(self, flat: bytes) -> Iterable[Piece]:
        self.bytes_scanned += len(flat) // _SPLITTING_SPEEDUP
        return [Piece(0, len(flat), may_show_cues=True, may_have_escapes=True)]

    def cues_by_string(self, strings: Iterable[bytes]) -> dict[bytes, Cues]:
        unseen = set(strings) - self._cleared
        found: dict[bytes, Cues] = {}
        for cue in self.cues_in(_quoted(unseen)) if unseen else ():
            for string in _matching(unseen, partial(_shows, cue)):
                found[string] = found.get(string, NO_CUES) | {cue}
        self._cleared |= unseen - found.keys()
        return found


class _FirstPass(NamedTuple):
    """What the first pass found: the cues that have no gate, the open gates, and any escape."""

    cues: Cues
    gates: Sequence[tuple[Gate, Sequence[Cue]]]
    has_escape: bool


class SetScanner:
    """Looks for all the cues and gates in one pass, and then for the cues behind an open gate."""

    def __init__(self, cues: Sequence[Cue]) -> None:
        self._cues = cues
        by_gate: dict[Gate, list[Cue]] = {}
        for cue in cues:
            if cue.gate:
                by_gate.setdefault(cue.gate, []).append(cue)
        self._gates = [(gate, tuple(behind)) for gate, behind in by_gate.items()]
        self._patterns = (
            *(cue.pattern for cue in cues if not cue.gate),
            *(pattern for gate in by_gate for pattern in gate.patterns),
            _ESCAPE,
        )
        self._match = _matcher(*self._patterns)
        self._first_pass = lru_cache(256)(self._read_matches)

    def cues_in(self, flat: bytes) -> Cues:
        if not (matched := self._match(flat)):
            return NO_CUES
        cues, gates, _ = self._first_pass(*matched)
        for gate, behind in gates:
            cues = cues.union(_behind(gate, behind, flat))
        return cues

    def pieces(self, flat: bytes) -> Iterator[Piece]:
        start = quotes = counted = 0
        while True:
            # A piece ends with the quote that starts the next, so each string is whole in one.
            end = flat.find(b'"', start + _PIECE) + 1 or len(flat)
            if matched := self._match(piece := flat[start:end]):
                cues, gates, has_escape = self._first_pass(*matched)
                has_cues = bool(cues) or any(_behind(*each, piece) for each in gates)
                if has_cues or has_escape:
                    quotes, counted = quotes + flat.count(b'"', counted, start), start
                    yield Piece(start + quotes % 2, end, has_cues, has_escape)
            if end == len(flat):
                return
            start = end - 1

    def cues_by_string(self, strings: Iterable[bytes]) -> dict[bytes, Cues]:
        likely = _matching(dict.fromkeys(strings), self._match)
        return {string: cues for string in likely if (cues := self.cues_in(b'"%b"' % string))}

    def _read_matches(self, *indexes: int) -> _FirstPass:
        matched = {self._patterns[index] for index in indexes}
        return _FirstPass(
            frozenset(cue for cue in self._cues if not cue.gate and cue.pattern in matched),
            [each for each in self._gates if matched.issuperset(each[0].patterns)],
            _ESCAPE in matched,
        )


def folded(flat: bytes) -> str:
    """Gives the text in which words are looked for. Python finds them far sooner than in bytes."""
    return flat.translate(_FOLDED).decode()


def any_cue(cues: Iterable[Cue]) -> Any:
    """Compiles one pattern that matches wherever any of the cues does."""
    return re2.compile(b"|".join(_written(cue.pattern) for cue in cues), _OPTIONS)


def _shows(cue: Cue, flat: bytes) -> bool:
    if not cue.gate:
        return bool(_matcher(cue.pattern)(flat))
    is_open = all(_matcher(pattern)(flat) for pattern in cue.gate.patterns)
    return is_open and bool(_behind(cue.gate, (cue,), flat))


def _behind(gate: Gate, cues: Sequence[Cue], flat: bytes) -> list[Cue]:
    """Gives those of a gate's cues that a text shows."""
    match = _matcher_of(cues)
    matched = match(flat)
    if matched and gate.rewrite and (rewritten := gate.rewrite(flat)) != flat:
        matched = match(rewritten)
    return [cues[index] for index in matched] if matched else []


def _matching(strings: Iterable[bytes], matches: Callable[[bytes], object]) -> Iterator[bytes]:
    listed = list(strings)
    for start in range(0, len(listed), _BATCH):
        if matches(_quoted(batch := listed[start : start + _BATCH])):
            yield from [string for string in batch if matches(b'"%b"' % string)]


def _quoted(strings: Iterable[bytes]) -> bytes:
    return b'"%b"' % b'","'.join(strings)


@cache
def _matcher_of(cues: Sequence[Cue]) -> Callable[[bytes], list[int] | None]:
    return _matcher(*(cue.pattern for cue in cues))


@lru_cache(maxsize=128)
def _matcher(*patterns: Source) -> Callable[[bytes], list[int] | None]:
    """Gives a function that lists the indexes of the patterns that match in a text."""
    compiled = re2.Set.SearchSet(_OPTIONS)
    for pattern in patterns:
        compiled.Add(_written(pattern))
    compiled.Compile()
    match: Callable[[bytes], list[int] | None] = compiled.Match
    return match


def _written(pattern: Source) -> bytes:
    return (pattern if isinstance(pattern, str) else pattern()).encode()
