"""Lets each relay say in the state topic what it is doing. No promise depends on a report."""

import logging
import threading
import time
import uuid
from contextlib import suppress
from typing import Optional

from pydantic import ConfigDict

from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_relay.delivery.problems import LogThrottle
from convalesce_relay.state.layer import Layer
from convalesce_relay.state.log import REPORTS, StateLog, StoredRecord

_REPEAT_SECONDS = 60
_RETRY_SECONDS = 15
_EXPIRY_SECONDS = 150
_CLOSE_SECONDS = 2

log = logging.getLogger(__name__)


class RelayReport(StoredRecord):
    """What one running relay last said of itself."""

    # A later release may say more.
    model_config = ConfigDict(extra="ignore")

    id: str
    """Random, and new at each start."""
    name: str
    """Its `user@host`."""
    release: str
    group: str
    member_id: Optional[str] = None
    """Kafka's name for it in its group, once it has joined."""
    partitions: tuple[int, ...] = ()
    revision: Optional[int] = None
    """The newest revision that it obeys. None if the topic is bound to another destination."""
    purged: int = 0
    """The number of purged results that it knows of."""
    hold: Optional[str] = None
    has_fingerprint_key: bool = False
    settings: Layer = Layer()
    """The rules that it was given."""
    looser: tuple[str, ...] = ()
    """What its own settings would let cross, and the stored rules still withhold."""
    warnings: tuple[str, ...] = ()


def recent_reports(state: StateLog) -> list[RelayReport]:
    """Gives the reports of the last few minutes. A relay that was killed is still among them."""
    recent = (e for e in state.items(REPORTS) if time.time() - e.time < _EXPIRY_SECONDS)
    return sorted(filter(None, map(RelayReport.read, recent)), key=lambda report: report.name)


class ReportWriter:
    """Keeps one relay's report in the state topic, on a thread of its own."""

    def __init__(self, state: StateLog) -> None:
        self._state = state
        self.id = uuid.uuid4().hex
        self._key = REPORTS + self.id
        self._latest: Optional[tuple[RelayReport, int]] = None
        self._changed = threading.Event()
        self._is_closed = False
        self._thread = threading.Thread(target=self._keep_written, name="report", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def update(self, report: RelayReport) -> None:
        """Has the report written if it is new. It never waits."""
        # After a whole read, the topic may have lost the report.
        latest = report, self._state.whole_reads
        if latest != self._latest:
            self._latest = latest
            self._changed.set()

    def close(self) -> None:
        """Withdraws the report, if Kafka answers soon."""
        self._is_closed = True
        self._changed.set()
        if self._thread.is_alive():
            self._thread.join(_CLOSE_SECONDS)

    def _keep_written(self) -> None:
        throttle, pause, has_written = LogThrottle(log, time.monotonic), None, False
        while True:
            self._changed.wait(pause)
            self._changed.clear()
            if self._is_closed:
                break
            pause = _RETRY_SECONDS
            if self._latest is None or self._state.is_stale:
                continue
            report, _ = self._latest
            try:
                self._state.put({**dict.fromkeys(self._expired()), self._key: report.to_bytes()})
                pause, has_written = _REPEAT_SECONDS, True
            except (SetupProblem, SettingsError) as problem:
                throttle.warning(f"cannot report in topic {self._state.topic}: {problem}")
        if has_written:
            with suppress(SetupProblem, SettingsError):
                self._state.put({self._key: None})

    def _expired(self) -> list[str]:
        """Gives the keys that killed relays left behind, judged by Kafka's clock alone."""
        items = self._state.items(REPORTS)
        newest = max((item.time for item in items), default=0)
        return [item.key for item in items if newest - item.time > _EXPIRY_SECONDS]
