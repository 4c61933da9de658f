"""Reads the settings for Kafka and the registry: the properties file, with variables over it."""

import contextlib
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple
from urllib.parse import unquote

from convalesce_events.config.environment import (
    REGISTRY_VARIABLES,
    SERVICE_LINK,
    Variables,
    read_text_file,
    variable_name,
)
from convalesce_events.errors import SettingsError
from convalesce_events.kafka.properties_file import Property, parse_properties

# librdkafka has two names for each of these. One is kept, so that overriding works.
_ALIASES = {
    "metadata.broker.list": "bootstrap.servers",
    "sasl.mechanisms": "sasl.mechanism",
    "request.required.acks": "acks",
    "queue.buffering.max.ms": "linger.ms",
    "delivery.timeout.ms": "message.timeout.ms",
    "message.send.max.retries": "retries",
    "compression.codec": "compression.type",
    "max.in.flight": "max.in.flight.requests.per.connection",
    "fetch.message.max.bytes": "max.partition.fetch.bytes",
    "log.level": "log_level",
}
_REGISTRY_PREFIXES = ("schema.registry.", "basic.auth.", "bearer.auth.")
_SERVICE_LINK = f"kafka_{SERVICE_LINK}"
# What a provider's template leaves to be filled in: `{{ CLUSTER_API_KEY }}`, `${env:KEY}`.
_PLACEHOLDER = r"\{\{ *[A-Z_]+ *\}\}|\$\{(env|file|dir):[^}]*\}"
_SECRET_ENDINGS = (
    *("password", "secret", "passphrase", "token"),
    *("key.pem", "keystore.key", "oauthbearer.config"),
)
_URL_PASSWORD = r"://[^/:@]*:([^/]+)@"
# The value of `password="x"` or `clientSecret=x` in a JAAS line.
_JAAS_SECRET = r"""(?i)(?:password|secret)\s*=\s*(?:"([^"]+)|'([^']+)|([^\s;]+))"""
# These need no translation from Java's, which a host then need not load. For the same reason,
# patterns here are compiled only when used.
_USUAL = {
    *("bootstrap.servers", "security.protocol", "ssl.ca.location", "client.id"),
    *("sasl.mechanism", "sasl.username", "sasl.password"),
}


class ClientProperties(NamedTuple):
    """The properties for the Kafka client and for the registry's client, by name."""

    kafka: dict[str, Property]
    # Without the "schema.registry." prefix.
    registry: dict[str, Property]

    @property
    def secrets(self) -> list[str]:
        secrets = []
        for name, value, _ in (*self.kafka.values(), *self.registry.values()):
            if name.endswith(_SECRET_ENDINGS):
                secrets.append(value.strip())
            elif name.endswith("jaas.config"):
                secrets += ["".join(forms) for forms in re.findall(_JAAS_SECRET, value)]
            elif name == "basic.auth.user.info":
                secrets.append(value.partition(":")[2])
            elif name.endswith("url"):
                for password in re.findall(_URL_PASSWORD, value):
                    secrets += [password, unquote(password)]
        return [secret for secret in dict.fromkeys(secrets) if secret]


def read_client_properties(variables: Variables) -> ClientProperties:
    """Reads both sources and translates Java's names, or raises `SettingsError`."""
    from_file = _by_client(_file_properties(variables))
    from_variables = _by_client(_variable_properties(variables))
    merged = ClientProperties(
        *(
            {**_native(lower, overridden=higher), **_native(higher, overridden=())}
            for lower, higher in zip(from_file, from_variables)
        )
    )
    for setting in (*merged.kafka.values(), *merged.registry.values()):
        if "{" in setting.value and re.search(_PLACEHOLDER, setting.value):
            raise SettingsError(f"{setting.origin} still has a placeholder: put the value there")
    return merged


def readable_properties(variables: Variables) -> ClientProperties:
    """Gives what can be read, and never raises: secrets must be masked whatever else is wrong.

    Lines that were refused or overridden stand under keys that name no property.
    """
    given: list[Property] = []
    with contextlib.suppress(SettingsError):
        given += _file_properties(variables, strict=False)
    found = ClientProperties({}, {})
    for setting in (*given, *_variable_properties(variables)):
        for client, alone in zip(found, _by_client([setting])):
            native = {}
            with contextlib.suppress(SettingsError):
                native = _native(alone, overridden=())
            client.update(native)
            kept = native or alone
            client.update({f"{name} at {setting.origin}": kept[name] for name in kept})
    return found


def canonical(name: str) -> str:
    """Gives the one name that we use for a property which librdkafka knows by two."""
    return _ALIASES.get(name, name)


def _native(given: dict[str, Property], overridden: Collection[str]) -> dict[str, Property]:
    """Gives properties under librdkafka's names, translating Java's only if there may be any."""
    if given.keys() <= _USUAL:
        return {name: setting for name, setting in given.items() if setting.value}
    from convalesce_events.kafka.java_properties import translate

    return translate(given, overridden)


def _file_properties(variables: Variables, strict: bool = True) -> Iterable[Property]:
    path = variables.get("kafka_config_file")
    if path is None:
        return ()
    variable = variable_name("kafka_config_file")
    return parse_properties(read_text_file(path, variable), f"{variable} {path!r}", strict)


def _variable_properties(variables: Variables) -> Iterable[Property]:
    return [
        Property(name.removeprefix("kafka_").replace("_", "."), value, variable_name(name))
        for name, value in variables.items()
        if name in REGISTRY_VARIABLES
        or (
            name.startswith("kafka_")
            and name != "kafka_config_file"
            and not (("port" in name or "service" in name) and re.fullmatch(_SERVICE_LINK, name))
        )
    ]


def _by_client(settings: Iterable[Property]) -> ClientProperties:
    clients = ClientProperties({}, {})
    for setting in settings:
        client = clients.registry if setting.name.startswith(_REGISTRY_PREFIXES) else clients.kafka
        name = canonical(setting.name.removeprefix("schema.registry."))
        client[name] = setting._replace(name=name)
    return clients
