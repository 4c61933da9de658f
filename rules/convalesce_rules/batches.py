"""Which batch was validated: its spec, its partition values, and the ids built from them."""

from __future__ import annotations

import re
from typing import Any

from . import catalogue, markers, queries
from .document import Validation, child
from .fingerprints import fingerprint
from .markers import Json, is_marker
from .policy import SEND
from .scope import Scope
from .values import hide

_SPEC = "meta.batch_spec."
_SPLITTERS = ("splitter", "partitioner")
_DATE_PARTS = {"year": 9999, "month": 12, "day": 31}
_FRAME_NAMES = r"\w*DataFrame|SQLQuery|<DATAFRAME>"
_TOKEN = r"-?redacted_[0-9a-f]{16}"
_BEFORE_BATCH_ID = r"(?s)\w+::.*?(?:/\d{8}T\d{6}\.\d{6}Z)+/"  # A run may be named after its time.
_IDENTITY_OF_SPEC = (
    "path",
    "batch_identifiers",
    *(f"{splitter}_{part}" for splitter in _SPLITTERS for part in ("method", "kwargs")),
)


class Batch:
    """Reads how a batch was split off before any of that is withheld."""

    def __init__(self, scope: Scope, validation: Validation, salt: bytes) -> None:
        self._scope = scope
        self._salt = salt
        self._ids: dict[str, str] = {}
        datasource, asset = validation.datasource, validation.asset
        self._stem = f"{datasource}-{asset}" if datasource and asset else ""

        meta = child(validation.identity, "meta")
        spec = child(meta, "batch_spec")
        self._path = spec["path"] if type(spec.get("path")) is str else ""
        self._columns: list[Any] = []
        self._by_value = False
        for splitter in _SPLITTERS:
            if method := spec.get(f"{splitter}_method"):
                self._by_value = not re.search("on_year|date_parts|whole_table", str(method))
                options = child(spec, f"{splitter}_kwargs")
                names = options.get("column_names")
                self._columns = names if type(names) is list else [options.get("column_name")]

        self._shown: dict[str, None] = {}
        self._hiding = self._hidden = False
        for holder, name, _ in _partitions(meta):
            for key, value in holder[name].items():
                if is_marker(value) or is_marker(holder[name]):
                    self._hidden = True
                elif self._level(key, value):
                    self._hiding = True
                else:
                    shown = value.items() if _is_date(value) else [(key, value)]
                    self._shown.update(dict.fromkeys(f"-{part}_{text}" for part, text in shown))

    def withhold_partition_values(self, meta: Json) -> None:
        if not self._hiding:
            return
        for holder, name, where in _partitions(meta):
            values = holder[name]
            for key, value in () if is_marker(values) else values.items():
                level = self._level(key, value)
                hide(self._scope, values, key, f"{where}{name}.", level, markers.PARTITION)

    def public_id(self, batch_id: str) -> str:
        """The id itself if it is made of what may cross, or else one with a token in it."""
        if batch_id not in self._ids:
            self._ids[batch_id] = self._public_id(batch_id)
        return self._ids[batch_id]

    def public_key(self, key: str) -> str:
        """A result's identifier: suite, run name, run time and batch id."""
        batch_id = batch_id_in(key)
        if batch_id != key:
            return key.removesuffix(batch_id) + self.public_id(batch_id)
        partitioned = self._hiding or self._hidden or not self._stem
        return self.public_id(key) if partitioned and key else key

    def _public_id(self, batch_id: str) -> str:
        if batch_id in (self._stem, "__none__"):
            return batch_id
        rest, shown = batch_id, ""
        if batch_id.startswith(self._stem):
            rest = batch_id[len(self._stem) :]
            for piece in self._shown:
                if piece in rest:
                    rest = rest.replace(piece, "", 1)
                    shown += piece
        if not self._hiding:
            if not rest or re.fullmatch(_TOKEN, rest):
                return batch_id
            # A block-config id is an unkeyed hash of the identifiers, so guesses can be checked.
            if self._stem and not self._hidden and re.fullmatch("[0-9a-f]{32}", batch_id):
                return batch_id
        stem = self._stem + shown
        return f"{stem}{'-' if stem else ''}redacted_{fingerprint(self._salt, batch_id)}"

    def _level(self, key: str, value: Any) -> int:
        scope = self._scope
        if value is None or (key == "dataframe" and value == "<DATAFRAME>"):
            return SEND
        if not self._by_value and (_is_date_part(key, value) or _is_date(value)):
            return SEND
        of_the_file = not self._by_value or (key == "path" and key not in self._columns)
        if of_the_file and type(value) is str and value in self._path:
            return SEND
        columns = [key] if key in self._columns else self._columns or [None]
        return max(scope.floor, *map(scope.columns.level, columns))


