"""Finds the validations in a document or a chunk, and records what a host knows about them.

Beside `payload` and `excluded`, a document may have two private keys, which are never sent:

- `context`: by validation key, what the rules need but the payload does not show.
  `parameter_arguments` names, by expectation index, the arguments filled from parameters, and
  `parameters_unknown` says that any may have been. `expectations` has `note_expectation`'s facts.
  `pivoted` lists the columns after whose values a frame's columns are named.
  In a chunk, `suite` is the validation's identity and `first` its first expectation's index.
- `chunk`: the `salt` for batch tokens and the `dataset_name` that all chunks share, and
  `unlisted` in a first chunk that had no room to give every validation's identity. A whole
  document has it only to give a `dataset_name` of false, which stands for one that is not known.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from convalesce_rules.document.expectations import COLUMN_ARGUMENTS, PARAMETER_FIELDS
from convalesce_rules.document.markers import Json, child, is_marker
from convalesce_rules.errors import MalformedDocument
from convalesce_rules.text.names import Secrecy, secrecy
from convalesce_rules.text.spans import lazy

RUN_RESULTS = "kwargs.checkpoint_result.run_results"
LONE_SUITE = "kwargs.validation_result_suite"
# A result's key up to its batch id: `Identifier::suite/run/20240131T120000.000000Z/`. The time may
# come twice, since a run may be named after it.
_BEFORE_BATCH_ID = lazy(r"(?s)\w+::.*?(?:/\d{8}T\d{6}\.\d{6}Z)+/")
_NEVER_PARAMETERS = frozenset({*COLUMN_ARGUMENTS, "batch_id", "result_format"})


class Validation:
    """One suite result, or the part of it that a chunk contains.

    `key` is its key in `run_results`. A 0.x or forwarded event has just one result, which is
    `lone` and has an empty key. `body` is the result itself, and `identity` contains its names.
    """

    __slots__ = ("batch_spec", "body", "context", "definition", "identity", "key", "lone", "meta")

    def __init__(self, key: str, body: Json, context: Json, *, lone: bool = False) -> None:
        self.key = key
        self.body = body
        self.context = context
        self.lone = lone
        self.identity = body if "meta" in body or not context else child(context, "suite") or body
        self.meta = child(self.identity, "meta")
        self.batch_spec = child(self.meta, "batch_spec") or child(self.meta, "batch_kwargs")
        self.definition = child(self.meta, "active_batch_definition")

    @property
    def path(self) -> str:
        return LONE_SUITE if self.lone else f"{RUN_RESULTS}.{self.key}"

    @property
    def suite(self) -> str | None:
        return _name(self.identity, "suite_name") or _name(self.meta, "expectation_suite_name")

    @property
    def datasource(self) -> str | None:
        return _name(self.definition, "datasource_name") or self._names_before_0_13()[0]

    @property
    def asset(self) -> str | None:
        return _name(self.definition, "data_asset_name") or self._names_before_0_13()[1]

    def _names_before_0_13(self) -> tuple[str | None, str | None]:
        """Gives the datasource and the asset of an imported result from before GX 0.13."""
        request, asset = child(self.meta, "batch_kwargs"), self.meta.get("data_asset_name")
        if type(asset) is str and asset.count("/") >= 2:  # datasource/generator/asset
            asset = dict(zip(("datasource", "generator", "generator_asset"), asset.split("/", 2)))
        named = asset if type(asset) is dict else {"generator_asset": asset}
        return (
            _name(request, "datasource") or _name(named, "datasource"),
            _name(request, "data_asset_name")
            or _name(named, "generator_asset")
            or _name(request, "table"),
        )

    @property
    def success(self) -> bool | None:
        success = self.identity.get("success")
        return success if type(success) is bool else None

    @property
    def results(self) -> list[Json]:
        results = self.body.get("results")
        return [each for each in results if type(each) is dict] if type(results) is list else []

    @property
    def frame(self) -> list[Any]:
        """All that the document says of it, but for its expectations' results."""
        has_results = type(self.body.get("results")) is list
        body = {**self.body, "results": None} if has_results else self.body
        return [self.key, body, self.context.get("suite"), self.pivoted]

    @property
    def pivoted(self) -> list[Any]:
        """The columns whose values `pivot` made into names."""
        names = self.context.get("pivoted")
        return names if type(names) is list else []

    @property
    def first(self) -> int:
        """The index that this document's first expectation has in the merged result."""
        first = self.context.get("first")
        return first if type(first) is int else 0

    def notes(self, index: int) -> Json:
        """Gives what `note_expectation` recorded, by the index in the merged result."""
        return child(child(self.context, "expectations"), str(index))

    def defaults(self, index: int) -> Json:
        return child(self.notes(index), "defaults")

    @property
    def parameters(self) -> Json:
        given: Json = {}
        for group in map(self.body.get, PARAMETER_FIELDS):
            if group and type(group) is dict and not is_marker(group):
                given.update(group)
        return given

    def filled_from_parameters(
        self, index: int, expectation_result: Json, values: list[Any]
    ) -> list[str]:
        """Lists an expectation's arguments that may have come from run-time parameters.

        They are those that the host or GX noted, and those that equal one of the parameters'
        `values`.
        """
        config = child(expectation_result, "expectation_config")
        noted = child(self.context, "parameter_arguments").get(str(index))
        filled = [*noted] if type(noted) is list else []
        for meta in (child(config, "meta"), child(expectation_result, "meta")):
            filled += child(meta, "substituted_parameters")
        unknown = self.context.get("parameters_unknown")
        values = [value for value in values if type(value) is not bool]
        return [
            name
            for name, value in child(config, "kwargs").items()
            if name not in _NEVER_PARAMETERS
            and (name in filled or (not _is_flag(value) and (unknown or value in values)))
        ]


