"""Makes a document fit a size limit by shortening its longest lists and strings."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import orjson

from convalesce_rules.document import markers
from convalesce_rules.document.declarations import collapse
from convalesce_rules.document.expectations import COLUMN_ARGUMENTS, has_raised
from convalesce_rules.document.markers import Json, child, is_declaration, unique
from convalesce_rules.document.validations import note_parameters, parts, validations
from convalesce_rules.errors import CannotFit
from convalesce_rules.redaction.handlers.results import RESULT

Fits = Callable[[Json], bool]
"""Tells whether a document or a chunk is within the size limit."""
ObjectAtPath = tuple[Json, str]
"""An object in the payload, and its path."""

# Names, ids and types are shorter than this, so they are never cut.
_SHORTEST_CUT = 256
_FEWEST_KEYS = 64
_NEVER_CUT = frozenset({"results", "run_results"})
_VERDICT = ("success", "expectation_config", "result", "exception_info")
_NAMING = ("type", "expectation_type", "id", "severity", "kwargs")


def cut(document: Json, fits: Fits) -> None:
    """Shrinks a document in place until it fits, and declares each cut. Raises `CannotFit`."""
    payload, excluded = parts(document)
    if fits(document):
        return
    note_all_parameters(document)
    found = validations(document)
    expectation_results = [
        (expectation_result, f"{validation.path}.results[{validation.first + position}]")
        for validation in found
        for position, expectation_result in enumerate(validation.results)
    ]
    places = [(payload, ""), *((v.body, v.path) for v in found), *expectation_results]
    keys = [validation.key for validation in found]

    # Declarations are what rules add most of, and widening them loses no data.
    if size_of(excluded) * 20 > size_of(payload):
        excluded[:] = collapse(excluded)
        if fits(document):
            return
    for cuts in shrink(places, expectation_results):
        excluded[:] = unique([*filter(is_declaration, excluded), *cuts])
        if len(cuts) > _FEWEST_KEYS:
            excluded[:] = collapse(excluded)
        if fits(document):
            return
    for _ in shrink_declarations(excluded, keys):
        if fits(document):
            return
    raise CannotFit("the result's verdicts and counts alone are over the size limit")


def shrink(
    places: list[ObjectAtPath], expectation_results: list[ObjectAtPath]
) -> Iterator[list[Json]]:
    """Cuts harder at each step, and yields what was cut."""
    sizes = [_own_size(holder) for holder, _ in places]
    limit = max(sizes, default=0)
    while limit > _SHORTEST_CUT:
        limit = max(limit // 2, _SHORTEST_CUT)
        cuts: list[Json] = []
        for (holder, path), size in zip(places, sizes):
            if size > limit:
                _shorten_fields(holder, path, limit, cuts)
        if cuts:
            yield cuts
    stripped = [
        {"path": path, "reason": markers.CUT}
        for expectation_result, path in expectation_results
        if _strip(expectation_result)
    ]
    if stripped:
        yield stripped


def shrink_declarations(excluded: list[Any], keys: list[str]) -> Iterator[None]:
    """Merges declarations further at each step, and yields so that the caller can measure."""
    excluded[:] = collapse(excluded)
    yield
    excluded[:] = collapse(excluded, keys=keys)
    yield
    excluded[:] = unique(
        {"path": "*", "reason": e["reason"] if e["reason"] in markers.REASONS else markers.CUT}
        for e in excluded
    )
    yield


def note_all_parameters(document: Json) -> None:
    """Notes which arguments equal a parameter, while both are still whole and in one document."""
    for validation in validations(document):
        if values := [*validation.parameters.values()]:
            for index, expectation_result in enumerate(validation.results, validation.first):
                filled = validation.filled_from_parameters(index, expectation_result, values)
                note_parameters(document, validation.key, index, filled)


def size_of(value: Any) -> int:
    return len(orjson.dumps(value))


def _own_size(holder: Json) -> int:
    """Measures an object without its validations or expectations, which are cut separately."""
    return sum(
        _own_size(value)
        if name in ("kwargs", "checkpoint_result") and type(value) is dict
        else size_of(value)
        for name, value in holder.items()
        if name not in _NEVER_CUT and name != "validation_result_suite"
    )


def _shorten_fields(holder: Json, path: str, limit: int, cuts: list[Json]) -> None:
    for name, value in holder.items():
        inner = f"{path}.{name}" if path else name
        if inner in ("kwargs", "kwargs.checkpoint_result") and type(value) is dict:
            _shorten_fields(value, inner, limit, cuts)
        elif name not in _NEVER_CUT and inner != "kwargs.validation_result_suite":
            holder[name] = _shortened(value, inner, limit, cuts)


def _shortened(value: Any, path: str, limit: int, cuts: list[Json]) -> Any:
    kind = type(value)
    if kind not in (str, list, dict) or (size := size_of(value)) <= limit:
        return value
    keep = len(value) * limit // size
    if kind is str:
        if len(value) <= _SHORTEST_CUT:
            return value
        cuts.append({"path": path, "reason": markers.CUT})
        return value[: max(keep, _SHORTEST_CUT)]
    if kind is list:
        if len(value) > 1:
            cuts.append({"path": path, "reason": markers.CUT})
        if keep > 1:
            return value[:keep]
        return [_shortened(value[0], f"{path}[0]", limit, cuts)]
    if len(value) > _FEWEST_KEYS:
        cuts.append({"path": path, "reason": markers.CUT})
        names = sorted(value, key=lambda name: name not in RESULT.fields)
        value = {name: value[name] for name in names[: max(keep, _FEWEST_KEYS)]}
    shortened = {name: _shortened(v, f"{path}.{name}", limit, cuts) for name, v in value.items()}
    if path.endswith(".batch_spec") and shortened.get("query") != value.get("query"):
        shortened["query_truncated"] = True
    return shortened


def _strip(expectation_result: Json) -> bool:
    """Keeps only what was checked, the verdict and the numbers. Tells whether anything went."""
    before = size_of(expectation_result)
    config, result = (
        child(expectation_result, "expectation_config"),
        child(expectation_result, "result"),
    )
    _keep(expectation_result, lambda name, _: name in _VERDICT)
    _keep(config, lambda name, _: name in _NAMING)
    _keep(child(config, "kwargs"), lambda name, _: name in COLUMN_ARGUMENTS)
    _keep(result, lambda name, v: name in RESULT.fields and type(v) in (int, float))
    if "exception_info" in expectation_result:
        expectation_result["exception_info"] = {"raised_exception": has_raised(expectation_result)}
    return size_of(expectation_result) < before


def _keep(holder: Json, wanted: Callable[[str, Any], bool]) -> None:
    for name in [name for name, value in holder.items() if not wanted(name, value)]:
        del holder[name]
