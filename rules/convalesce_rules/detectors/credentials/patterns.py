"""Finds credentials by their own format, or by the fixed words that a program puts around them."""

from __future__ import annotations

import binascii
import re
from collections.abc import Iterator
from functools import cache
from itertools import compress

from convalesce_rules.detectors import cues
from convalesce_rules.detectors.scanners import Cues
from convalesce_rules.detectors.token_formats import TokenFormat
from convalesce_rules.text.randomness import looks_random
from convalesce_rules.text.spans import Range, Syntax, lazy, run_length, starts_word

_QUOTED_OR_WORD = r"""(?:'([^'\n]{1,256})'|"([^"\n]{1,256})"|([^\s'"-][^\s'"]*))"""

_OTHER_OPTIONS = r"(?:[^\n]{0,100}? )?"
# How programs take a password. Each has one group, or those of `_QUOTED_OR_WORD`.
_COMMANDS = (
    # `--password x`, and PowerShell's `-Password x`
    r"(?:--(?:\w{1,16}-){0,3}(?:password|passphrase|pwd|token|secret"
    r"|(?:api|secret|access|account)-key)|(?<!\S)-password(?! +[$(]))"
    rf"""(?: {{1,8}}|['"], ['"]){_QUOTED_OR_WORD}""",
    # `-p x`, or another letter
    r"(?:(?:(?:docker|podman|az|oc|registry) login|sqlcmd|bcp|beeline|mongo(?:sh|dump|export))"
    rf" {_OTHER_OPTIONS}-p|redis-cli {_OTHER_OPTIONS}-a|ldap[a-z]{{3,6}} {_OTHER_OPTIONS}-w"
    rf"|zip(?: -\w{{1,8}}){{0,4}} -p(?= \S+ \S+\.zip)) {_QUOTED_OR_WORD}",
    # `-px`
    rf"(?:(?:mysql\w{{0,8}}|(?:7z\w?|rar) [axet]) {_OTHER_OPTIONS}-p|sshpass -p ?)"
    + _QUOTED_OR_WORD,
    r"mysql\w{0,8}', [^\n]{0,200}?'-p([^']+)'",
    # With the user: `-u ann:x`, `-U ann%x`, `-u ann,x`, `ann/x@db`
    r"""curl\b[^\n]{0,200}?[\s'"](?:-u|--user)(?:[ =]|['"], )['"]?[^\s:'"]{1,128}:([^\s'"]+)""",
    rf"""(?:smbclient|rpcclient|lftp) {_OTHER_OPTIONS}-u ['"]?[^\s%,]{{1,64}}[%,]([^\s'"]+)""",
    r"sqlplus (?:-\w+ )?\w{1,64}/(\S{1,128})@",
    r"""echo ['"]?[\w.-]{1,64}:([^\s'"]+)['"]? ?\| ?(?:sudo )?chpasswd""",
    # By its place
    r"htpasswd (?:-\w ){0,4}?-\w{0,4}b\w{0,4} (?:-\w ){0,4}(?:\S+ ){1,2}" + _QUOTED_OR_WORD,
    r"(?<![\w.])net use(?:r \S{1,64} (?=\S+(?: /|$))| [^\n]{1,100}? /user:\S{1,64} )"
    rf"(?![/*]){_QUOTED_OR_WORD}",
    r"""convertto-securestring (?:-string )?(?:'([^'\n]{1,256})'|"([^"$\n]{1,256})")""",
    # A line of a Dockerfile, of Redis's settings or of Java's
    r"(?<![^\n])(?:env \w*(?:password|secret|token)|requirepass|masterauth|[\w.]{1,64}\.password)"
    r" (?![=:$])(\S+)(?![^\r\n])",
    # A `.netrc` file, and a network's QR code
    rf"(?:machine \S{{1,256}}|(?<![^\n])default)\s+login \S{{1,128}}\s+password {_QUOTED_OR_WORD}",
    r"wifi:(?:[a-z]:(?:\\.|[^;\\]){0,128};){0,4}?p:((?:\\.|[^;\\]){1,256});",
)

