"""Finds a text in an event's JSON, in any letter case and however it was escaped."""

import contextlib
import html
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

import orjson

# JSON in a cell of JSON in a cell, and so on. Each round undoes one level.
_MOST_ROUNDS = 8
# A character that no text has. It stands for an escaped backslash while the rest is undone.
_BACKSLASH = "\uffff"
_SHORT_ESCAPES = {"\\" + name: meaning for name, meaning in zip("\"'/bfnrt", "\"'/\b\f\n\r\t")}
_CODE_ESCAPE = r"\\(?:u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|x[0-9a-fA-F]{2})"
# Written so that it starts with a literal, which makes the search many times faster.
_CODE_ESCAPES = re.compile(f"{_CODE_ESCAPE}(?:{_CODE_ESCAPE})*")
_PERCENT_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")
_ENTITY = re.compile(r"&#?\w+;")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[-+]?\d+)?", re.ASCII)


class TextSearch:
    """Looks for any of some texts, also as part of a longer word."""

    def __init__(self, texts: Iterable[str]) -> None:
        folded = {_folded(text) for text in texts}
        # A form writes a space as a plus sign, and SQL and CSV double a quote.
        self._texts = folded | {
            text.replace(*change)
            for text in folded
            for change in ((" ", "+"), ("'", "''"), ('"', '""'), ("\r\n", "\n"))
        }
        numbers = {form for text in folded for form in _number_forms(text) if text not in form}
        either = "|".join(map(re.escape, sorted(numbers)))
        self._numbers = re.compile(rf"[:,\[] ?(?:{either})[,\]}}]") if numbers else None

    def is_in_json(self, document: bytes) -> bool:
        return self.is_in(_without_backslashes(document.decode(errors="replace")))

    def is_in(self, text: str) -> bool:
        for reading in map(_folded, _readings(text)):
            if any(each in reading for each in self._texts):
                return True
            if self._numbers and self._numbers.search(reading):
                return True
        return False


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    # Turkish has an i with a dot and one without, in both cases. Unicode does not fold them.
    return folded.replace("i\u0307", "i").replace("\u0131", "i")


def _number_forms(text: str) -> set[str]:
    """Gives the ways in which JSON writes a number, since 12.50 is stored as 12.5."""
    if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text)):
        return set()
    forms = {repr(number), orjson.dumps(number).decode()}
    return forms | {str(int(number))} if number.is_integer() and abs(number) < 2**53 else forms


def _readings(text: str) -> Iterator[str]:
    """Yields the text, and again after each level of escapes that can be undone."""
    yield text
    for _ in range(_MOST_ROUNDS):
        before = text
        for undo in (_without_backslashes, _without_percent_signs, _without_entities):
            if (plainer := undo(text)) != text:
                yield (text := plainer)
        if text is before:
            return


def _without_backslashes(text: str) -> str:
    """Undoes one level of JSON's escapes, and of those in a Python `repr`."""
    if "\\" not in text:
        return text
    text = text.replace("\\\\", _BACKSLASH)
    text = _CODE_ESCAPES.sub(_characters, text)
    for escape, meaning in _SHORT_ESCAPES.items():
        if "\\" not in text:
            break
        text = text.replace(escape, meaning)
    return text.replace(_BACKSLASH, "\\")


def _characters(escapes: "re.Match[str]") -> str:
    text = escapes[0].encode().decode("unicode_escape")
    if escapes[0][1] == "x":
        with contextlib.suppress(UnicodeError):
            text = text.encode("latin-1").decode()  # The `repr` of bytes.
    if len(text) > 1:
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\\", _BACKSLASH)


def _without_percent_signs(text: str) -> str:
    return unquote(text) if "%" in text and _PERCENT_ESCAPE.search(text) else text


def _without_entities(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text
