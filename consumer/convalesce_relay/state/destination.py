"""Reads which endpoint and ingest keys a topic is bound to, so that no other team sends it."""

from collections.abc import Iterable
from datetime import datetime, timezone
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from convalesce_events.errors import SetupProblem
from convalesce_relay.state.identity import KeyDigest, author
from convalesce_relay.state.log import StateEntry, StoredRecord

BindingKind = Literal["first", "adopt", "only"]

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class WrongDestination(SetupProblem):
    """The topic's events belong to another endpoint or key."""


class Binding(StoredRecord):
    """A stored record that ties the topic to an endpoint and one ingest key."""

    kind: BindingKind
    """`first` counts only on an unbound topic. `adopt` adds a key, and `only` retires the rest."""
    endpoint: str
    key: KeyDigest
    time: datetime
    author: str

    @classmethod
    def of(cls, kind: BindingKind, endpoint: str, key: str) -> "Binding":
        now, digest = datetime.now(timezone.utc), KeyDigest.of(key)
        return cls(kind=kind, endpoint=endpoint, key=digest, time=now, author=author())


class Destination(NamedTuple):
    """The endpoint and ingest keys that a topic is bound to now."""

    bindings: tuple[Binding, ...] = ()
    """One for each key that works. All have the same endpoint."""
    unreadable: bool = False

    @classmethod
    def of(cls, entries: Iterable[StateEntry]) -> "Destination":
        found = cls()
        for binding in map(Binding.read, entries):
            if binding is None:
                found = cls(unreadable=True)
            elif binding.kind == "adopt":
                kept = [each for each in found.bindings if each.endpoint == binding.endpoint]
                found = cls((*kept, binding))
            elif binding.kind == "only" or not found.is_bound:
                found = cls((binding,))
        return found

    @property
    def is_bound(self) -> bool:
        return bool(self.bindings) or self.unreadable

    def admits(self, endpoint: str, key: str) -> bool:
        newest_first = reversed(self.bindings)
        return any(each.endpoint == endpoint and each.key.matches(key) for each in newest_first)

    def require(self, topic: str, endpoint: str, key: str) -> None:
        """Raises if the topic is bound, but not to this endpoint and key."""
        if self.unreadable:
            raise WrongDestination(
                f"topic {topic} is bound to a destination that this release cannot read: "
                "upgrade it, or if the record is damaged run `convalesce-relay adopt`"
            )
        if self.bindings and not self.admits(endpoint, key):
            last, other = self.bindings[-1], "another ingest key"
            if last.endpoint != endpoint:
                other = f"{last.endpoint}, not {endpoint}"
            raise WrongDestination(
                f"topic {topic} is bound to {other} (by {last.author} on {last.time:%Y-%m-%d}). "
                "Another team needs a topic of its own: set CONVALESCE_TOPIC on its hosts and "
                "relays. After a key rotation or a move, run `convalesce-relay adopt` with the "
                "new settings"
            )


def canonical_endpoint(endpoint: str) -> str:
    """Gives the one spelling under which an endpoint is stored."""
    parts = urlsplit(endpoint)
    host = parts.netloc.lower().removesuffix(_DEFAULT_PORTS[parts.scheme])
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