# The pattern to run for each cue. The last group that matched is masked.
_PATTERNS = {
    # The body of a PEM key, or of PuTTY's after `Private-Lines: 14`.
    cues.PRIVATE_KEY: lazy(
        r"""-----begin [a-z0-9 ]{0,32}private key(?: block)?-----([^'"-]*(?:-(?!----)[^'"-]*)*)"""
        r"|private-lines: \d+\s+((?:[a-z0-9+/=]{16,}\s*)+)"
    ),
    # Three parts in base 64, of which the first starts as JSON does: `eyJ...`.
    cues.JWT: lazy(r"(eyj(?:(?<![\w-]eyj)|(?<=\\neyj))[\w-]{8,}\.[\w-]{0,8192}\.[\w.-]*[\w-])"),
    # The path of a chat tool's webhook, as after `hooks.slack.com/services/`.
    cues.WEBHOOK: lazy(
        r"(?:hooks\.slack(?:-gov)?\.com/(?:services|workflows|triggers)/"
        r"|hooks\.zapier\.com/hooks/|\.office(?:365)?\.com/webhook(?:b2)?/"
        r"|discord(?:app)?\.com/api/webhooks/|api\.telegram\.org/bot"
        # urllib3's errors name the host and the path apart.
        r"""|url: /(?:services|workflows|triggers|webhookb2)/)([^\s'"<>)\\,;]+)"""
    ),
    cues.COMMAND: lazy("|".join(_COMMANDS)),
    # PostgreSQL's password file: host, port, database, user and password. IPv6 is all hexadecimal.
    cues.PGPASS: lazy(
        r"[\w*]:(?:543[2-9]|6432|\*):(?![0-9a-f]{1,4}:[0-9a-f]{1,4}:)(?:[\w*.@-]{1,64}:){2}"
        r"""(?![*:])([^\s'"]+)"""
    ),
    # What grants access in a link, and sessions. Analytics tools spell theirs `session_id`.
    cues.GRANT: lazy(
        r"(?:[?&]code=|/reset.password/|/password.reset/)([\w%/+=-]{30,})|[?&]appid=(\w{32})"
        r"|sess(?:ion)?id=(?![\d-]+(?!\w))([\w%.+-]{12,})"
    ),
    # HTTP clients quote a key that ends in a line break; libpq, a password that contains a space.
    cues.QUOTED_IN_ERROR: lazy(
        r"""header value:? b?'([^'\n]+)'|missing "=" after "([^\s":]+)" in conn"""
    ),
}

# Discord's: a bot's id in base 64, a time and a signature.
_DOTTED_TOKEN = lazy(r"\b[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}")
# Most issuers now follow this convention. Ids do too, but few have more than 27 characters.
# Stripe's applications, `ca_`, are among those few.
_ID_PREFIXES = r"id|ca|req|evt|event|txn?|msg|user|order|file|run|job|sha\d+"
# A token of an issuer that we do not list: a prefix and 32 or more characters, as in
# `acme_live_...`.
_PREFIXED_TOKEN = lazy(
    rf"(?:(?<![\w+-])(?!(?<=\\)[nrt])|(?<=\\[nrt]))(?!(?:{_ID_PREFIXES})_)"
    r"[a-z][a-z0-9]{1,15}_(?:[a-z0-9]{1,15}_){0,2}(?=(?i:[0-9a-f]*[g-z][a-z0-9]{27}))"
    r"(?P<body>[A-Za-z0-9]{32,})[\w-]*"
)
# Text that goes from a small letter to a capital at least twice.
_MIXED_CASE = lazy(r"(?!0x)(?:.*?[a-z][0-9]*[A-Z]){2}")
# The 40 characters of a secret key, just after its key id.
_AWS_SECRET = lazy(r"""['",:\s]{1,8}([\w/+]{40})(?![\w/+])""")
# The word after `Bearer`, but not after `token_type=bearer`.
_BEARER = lazy(
    r"""bearer(?<!\wbearer)(?<!type=bearer)[ \t]{1,8}(?!%)([^\s'"\\,;&<>(){}\[\]$^`]+)"""
)
_BASIC = lazy(r"basic(?<!\wbasic)[ \t]{1,8}([a-z0-9+/]{4,}={0,2})")
_PROSE_AFTER_BEARER = lazy(
    "tokens?|auth|auth.+ation|scheme|header|credentials|realm=|error=|bonds?|of|is|or|and"
)
_LONGEST_BEFORE_MARKER = 100
_JUDGED = 64
# A few markers are written in hexadecimal digits alone.
_DIGEST = lazy(r"[0-9a-f]{20}")
_REST_OF_WORD = lazy(r"[a-z0-9_-]*")

# The quoted text that an error gives as the port, as in `invalid port: 'x'`.
_QUOTED_PORT = r"""(?P<quote>\\*['"])(?P<port>[^\n]{1,512}?)(?P=quote)(?![^\s"')\].,\\])"""
_BAD_PORT = lazy(rf"(?i)(?:{cues.BAD_PORT_WORDS}) {_QUOTED_PORT}")
# SQLAlchemy just calls `int`, so only the traceback or GX's words tell this from a cell's cast.
_SQLALCHEMY_URL = lazy(
    r"""components\[\\*['"]port|in _parse_(?:url|rfc1738)|create SQLAlchemy Engine"""
)
_NOT_AN_INTEGER = lazy(rf"invalid literal for int\(\) with base 10: {_QUOTED_PORT}")


