"""Finds the columns of an event that a policy rule with the same globs would cover."""

from convalesce_events.errors import Unreadable
from convalesce_events.event import Event
from convalesce_relay.events.text_search import TextSearch
from convalesce_rules import ColumnId, Findings, Policy, Rule, Rules, matches
from convalesce_rules.policy.selectors import possible_spellings, stem


class ColumnSearch:
    """Looks for any of some globs, by applying such a rule and observing what it does."""

    counts_values = True

    def __init__(self, globs: tuple[str, ...]) -> None:
        self.stems = TextSearch(map(stem, globs))
        """Finds the globs' letters. An event without them is not worth a closer look."""
        self._globs = globs
        policy = Policy(Rule("count", column=glob) for glob in globs)
        self._with_rule = Rules(mask=(), policies=[policy], observer=self)
        self._without_rule = Rules(mask=(), observer=self)
        self._has_matched = False
        self._in_clear: set[ColumnId] = set()

    def names(self, column: str) -> bool:
        spellings = possible_spellings(column)
        return any(matches(glob, name) for glob in self._globs for name in spellings)

    def is_in_header(self, event: Event) -> bool:
        return any(self.names(each["column"]) for each in event["expectations"] if each["column"])

    def is_in(self, document: bytes) -> bool:
        if not self.stems.is_in_json(document):
            return False
        self._survey(self._with_rule, document)
        return self._has_matched or bool(self.covered(document))

    def covered(self, document: bytes) -> set[ColumnId]:
        """Gives the columns whose values the rule would hide, such as `e` in `SELECT email e`."""
        return self._survey(self._without_rule, document) - self._survey(self._with_rule, document)

    def observe(self, findings: Findings) -> None:
        self._has_matched |= bool(findings.rules)
        self._in_clear.update(at for at, form, _ in findings.values if form == "send" and at[2])

    def _survey(self, rules: Rules, document: bytes) -> set[ColumnId]:
        """Gives the named columns of which these rules leave values in clear."""
        self._has_matched, self._in_clear = False, set()
        try:
            rules.survey(document)
        except Exception as error:  # Its text could quote the document.
            raise Unreadable(f"its document cannot be read ({type(error).__name__})") from None
        return self._in_clear
