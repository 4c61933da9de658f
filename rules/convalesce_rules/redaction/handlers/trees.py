"""Handles free-form data: what people wrote, a library's options, or an action's settings."""

from __future__ import annotations

import re
from typing import Any

from convalesce_rules.document import markers
from convalesce_rules.document.levels import SECRET
from convalesce_rules.document.markers import Json, is_marker, marker_for
from convalesce_rules.redaction.options import ValueKind, kind_under, needs_judging
from convalesce_rules.redaction.repeats import Replacement
from convalesce_rules.redaction.scope import Scope
from convalesce_rules.text.neighbours import neighbours
from convalesce_rules.text.randomness import looks_random
from convalesce_rules.text.spans import MASK, Syntax

MASKED_CREDENTIAL = Replacement(MASK, markers.CREDENTIAL)
WITHHELD_CREDENTIAL = Replacement(MASK, markers.SECRET, SECRET)

_SYNTAXES = {
    ValueKind.SQL: Syntax.SQL,
    ValueKind.TEXT: Syntax.MESSAGE,
    ValueKind.CONNECTION: Syntax.CONNECTION,
    ValueKind.OPTIONS: Syntax.LOCATION,
    ValueKind.OUTCOME: Syntax.OUTCOME,
}


def written(scope: Scope, container: Json, name: str, where: str) -> None:
    """Handles what a person wrote, in which a key names its value."""
    field(scope, container, name, where, ValueKind.WRITTEN)


def names(scope: Scope, container: Json, name: str, where: str) -> None:
    """Handles names, or what a person keyed by column. Its keys never announce a credential."""
    container[name] = tree(scope, container[name], ValueKind.NAMES, where + name)


def without_queries(scope: Scope, container: Json, name: str, where: str) -> None:
    """With source off, withholds any query in a field that has been masked already."""
    if not scope.setup.send_source:
        names(scope._replace(suspects=set()), container, name, where)


def location(scope: Scope, container: Json, name: str, where: str) -> None:
    container[name] = tree(scope, container[name], ValueKind.OPTIONS, where + name)


def actions(scope: Scope, container: Json, name: str, where: str) -> None:
    is_strict = scope.suspects or not scope.setup.send_source
    if is_strict or needs_judging(container[name], ValueKind.ACTION):
        container[name] = tree(scope, container[name], ValueKind.ACTION, where + name)


def unclassified(
    scope: Scope, container: Json, name: str, where: str, kind: ValueKind = ValueKind.WRITTEN
) -> None:
    """Handles a field that no layout lists, or that has the wrong type. It may have row values."""
    if not scope.hides_unknown:
        if kind is ValueKind.WRITTEN and scope.check.subject.ambiguous_name:
            kind = ValueKind.AMBIGUOUS
        field(scope, container, name, where, kind)
    elif container[name] not in ([], {}):
        scope.withhold(container, name, where, markers.UNCLASSIFIED)


def configuration(scope: Scope, container: Json, name: str, where: str) -> None:
    """Handles an unclassified field outside the results, whose keys are a library's."""
    unclassified(scope, container, name, where, ValueKind.OPTIONS)


def field(scope: Scope, container: Json, name: str, where: str, parent: ValueKind) -> None:
    """Handles one field of an object of the `parent` kind, by its name as well as its content."""
    if container[name]:
        container[name] = tree(scope, container[name], kind_under(parent, name), where + name)


def tree(scope: Scope, value: Any, kind: ValueKind, path: str) -> Any:
    """Gives a value of the given kind as it may cross. Objects and lists change in place."""
    if not value or value is True:
        return value
    if kind <= ValueKind.WRITTEN and not scope.suspects and scope.setup.send_source:
        return value
    if type(value) is str and kind <= ValueKind.OUTCOME:
        return _text(scope, value, kind, path)
    if type(value) in (int, float) and kind <= ValueKind.UNKNOWN:
        if value not in scope.suspects or not scope.scan(value)[1]:
            return value
        if kind <= ValueKind.OUTCOME:  # Elsewhere no text may stay, not even a mask.
            return scope.masked(value, path)
    if type(value) in (dict, list) and kind < ValueKind.UNKNOWN:
        return _branches(scope, value, kind, path)
    if value == MASK or is_marker(value):
        return value
    if kind is ValueKind.SECRET:
        scope.log.hidden.add(value, WITHHELD_CREDENTIAL, path)
    scope.declare(path, markers.SECRET)
    return marker_for(value)


def _branches(scope: Scope, node: Any, kind: ValueKind, path: str) -> Any:
    for name, container, slot in neighbours(node) if scope.suspects and kind else ():
        if (named := kind_under(ValueKind.WRITTEN, name)) > ValueKind.WRITTEN:
            step = f"[{slot}]" if type(container) is list else f".{slot}"
            container[slot] = tree(scope, container[slot], named, path + step * (container is node))
    if type(node) is list:
        node[:] = [tree(scope, item, kind, f"{path}[{index}]") for index, item in enumerate(node)]
        return node
    kinds = [kind_under(kind, key) for key in node]
    scope.mask_keys(node, f"{path}.")
    for (key, item), under in zip(node.items(), kinds):
        if item:
            node[key] = tree(scope, item, under, f"{path}.{key}")
    return node


def _text(scope: Scope, text: str, kind: ValueKind, path: str) -> Any:
    if kind is ValueKind.AMBIGUOUS and looks_random(text):
        scope.log.hidden.add(text, MASKED_CREDENTIAL, path)
        scope.declare(path, markers.CREDENTIAL)
        return MASK
    is_suspect, sends_source = text in scope.suspects, scope.setup.send_source
    if (is_suspect or not sends_source) and _contains_query(text):
        if not sends_source:
            scope.declare(path, markers.QUERY_NOT_SENT)
            return marker_for(text)
        text = scope.masked(text, path, Syntax.SQL)
    # The stricter syntaxes find what is no credential anywhere else, and so is never a suspect.
    if not is_suspect and kind < ValueKind.SQL:
        return text
    syntax = _SYNTAXES.get(kind, Syntax.PROSE)
    return scope.masked(text, path, syntax, is_name=kind is ValueKind.NAMES)


def _contains_query(text: str) -> bool:
    select = re.search(r"(?i)\bselect\b", text) if "select" in text.lower() else None
    return select is not None and re.search(r"(?i)\bfrom\b", text[select.end() :]) is not None
