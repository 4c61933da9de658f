"""What surrounds the validations: the checkpoint, its actions, identifiers and datasources."""

from __future__ import annotations

from collections.abc import Mapping

from . import catalogue, markers
from .arguments import result_format
from .batches import Batch
from .document import RUN_RESULTS, child
from .markers import Json, is_marker
from .scope import Scope

_CHECKPOINT = "kwargs.checkpoint_result."
_CONFIG = f"{_CHECKPOINT}checkpoint_config."
_RESULT_IDENTIFIER = "validation_result_suite_identifier"
_IDENTIFIERS = (_RESULT_IDENTIFIER, "expectation_suite_identifier", "checkpoint_identifier")
_NO_ACTION_RAN: Json = {"data": []}


def mask_envelope(scope: Scope, payload: Json) -> None:
    scope.screen(payload, catalogue.PAYLOAD, "")
    if payload.get("args"):
        scope.unclassified(payload, "args", "")
    _records(scope, child(payload, "datasources"), catalogue.DATASOURCE, "datasources.")
    if "result_urls" in payload:
        scope.scan(payload, "result_urls", "")

    kwargs = scope.screen_child(payload, "kwargs", catalogue.KWARGS, "")
    for name in ("action_context", "payload"):
        if kwargs.get(name) and kwargs[name] != _NO_ACTION_RAN:
            path = f"kwargs.{name}"
            kwargs[name] = scope.masker.action_results(kwargs[name], path, scope.declare)
            if not scope.source:
                scope.scan(kwargs, name, "kwargs.")
    checkpoint = scope.screen_child(
        kwargs, "checkpoint_result", catalogue.CHECKPOINT_RESULT, "kwargs."
    )
    if checkpoint:
        _mask_checkpoint(scope, checkpoint)


def _mask_checkpoint(scope: Scope, checkpoint: Json) -> None:
    for key, suite in (results := child(checkpoint, "run_results")).items():
        if type(suite) is not dict and not is_marker(results):
            scope.unclassified(results, key, f"{RUN_RESULTS}.")
    config = scope.screen_child(
        checkpoint, "checkpoint_config", catalogue.CHECKPOINT_CONFIG, _CHECKPOINT
    )
    if config.get("actions"):
        scope.masker.actions(config["actions"], f"{_CONFIG}actions", scope.declare)
    definitions = config.get("validation_definitions")
    if type(definitions) is list:
        for index, definition in enumerate(definitions):
            if type(definition) is not dict:
                scope.unclassified(config, "validation_definitions", _CONFIG)
                break
            where = f"{_CONFIG}validation_definitions[{index}]."
            scope.screen(definition, catalogue.VALIDATION_DEFINITION, where)


def withhold_envelope(scope: Scope, payload: Json, keys: Mapping[str, str], batch: Batch) -> None:
    """`keys` gives each known result identifier the form in which it may cross.

    `batch` is the lone validation's, or else one of which nothing is known.
    """
    kwargs = child(payload, "kwargs")
    checkpoint = child(kwargs, "checkpoint_result")
    scope.screen_child(checkpoint, "run_id", catalogue.RUN_ID, _CHECKPOINT)
    result_format(scope, child(checkpoint, "checkpoint_config"), _CONFIG)
    _batch_identifier(scope, kwargs, batch)
    for name in _IDENTIFIERS:
        if identifier := scope.screen_child(kwargs, name, catalogue.IDENTIFIER, "kwargs."):
            where = f"kwargs.{name}."
            scope.screen_child(identifier, "run_id", catalogue.RUN_ID, where)
            suite = "expectation_suite_identifier"
            scope.screen_child(identifier, suite, catalogue.SUITE_IDENTIFIER, where)

    urls = child(payload, "result_urls")
    if urls and not is_marker(urls):
        public = {
            keys[key] if key in keys else batch.public_key(key): url for key, url in urls.items()
        }
        for key in public.keys() - urls.keys():
            scope.declare(f"result_urls.{key}", markers.PARTITION)
        payload["result_urls"] = public
        scope.screen(public, dict.fromkeys(public, catalogue.TEXT), "result_urls.")


def _batch_identifier(scope: Scope, kwargs: Json, batch: Batch) -> None:
    """0.x names its one result beside it, as an object or as text."""
    identifier = kwargs.get(_RESULT_IDENTIFIER)
    if type(identifier) is str:
        holder, name, where = kwargs, _RESULT_IDENTIFIER, "kwargs."
        public = batch.public_key(identifier)
    elif type(identifier) is dict and type(identifier.get("batch_identifier")) is str:
        holder, name, where = identifier, "batch_identifier", f"kwargs.{_RESULT_IDENTIFIER}."
        public = batch.public_id(identifier[name])
    else:
        return
    if public != holder[name]:
        holder[name] = public
        scope.declare(where + name, markers.PARTITION)


def _records(scope: Scope, records: Json, shape: catalogue.Shape, where: str) -> None:
    for name, record in records.items():
        if type(record) is dict:
            scope.screen(record, shape, f"{where}{name}.")
        elif not is_marker(records):
            scope.unclassified(records, name, where)
