"""Remembers how far hosts' clocks have run ahead of Kafka's.

Kafka can seek only by the time at which it appended a record. An event from a host whose clock is
ahead was appended before its own time, so a search for it must begin that much earlier. Relays
note each day's leads in the state topic, rounded up so that a day needs few keys.
"""

import math
from typing import Callable

from convalesce_relay.state.log import StateLog

_PREFIX = "clock-lead/"
_DAY_SECONDS = 86_400
USUAL_LEAD_SECONDS = 60
"""A lead that every search allows for, and that is therefore not noted."""


class ClockLeads:
    """The days on which events were dated ahead of Kafka's clock, and by how much."""

    def __init__(self, state: StateLog) -> None:
        self._state = state
        self._noted: set[str] = set()
        self._stored: set[str] = set()

    def note(self, emitted: float, appended: float) -> None:
        """Notes an event's own time and Kafka's, in Unix seconds. Never blocks."""
        if emitted - appended > USUAL_LEAD_SECONDS:
            lead = 2 ** math.ceil(math.log2(emitted - appended))
            self._noted.add(f"{_PREFIX}{int(appended // _DAY_SECONDS)}/{lead}")

    def flush(self) -> None:
        """Blocks until what was noted is stored, or raises `SetupProblem`."""
        if new := self._noted - self._stored:
            self._state.put(dict.fromkeys(new, b"1"))
            self._stored |= new

    def earliest_append(self, since: float, oldest: Callable[[], float]) -> float:
        """Gives the earliest time at which Kafka appended a noted event dated `since` or later.

        `oldest` gives the time of the topic's oldest record. Notes from before then are ignored.
        """
        earliest = since - USUAL_LEAD_SECONDS
        self._state.refresh()
        for item in self._state.items(_PREFIX):
            day, lead = map(int, item.key.removeprefix(_PREFIX).split("/"))
            day_end = (day + 1) * _DAY_SECONDS
            if since - lead < day_end and oldest() < max(day_end, item.time):
                earliest = min(earliest, max(day * _DAY_SECONDS, since - lead))
        return earliest
