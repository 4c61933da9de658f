"""Adds to a sender's state what only a relay does: it writes to the state topic, and repairs it."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple, Optional

from convalesce_events import __version__
from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_relay.delivery.problems import LogThrottle
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.settings import Config
from convalesce_relay.state.keys import WrongDestination
from convalesce_relay.state.layer import (
    Layer,
    lifted,
    needs_fingerprint_key,
    strictest_settings,
)
from convalesce_relay.state.log import author
from convalesce_relay.state.reports import RelayReport, ReportWriter
from convalesce_relay.state.revisions import Change
from convalesce_relay.state.sender import SenderState
from convalesce_relay.state.stored import GivenSettings
from convalesce_relay.telemetry.health import RulesStatus
from convalesce_rules import DEFAULT_MASK

_MAINTAIN_SECONDS = 15

log = logging.getLogger(__name__)


class _Activity(NamedTuple):
    """The part of a relay's report that the loop supplies."""

    hold: Optional[str] = None
    member_id: Optional[str] = None
    partitions: tuple[int, ...] = ()


class RelayState(SenderState):
    """A relay's state, which also stores its own rules, restores lost records, and reports."""

    _creates_topic = True

    def __init__(self, config: Config, cluster: Cluster) -> None:
        super().__init__(config, cluster)
        self._name = author()
        self._reload = False
        self._recorded: Optional[Layer] = None
        self._looser: tuple[str, ...] = ()
        self._activity = _Activity()
        self._reports = ReportWriter(self.log)

    def start(self) -> None:
        super().start()
        self._reports.start()
        threading.Thread(target=self._maintain_topic, name="state upkeep", daemon=True).start()

    def close(self) -> None:
        super().close()
        self._reports.close()

    def reload(self) -> None:
        """Has the policy file taken up at the next step. Safe in a signal handler."""
        self._reload = True

    def set_activity(
        self, hold: Optional[str], member_id: Optional[str], partitions: Sequence[int]
    ) -> None:
        """Takes the loop's part of the relay's report. It never waits."""
        self._activity = _Activity(hold, member_id, tuple(sorted(partitions)))

    def describe_rules(self) -> RulesStatus:
        in_force = self._confirmed.spec.policies if self._confirmed else []
        return RulesStatus(
            policy_file_broken=bool(self.own.problem),
            settings_looser=bool(self._looser),
            ingest_key_unadopted=bool(self._own_key.warning),
            matches={rule: self.tally.rules[rule] for each in in_force for rule in each.rules},
        )

    def _reread_inputs(self) -> None:
        super()._reread_inputs()
        at_once, self._reload = self._reload, False
        self.own.reread(at_once)
        self.log.restore()

    def _prepare_for_use(self) -> None:
        # First, since another team's relay must not change the rules of a bound topic.
        key = self._admitted_key()
        self._add_own_rules()
        self._bind(key)
        self._record_own_settings()
        self._fingerprint_key.announce(needs_fingerprint_key(self.layers()))

    def _add_own_rules(self) -> None:
        """Stores whatever of this relay's rules is missing, so that it binds every sender."""
        for layer in (*self.leased_layers(), self.own.layer.with_default_mask()):
            if self._change_that_adds(layer):
                self.recheck_receipts()
                if change := self._change_that_adds(layer):
                    self.store(change)

    def _change_that_adds(self, layer: Layer) -> Optional[Change]:
        latest = self.in_force()
        stored = latest.rules.settings
        # Until a topic is bound, nothing has been sent under the default mask.
        if self.destination().is_bound:
            stored = stored.with_default_mask()
        given = strictest_settings([stored, layer]).updated(Layer(policy=layer.policy))
        if latest.rules.settings.mask is None and {*(given.mask or ())} == {*DEFAULT_MASK}:
            # Storing the default would only show as a change in `policy history`.
            given = given.model_copy(update={"mask": None})
        if latest.rules.adding(given).differs(latest.rules) or latest.is_looser_to_old_relays:
            return latest.next_change("run", given)
        return None

    def _record_own_settings(self) -> None:
        """Leaves this relay's settings for `policy accept`, and says what that would loosen."""
        own = self.own.layer
        if own != self._recorded:
            self.store_latest_settings(GivenSettings(author=self._name, layer=own))
            self._recorded = own
        rules = self.in_force().rules
        looser = tuple(lifted(rules.layers, rules.adding_only(own).layers))
        if looser and looser != self._looser:
            log.warning(
                "this relay's settings are looser than the stored rules, which stay in force. "
                "`convalesce-relay policy accept` would let out: %s",
                "; ".join(looser),
            )
        self._looser = looser

    def _after_step(self) -> None:
        super()._after_step()
        hold, member_id, partitions = self._activity
        is_admitted = not isinstance(self._problem, WrongDestination)
        # While it holds, a relay is sure to send nothing under an earlier revision either.
        taken_up = self._confirmed and self._confirmed.rules.revision
        revision = self.revision().number if self._problem else taken_up
        purged = self._confirmed.purged if self._confirmed else 0
        report = RelayReport(
            id=self._reports.id,
            name=self._name,
            release=__version__,
            group=self.settings.group,
            member_id=member_id,
            partitions=partitions,
            revision=revision if is_admitted else None,
            purged=len(self.purges.known()) if self._problem else purged,
            hold=str(self._problem) if self._problem else hold,
            has_fingerprint_key=self._fingerprint_key.value is not None,
            settings=self.own.layer,
            looser=self._looser,
            warnings=tuple(filter(None, (self.own.problem, self._own_key.warning))),
        )
        self._reports.update(report)

    def _maintain_topic(self) -> None:
        """Repairs and trims the topic, on a thread that delays no request."""
        throttle = LogThrottle(log, time.monotonic)
        while not self._stopping.wait(_MAINTAIN_SECONDS):
            try:
                if not self.log.is_stale:
                    self.log.maintain()
            except (SetupProblem, SettingsError) as problem:
                throttle.warning(f"cannot look after topic {self.log.topic}: {problem}")
