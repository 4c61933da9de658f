"""Copies GX's objects into a tree of plain JSON data. Whatever is left out is declared."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from functools import lru_cache
from itertools import chain
from typing import Any, Optional, Union

import orjson

from convalesce_emit_gx.serialize.containers import frame_rows, is_live, is_pandas_frame, opener
from convalesce_emit_gx.serialize.scalars import (
    LARGEST_INTEGER,
    SMALLEST_INTEGER,
    Scalar,
    as_datetimes,
    lookup,
    scalar_form,
)

Excluded = list[dict[str, str]]
# The parent's place, the key or index there, and the depth.
Location = tuple[Any, Union[str, int], int]

_MAX_DEPTH = 64
_NESTED_REPEAT_BYTES = 1_000_000
# From this length on, a round trip through orjson beats a loop.
_LONG_LIST = 24
_LONG_LIST_OF_ROWS = 4
# orjson's own forms of these differ from ours.
_HAND_OVER = (
    orjson.OPT_PASSTHROUGH_DATACLASS
    | orjson.OPT_PASSTHROUGH_DATETIME
    | orjson.OPT_PASSTHROUGH_SUBCLASS
)
# JSON gives a value of these back as it was, if it takes it at all.
_UNCHANGED = {str, int, bool, type(None)}
_ROWS = ({dict}, {list}, {tuple})
_INFINITY = float("inf")

# Where GX keeps the validated frame. Early 1.x has already turned it into a list of rows.
_FRAME_PLACES = {
    ("active_batch_definition", "batch_identifiers", "dataframe"),
    ("meta", "batch_parameters", "dataframe"),
    ("meta", "batch_spec", "batch_data"),
    ("batch_spec", "batch_identifiers", "dataframe"),
}
_FRAME_KEYS = {place[-1] for place in _FRAME_PLACES}
_FAILING_ROWS_PLACES = {("result", "unexpected_rows"), ("details", "unexpected_rows")}


def to_plain(value: Any, excluded: Excluded) -> Any:
    """Copies `value`, and never raises. Declared paths start at `value`."""
    return _Walk(excluded).plain(value, (None, "", 0))


class _Walk:
    """One copy of one value. It tracks shared containers, so that cycles and repeats end."""

    def __init__(self, excluded: Excluded) -> None:
        self._excluded = excluded
        # By a container's id, the bytes that repeats took up inside it. None until it is written.
        self._seen: dict[int, Optional[int]] = {}
        # An id is a container's own only while it lives.
        self._alive: list[Any] = []
        self._repeated_bytes = 0
        self._allowance = _NESTED_REPEAT_BYTES

    def plain(self, value: Any, place: Location) -> Any:
        try:
            kind = type(value)
            if kind is not dict and kind is not list and (form := scalar_form(value.__class__)):
                return form(value)
            if place[1] in _FRAME_KEYS and _steps(place)[-3:] in _FRAME_PLACES:
                self._leave_out(place, "bulk data")
                return "<DATAFRAME>"  # as later GX writes it
            identity = id(value)
            if identity in self._seen:
                return self._repeat(value, place)
            if place[2] > _MAX_DEPTH:
                return self._leave_out(place, "nested too deeply")
            self._alive.append(value)
            self._seen[identity], before = None, self._repeated_bytes
            try:
                if kind is dict:
                    return self._dict(value, place)
                return self._list(value, place) if kind is list else self._other(value, place)
            finally:
                self._seen[identity] = self._repeated_bytes - before
        except Exception:  # one odd object must not cost the whole result
            return self._leave_out(place, f"{type(value).__name__} could not be read")

    def _repeat(self, value: Any, place: Location) -> Any:
        """Writes a shared container in full again. Only repeats within repeats can multiply."""
        nested_bytes = self._seen[id(value)]
        if nested_bytes is None:
            return self._leave_out(place, "cycle")
        if nested_bytes > self._allowance:
            return self._leave_out(place, "repeated too often")
        self._allowance -= nested_bytes
        del self._seen[id(value)]
        plain = self.plain(value, place)
        self._seen[id(value)] = nested_bytes
        self._repeated_bytes += len(orjson.dumps(plain))
        return plain

    def _other(self, value: Any, place: Location) -> Any:
        kind = value.__class__
        if open_up := opener(kind):
            parts = open_up(value)
            return self._dict(parts, place) if type(parts) is dict else self.plain(parts, place)
        if is_pandas_frame(kind) and _steps(place)[-2:] in _FAILING_ROWS_PLACES:
            return self._list(frame_rows(value), place)
        reason = "bulk data" if is_live(kind) else f"{kind.__name__} has no JSON form"
        return self._leave_out(place, reason)

    def _dict(self, source: dict[Any, Any], place: Location) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        for key, value in source.items():
            if type(key) is not str or not key.isascii():
                key = _free_key(key, source, plain)
            # Nearly every value of a result passes one of these tests, which saves a call.
            kind = type(value)
            if (
                (kind is str and value.isascii())
                or value is None
                or kind is bool
                or (kind is int and SMALLEST_INTEGER <= value <= LARGEST_INTEGER)
                or (kind is float and -_INFINITY < value < _INFINITY)
            ):
                plain[key] = value
            elif kind is dict and not value:
                plain[key] = {}
            elif kind is list and not value and key not in _FRAME_KEYS:
                plain[key] = []
            else:
                plain[key] = self.plain(value, (place, key, place[2] + 1))
        return plain

    def _list(self, source: list[Any], place: Location) -> Any:
        shortest = _LONG_LIST_OF_ROWS if source and type(source[0]) is dict else _LONG_LIST
        if len(source) >= shortest and (flat := _flat_copy(source)) is not None:
            return flat
        depth = place[2] + 1
        return [
            value
            if ((kind := type(value)) is str and value.isascii())
            or (kind is int and SMALLEST_INTEGER <= value <= LARGEST_INTEGER)
            or (kind is float and -_INFINITY < value < _INFINITY)
            else self.plain(value, (place, index, depth))
            for index, value in enumerate(source)
        ]

    def _leave_out(self, place: Location, reason: str) -> dict[str, bool]:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in _steps(place))
        self._excluded.append({"path": "".join(steps).removeprefix("."), "reason": reason})
        return {"redacted": True}


def _steps(place: Location) -> tuple[Union[str, int], ...]:
    parent, step, _ = place
    return (*_steps(parent), step) if parent else ()


def _flat_copy(source: list[Any]) -> Any:
    """Copies a list of single values, or of rows of them, at C's speed. Gives None for others."""
    kinds = set(map(type, source))
    try:
        if kinds <= _UNCHANGED:
            orjson.dumps(source)
            return source.copy()
        if len(kinds) == 1 and (times := as_datetimes(source)):
            zone = orjson.OPT_NAIVE_UTC if source[0].tzinfo else 0
            return orjson.loads(orjson.dumps(times, option=zone))
        if kinds in _ROWS and len(set(map(id, source))) == len(source):
            rows = map(dict.values, source) if dict in kinds else source
            kinds = set(map(type, chain.from_iterable(rows)))
        options = _options(frozenset(kinds))
        return options and orjson.loads(orjson.dumps(source, default=_scalar, option=options))
    except orjson.JSONEncodeError:  # a huge integer, a surrogate or an odd key
        return None


