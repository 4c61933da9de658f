"""Undoes the escapes that hide text from a pattern, and keeps track of where decoded text stood."""

from __future__ import annotations

import base64
import re
from binascii import a2b_qp
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from operator import itemgetter
from urllib.parse import unquote_plus

from convalesce_rules.detectors.scanners import quick_test
from convalesce_rules.text.spans import Range, Span, lazy, substitute

MOST_LAYERS = 10
"""How many encodings, one inside another, are undone."""
LONGEST_DECODED = 120_000
"""The most characters that a text may have if it is to be decoded."""

# How JSON and PEM begin in base 64, the form in which key files travel in variables.
BASE64_STARTS = "eyJ|ewo[gJ]|ew0K|LS0tLS1"
# Three bytes take four digits. What kind each byte is leaves only some digits for its place.
_THIRD_IS_ASCII = "ABEFIJMNQRUVYZcdghklopstwx014589"
_THIRD_LEADS = "DHLPTXbfjnrvz37/_"
_THIRD_CONTINUES = "CGKOSWaeimquy26+-"
_ASCII_IN_BASE64 = rf"[CDI-Za-f][AC-HQS-Xgi-nwyz0-3][{_THIRD_IS_ASCII}][\w+/-]"
# In UTF-8, a byte that leads a character comes before one that continues it.
_UTF8_IN_BASE64 = (
    rf"(?:[CDI-Za-v][AC-HQS-Xgi-nwyz0-3][{_THIRD_IS_ASCII}{_THIRD_LEADS}]"
    rf"|[CDI-Za-v][MNOcdestu89+-][{_THIRD_CONTINUES}]|[g-z0-8][I-LYZabo-r4-7][\w+/-])[\w+/-]"
)
BASE64_TEXT = f"(?:{_ASCII_IN_BASE64}){{3}}|(?:{_UTF8_IN_BASE64}){{5}}"
"""How any text begins in base 64."""
# A long run of base 64 has a `+` every 64 characters, and words that a form has joined far more.
_SHORTEST_BLOB = 256
_LONGEST_LEAD = 64
_IN_BASE64 = bytes(bytes([byte]).isalnum() or byte in b"+/" for byte in range(256))
_STRIDE = 8
_LONGEST_WORDS_ON_AVERAGE = 24
# YAML and shells continue a line after a backslash.
_SHORT_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\n": ""}
_INVISIBLE = "\xad\u200b\u200c\u200d"
_RESPELLINGS = {
    **dict.fromkeys("\u201c\u201d\u201e", '"'),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\xa0\u202f", " "),
    **dict.fromkeys(_INVISIBLE, ""),
    **{f"#{ord(mark):03o}": mark for mark in "\t\n\r"},  # As syslog writes them: `#012`.
    **{chr(ord(mark) + 0xFEE0): mark for mark in "0123456789-"},  # As a Japanese keyboard types.
}
# How a shell and PowerShell write a quote inside a string, with the quote.
_INNER_QUOTES = {"'\"'\"'": "'", "'\\''": "'", '`"': '"'}


class TooMuchToDecode(Exception):
    """The text is too long, or has too many layers of encoding. The caller withholds it."""


class Escaping:
    """One way to write characters indirectly: the pattern of an escape, and how to read one."""

    def __init__(self, pattern: Callable[[], re.Pattern[str]], read: Callable[[str], str]) -> None:
        self.pattern = pattern
        self.read = lru_cache(1024)(read)

    def decode(self, text: str) -> str:
        return self.pattern().sub(lambda escape: self.read(escape[0]), text)


def _read_backslash(escape: str) -> str:
    if escape[1] == "u":
        # Half of a surrogate pair is replaced, since no encoder would take it.
        return bytes.fromhex(escape.replace("\\u", "")).decode("utf-16-be", "replace")
    if escape[1] == "x":
        return chr(int(escape[2:], 16))
    return _SHORT_ESCAPES.get(escape[1], escape[1])


def _read_entity(escape: str) -> str:
    import html  # Its table of entities is slow to load.

    return html.unescape(escape)


