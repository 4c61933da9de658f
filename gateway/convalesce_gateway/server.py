"""Answers HTTP requests: checks the token, reads the body within limits, and publishes it.

One event loop does everything but the conversion of large bodies, which take turns on one thread.
That bounds their memory, and keeps them from holding up small ones.
"""

from __future__ import annotations

import asyncio
import hashlib
import logging
import socket
import ssl
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Optional, Protocol, cast

import orjson
import uvloop
from aiohttp import web

from convalesce_events.config.settings import RECEIVER_MAX_BODY_BYTES
from convalesce_events.gateway_protocol import EVENTS_PATH, MAX_RECORD_HEADER, MAX_REQUEST_BYTES
from convalesce_gateway.bodies import SMALL_BYTES, BodyBudget
from convalesce_gateway.connections import Connection, Connections
from convalesce_gateway.errors import Refusal, TooLarge, TooLargeForTopic, TryAgain
from convalesce_gateway.intake import Batch, Intake, Post
from convalesce_gateway.metrics import Metrics
from convalesce_gateway.publishing import AsyncPublisher

logger = logging.getLogger("convalesce_gateway")

OBSERVATIONS_PATH = "/v1/observations"
_RETRY_AFTER_SECONDS = 2
_MAX_TURN_WAIT_SECONDS = 5
_SHUTDOWN_SECONDS = 15
_TICK_SECONDS = 0.1
_LOG_INTERVAL_SECONDS = 10
_METRICS_HEADERS = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
_REFUSAL_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    405: {"Allow": "POST"},
    503: {"Retry-After": str(_RETRY_AFTER_SECONDS)},
}


class Converter(Protocol):
    """Turns a request's body into records, or raises `Refusal`. `Intake` has one for each route."""

    def __call__(self, post: Post, max_bytes: int) -> Batch: ...


class _Route(NamedTuple):
    """One of the two paths that take results."""

    name: str
    convert: Converter
    max_bytes: int


class Listeners(NamedTuple):
    """The gateway's bound sockets. If `metrics` is set, `main` does not serve /metrics."""

    main: socket.socket
    tls: Optional[ssl.SSLContext] = None
    metrics: Optional[socket.socket] = None

    @property
    def url(self) -> str:
        host, port = self.main.getsockname()[:2]
        return f"{'https' if self.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


