"""Plants a credential in each string position of real results, and sends each altered result.

`devtools.compare` runs this once with each plugin. It prints one JSON object: for each planted
secret, where it stood.
"""

import contextlib
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

FORMS = {
    "a URL's password": "postgresql://ann:{}@db.example.com/shop",
    "a URL's token": "https://example.com/a.csv?token={}",
    "an ODBC password": "Server=db;Uid=ann;Pwd={};",
    "a presigned URL": "https://b.s3.amazonaws.com/a.csv?X-Amz-Expires=60&X-Amz-Signature={}",
    "an OAuth signature": "https://example.com/a.csv?oauth_signature={}",
}
NAMES = ("password", "api_key", "token", "clientSecret", "Authorization")
RUNS = (
    *("frame, COMPLETE with rows", "query asset", "one month's file", "named frame", "errors"),
    *("parameters", "other actions", "run-time query"),
)
# These lead from a result to the whole project and its data.
_NOT_OF_THE_RESULT = ("context", "data_asset", "validator", "engine", "datasource", "store")
_ABSENT = object()

# The place, the secret to look for, and the change: a container, a key and its new value.
Planting = tuple[str, str, Any, Any, Any]


def containers(node: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any, bool]]:
    """Yields each dict and list in a result, and whether it may take a new key."""
    if id(node) in seen:
        return
    seen.add(id(node))
    if isinstance(node, (list, tuple)):
        if isinstance(node, list):
            yield path, node, False
        for index, item in enumerate(node):
            yield from containers(item, f"{path}[{index}]", seen)
        return
    is_gx = type(node).__module__.startswith(("great_expectations", "convalesce_emit_gx"))
    for fields in (node, getattr(node, "__dict__", None) if is_gx else None):
        if isinstance(fields, dict) and not isinstance(node, type):
            yield path, fields, fields is node
            for key, value in list(fields.items()):
                if not _name(key).endswith(_NOT_OF_THE_RESULT) or key == "action_context":
                    yield from containers(value, f"{path}.{_name(key)}", seen)


def plantings(result: Any, ingest_key: str) -> Iterator[Planting]:
    for path, container, is_open in list(containers(result, "", set())):
        keys = list(container) if isinstance(container, dict) else range(len(container))[:1]
        for key in keys:
            if type(container[key]) is str:
                for form, template in FORMS.items():
                    place = f"{path}.{_name(key)}, as {form}"
                    yield place, _secret(place), container, key, template.format(_secret(place))
                place = f"{path}.{_name(key)}, as our ingest key"
                # The key is the same everywhere, so a tag behind it tells the places apart.
                tagged = f"{ingest_key} {_secret(place)}"
                yield place, tagged, container, key, tagged
        if is_open:
            for name in NAMES:
                place = f"{path}, under a new key {name}"
                yield place, _secret(place), container, name, _secret(place)
            place = f"{path}, as a key"
            yield (
                place,
                _secret(place),
                container,
                FORMS["a URL's password"].format(_secret(place)),
                1,
            )


@contextlib.contextmanager
def planted(container: Any, key: Any, value: Any) -> Iterator[None]:
    before = container.get(key, _ABSENT) if isinstance(container, dict) else container[key]
    container[key] = value
    try:
        yield
    finally:
        if before is _ABSENT:
            del container[key]
        else:
            container[key] = before


def _name(key: Any) -> str:
    """GX's keys contain the time of the run, which differs between the two plugins' runs."""
    return str(key)[:40] if isinstance(key, (str, int)) else type(key).__name__


def _secret(place: str) -> str:
    return "Zq" + hashlib.sha256(place.encode()).hexdigest()[:22]


def main() -> None:
    from convalesce_emit_gx.action import ConvalesceValidationAction
    from devtools.compare_runs import other_actions, runs
    from tests.gx.project import Project

    folder, ingest_key = Path(sys.argv[1]), os.environ["CONVALESCE_INGEST_KEY"]
    send: Callable[..., Any] = ConvalesceValidationAction.run
    places: dict[str, str] = {}

    def send_each(action: Any, *arguments: Any, **keywords: Any) -> Any:
        for place, secret, *change in plantings(
            (action, arguments, *keywords.values()), ingest_key
        ):
            if secret not in places:  # Most places recur in every run.
                places[secret] = f"{name}: {place}"
                # A plugin that gives up on an altered result has hidden the secret.
                with planted(*change), contextlib.suppress(Exception):
                    send(action, *arguments, **keywords)
        return send(action, *arguments, **keywords)

    ConvalesceValidationAction.run = send_each
    for name, run in runs():
        if name in RUNS:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            run(Project(folder, saved=run is other_actions))
    print(json.dumps(places))


if __name__ == "__main__":
    main()
