"""The one object that the rules call to mask credentials."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from convalesce_rules.credentials.own import OwnSecrets
from convalesce_rules.credentials.policies import Kind, kind_under
from convalesce_rules.credentials.spans import MASK, lazy, settle
from convalesce_rules.credentials.sql import mask_sql
from convalesce_rules.credentials.text import mask_connection, mask_text

Declare = Callable[[str, str], None]

CREDENTIAL_MASKED = "credential masked"
OWN_SECRET_MASKED = "ingest key masked"
SECRET_REDACTED = "secret redacted"

_DEEPEST = 100
_LONGEST_REMEMBERED = 4096
_REMEMBERED_CHARACTERS = 500_000
_ENTRY_COST = 64

_URL_PATH = lazy(r"""(?i)(https?://[^\s/'"]{1,300}/|url: /)[^\s'"<>)]+""")
_DATA_DOCS = ("update_data_docs", "UpdateDataDocsAction")


def _mask_outcome(text: str) -> str:
    """Any URL that an action called may be a webhook, whose path is its secret."""
    masked = mask_text(text)
    return _URL_PATH().sub(rf"\1{MASK}", masked) if "/" in masked else masked


class _Scanner:
    """One way to mask text, with a bounded memory of short texts found clean."""

    def __init__(self, mask: Callable[[str], str], own: OwnSecrets) -> None:
        self._mask = mask
        self._own = own
        self._remembered = 0
        self.clean: set[str] = set()

    def scan(self, text: str) -> str:
        if text in self.clean:
            return text
        masked = settle(text, self._mask_once)
        if masked is text and len(text) <= _LONGEST_REMEMBERED:
            self._remembered += len(text) + _ENTRY_COST
            if self._remembered > _REMEMBERED_CHARACTERS:
                self._remembered = 0
                self.clean.clear()
            self.clean.add(text)
        return masked

    def _mask_once(self, text: str) -> str:
        return self._mask(self._own.mask(text))


class Masker:
    """Masks credentials, and the given secrets of our own wherever they turn up.

    Text comes back as the same object when nothing was masked. Trees are changed in place, with
    one call to `declare(path, reason)` for each change. Masking twice equals masking once.
    """

    def __init__(self, own_secrets: Iterable[str] = ()) -> None:
        self._own = own = OwnSecrets(own_secrets)
        self._open = _Scanner(partial(mask_text, sure=True), own)
        self._text = _Scanner(mask_text, own)
        self._sql = _Scanner(mask_sql, own)
        self._scanners = {
            Kind.OPEN: self._open,
            Kind.TEXT: self._text,
            Kind.OPTIONS: self._text,
            Kind.SQL: self._sql,
            Kind.CONNECTION: _Scanner(mask_connection, own),
            Kind.OUTCOME: _Scanner(_mask_outcome, own),
        }
        self._kinds: dict[Kind, dict[str, Kind]] = {kind: {} for kind in Kind}

    def text(self, text: str) -> str:
        return self._text.scan(text)

    def sql(self, sql: str) -> str:
        return self._sql.scan(sql)

    def tree(self, value: Any, path: str, declare: Declare) -> Any:
        """Mask unmistakable credentials inside strings; nothing is judged by its name."""
        return self._walk(value, Kind.OPEN, path, declare, 0)

    def batch_spec(self, spec: Any, path: str, declare: Declare) -> Any:
        return self._walk(spec, Kind.OPTIONS, path, declare, 0)

    def actions(self, actions: Any, path: str, declare: Declare) -> Any:
        return self._walk(actions, Kind.ACTION, path, declare, 0)

    def action_results(self, value: Any, path: str, declare: Declare) -> Any:
        """1.x gives `{"data": [[action, outcome], ...]}`, and 0.x `{action name: outcome}`."""
        if not isinstance(value, dict):
            return self._walk(value, Kind.UNKNOWN, path, declare, 0)
        for name, entry in value.items():
            if name == "data" and isinstance(entry, list):
                for index, pair in enumerate(entry):
                    entry[index] = self._action_and_outcome(pair, f"{path}.data[{index}]", declare)
            else:
                where = f"{path}.{self._open.scan(str(name))}"
                value[name] = self._outcome(entry, _field(entry, "class"), where, declare)
        self._mask_keys(value, path, declare)
        return value

    def _action_and_outcome(self, pair: Any, path: str, declare: Declare) -> Any:
        if not isinstance(pair, list) or len(pair) != 2:
            return self._walk(pair, Kind.ACTION, path, declare, 0)
        pair[0] = self._walk(pair[0], Kind.ACTION, f"{path}[0]", declare, 0)
        pair[1] = self._outcome(pair[1], _field(pair[0], "type"), f"{path}[1]", declare)
        return pair

    def _outcome(self, outcome: Any, action_type: Any, path: str, declare: Declare) -> Any:
        reasons: dict[str, None] = {}
        kind = Kind.OPEN if action_type in _DATA_DOCS else Kind.OUTCOME
        outcome = self._walk(outcome, kind, path, lambda _, why: reasons.setdefault(why), 0)
        # Outcomes are keyed by result identifiers, which can hold a partition's value.
        for reason in reasons:
            declare(path, reason)
        return outcome

    def _walk(self, value: Any, kind: Kind, path: str, declare: Declare, depth: int) -> Any:
        if isinstance(value, str):
            scanner = self._scanners.get(kind)
            if scanner is None:
                return _withhold(value, path, declare)
            masked = scanner.scan(value)
            if masked is not value:
                declare(path, self._reason(value))
            return masked
        if not isinstance(value, (dict, list)):
            return _withhold(value, path, declare) if kind is Kind.SECRET else value
        if kind >= Kind.UNKNOWN or depth > _DEEPEST:
            return _withhold(value, path, declare)
        if isinstance(value, list):
            self._walk_list(value, kind, path, declare, depth + 1)
        elif not _is_marker(value):
            self._walk_dict(value, kind, path, declare, depth + 1)
        return value

    def _walk_list(
        self, items: list[Any], kind: Kind, path: str, declare: Declare, depth: int
    ) -> None:
        for index, item in enumerate(items):
            if isinstance(item, (str, dict, list)):
                items[index] = self._walk(item, kind, f"{path}[{index}]", declare, depth)

    def _walk_dict(
        self, fields: dict[Any, Any], kind: Kind, path: str, declare: Declare, depth: int
    ) -> None:
        clean_keys = self._open.clean
        keys_are_clean = True
        for key, value in fields.items():
            name = key
            if key not in clean_keys:
                name = self._open.scan(str(key))
                keys_are_clean = keys_are_clean and name == key
            if value:
                under = kind_under(kind, name)
                fields[key] = self._walk(value, under, f"{path}.{name}", declare, depth)
        if not keys_are_clean:
            self._mask_keys(fields, path, declare)

    def _mask_keys(self, fields: dict[Any, Any], path: str, declare: Declare) -> None:
        for key in [key for key in fields if isinstance(key, str)]:
            masked = self._open.scan(key)
            if masked is not key:
                # Keys that differed only in their credentials must not overwrite each other.
                if masked in fields:
                    masked = f"{MASK} {len(fields)} {list(fields).index(key)}"
                fields[masked] = fields.pop(key)
                declare(f"{path}.{masked}", self._reason(key))

    def _reason(self, text: str) -> str:
        return OWN_SECRET_MASKED if self._own.appear_in(text) else CREDENTIAL_MASKED


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _is_marker(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.get("redacted") is True
        and (len(value) == 1 or (len(value) == 2 and type(value.get("count")) is int))
    )


def _withhold(value: Any, path: str, declare: Declare) -> Any:
    if not value or value is True or value == MASK or _is_marker(value):
        return value
    declare(path, SECRET_REDACTED)
    return (
        {"redacted": True, "count": len(value)} if isinstance(value, list) else {"redacted": True}
    )
