"""Credentials in SQL. Masks go inside literals and comments, so the query stays valid."""

from __future__ import annotations

import re
from collections.abc import Iterator

from convalesce_rules.credentials.comparisons import compared_literals
from convalesce_rules.credentials.names import LONGEST_NAME, STEMS, Secrecy, secrecy
from convalesce_rules.credentials.pairs import PHRASE_HINTS, SQL_PHRASE
from convalesce_rules.credentials.spans import MASK, Reading, fold, lazy, mentions
from convalesce_rules.credentials.text import HINTS, mask_text

_LEXEMES = r"""
    (?:--|(?<!\S)\#(?=[ ]))(?P<line>[^\n]*) | /\*(?P<block>.*?)(?:\*/|\Z)
  | (?<![\w$])\$(?P<tag>\w{0,32})\$(?P<dollar>.*?)(?:\$(?P=tag)\$|\Z)
  | '{3}(?P<triple>[^'\n]+)'{3}(?!') | '(?P<single>%s)' | "(?P<double>%s)" | `[^`]*`
  | ['"](?P<open>.*) | (?P<stray>\\)
"""
_FLAGS = re.VERBOSE | re.DOTALL
_STANDARD = lazy(_LEXEMES % ("[^']*(?:''[^']*)*", '[^"]*(?:""[^"]*)*'), _FLAGS)
_WITH_BACKSLASHES = lazy(
    _LEXEMES % (r"[^'\\]*(?:(?:''|\\.)[^'\\]*)*", r'[^"\\]*(?:(?:""|\\.)[^"\\]*)*'), _FLAGS
)
_APOSTROPHE = lazy(r"[a-z]{2}'[a-z]")
_COMMENTS = ("line", "block")

_NAME_BEFORE_LITERAL = lazy(
    rf"""(?<![\w.-])(?P<clause>(?:from|join|into|update|table|select)\s{{1,16}})?
    (?P<name>[\w.-]{{1,{LONGEST_NAME}}})(?![\w.-])
    (?: ['"`\]]?\s*(?P<sign>=>|:=|==?|:|to(?=\s+'))\s* | ['"`]?\s+ | (?='))
    (?:u&|[enrb])?(?=['"$])""",
    re.VERBOSE,
)
# Oracle takes a password without quotes, and Spark and Hive a setting.
_UNQUOTED = lazy(
    r"""\bidentified\s+by\s+(?!(?:password|values|random)\s|n$)(?P<identifier>[\w$#]+)
    | \bset\s+(?P<name>[\w-]{1,64}(?:\.[\w-]{1,64}){2,12})\s*=[ \t]*(?P<setting>[^\s;$][^\s;]*)
    | (?:password|passcode|pwd)\s*=\s*(?P<digits>\d{4,})\b""",
    re.VERBOSE,
)
_UNQUOTED_HINTS = ("identified", "set", "pass", "pwd")
_EVERYDAY_COLUMNS = ("key", "key_id", "auth", "sig", "signature", "pass", "sas")

_Edit = tuple[int, int, str]


def mask_sql(sql: str) -> str:
    folded = fold(sql)
    hints = [hint for hint in HINTS if hint in folded]
    if not hints:
        return sql
    lexers = (_STANDARD, _WITH_BACKSLASHES) if "\\" in sql else (_STANDARD,)
    for cut_short in (False, True):
        if cut_short and _APOSTROPHE().search(folded):
            break
        for lexer in lexers:
            masked = _mask(sql, folded, hints, lexer(), cut_short)
            if masked is not None:
                return masked
    # Quotes that do not pair up leave no way to tell literals from code.
    return mask_text(sql)


