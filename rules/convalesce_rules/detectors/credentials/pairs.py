"""Finds values that a name announces in running text: `PWD={a;b}`, `my password is x`.

Three steps: find each name that the name rule does not call ordinary, read the sign after it, and
decide whether what follows is its value or only a remark such as `password: expired`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from convalesce_rules.detectors.credentials.values import (
    AUTH_SCHEME,
    STAND_IN,
    quoted_value,
    unquoted_value,
)
from convalesce_rules.detectors.cues import ADDRESS_WORDS, LINKING_WORDS, foreign_spellings
from convalesce_rules.detectors.escapes import ENTITY
from convalesce_rules.detectors.harmless import LOGIN_METHODS, STATES, TOKEN_STATES
from convalesce_rules.detectors.scanners import quick_test
from convalesce_rules.text.names import (
    LONGEST_NAME,
    STEMS,
    Context,
    Secrecy,
    is_credential,
    secrecy,
)
from convalesce_rules.text.randomness import looks_like_a_password, looks_random
from convalesce_rules.text.spans import Range, Syntax, fold, lazy, run_length

# Finding names.

_STEMS = (*STEMS, "fs.azure.")
_STEMS_IN = quick_test(*map(re.escape, _STEMS))
# The last character of a name before `=`.
_END_OF_PARAMETER = lazy(r"\w(?= {0,16}=)")
_START_OF_NAME = lazy(r"[\w.-]*")  # Matched backwards.
# What continues a name after its stem, as `word_v2` and `word hash` do after `pass`. It stops at a
# comparison such as `.isin(`.
_REST_OF_NAME = lazy(
    r"(?:[a-z0-9_]|-(?=\w)|\.(?!(?:isin|eq|ne)\()(?=\w)){0,120}"
    r"(?: (?:hash|id|value|word|phrase|code)\b)?"
)
# Base 64 that happens to end in `pw=`, as one digest in a few hundred does.
_END_OF_BASE64 = lazy(r"""(?<=[a-z0-9+/]{16}pw)==?['"]?(?![^\s,;|)\]}])(?! ?['"])""")
# A test's verdict and its title, as in `--- PASS: TestSum2 (0.1s)`.
_VERDICT = lazy(r"(?:\A|(?<=--- ))PASS: \S+ (?!\w+ ?[:=])")
# Names that a sentence writes as two words. A row's key is never a credential.
_FIRST_WORDS = (
    *("api ", "access ", "secret ", "account ", "private ", "auth ", "session ", "sas "),
    *("license ", "encryption ", "refresh ", "primary ", "foreign ", "duplicate ", "unique "),
    *("sort ", "partition ", "cache ", "object ", "surrogate ", "public "),
)
# How the names of a connection string's harmless parameters end: `host`, `dbname`, `sslmode`.
_SAFE_PARAMETER = lazy(
    r"""(?: host(?:addr|name)?|server|addr(?:ess)?|port|source|dsn|driver|provider|protocol
      | database|db(?:name)?|catalog|schema|dataset|project|warehouse|role|account|instance|cluster
      | service|sid|description|connect_data|odbc_connect|options|mode|type|mech(?:anism)?
      | user(?:name)?|uid|(?:user|client|tenant|project)[_.]?id|^id|name|app|intent|version
      | ssl|tls|encrypt(?:ion)?|security|connection|certificate|sslrootcert|sslcert|ca|cafile
      | authenticat(?:ion|or)|timeout|charset|encoding|(?:time)?zone|language|attrs|binding
      | path|file|dir|location|region|endpoint|suffix|group|set|cache|uri|autocommit|behaviou?r
    )$""",
    re.VERBOSE,
)

# Reading the sign and the context.

