"""Posts over HTTP, from a relay or a host, and binds the ports of a relay or a gateway.

The client deals with proxies and certificates, keeps connections, and gives a request one deadline.
"""

import contextlib
import http.client
import io
import os
import re
import socket
import ssl
import threading
import time
import urllib.request
from collections.abc import Mapping
from typing import Any, Callable, NamedTuple, Optional
from urllib.parse import unquote

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError, LocationValueError, ProxyError
from urllib3.util.ssl_ import create_urllib3_context

from convalesce_events import __version__
from convalesce_events.config.environment import expand_home
from convalesce_events.errors import SettingsError

_ANSWER_BODY_SECONDS = 0.5
_MAX_ANSWER_BYTES = 65_536


class Response(NamedTuple):
    """An answer. Its body may quote what we sent, so it must never be logged."""

    status: int
    headers: Mapping[str, str]
    # As far as it came quickly, up to 64 KiB.
    body: bytes


class NoAnswer(Exception):
    """A request failed before the server answered. The text is a short cause, safe to log."""

    def __init__(self, error: BaseException) -> None:
        self.at_proxy = isinstance(error, ProxyError)
        while not isinstance(error, OSError) and (cause := error.__cause__ or error.__context__):
            error = cause
        self.timed_out = isinstance(error, (socket.timeout, TimeoutError))
        # Whether the server's certificate was refused.
        self.untrusted = isinstance(error, ssl.SSLCertVerificationError)
        # http.client gives a proxy's answer to CONNECT only as text.
        tunnel = re.match(r"Tunnel connection failed: (\d+)", str(error))
        self.proxy_status = int(tunnel[1]) if tunnel else None
        if self.untrusted:
            super().__init__(getattr(error, "verify_message", "it is for another name"))
        else:
            super().__init__(getattr(error, "strerror", None) or type(error).__name__)


class HttpClient:
    """Posts to one URL, which the variable `url_variable` gave. Safe to share between threads."""

    def __init__(
        self, url: str, url_variable: str, ca_file: Optional[str], kept_connections: int
    ) -> None:
        self._url = url
        options: dict[str, Any] = {"maxsize": kept_connections}
        try:
            address = urllib3.util.parse_url(url)
        except LocationValueError:
            raise SettingsError(f"{url_variable} is not a URL: check its host and port") from None
        if address.scheme == "https":
            options["ssl_context"] = _tls(ca_file)
        # The variable that names the proxy in use, if there is one.
        self.proxy_variable: Optional[str] = None
        proxy = urllib.request.getproxies().get(address.scheme or "")
        if not proxy or urllib.request.proxy_bypass(address.netloc or ""):
            self._pool = urllib3.PoolManager(**options)
        else:
            self.proxy_variable = f"{address.scheme}_proxy".upper()
            self._pool = _through_proxy(proxy, self.proxy_variable, options)
        self._pool.pool_classes_by_scheme = {"http": _HttpPool, "https": _HttpsPool}

    def post(
        self,
        body: bytes,
        token: str,
        headers: Mapping[str, str],
        timeout: float,
        tries: int = 1,
        guard: Optional[Callable[[], None]] = None,
    ) -> Response:
        """Posts with a bearer token, or raises `NoAnswer`. Redirects are never followed.

        A connection that fails is tried again, up to `tries` times in all within the timeout.
        `guard` is called just before each write to the connection, and may raise to prevent it.
        """
        headers = {
            **headers,
            "Authorization": f"Bearer {token}",
            "User-Agent": f"convalesce-relay/{__version__}",
        }
        _deadline.start(timeout)
        _deadline.guard = guard
        while True:
            try:
                response = self._pool.urlopen(
                    "POST",
                    self._url,
                    body=body,
                    headers=headers,
                    redirect=False,
                    retries=False,
                    preload_content=False,
                )
            except (HTTPError, OSError) as error:
                tries -= 1
                if not tries or time.monotonic() >= _deadline.at:
                    raise NoAnswer(error) from None
            else:
                return Response(response.status, response.headers, _read_body(response))

    def close(self) -> None:
        """Closes the kept connections. A later request opens a new one."""
        self._pool.clear()