def _mask(
    sql: str, folded: str, hints: list[str], lexer: re.Pattern[str], cut_short: bool
) -> str | None:
    """None if the lexer does not fit. Only a query that was cut short may end inside a literal."""
    lexemes = list(lexer.finditer(sql))
    misfits = ("stray",) if cut_short else ("stray", "open")
    if any(lexeme.lastgroup in misfits for lexeme in lexemes):
        return None
    announced = _announced_literals(_without_comments(folded, lexemes))
    edits: list[_Edit] = []
    code_from = 0
    for lexeme in lexemes:
        kind, start = lexeme.lastgroup, lexeme.start()
        edits += _code_edits(folded, code_from, start)
        code_from = lexeme.end()
        if kind is None or not lexeme[kind]:
            continue
        if start in announced and kind not in _COMMENTS and not _is_identifier(lexeme):
            edits.append((*lexeme.span(kind), MASK))
        elif mentions(folded[start:code_from], hints):
            edits.append((*lexeme.span(kind), _masked_content(lexeme, kind)))
    edits += _code_edits(folded, code_from, len(sql))
    return _apply(sql, edits)


def _without_comments(folded: str, lexemes: list[re.Match[str]]) -> str:
    """A comment announces nothing outside itself, and may stand wherever a space may."""
    comments = (lexeme for lexeme in lexemes if lexeme.lastgroup in _COMMENTS)
    return _apply(folded, [(*comment.span(), " " * len(comment[0])) for comment in comments])


def _announced_literals(folded: str) -> set[int]:
    """Where each literal that must be a credential starts."""
    starts = set()
    if mentions(folded, STEMS):
        for match in _NAME_BEFORE_LITERAL().finditer(folded):
            is_alias = match["clause"] and not match["sign"]
            if not is_alias and _announces(match["name"], match["sign"]):
                starts.add(match.end())
        starts.update(inside - 1 for inside, _ in compared_literals(folded))
    if mentions(folded, PHRASE_HINTS):
        starts.update(match.end() for match in SQL_PHRASE().finditer(folded))
    return starts


def _announces(name: str, sign: str | None) -> bool:
    level = secrecy(name)
    if level is Secrecy.POSSIBLE:
        return name not in _EVERYDAY_COLUMNS or (name == "key_id" and sign is None)
    return level is Secrecy.CERTAIN


def _is_identifier(lexeme: re.Match[str]) -> bool:
    """Double quotes hold a string in MySQL and BigQuery, and a name everywhere else."""
    if lexeme.lastgroup != "double":
        return False
    name = lexeme["double"].lower()
    return (
        lexeme.string.startswith(".", lexeme.end())
        or name in ("token", "password")
        or (name.replace("_", "").isalpha() and name.endswith(("_token", "_password", "_key")))
    )


def _masked_content(lexeme: re.Match[str], kind: str) -> str:
    content = lexeme[kind]
    is_data = kind in ("single", "double", "triple", "open")
    masked = mask_text(content, Reading.PROSE if is_data else Reading.MESSAGE)
    if masked == content:
        return content
    if kind == "block" and ("*/" in masked or "/*" in masked):
        return f" {MASK} "
    opening = lexeme.string[lexeme.start() : lexeme.start(kind)]
    relexed = lexeme.re.match(opening + masked + lexeme.string[lexeme.end(kind) : lexeme.end()])
    # A mask that split an escaped quote would end the literal early.
    return masked if relexed and relexed[kind] == masked else MASK


def _code_edits(folded: str, start: int, end: int) -> Iterator[_Edit]:
    if end - start < 8 or not mentions(folded[start:end], _UNQUOTED_HINTS):
        return
    for match in _UNQUOTED().finditer(folded, start, end):
        kind = match.lastgroup or ""
        if kind == "identifier":
            yield (*match.span(kind), f'"{MASK}"')
        elif kind == "digits" or secrecy(match["name"]) is not Secrecy.NONE:
            yield (*match.span(kind), f"'{MASK}'")


def _apply(sql: str, edits: list[_Edit]) -> str:
    pieces: list[str] = []
    kept_from = 0
    for start, end, replacement in edits:
        pieces += sql[kept_from:start], replacement
        kept_from = end
    return "".join(pieces) + sql[kept_from:]
