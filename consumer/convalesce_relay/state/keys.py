"""Ties a topic to one team's keys: its endpoint and ingest keys, and its key for fingerprints.

So no other team sends the topic, and all senders' fingerprints match. Only digests are stored.
"""

import hashlib
import logging
import secrets
from collections.abc import Iterable
from datetime import datetime, timezone
from functools import lru_cache
from typing import Literal, NamedTuple, Optional
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict

from convalesce_events.errors import SetupProblem
from convalesce_relay.settings import RelaySettings
from convalesce_relay.state.log import StateItem, StateLog, StoredRecord, author

BindingKind = Literal["first", "adopt", "only"]

FINGERPRINT_KEY_RECORD = "fingerprint-key"
NO_KEY = (
    "the policy fingerprints values, which needs a key that Convalesce does not know: set "
    "CONVALESCE_FINGERPRINT_KEY to a long random secret, the same for every relay and replay"
)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
# Slows the guessing of a key that a person made up, at a few milliseconds for each process.
_ROUNDS = 10_000

log = logging.getLogger(__name__)


class KeyDigest(BaseModel):
    """PBKDF2-HMAC-SHA256 of a key, in hex. This is a stored format."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    salt: str
    digest: str

    @classmethod
    def of(cls, key: str) -> "KeyDigest":
        salt = secrets.token_hex(16)
        return cls(salt=salt, digest=_digest(key, salt))

    def matches(self, key: str) -> bool:
        return _digest(key, self.salt) == self.digest


class WrongDestination(SetupProblem):
    """The topic's events belong to another endpoint or key."""


class Binding(StoredRecord):
    """A stored record that ties the topic to an endpoint and one ingest key."""

    kind: BindingKind
    """`first` counts only on an unbound topic. `adopt` adds a key, and `only` retires the rest."""
    endpoint: str
    key: KeyDigest
    time: datetime
    author: str

    @classmethod
    def of(cls, kind: BindingKind, endpoint: str, key: str) -> "Binding":
        now, digest = datetime.now(timezone.utc), KeyDigest.of(key)
        return cls(kind=kind, endpoint=endpoint, key=digest, time=now, author=author())


class Destination(NamedTuple):
    """The endpoint and ingest keys that a topic is bound to now."""

    bindings: tuple[Binding, ...] = ()
    """One for each key that works. All have the same endpoint."""
    unreadable: bool = False

    @classmethod
    def of(cls, items: Iterable[StateItem]) -> "Destination":
        found = cls()
        for binding in map(Binding.read, items):
            if binding is None:
                found = cls(unreadable=True)
            elif binding.kind == "adopt":
                kept = [each for each in found.bindings if each.endpoint == binding.endpoint]
                found = cls((*kept, binding))
            elif binding.kind == "only" or not found.is_bound:
                found = cls((binding,))
        return found

    @property
    def is_bound(self) -> bool:
        return bool(self.bindings) or self.unreadable

    def admits(self, endpoint: str, key: str) -> bool:
        newest_first = reversed(self.bindings)
        return any(each.endpoint == endpoint and each.key.matches(key) for each in newest_first)

    def require(self, topic: str, endpoint: str, key: str) -> None:
        """Raises if the topic is bound, but not to this endpoint and key."""
        if self.unreadable:
            raise WrongDestination(
                f"topic {topic} is bound to a destination that this release cannot read: "
                "upgrade it, or if the record is damaged run `convalesce-relay adopt`"
            )
        if self.bindings and not self.admits(endpoint, key):
            last, other = self.bindings[-1], "another ingest key"
            if last.endpoint != endpoint:
                other = f"{last.endpoint}, not {endpoint}"
            raise WrongDestination(
                f"topic {topic} is bound to {other} (by {last.author} on {last.time:%Y-%m-%d}). "
                "If the setting is mistyped, correct it. Another team needs a topic of its own: "
                "set CONVALESCE_TOPIC on its hosts and relays. After a key rotation or a move, "
                "run `convalesce-relay adopt` with the new settings"
            )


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
        item = self._state.get(FINGERPRINT_KEY_RECORD)
        record = KeyInUse.read(item)
        return item is not None and not (record and self.value and record.key.matches(self.value))

    def _stored_is_explicit(self) -> bool:
        item = self._state.get(FINGERPRINT_KEY_RECORD)
        record = KeyInUse.read(item)
        return record.explicit if record else item is not None


def canonical_endpoint(endpoint: str) -> str:
    """Gives the one spelling under which an endpoint is stored."""
    parts = urlsplit(endpoint)
    host = parts.netloc.lower().removesuffix(_DEFAULT_PORTS[parts.scheme])
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"


@lru_cache(maxsize=1024)
def _digest(key: str, salt: str) -> str:
    secret = key.encode(errors="surrogatepass")
    return hashlib.pbkdf2_hmac("sha256", secret, salt.encode(), _ROUNDS).hex()
