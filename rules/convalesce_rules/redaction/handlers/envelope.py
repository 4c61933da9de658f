"""Handles what surrounds the validations: identifiers, the checkpoint, datasources, settings."""

from __future__ import annotations

from convalesce_rules.document import markers
from convalesce_rules.document.expectations import PROFILER_META
from convalesce_rules.document.markers import Json, is_marker
from convalesce_rules.redaction.handlers import batches, exceptions, outcomes, results, trees
from convalesce_rules.redaction.handlers.arguments import RESULT_FORMAT
from convalesce_rules.redaction.handlers.layouts import (
    ANY,
    FLAG,
    LIST,
    OBJECT,
    TEXT,
    Layout,
    elsewhere,
    generated,
    handled,
    nested,
    scalars,
)
from convalesce_rules.redaction.handlers.validations import (
    EXPECTATION_CONFIG,
    EXPECTATION_RESULT,
    SUITE_RESULT,
)
from convalesce_rules.redaction.scope import PublicKey, Scope


def public_key(scope: Scope, key: str) -> PublicKey:
    """Gives a result's key as it may cross. GX builds it from names and the batch's id."""
    public = scope.batch.public_key(key) if scope.batch else key
    if public == key and key not in scope.suspects:
        return PublicKey(key, ())
    masked, reasons = scope.scan(public, is_name=True)
    return PublicKey(masked, reasons if public == key else [markers.PARTITION, *reasons])


def _datasources(scope: Scope, payload: Json, name: str, where: str) -> None:
    records, where = payload[name], f"{where}{name}."
    scope.mask_keys(records, where)
    for key, record in records.items():
        if type(record) is dict:
            DATASOURCE.walk(scope, record, f"{where}{key}.")
        elif not is_marker(records):
            trees.configuration(scope, records, key, where)


def _definitions(scope: Scope, config: Json, name: str, where: str) -> None:
    if not all(type(definition) is dict for definition in config[name]):
        trees.configuration(scope, config, name, where)
        return
    for index, definition in enumerate(config[name]):
        VALIDATION_DEFINITION.walk(scope, definition, f"{where}{name}[{index}].")


def _run_results(scope: Scope, checkpoint: Json, name: str, where: str) -> None:
    """Handles the items of `run_results` that are no validations. The others are already done."""
    for key, suite in (items := checkpoint[name]).items():
        if type(suite) is not dict and not is_marker(items):
            trees.configuration(scope, items, key, f"{where}{name}.")


def _result_id(scope: Scope, kwargs: Json, name: str, where: str) -> None:
    """Handles the identifier that GX 0.x gives beside its one result, as an object or as text."""
    identifier = kwargs[name]
    if type(identifier) is dict:
        IDENTIFIER.walk(scope, identifier, f"{where}{name}.")
        return
    kwargs[name], reasons = public_key(scope, identifier)
    scope.declare(where + name, *reasons)


def _result_urls(scope: Scope, payload: Json, name: str, where: str) -> None:
    urls, where = payload[name], f"{where}{name}."
    if is_marker(urls):
        return
    payload[name] = renamed = {}
    for key, url in urls.items():
        public, reasons = scope.keys.get(key) or public_key(scope, key)
        renamed[public] = url
        scope.declare(where + public, *reasons)
        if type(url) in TEXT:
            trees.names(scope, renamed, public, where)
        else:
            trees.unclassified(scope, renamed, public, where)


def _settings(scope: Scope, payload: Json, name: str, where: str) -> None:
    scope.setup.settings().apply(payload, scope.declare)
    for item in payload[name].get("items", ()) if name in payload and scope.suspects else ():
        for part in ("name", "value"):
            if part in item and item[part] in scope.suspects:
                item[part], reasons = scope.scan(item[part], is_name=part == "name")
                scope.declare(f"{where}{name}.environment.{item['name']}", *reasons)


_SUITE_IDENTIFIER = {
    **scalars(TEXT, "expectation_suite_name name resource_name"),
    **generated("resource_type id cloud_id"),
}
IDENTIFIER = Layout(
    _SUITE_IDENTIFIER,
    scalars(TEXT, "configuration_key"),
    handled(TEXT, "batch_identifier", batches.batch_id),
    nested(OBJECT | TEXT, "run_id", batches.RUN_ID),
    nested(OBJECT | TEXT, "expectation_suite_identifier", Layout(_SUITE_IDENTIFIER)),
)
VALIDATION_DEFINITION = Layout(scalars(TEXT, "name"), generated("id"), other=trees.configuration)
CHECKPOINT_CONFIG = Layout(
    scalars(TEXT, "name"),
    generated("id"),
    handled(LIST, "actions", trees.actions),
    handled(LIST, "validation_definitions", _definitions),
    nested(OBJECT | TEXT, "result_format", RESULT_FORMAT),
    other=trees.configuration,
)
CHECKPOINT_RESULT = Layout(
    scalars(FLAG, "success"),
    nested(OBJECT | TEXT, "run_id", batches.RUN_ID),
    handled(OBJECT, "run_results", _run_results),
    nested(OBJECT, "checkpoint_config", CHECKPOINT_CONFIG),
    other=trees.configuration,
)
KWARGS = Layout(
    nested(OBJECT, "checkpoint_result", CHECKPOINT_RESULT),
    elsewhere(OBJECT, "validation_result_suite"),
    handled(OBJECT | TEXT, "validation_result_suite_identifier", _result_id),
    nested(OBJECT | TEXT, "expectation_suite_identifier checkpoint_identifier", IDENTIFIER),
    handled(ANY, "action_context payload", outcomes.outcomes),
    other=trees.configuration,
)
DATASOURCE = Layout(scalars(TEXT, "type database schema"), other=trees.configuration)
PAYLOAD = Layout(
    generated("execution_engine_class dialect_name"),
    scalars(TEXT, "database platform platform_instance dataset_name"),
    handled(ANY, "args", trees.configuration),
    nested(OBJECT, "kwargs", KWARGS),
    handled(OBJECT, "datasources", _datasources),
    handled(OBJECT, "result_urls", _result_urls),
    handled(ANY, "settings", _settings),
    other=trees.configuration,
)

_EVERY_LAYOUT = (
    *(PAYLOAD, DATASOURCE, VALIDATION_DEFINITION, SUITE_RESULT, EXPECTATION_RESULT),
    *(exceptions.EXCEPTION, results.DISTRIBUTION, results.QUANTILES, results.ROW_COUNTS),
    *(results.MISMATCHED_SET, results.MISMATCHED_POSITION, results.RESULT, EXPECTATION_CONFIG),
)
# Every field's name, for telling GX's own fields from data in a declared path.
FIELD_NAMES = frozenset().union(
    *(layout.field_names() for layout in _EVERY_LAYOUT),
    PROFILER_META,
    ("*", "environment", "data", "sql", "params", "filters", "substituted_parameters"),
)
