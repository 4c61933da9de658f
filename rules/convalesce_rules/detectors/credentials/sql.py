"""Finds credentials in SQL: in a query, in an error that quotes one, and in a fragment of one.

A query that names a credential's column loses all its literals, so nothing here has to work out
which of them meets that column. Masks go inside literals and comments, and the query stays valid.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence

from convalesce_rules.detectors.scanners import quick_test
from convalesce_rules.sql import credentials
from convalesce_rules.sql.lexer import Kind, Reading, Token, readings
from convalesce_rules.sql.literals import blanks
from convalesce_rules.text.names import (
    ASCII_PASSWORD_STEMS,
    STEMS,
    Context,
    Secrecy,
    is_credential,
    secrecy,
)
from convalesce_rules.text.randomness import looks_random
from convalesce_rules.text.spans import (
    MASK,
    Range,
    Span,
    Syntax,
    contains_any,
    lazy,
    merge,
    substitute,
)

Find = Callable[[str, Syntax], Iterable[Span]]
"""Finds credentials in text that is not SQL, such as the inside of a literal."""

# An apostrophe inside a word, as in `don't`.
_APOSTROPHE = lazy(r"(?i)(?<=[a-z]{2})'(?=[a-z])")
# A URL or a connection string can stand where a query should.
_NOT_SQL = lazy(r"://|[?&;] ?[\w.%-]{1,40}=(?![='\"])")

# What follows a name in code, as in `token IN (` or `df["token"] ==`. A bare `name=value` is left
# to `pairs`.
_OPERATOR = (
    r"\.(?:isin|eq|ne)\(|[\])]{1,3}\s*[!=<>]|\s*(?:<>|!=|==|::|/\*|~)|:\s[\w\[\]]{1,24}\s="
    r"|[\])]{0,3}\s+(?:[<>=]|(?:not\s+)?(?:in\s*[(\[]|(?:[ir]?like|between)\s)|is\sdistinct)"
)
_PHRASE = r"identified\s+(?:by|with|as)\s|pragma\s|insert\s+into\s"
# Where SQL or code may start inside other text: a comparison, an alias as in `'x' AS token`, a
# phrase or a call.
_FRAGMENT = lazy(
    rf"""(?<!\w) (?:
        (?P<quote>['"`]?) (?P<name>\w{{2,120}})\b (?P=quote) (?: {_OPERATOR} | (?<=['"]),\s*['"] )
      | '[^'\n]{{1,512}}'\s+as\s+['"`]?(?P<alias>\w+)
      | (?P<user>user\s+\S{{1,128}}\s+(?=identified))?(?:{_PHRASE})
      | (?P<function>[\w.]{{2,120}})\s?\(
    )""",
    re.VERBOSE | re.IGNORECASE,
)
# These two are far quicker, and together miss no fragment whose name or function is sensitive.
_HAS_COMPARISON = quick_test(
    rf"""(?:{"|".join(STEMS + ASCII_PASSWORD_STEMS)}|[\x80-\xff])\w*"""
    rf"""(?:['"`]?(?:{_OPERATOR}|[\x80-\xff])|['"],\s*['"])|'\s+as\s|{_PHRASE}"""
)
_CALL_BACKWARDS = lazy(r"\(\s?([\w.]{2,120})")
_REST_OF_LINE = lazy(r"\s*[^\n]*")

