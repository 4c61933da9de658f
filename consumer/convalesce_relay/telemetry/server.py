"""Serves /metrics, /healthz and /readyz, on threads that never wait for the relay's loop."""

import socket
import threading
import time
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Callable, Optional

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics
from prometheus_client.exposition import choose_encoder

from convalesce_events.http import bind
from convalesce_relay.telemetry.health import Snapshot, why_unhealthy, why_unready
from convalesce_relay.telemetry.metrics import NAMESPACE, Metrics, SnapshotCollector
from convalesce_relay.text import printable

_CHECKS = {"/healthz": why_unhealthy, "/readyz": why_unready}


class _Server(ThreadingTCPServer):
    """Answers on a socket that is already listening, with a thread for each request."""

    daemon_threads = True

    def __init__(
        self, listener: socket.socket, latest: Callable[[], Snapshot], registry: CollectorRegistry
    ) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.latest = latest
        self.registry = registry

    def handle_error(self, *_: Any, **__: Any) -> None:
        pass  # A scraper that hangs up is not worth a traceback in the log.


class _Handler(BaseHTTPRequestHandler):
    """Answers one request from the latest snapshot, and logs nothing."""

    timeout = 10
    server: _Server

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            encode, content_type = choose_encoder(self.headers.get("Accept", ""))
            self._answer(200, encode(self.server.registry), content_type)
        elif path in _CHECKS:
            problem = _CHECKS[path](self.server.latest(), time.monotonic())
            self._answer(503 if problem else 200, f"{printable(problem or 'ok')}\n".encode())
        else:
            self._answer(404, b"try /metrics, /healthz or /readyz\n")

    def _answer(self, status: int, body: bytes, content_type: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any, **__: Any) -> None:
        pass


def serve(
    latest: Callable[[], Snapshot], metrics: Metrics, host: Optional[str], port: int
) -> ThreadingTCPServer:
    """Starts the server in the background. With no host, it listens on all of IPv4 and IPv6."""
    host = host or ("::" if socket.has_dualstack_ipv6() else "0.0.0.0")
    listener = bind(host, port, "--metrics-port or --metrics-host")
    # They would double the series, to say when the process started.
    disable_created_metrics()  # type: ignore[no-untyped-call]
    metrics.registry.register(SnapshotCollector(latest))
    ProcessCollector(namespace=NAMESPACE, registry=metrics.registry)
    server = _Server(listener, latest, metrics.registry)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
