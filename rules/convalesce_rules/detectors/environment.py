"""Judges which environment variables read as credentials.

A fingerprint still shows that a setting changed, so a false alarm costs little here and the
test is far wider than the one for text.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from convalesce_rules.detectors.masking import Detectors
from convalesce_rules.detectors.names import Context, is_credential
from convalesce_rules.detectors.spans import Syntax, fold, lazy

_DETECTORS = Detectors(personal=())

_OWN_PREFIXES = ("CONVALESCE_", "CUSTOMER_CONVALESCE_")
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
_CHANGE_OF_CLASS = lazy(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z])")
_WEBHOOK = lazy(r"(?i)https?://\S{0,300}hook")


def is_own_secret(name: str, value: str) -> bool:
    """Tells whether a variable is one of ours and holds a key or a password."""
    name = name.upper()
    return name.startswith(_OWN_PREFIXES) and (
        bool(_OWN_SECRET_NAME().search(name)) or bool(_credentials_in(value))
    )


def own_secrets_in(variables: Mapping[str, str]) -> Iterator[str]:
    """Yields our secrets in the forms in which another variable might hold a copy."""
    for name, value in variables.items():
        if name.upper().startswith(_OWN_PREFIXES) and is_own_secret(name, value):
            yield value
            for credential in _credentials_in(value):
                yield from {credential, unquote(credential)}
            if name.upper().endswith("KEYS"):
                yield from value.replace(",", " ").split()
            if name.upper().endswith(("USER_INFO", "AUTH", "CREDENTIALS")):
                yield value.partition(":")[2]


def reads_as_credential(name: str, value: str) -> bool:
    """Tells whether a variable may hold a credential, and so crosses only as a fingerprint."""
    return bool(
        is_credential(name, value, Context.OPTION)
        or _SUSPICIOUS_WORD().search(name.lower())
        or _credentials_in(value)
        or _WEBHOOK().search(value)
        or _may_be_generated(value)
    )


def _credentials_in(value: str) -> list[str]:
    found = [value[span.start : span.end] for span in _DETECTORS.find(value, Syntax.MESSAGE)]
    if "@" in value:  # The value is one URL, so that its password may hold anything.
        from convalesce_rules.detectors.credentials.urls import url_credentials

        found += (value[start:end] for start, end in url_credentials(fold(value), whole=True))
    return [credential for credential in found if credential]


def _may_be_generated(value: str) -> bool:
    return any(map(_DIGIT_AND_LETTER().match, _WORD().findall(value))) or any(
        6 * len(_CHANGE_OF_CLASS().findall(run)) >= len(run) + 8 for run in _RUN().findall(value)
    )
