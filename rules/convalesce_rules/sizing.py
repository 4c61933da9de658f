"""Makes a document fit a size limit.

`split` turns it into chunks that each stand alone. `cut` shortens its longest lists and strings,
and `split` does the same to a part that is too large even alone.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import orjson

from convalesce_rules.document import markers
from convalesce_rules.document.declarations import collapse
from convalesce_rules.document.expectations import COLUMN_ARGUMENTS, has_raised
from convalesce_rules.document.markers import Json, child, is_declaration, unique
from convalesce_rules.document.origins import identity_of
from convalesce_rules.document.validations import (
    Validation,
    dataset_name,
    note_parameters,
    parts,
    validations,
)
from convalesce_rules.errors import CannotFit
from convalesce_rules.redaction.handlers.results import RESULT

Fits = Callable[[Json], bool]
"""Tells whether a document or a chunk is within the size limit."""
ObjectAtPath = tuple[Json, str]
"""An object in the payload, and its path."""

# Names, ids and types are shorter than this, so they are never cut.
_SHORTEST_CUT = 256
_FEWEST_KEYS = 64
_MANY_CUTS = 64
_NEVER_CUT = frozenset({"results", "run_results"})
_VERDICT = ("success", "expectation_config", "result", "exception_info")
_NAMING = ("type", "expectation_type", "id", "severity", "kwargs")


def cut(document: Json, fits: Fits) -> None:
    """Shrinks a document in place until it fits, and declares each cut. Raises `CannotFit`."""
    payload, excluded = parts(document)
    if fits(document):
        return
    _note_all_parameters(document)
    found = validations(document)
    results = [
        (result, f"{validation.path}.results[{index}]")
        for validation in found
        for index, result in enumerate(validation.results, validation.first)
    ]
    places = [(payload, ""), *((v.body, v.path) for v in found), *results]
    keys = [validation.key for validation in found]

    # Declarations are what rules add most of, and widening them loses no data.
    if _size_of(excluded) * 20 > _size_of(payload):
        excluded[:] = collapse(excluded)
        if fits(document):
            return
    for cuts in _shrink(places, results):
        excluded[:] = unique([*filter(is_declaration, excluded), *cuts])
        if len(cuts) > _MANY_CUTS:
            excluded[:] = collapse(excluded)
        if fits(document):
            return
    for _ in _shrink_declarations(excluded, keys):
        if fits(document):
            return
    raise CannotFit("the result's verdicts and counts alone are over the size limit")


class _Piece(NamedTuple):
    """The envelope (no validation), a whole validation, its head, or one of its expectations."""

    size: int
    validation: Validation | None = None
    head: bool = False
    position: int | None = None


def split(document: Json, fits: Fits) -> list[Json]:
    """Gives chunks whose payloads merge, in order, into the document's.

    What does not fit even alone is cut in the document itself, and declared.
    """
    parts(document)
    if fits(document):
        return [document]
    _note_all_parameters(document)
    while True:
        splitter = _Splitter(document, fits)
        chunks = splitter.chunks()
        if not splitter.changed:
            return chunks
        # The first chunk must declare the cuts, and they may have made splitting needless.
        if fits(document):
            return [document]


class _Splitter:
    """Packs a document's envelope, validations and expectations into chunks that fit."""

    def __init__(self, document: Json, fits: Fits) -> None:
        self._document = document
        self._fits = fits
        self._validations = validations(document)
        self._shared: Json = {"salt": os.urandom(16).hex()}
        if (name := dataset_name(document)) != "":
            self._shared["dataset_name"] = name or False
        self._names_all = True
        self.changed = False

    def chunks(self) -> list[Json]:
        """Packs pieces greedily. To save time, it tries runs of about the size that last fitted."""
        waiting = deque([_Piece(_size_of(self._chunk([_Piece(0)])))])
        waiting += (_Piece(_size_of(v.body), v) for v in self._validations)
        budget = sum(piece.size for piece in waiting) * 0.6
        chunks: list[Json] = []
        last: list[_Piece] = []
        while waiting:
            run = [waiting.popleft()]
            size = run[0].size
            while waiting and size + waiting[0].size <= budget:
                size += waiting[0].size
                run.append(waiting.popleft())
            if self._fits(chunk := self._chunk(run)):
                chunks.append(chunk)
                last = run
                budget = max(budget, size * 1.15)
            elif len(run) > 1:
                waiting.extendleft(reversed(run))
                budget = size * 0.6
            elif smaller := self._opened(run[0]):
                # The previous chunk had no room for all of it, but may have for a part.
                waiting.extendleft(reversed(last + smaller))
                if last:
                    chunks.pop()
                last = []
            else:
                self._cut(run[0])
                chunks.append(self._chunk(run))
                last = []
        return chunks

    def _opened(self, piece: _Piece) -> list[_Piece]:
        """Splits a whole validation into its head and its expectations. Others give nothing."""
        validation = piece.validation
        if validation is None or piece.head or piece.position is not None:
            return []
        results = validation.body.get("results")
        if type(results) is not list or not results:
            return []
        head = _Piece(_size_of({**validation.body, "results": []}), validation, head=True)
        return [head, *(_Piece(_size_of(e), validation, position=i) for i, e in enumerate(results))]

    def _cut(self, piece: _Piece) -> None:
        document, validation = self._document, piece.validation
        excluded = document["excluded"]
        results = []
        if validation is None:
            if self._lighten_envelope(piece):
                return
            places = [(document["payload"], "")]
        elif piece.position is None:
            places = [(validation.body, validation.path)]
        else:
            result = validation.body["results"][piece.position]
            path = f"{validation.path}.results[{validation.first + piece.position}]"
            places = results = [(result, path)] if type(result) is dict else []
        self.changed = True
        declared: list[Json] = []
        for cuts in _shrink(places, results):
            declared = unique(declared + cuts)
            if self._fits(self._chunk([piece])):
                declared = collapse(declared) if len(declared) > _MANY_CUTS else declared
                excluded += (each for each in declared if each not in excluded[-_MANY_CUTS:])
                return
        raise CannotFit("one expectation's verdict and counts alone are over the size limit")

    def _lighten_envelope(self, piece: _Piece) -> bool:
        """Tries to make the envelope fit by merging declarations, before any payload is cut."""
        excluded = self._document["excluded"]
        excluded[:] = unique(filter(is_declaration, excluded))
        steps: Iterable[None] = [None]
        if _size_of(excluded) * 20 > piece.size:
            steps = _shrink_declarations(excluded, [v.key for v in self._validations])
        for _ in steps:
            for self._names_all in (True, False):
                if self._fits(self._chunk([piece])):
                    return True
        return False

    def _chunk(self, run: list[_Piece]) -> Json:
        payload: Json = {}
        excluded: list[Any] = []
        contexts: Json = {}
        bodies: dict[Validation, Json] = {}
        shared = {**self._shared}
        for _, validation, head, index in run:
            if validation is None:
                payload, excluded = self._envelope(), [*self._document["excluded"]]
                if self._names_all:
                    contexts = {v.key: {"suite": _identity(v)} for v in self._validations}
                else:
                    shared["unlisted"] = True
                continue
            if validation not in bodies:
                if index is not None:
                    bodies[validation] = {"results": []}
                    contexts[validation.key] = {
                        "suite": _identity(validation),
                        "first": validation.first + index,
                    }
                else:
                    bodies[validation] = {**validation.body, **({"results": []} if head else {})}
                    contexts[validation.key] = {}
            if index is not None:
                bodies[validation]["results"].append(validation.body["results"][index])

        for validation, body in bodies.items():
            _place(payload, validation, body)
            _copy_notes(validation, body, contexts[validation.key])
        return {"payload": payload, "excluded": excluded, "context": contexts, "chunk": shared}

    def _envelope(self) -> Json:
        payload = {**self._document["payload"]}
        if not self._validations:
            return payload
        kwargs = payload["kwargs"] = {**payload["kwargs"]}
        if self._validations[-1].lone:
            del kwargs["validation_result_suite"]
        if not self._validations[0].lone:
            checkpoint = kwargs["checkpoint_result"] = {**kwargs["checkpoint_result"]}
            results = checkpoint["run_results"].items()
            checkpoint["run_results"] = {k: v for k, v in results if type(v) is not dict}
        return payload