# SQLAlchemy's errors end with `[SQL: ...]` and `[parameters: ...]`. Line ends are spelt out where
# the error was printed inside another.
_STATEMENT = lazy(r"(?i)\[sql: ")
_END_OF_STATEMENT = lazy(r"(?i)\](?:\n|\\n)(?:(?P<parameters>\[parameters: )|\(background|\[sql)")
_END_OF_PARAMETERS = lazy(r"(?i)\](?:\n|\Z|\\n\(background)|\n")
# A bound parameter in any driver's style: `?`, `%s`, `%(name)s`, `:name`, `$1`, `@name`.
_PLACEHOLDER = lazy(r"(?i)\?|%s|%\(\w{1,128}\)s|[:$@](?<![:\w].)\w+")
# A quoted value, which may hold up to three unescaped quotes of its own.
_QUOTED = "(?:{})".format(
    "|".join(
        rf"{q}([^\n{q}]{{0,512}}(?:{q}[^\n{q}]{{0,512}}){{0,3}}?){q}(?![^\s,.:;)\\])" for q in "'\""
    )
)
# How engines quote a value that they could not convert: `invalid input syntax for integer: "x"`.
_UNCONVERTED = lazy(
    r"(?:invalid input (?:syntax|value) for |invalid literal for |could not (?:convert|parse|cast) "
    r"|unable to parse |cannot (?:cast|parse|convert) |failed to (?:cast|parse) |when converting "
    r"|incorrect \w{1,16} value|numeric value |the value |malformed \w{1,16} literal)"
    rf"""[^'"\n]{{0,64}}{_QUOTED}|bad \w{{1,16}} value: (\S+)""",
    re.ASCII | re.IGNORECASE,
)


def query_credentials(sql: str, find: Find) -> list[Span]:
    """Gives what to mask in a query or a row condition."""
    every = readings(sql)
    if not every[0].is_complete and _APOSTROPHE().search(sql):
        # After a quote that opens nothing, strings cannot be told from code.
        return [*find(sql, Syntax.MESSAGE), *(Span(*each) for each in fragment_credentials(sql))]
    in_text = merge(find(sql, Syntax.PROSE))
    spans: list[Span] = []
    is_named = any(credentials.names_credential(reading.tokens) for reading in every)
    if is_named:
        spans += blanks(sql, every, _is_credential_name)
    for reading in every:
        spans += _unquoted(reading.tokens)
        spans += _in_code(sql, reading, in_text)
        if not is_named:
            spans += (Span(*each.text_range) for each in credentials.marked(reading.tokens))
            spans += _in_literals(sql, reading, in_text, find)
    return spans


def quoted_query_credentials(message: str, find: Find) -> Iterator[Span]:
    """Reads the statement, the values bound to it and the cell that a database's error quotes."""
    end = 0
    while opening := _STATEMENT().search(message, end):
        start = opening.end()
        closing = _END_OF_STATEMENT().search(message, start)
        end = closing.start() if closing else max(start, len(message) - message.endswith("]"))
        sql = message[start:end]
        for span in query_credentials(sql, find):
            yield span._replace(start=start + span.start, end=start + span.end)
        if closing and closing["parameters"]:
            last = _END_OF_PARAMETERS().search(message, closing.end())
            end = last.start() if last else len(message)
            # Drivers order and name their parameters in many ways, so none is singled out.
            if binds_credential(sql, message[closing.end() : end]):
                yield Span(closing.end(), end)
    yield from _unconverted_values(message)


def fragment_credentials(text: str) -> Iterator[Range]:
    """Reads bits of SQL or code in other text, from where each starts to the end of its line."""
    functions = (name[::-1] for name in _CALL_BACKWARDS().findall(text[::-1]))
    if not (_HAS_COMPARISON(text) or any(map(credentials.may_take_credential, functions))):
        return
    position = 0
    while cue := _FRAGMENT().search(text, position):
        position = cue.end()
        name = cue["name"] or cue["alias"]
        if name and secrecy(name) is Secrecy.ORDINARY:
            continue
        if cue["function"] and not credentials.may_take_credential(cue["function"]):
            continue
        line = _REST_OF_LINE().match(text, position)
        start, position = cue.start(), line.end() if line else position
        code = _APOSTROPHE().sub("_", text[start:position])
        for reading in readings(code) if cue["user"] or contains_any(code, "'\"$") else ():
            for token in credentials.marked(reading.tokens):
                yield start + token.text_range[0], start + token.text_range[1]
            for bare in credentials.unquoted(reading.tokens) if cue["user"] else ():
                yield start + bare.start, start + bare.end


