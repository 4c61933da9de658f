"""Recognises harmless text that would show a cue: masks, plain fields and remarks.

These are common in cells, and far quicker to clear than to decode. A rewritten text serves only
to look for cues: whatever else it contains shows its own. See `scanners` for flat JSON.
"""

from __future__ import annotations

import re
from functools import lru_cache

from convalesce_rules.text.names import SURROGATE, Secrecy, credential_at_start, secrecy
from convalesce_rules.text.randomness import looks_random
from convalesce_rules.text.spans import lazy

STATES = (
    "yes|no|on|off|not|n/a|could|cannot|unable|required|missing|invalid(?:_[a-z]+)?|incorrect"
    "|wrong|empty|blank|expired|changed|reset|unknown|hidden|redacted|weak|completed|success"
    "|failed|approved|pending|(?:access)?denied|match"
)
"""Words about a credential, which are not the credential itself: `password: expired`."""
TOKEN_STATES = (
    f"{STATES}|absent|present|valid(?:ated)?|(?:dis|en)abled|accepted|rejected|revoked|refreshed"
    "|renewed|issued|verified|malformed|anonymous"
)
"""What logs write after an ambiguous name, such as `token=`, in place of a token."""
LOGIN_METHODS = (
    "password|publickey|certificate|kerberos|gssapi|negotiate|oauth2?|openid|basic|bearer|digest"
    "|session|cookie|apikey|google|github|facebook|microsoft"
)
"""What logs write after `auth=`."""
PLAIN_SIGN = ":,q "
"""Stands for the `:` or `=` before a plain value. Only a credential's name is a cue before it."""

_SURROGATE_FIELD = lazy(rf"""(ey(?<=[kK]ey)['"]: ?['"])(?:{SURROGATE})(?=['"])""")

# Masks.

_STAR, _AT = b"*@"
# A mask that is a whole value. The relay meets each mask that a host made. A value may go on in an
# indented line, or up to a `;`. To look for that without a bound would take quadratic time.
_WHOLE_MASK = lazy(rb"""\*\*\*(?=["@]| '[,}]| (?!'|  )(?=[^";=]{0,300}["=])|[;&]\w+=)""")
# The sign before a mask, with the name's last letter: `password` shows a cue whatever follows it.
_SIGN_OF_MASK = lazy(
    rb"""(?xi) (?: (?<=or)d | [nty] | (?<=[a-z]) )
    (?: (?:=|:[ ]|[ ]':[ ]?[ ]') (?:bearer[ ]|basic[ ])? | (?<=bearer)[ ] ) \Z"""
)
_LONGEST_SIGN = 20

# Plain fields. These patterns start at a mark, which `re` finds far sooner than a name.

# A short word or number, or a few that are kept apart. In a link, anything else is masked.
_WORD = r"(?![\w.-]{16})(?:[A-Za-z]+|[0-9]+)(?:[_.-](?:[A-Za-z]+|[0-9]+))*"
_ONE_WORD = lazy(_WORD)
# The sign after `key`, `token`, `auth` or `pass`, and a value that clearly ends.
_FIELD = lazy(
    rb"""(?x) [:=] (?: (?<=%(name)b.) | (?<=%(name)b[ '].) | (?<=%(name)b[ ]'.) )
      (?= [ ]{0,2}'(?P<quoted>[^'"\x01%%&+]*)' (?: [,})] | [ ]?/?> | %(end)b )
        | [ ]?(?P<bare>(?:%(word)b|\?)(?:[ ]%(word)b){0,5}?) (?: %(end)b ) )"""
    % {
        b"name": rb"(?i:key|ken|uth|ass)",
        b"word": _WORD.encode(),
        # The end of the text, or the next field on this line or another.
        b"end": rb'(?:[ ][ ])*"|(?:&|,?[ ])[\w:-]+[ ]?=|[ ][ ][ -]*[\w-]+(?::[ ]|[ ]?=)',
    }
)
_NO_TOKEN = lazy(rf"{TOKEN_STATES}|none|null|true|false|\d{{1,3}}|\?")
_METHOD = lazy(LOGIN_METHODS)
_LONGEST_NAME = 32

