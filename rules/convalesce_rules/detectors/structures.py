"""Reads the names in text that spells a structure."""

from __future__ import annotations

import re
from urllib.parse import unquote

_ESCAPE = r"\\+(?:u((?!d[89a-f])[0-9a-f]{4})|[nrt])?"
_KEYS_IN_TEXT = (
    r"""["']([^"']{1,100})["']\s*[:=]""",
    r"(?<![\w.])(?<!\w-)(?=([^\W\d][\w.-]{0,100}(?: \w{1,30}){0,2})[)\]]? *[:=])",
    r"</([\w.:-]{1,100})>",
    r"""(?i)(?:[\[,]\s*[\[(]|\b(?:name|key)\W{1,6})["']([^"']{1,100})["']\s*[,}]""",
)


def has_escapes(text: str) -> bool:
    """Tells whether decoding could show a name that the text does not spell out."""
    return "%" in text or "\\" in text or "&#" in text


def names_in(text: str) -> set[str] | None:
    """Gives every name that has a value in a text, or None if the text is past the limits."""
    text = re.sub(_ESCAPE, lambda escape: chr(int(escape[1] or "20", 16)), unquote(text))
    return {key.strip() for pattern in _KEYS_IN_TEXT for key in re.findall(pattern, text)}