def binds_credential(sql: str, values: str = "") -> bool:
    """Tells whether a query's placeholders may take a credential, given their printed values."""
    value = "x1y2z3x4y5z6" if looks_random(values) else "x1"
    for reading in readings(_PLACEHOLDER().sub(f"'{value}'", sql)):
        if any(token.text == value for token in credentials.marked(reading.tokens)):
            return True
    return any(credentials.names_credential(reading.tokens) for reading in readings(sql))


def _is_credential_name(name: str) -> bool:
    return is_credential(name, None, Context.COLUMN)


def _unquoted(tokens: Sequence[Token]) -> Iterator[Span]:
    for start, end, quote in credentials.unquoted(tokens):
        yield Span(start, end, replacement=f"{quote}{MASK}{quote}")


def _in_code(sql: str, reading: Reading, in_text: list[Span]) -> Iterator[Span]:
    """Picks the text detectors' findings outside literals that are credentials in SQL too.

    `password = other` only compares two columns. So a finding counts if it looks random, or if the
    text is no SQL at all.
    """
    quoted = sorted(
        (token.start, token.end)
        for token in (*reading.tokens, *reading.comments)
        if token.is_string or token.kind is Kind.COMMENT
    )

    def is_code(position: int) -> bool:
        index = bisect_right(quoted, (position, len(sql))) - 1
        return index < 0 or position >= quoted[index][1]

    is_sql = not any(is_code(mark.start()) for mark in _NOT_SQL().finditer(sql))
    for span in in_text:
        found = sql[span.start : span.end]
        is_token = looks_random(found) and not re.search("['\"($]", found)
        if is_code(span.start) and (is_token or not is_sql):
            yield span


def _in_literals(sql: str, reading: Reading, in_text: list[Span], find: Find) -> Iterator[Span]:
    """Finds credentials in the text of each literal and comment."""
    whole = {(span.start, span.end) for span in in_text}
    for token in (*reading.tokens, *reading.comments):
        if not (token.is_string or token.kind is Kind.COMMENT):
            continue
        start, end = token.text_range
        # The secret half of an AWS key is known only by the literal before it.
        if (start, end) in whole and len(token.text) >= 40 and looks_random(token.text):
            yield Span(start, end)
            continue
        is_code = token.kind is Kind.COMMENT or sql[token.start] == "$"
        spans = merge(find(token.text, Syntax.MESSAGE if is_code else Syntax.PROSE))
        if not spans:
            continue
        if _stays_one_token(sql, token, substitute(token.text, spans)):
            yield from (one._replace(start=start + one.start, end=start + one.end) for one in spans)
        else:
            yield Span(start, end, replacement=f" {MASK} " if token.kind is Kind.COMMENT else MASK)


def _stays_one_token(sql: str, token: Token, masked: str) -> bool:
    """Tells whether a masked literal or comment still ends where it did.

    A mask that splits an escaped quote, or stands before a slash, would end it early.
    """
    start, end = token.text_range
    rewritten = sql[token.start : start] + masked + sql[end : token.end]
    if rewritten.startswith("/*") and "/*" in masked:
        return False
    was_closed = end < token.end
    return all(
        [each.text for each in (*reading.tokens, *reading.comments)] == [masked]
        and (reading.is_complete or not was_closed)
        for reading in readings(rewritten)
    )


def _unconverted_values(message: str) -> Iterator[Span]:
    """Finds the cell that a failed cast quotes, if the message names a credential's column."""
    values = [Span(*match.span(match.lastindex or 0)) for match in _UNCONVERTED().finditer(message)]
    rest = substitute(message, values) if values else ""
    if any(map(_is_credential_name, set(re.findall(r"\w+", rest)))):
        for span in values:
            value = message[span.start : span.end]
            if not (value.isidentifier() and _is_credential_name(value)):
                yield span
