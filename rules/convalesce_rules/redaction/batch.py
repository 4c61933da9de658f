"""Decides what happens to a batch's partition values, and to the ids that are built from them.

GX writes `region=north` into the batch's id and the result's key. If that value is hidden, the id
gets a token in its place.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from convalesce_rules.document import markers
from convalesce_rules.document.levels import COUNT, SECRET, SEND, SHAPE
from convalesce_rules.document.markers import Json, child, is_marker
from convalesce_rules.document.validations import Validation, batch_id_in
from convalesce_rules.redaction.checks import Table
from convalesce_rules.redaction.decision import Column, Decision
from convalesce_rules.redaction.repeats import Repeats
from convalesce_rules.text.fingerprints import fingerprint
from convalesce_rules.text.spans import MASK

A_FRAME = {"dataframe": "<DATAFRAME>"}

_SPLITTERS = {"splitter_method": "splitter_kwargs", "partitioner_method": "partitioner_kwargs"}
_DATE_PARTS = {"year": 9999, "month": 12, "day": 31}
_TOKEN = r"-?redacted_[0-9a-f]{16}"


class BatchIdentity:
    """Reads how a validation's batch was split off, before any of that is withheld.

    `min_level` is the least that happens to a value, and `salt` keys the tokens that stand for ids.
    `is_masked` asks the detectors about a value. The ids and paths that change go into `hidden`.
    """

    def __init__(
        self,
        table: Table,
        decision: Decision,
        min_level: int,
        salt: bytes,
        is_masked: Callable[[Any, Column], bool],
        hidden: Repeats,
    ) -> None:
        self._decision = decision
        self._min_level = min_level
        self._salt = salt
        self._hidden = hidden
        self._is_strict = bool(min_level or decision.strictest)
        self._public_ids: dict[str, str] = {}
        datasource, asset = table.names[:2]
        self._stem = f"{datasource}-{asset}" if datasource and asset else ""

        spec = table.validation.batch_spec
        self._path = spec["path"] if type(spec.get("path")) is str else ""
        self.path_columns: list[str] = []
        self.split_columns: list[Any] = []
        self._is_split_by_value = False
        for splitter in _SPLITTERS:
            if method := spec.get(splitter):
                by_date = re.search("on_year|date_parts|whole_table", str(method))
                self._is_split_by_value = not by_date
                options = child(spec, _SPLITTERS[splitter])
                names = options.get("column_names")
                self.split_columns = names if type(names) is list else [options.get("column_name")]

        self._shown_parts: dict[str, None] = {}
        self.hides_a_value = False
        self._came_with_a_hidden_value = False
        partitions = _partitions(table.validation)
        if self._path and decision.strictest:
            self._hide_in_paths(partitions)
        self._is_split_by_day = any(map(_has_day, partitions))
        for values in partitions:
            for key, value in values.items():
                if is_marker(value) or is_marker(values):
                    self._came_with_a_hidden_value = True
                elif self.column(key, value).level or is_masked(value, decision.column(key)):
                    self.hides_a_value = True
                else:
                    shown = value.items() if _is_date(value) else [(key, value)]
                    self._shown_parts.update({f"-{part}_{text}": None for part, text in shown})

    def column(self, key: str, value: Any) -> Column:
        """Decides for one partition value."""
        decision = self._decision
        if value is None or (key == "dataframe" and value == "<DATAFRAME>"):
            return decision.unknown.at(SEND)
        names = [key] if key in self.split_columns else self.split_columns or [None]
        column = max(map(decision.column, names), key=lambda each: each.level)
        named = decision.column(key)
        if named.level == SECRET or named.is_credential_value(value):
            return column.at(SECRET)
        if not self._is_split_by_value and (_is_date_part(key, value) or _is_date(value)):
            # A month says little of one row, so a rule for the whole asset leaves it.
            hidden = column.name and (self._is_split_by_day or decision.level_by_name(column.name))
            return column.at(COUNT if hidden and column.level else SEND)
        is_path = key == "path" and key not in self.split_columns
        if (is_path or not self._is_split_by_value) and type(value) is str and value in self._path:
            return named if decision.level_by_name(key) else column.at(SEND)
        return column.at(COUNT if column.level == SHAPE else max(self._min_level, column.level))

    def public_id(self, batch_id: str) -> str:
        """Gives a batch's id as it may cross: unchanged, or with a token for what is hidden."""
        if batch_id == self._stem or not (self._is_strict or self.hides_a_value):
            return batch_id
        if batch_id not in self._public_ids:
            self._public_ids[batch_id] = public = self._public_id(batch_id)
            # Under a rule, all free text that could repeat the id is withheld anyway.
            if public != batch_id and not self._is_strict:
                self._hidden.add_name(batch_id, public, markers.PARTITION)
        return self._public_ids[batch_id]

    def public_key(self, key: str) -> str:
        """Gives a result's key as it may cross. It ends with the batch's id."""
        batch_id = batch_id_in(key)
        if batch_id != key:
            return key.removesuffix(batch_id) + self.public_id(batch_id)
        may_spell_a_value = self.hides_a_value or self._came_with_a_hidden_value or not self._stem
        return self.public_id(key) if may_spell_a_value and key else key

    def _public_id(self, batch_id: str) -> str:
        if batch_id == "__none__":
            return batch_id
        rest, shown = batch_id, ""
        if batch_id.startswith(self._stem):
            rest = batch_id[len(self._stem) :]
            for part in self._shown_parts:
                if part in rest:
                    rest = rest.replace(part, "", 1)
                    shown += part
        if not self.hides_a_value:
            if not rest or re.fullmatch(_TOKEN, rest):
                return batch_id
            # A block-config id is an unkeyed hash of the identifiers, so guesses can be checked.
            is_hash = re.fullmatch("[0-9a-f]{32}", batch_id)
            if is_hash and self._stem and not self._came_with_a_hidden_value:
                return batch_id
        stem = self._stem + shown
        return f"{stem}{'-' if stem else ''}redacted_{fingerprint(self._salt, batch_id)}"

    def _hide_in_paths(self, partitions: list[Json]) -> None:
        """Masks covered values in the batch's paths, as in a folder `region=north`."""
        decision = self._decision
        pairs = re.findall(r"([^/\\=?&]+)=([^/\\?&]+)", self._path)
        masks = {f"{k}={v}": f"{k}={MASK}" for k, v in pairs if decision.column(k).level}
        self.path_columns = [key for key, _ in pairs]
        paths = {self._path}
        for key, value in (item for values in partitions for item in values.items()):
            if type(value) is str and key == "path":
                paths.add(value)
            elif type(value) is str and value and decision.level_by_name(key):
                masks[value] = MASK
        for path in paths:
            public = path
            for old, new in masks.items():
                public = public.replace(old, new)
            if public != path:
                self._hidden.add_name(path, public, markers.PARTITION)


def _partitions(validation: Validation) -> list[Json]:
    """Gives the batch's identifiers from each place in which GX writes them."""
    spec = validation.batch_spec
    found = [
        validation.definition.get("batch_identifiers"),
        validation.meta.get("batch_parameters"),
    ]
    for container in (spec, spec.get("splitter_kwargs"), spec.get("partitioner_kwargs")):
        if type(container) is dict:
            found.append(container.get("batch_identifiers"))
    return [values for values in found if values and type(values) is dict and values != A_FRAME]


def _has_day(values: Json) -> bool:
    return any("day" in (value if _is_date(value) else [key]) for key, value in values.items())


def _is_date_part(key: str, value: Any) -> bool:
    if type(value) is str and re.fullmatch("[0-9]{1,4}", value):
        value = int(value)
    return type(value) is int and 0 <= value <= _DATE_PARTS.get(key, -1)


def _is_date(value: Any) -> bool:
    return type(value) is dict and all(_is_date_part(*part) for part in value.items())
