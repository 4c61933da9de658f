"""Tells from a query's tokens whether it names a credential, and which strings are credentials.

Each function takes the tokens of one reading, not nested, so that it also serves a query that was
cut short.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from convalesce_rules.sql.grammar import Tokens
from convalesce_rules.sql.keys import path_keys, row_key_name, row_keys
from convalesce_rules.sql.lexer import Kind, Token, at, with_neighbours
from convalesce_rules.text.names import Context, Secrecy, is_credential, secrecy
from convalesce_rules.text.neighbours import is_value_field
from convalesce_rules.text.randomness import looks_random
from convalesce_rules.text.spans import lazy

_BEFORE_TABLES = frozenset({"from", "join", "into", "update", "table"})
_COMPARISONS = frozenset({"=", "==", "!=", "<>", "<", ">", "<=", ">=", ":=", "=>", "in", "default"})
_PATTERN_MATCHES = frozenset({"like", "ilike", "rlike", "regexp", "~"})
_LINKS = _COMPARISONS | _PATTERN_MATCHES | {"between", "from", "when", "isin", "eq", "ne"}
# What may stand between a name and its operator, as in `lower(token)::text NOT IN`.
_BEFORE_TYPES = frozenset({"::", ":", "[", "as", "collate"})
_BEFORE_LINK = _BEFORE_TYPES | {")", "]", ".", "!", "not", "is", "distinct"}
_INSIDE_VALUE = frozenset({"||", "+", "binary", "array", "any", "*", "::", "text"})
_OPTION_LISTS = r"options?|with|secret|credentials|properties|connect|encryption|tblproperties"
# These are options only among other options. Elsewhere a string after one is just a value.
_EVERYDAY_WORDS = frozenset({"key", "auth", "sig", "signature", "pass", "sas"})

# Which arguments of a function, counted from 0, contain a credential. The first match counts.
_SECRET_ARGUMENTS = (
    (r"cryptbypassphrase$|(?<![a-z])crypt$|(?:(?<![a-z])|set|with)password$", (0,)),
    (r"(?:en|de)crypt_(?:string|bytes)$", (0,)),
    (r"pgp_pub_decrypt", (1, 2)),
    (r"_(?:en|de)crypt|hmac|basicauth|\.login$", (1,)),
    (r"(?:en|de)crypt\w{0,6}$", (1, 2)),
    (r"^s3$", (2,)),
    (r"^openrowset$", (3,)),
    (r"^(?:mysql|postgresql|mongodb|remote(?:secure)?)$", (4,)),
)
_HASHES = r"(?:md5|sha(?:1|2|256|512)|hashbytes|digest)$"
_SETTERS = r"(?:option|[gs]et|put|env|define|config|header|property|object|construct|map)$"
_TAKES_CREDENTIAL = lazy("|".join([*dict(_SECRET_ARGUMENTS), _HASHES, _SETTERS]))


class Unquoted(NamedTuple):
    """A credential that stands without quotes, and the quote that its mask needs."""

    start: int
    end: int
    quote: str


class _Call(NamedTuple):
    """An open bracket, and which of the arguments in it are credentials."""

    secret: tuple[int, ...] = ()
    argument: int = 0
    inside_secret: bool = False
    inside_hash: bool = False
    sets_options: bool = False


def names_credential(tokens: Tokens) -> bool:
    """Whether a query names a credential as a column, a key inside one, or an option."""
    tables = {token.start: token.name for token in _table_names(tokens)}
    for before, token, after in with_neighbours(tokens):
        if token.start in tables:
            continue
        if token.kind is Kind.STRING:
            is_key = after.code == "=>" or (after.code == ":" and before.code in ("{", ","))
            if (is_key or after.is_string) and _is_credential(token.text):
                return True
        elif token.is_name and _is_credential(token.text) and after.code != ".":
            return True
    if any(_is_credential(row_key_name(key)) for key in row_keys(tokens)) and any(
        token.is_name and is_value_field(token.name) for token in tokens
    ):
        return True
    keys = [*path_keys(tokens)]
    # What stands before a dot is a struct, unless it is one of the query's tables.
    table_names = set(tables.values())
    keys += (
        token
        for _, token, after in with_neighbours(tokens)
        if after.code == "." and token.is_name and token.name not in table_names
    )
    return any(_is_credential(word) for key in keys for word in re.findall(r"\w+", key.text))


def marked(tokens: Tokens) -> Iterator[Token]:
    """Yields the strings that a name, a keyword or a function marks as credentials."""
    yield from _by_place(tokens)
    yield from _inserted(tokens)
    position = 0
    for index, token in enumerate(tokens):
        if index < position or not (token.is_name or token.is_string):
            continue
        if _starts_phrase(tokens, index):
            values, position = _value_at(tokens, index + 1)
            yield from values
        elif secrecy(token.text) is not Secrecy.ORDINARY:
            values, position = _compared(tokens, index)
            values += _named_after(tokens, index)
            yield from (each for each in values if _is_secret_under(token.text, each))


def unquoted(tokens: Tokens) -> Iterator[Unquoted]:
    """Yields passwords without quotes: Oracle's `IDENTIFIED BY x`, and Spark's `SET a.b.key=x`."""
    for index, token in enumerate(tokens):
        if token.code == "identified" and at(tokens, index + 1).code == "by":
            value = at(tokens, index + 2)
            is_bare = value.kind in (Kind.WORD, Kind.NUMBER)
            if is_bare and value.code not in ("password", "values", "random"):
                yield Unquoted(value.start, tokens[_end_of_run(tokens, index + 2)].end, '"')
        elif token.code == "set" and at(tokens, index + 2).code == ".":
            sign = index + 2
            while at(tokens, sign).code in (".", "-"):
                sign += 2
            name = "".join(each.text for each in tokens[index + 1 : sign])
            value = at(tokens, sign + 1)
            is_bare = bool(value.text) and not value.is_string and value.code not in ("$", ";")
            is_setting = at(tokens, sign).code == "=" and name.count(".") > 1
            if is_setting and is_bare and is_credential(name, None, Context.OPTION):
                yield Unquoted(value.start, tokens[_end_of_run(tokens, sign + 1)].end, "'")


def may_take_credential(function: str) -> bool:
    """Whether `marked` looks at the arguments of a function of this name."""
    return bool(_TAKES_CREDENTIAL().search(function.lower()))


def _table_names(tokens: Tokens) -> Iterator[Token]:
    """Yields the parts of each table's name. No table follows `trim(a FROM` or `DISTINCT FROM`."""
    in_query = [True]
    is_table = False
    for before, token, after in with_neighbours(tokens):
        if is_table:
            yield token
        if token.code == "(":
            in_query.append(False)
        elif token.code == ")" and len(in_query) > 1:
            in_query.pop()
        in_query[-1] |= token.code == "select"
        starts = token.code in _BEFORE_TABLES and in_query[-1] and before.code != "distinct"
        is_table = starts or (is_table and "." in (token.code, after.code))


