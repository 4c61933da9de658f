"""Reads `CONVALESCE_*` variables, and the files that they name, as text."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from convalesce_events.errors import SettingsError

PREFIX = "CONVALESCE_"
# AWS Glue forces this prefix on a job's variables.
_GLUE_PREFIX = "CUSTOMER_" + PREFIX

# Each of these may be given as NAME_FILE instead.
FILE_BACKED = (
    "ingest_key",
    "fingerprint_key",
    "gateway_token",
    "gateway_tokens",
    "seal_public_key",
    "seal_private_keys",
    "kafka_sasl_password",
    "kafka_ssl_key_password",
    "kafka_ssl_keystore_password",
    "kafka_sasl_oauthbearer_client_secret",
    "schema_registry_password",
)
REGISTRY_VARIABLES = (
    "schema_registry_url",
    "schema_registry_username",
    "schema_registry_password",
    "schema_registry_ssl_ca_location",
)
# The end of a variable that Kubernetes sets in every pod for each service, such as
# CONVALESCE_GATEWAY_PORT_80_TCP or CONVALESCE_KAFKA_SERVICE_HOST. It is no setting of ours.
SERVICE_LINK = r"(\w+_)?(port(_\d+_\w+)?|service_(host|port\w*))"

Variables = Mapping[str, str]
"""Our variables by lower-case name, without the prefix: `{"topic": "..."}`."""


def read_variables(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Gives our variables. A blank one counts as unset, and the plain name wins over Glue's."""
    names = [name for name in environ if PREFIX in name]
    return {
        name[len(prefix) :].lower(): value
        for prefix in (_GLUE_PREFIX, PREFIX)
        for name in names
        if name.startswith(prefix) and (value := environ.get(name, "").strip())
    }


def variable_name(name: str) -> str:
    """Gives the variable's full name, for a message: `topic` is CONVALESCE_TOPIC."""
    return PREFIX + name.upper()


def expand_home(path: str) -> Path:
    """Expands a leading `~`, and never raises."""
    # Path.expanduser raises where the user has no home.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def read_text_file(path: str, variable: str) -> str:
    """Reads a UTF-8 file, or raises a `SettingsError` that names the variable."""
    try:
        return expand_home(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SettingsError(f"{variable}: cannot read {path!r}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{variable}: {path!r} is not UTF-8 text: save it as UTF-8") from None


def read_secret_file(variables: Variables, name: str) -> str:
    """Reads the value of NAME from the file that NAME_FILE names."""
    variable = variable_name(f"{name}_file")
    if name in variables:
        raise SettingsError(f"{variable_name(name)} and {variable} are both set: keep one")
    secret = read_text_file(variables[f"{name}_file"], variable).strip()
    if not secret:
        raise SettingsError(f"{variable} names an empty file: put the value in it")
    return secret


class ResolvedVariables(NamedTuple):
    """Our variables, with each secret's file read."""

    variables: dict[str, str]
    # One line for each variable that could not be read, by name.
    problems: dict[str, str]


def read_secret_files(variables: Variables) -> ResolvedVariables:
    """Replaces each NAME_FILE of `FILE_BACKED` by NAME with the file's content."""
    resolved = ResolvedVariables(dict(variables), {})
    for name in FILE_BACKED:
        if resolved.variables.pop(f"{name}_file", None):
            try:
                resolved.variables[name] = read_secret_file(variables, name)
            except SettingsError as error:
                resolved.problems[name] = str(error)
    return resolved


def with_secret_files(variables: Variables) -> dict[str, str]:
    """Gives the variables with each secret's file read, or raises `SettingsError`."""
    resolved, problems = read_secret_files(variables)
    if problems:
        raise SettingsError(next(iter(problems.values())))
    return resolved
