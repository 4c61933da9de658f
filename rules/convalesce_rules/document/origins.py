"""Reads from a validation's batch spec which table, file or query its rows came from."""

from __future__ import annotations

import re
from typing import NamedTuple

from convalesce_rules.document.markers import Json, child
from convalesce_rules.document.validations import Validation
from convalesce_rules.text.names import Secrecy, kind_announced_by, secrecy

LONGEST_QUERY = 20_000
CUT_MARK = " [cut]"
READER_QUERIES = ("sql", "query")

_QUERY_READERS = ("read_sql", "read_sql_query", "read_gbq")
_LONGEST_QUERY_IN_A_CHUNK = 2000
# A step of a path that does not name the table: `year=2024`, `part-0001`, `2024-01-31.csv`, `*`.
_PART_OF_A_TABLE = r"\w+=|(?:part|data)[-_.]\d|[\d_-]+(?:\.|\Z)|\*"
_IDENTITY_OF_SPEC = (
    *("path", "batch_identifiers", "schema_name", "reader_method"),
    *("splitter_method", "splitter_kwargs", "partitioner_method", "partitioner_kwargs"),
)


class Origin(NamedTuple):
    """The table, file or query that gave a validation its rows."""

    table: str = ""
    """A table's name or a file's, or `folder/file` where the file is a part of a table."""
    query: str | None = ""
    """None for a query that the document does not contain whole, which may read anything."""
    is_sql: bool = False
    unread_names: frozenset[str] = frozenset()
    """The names such as `password` or `ssn` in what there is of a query that is not followed."""


NO_ORIGIN = Origin()


def origin_of(validation: Validation) -> Origin:
    """Gives a validation's origin, whichever of GX's readers made the batch."""
    spec = validation.batch_spec
    if len(spec) == 1 and "batch_data" in spec and validation.identity is validation.body:
        return NO_ORIGIN
    options = child(spec, "reader_options")
    query = spec.get("query") or options.get("sql") or options.get("query")
    table = spec.get("table_name") or spec.get("table")
    table = table or options.get("table_name") or options.get("dbtable")
    if query is not None or _had_query(validation, spec, options):
        is_cut = spec.get("query_truncated") or options.get("query_truncated")
        return _of_query(query, is_cut=bool(is_cut))
    if type(table) is str:
        if "(" in table:  # Spark's JDBC reader takes a subquery for a table.
            return _of_query(f"select * from {table}")
        schema = spec.get("schema_name") or spec.get("schema")
        return Origin(f"{schema}.{table}" if schema else table, is_sql=True)
    path = spec.get("path")
    steps = re.findall(r"[^/\\]+", path.partition("?")[0]) if type(path) is str else []
    named = [step for step in steps if not re.match(_PART_OF_A_TABLE, step)][-1:] + steps[-1:]
    return Origin("/".join(step.partition(".")[0] for step in dict.fromkeys(named)))


def readable(query: object) -> str | None:
    """Gives the query, if all of it is there and it is short enough to follow."""
    is_whole = type(query) is str and len(query) <= LONGEST_QUERY and not query.endswith(CUT_MARK)
    return str(query) if is_whole else None


def sensitive_names(query: object) -> frozenset[str]:
    """Gives the words of a query that announce a credential or personal data, as `ssn` does."""
    words = set(re.findall(r"\w+", query)) if type(query) is str else ()
    return frozenset(
        word for word in words if secrecy(word) is Secrecy.CREDENTIAL or kind_announced_by(word)
    )


def identity_of(validation: Validation) -> Json:
    """Gives the part of a suite's result that a chunk must repeat for the rules to judge it."""
    suite, spec = validation.identity, validation.batch_spec
    origin = origin_of(validation)
    kept = {**_pick(spec, *_IDENTITY_OF_SPEC), "table_name": None}
    if origin.query is None or len(origin.query) > _LONGEST_QUERY_IN_A_CHUNK:
        kept["query_truncated"] = True
    elif origin.query:
        kept["query"] = origin.query
    elif origin.is_sql:
        kept.update(table_name=origin.table, schema_name=None)
    names = ("expectation_suite_name", "active_batch_definition", "batch_parameters", "run_id")
    meta = {**_pick(validation.meta, *names), "batch_spec": kept}
    if not validation.definition and (validation.datasource or validation.asset):
        meta["batch_kwargs"] = {
            "datasource": validation.datasource,
            "data_asset_name": validation.asset,
        }
    return {**_pick(suite, "success", "suite_name"), "meta": meta}


def _of_query(query: object, *, is_cut: bool = False) -> Origin:
    whole = None if is_cut else readable(query)
    unread = sensitive_names(query) if whole is None else frozenset()
    return Origin(query=whole, is_sql=True, unread_names=unread)


def _had_query(validation: Validation, spec: Json, options: Json) -> bool:
    """Tells whether a query made the batch, although the document does not show one."""
    if validation.identity is not validation.body:
        # Chunks that were stored as version 1 of the event say nothing of a table or a query.
        is_frame = "<DATAFRAME>" in child(validation.definition, "batch_identifiers").values()
        return "query_truncated" in spec or not ("table_name" in spec or "path" in spec or is_frame)
    if spec.get("reader_method") == "jdbc":
        return "dbtable" not in options
    return spec.get("reader_method") in _QUERY_READERS or (
        "temp_table_schema_name" in spec and not spec.get("table_name")
    )


def _pick(container: Json, *names: str) -> Json:
    return {name: container[name] for name in names if name in container}
