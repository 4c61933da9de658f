"""Opens each container, and each of GX's objects, into a dict or a list of its parts."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Mapping
from datetime import timezone
from enum import Enum
from functools import lru_cache
from operator import attrgetter, methodcaller
from typing import Any, Callable, Optional

from convalesce_emit_gx.serialize.scalars import lookup

Opener = Callable[[Any], Any]

_ABSENT = object()

# These contain whole tables or credentials, and some would otherwise open as models.
_LIVE = dict.fromkeys(
    (
        "great_expectations.AbstractDataContext",
        "great_expectations.BaseDatasource",
        "great_expectations.BaseYamlConfig",
        "great_expectations.Batch",
        "great_expectations.BatchData",
        "great_expectations.BatchRequest",
        "great_expectations.BatchRequestBase",
        "great_expectations.DataAsset",
        "great_expectations.Datasource",
        "great_expectations.ExecutionEngine",
        "great_expectations.Validator",
        "pandas.DataFrame",
        "polars.DataFrame",
        "pyarrow.Table",
        "pyspark.DataFrame",
        "pyspark.SparkSession",
        "sqlalchemy.Connection",
        "sqlalchemy.Engine",
        "sqlalchemy.URL",
        "sqlite3.Connection",
    ),
    True,
)


def part(node: Any, *names: str) -> Any:
    """Follows names through objects or their dicts, since GX hands over either. None if absent."""
    for name in names:
        node = node.get(name) if isinstance(node, dict) else getattr(node, name, None)
    return node


def _attributes(*names: str) -> Callable[[Any], dict[str, Any]]:
    return lambda value: {name: getattr(value, name) for name in names if hasattr(value, name)}


@lru_cache(maxsize=64)
def _schema_fields(kind: type) -> tuple[tuple[str, bool], ...]:
    """Lists each field that this GX writes for the class, and whether it does so when None."""
    base = next(
        base
        for base in kind.__mro__
        if hasattr(sys.modules.get(base.__module__), f"{base.__name__}Schema")
    )
    schema = getattr(sys.modules[base.__module__], f"{base.__name__}Schema")
    optional = getattr(schema, "REMOVE_KEYS_IF_NONE", ())
    return tuple((name, name not in optional) for name in schema._declared_fields)


def _by_schema(value: Any) -> dict[str, Any]:
    """Gives what `to_json_dict()` would, without its several deep copies."""
    fields = {}
    for name, written_when_none in _schema_fields(value.__class__):
        field = getattr(value, name, _ABSENT)
        if field is not _ABSENT and (written_when_none or field is not None):
            fields[name] = field
    return fields


def _run_identifier(run_id: Any) -> dict[str, Any]:
    # GX's own form is in the host's time zone.
    return {"run_name": run_id.run_name, "run_time": run_id.run_time.astimezone(timezone.utc)}


def _batch_definition(definition: Any) -> dict[str, Any]:
    if not hasattr(definition, "batch_identifiers"):  # 1.x reuses the name for a model
        return _model(definition)
    always = ("datasource_name", "data_connector_name", "data_asset_name", "batch_identifiers")
    when_set = ("batch_spec_passthrough", "batching_regex")
    return _attributes(*always, *(name for name in when_set if part(definition, name)))(definition)


def _model(model: Any) -> dict[str, Any]:
    return {name: field for name, field in vars(model).items() if not name.startswith("_")}


def _dataclass(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _array(array: Any) -> Any:
    # tolist() turns nanosecond times into bare integers.
    if array.dtype.kind in "mM":
        return list(array) if array.ndim else array[()]
    return array.tolist()


def _series(series: Any) -> list[dict[Any, Any]]:
    index_name = series.index.name or "index"
    value_name = series.name or "value"
    if index_name == value_name:
        index_name = "index"
    return [{index_name: index, value_name: value} for index, value in series.items()]


def frame_rows(frame: Any) -> list[dict[Any, Any]]:
    """Gives a pandas frame's rows as dicts."""
    columns = list(frame.columns)
    return [dict(zip(columns, row)) for row in frame.itertuples(index=False, name=None)]


_OPENERS: dict[str, Opener] = {
    "builtins.list": list,
    "builtins.tuple": list,
    "builtins.set": list,
    "builtins.frozenset": list,
    "builtins.range": list,
    "builtins.dict_keys": list,
    "builtins.dict_values": list,
    "collections.deque": list,
    "array.array": list,
    "numpy.ndarray": _array,
    "numpy.void": methodcaller("item"),
    "pandas.Index": methodcaller("tolist"),
    "pandas.ExtensionArray": methodcaller("tolist"),
    "pandas.Series": _series,
    "pydantic.BaseModel": _model,
    "pyspark.Row": lambda row: row.asDict() if hasattr(row, "__fields__") else list(row),
    "pyspark.DataType": methodcaller("jsonValue"),
    "sqlalchemy.Row": attrgetter("_mapping"),
    "great_expectations.ExpectationSuiteValidationResult": _by_schema,
    "great_expectations.ExpectationValidationResult": _by_schema,
    "great_expectations.ExpectationConfiguration": _by_schema,
    "great_expectations.ExpectationContext": _by_schema,
    "great_expectations.ActionContext": _attributes("data"),
    "great_expectations.ValidationDefinition": _attributes("name", "id"),
    "great_expectations.BatchDefinition": _batch_definition,
    "great_expectations.LegacyBatchDefinition": _batch_definition,
    "great_expectations.RunIdentifier": _run_identifier,
    "great_expectations.ExpectationSuiteIdentifier": _attributes("expectation_suite_name", "name"),
    "great_expectations.ValidationResultIdentifier": _attributes(
        "expectation_suite_identifier", "run_id", "batch_identifier"
    ),
    "great_expectations.GXCloudIdentifier": _attributes("resource_type", "id", "resource_name"),
    "great_expectations.ConfigurationIdentifier": _attributes("configuration_key"),
    "great_expectations.Renderer": methodcaller("serialize"),
    "great_expectations.RenderedContent": methodcaller("to_json_dict"),
    "great_expectations.SerializableDictDot": methodcaller("to_json_dict"),
}


def is_live(kind: type) -> bool:
    """Tells whether the class contains a whole table or a connection, and must not be opened."""
    return lookup(_LIVE, kind) is not None


def is_pandas_frame(kind: type) -> bool:
    """Recognises a frame by its class's name, so that pandas is not imported."""
    return lookup({"pandas.DataFrame": True}, kind) is not None


@lru_cache(maxsize=1024)
def opener(kind: type) -> Optional[Opener]:
    """Gives the function that opens this class into its parts. None if there is none."""
    if is_live(kind):
        return None
    if issubclass(kind, Enum):
        return attrgetter("value")
    if issubclass(kind, tuple) and hasattr(kind, "_asdict"):  # the rules judge a field by its name
        return methodcaller("_asdict")
    known = lookup(_OPENERS, kind)
    if known is not None:
        return known
    if issubclass(kind, Mapping):
        return dict
    return _dataclass if dataclasses.is_dataclass(kind) else None
