"""Finds stored results: in a GX project of either major, or in any folder."""

import contextlib
import json
import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Callable, Optional

from convalesce_emit_gx.gx.datasources import Facts
from convalesce_emit_gx.gx.parameters import SavedSuite
from convalesce_emit_gx.history.project import Project, read_project
from convalesce_events.errors import SettingsError

_CONFIG = "great_expectations.yml"
_CONFIG_FOLDERS = (".", "gx", "great_expectations")

Skip = Callable[[object, object], None]
"""Takes a path that cannot be read, and the cause."""


class ResultStore:
    """Lists result files. In a project, it also knows the suites and datasources that they name."""

    def __init__(self, path: Path) -> None:
        self.results = path
        self.datasources: dict[str, Facts] = {}
        self._suites: Optional[Path] = None
        self.suite = lru_cache(maxsize=64)(self._read_suite)
        try:
            path.stat()
            if config := path if path.name == _CONFIG else _config_in(path):
                self._use(read_project(config))
            else:
                self._use_enclosing_project(path.resolve())
            self.results.stat()
        except OSError as error:
            raise SettingsError(
                f"cannot read {error.filename} ({error.strerror}): "
                "give a GX project, or a folder of result files"
            ) from None

    def files(self, skip: Skip, seen: set[str]) -> Iterator[tuple["ResultStore", str]]:
        """Lists the JSON files in a fixed order, through links, leaving out hidden ones.

        Each comes with its store, since a folder may contain projects. `seen` gains each folder.
        """
        if not self.results.is_dir():
            yield self, str(self.results)
            return
        for folder, folders, names in os.walk(
            self.results, followlinks=True, onerror=lambda e: skip(e.filename, e.strerror)
        ):
            real = os.path.realpath(folder)
            inner, folders[:] = folders[:], []
            if real in seen:
                continue
            seen.add(real)
            if _CONFIG in names and Path(folder) != self.results:
                try:
                    yield from ResultStore(Path(folder)).files(skip, seen)
                except SettingsError as error:
                    skip(folder, error)
                continue
            folders += sorted(name for name in inner if not name.startswith("."))
            for name in sorted(names):
                if name.lower().endswith(".json") and not name.startswith("."):
                    yield self, str(Path(folder, name))

    def _use(self, project: Project) -> None:
        self.results = project.results
        self._suites, self.datasources = project.suites, project.datasources

    def _use_enclosing_project(self, path: Path) -> None:
        """Reads a part of a project's store, or a folder that has the store, as the project."""
        # Files that were only copied into some project do not depend on it.
        with contextlib.suppress(OSError, SettingsError):
            if config := next(filter(None, map(_config_in, path.parents)), None):
                project = read_project(config)
                if project.results.is_relative_to(path):
                    self._use(project)
                elif path.is_relative_to(project.results):
                    self._use(project._replace(results=self.results))

    def _read_suite(self, name: str) -> Optional[SavedSuite]:
        if self._suites is None:
            return None
        try:
            saved = self._suites.joinpath(*name.split(".")).with_suffix(".json").read_bytes()
            return SavedSuite(json.loads(saved))
        except (OSError, ValueError, LookupError, TypeError, AttributeError):  # gone, or no suite
            return None


def _config_in(folder: Path) -> Optional[Path]:
    return next(filter(Path.is_file, (folder / each / _CONFIG for each in _CONFIG_FOLDERS)), None)
