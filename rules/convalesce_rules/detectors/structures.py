"""Lists the values in text that spells a structure, each with the names that it stands under."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from convalesce_rules.detectors.encoded import encoded_parts
from convalesce_rules.detectors.escapes import (
    LONGEST_DECODED,
    MOST_LAYERS,
    Decoded,
    TooMuchToDecode,
)
from convalesce_rules.detectors.formats import LooseKey, structures_in
from convalesce_rules.detectors.tables import tables_in
from convalesce_rules.text.names import Secrecy, secrecy
from convalesce_rules.text.neighbours import neighbours
from convalesce_rules.text.spans import lazy

# Each layer may be read by several formats, so the sum over all layers has a limit too.
_MOST_WORK_FOR_A_CHARACTER = 40
_BRACKET_OR_ESCAPE = lazy(r"[{\[(<%&+\n\\]")
# A name in prose: in a log line, in a fragment of JSON, or a form's caption of a few words.
_NAMES_IN_PROSE = (
    lazy(r"""["']([^"']{1,100})["']\s*[:=]"""),
    lazy(r"(?<![\w.])(?<!\w-)(?=([^\W\d][\w.-]{0,100}(?: \w{1,30}){0,2})[)\]]? *[:=])"),
)


Field = tuple[Decoded, tuple[str, ...]]
"""A value and its names: its key, those that its neighbours give, and any that encloses it."""


class Decoder:
    """Decodes one text and the values inside it, within the limits."""

    def __init__(self, text: str) -> None:
        self._work_left = _MOST_WORK_FOR_A_CHARACTER * len(text)
        self.names: set[str] = set()
        """Every name that was met so far."""

    def fields(self, text: str, layer: int) -> list[Field]:
        """Reads one layer. `layer` counts the encodings that were undone to get this text."""
        self._work_left -= len(text)
        if len(text) > LONGEST_DECODED or self._work_left < 0:
            raise TooMuchToDecode
        fields = self._leaves([*encoded_parts(text), *structures_in(text), *tables_in(text)])
        if layer >= MOST_LAYERS and any(value.was_escaped for value, _ in fields):
            raise TooMuchToDecode
        return fields

    def _leaves(self, structures: list[Any]) -> list[Field]:
        leaves: list[Field] = [(one, ()) for one in structures if type(one) is Decoded]
        waiting: list[tuple[Any, tuple[str, ...]]] = [
            (one, ()) for one in structures if one and type(one) is not Decoded
        ]
        given: dict[tuple[int, Any], list[str]] = {}
        while waiting:
            node, names = waiting.pop()
            for name, container, slot in neighbours(node):
                given.setdefault((id(container), slot), []).append(str(name))
            if is_dict := type(node) is dict:
                self.names.update(node)
            for slot, child in node.items() if is_dict else enumerate(node):
                own = names if isinstance(slot, int) else _names_under(names, slot)
                if given and (extra := given.get((id(node), slot))):
                    own = (*_sensitive_names(own), *extra)
                    self.names.update(extra)
                if type(child) is Decoded:
                    leaves.append((child, own))
                elif child:
                    waiting.append((child, own))
        return leaves


def may_contain_more(value: Decoded) -> bool:
    """Tells whether a value may show something that the text around it did not."""
    has_pairs = " " in value and ("=" in value or ":" in value)
    return value.was_escaped or has_pairs or bool(_BRACKET_OR_ESCAPE().search(value))


def names_in(text: str) -> dict[str, list[str]] | None:
    """Gives every name that has a value in a text, or None if the text is past the limits.

    With each name come the values that a structure puts directly under it.
    """
    decoder, seen = Decoder(text), {text}
    values: dict[str, list[str]] = {}
    waiting = [(text, 0)]
    while waiting:
        text, layer = waiting.pop()
        try:
            fields = decoder.fields(text, layer)
        except TooMuchToDecode:
            return None
        for pattern in _NAMES_IN_PROSE:
            decoder.names.update(pattern().findall(text))
        for value, names in fields:
            for name in names:
                values.setdefault(name, []).append(str(value))
        inner = {str(value) for value, _ in fields if may_contain_more(value)} - seen
        seen |= inner
        waiting += ((value, layer + 1) for value in inner)
    return {name.strip(): values.get(name, []) for name in decoder.names if name.strip()}


def _names_under(names: tuple[str, ...], key: str) -> tuple[str, ...]:
    """Gives the names of a value in a dict, which passes on only the sensitive ones of its own."""
    if key in ("", "value") or key.isdigit():
        return names
    inherited = names and _sensitive_names(names)
    if inherited and key.lower().endswith("id"):  # `{"token": {"id": x}}` contains no token.
        inherited = tuple(name for name in inherited if secrecy(name) is Secrecy.CREDENTIAL)
    return inherited if type(key) is LooseKey else (*inherited, key)


@lru_cache(maxsize=256)
def _sensitive_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """Keeps one name of each secrecy, so that deep nesting does not make the list grow."""
    by_secrecy = {secrecy(name): name for name in names}
    by_secrecy.pop(Secrecy.ORDINARY, None)
    return tuple(by_secrecy.values())
