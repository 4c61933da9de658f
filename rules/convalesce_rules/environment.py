"""Judges the environment variables that a host sends as the payload's `settings`.

`collect_settings` runs on the host, and `SettingsRules` judges what is already in a payload. An
item has a `value`, a `fingerprint` or, between a sealed host with no key and the relay, a `digest`.
The relay turns every digest into a fingerprint, so none leaves unkeyed.

A fingerprint still shows that a setting changed, so a false alarm costs little here. The test for a
credential is therefore far wider than the one for text.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from convalesce_rules.detectors import Detectors
from convalesce_rules.document.markers import CREDENTIAL, SECRET
from convalesce_rules.text.fingerprints import derive_key, fingerprint
from convalesce_rules.text.names import Context, is_credential
from convalesce_rules.text.spans import Syntax, fold, lazy

MOST_ITEMS = 500
LONGEST_VALUE = 300

_KIND = "environment"
_PATH = f"settings.{_KIND}"
_VALUE_PURPOSE = "convalesce-emit/fingerprint/v1"
_DIGEST_PURPOSE = "convalesce-relay/settings-digest/v1"

# A setting's verdict is the form in which it may stay, or the reason why it is left out.
_VALUE, _TO_HASH, _FINGERPRINT, _DIGEST = "value", "to hash", "fingerprint", "digest"
_STAYS = frozenset({_VALUE, _TO_HASH, _FINGERPRINT, _DIGEST})
_FINAL = frozenset({_VALUE, _FINGERPRINT})
_SKIPPED = "setting skipped"
_MALFORMED = "malformed setting"
_LIMITED = f"limited to {MOST_ITEMS} names"
_NO_KEY = "no key to fingerprint with"
_NOT_SENT = "settings not sent"

_DIGITS = {_FINGERPRINT: 16, _DIGEST: 64}
_REMEMBERED = 8192

_DETECTORS = Detectors(personal=())

_OWN_PREFIXES = ("CONVALESCE_", "CUSTOMER_CONVALESCE_")
# The end of the name of a variable of ours that contains a secret, as in `CONVALESCE_INGEST_KEY`.
_OWN_SECRET_NAME = lazy(
    r"(?:INGEST|API|FINGERPRINT)_KEY$|PRIVATE_KEYS?$|KEY_PEM$|PASSWORD$|PASSPHRASE$|SECRET$|TOKEN$"
    r"|JAAS|USER_INFO$|CREDENTIALS$|AUTH$|OAUTHBEARER_CONFIG$|_SSL_KEY$"
)
# Beyond the name rule, one of these anywhere in a name is enough here.
_SUSPICIOUS_WORD = lazy(
    r"key|secret|token|pass|pwd|cred|auth|cert|private|conn|dsn|cookie|hook|signature|jaas|jwt"
    r"|bearer|(?:sasl|registry)_user|(?<![a-z])(?:pw|pat|pin|sas|sig|psk|otp|salt|pepper|hmac|sk)(?![a-z])|pw$"
)
_WORD = lazy(r"[\w+=-]{20,}")
_RUN = lazy(r"\S{16,}")
_DIGIT_AND_LETTER = lazy(r"(?=\D*\d)[^A-Za-z]*[A-Za-z]")
# A letter beside a digit, or a capital after a small letter: `a1`, `1a`, `aB`.
_CHANGE_OF_CLASS = lazy(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z])")
_WEBHOOK = lazy(r"(?i)https?://\S{0,300}hook")

_Item = dict[str, str]
_Declared = dict[tuple[str, str], None]


class CollectedSettings(NamedTuple):
    """A host's variables as they go into a payload, with the declarations of those left out."""

    settings: dict[str, Any]
    excluded: list[dict[str, str]]
    unkeyed: bool
    """Some settings were left out because the host has no key of any kind."""


class _Classifier:
    """Gives each setting its verdict: the form in which it may stay, or why it may not."""

    def __init__(self, skip: Iterable[str], own_secrets: Iterable[str]) -> None:
        self._skip = frozenset(name.strip() for name in skip)
        self._skip_globs = [name for name in self._skip if "*" in name]
        self._detectors = Detectors((), own_secrets)
        self._verdicts: dict[tuple[Any, ...], str] = {}

    def verdicts(self, items: list[Any]) -> list[str]:
        """Gives each item's verdict, mostly from a cache, since environments hardly change."""
        known = self._verdicts.get
        try:
            return [known((*item, *item.values())) or self._remember(item) for item in items]
        except (AttributeError, TypeError):
            return [self._verdict(item) for item in items]

    def _remember(self, item: _Item) -> str:
        verdict = self._verdict(item)
        if verdict != _MALFORMED and sum(map(len, item.values())) <= 2 * LONGEST_VALUE:
            if len(self._verdicts) >= _REMEMBERED:
                self._verdicts.clear()
            self._verdicts[(*item, *item.values())] = verdict
        return verdict

    def _verdict(self, item: Any) -> str:
        form = _form_of(item)
        if form is None:
            return _MALFORMED
        name, value = item["name"], item.get(_VALUE, "")
        if _is_own_secret(name, value) or any(map(self._detectors.has_own_secret, (name, value))):
            return SECRET
        if self._detectors.mask(name, Syntax.MESSAGE)[1]:
            return SECRET
        if name in self._skip or any(fnmatchcase(name, glob) for glob in self._skip_globs):
            return _SKIPPED
        if form == _VALUE and (len(value) > LONGEST_VALUE or _reads_as_credential(name, value)):
            return _TO_HASH
        return form


