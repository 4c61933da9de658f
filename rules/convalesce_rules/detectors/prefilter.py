"""Picks out the strings that show a cue, in a whole serialised document or one at a time.

One text is written as JSON before it is scanned, just as a document is. So a document that shows
no cue has no string in which a detector would be run. Strings with escapes are scanned again
once those are undone.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from json.encoder import encode_basestring
from typing import Any

from convalesce_rules.detectors.escapes import (
    BASE64_TEXT,
    MOST_LAYERS,
    blobs,
    has_escapes,
    unescaped,
)
from convalesce_rules.detectors.harmless import without_masks
from convalesce_rules.detectors.scanners import (
    NOT_ASCII,
    Cue,
    Cues,
    Scanner,
    SetScanner,
    WordScanner,
    any_cue,
)

# To build the states of `SetScanner` takes as long as `WordScanner` takes over this many bytes.
_BYTES_BEFORE_SET = 2_500_000
# A large document is a sign that more are to come, so each of its bytes counts for this many.
_FORESIGHT = 20
_MOST_CLEARED = 10_000
# A search may read to the end before it settles on an early match.
_PIECE = 4000
# A token's marker counts only at the start of a long run of base 64.
_KEPT_OF_A_BLOB = 48

# Escapes give way to as many plain bytes, so that every `"` that is left delimits a string.
_ESCAPES = ((b"\\\\", b" \x01"), (b'\\"', b" '"), (b"\\n", b"  "), (b"\\r", b"  "), (b"\\t", b"  "))
_CONTROL_ESCAPE = rb"\\u00[01][0-9a-f]|\\[bf]"
_BACKSLASH = ord("\\")
_ESCAPE_MARKS = b"%+&\x01"
_JSON = json.JSONDecoder(strict=False)

# Any other escape could spell anything.
_RARE_ESCAPE = Cue(r"\\.", "\\")
_TYPESET = r"\xe2\x80[\x98-\xaf]|\xc2\xa0"
# A colour, a doubled quote before a word, wide digits, another spelling of a quote or a space at a
# sign, an invisible character in a word, and the escapes of syslog and of e-mail.
_RESPELLING = Cue(
    r"      \[[0-9;]*m|\W(?:' '|'')[\w\x80-\xff]|(?:\xef\xbc[\x90-\x99]){4}"
    rf"|[:=] ?(?:{_TYPESET})|(?:{_TYPESET})[:=]|` '|' '' ''"
    r"|[a-z0-9](?:\xe2\x80[\x8b-\x8d]|\xc2\xad)[a-z0-9]"
    r"|#01[125]|=3d|=[c-f][0-9a-f]=[89ab]|=  ",
    *("      [", "' '", "''", "` '", NOT_ASCII, "#01", "=3d", "=  ", "=8", "=9", "=a", "=b"),
)
_IN_BASE64 = Cue(rf"[^\w+/-](?-i:{BASE64_TEXT})")
# Like an escape, these only have a string decoded and scanned again.
_ENCODINGS = frozenset({_RESPELLING, _IN_BASE64})

ESCAPED = Cue("")
"""Stands for any cue that shows once a text's escapes are undone."""


