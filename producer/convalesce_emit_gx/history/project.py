"""Reads a great_expectations.yml of either major: where its stores are, and its datasources."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from string import Template
from types import SimpleNamespace
from typing import Any, NamedTuple, Optional
from urllib.parse import urlencode

import yaml

from convalesce_emit_gx.gx.datasources import Facts, datasource_facts
from convalesce_emit_gx.serialize.containers import part
from convalesce_events.errors import SettingsError

# The second is its name up to GX 0.8.
_FOLDER_BACKENDS = ("TupleFilesystemStoreBackend", "FixedLengthTupleFilesystemStoreBackend")


class Project(NamedTuple):
    """A GX project's folders of results and suites, and its datasources' facts by name."""

    results: Path
    suites: Optional[Path]
    datasources: dict[str, Facts]


def read_project(path: Path) -> Project:
    """Reads a project's configuration file, or raises `SettingsError` or `OSError`."""
    config = _read_yaml(path)
    stores = _Stores(path, config)
    name = config.get("validation_results_store_name") or config.get("validations_store_name")
    if name is None:
        raise SettingsError(f"{path} names no store of results: give the folder that has them")
    results = stores.folder(name)
    if results is None:
        raise SettingsError(
            f"{path} does not keep its results in a folder: copy the store's files "
            "to one, for example with `aws s3 sync`, and import that folder"
        )
    suites = None
    with contextlib.suppress(SettingsError):  # without them, more is withheld
        suites = stores.folder(config.get("expectations_store_name"))
    datasources = {
        name: facts
        for section in (config.get("datasources"), config.get("fluent_datasources"))
        for name, written in (section.items() if isinstance(section, dict) else ())
        if (facts := _facts(written, stores))
    }
    return Project(results, suites, datasources)


class _Stores:
    """Finds stores' folders as GX does: a `${VARIABLE}` is the environment's, or else a file's."""

    def __init__(self, path: Path, config: Mapping[str, Any]) -> None:
        self._path = path
        self._config = config

    def folder(self, name: object) -> Optional[Path]:
        backend = part(self._config, "stores", self._filled(name), "store_backend")
        if self._filled(part(backend, "class_name")) not in _FOLDER_BACKENDS:
            return None
        parts = (part(backend, "root_directory"), part(backend, "base_directory"))
        return Path(os.path.realpath(self._path.parent.joinpath(*map(self._filled, parts))))

    def saved_variables(self) -> dict[str, Any]:
        named = Template(str(self._config.get("config_variables_file_path")))
        file = self._path.parent / named.safe_substitute(os.environ)
        return _read_yaml(file) if file.is_file() else {}

    def _filled(self, written: object) -> str:
        text = Template(str(written or "")).safe_substitute(os.environ)
        if "$" not in text:
            return text
        try:
            return Template(text).substitute(self.saved_variables())
        except KeyError as missing:
            raise SettingsError(
                f"{self._path} needs the variable {missing} to find a store: set it"
            ) from None
        except ValueError:  # a `$` that names nothing
            return text


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, ValueError) as error:  # its text can quote a password
        line = part(error, "problem_mark", "line") or 0
        raise SettingsError(f"{path} is not valid YAML: mend line {line + 1}") from None
    return content if isinstance(content, dict) else {}


def _facts(written: Any, stores: _Stores) -> Optional[Facts]:
    """Reads what the file spells out. `${VARIABLES}` may be secrets, and are not resolved."""
    kind = part(written, "type") or "sql"
    url = _url(part(written, "execution_engine") or written, stores)
    facts = None
    for known in (url, None):
        # A URL may be one variable, and reading any needs SQLAlchemy.
        with contextlib.suppress(Exception):
            facts = facts or datasource_facts(SimpleNamespace(type=kind, connection_string=known))
    if not facts or facts["type"] == "sql":
        return None
    return {name: None if "$" in (fact or "") else fact for name, fact in facts.items()}


def _url(connection: Any, stores: _Stores) -> Any:
    """Gives a connection's URL, or builds one without a login from its `credentials` block."""
    block = part(connection, "credentials")
    if isinstance(block, str):  # GX's own set-up keeps the whole block in the variables' file
        with contextlib.suppress(OSError, SettingsError):
            block = stores.saved_variables().get(block.strip("${}"))
    for container in (connection, block):
        if url := part(container, "connection_string") or part(container, "url"):
            return url
    if not (driver := part(block, "drivername")):
        return None
    host, database = (part(block, name) or "" for name in ("host", "database"))
    query = part(block, "query")
    places = {name: place for name in ("schema", "catalog") if (place := part(query, name))}
    return f"{driver}://{host}/{database}?{urlencode(places)}"
