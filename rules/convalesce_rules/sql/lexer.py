"""Splits SQL into tokens, once for each way in which the common dialects would read it.

Dialects disagree on where a literal or a comment ends, and a result does not say which one ran
its query. Callers therefore get every reading that could be valid, and must be safe under each.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import Enum
from functools import cache
from itertools import compress
from typing import NamedTuple

from convalesce_rules.text.spans import lazy

MAX_DEPTH = 64
"""How deeply brackets may nest in a query that is followed."""

# Words that join or introduce operands. Some engine allows nearly each of them as a name too.
_KEYWORDS = """all and any array as asc at between binary by case collate desc distinct div else end
    escape exists false filter first from glob ignore ilike in interval is last like limit mod not
    null nulls or order over partition range regexp respect rlike rows select similar some then to
    true unbounded preceding following current row when where within xor zone"""
KEYWORDS = frozenset(_KEYWORDS.split())


class Kind(Enum):
    """What a token is."""

    WORD = "a keyword, or a name without quotes"
    NAME = "a name in backticks or square brackets"
    QUOTED = "text in double quotes: a string in MySQL, BigQuery and SQLite, a name elsewhere"
    STRING = "a string in any other quoting"
    NUMBER = "a number"
    COMMENT = "a comment"
    SIGN = "an operator, a bracket or other punctuation"
    GROUP = "a pair of brackets with the tokens between them, which only `nest` makes"


class Token(NamedTuple):
    """One piece of a query, and where it stands."""

    kind: Kind
    start: int
    end: int
    text: str
    """What stands between its quotes or comment marks, or else all of it."""
    text_start: int
    code: str = ""
    """A word in lower case, a sign, or a group's opening bracket. Empty for other kinds."""
    children: Sequence[Token] = ()

    @property
    def name(self) -> str:
        """Its text as a name, which is compared without regard to case."""
        return self.text.casefold()

    @property
    def text_range(self) -> tuple[int, int]:
        """Where its text starts and ends in the query."""
        return self.text_start, self.text_start + len(self.text)

    @property
    def is_name(self) -> bool:
        """Whether it may name a column or a table, and is no keyword."""
        if self.kind is Kind.WORD:
            return self.code not in KEYWORDS
        return self.kind is Kind.NAME or self.kind is Kind.QUOTED

    @property
    def is_string(self) -> bool:
        """Whether any dialect takes it for a string."""
        return self.kind is Kind.STRING or self.kind is Kind.QUOTED

    @property
    def ends_operand(self) -> bool:
        """Whether an expression may end with it."""
        if self.kind is Kind.SIGN:
            return self.code in (")", "]", "}", "?")
        return self.code not in KEYWORDS or self.code in ("end", "null", "true", "false")


NOTHING = Token(Kind.SIGN, 0, 0, "", 0)
"""Stands for the neighbour that a first or last token lacks."""


class Reading(NamedTuple):
    """A query as one dialect splits it."""

    tokens: list[Token]
    comments: list[Token]
    is_complete: bool
    """Every quote is closed, and nothing stands in the code that this dialect would refuse."""


class _Feature(Enum):
    """What only some dialects do. Each value finds the texts in which that may matter."""

    BACKSLASH_ESCAPES = r"\\"
    HASH_COMMENTS = "#"
    SLASH_COMMENTS = "//"
    NESTED_COMMENTS = r"/\*(?:[^*/]|\*(?!/)|/(?!\*))*/\*"
    CODE_IN_COMMENTS = r"/\*M?!|[\w)]--\S"
    RETURN_ENDS_LINE = r"\r(?!\n)"
    TRIPLE_QUOTES = "'''|\"\"\""
    RAW_STRINGS = r"""\b[rR]['"]"""
    BRACKETED_NAMES = r"\["


_SIGNS_OF_FEATURES = [lazy(feature.value) for feature in _Feature]
_F = _Feature
_DIALECTS = {
    "Oracle, Trino": {_F.RETURN_ENDS_LINE},
    "PostgreSQL, DuckDB": {_F.NESTED_COMMENTS, _F.RETURN_ENDS_LINE},
    "SQLite": {_F.BRACKETED_NAMES},
    "SQL Server": {_F.BRACKETED_NAMES, _F.NESTED_COMMENTS},
    "MySQL": {_F.BACKSLASH_ESCAPES, _F.HASH_COMMENTS, _F.CODE_IN_COMMENTS},
    "MySQL without escapes": {_F.HASH_COMMENTS, _F.CODE_IN_COMMENTS},
    "BigQuery": {_F.BACKSLASH_ESCAPES, _F.HASH_COMMENTS, _F.TRIPLE_QUOTES, _F.RETURN_ENDS_LINE},
    "Snowflake": {_F.BACKSLASH_ESCAPES, _F.SLASH_COMMENTS},
    "ClickHouse": {_F.BACKSLASH_ESCAPES, _F.HASH_COMMENTS, _F.NESTED_COMMENTS},
    "Spark, Redshift": {_F.BACKSLASH_ESCAPES, _F.NESTED_COMMENTS, _F.RAW_STRINGS},
}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
# An operator of several characters, a mask, a placeholder such as `$1`, or any single mark.
_SIGN = r"->>?|\#>>?|::|=>|:=|[<>!=]=|<>|\|[|>]|\*\*\*|\*/(?!\*)|\$\d+|\S"
# Whatever starts with a digit: `12`, `1.5e-3`, `0xFF`.
_NUMBER = r"\d\w*(?:\.(?![^\W\d])\w*)?(?:(?<=[eE])[-+]\d+)?"


