"""Tells generated text from text that a person composed of words and numbers."""

from __future__ import annotations

from functools import lru_cache

from convalesce_rules.text.spans import lazy

GENERATED_PATTERN = (
    "[A-Za-z][0-9]+[A-Za-z]|[0-9][A-Za-z]+[0-9]|(?-i:[a-z][A-Z]|[A-Z]{2}[a-z])|[!@#$%^*~+&?]"
    "|[A-Za-z0-9]{12}"
)
"""Text without this never looks random. Cues include it, to pass over `"key": "colour"`."""

# Enough to judge by, and it keeps the cost of a long value constant.
_JUDGED = 512

_RUN = lazy(r"[A-Za-z0-9+!@#$%^*~]{8,}")
# A word, a run of capitals or digits, or one mark: `orderID42` has three.
_PIECE = lazy(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+|[^A-Za-z0-9]")
# Letters that no word has: no vowel, six consonants in a row, or a pair such as `qx`.
_UNSPEAKABLE = lazy(r"^[^aeiouy]+$|[^aeiouy]{6}|q[^ul]|[jvwxz][bdfgjkmqvwxz]|[bcfgkmp][jqxz]")
_HEX = lazy(r"(?:[0-9a-f]-?){16}")
# A word that a person made hard to guess: `Summer2024!`, `P@ssw0rd`.
_DISGUISED_WORD = lazy(
    r"(?=\S*[a-z])(?=\S*[0-9])(?:[\w.-]*[!$^*]|(?=\S*[A-Z])\w+@\w+[#%&?]?$)\S*$"
    r"|(?=\S*[0-9])[A-Z][a-z0-9][\w-]*[#%&?]$"
)
# A file, or a blockchain's public address: the usual value of a `token` there.
_PUBLIC = lazy(r"/[^/]*\.[a-z][a-z0-9]{1,7}$|^0x[0-9a-fA-F]{40}$")
_DIGIT_OR_CAPITAL = lazy(r"[0-9A-Z]")
_SEPARATOR = lazy(r"[-_.]")
_GENERATED_PATTERN = lazy(GENERATED_PATTERN)
# At least six characters, with a letter and also a digit or a mark: `hunter2`.
_LETTERS_AND_MORE = lazy(r"(?i)(?=\S*[a-z])(?=\S*(?:\d|[!@#$%*]\w))[^\s(\[]{6}")


def looks_like_a_password(text: str) -> bool:
    """Tells whether a text starts with a word such as `hunter2`, which a person may have chosen."""
    return bool(_LETTERS_AND_MORE().match(text[:_JUDGED]))


def looks_random(text: str) -> bool:
    """Tells `x7Kq9ZpL2m` and a digest from `order_id2024`, `DATA-123` and `BTC`."""
    text = text[:_JUDGED]
    if len(text) < 8 or not _GENERATED_PATTERN().search(text):
        return False
    if "://" not in text and _PUBLIC().search(text):
        return False
    if _DISGUISED_WORD().match(text) or any(map(_is_random_run, _RUN().findall(text))):
        return True
    if any(sum(map(str.isalpha, digits)) > 1 for digits in _HEX().findall(text.lower())):
        return True
    # Separators fall anywhere in a generated token, and may leave no long run.
    return any(
        len(word) >= 12 and _non_word_score(_SEPARATOR().sub(" ", word)) >= max(6, len(word) / 3)
        for word in text.split()
        if _DIGIT_OR_CAPITAL().search(word)
    )


@lru_cache(maxsize=16)  # Several detectors may ask about one token.
def _is_random_run(run: str) -> bool:
    if run.isdigit():
        return len(run) > 20  # Longer than any 64-bit id.
    if run.isalpha() and (run.islower() or run.isupper()):
        return len(run) >= 16 and bool(_UNSPEAKABLE().search(run.lower()))
    if len(run) >= 20 and not run.isalpha():
        return _non_word_score(run) >= 2
    return _non_word_score(run) >= max(3.25, len(run) / 6)


def _non_word_score(text: str) -> float:
    """Scores the pieces of a text that are no words. A code such as `EU2024Q1` scores low."""
    count = 0.0
    for piece in _PIECE().findall(text):
        if piece.isdigit():
            count += 0.75 if len(piece) < 3 else 0.25
        elif piece.isalpha():
            if len(piece) < 3:
                count += 1
            elif _UNSPEAKABLE().search(piece.lower()):
                count += len(piece) / 3
        elif piece not in " /=:":
            count += 0.75
    return count
