"""Asks a Schema Registry, through confluent-kafka's client, imported only when one is set."""

import contextlib
import re
import threading
import time
from collections.abc import Iterator
from typing import Any, Callable, Optional, TypeVar, Union

from convalesce_events.codec import SCHEMA_TEXT, schema_fingerprint
from convalesce_events.config.environment import Variables
from convalesce_events.errors import SettingsError, SetupProblem, Unreadable
from convalesce_events.kafka.client_properties import ClientProperties, read_client_properties
from convalesce_events.kafka.versions import require_client

Answer = TypeVar("Answer")

_TIMEOUT_SECONDS = 3
# The client's timeout starts again with every byte, and one question can take several requests.
_DEADLINE_SECONDS = 8
_REMEMBERED_IDS = 1_000
# An id that is unknown now may be registered, or reach this replica, a moment later.
_UNKNOWN_ID_SECONDS = 30
_MAX_ID = 2**31 - 1
_SCHEMA_NOT_FOUND = 40403

_PASSED_ON = r"url|proxy|bearer\.auth\..+|ssl\.(ca|certificate|key)\.(location|password)"
_LOGIN_NAMES = ("basic.auth.", "bearer.auth.", "ssl.certificate.")
# One or more HTTP or HTTPS URLs, with commas between them.
_URL = r"https?://[^\s/,]+[^\s,]*(\s*,\s*https?://[^\s/,]+[^\s,]*)*"
_LOGIN = "CONVALESCE_SCHEMA_REGISTRY_USERNAME and CONVALESCE_SCHEMA_REGISTRY_PASSWORD"


class _NotFound(SetupProblem):
    """The registry answered 404. That means a wrong URL, unless the caller expected it."""

    def __init__(self, text: str, code: object) -> None:
        super().__init__(text)
        self.code = code


class Registry:
    """Registers our schema and looks up ids. Each call ends within a few seconds."""

    @classmethod
    def from_variables(cls, variables: Variables) -> Optional["Registry"]:
        given = read_client_properties(variables)
        return cls(given) if "url" in given.registry else None

    def __init__(self, given: ClientProperties) -> None:
        url = given.registry["url"]
        if not re.fullmatch(_URL, url.value):
            raise SettingsError(f"{url.origin} is not valid: set it to an http:// or https:// URL")
        self._origin = url.origin
        config = _client_config(given)
        require_client("2.8", "a Schema Registry")
        if any(name.startswith("bearer.auth.") for name in config):
            require_client("2.10", "a Schema Registry's bearer login")
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient
        except ImportError:
            raise SettingsError(
                f"{url.origin} names a Schema Registry, whose client is not installed: "
                "run `pip install 'convalesce-relay[registry]'`"
            ) from None
        self._logs_in = "@" in url.value or any(name.startswith(_LOGIN_NAMES) for name in config)
        try:
            self._client: Any = SchemaRegistryClient(config)
        except OSError as error:
            raise SettingsError(
                f"a certificate for the Schema Registry cannot be read ({type(error).__name__}): "
                "CONVALESCE_SCHEMA_REGISTRY_SSL_CA_LOCATION and the schema.registry.ssl.* lines "
                "must name PEM files"
            ) from None
        except (TypeError, ValueError):
            raise SettingsError(
                f"the Schema Registry's settings do not go together: check {url.origin}, "
                f"and give the login once, in the URL, as bearer.auth.* lines, or as {_LOGIN}"
            ) from None
        # By id: when the answer expires, and the fingerprint or the reason that there is none.
        self._answers: dict[int, tuple[float, Union[bytes, str]]] = {}

    def lookup(self, schema_id: int, topic: Optional[str] = None) -> bytes:
        """Gives a schema's fingerprint. `topic` is where the id was met."""
        expires, answer = self._answers.get(schema_id, (0.0, ""))
        if expires <= time.monotonic():
            if len(self._answers) >= _REMEMBERED_IDS:
                self._answers.clear()
                self._client.clear_caches()
            expires, answer = self._answers[schema_id] = _in_time(self._ask, schema_id, topic)
        if isinstance(answer, str):
            raise Unreadable(f"unknown schema: registry id {schema_id} {answer}")
        return answer

    def register(self, topic: str) -> int:
        """Gives the id of today's schema. A read-only login is enough once it is registered."""
        return _in_time(self._register, f"{topic}-value")

    def check(self, topic: Optional[str] = None) -> None:
        """Raises unless the registry answers and, given a topic, hides none of its schemas."""
        _in_time(self._check, topic)

    def _check(self, topic: Optional[str]) -> None:
        with self._explained():
            subjects = self._client.get_subjects()
            if not isinstance(subjects, list):
                raise TypeError
        # Karapace answers alike for a schema that is missing and one that a user may not read.
        if topic and self._logs_in and f"{topic}-value" not in subjects:
            raise SetupProblem(
                f"the Schema Registry shows this user no subject {topic}-value: allow it to read "
                "that subject, or register the schema with `convalesce-relay topics create`"
            )

    def _register(self, subject: str) -> int:
        from confluent_kafka.schema_registry import Schema

        schema, ours = Schema(SCHEMA_TEXT, "AVRO"), schema_fingerprint(SCHEMA_TEXT)
        with contextlib.suppress(_NotFound), self._explained():
            return int(self._client.lookup_schema(subject, schema).schema_id)
        # A registry compares texts, in which a `doc` string counts. The canonical form decides.
        with contextlib.suppress(_NotFound), self._explained():
            for version in sorted(self._client.get_versions(subject), reverse=True):
                registered = self._client.get_version(subject, version)
                if _fingerprint(registered.schema) == ours:
                    return int(registered.schema_id)
        try:
            with self._explained():
                return int(self._client.register_schema(subject, schema))
        except SetupProblem as problem:
            raise SetupProblem(
                f"{problem}. This release's schema is not under {subject} yet: "
                "`convalesce-relay topics create` registers it, as a user that may write there"
            ) from None

    def _ask(self, schema_id: int, topic: Optional[str]) -> tuple[float, Union[bytes, str]]:
        forever = float("inf")
        if schema_id > _MAX_ID:
            return forever, "is out of range"
        try:
            with self._explained():
                schema = self._client.get_schema(schema_id)
                if not isinstance(schema.schema_str, str):
                    raise TypeError
        except _NotFound as missing:
            if missing.code != _SCHEMA_NOT_FOUND or self._logs_in:
                self._check(topic)
            return time.monotonic() + _UNKNOWN_ID_SECONDS, "is not in the registry"
        return forever, _fingerprint(schema) or "is not a self-contained Avro schema"

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """Names the fix. The client's own texts can quote a URL's password or a whole page."""
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        try:
            yield
        except SchemaRegistryError as error:
            text = f"the Schema Registry answered {error.http_status_code}: "
            text += self._advice(error.http_status_code)
            if error.http_status_code == 404:
                raise _NotFound(text, error.error_code) from None
            raise SetupProblem(text) from None
        except (AttributeError, KeyError, TypeError, ValueError):
            raise SetupProblem(
                f"the answer is not a Schema Registry's: check {self._origin}"
            ) from None
        except Exception as error:  # which HTTP library raises depends on the client's version
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise SetupProblem(
                    "the Schema Registry's certificate is not trusted: "
                    "set CONVALESCE_SCHEMA_REGISTRY_SSL_CA_LOCATION to its CA's PEM file"
                ) from None
            raise SetupProblem(
                f"the Schema Registry cannot be reached ({type(error).__name__}): "
                f"check {self._origin}, and that the registry is up"
            ) from None

    def _advice(self, status: int) -> str:
        if status in (401, 403):
            return f"check {_LOGIN}, and that user's rights"
        if status in (409, 422):
            return "the topic's subject has another schema, or is read-only: use another topic"
        return "check that it is healthy" if status >= 429 else f"check {self._origin}"


