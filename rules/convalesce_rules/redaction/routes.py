"""Says whether a document that shows no cue, and is under no rule, must be walked all the same.

A few places are judged by what they are, whatever they look like: queries, errors, readers'
options, other actions, settings, and fields that GX does not write. This module stands apart from
the walk, so that a host with clean results never loads that. A property test holds the two equal.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Callable

from convalesce_rules.document.expectations import NOTHING_RAISED, QUERY_ARGUMENTS
from convalesce_rules.document.markers import Json, is_declaration, is_marker
from convalesce_rules.document.origins import Origin, readable
from convalesce_rules.redaction.options import ValueKind, needs_judging
from convalesce_rules.text.spans import PERSONAL_KINDS

# Says whether a field's value, which is not empty, needs the walk.
Guard = Callable[[Any], bool]

_NO_ACTION_RAN: Json = {"data": []}


def needs_walk(document: Json) -> bool:
    payload = document["payload"]
    is_declared = all(map(is_declaration, document["excluded"]))
    return not is_declared or "settings" in payload or _payload(payload)


def has_query_or_error(results: Any) -> bool:
    """Whether any expectation's result has either kind of text that is read without a cue."""
    try:
        for expectation_result in results:
            error = expectation_result.get("exception_info")
            if error and error != NOTHING_RAISED:
                return True
            if not QUERY_ARGUMENTS.isdisjoint(expectation_result["expectation_config"]["kwargs"]):
                return True
    except (AttributeError, KeyError, TypeError):  # It is not as GX writes it.
        return True
    return False


def has_outcomes(given: Any) -> bool:
    """Whether other actions ran before ours, and returned something."""
    return bool(given) and given != _NO_ACTION_RAN and not is_marker(given)


def _object(plain: str | None, **guards: Guard) -> Guard:
    """Guards some fields of an object. `plain` lists all its other fields, or is None for any."""
    known = None if plain is None else {*plain.split(), *guards}

    def guard(holder: Any) -> bool:
        if type(holder) is not dict or not (known is None or holder.keys() <= known):
            return True
        for name, inner in guards.items():  # noqa: SIM110  A generator would double the time.
            if (value := holder.get(name)) and inner(value):
                return True
        return False

    return guard


def _each(guard: Guard) -> Guard:
    """Guards every item of a list, or every value of an object."""

    def any_item(items: Any) -> bool:
        if type(items) not in (dict, list):
            return True
        return any(map(guard, items.values() if type(items) is dict else items))

    return any_item


def _options(value: Any) -> bool:
    return needs_judging(value, ValueKind.OPTIONS)


def _query(value: Any) -> bool:
    return readable(value) is None or _concerns_columns(value)


@lru_cache(maxsize=256)
def _concerns_columns(query: str) -> bool:
    """Whether a query may give a credential or an SSN a column with another name."""
    from convalesce_rules.redaction.decision import (  # Many hosts have no query.
        SelectorNames,
        decide,
    )

    return decide(
        (), frozenset(PERSONAL_KINDS), SelectorNames(), Origin(query=query)
    ).concerns_columns


def _actions(value: Any) -> bool:
    return needs_judging(value, ValueKind.ACTION)


_batch_spec = _object(
    """type data_asset_name table_name schema_name batch_data batch_identifiers reader_method
    splitter_method splitter_kwargs partitioner_method partitioner_kwargs create_temp_table
    temp_table_schema_name""",
    query=_query,
    path=_options,
    reader_options=_options,
)
meta_needs_walk = _object(
    None,
    batch_spec=_batch_spec,
    batch_kwargs=_options,
    active_batch_definition=_object(None, batch_spec_passthrough=_batch_spec),
)
_validation = _object(None, meta=meta_needs_walk, results=has_query_or_error)
_checkpoint = _object(
    "success run_id",
    run_results=_each(_validation),
    checkpoint_config=_object(
        "name id result_format", actions=_actions, validation_definitions=_each(_object("name id"))
    ),
)
_payload = _object(
    """execution_engine_class dialect_name database platform platform_instance dataset_name
    result_urls""",
    args=bool,
    datasources=_each(_object("type database schema")),
    kwargs=_object(
        "validation_result_suite_identifier expectation_suite_identifier checkpoint_identifier",
        checkpoint_result=_checkpoint,
        validation_result_suite=_validation,
        action_context=has_outcomes,
        payload=has_outcomes,
    ),
)
