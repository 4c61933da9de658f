"""Finds where a value ends in running text, once a name has announced it."""

from __future__ import annotations

import re

from convalesce_rules.text.names import Secrecy, secrecy
from convalesce_rules.text.spans import Range, lazy

# The start of a string, with any backslashes before its quote: `"`, `\"`, `b'`, `SecretStr('`.
_OPENING_QUOTE = lazy(r"""(?:\w{1,24}\()?[bruen]?(\\{0,7})('{3}|"{3}|''(?=\w)|""(?=\w)|['"])""")
_QUOTE_OR_ESCAPE = lazy(r"""(\\*)(['"\n])|\\+""")
# More lines of base 64 up to a closing quote, as in a key that was wrapped.
_UNBROKEN_LINES = lazy(r"""(?:[\w+/=-]+\r?\n){0,200}[\w+/=-]*(?=['"])""")
# The start of a printed list, tuple or dict: `['`, `({"`, `(user='`.
_CONTAINER = lazy(r"""[\[({]{1,3}\s{0,32}(?:b?\\{0,7}['"]|\w{1,64} ?= ?'|\*{3}[\])}])""")
_BRACKET_OR_STRING = lazy(r"""[\[({]|[\])}]|'[^'\n]*'?|"[^"\n]*"?""")
# ODBC's `{a;b}`, in which `}}` stands for a brace.
_BRACED = lazy(r"""\{([^}\n]*(?:\}(?![;\s'"]|$)\}?[^}\n]*)*)""")

# These find the end of a bare value. The quote that closes an enclosing string always ends it.
_CLOSING_QUOTE = r"""\\{0,7}['"](?:[\s,:;)\]}]|$)"""
_END_IN_QUERY = lazy(rf"[&\s<>]|{_CLOSING_QUOTE}")
_END_IN_WHOLE_QUERY = lazy(r"&")
_END_IN_LIST = lazy(rf"[;\r\n]|{_CLOSING_QUOTE}")
_END_OF_HEADER = lazy(rf"[\r\n]|\\r\\n|{_CLOSING_QUOTE}")
_WORD_ENDS = rf"""(?<!\\)\s|[;&,]\w{{1,40}}=|,['"]|{_CLOSING_QUOTE}"""
_END_OF_WORD = lazy(_WORD_ENDS)
_END_BETWEEN_PIPES = lazy(rf"\|\w{{1,40}}=|{_WORD_ENDS}")
_END_OF_FOLDER = lazy(rf"[/\\]|{_WORD_ENDS}")
# A folder that is followed by another partition or a file: `abc/day=1`, `abc/part.csv`.
_FOLDER_THEN_MORE = lazy(r"[\w.%-]{1,64}/(?:[a-z_]{1,32}=[\w-]|[\w-]{1,64}\.[a-z]{2})")
# A value with spaces that the next pair of a list ends: `two words;User Id=`.
_WORDS_THEN_PAIR = lazy(
    r"[^;=\r\n]{1,128}; ?(?:(?:user|data|initial|connect|integrated) )?\w{1,40}="
)
AUTH_SCHEME = lazy(r"(?:bearer|basic|token|negotiate|apikey)[ \t]{1,8}")
# Stand-ins for a value: nothing, SQL parameters, variables, wildcards, a type in a printed schema.
STAND_IN = lazy(
    r"""(?:none|null|true|false|=|\?|%s?|%\(\w+\)s|:\w+|\$\d+|\$\{\w+\}?|<\w+>)$
    | (?:str|string|binary)(?:>*,?$|>*,\w+:|\(\d+\)?$)
    | \({0,3}(?:\?:|\?p<\w{1,40}>)?(?:\\{1,2}[wds]|\[[^\]]{1,40}\]|\.)[*+{]""",
    re.VERBOSE,
)
_CONSTANTS = ("none,", "null,", "true,", "false,")
_COOKIE = lazy(r"[^\s=;]{1,64}=")


def quoted_value(folded: str, start: int) -> Range | None:
    """Gives the inside of the string that starts here, or None if no quote opens one."""
    opening = _OPENING_QUOTE().match(folded, start)
    return (opening.end(), _closing_quote(folded, opening)) if opening else None


def unquoted_value(folded: str, start: int, name: str, sign: str, lead: str, whole: bool) -> Range:
    """Gives the place of the value without quotes that starts here.

    `lead` is the mark before the name, which tells a URL's query from an ODBC list.
    With `whole`, the text is one connection string, so a space does not end its query.
    """
    if lead != ";" and _CONTAINER().match(folded, start):
        return start + 1, _closing_bracket(folded, start)
    braced = _BRACED().match(folded, start) if "=" in sign else None
    if braced:
        return braced.span(1)
    if lead in ("?", "&"):
        ending = _END_IN_WHOLE_QUERY if whole else _END_IN_QUERY
    elif sign == "=" and (lead in ("/", "\\") or _FOLDER_THEN_MORE().match(folded, start)):
        # One folder of a partitioned path, unless the name leaves no doubt.
        ending = _END_OF_WORD if secrecy(name) is Secrecy.CREDENTIAL else _END_OF_FOLDER
    elif sign and _is_header(folded, start, name):
        scheme = AUTH_SCHEME().match(folded, start)
        start, ending = (scheme.end(), _END_OF_WORD) if scheme else (start, _END_OF_HEADER)
    elif "=" in sign and (lead == ";" or _WORDS_THEN_PAIR().match(folded, start)):
        ending = _END_IN_LIST
    else:
        ending = _END_BETWEEN_PIPES if lead == "|" else _END_OF_WORD
    found = ending().search(folded, start)
    value = folded[start : found.start() if found else len(folded)]
    if found and found[0][0] in ";&|":
        return start, found.start()
    return start, start + len(value.rstrip(",;)]}" if sign else ".,;)]}") or value)


def _is_header(folded: str, start: int, name: str) -> bool:
    """Tells an HTTP header, whose value may contain spaces."""
    if name.endswith("cookie"):
        return bool(_COOKIE().match(folded, start))
    is_header = name.endswith("authorization") and secrecy(name) is Secrecy.CREDENTIAL
    return is_header and not folded.startswith(_CONSTANTS, start)


def _closing_quote(folded: str, opening: re.Match[str]) -> int:
    """Finds where the string ends, at any depth of escaping; the line's end if it never does."""
    depth, quote = len(opening[1]), opening[2]
    position = opening.end()
    while found := _QUOTE_OR_ESCAPE().search(folded, position):
        position = found.end()
        if found[2] == "\n" and len(quote) < 3:
            wrapped = _UNBROKEN_LINES().match(folded, position)
            return wrapped.end() if wrapped else found.start(2)
        if found[2] and folded.startswith(quote, found.start(2)):
            if len(found[1]) % (2 * depth + 2) != depth:
                continue
            if len(quote) > 1 or not folded.startswith(opening[1] + quote, position):
                return found.start(2) - depth
            position += depth + 1
    return len(folded)


def _closing_bracket(folded: str, start: int) -> int:
    depth = 0
    for found in _BRACKET_OR_STRING().finditer(folded, start):
        mark = folded[found.start()]
        depth += (mark in "[({") - (mark in "])}")
        if depth == 0:
            return found.start()
    return len(folded)
