"""The list of expectation results in one validation."""

from __future__ import annotations

from typing import Any

from . import catalogue, markers
from .arguments import (
    UNSCANNED,
    WHERE,
    filled_from_parameters,
    mask_arguments,
    parameters,
    withhold_arguments,
)
from .batches import Batch
from .catalogue import OBSERVED, Observed
from .document import Validation, child
from .markers import Json, is_marker, marker_for
from .raised import NOTHING_RAISED, exception_info
from .results import mask_result, withhold_result
from .scope import Scope
from .values import Subject, hide

_CONFIG = "expectation_config."
_WRITTEN = ("description", "notes", "expectation_context")
_PLAIN_CONFIG = frozenset({"type", "expectation_type", "kwargs", "meta", "id", "severity"})
_PLAIN_RESULT = frozenset(catalogue.RESULT.keys() - {"details", "unexpected_index_query"})


def mask_expectations(scope: Scope, validation: Validation, results: list[Any]) -> None:
    """With values allowed, most expectations hold nothing that any rule concerns."""
    base = scope.base
    for position, entry in enumerate(results):
        try:
            config = entry["expectation_config"]
            if (
                len(entry) == 5
                and "success" in entry
                and entry["exception_info"] == NOTHING_RAISED
                and not (entry["meta"] or config["meta"])
                and _PLAIN_CONFIG.issuperset(config)
                and UNSCANNED.issuperset(config["kwargs"])
                and _PLAIN_RESULT.issuperset(entry["result"])
            ):
                continue
        except (KeyError, TypeError):
            pass
        index = validation.first + position
        scope.base = f"{base}results[{index}]."
        if type(entry) is dict:
            config = _surroundings(scope, entry)
            declared = len(scope.declared)
            mask_arguments(scope, child(config, "kwargs"))
            if len(scope.declared) > declared:
                _withhold_rendered(scope, entry, config, scope.declared[-1]["reason"])
            mask_result(scope, child(entry, "result"))
        else:
            scope.base = scope.base[:-1]
            holder = {"": entry}
            scope.scan(holder, "", "")
            results[position] = holder[""]
    scope.base = base


def withhold_expectations(
    scope: Scope, validation: Validation, results: list[Any], batch: Batch
) -> None:
    base, first = scope.base, validation.first
    parameterised = "parameter_arguments" in validation.context or parameters(validation.body)
    for position, entry in enumerate(results):
        scope.base = f"{base}results[{first + position}]."
        if type(entry) is not dict:
            results[position] = marker_for(entry)
            scope.declared.append({"path": scope.base[:-1], "reason": markers.UNCLASSIFIED})
            continue
        plain = _is_plain(entry)
        config = entry["expectation_config"] if plain else child(entry, "expectation_config")
        arguments = config["kwargs"] if plain else _unmarked(config, "kwargs")
        subject = Subject(scope, arguments)
        name = config.get("type") or config.get("expectation_type")
        kind = OBSERVED.get(name, Observed.ORDER) if type(name) is str else Observed.ORDER

        result = entry["result"] if plain else child(entry, "result")
        withhold_result(scope, result, kind, subject, arguments)
        if scope.floor and (parameterised or not plain):
            for argument in filled_from_parameters(validation, first + position, entry):
                scope.withhold(arguments, argument, WHERE, markers.PARAMETER)
        profiled = not plain and _is_profiled(entry, config)
        withhold_arguments(scope, arguments, kind, subject, profiled=profiled)
        batch_id = arguments.get("batch_id")
        if type(batch_id) is str and (public := batch.public_id(batch_id)) != batch_id:
            arguments["batch_id"] = public
            scope.declare(f"{WHERE}batch_id", markers.PARTITION)
        if not plain:
            _withhold_meta(scope, entry, config)
            _surroundings(scope, entry)
    scope.base = base


def withhold_parameters(scope: Scope, holder: Json, name: str, where: str) -> None:
    """Their names stay. A parameter belongs to no column, so it takes the strictest rule."""
    given = holder.get(name)
    if type(given) is not dict:
        if given:
            scope.withhold(holder, name, where, markers.PARAMETER)
    elif not is_marker(given):
        for key in given:
            hide(scope, given, key, f"{where}{name}.", scope.strictest, markers.PARAMETER)


def _withhold_rendered(scope: Scope, entry: Json, config: Json, reason: str) -> None:
    """Rendering takes an argument apart, so what was masked there cannot be found again here."""
    for holder, where in ((config, _CONFIG), (entry, "")):
        if holder.get("rendered_content"):
            scope.withhold(holder, "rendered_content", where, reason)


def _is_plain(entry: Json) -> bool:
    """Whether there is nothing to look at besides the arguments and the result."""
    try:
        config = entry["expectation_config"]
        if not (
            len(entry) == 5
            and type(entry["success"]) is bool
            and entry["exception_info"] == NOTHING_RAISED
            and entry["meta"] == {} == config["meta"]
            and type(config["kwargs"]) is type(entry["result"]) is dict
            and "redacted" not in config["kwargs"]
            and _PLAIN_CONFIG.issuperset(config)
        ):
            return False
    except (KeyError, TypeError):
        return False
    return [*map(type, config.values())].count(str) == len(config) - 2


def _unmarked(holder: Json, name: str) -> Json:
    value = child(holder, name)
    return {} if is_marker(value) else value


def _is_profiled(entry: Json, config: Json) -> bool:
    metas = (child(config, "meta"), child(entry, "meta"))
    return any(name in meta for meta in metas for name in catalogue.PROFILER_META)


def _withhold_meta(scope: Scope, entry: Json, config: Json) -> None:
    """A configuration's meta is a person's. A result's is too only as far as it is a copy."""
    written, returned = _unmarked(config, "meta"), _unmarked(entry, "meta")
    for meta, where in ((written, f"{_CONFIG}meta."), (returned, "meta.")):
        withhold_parameters(scope, meta, "substituted_parameters", where)
        for name in catalogue.PROFILER_META:
            if name in meta:
                scope.withhold(meta, name, where, markers.COLUMN_VALUES)
    copied = {name for name, value in returned.items() if written.get(name) == value}
    shape = dict.fromkeys(
        (*copied, "substituted_parameters", *catalogue.PROFILER_META), catalogue.RULED
    )
    scope.screen(returned, {**dict.fromkeys(written, frozenset()), **shape}, "meta.")


def _surroundings(scope: Scope, entry: Json) -> Json:
    """Everything but the arguments and the result. Returns the configuration."""
    scope.screen(entry, catalogue.EXPECTATION_RESULT, "")
    config = scope.screen_child(entry, "expectation_config", catalogue.EXPECTATION_CONFIG, "")
    for holder, where in ((config, _CONFIG), (entry, "")):
        if holder.get("meta"):
            scope.scan(holder, "meta", where)
        # Prose and tables rendered from the arguments, the query and the observed values.
        if not holder.get("rendered_content"):
            continue
        if scope.strictest:
            scope.withhold(holder, "rendered_content", where, markers.COLUMN_VALUES)
        elif not scope.source and not catalogue.QUERY_ARGUMENTS.isdisjoint(child(config, "kwargs")):
            scope.withhold(holder, "rendered_content", where, markers.QUERY_NOT_SENT)
        else:
            scope.scan(holder, "rendered_content", where)
    for name in _WRITTEN:
        if name in config:
            scope.scan(config, name, _CONFIG)
    if entry.get("exception_info") != NOTHING_RAISED:
        exception_info(scope, entry)
    return config
