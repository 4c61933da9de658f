"""Works out each revision of the rules from the stored changes. Nothing here talks to Kafka."""

from collections.abc import Iterable
from datetime import datetime, timezone
from typing import Literal, NamedTuple, Optional

from pydantic import BaseModel, ConfigDict

from convalesce_relay.state.keys import KeyDigest
from convalesce_relay.state.layer import Layer, lifted, strictest_settings
from convalesce_relay.state.log import StateItem, StoredRecord, author
from convalesce_rules import PolicyError

ChangeCommand = Literal["apply", "accept", "rollback", "clear", "run"]

LOST = "lost"
"""Stands in `supersedes` for all revisions that the topic has lost."""
UNCONFIRMED = "/unconfirmed"
"""Ends the key of a change made without `--yes`, which lifts nothing that its author never saw."""


class StoredRules(BaseModel):
    """All the rules of one revision. A stored format."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    applied: Optional[str] = None
    """The policy that `policy apply` stored."""
    settings: Layer = Layer()
    """The strictest of the variables that relays have added."""
    policies: tuple[str, ...] = ()
    """The policy files that relays have added, oldest first."""

    @property
    def layers(self) -> list[Layer]:
        """Gives the applied policy first, and then what relays have added."""
        added = (Layer(policy=text) for text in self.policies)
        return [Layer(policy=self.applied), self.settings.with_default_mask(), *added]

    def differs(self, other: "StoredRules") -> bool:
        """Compares the policies by their text, and the settings by what they withhold."""
        mine, theirs = [self.settings.with_default_mask()], [other.settings.with_default_mask()]
        same_policies = (self.applied, {*self.policies}) == (other.applied, {*other.policies})
        return not same_policies or bool(lifted(mine, theirs) or lifted(theirs, mine))

    def adding(self, layer: Layer) -> "StoredRules":
        texts = dict.fromkeys(filter(None, (*self.policies, layer.policy)))
        settings = strictest_settings([self.settings, layer])
        return StoredRules(applied=self.applied, settings=settings, policies=tuple(texts))

    def keeping(self, latest: "StoredRules", seen: "StoredRules") -> "StoredRules":
        """Adds whatever `latest` has gained since `seen`."""
        rules = self if latest.settings == seen.settings else self.adding(latest.settings)
        for text in (latest.applied, *latest.policies):
            if text not in (self.applied, seen.applied, *seen.policies):
                rules = rules.adding(Layer(policy=text))
        return rules

    def adding_only(self, layer: Layer) -> "StoredRules":
        """Puts one layer in the place of all that relays have added."""
        return StoredRules(applied=self.applied).adding(layer)


class Change(StoredRecord):
    """One stored change to the rules. Each has a key of its own, so that compaction drops none.

    Release 0.2.0 reads only version 1, and stops sending at version 2. So version 2 is written only
    for a change that it would misread.
    """

    version: Literal[1, 2] = 1  # type: ignore[assignment]
    number: int
    """The revision number that its author expected. If two race, the later gets the next one."""
    command: ChangeCommand
    time: datetime
    author: str
    given: Layer
    supersedes: tuple[str, ...] = ()
    """The `gaps` that its author chose to go on with, or `LOST`."""
    claimant: Optional[KeyDigest] = None
    """A field that release 0.2.0 stored. It is declared only so that those records load."""
    returns_to: Optional[StoredRules] = None
    """The rules that `rollback` restores. Only in version 2."""

    def to_bytes(self) -> bytes:
        return self.model_dump_json(exclude={"returns_to"} if self.version == 1 else None).encode()


class LegacyView(NamedTuple):
    """How release 0.2.0 reads the same stored changes: a relay's settings replace the last ones."""

    settings: Layer = Layer()
    unreadable: tuple[str, ...] = ()
    """The keys of the changes that it cannot read, and that stop it from sending."""

    def after(self, key: str, change: Optional[Change]) -> "LegacyView":
        if change is None or change.version > 1:
            return self._replace(unreadable=(*self.unreadable, key))
        if change.command == "clear":
            return LegacyView()
        return LegacyView(
            self.settings.updated(change.given) if change.command == "run" else self.settings,
            tuple(each for each in self.unreadable if each not in change.supersedes),
        )


