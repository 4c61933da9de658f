"""Builds a gateway from variables and options. A bad one stops it from starting."""

from __future__ import annotations

import ipaddress
import logging
import ssl
from pathlib import Path
from typing import NoReturn, Optional

from convalesce_emit_gx.events import DraftBuilder, Packer
from convalesce_events.config.environment import Variables
from convalesce_events.config.fields import load
from convalesce_events.config.settings import GatewaySettings, own_secrets
from convalesce_events.errors import SettingsError
from convalesce_events.http import bind
from convalesce_events.kafka.client_properties import readable_properties
from convalesce_events.sealing import Sealer
from convalesce_gateway.intake import Intake
from convalesce_gateway.publishing import AsyncPublisher
from convalesce_gateway.server import Gateway, Listeners

logger = logging.getLogger("convalesce_gateway")

_SHORTEST_SAFE_TOKEN = 16


def read_settings(variables: Variables) -> GatewaySettings:
    """Parses variables whose secret files have been read."""
    settings = load(GatewaySettings, variables)
    if not settings.gateway_tokens:
        raise SettingsError(
            "CONVALESCE_GATEWAY_TOKENS is not set: list a random TOKEN or NAME:TOKEN for each "
            "sender, such as one from `openssl rand -hex 24`"
        )
    if settings.dry_run or not settings.enabled:
        raise SettingsError(
            "a gateway that publishes nothing would lose results: "
            "unset CONVALESCE_DRY_RUN and CONVALESCE_ENABLED"
        )
    return settings


def build_intake(settings: GatewaySettings, variables: Variables) -> Intake:
    builder = DraftBuilder(
        settings, own_secrets(variables) + readable_properties(variables).secrets
    )
    if builder.problems:
        raise SettingsError("; ".join(builder.problems))
    sealer = Sealer(settings.seal_public_key) if settings.seal_public_key else None
    return Intake(builder, Packer(settings.max_body_bytes, sealer))


def weak_token_advice(settings: GatewaySettings) -> Optional[str]:
    shortest = min(len(token.get_secret_value()) for _, token in settings.gateway_tokens)
    if shortest >= _SHORTEST_SAFE_TOKEN:
        return None
    return (
        f"a token in CONVALESCE_GATEWAY_TOKENS has fewer than {_SHORTEST_SAFE_TOKEN} characters, "
        "and could be guessed: replace it with one from `openssl rand -hex 24`"
    )


def build_gateway(variables: Variables) -> Gateway:
    """Builds a gateway, which starts to connect to Kafka."""
    settings = read_settings(variables)
    intake = build_intake(settings, variables)
    if advice := weak_token_advice(settings):
        logger.warning("%s", advice)
    if "policy_file" in variables:
        logger.warning(
            "CONVALESCE_POLICY_FILE is applied by relays: "
            "CONVALESCE_HOST_POLICY_FILE applies a policy here, before Kafka"
        )
    senders = {token.get_secret_value(): name for name, token in settings.gateway_tokens}
    return Gateway(
        senders, intake, AsyncPublisher(variables, settings.topic, settings.publish_timeout)
    )


def listen(
    host: str,
    port: int,
    certificate: Optional[Path] = None,
    key: Optional[Path] = None,
    metrics_port: Optional[int] = None,
) -> Listeners:
    """Binds the gateway's ports. Port 0 stands for any free one."""
    tls = _tls_context(certificate, key)
    main = bind(host, port, "--port or --host")
    metrics = bind(host, metrics_port, "--metrics-port or --host") if metrics_port else None
    if not tls and not ipaddress.ip_address(main.getsockname()[0]).is_loopback:
        logger.warning(
            "tokens and results arrive unencrypted: give --tls-cert, or end TLS in a proxy"
        )
    return Listeners(main, tls, metrics)


def _tls_context(certificate: Optional[Path], key: Optional[Path]) -> Optional[ssl.SSLContext]:
    if certificate is None:
        if key:
            raise SettingsError("--tls-key needs --tls-cert")
        return None

    def refuse_to_prompt() -> NoReturn:
        raise SettingsError("the TLS key is encrypted: give one without a password")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(certificate, key, refuse_to_prompt)
    except OSError as error:
        cause = "not a matching pair in PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise SettingsError(
            f"the TLS certificate and key cannot be used ({cause}): check --tls-cert and --tls-key"
        ) from None
    return context
