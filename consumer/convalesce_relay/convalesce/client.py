"""Posts observations to Convalesce's ingest API, and names each failure for what to do next."""

from collections.abc import Sequence
from typing import Callable, Optional

import urllib3
from isal import isal_zlib
from urllib3.exceptions import InvalidHeader

from convalesce_events.errors import SetupProblem
from convalesce_events.http import HttpClient, NoAnswer
from convalesce_relay.convalesce.envelope import request_body
from convalesce_relay.errors import NotNow, Refused, ServerError
from convalesce_relay.settings import RelaySettings

_GZIP_WINDOW = 31
_ACCEPTED = 202
_PROXY_LOGIN = 407
_HEADERS = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
_FIXES = {
    401: "the ingest key is wrong: correct CONVALESCE_INGEST_KEY",
    403: "the ingest key may not write observations: give CONVALESCE_INGEST_KEY one that may",
    404: "nothing is served there: correct CONVALESCE_ENDPOINT (self-hosted ones end in /openapi)",
}


class IngestClient:
    """The HTTP client for one endpoint. Each call blocks, and threads may share the client."""

    def __init__(self, settings: RelaySettings) -> None:
        url = settings.endpoint.rstrip("/") + "/v1/observations"
        self._endpoint = settings.endpoint
        self._timeout = settings.timeout
        self._client = HttpClient(
            url, "CONVALESCE_ENDPOINT", settings.ca_file, settings.max_in_flight
        )

    def post(
        self, observations: Sequence[bytes], key: str, guard: Optional[Callable[[], None]] = None
    ) -> None:
        """Returns only if Convalesce accepted them. `guard` may raise to call the request off."""
        gzip = isal_zlib.compressobj(level=1, wbits=_GZIP_WINDOW)
        body = b"".join([*map(gzip.compress, request_body(observations)), gzip.flush()])
        try:
            response = self._client.post(body, key, _HEADERS, self._timeout, guard=guard)
        except NoAnswer as failure:
            raise self._unanswered(failure) from None
        if response.status == _PROXY_LOGIN:
            raise self._proxy_failure(response.status)
        if response.status != _ACCEPTED:
            raise _failure(response.status, response.headers.get("Retry-After"), response.body)

    def verify(self, key: str) -> None:
        """Raises `SetupProblem` unless Convalesce accepts the key now."""
        try:
            self.post([], key)
        except (NotNow, Refused) as failure:
            raise SetupProblem(
                f"{failure}: check CONVALESCE_ENDPOINT ({self._endpoint}), the network and "
                "HTTPS_PROXY"
            ) from None

    def _unanswered(self, failure: NoAnswer) -> Exception:
        if failure.untrusted:
            return SetupProblem(
                f"Convalesce's certificate is not trusted ({failure}): "
                "set CONVALESCE_CA_FILE to its CA, or correct CONVALESCE_ENDPOINT"
            )
        if failure.proxy_status:
            return self._proxy_failure(failure.proxy_status)
        silent = f"the proxy in {self._client.proxy_variable}" if failure.at_proxy else "Convalesce"
        return NotNow(f"no answer from {silent} ({failure})")

    def _proxy_failure(self, status: int) -> Exception:
        variable = self._client.proxy_variable or "HTTPS_PROXY"
        answered = f"the proxy in {variable} answered {status}"
        if status == _PROXY_LOGIN:
            return SetupProblem(f"{answered}: give it a login, as http://user:password@host:port")
        if _is_transient(status):
            return NotNow(answered)
        return SetupProblem(f"{answered}: have it allow CONVALESCE_ENDPOINT, or set NO_PROXY")


def _is_transient(status: int) -> bool:
    return status in (408, 425, 429) or status >= 500


def _failure(status: int, retry_after: Optional[str], body: bytes) -> Exception:
    answered = f"Convalesce answered {status}"
    if status in (400, 413, 422):
        return Refused(answered, body)
    if status == 500:
        return ServerError(answered, _seconds(retry_after))
    if _is_transient(status):
        return NotNow(answered, _seconds(retry_after))
    if 300 <= status < 400:
        fix = "redirects are not followed with the key: set CONVALESCE_ENDPOINT to the final URL"
    else:
        # A 200 is more likely a login page than the API, and counting it would lose events.
        fix = _FIXES.get(status, "its ingest API does not answer so: check CONVALESCE_ENDPOINT")
    return SetupProblem(f"{answered}; {fix}")


def _seconds(retry_after: Optional[str]) -> Optional[float]:
    try:
        return urllib3.Retry().parse_retry_after(retry_after) if retry_after else None
    except (InvalidHeader, ValueError, OverflowError):
        return None
