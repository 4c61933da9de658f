"""Defines the action for GX 1.x: a model that is saved with its checkpoint, and runs once a run."""

from typing import Any, Literal, Optional

from great_expectations.checkpoint import Checkpoint, actions
from great_expectations.compatibility.pydantic import fields

from convalesce_emit_gx.gx.documents import Naming, checkpoint_document
from convalesce_emit_gx.gx.forwarding import publish
from convalesce_emit_gx.host import connect_early

_TYPE = "convalesce_emit"

# From 1.2.6, defining the class registers its type, and a second time (a reload) raises.
_registry = getattr(actions, "_VALIDATION_ACTION_REGISTRY", None)
if _registry is not None:
    _registry._registered_actions.pop(_TYPE, None)


class ConvalesceValidationAction(actions.ValidationAction):  # type: ignore[misc]
    """Publishes the checkpoint's result to Kafka. Never fails the checkpoint."""

    type: Literal["convalesce_emit"] = "convalesce_emit"
    name: str = _TYPE
    platform: Optional[str] = None
    dataset_name: Optional[str] = None
    platform_instance: Optional[str] = None

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        connect_early()

    def run(self, checkpoint_result: Any, action_context: Any = None) -> dict[str, Any]:
        naming = Naming(self.platform, self.dataset_name, self.platform_instance)
        return publish(
            checkpoint_result,
            naming,
            lambda: checkpoint_document(checkpoint_result, action_context, naming),
        )


def _join_built_in_actions() -> None:
    """Adds ours to the closed union, chosen by `type`, that lists the actions before 1.2.6."""
    union = Checkpoint.__fields__["actions"].sub_fields[0]
    if union.sub_fields_mapping is not None:
        union.sub_fields_mapping[_TYPE] = fields.ModelField(
            name=_TYPE,
            type_=ConvalesceValidationAction,
            class_validators=None,
            model_config=Checkpoint.__config__,
        )


_join_built_in_actions()
