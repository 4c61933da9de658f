"""Encrypts documents to the relay's key, in libsodium's sealed box.

PyNaCl is imported on first use, so that a host without a key never loads it.
"""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Sequence

from convalesce_events.errors import SettingsError, SetupProblem, Unreadable

# Any 32 bytes are a valid key, so a swapped or mistyped one would seal events that nobody can
# open. The prefix and the checksum catch both.
_PUBLIC_PREFIX = "cvpub1"
_PRIVATE_PREFIX = "cvsec1"
_KEY_DIGITS = 64


def generate_keys() -> tuple[str, str]:
    """Makes a new (public, private) pair."""
    from nacl.public import PrivateKey

    private = PrivateKey.generate()
    return _write(_PUBLIC_PREFIX, bytes(private.public_key)), _write(
        _PRIVATE_PREFIX, bytes(private)
    )


def is_public_key(text: str) -> bool:
    """Tells whether this is a whole public key, as `generate_keys` writes it."""
    try:
        _read(_PUBLIC_PREFIX, text, "", "")
    except SettingsError:
        return False
    return True


class Sealer:
    """Seals documents to one public key. A mistyped key raises `SettingsError`."""

    def __init__(self, public_key: str) -> None:
        from nacl.public import PublicKey, SealedBox

        key = _read(_PUBLIC_PREFIX, public_key, "CONVALESCE_SEAL_PUBLIC_KEY", "public_key")
        self.key_id = _key_id(key)
        self._box = SealedBox(PublicKey(key))

    def seal(self, frame: bytes) -> bytes:
        return self._box.encrypt(frame)


class Keyring:
    """The relay's private keys, old and new."""

    def __init__(self, private_keys: Sequence[str] = ()) -> None:
        from nacl.exceptions import CryptoError
        from nacl.public import PrivateKey, SealedBox

        keys = [
            PrivateKey(_read(_PRIVATE_PREFIX, text, "CONVALESCE_SEAL_PRIVATE_KEYS", "private_key"))
            for text in private_keys
        ]
        self._boxes = {_key_id(bytes(key.public_key)): SealedBox(key) for key in keys}
        self._failure = CryptoError

    @property
    def key_ids(self) -> list[str]:
        return list(self._boxes)

    def unseal(self, key_id: str, sealed: bytes) -> bytes:
        if not self._boxes:
            raise SetupProblem("an event is sealed: set CONVALESCE_SEAL_PRIVATE_KEYS on the relay")
        box = self._boxes.get(key_id)
        if box is None:
            raise Unreadable(
                f"unknown seal key {key_id[:16]!r}: "
                "add its private key to CONVALESCE_SEAL_PRIVATE_KEYS and redrive"
            )
        try:
            return box.decrypt(sealed)
        except self._failure:
            raise Unreadable("the sealed document is damaged") from None


def _key_id(public_key: bytes) -> str:
    return hashlib.sha256(public_key).hexdigest()[:16]


def _write(prefix: str, key: bytes) -> str:
    return f"{prefix}{key.hex()}{zlib.crc32(key):08x}"


def _read(prefix: str, text: str, variable: str, field: str) -> bytes:
    text = text.strip().lower()
    try:
        key = bytes.fromhex(text[len(prefix) : len(prefix) + _KEY_DIGITS])
    except ValueError:
        key = b""
    if 2 * len(key) != _KEY_DIGITS or _write(prefix, key) != text:
        raise SettingsError(
            f"{variable} is not a valid key: use the whole {field} "
            f"from `convalesce-relay keygen`, which starts with {prefix}"
        )
    return key
