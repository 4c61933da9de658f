"""A process's environment as the payload's `settings`: plain values, or fingerprints of them.

An item has a `value`, a `fingerprint` or, between a sealed host with no key and the relay, a
`digest`. The relay turns every digest into a fingerprint, so none leaves unkeyed.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from convalesce_rules.credentials.environment import (
    is_own_secret,
    own_secrets_in,
    reads_as_credential,
)
from convalesce_rules.credentials.own import OwnSecrets
from convalesce_rules.credentials.spans import lazy
from convalesce_rules.fingerprints import derive_key, fingerprint

MOST_ITEMS = 500
LONGEST_VALUE = 300

_KIND = "environment"
_PATH = f"settings.{_KIND}"
_VALUE_PURPOSE = "convalesce-emit/fingerprint/v1"
_DIGEST_PURPOSE = "convalesce-relay/settings-digest/v1"

_LIMITED = f"limited to {MOST_ITEMS} names"
_SECRET = "secret redacted"
_SKIPPED = "setting skipped"
_NOT_SENT = "settings not sent"
_NO_KEY = "no key to fingerprint with"
_MALFORMED = "malformed setting"

_HEX = lazy(r"[0-9a-f]*")
_REMEMBERED_SETTINGS = 4096
_REMEMBERED_ENVIRONMENTS = 64

Item = dict[str, str]


class CollectedSettings(NamedTuple):
    settings: dict[str, Any]
    excluded: list[dict[str, str]]
    unkeyed: bool
    """Some settings were left out because the host has no key of any kind."""


class _Verdict(Enum):
    PLAIN = "plain"
    HASH = "hash"
    SKIP = _SKIPPED
    OWN = _SECRET


class _Judge:
    def __init__(self, skip: Iterable[str], own_secrets: Iterable[str]) -> None:
        self._skip = frozenset(name.strip() for name in skip)
        self._skip_globs = [name for name in self._skip if "*" in name]
        self._own = OwnSecrets(own_secrets)
        self._remembered = lru_cache(_REMEMBERED_SETTINGS)(self._verdict)

    def verdict(self, name: str, value: str) -> _Verdict:
        short = len(name) + len(value) <= 2 * LONGEST_VALUE
        return self._remembered(name, value) if short else self._verdict(name, value)

    def _verdict(self, name: str, value: str) -> _Verdict:
        if is_own_secret(name, value) or any(map(self._own.appear_in, (name, value))):
            return _Verdict.OWN
        if name in self._skip or any(fnmatchcase(name, glob) for glob in self._skip_globs):
            return _Verdict.SKIP
        if len(value) > LONGEST_VALUE or reads_as_credential(name, value):
            return _Verdict.HASH
        return _Verdict.PLAIN


class _Key:
    def __init__(self, secret: str, purpose: str) -> None:
        self._key = derive_key(secret, purpose)
        self.keyed_by = fingerprint(self._key, "keyed_by", "", "")

    def item(self, kind: str, name: str, content: str) -> Item:
        return {
            "kind": kind,
            "name": name,
            "fingerprint": fingerprint(self._key, kind, name, content),
        }


def _digest(kind: str, name: str, value: str) -> str:
    return hashlib.sha256(f"{kind}\0{name}\0{value}".encode("utf-8", "surrogatepass")).hexdigest()


def _printable(text: str) -> str:
    """Bytes of the environment that are not UTF-8 reach Python as lone surrogates."""
    return text.encode("utf-8", "backslashreplace").decode()


_judge_for = lru_cache(maxsize=4)(_Judge)


def collect_settings(
    environ: Mapping[str, str],
    *,
    secret: str | None,
    sealed: bool,
    skip: Iterable[str] = (),
    own_secrets: Iterable[str] = (),
) -> CollectedSettings:
    variables = dict(environ)
    own = frozenset((*own_secrets, *own_secrets_in(variables), secret or ""))
    judge = _judge_for(frozenset(skip), own)
    key = _Key(secret, _VALUE_PURPOSE) if secret else None
    items: list[Item] = []
    declared: dict[tuple[str, str], None] = {}
    for raw_name, value in sorted(variables.items()):
        verdict, name = judge.verdict(raw_name, value), _printable(raw_name)
        if verdict in (_Verdict.SKIP, _Verdict.OWN):
            declared[_PATH, verdict.value] = None
        elif len(items) == MOST_ITEMS:
            declared[_PATH, _LIMITED] = None
        elif verdict is _Verdict.PLAIN:
            items.append({"kind": _KIND, "name": name, "value": _printable(value)})
        elif key:
            items.append(key.item(_KIND, name, value))
        elif sealed:
            items.append({"kind": _KIND, "name": name, "digest": _digest(_KIND, name, value)})
        else:
            declared[f"{_PATH}.{name}", _NO_KEY] = None
    return CollectedSettings(
        {"items": items, "keyed_by": key.keyed_by if key else None},
        [{"path": path, "reason": reason} for path, reason in declared],
        unkeyed=any(reason == _NO_KEY for _, reason in declared),
    )


class SettingsRules:
    """The second judgement of settings that are already in a payload. It trusts nothing in them."""

    def __init__(
        self,
        *,
        send: bool = True,
        skip: Iterable[str] = (),
        secret: str | None = None,
        own_secrets: Iterable[str] = (),
    ) -> None:
        self._send = send
        self._judge = _Judge(skip, (*own_secrets, secret or ""))
        self._value_key = _Key(secret, _VALUE_PURPOSE) if secret else None
        self._digest_key = _Key(secret, _DIGEST_PURPOSE) if secret else None

    def apply(self, payload: dict[str, Any], declare: Callable[[str, str], None]) -> None:
        if "settings" not in payload:
            return
        settings = payload["settings"]
        items = settings.get("items") if isinstance(settings, dict) else None
        if not self._send or not isinstance(items, list):
            del payload["settings"]
            declare("settings", _MALFORMED if self._send else _NOT_SENT)
            return
        declared: dict[tuple[str, str], None] = {}
        payload["settings"] = self._judged(settings, declared)
        for path, reason in declared:
            declare(path, reason)

    def _judged(
        self, settings: dict[str, Any], declared: dict[tuple[str, str], None]
    ) -> dict[str, Any]:
        keyed_by = settings.get("keyed_by")
        if settings.keys() - {"items", "keyed_by"} or not (
            keyed_by is None or _is_hex(keyed_by, 16)
        ):
            declared["settings", _MALFORMED] = None
            keyed_by = keyed_by if _is_hex(keyed_by, 16) else None
        judged = self._well_formed(settings["items"], declared)
        key = self._key_for([item for item, _ in judged], keyed_by)
        items = []
        for item, verdict in judged:
            if "fingerprint" in item or ("value" in item and verdict is _Verdict.PLAIN):
                items.append(item)
            elif key:
                items.append(self._keyed(item, key, declared))
                keyed_by = key.keyed_by
            elif "digest" in item and self._digest_key is None:
                items.append(item)
            else:
                declared[f"{_PATH}.{item['name']}", _SECRET] = None
        return {"items": items, "keyed_by": keyed_by}

    def _well_formed(
        self, items: list[Any], declared: dict[tuple[str, str], None]
    ) -> list[tuple[Item, _Verdict]]:
        judged = []
        for item in items:
            if not _is_item(item):
                declared[_PATH, _MALFORMED] = None
                continue
            verdict = self._judge.verdict(item["name"], item.get("value", ""))
            if verdict in (_Verdict.SKIP, _Verdict.OWN):
                declared[_PATH, verdict.value] = None
            elif len(judged) == MOST_ITEMS:
                declared[_PATH, _LIMITED] = None
            else:
                judged.append((item, verdict))
        return judged

    def _key_for(self, items: list[Item], keyed_by: str | None) -> _Key | None:
        """One `keyed_by` covers all items, so a host's fingerprints rule out any other key."""
        if any("fingerprint" in item for item in items):
            key = self._value_key
            digests = any("digest" in item for item in items)
            return key if key and key.keyed_by == keyed_by and not digests else None
        return self._digest_key if any("digest" in item for item in items) else self._value_key

    def _keyed(self, item: Item, key: _Key, declared: dict[tuple[str, str], None]) -> Item:
        kind, name = item["kind"], item["name"]
        if "digest" in item:
            return key.item(kind, name, item["digest"])
        declared[f"{_PATH}.{name}", "credential masked"] = None
        value = item["value"]
        return key.item(
            kind, name, _digest(kind, name, value) if key is self._digest_key else value
        )


def _is_hex(value: Any, digits: int) -> bool:
    return isinstance(value, str) and len(value) == digits and bool(_HEX().fullmatch(value))


def _is_item(item: Any) -> bool:
    return (
        isinstance(item, dict)
        and len(item) == 3
        and item.get("kind") == _KIND
        and isinstance(item.get("name"), str)
        and (
            isinstance(item.get("value"), str)
            or _is_hex(item.get("fingerprint"), 16)
            or _is_hex(item.get("digest"), 64)
        )
    )
