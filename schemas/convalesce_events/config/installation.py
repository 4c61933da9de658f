"""Tells whether the published plugin, which owns the same import path, is installed beside us."""

from __future__ import annotations

import os
import sys
from typing import Optional

_PUBLISHED_PLUGIN = "convalesce-emit-gx"
_ITS_RECORDS = ("convalesce_emit_gx-", "convalesce_emit_gx.egg-info")


def conflict() -> Optional[str]:
    """Gives one line that names the conflict and its fix, or None."""
    if not any(map(_has_plugin, sys.path)):
        return None
    return (
        f"{_PUBLISHED_PLUGIN} and convalesce-relay are both installed, and overwrite each other's "
        "files, so results may go straight to Convalesce and skip the relay's rules: "
        f"run `pip uninstall {_PUBLISHED_PLUGIN} convalesce-relay`, "
        "then install convalesce-relay again"
    )


def _has_plugin(folder: str) -> bool:
    # importlib.metadata would cost every host ten times as much.
    try:
        return any(name.startswith(_ITS_RECORDS) for name in os.listdir(folder))  # noqa: PTH208
    except OSError:
        return False
