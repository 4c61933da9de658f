"""Reads the relay's settings from its CONVALESCE_* variables and its files of secrets."""

from collections.abc import Mapping
from typing import NamedTuple, Optional

from convalesce_events.config.environment import Variables, read_secret_file, with_secret_files
from convalesce_events.config.fields import load
from convalesce_events.config.names import read_variables_strictly
from convalesce_events.config.settings import RelaySettings as RelaySettings
from convalesce_events.errors import SettingsError


class Config(NamedTuple):
    """The relay's variables, and the files of keys that may change while it runs."""

    settings: RelaySettings
    variables: Variables
    """With each NAME_FILE replaced by NAME and the file's content."""
    ingest_key_file: Optional[str]
    seal_keys_file: Optional[str] = None


def read_config(environ: Mapping[str, str]) -> Config:
    given = read_variables_strictly(environ)
    variables = with_secret_files(given)
    files = given.get("ingest_key_file"), given.get("seal_private_keys_file")
    return Config(load(RelaySettings, variables), variables, *files)


def require_sending(settings: RelaySettings) -> None:
    """Stops a command that would otherwise record as sent what it never sent."""
    if not settings.enabled:
        raise SettingsError("CONVALESCE_ENABLED is false, so nothing may be sent: unset it")
    if settings.dry_run:
        raise SettingsError(
            "CONVALESCE_DRY_RUN is true, so nothing may be sent: unset it, "
            "or look without sending with `convalesce-relay tail --payload`"
        )


def read_ingest_key(config: Config) -> str:
    """Reads the key as it is now: a file can change under a running relay."""
    if config.ingest_key_file:
        key = read_secret_file({"ingest_key_file": config.ingest_key_file}, "ingest_key")
    else:
        key = config.variables.get("ingest_key", "")
    if not key:
        raise SettingsError(
            "CONVALESCE_INGEST_KEY is not set: set it to your Convalesce ingest key"
        )
    if not (key.isascii() and key.isprintable()):
        raise SettingsError(
            "CONVALESCE_INGEST_KEY holds a line break or a non-ASCII character: copy it again"
        )
    return key
