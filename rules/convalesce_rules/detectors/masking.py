"""Is the way in to the detectors: picks out a document's suspects, and masks one text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, quote_plus

from convalesce_rules.detectors import cues
from convalesce_rules.detectors.escapes import LONGEST_DECODED, TooMuchToDecode
from convalesce_rules.detectors.harmless import without_surrogate_keys
from convalesce_rules.detectors.prefilter import Prefilter, literal_cue
from convalesce_rules.detectors.scanners import Cues
from convalesce_rules.text.names import (
    STEMS,
    Secrecy,
    ends_in_a_credential,
    kind_announced_by,
    secrecy,
)
from convalesce_rules.text.spans import (
    CREDENTIAL,
    DEFAULT_PERSONAL_KINDS,
    MASK,
    PERSONAL_KINDS,
    UNREAD,
    Span,
    Syntax,
    contains_any,
    lazy,
    merge,
    substitute,
)

if TYPE_CHECKING:
    from convalesce_rules.detectors.search import Search

Replace = Callable[[str, str], "str | None"]
"""Takes a kind of personal data and a match, and gives what stands for it. None keeps the mask."""

# Anything shorter turns up by chance, and masking it would both damage text and give it away.
_SHORTEST_OWN_SECRET = 8
_ROUNDS = 4
_SYNTAXES = tuple(Syntax)
# In these syntaxes one of these marks is reason enough to look closer, with no cue.
_MARKS = {
    Syntax.MESSAGE: STEMS,
    Syntax.CONNECTION: ("=", "://", *STEMS),
    Syntax.LOCATION: ("?", *STEMS),
    Syntax.OUTCOME: ("/", *STEMS),
}

# An error can quote megabytes. Its cost is counted in characters of plain text, of which ten
# million take a second: those in a cue cost many times more, and so do a few marks and words.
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

_FEW = 4
_LONGEST_CLEARED_AT_ONCE = 40
_LONGEST_REMEMBERED = 32_768
_REMEMBERED_CHARACTERS = 1_000_000
_CHARACTERS_FOR_AN_ITEM = 128


class Suspects(NamedTuple):
    """The values of a document that need a closer look."""

    values: set[Any]
    """Every string that `mask` would change as a cell, prose or SQL, every string that is no
    ordinary name, and every number that is a card. A message is among them unless all it has is
    a plain word under an ambiguous name."""
    mentions: set[str]
    """Those that `mask` leaves as they are in a cell. They matter only as names."""


class _SearchResult(NamedTuple):
    """The spans to mask in a text, and the values among them that a name announced."""

    spans: list[Span]
    named: Iterable[str] = ()


_NOTHING = _SearchResult([])


class Detectors:
    """Finds credentials, our own secrets and the given kinds of personal data. Thread-safe."""

    def __init__(
        self, personal: Iterable[str] = DEFAULT_PERSONAL_KINDS, own_secrets: Iterable[str] = ()
    ) -> None:
        self._personal = tuple(sorted(set(personal), key=PERSONAL_KINDS.index))
        self._own = frozenset(secret.strip() for secret in own_secrets) - {""}
        self._spellings = _spellings(self._own)
        self._prefilter = _prefilter(self._personal, self._spellings)
        # A result repeats each failing value. Under None are the texts that `suspects` has cleared.
        self._known: dict[tuple[str, Syntax | None, str], _SearchResult] = {}
        self._remembered = 0
        self._latest_cues: dict[str, Cues] = {}

    def find(self, text: str, syntax: Syntax = Syntax.PROSE) -> list[Span]:
        """Gives the spans to mask, in order and apart. A very long message may lose its middle."""
        return list(self._findings(text, syntax).spans)

    def mask(
        self,
        text: str,
        syntax: Syntax = Syntax.PROSE,
        replace: Replace | None = None,
        announced: str = "",
        on_named: Callable[[str], None] | None = None,
    ) -> tuple[str, frozenset[str]]:
        """Gives the masked text and the kinds that changed it; the same object if none did.

        `announced` is the kind that its column announces, and counts as the word before it.
        `on_named` is called with each value, decoded, that a name made us hide.

        One mask can change how its neighbours read, so this repeats until nothing changes, and the
        relay then finds nothing to add to a host's work. Text that never settles is masked whole.
        """
        kinds: frozenset[str] = frozenset()
        for _ in range(_ROUNDS):
            spans, named = self._findings(
                text, syntax, announced if announced in self._personal else ""
            )
            if spans and replace:
                spans = list(_replaced(text, spans, replace))
            if not spans:
                return text, kinds
            if on_named:
                for value in named:
                    on_named(value)
            kinds = kinds.union([span.kind for span in spans])
            text = substitute(text, spans)
        return MASK, kinds | {CREDENTIAL}

    def is_card(self, number: float) -> bool:
        """Tells whether a number is a card's. pandas makes floats of integers with a gap."""
        if "card" not in self._personal or not 1e11 < number < 1e19 or number % 1:
            return False
        from convalesce_rules.detectors.personal.cards import is_card

        return (isinstance(number, int) or number < 2**53) and is_card(str(int(number)))

    def has_own_secret(self, text: str) -> bool:
        return text.strip() in self._own or contains_any(text, self._spellings)

    def suspects(self, document: bytes) -> Suspects:
        """Picks out the values of a JSON document that need a closer look."""
        strings, numbers = self._prefilter.candidates(document)
        self._latest_cues = strings
        suspects: set[Any] = {int(number) for number in numbers if self.is_card(number)}
        mentions = set()
        for text, found in strings.items():
            if _is_long_number(text) and not self.has_own_secret(text):
                if self.is_card(int(text)):
                    suspects.add(text)
            # Once the document must be walked, to look closer here would be to look twice.
            elif (text, None, "") not in self._known and (
                suspects or not self._is_clean(text, is_one_of_few=len(strings) <= _FEW)
            ):
                suspects.add(text)
                if _is_mention(text, found):
                    mentions.add(text)
        return Suspects(suspects, mentions)

    def _findings(self, text: str, syntax: Syntax, announced: str = "") -> _SearchResult:
        if known := self._known.get((text, syntax, announced)):
            return known
        plain = without_surrogate_keys(text) if syntax is Syntax.CELL else text
        if plain != text and not self.has_own_secret(text):
            found = self._prefilter.cues_in(plain)
        else:
            found = self._latest_cues.get(text) or self._prefilter.cues_in(text)
        if syntax is Syntax.MESSAGE and len(text) > LONGEST_DECODED:
            if found <= {cues.STATEMENT}:
                return _NOTHING
            if self._costs_too_much(text):
                return self._in_both_ends(text)
        findings = self._search(text, syntax, found, announced)
        self._remember(text, syntax, announced, findings)
        return findings

    def _search(self, text: str, syntax: Syntax, found: Cues, announced: str = "") -> _SearchResult:
        has_mark = syntax in _MARKS and contains_any(text.lower(), _MARKS[syntax])
        if not (announced or has_mark) and (
            not found or (syntax.is_prose and _is_mention(text, found))
        ):
            return _NOTHING
        search = _search_class()(text, self._prefilter, self._personal, self._spellings)
        try:
            spans = search.run(syntax, found, announced)
        except TooMuchToDecode:
            is_long_message = syntax is Syntax.MESSAGE and len(text) > LONGEST_DECODED
            return (
                self._in_both_ends(text) if is_long_message else _SearchResult([Span(0, len(text))])
            )
        if not spans:
            return _NOTHING
        changing = [span for span in spans if text[span.start : span.end] != span.replacement]
        return _SearchResult(changing, search.named - {"", MASK})

    def _costs_too_much(self, message: str) -> bool:
        """Estimates whether a long message would take too long to search whole."""
        marks = sum(message.count(mark) * cost for mark, cost in _COSTS_OF_MARKS.items())
        costs = (length * _COST_IN_A_CUE for length in self._prefilter.cue_lengths(message))
        totals = accumulate(costs, initial=len(message) + marks)
        return any(total > _MOST_COST for total in totals)

    def _in_both_ends(self, message: str) -> _SearchResult:
        """Drops the middle of a message, and reads the rest."""
        kept, read = len(message) - _KEPT_END, len(message) - _KEPT_END - _MARGIN
        head = self._findings(message[: _KEPT_START + _MARGIN], Syntax.MESSAGE)
        tail = self._findings(message[read:], Syntax.MESSAGE)
        spans = [Span(_KEPT_START, kept, UNREAD, f" {MASK} "), *head.spans]
        spans += (one._replace(start=read + one.start, end=read + one.end) for one in tail.spans)
        for literal in _LITERALS().finditer(message[kept:]):
            # One at the very start joins the cut.
            start = kept + literal.start() - (literal.start() == 0)
            spans.append(Span(start, kept + literal.end(), UNREAD))
        return _SearchResult(merge(spans), [*head.named, *tail.named])

    def _is_clean(self, text: str, *, is_one_of_few: bool) -> bool:
        """Tells whether a text that shows a cue contains nothing to mask after all."""
        # To clear a text pays only if it comes again, as a name or a query does, and a cell not.
        may_be_a_name = is_one_of_few and len(text) <= _LONGEST_CLEARED_AT_ONCE
        if not (may_be_a_name or any((text, syntax, "") in self._known for syntax in _SYNTAXES)):
            return False
        # Most texts are cells, and `mask` will then reuse this search.
        if self._findings(text, Syntax.CELL).spans or secrecy(text) is not Secrecy.ORDINARY:
            return False
        if kind_announced_by(text) in self._personal or ends_in_a_credential(text):
            return False
        # Whatever is found in prose is found in a message too.
        if any(self._findings(text, syntax).spans for syntax in (Syntax.MESSAGE, Syntax.SQL)):
            return False
        self._remember(text, None, "", _NOTHING)
        return True

    def _remember(
        self, text: str, syntax: Syntax | None, announced: str, findings: _SearchResult
    ) -> None:
        if len(text) <= _LONGEST_REMEMBERED:
            self._remembered += len(text) + _CHARACTERS_FOR_AN_ITEM * (1 + len(findings.spans))
            if self._remembered > _REMEMBERED_CHARACTERS:
                self._remembered = 0
                self._known.clear()
            self._known[text, syntax, announced] = findings


