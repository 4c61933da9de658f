"""Credentials in free text: exception messages, connection strings, URLs."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator

from convalesce_rules.credentials.names import STEMS
from convalesce_rules.credentials.pairs import (
    PHRASE_HINTS,
    compared_credentials,
    named_credentials,
    phrased_credentials,
)
from convalesce_rules.credentials.shapes import SHAPE_HINTS, shaped_credentials
from convalesce_rules.credentials.spans import Reading, Span, fold, lazy, mask_spans, mentions
from convalesce_rules.credentials.urls import schemeless_credentials, url_credentials

_ENCODED_SIGNS = ("%3d", "%3a", "%253", "bearer%20")
_ENCODED_RUN = lazy(r"""[^\s&'"]+""")
_ASCII_ESCAPE = lazy(r"%([2-7][0-9a-fA-F])")
_DEEPEST_ENCODING = 2

# Outside a connection string, text with none of these in lower case holds nothing to find.
HINTS = tuple(dict.fromkeys(("@", *STEMS, *PHRASE_HINTS, *SHAPE_HINTS, *_ENCODED_SIGNS)))


def mask_text(text: str, reading: Reading = Reading.MESSAGE) -> str:
    return mask_spans(text, _credentials(text, reading, _DEEPEST_ENCODING))


def mask_url_or_text(text: str, reading: Reading = Reading.MESSAGE) -> str:
    """For text that is one value, so that a URL in it runs to its end."""
    return mask_text(mask_spans(text, url_credentials(fold(text), whole=True)), reading)


def mask_connection(text: str) -> str:
    """Of a connection string's parameters, only those known to be safe keep their values."""
    is_web_address = text[:8].lower().startswith(("http://", "https://"))
    return mask_url_or_text(text, Reading.MESSAGE if is_web_address else Reading.CONNECTION)


def _credentials(text: str, reading: Reading, encodings: int) -> Iterator[Span]:
    folded = fold(text)
    if "@" in folded and (":" in folded or "/" in folded):
        yield from url_credentials(folded)
        yield from schemeless_credentials(folded)
    if reading is Reading.CONNECTION or (mentions(folded, STEMS) and mentions(folded, "=:'\"")):
        yield from named_credentials(folded, reading)
        if mentions(folded, "'\""):
            yield from compared_credentials(folded)
    if mentions(folded, PHRASE_HINTS):
        yield from phrased_credentials(folded, reading)
    if mentions(folded, SHAPE_HINTS):
        yield from shaped_credentials(text, folded, reading)
    if encodings and "%" in folded and mentions(folded, _ENCODED_SIGNS):
        for run in _ENCODED_RUN().finditer(folded):
            if "%" in run[0] and mentions(run[0], _ENCODED_SIGNS):
                encoded = text[run.start() : run.end()]
                for start, end in _percent_encoded(encoded, reading, encodings - 1):
                    yield run.start() + start, run.start() + end


def _percent_encoded(encoded: str, reading: Reading, encodings: int) -> Iterator[Span]:
    """Find credentials in the decoded text, and give their places in the encoded one."""
    escapes = [
        escape.start() - 2 * earlier
        for earlier, escape in enumerate(_ASCII_ESCAPE().finditer(encoded))
    ]
    decoded = _ASCII_ESCAPE().sub(lambda escape: chr(int(escape[1], 16)), encoded)
    for start, end in _credentials(decoded, reading, encodings):
        yield start + 2 * bisect_left(escapes, start), end + 2 * bisect_left(escapes, end)
