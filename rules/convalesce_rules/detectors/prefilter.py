"""Looks for many cues at once, in one text or in a whole serialised document.

A cue is a pattern without which a detector is not run. One text is written as JSON before it is
searched, just as a document is. So a document that shows no cue holds no string in which a
detector would be run. Strings with escapes are searched again once those are undone.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from json.encoder import encode_basestring
from typing import Any

from convalesce_rules.detectors.escapes import MOST_LAYERS, blobs, unescaped

# To compile all the cues with RE2 takes about as long as to search this many bytes without it.
_BYTES_BEFORE_RE2 = 100_000
_BYTES_FOR_A_CALL = 150
_SPLITTING_SPEEDUP = 20
# `re` takes longer over a longer pattern than it takes to import RE2.
_LONGEST_FOR_RE = 1_500
# A search may read to the end before it settles on an early match.
_PIECE = 4000
# A token's marker counts only at the start of a long run of base 64.
_KEPT_OF_A_BLOB = 48
_MEMORY_FOR_ALL_CUES = 16 << 20
_MEMORY_FOR_ONE_CUE = 8 << 20

# Escapes give way to as many plain bytes, so that every `"` that is left delimits a string.
_ESCAPES = ((b"\\\\", b" \x01"), (b'\\"', b" '"), (b"\\n", b"  "), (b"\\r", b"  "), (b"\\t", b"  "))
# The same, and back again. JSON holds neither of these two bytes.
_WITHOUT_QUOTES = ((b"\\\\", b"\\\x01"), (b'\\"', b"\\\x02"))
_WITH_QUOTES = ((b"\x01", b"\\"), (b"\x02", b'"'))
_BACKSLASH, _STAR, _AT = b"\\*@"
_CONTROL_ESCAPE = rb"\\u00[01][0-9a-f]|\\[bf]"
# What may start an escape inside a string, once flattened. A time's offset is no joined word.
_ESCAPE_STARTS = {
    ord("%"): rb"%[0-9a-fA-F]{2}",
    ord("+"): rb"\+(?<=[\w\x80-\xff]\+)(?!\d\d:)",
    ord("&"): rb"&#?\w{2,7};",
    1: rb"\x01[ \x01'/nrtux]",
}
# RE2 has no lookaround, and needs only to tell whether there is any.
_ANY_ESCAPE = {**_ESCAPE_STARTS, ord("+"): rb"[\w\x80-\xff]\+(?:\D|\d\D|\d\d[^:])"}
# A mask that is a whole value, and the sign before it. The relay meets each mask that a host made.
# A value may go on in an indented line, or up to a `;`.
_WHOLE_MASK = rb"""\*\*\*(?=["@]| '[,}]| (?!'|  |[^";=]*;)|[;&]\w+=)"""
_SIGN_OF_MASK = rb"""(?xi)
    (?: (?<=or)d | [nty] | (?<=[a-z]) )  # `password` and the like show a cue whatever follows them.
    (?: (?:=|:[ ]|[ ]':[ ]?[ ]') (?:bearer[ ]|basic[ ])? | (?<=bearer)[ ] ) \Z"""
_LONGEST_SIGN = 20
_IN_A_NUMBER = b"0123456789.eE+-"

# Takes flattened JSON and where to start, and gives the first match or None.
Search = Callable[[bytes, int], Any]


class Cue:
    """A pattern that both `re` and RE2 read, and words of which every match contains one.

    The pattern ignores letter case, except inside `(?-i:...)`. It sees a line end or a tab as two
    spaces, `"` inside a string as ` '`, and a backslash as a space and `\\x01`. The second byte of
    a match must lie within the value.
    """

    def __init__(
        self,
        pattern: str | Callable[[], str],
        *words: str,
        lead: str = "",
        hint: str = "",
        gate: str | Callable[[], str] = "",
    ) -> None:
        """`pattern` may be a function, which is called only once a word or the hint occurs.

        `lead` is a start that many cues share: written once, it keeps RE2's states small.
        `hint` is a short pattern, for `re` alone, that shows the matches which have no word.
        `gate` is a pattern that every match contains. RE2 looks for it first, in place of a cue
        that would multiply the states of all the others, as one that skips any text does.
        """
        self._pattern = pattern
        self.lead, self.hint, self.gate = lead.encode(), hint.encode(), gate
        self.words = words if words or hint else ("",)

    @cached_property
    def rest(self) -> bytes:
        """The pattern after its lead."""
        return _written(self._pattern)

    @cached_property
    def search(self) -> Search:
        """Searches for this cue alone, with RE2."""
        re2, options = _load_re2(_MEMORY_FOR_ONE_CUE)
        search: Search = re2.compile(self.lead + self.rest, options).search
        return search

    @cached_property
    def early_search(self) -> Search:
        """Does the same for a process that has searched little, and may never need RE2."""
        if len(self.rest) > _LONGEST_FOR_RE:
            return self.search
        return re.compile(self.lead + self.rest, re.IGNORECASE).search


def literal_cue(text: str) -> Cue:
    """Makes the cue of one fixed text, such as a secret of ours."""
    plain = _flatten(_as_json(text))[1:-1][:_KEPT_OF_A_BLOB].lower().decode(errors="ignore")
    return Cue(re.escape(plain), plain)


# Any other escape could spell anything.
_RARE_ESCAPE = Cue(r"\\.", "\\")

ESCAPED = Cue("")
"""Stands for any cue that shows once a text's escapes are undone."""


