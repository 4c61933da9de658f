"""Publishes Great Expectations results to Kafka. Importing this package does not import GX."""

import logging
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from convalesce_events.installation import conflict

if TYPE_CHECKING:
    from convalesce_emit_gx.action import ConvalesceValidationAction
    from convalesce_emit_gx.forwarding import forward_validation_result

__all__ = ["ConvalesceValidationAction", "forward_validation_result"]

_HOMES = {"ConvalesceValidationAction": "action", "forward_validation_result": "forwarding"}

if _conflict := conflict():
    logging.getLogger(__name__).error(_conflict)

# Where GX is loaded already, importing the package is enough for a saved checkpoint to load.
if "great_expectations" in sys.modules:
    import_module(f"{__name__}.action")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