# Remarks.

_NO_VALUE = b"has no value,"
# A field of JSON or a repr that has no value.
_EMPTY_FIELD = lazy(rb"':(?: ?(?:null|None|[Tt]rue|[Ff]alse| ' ')|(?<! ':) '')(?=[,}])")
# A state that ends a sentence: `It says password: expired.`
_LAST_STATE = lazy(rb':(?<=[a-z]:) (?:%b)[.!](?=[ "])' % STATES.encode())
# The quote after a message that ends in a name: `"msg": "bad password",`.
_END_OF_MESSAGE = lazy(rb" '(?=[,}]| \w+=)(?i:(?<= password ')|(?<= token '))")
# The rest of a string that starts as a credential's name does: `"password_reset"`.
_LONGER_NAME = lazy(rb"_(?<=(?i:word|cret|_key|oken)_)\w{1,32}(?= ?'[:,}])")
# A word that is long enough to show a cue, and too short to look random.
_LONG_WORD = lazy(rb"""((?:oken|word) )([a-z]{12,15})(?=[ ,'"]|\.[ "])""")
# A query's last column.
_KEY_BEFORE_FROM = lazy(rb"ey(?:(?<=, key)|(?<=(?i:select) key))(?= (?i:from) \w)")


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


def without_plain_fields(flat: bytes) -> bytes:
    """Puts `PLAIN_SIGN` before each value that an ambiguous name would not hide."""
    return _FIELD().sub(lambda field: PLAIN_SIGN.encode() if _is_plain(field) else field[0], flat)


def without_remarks(flat: bytes) -> bytes:
    """Turns a name that has no value, or that goes on as an ordinary one, into plain words."""
    flat = _LAST_STATE().sub(_NO_VALUE, _EMPTY_FIELD().sub(_NO_VALUE, flat))
    flat = _LONGER_NAME().sub(_unless_sensitive, _END_OF_MESSAGE().sub(b", ", flat))
    return _KEY_BEFORE_FROM().sub(b"in", _LONG_WORD().sub(_shortened, flat))


def _is_plain(field: re.Match[bytes]) -> bool:
    value = field[field.lastindex or 0].decode(errors="replace").rstrip()
    if not value or looks_random(value):
        return False
    if field[0] == b":" and b"ass" not in field.string[field.start() - 5 : field.start()].lower():
        return True
    # In a link or among options, any word after `token=` is hidden. After a lone `key=`, none is.
    name = _text_before(field).rstrip(" '").lower()
    word = value if field["quoted"] else value.partition(" ")[0]
    if ";" in name:  # After one, a value may contain spaces and `=`.
        return False
    if name[-4:].lstrip(" '?&{(") == "key" and _ONE_WORD().fullmatch(word):
        return name[-4:-3] != " " or secrecy(f"a {name}") is Secrecy.ORDINARY
    if name.endswith("pass") or not (word.isalnum() or word == "?"):
        return word.isdigit() and len(word) <= 3
    is_method = name.endswith("auth") and _METHOD().fullmatch(word)
    return bool(is_method or _NO_TOKEN().fullmatch(word))


def _unless_sensitive(rest: re.Match[bytes]) -> bytes:
    name = _text_before(rest).rpartition("'")[2] + rest[0].decode()
    return _NO_VALUE if _is_ordinary(name) else rest[0]


@lru_cache(maxsize=256)
def _is_ordinary(name: str) -> bool:
    return secrecy(name) is Secrecy.ORDINARY and not credential_at_start(name)


def _shortened(named: re.Match[bytes]) -> bytes:
    return named[1] + b"plain" if secrecy(named[2].decode()) is Secrecy.ORDINARY else named[0]


def _text_before(match: re.Match[bytes]) -> str:
    """Gives as much of the string before a match as a name can take."""
    start = match.start()
    before = match.string[max(0, start - _LONGEST_NAME) : start]
    return before.rpartition(b'"')[2].decode(errors="replace")
