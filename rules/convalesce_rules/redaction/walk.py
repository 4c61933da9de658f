"""Walks a whole document: each validation under its own rules, and then what surrounds them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import orjson

from convalesce_rules.detectors import Suspects
from convalesce_rules.document import markers
from convalesce_rules.document.declarations import narrowed
from convalesce_rules.document.levels import COUNT, LEVEL_NAMES, SEND
from convalesce_rules.document.markers import Json, child, is_declaration
from convalesce_rules.document.observed import Observed
from convalesce_rules.document.origins import NO_ORIGIN, origin_of
from convalesce_rules.document.validations import (
    RUN_RESULTS,
    Validation,
    absent_validations,
    dataset_name,
    envelope_of,
    run_results,
    validations,
)
from convalesce_rules.observers import Findings
from convalesce_rules.redaction.batch import BatchIdentity
from convalesce_rules.redaction.checks import Check, Table
from convalesce_rules.redaction.decision import Column, Decision, SelectorNames
from convalesce_rules.redaction.handlers.envelope import FIELD_NAMES, PAYLOAD, public_key
from convalesce_rules.redaction.handlers.validations import walk_validation
from convalesce_rules.redaction.masker import Masker
from convalesce_rules.redaction.repeats import Repeats, json_spellings, may_contain
from convalesce_rules.redaction.routes import envelope_needs_walk
from convalesce_rules.redaction.scope import Log, PublicKey, Scope, Setup

if TYPE_CHECKING:
    from convalesce_rules.policy.model import Rule

_NO_VALIDATION = Validation("", {}, {})
_NO_TABLE = Table(_NO_VALIDATION, SelectorNames(), NO_ORIGIN)
# The envelope names a batch only where it has more than these.
_KWARGS_WITHOUT_IDS = {"checkpoint_result", "action_context"}


def walk(setup: Setup, document: Json, text: bytes, suspects: Suspects) -> None:
    """Masks and withholds in place, and tells the observer. `text` is the document as it came.

    If the walk hides a value that the document still shows elsewhere, the original is walked once
    more, with that value known from the start.
    """
    hidden = Repeats()
    scopes = _walk(setup, document, suspects, None, hidden)
    shown = [document["payload"], document["excluded"], hidden.disguised]
    if hidden and (hidden.has_names or hidden.shown_in(shown)):
        document.clear()
        document.update(orjson.loads(text))
        suspects = Suspects(suspects.values | hidden.shown_in(document), set())
        scopes = _walk(setup, document, suspects, hidden, Repeats())
    if setup.observer:
        for scope in scopes:
            log, has_table = scope.log, scope.table is not _NO_TABLE
            if log.declared or log.values or (has_table and scope.has_rule):
                setup.observer.observe(_findings(scope))


def _walk(
    setup: Setup,
    document: Json,
    found: Suspects,
    repeats: Repeats | None,
    hidden: Repeats,
) -> list[Scope]:
    """Walks once, and gives the scope of each part that it walked, with their logs."""
    suspects, mentions = found
    chunk, observer = child(document, "chunk"), setup.observer
    min_level = SEND if setup.send_samples else COUNT
    received = {str(each.get("path")) for each in document["excluded"] if type(each) is dict}
    # Chunks of one result must agree on a batch's token, whichever process handles each.
    salt = chunk.get("salt")
    salt = salt.encode(errors="replace") if type(salt) is str and salt else setup.salt
    is_counting = observer is not None and observer.counts_values
    # With few suspects, the JSON of a part quickly shows whether it contains one.
    cues = json_spellings(suspects)
    keys: dict[str, PublicKey] = {}

    def scope_of(table: Table, decision: Decision, batch: BatchIdentity | None = None) -> Scope:
        strictest = min_level or decision.strictest
        check = Check(Observed.ORDER, (), decision.unknown, decision.unknown)
        return Scope(
            *(setup, suspects, mentions, repeats, received, keys, min_level, is_counting),
            *(Log(hidden), table, batch, decision, check, strictest, bool(strictest)),
        )

    scopes = []
    for table in _tables(document, is_chunk="salt" in chunk):
        validation = table.validation
        scope = scope_of(table, setup.decide(table.names, table.origin, ()))
        # What a cue in the names or the partition values hides, any expectation may repeat.
        is_whole = scope.has_rule or (bool(suspects) and may_contain(validation.frame, cues))
        if is_whole:
            scope = _with_batch(scope, salt)
            if validation is not _NO_VALIDATION:
                _give_public_key(scope, keys)
        elif validation is not _NO_VALIDATION:
            keys[validation.key] = PublicKey(validation.key, ())
        if validation.body:
            walk_validation(scope, cues, is_whole=is_whole)
        scopes.append(scope)

    declarations = document["excluded"]
    is_touched = any(scope.batch for scope in scopes) or envelope_needs_walk(document)
    if is_touched or (suspects and may_contain(envelope_of(document), cues)):
        # What lies outside the validations takes the strictest rules of any of them.
        strictest = max((scope.decision for scope in scopes), key=lambda each: each.strictest)
        if suspects and strictest.coverage:  # Its text takes every content rule.
            strictest = strictest.with_unknown(setup.decide(SelectorNames(), NO_ORIGIN, ()).unknown)
        lone_batch = next((each.batch for each in scopes if each.table.validation.lone), None)
        envelope = scope_of(_NO_TABLE, strictest, lone_batch)
        if envelope.strictest and not lone_batch and _names_a_batch(document["payload"]):
            envelope = _with_batch(envelope, salt)
        _rename_results(envelope, document)
        PAYLOAD.walk(envelope, document["payload"], "")
        declarations = _received(envelope, document)
        scopes.append(envelope)
    for scope in scopes:
        declarations += scope.log.declared
    document["excluded"][:] = markers.unique(declarations)
    return scopes


def _names_a_batch(payload: Json) -> bool:
    return "result_urls" in payload or not child(payload, "kwargs").keys() <= _KWARGS_WITHOUT_IDS


def _tables(document: Json, *, is_chunk: bool) -> Iterator[Table]:
    """Yields each validation that the document has or names, and one for any that it does not."""
    dataset = dataset_name(document)
    present = validations(document)
    every = present + absent_validations(document, present)
    if not every or child(document, "chunk").get("unlisted"):
        every.insert(0, _NO_VALIDATION)
    for each in every:
        names = SelectorNames(each.datasource, each.asset, each.suite, dataset)
        yield Table(each, names, origin_of(each), is_partial=is_chunk)


def _with_batch(scope: Scope, salt: bytes) -> Scope:
    """Gives the scope with its batch's partition values judged."""

    def is_masked(value: Any, column: Column) -> bool:
        if type(value) in (dict, list) or not (column.announced or value in scope.suspects):
            return False
        return bool(scope.scan_cell(value, column)[1])

    batch = BatchIdentity(
        scope.table, scope.decision, scope.min_level, salt, is_masked, scope.log.hidden
    )
    scope.log.columns.extend((*batch.split_columns, *batch.path_columns))
    return scope._replace(batch=batch)


