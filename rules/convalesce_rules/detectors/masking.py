"""Runs the detectors over a text, and masks what they find."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from urllib.parse import quote, quote_plus

from convalesce_rules.detectors import cues
from convalesce_rules.detectors.names import STEMS, Secrecy, label_of, secrecy
from convalesce_rules.detectors.prefilter import Cue, Prefilter, literal_cue
from convalesce_rules.detectors.spans import (
    CREDENTIAL,
    DEFAULT_PERSONAL_KINDS,
    MASK,
    OWN_SECRET,
    PERSONAL_KINDS,
    UNREAD,
    Span,
    Syntax,
    lazy,
    merge,
    substitute,
)

Replace = Callable[[str, str], "str | None"]

# Anything shorter turns up by chance, and masking it would both damage text and give it away.
_SHORTEST_OWN_SECRET = 8
_ROUNDS = 4
# An error can quote megabytes. Its cost is counted in characters of plain text, of which ten
# million take a second: those in a cue cost many times more, and so do a few marks and words.
_ALWAYS_READ = 120_000
_MOST_COST = 800_000
_COST_IN_A_CUE = 80
_COSTS_OF_MARKS = {"'": 20, '"': 5, "@": 50, "://": 50, **dict.fromkeys(STEMS, 100)}
_KEPT_START = 10_000
_KEPT_END = 3_000
# Read beyond a cut, so that a credential that stands across it is known for one.
_MARGIN = 4_000
# What was dropped may have made any literal in the end a credential, and its first line may begin
# inside one.
_LITERALS = lazy(r"""\A[^\n]*['"]|['"][^\n]*['"]|\[parameters: [^\n]*""")
_LONGEST_REMEMBERED = 32_768
_REMEMBERED_CHARACTERS = 1_000_000
_CHARACTERS_FOR_AN_ENTRY = 128

_NOTHING: frozenset[str] = frozenset()
_CREDENTIAL_CUES = frozenset(cues.CREDENTIALS)
# In these, one mark is reason enough to look closer.
_STRICT = {Syntax.CONNECTION: "=", Syntax.LOCATION: "?", Syntax.OUTCOME: "/"}
_USUAL = (Syntax.PROSE, Syntax.MESSAGE, Syntax.SQL)


class Detectors:
    """Finds credentials, our own secrets and the given kinds of personal data. Thread-safe."""

    def __init__(
        self, personal: Iterable[str] = DEFAULT_PERSONAL_KINDS, own_secrets: Iterable[str] = ()
    ) -> None:
        self._personal = tuple(sorted(set(personal), key=PERSONAL_KINDS.index))
        self._own = frozenset(secret.strip() for secret in own_secrets) - {""}
        self._spellings = _spellings(self._own)
        self._prefilter = _prefilter(self._personal, self._spellings)
        # Texts in which nothing was found: in one syntax, or under None in all the usual ones.
        self._clean: set[tuple[str, Syntax | None]] = set()
        self._remembered = 0

    def find(self, text: str, syntax: Syntax = Syntax.PROSE) -> list[Span]:
        """Gives the spans to mask, in order and apart. A very long message may lose its middle."""
        if (text, syntax) in self._clean:
            return []
        found = self._prefilter.cues_in(text)
        if syntax is Syntax.MESSAGE and len(text) > _ALWAYS_READ:
            if found <= {cues.STATEMENT}:
                return []
            if self._costs_too_much(text):
                return self._find_in_both_ends(text)
        spans = self._find(text, syntax, found)
        if not spans:
            self._remember(text, syntax)
        return spans

    def mask(
        self,
        text: str,
        syntax: Syntax = Syntax.PROSE,
        replace: Replace | None = None,
        label: str = "",
        on_named: Callable[[str], None] | None = None,
    ) -> tuple[str, frozenset[str]]:
        """Gives the masked text and the kinds that changed it; the same object if none did.

        `replace(kind, match)` may choose what stands for personal data. One mask can change how
        its neighbours read, so this repeats until nothing changes, and the relay then finds
        nothing to add to a host's work. Text that never settles is masked whole.
        `label` is what `label_of` gave for the text's column, and counts as the word before it.
        """
        syntax = Syntax.PROSE if syntax is Syntax.CELL else syntax
        if label in self._personal:
            masked, kinds = self.mask(f"{label}: {text}", syntax, replace)
            if on_named and label in kinds:
                on_named(text)
            return masked.removeprefix(f"{label}: ") if kinds else text, kinds
        kinds = _NOTHING
        for _ in range(_ROUNDS):
            spans = self.find(text, syntax)
            if replace:
                spans = list(_replaced(text, spans, replace))
            if not spans:
                return text, kinds
            kinds = kinds.union([span.kind for span in spans])
            text = substitute(text, spans)
        return MASK, kinds | {CREDENTIAL}

    def is_card(self, number: float) -> bool:
        """Takes floats too: pandas turns a column of integers with a gap into floats."""
        if "card" not in self._personal or not 1e11 < number < 1e19 or number % 1:
            return False
        from convalesce_rules.detectors.personal.cards import is_card

        return (isinstance(number, int) or number < 2**53) and is_card(str(int(number)))

    def has_own_secret(self, text: str) -> bool:
        return text.strip() in self._own or any(one in text for one in self._spellings)

    def suspects(self, document: bytes) -> set[str]:
        """Gives the values of a JSON document that need a closer look; none if it is clean.

        They include every string that `mask` would change as prose, a message or SQL, every
        string that is a label or no ordinary name, and the `str` of every number that is a card.
        """
        suspects: set[str] = set()
        for value in self._prefilter.candidates(document):
            if not isinstance(value, str):
                if self.is_card(value):
                    suspects.add(str(value))
            elif _is_long_number(value) and not self.has_own_secret(value):
                if self.is_card(int(value)):
                    suspects.add(value)
            # Once the document must be walked, to look closer here would be to look twice.
            elif (value, None) not in self._clean and (suspects or not self._is_clean(value)):
                suspects.add(value)
        return suspects

    def _costs_too_much(self, message: str) -> bool:
        marks = sum(message.count(mark) * cost for mark, cost in _COSTS_OF_MARKS.items())
        costs = (length * _COST_IN_A_CUE for length in self._prefilter.cue_lengths(message))
        totals = accumulate(costs, initial=len(message) + marks)
        return any(total > _MOST_COST for total in totals)

    def _find_in_both_ends(self, message: str) -> list[Span]:
        kept, read = len(message) - _KEPT_END, len(message) - _KEPT_END - _MARGIN
        spans = [Span(_KEPT_START, kept, UNREAD, f" {MASK} ")]
        spans += self.find(message[: _KEPT_START + _MARGIN], Syntax.MESSAGE)
        for span in self.find(message[read:], Syntax.MESSAGE):
            spans.append(span._replace(start=read + span.start, end=read + span.end))
        for literal in _LITERALS().finditer(message[kept:]):
            # One at the very start joins the cut.
            start = kept + literal.start() - (literal.start() == 0)
            spans.append(Span(start, kept + literal.end(), UNREAD))
        return merge(spans)

    def _is_clean(self, text: str) -> bool:
        if len(text) > _LONGEST_REMEMBERED or secrecy(text) is not Secrecy.ORDINARY:
            return False
        if label_of(text) in self._personal:
            return False
        found = self._prefilter.cues_in(text)
        syntaxes = _USUAL[:1] if found.isdisjoint(_CREDENTIAL_CUES) else _USUAL
        if any(self._find(text, syntax, found) for syntax in syntaxes):
            return False
        self._remember(text, None)
        return True

    def _find(self, text: str, syntax: Syntax, found: set[Cue]) -> list[Span]:
        is_strict = syntax in _STRICT and _STRICT[syntax] in text
        if not (found or is_strict):
            return []
        spans = list(self._own_secrets(text))
        if is_strict or not found.isdisjoint(_CREDENTIAL_CUES):
            from convalesce_rules.detectors.credentials.syntaxes import credentials

            spans += credentials(text, syntax, found, self._prefilter)
        if kinds := [kind for kind in self._personal if cues.PERSONAL[kind] in found]:
            from convalesce_rules.detectors.personal import personal_data

            spans += personal_data(text, kinds)
        return [span for span in merge(spans) if text[span.start : span.end] != span.replacement]

    def _own_secrets(self, text: str) -> Iterator[Span]:
        for spelling in self._spellings:
            end = 0
            while (start := text.find(spelling, end)) != -1:
                end = start + len(spelling)
                yield Span(start, end, OWN_SECRET)

    def _remember(self, text: str, syntax: Syntax | None) -> None:
        if len(text) <= _LONGEST_REMEMBERED:
            self._remembered += len(text) + _CHARACTERS_FOR_AN_ENTRY
            if self._remembered > _REMEMBERED_CHARACTERS:
                self._remembered = 0
                self._clean.clear()
            self._clean.add((text, syntax))


def binds_credential(sql: str, values: str = "") -> bool:
    """Tells whether a query's placeholders may take a credential, given their printed values."""
    from convalesce_rules.detectors.credentials import sql as queries

    return queries.binds_credential(sql, values)


def ids_among(name: str, values: Iterable[object]) -> set[object]:
    """Gives those of a column's values that pass for cards alone, but are ids in this company."""
    from convalesce_rules.detectors.personal.cards import ids_among

    return ids_among(name, values)


def _is_long_number(text: str) -> bool:
    """Tells digits that, with no label, can only be a card. Ids of this kind come in thousands."""
    return 12 <= len(text) < 20 and text.isascii() and text.isdigit() and text[0] != "0"


def _replaced(text: str, spans: list[Span], replace: Replace) -> Iterator[Span]:
    for span in spans:
        match = text[span.start : span.end]
        chosen = replace(span.kind, match) if span.kind in PERSONAL_KINDS else None
        if chosen != match:
            yield span if chosen is None else span._replace(replacement=chosen)


def _spellings(secrets: Iterable[str]) -> tuple[str, ...]:
    """Lists each secret as it is, and as a URL, a printed string and a SQL literal spell it."""
    spellings = {
        spelling
        for secret in secrets
        if len(secret) >= _SHORTEST_OWN_SECRET and secret.strip("*")
        for spelling in (
            secret,
            quote(secret, safe="", errors="replace"),
            quote_plus(secret, errors="replace"),
            repr(secret)[1:-1],
            secret.replace("\\", "\\\\").replace('"', '\\"'),
            secret.replace("'", "''"),
        )
    }
    return tuple(sorted(spellings))


@lru_cache(maxsize=8)
def _prefilter(personal: tuple[str, ...], spellings: tuple[str, ...]) -> Prefilter:
    chosen = [by[kind] for by in (cues.PERSONAL, cues.LABELS) for kind in personal if kind in by]
    return Prefilter([*cues.CREDENTIALS, *chosen, *map(literal_cue, spellings)])
