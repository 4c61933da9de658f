"""Handles `exception_info`, whose free text can quote a row, a query or a credential."""

from __future__ import annotations

import re

from convalesce_rules.document import markers
from convalesce_rules.document.expectations import NOTHING_RAISED
from convalesce_rules.document.levels import COUNT, SEND
from convalesce_rules.document.markers import Json, is_marker
from convalesce_rules.redaction.handlers import queries, trees
from convalesce_rules.redaction.handlers.layouts import FLAG, TEXT, Layout, elsewhere, scalars
from convalesce_rules.redaction.scope import Scope
from convalesce_rules.text.spans import Syntax

EXCEPTION = Layout(
    scalars(FLAG, "raised_exception"),
    scalars(TEXT, "exception_type"),
    elsewhere(TEXT, "exception_message exception_traceback"),
)

_TEXTS = ("exception_message", "exception_traceback")
# The name of an exception's class: `sqlalchemy.exc.DataError`, `KeyError`.
_TYPE = r"(?:[a-z_]\w*\.)+[A-Z]\w*|(?:[A-Z]\w*)?(?:Error|Exception|Warning|Interrupt|Iteration)"
# A type is read only where Python prints one: on the first unindented line after the frames.
_TYPE_AFTER_FRAMES = (
    r"(?:\A|(?:exception|occurred):\n\n)Traceback \(most recent call last\):\n"
    rf"(?: .*\n)+(?:[\w.]+\.<locals>\.)?({_TYPE})(?=:|\n|\Z)"
)
_METRIC = r"[a-z_]+(?:\.[a-z_0-9]+)+"
# The metric's name at the start of its id, as in `('column.max', ...)`.
_METRIC_IN_ID = rf"(?:\w*\((?:metric_name=)?'|\[\"|)({_METRIC})(?=['\"#]|\Z)"
# Drivers quote a failing statement in many ways, whole or a line of it, and always near these.
_SIGNS_OF_SQL = (
    r"select\b(?<!\wselect)",
    "sql",
    r"line (?<!\wline )\d+:",
    "syntax",
    "spark",
    "py4j",
)


def exception_info(scope: Scope, expectation_result: Json, name: str, where: str) -> None:
    """Handles one record of an error, or one for each failed metric, keyed by the metric's id."""
    info = expectation_result[name]
    if info == NOTHING_RAISED or not info or is_marker(info):
        return
    where = f"{where}{name}."
    if not EXCEPTION.fields.keys().isdisjoint(info):
        _record(scope, info, where)
        return
    renamed: Json = {}
    for metric_id, record in info.items():
        key, reasons = _metric_key(scope, metric_id)
        if key in renamed:
            key = f"{key}#{len(renamed)}"
        scope.declare(where + key, *reasons)
        renamed[key] = record
        if type(record) is dict:
            _record(scope, record, f"{where}{key}.")
        elif key != metric_id:  # Its own key, which may have announced a credential, is gone.
            scope.withhold(renamed, key, where, markers.UNCLASSIFIED)
        else:
            trees.unclassified(scope, renamed, key, where)
    expectation_result[name] = renamed


def _metric_key(scope: Scope, metric_id: str) -> tuple[str, list[str]]:
    """Gives a metric's id as it may cross. It spells out or hashes the metric's arguments."""
    may_quote = scope.hides_unknown or queries.may_quote_a_credential(scope, metric_id)
    if scope.setup.send_source and not (may_quote or queries.announced_kinds(scope)):
        key, reasons = scope.scan(metric_id, Syntax.MESSAGE)
        return key, [*reasons]
    if re.fullmatch(rf"(?:{_METRIC}|metric)(?:#\d{{1,3}})*", metric_id):
        return metric_id, []
    metric = re.match(_METRIC_IN_ID, metric_id)
    return metric[1] if metric else "metric", [_reason(scope)]


def _reason(scope: Scope) -> str:
    is_about_values = scope.hides_unknown or scope.setup.send_source
    return markers.EXCEPTION if is_about_values else markers.QUERY_NOT_SENT


def _record(scope: Scope, record: Json, where: str) -> None:
    """Withholds or masks one error's message and traceback. Its type's name always stays."""
    claimed = record.get("exception_type")
    if type(claimed) is str and not re.fullmatch(_TYPE, claimed):
        trees.unclassified(scope, record, "exception_type", where)
    EXCEPTION.walk(scope, record, where)
    texts = {name: record[name] for name in _TEXTS if type(record.get(name)) is str}
    quotes = (
        scope.hides_unknown
        or queries.may_quote_a_credential(scope, texts.get("exception_message", ""))
        or scope.decision.computes_from_a_credential()
    )
    has_query = scope.table.origin.query is None or scope.check.has_query
    for name, text in texts.items():
        is_withheld = quotes or (not scope.setup.send_source and _shows_sql(text.lower()))
        scope.record(scope.decision.unknown, COUNT if is_withheld else SEND, text)
        if is_withheld:
            scope.withhold(record, name, where, _reason(scope))
            if "exception_type" not in record and (raised := _exception_type(texts)):
                record["exception_type"] = scope.masked(raised, f"{where}exception_type")
            continue
        if has_query or len(text) <= queries.LONGEST_TEXT or queries.announced_kinds(scope):
            queries.cut_and_mask(scope, record, name, where, Syntax.MESSAGE)
        else:
            record[name] = scope.masked(text, where + name, Syntax.MESSAGE)
        queries.mask_announced_numbers(scope, record, name, where)


def _shows_sql(text: str) -> bool:
    # One at a time, because `re` finds a pattern that starts with a word many times faster.
    return any(re.search(sign, text) for sign in _SIGNS_OF_SQL)


def _exception_type(texts: dict[str, str]) -> str | None:
    """Names the outermost exception that is none of GX's wrappers, or else the first raised."""
    chain: list[str] = re.findall(_TYPE_AFTER_FRAMES, texts.get("exception_traceback", ""))
    if not chain:
        named = re.match(r"([A-Z]\w*(?:Error|Exception)): ", texts.get("exception_message", ""))
        return named[1] if named else None
    foreign = [name for name in chain if not name.startswith("great_expectations.")]
    return foreign[-1] if foreign else chain[0]