class Prefilter:
    """Searches for a set of cues.

    At first it searches for each cue whose words occur. One pass of RE2 over all the cues is far
    quicker but slow to compile, so it takes over once a process has searched enough to pay for it.
    """

    def __init__(self, cues: Iterable[Cue]) -> None:
        self._cues = (_RARE_ESCAPE, *cues)
        # RE2 builds a state in time proportional to its patterns, so the tokens count as one.
        self._tokens = [cue for cue in self._cues if cue.lead]
        self._any_token = Cue(lambda: _union(self._tokens).decode())
        self._first_pass = [self._any_token, *(cue for cue in self._cues if not cue.lead)]
        self._bytes_seen = 0
        self._cleared: set[bytes] = set()
        self._hinted = [cue for cue in self._cues if cue.hint]
        self._by_word: dict[str, list[Cue]] = {}
        for cue in self._cues:
            for word in cue.words:
                self._by_word.setdefault(word, []).append(cue)

    def cues_in(self, text: str) -> set[Cue]:
        """Gives the cues that a text shows as it is written, and `ESCAPED` if that applies."""
        found = self._written_cues(text)
        for _ in range(MOST_LAYERS):
            plain = unescaped(text)
            if plain == text:
                return found
            if self._written_cues(text := plain):
                break
        return found | {ESCAPED}

    def _written_cues(self, text: str) -> set[Cue]:
        data = _flatten(_as_json(text))
        if self._should_use_re2(data):
            likely, _ = self._likely(data)
            found = {cue for cue in likely if not cue.gate or cue.search(data, 0)}
            if self._any_token in found:
                found.remove(self._any_token)
                found.update(self._tokens_in(data))
        else:
            found = {cue for cue in self._with_words(data) if cue.early_search(data, 0)}
        return set(self._cues) if _RARE_ESCAPE in found else found

    def candidates(self, document: bytes, layer: int = 0) -> list[Any]:
        """Lists each string and number of a JSON document that shows a cue, escaped or not."""
        flat = _flatten(document)
        if self._should_use_re2(document):
            likely, marks = self._likely(flat)
            if not (likely or marks):
                return []
            values = _values_showing(likely, document, flat)
        else:
            values = self._new_values(document)
            marks = [mark for mark in _ESCAPE_STARTS if mark in flat]
        showing = _parsed(values)
        if escaped := _parsed(_with_escapes(document, flat, marks) - values):
            views = {text: plain for text in escaped if (plain := unescaped(text)) != text}
            if views and layer < MOST_LAYERS:
                shown = set(self.candidates(_as_list(views.values()), layer + 1))
                views = {text: plain for text, plain in views.items() if plain in shown}
            showing += views
        return showing

    def cue_lengths(self, text: str) -> Iterator[int]:
        """Yields the length of each match of a cue, roughly: it searches piece by piece."""
        for start in range(0, len(text), _PIECE):
            piece, position = _flatten(_as_json(text[start : start + _PIECE])), 0
            while match := self._any_cue.search(piece, position):
                position = match.end()
                yield position - match.start()

    def strings_with_cues(self, texts: Iterable[str]) -> set[str]:
        return set(self.candidates(_as_list(texts)))

    def _should_use_re2(self, data: bytes) -> bool:
        if self._bytes_seen + len(data) > _BYTES_BEFORE_RE2:
            self._bytes_seen += len(data)
        return self._bytes_seen > _BYTES_BEFORE_RE2

    def _new_values(self, document: bytes) -> set[bytes]:
        """Reads each part once: results repeat their own and each other's, and no cue spans two."""
        self._bytes_seen += len(document) // _SPLITTING_SPEEDUP
        parts = _replace(document, _WITHOUT_QUOTES).split(b'"')
        strings, between = set(parts[1::2]) - self._cleared, set(parts[::2]) - self._cleared
        unseen = b'"%b"%b""' % (b'","'.join(strings), b'""'.join(between))
        unseen = _replace(unseen, _WITH_QUOTES)
        flat = _flatten(unseen)
        searches = [cue.early_search for cue in self._with_words(flat)]
        values = {value for search in searches for value in _values(unseen, flat, search)}
        showing = {_replace(value, _WITHOUT_QUOTES).strip(b'"') for value in values}
        are_strings = all(value.startswith(b'"') for value in values)
        self._cleared |= (strings | between if are_strings else strings) - showing
        return values

    def _with_words(self, flat: bytes) -> set[Cue]:
        """Gives the cues whose word or hint occurs, so that no other needs to be compiled."""
        lowered = flat.lower()
        self._bytes_seen += len(lowered) + _BYTES_FOR_A_CALL
        # As text, in which Python finds a word several times sooner than in bytes.
        words = filter(lowered.decode(errors="ignore").__contains__, self._by_word)
        likely = {cue for word in words for cue in self._by_word[word]}
        likely.update(cue for cue in self._hinted if re.search(cue.hint, lowered))
        return likely

    def _tokens_in(self, flat: bytes) -> list[Cue]:
        """Tells which tokens a text shows. Only a long one pays for compiling them all again."""
        if len(flat) > _PIECE:
            return [self._tokens[index] for index in self._token_set.Match(flat)]
        return [cue for cue in self._with_words(flat) if cue.lead and cue.early_search(flat, 0)]

    def _likely(self, flat: bytes) -> tuple[list[Cue], list[int]]:
        """Gives the cues that match or whose gate does, and the marks that may start an escape."""
        found = self._first_set.Match(flat)
        if not found:
            return [], []
        cues, marks = self._first_pass, [*_ANY_ESCAPE]
        return (
            [cues[index] for index in found if index < len(cues)],
            [marks[index - len(cues)] for index in found if index >= len(cues)],
        )

    @cached_property
    def _first_set(self) -> Any:
        patterns = (_written(cue.gate) or cue.rest for cue in self._first_pass)
        return _compiled_set([*patterns, *_ANY_ESCAPE.values()], _MEMORY_FOR_ALL_CUES)

    @cached_property
    def _token_set(self) -> Any:
        return _compiled_set([cue.lead + cue.rest for cue in self._tokens], _MEMORY_FOR_ONE_CUE)

    @cached_property
    def _any_cue(self) -> Cue:
        return Cue(_union(self._cues).decode())


