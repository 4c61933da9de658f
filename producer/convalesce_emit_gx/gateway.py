"""Publishes events over HTTP to a gateway, which answers only once Kafka has acknowledged them.

A name look-up has no dependable timeout, so each request runs in a background thread, for which
the caller waits only until its deadline.
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Callable, NamedTuple, Optional

from convalesce_emit_gx.errors import Unavailable
from convalesce_emit_gx.publisher import ASSUMED_LIMIT_BYTES, Delivery, Publisher, Record, Status
from convalesce_emit_gx.waiting import Deadline, wait_until
from convalesce_events import gateway_protocol as protocol
from convalesce_events.config.settings import HostSettings
from convalesce_events.errors import SettingsError
from convalesce_events.http import HttpClient, NoAnswer

_URL = "CONVALESCE_GATEWAY_URL"
_KEPT_CONNECTIONS = 8
_FIRST_PAUSE_SECONDS = 0.1
_MAX_PAUSE_SECONDS = 2.0
# Records share a request up to this size, which nginx and other reverse proxies take by default.
_SHARED_REQUEST_BYTES = 1_000_000
_ACCEPTED = 202
_FIXES = {
    401: "the token is wrong: set CONVALESCE_GATEWAY_TOKEN to one of the gateway's tokens",
    403: "access is denied: check CONVALESCE_GATEWAY_TOKEN, and any proxy before the gateway",
    407: "the proxy wants a login: give it as http://user:password@host:port",
    413: "the event is too large: raise the topic's max.message.bytes, or a proxy's body limit",
    503: "it cannot reach Kafka, or is stopping: see the gateway's log",
}


class _Answer(NamedTuple):
    """What became of all the records of one request."""

    status: Status
    cause: str = ""


class GatewayPublisher(Publisher):
    """Posts to CONVALESCE_GATEWAY_URL, and gives up on a request after `timeout` seconds."""

    client_limit = protocol.MAX_REQUEST_BYTES

    def __init__(self, settings: HostSettings, timeout: float) -> None:
        if settings.gateway_url is None:
            raise SettingsError(f"{_URL} is not set: set it to your gateway's address")
        if settings.gateway_token is None:
            raise SettingsError(
                "CONVALESCE_GATEWAY_TOKEN is not set: set it to one of the gateway's tokens"
            )
        self.topic = settings.topic
        self._token = settings.gateway_token
        self._timeout = timeout
        url = settings.gateway_url.rstrip("/") + protocol.EVENTS_PATH
        self._client = HttpClient(url, _URL, settings.ca_file, _KEPT_CONNECTIONS)
        self._topic_limit: Optional[int] = None
        # A reverse proxy may take less than the topic does, and tells us only by refusing.
        self._assumed_limit = self.client_limit

        self._pid = os.getpid()
        self._closing = False
        self._answered = threading.Condition()
        self._probing = threading.Lock()
        self._pause_over = threading.Event()

    def require_ready(self, deadline: Deadline) -> None:
        if outage := self.outage:
            raise Unavailable(outage)

    def send(self, records: Sequence[Record], topic: str = "") -> Sequence[Delivery]:
        deliveries = [Delivery(record, topic or self.topic) for record in records]
        if topic in ("", self.topic):
            _in_background(lambda: self._deliver(deliveries))
        else:
            self._settle(deliveries, _Answer(Status.REFUSED, "a gateway serves only its own topic"))
        return deliveries

    def wait(self, deliveries: Sequence[Delivery], end: float) -> None:
        def settled() -> bool:
            return all(delivery.settled for delivery in deliveries)

        def settled_within(seconds: float) -> bool:
            with self._answered:
                return self._answered.wait_for(settled, seconds)

        wait_until(settled_within, end)

    def explain(self, failed: Delivery) -> str:
        return failed.error or self._silence

    def report_outage(self, cause: str) -> None:
        self.outage = cause
        if self._probing.acquire(blocking=False):
            try:
                threading.Thread(target=self._probe, name="convalesce-gateway", daemon=True).start()
            except RuntimeError:  # With no thread to end the outage, each result has its own try.
                self.outage = None
                self._probing.release()

    def retry_now(self) -> None:
        self._pause_over.set()

    def record_limit(self, deadline: Deadline, *, afresh: bool) -> Optional[int]:
        # Every answer states the limit, so only a first result needs to ask.
        if self._topic_limit is None and not self.outage:
            asked = threading.Event()

            def ask() -> None:
                self._post([])
                asked.set()

            _in_background(ask)
            with deadline.waiting(at_most=deadline.left / 2) as end:
                wait_until(asked.wait, end)
        return min(self._topic_limit or ASSUMED_LIMIT_BYTES, self._assumed_limit)

    def assume_record_limit(self, limit: int) -> None:
        self._assumed_limit = limit

    def close(self, wait: float) -> None:
        self._closing = True
        self._pause_over.set()
        self._client.close()

    def verify(self) -> None:
        """Raises `Unavailable` unless the gateway accepts the token and reaches Kafka. Blocks."""
        answer = self._post([])
        if answer.status is not Status.ACKNOWLEDGED:
            raise Unavailable(answer.cause)

    @property
    def _silence(self) -> str:
        return (
            f"the gateway did not answer within {self._timeout:g} s: check {_URL}, "
            "and that the gateway and Kafka are up"
        )

    def _in_use(self) -> bool:
        # Unlike a thread, a greenlet lives on in a forked child.
        return not self._closing and self._pid == os.getpid()

    def _probe(self) -> None:
        """Posts empty requests, in the background, until one is accepted."""
        pause = _FIRST_PAUSE_SECONDS
        while self._in_use():
            hurried = self._pause_over.wait(pause)
            self._pause_over.clear()
            if self._in_use():
                answer = self._post([])
                if answer.status is Status.ACKNOWLEDGED:
                    break
                self.outage = answer.cause
            pause = _FIRST_PAUSE_SECONDS if hurried else min(1.5 * pause, _MAX_PAUSE_SECONDS)
        # In this order, an outage that is reported in between is never left without a probe.
        self._probing.release()
        self.outage = None

    def _deliver(self, deliveries: Sequence[Delivery]) -> None:
        """Settles every delivery. Once a request fails, the rest fail with it."""
        waiting = list(_requests(deliveries, min(_SHARED_REQUEST_BYTES, self._assumed_limit)))
        while waiting:
            batch = waiting.pop(0)
            answer = self._post([delivery.record for delivery in batch])
            if answer.status in (Status.UNAVAILABLE, Status.REFUSED):
                self._settle([each for each in deliveries if not each.settled], answer)
                return
            if answer.status is Status.ACKNOWLEDGED or len(batch) == 1:
                self._settle(batch, answer)
            else:  # One record is at fault and none was published, so halve until it stands alone.
                middle = len(batch) // 2
                waiting[:0] = [batch[:middle], batch[middle:]]

    def _settle(self, deliveries: Sequence[Delivery], answer: _Answer) -> None:
        with self._answered:
            for delivery in deliveries:
                delivery.error, delivery.status = answer.cause, answer.status
            self._answered.notify_all()

    def _post(self, records: Sequence[Record]) -> _Answer:
        """Makes one request. Never raises, and never quotes the answer, which may echo a value."""
        body = protocol.join_records(records)
        token, kind = self._token.get_secret_value(), {"Content-Type": protocol.CONTENT_TYPE}
        try:
            # A balancer may have dropped a kept connection, or one of several gateways has gone.
            response = self._client.post(body, token, kind, self._timeout, tries=2)
        except NoAnswer as failure:
            return _Answer(Status.UNAVAILABLE, self._explain_no_answer(failure))
        except Exception as error:  # a background thread has nobody to raise it to
            return _Answer(Status.REFUSED, f"the HTTP client failed ({type(error).__name__})")
        with contextlib.suppress(KeyError, ValueError):
            self._topic_limit = int(response.headers[protocol.MAX_RECORD_HEADER])
        return _answer(response.status, protocol.MAX_RECORD_HEADER in response.headers)

    def _explain_no_answer(self, failure: NoAnswer) -> str:
        proxy = f"the proxy in {self._client.proxy_variable}"
        if failure.untrusted:
            return (
                f"the gateway's certificate is not trusted ({failure}): "
                f"set CONVALESCE_CA_FILE to its CA, or correct {_URL}"
            )
        if failure.proxy_status:
            fix = _FIXES[407] if failure.proxy_status == 407 else f"have it allow {_URL}"
            return f"{proxy} answered {failure.proxy_status}: {fix}"
        if failure.at_proxy:
            return f"no answer from {proxy} ({failure}): correct it, or set NO_PROXY"
        if failure.timed_out:
            return self._silence
        return f"no answer from the gateway ({failure}): check {_URL}, and that the gateway is up"


def _answer(code: int, from_gateway: bool) -> _Answer:
    """Reads an HTTP status. Only the gateway itself, not a proxy, may call an event invalid."""
    if code == _ACCEPTED:
        return _Answer(Status.ACKNOWLEDGED)
    if code in (400, 422) and from_gateway:
        status, fix = Status.INVALID, "it cannot read the event: upgrade the gateway"
    elif code in (408, 425, 429) or code >= 500:
        status, fix = Status.UNAVAILABLE, "check that the gateway and Kafka are up"
    else:
        # A 200 is more likely a login page than the gateway, and a redirect would get the token.
        status = Status.TOO_LARGE if code == 413 else Status.REFUSED
        fix = f"a gateway does not answer so: check {_URL}"
    return _Answer(status, f"the gateway answered {code}; {_FIXES.get(code, fix)}")


def _requests(deliveries: Sequence[Delivery], max_bytes: int) -> Iterator[list[Delivery]]:
    """Groups deliveries, in order, into those that share a request."""
    batch: list[Delivery] = []
    size = 0
    for delivery in deliveries:
        size += delivery.record.size
        if batch and (size > max_bytes or len(batch) == protocol.MAX_RECORDS):
            yield batch
            batch, size = [], delivery.record.size
        batch.append(delivery)
    if batch:
        yield batch


def _in_background(work: Callable[[], object]) -> None:
    try:
        threading.Thread(target=work, name="convalesce-gateway", daemon=True).start()
    except RuntimeError:  # Python 3.12 starts no thread at exit. The request has its own timeout.
        work()
