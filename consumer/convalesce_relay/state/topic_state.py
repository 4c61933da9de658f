"""Keeps a process's rules current, on a thread of its own.

Previews use `TopicState` as it is. `sender` adds the destination to it, and `relay_state` adds what
only a relay writes.
"""

import logging
import math
import threading
import time
from contextlib import suppress
from typing import NamedTuple, Optional

from convalesce_events.config.settings import own_secrets
from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_events.kafka.client_properties import read_client_properties
from convalesce_relay.convalesce.envelope import RulesInForce
from convalesce_relay.errors import Pending
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.settings import Config
from convalesce_relay.state.keys import NO_KEY, FingerprintKey
from convalesce_relay.state.layer import (
    Layer,
    RulesSpec,
    needs_fingerprint_key,
    summary,
)
from convalesce_relay.state.log import TRUSTED_SECONDS
from convalesce_relay.state.own_settings import OwnLayer
from convalesce_relay.state.stored import StoredState
from convalesce_rules import Rules, Tally

_STEP_SECONDS = 0.5
_CONFIRM_SECONDS = 3
_SILENCE_SECONDS = 60

log = logging.getLogger(__name__)


class _Confirmed(NamedTuple):
    """Compiled rules, and the last time at which they were known to be the newest."""

    rules: RulesInForce
    spec: RulesSpec
    purged: int
    """How many results had been purged."""
    at: float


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
        return self.governing_items(), self.has_lost_revisions, self.own.layer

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
