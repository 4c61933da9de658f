"""Recognises harmless text that would show a cue: masks, everyday keys and empty fields.

These are common in cells, and far quicker to clear than to decode. A rewritten text serves only
to look for cues: whatever else it contains shows its own. See `scanners` for flat JSON.
"""

from __future__ import annotations

import re

from convalesce_rules.text.names import SURROGATE, Secrecy, secrecy
from convalesce_rules.text.randomness import looks_random
from convalesce_rules.text.spans import lazy

_SURROGATE_FIELD = lazy(rf"""(ey(?<=[kK]ey)['"]: ?['"])(?:{SURROGATE})(?=['"])""")

_STAR, _AT, _SPACE = b"*@ "
# A mask that is a whole value. The relay meets each mask that a host made. A value may go on in an
# indented line, or up to a `;`. To look for that without a bound would take quadratic time.
_WHOLE_MASK = lazy(rb"""\*\*\*(?=["@]| '[,}]| (?!'|  )(?=[^";=]{0,300}["=])|[;&]\w+=)""")
# The sign before a mask, with the name's last letter: `password` shows a cue whatever follows it.
_SIGN_OF_MASK = lazy(
    rb"""(?xi) (?: (?<=or)d | [nty] | (?<=[a-z]) )
    (?: (?:=|:[ ]|[ ]':[ ]?[ ]') (?:bearer[ ]|basic[ ])? | (?<=bearer)[ ] ) \Z"""
)
_LONGEST_SIGN = 20

_QUOTE = rb"(?:[ ]?')"
# A short word or number, or a few that are kept apart. In a link, anything else is masked.
_PLAIN = rb"(?![\w.-]{16})(?:[A-Za-z]+|[0-9]+)(?:[_.-](?:[A-Za-z]+|[0-9]+))*"
_NEXT_LINE = rb'[ ][ ][ -]*[\w-]+:[ ]|(?:[ ][ ])*"'
# It starts within `key`, since `re` finds fixed letters far sooner than a choice of them.
_ORDINARY_KEY = lazy(
    rb"""(?x) ey(?<=[ '"?&{(][kK]ey)
      (?= %(quote)b?:[ ]?%(quote)b(?P<quoted>[^'"\x01%%&+]*)'(?:[,}]|%(line)b)  # JSON, a repr
        | :[ ](?P<yaml>%(plain)b)(?:%(line)b)
        | =%(quote)b(?P<attribute>%(plain)b)%(quote)b(?:[ ]?/?>|[ ][\w:-]+=|[,)"])  # XML, a call
        | =(?P<form>%(plain)b)(?:(?:&|,?[ ])\w+=|")  # A form, a link, a log line
        | (?:(?<=,[ ]key)|(?<=(?i:select)[ ]key))[ ](?i:from)[ ]\w )  # A query's last column
    """
    % {b"quote": _QUOTE, b"plain": _PLAIN, b"line": _NEXT_LINE}
)
# A word that is long enough to show a cue, and too short to look random.
_LONG_WORD = lazy(rb"""((?:oken|word)(?: | ?': {0,2}'))([a-z]{12,15})(?=[ ,'"]|\.[ "])""")
_LONGEST_START_OF_NAME = 24

# A field of JSON or a repr that has no value.
_EMPTY_FIELD = lazy(rb"':(?: ?(?:null|None|[Tt]rue|[Ff]alse| ' ')|(?<! ':) '')(?=[,}])")


def without_surrogate_keys(text: str) -> str:
    """Shortens each `"key": "<digest>"` in JSON or a repr, which the name rule spares in a cell."""
    return _SURROGATE_FIELD().sub(lambda field: f"{field[1]}x", text) if "ey" in text else text


def without_masks(flat: bytes) -> bytes:
    """Makes `password=***` and `user:***@host` look like words, since they hide nothing more."""
    if (first := flat.find(_STAR)) == -1:
        return flat
    blanked = bytearray(flat)
    for mask in _WHOLE_MASK().finditer(flat, first, flat.find(b'"', flat.rfind(_STAR)) + 1):
        start, end = mask.span()
        if flat.startswith(b":***@", start - 1):
            blanked[start - 1 : end + 1] = b":qqq/"
        elif flat[end] != _AT and (
            sign := _SIGN_OF_MASK().search(flat, start - _LONGEST_SIGN, start)
        ):
            blanked[sign.start() : end] = b"q" * (end - sign.start())
    return bytes(blanked)


def without_harmless_names(flat: bytes) -> bytes:
    """Misspells a `key` whose value is no credential, and takes out long words and empty values."""
    flat = _LONG_WORD().sub(_shortened, _ORDINARY_KEY().sub(_misspelt, flat))
    return _EMPTY_FIELD().sub(b"has no value", flat)


def _shortened(named: re.Match[bytes]) -> bytes:
    return named[1] + b"plain" if secrecy(named[2].decode()) is Secrecy.ORDINARY else named[0]


def _misspelt(key: re.Match[bytes]) -> bytes:
    if looks_random(key[key.lastindex or 0].decode(errors="replace").rstrip()):
        return key[0]
    if key.string[(start := key.start()) - 2] != _SPACE:
        return b"in"
    before = key.string[max(0, start - _LONGEST_START_OF_NAME) : start - 1]
    # In `api key` it ends a longer name, and after `;` its value may contain spaces.
    words = before.rpartition(b'"')[2].decode(errors="replace")
    is_continued = words.rstrip().endswith(";") or secrecy(f"a {words}key") is not Secrecy.ORDINARY
    return key[0] if is_continued else b"in"
