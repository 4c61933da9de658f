"""Publishes a result: the one way in for the action, `autoforward` and a caller's own code."""

from __future__ import annotations

import contextlib
import weakref
from collections import deque
from collections.abc import Iterable
from typing import Any, Callable, Optional

from convalesce_emit_gx.emit import Outcome, emit
from convalesce_emit_gx.errors import logger
from convalesce_emit_gx.gx.documents import Document, Naming, forwarded_document
from convalesce_emit_gx.gx.loading import gx_version
from convalesce_emit_gx.orchestrators import orchestrator_labels
from convalesce_emit_gx.serialize.containers import part

_REMEMBERED_COPIES = 1_000


class PublishedResults:
    """The outcome of each result that this process has published, so that none goes twice.

    It keeps no result alive. Each step is atomic, so threads and forks need no lock.
    """

    def __init__(self) -> None:
        # Without `autoforward`, a result goes as often as its caller forwards it.
        self.remembering = False
        # GX's results compare by value and have no hash.
        self._by_id: dict[int, Outcome] = {}
        self._by_identity: deque[tuple[object, Outcome]] = deque(maxlen=_REMEMBERED_COPIES)

    def add(self, result: Any, outcome: Outcome) -> None:
        if not self.remembering:
            return
        with contextlib.suppress(Exception):  # a dict, or no result at all
            for each in _members(result):
                weakref.finalize(each, self._by_id.pop, id(each), None)
                self._by_id[id(each)] = outcome
                if identity := _identity(each):
                    self._by_identity.append((identity, outcome))

    def outcome(self, result: Any) -> Optional[Outcome]:
        """Looks up a result, or the copy that its `to_json_dict()` gave."""
        with contextlib.suppress(Exception):  # no result at all
            if type(result) is dict:
                identity, copies = _identity(result), reversed(self._by_identity.copy())
                return next((outcome for each, outcome in copies if each == identity), None)
            outcomes = [self._by_id.get(id(each)) for each in _members(result)]
            return outcomes[0] if all(outcomes) else None
        return None


published = PublishedResults()


def forward_validation_result(
    result: Any,
    validator: Any = None,
    *,
    platform: Optional[str] = None,
    dataset_name: Optional[str] = None,
    platform_instance: Optional[str] = None,
) -> dict[str, Any]:
    """Publishes a suite's or one expectation's result that no checkpoint produced. Never raises.

    `validator` says where the data lives: on 0.x the validator, on 1.x optionally the batch.
    """
    naming = Naming(platform, dataset_name, platform_instance)
    return publish(result, naming, lambda: forwarded_document(result, validator, naming))


def publish(result: Any, naming: Naming, build_document: Callable[[], Document]) -> Outcome:
    """Emits a result, unless `autoforward` is on and it has gone already."""
    earlier = published.outcome(result)
    if earlier and earlier["convalesce_emitted"]:
        if any(naming):
            logger.warning(
                "Convalesce: autoforward has already published this result, so its dataset_name, "
                "platform and platform_instance are not sent: give them to a checkpoint's action"
            )
        return dict(earlier)
    outcome = emit(build_document, gx_version=gx_version(), labels=orchestrator_labels())
    published.add(result, dict(outcome))
    return outcome


def _members(result: Any) -> Iterable[Any]:
    """Gives the suites' results that stand for a 1.x checkpoint's, and any other result itself."""
    members: Iterable[Any] = (
        result.run_results.values() if hasattr(result, "run_results") else [result]
    )
    return members


def _identity(result: Any) -> object:
    """Identifies a suite's result by what survives JSON. The times are in microseconds."""
    meta = part(result, "meta")
    loaded = part(meta, "batch_markers", "ge_load_time")
    if suite := part(result, "suite_name"):  # 1.x
        return loaded and (suite, loaded)
    validated = part(meta, "validation_time")
    return validated and (part(meta, "expectation_suite_name"), loaded, validated)
