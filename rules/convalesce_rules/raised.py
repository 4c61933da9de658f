"""`exception_info`: free text that can quote a row, a query or a credential."""

from __future__ import annotations

import re

from . import catalogue, markers
from .markers import Json, is_marker
from .scope import Scope

NOTHING_RAISED = {"raised_exception": False, "exception_traceback": None, "exception_message": None}

_TEXTS = ("exception_message", "exception_traceback")
_TYPE = r"(?:[a-z_]\w*\.)+[A-Z]\w*|(?:[A-Z]\w*)?(?:Error|Exception|Warning|Interrupt|Iteration)"
# A type is read only where Python prints one: on the first unindented line after the frames.
_TYPE_AFTER_FRAMES = (
    r"(?:\A|(?:exception|occurred):\n\n)Traceback \(most recent call last\):\n"
    rf"(?: .*\n)+(?:[\w.]+\.<locals>\.)?({_TYPE})(?=:|\n|\Z)"
)
_METRIC = r"[a-z_]+(?:\.[a-z_0-9]+)+"
_METRIC_IN_ID = rf"(?:\w*\((?:metric_name=)?'|\[\"|)({_METRIC})(?=['\"#]|\Z)"
# Drivers quote a failing statement in many ways, whole or a line of it, and always near these.
_SIGNS_OF_SQL = r"(?i)\bselect\b|sql|\bline \d+:|syntax|spark|py4j"


def exception_info(scope: Scope, entry: Json) -> None:
    """It is one record, or one for each metric that failed, keyed by the metric's id."""
    info = entry.get("exception_info")
    if type(info) is not dict or not info or is_marker(info):
        return
    if not catalogue.EXCEPTION.keys().isdisjoint(info):
        _record(scope, info, "exception_info.")
        return
    renamed: Json = {}
    for metric_id, record in info.items():
        name = _metric_key(scope, metric_id)
        if name in renamed:
            name = f"{name}#{len(renamed)}"
        if name != metric_id:
            scope.declare(f"exception_info.{name}", _reason(scope))
        renamed[name] = record
        if type(record) is dict:
            _record(scope, record, f"exception_info.{name}.")
        else:
            scope.unclassified(renamed, name, "exception_info.")
    entry["exception_info"] = renamed


def _metric_key(scope: Scope, metric_id: str) -> str:
    """An id spells out or hashes the metric's arguments: a value set, a batch id, a query."""
    if scope.source and not scope.strictest:
        return scope.masker.text(metric_id)
    if re.fullmatch(rf"(?:{_METRIC}|metric)(?:#\d{{1,3}})*", metric_id):
        return metric_id
    metric = re.match(_METRIC_IN_ID, metric_id)
    return metric[1] if metric else "metric"


def _reason(scope: Scope) -> str:
    if scope.strictest:
        return markers.EXCEPTION
    return markers.CREDENTIAL if scope.source else markers.QUERY_NOT_SENT


def _record(scope: Scope, record: Json, where: str) -> None:
    scope.screen(record, catalogue.EXCEPTION, where)
    claimed = record.get("exception_type")
    if type(claimed) is str and not re.fullmatch(_TYPE, claimed):
        scope.unclassified(record, "exception_type", where)
    texts = {name: record[name] for name in _TEXTS if type(record.get(name)) is str}
    for name, text in texts.items():
        if scope.strictest or (not scope.source and re.search(_SIGNS_OF_SQL, text)):
            scope.withhold(record, name, where, _reason(scope))
            if "exception_type" not in record and (raised := _exception_type(texts)):
                record["exception_type"] = raised
        elif (masked := scope.masker.text(text)) != text:
            record[name] = masked
            scope.declare(where + name, markers.CREDENTIAL)


def _exception_type(texts: dict[str, str]) -> str | None:
    """The outermost exception that is not one of GX's wrappers, or else the first raised."""
    chain: list[str] = re.findall(_TYPE_AFTER_FRAMES, texts.get("exception_traceback", ""))
    if not chain:
        named = re.match(r"([A-Z]\w*(?:Error|Exception)): ", texts.get("exception_message", ""))
        return named[1] if named else None
    foreign = [name for name in chain if not name.startswith("great_expectations.")]
    return foreign[-1] if foreign else chain[0]