class _Lexicon(NamedTuple):
    """One dialect's pattern. The number of the group that matched gives the token's kind."""

    pattern: re.Pattern[str]
    kinds: dict[int, Kind]


def readings(sql: str) -> list[Reading]:
    """Gives the different readings that could be valid, or every one if none could."""
    distinct: list[Reading] = []
    for features in _dialects(*[bool(sign().search(sql)) for sign in _SIGNS_OF_FEATURES]):
        if (reading := _read(sql, features)) not in distinct:
            distinct.append(reading)
    if len(distinct) == 1:
        return distinct
    complete = [reading for reading in distinct if reading.is_complete]
    return [reading for reading in complete if _is_balanced(reading.tokens)] or complete or distinct


def nest(tokens: Sequence[Token]) -> list[Token] | None:
    """Puts what stands in brackets into groups. None if they are unpaired, or nest too deeply."""
    levels: list[list[Token]] = [[]]
    for token in tokens:
        if token.code in _CLOSERS:
            levels[-1].append(token)
            levels.append([])
            if len(levels) > MAX_DEPTH + 1:
                return None
        elif token.code in (")", "]", "}"):
            children = levels.pop()
            if not levels or _CLOSERS[levels[-1][-1].code] != token.code:
                return None
            opening = levels[-1][-1]
            levels[-1][-1] = opening._replace(kind=Kind.GROUP, end=token.end, children=children)
        else:
            levels[-1].append(token)
    return levels[0] if len(levels) == 1 else None


def flatten(tokens: Sequence[Token]) -> Iterator[Token]:
    """Yields each token, and after a group the tokens inside it."""
    waiting = list(reversed(tokens))
    while waiting:
        yield (token := waiting.pop())
        waiting += reversed(token.children)


def with_neighbours(tokens: Sequence[Token]) -> Iterator[tuple[Token, Token, Token]]:
    """Yields each token between the one before it and the one after it."""
    return zip([NOTHING, *tokens], tokens, [*tokens[1:], NOTHING])


def at(tokens: Sequence[Token], index: int) -> Token:
    """Gives the token at an index, or `NOTHING` beyond either end."""
    return tokens[index] if 0 <= index < len(tokens) else NOTHING


@cache
def _dialects(*are_present: bool) -> list[frozenset[_Feature]]:
    """Gives the dialects that differ in the features that matter to a query."""
    present = frozenset(compress(_Feature, are_present))
    return [*dict.fromkeys(present & features for features in _DIALECTS.values())]


def _is_balanced(tokens: Sequence[Token]) -> bool:
    return sum((token.code == "(") - (token.code == ")") for token in tokens) == 0


