"""Chooses the credential detectors for each syntax."""

from __future__ import annotations

from collections.abc import Iterator

from convalesce_rules.detectors import cues
from convalesce_rules.detectors.credentials.sql import query_credentials, quoted_query_credentials
from convalesce_rules.detectors.credentials.text import text_credentials
from convalesce_rules.detectors.credentials.urls import (
    random_parameters,
    url_credentials,
    url_paths,
)
from convalesce_rules.detectors.prefilter import Cue, Prefilter
from convalesce_rules.detectors.spans import Range, Span, Syntax, fold


def credentials(text: str, syntax: Syntax, found: set[Cue], prefilter: Prefilter) -> list[Span]:
    def find(inner: str, syntax: Syntax) -> list[Span]:
        found = prefilter.cues_in(inner)
        if found.isdisjoint(cues.CREDENTIALS):
            return []
        return [Span(*one) for one in text_credentials(inner, syntax, found, prefilter)]

    if syntax is Syntax.SQL:
        return query_credentials(text, find)
    spans = [Span(*one) for one in _ranges(text, syntax, found, prefilter)]
    if syntax is Syntax.MESSAGE and (cues.STATEMENT in found or cues.NAME in found):
        spans += quoted_query_credentials(text, find)
    return spans


def _ranges(text: str, syntax: Syntax, found: set[Cue], prefilter: Prefilter) -> Iterator[Range]:
    if syntax is Syntax.CONNECTION:
        for start, end in url_credentials(fold(text), whole=True):
            yield start, end
            # A password must not be read as parameters too.
            text = text[:start] + "*" * (end - start) + text[end:]
        if text[:8].lower().startswith(("http://", "https://")):
            syntax = Syntax.LOCATION
    if syntax is Syntax.LOCATION:
        yield from random_parameters(text)
    elif syntax is Syntax.OUTCOME:
        yield from url_paths(text)
    yield from text_credentials(text, syntax, found, prefilter)
