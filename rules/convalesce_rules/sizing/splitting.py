"""Turns a result that is too large for one event into chunks that each stand alone."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from convalesce_rules.document.declarations import collapse
from convalesce_rules.document.markers import Json, child, is_declaration, unique
from convalesce_rules.document.origins import identity_of
from convalesce_rules.document.validations import Validation, dataset_name, parts, validations
from convalesce_rules.errors import CannotFit
from convalesce_rules.sizing.cutting import (
    Fits,
    note_all_parameters,
    shrink,
    shrink_declarations,
    size_of,
)

_MANY_CUTS = 64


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
    note_all_parameters(document)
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
        waiting = deque([_Piece(size_of(self._chunk([_Piece(0)])))])
        waiting += (_Piece(size_of(v.body), v) for v in self._validations)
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
        head = _Piece(size_of({**validation.body, "results": []}), validation, head=True)
        return [head, *(_Piece(size_of(e), validation, position=i) for i, e in enumerate(results))]

    def _cut(self, piece: _Piece) -> None:
        document, validation = self._document, piece.validation
        excluded = document["excluded"]
        expectation_results = []
        if validation is None:
            if self._lighten_envelope(piece):
                return
            places = [(document["payload"], "")]
        elif piece.position is None:
            places = [(validation.body, validation.path)]
        else:
            expectation_result = validation.body["results"][piece.position]
            path = f"{validation.path}.results[{validation.first + piece.position}]"
            places = expectation_results = (
                [(expectation_result, path)] if type(expectation_result) is dict else []
            )
        self.changed = True
        declared: list[Json] = []
        for cuts in shrink(places, expectation_results):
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
        if size_of(excluded) * 20 > piece.size:
            steps = shrink_declarations(excluded, [v.key for v in self._validations])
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
        return {
            "payload": payload,
            "excluded": excluded,
            "context": contexts,
            "chunk": shared,
        }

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
    """Gives a chunk what the host noted about the expectations that it holds."""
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