def _identity(validation: Validation) -> Any:
    """Copies a validation's identity, so that applying rules to one chunk never changes another."""
    return orjson.loads(orjson.dumps(identity_of(validation)))


def _copy_notes(validation: Validation, body: Json, context: Json) -> None:
    """Gives a chunk what the host noted about the expectations that it contains."""
    for name in filter(validation.context.get, ("parameters_unknown", "pivoted")):
        context[name] = validation.context[name]
    first = context.get("first", 0)
    for name in ("parameter_arguments", "expectations"):
        if noted := child(validation.context, name):
            indices = map(str, range(first, first + len(body.get("results") or ())))
            context[name] = {index: noted[index] for index in indices if index in noted}


def _place(payload: Json, validation: Validation, body: Json) -> None:
    kwargs = payload.setdefault("kwargs", {})
    if validation.lone:
        kwargs["validation_result_suite"] = body
    else:
        checkpoint = kwargs.setdefault("checkpoint_result", {})
        checkpoint.setdefault("run_results", {})[validation.key] = body


def _shrink(places: list[ObjectAtPath], results: list[ObjectAtPath]) -> Iterator[list[Json]]:
    """Cuts harder at each step, and yields what was cut. Expectations' `results` go last."""
    sizes = [_own_size(container) for container, _ in places]
    limit = max(sizes, default=0)
    while limit > _SHORTEST_CUT:
        limit = max(limit // 2, _SHORTEST_CUT)
        cuts: list[Json] = []
        for (container, path), size in zip(places, sizes):
            if size > limit:
                _shorten_fields(container, path, limit, cuts)
        if cuts:
            yield cuts
    stripped = [{"path": path, "reason": markers.CUT} for result, path in results if _strip(result)]
    if stripped:
        yield stripped


def _shrink_declarations(excluded: list[Any], keys: list[str]) -> Iterator[None]:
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


def _note_all_parameters(document: Json) -> None:
    """Notes which arguments equal a parameter, while both are still whole and in one document."""
    for validation in validations(document):
        if values := [*validation.parameters.values()]:
            for index, expectation_result in enumerate(validation.results, validation.first):
                filled = validation.filled_from_parameters(index, expectation_result, values)
                note_parameters(document, validation.key, index, filled)


def _size_of(value: Any) -> int:
    return len(orjson.dumps(value))


def _own_size(container: Json) -> int:
    """Measures an object without its validations or expectations, which are cut separately."""
    return sum(
        _own_size(value)
        if name in ("kwargs", "checkpoint_result") and type(value) is dict
        else _size_of(value)
        for name, value in container.items()
        if name not in _NEVER_CUT and name != "validation_result_suite"
    )


def _shorten_fields(container: Json, path: str, limit: int, cuts: list[Json]) -> None:
    for name, value in container.items():
        inner = f"{path}.{name}" if path else name
        if inner in ("kwargs", "kwargs.checkpoint_result") and type(value) is dict:
            _shorten_fields(value, inner, limit, cuts)
        elif name not in _NEVER_CUT and inner != "kwargs.validation_result_suite":
            container[name] = _shortened(value, inner, limit, cuts)


def _shortened(value: Any, path: str, limit: int, cuts: list[Json]) -> Any:
    kind = type(value)
    if kind not in (str, list, dict) or (size := _size_of(value)) <= limit:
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
    before = _size_of(expectation_result)
    config = child(expectation_result, "expectation_config")
    result = child(expectation_result, "result")
    _keep(expectation_result, lambda name, _: name in _VERDICT)
    _keep(config, lambda name, _: name in _NAMING)
    _keep(child(config, "kwargs"), lambda name, _: name in COLUMN_ARGUMENTS)
    _keep(result, lambda name, v: name in RESULT.fields and type(v) in (int, float))
    if "exception_info" in expectation_result:
        expectation_result["exception_info"] = {"raised_exception": has_raised(expectation_result)}
    return _size_of(expectation_result) < before


def _keep(container: Json, wanted: Callable[[str, Any], bool]) -> None:
    for name in [name for name, value in container.items() if not wanted(name, value)]:
        del container[name]
