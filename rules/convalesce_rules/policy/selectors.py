"""Matches selectors: the globs by which a rule names datasources, assets, suites and columns."""

from __future__ import annotations

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any
from unicodedata import normalize

_QUOTES = "\"'`[] \t\r\n"
# A byte-order mark, read as UTF-8 and as Latin-1, and other characters that nobody sees.
_INVISIBLE = "\ufeff|\xef\xbb\xbf|\xff\xfe|[\u200b-\u200f\u2060\xad]"
# What pandas, polars, Spark and SQL engines add to a name that a merge or a join repeats.
_REPEAT_SUFFIX = r"(?:_(?:[xylr]|left|right|old|new|dup|caller|other)|[_:]_?\d{1,3})\Z"
_MOST_SUFFIXES = 3
# `lower(email)`, a flattened `user__email`, or a whole header that was split at the wrong sign.
_BETWEEN_NAMES = r"__|[(),;:|/>\t\[\]]"
_BETWEEN_WORDS = r"[ _-]+|(?<=[a-z0-9])(?=[A-Z])"
# What shows that a selector was written as a regular expression or for SQL's `LIKE`, and not as a
# glob: `^email$`, `user_.*`, `a|b`, `\d`, `/email/`, `%email%`.
_SIGNS_OF_REGEX = (
    r"\A\^|\$\Z|\A\.\*|\W\.\*|_\.\*|\.\+|\||\\[dwsbDWS.]|\(\?|\][+{]|\{\d*,?\d+\}|\[\^"
    r"|\A/.+/\Z|\A%.+%\Z"
)


@lru_cache(maxsize=1024)
def matcher(glob: str) -> Callable[[str], object]:
    """Makes a test for case-folded names. A glob with brackets also matches its own text."""
    glob = glob.casefold()
    forms = {glob, *(normalize(form, glob) for form in ("NFKC", "NFD"))}
    if {*"*?["}.isdisjoint(glob):
        return forms.__contains__
    # Few names have the stem, so a policy of many rules compiles few of its globs.
    needed = stem(glob) if glob.isascii() and "[" not in glob else ""
    return lambda name: (
        name in forms or (needed in name and any(fnmatchcase(name, f) for f in forms))
    )


@lru_cache(maxsize=256)
def compile_pattern(pattern: str | bytes) -> Any:
    """Compiles a rule's `pattern` with RE2, which never backtracks. Raises ValueError."""
    import re2  # It takes longer to import than most hosts spend on all their rules.

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        (cause,) = error.args
        raise ValueError(
            cause.decode(errors="replace") if type(cause) is bytes else cause
        ) from None


def matches(glob: str, name: str) -> bool:
    """Whether a selector matches a name as it is spelt, in any letter case."""
    return bool(matcher(glob)(name.casefold()))


def exact_spellings(name: str) -> set[str]:
    """Gives the spellings by which a rule may exempt a name from the default."""
    name = name.casefold()
    return {name, name.strip(_QUOTES)}


def whole_spellings(name: str) -> set[str]:
    """Gives the spellings that account for all of a name, so that no value can hide in it."""
    visible = re.sub(_INVISIBLE, "", name).strip(_QUOTES)
    restyled = (re.sub(_BETWEEN_WORDS, sign, visible) for sign in "_ ")
    spellings = {*map(str.casefold, (name, visible, *restyled))}
    return spellings | {re.sub(_REPEAT_SUFFIX, "", spelling) for spelling in spellings}


def possible_spellings(name: str) -> set[str]:
    """Gives every name that this one may stand for: quoted, in a path, or changed by a tool."""
    if name.isalnum() and name.isascii() and (name.islower() or name.isupper() or name.isdigit()):
        return {name.lower()}
    visible = normalize("NFKC", re.sub(_INVISIBLE, "", name))
    parts = [part.strip(_QUOTES) for part in visible.split(".")]
    tails = [".".join(parts[-count:]) for count in (2, 3)]
    parts += [each.strip(_QUOTES) for part in parts for each in re.split(_BETWEEN_NAMES, part)]
    restyled = [re.sub(_BETWEEN_WORDS, sign, part) for part in {*parts} for sign in "_ "]
    spellings = {*map(str.casefold, (name, visible.strip(_QUOTES), *parts, *tails, *restyled))}
    for _ in range(_MOST_SUFFIXES):
        spellings |= {re.sub(_REPEAT_SUFFIX, "", spelling) for spelling in spellings}
    return spellings


def stem(glob: str) -> str:
    """Gives the glob's last run of letters and digits, which any name that it matches contains."""
    return "".join(re.findall(r"[a-z0-9]+(?![^\[]*\])", normalize("NFC", glob.lower()))[-1:])


def misspelling(key: str, glob: str) -> str | None:
    """Explains the fix for a selector that is written as a regular expression or as a list."""
    bare = re.sub(r"\[(?!\^)[^\]]+\]", "[]", glob)
    is_regex = re.search(_SIGNS_OF_REGEX, bare) or (key == "column" and bare.endswith(".*"))
    if not is_regex and not re.search("[,;]", bare):
        return None
    globs = [_as_glob(part) for part in _alternatives(glob)]
    spelt = ", ".join(f'"{each}"' for each in globs if each)
    fix = f"write {key} = " + (f"[{spelt}]" if len(globs) > 1 else spelt)
    if is_regex:
        return f"{key} is a glob, not a regular expression; {fix}"
    return f"{key} has several names in one string; {fix}. For a comma in a name, write [,]"


def _alternatives(pattern: str) -> list[str]:
    """Splits `user_(a|b)` into `user_a` and `user_b`."""
    pattern = re.sub(r"\(\?[a-z]+\)|\{\d*,?\d+\}", lambda m: "+" * (m[0][0] == "{"), pattern)
    group = re.fullmatch(r"(.*?)[({](?:\?:)?([^(){}]*[|,][^(){}]*)[)}](.*)", pattern)
    before, choices, after = group.groups() if group else ("", pattern, "")
    return [before + choice.strip() + after for choice in re.split("[|,;]", choices)]


def _as_glob(pattern: str) -> str:
    """Rewrites a simple regular expression as the glob that was probably meant."""
    pattern = re.sub(r"\A[\^/]+|[$/]+\Z|\\b", "", pattern)
    pattern = re.sub(r"(?:\.|\\[dwsDWS])[*+]|\A%|%\Z", "*", pattern)
    for regex, glob in (("\\d", "[0-9]"), ("\\w", "?"), ("\\.", "."), ("]+", "]*"), ("[^", "[!")):
        pattern = pattern.replace(regex, glob)
    return pattern