# What links a name to its value, after any closing quote: a `sign` such as `=`, `: ` or `=>`, or
# `words` such as ` for ann is `, or only spaces before a quote.
_SIGN = lazy(
    rf"""(?P<quote>\\{{0,7}}['"`])?(?:\]|\*\*?|\)(?==\()|[ ]\(\w{{1,16}}\)(?=:))?
        (?P<sign>\s{{0,16}}(?:=>|:=|==?|:|<-)(?:\s|\\{{1,8}}u00a0){{0,16}}(?=\\{{0,7}}['"])
                |:[ ][|>][+-]?\r?\n[ ]{{1,32}}  # YAML's block of text
                |;s:\d{{1,4}}:(?=")|(?<=")\r?\n\r?\n(?=\S)  # PHP's serialize; a multipart form
                |:\*\*?[ ]|(?<=\))=\(  # Markdown; PostgreSQL's `Key (api_key)=(x)`
                |(?::</\w{{1,6}}>|</\w{{1,6}}>:)[ ]?(?!<)  # A caption in HTML
                |(?:\n|\\n)[ ][ ][^\n]{{1,200}}?input_value=  # pydantic's error
                |\(value=  # An object that wraps one value, as Kotlin prints it
                |[ \t]{{0,16}}(?:=>|:=|==(?=[ \t])|=|:(?!:|//|\r?\n)|[\uff1a\uff1d])[ \t]{{0,16}})
      | (?P<aligned>[ ]{{2,64}}|[ ]{{1,64}}\|[ ])(?=[^\s'"]+(?:\n|$))  # A row, a field a line
      | (?P<words>(?:[ ]for[ ]\S{{1,64}}(?:[ ]\S{{1,64}})??(?=:|[ ](?:is|was)\b))?
                  (?:[ ](?:{LINKING_WORDS})(?![\w>])){{0,3}}(?::?[ \t]|:\s{{1,16}}))(?=\S)
      | [はが是为는은][ :\uff1a「]?|「  # "is" in Japanese, Chinese and Korean, or a quote
      | \s{{1,16}}(?=[en]?\\{{0,7}}['"])""",
    re.VERBOSE,
)
# In a URL, a name before a colon is a user or a host. In an ARN, it is a kind of resource.
_IN_AN_ADDRESS = lazy(r"(?:://|@|:\d{12}:)$")
_CONDITION_WORDS = ("where ", "and ", "or ", "on ", "when ", "not ", "having ")
# The `=`, `:` or `=>` after an option's name, unless a number follows.
_OPTION_SIGN = lazy(r"""\\?['"]? ?(?:(?P<argument>=>)|=(?!=)|:) ?(?![ '"]{0,2}[\d.]+(?![\w-]))""")
_OPTION_LISTS = "options?|with|secret|credentials|properties|connect"
# What stands just before a program's option: `--`, `export ` or `set `.
_BEFORE_AN_OPTION = lazy(r"(?:\A--|\s--|(?<!\w)export |(?:\A|[;\n]\s{0,8})set )\Z")
# What stands before the bracket that opens a list of options.
_BEFORE_OPTIONS = lazy(rf"(?<!\w)(?:{_OPTION_LISTS})\s{{0,4}}=?\s{{0,4}}\Z")
_LONGEST_LEAD = 24
# A field that names a server, such as `host=` or `"endpoint":`.
_ADDRESS = lazy(rf"""(?<![\w/])(?:{ADDRESS_WORDS})(?:=(?!=)|\\?['"]:)""")
_MAY_HAVE_OPTIONS = quick_test(rf"--|export |set |(?:{_OPTION_LISTS})\W*\(|{ADDRESS_WORDS}")
_IN_A_LINK = lazy(r"[?#]\S*\Z")
_NEARBY = 160

# Judging the value.

_PREVIEW = 96
_STATE = lazy(rf"(?:{STATES})[.!\u201d\u2019]{{0,2}}$")
_STATE_OF_A_TOKEN = lazy(TOKEN_STATES)
_METHOD = lazy(LOGIN_METHODS)
# The shell's working folder, which `sudo` and `env` print.
_FOLDER = lazy(r"/(?:(?:home|root|users|tmp|var|usr|opt|srv|etc|mnt|app|data)(?:/|$)|$)")
# A count, a file, a blockchain's address, or a traceback's source line: `token = fetch(url)`.
_NO_TOKEN = lazy(r"\d{1,3}$|\S+\.(?:csv|json|parquet|gz)$|0x[0-9a-f]{40}$|[a-z_.]+\((?!['\"])")
_NUMBER = lazy(r"-?[\d.]{1,20}%?$|true$|false$")
# A few words and numbers that are kept apart, as in `DATA-123`.
_PLAIN = lazy(r"(?!\S{16})(?:(?:[^\W\d_]+|\d+)(?:[-_. :/,]+|$))*$")
# A spelt-out `\n` after a long value, and all that follows it.
_ESCAPED_LINE_END = lazy(r"(?<=[\w-]{32})[\]},]*\\[nr].*")
# One word, but no column's type or caption, which a summary of a table prints beside its name.
_CHOSEN_WORD = lazy(
    r"(?!(?:object|category|n?varchar|char|text|bool(?:ean)?|int(?:eger)?|float|bytea|password)$)"
    r"[^\W\d_]{4,}"
)
_SIGNING_PARAMETERS = ("token", "pass", "auth", "sig", "signature", "sas", "hmac")
# One word that ends its line or clause, as `hunter` does in `password: hunter, retrying`, or that
# the next field follows, as in Go's `{Password:hunter Age:7}`.
_LAST_WORD = lazy(r"[^\s,;]{4,}(?:[,;\t\r\n]|<br| ?$)|\w{4,} \w+:\w")


