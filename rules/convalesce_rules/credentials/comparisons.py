"""Whatever a query or a row condition compares a credential with may be one."""

from __future__ import annotations

from collections.abc import Iterator

from convalesce_rules.credentials.names import LONGEST_NAME, is_credential_name
from convalesce_rules.credentials.spans import Span, lazy

_NAME = rf"(?P<name>[\w.-]{{1,{LONGEST_NAME}}})(?![\w.-])"
_GAP = r"\s*(?:/\*[^*]{0,256}\*/\s*){0,4}"
_NAME_THEN_OPERATOR = lazy(
    rf"""(?<![\w.-]){_NAME}["`\]]?(?:::\w{{1,32}})?\)?{_GAP}"""
    r"(?:<=?>|[!=]?=|(?:not\s+)?(?:in(?=\s*[(\[])|(?P<like>i?like\b))"
    r"|is\s+(?:not\s+)?distinct\s+from\b)"
    rf"{_GAP}(?P<list>\w{{0,32}}\(\s*|\[\s*(?=['\"]))?"
)
_LITERAL = lazy(
    r"""(?:_\w{1,16}|u&|[enrbx])?(?:'([^']*(?:''[^']*)*)'|"([^"]*)"(?!\.))"""
    r"(?:\s*(?:(?P<comma>,)|(?P<joined>\|\|))\s*)?"
)
_LITERAL_THEN_NAME = lazy(rf"""'([^']{{1,256}})'\s*(?:<>|[!=]?=)\s*{_NAME}""")


def compared_literals(folded: str) -> Iterator[Span]:
    """The inside of each such literal."""
    position = 0
    while head := _NAME_THEN_OPERATOR().search(folded, position):
        position = head.end()
        while is_credential_name(head["name"]) and (literal := _LITERAL().match(folded, position)):
            position = literal.end()
            inside = 2 if literal[1] is None else 1
            if not (head["like"] and "%" in literal[inside]):
                yield literal.span(inside)
            if not (literal["joined"] or (head["list"] and literal["comma"])):
                break
    for match in _LITERAL_THEN_NAME().finditer(folded):
        if is_credential_name(match["name"]):
            yield match.span(1)
