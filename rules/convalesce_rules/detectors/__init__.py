"""Finds credentials and personal data in text, and judges names and values.

`masking` is the way in. It asks `prefilter` which `cues` a text shows, and hands a text that shows
one to `search`. That runs the patterns in `credentials` and `personal`, and has `structures` decode
the text by `formats` and `escapes`. `names` and `neighbours` hold the rules that text shares with
rows and dicts, `randomness` tells generated text from words, `harmless` spares ordinary fields the
search, and `spans` has the types that all share.

To detect a service's token, add a row to `token_formats`. For any other detector, give it a cue in
`cues`, and call it from `credentials` or `personal`.

Most patterns see `folded` text, which is in lower case and keeps every offset.
"""

from convalesce_rules.detectors.escapes import has_escapes
from convalesce_rules.detectors.masking import Detectors, binds_credential, ids_among, names_in
from convalesce_rules.detectors.names import Context, Secrecy, is_credential, label_of, secrecy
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
    "Secrecy",
    "Span",
    "Syntax",
    "binds_credential",
    "has_escapes",
    "ids_among",
    "is_credential",
    "label_of",
    "looks_random",
    "names_in",
    "secrecy",
]
