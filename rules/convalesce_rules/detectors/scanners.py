"""Tells which values of flat JSON show a cue: a pattern without which a detector is not run.

In flat JSON, `"` always starts or ends a string. A quote inside a string is ` '`, a line end or a
tab is two spaces, and a backslash is a space and `\\x01`.

RE2 builds its states as it meets new text, and many patterns together have far more states than
each alone. So `WordScanner`, which keeps them apart, serves a new process. `SetScanner` needs only
one pass, and is quicker once it has met enough text. Both give the same answers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, Protocol, Union

import re2

from convalesce_rules.text.spans import Range

# An RE2 pattern, or a function that writes it once it is needed.
Source = Union[str, Callable[[], str]]
Cues = frozenset["Cue"]
# The place of a value that shows cues, and those cues.
Hit = tuple[Range, Cues]
# Takes out of flat JSON some matches that are known to be harmless.
Rewrite = Callable[[bytes], bytes]
# Lists the indexes of the patterns that match in a text.
_Matcher = Callable[[bytes], Union[list[int], None]]

NO_CUES: Cues = frozenset()
NOT_ASCII = "\x7f"
"""As a cue's word, it stands for any character beyond ASCII."""

# A large document is scanned in pieces, so that a match costs only its own piece a closer look.
_PIECE = 40_000
# After so many values that pass a gate and show none of its cues, the rest are tested together,
# a window at a time.
_FALSE_ALARMS = 3
_WINDOW = 4_000
# What one call of `WordScanner` costs, in bytes scanned.
_BYTES_FOR_A_CALL = 500

# What may start an escape inside a string. The offset in `12:00+01:00` is no joined word.
_ESCAPE = r"%[0-9a-f]{2}|[\w\x80-\xff]\+(?:\D|\d\D|\d\d[^:])|&#?\w{2,7};|\x01[ \x01'/nrtux]"
_IN_A_NUMBER = b"0123456789.eE+-"

_OPTIONS = re2.Options()
_OPTIONS.encoding = re2.Options.Encoding.LATIN1
_OPTIONS.case_sensitive = False
_OPTIONS.log_errors = False  # Our own secrets are among the patterns.
_OPTIONS.max_mem = 16 << 20


class Gate:
    """Short patterns, all of which match in any value that shows one of the gate's cues.

    A long cue, or one that skips any text, makes RE2's states many and slow to build. So such a cue
    is looked for only after its gate has matched.
    A match may start one byte before its value, at most: its second byte is used to find the value.
    """

    def __init__(self, *patterns: Source, rewrites: Sequence[Rewrite] = ()) -> None:
        self.patterns = patterns
        self.cues: list[Cue] = []
        self._rewrites = rewrites

    def is_open(self, flat: bytes) -> bool:
        return len(self._match_gate(flat) or ()) == len(self.patterns)

    def cues_in(self, flat: bytes) -> Cues:
        """Gives the cues that a text shows, once it has passed the gate."""
        if self.patterns == (self.cues[0].pattern,):
            return frozenset(self.cues)
        matched = self._match_cues(flat)
        for rewrite in self._rewrites:
            if matched and (rewritten := rewrite(flat)) != flat:
                matched = self._match_cues(flat := rewritten)
        return frozenset([self.cues[index] for index in matched]) if matched else NO_CUES

    def values(self, flat: bytes, start: int, end: int) -> Iterator[Hit]:
        """Yields the place and the cues of each value in a part that starts outside any string."""
        known: dict[bytes, Cues] = {}  # A result repeats each failing value.

        def cues_at(left: int, right: int) -> Cues:
            if (value := flat[left:right]) not in known:
                known[value] = self._cues_of(value)
            return known[value]

        false_alarms = 0
        for place in self._places(flat, start, end):
            start = place[1]
            if cues := cues_at(*place):
                yield place, cues
            elif (false_alarms := false_alarms + 1) == _FALSE_ALARMS:
                break
        else:
            return
        while start < end:
            stop = flat.find(b'"', start + _WINDOW, end) + 1 or end
            if flat.count(b'"', start, stop) % 2 and stop < end:
                stop = flat.index(b'"', stop) + 1
            if self.cues_in(flat[start:stop]):
                for place in self._places(flat, start, stop):
                    if cues := cues_at(*place):
                        yield place, cues
            start = stop

    def _cues_of(self, value: bytes) -> Cues:
        if value.startswith(b'"'):
            return self.cues_in(value)
        # `true` and `false` end like a number.
        return self.cues_in(b'"%b"' % value) if value.strip(b"eE") else NO_CUES

    def _places(self, flat: bytes, start: int, end: int) -> Iterator[Range]:
        matches = self._regexp.finditer(flat, start, end)
        while match := next(matches, None):
            first, last = match.span()
            if is_new := first >= start:
                left, start = _value_at(flat, start, first + 1)
                yield left, start
            # Go on after the value, if this match is its second or has taken what follows it.
            if not is_new or last > start:
                matches = self._regexp.finditer(flat, start, end)

    @cached_property
    def _regexp(self) -> Any:
        return _compiled(self.patterns[0])

    @cached_property
    def _match_gate(self) -> _Matcher:
        return _matcher(self.patterns)

    @cached_property
    def _match_cues(self) -> _Matcher:
        return _matcher(cue.pattern for cue in self.cues)