def _is_credential(name: str) -> bool:
    return secrecy(name) is Secrecy.CREDENTIAL


def _is_secret_under(name: str, value: Token) -> bool:
    """Whether a string that meets a column of this name is a credential."""
    is_column = value.kind is Kind.QUOTED and value.text.isidentifier()
    if is_column and secrecy(value.text) is not Secrecy.ORDINARY:
        return False
    return is_credential(name, value.text, Context.COLUMN)


def _secret_arguments(function: str) -> tuple[int, ...]:
    return next((places for name, places in _SECRET_ARGUMENTS if re.search(name, function)), ())


def _by_place(tokens: Tokens) -> Iterator[Token]:
    """Yields a cipher's key, a hash's salt, and the value of an option such as `token`."""
    calls = [_Call()]
    for index, (before, token, _) in enumerate(with_neighbours(tokens)):
        call = calls[-1]
        is_secret = call.inside_secret or call.argument in call.secret
        if token.code in ("(", "["):
            name = at(tokens, index - 2).code if before.code == "=" else before.code
            name = f".{name}" if name == "login" and at(tokens, index - 2).code == "." else name
            is_hash = call.inside_hash or bool(re.search(_HASHES, name))
            sets_options = bool(re.fullmatch(_OPTION_LISTS, name) or re.search(_SETTERS, name))
            secret = () if before.code == "=" else _secret_arguments(name)
            calls.append(_Call(secret, 0, is_secret, is_hash, sets_options))
        elif token.code in (")", "]") and len(calls) > 1:
            calls.pop()
        elif token.code in (",", ";"):
            calls[-1] = call._replace(argument=call.argument + 1)
        elif token.is_string and (
            is_secret
            or (call.inside_hash and looks_random(token.text))
            or _is_option(tokens, index, in_list=call.sets_options)
        ):
            yield token


