"""Identifies people and keys in stored records: by `user@host`, and by a salted digest."""

import getpass
import hashlib
import os
import secrets
import socket
from functools import lru_cache

from pydantic import BaseModel, ConfigDict

# Slows the guessing of a key that a person made up, at a few milliseconds for each process.
_ROUNDS = 10_000


def author() -> str:
    """Gives `user@host`, as the process claims it. Kafka's own audit log has the proof."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = str(os.getuid())  # Containers often run as an id that has no name.
    return f"{user}@{socket.gethostname()}".encode(errors="replace").decode()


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


@lru_cache(maxsize=1024)
def _digest(key: str, salt: str) -> str:
    secret = key.encode(errors="surrogatepass")
    return hashlib.pbkdf2_hmac("sha256", secret, salt.encode(), _ROUNDS).hex()
