"""Checks what only a host has: its own rules, its outbox, and its way to a gateway."""

from convalesce_emit_gx.events import DraftBuilder
from convalesce_emit_gx.gateway import GatewayPublisher
from convalesce_emit_gx.outbox.flush import inspect_outbox
from convalesce_events.config.fields import load
from convalesce_events.config.installation import conflict
from convalesce_events.config.settings import HostSettings
from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_relay.check.results import CheckWarning, is_unencrypted
from convalesce_relay.settings import Config
from convalesce_relay.text import counted

_GATEWAY_SECONDS = 10


def check_settings(config: Config) -> None:
    if problems := DraftBuilder(load(HostSettings, config.variables), []).problems:
        raise SettingsError("; ".join(problems))
    if problem := conflict():
        raise SettingsError(problem)
    if config.settings.dry_run or not config.settings.enabled:
        raise CheckWarning("nothing is published: unset CONVALESCE_DRY_RUN and CONVALESCE_ENABLED")


def check_outbox(config: Config) -> str:
    outbox = inspect_outbox(config.variables)
    if outbox.problem:
        raise SetupProblem(outbox.problem)
    waiting = f"{counted(outbox.waiting, 'event')} waiting in {outbox.folder}"
    if outbox.for_others:
        raise CheckWarning(
            f"{waiting}, {outbox.for_others:,} of them for another cluster or topic: run "
            "`convalesce-relay flush`, with --adopt if that address or topic was a mistake"
        )
    if outbox.waiting:
        raise CheckWarning(f"{waiting}: run `convalesce-relay flush`")
    return f"{outbox.folder} is writable and empty"


def check_gateway(config: Config) -> str:
    """Posts an empty request, which tests the token and the gateway's way to Kafka."""
    settings = load(HostSettings, config.variables)
    GatewayPublisher(settings, _GATEWAY_SECONDS).verify()
    if is_unencrypted(settings.gateway_url or ""):
        raise CheckWarning(
            "accepts the token, but unencrypted: use https in CONVALESCE_GATEWAY_URL"
        )
    return f"{settings.gateway_url} accepts the token, and reaches Kafka"
