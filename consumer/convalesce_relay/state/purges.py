"""Keeps the ids of purged results in the state topic. Nothing else of a purge is stored.

Each record has a key of its own and is never changed. So purges cannot overwrite each other, and a
running relay writes back any that the topic loses.
"""

import contextlib
import uuid
from collections.abc import Sequence

from convalesce_relay.ids import IdSet
from convalesce_relay.kafka.clients import Denied, MissingTopic
from convalesce_relay.state.log import PURGES, StateItem, StateLog

# Results that are also to be deleted, so that any later `purge` can finish an interrupted one.
_TO_DELETE = f"{PURGES}delete/"
_TO_BLOCK = f"{PURGES}block/"
_IDS_PER_RECORD = 1_000
_RECORDS_PER_WRITE = 100


class PurgeList:
    """The purged results of one topic. An id that has been read is never forgotten."""

    def __init__(self, log: StateLog) -> None:
        self._log = log
        self._ids = IdSet()
        self._keys: set[str] = set()

    def known(self) -> IdSet:
        """Gives the purged ids, as of the state's last refresh. It never waits."""
        for item in self._log.items(PURGES):
            if item.key not in self._keys:
                for name in _names(item):
                    self._ids.add(name)
                self._keys.add(item.key)
        return self._ids

    def read(self) -> IdSet:
        """Blocks to refresh the state, and gives the purged ids. A missing topic gives none.

        That lets listings work without the state topic. Senders do not use this method.
        """
        with contextlib.suppress(MissingTopic, Denied):
            self._log.refresh()
        return self.known()

    def to_delete(self) -> IdSet:
        """Gives the ids that were purged without `--no-delete`, as of the last refresh."""
        return IdSet(name for item in self._log.items(_TO_DELETE) for name in _names(item))

    def store(self, names: Sequence[str], delete: bool) -> None:
        """Writes those of the ids that are not stored yet, and waits for Kafka."""
        stored, prefix = (self.to_delete(), _TO_DELETE) if delete else (self.known(), _TO_BLOCK)
        new = [name for name in names if name not in stored]
        values = [
            " ".join(new[start : start + _IDS_PER_RECORD]).encode()
            for start in range(0, len(new), _IDS_PER_RECORD)
        ]
        for start in range(0, len(values), _RECORDS_PER_WRITE):
            some = values[start : start + _RECORDS_PER_WRITE]
            self._log.put({prefix + uuid.uuid4().hex: value for value in some})
        self._log.refresh()


def _names(item: StateItem) -> list[str]:
    return item.value.decode(errors="replace").split()
