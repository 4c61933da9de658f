"""Finds personal data. Imported only once a text shows a cue for some."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from convalesce_rules.detectors.personal.addresses import emails, ip_addresses, versions_in_column
from convalesce_rules.detectors.personal.cards import cards, ids_in_column
from convalesce_rules.detectors.personal.identifiers import ibans, social_security_numbers
from convalesce_rules.detectors.personal.phones import phones
from convalesce_rules.text.spans import Span, fold

_DETECTORS = {
    "card": cards,
    "iban": ibans,
    "ssn": social_security_numbers,
    "email": emails,
    "phone": phones,
    "ip": ip_addresses,
}
# Numbers that were copied from a document bring its spaces and dashes.
_TYPESET = {
    **dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " "),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
}


def lookalikes(name: str, values: Iterable[object]) -> set[object]:
    """Gives a column's ids and versions, which alone might pass for cards and IP addresses."""
    values = list(values)
    return ids_in_column(name, values) | versions_in_column(name, values)


def personal_data(text: str, kinds: Iterable[str]) -> Iterator[Span]:
    """Yields each match of the given kinds of personal data."""
    folded = fold(text)
    if not folded.isascii():
        for typeset, plain in _TYPESET.items():
            folded = folded.replace(typeset, plain)
    for kind in kinds:
        for start, end in _DETECTORS[kind](folded):
            yield Span(start, end, kind, f"<{kind}>")