def _fingerprint(schema: Any) -> Optional[bytes]:
    if schema.schema_type in (None, "AVRO"):
        # fastavro has no one type for a schema that it cannot parse.
        with contextlib.suppress(Exception):
            return schema_fingerprint(schema.schema_str)
    return None


def _in_time(call: Callable[..., Answer], *arguments: object) -> Answer:
    """Makes a call on a thread of its own, and raises `SetupProblem` if it takes too long."""
    from concurrent import futures

    answer: futures.Future[Answer] = futures.Future()

    def work() -> None:
        try:
            answer.set_result(call(*arguments))
        except Exception as error:
            answer.set_exception(error)

    # An executor's threads would hold up the end of the process.
    threading.Thread(target=work, daemon=True).start()
    try:
        return answer.result(_DEADLINE_SECONDS)
    except futures.TimeoutError:
        raise SetupProblem(
            f"the Schema Registry did not finish answering in {_DEADLINE_SECONDS} s: "
            "check that it is healthy"
        ) from None


def _client_config(given: ClientProperties) -> dict[str, Any]:
    values = {name: setting.value for name, setting in given.registry.items()}
    config: dict[str, Any] = {
        name: values[name] for name in values if re.fullmatch(_PASSED_ON, name)
    }
    username, _, password = values.get("basic.auth.user.info", "").partition(":")
    if values.get("basic.auth.credentials.source", "").upper() == "SASL_INHERIT":
        username, password = (
            given.kafka[name].value if name in given.kafka else ""
            for name in ("sasl.username", "sasl.password")
        )
    username, password = values.get("username", username), values.get("password", password)
    if bool(username) != bool(password):
        raise SettingsError(f"the Schema Registry's login is incomplete: set both {_LOGIN}")
    if username:
        config["basic.auth.user.info"] = f"{username}:{password}"
    # Callers retry in their own time. The client's retries would outlast their deadlines.
    return {**config, "timeout": _TIMEOUT_SECONDS, "max.retries": 0}
