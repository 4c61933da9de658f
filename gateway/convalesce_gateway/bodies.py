"""Reads requests' bodies within limits on size, time, and the memory that all of them take."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from convalesce_gateway.errors import Refusal, TooLarge, TryAgain

# A body of this size is always read, and is converted without waiting for larger ones.
SMALL_BYTES = 64_000
MAX_USED_BYTES = 24_000_000
# A body may pause for this long. It must also keep up this rate, after a head start of one pause.
PAUSE_SECONDS = 5
MIN_BYTES_PER_SECOND = 20_000
MAX_SECONDS = 60


class BodyBudget:
    """The memory that large bodies take, from their arrival until their request is answered."""

    def __init__(self) -> None:
        self.used_bytes = 0

    @contextmanager
    def reading(self, request: web.BaseRequest, max_bytes: int) -> Iterator[BodyReader]:
        reader = BodyReader(self, request, max_bytes)
        try:
            yield reader
        finally:
            self.used_bytes -= reader.used_bytes


class BodyReader:
    """Reads one body. It counts the bytes that have arrived, whatever Content-Length claims."""

    def __init__(self, budget: BodyBudget, request: web.BaseRequest, max_bytes: int) -> None:
        self.used_bytes = 0
        self._budget = budget
        self._request = request
        self._max_bytes = max_bytes

    async def read(self) -> bytes:
        request, content = self._request, self._request.content
        self._check_size(request.content_length or 0)
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body, started = bytearray(), time.monotonic()
        try:
            while not content.at_eof():
                allowed = min(PAUSE_SECONDS + len(body) / MIN_BYTES_PER_SECOND, MAX_SECONDS)
                wait = min(PAUSE_SECONDS, started + allowed - time.monotonic())
                body += content.read_nowait() or await asyncio.wait_for(content.readany(), wait)
                self._check_size(len(body))
                self._charge(len(body))
            return bytes(body)
        except asyncio.TimeoutError:
            raise Refusal(408, "the body came too slowly") from None
        except ConnectionError:
            raise Refusal(408, "the connection ended before the body") from None
        except (web.RequestPayloadError, HttpProcessingError):
            raise Refusal(400, "the body is not framed as its headers say") from None
        finally:
            body.clear()  # An exception's traceback would keep it.

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise TooLarge(f"the body has more than {self._max_bytes:,} bytes")

    def _charge(self, size: int) -> None:
        if size <= SMALL_BYTES:
            return
        self._budget.used_bytes += size - self.used_bytes
        self.used_bytes = size
        if self._budget.used_bytes > MAX_USED_BYTES:
            raise TryAgain("the gateway is busy with other large requests")
