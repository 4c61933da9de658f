"""Keeps a process's rules and destination current, on a thread of its own.

`TopicState` serves previews, `SenderState` adds the destination for `replay` and `dlq redrive`, and
`RelayState` adds what only a relay writes. Each advances by `step`.
"""

import logging
import math
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Optional

from convalesce_events import __version__
from convalesce_events.config.settings import own_secrets
from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_events.kafka.client_properties import read_client_properties
from convalesce_relay.convalesce.client import IngestClient
from convalesce_relay.convalesce.envelope import RulesInForce
from convalesce_relay.delivery.problems import LogThrottle
from convalesce_relay.errors import Pending
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.settings import Config
from convalesce_relay.state.destination import WrongDestination
from convalesce_relay.state.fingerprint_key import NO_KEY, FingerprintKey
from convalesce_relay.state.identity import author
from convalesce_relay.state.layer import (
    Layer,
    RulesSpec,
    lifted,
    needs_fingerprint_key,
    strictest_settings,
    summary,
)
from convalesce_relay.state.log import TRUSTED_SECONDS
from convalesce_relay.state.own_settings import OwnIngestKey, OwnLayer
from convalesce_relay.state.reports import RelayReport, ReportWriter
from convalesce_relay.state.revisions import Change
from convalesce_relay.state.stored import GivenSettings, StoredState
from convalesce_relay.telemetry.health import RulesStatus
from convalesce_rules import DEFAULT_MASK, Rules, Tally

_STEP_SECONDS = 0.5
_CONFIRM_SECONDS = 3
_BIND_RETRY_SECONDS = 2
_MAINTAIN_SECONDS = 15
_CLOSE_SECONDS = 2
_SILENCE_SECONDS = 60

log = logging.getLogger(__name__)


class _Confirmed(NamedTuple):
    """Compiled rules, and the last time at which they were known to be the newest."""

    rules: RulesInForce
    spec: RulesSpec
    purged: int
    """How many results had been purged."""
    at: float


class _Activity(NamedTuple):
    """The part of a relay's report that the loop supplies."""

    hold: Optional[str] = None
    member_id: Optional[str] = None
    partitions: tuple[int, ...] = ()


