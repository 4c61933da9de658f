"""Finds credentials by patterns, in one layer of text. Imported only once a text shows a cue.

`pairs` finds a value by the name before it, and `values` where that value ends. `patterns` knows
tokens, keys and commands, `urls` connection strings and links, and `sql` queries.
"""

from __future__ import annotations

from collections.abc import Iterator

from convalesce_rules.detectors import cues
from convalesce_rules.detectors.credentials import urls
from convalesce_rules.detectors.credentials.pairs import named_values
from convalesce_rules.detectors.credentials.patterns import bad_ports, credentials_by_pattern
from convalesce_rules.detectors.credentials.values import STAND_IN
from convalesce_rules.detectors.scanners import Cues, quick_test
from convalesce_rules.text.spans import Range, Syntax, fold

# SQL or code with a credential has a string after a bracket or an operator, or before `AS`.
_HAS_CODE = quick_test(r"""(?:[(=<>~]|\sin\s?\[|like\s|between\s|from\s)[^'"]*['"]|'\s+as\s""")


def credentials(text: str, syntax: Syntax, found: Cues) -> tuple[list[Range], list[Range]]:
    """Gives the credentials that a name announces, and those that their format or place shows."""
    others: list[Range] = []
    if syntax is Syntax.CONNECTION:
        others += urls.url_credentials(fold(text), whole=True)
        others += urls.password_as_port(text)
        for start, end in others:  # A password must not be read as parameters too.
            text = text[:start] + "*" * (end - start) + text[end:]
        if text[:8].lower().startswith(("http://", "https://")):
            syntax = Syntax.LOCATION
    folded = fold(text)
    if syntax is Syntax.LOCATION:
        others += urls.random_parameters(text)
    elif syntax is Syntax.OUTCOME:
        others += urls.url_paths(text)
    if cues.USERINFO in found:
        others += urls.url_credentials(folded)
        others += urls.schemeless_credentials(folded)
    others += credentials_by_pattern(text, folded, found, syntax)
    return list(_named(text, folded, syntax, found)), others


def _named(text: str, folded: str, syntax: Syntax, found: Cues) -> Iterator[Range]:
    has_name = not found.isdisjoint(cues.NAMES)
    # In a cell `"key": "colour"` is data, so it has no cue. But a program prints its options so.
    if has_name or not syntax.is_prose:
        yield from named_values(text, folded, syntax, bool(found & cues.FOREIGN_NAMES))
    if cues.BAD_PORT in found:
        yield from bad_ports(text)
    if cues.SQL_PHRASE in found or (has_name and _HAS_CODE(text)):
        # Few texts need the SQL lexer, which is slow to load.
        from convalesce_rules.detectors.credentials.sql import fragment_credentials

        for start, end in fragment_credentials(text):
            if not STAND_IN().match(folded[start:end]):
                yield start, end