def binds_credential(sql: str, values: str = "") -> bool:
    """Tells whether a query's placeholders may take a credential, given their printed values."""
    from convalesce_rules.detectors.credentials.sql import binds_credential

    return binds_credential(sql, values)


def ids_among(name: str, values: Iterable[object]) -> set[object]:
    """Gives those of a column's values that only look like personal data when seen alone.

    They are ids that pass for cards, and versions that pass for IP addresses.
    """
    from convalesce_rules.detectors.personal import lookalikes

    return lookalikes(name, values)


def names_in(text: str) -> dict[str, list[str]] | None:
    """Gives the names in a text with their values, or None if the text is past the limits."""
    from convalesce_rules.detectors.structures import names_in

    return names_in(text)


@cache
def _search_class() -> type[Search]:
    from convalesce_rules.detectors.search import Search  # Most hosts never get this far.

    return Search


def _is_mention(text: str, found: Cues) -> bool:
    """Tells a text such as "I forgot my password.", in which a name has no value."""
    if not found <= cues.MENTIONS:
        return False
    from convalesce_rules.text import neighbours  # A clean result never needs it.

    return neighbours.names_nothing(text)


def _is_long_number(text: str) -> bool:
    """Tells digits that, with no name, can only be a card. Ids of this kind come in thousands."""
    return 12 <= len(text) < 20 and text.isascii() and text.isdigit() and text[0] != "0"


def _replaced(text: str, spans: list[Span], replace: Replace) -> Iterator[Span]:
    for span in spans:
        match = span.decoded or text[span.start : span.end]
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
    chosen = [
        by[kind] for by in (cues.PERSONAL, cues.PERSONAL_NAMES) for kind in personal if kind in by
    ]
    return Prefilter([*cues.CREDENTIALS, *chosen, *map(literal_cue, spellings)])