def _written(pattern: str | Callable[[], str]) -> bytes:
    return (pattern if isinstance(pattern, str) else pattern()).encode()


def _union(cues: Iterable[Cue]) -> bytes:
    by_lead: dict[bytes, list[bytes]] = {}
    for cue in cues:
        by_lead.setdefault(cue.lead, []).append(cue.rest)
    return b"|".join(
        b"%b(?:%b)" % (lead, b"|".join(sorted(by_lead[lead]))) for lead in sorted(by_lead)
    )


def _compiled_set(patterns: list[bytes], memory: int) -> Any:
    re2, options = _load_re2(memory)
    compiled = re2.Set.SearchSet(options)
    for pattern in patterns:
        compiled.Add(pattern)
    compiled.Compile()
    return compiled


def _load_re2(memory: int) -> tuple[Any, Any]:
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.case_sensitive = False
    options.log_errors = False  # Our own secrets are among the patterns.
    options.max_mem = memory
    return re2, options


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _as_json(text: str) -> bytes:
    return _encode(encode_basestring(text))


def _flatten(data: bytes) -> bytes:
    """Gives JSON as cues see it, with every byte in its place."""
    flat = _replace(data, _ESCAPES)
    if _BACKSLASH in flat:
        flat = re.sub(_CONTROL_ESCAPE, lambda escape: b" " * len(escape[0]), flat)
    if _STAR in flat:
        flat = _without_masks(flat)
    # Random letters would make RE2 build a new state at almost every byte.
    if runs := blobs(flat):
        blanked = bytearray(flat)
        for start, end in runs:
            blanked[start + _KEPT_OF_A_BLOB : end] = b"x" * (end - start - _KEPT_OF_A_BLOB)
        return bytes(blanked)
    return flat


