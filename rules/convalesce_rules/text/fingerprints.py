"""Makes keyed hashes: equal inputs stay equal, and none can be read back without the key."""

from __future__ import annotations

import hmac


def derive_key(secret: str, purpose: str) -> bytes:
    """Derives a key for one purpose, so that hashes for different purposes cannot be compared."""
    return hmac.digest(_utf8(secret), _utf8(purpose), "sha256")


def fingerprint(key: bytes, *parts: str) -> str:
    """Gives the first 16 hex digits of the HMAC-SHA256 of the parts, joined by NUL."""
    return hmac.digest(key, _utf8("\0".join(parts)), "sha256")[:8].hex()


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
