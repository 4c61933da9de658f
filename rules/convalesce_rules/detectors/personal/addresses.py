"""Finds email addresses and IP addresses."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable, Iterator

from convalesce_rules.text.spans import Range, lazy, starts_word

# Values that fail a check are often mistyped: `ann@@example,com`, `ann @gmail`.
_DOT = r"(?:\.\.?|,(?=com\b)| ?[\[(]dot[\])] ?)"
# An address from its `@` on: `@example.org`, `[at] example [dot] org`, or a mistyped `@gmail`.
_DOMAIN = lazy(
    r" ?@ ?(?:gmail|yahoo|hotmail|outlook|icloud)(?:[.,]{0,2}[a-z]{1,3}){0,2}(?![\w-]|\.\w)"
    rf"|(?:@@?|[\[(]at[\])] ?)(?:[^\W_][\w-]{{0,62}}{_DOT}){{1,8}}"
    r"(?P<last>xn--[a-z0-9-]+|[a-z]{2,24}|[^\W\da-z_]{2,12})(?![a-z0-9])"
)
# Matched backwards from the `@`.
_MAILBOX = lazy(r" ?(?:[\w+%-]|[.'](?=[\w+-]))+")
_FILE_TYPES = ("png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "csv", "parquet")
_URL_USER = lazy(r"://(?:[^\s/@:]*:)?$")

_OCTET = r"(?:25[0-5]|2[0-4]\d|[01]?\d?\d)"
# IPv4 and IPv6 addresses: `192.0.2.1`, `2001:db8::1`.
_VERSION_4 = lazy(rf"(?=\d)(?<!\d)(?<!\d\.){_OCTET}(?:\.{_OCTET}){{3}}(?![a-z0-9]|\.\d)", re.ASCII)
_VERSION_6 = lazy(r"(?<![0-9a-f])[0-9a-f]{1,4}(?::[0-9a-f]{0,4}){2,7}(?:\.\d{1,3}){0,3}(?!\w)")
# What stands before a software version: `v`, `version `, `==`, `chrome/`.
_SOFTWARE = lazy(
    r"(?:(?:(?<![a-z])(?:v|ver|release|build|driver|section|clause|upgraded? to)|version|firmware)"
    r"\W{0,6}|[=~<>]=|[a-z][/@-])$"
)
# What stands before an address: `ip `, `host=`, `//`.
_NETWORK = lazy(
    r"(?:(?<![a-z])(?:ip|ipv4|addr|address|host|client|server|dns)(?![a-z])\D{0,12}|//)$"
)
_FOUR_PARTS = lazy(r"[0-9]+(?:\.[0-9]+){3}")
_VERSION_NAME = lazy(r"version|firmware|(?<![a-z])(?:ver|release|build)(?![a-z])")
_ADDRESS_NAME = lazy(r"ip(?:v4)?(?![a-z])|addr|host")
_PORT_OR_MASK = lazy(r":\d|/\d\d?(?![\w/.])")


def emails(folded: str) -> Iterator[Range]:
    first = 0 if "at]" in folded or "at)" in folded else max(0, folded.find("@") - 1)
    for domain in _DOMAIN().finditer(folded, first):
        at = domain.start()
        mailbox = _MAILBOX().match(folded[max(0, at - 128) : at][::-1])
        if not mailbox or domain["last"] in _FILE_TYPES:
            continue
        start = at - mailbox.end()
        if folded.endswith(("\\n", "\\t"), 0, start + 1):
            start += 1
        # `abfss://container@account.net` and `git@github.com:org/repo` name no person.
        is_login = _URL_USER().search(folded, max(0, start - 64), start) or mailbox[0] == "tig"
        if not is_login and not (mailbox[0].startswith(" ") and domain[0][0] == "@"):
            yield start, domain.end()


def ip_addresses(folded: str) -> Iterator[Range]:
    for address in _VERSION_4().finditer(folded):
        if starts_word(folded, address.start()) and not _is_software_version(folded, address):
            yield address.span()
    if "::" in folded or folded.count(":") >= 6:
        for address in _VERSION_6().finditer(folded):
            written = address[0] if address[0].endswith("::") else address[0].rstrip(":")
            if starts_word(folded, address.start()) and _is_version_6(written):
                yield address.start(), address.start() + len(written)


def versions_in_column(name: str, values: Iterable[object]) -> set[object]:
    """Gives a column's values such as `1.2.3.4`, if its name or most of them show versions."""
    dotted = {
        one
        for one in values
        if isinstance(one, str) and "." in one and _FOUR_PARTS().fullmatch(one)
    }
    if _ADDRESS_NAME().search(name.lower()):
        return set()
    addresses = sum(any(ip_addresses(value)) for value in dotted)
    are_versions = _VERSION_NAME().search(name.lower()) or 2 * addresses < len(dotted)
    return set(dotted) if are_versions else set()


def _is_software_version(folded: str, address: re.Match[str]) -> bool:
    before = folded[max(0, address.start() - 24) : address.start()]
    if _PORT_OR_MASK().match(folded, address.end()) or _NETWORK().search(before):
        return False
    major, minor, patch, build = map(int, address[0].split("."))
    if _SOFTWARE().search(before) and (minor < 50 or before[-1] not in "/@-"):
        return True
    # Few addresses are this low throughout: the private 10.x, and resolvers such as 8.8.8.8.
    is_low = major <= 20 and minor <= 30 and patch < 100
    return is_low and major != 10 and not major == minor == patch == build


def _is_version_6(written: str) -> bool:
    if "::" not in written and written.count(":") < 6:
        return False
    try:
        ipaddress.IPv6Address(written)
    except ValueError:
        return False
    # Not `a::b` in code, nor a hardware address in pairs.
    return any(len(group) > 2 and not group.isalpha() for group in written.split(":"))