class _Pair(NamedTuple):
    """A name and what stands around it, up to where its value starts."""

    name: str
    """As the name rule reads it."""
    word: str
    """Its last word, in lower case."""
    link: str
    """All that stands between the name and the value."""
    sign: str
    """The part of the link that assigns, such as `=` or `: `. Empty in a sentence."""
    lead: str
    """The mark before the name, which tells a URL's query from an ODBC list or a folder."""
    name_is_quoted: bool
    is_aligned: bool
    in_condition: bool
    context: Context
    syntax: Syntax

    def value(self, folded: str, start: int) -> tuple[Range, bool]:
        """Gives the value's place, and whether it is quoted."""
        if quoted := quoted_value(folded, start):
            return quoted, True
        whole = self.syntax is Syntax.CONNECTION
        return unquoted_value(folded, start, self.word, self.sign, self.lead, whole), False


def named_values(text: str, folded: str, syntax: Syntax, has_foreign: bool) -> Iterator[Range]:
    """Yields each value that a name announces as a credential.

    In a connection string, any parameter that is not known to be safe counts as such a name.
    """
    position = 0
    for start, end, name in _names(text, folded, syntax is Syntax.CONNECTION, has_foreign):
        sign = _SIGN().match(folded, end) if end > position else None
        if not sign or (sign[0] == ":" and _IN_AN_ADDRESS().search(folded, start - 14, start)):
            continue
        if sign["aligned"] and start and folded[start - 1] != "\n":  # It is in a table's header.
            continue
        pair = _Pair(
            name,
            word=folded[start:end],
            link=sign[0].strip(),
            sign=sign["sign"] or "",
            lead=folded[max(0, start - 2) : start].rstrip(" ")[-1:],
            name_is_quoted=bool(sign["quote"]),
            is_aligned=bool(sign["aligned"]),
            in_condition=folded.endswith(_CONDITION_WORDS, 0, start),
            context=_context(name, folded, start, sign, syntax),
            syntax=syntax,
        )
        # Judged on a preview, so that only a value that is then skipped is ever read to its end.
        after = sign.end()
        if found := _credential_in(pair, text[after : after + _PREVIEW]):
            is_cut = len(text) > after + _PREVIEW
            found = pair.value(folded, after)[0] if is_cut else (after + found[0], after + found[1])
            yield found
            position = found[1]


def _names(
    text: str, folded: str, with_parameters: bool, has_foreign: bool
) -> Iterator[tuple[int, int, str]]:
    """Yields each sensitive name with its place. It searches for stems, and not word by word."""
    stems = _stems(folded)
    if has_foreign:
        stems += (word.span() for word in _foreign_word().finditer(folded))
    if with_parameters:
        stems += (ending.span() for ending in _END_OF_PARAMETER().finditer(folded))
    position = 0
    for start, end in dict(sorted(stems)).items():  # The longest of those at a place.
        if start < position:
            continue
        backwards = folded[max(position, start - LONGEST_NAME) : start][::-1]
        start -= run_length(_START_OF_NAME(), backwards)
        position = end + run_length(_REST_OF_NAME(), folded, end)
        name, word = text[start:position], folded[start:position]
        if word.startswith(("key", "token")) and folded.endswith(_FIRST_WORDS, 0, start):
            name = f"{folded[max(0, start - 16) : start].split()[-1]} {name}"
        is_unsafe = with_parameters and not _SAFE_PARAMETER().search(word)
        is_name = is_unsafe or secrecy(name) is not Secrecy.ORDINARY
        if is_name and not (
            _END_OF_BASE64().match(folded, position) or _VERDICT().match(text, start)
        ):
            yield start, position, name


