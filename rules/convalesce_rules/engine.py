"""`Rules`: applies every rule to a document, in the same way on a host and on the relay.

A document takes one of two routes. If no rule is in force and nothing in it shows a cue, it passes
as its bytes. Any other is walked by `redaction`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

import orjson

from convalesce_rules.document import markers
from convalesce_rules.document.markers import Json, marker_for
from convalesce_rules.document.validations import parts
from convalesce_rules.errors import MalformedDocument, PolicyError
from convalesce_rules.redaction.masker import Masker
from convalesce_rules.redaction.routes import needs_walk
from convalesce_rules.text.spans import DEFAULT_PERSONAL_KINDS, PERSONAL_KINDS

if TYPE_CHECKING:
    from convalesce_rules.detectors import Suspects
    from convalesce_rules.environment import SettingsRules
    from convalesce_rules.observers import Observer
    from convalesce_rules.policy.model import Policy

DEFAULT_MASK = DEFAULT_PERSONAL_KINDS
MASK_ALL = frozenset(PERSONAL_KINDS)

_REMEMBERED_DECISIONS = 1024
_PUBLIC_KEYS = ["payload", "excluded"]
# What is kept of a document that is too deep for orjson to write.
_KEPT_DEPTH = 100


class Rules:
    """The switches, detectors and policies in force. Safe to share between threads.

    `mask` lists the kinds of personal data to mask. Each of the `policies` decides alone, and the
    strictest answer stands. The `observer` is told what is done to each document.
    """

    def __init__(
        self,
        *,
        send_samples: bool = True,
        send_source: bool = True,
        send_settings: bool = True,
        settings_skip: Iterable[str] = (),
        mask: Iterable[str] = DEFAULT_MASK,
        policies: Iterable[Policy] = (),
        value_secret: str | None = None,
        settings_secret: str | None = None,
        own_secrets: Iterable[str] = (),
        observer: Observer | None = None,
    ) -> None:
        policies = tuple(policies)
        if not value_secret and any(policy.fingerprints for policy in policies):
            raise PolicyError(
                'a rule with values = "fingerprint" needs a key: '
                "set CONVALESCE_FINGERPRINT_KEY or CONVALESCE_SEAL_PRIVATE_KEYS"
            )
        secrets, skip = tuple(own_secrets), tuple(settings_skip)
        rules = [rule for policy in policies for rule in policy.rules]
        self._masker = masker = Masker(frozenset(mask), rules, secrets, value_secret)
        salt = os.urandom(32)

        @cache
        def settings() -> SettingsRules:
            from convalesce_rules.environment import SettingsRules  # Most hosts send no settings.

            return SettingsRules(
                send=send_settings, skip=skip, secret=settings_secret, own_secrets=secrets
            )

        @cache
        def walker() -> Callable[[Json, bytes, Suspects], None]:
            # A host whose results are all clean never pays for importing the walk.
            from convalesce_rules.redaction.decision import decide
            from convalesce_rules.redaction.scope import Setup
            from convalesce_rules.redaction.walk import walk

            decisions = lru_cache(_REMEMBERED_DECISIONS)(partial(decide, policies, masker.kinds))
            setup = Setup(
                send_samples, send_source, masker, decisions, settings, observer, salt, cache={}
            )
            return partial(walk, setup)

        self._walker = walker
        is_counting = observer is not None and observer.counts_values
        self._always_walks = bool(policies) or is_counting or not (send_samples and send_source)

    def apply(self, document: Json) -> bytes:
        """Masks and withholds in place, declares each change, and gives the document as JSON."""
        parts(document)
        text = _serialised(document)
        return _serialised(document) if self._walk(document, text) else text

    def apply_json(self, text: bytes) -> bytes:
        """Gives `{"payload": ..., "excluded": [...]}` on one line, whatever else the text had."""
        document = _parsed(text)
        try:
            is_walked = self._walk(document, text)
            return _public(document) if is_walked else _as_it_came(document, text)
        except orjson.JSONEncodeError:  # orjson reads deeper documents than it writes.
            self.apply(document := _parsed(text))
            return _public(document)

    def apply_and_split(self, text: bytes, max_bytes: int) -> list[bytes]:
        """Like `apply_json`, in chunks of at most the given size."""
        from convalesce_rules.sizing import split  # Few results are so large.

        self.apply(document := _parsed(text))
        return [*map(_public, split(document, lambda chunk: len(_public(chunk)) <= max_bytes))]

    def apply_and_cut(self, text: bytes, max_bytes: int) -> bytes:
        """Like `apply_json`, with long lists and strings cut to fit the given size."""
        from convalesce_rules.sizing import cut  # Few results are so large.

        self.apply(document := _parsed(text))
        cut(document, lambda smaller: len(_public(smaller)) <= max_bytes)
        return _public(document)

    def survey(self, text: bytes) -> None:
        """Tells the observer what `apply_json` would do to a document, and writes nothing."""
        try:
            self._walk(_parsed(text), text)
        except orjson.JSONEncodeError:
            self.apply(_parsed(text))

    def mask_text(self, text: str) -> str:
        """Masks one string that crosses outside any document, such as a label."""
        return self._masker.mask(text).text

    def _walk(self, document: Json, text: bytes) -> bool:
        """Walks a document if it needs that, and tells whether it did. `text` is its JSON."""
        suspects = self._masker.suspects(text, document)
        if not (self._always_walks or suspects.values or needs_walk(document, self._masker.kinds)):
            return False
        try:
            self._walker()(document, text, suspects)
        except RecursionError:
            raise MalformedDocument("the document is nested too deeply to be sent") from None
        return True


def parse_mask(text: str) -> frozenset[str]:
    """Reads `CONVALESCE_MASK`. Raises ValueError, whose text says what may be written."""
    words = frozenset(text.lower().replace(",", " ").split())
    if words == {"none"}:
        return frozenset()
    if not words or not words <= MASK_ALL | {"all"}:
        raise ValueError(f"write all, none, or a list of {', '.join(PERSONAL_KINDS)}")
    return MASK_ALL if "all" in words else words


def _parsed(text: bytes) -> Json:
    try:
        document: Json = orjson.loads(text)
    except orjson.JSONDecodeError:
        raise MalformedDocument("the document is not JSON") from None
    parts(document)
    return document


def _serialised(document: Json) -> bytes:
    """Writes a document. If it is too deep for that, its deepest parts are withheld first."""
    try:
        return orjson.dumps(document)
    except orjson.JSONEncodeError:
        _withhold_below(document, _KEPT_DEPTH)
        document["excluded"].append({"path": "*", "reason": markers.TOO_DEEP})
    try:
        return orjson.dumps(document)
    except orjson.JSONEncodeError:
        raise MalformedDocument("the document has a value that JSON cannot express") from None


def _withhold_below(node: Any, depth: int) -> None:
    """Puts a marker in the place of each object or list that lies deeper than `depth`."""
    for slot, item in node.items() if type(node) is dict else enumerate(node):
        if type(item) in (dict, list):
            if depth:
                _withhold_below(item, depth - 1)
            else:
                node[slot] = marker_for(item)


def _as_it_came(document: Json, text: bytes) -> bytes:
    """Gives an unchanged document's own text, if that is compact, without any private keys."""
    is_in_order = text.startswith(b'{"payload":') and [*document][:2] == _PUBLIC_KEYS
    if is_in_order and len(document) > len(_PUBLIC_KEYS):
        private = orjson.dumps({key: document[key] for key in [*document][2:]})
        kept = text.removesuffix(b"," + private[1:])
        text = kept + b"}" if len(kept) < len(text) else b""
    return text if is_in_order and text.endswith(b"]}") and b"\n" not in text else _public(document)


def _public(document: Json) -> bytes:
    """Writes the two keys of a document that are sent."""
    return orjson.dumps({"payload": document["payload"], "excluded": document["excluded"]})
