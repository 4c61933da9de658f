"""Finds international bank account numbers (IBANs) and US social security numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from convalesce_rules.detectors.cues import SSN_WORDS
from convalesce_rules.text.spans import Range, lazy, starts_word

_COUNTRIES_BY_LENGTH = {
    15: "no",
    16: "be",
    18: "ax dk fi fk fo gl nl sd",
    19: "mk si",
    20: "at ba ee kz lt lu mn xk",
    21: "ch hr li lv",
    22: "bg bh cr de gb ge gg ie im je me rs va",
    23: "ae gi il iq om so tl",
    24: "ad cz es md pk ro sa se sk tn vg",
    25: "ao cv gw ly mz pt st",
    26: "dz ir is tr",
    27: "bi bl cf cg cm dj fr ga gf gp gq gr it km mc mf mg mq mr nc pf pm re sm td tf wf yt",
    28: "al az bf bj by ci cy do gt hn hu lb ma ml ne ni pl sn sv tg",
    29: "br eg ps qa ua",
    30: "jo kw mu ye",
    31: "mt sc",
    32: "lc",
    33: "ru",
}
_LENGTHS = {
    country: length
    for length, countries in _COUNTRIES_BY_LENGTH.items()
    for country in countries.split()
}
# The two digits after an IBAN's country, as in `de89`, if enough of an account follows.
_CHECK_DIGITS = lazy(
    r"[0-9](?:(?<=[a-z]{2}.)|(?<=\b[a-z]{2} .))[0-9](?=(?:[ .-]{0,2}[a-z0-9]){11})"
)
_SEPARATORS = str.maketrans("", "", " .-")

# Three, two and four digits with the same separator: `123-45-6789`.
_SSN = lazy(r"([0-9](?<![0-9].)[0-9]{2})(-| - |[ .])([0-9]{2})\2([0-9]{4})(?![a-z0-9])")
_SSN_WORD = lazy(rf"(?:{SSN_WORDS})(?<![a-z]ssn(?=[a-z]))[^0-9]{{0,32}}")
# Right after its caption, it may be wrongly grouped or, as a number, have lost its leading zeros.
_NAMED_SSN = lazy(
    r"([0-9]{3}[ .-]{0,3}[0-9]{2}[ .-]{0,3}[0-9]{4}"
    r"|(?<=ssn: )(?:[0-9](?:[/-]?[0-9]){8}|[0-9]{7,8}))(?!\w)\W{0,4}"
)


@cache
def _account(length: int) -> re.Pattern[str]:
    return re.compile(f"(?:[ .-]{{0,2}}[a-z0-9]){{{length - 4}}}(?![a-z0-9])")


def ibans(folded: str) -> Iterator[Range]:
    for check in _CHECK_DIGITS().finditer(folded):
        start = check.start() - (3 if folded[check.start() - 1] == " " else 2)
        country = folded[start : start + 2]
        if country not in _LENGTHS:
            continue
        if starts_word(folded, start) or folded.endswith("iban", 0, start):
            account = _account(_LENGTHS[country]).match(folded, check.end())
            if account and _remainder(account[0].translate(_SEPARATORS) + country + check[0]) == 1:
                yield start, account.end()


def _remainder(rearranged: str) -> int:
    return int("".join(str(int(mark, 36)) for mark in rearranged)) % 97


def social_security_numbers(folded: str) -> Iterator[Range]:
    """Yields SSNs. Nine solid digits could be anything, so they need a word such as "SSN"."""
    for number in _SSN().finditer(folded):
        area, separator, group, serial = number.groups()
        is_issued = "000" < area < "900" and area != "666" and group != "00" and serial != "0000"
        if is_issued and _stands_alone(folded, *number.span(), separator):
            yield number.span()
    for word in _SSN_WORD().finditer(folded):
        position = word.end()
        while listed := _NAMED_SSN().match(folded, position):
            yield listed.span(1)
            position = listed.end()


def _stands_alone(folded: str, start: int, end: int, separator: str) -> bool:
    """Tells a whole number from the middle of a part number or a phone number."""
    continues = str.isdigit if separator == " " else str.isalnum
    before, after = folded[max(0, start - 2) : start], folded[end : end + 2]
    return starts_word(folded, start) and not (
        (before[1:] == separator and continues(before[:1]))
        or (after[:1] == separator and after[1:].isdigit())
    )