@cache
def _lexicon(features: frozenset[_Feature]) -> _Lexicon:
    """Compiles the pattern of a dialect with these features.

    Each form captures a token's text in its last group. An unclosed string or comment runs to the
    end.
    """

    def between(quote: str, *, escapes: bool = _F.BACKSLASH_ESCAPES in features) -> str:
        plain, escape = (rf"[^{quote}\\]*", r"|\\.?") if escapes else (f"[^{quote}]*", "")
        return f"{quote}({plain}(?:(?:{quote}{quote}{escape}){plain})*){quote}?"

    line = r"([^\r\n]*)" if _F.RETURN_ENDS_LINE in features else r"([^\n]*?)(?=\r?\n|\Z)"
    is_mysql = _F.CODE_IN_COMMENTS in features
    forms = [
        # MySQL reads `a--b` as arithmetic, and runs what stands in `/*! */`.
        (is_mysql, Kind.SIGN, r"(?<=[\w)])(-)(?=-\S)"),
        (is_mysql, Kind.COMMENT, r"(?:/\*M?!\d*|\*/)()"),
        (True, Kind.COMMENT, f"--{line}"),
        # Nobody starts a comment with PostgreSQL's `#>> '{a,b}'`.
        (_F.HASH_COMMENTS in features, Kind.COMMENT, rf"\#(?!>>? *')(?!- *'){line}"),
        (_F.SLASH_COMMENTS in features, Kind.COMMENT, f"(?<!:)//{line}"),
        (True, Kind.COMMENT, r"/\*(.*?)(?:\*/|\Z)"),
        (_F.TRIPLE_QUOTES in features, Kind.STRING, r"[rb]{0,2}'''((?:\\.|.)*?)(?:'''|\Z)"),
        (_F.TRIPLE_QUOTES in features, Kind.STRING, r'[rb]{0,2}"""((?:\\.|.)*?)(?:"""|\Z)'),
        (_F.RAW_STRINGS in features, Kind.STRING, "r" + between("'", escapes=False)),
        (True, Kind.STRING, "e" + between("'", escapes=True)),
        (True, Kind.STRING, r"n?q'[\[({<](.*?)(?:[\])}>]'|\Z)"),
        (True, Kind.STRING, r"n?q'(?P<mark>[^\w\s'])(.*?)(?:(?P=mark)'|\Z)"),
        (True, Kind.STRING, r"\$(?P<tag>[^\W\d]\w{0,62}|)\$(.*?)(?:\$(?P=tag)\$|\Z)"),
        (True, Kind.STRING, "(?:u&|[nxbr]|rb|br|_utf8(?:mb4)?|_latin1|_binary)?" + between("'")),
        (True, Kind.STRING, "(?:[br]|rb|br)" + between('"')),
        (True, Kind.QUOTED, between('"')),
        (True, Kind.NAME, between("`", escapes=False)),
        (_F.BRACKETED_NAMES in features, Kind.NAME, r"\[([^\]]*)\]?"),
        # Where `[id]` is an array it contains that column, so one reading serves for both.
        (True, Kind.NAME, r"(?<![\w\])])\[([^\W\d]\w*(?: \w+)?)\]"),
        (True, Kind.NAME, r"(\{\w+\})"),
        (True, Kind.NUMBER, f"({_NUMBER})"),
        (True, Kind.WORD, r"(\w[\w$]*)"),
        (True, Kind.SIGN, f"({_SIGN})"),
    ]
    chosen = [(kind, form) for applies, kind, form in forms if applies]
    kinds: dict[int, Kind] = {}
    groups = 0
    for kind, form in chosen:
        groups += 1 + form.count("(?P<")
        kinds[groups] = kind
    # The look-ahead passes over white space without trying each form on it.
    pattern = r"(?=[^\s\ufeff])(?:" + "|".join(form for _, form in chosen) + ")"
    return _Lexicon(re.compile(pattern, re.DOTALL | re.IGNORECASE), kinds)


def _read(sql: str, features: frozenset[_Feature]) -> Reading:
    pattern, kinds = _lexicon(features)
    tokens: list[Token] = []
    comments: list[Token] = []
    is_closed, position = True, 0
    while match := pattern.search(sql, position):
        group = match.lastindex or 0
        kind, text, (start, position) = kinds[group], match[group], match.span()
        if kind is Kind.COMMENT:
            if _F.NESTED_COMMENTS in features and sql.startswith("/*", start):
                position, is_closed = _end_of_nested_comment(sql, start)
                text = sql[start + 2 : position - 2 * is_closed]
            comments.append(Token(kind, start, position, text, match.start(group)))
            continue
        code = text.lower() if kind is Kind.WORD or kind is Kind.SIGN else ""
        tokens.append(Token(kind, start, position, text, match.start(group), code))
    last = at(tokens, len(tokens) - 1)
    is_open = last.start < last.text_start and last.text_range[1] == last.end
    return Reading(tokens, comments, is_closed and not is_open and not _has_stray_sign(tokens))


def _end_of_nested_comment(sql: str, start: int) -> tuple[int, bool]:
    """Gives where the comment ends, and whether it is closed."""
    depth = 0
    for mark in re.compile(r"/\*|\*/").finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end(), True
    return len(sql), False


def _has_stray_sign(tokens: Sequence[Token]) -> bool:
    """Finds what is left in the code when another dialect's escape or comment is misread."""
    for index, token in enumerate(tokens):
        if token.code in ("\\", "*/"):
            return True
        if token.is_string and (after := at(tokens, index + 1)).start == token.end:
            if after.kind is Kind.WORD and after.is_name:
                return True  # The `s` of `'it\'s'`.
        elif token.code in ("#", "/"):
            following = tokens[index + 1 : index + 5]
            if token.code == "/" and at(following, 0).code == "/":
                following = following[1:]
            elif token.code == "/" or at(following, 0).start == token.end:
                continue  # A division, or SQL Server's `#temp`.
            # As an operator it stands between operands, and at most an alias comes after them.
            is_prose = len(following) > 2 and all(
                each.is_name and each.code not in ("from", "union") for each in following[:3]
            )
            if is_prose or not at(tokens, index - 1).ends_operand:
                return True
    return False