@lru_cache(maxsize=256)
def _options(kinds: frozenset[type]) -> Optional[int]:
    """Gives the options under which orjson writes these classes as we do, if there are any."""
    # Anything deeper may contain shared containers, which orjson would write out without end.
    if not all(map(scalar_form, kinds)):
        return None
    # Of numpy's values, orjson writes only the integers as we do.
    integers = {scalar_form(kind) for kind in kinds if kind.__module__ == "numpy"} == {int}
    return _HAND_OVER | (orjson.OPT_SERIALIZE_NUMPY if integers else 0)


def _scalar(value: Any) -> Scalar:
    form = scalar_form(value.__class__)
    if form is None:
        raise TypeError
    return form(value)


def _key_part(key: Any) -> Any:
    if isinstance(key, tuple):
        parts = [_key_part(part) for part in key]
        return key._make(parts) if hasattr(key, "_make") else tuple(parts)
    form = scalar_form(key.__class__)
    if form:
        return form(key)
    if lookup({"great_expectations.DataContextKey": True, "enum.Enum": True}, type(key)):
        return str(key)
    return type(key).__name__


def key_text(key: Any) -> str:
    """Gives GX's `str(key)`, without the class names that numpy and others print in a tuple."""
    return str(_scalar(str(key if isinstance(key, date) else _key_part(key))))


def _free_key(key: Any, source: Mapping[Any, Any], taken: Mapping[str, Any]) -> str:
    """Gives a key as text that no other key of the same dict has."""
    name = key_text(key)
    if isinstance(key, str) and name == key:
        return name
    # 1 and "1" are different keys until both are text.
    while name in source or name in taken:
        name = f"{name} #{len(taken) + 1}"
    return name
