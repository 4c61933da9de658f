"""Finds credentials in URLs: before the host, in the path and in the query."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import unquote

from convalesce_rules.text.randomness import looks_random
from convalesce_rules.text.spans import Range, lazy

# Under these schemes a user with no password is a token; `abfss://container@account` is not.
_TOKEN_SCHEMES = ("http", "https", "ws", "wss", "redis", "rediss", "nats")
_PASSWORDS_BESIDE_A_TOKEN = ("", "x-oauth-basic", "x", "api_token")
_SHORTEST_TOKEN = 32

# These read what follows `://`. First comes the user, which ends at a colon or the host.
_USER = lazy(r"""[^\s:/?#'"\[<>;,]*""")
_USER_WITH_SPACES = lazy(r"[^:/?#;@\[]*(?=:[^@]+@)")
# A port and what may end it: `5432/`.
_PORT = lazy(r"""\d{1,5}(?:[/?#\s,;'")\]>]|[.:](?:\s|$)|$)""")
# The `hunter` of `postgresql://ann:hunter/db`.
_PORT_THAT_IS_NO_NUMBER = lazy(r"[\w+:.-]+://[^:/?;@\[]+:(?!\d*(?:[/?;,:]|$))([^/?;@]+)[^@]*$")
# An `@` that surely stands before the host: `@db:5432`, `@db/`, `@[::1]`.
_SURE_HOST = lazy(r"@(?:[\w.-]+(?::\d|/)|\[[0-9a-f:]+\]|/)")
_HOST_AND_PORT = lazy(r"@[\w.-]+:\d")
# `@db/sales?user=`, after which no `@` belongs to the password.
_HOST_THEN_QUERY = lazy(r"@[\w.-]+(?::\d+)?/[\w./-]*\?\w+=")
# The rest of a password that contains an `@` and a space, as in `p@ss word@db`.
_ONE_WORD_THEN_AT = lazy(r"@[^\s.:/@]*(?: [^\s@]*){1,2}@")
_SPACE = lazy(r"\s")
# A login whose password contains `://`, as in `ann:a://b@`.
_SCHEME_IN_PASSWORD = lazy(
    r"[^\s:/@]{0,128}:(?!\d{1,5}[/,;?])(?=[^\s@]{0,512}@)[^\s@]{0,256}://[^\s@]*@"
)
# The value of one parameter of a link's query or fragment.
_PARAMETER = lazy(r"[?&#;](?:[\w.%\[\]-]{1,64}=)?([^&#;\s]+)")
# All of a URL after its host. urllib3's errors write it as `url: /path`.
_PATH = lazy(r"""(?i)(?:https?://[^\s/?'"]{1,300}[/?]|url: /)([^\s'"<>)]+)""")

# An `@` and a host in any driver's style: `@tcp(`, `@//`, `@(description`, `@db:3306`.
_HOST = lazy(r"@(?:tcp\(|//|\(description|[\w.-]{1,253}(?::\d{1,5}|/)|[a-z][\w.-]{0,253})")
_USER_THEN_PASSWORD = lazy(r"[:/]\S{1,128}$")
# The password in `jdbc:oracle:thin:ann/password@`.
_ORACLE = lazy(r"""jdbc:oracle:\w{1,8}:[^\s/@:]{1,128}/("[^"\n]{1,256}"|\S{1,256})@""")
# The password in `ann:password@db:3306` or `ann/password@//db`. It leaves `mailto:ann@host` and
# `image:tag@sha256` alone.
_WITHOUT_SCHEME = lazy(
    r"""(?:(?<![^\s'"=(])|(?<=\w//)|(?<=:/))(?!mailto|jdbc|(?:sips?|from|to|cc):)[a-z_][\w.-]{0,63}:"""
    r"""(?!/|(?:abfss?|wasbs?|https?|ssh|s?ftp):)"""
    r"""(?:([^\s:@]{0,128}://[^\s@/]{0,128})@[a-z]|([^\s:]{1,128})@(?!sha)"""
    r"""(?:tcp\(|[\w.-]{1,253}(?::\d|/)|[a-z][\w-]{0,63}(?![\w.-])))"""
    r"""|(?<![^\s'"=(])\w{1,64}/([^\s/]{1,128})@(?://|\(description|[\w.-]{1,253}:\d{2,5}[/:])"""
)


def url_credentials(folded: str, *, whole: bool = False) -> Iterator[Range]:
    """Yields the password or token in each `scheme://user:password@host`.

    With `whole`, the text is one connection string, so no later `@` can belong to prose.
    """
    folded = folded.replace(":\\/\\/", "://__")  # As some writers of JSON spell it.
    found = folded.find("://")
    while found != -1:
        start = found + 3
        inside = _SCHEME_IN_PASSWORD().match(folded, start)
        following = -1 if whole else folded.find("://", inside.end() if inside else start)
        rest = folded[start:] if following == -1 else folded[start:following]
        if "@" in rest and not folded.endswith("file", 0, found):
            takes_token = folded.endswith(_TOKEN_SCHEMES, 0, found)
            begin, end = _userinfo(rest.partition("\n")[0], takes_token, whole)
            yield start + begin, start + end
        found = following


def schemeless_credentials(folded: str) -> Iterator[Range]:
    """Finds Oracle's `user/password@//host` and Go's `user:password@tcp(host)`."""
    yield from (match.span(1) for match in _ORACLE().finditer(folded))
    end = 0
    earlier: tuple[int, ...] = (0, 0, 0)  # A password may have an `@` or two, but not any number.
    for host in _HOST().finditer(folded):
        start = max(end, earlier[0], host.start() - 200)
        start = max(start, folded.rfind(" ", start, host.start()))
        earlier = (*earlier[1:], host.start())
        if _USER_THEN_PASSWORD().search(folded, start, host.start()) and (
            match := _WITHOUT_SCHEME().search(folded, start, host.end() + 1)
        ):
            yield match.span(match.lastindex or 0)
            end = host.end()


def password_as_port(connection: str) -> Iterator[Range]:
    """Finds a port that is no number. It is the password of a URL that has lost its `@host`."""
    if match := _PORT_THAT_IS_NO_NUMBER().match(connection):
        yield match.span(1)


def random_parameters(url: str) -> Iterator[Range]:
    """Finds what a signed or shared link carries, whatever its issuer calls that."""
    if "://" in url:
        for parameter in _PARAMETER().finditer(url):
            if looks_random(unquote(parameter[1])):
                yield parameter.span(1)


def url_paths(text: str) -> Iterator[Range]:
    """Finds every path: any URL that an action called may be a webhook, whose path is secret."""
    return (url.span(1) for url in _PATH().finditer(text))


def _userinfo(rest: str, takes_token: bool, whole: bool) -> Range:
    """Gives the secret part of what follows `://`, or an empty range."""
    user = (_USER_WITH_SPACES().match(rest) if whole else None) or _USER().match(rest)
    assert user is not None
    colon = user.end()
    if rest[colon : colon + 1] == ":":
        at = _end_of_password(rest, colon + 1, takes_token, whole)
        if at != -1:
            user_is_token = takes_token and (
                rest[colon + 1 : at] in _PASSWORDS_BESIDE_A_TOKEN or colon >= _SHORTEST_TOKEN
            )
            return 0 if user_is_token else colon + 1, at
    return 0, max(rest.rfind("@", 0, colon), 0) if takes_token else 0


def _end_of_password(rest: str, start: int, takes_token: bool, whole: bool) -> int:
    """Finds the `@` before the host, or -1. People leave `/`, `@` and spaces unescaped."""
    query = _HOST_THEN_QUERY().search(rest, start)
    if query:
        rest = rest[: query.end()]
    first = rest.find("@", start)
    is_sentence = rest.startswith(" ", start) and not whole
    if first == -1 or is_sentence or _is_port(rest, start, first, takes_token):
        return -1
    if whole:
        return rest.rfind("@")
    at = max([first, *(host.start() for host in _SURE_HOST().finditer(rest, first))])
    at = _last_at_in_word(rest, at)
    spaced = _ONE_WORD_THEN_AT().match(rest, at)
    return _last_at_in_word(rest, spaced.end() - 1) if spaced else at


def _last_at_in_word(rest: str, at: int) -> int:
    """A password may contain an `@`, so the host follows the last one before a space or a quote."""
    space = _SPACE().search(rest, at)
    word = rest[at : space.start() if space else len(rest)]
    for closing in ("',", '",'):
        word = word.partition(closing)[0]
    return at + word.rfind("@")


def _is_port(rest: str, start: int, at: int, takes_token: bool) -> bool:
    """Tells `host:5432/db?user=a@b` from a password that starts with digits."""
    if not _PORT().match(rest, start):
        return False
    between = rest[start:at]
    if "=" in between:
        return True
    if takes_token:
        return " " in between or not _HOST_AND_PORT().match(rest, at)
    return " " in between and not _SURE_HOST().match(rest, at)