class Revision(NamedTuple):
    """The rules as one change left them. Revision 0 has none."""

    number: int = 0
    key: str = ""
    change: Optional[Change] = None
    """None if the change cannot be read."""
    rules: StoredRules = StoredRules()
    gaps: tuple[str, ...] = ()
    """The keys of changes that are unreadable or follow a missing one. Any gap stops senders."""
    legacy_view: LegacyView = LegacyView()

    def after(self, key: str, change: Optional[Change], adds: bool = True) -> "Revision":
        """Gives the next revision. Without `adds`, a relay's settings replace the last ones."""
        number = max(self.number + 1, change.number if change else 0)
        rules, legacy_view = self.rules, self.legacy_view.after(key, change)
        if change is None:
            return Revision(number, key, None, rules, (*self.gaps, key), legacy_view)
        gaps = tuple(each for each in self.gaps if each not in change.supersedes)
        if number > self.number + 1 and LOST not in change.supersedes:
            gaps += (key,)
        if change.command == "clear":
            rules, gaps = StoredRules(), ()
        elif change.command == "apply":
            rules = rules.model_copy(update={"applied": change.given.policy})
        elif change.command == "accept":
            rules = rules.adding_only(change.given)
        elif change.command == "rollback":
            rules = change.returns_to or rules
        elif adds or change.version > 1:
            rules = rules.adding(change.given)
        else:
            rules = rules.adding_only(legacy_view.settings)
        return Revision(number, key, change, rules, gaps, legacy_view)

    def next_change(
        self,
        command: ChangeCommand,
        given: Layer,
        returns_to: Optional[StoredRules] = None,
        lost_up_to: int = 0,
    ) -> Change:
        """Drafts the change that follows. `lost_up_to` is a revision that once existed."""
        lost = [LOST] if lost_up_to > self.number else []
        change = Change(
            number=max(self.number, lost_up_to) + 1,
            command=command,
            time=datetime.now(timezone.utc),
            author=author(),
            given=given,
            supersedes=() if command == "run" else (*self.gaps, *lost),
            returns_to=returns_to,
        )
        misread = command == "run" and self.after("", change).is_looser_to_old_relays
        if misread or command in ("accept", "rollback"):
            return change.model_copy(update={"version": 2})
        return change

    @property
    def is_looser_to_old_relays(self) -> bool:
        """Whether a relay of release 0.2.0 would go on sending, under looser rules than these."""
        settings, unreadable = self.legacy_view
        theirs = self.rules.adding_only(settings)
        try:
            return not unreadable and bool(lifted(self.rules.layers, theirs.layers))
        except PolicyError:
            return False


class Upgrade(StoredRecord):
    """A stored mark. After its revision, a relay's settings can only add to the rules."""

    revision: int


def revisions_of(items: Iterable[StateItem], upgrade: Optional[Upgrade]) -> list[Revision]:
    """Gives every revision, oldest first, from revision 0.

    Changes count in the order of their items, except that each waits for the numbers below its
    own. So a restore that has put old changes after newer ones brings no old rules back.
    """
    waiting, number = [], 0
    for item in items:
        change = Change.read(item)
        number = change.number if change else number + 1
        waiting.append(_Numbered(number, item.key, change))
    revisions = [Revision()]
    while waiting:
        latest = revisions[-1]
        ready = next((each for each in waiting if each.number <= latest.number + 1), None)
        waiting.remove(taken := ready or min(waiting, key=lambda each: each.number))
        adds = upgrade is not None and latest.number >= upgrade.revision
        revision = latest.after(taken.key, taken.change, adds)
        if taken.key.endswith(UNCONFIRMED) and taken.number < revision.number:
            seen = next(each for each in reversed(revisions) if each.number < max(1, taken.number))
            revision = revision._replace(rules=revision.rules.keeping(latest.rules, seen.rules))
        revisions.append(revision)
    return revisions


class _Numbered(NamedTuple):
    """A stored change, with the number that its author gave it or must have given it."""

    number: int
    key: str
    change: Optional[Change]