@cache
def _foreign_word() -> re.Pattern[str]:
    return re.compile("|".join(map(fold, reversed(foreign_spellings()))).replace(" ", "[ _-]?"))


def _stems(folded: str) -> list[Range]:
    places = []
    for index in _STEMS_IN(folded):
        stem, start = _STEMS[index], -1
        while (start := folded.find(stem, start + 1)) != -1:
            places.append((start, start + len(stem)))
    return places


def _context(name: str, folded: str, start: int, sign: re.Match[str], syntax: Syntax) -> Context:
    """Says where an ambiguous name stands, which decides what the name rule makes of it."""
    if secrecy(name) is not Secrecy.AMBIGUOUS:
        return Context.PROSE
    # Logs that name a host also say `key=colour` and `auth=ann`.
    if name.lower() not in ("key", "auth") and _is_option(folded, start, sign.start()):
        return Context.OPTION
    # A cell's text spells out columns as `"Key": x` or `account_key=x`. In a link it is an API's.
    is_column = sign["quote"] or (
        name.islower()
        and name.isidentifier()
        and not _IN_A_LINK().search(folded, max(0, start - _NEARBY), start)
    )
    return Context.COLUMN if syntax is Syntax.CELL and is_column else Context.PROSE


def _is_option(folded: str, start: int, end: int) -> bool:
    """Tells whether a name stands among a connection's or a program's options."""
    sign = _OPTION_SIGN().match(folded, end)
    if not sign or folded.endswith((*_CONDITION_WORDS, "/", "\\", "?", "&"), 0, start):
        return False
    start += 2 * folded.startswith("--", start)
    before = max(0, start - _NEARBY)
    # `"token"=>` and `:token=>` are keys of an hstore or of Ruby's hash, and no arguments.
    if sign["argument"] and not folded.endswith(('"', ":"), 0, start):
        return True
    if not _MAY_HAVE_OPTIONS(folded[before : end + _NEARBY]):
        return False
    bracket = folded.rfind("(", before, start)
    is_open = bracket > folded.rfind(")", before, start)
    return bool(
        _BEFORE_AN_OPTION().search(folded, start - _LONGEST_LEAD, start)
        or (is_open and _BEFORE_OPTIONS().search(folded, bracket - _LONGEST_LEAD, bracket))
        or _ADDRESS().search(folded, before, end + _NEARBY)
    )


@lru_cache(maxsize=256)  # An error repeats itself.
def _credential_in(pair: _Pair, preview: str) -> Range | None:
    """Gives the place of a pair's value in the text after the sign, if it is a credential."""
    folded = fold(preview)
    (start, end), quoted = pair.value(folded, 0)
    return (start, end) if _is_credential(pair, preview[start:end], folded, quoted) else None


def _is_credential(pair: _Pair, written: str, preview: str, quoted: bool) -> bool:
    value = fold(written)
    is_sure = is_credential(pair.name, None, pair.context)
    if _is_state(pair, written, quoted):
        return False
    if not is_sure and (value == pair.word or _NO_TOKEN().match(value)):
        return False
    if pair.name == "PWD" and pair.syntax is not Syntax.CONNECTION and _FOLDER().match(value):
        return False
    is_ordinary = secrecy(pair.name) is Secrecy.ORDINARY
    if pair.syntax is Syntax.CONNECTION and "=" in pair.sign:
        return not (is_ordinary and _NUMBER().match(value))
    is_join = value.endswith("." + pair.word.rpartition(".")[2])  # `a.token = b.token`
    if is_ordinary or is_join or STAND_IN().match(value):
        return False
    judge = _follows_credential_name if is_sure else _follows_ambiguous_name
    return judge(pair, written, preview, quoted)


def _is_state(pair: _Pair, written: str, quoted: bool) -> bool:
    """Tells a word about a credential, or a way to log in, from the credential itself."""
    value = fold(written)
    if secrecy(pair.name) is not Secrecy.AMBIGUOUS or pair.syntax is Syntax.CONNECTION:
        return pair.link.endswith(":") and not quoted and bool(_STATE().match(value))
    # A person may have chosen `Success!`, or any word at all for `pass`.
    if pair.context is Context.OPTION and (pair.word.endswith("pass") or not value.isalnum()):
        return False
    is_method = pair.word.endswith("auth") and _METHOD().fullmatch(value)
    return bool(is_method or _STATE().match(value) or _STATE_OF_A_TOKEN().fullmatch(value))


