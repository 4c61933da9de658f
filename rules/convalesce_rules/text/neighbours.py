"""Finds the values whose name is not their key, but another value that stands beside them.

In `{"field": "password", "new_value": "x"}`, the value `x` belongs to a column named `password`.
Rows, dicts and decoded text all use this one rule.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from convalesce_rules.text.randomness import looks_random
from convalesce_rules.text.spans import lazy

# These patterns see a key in lower case, without its separators.
_NAMING = (
    "key|field|variable|var|column|col|attribute|attr|property|prop|setting|option|parameter|param"
    "|config|header|label|env|preference|question"
)
_NAMED_THING = f"{_NAMING}|tag|cookie|secret|entry|item|element|meta"
# A field that contains another's name: `key`, `column`, `settingname`, `fieldchanged`.
_NAME_FIELD = lazy(
    rf"(?:k|name|loc|instancepath|{_NAMING}|.*(?:{_NAMED_THING})(?:name|path|id|code)"
    r"|.*(?:key|field|variable|column|attribute|property|setting|parameter))s?(?:changed|\d+)?"
)
_TIMES = "old|new|before|after|from|to|prev(?:ious)?|prior|current|orig(?:inal)?|default"
_TYPES = "str(?:ing)?|te?xt|char|int|num(?:ber|eric)?|float|json|blob|raw|data|contents?"
# A field that contains the value: `value`, `newvalue`, `before`, `stringval`, `v`.
_VALUE_FIELD = lazy(
    rf"(?:.*value|(?:{_NAMED_THING}|{_TIMES}|{_TYPES}|boot|reset)?val)s?(?:{_TIMES}|{_TYPES}|\d+|[xy])?"
    rf"|(?:changed?)?(?:{_TIMES})(?:{_TYPES}|setting)?|(?:{_NAMING})?(?:{_TYPES})"
    r"|v|setting|answer|rows|input|actual|received"
)
# These name a plain `value` alone.
_IDENTIFIERS = frozenset({"type", "id", "code", "slug", "path"})
# What Spark, .NET and pandas call the two parts of a pair.
_PARTS_OF_A_PAIR = {("_1", "_2"), ("Item1", "Item2"), ("0", "1"), ("first", "second")}
_SEPARATORS = lazy(r"[\W_]+")
_WORDS = lazy(r"[^\W\d]+(?:[ .-][^\W\d]+)*")
# A sign and the key before it, in reversed text: `re` finds a sign far sooner than a word.
_KEY_BACKWARDS = lazy(r"""[:=]\s*(?=['"]([^'"]{1,64})['"]|([\w.-]+))""")
# A mark of a list, XML, a form, CSV, YAML, an option, code, or a dict keyed by place.
_STRUCTURE = lazy(
    r"""[\[\]<>&\n\r(){](?:(?<![(){])|(?<=\()[^)]*[('"=:-]|(?<=\))\s*[=!~]|(?<=\{)['"]?(?:_?\d|Item1|first))"""
    r"|\A-"
)
_LONGEST_KEY = 64
# This keeps the work linear in a record that has hundreds of names and of values.
_VALUES_ON_EACH_SIDE = 32


class NamedValue(NamedTuple):
    """The value `container[slot]`, and the name that a neighbour gives it."""

    name: str
    container: Any
    slot: Any


def is_name_field(key: str) -> bool:
    """Tells whether a field of this name may have another field's name, as `option_name` does."""
    return len(key) <= _LONGEST_KEY and bool(_NAME_FIELD().fullmatch(_letters(key)))


@lru_cache(maxsize=1024)
def is_value_field(key: str) -> bool:
    """Tells whether a field of this name may contain the value of what a neighbour names."""
    return len(key) <= _LONGEST_KEY and bool(_VALUE_FIELD().fullmatch(_letters(key)))


def spells_a_value_field(text: str) -> bool:
    """Tells whether a text has a key such as `value=` or `"new":`, whose value may be named."""
    if text.count("=") + text.count(":") < 2:  # The name needs a key too.
        return False
    for quoted, bare in _KEY_BACKWARDS().findall(text[::-1]):
        if is_value_field((quoted or bare)[::-1]):
            return True
    return False


def names_nothing(text: str) -> bool:
    """Tells a text in which no structure or field lets a name stand for another value."""
    return not (_STRUCTURE().search(text) or spells_a_value_field(text))


def neighbours(node: dict[Any, Any] | list[Any]) -> list[NamedValue]:
    """Lists the values in a dict or a list that a neighbour names. One may have several names."""
    if isinstance(node, list):
        return list(_in_list(node))
    named: list[NamedValue] = []
    for name_key, value_key in _pairs_of_keys(keys := tuple(node)):
        if name_key != "path" or not _is_count_for_a_page(node, value_key):
            named += _in_record(node, node[name_key], value_key)
    if keys in _PARTS_OF_A_PAIR and _is_lone_pair([*node.values()]):
        named.append(NamedValue(node[keys[0]], node, keys[1]))
    return named


@lru_cache(maxsize=128)  # The rows of a table all have the same keys.
def _pairs_of_keys(keys: tuple[Any, ...]) -> list[tuple[str, str]]:
    """Pairs each field that may contain a name with the fields that may contain its value."""
    texts = [key for key in keys if isinstance(key, str)]
    places = [place for place, key in enumerate(texts) if is_value_field(key)]
    if not places:
        return []
    values = [texts[place] for place in places]
    # Whatever a `plugin` is, `plugin_name` goes with `plugin_value`.
    partners = {_letters(key).replace("value", "name") for key in values if "value" in key.lower()}
    if "value" in map(str.lower, values):
        partners |= _IDENTIFIERS
    if "op" in keys:  # A JSON Patch.
        partners.add("path")
    pairs: list[tuple[str, str]] = []
    for place, name in enumerate(texts):
        if is_name_field(name) or _letters(name) in partners:
            after = bisect_left(places, place)
            nearest = values[max(0, after - _VALUES_ON_EACH_SIDE) : after + _VALUES_ON_EACH_SIDE]
            pairs += ((name, value) for value in nearest if value != name)
    return pairs


def _is_count_for_a_page(record: dict[Any, Any], value_key: str) -> bool:
    """Tells `{"path": "/reset-password", "value": 12}` from a setting and from a JSON Patch."""
    path, value = record["path"], record[value_key]
    is_count = isinstance(value, (int, str)) and len(str(value)) < 6 and str(value).isdigit()
    return is_count and isinstance(path, str) and path.startswith("/") and "op" not in record


def _in_record(record: dict[Any, Any], name: Any, value_key: str) -> Iterator[NamedValue]:
    values = record[value_key]
    if isinstance(name, str):
        yield NamedValue(name, record, value_key)
    elif isinstance(name, dict):
        # Avro and DynamoDB wrap a value in its type. pandas keys each column by the rows' index.
        for slot, each in name.items():
            if isinstance(each, str) and len(name) == 1:
                yield NamedValue(each, record, value_key)
            elif isinstance(each, str) and isinstance(values, dict) and slot in values:
                yield NamedValue(each, values, slot)
    elif isinstance(name, list) and isinstance(values, list):
        # The names head one row, as in wal2json's records, or many, as in pandas' `split` form.
        is_table = all(isinstance(row, list) and len(row) == len(name) for row in values)
        for row in values if is_table else [values]:
            yield from _in_row(name, row)
    elif isinstance(name, list) and name and isinstance(name[-1], str):  # The steps of a path.
        yield NamedValue(name[-1], record, value_key)


def _in_row(names: list[Any], row: list[Any]) -> Iterator[NamedValue]:
    names = [name.get("name") if isinstance(name, dict) else name for name in names[: len(row)]]
    slots = {name: slot for slot, name in enumerate(names) if isinstance(name, str)}
    yield from (
        NamedValue(name, row, slot) for slot, name in enumerate(names) if isinstance(name, str)
    )
    for name_key, value_key in _pairs_of_keys(tuple(slots)):
        if isinstance(name := row[slots[name_key]], str):
            yield NamedValue(name, row, slots[value_key])


def _in_list(items: list[Any]) -> Iterator[NamedValue]:
    """Reads rows under a header, the pairs that `dict.items()` gives, and a command's options."""
    rows = [item for item in items if isinstance(item, list)]
    if rows:
        yield from _under_header(rows)
        yield from _in_pairs([row for row in rows if len(row) == 2 and isinstance(row[0], str)])
    if _is_lone_pair(items):
        yield NamedValue(items[0], items, 1)
    for slot, flag in enumerate(items[:-1], 1):
        if isinstance(flag, str) and flag.startswith("--") and "=" not in flag:
            yield NamedValue(flag, items, slot)


def _is_lone_pair(items: list[Any]) -> bool:
    """Alone, two names are as likely as a name and its value. So the second must look random."""
    is_pair = len(items) == 2 and isinstance(items[0], str) and isinstance(items[1], str)
    return is_pair and looks_random(items[1])


def _under_header(rows: list[list[Any]]) -> Iterator[NamedValue]:
    header = rows[0]
    if all(isinstance(name, str) for name in header):
        for row in rows[1:]:
            # Two cells that start with a word are more likely the next pair.
            is_pair = len(row) == 2 and isinstance(row[0], str) and _WORDS().fullmatch(row[0])
            if len(row) == len(header) and not is_pair:
                yield from _in_row(header, row)


def _in_pairs(pairs: list[list[Any]]) -> Iterator[NamedValue]:
    yield from (NamedValue(pair[0], pair, 1) for pair in pairs)
    by_key = {pair[0]: pair for pair in pairs}
    for name_key, value_key in _pairs_of_keys(tuple(by_key)):
        if isinstance(name := by_key[name_key][1], str):
            yield NamedValue(name, by_key[value_key], 1)


def _letters(key: str) -> str:
    return _SEPARATORS().sub("", key).lower()