class _Key:
    """A key for fingerprints. `keyed_by` identifies the key without revealing it."""

    def __init__(self, secret: str, purpose: str) -> None:
        self._key = derive_key(secret, purpose)
        self.keyed_by = fingerprint(self._key, "keyed_by", "", "")

    def item(self, name: str, content: str) -> _Item:
        return _item(name, _FINGERPRINT, fingerprint(self._key, _KIND, name, content))


_classifier_for = lru_cache(maxsize=4)(_Classifier)


def collect_settings(
    environ: Mapping[str, str],
    *,
    secret: str | None,
    sealed: bool,
    skip: Iterable[str] = (),
    own_secrets: Iterable[str] = (),
) -> CollectedSettings:
    """Turns a host's variables into settings, and hashes those that may be credentials.

    `secret` keys the fingerprints. Without one, a `sealed` host sends digests for the relay to key,
    and any other host leaves those variables out.
    """
    variables = dict(environ)
    own = frozenset((*own_secrets, *_own_secrets_in(variables), secret or ""))
    key = _Key(secret, _VALUE_PURPOSE) if secret else None
    found = [{"kind": _KIND, "name": name, _VALUE: variables[name]} for name in sorted(variables)]
    verdicts = _classifier_for(frozenset(skip), own).verdicts(found)
    items: list[_Item] = []
    declared: _Declared = {}
    for item, verdict in _staying(found, verdicts, declared):
        name, value = item["name"], item[_VALUE]
        if verdict == _VALUE:
            items.append(item if (name + value).isascii() else _item(name, _VALUE, value))
        elif key:
            items.append(key.item(name, value))
        elif sealed:
            items.append(_item(name, _DIGEST, _digest(name, value)))
        else:
            declared[f"{_PATH}.{_encodable(name)}", _NO_KEY] = None
    return CollectedSettings(
        _settings(items, key.keyed_by if key else None),
        [{"path": path, "reason": reason} for path, reason in declared],
        unkeyed=any(reason == _NO_KEY for _, reason in declared),
    )


class SettingsRules:
    """Judges the settings in a payload again, without trusting the host that collected them."""

    def __init__(
        self,
        *,
        send: bool = True,
        skip: Iterable[str] = (),
        secret: str | None = None,
        own_secrets: Iterable[str] = (),
    ) -> None:
        self._send = send
        self._classifier = _Classifier(skip, (*own_secrets, secret or ""))
        self._value_key = _Key(secret, _VALUE_PURPOSE) if secret else None
        self._digest_key = _Key(secret, _DIGEST_PURPOSE) if secret else None

    def apply(self, payload: dict[str, Any], declare: Callable[[str, str], None]) -> None:
        """Changes `payload["settings"]` in place, and declares each change by path and reason."""
        if "settings" not in payload:
            return
        settings = payload["settings"]
        if not self._send or not _is_well_formed(settings):
            del payload["settings"]
            declare("settings", _MALFORMED if self._send else _NOT_SENT)
            return
        items = settings.get("items", [])
        verdicts = self._classifier.verdicts(items)
        if len(items) <= MOST_ITEMS and _FINAL.issuperset(verdicts):
            return
        declared: _Declared = {}
        staying = _staying(items, verdicts, declared)
        payload["settings"] = self._hashed(staying, settings.get("keyed_by"), declared)
        for path, reason in declared:
            declare(path, reason)

    def _hashed(
        self, staying: list[tuple[_Item, str]], keyed_by: str | None, declared: _Declared
    ) -> dict[str, Any]:
        key = self._key_for({verdict for _, verdict in staying}, keyed_by)
        items = []
        for item, verdict in staying:
            name = item["name"]
            if verdict in _FINAL or (verdict == _DIGEST and self._digest_key is None):
                items.append(item)
            elif key is None:
                declared[f"{_PATH}.{name}", SECRET] = None
            else:
                keyed_by = key.keyed_by
                content = item.get(_DIGEST) or item[_VALUE]
                if verdict == _TO_HASH:
                    declared[f"{_PATH}.{name}", CREDENTIAL] = None
                    content = _digest(name, content) if key is self._digest_key else content
                items.append(key.item(name, content))
        return _settings(items, keyed_by)

    def _key_for(self, verdicts: set[str], keyed_by: str | None) -> _Key | None:
        """Picks the key for new fingerprints. It must be the host's, if the host made any."""
        key = self._digest_key if _DIGEST in verdicts else self._value_key
        if key is None or (_FINGERPRINT in verdicts and key.keyed_by != keyed_by):
            return None
        return key


