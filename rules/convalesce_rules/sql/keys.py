"""Finds the strings that name something inside a column, such as the key in `doc ->> 'email'`.

A string like that names a column as a word does. Any other string is only a value.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from convalesce_rules.sql.lexer import NOTHING, Kind, Token, at
from convalesce_rules.text.neighbours import is_name_field

_PATH_OPERATORS = frozenset({"->", "->>", "#>", "#>>", ":"})
# The functions whose string arguments may be keys, such as `json_extract` and `get_path`.
_TAKES_KEYS = (
    r"json|variant|extract|^get|_get|element|map|path|xml|param|struct|object|hstore|flatten"
    r"|parse_url|regexp_substr|^substring|^split|^col$"
)


def path_keys(tokens: Sequence[Token]) -> Iterator[Token]:
    """Yields the keys of JSON operators, subscripts and functions. The tokens are not nested."""
    # For each open bracket, whether the strings that stand in it are keys.
    takes_keys = [False]
    before = earlier = NOTHING
    for token in tokens:
        if token.code == "(":
            is_cast = before.code == "cast" and (takes_keys[-1] or earlier.code in _PATH_OPERATORS)
            is_path = is_cast or before.code in _PATH_OPERATORS
            takes_keys.append(is_path or bool(re.search(_TAKES_KEYS, before.code)))
        elif token.code == "[":
            is_path = before.code == "array" and earlier.code in _PATH_OPERATORS
            takes_keys.append(is_path or before.ends_operand)
        elif token.code in (")", "]") and len(takes_keys) > 1:
            takes_keys.pop()
        elif before.code == ":" and earlier.kind is Kind.STRING:
            pass  # It is a value, as in `{'kind': 'password'}`.
        elif token.is_string and (
            takes_keys[-1] or before.code in _PATH_OPERATORS or token.text.startswith(("$.", "$["))
        ):
            yield token
        before, earlier = token, before


def row_keys(tokens: Sequence[Token]) -> Iterator[Token]:
    """Yields the strings that pick rows of names and values, as in `WHERE key = 'email'`."""
    for index, token in enumerate(tokens):
        if not (token.is_name and is_name_field(token.name)):
            continue
        if at(tokens, index - 1).code == "=" and at(tokens, index - 2).kind is Kind.STRING:
            yield tokens[index - 2]
        position = index + 1 + (at(tokens, index + 1).code == ")")
        if at(tokens, position).code in ("=", "==", "in", "like", "ilike", "when"):
            position += 1 + (at(tokens, position + 1).code == "(")
            while at(tokens, position).is_string:
                yield tokens[position]
                in_list = tokens[position - 1].code in ("(", ",")
                if not in_list or at(tokens, position + 1).code != ",":
                    break
                position += 2


def row_key_name(key: Token) -> str:
    """Gives the name that one of `row_keys` spells, without the wildcards of `LIKE`."""
    return key.name.strip("%")


def words(text: str) -> set[str]:
    """Gives the names that a key or a path may spell: all of it, and each word in it."""
    return {text, *re.findall(r"\w+", text)}
