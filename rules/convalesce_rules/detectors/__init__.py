"""Finds credentials and personal data in text.

`masking` is the way in. It asks `prefilter` which `cues` a text shows, and hands a text that shows
one to `search`. That runs the patterns in `credentials` and `personal`, and has `structures` decode
the text: `formats` and `tables` read structures, and `encoded` what is written with `escapes`.

To detect a service's token, add a row to `token_formats`. For any other detector, give it a cue in
`cues`, and call it from `credentials` or `personal`.

Most patterns see `folded` text, which is in lower case and keeps every offset.
"""

from convalesce_rules.detectors.escapes import has_escapes
from convalesce_rules.detectors.masking import (
    Detectors,
    Suspects,
    binds_credential,
    ids_among,
    names_in,
)

__all__ = ["Detectors", "Suspects", "binds_credential", "has_escapes", "ids_among", "names_in"]
