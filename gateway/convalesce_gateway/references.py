"""Resolves the published plugin's `$id` and `$ref`, within limits on depth and growth.

The plugin writes a repeated object once, with `"$id": 7`, and afterwards as `{"$ref": 7}`. An id
or a reference that has no partner stays as it is. It is either a user's own data, or its partner
is in another chunk, and Convalesce joins the two when it merges the chunks.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Optional

import orjson

from convalesce_gateway.errors import Refusal, TooLarge

# The published plugin itself stops at about 300 levels.
MAX_DEPTH = 400
TOO_DEEP = f"the body is nested more than {MAX_DEPTH} levels deep"
# What a copy is charged for each object or list, and each value in it, beside the text.
_CONTAINER_BYTES = 16
_VALUE_BYTES = 4
# Down to the action's arguments, a part is first searched as text, which is ten times as quick.
_SEARCHED_DEPTH = 3

Json = dict[str, Any]


class References:
    """Resolves the payloads of one request, whose copies share one limit."""

    def __init__(self, max_added_bytes: int) -> None:
        self._limit = max_added_bytes
        self.added_bytes = 0
        self._targets: dict[int, Json] = {}
        self._used: set[int] = set()
        # An object's size when written in full, by identity. None while the walk is inside it.
        self._sizes: dict[int, Optional[int]] = {}
        self._has_cycle = False

    def resolve(self, payload: Json, excluded: list[Any]) -> bool:
        """Puts each object itself where it is referred to, and tells whether any now stands twice.

        The caller makes the copies.
        """
        self._targets, self._used, self._sizes, self._has_cycle = {}, set(), {}, False
        self._find_targets(payload, 1)
        if not self._targets:
            return False
        self._link(payload, 1)
        for number in self._used:
            del self._targets[number]["$id"]
        if self._has_cycle:
            excluded.append({"path": "*", "reason": "cycle"})
        return bool(self._used)

    def _find_targets(self, node: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise Refusal(422, TOO_DEEP)
        if depth <= _SEARCHED_DEPTH:
            with suppress(orjson.JSONEncodeError):
                if b'"$' not in (text := orjson.dumps(node)):
                    self._sizes[id(node)] = len(text)
                    return
        if type(node) is dict:
            if type(node.get("$id")) is int:
                self._targets.setdefault(node["$id"], node)
            node = node.values()
        for value in node:
            if type(value) is dict or type(value) is list:
                self._find_targets(value, depth + 1)

    def _link(self, node: Any, depth: int) -> int:
        """Replaces the references below a node, and gives its size when written in full."""
        if depth > MAX_DEPTH:
            raise Refusal(422, TOO_DEEP)
        if known := self._sizes.get(id(node)):
            return known
        is_object = type(node) is dict
        if is_target := is_object and "$id" in node:
            self._sizes[id(node)] = None
        size = _CONTAINER_BYTES + _VALUE_BYTES * len(node)
        size += sum(map(len, node)) if is_object else 0
        for key, value in node.items() if is_object else enumerate(node):
            kind = type(value)
            if kind is str:
                size += len(value)
            elif kind is dict and self._is_reference(value):
                node[key], added = self._follow(value["$ref"], depth + 1)
                size += added
            elif kind is dict or kind is list:
                size += self._link(value, depth + 1)
            else:
                size += len(str(value))
        if is_target:
            self._sizes[id(node)] = size
        return size

    def _is_reference(self, node: Json) -> bool:
        return len(node) == 1 and type(node.get("$ref")) is int and node["$ref"] in self._targets

    def _follow(self, number: int, depth: int) -> tuple[Json, int]:
        target = self._targets[number]
        self._used.add(number)
        if self._sizes.get(id(target), 0) is None:
            self._has_cycle = True
            return {"redacted": True}, _CONTAINER_BYTES
        size = self._link(target, depth)
        self.added_bytes += size
        if self.added_bytes > self._limit:
            raise TooLarge(f"resolving $ref adds more than {self._limit:,} bytes")
        return target, size