def _give_public_key(scope: Scope, keys: dict[str, PublicKey]) -> None:
    """Puts the validation's key, as it may cross, into `keys` and into the paths to declare."""
    validation = scope.table.validation
    if scope.suspects:  # GX builds keys and ids from names, in ways that can blind the detectors.
        run_name = child(validation.meta, "run_id").get("run_name")
        for name in (*scope.table.names[:3], run_name):
            if type(name) is str and name in scope.suspects:
                masked, reasons = scope.scan(name, is_name=True)
                if reasons:
                    scope.log.hidden.add_name(name, masked, reasons[0])
    key, reasons = public_key(scope, validation.key)
    if reasons and any(key == taken.key for taken in keys.values()):
        key = f"{key}#{len(keys)}"
    keys[validation.key] = PublicKey(key, reasons)
    validation.key = key


def _rename_results(envelope: Scope, document: Json) -> None:
    """Gives the validations their public keys, in `run_results` and in the context."""
    renamed = {key: public for key, public in envelope.keys.items() if public.key != key}
    if not renamed:
        return
    results = run_results(child(document["payload"], "kwargs"))
    for public in (renamed[key] for key in results if key in renamed):
        envelope.declare(f"{RUN_RESULTS}.{public.key}", *public.reasons)
    for container in (results, child(document, "context")):
        items = [(renamed[k].key if k in renamed else k, value) for k, value in container.items()]
        container.clear()
        container.update(items)


def _received(envelope: Scope, document: Json) -> list[Json]:
    """Gives the declarations that the document came with, masked like the payload."""
    if not document["excluded"]:
        return []
    unreadable = {"path": "*", "reason": markers.UNCLASSIFIED}
    declarations = [each if is_declaration(each) else unreadable for each in document["excluded"]]
    keys = {key: public.key for key, public in envelope.keys.items()}
    is_renamed = any(key != public for key, public in keys.items())
    if envelope.strictest or is_renamed or not envelope.setup.send_source:
        declarations = narrowed(declarations, document["payload"], keys, FIELD_NAMES)
    if not envelope.suspects:
        return declarations
    return [
        {part: envelope.scan(text, is_name=True)[0] for part, text in each.items()}
        for each in declarations
    ]


def _findings(scope: Scope) -> Findings:
    """Turns a scope's log into an observer's `Findings`."""
    log, table = scope.log, scope.table
    columns = frozenset([name for name in log.columns if type(name) is str])
    rules: list[Rule] = []
    for decision in () if table is _NO_TABLE else {scope.decision, *log.decisions}:
        rules += decision.coverage.matching(columns) if decision.coverage else ()
    rules = [*dict.fromkeys(rules), *(rule for _, match in log.matches for rule in match.rules)]
    reasons = [each["reason"] for each in log.declared]
    if not scope.is_counting:
        return Findings(reasons, rules)

    masker = scope.setup.masker
    public = masker.public_name
    datasource, asset = public(table.names.datasource), public(table.names.asset)
    return Findings(
        reasons,
        rules,
        _public_names(masker, table.names, table.origin.table, columns),
        [
            ((datasource, asset, public(column)), LEVEL_NAMES[level], count)
            for column, level, count in log.values
            if count
        ],
        [
            ((datasource, asset, public(column)), match.kind, LEVEL_NAMES[match.level])
            for column, match in log.matches
        ],
    )


@lru_cache(maxsize=256)  # Each run of a checkpoint has the same.
def _public_names(
    masker: Masker, names: SelectorNames, table: str, columns: frozenset[str]
) -> frozenset[tuple[str, str]]:
    named = [*zip(SelectorNames._fields, names), ("asset", table.partition("/")[0])]
    named += (("column", name) for name in columns)
    return frozenset((selector, masker.mask(name).text) for selector, name in named if name)