# `%20`, the several escapes of one UTF-8 character, or `+` for a space.
PERCENT = Escaping(
    lazy(r"(?i)%[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3}|%[0-9a-f]{2}|\+"), unquote_plus
)
# A surrogate pair, `\u00e9`, `\xe9`, `\n` and its like, or a backslash that continues a line.
BACKSLASH = Escaping(
    lazy(
        r"""\\(?: u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4} | u[0-9a-fA-F]{4} | x[0-9a-fA-F]{2}
                | [nrt'"/\\] | \n[ ]*(?:\\(?=[ ]))? )""",
        re.VERBOSE,
    ),
    _read_backslash,
)
ENTITY = Escaping(
    lazy(r"(?i)&(?:quot|apos|lt|gt|amp|nbsp|#\d{1,6}|#x[0-9a-f]{1,5});"), _read_entity
)
# CSV and SQL double a quote inside a string.
DOUBLING = {quote: Escaping(lazy(2 * quote), itemgetter(0)) for quote in "\"'"}
# A quote inside a shell's string. Any other quote of its kind only encloses that string.
SHELL_QUOTING = {
    inner: Escaping(lazy(f"{re.escape(inner)}|{quote}"), lambda mark: _INNER_QUOTES.get(mark, " "))
    for inner, quote in _INNER_QUOTES.items()
}
# Quotes, spaces and digits as word processors write them, and a terminal's colours.
RESPELT = Escaping(
    lazy("|".join([*_RESPELLINGS, r"\x1b\[[0-9;]*m"])), lambda mark: _RESPELLINGS.get(mark, "")
)
# E-mail's: a line that goes on, or the bytes of one character, as in `=3D` and `=C3=BC`.
QUOTED_PRINTABLE = Escaping(
    lazy(r"=\r?\n|=[C-F][0-9A-F](?:=[89AB][0-9A-F]){1,3}|=[0-7][0-9A-F]"),
    lambda escape: a2b_qp(escape).decode(errors="replace"),
)

_BASE64_START = f"(?:{BASE64_STARTS})[\\w+/-]{{8}}|{BASE64_TEXT}"
_MAY_HAVE_BASE64 = quick_test(rf"(?:^|[^\w+/-])(?-i:{_BASE64_START})")
# E-mail and PEM break a run into lines.
_NEXT_LINE_OF_BASE64 = r"(?:\n(?<=[\w+/]{64}\n)|\r\n(?<=[\w+/]{64}\r\n))[\w+/]+"
_BASE64_RUN = lazy(
    rf"(?<![\w+/-])(?:{_BASE64_START})[\w+/-]*(?:{_NEXT_LINE_OF_BASE64})*=*", re.ASCII
)
# A doubled quote that opens a word. An empty string and the apostrophe of `O''Neil` open none.
_OPENS_A_WORD = {quote: lazy(rf"{quote * 2}(?<!\w..)\w") for quote in DOUBLING}
_INNER_QUOTE_OF_A_WORD = lazy(rf"({'|'.join(map(re.escape, _INNER_QUOTES))})\w")
# Prose is full of typeset quotes and spaces. They hide something only beside a `:` or `=`.
_SURELY_RESPELT = lazy(
    r"[:=](?: ?[\u2018\u201c\u201e\xa0]|(?<=[\u2019\u201c\u201d\xa0\u202f].))"
    rf"|[\uff10-\uff19]{{4}}|[{_INVISIBLE}](?<=[A-Za-z0-9].)[A-Za-z0-9]"
)
_SYSLOG_ESCAPE = lazy("#01[125]")
_SURELY_QUOTED_PRINTABLE = lazy(r"=(?:3D|[C-F][0-9A-F]=[89AB]|(?<=[^\n]{70}=)\r?\n)")
_VISIBLE = lazy(r"'+|\S")  # YAML doubles an apostrophe.
_PERCENT_ESCAPE = lazy("%[0-9a-fA-F]{2}")
# A `+` between two words, but not a time's offset such as `+01:00`.
_PLUS_AS_SPACE = lazy(r"\+(?<=\w\+)(?!\d\d:)\w")


class Decoded(str):
    """A value as it reads once decoded. It knows its place in the text that it came from."""

    start: int
    was_escaped = False
    _written = ""
    _escaping: Escaping | None = None

    @classmethod
    def at(
        cls, text: str, place: Range, escaping: Escaping | None = None, value: str | None = None
    ) -> Decoded:
        """Decodes the text at a place, or takes the `value` that a library has made of it."""
        written = text[place[0] : place[1]]
        if value is None:
            value = escaping.decode(written) if escaping else written
        decoded = cls(value)
        decoded.start = place[0]
        if value != written:
            decoded.was_escaped, decoded._written, decoded._escaping = True, written, escaping
        return decoded

    def place_of(self, start: int, end: int) -> Range:
        """Gives where a part of this value is written. If that is not known, the whole of it."""
        if not self.was_escaped:
            return self.start + start, self.start + end
        if self._escaping:
            ends, shifts = self._shifts
            return start + shifts[bisect_right(ends, start)], end + shifts[bisect_right(ends, end)]
        own, written = self._visible
        first, last = bisect_left(own, start), bisect_left(own, end) - 1
        if len(own) != len(written) or first > last:
            return self.start, self.start + len(self._written)
        return self.start + written[first], self.start + written[last] + 1

    @cached_property
    def _visible(self) -> tuple[list[int], list[int]]:
        """Lists where all but white space stands, in the value and as written. YAML folds lines."""
        own, written = (_VISIBLE().finditer(text) for text in (self, self._written))
        return [mark.start() for mark in own], [mark.start() for mark in written]

    @cached_property
    def _shifts(self) -> tuple[list[int], list[int]]:
        """Lists where each escape ends in the value, and how far the text is ahead before it."""
        assert self._escaping is not None
        ends, shifts = [], [self.start]
        for escape in self._escaping.pattern().finditer(self._written):
            shifts.append(shifts[-1] + len(escape[0]) - len(self._escaping.read(escape[0])))
            ends.append(self.start + escape.end() - shifts[-1])
        return ends, shifts


