"""Defines what one check of `check` is, and what it finds. This needs no Kafka client."""

from dataclasses import dataclass
from typing import Callable, Literal
from urllib.parse import urlsplit

from convalesce_events.errors import SettingsError, SetupProblem

Checks = dict[str, Callable[[], str]]


class CheckWarning(Exception):
    """A check's warning: the part works, but probably not as its owner intends."""


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one check."""

    check: str
    result: Literal["ok", "warn", "fail"]
    detail: str


def run_check(check: str, attempt: Callable[[], str]) -> CheckResult:
    """Runs a check, which gives a summary or raises its fix."""
    try:
        return CheckResult(check, "ok", attempt())
    except CheckWarning as warning:
        return CheckResult(check, "warn", str(warning))
    except (SettingsError, SetupProblem) as problem:
        return CheckResult(check, "fail", str(problem))


def is_unencrypted(url: str) -> bool:
    """Tells whether requests to a URL would cross a network in the clear."""
    address = urlsplit(url)
    return address.scheme == "http" and address.hostname not in ("127.0.0.1", "localhost", "::1")