def _follows_credential_name(pair: _Pair, value: str, preview: str, quoted: bool) -> bool:
    """Tells `password: hunter` from `password: must be long`. Only prose can have such remarks."""
    is_prose = pair.syntax.is_prose
    if pair.sign:
        return bool(
            quoted
            or not is_prose
            or (pair.sign.strip() in ("=", "=>") and not pair.in_condition)
            or pair.sign == "="
            or pair.sign.endswith("value=")
            or preview.startswith(("{", "[", "("))
            or (pair.word.endswith("authorization") and AUTH_SCHEME().match(preview))
            or looks_like_a_password(preview)
            or _LAST_WORD().match(preview)
            or looks_random(value)
        )
    if looks_random(value):
        return True
    if pair.lead == "/" and not quoted:  # A file, as in `GET /etc/passwd HTTP/1.1`.
        return False
    is_announced = pair.link[1:].endswith(":") and (not is_prose or _LAST_WORD().match(preview))
    if is_announced or (quoted and (pair.link or not is_prose)):
        return True
    is_password = "pass" in pair.word or "pw" in pair.word or _foreign_word().search(pair.word)
    if is_password and (quoted or pair.is_aligned) and _CHOSEN_WORD().fullmatch(value.lower()):
        return not _STATE_OF_A_TOKEN().fullmatch(value.lower())
    return bool(is_password) and looks_like_a_password(value)


def _follows_ambiguous_name(pair: _Pair, value: str, preview: str, quoted: bool) -> bool:
    """Tells whether the value after a name such as `token` or `key` is a credential."""
    if pair.is_aligned:
        return is_credential(pair.name, value, pair.context)
    if not pair.sign:
        return pair.word != "key" and looks_random(value)
    entity = ENTITY.pattern().search(preview)
    if entity and entity.start() <= len(value):  # It is judged once it is decoded.
        return False
    value = value if quoted else _ESCAPED_LINE_END().sub("", value)
    if pair.name_is_quoted and pair.syntax.is_prose:  # A field of JSON, or the like.
        is_container = not quoted and preview.startswith(("{", "["))
        return not is_container and is_credential(pair.name, value, pair.context)
    if is_credential(pair.name, value, pair.context):
        return True
    is_surrogate_key = looks_random(value)
    return not is_surrogate_key and _is_passed_to_a_program(pair, value, preview, quoted)


def _is_passed_to_a_program(pair: _Pair, value: str, preview: str, quoted: bool) -> bool:
    """Tells whether an ambiguous name announces a credential, though its value is not random."""
    name, assigned = pair.word, pair.sign.strip() == "="
    # Codes such as `USDC` and `ACC-1042` are short, or in capitals.
    may_be_chosen = name != "key" and len(value) >= 6 and value != value.upper()
    is_signing = may_be_chosen and name in _SIGNING_PARAMETERS
    # A traceback quotes `token = 'hunter'` from a program. People write such a filter.
    is_filter = quoted and " =" in pair.sign and (pair.syntax.is_prose or not is_signing)
    is_comparison = pair.in_condition or "==" in pair.sign or is_filter
    is_folder = preview.startswith(("/", "\\"), len(value)) and not quoted
    if is_comparison or is_folder or pair.lead in ("/", "\\"):
        return False
    is_plain = bool(_PLAIN().match(value))
    if assigned and pair.lead in ("?", "&", "#"):
        return not is_plain or may_be_chosen or name in _SIGNING_PARAMETERS
    if assigned and pair.lead == ";" and (not is_plain or name in _SIGNING_PARAMETERS):
        return True
    if _NUMBER().match(value.lower()) or (pair.syntax.is_prose and not assigned):
        return False
    if name != "key" and not is_plain and (len(value) >= 8 or "=" in value or name == "pass"):
        return True
    if pair.syntax.is_prose:
        return assigned and is_signing
    # A program's own option: in a printed dict, such as fsspec's `key`, or in a call.
    if preview.startswith(("{", "[", "(")) or (quoted and pair.name_is_quoted):
        return True
    return assigned and (name in ("token", "pass") or may_be_chosen)
