"""One validation: its batch, its parameters and its expectations."""

from __future__ import annotations

from . import catalogue
from .batches import Batch, batch_spec, mask_spec
from .document import Validation
from .expectations import mask_expectations, withhold_expectations, withhold_parameters
from .scope import Scope

_PARAMETERS = ("suite_parameters", "evaluation_parameters")
_DEFINITION = "active_batch_definition"
# 0.x repeats here the part of the batch spec that the request supplied.
_PASSTHROUGH = "batch_spec_passthrough"


def mask_suite(scope: Scope, validation: Validation) -> None:
    suite = validation.body
    scope.screen(suite, catalogue.SUITE_RESULT, "")
    for name in _PARAMETERS:
        if suite.get(name):
            scope.scan(suite, name, "")
    if type(results := suite.get("results")) is list:
        mask_expectations(scope, validation, results)
    _mask_meta(scope, validation)


def withhold_suite(scope: Scope, validation: Validation, batch: Batch) -> None:
    suite = validation.body
    scope.screen(suite, catalogue.SUITE_RESULT, "")
    if type(results := suite.get("results")) is list:
        withhold_expectations(scope, validation, results, batch)
    for name in _PARAMETERS:
        withhold_parameters(scope, suite, name, "")
    scope.screen_child(suite, "statistics", catalogue.STATISTICS, "")
    if type(meta := suite.get("meta")) is dict:
        batch.withhold_partition_values(meta)
        scope.screen_child(meta, "run_id", catalogue.RUN_ID, "meta.")
        scope.screen_child(meta, "batch_markers", catalogue.BATCH_MARKERS, "meta.")
    _mask_meta(scope, validation)


def _mask_meta(scope: Scope, validation: Validation) -> None:
    meta = scope.screen_child(validation.body, "meta", catalogue.SUITE_META, "")
    if type(meta.get("batch_spec")) is dict:
        batch_spec(scope, meta)
    definition = scope.screen_child(meta, _DEFINITION, catalogue.BATCH_DEFINITION, "meta.")
    if type(definition.get(_PASSTHROUGH)) is dict and not scope.strictest:
        mask_spec(scope, definition, _PASSTHROUGH, f"meta.{_DEFINITION}.")
    if definition.get("batch_identifiers"):
        scope.scan(definition, "batch_identifiers", f"meta.{_DEFINITION}.")
    if meta.get("batch_parameters"):
        scope.scan(meta, "batch_parameters", "meta.")
