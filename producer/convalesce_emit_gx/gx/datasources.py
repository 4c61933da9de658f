"""Finds a datasource's platform, database and schema. It never connects, or resolves a secret."""

from __future__ import annotations

import re
from typing import Any, Optional

Facts = dict[str, Optional[str]]

_PLATFORMS = {
    "postgresql": "postgres",
    "databricks_sql": "databricks",
    "redshift_connector": "redshift",
}
_IN_MEMORY = ("pandas", "spark")
# A password with a bare `@` or `/`, or an ODBC string, spills into a URL's other parts.
_SPILLED_CREDENTIAL = "(?i)[@;]|(?:password|pwd|token|secret|key)="


def url_facts(url: Any, platform: Optional[str] = None) -> Facts:
    """Reads a SQLAlchemy URL. Without a platform, its dialect names one."""
    dialect = url.get_backend_name()
    database, schema = url.database, None
    if dialect == "sqlite":
        database = None
    elif dialect == "bigquery":
        database, schema = url.host, url.database
    elif dialect == "snowflake":
        database, _, schema = (database or "").partition("/")
        database = database or url.query.get("database")
        schema = schema or url.query.get("schema")
    elif dialect == "databricks":
        database, schema = url.query.get("catalog", database), url.query.get("schema")
    return _facts(platform or dialect, database, schema)


def datasource_facts(datasource: Any) -> Optional[Facts]:
    """Reads a fluent datasource. One that only contains frames has no facts."""
    if datasource.type in _IN_MEMORY:
        return None
    platform = None if datasource.type == "sql" else datasource.type
    url = _url(datasource)
    if url is not None:
        return url_facts(url, platform)
    details = getattr(datasource, "connection_string", None)
    return _facts(
        datasource.type, getattr(details, "database", None), getattr(details, "schema_", None)
    )


def engine_url(execution_engine: Any) -> Any:
    """Gives the SQLAlchemy URL of GX's execution engine. None if it has no database."""
    # On SQLite and a few others, GX's `engine` is a Connection; both have `.engine`.
    engine = getattr(execution_engine, "engine", None)
    return getattr(getattr(engine, "engine", engine), "url", None)


def _url(datasource: Any) -> Any:
    # The engines that the validation left behind have `${VARIABLES}` filled in already.
    url = engine_url(getattr(datasource, "_execution_engine", None))
    url = url or getattr(getattr(datasource, "_engine", None), "url", None)
    written = getattr(datasource, "connection_string", None)
    if url is None and isinstance(written, str):
        from sqlalchemy.engine import make_url  # Only hosts with a database have it.

        return make_url(str(written))
    return url


def _facts(platform: str, database: object, schema: object) -> Facts:
    facts = {"type": _PLATFORMS.get(platform, platform), "database": _name(database)}
    if _name(schema):
        facts["schema"] = _name(schema)
    return facts


def _name(part: object) -> Optional[str]:
    is_name = isinstance(part, str) and part and not re.search(_SPILLED_CREDENTIAL, part)
    return str(part) if is_name else None
