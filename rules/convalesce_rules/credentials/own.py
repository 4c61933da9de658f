"""Our own secrets, which are known exactly and so need no pattern."""

from __future__ import annotations

from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from convalesce_rules.credentials.spans import MASK, mentions

# Anything shorter turns up by chance, and masking it would both damage text and give it away.
_SHORTEST_SEARCHED = 8


class OwnSecrets:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._exact = frozenset(secret.strip() for secret in secrets) - {""}
        forms = {
            form
            for secret in self._exact
            if len(secret) >= _SHORTEST_SEARCHED and secret.strip("*")
            for form in (
                secret,
                quote(secret, safe="", errors="replace"),
                quote_plus(secret, errors="replace"),
            )
        }
        self._forms = sorted(forms, key=len, reverse=True)

    def appear_in(self, text: str) -> bool:
        return text.strip() in self._exact or mentions(text, self._forms)

    def mask(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, MASK)
        return text