def _is_option(tokens: Tokens, index: int, *, in_list: bool) -> bool:
    """Whether the string at an index is the value of an option with a credential's name."""
    link = at(tokens, index - 1).code
    if link == ":" and at(tokens, index - 3).code in ("{", ","):  # `{'token': 'x'}` in DuckDB.
        return _is_secret_under(at(tokens, index - 2).text, tokens[index])
    has_link = link in ("=", "=>", ":=", "to", ",")
    name, before = at(tokens, index - 1 - has_link), at(tokens, index - 2 - has_link)
    if before.code == "pragma" and name.code in ("key", "rekey"):
        return True
    if not (name.is_name or name.is_string) or secrecy(name.text) is Secrecy.ORDINARY:
        return False
    if link == ",":  # It may be a list of columns, so two of call, name and value must tell.
        signs = in_list + _is_credential(name.text) + looks_random(tokens[index].text)
        follows_flag = name.text.startswith("--") and not tokens[index].text.startswith("--")
        return name.is_string and signs + follows_flag > 1
    if name.name in _EVERYDAY_WORDS:
        return link != "=" and looks_random(tokens[index].text)
    if has_link:
        return in_list or link != "=" or before.code == "set"
    is_alias = before.code in _BEFORE_TABLES or before.code in ("select", ".")
    return tokens[index].kind is Kind.STRING and not is_alias


def _starts_phrase(tokens: Tokens, index: int) -> bool:
    """Tells whether `IDENTIFIED BY 'x'`, or the `REPLACE 'y'` after it, starts at an index."""
    code = tokens[index].code
    is_replaced = code == "replace" and at(tokens, index - 1).is_string
    return code == "identified" or (is_replaced and at(tokens, index + 1).is_string)


def _value_at(tokens: Tokens, index: int) -> tuple[list[Token], int]:
    """Gives the string that ends a phrase, and the index after it."""
    if at(tokens, index).code == "with":
        index += 2
    while at(tokens, index).code in ("by", "as", "password", "values"):
        index += 1
    return _operand(tokens, index) if at(tokens, index).is_string else ([], index)


def _compared(tokens: Tokens, index: int) -> tuple[list[Token], int]:
    """Gives the strings that the name at an index is compared with, and the index after them."""
    link = index + 1
    is_key = at(tokens, link).code in (")", "]") or at(tokens, index - 1).code in ("->", "->>")
    if tokens[index].kind is Kind.STRING and not is_key:
        return [], link
    while at(tokens, link).code in _BEFORE_LINK and link < index + 8:
        link += 1 + (tokens[link].code in _BEFORE_TYPES)
    code = at(tokens, link).code
    if code not in _LINKS or (code == "from" and tokens[link - 1].code != "distinct"):
        return [], index + 1
    values, end = _operand(tokens, link + 1)
    if code == "between" and at(tokens, end).code == "and":
        upper, end = _operand(tokens, end + 1)
        values += upper
    if code in _PATTERN_MATCHES:  # A pattern with wildcards checks a format, and stays.
        values = [each for each in values if not re.search(r"[][%\\^*+{|]", each.text)]
    return values, end


def _operand(tokens: Tokens, start: int) -> tuple[list[Token], int]:
    """Gives the strings in the list, call or concatenation at an index, and the index after it."""
    values: list[Token] = []
    depth = 0
    for index in range(start, len(tokens)):
        token, after = tokens[index], at(tokens, index + 1)
        depth += (token.code in ("(", "[")) - (token.code in (")", "]"))
        is_call = token.is_name and after.code == "("
        continues = token.is_string or token.code in _INSIDE_VALUE or token.code in (")", "]")
        if depth < 0 or token.code == "select" or not (depth or is_call or continues):
            return values, index
        if token.is_string and after.code != ".":
            values.append(token)
    return values, len(tokens)


def _named_after(tokens: Tokens, index: int) -> list[Token]:
    """Gives the string before the name at an index, as in `'x' AS token` and `'x' = t.token`."""
    link = index - 1 - 2 * (at(tokens, index - 1).code == ".")
    value = at(tokens, link - 1)
    is_linked = at(tokens, link).code in ("as", "=", "==", "<>", "!=")
    return [value] if is_linked and value.kind is Kind.STRING else []


def _inserted(tokens: Tokens) -> Iterator[Token]:
    """Yields what `INSERT INTO t (a, token) VALUES ...` puts into a credential's column."""
    columns: list[str] = []
    in_rows = is_insert = False
    depth = argument = 0
    for token in tokens:
        depth += (token.code == "(") - (token.code == ")")
        if token.code in ("insert", ";"):
            columns, in_rows, is_insert, depth = [], False, token.code == "insert", 0
        elif not is_insert:
            continue
        elif depth == 0:
            in_rows, argument = in_rows or token.code == "values", 0
        elif depth == 1 and token.code == ",":
            argument += 1
        elif not in_rows:
            columns += [token.text] * (token.kind is not Kind.SIGN)
        elif (
            token.is_string
            and argument < len(columns)
            and _is_secret_under(columns[argument], token)
        ):
            yield token


def _end_of_run(tokens: Tokens, index: int) -> int:
    """Gives the last of the tokens that stand together from an index, without space or `;`."""
    while (after := at(tokens, index + 1)).start == tokens[index].end and after.code != ";":
        index += 1
    return index
