"""Defines a receipt: one JSON record, on the receipts topic, of what became of some events.

An attempt is a receipt that a sender writes before its requests. It names its records under keys of
its own and has no `events`, so a reader that does not know attempts finds nothing in it.
"""

from enum import Enum
from typing import Optional, TypedDict

import orjson

from convalesce_events import __version__

VERSION = 1
"""Readers pass over keys that they do not know, so a new key needs no new version."""
UNNAMED_RELEASE = "0.2.0"
"""The only release that wrote receipts without its name, and wrote no attempts."""
ATTEMPTED = "attempted"
"""The `state` of an attempt."""


class ResultState(str, Enum):
    """What has become of a result. Receipts store the first three values, so they are fixed."""

    DELIVERED = "delivered"
    DEAD_LETTERED = "dead-lettered"
    PURGED = "purged"
    DISCARDED = "discarded"
    WAITING = "waiting"
    UNKNOWN = "unknown"


class Command(str, Enum):
    """The command that wrote a receipt. The values are stored."""

    RUN = "run"
    REPLAY = "replay"
    REDRIVE = "redrive"
    POLICY = "policy"


EventRef = tuple[Optional[int], Optional[str], Optional[int], Optional[int]]
"""An event's offset, observation id, chunk index and chunk count."""


class _AttemptKeys(TypedDict, total=False):
    """The records of an attempt. It has `offsets` or `letters`."""

    # Runs of the partition's offsets, each as its first and the one after its last.
    offsets: list[tuple[int, int]]
    # With `offsets`: the latest of the records' times. A later record at such an offset is another.
    appended_ms: int
    # The offset and observation id of each dead letter.
    letters: list[tuple[int, Optional[str]]]


class Receipt(_AttemptKeys):
    """The outcome of one request or of one write of dead letters, or else an attempt."""

    version: int
    state: str
    command: str
    time: float
    revision: Optional[int]
    release: str
    # These are null when the events were taken from the dead letters.
    topic_id: Optional[str]
    partition: Optional[int]
    events: list[EventRef]
    # For each id that `replay --as-new` made, the id that it stands for.
    replay_of: Optional[dict[str, str]]


def new_receipt(
    state: str,
    command: Command,
    time: float,
    revision: Optional[int],
    events: list[EventRef],
) -> Receipt:
    return {
        "version": VERSION,
        "state": state,
        "command": command,
        "time": round(time, 3),
        "revision": revision,
        "release": __version__,
        "topic_id": None,
        "partition": None,
        "events": events,
        "replay_of": None,
    }


def parse_receipt(value: bytes) -> Optional[Receipt]:
    """Reads a record of the receipts topic. Gives None for another version, or for no receipt."""
    try:
        receipt: Receipt = orjson.loads(value)
        receipt.setdefault("release", UNNAMED_RELEASE)
    except (ValueError, TypeError, AttributeError):
        return None
    is_whole = receipt.keys() >= Receipt.__required_keys__
    return receipt if is_whole and receipt["version"] == VERSION else None
