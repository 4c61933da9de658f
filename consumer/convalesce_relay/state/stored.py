"""Opens what is stored for a topic, and writes revisions and bindings to it."""

import contextlib
import logging
import math
import time
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Optional

from convalesce_events.errors import SetupProblem
from convalesce_relay.kafka.clients import Denied, MissingTopic
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.topics import Topics
from convalesce_relay.receipts.revisions import last_revision, mark_revision
from convalesce_relay.settings import RelaySettings
from convalesce_relay.state.keys import (
    FINGERPRINT_KEY_RECORD,
    Binding,
    BindingKind,
    Destination,
    canonical_endpoint,
)
from convalesce_relay.state.layer import Layer, require_understood
from convalesce_relay.state.log import (
    BINDINGS,
    LEASES,
    PURGES,
    REVISIONS,
    StateItem,
    StateLog,
    StoredRecord,
)
from convalesce_relay.state.positions import has_relayed
from convalesce_relay.state.purges import PurgeList
from convalesce_relay.state.revisions import (
    UNCONFIRMED,
    Change,
    Revision,
    StoredRules,
    Upgrade,
    revisions_of,
)

_UPGRADE = "rules-only-add"
_LATEST_SETTINGS = "relay-settings"
_REMEDY = (
    "store the policy again with `convalesce-relay policy apply FILE --yes`, or go on with only "
    "the relays' own settings with `convalesce-relay policy clear`. Before that, repeat any "
    "`purge` that may be lost too"
)

log = logging.getLogger(__name__)


class NoState(MissingTopic):
    """The state topic is missing, and this command does not create it."""

    def __init__(self, topic: str) -> None:
        SetupProblem.__init__(
            self,
            f"topic {topic} does not exist, so the relays' rules are not known: start a relay of "
            "this release, which stores them (after `convalesce-relay topics create`, if it may "
            "not create topics), or correct CONVALESCE_TOPIC",
        )


class GivenSettings(StoredRecord):
    """The rules that one relay was given."""

    author: str
    layer: Layer


