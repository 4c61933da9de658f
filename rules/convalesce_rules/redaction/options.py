"""Judges a value by its place in free-form data: a reader's options, settings, or notes.

`storage_options.secret` is withheld, say, although nothing in the value looks like a credential.
"""

from __future__ import annotations

from enum import IntEnum
from functools import lru_cache
from itertools import repeat
from typing import Any

from convalesce_rules.document.markers import is_marker
from convalesce_rules.text.names import Secrecy, secrecy


class ValueKind(IntEnum):
    """What a part of a tree contains, from the most trusted to the least."""

    NAMES = 0  # keyed by people's own names for things: never judged by name
    WRITTEN = 1  # what people wrote, where a key names its value
    AMBIGUOUS = 2  # the same, under a name that only sometimes means a credential
    SQL = 3
    TEXT = 4
    CONNECTION = 5
    OPTIONS = 6  # a library's option names, so any name for a credential announces one
    OUTCOME = 7  # what another action returned
    ACCESS = 8  # how to reach a store: only what is known to be safe stays
    ACTION = 9  # another action's settings: only what is known to be safe stays
    UNKNOWN = 10  # not on a safe list: numbers stay, text does not
    SECRET = 11


_OPTIONS = {
    **dict.fromkeys(
        ("query", "sql", "dbtable", "preparequery", "sessioninitstatement"), ValueKind.SQL
    ),
    **dict.fromkeys(("con", "connection_string", "url", "uri", "dsn"), ValueKind.CONNECTION),
    **dict.fromkeys(
        (
            *("storage_options", "connect_args", "connection_properties", "properties", "headers"),
            *("boto3_options", "azure_options", "gcs_options", "client_kwargs", "filesystem"),
        ),
        ValueKind.ACCESS,
    ),
    # Keyed by, or containing, the user's own names. `key` is the table in an HDF file.
    **dict.fromkeys(
        (
            *("data_asset_name", "table_name", "schema_name", "key"),
            *("splitter_kwargs", "partitioner_kwargs", "sampling_kwargs", "dtype", "converters"),
            *("na_values", "parse_dates", "date_format", "schema", "names", "usecols", "columns"),
            *("index_col", "sheet_name"),
        ),
        ValueKind.NAMES,
    ),
    **dict.fromkeys(("params", "filters", "batch_identifiers"), ValueKind.WRITTEN),
}

_ACCESS = {
    **dict.fromkeys(
        (
            *("account_name", "account_host", "account_url", "container", "container_name"),
            *("bucket", "project", "project_id", "tenant_id", "client_id", "endpoint"),
            *("endpoint_url", "endpoint_override", "region", "region_name", "aws_region"),
            *("location", "profile", "profile_name", "role_arn", "scheme", "protocol"),
            *("target_protocol", "signature_version", "addressing_style", "default_cache_type"),
            *("cache_type", "cache_storage", "access", "consistency", "acl", "verify", "anon"),
            *("serversideencryption", "host", "hostname", "port", "user", "username", "database"),
            *("dbname", "schema", "catalog", "warehouse", "role", "account", "driver", "sslmode"),
            *("application_name", "http_path", "charset", "timeout", "fetchsize", "user-agent"),
            *("accept", "accept-encoding", "content-type", "mode"),
        ),
        ValueKind.TEXT,
    ),
    **dict.fromkeys(
        (
            *("client_kwargs", "config_kwargs", "s3_additional_kwargs", "target_options"),
            *("headers", "retries", "s3", "gcs", "simplecache", "filecache"),
        ),
        ValueKind.ACCESS,
    ),
    "connection_string": ValueKind.CONNECTION,
}

_ACTION = {
    **dict.fromkeys(
        (
            *("type", "name", "class_name", "module_name", "platform", "dataset_name"),
            *("platform_instance", "site_names", "notify_on", "notify_with", "slack_channel"),
            *("smtp_address", "smtp_port", "receiver_emails"),
            *("severity", "priority", "region", "tags", "sns_topic_arn", "sns_message_subject"),
            *("renderer", "target_store_name"),
        ),
        ValueKind.WRITTEN,
    ),
    "action": ValueKind.ACTION,
}

_LONGEST_REMEMBERED_KEY = 128
_SAFE_LISTS = {ValueKind.ACCESS: _ACCESS, ValueKind.ACTION: _ACTION}
_BY_SECRECY = {
    Secrecy.ORDINARY: ValueKind.WRITTEN,
    Secrecy.AMBIGUOUS: ValueKind.AMBIGUOUS,
    Secrecy.CREDENTIAL: ValueKind.SECRET,
}


def kind_under(parent: ValueKind, key: str) -> ValueKind:
    """Gives the kind of the value under a key, in an object of the `parent` kind."""
    return (_remembered_kind if len(key) <= _LONGEST_REMEMBERED_KEY else _kind_under)(parent, key)


def needs_judging(value: Any, kind: ValueKind) -> bool:
    """Whether a tree may lose something for its place alone, though no detector sees a cue."""
    if not value or kind <= ValueKind.WRITTEN:
        return False
    if type(value) is str:
        return kind is not ValueKind.OPTIONS or "?" in value or "=" in value or ": " in value
    if type(value) not in (dict, list):
        return kind is ValueKind.SECRET
    if is_marker(value) or kind >= ValueKind.UNKNOWN:
        return not is_marker(value)
    if type(value) is list:
        return any(map(needs_judging, value, repeat(kind)))
    for key, item in value.items():  # noqa: SIM110  A generator would double the time.
        if item and needs_judging(item, kind_under(kind, key)):
            return True
    return False


def _kind_under(parent: ValueKind, key: str) -> ValueKind:
    if parent is ValueKind.NAMES:
        return parent
    if parent <= ValueKind.AMBIGUOUS:
        named = _BY_SECRECY[secrecy(key)]
        # `{"credentials": {"prod": x}}`, but not `{"token": {"id": x}}`.
        return named if key.lower().endswith("id") else max(parent, named)
    name = key.lower()
    known = _SAFE_LISTS.get(parent, _OPTIONS if parent is not ValueKind.OUTCOME else {}).get(name)
    if known is not None:
        return known
    if secrecy(key) is not Secrecy.ORDINARY:
        return ValueKind.SECRET
    if parent in (ValueKind.OPTIONS, ValueKind.OUTCOME):
        return parent
    # A dict where text was expected is a set of connection parameters, or something stranger.
    return (
        _ACCESS.get(name, ValueKind.UNKNOWN)
        if parent is ValueKind.CONNECTION
        else ValueKind.UNKNOWN
    )


_remembered_kind = lru_cache(maxsize=4096)(_kind_under)