def batch_spec(scope: Scope, meta: Json) -> None:
    """What stays home goes first, so that masking declares nothing about it."""
    if scope.strictest:
        _withhold_from_spec(scope, meta["batch_spec"])
    mask_spec(scope, meta, "batch_spec", "meta.")


def mask_spec(scope: Scope, holder: Json, name: str, where: str) -> None:
    spec, path = holder[name], where + name
    if not scope.source:
        _queries(scope, spec, f"{path}.")
        scope.scan(holder, name, where)
    scope.masker.batch_spec(spec, path, scope.declare)
    if scope.source:
        _queries(scope, spec, f"{path}.")


def batch_id_in(key: str) -> str:
    start = re.match(_BEFORE_BATCH_ID, key)
    return key[start.end() :] if start else key


def identity_of(suite: Json) -> Json:
    """As much of a suite result as the rules need in order to judge a part of it."""
    meta = child(suite, "meta")
    kept = _pick(meta, "expectation_suite_name", "active_batch_definition", "batch_parameters")
    kept["batch_spec"] = _pick(child(meta, "batch_spec"), *_IDENTITY_OF_SPEC)
    return {**_pick(suite, "success", "suite_name"), "meta": kept}


def _pick(holder: Json, *names: str) -> Json:
    return {name: holder[name] for name in names if name in holder}


def _queries(scope: Scope, spec: Json, where: str) -> None:
    options = child(spec, "reader_options")
    queries.asset_query(scope, spec, "query", where)
    for name in ("sql", "query") if options else ():
        queries.asset_query(scope, options, name, f"{where}reader_options.")


def _withhold_from_spec(scope: Scope, spec: Json) -> None:
    scope.screen(spec, catalogue.BATCH_SPEC, _SPEC)
    data = spec.get("batch_data")
    if type(data) is str and not re.fullmatch(_FRAME_NAMES, data):
        scope.unclassified(spec, "batch_data", _SPEC)
    for splitter in _SPLITTERS:
        name = f"{splitter}_kwargs"
        if options := scope.screen_child(spec, name, catalogue.SPLITTER, _SPEC):
            for listed in ("column_names", "date_parts"):
                scope.require_items(options, listed, catalogue.TEXT, f"{_SPEC}{name}.")
    options = child(spec, "reader_options")
    if options.get("params"):
        scope.withhold(options, "params", f"{_SPEC}reader_options.", markers.PARAMETER)
    for holder, name, where in (
        (options, "filters", f"{_SPEC}reader_options."),
        (spec, "sampling_kwargs", _SPEC),
    ):
        if holder.get(name) and scope.columns.level_named_in(str(holder[name])):
            scope.withhold(holder, name, where, markers.COLUMN_VALUES)


def _partitions(meta: Json) -> list[tuple[Json, str, str]]:
    spec = child(meta, "batch_spec")
    name = "batch_identifiers"
    places = (
        (child(meta, "active_batch_definition"), name, "meta.active_batch_definition."),
        (meta, "batch_parameters", "meta."),
        (spec, name, _SPEC),
        (child(spec, "splitter_kwargs"), name, f"{_SPEC}splitter_kwargs."),
        (child(spec, "partitioner_kwargs"), name, f"{_SPEC}partitioner_kwargs."),
    )
    return [place for place in places if child(place[0], place[1])]


def _is_date_part(key: str, value: Any) -> bool:
    if type(value) is str and re.fullmatch("[0-9]{1,4}", value):
        value = int(value)
    return type(value) is int and 0 <= value <= _DATE_PARTS.get(key, -1)


def _is_date(value: Any) -> bool:
    return type(value) is dict and all(_is_date_part(*part) for part in value.items())
