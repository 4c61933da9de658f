"""Credentials in SQL. Masks go inside literals and comments, so the query stays valid."""

from __future__ import annotations

import re
from collections.abc import Iterator

from convalesce_rules.credentials.names import LONGEST_NAME, STEMS, Secrecy, secrecy
from convalesce_rules.credentials.spans import MASK, fold, lazy, mentions
from convalesce_rules.credentials.text import mask_text

_LEXEMES = r"""
    --(?P<line>[^\n]*) | /\*(?P<block>.*?)(?:\*/|\Z)
  | (?<![\w$])\$(?P<tag>\w{0,32})\$(?P<dollar>.*?)(?:\$(?P=tag)\$|\Z)
  | '{3}(?P<triple>[^'\n]+)'{3}(?!') | '(?P<single>%s)' | "(?P<double>%s)" | `[^`]*`
  | (?P<stray>['"].*|\\)
"""
_STANDARD = lazy(
    _LEXEMES % ("[^']*(?:''[^']*)*", '[^"]*(?:""[^"]*)*'),
    re.VERBOSE | re.DOTALL,
)
_WITH_BACKSLASHES = lazy(
    _LEXEMES % (r"[^'\\]*(?:(?:''|\\.)[^'\\]*)*", r'[^"\\]*(?:(?:""|\\.)[^"\\]*)*'),
    re.VERBOSE | re.DOTALL,
)

_NAME_BEFORE_LITERAL = lazy(
    rf"""(?<![\w.-])(?P<name>[\w.-]{{1,{LONGEST_NAME}}})
    (?: ['"`\]]?\s*(?P<sign>=>|:=|==?|:|\(|\sto\s)\s* | ['"`]?\s+ | (?='))
    (?:u&|[enrb])?(?=['"$])""",
    re.VERBOSE,
)
_PHRASE_BEFORE_LITERAL = lazy(
    r"""(?: \bidentified\s+(?:with\s+\S{1,64}\s+)?(?:by|as)\s*(?:(?:password|values)\s*)?
      | ['"]\s{1,16}replace\s{1,16}(?=')
      | \b(?:aes_|des_|pgp_sym_|try_)?(?:en|de)crypt(?:_raw|_bytea)?\s*
        \((?:[^,()]{0,128}\([^()]{0,128}\))?[^,()]{0,128},\s*
      | cryptbypassphrase\s*\(\s*
    )n?(?=['"$])""",
    re.VERBOSE,
)
_PHRASE_HINTS = ("identified", "crypt")
# Oracle takes a password without quotes, and Spark and Hive a setting.
_UNQUOTED = lazy(
    r"""\bidentified\s+by\s+(?!(?:password|values|random)\s|n')(?P<identifier>[\w$#]+)
    | \bset\s+(?P<name>[\w-]+(?:\.[\w-]+){2,12})\s*=[ \t]*(?P<setting>[^\s;'"$][^\s;]*)
    | (?:password|passcode|pwd)\s*=\s*(?P<digits>\d{4,})\b""",
    re.VERBOSE,
)
_EVERYDAY_COLUMNS = ("key", "key_id", "auth", "sig", "signature", "pass", "sas")

_Edit = tuple[int, int, str]


def mask_sql(sql: str) -> str:
    lexemes = list(_STANDARD().finditer(sql))
    if _has_strays(lexemes) and "\\" in sql:
        lexemes = list(_WITH_BACKSLASHES().finditer(sql))
    masked = _apply(sql, _edits(sql, lexemes))
    # Quotes that do not pair up leave no way to tell literals from code.
    return mask_text(masked) if _has_strays(lexemes) else masked


def _has_strays(lexemes: list[re.Match[str]]) -> bool:
    return any(lexeme.lastgroup == "stray" for lexeme in lexemes)


def _edits(sql: str, lexemes: list[re.Match[str]]) -> Iterator[_Edit]:
    folded = fold(sql)
    announced = _announced_literals(folded)
    code_from = 0
    for lexeme in lexemes:
        yield from _code_edits(folded, code_from, lexeme.start())
        code_from = lexeme.end()
        kind = lexeme.lastgroup
        if kind is None or kind == "stray" or not lexeme[kind]:
            continue
        if lexeme.start() in announced and not _is_identifier(lexeme):
            yield (*lexeme.span(kind), MASK)
        else:
            yield (*lexeme.span(kind), _masked_content(lexeme, kind))
    yield from _code_edits(folded, code_from, len(sql))


def _announced_literals(folded: str) -> set[int]:
    starts = set()
    if mentions(folded, STEMS):
        for match in _NAME_BEFORE_LITERAL().finditer(folded):
            if _announces(match["name"], match["sign"]):
                starts.add(match.end())
    if mentions(folded, _PHRASE_HINTS):
        starts.update(match.end() for match in _PHRASE_BEFORE_LITERAL().finditer(folded))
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
    sql, name = lexeme.string, lexeme["double"]
    return (
        sql.startswith(".", lexeme.end())
        or (name.replace("_", "").isalpha() and "_" in name and secrecy(name) is not Secrecy.NONE)
        or name.lower() in ("token", "password")
    )


def _masked_content(lexeme: re.Match[str], kind: str) -> str:
    content = lexeme[kind]
    masked = mask_text(content, sure=kind in ("single", "double", "triple"))
    if masked == content:
        return content
    if kind == "block" and ("*/" in masked or "/*" in masked):
        return f" {MASK} "
    opening = lexeme.string[lexeme.start() : lexeme.start(kind)]
    rebuilt = opening + masked + lexeme.string[lexeme.end(kind) : lexeme.end()]
    relexed = lexeme.re.match(rebuilt)
    # A mask that split an escaped quote would end the literal early.
    return masked if relexed and relexed[kind] == masked else MASK


def _code_edits(folded: str, start: int, end: int) -> Iterator[_Edit]:
    if not mentions(folded[start:end], ("identified", "set", "pass", "pwd")):
        return
    for match in _UNQUOTED().finditer(folded, start, end):
        kind = match.lastgroup or ""
        if kind == "identifier":
            yield (*match.span(kind), f'"{MASK}"')
        elif kind == "digits" or secrecy(match["name"]) is not Secrecy.NONE:
            yield (*match.span(kind), f"'{MASK}'")


def _apply(sql: str, edits: Iterator[_Edit]) -> str:
    pieces: list[str] = []
    kept_from = 0
    for start, end, replacement in edits:
        pieces += sql[kept_from:start], replacement
        kept_from = end
    return "".join(pieces) + sql[kept_from:]
