"""Reads the relay's settings from its CONVALESCE_* variables and its files of secrets."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Optional

from convalesce_events.config.environment import Variables, read_secret_file, with_secret_files
from convalesce_events.config.fields import load, split_list
from convalesce_events.config.names import read_variables_strictly
from convalesce_events.config.settings import RelaySettings as RelaySettings
from convalesce_events.errors import SettingsError
from convalesce_events.sealing import Keyring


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
            "CONVALESCE_INGEST_KEY has a line break or a non-ASCII character: copy it again"
        )
    return key


class FileKeyring(Keyring):
    """Reads its file again whenever an event names a key that it lacks."""

    def __init__(self, private_keys: Sequence[str], path: str) -> None:
        super().__init__(private_keys)
        self._variables = {"seal_private_keys_file": path}

    def unseal(self, key_id: str, sealed: bytes) -> bytes:
        if key_id not in self._boxes:
            # A file that is being rewritten leaves the keys as they were.
            with contextlib.suppress(SettingsError):
                text = read_secret_file(self._variables, "seal_private_keys")
                self._boxes = {**self._boxes, **Keyring(split_list(text))._boxes}
        return super().unseal(key_id, sealed)
