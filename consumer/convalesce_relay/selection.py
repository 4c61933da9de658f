"""Decides which events a command is about. `events.contents` looks inside them."""

import fnmatch
import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import Optional

from pydantic import TypeAdapter

from convalesce_events.errors import SettingsError
from convalesce_events.event import Summary

_AGE_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_time(text: str, now: datetime, option: str) -> datetime:
    """Reads ISO 8601, in UTC unless it says otherwise, or an age such as `2h` or `1h30m`."""
    text = text.strip()
    try:
        if re.fullmatch(r"(?i)(\d+(\.\d+)? ?[smhdw] ?)+", text):
            # Only after a larger unit, as in 1H30M, is a capital M plainly minutes.
            if re.match(r"[\d. ]+M", text):
                raise SettingsError(
                    f"{option} {text!r} could mean months or minutes: "
                    "write minutes as in 90m, and a month as 30d"
                )
            parts = re.findall(r"([\d.]+) ?([smhdw])", text.lower())
            ages = (timedelta(**{_AGE_UNITS[unit]: float(count)}) for count, unit in parts)
            return now - sum(ages, timedelta())
        # pydantic would take a bare number for a Unix time.
        if re.match(r"\d{4}-", text):
            moment = TypeAdapter(datetime).validate_python(text)
            return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    except (ValueError, OverflowError):
        pass
    raise SettingsError(
        f"{option} {text!r} is not a time: give one such as 2026-03-01T12:00:00Z, "
        "or an age such as 90m, 2h or 7d"
    )


@dataclass(frozen=True)
class Filters:
    """The filter options of a command. None, or nothing, matches any event."""

    checkpoint: Optional[str] = None
    suite: Optional[str] = None
    datasource: Optional[str] = None
    asset: Optional[str] = None
    host: Optional[str] = None
    failed_only: bool = False
    # Each is KEY=GLOB.
    labels: tuple[str, ...] = ()
    # An event needs only one of the texts, and one of the columns. `match` looks at neither.
    contains: tuple[str, ...] = field(default=(), repr=False)
    columns: tuple[str, ...] = ()

    @property
    def looks_inside(self) -> bool:
        return bool(self.contains or self.columns)

    def __post_init__(self) -> None:
        for option, texts in (("--contains", self.contains), ("--column", self.columns)):
            if not all(text.strip() for text in texts):
                raise SettingsError(f"{option} was given nothing to look for")
        for label in self.labels:
            if not re.match(r"\s*[^=\s][^=]*=", label):
                raise SettingsError(
                    f"--label {label!r} is not KEY=GLOB: give one such as dag_id=orders_*"
                )

    def match(self, event: Summary) -> bool:
        """Tests an event. One validation must satisfy every filter that concerns validations."""
        if not (
            _matches(self.checkpoint, event["checkpoint"])
            and _matches(self.host, event["host"])
            and all(_has_label(label, event["labels"]) for label in self.labels)
        ):
            return False
        if (self.suite, self.datasource, self.asset) == (None, None, None):
            return not (self.failed_only and event["success"])
        return any(
            _matches(self.suite, validation["suite"])
            and _matches(self.datasource, validation["datasource"])
            and _matches(self.asset, validation["asset"])
            and not (self.failed_only and validation["success"])
            for validation in event["validations"]
        )


@dataclass(frozen=True)
class Selection:
    """The events that a command is about: a range of times, and filters."""

    since: Optional[datetime]
    until: Optional[datetime]
    filters: Filters

    @classmethod
    def parse(cls, since: Optional[str], until: Optional[str], filters: Filters) -> "Selection":
        now = datetime.now(timezone.utc)
        start = None if since is None else parse_time(since, now, "--since")
        end = None if until is None else parse_time(until, now, "--until")
        if start and end and end <= start:
            raise SettingsError("--until is not after --since, so the range is empty: swap them")
        return cls(start, end, filters)

    @property
    def is_everything(self) -> bool:
        return self == Selection(None, None, Filters())

    def covers_time(self, moment: float) -> bool:
        """Tests a time in Unix seconds."""
        return (self.since is None or moment >= self.since.timestamp()) and (
            self.until is None or moment < self.until.timestamp()
        )

    def match(self, event: Summary) -> bool:
        moment = event["emitted_at"]
        return (
            (self.since is None or moment >= self.since)
            and (self.until is None or moment < self.until)
            and self.filters.match(event)
        )


def _has_label(wanted: str, labels: dict[str, str]) -> bool:
    key, _, glob = wanted.partition("=")
    return any(
        name.casefold() == key.strip().casefold() and _matches(glob.strip(), value)
        for name, value in labels.items()
    )


def _matches(glob: Optional[str], name: Optional[str]) -> bool:
    return glob is None or _pattern(glob).match(name or "") is not None


@lru_cache(maxsize=16)
def _pattern(glob: str) -> "re.Pattern[str]":
    return re.compile(fnmatch.translate(glob), re.IGNORECASE)