def credentials_by_pattern(text: str, folded: str, found: Cues, syntax: Syntax) -> Iterator[Range]:
    """Runs the detector of each cue that was found."""
    for cue in found:
        if cue in cues.TOKENS:
            present = compress(cues.TOKENS[cue], map(folded.__contains__, cue.words))
            yield from (place for token in present for place in _tokens(text, folded, token))
        elif cue in cues.TOKEN_PATTERNS:
            pattern = rf"(?<![A-Za-z0-9]){cues.TOKEN_PATTERNS[cue]}(?![A-Za-z0-9]|:\w)"
            yield from (match.span() for match in re.finditer(pattern, text))
        elif cue in _PATTERNS:
            yield from (one.span(one.lastindex or 0) for one in _PATTERNS[cue]().finditer(folded))
    if cues.DOTTED_TOKEN in found:
        matches = _DOTTED_TOKEN().finditer(text)
        yield from (match.span() for match in matches if looks_random(match[0][:24]))
    if cues.PREFIXED_TOKEN in found:
        for match in _PREFIXED_TOKEN().finditer(text):
            if _MIXED_CASE().match(body := match["body"][:_JUDGED]) and looks_random(body):
                yield match.span()
    if cues.BEARER in found:
        yield from _bearer_tokens(text, folded, syntax)
    if cues.BASIC in found:
        places = (match.span(1) for match in _BASIC().finditer(folded))
        yield from (place for place in places if _is_user_and_password(text[slice(*place)]))


def bad_ports(message: str) -> Iterator[Range]:
    """Finds what a parser refused as a port. In a URL that lacks its `@`, that is the password."""
    yield from (match.span("port") for match in _BAD_PORT().finditer(message))
    if _SQLALCHEMY_URL().search(message):
        yield from (match.span("port") for match in _NOT_AN_INTEGER().finditer(message))


@cache
def _patterns(token: TokenFormat) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Compiles a pattern for the marker and the least that follows, and one for any more."""
    least = f"{re.escape(token.marker.lower())}(?={token.alphabet}{{{token.after}}})"
    return re.compile(least), re.compile(f"{token.alphabet}*")


def _tokens(text: str, folded: str, token: TokenFormat) -> Iterator[Range]:
    markers, body = _patterns(token)
    is_weak = token.is_weak
    end = 0
    for marker in markers.finditer(folded):
        start = marker.start()
        if start < end or not (token.matches_any_case or text.startswith(token.marker, start)):
            continue
        if token.before:
            before = folded[max(end, start - _LONGEST_BEFORE_MARKER) : start]
            start -= run_length(body, before[::-1])
            if marker.start() - start < token.before:
                continue
        elif not starts_word(text, start) or (is_weak and _DIGEST().match(folded, start)):
            continue
        stop = marker.end() + run_length(body, folded[marker.end() : marker.end() + _JUDGED])
        if not is_weak or _is_generated(text[start : marker.start()] + text[marker.end() : stop]):
            end = marker.end() + run_length(body, folded, marker.end())
            # A marker near a token's end, such as Mailchimp's `-us`, may be the start of a word.
            if token.after > 1 or not folded[end : end + 1].isalpha():
                # Issuers lengthen their tokens and widen their alphabets.
                end += run_length(_REST_OF_WORD(), folded, end)
                yield start, end - folded.endswith(".", 0, end)
            if token.service == "AWS" and (secret := _AWS_SECRET().match(text, end)):
                yield secret.span(1)


def _is_generated(body: str) -> bool:
    """Like `looks_random`, but a short or single-case text needs only a digit in it."""
    is_unsure = len(body) < 20 or body.islower() or body.isupper() or body.isdigit()
    return (is_unsure and body.isalnum() and not body.isalpha()) or looks_random(body)


def _bearer_tokens(text: str, folded: str, syntax: Syntax) -> Iterator[Range]:
    for match in _BEARER().finditer(folded):
        start = match.start(1)
        word = text[start : match.end(1)].rstrip(".:")
        if _PROSE_AFTER_BEARER().fullmatch(word.lower()) or not word.strip(".*+"):
            continue
        is_plain_word = word.isalpha() and word[1:].islower() and len(word) < 16
        if not (is_plain_word and syntax.is_prose):
            yield start, start + len(word)


def _is_user_and_password(encoded: str) -> bool:
    try:
        decoded = binascii.a2b_base64(encoded + "==").decode()
    except ValueError:
        return False
    return ":" in decoded and decoded.isprintable()