class Prefilter:
    """Scans for a set of cues, and changes to the quicker scanner once that pays."""

    def __init__(self, cues: Iterable[Cue]) -> None:
        self._cues = (_RARE_ESCAPE, *_ENCODINGS, *cues)
        self._word_scanner = WordScanner(self._cues)
        self._set_scanner: SetScanner | None = None
        self._cleared: set[bytes] = set()

    def cues_in(self, text: str) -> Cues:
        """Gives the cues that a text shows as it is written, and `ESCAPED` if there may be more."""
        found, may_be_escaped = self._written_cues(text)
        if found:
            return found | {ESCAPED} if may_be_escaped and has_escapes(text) else found
        for _ in range(MOST_LAYERS):
            if not may_be_escaped or (plain := unescaped(text)) == text:
                return found
            showing, may_be_escaped = self._written_cues(text := plain)
            if showing:
                break
        return found | {ESCAPED}

    def candidates(self, document: bytes, layer: int = 0) -> tuple[dict[str, Cues], list[float]]:
        """Gives the strings of a JSON document that show cues, and the numbers that do.

        `layer` counts the escapes undone so far.
        """
        # A result repeats its own strings and those of the last. Until `SetScanner` has taken over,
        # it is quicker to leave them out than to scan them.
        unseen: set[bytes] = set()
        if (scanner := self._scanner(document)) is self._word_scanner:
            self._word_scanner.bytes_scanned += len(document) // 2
            document, unseen = _without_repeats(document, self._cleared)
        flat = _flatten(document)
        values, escapes = scanner.scan(flat)
        found: dict[bytes, Cues] = {}
        escaped = {string for part in escapes for string in _with_escapes(document, flat, *part)}
        for (start, end), cues in values:
            value = document[start:end]
            if cues <= _ENCODINGS:
                escaped.add(value)
            else:
                found[value] = found[value] | cues if value in found else cues
        if unseen and len(self._cleared) < _MOST_CLEARED:
            self._cleared |= unseen.difference(value[1:-1] for value in (*found, *escaped))
        strings: dict[str, Cues] = {}
        numbers: list[float] = []
        for (written, cues), value in zip(found.items(), _parsed(found)):
            if not isinstance(value, str):
                numbers.append(value)
            elif _RARE_ESCAPE in cues:
                strings[value] = self.cues_in(value)
            else:
                is_escaped = written in escaped and has_escapes(value)
                strings[value] = cues | {ESCAPED} if is_escaped else cues
        if unread := escaped.difference(found):
            showing = self._showing_unescaped(_parsed(unread), layer)
            strings.update(dict.fromkeys(showing, frozenset([ESCAPED])))
        return strings, numbers

    def cue_lengths(self, text: str) -> Iterator[int]:
        """Yields the length of each match of a cue, roughly: it searches piece by piece."""
        for start in range(0, len(text), _PIECE):
            for match in self._any_cue.finditer(_flatten(_as_json(text[start : start + _PIECE]))):
                yield match.end() - match.start()

    def _written_cues(self, text: str) -> tuple[Cues, bool]:
        """Gives the cues that a text shows as it is written, and whether it may have escapes."""
        flat = _flatten(_as_json(text))
        found = self._scanner(flat).cues_in(flat)
        found = frozenset(self._cues) if _RARE_ESCAPE in found else found
        has_mark = len(flat.translate(None, _ESCAPE_MARKS)) < len(flat)
        return found - _ENCODINGS, has_mark or not found.isdisjoint(_ENCODINGS)

    def _showing_unescaped(self, texts: Iterable[str], layer: int) -> Iterable[str]:
        """Gives the texts that show a cue once their escapes are undone, or have too many."""
        plain = {text: decoded for text in texts if (decoded := unescaped(text)) != text}
        if not plain or layer >= MOST_LAYERS:
            return plain
        showing, _ = self.candidates(_as_list(plain.values()), layer + 1)
        return [text for text, decoded in plain.items() if decoded in showing] if showing else ()

    def _scanner(self, data: bytes) -> Scanner:
        if not self._set_scanner:
            if self._word_scanner.bytes_scanned + _FORESIGHT * len(data) <= _BYTES_BEFORE_SET:
                return self._word_scanner
            self._set_scanner, self._cleared = SetScanner(self._cues), set()
        return self._set_scanner

    @cached_property
    def _any_cue(self) -> Any:
        return any_cue(self._cues)


def literal_cue(text: str) -> Cue:
    """Makes the cue of one fixed text, such as a secret of ours."""
    plain = _flatten(_as_json(text))[1:-1][:_KEPT_OF_A_BLOB]
    return Cue("".join(f"\\x{byte:02x}" for byte in plain))


def _without_repeats(document: bytes, cleared: set[bytes]) -> tuple[bytes, set[bytes]]:
    """Lists a document's numbers, and once each string that is not `cleared`, as it is written.

    Also gives those of the strings that have no escaped quote or backslash.
    """
    pieces = document.replace(b"\\\\", b"\0").replace(b'\\"', b"\1").split(b'"')
    unseen = set(pieces[1::2]) - cleared
    listed = b'%b["%b"]' % (b" ".join(set(pieces[::2])), b'","'.join(unseen))
    if _BACKSLASH not in document:
        return listed, unseen
    plain = {string for string in unseen if b"\0" not in string and b"\1" not in string}
    return listed.replace(b"\0", b"\\\\").replace(b"\1", b'\\"'), plain


def _flatten(data: bytes) -> bytes:
    """Gives JSON as cues see it, with every byte in its place."""
    if (first := data.find(_BACKSLASH)) != -1:
        end = data.rfind(_BACKSLASH) + len(r"\u0000")
        data = b"".join((data[:first], _without_backslashes(data[first:end]), data[end:]))
    data = without_masks(data)
    # Random letters would make RE2 build a new state at almost every byte.
    if runs := blobs(data):
        blanked = bytearray(data)
        for start, end in runs:
            blanked[start + _KEPT_OF_A_BLOB : end] = b"x" * (end - start - _KEPT_OF_A_BLOB)
        return bytes(blanked)
    return data


def _without_backslashes(data: bytes) -> bytes:
    for escape, plain in _ESCAPES:
        data = data.replace(escape, plain)
        if _BACKSLASH not in data:
            return data
    return re.sub(_CONTROL_ESCAPE, lambda escape: b" " * len(escape[0]), data)


def _with_escapes(document: bytes, flat: bytes, start: int, end: int) -> Iterator[bytes]:
    """Yields the strings in a part that have a mark with which an escape may start."""
    for mark in _ESCAPE_MARKS:
        after = start
        while (at := flat.find(mark, after, end)) != -1:
            opening, after = flat.rfind(b'"', 0, at), flat.find(b'"', at) + 1
            if opening == -1 or not after:  # The `+` of a number may stand outside any quotes.
                after = at + 1
            else:
                yield document[opening:after]


def _as_json(text: str) -> bytes:
    return encode_basestring(text).encode(errors="surrogatepass")


def _as_list(texts: Iterable[str]) -> bytes:
    return f"[{','.join(map(encode_basestring, texts))}]".encode(errors="surrogatepass")


def _parsed(values: Collection[bytes]) -> list[Any]:
    return (
        _JSON.decode((b"[%b]" % b",".join(values)).decode(errors="surrogatepass")) if values else []
    )