class StoredState:
    """The state of one topic, as of the last `read`. Methods that read or write wait for Kafka."""

    def __init__(self, settings: RelaySettings, cluster: Cluster) -> None:
        self.settings = settings
        self.cluster = cluster
        self.endpoint = canonical_endpoint(settings.endpoint)
        self.log = StateLog(cluster, settings.topic)
        self.purges = PurgeList(self.log)
        self.revision_in_receipts = 0
        """Receipts name their revision, which shows when the state topic has lost that one."""
        self._receipts_read_at = -math.inf
        self._group_has_relayed = False
        self._topics = Topics(settings.topic)
        self._cached_revisions: tuple[object, list[Revision]] = None, []

    def read(self, create: bool = False) -> None:
        """Brings the copy up to date. With `create`, makes the state topic if it is missing."""
        if not (self.log.is_stale or self.has_lost_revisions):
            whole_reads = self.log.whole_reads
            self._refresh(create)
            if self.log.whole_reads == whole_reads:
                return
        self._read_with_receipts(create)

    def _read_with_receipts(self, create: bool) -> None:
        """Also looks for signs of what was lost before this process could see it."""
        with ThreadPoolExecutor(1) as pool:
            named = pool.submit(last_revision, self.cluster, self._topics)
            self._refresh(create)
        topic, group = self.settings.topic, self.settings.group
        has_run = self._looks_new() and has_relayed(self.cluster, topic, group)
        if has_run or named.result() > self.revision().number:
            # What is missing may have been stored just after the state topic was read.
            self._refresh(create)
        self._group_has_relayed = has_run
        self.revision_in_receipts, self._receipts_read_at = named.result(), time.monotonic()

    def recheck_receipts(self) -> None:
        """Looks for lost revisions again, so that a new one cannot reuse a lost one's number."""
        if time.monotonic() - self._receipts_read_at > 1:
            self._read_with_receipts(create=False)

    def governing_items(self) -> list[StateItem]:
        """Gives every item that bears on what may be sent, and where."""
        return self.log.items(
            (REVISIONS, BINDINGS, LEASES, PURGES, _UPGRADE, FINGERPRINT_KEY_RECORD)
        )

    def revisions(self) -> list[Revision]:
        """Gives every revision, oldest first, from revision 0."""
        source = items, upgrade = self.log.items(REVISIONS), self.log.get(_UPGRADE)
        if source != self._cached_revisions[0]:
            self._cached_revisions = source, revisions_of(items, Upgrade.read(upgrade))
        return self._cached_revisions[1]

    def revision(self) -> Revision:
        """Gives the latest revision, even if some before it are lost. `in_force` checks that."""
        return self.revisions()[-1]

    def numbered(self, number: int) -> Optional[Revision]:
        """Gives the revision that a receipt or `policy history` names."""
        return next((each for each in self.revisions() if each.number == number), None)

    def rules_by_revision(self) -> dict[int, StoredRules]:
        """Gives the rules of each revision that is known whole, and that this release can apply."""
        found = {}
        for each in self.revisions():
            with contextlib.suppress(SetupProblem):
                require_understood(each.rules.layers)
                if not each.gaps:
                    found[each.number] = each.rules
        return found

    @property
    def has_lost_revisions(self) -> bool:
        return self.revision_in_receipts > self.revision().number or self._was_emptied()

    def in_force(self) -> Revision:
        """Gives the latest revision, or raises if any of its rules are lost or unreadable."""
        latest = self.revision()
        if self.revision_in_receipts > latest.number:
            raise SetupProblem(
                f"topic {self.log.topic} has lost its rules: revision {self.revision_in_receipts} "
                f"was in force, and no running relay has restored it. Either {_REMEDY}"
            )
        if self._was_emptied():
            raise SetupProblem(
                f"topic {self.log.topic} has lost its records: relays have run in group "
                f"{self.settings.group}, so there may have been rules. Either {_REMEDY}"
            )
        if latest.gaps:
            raise SetupProblem(
                f"topic {self.log.topic} lacks a revision of the rules, or has one that this "
                f"release cannot read. If a later release wrote it, upgrade. Otherwise {_REMEDY}"
            )
        require_understood([*latest.rules.layers, *self.leased_layers()])
        return latest

    def layers_in_force(self) -> list[Layer]:
        """Gives the applied policy and then what relays have added, or raises like `in_force`."""
        return [*self.in_force().rules.layers, *self.leased_layers()]

    def leases(self) -> list[StateItem]:
        """Gives the records in which relays of release 0.2.0 keep rules outside any revision."""
        return self.log.items(f"{LEASES}rules/")

    def leased_layers(self) -> list[Layer]:
        return [each.layer for each in map(GivenSettings.read, self.leases()) if each]

    def latest_settings(self) -> Optional[GivenSettings]:
        """Gives what the relay that last started, or last had its file edited, was given."""
        return GivenSettings.read(self.log.get(_LATEST_SETTINGS))

    def store_latest_settings(self, settings: GivenSettings) -> None:
        self.log.put({**self._upgrade_mark(), _LATEST_SETTINGS: settings.to_bytes()})
        self.log.refresh()

    def store(
        self, change: Change, deleting: Iterable[str] = (), confirmed: bool = True
    ) -> Revision:
        """Writes a revision, after deleting some other keys, and gives it as it then stands."""
        key = REVISIONS + uuid.uuid4().hex + ("" if confirmed else UNCONFIRMED)
        self.log.put({**dict.fromkeys(deleting), **self._upgrade_mark(), key: change.to_bytes()})
        self.log.refresh()
        stored = next((each for each in self.revisions() if each.key == key), None)
        if stored is None:
            raise SetupProblem(f"topic {self.log.topic} was deleted meanwhile: try again")
        try:
            mark_revision(self.cluster, self._topics, stored.number)
        except SetupProblem as problem:
            log.warning("revision %d is stored, but has no receipt yet: %s", stored.number, problem)
        return stored

    def destination(self) -> Destination:
        return Destination.of(self.log.items(BINDINGS))

    def refuse_another_team(self) -> None:
        """Stops a shell that is set up for another team. One with no ingest key may go on."""
        key, bindings = self.settings.ingest_key, self.destination().bindings
        if key and bindings and not any(b.key.matches(key.get_secret_value()) for b in bindings):
            raise SetupProblem(
                f"topic {self.settings.topic} is bound to another ingest key, so its rules may be "
                "another team's: correct CONVALESCE_TOPIC, or unset CONVALESCE_INGEST_KEY. After "
                "a key rotation, or a restore that undid one, run `convalesce-relay adopt` first"
            )

    def bind(self, kind: BindingKind, key: str) -> Destination:
        """Writes a binding for this process's endpoint, and gives the bindings that then count."""
        self.log.put({BINDINGS + uuid.uuid4().hex: Binding.of(kind, self.endpoint, key).to_bytes()})
        self.log.refresh()
        return self.destination()

    def _looks_new(self) -> bool:
        """Says whether the topic has neither a revision, nor what a relay stores as it starts."""
        return not (self.revision().number or self.log.get(_LATEST_SETTINGS))

    def _was_emptied(self) -> bool:
        return self._group_has_relayed and self._looks_new()

    def _upgrade_mark(self) -> dict[str, bytes]:
        """Gives the `Upgrade` record to write, unless the topic has it."""
        upgrade, number = Upgrade.read(self.log.get(_UPGRADE)), self.revision().number
        is_marked = upgrade is not None and upgrade.revision <= number
        return {} if is_marked else {_UPGRADE: Upgrade(revision=number).to_bytes()}

    def _refresh(self, create: bool) -> None:
        try:
            self.log.refresh(create)
        except Denied:
            raise Denied("Read", "topic", self.log.topic) from None
        except MissingTopic:
            if create:
                raise
            raise NoState(self.log.topic) from None
