"""Credentials known by their own look, whatever stands around them."""

from __future__ import annotations

import binascii
from collections.abc import Iterator

from convalesce_rules.credentials.spans import Reading, Span, lazy, mentions

_NOT_IN_A_WORD = r"(?<![\w-])"
_URL_TAIL = r"""([^\s'"<>)\\,;]+)"""

# Hints that must occur for the pattern to be worth running; the last group that matched is masked.
_SHAPES = (
    (
        ("private key",),
        lazy(
            r"-----begin [a-z0-9 ]{0,32}private key(?: block)?-----"
            r"""([^'"-]*(?:-(?!----)[^'"-]*)*)"""
        ),
    ),
    (("eyj",), lazy(_NOT_IN_A_WORD + r"(eyj[\w-]{8,}\.[\w-]{2,}\.[\w.-]*[\w-])")),
    (
        ("xox", "xapp-", "ghp_", "gho_", "ghs_", "ghu_", "ghr_", "github_pat_", "glpat-"),
        lazy(
            _NOT_IN_A_WORD + r"((?:xox[a-z]|xapp)-[\w-]{8,}|gh[posur]_[a-z0-9]{20,}"
            r"|github_pat_\w{20,}|glpat-[\w-]{20,})"
        ),
    ),
    (
        ("dapi", "aizasy", "ya29.", "k_live_", "sk-"),
        lazy(
            _NOT_IN_A_WORD + r"(dapi[0-9a-f]{32}(?:-\d)?|aizasy[\w-]{33}|ya29\.[\w.-]{20,}"
            r"|[sr]k_live_\w{16,}|sk-(?:ant-|proj-)[\w-]{20,}|sk-[a-z0-9]{32,})"
        ),
    ),
    (
        ("hooks.", "webhook", "api.telegram.org"),
        lazy(
            r"(?:hooks\.slack(?:-gov)?\.com/(?:services|workflows|triggers)/"
            r"|hooks\.zapier\.com/hooks/|\.office(?:365)?\.com/webhook(?:b2)?/"
            r"|discord(?:app)?\.com/api/webhooks/|api\.telegram\.org/bot"
            # urllib3's errors name the host and the path apart.
            r"|url: /(?:services|workflows|triggers|webhookb2)/)" + _URL_TAIL
        ),
    ),
    (
        ("--pass", "--token", "--secret", "--api-key"),
        lazy(
            r"--(?:password|passphrase|token|secret|api-key)(?: {1,8}|['\"], ['\"])"
            r"""(?:'([^'\n]{1,256})'|"([^"\n]{1,256})"|([^\s'"-][^\s'"]*))"""
        ),
    ),
    (
        ("curl",),
        lazy(
            r"""\bcurl\b[^\n]{0,200}?[\s'"](?:-u|--user)(?:[ =]|['"], )['"]?"""
            r"""[^\s:'"]{1,128}:([^\s'"]+)"""
        ),
    ),
    (
        ("password is", "password was"),
        lazy(r"""password (?:is|was):? (?:'([^'\n]{1,256})'|"([^"\n]{1,256})")"""),
    ),
    (("cvsec1",), lazy(r"(cvsec1[0-9a-f]{64,})")),
    (("code=",), lazy(r"[?&]code=([\w%/+=-]{30,})")),
    (("</",), lazy(r"<\w{0,32}(?:password|secret|accesskey|sessiontoken|apikey)>([^<]+)</")),
)
SHAPE_HINTS = (*(hint for hints, _ in _SHAPES for hint in hints), "akia", "asia", "bearer", "basic")

_AWS_KEY = lazy(
    r"""(?<![A-Za-z0-9])(A[KS]IA[A-Z2-7]{16})(?![A-Za-z0-9])(?:['",:\s]{1,8}([\w/+]{40})\b)?"""
)
_BEARER = lazy(r"""\b(?<!type=)bearer[ \t]{1,8}(?!%)([^\s'"\\,;&<>(){}\[\]$^`]+)""")
_BASIC = lazy(r"\bbasic[ \t]{1,8}([a-z0-9+/]{4,}={0,2})")
_PROSE_AFTER_BEARER = frozenset(
    {
        *("token", "tokens", "auth", "authentication", "authorization", "scheme", "header"),
        *("credentials", "realm=", "error=", "bond", "bonds", "of", "is", "or", "and"),
    }
)


def shaped_credentials(text: str, folded: str, reading: Reading) -> Iterator[Span]:
    for hints, pattern in _SHAPES:
        if mentions(folded, hints):
            for match in pattern().finditer(folded):
                yield match.span(match.lastindex or 0)
    if "AKIA" in text or "ASIA" in text:
        for match in _AWS_KEY().finditer(text):
            yield match.span(1)
            yield match.span(2)
    if "bearer" in folded:
        yield from _bearer_tokens(text, folded, reading)
    if "basic" in folded:
        for match in _BASIC().finditer(folded):
            if _is_user_and_password(text[match.start(1) : match.end(1)]):
                yield match.span(1)


def _bearer_tokens(text: str, folded: str, reading: Reading) -> Iterator[Span]:
    for match in _BEARER().finditer(folded):
        start = match.start(1)
        word = text[start : match.end(1)].rstrip(".:")
        if word.lower() in _PROSE_AFTER_BEARER or not word.strip(".*+"):
            continue
        is_plain_word = word.isalpha() and word[1:].islower() and len(word) < 16
        if not (is_plain_word and reading is Reading.PROSE):
            yield start, start + len(word)


def _is_user_and_password(encoded: str) -> bool:
    try:
        decoded = binascii.a2b_base64(encoded + "==").decode()
    except ValueError:
        return False
    return ":" in decoded and decoded.isprintable()
