"""Turns what the detectors find in a text into masks, or into what a content rule asks for."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

import orjson

from convalesce_rules.detectors import Detectors, Suspects
from convalesce_rules.document import markers
from convalesce_rules.document.levels import COUNT, FINGERPRINT, LEVELS, SEND, SHAPE
from convalesce_rules.document.markers import Json, scalars_in, text_of
from convalesce_rules.text.fingerprints import derive_key, fingerprint
from convalesce_rules.text.spans import CREDENTIAL, OWN_SECRET, Syntax, substitute

if TYPE_CHECKING:
    from convalesce_rules.policy.model import Rule

REASONS = {SHAPE: markers.SHAPED, FINGERPRINT: markers.FINGERPRINTED, COUNT: markers.PERSONAL}
PATTERN = "pattern"

# So much is scanned beyond a cut, so that a credential which straddles it is seen whole.
_MARGIN = 10_000
_REMEMBERED = 4096
_LONGEST_REMEMBERED = 128
_VALUE_KEY_PURPOSE = "convalesce-relay/values/v1"
_OTHER_REASONS = {CREDENTIAL: markers.CREDENTIAL, OWN_SECRET: markers.OWN_SECRET}
# By Unicode category. Punctuation, spaces and control characters are why formats fail, and stay.
_SHAPES = {"Lu": "A", "Lt": "A", "L": "a", "M": "a", "N": "9", "So": "?", "Co": "?", "Cn": "?"}


class Match(NamedTuple):
    """One piece of personal data that was replaced, with the content rules that asked for it."""

    kind: str
    level: int
    rules: Sequence[Rule]


class Masked(NamedTuple):
    """A text as it may cross, and what was done to it."""

    text: str
    reasons: Sequence[str]
    matches: Sequence[Match]
    named: Sequence[str]
    """The values that were hidden because of a name beside them."""


class Masker:
    """Masks single texts. `masked` is the personal data that is masked without any rule."""

    def __init__(
        self,
        masked: frozenset[str],
        rules: Sequence[Rule],
        own_secrets: tuple[str, ...],
        value_secret: str | None,
    ) -> None:
        self.kinds = masked.union(*(rule.content for rule in rules))
        """Every kind of personal data that is looked for anywhere."""
        self._masked = masked
        self._patterns = {rule.pattern: rule.compiled() for rule in rules if rule.pattern}
        self._key = derive_key(value_secret, _VALUE_KEY_PURPOSE) if value_secret else b""
        self._detectors = cache(lambda kinds: Detectors(kinds, own_secrets))
        self._widest = self._detectors(self.kinds)
        # A result repeats each failing value, and the next run repeats most of them.
        self._remembered_form = lru_cache(_REMEMBERED)(partial(_shape_or_fingerprint, self._key))
        self._remembered_mask = lru_cache(_REMEMBERED)(self._mask)
        self._remembered_levels = lru_cache(_REMEMBERED)(self._levels)
        self._remembered_match = lru_cache(_REMEMBERED)(self._matches_a_pattern)
        self.public_name = lru_cache(_REMEMBERED)(self._public_name)

    def suspects(self, text: bytes, document: Json) -> Suspects:
        """Gives every string and number of a document that shows a cue. `text` is its JSON."""
        suspects = self._widest.suspects(text)
        # A user's pattern may be anchored, so it is tried on each value and not on the JSON.
        for value in scalars_in(document) if self._patterns else ():
            is_short = len(each := text_of(value)) <= _LONGEST_REMEMBERED
            if (self._remembered_match if is_short else self._matches_a_pattern)(each):
                suspects.values.add(value)
                suspects.mentions.discard(value)
        return suspects

    def mask(
        self,
        text: str,
        syntax: Syntax = Syntax.PROSE,
        rules: tuple[Rule, ...] = (),
        announced: str = "",
        is_lookalike: bool = False,
    ) -> Masked:
        """Masks one text, under the content `rules` that are in force for it.

        `announced` is the kind of personal data that its column announces. `is_lookalike` says
        that it is an id or a version, and so no card or IP address.
        """
        mask = self._remembered_mask if len(text) <= _LONGEST_REMEMBERED else self._mask
        return mask(text, syntax, rules, announced, is_lookalike)

    def _mask(
        self, text: str, syntax: Syntax, rules: tuple[Rule, ...], announced: str, is_lookalike: bool
    ) -> Masked:
        matches: list[Match] = []
        named: list[str] = []
        levels, detectors = self._remembered_levels(rules, is_lookalike)

        def replace(kind: str, match: str) -> str:
            replacement = self._replacement(kind, match, levels[kind])
            if replacement != match:
                matches.append(Match(kind, levels[kind], [r for r in rules if kind in r.content]))
            return replacement

        text, kinds = detectors.mask(text, syntax, replace, announced, named.append)
        if not (kinds or self._patterns):
            return Masked(text, (), (), ())
        reasons = {
            REASONS[levels[kind]] if kind in levels else _OTHER_REASONS.get(kind, markers.TEXT_CUT)
            for kind in kinds
        }
        if self._patterns:
            for rule in sorted(rules, key=lambda each: LEVELS[each.values], reverse=True):
                text = self._mask_pattern(text, rule, matches) if rule.pattern else text
            reasons.update(REASONS[match.level] for match in matches)
        return Masked(text, sorted(reasons), matches, named)

    def _levels(
        self, rules: tuple[Rule, ...], is_lookalike: bool
    ) -> tuple[dict[str, int], Detectors]:
        """Gives the level of each kind of personal data that is to be found, and its detectors."""
        levels = dict.fromkeys(self._masked, COUNT)
        for rule in rules:
            for kind in rule.content:
                levels[kind] = max(levels.get(kind, SEND), LEVELS[rule.values])
        if is_lookalike:
            levels = {kind: level for kind, level in levels.items() if kind not in ("card", "ip")}
        return levels, self._detectors(frozenset(levels))

    def _mask_pattern(self, text: str, rule: Rule, matches: list[Match]) -> str:
        pattern, level = self._patterns[str(rule.pattern)], LEVELS[rule.values]

        def replace(match: Any) -> str:
            replacement = match[0] and self._replacement(PATTERN, match[0], level)
            if replacement != match[0]:
                matches.append(Match(PATTERN, level, [rule]))
            return str(replacement)

        # Where percent-encoding hides a match, the text crosses decoded.
        if "%" in text and len(pattern.findall(unquote(text))) > len(pattern.findall(text)):
            text = unquote(text)
        return str(pattern.sub(replace, text))

    def _matches_a_pattern(self, text: str) -> bool:
        forms = (text, unquote(text)) if "%" in text else (text,)
        return any(pattern.search(form) for pattern in self._patterns.values() for form in forms)

    def _public_name(self, name: str | None) -> str | None:
        """Masks a name for an observer, which may show it."""
        return name and self.mask(name).text

    def _replacement(self, kind: str, match: str, level: int) -> str:
        return f"<{kind}>" if level == COUNT else self.shape_or_fingerprint(match, level)

    def start_of(self, text: str, syntax: Syntax, length: int) -> tuple[str, list[str]]:
        """Cuts a text without splitting a match, and masks credentials while they show."""
        found = self._widest.find(text[: length + _MARGIN], syntax)
        spans = [span for span in found if span.start < length]
        end = spans.pop().start if spans and spans[-1].end > length else length
        spans = [span for span in spans if span.kind in _OTHER_REASONS]
        return substitute(text[:end], spans), sorted({_OTHER_REASONS[s.kind] for s in spans})

    def shape_or_fingerprint(self, value: Any, level: int) -> str:
        """Gives a value's shape or its fingerprint."""
        kind = type(value)
        if kind is int or kind is float or (kind is str and len(value) <= _LONGEST_REMEMBERED):
            return self._remembered_form(value, level)
        return _shape_or_fingerprint(self._key, value, level)


def _shape_or_fingerprint(key: bytes, value: Any, level: int) -> str:
    # pandas turns a column of integers into floats as soon as one is missing.
    if type(value) is float and value.is_integer():
        text = str(int(value))
    elif type(value) is str and level == SHAPE:
        text = value
    else:
        text = orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
    if level == SHAPE:
        return text.translate({ord(sign): _shape(sign) for sign in set(text)})
    return fingerprint(key, text)


def _shape(sign: str) -> str:
    category = unicodedata.category(sign)
    return _SHAPES.get(category) or _SHAPES.get(category[0], sign)
