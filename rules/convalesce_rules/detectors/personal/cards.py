"""Finds payment card numbers, by issuer, length, grouping, check digit and the word before."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from convalesce_rules.detectors.cues import CARD_WORDS, ISSUED_CARDS
from convalesce_rules.detectors.names import label_of
from convalesce_rules.detectors.spans import Range, lazy, starts_word

_ISSUED = lazy(ISSUED_CARDS)
# Maestro and the national schemes share these. Few ids are written in a card's groups.
_ISSUED_IF_GROUPED = lazy(r"5[678]\d{10}|(?:3[0689]|5[0678]|6\d|8[126])\d{14}(?:\d{3})?")
# A look-ahead, so that a number before the card cannot use up its first group.
_NUMBER = lazy(
    r"""[0-9](?<![0-9][0-9])(?=(\d{11,18}(?!\d)|\.\d{11,15}e\+?1[1-5](?!\d)
      | \d{3}([ ]-[ ]|\s{1,2}|[-.+_/])
        (?:\d{6}\2\d{4,5}|\d{3}\2\d{3}\2\d{3}|\d{4}(?:\2|[ -])\d{4}(?:(?:\2|[ -])\d{1,4})?)(?!\d))
        (\2\d{3}(?!\d))?)""",
    re.VERBOSE | re.ASCII,
)
_NOT_A_DIGIT = lazy(r"\D")
_TOUCHING_WORD = lazy(f"(?:{CARD_WORDS}|%b)$")
# In a digest, "cc" is no label.
_LABEL = lazy(
    rf"(?<![a-z])(?<![0-9a-f]{{4}}(?=cc$))(?:(?P<card>(?:credit|debit|master)?(?:{CARD_WORDS}))"
    r"|ord|orders?|inv|invoices?|tracking|shipments?|sku|serial|imei|barcode|gtin|ean|snowflake)"
    r"(?:[\W_]{0,2}(?:number|num|no|nr|id|is)){0,2}[\W_]{0,4}$"
)
_LONGEST_LABEL = 32
_PART_OF_A_NUMBER = lazy(r"(?:\d\.|^-)$")
_CONTINUED = lazy(r"[a-z]|\.(?!0+(?!\d))\d")
# The start of a US parcel's number or of an IBAN, which are printed in fours too, or of a UUID.
_LONGER_CODE = lazy(
    r"(?<![\w-])(?<!\d )(?:(?:9[1-5]|(?!cc|no|nr)[a-z]{2})\d\d(?: \d{4}){0,4} |[0-9a-f]{8}-)$"
)
_DOUBLED = str.maketrans("0123456789", "0246813579")


def is_card(digits: str) -> bool:
    return bool(_ISSUED().fullmatch(digits)) and _passes_luhn(digits) and not _is_barcode(digits)


_ID_NAME = lazy(r"(?:(?<![A-Za-z])(?i:id|key|sk)|[a-z](?:Id|ID|Key))s?(?:_[xy])?\W*$")
_WHOLE_NUMBER = lazy(r"([0-9]{12,19})(?:\.0)?")
_MANY = 5


def ids_among(name: str, values: Iterable[object]) -> set[object]:
    if label_of(name) == "card":
        return set()
    by_length: dict[int, dict[object, str]] = {}
    for value in values:
        written = f"{value:.1f}" if isinstance(value, float) else value
        if isinstance(written, (str, int)) and (number := _WHOLE_NUMBER().fullmatch(str(written))):
            by_length.setdefault(len(number[1]), {})[value] = number[1]
    ids: set[object] = set()
    for alike in by_length.values():
        distinct = set(alike.values())
        share = sum(map(_passes_luhn, distinct)) / len(distinct)
        if share < 0.5 or (_ID_NAME().search(name) and (len(distinct) < _MANY or share < 0.8)):
            ids.update(alike)
    return ids


def cards(folded: str) -> Iterator[Range]:
    for number in _NUMBER().finditer(folded):
        start = number.start()
        # Three more digits may end a long card, or be its security code.
        for end in sorted({number.end(3), number.end(1)} - {-1}, reverse=True):
            digits = _digits(folded[start:end])
            if _passes_luhn(digits) and _is_card_here(folded, start, end, digits):
                yield start, end
                break


def _is_card_here(folded: str, start: int, end: int, digits: str) -> bool:
    before = max(0, start - _LONGEST_LABEL)
    if not starts_word(folded, start):
        if not _TOUCHING_WORD().search(folded, before, start):
            return False
    elif _PART_OF_A_NUMBER().search(folded[before:start]) or _CONTINUED().match(folded, end):
        return False
    label = _LABEL().search(folded, before, start)
    if label and label["card"]:  # Issuers come and go.
        return True
    if folded[start : start + 5].isdigit() or "e" in folded[start:end]:
        return not label and is_card(digits)
    is_issued = _ISSUED().fullmatch(digits) or _ISSUED_IF_GROUPED().fullmatch(digits)
    return bool(is_issued) and not _LONGER_CODE().search(folded, before, start)


def _passes_luhn(digits: str) -> bool:
    return sum(map(int, digits[::-2] + digits[-2::-2].translate(_DOUBLED))) % 10 == 0


def _is_barcode(digits: str) -> bool:
    """Tells an EAN-13, which is far more common than a Visa card of that length."""
    if len(digits) != 13:
        return False
    return (sum(map(int, digits[::2])) + 3 * sum(map(int, digits[1::2]))) % 10 == 0


def _digits(written: str) -> str:
    if written.isdigit():
        return written
    return f"{float(written):.0f}" if "e" in written else _NOT_A_DIGIT().sub("", written)
