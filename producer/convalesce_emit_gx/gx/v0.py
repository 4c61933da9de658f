"""Defines the action for GX 0.x, which builds it from `action_list` and runs it per validation."""

from __future__ import annotations

from typing import Any, Optional

from great_expectations.checkpoint.actions import ValidationAction

from convalesce_emit_gx.errors import logger
from convalesce_emit_gx.gx.documents import Naming, validation_document
from convalesce_emit_gx.gx.forwarding import publish
from convalesce_emit_gx.host import connect_early


class ConvalesceValidationAction(ValidationAction):  # type: ignore[misc]
    """Publishes each validation's result to Kafka. Never fails the checkpoint."""

    def __init__(
        self,
        data_context: Any = None,
        name: str = "convalesce_emit",
        *,
        platform: Optional[str] = None,
        dataset_name: Optional[str] = None,
        platform_instance: Optional[str] = None,
        **unknown: Any,
    ) -> None:
        # The base only stores these two, and its signature changes within 0.18.
        self.data_context = data_context
        self.name = name
        self.platform = platform
        self.dataset_name = dataset_name
        self.platform_instance = platform_instance
        connect_early()
        if unknown:
            logger.warning(
                "action %r ignores %s: its options are platform, dataset_name, platform_instance",
                name,
                sorted(unknown),
            )

    def _run(
        self,
        validation_result_suite: Any,
        validation_result_suite_identifier: Any = None,
        data_asset: Any = None,
        **others: Any,
    ) -> dict[str, Any]:
        arguments = {
            "validation_result_suite": validation_result_suite,
            "validation_result_suite_identifier": validation_result_suite_identifier,
            **others,
        }
        naming = Naming(self.platform, self.dataset_name, self.platform_instance)
        return publish(
            validation_result_suite,
            naming,
            lambda: validation_document(arguments, data_asset, naming),
        )
