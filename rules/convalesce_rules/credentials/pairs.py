"""Credentials announced by a name: `PWD={a;b}`, `'password': 'x'`, `Cookie: a=b`, `SECRET 'x'`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from convalesce_rules.credentials.names import LONGEST_NAME, STEMS, Secrecy, secrecy
from convalesce_rules.credentials.spans import MASK, Span, lazy

_NAME_THEN_SIGN = lazy(
    rf"""(?<![\w.-])(?P<name>[\w.-]{{1,{LONGEST_NAME}}}|identified(?:\ with\ \w{{1,40}})?\ by)
    (?: \\{{0,7}}['"`]?\]?(?P<sign>[ \t]{{0,16}}(?:=>|:=|==?(?=[ \t'"])|=|:(?!:|//))[ \t]{{0,16}})
      | \s{{1,16}}(?=[en]?\\{{0,7}}['"]) )""",
    re.VERBOSE,
)
_STEM = lazy("|".join((*STEMS, "identified")))
_NAME_SO_FAR = lazy(r"[\w.-]*")

_OPENING_QUOTE = lazy(r"""(?:\w{1,24}\()?[bruen]?(\\{0,7})('{3}|"{3}|''(?=\w)|""(?=\w)|['"])""")
_QUOTE_OR_ESCAPE = lazy(r"""(\\*)(['"\n])|\\+""")
_BRACKET_OR_STRING = lazy(r"""[\[({]|[\])}]|'[^'\n]*'?|"[^"\n]*"?""")
_BRACED = lazy(r"\{([^}\n]*(?:\}(?![;\s'\"]|$)\}?[^}\n]*)*)")

_CLOSING_QUOTE = r"""\\{0,7}['"](?:[\s,:;)\]}]|$)"""
_END_IN_QUERY = lazy(rf"[&\s<>]|{_CLOSING_QUOTE}")
_END_IN_LIST = lazy(rf"[;\r\n]|{_CLOSING_QUOTE}")
_END_OF_HEADER = lazy(rf"[\r\n]|\\r\\n|{_CLOSING_QUOTE}")
_END_OF_WORD = lazy(rf"\s|[;&,][\w ]{{1,40}}=|{_CLOSING_QUOTE}")
_WORDS_THEN_PAIR = lazy(r"[^;=\r\n]{1,128};[\w ]{1,40}=")
_AUTH_SCHEME = lazy(r"(?:bearer|basic|token|digest|negotiate|apikey)[ \t]+")

# Stand-ins for a value: nothing, SQL parameters, variables, LIKE wildcards, regular expressions.
_STAND_IN = lazy(
    r"""(?:none|null|true|false|\?|%s?|%\(\w+\)s|:\w+|\$\d+|\$\{\w+\}|\{\w*\}|<\w+>)$
    | \({0,3}(?:\?:|\?p<\w{1,40}>)?(?:\\{1,2}[wds]|\[[^\]]{1,40}\]|\.)[*+{]""",
    re.VERBOSE,
)
_OPAQUE = lazy(r"(?=.{0,64}\d)(?=.{0,64}[a-z])\S{8}|\S{20}")
_HEADERS = ("authorization", "cookie")


def named_credentials(folded: str, *, sure: bool) -> Iterator[Span]:
    """With `sure`, prose such as "password: must be long" is left alone."""
    position = 0
    while stem := _STEM().search(folded, position):
        before = folded[max(position, stem.start() - LONGEST_NAME) : stem.start()]
        start = stem.start() - _matched_length(before[::-1], 0)
        pair = _NAME_THEN_SIGN().match(folded, start)
        if pair is None:
            position = stem.start() + _matched_length(folded, stem.start())
            continue
        span = _value(folded, pair, sure)
        position = pair.end()
        if span is not None:
            yield span
            position = max(position, span[1])


def _matched_length(text: str, start: int) -> int:
    name = _NAME_SO_FAR().match(text, start)
    return name.end() - start if name else 0


def _value(folded: str, pair: re.Match[str], sure: bool) -> Span | None:
    name, sign = pair["name"], pair["sign"]
    level = Secrecy.CERTAIN if name.startswith("identified ") else secrecy(name)
    lead = folded[max(0, pair.start() - 2) : pair.start()].rstrip(" ")[-1:]
    if level is Secrecy.NONE or (sign is None and (level is Secrecy.POSSIBLE or sure)):
        return None
    in_list = sign == "=" and lead in ("?", "&", ";")
    quote = _OPENING_QUOTE().match(folded, pair.end())
    if quote:
        start, end = quote.end(), _closing_quote(folded, quote)
        quoted_name = folded[pair.end("name")] in "'\"\\"
        evident = level is Secrecy.CERTAIN or (
            name.endswith(("token", "pw", "pass")) and (quoted_name or "=" in (sign or ""))
        )
    else:
        start, end = _unquoted(folded, pair, lead if in_list else "")
        evident = _evident_unquoted(folded, pair, level, sure)
    value = folded[start:end]
    if value != MASK and (_STAND_IN().match(value) or value.endswith("." + name.split(".")[-1])):
        return None
    if evident or in_list or _OPAQUE().match(value):
        return start, end
    return None


def _evident_unquoted(folded: str, pair: re.Match[str], level: Secrecy, sure: bool) -> bool:
    name, sign = pair["name"], pair["sign"]
    if sign == "=":
        return level is Secrecy.CERTAIN or name in ("token", "pw", "pass", "sig")
    if name == "auth":
        return folded.startswith("(", pair.end())
    return level is Secrecy.CERTAIN and not sure


def _closing_quote(folded: str, opening: re.Match[str]) -> int:
    """Where the string ends, at any depth of escaping; the line's end if it never does."""
    depth, quote = len(opening[1]), opening[2]
    position = opening.end()
    while found := _QUOTE_OR_ESCAPE().search(folded, position):
        position = found.end()
        if found[2] == "\n" and len(quote) < 3:
            return found.start(2)
        if found[2] and folded.startswith(quote, found.start(2)):
            if len(found[1]) % (2 * depth + 2) != depth:
                continue
            if len(quote) > 1 or not folded.startswith(opening[1] + quote, position):
                return found.start(2) - depth
            position += depth + 1
    return len(folded)


def _unquoted(folded: str, pair: re.Match[str], lead: str) -> Span:
    start, sign = pair.end(), pair["sign"]
    braced = _BRACED().match(folded, start) if sign == "=" else None
    if braced and not folded.startswith(("{'", '{"'), start):
        return braced.span(1)
    if folded.startswith(("{", "[", "("), start) and folded.startswith(("'", '"'), start + 1):
        return start + 1, _closing_bracket(folded, start)
    if pair["name"].endswith(_HEADERS) and lead not in ("?", "&"):
        scheme = _AUTH_SCHEME().match(folded, start)
        if scheme:
            start, ending = scheme.end(), _END_OF_WORD
        else:
            ending = _END_OF_HEADER
    elif lead in ("?", "&"):
        ending = _END_IN_QUERY
    elif lead == ";" or (sign == "=" and _WORDS_THEN_PAIR().match(folded, start)):
        ending = _END_IN_LIST
    else:
        ending = _END_OF_WORD
    found = ending().search(folded, start)
    value = folded[start : found.start() if found else len(folded)]
    return start, start + len(value.rstrip(",;)]}") or value)


def _closing_bracket(folded: str, start: int) -> int:
    depth = 0
    for found in _BRACKET_OR_STRING().finditer(folded, start):
        mark = folded[found.start()]
        depth += (mark in "[({") - (mark in "])}")
        if depth == 0:
            return found.start()
    return len(folded)
