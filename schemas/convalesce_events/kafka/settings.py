"""Builds librdkafka's configuration from `CONVALESCE_KAFKA_*` and a provider's properties file."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Literal, Optional, TypeVar

from confluent_kafka import KafkaError, KafkaException, Producer, libversion

from convalesce_events.config.environment import Variables, variable_name
from convalesce_events.config.fields import split_list
from convalesce_events.errors import SettingsError
from convalesce_events.kafka.client_properties import canonical, read_client_properties
from convalesce_events.kafka.properties_file import Property
from convalesce_events.kafka.versions import client_is_at_least, require_client, workarounds

if TYPE_CHECKING:
    from convalesce_events.kafka.msk import MskLogin

Client = TypeVar("Client")
# A member is a consumer that joins a group.
ClientKind = Literal["producer", "consumer", "member", "admin"]

# Only that kind of client takes a property whose name starts with one of these.
_ONLY_FOR = {
    "consumer": (
        *("group.", "fetch.", "queued.", "offset.store.", "share.", "consume.", "max.poll."),
        *("auto.commit.", "enable.auto.", "auto.offset.reset", "enable.partition.eof"),
        *("session.timeout.ms", "heartbeat.interval.ms", "coordinator.query.interval.ms"),
        *("partition.assignment.", "max.partition.fetch.", "isolation.level", "check.crcs"),
    ),
    "producer": (
        *("queue.buffering.", "compression.", "batch.", "sticky.", "acks", "retries", "linger.ms"),
        *("request.timeout.ms", "message.timeout.ms", "enable.idempotence", "partitioner"),
        "queuing.strategy",
    ),
}
# A file shared with other programs may set these. With them, no write would be acknowledged.
_NEVER = (
    "transactional.id",
    "transaction.timeout.ms",
    "delivery.report.only.error",
    "enable.gapless.guarantee",
)
# Ours, for MSK's login: librdkafka does not know them.
_AWS = ("sasl.aws.region", "sasl.aws.profile", "sasl.aws.role.arn", "sasl.aws.role.session.name")
_MSK_MECHANISM = "AWS_MSK_IAM"
_TLS_FILES = (
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.keystore.location",
)
_PASSWORD_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
# One broker, with or without a protocol and a port: `SASL_SSL://kafka:9093`, `[::1]`.
_SERVER = re.compile(r"(?:(\w+)://)?(?:\[[^\]]+\]|[\w.-]+)(?::\d{1,5})?")
_TOKEN_URL = "sasl.oauthbearer.token.endpoint.url"
_HTTPS_CA_VERSION = "2.11"
_UNKNOWN = "No such configuration property"
_END_OF_TRIAL = "convalesce.end.of.trial"


_DEFAULTS = {
    "client.id": "convalesce-relay",
    # Cloud load balancers silently drop a connection after four idle minutes or more.
    "socket.keepalive.enable": True,
    "connections.max.idle.ms": 180_000,
    # A new client waits half of this before its second connection.
    "reconnect.backoff.ms": 20,
    "reconnect.backoff.max.ms": 2_000,
    # Failures reach callers through `error_cb`. Setting `debug` turns the log back on.
    "log_level": 0,
}

# (lower, upper, factor, gap): a client works only if lower * factor + gap <= upper.
_ORDERED = (
    ("message.max.bytes", "fetch.max.bytes", 1, 0),
    ("fetch.max.bytes", "receive.message.max.bytes", 1, 512),
    ("reconnect.backoff.ms", "reconnect.backoff.max.ms", 1, 0),
    ("session.timeout.ms", "max.poll.interval.ms", 1, 0),
    ("heartbeat.interval.ms", "session.timeout.ms", 3, 0),
)
# What librdkafka takes for those of them that we may leave unset.
_IMPLIED = {
    "message.max.bytes": 1_000_000,
    "session.timeout.ms": 45_000,
    "max.poll.interval.ms": 300_000,
}
# With group.protocol=consumer the broker decides these, and librdkafka refuses them.
_CLASSIC_GROUPS_ONLY = (
    "session.timeout.ms",
    "heartbeat.interval.ms",
    "partition.assignment.strategy",
    "group.protocol.type",
)


class KafkaSettings:
    """The user's Kafka settings, checked once. A bad one raises `SettingsError` with its fix."""

    def __init__(self, variables: Variables) -> None:
        given = read_client_properties(variables)
        self._given = {name: given.kafka[name] for name in given.kafka if name not in _NEVER}
        self._aws = {name: self._given.pop(name).value for name in _AWS if name in self._given}
        self._msk: Optional[MskLogin] = None
        self._secrets = given.secrets
        self.names_registry = "url" in given.registry
        self._properties = {name: setting.value for name, setting in self._given.items()}
        if _TOKEN_URL in self._properties:
            self._properties.setdefault("sasl.oauthbearer.method", "oidc")
        if any(name.startswith("https.ca.") for name in self._properties):
            require_client(_HTTPS_CA_VERSION, "naming the CA of an OAuth token endpoint")
        self._check_each_property()
        if "bootstrap.servers" not in self._properties:
            raise SettingsError(
                "CONVALESCE_KAFKA_BOOTSTRAP_SERVERS is not set: set it to your brokers, "
                "as host:port, or CONVALESCE_KAFKA_CONFIG_FILE to your provider's file"
            )
        self._protocol = self._properties.get("security.protocol", "PLAINTEXT").upper()
        self._check_servers()
        if self._protocol.startswith("SASL"):
            self._check_login()
        if self._protocol.endswith("SSL"):
            self._locate_tls_files()
        if self._properties.get(_TOKEN_URL, "").lower().startswith("https:"):
            self._trust_token_endpoint()

    @property
    def bootstrap_servers(self) -> str:
        return self._properties["bootstrap.servers"]

    @property
    def secrets(self) -> list[str]:
        """Lists the secrets, the registry's too, since they share the properties file."""
        return list(self._secrets)

    def config(
        self, role: ClientKind, *, defaults: Mapping[str, Any], required: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Gives one client's properties: the user's over `defaults`, and `required` over both."""
        safety = workarounds(joins_group=role == "member")
        kind = "consumer" if role == "member" else role
        foreign = tuple(start for other in _ONLY_FOR.keys() - {kind} for start in _ONLY_FOR[other])
        fixed = (self._properties, {"allow.auto.create.topics": False}, safety, required)
        config = {
            canonical(name): value
            for layer in (_DEFAULTS, defaults, *fixed)
            for name, value in layer.items()
            if not canonical(name).startswith(foreign)
        }
        if not client_is_at_least("2.5"):
            config.pop("enable.metrics.push", None)  # it pushes none, and refuses the property
        if str(config.get("group.protocol")).lower() == "consumer":
            require_client("2.12", "group.protocol=consumer")
        if self._msk and kind == "consumer":
            # Before this, a token is renewed only inside `poll`, and a reader also waits elsewhere.
            require_client("2.13", "reading from Kafka with MSK's IAM login")
        _reconcile(config, [canonical(name) for layer in fixed for name in layer])
        return config

    def start(self, kind: type[Client], config: dict[str, Any]) -> Client:
        """Makes a client from what `config` gave. Raises `SetupProblem` if it cannot log in."""
        construct: Callable[[dict[str, Any]], Client] = kind
        return self._msk.start(kind, config) if self._msk else construct(config)

    def explain(self, error: Any) -> str:
        """Puts a `KafkaError` as one line that names the setting to look at, and no secret."""
        # Loaded at the first failure, to keep a host's start short.
        from convalesce_events.kafka.errors import LOGIN_FAILED, advice_for, without_noise

        text = error.str()
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        advice = advice_for(error, self._protocol)
        if self._msk and error.code() in LOGIN_FAILED:
            advice = self._msk.advice
        scram = self._properties.get("sasl.mechanism", "").startswith("SCRAM")
        if scram and error.code() in LOGIN_FAILED and not client_is_at_least("2.6.1"):
            advice = f"{advice}. On Kafka 4, SCRAM also needs confluent-kafka 2.6.1 or later"
        if advice is None:
            return without_noise(text)
        # A client that is still waiting for its token reports nothing.
        if error.code() == KafkaError._TIMED_OUT and _TOKEN_URL in self._properties:
            advice += f"; also check <{_TOKEN_URL}>"
        advice = re.sub(r"<([a-z.]+)>", lambda name: self._origin(name[1]), advice)
        return f"{advice} ({without_noise(text)})"

    def _origin(self, name: str) -> str:
        variable = variable_name("kafka_" + name.replace(".", "_"))
        origin = self._given[name].origin if name in self._given else variable
        return origin if origin == variable else f"{name} in {origin}"

    def _check_each_property(self) -> None:
        # confluent-kafka takes any object as its logger, and fails only once it logs.
        if "logger" in self._given:
            raise SettingsError(self._describe_refusal(self._given["logger"], _UNKNOWN))
        if _refusal(self._properties) is None:
            return
        for setting in self._given.values():
            refusal = _refusal({setting.name: setting.value})
            if refusal is not None:
                raise SettingsError(self._describe_refusal(setting, refusal))

    def _describe_refusal(self, setting: Property, refusal: str) -> str:
        # Neither name nor value is echoed: a stray line of a password looks like a property.
        if setting.origin == "CONVALESCE_KAFKA_TOPIC":
            return f"{setting.origin} is not read: did you mean CONVALESCE_TOPIC? Rename it"
        if refusal.startswith(_UNKNOWN):
            return (
                f"{setting.origin} is not a Kafka client property: check its spelling "
                f"against the CONFIGURATION.md of librdkafka {libversion()[0]}, or remove it"
            )
        if setting.name == "security.protocol":
            fix = "set it to PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"
        elif bounds := re.search(r"allowed range (\S+?)\.\.(\S+)", refusal):
            fix = f"set it to a number from {bounds[1]} to {bounds[2]}"
        else:
            fix = "see librdkafka's CONFIGURATION.md for its values"
        return f"{self._origin(setting.name)} is not valid: {fix}"

    def _check_servers(self) -> None:
        """Refuses an address that librdkafka would only log, and then wait for nobody."""
        for address in split_list(self.bootstrap_servers) or ("",):
            server = _SERVER.fullmatch(address)
            if server is None or (server[1] or self._protocol).upper() != self._protocol:
                raise SettingsError(
                    f"{self._origin('bootstrap.servers')} is not valid: list brokers as host:port, "
                    f"with commas between, and choose TLS with {self._origin('security.protocol')}"
                )

    def _check_login(self) -> None:
        mechanism = self._properties.get("sasl.mechanism", "").upper()
        kerberos = any(name.startswith("sasl.kerberos.") for name in self._properties)
        mechanism = mechanism or ("GSSAPI" if kerberos else "")
        if mechanism == _MSK_MECHANISM:
            from convalesce_events.kafka.msk import MskLogin

            mechanism, self._msk = "OAUTHBEARER", MskLogin({**self._properties, **self._aws})
        if mechanism not in (*_PASSWORD_MECHANISMS, "OAUTHBEARER", "GSSAPI"):
            raise SettingsError(
                f"{self._origin('sasl.mechanism')} is not {'valid' if mechanism else 'set'}: "
                f"set it to {', '.join(_PASSWORD_MECHANISMS)}, OAUTHBEARER or {_MSK_MECHANISM}"
            )
        self._properties["sasl.mechanism"] = mechanism
        for name in ("sasl.username", "sasl.password"):
            if mechanism in _PASSWORD_MECHANISMS and name not in self._properties:
                raise SettingsError(f"{self._origin(name)} is not set: {mechanism} needs it")

    def _locate_tls_files(self) -> None:
        for name in _TLS_FILES:
            # "probe" is librdkafka's word for the system's certificates.
            if self._properties.get(name, "probe") == "probe":
                continue
            path = Path(self._properties[name]).expanduser()
            if not os.access(path, os.R_OK):
                shown = "its value" if "-----" in str(path) else repr(str(path))
                raise SettingsError(
                    f"{self._origin(name)}: {shown} is not a readable file: give its full path"
                )
            self._properties[name] = str(path)

    def _trust_token_endpoint(self) -> None:
        """Trusts the system's CAs and the brokers' for the token. librdkafka tries Red Hat's."""
        named = any(name.startswith("https.ca.") for name in self._properties)
        if named or not client_is_at_least(_HTTPS_CA_VERSION):
            return
        import ssl  # Slow to load, and only an OAuth login needs it.

        files = (ssl.get_default_verify_paths().cafile, self._properties.get("ssl.ca.location"))
        pems = [Path(f).read_text("ascii", "ignore") for f in files if f and Path(f).is_file()]
        pem = "\n".join([*pems, self._properties.get("ssl.ca.pem", "")]).strip()
        self._properties.update({"https.ca.pem": pem} if pem else {"https.ca.location": "probe"})


def _refusal(properties: Mapping[str, str]) -> Optional[str]:
    """Says why librdkafka refuses these properties.

    It takes them in order and stops at the unknown last one, so no client is ever started.
    """
    try:
        Producer({**properties, _END_OF_TRIAL: "true"})
    except (KafkaException, TypeError, ValueError) as error:
        text = error.args[0].str() if isinstance(error, KafkaException) else str(error)
        if _END_OF_TRIAL not in text:
            return str(text)
    return None


def _reconcile(config: dict[str, Any], fixed: Collection[str]) -> None:
    """Changes `config` so that its properties go together, moving none of the `fixed` numbers."""
    fixed = set(fixed)
    # Twice, since one move can call for another.
    for lower, upper, factor, gap in _ORDERED * 2:
        values = [str(config.get(name, _IMPLIED.get(name))) for name in (lower, upper)]
        if not all(map(str.isdecimal, values)):
            continue
        low, high = map(int, values)
        if low * factor + gap <= high:
            continue
        if upper not in fixed:
            config[upper] = low * factor + gap
        elif lower not in fixed:
            config[lower] = (high - gap) // factor
        fixed |= {lower, upper}
    if str(config.get("group.protocol")).lower() == "consumer":
        for name in _CLASSIC_GROUPS_ONLY:
            config.pop(name, None)
