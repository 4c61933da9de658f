"""Lets the event loop wait for Kafka's acknowledgements, and watches whether Kafka is there."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Optional

from convalesce_emit_gx.errors import Unavailable
from convalesce_emit_gx.kafka import KafkaPublisher
from convalesce_emit_gx.publisher import ASSUMED_LIMIT_BYTES, Delivery, Record, Status
from convalesce_emit_gx.waiting import Deadline
from convalesce_events.config.environment import Variables
from convalesce_gateway.errors import Refusal, TooLargeForTopic, TryAgain

logger = logging.getLogger("convalesce_gateway")

# Hardly any topic refuses a record or a batch this small.
_SMALLEST_LIMIT_BYTES = 32_768
_TUNING = {
    "linger.ms": 2,
    "batch.size": _SMALLEST_LIMIT_BYTES,
    # librdkafka keeps a copy of each record until Kafka answers.
    "queue.buffering.max.kbytes": 48_000,
}
_POLL_SECONDS = 0.001
_PROBE_INTERVAL_SECONDS = 2
# Kafka can show the topic and still refuse every event, as when an ACL is missing.
_UNREADY_AFTER_FAILURE_SECONDS = 10
_UNREACHABLE = "Kafka cannot be reached"
_NOT_ACKNOWLEDGED = "Kafka did not acknowledge the events"


@dataclass
class _Waiting:
    """One request's wait for Kafka."""

    records: Sequence[Record]
    end: float
    over: asyncio.Future[None]
    # None until the records have been sent.
    deliveries: Optional[Sequence[Delivery]] = None


class AsyncPublisher:
    """A host's Kafka publisher, adapted for the event loop.

    A thread of its own makes the calls that block. All public methods run on the loop.
    """

    def __init__(self, variables: Variables, topic: str, timeout: float) -> None:
        self._publisher = KafkaPublisher(variables, topic, timeout, _TUNING)
        self._timeout = timeout
        self._waiting: list[_Waiting] = []
        self._failed_at: Optional[float] = None
        self._reported: Optional[str] = None
        self._closing = threading.Event()
        self._probed: asyncio.Event
        # Stands in for the topic's limit where Kafka does not tell it.
        self._assumed_limit = min(ASSUMED_LIMIT_BYTES, self._publisher.client_limit)
        self._limit_is_stale = False
        self.max_record_bytes = self._assumed_limit

    def start(self) -> None:
        self._probed = asyncio.Event()
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._watch, args=(loop,), daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        self._publisher.close(0.3)

    @property
    def ready(self) -> bool:
        failed_at = self._failed_at
        if failed_at and time.monotonic() - failed_at < _UNREADY_AFTER_FAILURE_SECONDS:
            return False
        return self._probed.is_set() and not self._publisher.outage

    async def wait_for_first_probe(self) -> None:
        await self._probed.wait()

    def require_connection(self) -> None:
        if self._publisher.outage:
            raise TryAgain(_UNREACHABLE)

    async def publish(self, records: Sequence[Record], *, repackable: bool) -> None:
        """Returns once every in-sync replica has every record, or else raises `Refusal`.

        `repackable` says that the sender's next try can give smaller records.
        """
        self.require_connection()
        if not records:
            return
        loop = asyncio.get_running_loop()
        waiting = _Waiting(records, time.monotonic() + self._timeout, loop.create_future())
        if not self._waiting:
            loop.call_later(_POLL_SECONDS, self._poll)
        self._waiting.append(waiting)
        await waiting.over
        if waiting.deliveries is None:
            raise TryAgain(_UNREACHABLE)
        failed = next((each for each in waiting.deliveries if not each.acknowledged), None)
        if failed:
            raise self._refusal_for(failed, repackable)
        self._failed_at = None

    def _poll(self) -> None:
        """Sends the records that have gathered, and ends each wait that is over.

        Sending each request's records at once would wake librdkafka's thread for each, and a
        thread that polled would fight the loop for the GIL.
        """
        self._publisher.poll(0)
        now, outage, still_waiting = time.monotonic(), self._publisher.outage, []
        for waiting in self._waiting:
            if waiting.deliveries is None and not outage:
                waiting.deliveries = self._publisher.send(waiting.records)
            settled = all(each.settled for each in waiting.deliveries or ())
            if not (settled or outage or now >= waiting.end):
                still_waiting.append(waiting)
            elif not waiting.over.done():
                waiting.over.set_result(None)
        self._waiting = still_waiting
        if still_waiting:
            asyncio.get_running_loop().call_later(_POLL_SECONDS, self._poll)

    def _refusal_for(self, failed: Delivery, repackable: bool) -> Refusal:
        if failed.too_large:
            lowered = max(failed.record.size // 2, _SMALLEST_LIMIT_BYTES)
            can_shrink = repackable and lowered < failed.record.size
            self.max_record_bytes = self._assumed_limit = min(self.max_record_bytes, lowered)
            self._limit_is_stale = True
            return TryAgain(_NOT_ACKNOWLEDGED) if can_shrink else TooLargeForTopic()
        if failed.status is Status.INVALID:
            return Refusal(422, "Kafka refused an event as not valid: see the broker's log")
        self._failed_at = time.monotonic()
        if not self._publisher.outage:
            self._publisher.report_outage(self._publisher.explain(failed))
            self._report(self._publisher.outage)
        return TryAgain(_NOT_ACKNOWLEDGED)

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        """Asks for the topic now and then, so that an idle gateway notices an outage too."""
        publisher = self._publisher
        while not self._closing.is_set():
            with suppress(Unavailable):
                publisher.require_ready(Deadline(self._timeout))
                publisher.probe(self._timeout)
            if not publisher.outage:
                afresh, self._limit_is_stale = self._limit_is_stale, False
                limit = publisher.record_limit(Deadline(self._timeout), afresh=afresh)
                self.max_record_bytes = min(limit or self._assumed_limit, publisher.client_limit)
            with suppress(RuntimeError):  # The loop may have ended meanwhile.
                loop.call_soon_threadsafe(self._note_probe)
            # After an outage, the limit is wanted as soon as Kafka is back.
            self._closing.wait(0.1 if publisher.outage else _PROBE_INTERVAL_SECONDS)

    def _note_probe(self) -> None:
        self._probed.set()
        self._report(self._publisher.outage)

    def _report(self, outage: Optional[str]) -> None:
        if bool(outage) != bool(self._reported) and not self._closing.is_set():
            if outage:
                logger.error("senders must keep their results for now: %s", outage)
            else:
                logger.info("Kafka is back")
        self._reported = outage
