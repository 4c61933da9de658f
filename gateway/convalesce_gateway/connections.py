"""Accepts connections, and limits what one may cost before it shows a token.

aiohttp limits single headers, but not the time that they take, their sum, or the connections.
"""

from __future__ import annotations

import asyncio
import logging
import math
import resource
import socket
import ssl
import time
from contextlib import suppress
from typing import Optional, cast

from aiohttp import web

HEADER_SECONDS = 5
MAX_HEADER_BYTES = 16_384
MAX_CONNECTIONS = 1_000
# Longer than most load balancers keep an idle connection, so that they close it first.
_IDLE_SECONDS = 75
# Kept free for Kafka's connections.
_SPARE_FILES = 100
# Closing a connection frees its file only in the loop's next turn, so this stays within the spare.
_ACCEPTS_A_TURN = 64
_BACKLOG = 1_024
_END_OF_HEADERS = b"\r\n\r\n"

# aiohttp's messages quote the request that it could not parse, with its token.
_SILENT = logging.getLogger("convalesce_gateway.aiohttp")
_SILENT.disabled = True


class Connections:
    """Counts the open connections, and closes those that have waited too long."""

    def __init__(self) -> None:
        self.open = 0
        self._listeners: list[socket.socket] = []
        # Those that wait for their sender, the longest first, and when each must be closed.
        self.deadlines: dict[Connection, float] = {}
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._limit = min(MAX_CONNECTIONS, files - _SPARE_FILES) if files > 0 else MAX_CONNECTIONS

    def listen(
        self, listener: socket.socket, tls: Optional[ssl.SSLContext], server: web.Server
    ) -> None:
        """Starts to accept connections for a server.

        The loop's own listener takes one in each turn, so kept connections that are busy would
        starve the published plugin, which connects for each request. It would also hide those
        that are still in their TLS handshake from the limits.
        """

        def accept() -> None:
            with suppress(OSError):  # Usually, that none is left.
                for _ in range(_ACCEPTS_A_TURN):
                    self._add(Connection(server, self, listener.accept()[0], tls))

        listener.setblocking(False)
        listener.listen(_BACKLOG)
        asyncio.get_running_loop().add_reader(listener.fileno(), accept)
        self._listeners.append(listener)

    def stop_listening(self) -> None:
        for listener in self._listeners:
            asyncio.get_running_loop().remove_reader(listener.fileno())
            listener.close()

    def _add(self, connection: Connection) -> None:
        """Adds a connection. At the limit, the one that has waited longest is closed for it."""
        self.open += 1
        self.deadlines[connection] = time.monotonic() + HEADER_SECONDS
        if self.open > self._limit:
            next(iter(self.deadlines)).abort()

    def close_overdue(self) -> None:
        now = time.monotonic()
        for connection in [each for each, end in self.deadlines.items() if end <= now]:
            connection.abort()

    def shorten_deadlines(self, seconds: float) -> None:
        """Brings forward the deadline of each connection on which no request has begun."""
        latest = time.monotonic() + seconds
        for connection, end in self.deadlines.items():
            if latest < end < math.inf:
                self.deadlines[connection] = latest


class Connection(web.RequestHandler):
    """aiohttp's handler for one accepted socket, under the limits of `Connections`."""

    def __init__(
        self,
        server: web.Server,
        connections: Connections,
        accepted: socket.socket,
        tls: Optional[ssl.SSLContext],
    ) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            logger=_SILENT,
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            read_bufsize=16_384,
            keepalive_timeout=2 * _IDLE_SECONDS,
        )
        self._connections = connections
        self._is_open = True
        self._socket: Optional[asyncio.Transport] = None
        self._opening = asyncio.create_task(self._open(accepted, tls))
        # What has come of the next request's headers. None once they are whole.
        self._headers: Optional[bytes] = b""

    async def _open(self, accepted: socket.socket, tls: Optional[ssl.SSLContext]) -> None:
        try:
            loop = asyncio.get_running_loop()
            await loop.connect_accepted_socket(lambda: self, accepted, ssl=tls)
        except OSError:  # Such as a failed handshake.
            self._forget()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._socket = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Optional[BaseException]) -> None:
        super().connection_lost(exc)
        self._forget()

    def data_received(self, data: bytes) -> None:
        if self._headers is not None:
            headers = self._headers + data[:MAX_HEADER_BYTES]
            # Blank lines may come before a request.
            if _END_OF_HEADERS in headers.lstrip(b"\r\n"):
                self._headers = None
            elif len(headers) >= MAX_HEADER_BYTES:
                self.abort()
                return
            else:
                self._headers = headers
        super().data_received(data)

    def begin_request(self) -> None:
        """Lifts the deadline, since the body's reader has one. It may still be closed for room."""
        self._wait_for_sender(math.inf)

    def begin_work(self) -> None:
        """Keeps the connection open until its answer, now that the whole request is here."""
        self._connections.deadlines.pop(self, None)

    def end_request(self, *, keep_alive: bool) -> None:
        """Starts the wait for the next request, or for the sender to read its last answer."""
        self._headers = b"" if keep_alive else None
        self._wait_for_sender(_IDLE_SECONDS if keep_alive else HEADER_SECONDS)

    def abort(self) -> None:
        if self._socket:
            self._socket.abort()
        else:
            self._opening.cancel()
        self._forget()

    def _wait_for_sender(self, seconds: float) -> None:
        if self._is_open:
            self._connections.deadlines.pop(self, None)
            self._connections.deadlines[self] = time.monotonic() + seconds

    def _forget(self) -> None:
        if self._is_open:
            self._is_open, self._socket = False, None
            self._connections.open -= 1
            self._connections.deadlines.pop(self, None)
