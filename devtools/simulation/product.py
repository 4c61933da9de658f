"""Loads a private copy of the relay's package, whose imports give it the simulation's stand-ins.

Nothing in the interpreter is patched, so tests and real clients can run beside it.
"""

import importlib
import importlib.util
import itertools
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import NamedTuple

import typer

from convalesce_events.errors import SettingsError, SetupProblem
from devtools.simulation import clients, receiver, stdlib
from devtools.simulation.scheduler import Scheduler

_PACKAGE = "convalesce_relay"
_STAND_INS = {**stdlib.MODULES, **clients.MODULES, **receiver.MODULES}
_copies = itertools.count()


class Edit(NamedTuple):
    """A change to the copy's source. The old text must be in the file exactly once."""

    path: str
    old: str
    new: str


class Product:
    """The relay's code, with any edits, ready to run as simulated processes."""

    def __init__(self, edits: Sequence[Edit] = ()) -> None:
        self._name = f"simulated_relay_{next(_copies)}"
        self._edits = edits
        self._builtins = {**stdlib.BUILTINS, "__import__": self._import}
        sys.meta_path.insert(0, self)
        self._command_line = typer.main.get_command(self.module("cli").app)
        self._note_services(self.module("wiring.relay"))

    def module(self, name: str) -> ModuleType:
        return importlib.import_module(f"{self._name}.{name}")

    def main(self, arguments: Sequence[str]) -> int:
        """Runs a command in the current process, and gives its exit code."""
        try:
            return int(self._command_line.main(arguments, "relay", standalone_mode=False) or 0)
        except (SettingsError, SetupProblem) as error:
            Scheduler.active.process.stderr.write(f"error: {error}\n")
            return 2 if isinstance(error, SettingsError) else 1

    def find_spec(self, name, path, target=None):
        """Finds the copy's modules, as a finder in `sys.meta_path`."""
        if name.partition(".")[0] != self._name:
            return None
        found = PathFinder.find_spec(name, path) if path else importlib.util.find_spec(_PACKAGE)
        if found is None:
            return None
        edits = [edit for edit in self._edits if found.origin.endswith(f"/{edit.path}")]
        spec = ModuleSpec(name, _Loader(name, found.origin, self._builtins, edits))
        spec.submodule_search_locations = found.submodule_search_locations
        return spec

    def _import(self, name, scope=None, local_scope=None, fromlist=(), level=0):
        top = name.partition(".")[0]
        if top == _PACKAGE:
            name = self._name + name.removeprefix(_PACKAGE)
        elif name in _STAND_INS:
            return _STAND_INS[name if fromlist else top]
        return __import__(name, scope, local_scope, fromlist, level)

    @staticmethod
    def _note_services(wiring: ModuleType) -> None:
        """Keeps each relay's service on its process, in place of serving its health on a port."""
        build = wiring.service

        def service(*arguments):
            process = Scheduler.active.process
            process.service = build(*arguments)
            return process.service

        wiring.service = service


class _Loader(SourceFileLoader):
    def __init__(self, name, path, builtins, edits):
        super().__init__(name, path)
        self._builtins = builtins
        self._edits = edits

    def exec_module(self, module):
        module.__builtins__ = self._builtins
        super().exec_module(module)

    def get_code(self, name):
        if not self._edits:
            return super().get_code(name)
        source = self.get_source(name)
        for edit in self._edits:
            assert source.count(edit.old) == 1, f"{edit.path} has changed: update {edit}"
            source = source.replace(edit.old, edit.new)
        return self.source_to_code(source, self.path)
