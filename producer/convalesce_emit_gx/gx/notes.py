"""Adds notes to a document about facts that the rules need and only the host knows.

They say which arguments came from run-time parameters, what a custom expectation is based on, which
text stands for a number, and whether a frame was pivoted. Notes travel to the relay, and are never
sent to Convalesce.
"""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, Optional

from convalesce_emit_gx.gx.loading import gx_version
from convalesce_emit_gx.gx.parameters import (
    Filled,
    SavedSuite,
    expectations_of_callers,
    filled_in_0x,
    filled_in_1x,
)
from convalesce_emit_gx.serialize.containers import part
from convalesce_emit_gx.serialize.walk import to_plain
from convalesce_rules import (
    BUILT_IN_ARGUMENTS,
    COLUMN_ARGUMENTS,
    Validation,
    note_expectation,
    note_parameters,
    note_pivot,
    note_unknown_parameters,
)

# A subclass that sets one of these may report anything, whatever its base reports.
_BEHAVIOUR = frozenset(
    ("_validate", "get_validation_dependencies", "map_metric", "metric_dependencies")
)
_NO_SUITE = SavedSuite({"expectations": []})
# Stands for a parameter that may be a credential: under this name, random-looking text is masked.
_UNKNOWN_NAME = "token"
# No shorter text looks random, and a note costs its result the rules' quick route.
_SHORTEST_SECRET = 8
# White space, or a part of a regular expression such as `[a-z` or `\d`. No token has these.
_WRITTEN_BY_HAND = r"\s|\[\^?\w-\w|\\[dws.]"


def add_notes(document: dict[str, Any], validation: Validation, results: Any, suite: Any) -> None:
    """Notes parameters, subclasses and long numbers, from the `results` that GX gave.

    `suite` is the list of 1.x expectations that were run, a `SavedSuite`, or None if unknown.
    The document has a plain copy of each result, in the same order.
    """
    copies = validation.results
    filled = _filled_arguments(copies, results, suite)
    _note_parameters(document, validation, filled)
    if filled is None and results and all(hasattr(each, "expectation_config") for each in results):
        # These may belong to another suite, so they can only add to what is hidden.
        for index, names in filled_in_1x(results, expectations_of_callers()):
            note_expectation(document, validation.key, index, parameters=names)

    subclasses: dict[object, dict[str, Any]] = {}
    for index, (copy, result) in enumerate(zip(copies, results)):
        config = copy.get("expectation_config")
        kind = config.get("type") or config.get("expectation_type") if type(config) is dict else ""
        notes = subclasses.get(kind)
        if notes is None:
            notes = subclasses[kind] = _subclass_notes(_registered_class(kind))
        counts = copy.get("result")
        if (
            type(counts) is dict
            and type(counts.get("observed_value")) in (str, dict)
            and _is_long_number(part(result, "result").get("observed_value"))
        ):
            notes = {**notes, "numeric": True}
        if notes:
            note_expectation(document, validation.key, index, **notes)


def add_pivot_note(document: dict[str, Any], validation: Validation, container: Any) -> None:
    """Notes the name that pandas keeps above the columns that `pivot` or `unstack` made.

    `container` is the validator or the datasource whose engine read the frame.
    """
    with suppress(AttributeError, LookupError, TypeError):  # The frame is gone, or there was none.
        engine = container._execution_engine
        if type(engine).__name__ == "PandasExecutionEngine":
            batch_id = validation.body["results"][0]["expectation_config"]["kwargs"]["batch_id"]
            frame = engine.batch_manager.batch_data_cache[batch_id].dataframe
            if names := [name for name in frame.columns.names if type(name) is str]:
                note_pivot(document, validation.key, names)


def _note_parameters(
    document: dict[str, Any], validation: Validation, filled: Optional[Filled]
) -> None:
    copies = validation.results
    if filled is None:
        note_unknown_parameters(document, validation.key)
        if all(map(_has_only_built_in_arguments, copies)):
            return
    for index, names in _NO_SUITE.filled_arguments(copies) if filled is None else filled:
        if filled is not None:
            note_parameters(document, validation.key, index, names)
        # A 0.x result lists its parameters by name.
        if "evaluation_parameters" not in validation.body:
            config = copies[index]["expectation_config"]
            arguments = part(config, "kwargs")
            for argument, name in names.items() if _is_custom(config) else ():
                if name is None and _may_be_secret(argument, arguments[argument]):
                    names[argument] = _UNKNOWN_NAME
        note_expectation(document, validation.key, index, parameters=names)


def _has_only_built_in_arguments(copy: dict[str, Any]) -> bool:
    config = copy.get("expectation_config")
    arguments = config.get("kwargs") if type(config) is dict else None
    return type(arguments) is not dict or not arguments.keys() - BUILT_IN_ARGUMENTS


def _is_custom(config: dict[str, Any]) -> bool:
    """Only a custom expectation can take a credential: no built-in one connects to anything."""
    found = _registered_class(config.get("type") or config.get("expectation_type"))
    return found is None or not _is_built_in(found)


def _may_be_secret(argument: str, value: Any) -> bool:
    """Tells whether a custom argument could be a bare token, which no detector would find."""
    values = value if type(value) is list else [value]
    return argument not in BUILT_IN_ARGUMENTS and any(
        type(each) is str
        and len(each) >= _SHORTEST_SECRET
        and not re.search(_WRITTEN_BY_HAND, each)
        for each in values
    )


def _filled_arguments(copies: list[Any], results: list[Any], suite: Any) -> Optional[Filled]:
    if isinstance(suite, SavedSuite):
        return suite.filled_arguments(copies)
    if suite is not None:
        return filled_in_1x(results, suite)
    if gx_version().startswith("0.") and dict not in map(type, results):
        return filled_in_0x(results)
    return None


def _is_long_number(observed: Any) -> bool:
    """Tells a number that travels as text from a text column's digits."""
    values = observed.get("values") if isinstance(observed, dict) else [observed]
    return (
        isinstance(values, list)
        and any(isinstance(value, (int, Decimal)) for value in values)
        and not any(isinstance(value, str) for value in values)
    )


def _registered_class(kind: object) -> Optional[type]:
    registry = sys.modules.get("great_expectations.expectations.registry")
    found: Optional[type] = getattr(registry, "_registered_expectations", {}).get(kind)
    return found


@lru_cache(maxsize=256)
def _subclass_notes(subclass: Any) -> dict[str, Any]:
    """Gives what a result leaves out: a subclass's built-in type, and its default columns."""
    if subclass is None or _is_built_in(subclass):
        return {}
    notes: dict[str, Any] = {}
    base = next(filter(_is_built_in, subclass.__mro__))
    own = [each for each in subclass.__mro__ if each not in base.__mro__]
    base_type = getattr(base, "expectation_type", None)
    if _registered_class(base_type) is base and all(
        _BEHAVIOUR.isdisjoint(vars(each)) for each in own
    ):
        notes["base_type"] = base_type
    if hasattr(subclass, "__fields__"):
        given = {name: field.default for name, field in subclass.__fields__.items()}
    else:
        given = subclass.default_kwarg_values
    if defaults := {name: given[name] for name in COLUMN_ARGUMENTS if given.get(name) is not None}:
        notes["defaults"] = to_plain(defaults, [])
    return notes


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("great_expectations.")
