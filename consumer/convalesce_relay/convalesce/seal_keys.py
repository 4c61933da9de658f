"""Opens sealed events with keys from a file, which may gain one while the process runs."""

import contextlib
from collections.abc import Sequence

from convalesce_events.config.environment import read_secret_file
from convalesce_events.config.fields import split_list
from convalesce_events.errors import SettingsError
from convalesce_events.sealing import Keyring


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
