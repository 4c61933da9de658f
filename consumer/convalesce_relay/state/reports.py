"""Lets each relay say in the state topic what it is doing. No promise depends on a report."""

import time
import uuid
from typing import Optional

from pydantic import ConfigDict

from convalesce_relay.state.layer import Layer
from convalesce_relay.state.log import REPORTS, StateLog, StoredRecord

_REPEAT_SECONDS = 60
_EXPIRY_SECONDS = 150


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
    recent = (e for e in state.entries(REPORTS) if time.time() - e.time < _EXPIRY_SECONDS)
    return sorted(filter(None, map(RelayReport.read, recent)), key=lambda report: report.name)


class ReportWriter:
    """Keeps one relay's report in the state topic. Its calls wait for Kafka."""

    def __init__(self, state: StateLog) -> None:
        self._state = state
        self.id = uuid.uuid4().hex
        self._key = REPORTS + self.id
        self._written: Optional[RelayReport] = None
        self._written_at = 0.0
        self._whole_reads = 0

    def write(self, report: RelayReport) -> None:
        """Writes it if it has changed, may have been lost, or is about a minute old."""
        whole_reads, now = self._state.whole_reads, time.monotonic()
        unchanged = (report, whole_reads) == (self._written, self._whole_reads)
        if not unchanged or now - self._written_at > _REPEAT_SECONDS:
            self._state.put({**dict.fromkeys(self._expired()), self._key: report.to_bytes()})
            self._written, self._written_at, self._whole_reads = report, now, whole_reads

    def withdraw(self) -> None:
        if self._written:
            self._state.put({self._key: None})

    def _expired(self) -> list[str]:
        """Gives the keys that killed relays left behind, judged by Kafka's clock alone."""
        entries = self._state.entries(REPORTS)
        newest = max((entry.time for entry in entries), default=0)
        return [entry.key for entry in entries if newest - entry.time > _EXPIRY_SECONDS]
