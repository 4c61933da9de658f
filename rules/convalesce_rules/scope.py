"""The rules in force at one place in a document, and the moves that all of them share."""

from __future__ import annotations

import re
from typing import Any

from . import markers
from .catalogue import Shape
from .credentials import Masker
from .markers import Json, is_marker, marker_for
from .policy import COUNT, SEND, Columns

_NO_TYPE: frozenset[type] = frozenset()
FIELD_NAME = r"[a-z]{1,24}(?:_[a-z]{1,24}){0,7}"


class Scope:
    """One validation, or the envelope around them, during one pass.

    `floor` is the least that happens to any row value: COUNT with samples off.
    `strictest` is what happens to a row value of no known column. Unless it is SEND,
    whatever is unclassified is withheld. Paths are relative to `base`, and `where`
    is the path of the object at hand with its closing dot.
    """

    __slots__ = (
        "applied",
        "base",
        "columns",
        "declared",
        "floor",
        "key",
        "masker",
        "source",
        "strictest",
    )

    def __init__(
        self,
        columns: Columns,
        samples: bool,
        source: bool,
        masker: Masker,
        key: bytes,
        declared: list[Json],
    ) -> None:
        self.columns = columns
        self.floor = SEND if samples else COUNT
        self.strictest = columns.strictest if samples else COUNT
        self.source = source
        self.masker = masker
        self.key = key
        self.declared = declared
        self.base = ""
        self.applied: set[int] = set()  # The levels that changed a cell of the list at hand.

    def declare(self, path: str, reason: str) -> None:
        self.declared.append({"path": self.base + path, "reason": reason})

    def withhold(self, holder: Json, name: str, where: str, reason: str) -> None:
        value = holder[name]
        if value is not None and not is_marker(value):
            holder[name] = marker_for(value)
            self.declared.append({"path": f"{self.base}{where}{name}", "reason": reason})

    def screen(self, holder: Json, shape: Shape, where: str, *, keep_names: bool = True) -> None:
        """Deal with the fields that the shape lacks, or gives another type."""
        for name, value in holder.items():
            if type(value) not in shape.get(name, _NO_TYPE):
                break
        else:
            return
        if is_marker(holder):
            return
        for name in [n for n, value in holder.items() if type(value) not in shape.get(n, _NO_TYPE)]:
            # An unknown key may itself be a value, as in a table of counts by value.
            if self.strictest and name not in shape and not (keep_names and is_field_name(name)):
                del holder[name]
                self.declare(f"{where}*", markers.UNCLASSIFIED)
            else:
                self.unclassified(holder, name, where)

    def screen_child(self, holder: Json, name: str, shape: Shape, where: str) -> Json:
        """Screen the object under a name, and return it; an empty one if there is none."""
        value = holder.get(name)
        if type(value) is not dict or ("redacted" in value and is_marker(value)):
            return {}
        self.screen(value, shape, f"{where}{name}.")
        return value

    def require_items(self, holder: Json, name: str, types: frozenset[type], where: str) -> None:
        items = holder.get(name)
        if items is not None and not (type(items) is list and types.issuperset(map(type, items))):
            self.unclassified(holder, name, where)

    def unclassified(self, holder: Json, name: str, where: str) -> None:
        if not self.strictest:
            self.scan(holder, name, where)
        elif holder[name] not in ([], {}):
            self.withhold(holder, name, where, markers.UNCLASSIFIED)

    def scan(self, holder: Any, name: Any, where: str) -> None:
        """Open-ended content that may cross: only credentials and queries are taken out of it."""
        if not holder[name]:
            return
        path = f"{where}[{name}]" if type(name) is int else where + name
        try:
            scanned = self._without_queries(holder[name], path)
            holder[name] = self.masker.tree(scanned, path, self.declare)
        except RecursionError:
            holder[name] = marker_for(holder[name])
            self.declare(path, markers.UNCLASSIFIED)

    def _without_queries(self, value: Any, path: str) -> Any:
        if type(value) is dict:
            for name, item in value.items():
                value[name] = self._without_queries(item, f"{path}.{name}")
        elif type(value) is list:
            for index, item in enumerate(value):
                if type(item) in (str, dict, list):
                    value[index] = self._without_queries(item, f"{path}[{index}]")
        elif type(value) is str and _holds_query(value):
            if not self.source:
                self.declare(self.masker.text(path), markers.QUERY_NOT_SENT)
                return marker_for(value)
            masked = self.masker.sql(value)
            if masked != value:
                self.declare(self.masker.text(path), markers.CREDENTIAL)
            return masked
        return value


class EnvelopeScope(Scope):
    """Outside the validations, an unknown field is configuration, whose names are not a user's."""

    __slots__ = ()

    def unclassified(self, holder: Json, name: str, where: str) -> None:
        if not self.strictest:
            field = {name: holder[name]}
            self.masker.batch_spec(
                field, where[:-1], lambda path, reason: self.declare(path.lstrip("."), reason)
            )
            (holder[name],) = field.values()
        super().unclassified(holder, name, where)


def _holds_query(text: str) -> bool:
    select = re.search(r"(?i)\bselect\b", text) if "select" in text.lower() else None
    return select is not None and re.search(r"(?i)\bfrom\b", text[select.end() :]) is not None


def is_field_name(name: str) -> bool:
    return re.fullmatch(FIELD_NAME, name) is not None
