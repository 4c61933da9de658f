"""Publishes Great Expectations results to Kafka.

A result passes through these modules, in this order:

    action, gx/  take it from GX, and build its document with `serialize/`
    emit         runs the remaining steps, and never fails the checkpoint
    events       applies the rules, and packs the document into records
    publisher    sends the records, through `kafka` or `gateway`
    outbox/      keeps on disk what was not acknowledged, and publishes it later

`host` builds those parts from the settings, and `waiting` gives them one deadline. `history/`
publishes results that GX stored earlier.

Importing this never imports GX, so the outbox and stored results can be used without it. Some
modules are imported inside a function, so that a host's start pays only for what it uses.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from convalesce_emit_gx.errors import logger
from convalesce_emit_gx.gx.loading import gx_version, when_gx_is_imported
from convalesce_events.config.installation import conflict

if TYPE_CHECKING:
    from convalesce_emit_gx.action import ConvalesceValidationAction
    from convalesce_emit_gx.emit import collect_outcomes
    from convalesce_emit_gx.gx.autoforward import autoforward
    from convalesce_emit_gx.gx.forwarding import forward_validation_result
    from convalesce_emit_gx.host import flush

__all__ = [
    "ConvalesceValidationAction",
    "autoforward",
    "collect_outcomes",
    "flush",
    "forward_validation_result",
]

# Each name's module is imported when the name is first used.
_MODULES = {
    "ConvalesceValidationAction": "action",
    "autoforward": "gx.autoforward",
    "collect_outcomes": "emit",
    "flush": "host",
    "forward_validation_result": "gx.forwarding",
}


def __getattr__(name: str) -> Any:
    if name == "action":
        return import_module(f"{__name__}.action")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def _register_action() -> None:
    """Lets saved 1.x checkpoints name our action. Those of 0.x import it themselves."""
    if not gx_version().startswith("0."):
        import_module(f"{__name__}.gx.v1")


if _conflict := conflict():
    logger.error(_conflict)

when_gx_is_imported(_register_action)
