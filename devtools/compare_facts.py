"""Which of the published plugin's facts we do not send, and which of those are meant."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Optional

ABSENT = "(absent)"

_OWN_TO_EACH_SENDER = ("observation_id", "emitted_at", "client_version", "excluded")
_CLOCK_FIELDS = ("run_time", "validation_time")
_VARYING = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # an id
    r"|\d{8}T\d{6}\.\d{6}Z"  # a time in one of GX's keys
    r"|(?<= object at )0x[0-9a-f]+"  # an object's address
    r'|(?<=File ")[^"]*(?=/site-packages/)'  # the environment, in a traceback
)


class Difference(NamedTuple):
    path: str
    theirs: Any
    ours: Any


class Deliberate(NamedTuple):
    """A difference that is meant while `switch`, if any, is off.

    `path` is a pattern for "run: path", with `?` added where the plugin sends null.
    `ours` is a pattern for what we send there.
    """

    switch: Optional[str]
    path: str
    ours: str
    why: str


_SAMPLES, _SOURCE = "GX_SEND_SAMPLES", "SEND_SOURCE"
_WITHHELD = r"^\{'redacted': True"
_ABSENT = re.escape(ABSENT)
_EXCEPTION_TEXT = r"\.exception_(message|traceback)$"
_METRIC_ID = r"\.exception_info\.\w*\("

DELIBERATE = [
    Deliberate(None, r"\.slack_webhook$", rf"{_WITHHELD}|\*\*\*", "another action's webhook"),
    Deliberate(None, r"\.renderer$", "class_name", "a renderer's class, not its memory address"),
    Deliberate(
        None,
        r"\.(rendered_content|batch_spec_passthrough)\?$",
        _ABSENT,
        "a null that GX's own JSON leaves out",
    ),
    Deliberate(_SAMPLES, _EXCEPTION_TEXT, _WITHHELD, "exception text, which can quote a value"),
    Deliberate(_SAMPLES, _METRIC_ID, _ABSENT, "a metric's id, cut to its name: it can have values"),
    Deliberate(
        _SAMPLES,
        r"^varied .*\[0\]\.result\.observed_value$",
        _WITHHELD,
        "an observed value that is no number",
    ),
    Deliberate(
        _SAMPLES,
        r"^parameters: .*\.evaluation_parameters\.\w+$",
        _WITHHELD,
        "a run-time parameter",
    ),
    Deliberate(_SAMPLES, r"\.kwargs\.value_set$", _WITHHELD, "a value set, which can have cells"),
    Deliberate(
        _SAMPLES,
        r"^run-time .*\.(batch_id|batch_identifier|batch_identifiers\.\w+)$",
        "redacted",
        "a batch identifier other than a date, and the batch id made from it",
    ),
    Deliberate(_SAMPLES, r"\.action_context\.", _WITHHELD, "what another action has or returned"),
    Deliberate(_SOURCE, r"\.unexpected_index_query$", _WITHHELD, "an index query, which is SQL"),
    Deliberate(_SOURCE, _METRIC_ID, _ABSENT, "a metric's id, cut to its name: it can have a query"),
]


def differences(theirs: dict[str, Any], ours: dict[str, Any]) -> tuple[int, list[Difference]]:
    """How many facts their observation contains, and those that ours lacks or has otherwise."""
    expected = {key: value for key, value in theirs.items() if key not in _OWN_TO_EACH_SENDER}
    expected = _steady(with_references_resolved(expected))
    compared = list(_compare("", expected, _steady(ours)))
    return len(compared), [difference for difference in compared if difference]


def with_references_resolved(node: Any) -> Any:
    return _in_full(node, dict(_shared_objects(node)))


def let_out(secrets: Iterable[str], observations: list[dict[str, Any]]) -> set[str]:
    """Gives the planted secrets that arrived, in a value or in a key."""
    pieces = (json.dumps(one, default=str).split('"') for one in observations)
    texts = (text for piece in pieces for text in piece if "Zq" in text)
    arrived = "\n".join(set(texts))
    return {secret for secret in secrets if secret in arrived}


def why_meant(run: str, difference: Difference, switch_off: Optional[str]) -> Optional[str]:
    place = f"{run}: {difference.path}{'?' if difference.theirs is None else ''}"
    for item in DELIBERATE:
        if (
            item.switch in (None, switch_off)
            and re.search(item.path, place)
            and re.search(item.ours, str(difference.ours))
        ):
            return item.why
    return None


def _shared_objects(node: Any) -> Iterator[tuple[int, Any]]:
    if isinstance(node, dict):
        if "$id" in node:
            yield node["$id"], node
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            yield from _shared_objects(item)


def _in_full(node: Any, shared: dict[int, Any]) -> Any:
    """The published plugin writes a repeated object once, and points at it with `$ref`."""
    if isinstance(node, dict):
        node = shared[node["$ref"]] if "$ref" in node else node
        return {key: _in_full(value, shared) for key, value in node.items() if key != "$id"}
    return [_in_full(item, shared) for item in node] if isinstance(node, list) else node


def _steady(node: Any) -> Any:
    if isinstance(node, dict):
        return {
            _steady(key): "*" if key in _CLOCK_FIELDS and isinstance(value, str) else _steady(value)
            for key, value in node.items()
        }
    if isinstance(node, list):
        return [_steady(item) for item in node]
    return _VARYING.sub("*", node) if isinstance(node, str) else node


def _compare(path: str, theirs: Any, ours: Any) -> Iterator[Optional[Difference]]:
    """One item for each fact: None where it is the same. We may send further keys."""
    if isinstance(theirs, dict) and isinstance(ours, dict) and theirs and not _withheld(ours):
        for key, value in theirs.items():
            yield from _compare(f"{path}.{key}".lstrip("."), value, ours.get(key, ABSENT))
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours) > 0:
        for index, pair in enumerate(zip(theirs, ours)):
            yield from _compare(f"{path}[{index}]", *pair)
    elif theirs == ours and isinstance(theirs, bool) == isinstance(ours, bool):
        yield None
    else:
        yield Difference(path, theirs, ours)


def _withheld(node: dict[str, Any]) -> bool:
    return node.get("redacted") is True
