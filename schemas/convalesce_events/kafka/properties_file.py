"""Reads `client.properties` as Java and librdkafka users write it, with each setting's line."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from convalesce_events.errors import SettingsError

# One line: `name=value`, `name: value` or `name value`.
_SETTING = r"(?s)([A-Za-z][\w.-]*)(?:\s*[=:]|\s)\s*(.*)"
_QUOTED = r"""(["'])(.*)\1"""
_ESCAPE = r"\\(?:u([0-9a-fA-F]{4})|(.))"
_ESCAPED = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}

# Only librdkafka has these, and its files have no escapes: in a password or a Windows path,
# a backslash is a backslash.
_LITERAL = frozenset(
    {
        "sasl.username",
        "sasl.password",
        "sasl.oauthbearer.client.secret",
        "https.ca.location",
        "ssl.ca.location",
        "ssl.certificate.location",
        "ssl.key.location",
    }
)


class Property(NamedTuple):
    """One client property. Its `repr` never shows the value, which may be a secret."""

    name: str
    value: str
    # Where the user wrote it, for messages: a variable's name, or a file and line.
    origin: str

    def __repr__(self) -> str:
        return f"Property({self.origin})"


def parse_properties(text: str, source: str, strict: bool = True) -> Iterator[Property]:
    """Gives a file's properties. A line that is none raises, or without `strict` is skipped."""
    numbered = enumerate((line.strip() for line in text.split("\n")), start=1)
    lines = ((number, line) for number, line in numbered if line)
    for number, line in lines:
        if line.startswith(("#", "!")):
            continue
        origin = f"{source} line {number}"
        setting = re.fullmatch(_SETTING, line)
        if setting is None:
            if not strict:
                continue
            raise SettingsError(f"{origin} is not a setting: write name=value, or start it with #")
        name, value = setting[1].lower(), setting[2]
        if name not in _LITERAL:
            parts = [value]
            while _continues(parts[-1]):
                parts[-1] = parts[-1][:-1]
                parts.append(next(lines, (0, ""))[1])
            value = re.sub(_ESCAPE, _unescape, "".join(parts)).strip()
        # Neither format has quotes, but people add them. In a secret they may be meant.
        if not name.endswith(("password", "secret")) and (quoted := re.fullmatch(_QUOTED, value)):
            value = quoted[2]
        yield Property(name, value, origin)


def _continues(line: str) -> bool:
    return (len(line) - len(line.rstrip("\\"))) % 2 == 1


def _unescape(escape: "re.Match[str]") -> str:
    return chr(int(escape[1], 16)) if escape[1] else _ESCAPED.get(escape[2], escape[2])
