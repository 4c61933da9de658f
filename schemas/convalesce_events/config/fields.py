"""Defines how a setting is declared and parsed. Not with pydantic, which costs a host 50 ms."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from typing import Any, Callable, Generic, Optional, TypeVar

from convalesce_events.config.environment import Variables, variable_name
from convalesce_events.errors import SettingsError

Value = TypeVar("Value")
Number = TypeVar("Number", int, float)
Model = TypeVar("Model", bound="Settings")

SWITCH_WORDS = {
    **dict.fromkeys(("1", "true", "yes", "on", "t", "y"), True),
    **dict.fromkeys(("0", "false", "no", "off", "f", "n"), False),
}


class Secret:
    """Text that no `repr` or `str` shows."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self._text == other._text

    def get_secret_value(self) -> str:
        return self._text


class Setting(Generic[Value]):
    """Declares one variable.

    `parse` raises ValueError, and `fix` completes "set it to ...". A host that cannot read the
    variable takes `withholding` in its place: the value that lets the least out.
    """

    def __init__(
        self, parse: Callable[[str], Value], default: Value, fix: str = "", withholding: str = ""
    ) -> None:
        self.parse = parse
        self.default = default
        self.fix = fix
        self.withholding = withholding

    def __get__(self, settings: object, model: object) -> Value:
        return self.default


class Settings:
    """The parsed values of the `Setting`s that a subclass declares."""

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)

    def is_set(self, name: str) -> bool:
        """Tells a value that the user gave from the default."""
        return name in vars(self)

    @classmethod
    def declared(cls) -> dict[str, Setting[Any]]:
        members = (member for base in reversed(cls.__mro__) for member in vars(base).items())
        return {name: member for name, member in members if isinstance(member, Setting)}

    @classmethod
    def leniently(
        cls: type[Model], variables: Variables, unreadable: Optional[Mapping[str, str]] = None
    ) -> tuple[Model, dict[str, str]]:
        """Parses settings without raising. Also gives, by name, a line about each bad one.

        A bad setting takes its `withholding` value if it has one, and otherwise its default.
        """
        values, problems = cls._parse(variables)
        problems.update(unreadable or {})
        for name, setting in cls.declared().items():
            if name in problems and setting.withholding:
                values[name] = setting.parse(setting.withholding)
                problems[name] += f"; until then it counts as {setting.withholding}"
        return cls(**values), problems

    @classmethod
    def _parse(cls, variables: Variables) -> tuple[dict[str, Any], dict[str, str]]:
        values, problems = {}, {}
        for name, setting in cls.declared().items():
            try:
                if name in variables:
                    values[name] = setting.parse(variables[name])
            except ValueError:  # its text is not passed on: any value may be a secret
                problems[name] = f"{variable_name(name)} is not valid: set it to {setting.fix}"
        return values, problems


def load(model: type[Model], variables: Variables) -> Model:
    """Parses settings, or raises `SettingsError` for all the bad ones."""
    values, problems = model._parse(variables)
    if problems:
        raise SettingsError("; ".join(problems.values()))
    return model(**values)


def switch(default: bool, withholding: str = "") -> Setting[bool]:
    """Declares a setting that is on or off."""
    return Setting(
        lambda text: SWITCH_WORDS[_among(SWITCH_WORDS, text)], default, "true or false", withholding
    )


def choice(default: str, *others: str) -> Setting[str]:
    """Declares a setting that is one of a few words, in any letter case."""
    words = (default, *others)
    return Setting(lambda text: _among(words, text), default, f"one of {', '.join(words)}")


def number(default: Number, lowest: Number, highest: Number, unit: str) -> Setting[Number]:
    """Declares a number within bounds. It must be whole if the default is an int."""

    def parse(text: str) -> Number:
        value = float(text)
        if not lowest <= value <= highest or type(default)(value) != value:
            raise ValueError
        return type(default)(value)

    return Setting(parse, default, f"a number of {unit} from {lowest} to {highest}")


def full_match(pattern: str) -> Callable[[str], str]:
    """Gives a parser that takes only text that matches the pattern."""

    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError
        return text

    return parse


def matching(default: str, pattern: str, fix: str) -> Setting[str]:
    """Declares text that must match a pattern."""
    return Setting(full_match(pattern), default, fix)


def optional(
    parse: Callable[[str], Value], withholding: str = "", fix: str = ""
) -> Setting[Optional[Value]]:
    """Declares a setting that is None unless it is given."""
    return Setting(parse, None, fix, withholding)


def split_list(text: str) -> tuple[str, ...]:
    """Splits a list whose items are separated by commas or white space."""
    return tuple(text.replace(",", " ").split())


def _among(words: Container[str], text: str) -> str:
    if text.lower() not in words:
        raise ValueError
    return text.lower()
