"""Reads text that spells a structure: JSON, a Python repr, a form, YAML, XML or PHP's dump.

Each reader gives dicts and lists whose leaves are `Decoded`, so that a mask can go where a value
is written. Libraries give no places, and refuse a structure that was cut short or that stands in
a log line. So only YAML is left to one. Each reader takes linear time.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

from convalesce_rules.detectors.escapes import (
    BACKSLASH,
    ENTITY,
    PERCENT,
    Decoded,
    TooMuchToDecode,
)
from convalesce_rules.text.neighbours import spells_a_value_field
from convalesce_rules.text.spans import MASK, Range, contains_any, lazy, run_length


class LooseKey(str):
    """A key outside any clear structure, as in `a=b`. What follows it may be code, or a sentence.

    The patterns for prose judge its value. It still serves to name a neighbour.
    """


class _Container:
    """Gathers the keys and values of one dict, list or element."""

    def __init__(self, opening: str = "") -> None:
        self.opening = opening
        self.key: str | None = None
        """The key that waits for its value."""
        self.pairs: list[tuple[str, Any]] = []
        self.items: list[Any] = []

    def add(self, value: Any) -> None:
        if self.key is None:
            self.items.append(value)
        else:
            self.pairs.append((self.key, value))
            self.key = None

    def finish(self) -> Any:
        if not self.pairs:
            return self.items
        return [*self.items, records_of(self.pairs)] if self.items else records_of(self.pairs)


def structures_in(text: str) -> list[Any]:
    """Gives what each format makes of a text. Several may apply, as to a link inside JSON."""
    found = []
    # Outside brackets, pairs such as `name=a value=b` matter only where one names another.
    if _BRACKET().search(text) or spells_a_value_field(text):
        found += _brackets(text)
    if "=" in text and contains_any(text, _MARKS_OF_A_FORM):
        found += _forms(text)
    if "]=>" in text:
        found.append(_var_dump(text))
    if ">" in text and "<" in text:
        found.append(_xml(text))
    if "\n" in text or "\r" in text:
        found.append(_yaml(text))
    return found


def records_of(pairs: list[tuple[str, Any]]) -> Any:
    """Makes a dict. A key that is repeated at once has a list; one that returns starts a dict."""
    if len(record := dict(pairs)) == len(pairs):
        return record
    records: list[dict[str, Any]] = [{}]
    for key, repeats in groupby(pairs, itemgetter(0)):
        if key in records[-1]:
            records.append({})
        values = [value for _, value in repeats]
        records[-1][key] = values if len(values) > 1 else values[0]
    return records if len(records) > 1 else records[0]


# JSON, Python's repr, and their relatives: `Row(name='a')`, `{name=a}`, `name=a value=b`.

# A string, a bracket, a call's opening, a comma or a word. A `sign` after it makes it a key.
_TOKEN = lazy(
    r"""[ ]?(?: (?<![^\W_buBU])(?<!\\)
            (?: "(?P<double>[^"\\]*(?:\\.[^"\\]*)*)(?:"|\\?\Z)
              | '(?P<single>[^'\\\n]*(?:\\.[^'\\\n]*)*)(?:'|\\?\Z) ),?
          | (?P<opening>[\[{(]|[\w.]+[ ]?\() | (?P<closing>[\]})]) | (?P<comma>,)
          | (?![buBU]['"])(?P<word>[\w.+$*-]+)
        )(?:(?<![(\[{,\]})])\s*(?P<sign>:(?!//)|=>|->[ ]|=(?!=))[ \t]*)?""",
    re.VERBOSE | re.DOTALL,
)
# Outside brackets these mean nothing: words that are no key and open no call, and marks.
_PROSE = lazy(r"""(?:[^\w.+$*'"\[{(-]+|[\w.+$*-]+(?![\w.+$*'"-]|\s*[:=]| ?\())*""")
# A bracket, a string's opening quote, or parentheses that contain others or an option.
_BRACKET = lazy(r"""[{\["'(](?:(?<![('])|(?<=')(?<![^\W_buBU]')|(?<=\()[^)]*(?:\(|--))""")
# A value without quotes is whatever starts no string, bracket or call.
_NOT_BARE = r"""(?![\s\[{('"]|[buBU]['"]|[\w.]+\([^\n]{0,200}\))"""
_BARE_IN_BRACES = lazy(rf"{_NOT_BARE}(?:[^,;}}\]\n]|;(?! \w+=))*(?!;)[^\s,}}\]]")
_BARE_WORD = lazy(rf"""{_NOT_BARE}(?:[^\s,;&|)}}\]'"]|\|(?!\w{{1,40}}[=:]))+""")


def _brackets(text: str) -> list[Any]:
    """Reads JSON or a repr leniently: it skips other marks, and closes what is left open.

    Gives each structure and string that stands in the text, and a record of its loose pairs.
    """
    inner = outside = _Container()
    stack = [outside]
    position, next_token = 0, _TOKEN().search
    while True:
        if inner is outside and inner.key is None:
            position += run_length(_PROSE(), text, position)
        if not (token := next_token(text, position)):
            break
        position, kind = token.end(), token.lastgroup or ""
        if kind == "sign":
            position = _read_key(token, inner)
        elif kind in ("double", "single") or (kind == "word" and inner is not outside):
            escaping = BACKSLASH if "\\" in token[kind] else None
            inner.add(Decoded.at(text, token.span(kind), escaping))
        elif kind == "opening":
            stack.append(inner := _Container(token[kind]))
        elif kind == "closing" and inner is not outside:
            _close_bracket(stack)
            inner = stack[-1]
        elif kind != "word":
            inner.key = None
    while len(stack) > 1:
        _close_bracket(stack)
    return [*outside.items, records_of(outside.pairs)]


def _read_key(token: re.Match[str], inner: _Container) -> int:
    """Reads a key, and its value if that has no quotes. Gives the position after them."""
    text, end, in_braces = token.string, token.end(), inner.opening == "{"
    key = token["double"] or token["word"] or token["single"] or ""
    key = BACKSLASH.decode(key) if "\\" in key else key
    # Spark prints a map as `{a -> 1}`.
    inner.key = key if in_braces and token["sign"] in (":", "-> ") else LooseKey(key)
    bare = (_BARE_IN_BRACES if in_braces else _BARE_WORD)().match(text, end)
    if not bare:
        return end
    inner.add(Decoded.at(text, bare.span()))
    return bare.end()


def _close_bracket(stack: list[_Container]) -> None:
    closed = stack.pop()
    is_call = len(closed.opening) > 1  # Its arguments are no pair of a name and a value.
    stack[-1].add({"": closed.finish()} if is_call else closed.finish())


# Forms and query strings.

_IN_A_VALUE = r"[\w.%+~*!$@/:,=()-]"
_PAIR = rf"[\w.%+\[\]~-]+={_IN_A_VALUE}*(?:'(?=[\w%]){_IN_A_VALUE}*)*"
# A whole form or query string: `a=1&b[c]=2`.
_FORM = lazy(rf"""(?<![^?#\s"']){_PAIR}(?:&{_PAIR})*(?![^\s"'#])""")
# A lone `a=b`, with none of these, is as likely to be code.
_MARKS_OF_A_FORM = "&%["
_FORM_FIELD = lazy("([^&=]+)=([^&]*)")
_STEP = lazy(r"[^\[\].]+")


def _forms(text: str) -> Iterator[Any]:
    """Reads `a=1&b=2`. Names such as `user[name]` and `tags.1.key` stand for nested dicts."""
    for form in _FORM().finditer(text):
        if not contains_any(form[0], _MARKS_OF_A_FORM):
            continue
        by_parent: dict[str, list[tuple[str, Decoded]]] = {}
        for field in _FORM_FIELD().finditer(text, *form.span()):
            steps = _STEP().findall(PERCENT.decode(field[1]))
            if steps[1:] and steps[-1].isdigit():
                steps.pop()
            value = Decoded.at(text, field.span(2), PERCENT)
            by_parent.setdefault(".".join(steps[:-1]), []).append(("".join(steps[-1:]), value))
        for parent, pairs in by_parent.items():
            record = records_of(pairs)
            for step in reversed(parent.split(".")):
                record = {step: record}
            yield record


# PHP's `var_dump`.

# A field and its string or number: `["name"]=> string(3) "ann"`, `["age":protected]=> int(7)`.
_DUMPED_FIELD = lazy(
    r"""\["([^"\n]*)"[^\]\n]{0,200}\]=>\s*
        (?: string\(\d+\)[ ]"(.*?)(?:"(?=\s*(?:\[["\d]|\}|\Z))|\Z) | (?:int|float)\(([\d.-]*) )""",
    re.VERBOSE | re.DOTALL,
)


def _var_dump(text: str) -> Any:
    fields = _DUMPED_FIELD().finditer(text)
    return records_of([(one[1], Decoded.at(text, one.span(one.lastindex or 0))) for one in fields])


# XML.

# A CDATA section, or an opening or closing tag with its attributes.
_TAG = lazy(
    r"<!\[CDATA\[(?P<data>(?:(?!\]\]>).)*)(?:\]\]>)?"
    r"|<(?P<closes>/)?(?P<name>[^\W\d][\w:.-]*)"
    r"""(?P<attributes>\s(?:[^<>"']|"[^"<]*"|'[^'<]*')*|/)?>""",
    re.DOTALL,
)
_ATTRIBUTE = lazy(r"""(?<![\w:.-])([\w:.-]+)\s*=\s*(?:"([^"]*)"|'([^']*)')""")


def _xml(text: str) -> Any:
    """Reads each element as a dict of its attributes and children, with its text under `value`."""
    # Without these two, the rows of an HTML table stand together.
    tags = [tag for tag in _TAG().finditer(text) if tag["name"] not in ("thead", "tbody")]
    closed = {tag["name"].lower() for tag in tags if tag["closes"]}
    stack = [_Container()]
    position = 0
    for tag in tags:
        was_cut_short = tag is tags[-1] and text[tag.end() : tag.end() + 1].isalnum()
        has_end = not tag["name"] or tag["name"].lower() in closed or was_cut_short
        if not (has_end or tag["attributes"]):
            continue  # It is `<br>`, or a mask such as `<card>`.
        _add_text(text, (position, tag.start()), stack)
        position = tag.end()
        if tag["data"] is not None:
            stack[-1].add(Decoded.at(text, tag.span("data")))
            continue
        if not tag["closes"]:
            stack.append(_open_element(tag))
        if len(stack) > 1 and (tag["closes"] or tag[0].endswith("/>") or not has_end):
            _close_element(stack)
    _add_text(text, (position, len(text)), stack)
    while len(stack) > 1:
        _close_element(stack)
    return stack[0].finish()


def _add_text(text: str, place: Range, stack: list[_Container]) -> None:
    start, end = stripped(text, *place)
    if len(stack) > 1 and start < end:
        stack[-1].add(Decoded.at(text, (start, end), ENTITY))


def _open_element(tag: re.Match[str]) -> _Container:
    """Starts an element with its attributes, but for `type`, `nil` and namespaces."""
    element = _Container(tag["name"].rpartition(":")[2])
    for found in _ATTRIBUTE().finditer(tag.string, *tag.span()):
        if found[1].rpartition(":")[2] not in ("type", "Type", "nil") and "xmlns" not in found[1]:
            value = Decoded.at(tag.string, found.span(found.lastindex or 0), ENTITY)
            element.pairs.append((found[1], value))
    return element


def _close_element(stack: list[_Container]) -> None:
    element = stack.pop()
    own = element.items[0] if len(element.items) == 1 else element.items
    pairs = [*element.pairs, ("value", own)] if own else element.pairs
    content = records_of(pairs) if element.pairs else own
    cells = [cell for name, cell in pairs if name in ("td", "th")]
    if element.opening == "tr" and cells:  # A row of HTML is a list, as in JSON.
        others = [pair for pair in pairs if pair[0] not in ("td", "th")]
        stack[-1].add(records_of(others))
        content = [cell or "" for cell in cells]
    elif element.opening == "th" and isinstance(own, str):
        stack[-1].add(content if element.pairs else [])  # An attribute may name its text.
        content = own
    stack[-1].pairs.append((element.opening, content))


def stripped(text: str, start: int, end: int) -> Range:
    """Narrows a place to leave out the white space at its ends."""
    part = text[start:end]
    start = end - len(part.lstrip())
    return start, start + len(part.strip())


# YAML.

# After any comments or `---`, a first line such as `- item` or `some key: `.
_YAML_START = lazy(
    r"""\ufeff?(?:[ ]*(?:[\#%][^\r\n]*|---)?\r?\n)*[ ]*(?:-\s|[^\s:]+(?:[ ][^\s:]+){0,3}:\s)"""
)
# A further sign of YAML: a second item, a block, a quoted value or a final line end. One line and
# its continuation are more likely an error's message.
_MORE_YAML = lazy(r"""\n\Z|\n[ ]*(?:-\s|[^\s:][^\n:]*:(?:\s|\Z))|: *[|>]?[+-]?\r?\n|: [{\['"]""")
# What opens a block of code, and so is no key: `if not password:`.
_LINE_OF_PYTHON = lazy(r"(?:async def|def|class|if|elif|while|except|for \w+ in) ")
# The parser takes quadratic time in the depth of brackets.
_DEEPEST_YAML = 100


def _yaml(text: str) -> Any:
    """Reads as far as the text is YAML. One item alone before an error is taken for prose."""
    if not (_YAML_START().match(text) and _MORE_YAML().search(text)):
        return []
    import yaml  # Slow to load, and few hosts ever need it.

    stack = [_Container()]
    anchors: dict[str | None, Decoded] = {}
    # A mask would read as an alias.
    source = text.replace(MASK, "_" * len(MASK)).replace("\ufeff", "\n")
    with suppress(yaml.YAMLError, ValueError):
        for event in yaml.parse(source, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append(_Container("{" if isinstance(event, yaml.MappingStartEvent) else "["))
            elif isinstance(event, yaml.CollectionEndEvent):
                _add_yaml(stack.pop().finish(), stack[-1])
            elif isinstance(event, yaml.AliasEvent):
                _add_yaml(anchors.get(event.anchor, []), stack[-1])
            elif isinstance(event, yaml.ScalarEvent):
                anchors[event.anchor] = _yaml_scalar(event, text)
                _add_yaml(anchors[event.anchor], stack[-1])
            if len(stack) > _DEEPEST_YAML:
                raise TooMuchToDecode
    if len(stack) == 2 and len(stack[1].pairs) == 1:
        return []
    while len(stack) > 1:
        _add_yaml(stack.pop().finish(), stack[-1])
    return stack[0].items


def _add_yaml(node: Any, inner: _Container) -> None:
    if inner.opening == "{" and inner.key is None:
        key = str(node) if isinstance(node, str) else ""
        inner.key = LooseKey(key) if _LINE_OF_PYTHON().match(key) else key
    else:
        inner.add(node)


def _yaml_scalar(event: Any, text: str) -> Decoded:
    """Places a scalar without its quotes, its tag or the header of its block."""
    start, end = event.start_mark.index, event.end_mark.index
    style = event.style
    if style in ("'", '"'):
        start, end = text.index(style, start) + 1, end - 1
    elif style in ("|", ">"):
        start, end = stripped(text, text.find("\n", start, end) + 1 or end, end)
    elif event.anchor or event.tag:
        start = max(start, end - len(event.value))
    value = event.value.replace("_" * len(MASK), MASK)
    return Decoded.at(text, (start, max(start, end)), value=value)
