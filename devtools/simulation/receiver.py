"""Convalesce's ingest API in memory, with an HTTP client that reaches it."""

import gzip
from typing import ClassVar, NamedTuple, Optional

import orjson

from convalesce_events import http
from devtools.simulation.broker import Broker
from devtools.simulation.scheduler import Process
from devtools.simulation.stdlib import altered

EventId = tuple[str, Optional[int]]
"""An observation id and a chunk's index."""

FAILURES = (401, 429, 500, 503, "no answer", "answer lost", "slow")


class Request(NamedTuple):
    started_at: float
    sender: Process
    key: str
    body: bytes
    events: list[EventId]


class Receiver:
    """Accepts every key, since another team's key is valid too."""

    active: ClassVar["Receiver"]

    def __init__(self, broker: Broker) -> None:
        Receiver.active = self
        self.requests: list[Request] = []
        self.accepted: dict[EventId, list[Request]] = {}
        self.refuses: set[str] = set()
        """The observation ids that draw a 400."""
        self.failure: object = None
        """One of `FAILURES`."""
        self.failure_rate = 1.0
        self._broker = broker
        self._scheduler = broker.scheduler

    def connect(self) -> None:
        """Passes the time before a request's first byte, in which its sender may be frozen."""
        self._broker.link(self._scheduler.process).step("connect")
        self._scheduler.sleep(0.001)

    def answer(self, body: bytes, key: str, timeout: float) -> int:
        """Gives the status, on the sender's thread and after the time that a request takes."""
        scheduler, sender = self._scheduler, self._scheduler.process
        observations = orjson.loads(body)["observations"]
        events = [(each["observation_id"], each["chunk_index"]) for each in observations]
        request = Request(scheduler.now, sender, key, body, events)
        self.requests.append(request)
        failure = self.failure if scheduler.random.random() < self.failure_rate else None
        self._broker.link(sender).step("post")
        scheduler.sleep(scheduler.random.uniform(0, timeout * 0.9 if failure == "slow" else 0.05))
        status = failure if isinstance(failure, int) else 202
        if status == 202 and any(name in self.refuses for name, _ in events):
            status = 400
        if status == 202 and failure != "no answer":
            for event in events:
                self.accepted.setdefault(event, []).append(request)
        if events:
            outcome = failure if failure in ("no answer", "answer lost") else status
            scheduler.note(sender.name, f"posts {names(events)}: {outcome}")
        self._broker.link(sender).step("post, once Convalesce has it")
        if failure in ("no answer", "answer lost"):
            scheduler.sleep(timeout)
            raise http.NoAnswer(TimeoutError())
        scheduler.sleep(0.002)
        return status


def names(events: list[EventId]) -> str:
    """Names events by the number that ends their ids, such as `e7` or the chunk `e7.1`."""
    return " ".join(
        f"e{int(name[-6:])}" + ("" if chunk is None else f".{chunk}")
        if name[-12:].isdigit()
        else name[:8]
        for name, chunk in events
    )


class _HttpClient:
    """Posts to the active receiver, whatever the URL."""

    proxy_variable = None

    def __init__(self, *_):
        pass

    def post(self, body, token, headers, timeout, guard=None):
        Receiver.active.connect()
        if guard:
            guard()
        return http.Response(Receiver.active.answer(gzip.decompress(body), token, timeout), {}, b"")


MODULES = {"convalesce_events.http": altered(http, HttpClient=_HttpClient)}
