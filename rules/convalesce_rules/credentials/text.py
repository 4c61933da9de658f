"""Credentials in free text: exception messages, connection strings, URLs."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator

from convalesce_rules.credentials.names import STEMS
from convalesce_rules.credentials.pairs import named_credentials
from convalesce_rules.credentials.shapes import shaped_credentials
from convalesce_rules.credentials.spans import Span, fold, lazy, mask_spans, mentions
from convalesce_rules.credentials.urls import schemeless_credentials, url_credentials

_NAME_HINTS = (*STEMS, "identified")
_ENCODED_SIGNS = ("%3d", "%3a", "%253", "bearer%20")
_ENCODED_RUN = lazy(r"""[^\s&'"]+""")
_ASCII_ESCAPE = lazy(r"%([2-7][0-9a-fA-F])")
_DEEPEST_ENCODING = 2


def mask_text(text: str, *, sure: bool = False) -> str:
    """With `sure`, only what cannot be anything but a credential: for text that people wrote."""
    return mask_spans(text, _credentials(text, sure, _DEEPEST_ENCODING))


def mask_connection(text: str) -> str:
    """For text known to be one connection string."""
    return mask_text(mask_spans(text, url_credentials(fold(text), whole=True)))


def _credentials(text: str, sure: bool, encodings: int) -> Iterator[Span]:
    folded = fold(text)
    if "@" in folded:
        yield from url_credentials(folded)
        yield from schemeless_credentials(folded)
    if mentions(folded, _NAME_HINTS):
        yield from named_credentials(folded, sure=sure)
    yield from shaped_credentials(text, folded, sure=sure)
    if encodings and "%" in folded and mentions(folded, _ENCODED_SIGNS):
        for run in _ENCODED_RUN().finditer(folded):
            if "%" in run[0] and mentions(run[0], _ENCODED_SIGNS):
                encoded = text[run.start() : run.end()]
                for start, end in _percent_encoded(encoded, sure, encodings - 1):
                    yield run.start() + start, run.start() + end


def _percent_encoded(encoded: str, sure: bool, encodings: int) -> Iterator[Span]:
    """Find credentials in the decoded text, and give their places in the encoded one."""
    escapes = [
        escape.start() - 2 * earlier
        for earlier, escape in enumerate(_ASCII_ESCAPE().finditer(encoded))
    ]
    decoded = _ASCII_ESCAPE().sub(lambda escape: chr(int(escape[1], 16)), encoded)
    for start, end in _credentials(decoded, sure, encodings):
        yield start + 2 * bisect_left(escapes, start), end + 2 * bisect_left(escapes, end)