class Gateway:
    """The HTTP server of one gateway. `senders` maps each token to its name, which may be empty."""

    def __init__(self, senders: Mapping[str, str], intake: Intake, kafka: AsyncPublisher) -> None:
        # Looked up by digest, so that the time of a look-up tells nothing about a token.
        self._senders = {_digest(token.encode()): name for token, name in senders.items()}
        self._routes = {
            OBSERVATIONS_PATH: _Route("observations", intake.observations, RECEIVER_MAX_BODY_BYTES),
            EVENTS_PATH: _Route("events", intake.events, MAX_REQUEST_BYTES),
        }
        self._kafka = kafka
        self._budget = BodyBudget()
        self._connections = Connections()
        self._metrics = Metrics(
            [route.name for route in self._routes.values()],
            ready=lambda: self._why_unready() is None,
            connections=lambda: self._connections.open,
            body_bytes=lambda: self._budget.used_bytes,
        )
        self._worker = ThreadPoolExecutor(1, "convalesce-intake")
        self._worker_turn: asyncio.Lock
        self._stopping = threading.Event()
        self._logged: dict[str, float] = {}

    def run(self, listeners: Listeners) -> None:
        """Serves until `stop`, and then until each request that has begun has its answer."""
        uvloop.run(self._serve(listeners))

    def stop(self) -> None:
        """May be called from any thread, or from a signal handler."""
        self._stopping.set()

    async def _serve(self, listeners: Listeners) -> None:
        asyncio.get_running_loop().set_exception_handler(_log_loop_error)
        self._worker_turn = asyncio.Lock()
        self._kafka.start()
        main = self._http_server(self._routes, serves_metrics=listeners.metrics is None)
        self._connections.listen(listeners.main, listeners.tls, main)
        if listeners.metrics:
            probes = self._http_server({}, serves_metrics=True)
            self._connections.listen(listeners.metrics, None, probes)
        logger.info("listening on %s", listeners.url)
        while not self._stopping.is_set():
            await asyncio.sleep(_TICK_SECONDS)
            self._connections.close_overdue()

        self._connections.stop_listening()
        end = time.monotonic() + _SHUTDOWN_SECONDS
        while self._connections.open and time.monotonic() < end:
            # A request that is already on its way still gets its answer.
            self._connections.shorten_deadlines(0.5)
            await asyncio.sleep(_TICK_SECONDS)
            self._connections.close_overdue()
        self._kafka.close()
        logger.info("stopped")

    def _http_server(self, routes: Mapping[str, _Route], *, serves_metrics: bool) -> web.Server:
        async def handle(request: web.BaseRequest) -> web.Response:
            connection = cast(Connection, request.protocol)
            connection.begin_request()
            if route := routes.get(request.path):
                response = await self._answer_post(request, route)
            else:
                response = self._answer_probe(request, serves_metrics)
            # Only a sender whose request was taken may keep its connection.
            keep_alive = response.status == 202 and not self._stopping.is_set()
            if not keep_alive:
                response.force_close()
            connection.end_request(keep_alive=keep_alive)
            return response

        return web.Server(handle)

    def _answer_probe(self, request: web.BaseRequest, serves_metrics: bool) -> web.Response:
        if request.path == "/metrics" and serves_metrics:
            return web.Response(body=self._metrics.render(), headers=_METRICS_HEADERS)
        if request.path not in ("/healthz", "/readyz"):
            return web.Response(status=404, text=f"try {OBSERVATIONS_PATH} or /readyz\n")
        problem = self._why_unready() if request.path == "/readyz" else None
        return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")

    def _why_unready(self) -> Optional[str]:
        if self._stopping.is_set():
            return "the gateway is stopping"
        # Anybody may ask, so the cause, which names brokers, is only in the log.
        return None if self._kafka.ready else "Kafka takes no events: see the gateway's log"

    async def _answer_post(self, request: web.BaseRequest, route: _Route) -> web.Response:
        started = time.monotonic()
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        token = offered.strip().encode(errors="replace")
        sender = self._senders.get(_digest(token)) if scheme.lower() == "bearer" else None
        try:
            if sender is None:
                raise Refusal(401, "the token is missing, or not in CONVALESCE_GATEWAY_TOKENS")
            accepted = await self._accept(request, route, token, sender)
        except Refusal as refusal:
            response = self._refuse(request, refusal, sender)
        except Exception as error:  # a fault of ours, or no memory: the sender keeps its result
            failure = TryAgain(f"the gateway failed ({type(error).__name__})")
            response = self._refuse(request, failure, sender)
        else:
            response = _json_response(202, {"accepted": accepted})
            self._metrics.count_accepted(route.name, sender, accepted, time.monotonic() - started)
        if sender is not None:
            response.headers[MAX_RECORD_HEADER] = str(self._kafka.max_record_bytes)
        self._metrics.count_request(route.name, response.status)
        return response

    async def _accept(
        self, request: web.BaseRequest, route: _Route, token: bytes, sender: str
    ) -> int:
        """Publishes a request's results, and gives their number."""
        if request.method != "POST":
            raise Refusal(405, "only POST is served here")
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        if encoding not in ("gzip", "identity"):
            raise Refusal(400, "Content-Encoding must be gzip, or absent")
        await self._kafka.wait_for_first_probe()
        with self._budget.reading(request, route.max_bytes) as reader:
            post = Post(
                body=await reader.read(),
                gzipped=encoding == "gzip",
                token=token,
                sender=sender,
                address=request.remote or "unknown",
                max_record_bytes=self._kafka.max_record_bytes,
            )
            cast(Connection, request.protocol).begin_work()
            try:
                batch = await self._convert(post, route)
            except TooLargeForTopic:
                self._kafka.require_connection()  # Without one, the topic's limit is a guess.
                raise
            del post
            # The published plugin cannot make a record smaller, but its next try is packed anew.
            await self._kafka.publish(batch.records, repackable=route.name == "observations")
        return batch.results

    async def _convert(self, post: Post, route: _Route) -> Batch:
        if len(post.body) <= SMALL_BYTES:
            try:
                return _guarded(route.convert, post, SMALL_BYTES)
            except TooLarge:
                pass  # It contains more than it seemed to.
        queued = time.monotonic()
        async with self._worker_turn:
            if time.monotonic() - queued > _MAX_TURN_WAIT_SECONDS:
                raise TryAgain("the gateway is busy with other large requests")
            return await asyncio.get_running_loop().run_in_executor(
                self._worker, _guarded, route.convert, post, route.max_bytes
            )

    def _refuse(
        self, request: web.BaseRequest, refusal: Refusal, sender: Optional[str]
    ) -> web.Response:
        text, now = str(refusal), time.monotonic()
        # The texts are few and fixed, so no sender can flood the log or this dict.
        if now >= self._logged.get(text, now):
            self._logged[text] = now + _LOG_INTERVAL_SECONDS
            who = f"{sender} at {request.remote}" if sender else request.remote
            logger.warning("answered %d to %s: %s", refusal.status, who, text)
        response = _json_response(refusal.status, {"error": text})
        response.headers.update(_REFUSAL_HEADERS.get(refusal.status, {}))
        return response


def _guarded(convert: Converter, post: Post, max_bytes: int) -> Batch:
    """Converts a body, and turns any failure that its content causes into a `Refusal`."""
    try:
        return convert(post, max_bytes)
    except Refusal as refusal:
        # Its frames keep the parsed body, which would stay in memory until a collection.
        refusal.__context__ = None
        raise refusal.with_traceback(None) from None
    except MemoryError:
        raise
    except Exception as error:  # only its type is told: its text may quote a value
        failure = f"a result has a shape that the rules cannot judge ({type(error).__name__})"
    raise Refusal(422, failure)


def _json_response(status: int, content: dict[str, Any]) -> web.Response:
    return web.Response(status=status, body=orjson.dumps(content), content_type="application/json")


def _digest(token: bytes) -> bytes:
    return hashlib.sha256(token).digest()


def _log_loop_error(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # asyncio's own message shows a callback's arguments, which may be a request's bytes.
    error = context.get("exception")
    if not isinstance(error, OSError):
        logger.error("a connection failed unexpectedly (%s)", type(error).__name__)
