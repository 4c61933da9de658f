"""Formats names, counts and times for terminals, logs and metric labels."""

from datetime import datetime
from typing import Optional


def printable(text: str) -> str:
    """Escapes control characters, so that a user's text cannot start a line or move the cursor."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode()
        for character in text
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(when: Optional[datetime]) -> Optional[str]:
    return None if when is None else f"{when:%Y-%m-%d %H:%M:%SZ}"
