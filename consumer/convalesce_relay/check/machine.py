"""Works out a machine's roles, and runs their checks. This needs no Kafka client."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.machinery import PathFinder
from typing import Optional

from convalesce_events.config.environment import read_variables
from convalesce_events.config.names import unknown_names
from convalesce_events.config.settings import uses_gateway
from convalesce_events.errors import SettingsError
from convalesce_events.sealing import Keyring, Sealer
from convalesce_gateway import require_extra
from convalesce_relay.check.results import (
    CheckResult,
    Checks,
    CheckWarning,
    run_check,
)
from convalesce_relay.settings import Config, read_config, require_sending
from convalesce_relay.text import counted

# The ingest key is no sign of a relay: a host that ran the published plugin may still have it.
_RELAY_SIGNS = ("seal_private_keys", "policy_file", "group")
_HOST_SIGNS = (
    "seal_public_key",
    "spool_dir",
    "publish_timeout",
    "host_policy_file",
    "gateway_url",
    "gateway_token",
)


def run_checks(environ: Mapping[str, str], role: Optional[str]) -> Iterator[CheckResult]:
    yield run_check("names", lambda: _names(environ))
    reported = {name.variable for name in unknown_names(environ)}
    try:
        config = read_config({name: environ[name] for name in environ.keys() - reported})
    except SettingsError as error:
        yield CheckResult("settings", "fail", str(error))
        return
    roles = [role] if role else _roles(config)
    settings = run_check("settings", lambda: _settings(config, roles))
    yield settings
    for each in _check_parts(config, roles):
        # Several parts read the same setting, and its error is said once.
        is_repeat = each.result == "fail" and each.detail == settings.detail
        yield replace(each, detail="not tested: correct the settings first") if is_repeat else each


def _check_parts(config: Config, roles: list[str]) -> Iterator[CheckResult]:
    checks: Checks = {"keys": lambda: _keys(config, roles)}
    behind_gateway = "host" in roles and uses_gateway(config.variables)
    if "host" in roles:
        # A relay's check starts sooner without the host's code.
        from convalesce_relay.check import host

        if behind_gateway:
            checks["gateway"] = lambda: host.check_gateway(config)
        checks["outbox"] = lambda: host.check_outbox(config)
    if "gateway" in roles:
        checks["tokens"] = lambda: _gateway_setup(config)
    # Side by side, so that the waits for slow or silent services do not add up.
    pool = ThreadPoolExecutor(max_workers=16)
    local = pool.map(run_check, checks, checks.values())
    if kafka_roles := [each for each in roles if not (each == "host" and behind_gateway)]:
        # A host behind a gateway may be unable to import the Kafka client.
        from convalesce_relay.check.pipeline import pipeline_results

        yield from pipeline_results(pool, config, kafka_roles)
    yield from local


def _roles(config: Config) -> list[str]:
    relay = any(name in config.variables for name in _RELAY_SIGNS)
    if "gateway_tokens" in config.variables:  # A gateway has a host's settings too.
        return ["gateway"] + ["relay"] * relay
    host = any(name in config.variables for name in _HOST_SIGNS) or bool(
        PathFinder.find_spec("great_expectations")
    )
    return ["host"] * host + ["relay"] * (relay or not host)


def _names(environ: Mapping[str, str]) -> str:
    unknown = unknown_names(environ)
    advice = "; ".join(name.advice for name in unknown)
    if any(name.resembles for name in unknown):
        raise SettingsError(advice)
    if unknown:
        raise CheckWarning(advice)
    given = read_variables(environ)
    return f"{counted(len(given), 'CONVALESCE_* variable')}, all known"


def _settings(config: Config, roles: list[str]) -> str:
    if "relay" in roles:
        require_sending(config.settings)
    if "host" in roles:
        # A relay's check starts sooner without the host's code.
        from convalesce_relay.check import host

        host.check_settings(config)
    hint = "--role chooses"
    if "relay" not in roles and config.settings.ingest_key:
        hint = "if a relay runs here too, `--role relay` tests it and the ingest key"
    return f"checking as {' and '.join(roles)} ({hint})"


def _keys(config: Config, roles: list[str]) -> str:
    facts = []
    public_key = config.variables.get("seal_public_key")
    sealed_to = Sealer(public_key).key_id if public_key else None
    opens = Keyring([key.get_secret_value() for key in config.settings.seal_private_keys]).key_ids
    if "host" in roles or "gateway" in roles:
        facts.append(f"seals to {sealed_to}" if sealed_to else "does not seal")
    if "relay" in roles:
        facts.append(f"opens {', '.join(opens)}" if opens else "has no key for sealed events")
        if sealed_to and opens and sealed_to not in opens:
            raise SettingsError(
                f"CONVALESCE_SEAL_PUBLIC_KEY ({sealed_to}) has no match in "
                "CONVALESCE_SEAL_PRIVATE_KEYS: add its private key"
            )
    return "; ".join(facts)


def _gateway_setup(config: Config) -> str:
    require_extra()
    # Only now is the extra that it needs known to be installed.
    from convalesce_gateway import wiring as gateway

    settings = gateway.read_settings(config.variables)
    gateway.build_intake(settings, config.variables)
    if advice := gateway.weak_token_advice(settings):
        raise CheckWarning(advice)
    names = sorted({name for name, _ in settings.gateway_tokens if name})
    return counted(len(settings.gateway_tokens), "token") + f" for {', '.join(names)}" * bool(names)
