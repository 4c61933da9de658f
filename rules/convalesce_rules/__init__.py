"""What may leave for Convalesce: pure functions that a host and the relay both apply."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .document.expectations import BUILT_IN_ARGUMENTS, COLUMN_ARGUMENTS, has_raised
from .document.validations import (
    Validation,
    note_expectation,
    note_parameters,
    note_unknown_dataset_name,
    note_unknown_parameters,
    validations,
)
from .engine import DEFAULT_MASK, MASK_ALL, Rules, parse_mask
from .errors import CannotFit, MalformedDocument, PolicyError

if TYPE_CHECKING:
    from .environment import CollectedSettings, collect_settings
    from .observers import ColumnId, Findings, Observer, Survey, Tally
    from .policy.file import parse_policy
    from .policy.model import Policy, Rule
    from .policy.selectors import matches
    from .sizing.cutting import cut
    from .sizing.splitting import split

# Most hosts need none of these, so each is imported when it is first asked for.
_MODULES = {
    **dict.fromkeys(("Findings", "Observer", "ColumnId", "Survey", "Tally"), "observers"),
    "CollectedSettings": "environment",
    "collect_settings": "environment",
    "parse_policy": "policy.file",
    "Policy": "policy.model",
    "Rule": "policy.model",
    "matches": "policy.selectors",
    "cut": "sizing.cutting",
    "split": "sizing.splitting",
}

__all__ = [
    "BUILT_IN_ARGUMENTS",
    "COLUMN_ARGUMENTS",
    "DEFAULT_MASK",
    "MASK_ALL",
    "CannotFit",
    "CollectedSettings",
    "ColumnId",
    "Findings",
    "MalformedDocument",
    "Observer",
    "Policy",
    "PolicyError",
    "Rule",
    "Rules",
    "Survey",
    "Tally",
    "Validation",
    "collect_settings",
    "cut",
    "has_raised",
    "matches",
    "note_expectation",
    "note_parameters",
    "note_unknown_dataset_name",
    "note_unknown_parameters",
    "parse_mask",
    "parse_policy",
    "split",
    "validations",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
