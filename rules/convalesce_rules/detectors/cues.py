"""Lists the cue of every detector. See `scanners` for the text that these patterns see.

A cue that is too wide only costs time. One that is too narrow keeps its detector from running, and
so lets a value through.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial

from convalesce_rules.detectors.escapes import BASE64_STARTS
from convalesce_rules.detectors.harmless import PLAIN_SIGN, without_plain_fields, without_remarks
from convalesce_rules.detectors.scanners import NOT_ASCII, Cue, Gate
from convalesce_rules.detectors.token_formats import FORMATS, PATTERNS, TokenFormat
from convalesce_rules.text import names
from convalesce_rules.text.randomness import GENERATED_PATTERN

# What stands before a word: any mark, or a spelt-out line end such as `\n`.
_START = r"(?:[^a-z0-9]|\x01[nrt])"
_SEPARATOR = '[^a-z0-9"]*'
# The same without `':`, so that the value in `"key": 12` is not read as the end of its name.
_WITHIN_A_KEY = """(?:[^a-z0-9"']|'+[^a-z0-9"':])*'*"""
# Typeset spaces and dashes take up to three bytes, and a line that YAML folds is indented.
_GAP = r"(?:[ .\x80-\xff-]{1,3}|    +)"

# Names.

LINKING_WORDS = (
    "is|was|to|now|set|reset|changed|provided|given|supplied|used|invalid|incorrect"
    "|->?|\N{EN DASH}|\N{EM DASH}"
)
"""What a sentence puts between a name and its value."""


def _name(table: str, separator: str = _SEPARATOR) -> str:
    """Turns a table of `names` into a cue's pattern, with suffixes such as `_hash` allowed."""
    forms = names.as_pattern(f"_(?:{names.FORMS})", separator)
    pattern = f"{names.as_pattern(table, _SEPARATOR)}{forms}*"
    return pattern.replace(r"\b", "").replace("(?:^|", "(?:[^a-z0-9_]_*|")


def foreign_spellings() -> list[str]:
    """Lists the foreign names in each case and form, for cues fold only the case of ASCII."""
    import unicodedata  # Few hosts need it, and each would pay at import.

    spellings = set()
    for word in names.PASSWORD_WORDS:
        for form in (word, names.without_accents(word), unicodedata.normalize("NFD", word)):
            spellings |= {form, form.upper(), form.title(), form.capitalize()}
        spellings.add(word.replace("i", "\u0130").upper())  # As Turkish does.
    return sorted({spelling.encode().lower().decode() for spelling in spellings})


def _foreign_name(following: str) -> str:
    words = "|".join(foreign_spellings()).replace(" ", "_")
    return _name(f"(?:{words})(?:{names.OWNERS})?") + f"(?:{following})"


def _foreign_gate() -> str:
    """Each distinct byte makes all of RE2's states larger, so this names none beyond ASCII."""
    words = (re.sub(r"[^\x00-\x7f]+", r"[\\x80-\\xff]+", word) for word in foreign_spellings())
    latin = {word.replace(" ", _SEPARATOR) for word in words if re.match(r"[a-z]|.*\+[a-z]", word)}
    # These bytes start the letters of other scripts, and not accents or punctuation.
    return "|".join([*sorted(latin), r"(?-i:[\xce-\xe0\xe3-\xed])"])


# What may follow a name.
_QUOTE = "(?: ?')*"
_EQUALS = f"(?:=|{PLAIN_SIGN})"
_RANDOM = f"(?:{GENERATED_PATTERN})"
# The name is a whole string, heads a column, or is itself a value that names a neighbour.
_LISTED = (
    rf"""{_SEPARATOR}"|{_QUOTE}"""
    rf"""(?: *[,;|<>&\x01\])}}\[]| \xe2\x94|  |(?: [\w.]+)+  [^']| +[\w.]+{_EQUALS})"""
)
_SQL_WORDS = "not|in|[ir]?like|is|between|regexp|collate|default|n?varchar|string|text"
# The name is compared or declared in code: `token = `, `token.isin`, `token LIKE 'x'`.
_IN_CODE = (
    rf"{_QUOTE} *(?:[=~(]|[!:]=|::|/\*|\.(?:isin|eq|ne))| +[a-z]?'[^:]"
    rf"""|{_QUOTE} +(?:(?:as|when|from) |(?:{_SQL_WORDS})[ (][^"]*')"""
)
# The words between a name and its value, as in `token for ann is`.
_LINK = (
    rf'{_QUOTE}\**(?: \(\w+\))?(?: for [^ "]+(?: [^ "]+(?::| is| was))?)?(?: (?:{LINKING_WORDS}))*'
)
_IN_A_SENTENCE = rf""" +[^ '",]*{_RANDOM}"""
# A colon, and then a structure or a value that may be random: `key: x7Kq9`.
_AFTER_A_COLON = (
    # A list, a dict or a block of YAML, with such a value or an escape anywhere after it.
    rf""" *(?::|\xef\xbc\x9a)(?:(?:  [^ ']| *[\[{{(|>])[^"]*(?:{_RANDOM}|[=\x01])"""
    rf"""|[^'",]*{_RANDOM}| *[bu]?'(?:[^'"]|'[a-z0-9])*(?:{_RANDOM}|\x01))"""
)
# Any mark, unless it only ends a clause, or the text goes on in another script alone.
_MARK = (
    r"""(?: +(?-i:[^ "a-zA-Z0-9+/\xc3-\xee])|[^ "a-z0-9+/,.;!?\x80-\xff]|[,.;!?]+[^ ",.;!?]"""
    r"|[\x80-\xff]*(?:\xef\xbc\x9a|[\xc2\xe2]|[\x80-\xff] ?[!#-~]))"
)
# A credential's name needs only a mark after it, or a word that may be a password.
_ANY_VALUE = (
    rf"""(?:{_IN_CODE}|{_LINK}(?:{_MARK}|{_IN_A_SENTENCE}"""
    r"""| +[^ "]*(?:[a-z][^ "]*[0-9]|[0-9][^ "]*[a-z])))"""
)
_AMBIGUOUS_NAMES = (
    rf"{names.AMBIGUOUS_NAMES}|(?:{names.LEADING_NAMES})[^a-z0-9\x22=:]*[a-z0-9][\w-]*"
)


def _named_value() -> str:
    return (
        f"{_name(names.CREDENTIAL_NAMES)}{_ANY_VALUE}|fs{_SEPARATOR}azure[^a-z0-9]"
        # An ambiguous name is in much ordinary text, so its cue includes the look of its value.
        f"|{_name(_AMBIGUOUS_NAMES, _WITHIN_A_KEY)}"
        f"(?:{_IN_CODE}|{_LINK}(?:{_IN_A_SENTENCE}|{_AFTER_A_COLON}))"
        f"""|{_START}pass{_QUOTE} *:[^,]|cookie[^:"]*:[^",]*{_EQUALS}"""
        f"|{_COMPARED_TO_A_NAME}"
    )


def _listed_name() -> str:
    every = f"{_name(names.CREDENTIAL_NAMES)}|{_name(_AMBIGUOUS_NAMES, _WITHIN_A_KEY)}"
    return f"(?:{every})(?:{_LISTED})"


def _name_gate() -> str:
    """Matches the last word of any name: `token`, and not `access_token` and `api_token`."""
    every = "".join(f"|{names.CREDENTIAL_NAMES}|{names.AMBIGUOUS_NAMES}".split())
    endings = re.sub(r"(?<=\|)\(\?:(?:[^()]|\([^()]*\))*\)_", "", every)[1:]
    starts = names.as_pattern(f"{names.LEADING_NAMES}|fs_azure|cookie", _SEPARATOR)
    # A short word in lower case is no value, as in our own `"credential masked"`.
    following = '(?:[^a-z0-9 ]| "| (?-i:[a-z]*[^a-z"]|[a-z]{12}))'
    return f"{_name(endings)}{following}|{starts}|{_COMPARED_TO_A_NAME}"


_COMPARED_TO_A_NAME = r"'[ )]*(?:as |[!<>=]+)[ ']*[\w.]*(?:token|key|salt|auth|sig|cookie|cred)"
_NAME_GATE = Gate(_name_gate, rewrites=(without_plain_fields, without_remarks))
NAMED_VALUE = Cue(_named_value, *names.STEMS, "azure", gate=_NAME_GATE)
LISTED_NAME = Cue(_listed_name, *names.STEMS, gate=_NAME_GATE)
_FOREIGN_WORDS, _FOREIGN_GATE = (*names.ASCII_PASSWORD_STEMS, NOT_ASCII), Gate(_foreign_gate)
FOREIGN_VALUE = Cue(partial(_foreign_name, _ANY_VALUE), *_FOREIGN_WORDS, gate=_FOREIGN_GATE)
FOREIGN_LISTED = Cue(partial(_foreign_name, _LISTED), *_FOREIGN_WORDS, gate=_FOREIGN_GATE)
FOREIGN_NAMES = frozenset({FOREIGN_VALUE, FOREIGN_LISTED})
# A query loses its literals if it names a credential anywhere, whatever follows the name.
_QUERY, _STEM = (
    "(?:select|where)[ (*]",
    "pass|pw|psw|secret|[a-z]_?(?:token|key)|cred|cv[vc]|jwt|auth",
)
NAME_IN_QUERY = Cue(f'{_QUERY}[^"]*(?:{_STEM})', "select", "where", gate=Gate(_STEM, _QUERY))
ADDRESS_WORDS = "host|server|endpoint|dbname|accountname|driver|uid|data source"
"""An ambiguous name that stands near one of these is an option of a connection."""
_OPTION = "(?:token|pass|cookies?|credentials?|auth[a-z]*|sig[a-z]*|sas|[a-z]_?key)(?: ?')?:"
_ADDRESS = f"(?:{ADDRESS_WORDS})(?:=| ?':)"
OPTION_NAME = Cue(
    f'{_ADDRESS}[^"]*{_OPTION}|{_OPTION}[^"]*{_ADDRESS}',
    *ADDRESS_WORDS.split("|"),
    gate=Gate(_ADDRESS, _OPTION),
)
NAMES = frozenset({NAMED_VALUE, LISTED_NAME, *FOREIGN_NAMES, OPTION_NAME})

# Syntax that contains a credential.

SQL_PHRASE = Cue(
    r"identified +(?:by|as|with|/\*|--)|' +replace +'|pragma +(?:re)?key"
    r"|(?:crypt|hmac|basicauth)\w* *\(|insert +into "
    r"|(?:mysql|postgresql|mongodb|remote|remotesecure|s3|openrowset|\.login"
    r"|md5|sha(?:1|2|256|512)|hashbytes|digest) *\(",
    *("s3(", "s3 (", "openrowset"),
    *("mongodb", ".login", "md5", "sha1", "sha2", "sha5", "hashbytes", "digest"),
    *("identified", "replace", "pragma", "crypt", "hmac", "basic", "sql(", "remote", "insert"),
)
STATEMENT = Cue(r"\[sql: ", "[sql: ")
# A login before a host: `://ann:x@`, `ann:x@`, `ann/x@//db`.
USERINFO = Cue(
    r'://[^"/?#:]*(?::[^"]*?)?@|:[^ "@]+@|@(?://|\(description|[\w.-]+:[0-9])|jdbc:oracle:',
    "@",
    # A cell that is only an e-mail address does not pass it.
    gate=Gate(r'[^"\w.+-][\w.+-]*@|@(?://|\(|[\w.-]+:[0-9])|jdbc:oracle:'),
)
BASE64 = Cue(rf"[^\w+/-](?-i:{BASE64_STARTS})[\w+/-]{{8}}", "eyj", "ewo", "ew0k", "ls0t")
PGPASS = Cue(r':(?:543[2-9]|6432|\*):[^ ":]+:[^ ":]+:', ":543", ":6432", ":*:")
WEBHOOK = Cue(
    r"hooks\.(?:slack|zapier)|/webhook(?:b2|s)?/|org/bot|url: /", "hook", "/bot", "url: /"
)
COMMAND = Cue(
    r"--[\w-]*(?:pass|pwd|token|secret|key)|(?:curl|mysql\w*|sshpass|sqlplus)[ ']| -[apwu] "
    r"| -password |net user? |htpasswd |chpasswd|securestring |(?:7z\w?|rar) [axet] "
    r'|login [^ "]+ +password |wifi:|env \w*(?:password|secret|token) |requirepass '
    r'|masterauth |\.password [^ "]+(?:  |")',
    *("--", "curl", "sql", "sshpass", " -a ", " -p ", " -w ", " -u ", "net use", "securestring"),
    *("passwd", "password ", "env ", "requirepass", "masterauth", "7z", "rar ", "wifi:"),
)
# A link or a cookie that grants access: `?code=`, `sessionid=`, `/reset-password/`.
GRANT = Cue(r"[?&](?:code|appid)=|sess(?:ion)?id=|reset(?:.password)?/", "code=", "id=", "reset")
# The errors in which an HTTP client or libpq quotes a credential.
QUOTED_IN_ERROR = Cue("header value|missing +'= ' after", "header value", " after")
BAD_PORT_WORDS = (
    "(?:invalid|nonnumeric) port(?: number)?:|port could not be cast to integer value as"
)
BAD_PORT = Cue(rf"{BAD_PORT_WORDS}|invalid literal for int\(", "invalid ", "nonnumeric", "port c")
BEARER = Cue(r"bearer [^\"]", "bearer ")
BASIC = Cue(r"basic +[a-z0-9+/]{4}", "basic ")

# Credentials with a format of their own.

PRIVATE_KEY = Cue("private key(?: block)?-----|private-lines: ", "private")
JWT = Cue(r"eyj[\w-]{8,}\.", "eyj")
DOTTED_TOKEN = Cue(r"\.[\w-]{6}\.[\w-]{27}")
PREFIXED_TOKEN = Cue("_[0-9a-f]*[g-z][a-z0-9]{27}")


def _tokens(alike: Sequence[TokenFormat]) -> str:
    """Writes the pattern of some tokens that differ only in their markers."""
    first = alike[0]
    # Counting what stands before a marker multiplies RE2's states, so only a weak one does that.
    before = first.alphabet * 2 if first.after == 1 else "" if first.before else _START
    markers = sorted(
        re.escape(token.marker) if token.matches_any_case else f"(?-i:{re.escape(token.marker)})"
        for token in alike
    )
    return f"{before}(?:{'|'.join(markers)}){first.alphabet}{{{min(first.after, _COUNTED)}}}"


def _token_cues() -> dict[Cue, list[TokenFormat]]:
    by_shape: dict[tuple[str, int, bool], list[TokenFormat]] = {}
    for token in FORMATS:
        shape = (token.alphabet, min(token.after, _COUNTED), not token.before)
        by_shape.setdefault(shape, []).append(token)
    return {
        Cue(partial(_tokens, alike), *[token.marker.lower() for token in alike]): alike
        for alike in by_shape.values()
    }


# A cue counts no more of a token's characters than this.
_COUNTED = 20
TOKENS = _token_cues()
TOKEN_PATTERNS = {
    Cue(f"{_START}(?-i:{pattern})", *words): pattern for words, pattern in PATTERNS.values()
}

CREDENTIALS = (
    *(NAMED_VALUE, LISTED_NAME, FOREIGN_VALUE, FOREIGN_LISTED, OPTION_NAME, NAME_IN_QUERY),
    *(SQL_PHRASE, STATEMENT, USERINFO, BASE64, PGPASS, WEBHOOK, COMMAND, GRANT, QUOTED_IN_ERROR),
    *(BAD_PORT, BEARER, BASIC, PRIVATE_KEY, JWT, DOTTED_TOKEN, PREFIXED_TOKEN),
    *(*TOKENS, *TOKEN_PATTERNS),
)

# Personal data.

# One number in ten has a valid check digit, so each range that is added here costs some ids.
ISSUED_CARDS = (
    r"4\d{12}(?:\d{3}){0,2}"  # Visa
    r"|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"  # Mastercard
    r"|3[47]\d{13}"  # American Express
    r"|(?:30[0-5]|3[689]\d)\d{11}|305\d{13}"  # Diners Club
    r"|(?:6011|64[4-9]\d|65\d\d)\d{12}|6011\d{15}"  # Discover
    r"|35\d{14}|(?:2131|1800)\d{11}"  # JCB
    r"|62\d{14,17}"  # UnionPay
    r"|(?:5018|5020|5038|5893|6304|6390|6759|676[1-6]|0604)\d{8,15}"  # Maestro
    r"|(?:220[0-4]|5019|506[17]|508\d|509\d|60[6-8]\d|636[23]|9792)\d{12}"  # National schemes
)
CARD_WORDS = "card|visa|amex|maestro|jcb|diners|cc|pan"
SSN_WORDS = "ssn|ss#|social.?sec|social is|tax.?id"
PHONE_WORDS = "phone|tel|call|mobil|cell|fax|whatsapp|sms|dial|reach|contact|text me|ring me"

# Solid digits after `_` or a minus sign, as in `blk_-4980916519894289629`, are never a card.
_NUMBER_START = r"(?:^|[^a-z0-9._-]|[^0-9]\.|[ 0-9]-|\x01[nrt])"
# The first three groups of a card, as in `4000 1234 5678`. The middle of a UUID can look the same,
# but a long group follows it.
_CARD_GROUPS = (
    rf"[0-9]{{4}}(?:(?:{_GAP}|[+_/])[0-9]{{3,6}}){{2}}(?:[^a-z0-9-]|-[0-9]{{0,4}}[^a-z0-9])"
)

PERSONAL_NAMES = {
    kind: Cue(rf"{name}(?:{_LISTED}|(?: ?')? *[:=])", *words)
    for kind, (name, *words) in names.PERSONAL_NAMES.items()
}
MENTIONS = frozenset({LISTED_NAME, FOREIGN_LISTED, *PERSONAL_NAMES.values()})
"""The cues of a name that no value follows. It can only name other values of a structure."""
PERSONAL = {
    "card": Cue(
        rf"{_NUMBER_START}(?:{ISSUED_CARDS})(?:[^0-9]|$)|{_START}{_CARD_GROUPS}"
        rf'|(?:{CARD_WORDS}|%b)(?:(?:[^"0-9a-z]|n[a-z]|i[ds])[^"0-9]{{0,24}})?'
        rf"(?:[0-9]{{12}}|{_CARD_GROUPS})|{_START}[0-9]\.[0-9]+e\+?1[1-5]"
        r"|[^0-9,\[](?:[2-6],[0-9]{3}|3[47][0-9])(?:,[0-9]{3}){4}",
    ),
    # Base 64 mixes its cases. A digest starts with the letters a to f, and the IBANs of those
    # countries go on with twelve digits, or Andorra's with eight.
    "iban": Cue(
        rf"(?:{_START}|iban)(?:[a-f][a-f] ?[0-9][0-9](?:(?:{_GAP})?[0-9]){{12}}"
        rf"|(?:ad|[g-z][a-z]|[a-f][g-z]) ?[0-9][0-9](?:(?:{_GAP})?[0-9]){{8}}"
        rf"|(?:[g-z][a-z]|[a-f][g-z]) ?[0-9][0-9](?:(?-i:(?:(?:{_GAP})?[A-Z0-9]){{11}}"
        rf"|(?:(?:{_GAP})?[a-z0-9]){{11}})))"
    ),
    "ssn": Cue(
        rf"(?:{_START}|ssn)[0-9]{{3}}{_GAP}[0-9][0-9]{_GAP}[0-9]{{4}}[^0-9]"
        rf'|(?:{SSN_WORDS})[^"0-9]{{0,32}}[0-9](?:(?:{_GAP}|/)?[0-9]){{6}}',
    ),
    "email": Cue(r'[^ "] ?@ ?[^ "]| ?[\[(]at[\])]', "@", "at]", "at)"),
    "phone": Cue(
        rf"\+ ?\(?[0-9](?:[ ()./\x80-\xff-]*[0-9]){{7}}|\([0-9]{{1,5}}\)"
        r"|(?:[^a-z0-9.,:/-]|[^0-9][.,:/-]|\x01[nrt])(?:0(?:[ ()./\x80-\xff-]*[0-9]){8}"
        rf"|(?:[18]{_GAP})?(?:[0-9]{{3}}{_GAP}[0-9][0-9]|[0-9][0-9]{_GAP}[0-9]{{4}})[0-9]*{_GAP}[0-9]"
        rf"|[0-9]{{5}}{_GAP}[0-9]{{5}}|[0-9]{{2,4}}(?:[ \x80-\xff]{{1,3}}[0-9]{{2,4}}){{2}}"
        r"|[0-9]{4}[ \x80-\xff]{1,3}[0-9]{4})"
        rf'|(?:{PHONE_WORDS})[^"0-9]{{0,32}}[0-9](?:(?:{_GAP})?[0-9]){{6}}'
    ),
    "ip": Cue(
        r"[0-9]\.[0-9]{1,3}\.[0-9]{1,3}\.[0-9]|(?:[0-9a-f]{1,4}:){6}"
        r"|[0-9a-f]{3}(?::[0-9a-f]{1,4})*::"
    ),
}
