"""Defers work until the process imports GX, which takes seconds and which it may never do."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Callable

from convalesce_emit_gx.errors import logger
from convalesce_events.import_hook import when_imported

_GX = "great_expectations"


def gx_version() -> str:
    """Gives the version of the GX that is loaded, without importing it."""
    return str(getattr(sys.modules.get(_GX), "__version__", "unknown"))


def when_gx_is_imported(work: Callable[[], None]) -> None:
    """Does the work now if GX is loaded, and otherwise at the end of its import. Never raises."""

    def guarded() -> None:
        try:
            import_module(_GX)  # waits, if another thread is still importing it
            work()
        except Exception as error:  # it would otherwise come out of the user's `import`
            logger.error("Convalesce: cannot connect to GX %s: %r", gx_version(), error)

    when_imported(_GX, guarded)
