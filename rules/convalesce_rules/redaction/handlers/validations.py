"""Handles one validation: its parameters, and each expectation's result in a scope of its own."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import orjson

from convalesce_rules.document import markers
from convalesce_rules.document.expectations import (
    NOTHING_RAISED,
    PARAMETER_FIELDS,
    PROFILER_META,
    QUERY_ARGUMENTS,
    arguments_of,
    unmarked,
)
from convalesce_rules.document.levels import COUNT, SEND
from convalesce_rules.document.markers import Json, child, is_field_name, is_marker, marker_for
from convalesce_rules.document.origins import readable, sensitive_names
from convalesce_rules.redaction.checks import check_of
from convalesce_rules.redaction.decision import Decision
from convalesce_rules.redaction.handlers import batches, exceptions, trees
from convalesce_rules.redaction.handlers.arguments import (
    ARGUMENT_NAMES,
    ARGUMENTS,
    withhold_unwritten,
)
from convalesce_rules.redaction.handlers.layouts import (
    ANY,
    FLAG,
    LIST,
    NUMBER,
    OBJECT,
    TEXT,
    Layout,
    elsewhere,
    generated,
    handled,
    nested,
    scalars,
)
from convalesce_rules.redaction.handlers.results import RESULT
from convalesce_rules.redaction.options import ValueKind
from convalesce_rules.redaction.repeats import Repeats, places_containing
from convalesce_rules.redaction.routes import places_to_walk, suite_needs_walk
from convalesce_rules.redaction.scope import CachedConfiguration, Log, Scope
from convalesce_rules.text.names import Context, is_credential

_CONFIG = "expectation_config."
_REMEMBERED_CONFIGURATIONS = 8192
_LONGEST_REMEMBERED = 1024
# Whether a mask is fingerprinted depends on what its own document declares.
_A_MASK = re.compile(rb'"(?:\*\*\*|<\w+>)"|"redacted"')


def walk_validation(scope: Scope, cues: list[bytes] | None, *, is_whole: bool) -> None:
    """Walks the validation of a scope: all of it, or only the parts that need the walk.

    `cues` is how JSON spells the suspects, or None if there are too many to search for.
    """
    validation = scope.table.validation
    where, body, context = f"{validation.path}.", validation.body, validation.context
    parameters = validation.parameters
    for name, value in parameters.items() if scope.suspects else ():
        _remember_credential(scope, name, value)
    if is_whole or suite_needs_walk(body, scope.setup.masker.kinds):
        SUITE_RESULT.walk(scope, body, where)
    results = body.get("results")
    if type(results) is not list:
        return
    has_notes, first, declared = "expectations" in context, validation.first, scope.log.declared
    places: Iterable[int] = range(len(results))
    if not (is_whole or has_notes or cues is None):
        places = sorted({*places_to_walk(results), *places_containing(results, cues or [])})
    can_remember = not (cues is None or parameters or context or scope.table.is_partial)
    for place in places:
        result, index = results[place], first + place
        inner_where = f"{where}results[{index}]."
        if type(result) is not dict:
            results[place] = _odd_item(scope, result, inner_where[:-1])
            continue
        declared_before = len(declared)
        inner = can_remember and _remembered_configuration(scope, result, cues, inner_where)
        if not inner:
            inner = _configuration(scope, result, index, inner_where)
        _outcome(inner, result, declared_before, inner_where)


def _odd_item(scope: Scope, expectation_result: Any, path: str) -> Any:
    """Handles an item of `results` that is not an object."""
    if not scope.hides_unknown:
        return trees.tree(scope, expectation_result, ValueKind.WRITTEN, path)
    scope.declare(path, markers.UNCLASSIFIED)
    return marker_for(expectation_result)


def _configuration(outer: Scope, expectation_result: Json, index: int, where: str) -> Scope:
    """Walks what an expectation was told to check, and gives the scope for what it found."""
    config = child(expectation_result, "expectation_config")
    arguments, notes = unmarked(config, "kwargs"), outer.table.validation.notes(index)
    decision = outer.decision
    if not QUERY_ARGUMENTS.isdisjoint(arguments):
        outer.log.decisions.append(decision := _decide_for_queries(outer, arguments))
    check = check_of(expectation_result, notes, decision, outer.table, ARGUMENT_NAMES)
    scope = outer.within(decision, check)
    scope.log.columns.extend(column.name for column in check.columns)
    for argument, name in child(notes, "credentials").items():
        _remember_credential(scope, str(name), arguments.get(argument))
    if scope.min_level or check.subject.level:
        withhold_unwritten(scope, expectation_result, index, where)
    if expectation_result.get("meta") or config.get("meta"):
        _metas(scope, expectation_result, config, where)
    EXPECTATION_CONFIG.walk(scope, config, where + _CONFIG)
    return scope


def _remembered_configuration(
    scope: Scope, expectation_result: Json, cues: list[bytes] | None, where: str
) -> Scope | None:
    """Like `_configuration`, from memory: each run of a suite repeats its configurations.

    Gives None where more than the configuration and the rules may decide what becomes of it.
    """
    config, log = expectation_result.get("expectation_config"), scope.log
    memory, text = scope.setup.cache, orjson.dumps(config)
    if expectation_result.get("meta") or (cues and any(map(text.__contains__, cues))):
        return None
    cached = memory.get((scope.decision, text))
    if cached is None:
        if len(text) > _LONGEST_REMEMBERED:
            return None
        if len(memory) >= _REMEMBERED_CONFIGURATIONS:
            memory.clear()
        # A copy of the key, because orjson's own bytes keep a buffer of several kilobytes.
        cached = memory[scope.decision, bytes(memoryview(text))] = _walk_alone(scope, text)
    check, batch_id, changed, declared, columns, values = cached
    if check is None or (scope.batch and scope.batch.public_id(batch_id) != batch_id):
        return None
    log.columns += columns
    log.values += values
    if changed:
        expectation_result["expectation_config"] = orjson.loads(changed)
        for path, reason in declared:
            scope.declare(where + path, reason)
    return scope.within(scope.decision, check)


def _walk_alone(scope: Scope, text: bytes) -> CachedConfiguration:
    """Walks a copy of a configuration by itself, and gives all that came of it."""
    expectation_result = {"expectation_config": orjson.loads(text)}
    batch_id = arguments_of(expectation_result).get("batch_id", "__none__")
    has_meta = child(expectation_result, "expectation_config").get("meta")
    if has_meta or type(batch_id) is not str or _A_MASK.search(text):
        return CachedConfiguration(None)
    log = Log(Repeats())
    alone = scope._replace(suspects=set(), repeats=None, batch=None, log=log)
    check = _configuration(alone, expectation_result, 0, "").check
    if check.has_query or log.hidden or log.matches:
        return CachedConfiguration(None)
    walked = orjson.dumps(expectation_result["expectation_config"]) if log.declared else b""
    changed = bytes(memoryview(walked))
    declared = [(each["path"], each["reason"]) for each in log.declared]
    return CachedConfiguration(check, batch_id, changed, declared, log.columns, log.values)


def _outcome(scope: Scope, expectation_result: Json, declared_before: int, where: str) -> None:
    """Walks what an expectation found or raised, and what GX rendered from it."""
    EXPECTATION_RESULT.walk(scope, expectation_result, where)
    result, error = expectation_result.get("result"), expectation_result.get("exception_info")
    if result and type(result) is dict:
        RESULT.walk(scope, result, f"{where}result.")
    if error != NOTHING_RAISED and type(error) is dict:
        exceptions.exception_info(scope, expectation_result, "exception_info", where)
    config = child(expectation_result, "expectation_config")
    if "rendered_content" in expectation_result or "rendered_content" in config:
        declared = scope.log.declared
        reason = declared[-1]["reason"] if len(declared) > declared_before else None
        for container, container_where in ((config, where + _CONFIG), (expectation_result, where)):
            if container.get("rendered_content"):
                _rendered(scope, container, container_where, reason)


def _decide_for_queries(scope: Scope, arguments: Json) -> Decision:
    """Decides afresh for an expectation whose own query may rename columns or read other tables."""
    given = [query for query in map(arguments.get, sorted(QUERY_ARGUMENTS)) if query]
    names = scope.table.names
    if arguments.get("comparison_data_source_name") not in (None, names.datasource):
        names = names._replace(datasource=None)
    origin = scope.table.origin
    unread = (sensitive_names(query) for query in given if readable(query) is None)
    origin = origin._replace(unread_names=origin.unread_names.union(*unread))
    return scope.setup.decide(names, origin, tuple(map(readable, given)))


def _parameters(scope: Scope, container: Json, name: str, where: str) -> None:
    """Handles run-time parameters. Their names stay, and their values take the strictest rule."""
    given = container[name]
    if not given:
        return
    for value in given.values() if type(given) is dict and not is_marker(given) else ():
        scope.record(scope.decision.unknown, COUNT if scope.hides_unknown else SEND, value)
    if not scope.hides_unknown:
        trees.written(scope, container, name, where)
    elif type(given) is not dict:
        scope.withhold(container, name, where, markers.PARAMETER)
    elif not is_marker(given):
        scope.mask_keys(given, f"{where}{name}.")
        for key in given:
            scope.withhold(given, key, f"{where}{name}.", markers.PARAMETER)


def _remember_credential(scope: Scope, name: str, value: Any) -> None:
    """Remembers a parameter that is a credential, to hide it in the arguments that it fills."""
    for text in value if type(value) is list else [value]:
        if type(text) is str and is_credential(name, text, Context.META):
            scope.log.hidden.add(text, trees.MASKED_CREDENTIAL)


def _metas(scope: Scope, expectation_result: Json, config: Json, where: str) -> None:
    """Handles `meta`. A person wrote the configuration's, and the result's only if it is a copy."""
    written, returned = (unmarked(container, "meta") for container in (config, expectation_result))
    places = ((written, f"{where}{_CONFIG}meta."), (returned, f"{where}meta."))
    if scope.hides_unknown:
        added_by_gx = ("substituted_parameters", *PROFILER_META)
        for meta, meta_where in places:
            if "substituted_parameters" in meta:
                _parameters(scope, meta, "substituted_parameters", meta_where)
            for name in PROFILER_META:
                if name in meta:
                    scope.withhold(meta, name, meta_where, markers.COLUMN_VALUES)
        for name in [n for n in returned if n not in added_by_gx and written.get(n) != returned[n]]:
            if name in written or is_field_name(name):
                trees.unclassified(scope, returned, name, f"{where}meta.")
            else:
                del returned[name]
                scope.declare(f"{where}meta.*", markers.UNCLASSIFIED)
    for meta, meta_where in places:
        trees.tree(scope, meta, ValueKind.WRITTEN, meta_where[:-1])


def _rendered(scope: Scope, container: Json, where: str, reason: str | None) -> None:
    """Withholds GX's rendering if anything else was hidden, since rendering splits values up."""
    if scope.hides_unknown:
        reason = markers.COLUMN_VALUES
    elif not scope.setup.send_source and scope.check.has_query:
        reason = markers.QUERY_NOT_SENT
    if reason:
        scope.withhold(container, "rendered_content", where, reason)
    else:
        trees.written(scope, container, "rendered_content", where)


EXPECTATION_CONFIG = Layout(
    generated("type expectation_type id ge_cloud_id severity"),
    scalars(FLAG, "success_on_last_run"),
    nested(OBJECT, "kwargs", ARGUMENTS),
    handled(ANY, "description notes expectation_context", trees.written),
    elsewhere(OBJECT, "meta"),
    elsewhere(ANY, "rendered_content"),
)
EXPECTATION_RESULT = Layout(
    scalars(FLAG, "success"),
    elsewhere(OBJECT, "expectation_config result exception_info meta"),
    elsewhere(ANY, "rendered_content"),
)
STATISTICS = Layout(
    scalars(NUMBER, "evaluated_expectations successful_expectations unsuccessful_expectations"),
    scalars(NUMBER, "success_percent"),
)
SUITE_RESULT = Layout(
    scalars(TEXT, "suite_name result_url"),
    generated("id ge_cloud_id"),
    scalars(FLAG, "success"),
    nested(OBJECT, "statistics", STATISTICS),
    nested(OBJECT, "meta", batches.META),
    handled(ANY, PARAMETER_FIELDS, _parameters),
    elsewhere(LIST, "results"),
)
