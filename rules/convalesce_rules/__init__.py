"""Decides what may leave for Convalesce. A host and the relay apply the same rules.

Start at `engine.Rules`, which takes a document and masks or withholds parts of it.

    document/    knows where things are in a GX result, and applies no rule
    detectors/   finds credentials and personal data in one text
    policy/      reads a policy, and says which of its rules apply to a table
    redaction/   walks a document, and changes it as the detectors and the policy say
    sql/         reads queries, for their literals and for where each column comes from
    sizing       splits or cuts a document that is too large
    environment  judges the environment variables that a host may send
    observers    counts what the rules did, for metrics and previews

These words have one meaning throughout:

    document     `{"payload": GX's result as JSON, "excluded": [declarations]}`
    declaration  the path of something that was changed or left out, and the reason
    to cross     to leave the user's network for Convalesce
    to mask      to replace a part of a text, with `***` or `<card>` for example
    to withhold  to replace a whole value with a marker, `{"redacted": true}`
    level        what a column's values become: themselves, a shape, a fingerprint or a count
    covered      said of a column whose level is stricter than `send`
    to announce  said of a name that tells what its value is, as the column name `ssn` does
    cue          a quick pattern that must match before a slower detector is run
    suspect      a value that shows a cue

Some modules are imported inside a function. Each host pays for every import when it starts, and
most never meet a credential, a query or a policy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from convalesce_rules.document.expectations import BUILT_IN_ARGUMENTS, COLUMN_ARGUMENTS, has_raised
from convalesce_rules.document.validations import (
    Validation,
    note_expectation,
    note_parameters,
    note_pivot,
    note_unknown_dataset_name,
    note_unknown_parameters,
    validations,
)
from convalesce_rules.engine import DEFAULT_MASK, MASK_ALL, Rules, parse_mask
from convalesce_rules.errors import CannotFit, MalformedDocument, PolicyError

if TYPE_CHECKING:
    from convalesce_rules.environment import CollectedSettings, collect_settings
    from convalesce_rules.observers import ColumnId, Findings, Observer, Survey, Tally
    from convalesce_rules.policy.file import parse_policy
    from convalesce_rules.policy.model import Policy, Rule
    from convalesce_rules.policy.selectors import matches
    from convalesce_rules.sizing import cut, split

# Most hosts need none of these, so each is imported when it is first asked for.
_MODULES = {
    **dict.fromkeys(("Findings", "Observer", "ColumnId", "Survey", "Tally"), "observers"),
    "CollectedSettings": "environment",
    "collect_settings": "environment",
    "parse_policy": "policy.file",
    "Policy": "policy.model",
    "Rule": "policy.model",
    "matches": "policy.selectors",
    "cut": "sizing",
    "split": "sizing",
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
    "note_pivot",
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
