"""What a value is, from its place in a batch spec or in another action's settings."""

from __future__ import annotations

from enum import IntEnum

from convalesce_rules.credentials.names import Secrecy, secrecy


class Kind(IntEnum):
    OPEN = 0  # people's own names and words: never judged by name
    TEXT = 1
    SQL = 2
    CONNECTION = 3
    OPTIONS = 4  # a library's option names, so a name can announce a credential
    ACCESS = 5  # how to reach a store: only what is known to be safe stays
    ACTION = 6  # another action's settings: only what is known to be safe stays
    OUTCOME = 7  # what another action returned
    UNKNOWN = 8  # not on a safe list: numbers stay, text does not
    SECRET = 9


_OPTIONS = {
    **dict.fromkeys(("query", "sql", "dbtable", "preparequery", "sessioninitstatement"), Kind.SQL),
    **dict.fromkeys(("con", "connection_string", "url", "uri", "dsn"), Kind.CONNECTION),
    **dict.fromkeys(
        (
            *("storage_options", "connect_args", "connection_properties", "properties", "headers"),
            *("boto3_options", "azure_options", "gcs_options", "client_kwargs", "filesystem"),
        ),
        Kind.ACCESS,
    ),
    # Keyed by, or holding, the user's own names. `key` is the table in an HDF file.
    **dict.fromkeys(
        (
            *("data_asset_name", "table_name", "schema_name", "batch_identifiers", "key"),
            *("splitter_kwargs", "partitioner_kwargs", "sampling_kwargs", "dtype", "converters"),
            *("na_values", "parse_dates", "date_format", "schema", "names", "usecols", "columns"),
            *("index_col", "filters", "sheet_name"),
        ),
        Kind.OPEN,
    ),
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
        Kind.TEXT,
    ),
    **dict.fromkeys(
        (
            *("client_kwargs", "config_kwargs", "s3_additional_kwargs", "target_options"),
            *("headers", "retries", "s3", "gcs", "simplecache", "filecache"),
        ),
        Kind.ACCESS,
    ),
    "connection_string": Kind.CONNECTION,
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
        Kind.OPEN,
    ),
    "action": Kind.ACTION,
}

_SAFE_LISTS = {Kind.ACCESS: _ACCESS, Kind.ACTION: _ACTION}


def kind_under(parent: Kind, key: str) -> Kind:
    if parent is Kind.OPEN:
        return parent
    name = key.lower()
    known = _SAFE_LISTS.get(parent, _OPTIONS if parent is not Kind.OUTCOME else {}).get(name)
    if known is not None:
        return known
    if secrecy(name) is not Secrecy.NONE:
        return Kind.SECRET
    if parent in (Kind.OPTIONS, Kind.OUTCOME):
        return parent
    # A dict where text was expected is a set of connection parameters, or something stranger.
    return _ACCESS.get(name, Kind.UNKNOWN) if parent is Kind.CONNECTION else Kind.UNKNOWN
