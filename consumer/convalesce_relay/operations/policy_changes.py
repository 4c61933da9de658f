"""Carries out `policy apply`, `accept`, `rollback` and `clear`: the only ways to loosen rules."""

from typing import NamedTuple, Optional

from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_relay.operations.relays import Relays, Rollout, await_reports, find_relays
from convalesce_relay.state.keys import FINGERPRINT_KEY_RECORD
from convalesce_relay.state.layer import Layer, lifted, needs_fingerprint_key, require_understood
from convalesce_relay.state.revisions import Change, ChangeCommand, Revision, StoredRules
from convalesce_relay.state.stored import StoredState


class Proposal(NamedTuple):
    """A change that has not been stored yet."""

    change: Change
    lifted: list[str]
    """What could then cross that cannot now."""


class PolicyChanges:
    """Proposes one change to the rules, and stores it. It blocks on Kafka, also when it is made."""

    def __init__(self, state: StoredState) -> None:
        self.state = state
        state.read(create=True)
        state.refuse_another_team()
        self.relays: Relays = find_relays(state)
        # Asking about the groups takes a while, and the proposal should rest on the latest rules.
        state.read()

    def apply(self, text: str) -> Proposal:
        return self._propose("apply", Layer(policy=text))

    def accept(self) -> Proposal:
        self.state.in_force()
        latest = self.state.latest_settings()
        running = [each.settings for each in self.relays.running if each.revision is not None]
        if running and not (latest and latest.layer in running):
            # The relay that started last has gone, as after a release that was called off.
            return self._propose("accept", running[0])
        if latest is None:
            raise SettingsError(
                "no relay of this release has stored its settings for this topic: start one with "
                "the settings that should stay, and then run `convalesce-relay policy accept`"
            )
        return self._propose("accept", latest.layer)

    def rollback(self, number: Optional[int]) -> Proposal:
        target = self._previous() if number is None else self.state.numbered(number)
        if target is None:
            what = "earlier rules" if number is None else f"revision {number}"
            raise SettingsError(f"this topic has no {what}: see `convalesce-relay policy history`")
        if target.gaps:
            raise SettingsError(
                f"the rules of revision {target.number} are not known whole: choose an earlier "
                "one from `convalesce-relay policy history`"
            )
        require_understood(target.rules.layers)
        return self._propose("rollback", Layer(), target.rules)

    def clear(self) -> Proposal:
        return self._propose("clear", Layer())

    def store(self, proposal: Proposal, confirmed: bool = True) -> Revision:
        """Unless `confirmed`, it lifts nothing that was stored since it was proposed."""
        command = proposal.change.command
        deleting = [] if command == "apply" else [item.key for item in self.state.leases()]
        if command == "clear":
            deleting.append(FINGERPRINT_KEY_RECORD)
        return self.state.store(proposal.change, deleting, confirmed)

    def await_relays(self, number: int) -> Rollout:
        """Waits for the running relays of this destination to report a revision."""
        relays = [report for report in self.relays.running if report.revision is not None]
        return await_reports(self.state.log, relays, lambda each: (each.revision or 0) >= number)

    def _propose(
        self, command: ChangeCommand, given: Layer, returns_to: Optional[StoredRules] = None
    ) -> Proposal:
        state = self.state
        latest = state.revision()
        change = latest.next_change(command, given, returns_to, state.revision_in_receipts)
        after = latest.after("", change).rules.layers
        if command == "apply":
            after += state.leased_layers()
        self._require_fingerprint_keys(given, returns_to)
        try:
            return Proposal(change, lifted(state.layers_in_force(), after))
        except SetupProblem:
            return Proposal(change, ["whatever the lost or unreadable revisions withheld"])

    def _previous(self) -> Optional[Revision]:
        """Gives the newest revision whose rules are known, and are not those in force."""
        *earlier, latest = self.state.revisions()
        if self.state.has_lost_revisions and not latest.gaps:
            return latest
        known = (each for each in reversed(earlier) if not each.gaps)
        return next(
            (each for each in known if latest.gaps or each.rules.differs(latest.rules)), None
        )

    def _require_fingerprint_keys(self, given: Layer, returns_to: Optional[StoredRules]) -> None:
        keyless = [
            report.name
            for report in self.relays.running
            if report.revision is not None and not report.has_fingerprint_key
        ]
        if keyless and needs_fingerprint_key(returns_to.layers if returns_to else [given]):
            raise SettingsError(
                "nothing was stored: these rules fingerprint values, and a relay without a key "
                f"would stop sending ({', '.join(keyless)}). Restart every relay with the same "
                "long random secret in CONVALESCE_FINGERPRINT_KEY first"
            )
