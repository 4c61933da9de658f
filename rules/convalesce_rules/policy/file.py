"""Reads a policy from TOML, naming the line of whatever is wrong with it."""

from __future__ import annotations

import re
import sys
from itertools import product
from math import prod
from typing import Annotated, Any, Optional, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from convalesce_rules.document.levels import LEVELS
from convalesce_rules.errors import PolicyError
from convalesce_rules.policy.model import SELECTORS, Policy, Rule
from convalesce_rules.policy.selectors import compile_pattern, misspelling
from convalesce_rules.text.spans import PERSONAL_KINDS

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_RULE_HEADER = r"""(?i)\s*\[\[\s*["']?rule["']?\s*\]\]"""
_LEVEL_CHOICES = '"send", "shape", "fingerprint" or "count"'

_MOST_COMBINATIONS = 10_000
_LONGEST_PATTERN = 1_000

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _Table(BaseModel):
    """A TOML table that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", strict=True)

    @field_validator("values", "default", check_fields=False)
    @classmethod
    def _level(cls, level: str, info: ValidationInfo) -> str:
        if level.lower() not in LEVELS:
            raise ValueError(f"{info.field_name} must be {_LEVEL_CHOICES}, not {level!r}")
        return level.lower()


class _PolicyTable(_Table):
    """The top level of the file."""

    default: _Text = "send"
    rule: list[dict[str, Any]] = []


class _RuleTable(_Table):
    """One `[[rule]]`. A selector is a glob or a list of them."""

    values: _Text
    datasource: list[_Text] = []
    asset: list[_Text] = []
    suite: list[_Text] = []
    dataset_name: list[_Text] = []
    column: list[_Text] = []
    content: tuple[str, ...] = ()
    pattern: Optional[str] = None
    description: Optional[str] = None

    def rules(self) -> list[Rule]:
        """Gives one rule for each combination of the globs, so that each is counted by itself."""
        globs = [[*dict.fromkeys(getattr(self, key))] or [None] for key in SELECTORS]
        if prod(map(len, globs)) > _MOST_COMBINATIONS:
            raise ValueError(f"its lists make over {_MOST_COMBINATIONS:,} combinations; use globs")
        return [
            Rule(self.values, *chosen)._replace(content=self.content, pattern=self.pattern)
            for chosen in product(*globs)
        ]

    @field_validator(*SELECTORS, mode="before")
    @classmethod
    def _globs(cls, given: Any, info: ValidationInfo) -> list[Any]:
        if given == []:  # It would read as "everything", which its writer may not have meant.
            raise ValueError(f"{info.field_name} is an empty list; leave it out to match any name")
        globs = given if type(given) is list else [given]
        for glob in globs:
            if type(glob) is str and (cause := misspelling(str(info.field_name), glob.strip())):
                raise ValueError(cause)
        return globs

    @field_validator("pattern")
    @classmethod
    def _expression(cls, pattern: str, info: ValidationInfo) -> str:
        if info.data.get("values") == "send":
            raise ValueError('a pattern rule cannot have values = "send": it only ever hides')
        if len(pattern) > _LONGEST_PATTERN:
            raise ValueError(f"pattern is over {_LONGEST_PATTERN:,} characters; use several rules")
        if "\b" in pattern:  # A backspace, which is how TOML reads "\b".
            raise ValueError("pattern has a backspace; put it in single quotes, as '\\bEMP'")
        try:
            matches_nothing = compile_pattern(pattern).search("")
        except ValueError as cause:
            raise ValueError(
                f"pattern is not an RE2 expression: {str(cause)!r}. "
                "RE2 has no look-around and no back-references"
            ) from None
        if matches_nothing:
            raise ValueError("pattern matches empty text, and so anywhere; use + in place of *")
        return pattern

    @field_validator("content", mode="before")
    @classmethod
    def _kinds(cls, given: Any, info: ValidationInfo) -> tuple[str, ...]:
        kinds = [str(kind).strip().lower() for kind in (given if type(given) is list else [given])]
        if not kinds or not set(kinds) <= set(PERSONAL_KINDS):
            raise ValueError(
                f"content must be one of {', '.join(PERSONAL_KINDS)}, or a list such as "
                f'["email", "phone"], not {given!r}. Credentials are always masked'
            )
        if info.data.get("values") == "send":
            raise ValueError('a content rule cannot have values = "send": it only ever hides')
        return tuple(dict.fromkeys(kinds))


_T = TypeVar("_T", bound=_Table)


def parse_policy(text: str) -> Policy:
    """Parses a policy file's text, or raises `PolicyError`."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():  # What a failed copy leaves must not read as "send everything".
        raise _error(0, "the file is empty; add a [[rule]], or a comment if there are none yet")
    # One spelling of the header keeps the tables in the order of their lines.
    lines = [
        "[[rule]]" + line[header.end() :] if (header := re.match(_RULE_HEADER, line)) else line
        for line in text.split("\n")
    ]
    policy = _validated(_PolicyTable, _load(lines), lines, 0)
    starts = [number for number, line in enumerate(lines) if line.startswith("[[rule]]")]
    if len(starts) != len(policy.rule):  # Written inline, as `rule = [{...}]`.
        starts = [_line_of("rule", lines, 0)] * len(policy.rule)
    rules, rule_lines = [], []
    for table, start in zip(policy.rule, starts):
        try:
            found = _validated(_RuleTable, table, lines, start).rules()
        except ValueError as cause:
            raise _error(start, f"this rule is too large: {cause}") from None
        rules += found
        rule_lines += [start + 1] * len(found)
    return Policy(rules, policy.default, rule_lines)