def is_percent_encoded(text: str) -> bool:
    """Tells whether a text has `%20` and the like, or `+` where a form would write a space."""
    if "%" in text and _PERCENT_ESCAPE().search(text):
        return True
    if "+" not in text.removesuffix("+00:00"):  # Every result has times in UTC.
        return False
    return bool(_PLUS_AS_SPACE().search(text)) and not _is_one_blob(text)


def blobs(data: bytes) -> list[Range]:
    """Lists the long runs of base 64, in which short words and numbers occur by chance."""
    found: list[Range] = []
    if len(data) < _SHORTEST_BLOB:
        return found
    # A look at every eighth byte clears most text.
    for first, last in _runs(data[::_STRIDE], _SHORTEST_BLOB // _STRIDE):
        offset = max(0, (first - 1) * _STRIDE)
        for start, end in _runs(data[offset : last * _STRIDE], _SHORTEST_BLOB):
            sample = data[offset + start : offset + min(end, start + 4 * _SHORTEST_BLOB)]
            has_few_words = sample.count(b"+") * _LONGEST_WORDS_ON_AVERAGE < len(sample)
            if has_few_words and sample != sample.lower() and sample != sample.upper():
                found.append((offset + start, offset + end))
    return found


def _runs(data: bytes, shortest: int) -> list[Range]:
    """Lists the runs of base 64's characters that have at least some length."""
    runs, end = [], 0
    marked = data.translate(_IN_BASE64) + b"\0"
    while (start := marked.find(b"\1" * shortest, end)) != -1:
        end = marked.index(0, start)
        runs.append((start, end))
    return runs


def _is_one_blob(text: str) -> bool:
    """Tells whether a text is base 64, after a short lead such as `data:image/png;base64,`."""
    outside = len(text) - sum(end - start for start, end in blobs(text.encode("ascii", "replace")))
    return outside < min(len(text), _LONGEST_LEAD)


def has_escapes(text: str) -> bool:
    """Tells whether decoding could show a name that the text does not spell out."""
    return bool(escaping_of(text) or _MAY_HAVE_BASE64(text))


def base64_runs(text: str) -> Iterator[tuple[Range, str]]:
    """Yields the place of each run of base 64 that spells a text, and that text."""
    for run in _BASE64_RUN().finditer(text) if _MAY_HAVE_BASE64(text) else ():
        digits = "".join(run[0].split()).rstrip("=")
        # A value that was cut short may end in a digit that stands for nothing.
        plain = base64.urlsafe_b64decode(digits + ("A==" if len(digits) % 4 == 1 else "=="))
        decoded = plain.decode(errors="replace")
        # Random bytes are no UTF-8, and would sooner or later spell a credential.
        if "\ufffd" not in decoded[:-2] or re.match(BASE64_STARTS, digits):
            yield run.span(), decoded


def has_doubled(text: str, quote: str) -> bool:
    """Tells whether a text has a word in doubled quotes."""
    return 2 * quote in text and bool(_OPENS_A_WORD[quote]().search(text))


def respelling_of(text: str) -> Escaping | None:
    """Gives the escaping of a shell, e-mail, a log or a word processor, if a text has one."""
    if ("'" in text or "`" in text) and (inner := _INNER_QUOTE_OF_A_WORD().search(text)):
        return SHELL_QUOTING[inner[1]]
    if "=" in text and _SURELY_QUOTED_PRINTABLE().search(text):
        return QUOTED_PRINTABLE
    if "\x1b" in text or ("#" in text and _SYSLOG_ESCAPE().search(text)):
        return RESPELT
    return RESPELT if not text.isascii() and _SURELY_RESPELT().search(text) else None


def escaping_of(text: str) -> Escaping | None:
    """Gives the first kind of escape that a text has."""
    if "\\" in text and BACKSLASH.pattern().search(text):
        return BACKSLASH
    if "&" in text and ENTITY.pattern().search(text):
        return ENTITY
    if is_percent_encoded(text):
        return PERCENT
    for quote, escaping in DOUBLING.items():
        if has_doubled(text, quote):
            return escaping
    return respelling_of(text)


def unescaped(text: str) -> str:
    """Undoes one layer of the first kind of escape that a text has. It loses track of places."""
    escaping = escaping_of(text)
    # A `+` alone may be a digit of base 64.
    is_plain = not escaping or (escaping is PERCENT and "%" not in text)
    if is_plain and (runs := [*base64_runs(text)]):
        return substitute(text, (Span(*place, replacement=f" {plain} ") for place, plain in runs))
    if escaping is PERCENT:
        return unquote_plus(text)
    return escaping.decode(text) if escaping else text
