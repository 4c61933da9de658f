"""Chooses the keys for fingerprints, and makes every sender of a topic use the relays' key."""

import logging
import secrets
from typing import Optional

from convalesce_events.errors import SetupProblem
from convalesce_relay.settings import RelaySettings
from convalesce_relay.state.identity import KeyDigest
from convalesce_relay.state.log import StateLog, StoredRecord

FINGERPRINT_KEY_RECORD = "fingerprint-key"
NO_KEY = (
    "the policy fingerprints values, which needs a key that Convalesce does not know: set "
    "CONVALESCE_FINGERPRINT_KEY to a long random secret, the same for every relay and replay"
)

log = logging.getLogger(__name__)


class KeyInUse(StoredRecord):
    """A stored record that identifies the key with which a topic's relays fingerprint."""

    key: KeyDigest
    explicit: bool
    """From CONVALESCE_FINGERPRINT_KEY, rather than from a seal key."""


class FingerprintKey:
    """This process's fingerprint key, checked against the stored one. Only `announce` blocks."""

    def __init__(self, state: StateLog, settings: RelaySettings) -> None:
        self._state = state
        self._settings_secret = settings.settings_secret
        # Convalesce knows the ingest key, and could test guesses against values hashed under it.
        candidates = (settings.fingerprint_key, *settings.seal_private_keys)
        chosen = next((key for key in candidates if key and key != settings.ingest_key), None)
        self.value = chosen.get_secret_value() if chosen else None
        self._explicit = chosen is not None and chosen is settings.fingerprint_key
        self._announced = False
        self._throwaway = secrets.token_hex(32)

    def announce(self, needed: bool) -> None:
        """Stores a relay's key as the one in use. A seal key never displaces an explicit one."""
        if self.value is None or not (needed or self._explicit):
            return
        differs = self._differs()
        if differs and (self._announced or (self._stored_is_explicit() and not self._explicit)):
            return
        if differs or self._state.get(FINGERPRINT_KEY_RECORD) is None:
            record = KeyInUse(key=KeyDigest.of(self.value), explicit=self._explicit)
            self._state.put({FINGERPRINT_KEY_RECORD: record.to_bytes()})
            self._state.refresh()
        if differs:
            log.warning("the fingerprint key is new for this topic, so every fingerprint changes")
        self._announced = True

    def for_values(self, needed: bool) -> Optional[str]:
        """Gives the key for row values, or raises if they would not match the relays'."""
        if needed and self.value is None:
            raise SetupProblem(NO_KEY)
        if needed and self._differs() and not self._announced:
            raise SetupProblem(
                "the relays of this topic fingerprint values under another key: "
                "set CONVALESCE_FINGERPRINT_KEY, or else the seal keys, as they have them"
            )
        return self.value

    def for_settings(self) -> Optional[str]:
        """Gives the key for hosts' variables. It is the ingest key only if the relays' is too."""
        if self._stored_is_explicit() and self._differs() and not self._announced:
            return self._throwaway
        return self._settings_secret

    def _differs(self) -> bool:
        entry = self._state.get(FINGERPRINT_KEY_RECORD)
        record = KeyInUse.read(entry)
        return entry is not None and not (record and self.value and record.key.matches(self.value))

    def _stored_is_explicit(self) -> bool:
        entry = self._state.get(FINGERPRINT_KEY_RECORD)
        record = KeyInUse.read(entry)
        return record.explicit if record else entry is not None