def bind(host: str, port: int, options: str) -> socket.socket:
    """Gives a listening socket. `options` names the flags to change if that fails."""
    host = host.strip("[]")
    try:
        return socket.create_server(
            (host, port),
            family=socket.AF_INET6 if ":" in host else socket.AF_INET,
            dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        raise SettingsError(
            f"cannot listen on {host} port {port} ({error.strerror}): choose another {options}"
        ) from None


class _Deadline(threading.local):
    """Bounds the request that this thread is making. A socket's timeout bounds only one read."""

    at = 0.0
    guard: Optional[Callable[[], None]] = None

    def start(self, seconds: float) -> None:
        self.at = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(0.001, self.at - time.monotonic())


_deadline = _Deadline()


class _TimedReader(io.RawIOBase):
    """Reads a socket, giving each read only the time that the request has left."""

    def __init__(self, sock: Any, stream: Any) -> None:
        self._sock = sock
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        if time.monotonic() > _deadline.at:
            raise TimeoutError
        self._sock.settimeout(_deadline.left)
        return self._stream.readinto(buffer)

    def close(self) -> None:
        super().close()
        self._stream.close()


class _TimedResponse(http.client.HTTPResponse):
    """A response that a slow server cannot draw out past the deadline."""

    def __init__(self, sock: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(sock, *arguments, **options)
        self.fp = io.BufferedReader(_TimedReader(sock, self.fp.detach()))


class _Timed:
    """Makes one of urllib3's connection classes keep to the request's deadline."""

    response_class: Any = _TimedResponse
    # Read before each step: connecting, the handshake, and sending.
    timeout: Any = property(lambda _: _deadline.left, lambda *_: None)

    def send(self, data: Any) -> None:
        if _deadline.guard:
            _deadline.guard()
        super().send(data)  # type: ignore[misc]


class _HttpPool(urllib3.HTTPConnectionPool):
    """Keeps plain connections that obey the deadline."""

    ConnectionCls = type("Connection", (_Timed, HTTPConnection), {})


class _HttpsPool(urllib3.HTTPSConnectionPool):
    """Keeps TLS connections that obey the deadline."""

    ConnectionCls = type("Connection", (_Timed, HTTPSConnection), {})


def _read_body(response: Any) -> bytes:
    """Reads the body, which frees the connection for the next request."""
    _deadline.start(min(_deadline.left, _ANSWER_BODY_SECONDS))
    body = b""
    with contextlib.suppress(HTTPError, OSError):
        body = response.read(_MAX_ANSWER_BYTES, decode_content=False)
    if not response.closed:
        response.close()
    response.release_conn()
    return body


def _through_proxy(proxy: str, variable: str, options: dict[str, Any]) -> urllib3.PoolManager:
    try:
        address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        headers = urllib3.make_headers(proxy_basic_auth=unquote(address.auth or "") or None)
        return urllib3.ProxyManager(
            address._replace(auth=None).url, proxy_headers=headers, **options
        )
    except (HTTPError, ValueError):
        raise SettingsError(f"{variable} is not valid: set it to http://host:port") from None


def _tls(ca_file: Optional[str]) -> ssl.SSLContext:
    variable = "CONVALESCE_CA_FILE" if ca_file else "REQUESTS_CA_BUNDLE"
    given = ca_file or os.environ.get(variable)
    # With the standard library's context, urllib3 1.26 cannot reach an IP address.
    context = create_urllib3_context()
    if not given:
        context.load_default_certs()
        return context
    path = expand_home(given)
    try:
        if path.is_dir():
            context.load_verify_locations(capath=path)
        else:
            context.load_verify_locations(cafile=path)
        return context
    except OSError:
        raise SettingsError(
            f"{variable} cannot be read as certificates: set it to a PEM file, "
            "or to a folder that `openssl rehash` has prepared"
        ) from None
