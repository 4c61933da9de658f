"""Stands in for Convalesce on loopback, as strict as what is known of the real service."""

import threading
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Callable, Literal, Optional
from uuid import UUID

import orjson
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from convalesce_events.config.settings import RECEIVER_MAX_BODY_BYTES

_GZIP_WINDOW = 31


class _Strict(BaseModel):
    """A model that refuses unknown fields."""

    model_config = ConfigDict(extra="forbid")


class _Exclusion(_Strict):
    """An observation's note of one thing that was left out of it."""

    path: str
    reason: str


class _Observation(_Strict):
    """One observation, as the ingest API requires it."""

    tool: Literal["great_expectations"]
    event: Literal["validation_result"]
    envelope_version: Literal[2]
    tool_version: str
    client_version: str
    observation_id: UUID
    emitted_at: AwareDatetime
    payload: dict[str, Any]
    excluded: list[_Exclusion]
    chunk_index: Optional[int]
    chunk_count: Optional[int]

    @model_validator(mode="after")
    def _consistent(self) -> "_Observation":
        if self.emitted_at.utcoffset() != timedelta(0):
            raise ValueError("emitted_at is not UTC")
        whole = self.chunk_index is None and self.chunk_count is None
        if not whole and self.chunk_index not in range(self.chunk_count or 0):
            raise ValueError("chunk_index is outside chunk_count")
        return self


class _Body(_Strict):
    """The body of one request."""

    observations: list[_Observation] = Field(max_length=50)


@dataclass(frozen=True)
class Answer:
    """An HTTP response. A status of None closes the connection without answering."""

    status: Optional[int]
    headers: Mapping[str, str] = field(default_factory=dict)
    trickle_seconds: int = 0
    """How long its last header takes, at a byte a second."""
    body: bytes = b""


Observations = list[dict[str, Any]]


class StandInReceiver:
    """A stand-in for Convalesce's ingest API, which serves inside a `with` block.

    `intercept` sees each well-formed request, and may answer in place of accepting it.
    """

    def __init__(self, ingest_key: str = "stand-in-key", port: int = 0) -> None:
        self.ingest_key = ingest_key
        self.observations: Observations = []
        self.intercept: Callable[[Observations], Optional[Answer]] = lambda _: None
        self.accept: Callable[[Observations], None] = self.observations.extend
        self.server = _Server(("127.0.0.1", port), _Handler)
        self.server.receiver = self
        self.endpoint = f"http://127.0.0.1:{self.server.server_port}"

    def __enter__(self) -> "StandInReceiver":
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.server.shutdown()
        self.server.server_close()

    def answer(self, path: str, header: Callable[[str], Optional[str]], body: bytes) -> Answer:
        if path.removeprefix("/openapi") != "/v1/observations":
            return Answer(404)
        if header("Authorization") != f"Bearer {self.ingest_key}":
            return Answer(401)
        if (header("Content-Type"), header("Content-Encoding")) != ("application/json", "gzip"):
            return Answer(400)
        try:
            text = zlib.decompressobj(_GZIP_WINDOW).decompress(body, RECEIVER_MAX_BODY_BYTES + 1)
            if len(text) > RECEIVER_MAX_BODY_BYTES:
                return Answer(413)
            parsed = orjson.loads(text)
        except (zlib.error, orjson.JSONDecodeError):
            return Answer(400)
        try:
            _Body.model_validate(parsed)
        except ValueError:
            return Answer(422)
        intercepted = self.intercept(parsed["observations"])
        if intercepted:
            return intercepted
        self.accept(parsed["observations"])
        return Answer(202)


class _Server(ThreadingHTTPServer):
    """The HTTP server of one stand-in."""

    request_queue_size = 128
    receiver: StandInReceiver


class _Handler(BaseHTTPRequestHandler):
    """Passes one connection's requests to the stand-in, and writes its answers."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            return  # a sender that stops mid-request is no fault of ours

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.receiver.answer(self.path, self.headers.get, body)
        if answer.status is None:
            self.close_connection = True
            return
        self.send_response(answer.status)
        for name, value in {"Content-Length": str(len(answer.body)), **answer.headers}.items():
            self.send_header(name, value)
        if answer.trickle_seconds:
            self.flush_headers()
            for byte in b"X-Slow: ".ljust(answer.trickle_seconds, b"x"):
                self.wfile.write(bytes([byte]))
                time.sleep(1)
            self.wfile.write(b"\r\n")
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, *_: Any, **__: Any) -> None:
        pass
