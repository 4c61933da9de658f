"""Finds the arguments that came from run-time parameters, which may be row values.

GX puts a parameter's value in the result as if a person had written it. A live 0.x result keeps
the template beside it. For any other, the suite is consulted.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from traceback import walk_stack
from typing import Any, Optional

import orjson

from convalesce_emit_gx.serialize.containers import part

Filled = Iterator[tuple[int, dict[str, object]]]
"""The index of each result that used parameters, with the `$PARAMETER` of each such argument."""

_NEAREST_CALLERS = 4
_PARAMETER = "$PARAMETER"
_LOCAL_STORES = ("InMemoryStoreBackend", "TupleFilesystemStoreBackend")
_ADDED_BY_GX = ("batch_id", "result_format")


class SavedSuite:
    """A suite as its store has it, which may differ from the suite that was run."""

    def __init__(self, saved: Mapping[str, Any]) -> None:
        # By type, column and argument name: the values written, and any parameter among them.
        self._values: defaultdict[object, list[Any]] = defaultdict(list)
        self._parameters: dict[object, object] = {}
        for each in saved["expectations"]:
            subject = _subject(each)
            for name, value in each["kwargs"].items():
                self._values[subject, name].append(value)
                if type(value) is dict and _PARAMETER in value:
                    self._parameters[subject, name] = value[_PARAMETER]

    def filled_arguments(self, results: list[dict[str, Any]]) -> Filled:
        """Yields the arguments whose values the suite does not spell out, as parameters."""
        for index, result in enumerate(results):
            config = result.get("expectation_config")
            arguments = part(config, "kwargs")
            if not isinstance(arguments, dict):
                continue
            subject = _subject(config)
            filled = {
                name: self._parameters.get((subject, name))
                for name, value in arguments.items()
                if value is not None
                and name not in _ADDED_BY_GX
                and value not in self._values.get((subject, name), ())
            }
            if filled:
                yield index, filled


def saved_suite(store: Any, name: str) -> Optional[SavedSuite]:
    """Reads a local 1.x store's JSON, which is far quicker than loading the suite."""
    backend = store.store_backend
    if type(backend).__name__ not in _LOCAL_STORES:
        return None
    try:
        key = store.key_to_tuple(store.get_key(name=name, id=None))
        return SavedSuite(orjson.loads(backend.get(key)))
    except Exception:  # never saved, perhaps under a name that no store takes
        return None


def filled_in_1x(results: list[Any], expectations: list[Any]) -> Filled:
    """Finds the parameters of 1.x results, from the expectations that were run."""
    templates: defaultdict[object, dict[str, object]] = defaultdict(dict)
    for expectation in expectations:
        arguments = vars(expectation)
        if dict in map(type, arguments.values()) and (names := _templates(arguments)):
            column = arguments.get("column")
            templates[expectation.id] |= names
            # Early 1.x drops the id from results.
            templates[expectation.expectation_type, column if type(column) is str else None] |= (
                names
            )
    for index, result in enumerate(results if templates else ()):
        config = result.expectation_config
        if config.id:
            names = templates[config.id]
        else:
            names = (
                templates[config.type, config.kwargs.get("column")] | templates[config.type, None]
            )
        if names:
            yield index, names


def expectations_of_callers() -> list[Any]:
    """Gives the 1.x expectations, alone or in suites, that the calling code has in its variables.

    Nothing else is left of a suite that was never saved, so only they know its parameters' names.
    """
    suite = sys.modules["great_expectations"].ExpectationSuite
    expectation = sys.modules["great_expectations.expectations"].Expectation
    frames = (frame for frame, _ in walk_stack(sys._getframe()))
    callers = (f for f in frames if not f.f_globals.get("__name__", "").startswith("convalesce_"))
    values: list[Any] = []
    for frame in islice(callers, _NEAREST_CALLERS):
        variables = frame.f_locals
        values += variables.values()
        values += frame.f_globals.values()
        values += getattr(variables.get("self"), "__dict__", {}).values()
    kinds = set(map(type, values))  # `isinstance` would wake lazy proxies.
    kinds = {kind for kind in kinds if suite in kind.__mro__ or expectation in kind.__mro__}
    found = {id(value): value for value in values if type(value) in kinds}.values()
    return [each for value in found for each in getattr(value, "expectations", [value])]


def filled_in_0x(results: list[Any]) -> Filled:
    """Reads the templates that each live 0.x result keeps beside its arguments."""
    for index, result in enumerate(results):
        written = getattr(result.expectation_config, "_raw_kwargs", None)
        if written and (names := _templates(written)):
            yield index, names


def _templates(arguments: Mapping[str, Any]) -> dict[str, object]:
    return {
        name: value[_PARAMETER]
        for name, value in arguments.items()
        if type(value) is dict and _PARAMETER in value
    }


def _subject(config: Any) -> tuple[str, str]:
    kind = config.get("type") or config.get("expectation_type")
    return str(kind), str(config["kwargs"].get("column"))