class Cue:
    """An RE2 pattern over flat JSON. It ignores letter case, except inside `(?-i:...)`.

    `words` are optional ASCII texts. Every match must contain one, since a text with none
    of them may be skipped. Without a `gate`, the pattern serves as its own gate.
    """

    def __init__(self, pattern: Source, *words: str, gate: Gate | None = None) -> None:
        self.pattern = pattern
        self.words = words
        self.gate = gate or Gate(pattern)
        self.gate.cues.append(self)


class Scanner(Protocol):
    """Searches flat JSON for a fixed set of cues."""

    def cues_in(self, flat: bytes) -> Cues:
        """Gives the cues that one string shows."""

    def scan(self, flat: bytes) -> tuple[list[Hit], list[Range]]:
        """Gives a document's hits, and the parts in which a string may have an escape.

        A value may be a hit once for each gate.
        """


class WordScanner:
    """Looks for the cues' words, and compiles only the cues whose words occur."""

    def __init__(self, cues: Sequence[Cue]) -> None:
        self.bytes_scanned = 0
        gates = dict.fromkeys(cue.gate for cue in cues)
        self._gates = [gate for gate in gates if all(cue.words for cue in gate.cues)]
        self._wordless = [gate for gate in gates if gate not in self._gates]
        self._match = _matcher(map(_any_word, self._gates))
        self._match_escape = _matcher([_ESCAPE])

    def cues_in(self, flat: bytes) -> Cues:
        return NO_CUES.union(*(gate.cues_in(flat) for gate in self._open_gates(flat)))

    def scan(self, flat: bytes) -> tuple[list[Hit], list[Range]]:
        hits = [hit for gate in self._open_gates(flat) for hit in gate.values(flat, 0, len(flat))]
        return hits, [(0, len(flat))] if self._match_escape(flat) else []

    def _open_gates(self, flat: bytes) -> list[Gate]:
        self.bytes_scanned += len(flat) + _BYTES_FOR_A_CALL
        likely = [*self._wordless, *map(self._gates.__getitem__, self._match(flat) or ())]
        return [gate for gate in likely if gate.is_open(flat)]


class SetScanner:
    """Looks for all the gates in one pass."""

    def __init__(self, cues: Iterable[Cue]) -> None:
        self._gates = [*dict.fromkeys(cue.gate for cue in cues)]
        self._patterns = [_ESCAPE, *(each for gate in self._gates for each in gate.patterns)]
        self._match = _matcher(self._patterns)
        self._open_gates = lru_cache(256)(self._gates_of)

    def cues_in(self, flat: bytes) -> Cues:
        cues = NO_CUES
        if matched := self._match(flat):
            for gate in self._open_gates(*matched):
                cues |= gate.cues_in(flat)
        return cues

    def scan(self, flat: bytes) -> tuple[list[Hit], list[Range]]:
        values: list[Hit] = []
        escapes: list[Range] = []
        start = quotes = counted = 0
        while True:
            end = _end_of_piece(flat, start)
            if matched := self._match(flat[start:end]):
                if 0 in matched:
                    escapes.append((start, end))
                for gate in self._open_gates(*matched):
                    quotes, counted = quotes + flat.count(b'"', counted, start), start
                    values.extend(gate.values(flat, start + quotes % 2, end))
            if end == len(flat):
                return values, escapes
            start = end - 1

    def _gates_of(self, *indexes: int) -> list[Gate]:
        matched = {self._patterns[index] for index in indexes}
        return [gate for gate in self._gates if matched.issuperset(gate.patterns)]


def any_cue(cues: Iterable[Cue]) -> Any:
    """Compiles one pattern that matches wherever any of the cues does."""
    return _compiled("|".join(_written(cue.pattern) for cue in cues))


def quick_test(*patterns: Source) -> Callable[[str], Sequence[int]]:
    """Gives a function that lists which patterns match in a text, in any letter case.

    `re` takes ten times as long to pass over a text, so a detector asks this before it searches.
    """
    compiled = cache(lambda: _matcher(patterns))
    return lambda text: compiled()(text.encode(errors="replace")) or ()


def _any_word(gate: Gate) -> str:
    words = sorted({word for cue in gate.cues for word in cue.words})
    return "|".join(map(r"\Q{}\E".format, words)).replace(NOT_ASCII, r"\E[\x7f-\xff]\Q")


def _end_of_piece(flat: bytes, start: int) -> int:
    """A piece ends with the quote that starts the next, so each string is whole in one."""
    if (limit := start + _PIECE) >= len(flat):
        return len(flat)
    return flat.rfind(b'"', start + 1, limit) + 1 or flat.find(b'"', limit) + 1 or len(flat)


def _value_at(flat: bytes, outside: int, position: int) -> Range:
    """Finds the string or number around a position, given an earlier one that is in neither."""
    if flat.count(b'"', outside, position) % 2:
        return flat.rindex(b'"', outside, position), flat.index(b'"', position) + 1
    start = end = position
    while start > outside and flat[start - 1] in _IN_A_NUMBER:
        start -= 1
    while end < len(flat) and flat[end] in _IN_A_NUMBER:
        end += 1
    return start, end


def _matcher(patterns: Iterable[Source]) -> _Matcher:
    compiled = re2.Set.SearchSet(_OPTIONS)
    for pattern in patterns:
        compiled.Add(_written(pattern).encode())
    compiled.Compile()
    match: _Matcher = compiled.Match
    return match


def _compiled(pattern: Source) -> Any:
    return re2.compile(_written(pattern).encode(), _OPTIONS)


def _written(pattern: Source) -> str:
    return pattern if isinstance(pattern, str) else pattern()
