"""Publishes a result: the one way in for the action, `autoforward` and a caller's own code."""

from __future__ import annotations

from typing import Any, Callable, Optional

from convalesce_emit_gx.emit import Outcome, emit
from convalesce_emit_gx.errors import logger
from convalesce_emit_gx.gx.documents import Document, Naming, forwarded_document
from convalesce_emit_gx.gx.loading import gx_version
from convalesce_emit_gx.gx.published import Published
from convalesce_emit_gx.orchestrators import orchestrator_labels

published = Published()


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
