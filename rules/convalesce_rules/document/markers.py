"""Defines the markers that stand in for withheld data, and the reasons that are declared.

A marker is `{"redacted": true}`, with a `count` if it stands for a list. The few helpers for
reading a document's JSON are here too.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]

# A key in lower snake case, as a program names a field.
FIELD_NAME = r"[a-z]{1,24}(?:_[a-z]{1,24}){0,7}"

SAMPLE = "sample redacted"
COLUMN_VALUES = "column values redacted"
FINGERPRINTED = "values fingerprinted"
PARTITION = "partition value redacted"
PARAMETER = "parameter redacted"
EXCEPTION = "exception text redacted"
UNCLASSIFIED = "unclassified field redacted"
QUERY_NOT_SENT = "query not sent"
QUERY_CUT = "query cut"
CREDENTIAL = "credential masked"
SECRET = "secret redacted"
OWN_SECRET = "ingest key masked"
PERSONAL = "personal data masked"
SHAPED = "values reduced to their shape"
TEXT_CUT = "text cut"
CUT = "cut to fit"
TOO_DEEP = "nested too deeply"

REASONS = frozenset(
    {
        SAMPLE,
        COLUMN_VALUES,
        FINGERPRINTED,
        PARTITION,
        PARAMETER,
        EXCEPTION,
        UNCLASSIFIED,
        QUERY_NOT_SENT,
        QUERY_CUT,
        CREDENTIAL,
        SECRET,
        OWN_SECRET,
        PERSONAL,
        SHAPED,
        TEXT_CUT,
        CUT,
        TOO_DEEP,
        # Declared by the settings rules, and by a host as it builds the document.
        "result overwritten by GX",
        "bulk data",
        "cycle",
        "repeated too often",
        "datasource could not be read",
        "setting skipped",
        "settings not sent",
        "malformed setting",
        "limited to 500 names",
        "no key to fingerprint with",
    }
)


def is_declaration(item: Any) -> bool:
    """Tells whether an item of `excluded` is exactly a path and a reason."""
    return (
        type(item) is dict
        and len(item) == 2
        and type(item.get("path")) is type(item.get("reason")) is str
    )


def unique(declarations: Iterable[Json]) -> list[Json]:
    """Drops repeated declarations."""
    return list({(each["path"], each["reason"]): each for each in declarations}.values())


def marker_for(value: Any) -> Json:
    if type(value) is list:
        return {"redacted": True, "count": len(value)}
    return {"redacted": True}


def is_marker(value: Any) -> bool:
    """Tells whether a value is exactly a marker, so that no data can hide in a near copy of one."""
    return (
        type(value) is dict
        and value.get("redacted") is True
        and (len(value) == 1 or (len(value) == 2 and type(value.get("count")) is int))
    )


def is_field_name(key: str) -> bool:
    return re.fullmatch(FIELD_NAME, key) is not None


def child(container: Json, key: str) -> Json:
    """Gives the object under a key, or an empty one if something else is there."""
    value = container.get(key)
    return value if type(value) is dict else {}


def scalars_in(node: Any, *, keys: bool = True) -> set[Any]:
    """Gives every distinct string and number in a tree, and its objects' keys if asked."""
    found: set[Any] = set()
    waiting = [node]
    while waiting:
        node = waiting.pop()
        kind = type(node)
        if kind is dict:
            waiting += node.values()
            found.update(node if keys else ())
        elif kind is list:
            waiting += node
        elif kind is not bool and node is not None:
            found.add(node)
    return found


def text_of(value: str | float) -> str:
    """Gives a value as text. `7.0` is `7`, since pandas makes floats of integers with a gap."""
    is_whole = type(value) is float and value.is_integer() and abs(value) < 2**53
    return str(int(value) if is_whole else value)
