"""What the checkpoint's other actions returned, which for a custom action may be anything."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from . import catalogue, markers
from .batches import batch_id_in
from .document import child
from .markers import Json, is_marker, marker_for
from .scope import Scope, is_field_name

_ACTION = {**dict.fromkeys(("type", "name", "class"), catalogue.TEXT), "site_names": catalogue.LIST}


def withhold_outcomes(scope: Scope, kwargs: Json, keys: Mapping[str, str]) -> None:
    """Keep which actions ran, and the Data Docs pages whose address holds no partition value."""
    context, by_action = kwargs.get("action_context"), kwargs.get("payload")
    runs = context.get("data") if type(context) is dict and len(context) == 1 else None
    if not by_action and (runs == [] or not context):
        return
    lone = child(kwargs, "validation_result_suite_identifier").get("batch_identifier")
    outcomes = _Outcomes(scope, keys, lone)

    if type(runs) is list and all(type(run) is list and len(run) == 2 for run in runs):
        for index, run in enumerate(runs):
            path = f"kwargs.action_context.data[{index}]"
            run[:] = (outcomes.kept(part, f"{path}[{at}]") for at, part in enumerate(run))
    elif context:
        scope.unclassified(kwargs, "action_context", "kwargs.")

    if type(by_action) is dict and not is_marker(by_action):
        for name, outcome in by_action.items():
            by_action[name] = outcomes.kept(outcome, f"kwargs.payload.{name}")
    elif by_action:
        scope.unclassified(kwargs, "payload", "kwargs.")


class _Outcomes:
    def __init__(self, scope: Scope, keys: Mapping[str, str], lone_batch_id: Any) -> None:
        self._scope = scope
        self._keys = keys
        self._pages = {f"{name}.html" for name in (lone_batch_id, *map(batch_id_in, keys.values()))}

    def kept(self, outcome: Any, path: str, *, nested: bool = False) -> Any:
        if not outcome or is_marker(outcome):
            return outcome
        if type(outcome) is not dict:
            self._scope.declare(path, markers.UNCLASSIFIED)
            return marker_for(outcome)
        shape = dict(_ACTION)
        kept = {}
        for name, value in outcome.items():
            if name in self._keys and not nested:
                public = self._keys[name]
                kept[public] = self.kept(value, f"{path}.{public}", nested=True)
                shape[public] = catalogue.RULED
                continue
            kept[name] = value
            if self._is_page(value):
                shape[name] = catalogue.TEXT
            elif name not in shape and is_field_name(name):
                shape[name] = catalogue.FLAG
        self._scope.screen(kept, shape, f"{path}.")
        self._scope.require_items(kept, "site_names", catalogue.TEXT, f"{path}.")
        return kept

    def _is_page(self, value: Any) -> bool:
        if type(value) is not str or "://" not in value:
            return False
        return unquote(value).rpartition("/")[2] in self._pages
