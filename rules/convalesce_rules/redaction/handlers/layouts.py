"""Defines `Layout`: the fields that one kind of object in a result has, and the handler of each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Optional, Protocol

from convalesce_rules.document import markers
from convalesce_rules.document.levels import COUNT
from convalesce_rules.document.markers import Json, is_field_name, is_marker
from convalesce_rules.redaction.handlers import trees
from convalesce_rules.redaction.scope import Scope


class Handler(Protocol):
    """Makes the field `container[name]` safe to send, in place, and declares what it changed.

    `where` is the container's path in the payload, with a dot at its end.
    """

    def __call__(self, scope: Scope, container: Json, name: str, where: str, /) -> None: ...


Types = frozenset[type]

NULL: Types = frozenset({type(None)})
NUMBER = NULL | {int, float}
FLAG = NULL | {bool}
TEXT = NULL | {str}
# A file without a header has numbers for column names.
COLUMN_NAME = TEXT | {int}
OBJECT = NULL | {dict}
LIST = NULL | {list}
SCALAR = NUMBER | FLAG | TEXT
ANY = SCALAR | OBJECT | LIST

_NO_TYPE: Types = frozenset()
_CONTAINERS = (dict, list)


class Field(NamedTuple):
    """One field of a layout. A value of any other type than `types` is unclassified."""

    types: Types
    handler: Handler
    plain: Types
    """The types that need the handler only if the detectors suspect the value."""
    layout: Optional[Layout] = None


Fields = Mapping[str, Field]


class Layout:
    """The fields that one kind of object has. `other` handles any further field.

    While values are withheld, a further field is dropped if its very key could be a value. That
    is any key with `keys_may_be_values`, and otherwise one that is not in lower snake case.
    """

    def __init__(
        self,
        *groups: Fields,
        other: Handler = trees.unclassified,
        keys_may_be_values: bool = False,
        keeps_other_keys: bool = False,
    ) -> None:
        self.fields = {name: field for group in groups for name, field in group.items()}
        self._plain = {name: field.plain for name, field in self.fields.items()}
        self._other = other
        self._keys_may_be_values = keys_may_be_values
        self._keeps_other_keys = keeps_other_keys

    def walk(self, scope: Scope, container: Json, where: str) -> None:
        """Calls the handler of each field that contains more than a clean name, flag or count."""
        plain, suspects = self._plain, scope.suspects
        if suspects:
            scope.mask_keys(container, where, f"{where}*" if scope.hides_unknown else None, plain)
        # A plain loop, because this runs for every object and a comprehension costs a call.
        names = []
        for name, value in container.items():
            if type(value) not in plain.get(name, _NO_TYPE) or (
                suspects and type(value) is str and value in suspects
            ):
                names.append(name)
        if not names or ("redacted" in container and is_marker(container)):
            return
        fields = self.fields
        for name in names:
            if name not in fields:
                self._walk_other(scope, container, name, where)
                continue
            value, field = container[name], fields[name]
            if type(value) not in field.types:
                trees.unclassified(scope, container, name, where)
            elif value or scope.strictest >= COUNT or type(value) not in _CONTAINERS:
                field.handler(scope, container, name, where)

    def handle(self, scope: Scope, container: Json, name: str, where: str) -> None:
        """Handles a field that contains an object of this layout, or text in its place."""
        if type(container[name]) is dict:
            self.walk(scope, container[name], f"{where}{name}.")
        else:
            scope.mask_name(container, name, where + name)

    def field_names(self) -> Iterator[str]:
        """Yields the names of its fields, and of those in the layouts that are nested in it."""
        for name, field in self.fields.items():
            yield name
            yield from field.layout.field_names() if field.layout else ()

    def _walk_other(self, scope: Scope, container: Json, name: str, where: str) -> None:
        if (
            not scope.hides_unknown
            or self._keeps_other_keys
            or (not self._keys_may_be_values and is_field_name(name))
        ):
            self._other(scope, container, name, where)
        else:
            scope.record(scope.check.observed, COUNT, container.pop(name))
            scope.declare(f"{where}*", markers.UNCLASSIFIED)


def scalars(types: Types, names: str | Iterable[str]) -> Fields:
    """Lists fields that contain a name, a flag or a count. `names` has spaces between them."""
    return _each(names, Field(types, _name, types))


def generated(names: str) -> Fields:
    """Lists fields of text that GX makes up, such as ids. A user's `pattern` leaves them alone."""
    return _each(names, Field(TEXT, _generated, TEXT))


def lists(types: Types, names: str) -> Fields:
    """Lists fields that contain a list of names, flags or statistics."""

    def handle(scope: Scope, container: Json, name: str, where: str) -> None:
        items = container[name]
        if not types.issuperset(map(type, items)):
            trees.unclassified(scope, container, name, where)
        elif scope.suspects and str in types:
            for index in range(len(items)):
                scope.mask_name(items, index, where + name)

    return _each(names, Field(LIST, handle, NULL))


def nested(types: Types, names: str, layout: Layout) -> Fields:
    """Lists fields that contain an object of another layout."""
    return _each(names, Field(types, layout.handle, types & SCALAR, layout))


def handled(types: Types, names: str | Iterable[str], handler: Handler) -> Fields:
    """Lists fields that have a handler of their own."""
    return _each(names, Field(types, handler, NULL))


def elsewhere(types: Types, names: str | Iterable[str]) -> Fields:
    """Lists fields that the code which walks their container judges itself."""
    return _each(names, Field(types, _nothing, types))


def _each(names: str | Iterable[str], field: Field) -> Fields:
    return dict.fromkeys(names.split() if isinstance(names, str) else names, field)


def _name(scope: Scope, container: Json, name: str, where: str) -> None:
    scope.mask_name(container, name, where + name)


def _generated(scope: Scope, container: Json, name: str, where: str) -> None:
    column = scope.decision.unknown
    rules = tuple(rule for rule in column.content_rules if not rule.pattern)
    column = column._replace(content_rules=rules)
    container[name] = scope.masked(container[name], where + name, column=column, is_name=True)


def _nothing(scope: Scope, container: Json, name: str, where: str) -> None:
    pass