def validations(document: Json) -> list[Validation]:
    """Lists the validations that a document contains, in order."""
    kwargs = child(child(document, "payload"), "kwargs")
    contexts = child(document, "context")
    found = [
        Validation(key, body, child(contexts, key))
        for key, body in run_results(kwargs).items()
        if type(body) is dict
    ]
    lone = kwargs.get("validation_result_suite")
    if type(lone) is dict:
        found.append(Validation("", lone, child(contexts, ""), lone=True))
    return found


def envelope_of(document: Json) -> list[Any]:
    """Gives all that a document sends, but for the insides of its validations."""
    payload = document["payload"]
    kwargs = child(payload, "kwargs")
    return [
        document["excluded"],
        _without_objects(payload, ["kwargs"]),
        _without_objects(kwargs, ["checkpoint_result", "validation_result_suite"]),
        _without_objects(child(kwargs, "checkpoint_result"), ["run_results"]),
        _without_objects(run_results(kwargs), run_results(kwargs)),
    ]


def note_parameters(document: Json, key: str, index: int, arguments: Iterable[str]) -> None:
    """Records that these arguments of a validation's expectation were filled from parameters.

    GX puts a parameter's value into the result and leaves no sign that a person did not write it.
    """
    names = set(arguments)
    if names:
        noted = _context(document, key).setdefault("parameter_arguments", {})
        noted[str(index)] = sorted(names.union(noted.get(str(index), ())))


def note_unknown_parameters(document: Json, key: str) -> None:
    """Records that any argument in a validation may have been filled from a parameter."""
    _context(document, key)["parameters_unknown"] = True


def note_pivot(document: Json, key: str, columns: list[str]) -> None:
    """Records that a validation's frame has columns named after the values of these."""
    _context(document, key)["pivoted"] = columns


def note_unknown_dataset_name(document: Json) -> None:
    """Records that the result may have a `dataset_name` which its sender could not learn."""
    document.setdefault("chunk", {})["dataset_name"] = False


def note_expectation(
    document: Json,
    key: str,
    index: int,
    base_type: str | None = None,
    defaults: Json | None = None,
    *,
    numeric: bool = False,
    parameters: Mapping[str, object] | None = None,
) -> None:
    """Records what an expectation's result does not show.

    `base_type` is the built-in expectation that it extends, and `defaults` the column arguments
    that its class supplies. `numeric` says that its observed value is made of numbers, though
    some travel as text. `parameters` gives the `$PARAMETER` that filled each argument.
    """
    credentials = {
        argument: name
        for argument, name in (parameters or {}).items()
        if type(name) is str and secrecy(name) is not Secrecy.ORDINARY
    }
    given = {
        "base_type": base_type,
        "defaults": defaults,
        "numeric": numeric,
        "credentials": credentials,
    }
    if facts := {name: fact for name, fact in given.items() if fact}:
        noted = _context(document, key).setdefault("expectations", {}).setdefault(str(index), {})
        credentials.update({**noted.get("credentials", {}), **credentials})
        noted.update(facts)


def absent_validations(document: Json, present: list[Validation]) -> list[Validation]:
    """Lists the validations that a document names but does not contain, as a chunk may."""
    contexts = child(document, "context")
    results = run_results(child(document["payload"], "kwargs"))
    has_lone = bool(present) and present[-1].lone
    if not contexts and len(results) + has_lone == len(present):
        return []
    keys = {validation.key for validation in present}
    named = dict.fromkeys([*(() if is_marker(results) else results), *contexts])
    return [
        Validation(key, {}, child(contexts, key), lone=not key) for key in named if key not in keys
    ]


def dataset_name(document: Json) -> str | None:
    """Gives the result's `dataset_name`: empty if it has none, and None if that is not known."""
    name = document["payload"].get("dataset_name")
    if name is None and "chunk" in document:
        name = child(document, "chunk").get("dataset_name")
    if name is None:
        return ""
    return name if type(name) is str else None


def batch_id_in(key: str) -> str:
    start = _BEFORE_BATCH_ID().match(key)
    return key[start.end() :] if start else key


def parts(document: Any) -> tuple[Json, list[Any]]:
    """Gives a document's payload and its `excluded` list, or raises `MalformedDocument`."""
    if type(document) is dict:
        payload, excluded = document.get("payload"), document.get("excluded")
        if type(payload) is dict and type(excluded) is list:
            return payload, excluded
    raise MalformedDocument('a document is {"payload": an object, "excluded": a list}')


def run_results(kwargs: Json) -> Json:
    return child(child(kwargs, "checkpoint_result"), "run_results")


def _context(document: Json, key: str) -> Json:
    context: Json = document.setdefault("context", {}).setdefault(key, {})
    return context


def _without_objects(container: Json, names: Iterable[str]) -> Json:
    return {**container, **{name: None for name in names if type(container.get(name)) is dict}}


def _is_flag(value: Any) -> bool:
    return value is None or type(value) is bool


def _name(container: Json, key: str) -> str | None:
    name = container.get(key)
    return name if type(name) is str and name else None
