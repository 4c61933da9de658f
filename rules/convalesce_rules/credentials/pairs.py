"""Credentials announced by a name: `PWD={a;b}`, `'password': 'x'`, `Cookie: a=b`, `SECRET 'x'`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from convalesce_rules.credentials.comparisons import compared_literals
from convalesce_rules.credentials.names import (
    LONGEST_NAME,
    STEMS,
    Secrecy,
    is_safe_parameter,
    secrecy,
)
from convalesce_rules.credentials.spans import Reading, Span, lazy
from convalesce_rules.credentials.values import AUTH_SCHEME, quoted_value, unquoted_value

PHRASE_HINTS = ("identified", "crypt", "password", "pragma", "'akia", "'asia")
# SQL that puts a credential next, with no name and sign before it.
SQL_PHRASE = lazy(
    r"""(?: (?P<identified>\bidentified\s+(?:with\s+\S{1,64}\s+)?(?:by|as)\b\s*
                           (?:(?:password|values)\b\s*)?)
      | ['"]\s{1,16}replace\s{1,16}(?=')
      | \b(?:aes_|des_|pgp_sym_|try_)?(?:en|de)crypt(?:_raw|_bytea)?\s*
        \((?:[^,()]{0,128}\([^()]{0,128}\))?[^,()]{0,128},\s*
      | 'a[ks]ia[a-z2-7]{16}'\s*,\s*(?='[\w/+]{40}')
      | \bpragma\s+(?:re)?key\s*=\s*
      | (?:cryptbypassphrase|\bcrypt|\b(?:old_)?password)\s*\(\s*(?=n?')
    )(?:n(?='))?""",
    re.VERBOSE,
)
_ORACLE_PASSWORD = lazy(r"(?!(?:random|the|an?|its|their)\b)[\w$#]+")

_STEM = lazy("|".join(STEMS))
_STEM_OR_PARAMETER = lazy("|".join((*STEMS, r"\w(?= {0,16}=)")))
_NAME = lazy(r"[\w.-]*")
_SIGN = lazy(
    r"""(?P<quote>\\{0,7}['"`])?\]?
        (?P<sign>\s{0,16}(?:=>|:=|==?|:)\s{0,16}(?=\\{0,7}['"])
                |[ \t]{0,16}(?:=>|:=|==(?=[ \t])|=|:(?!:|//))[ \t]{0,16})
      | \s{1,16}(?=[en]?\\{0,7}['"])""",
    re.VERBOSE,
)
# How an OrderedDict or a list of headers prints.
_SIGN_IN_TUPLE = lazy(r"""(?P<quote>')(?P<sign>, )(?=b?['"])""")
_FIRST_WORDS = ("api ", "access ", "secret ", "account ", "private ", "auth ", "session ", "sas ")

# Stand-ins for a value: nothing, SQL parameters, variables, LIKE wildcards, regular expressions.
_STAND_IN = lazy(
    r"""(?:none|null|true|false|\?|%s?|%\(\w+\)s|:\w+|\$\d+|\$\{\w+\}|<\w+>)$
    | \({0,3}(?:\?:|\?p<\w{1,40}>)?(?:\\{1,2}[wds]|\[[^\]]{1,40}\]|\.)[*+{]""",
    re.VERBOSE,
)
_OPAQUE = lazy(r"(?=.{0,64}\d)(?=.{0,64}[a-z])\S{8}|\S{20}")
_SWITCH_OR_COUNT = lazy(r"(?:\d{1,3}|yes|no|on|off)$")
_NUMBER = lazy(r"[\d.]{1,10}$")
_SHORT_NAMES = ("token", "pw", "pass")
_PREVIEW = 96


class _Pair(NamedTuple):
    name: str
    sign: str
    lead: str
    name_is_quoted: bool
    reading: Reading

    def value(self, folded: str, start: int) -> tuple[Span, bool]:
        """The value's place, and whether it is quoted."""
        quoted = quoted_value(folded, start)
        if quoted:
            return quoted, True
        whole = self.reading is Reading.CONNECTION
        return unquoted_value(folded, start, self.name, self.sign, self.lead, whole), False


def named_credentials(folded: str, reading: Reading) -> Iterator[Span]:
    stems = _STEM_OR_PARAMETER if reading is Reading.CONNECTION else _STEM
    position = 0
    while stem := stems().search(folded, position):
        before = folded[max(position, stem.start() - LONGEST_NAME) : stem.start()]
        start = stem.start() - _name_length(before[::-1], 0)
        position = stem.start() + _name_length(folded, stem.start())
        in_tuple = folded.endswith(("[('", "), ('"), 0, start) and reading is not Reading.PROSE
        sign = (_SIGN_IN_TUPLE if in_tuple else _SIGN)().match(folded, position)
        # In a URL, a name before a colon is a user or a host.
        if sign is None or (sign[0] == ":" and folded.endswith(("://", "@"), 0, start)):
            continue
        lead = folded[max(0, start - 2) : start].rstrip(" ")[-1:]
        name = folded[start:position]
        if folded.endswith(_FIRST_WORDS, 0, start) and name in ("key", "token"):
            name = f"access_{name}"
        pair = _Pair(name, sign["sign"] or "", lead, bool(sign["quote"]), reading)
        position = sign.end()
        # Judged on a preview, so that only a value that is then skipped is ever read to its end.
        if _is_credential(pair, folded[position : position + _PREVIEW]):
            span, _ = pair.value(folded, position)
            yield span
            position = max(position, span[1])


def compared_credentials(folded: str) -> Iterator[Span]:
    """For a row condition, or a line of SQL that an error message quotes."""
    for start, end in compared_literals(folded):
        # A doubled quote here opens a literal inside a literal, which its name has announced.
        if folded[start] != "'" and not _STAND_IN().match(folded[start:end]):
            yield start, end


def phrased_credentials(folded: str, reading: Reading) -> Iterator[Span]:
    """For SQL that an error message quotes."""
    position = 0
    while phrase := SQL_PHRASE().search(folded, position):
        position = phrase.end()
        span = quoted_value(folded, position)
        if span is None and phrase["identified"] and reading is not Reading.PROSE:
            bare = _ORACLE_PASSWORD().match(folded, position)
            is_sql = "user" in folded[max(0, phrase.start() - _PREVIEW) : phrase.start()]
            span = bare.span() if bare and is_sql else None
        if span:
            yield span
            position = span[1]


def _name_length(text: str, start: int) -> int:
    name = _NAME().match(text, start)
    return name.end() - start if name else 0


def _is_credential(pair: _Pair, preview: str) -> bool:
    level, reading = secrecy(pair.name), pair.reading
    unlisted = (
        reading is Reading.CONNECTION and "=" in pair.sign and not is_safe_parameter(pair.name)
    )
    if level is Secrecy.NONE and not unlisted:
        return False
    (start, end), quoted = pair.value(preview, 0)
    value = preview[start:end]
    if level is not Secrecy.CERTAIN and _SWITCH_OR_COUNT().match(value):
        return False
    if unlisted:
        return level is not Secrecy.NONE or not (
            _NUMBER().match(value) or value in ("true", "false")
        )
    if _STAND_IN().match(value) or value.endswith("." + pair.name.rpartition(".")[2]):
        return False
    opaque = bool(_OPAQUE().match(value))
    if not pair.sign:
        keyword = level is Secrecy.CERTAIN or (opaque and pair.name == "token")
        return keyword and reading is not Reading.PROSE
    return opaque or _syntax_confirms(pair, level, preview, quoted)


def _syntax_confirms(pair: _Pair, level: Secrecy, preview: str, quoted: bool) -> bool:
    """Whether even a value that looks like a plain word must be a credential here."""
    assigned, reading = pair.sign == "=", pair.reading
    if level is Secrecy.CERTAIN:
        header = bool(AUTH_SCHEME().match(preview)) and pair.name.endswith("authorization")
        return quoted or assigned or header or reading is not Reading.PROSE
    if assigned and pair.lead in ("?", "&", ";"):
        return True
    if pair.name.endswith(_SHORT_NAMES):
        return assigned or (quoted and (pair.name_is_quoted or "=" in pair.sign))
    if pair.name == "auth":
        return preview.startswith("(")
    # An option in a printed dict, such as fsspec's `key`.
    return quoted and pair.name_is_quoted and reading is not Reading.PROSE
