"""Finds payment card numbers: by issuer, length, grouping and check digit, and by context."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from convalesce_rules.detectors.cues import CARD_WORDS, ISSUED_CARDS
from convalesce_rules.text.names import kind_announced_by
from convalesce_rules.text.spans import Range, lazy, starts_word

_ISSUED = lazy(ISSUED_CARDS)
# Maestro and the national schemes share these. Few ids are written in a card's groups.
_ISSUED_IF_GROUPED = lazy(r"5[678]\d{10}|(?:3[0689]|5[0678]|6\d|8[126])\d{14}(?:\d{3})?")
# From 12 to 19 digits: solid, in thousands, as a float such as `4.1e+15`, or in groups such as
# 4-4-4-4 and 4-6-5. It is a look-ahead, so that a number before the card cannot use up its first
# group.
_NUMBER = lazy(
    r"""[0-9](?<![0-9][0-9])(?=(\d{11,18}(?!\d)|\.\d{11,15}e\+?1[1-5](?!\d)
      | \d{0,2}(?:,\d{3}){4,5}(?!,?\d)
      | \d{3}([ ]-[ ]|\s{1,2}|[-.+_/])
        (?:\d{6}\2\d{4,5}|\d{3}\2\d{3}\2\d{3}|\d{4}(?:\2|[ -])\d{4}(?:(?:\2|[ -])\d{1,4})?)(?!\d))
        (\2\d{3}(?!\d))?)""",
    re.VERBOSE | re.ASCII,
)
_NOT_A_DIGIT = lazy(r"\D")
_DOUBLED = str.maketrans("0123456789", "0246813579")

# What stands before a number.
_NEARBY = 32
_LONGEST_LINK = 256
_TOUCHING_WORD = lazy(f"(?:{CARD_WORDS}|%b)$")
# A word that says what the number is: `card no: ` for a card, or `order #` for an id. In a digest,
# "cc" is no caption.
_CAPTION = lazy(
    rf"(?<![a-z])(?<![0-9a-f]{{4}}(?=cc$))(?:(?P<card>(?:credit|debit|master)?(?:{CARD_WORDS})s?)"
    r"|ord|orders?|inv|invoices?|tracking|shipments?|sku|serial|imei|barcode|gtin|ean|snowflake"
    r"""|ids?|(?!paid|valid)[a-z]+id(?=['"]?\s?[=:]))"""
    r"(?:[\W_]{0,2}(?:number|num|no|nr|id|is)){0,2}[\W_]{0,4}$"
)
# A currency, a sign, or the start or an earlier item of a list.
_BEFORE_AN_AMOUNT = lazy(r"(?:[,\[]|[$€£¥-] ?)$")
_AFTER_DECIMAL_POINT = lazy(r"\d\.$")
# A fraction with no zero before its point, a negative number, or the start of an identifier.
_JOINED_BEFORE = lazy(r"(?:(?<![\w.])\.|(?<![ \d])-|_|(?:\\[nrt]|%[0-9a-f]{2})[.-])$")
# A link's path, as in `example.com/items/`, unless its last step is about paying.
_IN_A_PATH = lazy(r"(?:://|www\.|(?<!\S)/[a-z])\S*(?<!pay)(?<!payment)[/-]$")
# The start of a US parcel's number or of an IBAN, which are printed in fours too, or of a UUID.
_LONGER_CODE = lazy(
    r"(?<![\w-])(?<!\d )(?:(?:9[1-5]|(?!cc|no|nr)[a-z]{2})\d\d(?: \d{4}){0,4} |[0-9a-f]{8}-)$"
)
# What stands after it. An expiry date may be joined to a card, or a long integer's `L`.
_CONTINUED = lazy(r"(?![ln]\b)[a-z]|\.(?!0+(?!\d))\d")
_JOINED_AFTER = lazy(r"[_-](?!(?:0[1-9]|1[0-2])[/_-]?(?:20)?\d\d(?!\d))\w")

# One number in ten passes the check digit by chance. So numbers of one length, in one column or one
# text, are judged together: if most fail, all are ids.
_WHOLE_NUMBER = lazy(r"([0-9]{12,19})(?:\.0)?")
_ID_NAME = lazy(r"(?:(?<![A-Za-z])(?i:id|key|sk)|[a-z](?:Id|ID|Key))s?(?:_[xy])?\W*$")
_MANY = 5
_SAMPLED = 2000
_SAMPLE = 2_000
_NEARLY_ALL = 0.8


def is_card(digits: str) -> bool:
    """Judges solid digits alone, with no context."""
    return bool(_ISSUED().fullmatch(digits)) and _passes_luhn(digits) and not _is_barcode(digits)


def cards(folded: str) -> Iterator[Range]:
    numbers = list(_NUMBER().finditer(folded))
    ids = _lengths_of_ids(folded[number.start() : number.end(1)] for number in numbers)
    for number in numbers:
        start = number.start()
        # Three more digits may end a long card, or be its security code.
        for end in sorted({number.end(3), number.end(1)} - {-1}, reverse=True):
            digits = _digits(folded[start:end])
            if _passes_luhn(digits) and _is_card_here(folded, (start, end), digits, ids):
                yield start, end
                break


def ids_in_column(name: str, values: Iterable[object]) -> set[object]:
    """Gives the whole numbers among a column's values that are no cards, whatever their digits."""
    if kind_announced_by(name) == "card":
        return set()
    by_length: dict[int, dict[object, str]] = defaultdict(dict)
    whole_number = _WHOLE_NUMBER().fullmatch
    for value in values:
        if number := whole_number(f"{value:.1f}" if type(value) is float else str(value)):
            by_length[len(number[1])][value] = number[1]
    ids: set[object] = set()
    for alike in by_length.values():
        distinct = [*dict.fromkeys(alike.values())]
        passing = _share_that_passes(distinct[:: len(distinct) // _SAMPLE + 1])
        are_surely_cards = len(distinct) >= _MANY and passing >= _NEARLY_ALL
        if passing < 0.5 or (_ID_NAME().search(name) and not are_surely_cards):
            ids.update(alike)
    return ids


def _lengths_of_ids(numbers: Iterable[str]) -> set[int]:
    """Gives the lengths at which a text lists many solid numbers, of which most are no cards."""
    by_length: dict[int, set[str]] = defaultdict(set)
    for number in filter(str.isdigit, numbers):
        by_length[len(number)].add(number)
    many = (alike for alike in by_length.items() if len(alike[1]) >= _MANY)
    return {length for length, alike in many if _share_that_passes(alike) < 0.5}


def _share_that_passes(numbers: Collection[str]) -> float:
    sample = sorted(numbers)[:: len(numbers) // _SAMPLED + 1]
    return sum(map(_passes_luhn, sample)) / len(sample)


def _is_card_here(folded: str, place: Range, digits: str, lengths_of_ids: set[int]) -> bool:
    """Judges digits with a valid check digit by what stands around them."""
    start, end = place
    before = max(0, start - _NEARBY)
    if not starts_word(folded, start):
        if not _TOUCHING_WORD().search(folded, before, start):
            return False
    elif _AFTER_DECIMAL_POINT().search(folded, before, start) or _CONTINUED().match(folded, end):
        return False
    caption = _CAPTION().search(folded, before, start)
    if caption and caption["card"]:  # Issuers come and go.
        return True
    if "," in folded[start:end]:  # A spreadsheet has taken it for an amount.
        is_amount = digits.endswith("000") or _BEFORE_AN_AMOUNT().search(folded, before, start)
        return len(digits) > 14 and not (is_amount or caption) and is_card(digits)
    if folded[start : start + 5].isdigit() or "e" in folded[start:end]:
        is_id = caption or len(digits) in lengths_of_ids or _is_part_of_more(folded, start, end)
        return not is_id and is_card(digits)
    is_issued = _ISSUED().fullmatch(digits) or _ISSUED_IF_GROUPED().fullmatch(digits)
    return bool(is_issued) and not _LONGER_CODE().search(folded, before, start)


def _is_part_of_more(folded: str, start: int, end: int) -> bool:
    """Tells solid digits that belong to a longer identifier, another number or a link's path."""
    return bool(
        _JOINED_BEFORE().search(folded, max(0, start - 4), start)
        or _JOINED_AFTER().match(folded, end)
        or _IN_A_PATH().search(folded, max(0, start - _LONGEST_LINK), start)
    )


def _passes_luhn(digits: str) -> bool:
    codes = (digits[::-2] + digits[-2::-2].translate(_DOUBLED)).encode()
    return (sum(codes) - ord("0") * len(codes)) % 10 == 0


def _is_barcode(digits: str) -> bool:
    """Tells an EAN-13, which is far more common than a Visa card of that length."""
    if len(digits) != 13:
        return False
    return (sum(map(int, digits[::2])) + 3 * sum(map(int, digits[1::2]))) % 10 == 0


def _digits(written: str) -> str:
    if written.isdigit():
        return written
    return f"{float(written):.0f}" if "e" in written else _NOT_A_DIGIT().sub("", written)
