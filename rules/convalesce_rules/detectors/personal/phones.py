"""Finds phone numbers by their spelling: a country code, an area code, or a usual grouping."""

from __future__ import annotations

import re
from collections.abc import Iterator

from convalesce_rules.detectors.cues import PHONE_WORDS
from convalesce_rules.text.spans import Range, lazy, starts_word

_FLAGS = re.VERBOSE | re.ASCII
# An optional extension, as in ` x12`, and then nothing that would continue a number.
_END = r"(?:[ ]?(?:x|ext\.?)[ ]?\d{1,6})?(?![a-z0-9_%]|[-.,:/]\d|-[a-f]{1,3}\d)"
# One group for each spelling: `+44 20 7946 0000`, `(415) 555-0100`, `020 7946 0000`,
# `415-555-0100`, `12 34 56 78`, and bare digits.
_NUMBER = lazy(
    rf"""(?=[\d+(])(?<!\d)(?<!\d[-.,:/])(?:
        (?P<international> (?:\(?\+[ ]?|00(?=[1-9]\d{{0,2}}[ (-]|[1-9]\d{{10}}))[1-9]
                           (?:[ ()./-]{{0,3}}\d){{7,14}})
      | (?P<area_code> (?:[18][ -]?)?\(\d{{1,5}}\)[ .-]?\d(?:[ .-]?\d){{4,8}})
      | (?P<trunk> 0[1-9]\d{{0,4}}(?:[ ]?[/-][ ]?|[ .])\d(?:[ .-]?\d){{4,8}})
      | (?P<grouped> (?:1[ .-])?[2-9]\d\d(?P<mark>[ .-])\d{{3}}(?:(?P=mark)|-)\d{{4}}  # US, Canada
          | [6-9]\d{{4}}[ -]\d{{5}}                      # India
          | 1[3-9]\d[ -]\d{{4}}[ -]\d{{4}}               # China
          | [1-9]\d[ -](?:9\d{{4}}-|\d{{4}}[ -])\d{{4}}  # Brazil, Mexico, Japan
          | (?:8[ ])?[3-9]\d\d[ ]\d{{2,3}}[ -]\d\d[ -]\d\d  # Spain, Russia
          | [5-9]\d\d[ ]\d{{3}}[ ]\d{{3}}(?![ ]?[\d$€£₽]|[ ](?:kr|zł|eur|usd))  # Poland, Portugal
          | 0[1-9]\d{{8,9}} | 01[5-7]\d{{9}} )           # Solid, after a trunk prefix
      | (?P<spaced> (?!\d{{1,3}}(?:[ ]\d{{3}})+(?![ ]?\d)|(?:19|20)\d\d[ ])  # No amount, no year
          (?:(?:8[ ])?\d{{2,4}}(?:[ ]\d{{2,4}}){{2,3}}|[2-9]\d{{3}}[ ]\d{{4}})(?![ ]\d))
      | (?P<bare> \d(?:[ .-]?\d){{6,12}})
    ){_END}""",
    _FLAGS,
)
# How many digits each spelling needs to count without a word before it.
_DIGITS = {
    **dict.fromkeys(("area_code", "trunk"), range(8, 16)),
    **dict.fromkeys(("international", "grouped"), range(9, 18)),
    "spaced": range(8, 12),
    "bare": range(0),
}
_NOT_A_PHONE = lazy(
    r"""\d\d?([-./ ])\d\d?\1(?:19|20)\d\d(?!\d) | (?:19|20)\d\d([-./ ])\d\d?\2\d\d?(?!\d)  # A date
      | \d\d([-./])\d\d\3\d\d[ ] | \d\d[-./](?:19|20)\d\d\b | \d{4}[-.]\d{4}$
      | \+?\d+\.(?!0$)\d+(?:[ ]|$)(?<!\d{9})  # A decimal, but `4155552671.0`, `+1.4155552671`
      | \+\d+\.\d+-\d+\. | \(\d+\)[ ]\d{3,}\.\d\d$  # Coordinates, an amount
      | \d{5}-\d{4}$ | \d{3}-\d\d-\d{4}$ | \d\d-\d{7}$  # US postal and tax numbers
      | \d{4}[ -]\d{4}[ -]\d{4}$ | \d{3}-\d{7}-\d{7}          # Order numbers
      | \d{1,3}(?:\.\d{1,3}){3}$          # An IP address""",
    _FLAGS,
)
# Words that announce a number: `phone: `, `call me at `.
_PHONE_WORD = lazy(
    rf"(?<![a-z])(?:tele)?(?:{PHONE_WORDS})(?:e|ed|ing|phone|efon|efono)?(?![a-z])"
    r"(?:[\W_]{1,3}(?:me|us|him|her|them|back|on|at|is|no|nr|number|to))*[\W_]{0,4}$"
)
# What makes the digits a part of something else: `inv-`, `#`, `$`, `order `.
_PART_OF_A_CODE = lazy(
    r"(?:[a-z][-_/]|[#$€£+]|(?<![-.]\d{4})(?<=\d)[ ]|\b(?:order|invoice|po|ref|sku|id)\W{1,3})$"
)
_NOT_A_DIGIT = lazy(r"\D")


def phones(folded: str) -> Iterator[Range]:
    for number in _NUMBER().finditer(folded):
        spelling, start = number.lastgroup or "", number.start()
        digits = _NOT_A_DIGIT().sub("", number[spelling])
        if not starts_word(folded, start) or _NOT_A_PHONE().match(number[spelling]):
            continue
        is_sure = len(digits) in _DIGITS[spelling] and not _is_isbn(number[0])
        if spelling in ("trunk", "grouped", "spaced"):
            is_sure = is_sure and not _PART_OF_A_CODE().search(folded, max(0, start - 12), start)
        if is_sure or _PHONE_WORD().search(folded, max(0, start - 40), start):
            opens_aside = number[0].count("(") > number[0].count(")")
            yield start + (opens_aside and number[0][0] == "("), number.end()


def _is_isbn(written: str) -> bool:
    if len(written) != 10 or not written.isdigit():
        return False
    return sum(place * int(digit) for place, digit in enumerate(written, 1)) % 11 == 0
