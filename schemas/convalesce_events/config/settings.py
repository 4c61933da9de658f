"""Declares every `CONVALESCE_*` variable but Kafka's and the registry's."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Optional

from convalesce_events.config.environment import FILE_BACKED, Variables
from convalesce_events.config.fields import (
    Secret,
    Setting,
    Settings,
    choice,
    full_match,
    matching,
    number,
    optional,
    split_list,
    switch,
)

RECEIVER_MAX_BODY_BYTES = 5_000_000
RECEIVER_MAX_OBSERVATIONS = 50
# What the observation's own fields and the request's wrapper add to a document.
ENVELOPE_BYTES = 1_000
# Left free in a record, so that it still fits the dead-letter topic with its error headers.
DEAD_LETTER_HEADROOM_BYTES = 8_192
TOPIC_MAX_MESSAGE_BYTES = 8 * 1024 * 1024
# Stands in for the path of a host's policy, when the variable that names it cannot be read.
WITHHOLD_ALL = "a policy that withholds every value"
_MAX_LABELS = 32
# An HTTP or HTTPS URL with no login, query or fragment: `https://example.com:8443/path`.
_URL = r"(?i:https?)://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[^\s?#]*)?"
# Printable ASCII, without the colon that follows a token's name.
_TOKEN = r"[!-9;-~]{1,512}"


def _labels(text: str) -> dict[str, str]:
    pairs = (item.split("=", 1) for item in re.split(r"[,\n]", text) if item.strip())
    labels = {key.strip(): value.strip() for key, value in pairs}
    if "" in labels or len(labels) > _MAX_LABELS:
        raise ValueError
    return labels


def _folder(text: str) -> str:
    # s3://bucket would become a folder `s3:` on a disk that may not last.
    if ":/" in text and re.match(r"\w\w+:/", text):
        raise ValueError
    return text


def _gateway_tokens(text: str) -> tuple[tuple[str, Secret], ...]:
    """Gives each token after its name, which may be empty."""
    names: dict[str, str] = {}
    # The words of a comment must not become tokens.
    for item in split_list(re.sub(r"(?m)(^|\s)#.*", "", text)):
        parts = re.fullmatch(rf"(?:([\w.@/-]{{1,64}}):)?({_TOKEN})", item)
        if not parts or names.setdefault(parts[2], parts[1] or "") != (parts[1] or ""):
            raise ValueError
    return tuple((name, Secret(token)) for token, name in names.items())


class SharedSettings(Settings):
    """The settings that hosts and relays both read."""

    enabled = switch(True, withholding="false")
    dry_run = switch(False, withholding="true")
    topic = matching(
        "convalesce.gx.validations",
        r"[a-zA-Z0-9._-]{1,240}",
        "a topic name of letters, digits, dots, dashes and underscores, and at most 240 of them, "
        "so that Kafka takes it with .receipts added",
    )
    ingest_key = optional(Secret)
    fingerprint_key = optional(Secret)
    gx_send_samples = switch(True, withholding="false")
    send_source = switch(True, withholding="false")
    # Unset means "collect none" on a host, and "pass what hosts sent" on a relay.
    send_settings = optional(switch(False).parse, "false", "true or false")
    settings_skip = Setting[tuple[str, ...]](split_list, (), withholding="*")
    # As text: the rules know the kinds of personal data, and parse it.
    mask = optional(str, withholding="all")
    max_body_bytes = number(RECEIVER_MAX_BODY_BYTES, 10_000, RECEIVER_MAX_BODY_BYTES, "bytes")
    ca_file = optional(str)

    @property
    def settings_secret(self) -> Optional[str]:
        secret = self.fingerprint_key or self.ingest_key
        return secret.get_secret_value() if secret else None


class HostSettings(SharedSettings):
    """The settings of a process that runs checkpoints."""

    publish_timeout = number(2.0, 0.01, 300, "seconds")
    spool_dir = optional(_folder, fix="a folder's path, not a URL: mount the volume")
    spool_max_bytes = number(10**9, 0, 10**19, "bytes")
    seal_public_key = optional(str)
    labels = Setting[dict[str, str]](
        _labels, {}, f"up to {_MAX_LABELS} of KEY=VALUE, such as team=risk,env=prod"
    )
    autoforward = switch(False)
    host_policy_file = optional(str, withholding=WITHHOLD_ALL)
    gateway_url = optional(
        full_match(_URL),
        fix="a URL such as https://gateway.example.com, with no user name or query",
    )
    gateway_token = optional(
        lambda text: Secret(full_match(_TOKEN)(text)),
        fix="one of the gateway's tokens, without its name",
    )


class GatewaySettings(HostSettings):
    """A gateway's settings. It is a host on behalf of others."""

    gateway_tokens = Setting[tuple[tuple[str, Secret], ...]](
        _gateway_tokens,
        (),
        "TOKEN or NAME:TOKEN, separated by commas: each token once, in ASCII, with no colon",
    )
    # No checkpoint of its own is waiting, and the published plugin allows it 10 s.
    publish_timeout = number(5.0, 0.01, 300, "seconds")


class RelaySettings(SharedSettings):
    """The settings of a relay, and of the commands that operate one."""

    endpoint = matching(
        "https://api.convalesce.io",
        _URL,
        "a URL such as https://api.convalesce.io, with no user name or query",
    )
    timeout = number(10.0, 0.001, 300, "seconds")
    batch_size = number(RECEIVER_MAX_OBSERVATIONS, 1, RECEIVER_MAX_OBSERVATIONS, "events")
    max_in_flight = number(16, 1, 256, "requests")
    group = Setting(str, "convalesce-relay")
    policy_file = optional(str)
    seal_private_keys = Setting[tuple[Secret, ...]](
        lambda text: tuple(map(Secret, split_list(text))), ()
    )
    log_format = choice("plain", "json")
    log_level = choice("info", "debug", "warning", "error")


def uses_gateway(variables: Variables) -> bool:
    """Tells whether a host publishes through a gateway. Its URL wins over any Kafka setting."""
    names_kafka = "kafka_bootstrap_servers" in variables or "kafka_config_file" in variables
    return "gateway_url" in variables or ("gateway_token" in variables and not names_kafka)


def own_secrets(variables: Variables) -> list[str]:
    """Lists the secrets among our variables, for the rules to mask wherever they turn up."""
    secrets = [
        variables[name]
        for name in (*FILE_BACKED, "api_key")
        if name in variables and not name.startswith("seal_") and name != "gateway_tokens"
    ]
    with suppress(KeyError, ValueError):
        tokens = _gateway_tokens(variables["gateway_tokens"])
        secrets += [token.get_secret_value() for _, token in tokens]
    return secrets + list(split_list(variables.get("seal_private_keys", "")))
