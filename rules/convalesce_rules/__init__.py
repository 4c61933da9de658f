"""What may leave for Convalesce: pure functions that a host and the relay both apply."""

from .cutting import cut
from .document import Validation, note_parameters, validations
from .engine import Rules
from .errors import CannotFit, MalformedDocument, PolicyError
from .policy import Policy, Rule
from .policy_file import parse_policy
from .settings import CollectedSettings, collect_settings
from .splitting import split

__all__ = [
    "CannotFit",
    "CollectedSettings",
    "MalformedDocument",
    "Policy",
    "PolicyError",
    "Rule",
    "Rules",
    "Validation",
    "collect_settings",
    "cut",
    "note_parameters",
    "parse_policy",
    "split",
    "validations",
]
