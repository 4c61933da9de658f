"""Finds credentials and personal data in text, and judges names and values."""

from convalesce_rules.detectors.escapes import has_escapes
from convalesce_rules.detectors.masking import Detectors, binds_credential, ids_among, names_in
from convalesce_rules.detectors.names import Context, Secrecy, is_credential, label_of, secrecy
from convalesce_rules.detectors.neighbours import Named, is_name_field, is_value_field, neighbours
from convalesce_rules.detectors.randomness import looks_random
from convalesce_rules.detectors.spans import (
    CREDENTIAL,
    DEFAULT_PERSONAL_KINDS,
    MASK,
    OWN_SECRET,
    PERSONAL_KINDS,
    UNREAD,
    Span,
    Syntax,
)

__all__ = [
    "CREDENTIAL",
    "DEFAULT_PERSONAL_KINDS",
    "MASK",
    "OWN_SECRET",
    "PERSONAL_KINDS",
    "UNREAD",
    "Context",
    "Detectors",
    "Named",
    "Secrecy",
    "Span",
    "Syntax",
    "binds_credential",
    "has_escapes",
    "ids_among",
    "is_credential",
    "is_name_field",
    "is_value_field",
    "label_of",
    "looks_random",
    "names_in",
    "neighbours",
    "secrecy",
]
