"""Finds credentials in text that has no grammar of its own: cells, messages, URLs."""

from __future__ import annotations

from collections.abc import Iterator

from convalesce_rules.detectors import cues
from convalesce_rules.detectors.credentials.announcers import announcers
from convalesce_rules.detectors.credentials.encodings import encoded_credentials
from convalesce_rules.detectors.credentials.pairs import announced_values
from convalesce_rules.detectors.credentials.shapes import shaped_credentials
from convalesce_rules.detectors.credentials.sql import fragment_credentials
from convalesce_rules.detectors.credentials.urls import schemeless_credentials, url_credentials
from convalesce_rules.detectors.credentials.values import STAND_IN
from convalesce_rules.detectors.prefilter import Cue, Prefilter
from convalesce_rules.detectors.spans import Range, Syntax, fold

NAME_CUES = frozenset({cues.NAME, cues.NAME_AFTER_LITERAL})

_DEEPEST_ENCODING = 2


def text_credentials(
    text: str,
    syntax: Syntax,
    found: set[Cue],
    prefilter: Prefilter,
    encodings: int = _DEEPEST_ENCODING,
) -> Iterator[Range]:
    folded = fold(text)
    if cues.USERINFO in found:
        yield from url_credentials(folded)
        yield from schemeless_credentials(folded)
    is_connection = syntax is Syntax.CONNECTION
    if is_connection or not found.isdisjoint(NAME_CUES):
        names = list(announcers(text, folded, parameters=is_connection))
        yield from announced_values(text, folded, names, syntax)
    if cues.SQL_PHRASE in found or not found.isdisjoint(NAME_CUES):
        for start, end in fragment_credentials(text):
            if not STAND_IN().match(folded[start:end]):
                yield start, end
    yield from shaped_credentials(text, folded, found, syntax)

    def in_decoded(plain: str) -> Iterator[Range]:
        return text_credentials(plain, syntax, prefilter.cues_in(plain), prefilter, encodings - 1)

    if encodings:
        yield from encoded_credentials(text, folded, found, in_decoded)