def _load(lines: list[str]) -> dict[str, Any]:
    try:
        return tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        line = re.match(r"line (\d+)", place)
        index = int(line[1]) - 1 if line else len(lines) - 1
        fix = 'write each setting as key = "text"'
        if re.match(r'(?i)\s*pattern\s*=\s*".*\\', lines[index]):
            fix = "put a pattern in single quotes, where a backslash stands for itself"
        raise _error(index, f"not valid TOML: {cause or place}; {fix}") from None


def _validated(model: type[_T], table: dict[str, Any], lines: list[str], start: int) -> _T:
    """Checks the TOML table that begins at line `start`. Keys may be in any letter case."""
    keys: dict[str, str] = {}
    for key in table:
        if keys.setdefault(key.lower(), key) != key:
            raise _error(_line_of(key, lines, start), f"{key.lower()} is given twice")
    try:
        return model.model_validate({name: table[key] for name, key in keys.items()})
    except ValidationError as error:
        # A misspelt key explains a missing one.
        problem = min(error.errors(), key=lambda each: each["type"] == "missing")
    name = str(problem["loc"][0])
    if problem["type"] == "missing":
        raise _error(start, f"this rule needs values = {_LEVEL_CHOICES}")
    if problem["type"] == "value_error":
        cause = str(problem["ctx"]["error"])
    elif problem["type"] == "extra_forbidden":
        cause = _unknown_key(model, keys[name])
    elif name == "rule":
        cause = "each rule starts with [[rule]], in double brackets"
    elif name in SELECTORS:
        cause = f"{name} must be a quoted string that is not empty, or a list of them"
    else:
        cause = f"{name} must be one quoted string that is not empty"
    raise _error(_line_of(keys[name], lines, start), cause)


def _unknown_key(model: type[_Table], key: str) -> str:
    if model is _PolicyTable:
        return f"unknown key {key!r}; a policy has only a default and [[rule]] tables"
    if key.lower() == "default":
        return "default belongs to no rule; move it above the first [[rule]]"
    return f"unknown key {key!r}; a rule takes {', '.join(model.model_fields)}"


def _line_of(key: str, lines: list[str], start: int) -> int:
    """Searches for a key's line from the start of its table. TOML parsers keep no positions."""
    use = re.compile(rf"""(^|[\[{{,.])\s*["']?{re.escape(key)}["']?\s*[=.\]]""")
    numbers = range(start, len(lines))
    return next((n for n in numbers if use.search(lines[n].partition("#")[0])), start)


def _error(line_index: int, cause: str) -> PolicyError:
    return PolicyError(f"line {line_index + 1}: {cause}")
