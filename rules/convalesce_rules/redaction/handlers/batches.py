"""Handles a validation's `meta`: its batch's origin and partition values, and the run's ids."""

from __future__ import annotations

import re

from convalesce_rules.document import markers
from convalesce_rules.document.markers import Json, is_marker
from convalesce_rules.redaction.batch import A_FRAME
from convalesce_rules.redaction.handlers import queries, trees
from convalesce_rules.redaction.handlers.cells import hide
from convalesce_rules.redaction.handlers.layouts import (
    FLAG,
    NUMBER,
    OBJECT,
    TEXT,
    Layout,
    generated,
    handled,
    lists,
    nested,
    scalars,
)
from convalesce_rules.redaction.options import ValueKind
from convalesce_rules.redaction.scope import Scope

_FRAME_NAMES = re.compile(r"\w*DataFrame|SQLQuery|<DATAFRAME>")


def batch_id(scope: Scope, container: Json, name: str, where: str) -> None:
    if scope.batch and (public := scope.batch.public_id(container[name])) != container[name]:
        container[name] = scope.scan(public, is_name=True)[0]
        scope.declare(where + name, markers.PARTITION)
    elif scope.suspects:
        scope.mask_name(container, name, where + name)


def _partition_values(scope: Scope, container: Json, name: str, where: str) -> None:
    values, where = container[name], f"{where}{name}."
    if scope.batch is None or values == A_FRAME or is_marker(values):
        return
    columns = [scope.batch.column(key, value) for key, value in values.items()]
    keys = [scope.decision.column(key) for key in values]
    scope.mask_keys(values, where)
    for key, column, named in zip(values, columns, keys):
        if column.level:
            hide(scope, values, key, where, column, markers.PARTITION)
        elif type(values[key]) in (dict, list) or values[key] is None:
            scope.record(column, column.level, values[key])
            trees.field(scope, values, key, where, ValueKind.WRITTEN)
        else:
            column = named.at(column.level)._replace(name=column.name or named.name)
            hide(scope, values, key, where, column, markers.PARTITION)
            trees.without_queries(scope, values, key, where)


def _frame(scope: Scope, spec: Json, name: str, where: str) -> None:
    """Handles `batch_data`, in which GX should leave only the name of the frame's type."""
    if _FRAME_NAMES.fullmatch(spec[name]):
        scope.mask_name(spec, name, where + name)
    else:
        trees.unclassified(scope, spec, name, where)


def _passthrough(scope: Scope, definition: Json, name: str, where: str) -> None:
    """Handles the copy that GX 0.x keeps of the request's part of the batch spec."""
    if scope.hides_unknown:
        trees.unclassified(scope, definition, name, where)
    else:
        BATCH_SPEC.walk(scope, definition[name], f"{where}{name}.")


_IDENTIFIERS = handled(OBJECT, "batch_identifiers", _partition_values)

RUN_ID = Layout(scalars(TEXT, "run_name"), generated("run_time"))
SPLITTER = Layout(
    scalars(TEXT, "column_name date_format_string hash_function_name"),
    lists(TEXT, "column_names date_parts"),
    scalars(NUMBER, "divisor mod hash_digits"),
    _IDENTIFIERS,
)
BATCH_SPEC = Layout(
    scalars(TEXT, "schema_name temp_table_schema_name"),
    scalars(TEXT, "data_asset_name_prefix data_asset_name_suffix"),
    generated("type reader_method class_name module_name"),
    generated("splitter_method partitioner_method sampling_method"),
    scalars(FLAG, "query_truncated create_temp_table include_schema_name"),
    handled(TEXT, "data_asset_name table_name", trees.names),
    handled(TEXT, "query", queries.asset_query),
    handled(TEXT, "path", trees.location),
    handled(TEXT, "batch_data", _frame),
    handled(OBJECT, "reader_options", queries.reader_options),
    nested(OBJECT, "splitter_kwargs partitioner_kwargs", SPLITTER),
    handled(OBJECT, "sampling_kwargs", queries.row_filter),
    _IDENTIFIERS,
    other=trees.configuration,
)
BATCH_DEFINITION = Layout(
    scalars(TEXT, "datasource_name data_connector_name data_asset_name batching_regex"),
    handled(OBJECT, "batch_spec_passthrough", _passthrough),
    _IDENTIFIERS,
)
META = Layout(
    scalars(TEXT, "expectation_suite_name checkpoint_name"),
    generated("great_expectations_version validation_time checkpoint_id validation_id"),
    nested(OBJECT, "batch_spec", BATCH_SPEC),
    handled(OBJECT, "batch_kwargs", trees.configuration),
    nested(OBJECT, "batch_markers", Layout(generated("ge_load_time pandas_data_fingerprint"))),
    nested(OBJECT, "active_batch_definition", BATCH_DEFINITION),
    handled(OBJECT, "batch_parameters", _partition_values),
    nested(OBJECT | TEXT, "run_id", RUN_ID),
)
