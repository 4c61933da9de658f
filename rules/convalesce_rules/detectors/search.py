"""Searches one text closely: by patterns, and then as the structure that it spells, layer by layer.

This is why an encoded credential is found like a plain one. Each decoded value is judged by the
name rule, or else searched like the text itself, and what is found is traced back to where it is
written.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache

from convalesce_rules.detectors import cues
from convalesce_rules.detectors.credentials import credentials
from convalesce_rules.detectors.credentials.patterns import credentials_by_pattern
from convalesce_rules.detectors.credentials.values import AUTH_SCHEME
from convalesce_rules.detectors.escapes import (
    LONGEST_DECODED,
    PERCENT,
    Decoded,
    blobs,
    escaping_of,
    is_percent_encoded,
)
from convalesce_rules.detectors.personal import personal_data
from convalesce_rules.detectors.prefilter import ESCAPED, Prefilter
from convalesce_rules.detectors.scanners import Cues
from convalesce_rules.detectors.structures import Decoder, may_contain_more
from convalesce_rules.text.names import Context, Secrecy, is_credential, kind_announced_by, secrecy
from convalesce_rules.text.spans import (
    CREDENTIAL,
    MASK,
    OWN_SECRET,
    Span,
    Syntax,
    fold,
    lazy,
    merge,
)

_CREDENTIAL_CUES = frozenset(cues.CREDENTIALS)
_QUOTED_QUERY_CUES = frozenset({*cues.NAMES, cues.STATEMENT, cues.NAME_IN_QUERY})
_DECODING_CUES = frozenset({*cues.NAMES, *cues.PERSONAL_NAMES.values(), cues.BASE64, ESCAPED})
# A null stays, and so do a flag, a wildcard, a variable, and a printed table's type or rule.
_NO_VALUE = lazy(r"(?i)|none|null|nil|~|true|false|%|\$\{\w+\}|str|string|binary|varchar|:?---+:?")


class Search:
    """One search of one text, for credentials, the `personal` kinds and our own secrets."""

    def __init__(
        self,
        text: str,
        prefilter: Prefilter,
        personal: tuple[str, ...],
        own_secrets: tuple[str, ...],
    ) -> None:
        self._text = text
        self._prefilter = prefilter
        self._kinds = personal
        self._own_secrets = own_secrets
        self._decoder = Decoder(text)
        self._known: dict[tuple[str, Syntax], list[Span]] = {}
        self.named: set[str] = set()
        """The values, decoded, that were found because of a name."""

    def run(self, syntax: Syntax, found: Cues, announced: str) -> list[Span]:
        """Gives the spans to mask. Raises `TooMuchToDecode` for a text that is past the limits."""
        spans = self._spans(self._text, syntax, found)
        if not announced:
            return spans
        escaping = PERCENT if is_percent_encoded(self._text) else escaping_of(self._text)
        whole = Decoded.at(self._text, (0, len(self._text)), escaping)
        return merge([*spans, *self._announced(whole, [announced])])

    def _spans(
        self, text: str, syntax: Syntax, found: Cues | None = None, layer: int = 0
    ) -> list[Span]:
        """Searches the text, or a value inside it that `layer` decodings have brought out."""
        if (text, syntax) not in self._known:
            self._known[text, syntax] = []  # A value may decode to the text that contains it.
            found = self._prefilter.cues_in(text) if found is None else found
            if syntax is Syntax.SQL:
                spans = self._in_query(text, found)
            else:
                spans = self._by_patterns(text, syntax, found)
                if _is_worth_decoding(text, syntax, found):
                    spans += self._in_fields(text, syntax, layer)
            self._known[text, syntax] = merge(spans)
        return self._known[text, syntax]

    def _in_query(self, sql: str, found: Cues) -> list[Span]:
        """Searches SQL: for credentials by its grammar, and for anything else as in prose."""
        spans = [one for one in self._spans(sql, Syntax.PROSE, found) if one.kind != CREDENTIAL]
        if ESCAPED in found or not found.isdisjoint(_CREDENTIAL_CUES):
            # Few texts need the SQL lexer, which is slow to load.
            from convalesce_rules.detectors.credentials.sql import query_credentials

            spans += query_credentials(sql, self._credentials_in_part)
            # An issuer's token is one wherever it stands, also outside any literal.
            tokens = credentials_by_pattern(sql, fold(sql), found & cues.TOKENS.keys(), Syntax.SQL)
            spans += (Span(*place) for place in tokens)
        return spans

    def _credentials_in_part(self, text: str, syntax: Syntax) -> list[Span]:
        return [span for span in self._spans(text, syntax) if span.kind == CREDENTIAL]

    def _by_patterns(self, text: str, syntax: Syntax, found: Cues) -> list[Span]:
        spans: list[Span] = []
        if not (syntax.is_prose and found.isdisjoint(_CREDENTIAL_CUES)):
            named, others = credentials(text, syntax, found)
            if named:
                spans += _outside_blobs(text, [Span(*place) for place in named])
                self.named.update(text[span.start : span.end] for span in spans)
            if others:
                spans += _outside_blobs(text, [Span(*place) for place in others])
        if syntax is Syntax.MESSAGE and not found.isdisjoint(_QUOTED_QUERY_CUES):
            # Few texts need the SQL lexer, which is slow to load.
            from convalesce_rules.detectors.credentials.sql import quoted_query_credentials

            spans += quoted_query_credentials(text, self._credentials_in_part)
        if kinds := [kind for kind in self._kinds if cues.PERSONAL[kind] in found]:
            spans += _outside_blobs(text, self._personal(text, kinds))
        return [*spans, *_occurrences(text, self._own_secrets)]

    def _personal(self, text: str, kinds: list[str]) -> list[Span]:
        """Finds personal data, and notes in `named` each match that needed its name."""
        spans = list(personal_data(text, kinds))
        for span in spans:
            match = text[span.start : span.end]
            if span.kind in cues.PERSONAL_NAMES and not any(personal_data(match, [span.kind])):
                self.named.add(match)
        return spans

    def _in_fields(self, text: str, syntax: Syntax, layer: int) -> Iterator[Span]:
        """Judges each decoded value by its names, and searches those that are not credentials."""
        context = Context.COLUMN if syntax is Syntax.CELL else Context.META
        for value, names in self._decoder.fields(text, layer):
            sensitive, kinds = _meanings(names)
            if sensitive and _is_named_credential(sensitive, value, context):
                scheme = AUTH_SCHEME().match(value.lower())
                start = scheme.end() if scheme else 0
                self.named.add(value[start:].rstrip("\n"))
                yield Span(*value.place_of(start, len(value)))
                continue
            if kinds:
                yield from self._announced(value, kinds)
            if not may_contain_more(value):
                continue
            if syntax is Syntax.CONNECTION:
                # Only a connection string's parameter, such as `odbc_connect`, contains another.
                inner = syntax if text.endswith("=", 0, value.start) else Syntax.MESSAGE
                yield from _traced(value, self._spans(str(value), inner, layer=layer + 1))
            elif found := self._prefilter.cues_in(value):
                yield from _traced(value, self._spans(str(value), syntax, found, layer + 1))

    def _announced(self, value: Decoded, kinds: Iterable[str]) -> Iterator[Span]:
        """Finds personal data in a value whose name counts as the word before it."""
        for kind in set(kinds).intersection(self._kinds):
            shift = len(f"{kind}: ")
            spans = self._personal(f"{kind}: {value}", [kind])
            yield from _traced(
                value, [one._replace(start=one.start - shift, end=one.end - shift) for one in spans]
            )


def _is_worth_decoding(text: str, syntax: Syntax, found: Cues) -> bool:
    """Tells whether decoding may show more. YAML folds long lines, which can split a match."""
    may_be_folded = bool(found) and "\n " in text and len(text) <= LONGEST_DECODED
    return may_be_folded or syntax is Syntax.CONNECTION or not found.isdisjoint(_DECODING_CUES)


@lru_cache(maxsize=1024)
def _meanings(names: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Gives those of a value's names that are not ordinary, and the personal data they announce."""
    sensitive = [name for name in names if secrecy(name) is not Secrecy.ORDINARY]
    return sensitive, [kind for kind in map(kind_announced_by, names) if kind]


def _is_named_credential(names: list[str], value: str, context: Context) -> bool:
    if not any(is_credential(name, value, context) for name in names):
        return False
    return value != MASK and not _NO_VALUE().fullmatch(value)


def _traced(value: Decoded, spans: list[Span]) -> Iterator[Span]:
    """Moves spans in a decoded value to where they are written."""
    for span in spans:
        found = value[span.start : span.end]
        if found != span.replacement:
            start, end = value.place_of(span.start, span.end)
            yield span._replace(start=start, end=end, decoded=span.decoded or found)


def _outside_blobs(text: str, spans: list[Span]) -> list[Span]:
    """Drops what starts in the middle of a long run of base 64, for it is there by chance."""
    runs = blobs(text.encode("ascii", "replace")) if spans else []

    def is_outside(span: Span) -> bool:
        earlier = bisect_left(runs, (span.start, 0))
        return not earlier or span.start >= runs[earlier - 1][1]

    return list(filter(is_outside, spans)) if runs else spans


def _occurrences(text: str, secrets: tuple[str, ...]) -> Iterator[Span]:
    for secret in secrets:
        end = 0
        while (start := text.find(secret, end)) != -1:
            end = start + len(secret)
            yield Span(start, end, OWN_SECRET)