class TopicState(StoredState):
    """The rules in force for this process: the strictest of the stored ones and its own.

    One thread calls `step`, and any may ask for the `current` rules.
    """

    _creates_topic = False

    def __init__(self, config: Config, cluster: Cluster) -> None:
        super().__init__(config.settings, cluster)
        self.own = OwnLayer(config.settings)
        self.tally = Tally()
        self._fingerprint_key = FingerprintKey(self.log, config.settings)
        self._secrets = own_secrets(config.variables)
        self._secrets += read_client_properties(config.variables).secrets
        self._confirmed: Optional[_Confirmed] = None
        self._problem: Optional[SetupProblem] = None
        self._applied_inputs: Optional[tuple[object, ...]] = None
        self._step_began = math.inf
        self._stepped = threading.Condition()
        self._stopping = threading.Event()

    def start(self) -> None:
        """Begins to follow. Until the first read, `current` raises `Pending`."""
        self._require_own_key()
        threading.Thread(target=self._follow, name="state", daemon=True).start()

    def wait(self) -> None:
        """Blocks to read the state once, or raises. Then follows it in the background."""
        self._require_own_key()
        self.step()
        self.start()

    def close(self) -> None:
        self._stopping.set()

    def current(self) -> RulesInForce:
        """Gives the same object until the rules change. It never waits.

        Raises `Pending` while the rules are being confirmed, and `SetupProblem` if they cannot be.
        """
        if problem := self._problem:
            raise problem.with_traceback(None)
        confirmed, now = self._confirmed, time.monotonic()
        if confirmed and now - confirmed.at <= TRUSTED_SECONDS:
            return confirmed.rules
        # Each call to Kafka has a deadline, so only the unforeseen keeps a step this long.
        if now - max(self._step_began, self.log.confirmed_at) > _SILENCE_SECONDS:
            raise SetupProblem(
                f"topic {self.log.topic} has not been read for {_SILENCE_SECONDS} s, so the rules "
                "may have changed: check the way to Kafka with `convalesce-relay check`"
            )
        raise Pending

    def wait_for_rules(self) -> RulesInForce:
        """Gives the current rules, waiting for them to be confirmed if need be."""
        with self._stepped:
            while True:
                with suppress(Pending):
                    return self.current()
                self._stepped.wait(TRUSTED_SECONDS)

    def layers(self) -> list[Layer]:
        """Gives the applied policy, what relays have added, and last this process's own."""
        return [*self.layers_in_force(), self.own.layer]

    def value_key(self, layers: list[Layer]) -> Optional[str]:
        """Gives the key for fingerprints, or raises if these layers need one that it lacks."""
        return self._fingerprint_key.for_values(needs_fingerprint_key(layers))

    def build_rules(self, layers: list[Layer]) -> Rules:
        """Gives other rules than those in force, with this process's keys."""
        return self._rules_spec(layers).build(Tally())

    def step(self) -> None:
        """Applies whatever has changed. It blocks on Kafka, and raises if nothing may be sent."""
        is_due = time.monotonic() - self.log.confirmed_at >= _CONFIRM_SECONDS
        if is_due or self.log.has_new_records():
            self.read(self._creates_topic)
        self._reread_inputs()
        # Taken first: another thread may refresh the copy meanwhile.
        confirmed_at, inputs = self.log.confirmed_at, self._inputs()
        if self._confirmed and inputs == self._applied_inputs:
            self._confirmed = self._confirmed._replace(at=confirmed_at)
        else:
            self._applied_inputs = None
            self._prepare_for_use()
            self._take_up_rules(self.log.confirmed_at)
            self._applied_inputs = inputs
        self._problem = None

    def _reread_inputs(self) -> None:
        """Lets a subclass read its files again, at every step."""

    def _inputs(self) -> tuple[object, ...]:
        """Gives all that the rest of a step depends on. While it stays equal, that is skipped."""
        return self.governing_entries(), self.revision_in_receipts, self.own.layer

    def _prepare_for_use(self) -> None:
        """Lets a subclass check and write the state. If it raises, no rules come into force."""

    def _take_up_rules(self, confirmed_at: float) -> None:
        number, layers = self.in_force().number, self.layers()
        spec, purged, last = self._rules_spec(layers), self.purges.known(), self._confirmed
        if last and (last.rules.revision, last.spec) == (number, spec):
            # A new object has every sender prepare its queued events again.
            rules = last.rules if len(purged) == last.purged else last.rules._replace()
        else:
            rules = RulesInForce(number, spec.build(self.tally), purged)
            log.info("rules in force: revision %d: %s", number, summary(layers))
        self._confirmed = _Confirmed(rules, spec, len(purged), confirmed_at)

    def _rules_spec(self, layers: list[Layer]) -> RulesSpec:
        settings_key = self._fingerprint_key.for_settings()
        return RulesSpec.of(layers, self.value_key(layers), settings_key, self._secrets)

    def _require_own_key(self) -> None:
        if self._fingerprint_key.value is None and needs_fingerprint_key([self.own.layer]):
            raise SettingsError(NO_KEY)

    def _follow(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            pause, self._step_began = _STEP_SECONDS, time.monotonic()
            try:
                self.step()
            except SetupProblem as problem:
                self._problem = problem
            except SettingsError as error:
                self._problem = SetupProblem(str(error))
            except Exception as error:
                # Whatever went wrong, the sender must hold rather than go on with old rules.
                log.debug("following the state failed", exc_info=True)
                self._problem = SetupProblem(
                    f"cannot follow topic {self.log.topic} ({type(error).__name__}): "
                    "restart this process, and report it with CONVALESCE_LOG_LEVEL=debug"
                )
            self._step_began = math.inf
            self._after_step()
        self.log.close()

    def _after_step(self) -> None:
        with self._stepped:
            self._stepped.notify_all()


class SenderState(TopicState):
    """A sender's state, which gives no rules unless the topic is bound to its endpoint and key."""

    def __init__(self, config: Config, cluster: Cluster) -> None:
        super().__init__(config, cluster)
        self.client = IngestClient(config.settings)
        self._own_key = OwnIngestKey(config)
        self._bind_again_at = -math.inf
        self.ingest_key = ""
        """The key to send with, while there are `current` rules."""

    def _reread_inputs(self) -> None:
        self._own_key.reread()

    def _inputs(self) -> tuple[object, ...]:
        return *super()._inputs(), self._own_key.in_file

    def _prepare_for_use(self) -> None:
        self._bind(self._admitted_key())

    def _admitted_key(self) -> str:
        """Gives the key in use, or raises if the topic is bound to another destination."""
        destination = self.destination()
        key = self._own_key.choose(destination, self.endpoint)
        self._secrets = sorted({*self._secrets, key, self._own_key.in_file})
        destination.require(self.settings.topic, self.endpoint, key)
        return key

    def _bind(self, key: str) -> None:
        """Binds an unbound topic, once Convalesce has accepted an empty request with the key."""
        if not self.destination().is_bound:
            self.in_force()
            if self._problem and time.monotonic() < self._bind_again_at:
                raise self._problem.with_traceback(None)
            self._bind_again_at = time.monotonic() + _BIND_RETRY_SECONDS
            self.client.verify(key)
            # Of two teams that get here together, the one whose binding Kafka took first wins.
            self.bind("first", key).require(self.settings.topic, self.endpoint, key)
        self.ingest_key = key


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
        self._report: Optional[RelayReport] = None
        self._report_reads = 0
        self._report_changed = threading.Event()
        self._upkeep = threading.Thread(
            target=self._maintain_topic, name="state upkeep", daemon=True
        )

    def start(self) -> None:
        super().start()
        self._upkeep.start()

    def close(self) -> None:
        """Withdraws this relay's report, if Kafka answers soon."""
        super().close()
        self._report_changed.set()
        if self._upkeep.is_alive():
            self._upkeep.join(_CLOSE_SECONDS)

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
        # After a whole read, the topic may have lost the report.
        if (report, self.log.whole_reads) != (self._report, self._report_reads):
            self._report, self._report_reads = report, self.log.whole_reads
            self._report_changed.set()

    def _maintain_topic(self) -> None:
        """Writes the relay's report and repairs the topic, on a thread that delays no request."""
        maintain_at = time.monotonic() + _MAINTAIN_SECONDS
        throttle = LogThrottle(log, time.monotonic)
        while not self._stopping.is_set():
            self._report_changed.wait(max(0, maintain_at - time.monotonic()))
            self._report_changed.clear()
            is_due = time.monotonic() >= maintain_at
            if is_due:
                maintain_at = time.monotonic() + _MAINTAIN_SECONDS
            if self._report is None or self.log.is_stale or self._stopping.is_set():
                continue
            try:
                self._reports.write(self._report)
                if is_due:
                    self.log.maintain()
            except (SetupProblem, SettingsError) as problem:
                throttle.warning(f"cannot look after topic {self.log.topic}: {problem}")
        with suppress(SetupProblem, SettingsError):
            self._reports.withdraw()
