"""Remembers which results this process has published, without keeping them alive."""

from __future__ import annotations

import contextlib
import weakref
from collections import deque
from collections.abc import Iterable
from typing import Any, Optional

from convalesce_emit_gx.emit import Outcome
from convalesce_emit_gx.serialize.containers import part

_REMEMBERED_COPIES = 1_000


class Published:
    """Maps results to their outcomes. Each step is atomic, so threads and forks need no lock."""

    def __init__(self) -> None:
        # Without `autoforward`, a result goes as often as its caller forwards it.
        self.remembering = False
        # GX's results compare by value and have no hash.
        self._by_id: dict[int, Outcome] = {}
        self._by_stamp: deque[tuple[object, Outcome]] = deque(maxlen=_REMEMBERED_COPIES)

    def add(self, result: Any, outcome: Outcome) -> None:
        if not self.remembering:
            return
        with contextlib.suppress(Exception):  # a dict, or no result at all
            for each in _members(result):
                weakref.finalize(each, self._by_id.pop, id(each), None)
                self._by_id[id(each)] = outcome
                if stamp := _stamp(each):
                    self._by_stamp.append((stamp, outcome))

    def outcome(self, result: Any) -> Optional[Outcome]:
        """Looks up a result, or the copy that its `to_json_dict()` gave."""
        with contextlib.suppress(Exception):  # no result at all
            if type(result) is dict:
                stamp, copies = _stamp(result), reversed(self._by_stamp.copy())
                return next((outcome for each, outcome in copies if each == stamp), None)
            outcomes = [self._by_id.get(id(each)) for each in _members(result)]
            return outcomes[0] if all(outcomes) else None
        return None


def _members(result: Any) -> Iterable[Any]:
    """Gives the suites' results that stand for a 1.x checkpoint's, and any other result itself."""
    members: Iterable[Any] = (
        result.run_results.values() if hasattr(result, "run_results") else [result]
    )
    return members


def _stamp(result: Any) -> object:
    """Identifies a suite's result by what survives JSON. The times are in microseconds."""
    meta = part(result, "meta")
    loaded = part(meta, "batch_markers", "ge_load_time")
    if suite := part(result, "suite_name"):  # 1.x
        return loaded and (suite, loaded)
    validated = part(meta, "validation_time")
    return validated and (part(meta, "expectation_suite_name"), loaded, validated)
