"""Rewrites everyday uses of `key`, `token` and `password`, so that they show no cue.

These are common in cells, and far quicker to clear than to decode. The rewritten text serves only
to look for cues: whatever else it holds shows its own.
"""

from __future__ import annotations

import re
from operator import itemgetter

from convalesce_rules.text.names import SURROGATE, Secrecy, secrecy
from convalesce_rules.text.randomness import looks_random
from convalesce_rules.text.spans import lazy

_SURROGATE_FIELD = lazy(rf"""(ey(?<=[kK]ey)['"]: ?['"])(?:{SURROGATE})(?=['"])""")

# A short word or number, or a few that are kept apart. In a link, anything else is masked.
_PLAIN = r"(?![\w.-]{16})(?:[A-Za-z]+|[0-9]+)(?:[_.-](?:[A-Za-z]+|[0-9]+))*"
_NEXT_LINE = r"\r?\n(?:[ -]*[\w-]+:\s|\Z)|\Z"
_ORDINARY_FIELD = lazy(
    rf"""[kK]ey(?<![^ \n'"?&{{(][kK]ey)
         (?= ['"]?:[ ]?['"](?P<quoted>[^'"\\%&+\n]*)['"](?:[,}}]|{_NEXT_LINE})  # JSON, a repr
           | :[ ](?P<yaml>{_PLAIN})(?:{_NEXT_LINE})
           | =['"](?P<attribute>{_PLAIN})['"](?:[ ]?/?>|[ ][\w:-]+=|[,)]|\Z)  # XML, a call
           | =(?P<form>{_PLAIN})(?:(?:&|,?[ ])\w+=|\Z)  # A form, a link, a log line
           | (?:(?<=,[ ]key)|(?<=(?i:select)[ ]key))[ ](?i:from)[ ]\w )  # A query's last column
       | [tT]oken(?<=['"][tT]oken)(?=['"]:[ ]?['"](?P<token>[^'"\\%&+]*)['"][,}}])""",
    re.VERBOSE,
)
# A noun that ends a clause, after which the sentence goes on in words: it announces no value.
_END_OF_CLAUSE = lazy(
    r"""password(?:(?<=[ ]my[ ].{8})|(?<=[ ](?:the|his|her|our)[ ].{8})|(?<=[ ]your[ ].{8}))
        (?=[,.!?][ ][A-Za-z]+[ ][a-z]+[ ,.])""",
    re.VERBOSE,
)
_LONGEST_START_OF_NAME = 24


def without_surrogate_keys(text: str) -> str:
    """Empties each `"key": "<digest>"` in JSON or a repr. The name rule spares them in a cell."""
    return _SURROGATE_FIELD().sub(itemgetter(1), text)


def without_harmless_names(text: str) -> str:
    """Renames a name that stands alone and has no value, or one that is no credential."""
    return _END_OF_CLAUSE().sub("name", _ORDINARY_FIELD().sub(_renamed, text))


def _renamed(field: re.Match[str]) -> str:
    if field.lastgroup and looks_random(field[field.lastgroup]):
        return field[0]
    if field.lastgroup == "token":
        return "author"  # This shows a cue only beside an address, where any token is masked.
    before = field.string[max(0, field.start() - _LONGEST_START_OF_NAME) : field.start()]
    # In `api key` it ends a longer name, and after `;` its value may hold spaces.
    is_continued = before.endswith(" ") and (
        before.rstrip().endswith(";") or secrecy(f"a {before}key") is not Secrecy.ORDINARY
    )
    return field[0] if is_continued else "name"
