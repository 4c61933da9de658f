"""Rewrites the paths in a document's `excluded` list, to hide values or to save space.

A path can quote a value as easily as the payload can, since an object's keys may be data.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from convalesce_rules.document import markers
from convalesce_rules.document.markers import FIELD_NAME, Json, is_declaration, unique
from convalesce_rules.document.validations import LONE_SUITE, RUN_RESULTS

_INDEX = r"\[(?:\d{1,7}|\*)\]"
_STEP = rf"{_INDEX}|\.[^.\[]*"
# The usual path within a validation, such as `.results[3].result.observed_value`.
_COMMON_PATH = rf"\.results{_INDEX}\.result\.{FIELD_NAME}"
_LONGEST_PATH = 2000


def narrowed(
    declarations: Iterable[Json], payload: Json, keys: Mapping[str, str], fields: Collection[str]
) -> list[Json]:
    """Keeps each path as far as it names GX's own `fields`, or keys that the payload shows anyway.

    `keys` gives each validation's key as it now reads.
    """
    is_common = re.compile(_COMMON_PATH).fullmatch
    unchanged = LONE_SUITE  # The path of the validation last seen, unless it was renamed.
    kept = []
    for declaration in declarations:
        path, reason = declaration["path"], declaration["reason"]
        if not path.startswith(unchanged):
            key = _validation_key(path, keys)
            if key is not None and keys[key] == key:
                unchanged = f"{RUN_RESULTS}.{key}"
        if not (path.startswith(unchanged) and is_common(path, len(unchanged))):
            path = _public_path(path, payload, keys, fields)
        kept.append({"path": path, "reason": _public_reason(reason)})
    return kept


def _public_reason(reason: str) -> str:
    if reason in markers.REASONS:
        return reason
    # A host's converter starts these with the name of a type.
    for ending in (" has no JSON form", " could not be read"):
        if reason.endswith(ending):
            return f"a value{ending}"
    return markers.UNCLASSIFIED


def collapse(declarations: Iterable[Json], *, keys: Iterable[str] = ()) -> list[Json]:
    """Merges declarations, by writing `*` for each index and for the validations' `keys`."""
    known = dict.fromkeys(keys, "*")
    collapsed = []
    for declaration in filter(is_declaration, declarations):
        path = declaration["path"]
        key = _validation_key(path, known)
        if key is not None:
            path = f"{RUN_RESULTS}.*{path[len(RUN_RESULTS) + 1 + len(key) :]}"
        collapsed.append({"path": re.sub(_INDEX, "[*]", path), "reason": declaration["reason"]})
    return unique(collapsed)


def _validation_key(path: str, keys: Mapping[str, str]) -> str | None:
    """Finds the key of the validation that a path leads into. Keys contain dots themselves."""
    if not path.startswith(f"{RUN_RESULTS}."):
        return None
    key = path[len(RUN_RESULTS) + 1 :][:_LONGEST_PATH]
    while key and key not in keys:
        key = key.rpartition(".")[0]
    return key or None


def _public_path(path: str, payload: Json, keys: Mapping[str, str], fields: Collection[str]) -> str:
    key = _validation_key(path, keys)
    if key is not None:
        start, rest = f"{RUN_RESULTS}.{keys[key]}", path[len(RUN_RESULTS) + 1 + len(key) :]
    elif path.startswith(f"{LONE_SUITE}."):
        start, rest = LONE_SUITE, path[len(LONE_SUITE) :]
    elif path.startswith("result_urls.") and path[len("result_urls.") :] in keys:
        return f"result_urls.{keys[path[len('result_urls.') :]]}"
    else:
        return _shown("." + path, payload, fields)[1:] or "*"
    if re.fullmatch(_COMMON_PATH, rest):
        return start + rest
    kwargs = payload.get("kwargs")
    if key is None:
        return start + _shown(rest, _at(kwargs, "validation_result_suite"), fields)
    return start + _shown(rest, _at(kwargs, "checkpoint_result", "run_results", keys[key]), fields)


def _at(node: Any, *names: str) -> Any:
    for name in names:
        node = node.get(name) if type(node) is dict else None
    return node


def _shown(path: str, node: Any, fields: Collection[str]) -> str:
    """Cuts a path at its first step that is no index, key of `node` or known field."""
    path = path[:_LONGEST_PATH]
    end = 0
    while step := re.compile(_STEP).match(path, end):
        if step[0][0] == "[":
            index = step[0][1:-1]
            inside = type(node) is list and index != "*" and int(index) < len(node)
            node, end = node[int(index)] if inside else None, step.end()
        elif type(node) is dict and (name := _key_at(path, end + 1, node)) is not None:
            node, end = node[name], end + 1 + len(name)
        elif step[0][1:] in fields or _is_setting(path[:end], step[0]):
            node, end = None, step.end()
        else:
            break
    return path[:end]


def _key_at(path: str, start: int, node: Json) -> str | None:
    """Gives the longest key of `node` that a path spells from `start`."""
    ends = [start + stop.start() for stop in re.finditer(r"[.\[]|\Z", path[start:])]
    return next((path[start:end] for end in reversed(ends) if path[start:end] in node), None)


def _is_setting(parent: str, step: str) -> bool:
    return parent == ".settings.environment" and re.fullmatch(r"\.\w+", step) is not None
