"""Forwards every validation that a process runs, by wrapping the GX methods that give results.

A validation inside a checkpoint is set aside until the checkpoint ends. By then our action may have
published it, with the dataset's name. Whatever is left goes then, even if the checkpoint raised.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from importlib import import_module
from typing import Any, Callable, NamedTuple, Optional

from convalesce_autoforward import pass_on_to_children
from convalesce_emit_gx.gx.documents import (
    Document,
    Naming,
    checkpoint_document,
    forwarded_document,
    validation_document,
)
from convalesce_emit_gx.gx.forwarding import publish, published
from convalesce_emit_gx.gx.loading import gx_version, when_gx_is_imported
from convalesce_emit_gx.host import connect_now
from convalesce_rules import note_unknown_dataset_name

Method = Callable[..., Any]
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


class Finished(NamedTuple):
    """A validation that has run inside a checkpoint, and waits for the checkpoint to end."""

    result: Any
    # The validator, batch or definition that gave the result.
    source: Any
    build_document: Callable[[], Document]


_UNNAMED = Naming()
_switching_on = threading.Lock()
_set_aside: ContextVar[Optional[list[Finished]]] = ContextVar("set_aside", default=None)


def autoforward() -> None:
    """Publishes the result of each validation that this process runs from now on, once.

    So do the processes that it starts. It can be called any number of times, before or after GX
    is imported, and never raises.
    """
    pass_on_to_children()
    with _switching_on:
        was_on, published.remembering = published.remembering, True
    if not was_on:
        when_gx_is_imported(_wrap_methods)


def wrappers() -> dict[str, Method]:
    """Gives the wrapper for each of the loaded GX's methods, by `module:Class.method`."""
    return {**_BOTH, **(_0X if gx_version().startswith("0.") else _1X)}


def _wrap_methods() -> None:
    for place, wrapper in wrappers().items():
        module, _, qualified = place.partition(":")
        class_name, name = qualified.split(".")
        owner = getattr(import_module(f"great_expectations.{module}"), class_name)
        method = vars(owner)[name]
        if isinstance(method, classmethod):
            setattr(owner, name, classmethod(_wrapped(method.__func__, wrapper)))
        else:
            setattr(owner, name, _wrapped(method, wrapper))


def _wrapped(method: Method, wrapper: Method) -> Method:
    """Gives a plain function under the method's own name, so it pickles and copies as before."""

    @wraps(method)
    def call(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        return wrapper(partial(method, instance), instance, args, kwargs)

    return call


def _validator(run: Method, validator: Any, args: Arguments, kwargs: Keywords) -> Any:
    return _validate(run, args, kwargs, validator, lambda: None)


def _dataset(run: Method, _: Any, args: Arguments, kwargs: Keywords) -> Any:
    return _validate(run, args, kwargs, None, lambda: None)


def _definition(run: Method, definition: Any, args: Arguments, kwargs: Keywords) -> Any:
    return _validate(run, args, kwargs, definition, lambda: definition.suite.expectations)


def _batch(run: Method, batch: Any, args: Arguments, kwargs: Keywords) -> Any:
    expect = args[0] if args else kwargs.get("expect")
    return _validate(run, args, kwargs, batch, lambda: getattr(expect, "expectations", [expect]))


def _validate(
    run: Method, args: Arguments, kwargs: Keywords, source: Any, expectations: Callable[[], Any]
) -> Any:
    """Runs a validation, and forwards its result now, or later if a checkpoint is running."""
    waiting = _set_aside.get()
    if waiting is None:
        connect_now()
    result = run(*args, **kwargs)

    def build() -> Document:
        return forwarded_document(result, source, _UNNAMED, expectations())

    if waiting is None:
        _forward(result, build)
    else:
        waiting.append(Finished(result, source, build))
    return result


def _checkpoint(run: Method, _: Any, args: Arguments, kwargs: Keywords) -> Any:
    with _forwarding_at_the_end():
        result = run(*args, **kwargs)
        _forward(result, lambda: checkpoint_document(result, None, _UNNAMED))
        return result


def _operator(run: Method, _: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Wraps the part of a 0.x checkpoint that runs a validation and its actions, on one thread."""
    with _forwarding_at_the_end() as finished:
        outcome = run(*args, **kwargs)
        for result, validator, _ in finished:
            for identifier, each in outcome.run_results.items():
                if each["validation_result"] is result:
                    _forward_as_the_action_would(identifier, each, validator, kwargs)
        return outcome


def _forward_as_the_action_would(
    identifier: Any, run: Any, validator: Any, given: Keywords
) -> None:
    arguments = {
        "validation_result_suite": run["validation_result"],
        "validation_result_suite_identifier": identifier,
        "expectation_suite_identifier": getattr(identifier, "expectation_suite_identifier", None),
        "checkpoint_identifier": given.get("checkpoint_identifier"),
        "payload": run["actions_results"],
    }
    _forward(run["validation_result"], lambda: validation_document(arguments, validator, _UNNAMED))


def _inner(run: Method, _: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Wraps a method in which GX validates for its own purposes. Nothing is forwarded."""
    with _setting_aside([]):
        return run(*args, **kwargs)


@contextmanager
def _setting_aside(finished: list[Finished]) -> Iterator[None]:
    token = _set_aside.set(finished)
    try:
        yield
    finally:
        _set_aside.reset(token)


@contextmanager
def _forwarding_at_the_end() -> Iterator[list[Finished]]:
    connect_now()
    finished: list[Finished] = []
    try:
        with _setting_aside(finished):
            yield finished
    finally:
        for result, _, build in finished:
            _forward(result, build)


def _forward(result: Any, build: Callable[[], Document]) -> None:
    def build_unnamed() -> Document:
        # The caller may be about to forward it under a name that a policy's rule covers.
        document = build()
        note_unknown_dataset_name(document)
        return document

    if published.outcome(result) is None:
        publish(result, _UNNAMED, build_unnamed)


_BOTH = {
    "validator.validator:Validator.validate": _validator,
    "validator.validator:Validator.discard_failing_expectations": _inner,
}
_1X = {
    "checkpoint.checkpoint:Checkpoint.run": _checkpoint,
    "core.validation_definition:ValidationDefinition.run": _definition,
    "datasource.fluent.interfaces:Batch.validate": _batch,
}
_0X = {
    "validation_operators.validation_operators:ActionListValidationOperator.run": _operator,
    "data_asset.data_asset:DataAsset.validate": _dataset,
    "data_asset.data_asset:DataAsset.discard_failing_expectations": _inner,
    "profile.base:DatasetProfiler.profile": _inner,
}
