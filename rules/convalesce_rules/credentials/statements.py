"""The statement, and the values bound to it, that SQLAlchemy appends to a driver's error."""

from __future__ import annotations

import re

from convalesce_rules.credentials.spans import MASK, lazy
from convalesce_rules.credentials.sql import mask_sql
from convalesce_rules.credentials.text import mask_text

# Line ends are spelt out where the error was printed inside another.
_STATEMENT = lazy(
    r"""(?<=\[SQL:\ )(?P<sql>.*?)
    (?: (?P<between>\](?:\n|\\n)\[parameters:\ )[^\n]*?(?=\]?(?:\n|\Z)|\]\\n\(Background)
      | (?=\](?:\n|\\n)(?:\(Background|\[SQL)|\]?\Z)
    )""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_PLACEHOLDER = lazy(r"(?i)\?|%s|%\(\w{1,128}\)s|(?<![:\w])[:$@]\w+")
_PASSWORD = lazy(r"(?i)(?:password|passwd|pwd)\b")


def mask_message(text: str) -> str:
    masked = mask_text(text)
    return _STATEMENT().sub(_mask_statement, masked) if "[sql: " in masked.lower() else masked


def _mask_statement(statement: re.Match[str]) -> str:
    sql = mask_sql(statement["sql"])
    if statement["between"] and _may_bind_credential(sql):
        # Drivers order and name their parameters in many ways, so none is singled out.
        return sql + statement["between"] + MASK
    return sql + statement.string[statement.end("sql") : statement.end()]


def _may_bind_credential(sql: str) -> bool:
    filled = _PLACEHOLDER().sub("'x'", sql)
    return _PASSWORD().search(sql) is not None or mask_sql(filled) != filled