def _staying(items: list[Any], verdicts: list[str], declared: _Declared) -> list[tuple[_Item, str]]:
    """Gives the items that are kept, and declares why the others are not."""
    for reason in sorted(set(verdicts) - _STAYS):
        declared[_PATH, reason] = None
    staying = [(item, verdict) for item, verdict in zip(items, verdicts) if verdict in _STAYS]
    if len(staying) > MOST_ITEMS:
        declared[_PATH, _LIMITED] = None
    return staying[:MOST_ITEMS]


def _settings(items: list[_Item], keyed_by: str | None) -> dict[str, Any]:
    return {"items": items, "keyed_by": keyed_by} if keyed_by else {"items": items}


def _item(name: str, form: str, content: str) -> _Item:
    return {"kind": _KIND, "name": _encodable(name), form: _encodable(content)}


def _encodable(text: str) -> str:
    """Escapes lone surrogates, which stand for a variable's bytes that are not UTF-8."""
    return text.encode("utf-8", "backslashreplace").decode()


def _digest(name: str, value: str) -> str:
    return hashlib.sha256(f"{_KIND}\0{name}\0{value}".encode("utf-8", "surrogatepass")).hexdigest()


def _is_well_formed(settings: Any) -> bool:
    return (
        isinstance(settings, dict)
        and settings.keys() <= {"items", "keyed_by"}
        and isinstance(settings.get("items", []), list)
        and (settings.get("keyed_by") is None or _is_hash(settings["keyed_by"], _FINGERPRINT))
    )


def _form_of(item: Any) -> str | None:
    """Tells whether an item has a value, a fingerprint or a digest. None if it is malformed."""
    if not isinstance(item, dict) or len(item) != 3:
        return None
    if item.get("kind") != _KIND or not isinstance(item.get("name"), str):
        return None
    if isinstance(item.get(_VALUE), str):
        return _VALUE
    return next((form for form in _DIGITS if _is_hash(item.get(form), form)), None)


def _is_hash(text: Any, form: str) -> bool:
    return (
        isinstance(text, str) and len(text) == _DIGITS[form] and not text.strip("0123456789abcdef")
    )


def _is_own_secret(name: str, value: str) -> bool:
    """Tells whether a variable is one of ours and contains a key or a password."""
    name = name.upper()
    return name.startswith(_OWN_PREFIXES) and (
        bool(_OWN_SECRET_NAME().search(name)) or bool(_credentials_in(value))
    )


def _own_secrets_in(variables: Mapping[str, str]) -> Iterator[str]:
    """Yields our secrets in the forms in which another variable might contain a copy."""
    for name, value in variables.items():
        if name.upper().startswith(_OWN_PREFIXES) and _is_own_secret(name, value):
            yield value
            for credential in _credentials_in(value):
                yield from {credential, unquote(credential)}
            if name.upper().endswith("KEYS"):
                yield from value.replace(",", " ").split()
            if name.upper().endswith(("USER_INFO", "AUTH", "CREDENTIALS")):
                yield value.partition(":")[2]


def _reads_as_credential(name: str, value: str) -> bool:
    """Tells whether a variable may contain a credential, and so crosses only as a fingerprint."""
    return bool(
        is_credential(name, value, Context.OPTION)
        or _SUSPICIOUS_WORD().search(name.lower())
        or _credentials_in(value)
        or _WEBHOOK().search(value)
        or _may_be_generated(value)
    )


def _credentials_in(value: str) -> list[str]:
    found = [value[span.start : span.end] for span in _DETECTORS.find(value, Syntax.MESSAGE)]
    if "@" in value:  # The value is one URL, so that its password may contain anything.
        from convalesce_rules.detectors.credentials.urls import url_credentials

        found += (value[start:end] for start, end in url_credentials(fold(value), whole=True))
    return [credential for credential in found if credential]


def _may_be_generated(value: str) -> bool:
    """Tells whether a value has a long run that mixes letters and digits, or both cases."""
    return any(map(_DIGIT_AND_LETTER().match, _WORD().findall(value))) or any(
        6 * len(_CHANGE_OF_CLASS().findall(run)) >= len(run) + 8 for run in _RUN().findall(value)
    )
