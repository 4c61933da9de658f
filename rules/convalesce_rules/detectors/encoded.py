"""Finds and decodes the parts of a text that are escaped, in base 64 or in prefixed lines."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import groupby
from os.path import commonprefix

from convalesce_rules.detectors.escapes import (
    BACKSLASH,
    DOUBLING,
    ENTITY,
    PERCENT,
    Decoded,
    Escaping,
    base64_runs,
    has_doubled,
    is_percent_encoded,
    respelling_of,
)
from convalesce_rules.text.spans import contains_any, lazy

# One value of a query string, or one word: group 1 of `name=a%20b`.
_PERCENT_RUN = lazy(r"""(?:[^\s&"%+=]*=)?([^\s&"]+)""")
# Words that a form has joined, as in `my+password`. Base 64 has `+` too, but seldom a plain word
# before the first.
_JOINED_WORDS = lazy(r"(?:[^+]*[^A-Za-z0-9+])?(?:[A-Z]?[a-z]+|[A-Z0-9]+)?\+[^=]*$")
# An escape such as `\"` or `\n` that comes before any plain quote.
_BARE_ESCAPE = lazy(r"""(?:[^"'\\]|\\[^"'nu])*\\["'nu]""")
# A quoted field of a row without a header, or a string among SQL's values, perhaps cut short.
_QUOTED_FIELD = {
    quote: lazy(
        rf"{quote}(?<![^\s,;|(=]{quote})([^{quote}]*(?:{quote * 2}[^{quote}]*)*)"
        rf"(?:{quote}(?![^\s,;|)\]}}])|\Z)"
    )
    for quote in DOUBLING
}
_LINES_THAT_START_ALIKE = lazy(r"(?m)^(.).*\n\1")
_NUMBER = lazy("[0-9]+")
# A time or a mark and any further words, with `0` for each number: `0:0:0 INFO `, `app-0 | `.
_LINE_PREFIX = lazy(r".{0,100}(?:0:0|[|>#\]])(?:.{0,100}\S)? ")


def encoded_parts(text: str) -> Iterator[Decoded]:
    """Yields the parts of a text that are written with escapes, such as `%20`, or in base 64."""
    if is_percent_encoded(text):
        for run in _PERCENT_RUN().finditer(text):
            if is_percent_encoded(run[1]) and ("%" in run[1] or _JOINED_WORDS().match(run[1])):
                yield Decoded.at(text, run.span(1), PERCENT)
    # Between quotes, `formats` reads these. A log can print them with no quotes around.
    if "\\" in text and _BARE_ESCAPE().match(text):
        yield Decoded.at(text, (0, len(text)), BACKSLASH)
    if "&" in text and ENTITY.pattern().search(text):
        yield Decoded.at(text, (0, len(text)), ENTITY)
    if respelling := respelling_of(text):
        yield Decoded.at(text, (0, len(text)), respelling)
    if "\n" in text and _LINES_THAT_START_ALIKE().search(text):
        yield from _without_line_prefixes(text)
    for quote in filter(text.__contains__, DOUBLING):
        yield from _quoted_fields(text, quote)
    for place, plain in base64_runs(text):
        yield Decoded.at(text, place, value=plain)


def _without_line_prefixes(text: str) -> Iterator[Decoded]:
    """Reads each run of lines to which a logger has given the time or a name."""
    start = 0
    lines = zip(text.split("\n"), _NUMBER().sub("0", text).split("\n"))
    for _, run in groupby(lines, lambda line: line[1][:2]):
        written, shapes = zip(*run)
        end = start + len("\n".join(written))
        shared = commonprefix(shapes) if shapes[1:] else ""  # noqa: RUF071  These are no paths.
        if prefix := _LINE_PREFIX().match(shared):
            yield Decoded.at(text, (start, end), _first_words(prefix[0].count(" ")))
        start = end + 1


@cache
def _first_words(count: int) -> Escaping:
    return Escaping(lazy(rf"(?m)^(?:[^ \n]* ){{{count}}}"), lambda _: "")


def _quoted_fields(text: str, quote: str) -> list[Decoded]:
    """Reads quoted text as CSV and SQL do, where that differs from JSON and Python.

    They double a quote, take a backslash as it stands, and allow line ends.
    """
    marks = (2 * quote, "\\", "\n")
    fields = _QUOTED_FIELD[quote]().finditer(text) if contains_any(text, marks) else ()
    places = [field.span(1) for field in fields if contains_any(field[1], marks)]
    if not places and has_doubled(text, quote):  # It is the inside of such a field.
        places = [(0, len(text))]
    return [Decoded.at(text, place, DOUBLING[quote]) for place in places]
