"""The one object that the rules call to mask credentials."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from functools import partial
from itertools import count
from typing import Any

from convalesce_rules.credentials.own import OwnSecrets
from convalesce_rules.credentials.positions import Kind, kind_under
from convalesce_rules.credentials.spans import MASK, Reading, lazy, mentions, settle
from convalesce_rules.credentials.sql import mask_sql
from convalesce_rules.credentials.statements import mask_message
from convalesce_rules.credentials.text import mask_connection, mask_text
from convalesce_rules.markers import CREDENTIAL, is_marker, marker_for

Declare = Callable[[str, str], None]

OWN_SECRET_MASKED = "ingest key masked"
SECRET_REDACTED = "secret redacted"

_DEEPEST = 100
_LONGEST_REMEMBERED = 4096
_REMEMBERED_CHARACTERS = 500_000
_ENTRY_COST = 64
_REMEMBERED_KEYS = 2048
_LONGEST_REMEMBERED_KEY = 128
_NOTHING: frozenset[str] = frozenset()

# Reading a member from its enum costs more than the rest of a step through a tree.
_OPEN, _OPTIONS, _ACTION, _UNKNOWN = Kind.OPEN, Kind.OPTIONS, Kind.ACTION, Kind.UNKNOWN
_NUMBERS = frozenset({int, float, bool})
_NO_OUTCOMES: tuple[Any, ...] = ({"data": []}, {}, None)

_URL_PATH = lazy(r"""(?i)(https?://[^\s/?'"]{1,300}[/?]|url: /)[^\s'"<>)]+""")
# These return links to results, under names that the user chose.
_STORING_ACTIONS = ("update_data_docs", "UpdateDataDocsAction", "StoreValidationResultAction")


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
        self._open = _Scanner(partial(mask_text, reading=Reading.PROSE), own)
        self._text = _Scanner(mask_message, own)
        self._sql = _Scanner(mask_sql, own)
        self._scanners = {
            Kind.OPEN: self._open,
            Kind.TEXT: self._text,
            Kind.OPTIONS: self._text,
            Kind.SQL: self._sql,
            Kind.CONNECTION: _Scanner(mask_connection, own),
            Kind.OUTCOME: _Scanner(_mask_outcome, own),
        }
        # For each kind of dict: a clean key, and the texts known to be clean under it.
        self._clean_under: list[dict[str, Container[str]]] = [{} for _ in Kind]

    def text(self, text: str) -> str:
        return self._text.scan(text)

    def sql(self, sql: str) -> str:
        return self._sql.scan(sql)

    def tree(self, value: Any, path: str, declare: Declare) -> Any:
        """Mask unmistakable credentials inside strings; nothing is judged by its name."""
        return self._walk(value, _OPEN, path, declare, 0) if value else value

    def batch_spec(self, spec: Any, path: str, declare: Declare) -> Any:
        if type(spec) is dict:
            self._walk_dict(spec, _OPTIONS, path, declare, 1)
            return spec
        return self._walk(spec, _OPTIONS, path, declare, 0)

    def actions(self, actions: Any, path: str, declare: Declare) -> Any:
        return self._walk(actions, _ACTION, path, declare, 0)

    def action_results(self, value: Any, path: str, declare: Declare) -> Any:
        """1.x gives `{"data": [[action, outcome], ...]}`, and 0.x `{action name: outcome}`."""
        if value in _NO_OUTCOMES or is_marker(value):
            return value
        if not isinstance(value, dict):
            return self._walk(value, Kind.UNKNOWN, path, declare, 0)
        for name, entry in value.items():
            if name == "data" and isinstance(entry, list):
                for index, pair in enumerate(entry):
                    entry[index] = self._action_and_outcome(pair, f"{path}.data[{index}]", declare)
            else:
                where = f"{path}.{self._open.scan(str(name))}"
                action_type = entry.get("class") if isinstance(entry, dict) else None
                value[name] = self._outcome(entry, action_type, [], where, declare)
        self._mask_keys(value, path, declare)
        return value

    def _action_and_outcome(self, pair: Any, path: str, declare: Declare) -> Any:
        if not isinstance(pair, list) or len(pair) != 2:
            return self._walk(pair, Kind.ACTION, path, declare, 0)
        action = pair[0]
        given = dict(action) if isinstance(action, dict) else {}
        pair[0] = self._walk(action, Kind.ACTION, f"{path}[0]", declare, 0)
        withheld = [v for k, v in given.items() if isinstance(v, str) and is_marker(action.get(k))]
        pair[1] = self._outcome(pair[1], given.get("type"), withheld, f"{path}[1]", declare)
        return pair

    def _outcome(
        self, outcome: Any, action_type: Any, withheld: list[str], path: str, declare: Declare
    ) -> Any:
        """`withheld` are the action's own settings, which it may well repeat."""
        reasons: dict[str, None] = {}
        kind = Kind.OPEN if action_type in _STORING_ACTIONS else Kind.OUTCOME
        outcome = self._walk(outcome, kind, path, lambda _, why: reasons.setdefault(why), 0)
        if withheld and mentions(repr(outcome), [repr(text)[1:-1] for text in withheld]):
            outcome = Masker(withheld).tree(
                outcome, path, lambda *_: reasons.setdefault(CREDENTIAL)
            )
        # Outcomes are keyed by result identifiers, which can hold a partition's value.
        for reason in reasons:
            declare(path, reason)
        return outcome

    def _walk(self, value: Any, kind: Kind, path: str, declare: Declare, depth: int) -> Any:
        shape = type(value)
        if shape is dict or shape is list:
            if kind >= _UNKNOWN or depth > _DEEPEST:
                return _withhold(value, path, declare)
            if shape is dict:
                self._walk_dict(value, kind, path, declare, depth + 1)
            else:
                self._walk_list(value, kind, path, declare, depth + 1)
            return value
        scanner = self._scanners.get(kind)
        if scanner is not None and isinstance(value, str):
            masked = scanner.scan(value)
            if masked is not value:
                declare(path, self._reason(value))
            return masked
        if isinstance(value, (int, float)) and kind is not Kind.SECRET:
            return value
        return _withhold(value, path, declare)

    def _walk_list(
        self, items: list[Any], kind: Kind, path: str, declare: Declare, depth: int
    ) -> None:
        for index, item in enumerate(items):
            if item and type(item) not in _NUMBERS:
                items[index] = self._walk(item, kind, f"{path}[{index}]", declare, depth)

    def _walk_dict(
        self, fields: dict[Any, Any], kind: Kind, path: str, declare: Declare, depth: int
    ) -> None:
        clean_under = self._clean_under[kind]
        keys_are_clean = True
        for key, value in fields.items():
            name = key
            clean = clean_under.get(key)
            if clean is None:
                name = self._learn_key(key, kind)
                keys_are_clean = keys_are_clean and name == key
            elif type(value) is str and value in clean:
                continue
            if value:
                under = kind_under(kind, name)
                fields[key] = self._walk(value, under, f"{path}.{name}", declare, depth)
        if not keys_are_clean:
            self._mask_keys(fields, path, declare)

    def _learn_key(self, key: Any, kind: Kind) -> str:
        """The key as a path may show it."""
        name = self._open.scan(str(key))
        if name == key and len(name) <= _LONGEST_REMEMBERED_KEY:
            clean_under = self._clean_under[kind]
            if len(clean_under) >= _REMEMBERED_KEYS:
                clean_under.clear()
            scanner = self._scanners.get(kind_under(kind, name))
            clean_under[name] = scanner.clean if scanner else _NOTHING
        return name

    def _mask_keys(self, fields: dict[Any, Any], path: str, declare: Declare) -> None:
        spare_names = (f"{MASK} {number}" for number in count(2))
        for key in [key for key in fields if isinstance(key, str)]:
            masked = self._open.scan(key)
            if masked is not key:
                # Keys that differed only in their credentials must not overwrite each other.
                while masked in fields:
                    masked = next(spare_names)
                fields[masked] = fields.pop(key)
                declare(f"{path}.{masked}", self._reason(key))

    def _reason(self, text: str) -> str:
        return OWN_SECRET_MASKED if self._own.appear_in(text) else CREDENTIAL


def _withhold(value: Any, path: str, declare: Declare) -> Any:
    if not value or value is True or value == MASK or is_marker(value):
        return value
    declare(path, SECRET_REDACTED)
    return marker_for(value)
