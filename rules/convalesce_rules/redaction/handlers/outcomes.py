"""Handles what the checkpoint's other actions returned. A custom action may return anything."""

from __future__ import annotations

from typing import Any
from urllib.parse import unquote

from convalesce_rules.document import markers
from convalesce_rules.document.markers import Json, child, is_field_name, is_marker, marker_for
from convalesce_rules.document.validations import batch_id_in
from convalesce_rules.redaction.handlers import trees
from convalesce_rules.redaction.handlers.layouts import (
    ANY,
    FLAG,
    TEXT,
    Layout,
    elsewhere,
    lists,
    scalars,
)
from convalesce_rules.redaction.options import ValueKind
from convalesce_rules.redaction.repeats import Repeats
from convalesce_rules.redaction.routes import has_outcomes
from convalesce_rules.redaction.scope import Scope
from convalesce_rules.text.spans import MASK

_ACTION = {**scalars(TEXT, "type name class"), **lists(TEXT, "site_names")}
# These return links to results, whose paths are no secret.
_STORING_ACTIONS = ("update_data_docs", "UpdateDataDocsAction", "StoreValidationResultAction")
_SHORTEST_REPEATED_SETTING = 8


def outcomes(scope: Scope, kwargs: Json, name: str, where: str) -> None:
    """Handles 1.x's `{"data": [[action, outcome], ...]}` and 0.x's `{action name: outcome}`."""
    given, path = kwargs[name], where + name
    if not has_outcomes(given):
        return
    pages = _pages(scope, kwargs) if scope.hides_unknown else set()

    runs = given.get("data") if type(given) is dict and len(given) == 1 else None
    if type(runs) is list and all(type(run) is list and len(run) == 2 for run in runs):
        for index, run in enumerate(runs):
            _run(scope, run, pages, f"{path}.data[{index}]")
    elif type(given) is dict and (name == "payload" or not scope.hides_unknown):
        scope.mask_keys(given, f"{path}.")
        for action, outcome in given.items():
            is_record = type(outcome) is dict  # Only then is its key an action's name.
            action_type = outcome.get("class") if is_record else None
            given[action] = _outcome(scope, outcome, action_type, pages, f"{path}.{action}")
            if not is_record:
                trees.field(scope, given, action, f"{path}.", ValueKind.WRITTEN)
    else:
        trees.unclassified(scope, kwargs, name, where, ValueKind.ACCESS)


def _pages(scope: Scope, kwargs: Json) -> set[str]:
    """Gives the file names of the Data Docs pages whose batch ids may cross."""
    ids = [batch_id_in(public.key) for public in scope.keys.values()]
    lone = child(kwargs, "validation_result_suite_identifier").get("batch_identifier")
    if scope.batch and type(lone) is str:
        ids.append(scope.batch.public_id(lone))
    return {f"{batch_id}.html" for batch_id in ids}


def _run(scope: Scope, run: list[Any], pages: set[str], path: str) -> None:
    """Handles one action's settings, and its outcome, which may repeat them."""
    settings = dict(run[0]) if type(run[0]) is dict else {}
    if scope.hides_unknown:
        run[0] = _kept(scope, run[0], pages, f"{path}[0]")
    run[0] = trees.tree(scope, run[0], ValueKind.ACTION, f"{path}[0]")
    withheld = Repeats()
    for name, text in settings.items():
        is_long = type(text) is str and len(text) >= _SHORTEST_REPEATED_SETTING
        if is_long and is_marker(run[0].get(name)):
            withheld.add_name(text, MASK, markers.CREDENTIAL)
    if withheld and (repeating := withheld.shown_in(run[1])):
        inner = scope._replace(repeats=withheld, suspects=repeating)
        run[1] = _declared_whole(inner, run[1], ValueKind.NAMES, f"{path}[1]")
    run[1] = _outcome(scope, run[1], settings.get("type"), pages, f"{path}[1]")


def _outcome(scope: Scope, outcome: Any, action_type: Any, pages: set[str], path: str) -> Any:
    if scope.hides_unknown:
        outcome = _kept(scope, outcome, pages, path)
    kind = ValueKind.WRITTEN if action_type in _STORING_ACTIONS else ValueKind.OUTCOME
    return _declared_whole(scope, outcome, kind, path)


def _declared_whole(scope: Scope, outcome: Any, kind: ValueKind, path: str) -> Any:
    """Handles an outcome, and declares changes at its own path, since its keys can have values."""
    declared_before = len(scope.log.declared)
    outcome = trees.tree(scope, outcome, kind, path)
    for declaration in scope.log.declared[declared_before:]:
        declaration["path"] = path
    return outcome


def _kept(scope: Scope, outcome: Any, pages: set[str], path: str, *, nested: bool = False) -> Any:
    """Keeps which action ran, and the Data Docs pages whose address contains no partition value."""
    if not outcome or is_marker(outcome):
        return outcome
    if type(outcome) is not dict:
        scope.declare(path, markers.UNCLASSIFIED)
        return marker_for(outcome)
    known = dict(_ACTION)
    kept = {}
    for name, value in outcome.items():
        if name in scope.keys and not nested:
            name = scope.keys[name].key
            value = _kept(scope, value, pages, f"{path}.{name}", nested=True)
            known |= elsewhere(ANY, [name])
        elif _is_page(value, pages):
            known |= scalars(TEXT, [name])
        elif name not in known and is_field_name(name):
            known |= scalars(FLAG, [name])
        kept[name] = value
    Layout(known).walk(scope, kept, f"{path}.")
    return kept


def _is_page(value: Any, pages: set[str]) -> bool:
    return type(value) is str and "://" in value and unquote(value).rpartition("/")[2] in pages