def _without_masks(flat: bytes) -> bytes:
    """Makes `password=***` and `user:***@host` look like words, since they hide nothing more."""
    blanked = bytearray(flat)
    for mask in re.finditer(_WHOLE_MASK, flat):
        start, end = mask.span()
        if flat.startswith(b":***@", start - 1):
            blanked[start : end + 1] = b"qqq/"
        elif flat[end] != _AT and (
            sign := re.compile(_SIGN_OF_MASK).search(flat, start - _LONGEST_SIGN, start)
        ):
            blanked[sign.start() : end] = b"q" * (end - sign.start())
    return bytes(blanked)


def _as_list(texts: Iterable[str]) -> bytes:
    return _encode(f"[{','.join(map(encode_basestring, texts))}]")


def _parsed(values: set[bytes]) -> list[Any]:
    if not values:
        return []
    parsed: list[Any] = json.loads((b"[%b]" % b",".join(values)).decode(errors="surrogatepass"))
    return parsed


def _with_escapes(document: bytes, flat: bytes, marks: list[int]) -> set[bytes]:
    """Gives the strings of a document that may hold an escape, which starts with one of `marks`."""
    strings: set[bytes] = set()
    for mark in marks:
        strings.update(_values(document, flat, re.compile(_ESCAPE_STARTS[mark]).search, 0))
    return {string for string in strings if string.startswith(b'"')}


def _replace(data: bytes, pairs: Iterable[tuple[bytes, bytes]]) -> bytes:
    for old, new in pairs:
        if _BACKSLASH not in data:
            break
        data = data.replace(old, new)
    return data


def _values_showing(cues: list[Cue], document: bytes, flat: bytes) -> set[bytes]:
    """Gives the values that show any of the cues.

    Secrets make RE2 build states, and long cues dear ones. So short cues go first, and the strings
    that they find are blanked.
    """
    values = set()
    for cue in sorted(cues, key=lambda cue: len(cue.rest)):
        if not (places := [*_places(flat, cue.search)]):
            continue
        blanked = bytearray(flat)
        for start, end in places:
            values.add(document[start:end])
            if flat.startswith(b'"', start):
                blanked[start + 1 : end - 1] = b"x" * (end - start - 2)
        flat = bytes(blanked)
    return values


def _values(document: bytes, flat: bytes, search: Search, inside: int = 1) -> Iterator[bytes]:
    return (document[start:end] for start, end in _places(flat, search, inside))


def _places(flat: bytes, search: Search, inside: int = 1) -> Iterator[tuple[int, int]]:
    """Yields the place of each value with a match, whose byte at `inside` lies within it."""
    position = 0
    while match := search(flat, position):
        start, position = _value_at(flat, position, match.start() + inside)
        if flat[start:position].strip(b"eE"):  # `true` and `false` end like a number.
            yield start, position


def _value_at(data: bytes, outside: int, position: int) -> tuple[int, int]:
    """Finds the string or number around a position, given an earlier one that is in neither."""
    if data.count(b'"', outside, position) % 2:
        return data.rindex(b'"', outside, position), data.index(b'"', position) + 1
    start = end = position
    while start > outside and data[start - 1] in _IN_A_NUMBER:
        start -= 1
    while end < len(data) and data[end] in _IN_A_NUMBER:
        end += 1
    return start, end
