"""Says whether a document that shows no cue, and is under no rule, must be walked all the same.

A few places are judged by what they are, whatever they look like: queries, errors, readers'
options, other actions, settings, and fields that GX does not write. This module stands apart from
the walk, so that a host with clean results never loads that. A property test compares the two.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Callable

from convalesce_rules.document.expectations import NOTHING_RAISED, QUERY_ARGUMENTS
from convalesce_rules.document.markers import Json, child, is_declaration, is_marker
from convalesce_rules.document.origins import Origin, readable
from convalesce_rules.document.validations import run_results
from convalesce_rules.redaction.options import ValueKind, needs_judging

# Says whether a field's value, which is not empty, needs the walk.
Guard = Callable[[Any], bool]

_NO_ACTION_RAN: Json = {"data": []}


def needs_walk(document: Json, kinds: frozenset[str]) -> bool:
    """`kinds` is the personal data that is looked for."""
    if envelope_needs_walk(document):
        return True
    kwargs = child(document["payload"], "kwargs")
    for body in (*run_results(kwargs).values(), kwargs.get("validation_result_suite")):
        if body and (suite_needs_walk(body, kinds) or places_to_walk(body.get("results"))):
            return True
    return False


def envelope_needs_walk(document: Json) -> bool:
    """Judges all that surrounds the validations."""
    payload = document["payload"]
    is_declared = all(map(is_declaration, document["excluded"]))
    return not is_declared or "settings" in payload or _payload(payload)


def suite_needs_walk(body: Json, kinds: frozenset[str]) -> bool:
    """Judges a validation, apart from its expectations' results."""
    meta, results = body.get("meta") or {}, body.get("results")
    if _meta(meta) or (results and type(results) is not list):
        return True
    query = (meta.get("batch_spec") or {}).get("query")
    return bool(query) and _concerns_columns(query, kinds)


def places_to_walk(results: Any) -> list[int]:
    """Gives the indexes of the results with a query or an error, which are read without a cue."""
    places = []
    for place, result in enumerate(results if type(results) is list else ()):
        try:
            error, arguments = result.get("exception_info"), result["expectation_config"]["kwargs"]
            if (error != NOTHING_RAISED and error) or not QUERY_ARGUMENTS.isdisjoint(arguments):
                places.append(place)
        except (AttributeError, KeyError, TypeError):  # It is not as GX writes it.
            places.append(place)
    return places


def has_outcomes(given: Any) -> bool:
    """Whether other actions ran before ours, and returned something."""
    return bool(given) and given != _NO_ACTION_RAN and not is_marker(given)


def _object(plain: str | None, **guards: Guard) -> Guard:
    """Guards some fields of an object. `plain` lists all its other fields, or is None for any."""
    known = None if plain is None else {*plain.split(), *guards}

    def guard(node: Any) -> bool:
        if type(node) is not dict or not (known is None or node.keys() <= known):
            return True
        for name, inner in guards.items():  # noqa: SIM110  A generator would double the time.
            if (value := node.get(name)) and inner(value):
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


def _no_object(value: Any) -> bool:
    return type(value) is not dict


def _options(value: Any) -> bool:
    return needs_judging(value, ValueKind.OPTIONS)


def _query(value: Any) -> bool:
    return readable(value) is None


@lru_cache(maxsize=256)
def _concerns_columns(query: str, kinds: frozenset[str]) -> bool:
    """Whether a query may give a credential or an SSN a column with another name."""
    from convalesce_rules.redaction import decision  # Many hosts have no query.

    names = decision.SelectorNames()
    return decision.decide((), kinds, names, Origin(query=query)).concerns_columns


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
_meta = _object(
    None,
    batch_spec=_batch_spec,
    batch_kwargs=_options,
    active_batch_definition=_object(None, batch_spec_passthrough=_batch_spec),
)
_checkpoint = _object(
    "success run_id",
    run_results=_each(_no_object),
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
        validation_result_suite=_no_object,
        action_context=has_outcomes,
        payload=has_outcomes,
    ),
)
