"""Gives the JSON form of each kind of single value. docs/gx.md lists them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from datetime import MAXYEAR, MINYEAR, datetime, timedelta, timezone
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter, methodcaller
from typing import Any, Callable, Optional, TypeVar, Union

Scalar = Union[str, int, float, bool, None]
Value = TypeVar("Value")

SMALLEST_INTEGER = -(2**63)
LARGEST_INTEGER = 2**64 - 1


def lookup(table: Mapping[str, Value], kind: type) -> Optional[Value]:
    """Finds the nearest class's item by "package.Class", so that no library is imported."""
    for base in kind.__mro__:
        found = table.get(f"{base.__module__.partition('.')[0]}.{base.__name__}")
        if found is not None:
            return found
    return None


def text(value: str) -> str:
    """Gives text that can be written as UTF-8."""
    # Lone surrogates, which file names can contain, have no UTF-8 form.
    return str.encode(value, "utf-8", "backslashreplace").decode()


def _as_text(value: object) -> str:
    return text(str(value))


def _integer(value: Any) -> Scalar:
    number = int(value)
    # Decimal prints any length, where int refuses more than 4,300 digits.
    return number if SMALLEST_INTEGER <= number <= LARGEST_INTEGER else str(Decimal(number))


def _float(value: Any) -> Scalar:
    return float(value) if math.isfinite(value) else None


def _decimal(value: Decimal) -> Scalar:
    if not value.is_finite():
        return None
    nearest = float(value)
    if Decimal(repr(nearest)) == value:
        return nearest
    if SMALLEST_INTEGER <= value <= LARGEST_INTEGER and value == int(value):
        return int(value)
    return str(value)


def _bytes(value: Any) -> str:
    # GX's own JSON form, and what Convalesce already gets from the published plugin.
    return repr(bytes(value))


def _timestamp(value: Any) -> str:
    # pandas' own method is three times slower, and is needed only for what datetime cannot store.
    if value.nanosecond or not MINYEAR <= value.year <= MAXYEAR:
        return str(value.isoformat())
    return datetime.isoformat(value)


def as_datetimes(values: list[Any]) -> Optional[list[datetime]]:
    """Converts values of one class in one step, if they are zone-less or UTC pandas times."""
    if scalar_form(values[0].__class__) is not _timestamp:
        return None
    import numpy  # It is no dependency of ours, and pandas has loaded it.

    zone = values[0].tzinfo
    if zone not in (None, timezone.utc) or any(value.tzinfo is not zone for value in values):
        return None
    try:
        nanoseconds = numpy.fromiter(map(attrgetter("value"), values), "int64", len(values))
    except OverflowError:
        return None
    if (nanoseconds % 1000).any():
        return None
    return list((nanoseconds // 1000).view("datetime64[us]").tolist())


def _seconds(value: timedelta) -> Scalar:
    whole_microseconds = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
    nanoseconds = whole_microseconds * 1000 + getattr(value, "nanoseconds", 0)
    return _decimal(Decimal(f"{nanoseconds}e-9"))


def _numpy_seconds(value: Any) -> Scalar:
    import pandas  # It is no dependency of ours, and GX has loaded it.

    return None if pandas.isna(value) else _seconds(pandas.Timedelta(value))


def _numpy_time(value: Any) -> Scalar:
    written = str(value)
    return None if written == "NaT" else written


def _null(_: object) -> None:
    return None


_FORMS: dict[str, Callable[[Any], Scalar]] = {
    "builtins.NoneType": _null,
    "builtins.bool": bool,
    "builtins.int": _integer,
    "builtins.float": _float,
    "builtins.str": text,
    "builtins.bytes": _bytes,
    "builtins.bytearray": _bytes,
    "builtins.memoryview": _bytes,
    "builtins.type": attrgetter("__name__"),
    "decimal.Decimal": _decimal,
    "datetime.date": methodcaller("isoformat"),
    "datetime.time": methodcaller("isoformat"),
    "datetime.timedelta": _seconds,
    "re.Pattern": lambda pattern: _as_text(pattern.pattern),
    "numpy.bool": bool,
    "numpy.bool_": bool,
    "numpy.integer": int,
    "numpy.floating": _float,
    "numpy.longdouble": lambda value: _decimal(Decimal(str(value))),
    "numpy.datetime64": _numpy_time,
    "numpy.timedelta64": _numpy_seconds,
    "pandas.Timestamp": _timestamp,
    "pandas.NaTType": _null,
    "pandas.NAType": _null,
    # Only classes whose text is known to be the value itself: another's may contain a credential.
    **dict.fromkeys(
        (
            "builtins.complex",
            "builtins.slice",
            "datetime.tzinfo",
            "fractions.Fraction",
            "ipaddress._IPAddressBase",
            "pathlib.PurePath",
            "uuid.UUID",
            "numpy.complexfloating",
            "numpy.dtype",
            "pandas.ExtensionDtype",
            "pandas.Interval",
            "pandas.Period",
            "psycopg.Range",
            "psycopg2.Range",
            "shapely.BaseGeometry",
            "sqlalchemy.TextClause",
            "sqlalchemy.TypeEngine",
            # Asterisks, or for GX's subclass the `${VARIABLE}` template.
            "pydantic.SecretStr",
        ),
        _as_text,
    ),
}


@lru_cache(maxsize=1024)
def scalar_form(kind: type) -> Optional[Callable[[Any], Scalar]]:
    """Gives the function that turns this class into JSON. None if it is no single value."""
    return lookup(_FORMS, kind)
