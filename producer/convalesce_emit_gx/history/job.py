"""Publishes a store's results in batches, each under an id and a time of its own."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Callable, Optional
from uuid import UUID, uuid5

from convalesce_emit_gx.errors import NotAResult, logger
from convalesce_emit_gx.events import Stamp
from convalesce_emit_gx.gx.documents import stored_document
from convalesce_emit_gx.history.bulk import BulkPublisher
from convalesce_emit_gx.history.result_file import StoredResult, read_results
from convalesce_emit_gx.history.store import ResultStore
from convalesce_emit_gx.publisher import Record
from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_rules import CannotFit, MalformedDocument

# Never change it: a second import must give the ids of the first.
_ID_NAMESPACE = UUID("6f1d0c52-7a3e-4b8f-9c41-d2e5a7b03c19")
_BATCH_FILES = 250
_BATCH_BYTES = 4_000_000


@dataclass
class ImportCounts:
    """How many results an import has published, and how many it has passed over."""

    imported: int = 0
    # Results that another file of this import contains too.
    repeated: int = 0
    skipped: int = 0
    # Results from `until` on.
    later: int = 0


class ImportJob:
    """One run of `convalesce-relay import`: publishes each result in a store once."""

    def __init__(
        self, store: ResultStore, publisher: BulkPublisher, until: Optional[datetime]
    ) -> None:
        self.counts = ImportCounts()
        self._store = store
        self._publisher = publisher
        self._until = until
        # The digests of the results that have each id.
        self._seen: dict[UUID, set[bytes]] = {}

    def run(self, show: Callable[[int, int], None]) -> None:
        """Calls `show` with the files done and the files in all."""
        files = list(self._store.files(self._skip, set()))
        if not files and not self.counts.skipped:
            raise SettingsError(
                f"{self._store.results} has no .json file: "
                "give a GX project that has stored results, or a folder of result files"
            )
        batch: list[Record] = []
        size = 0
        for done, (store, path) in enumerate(files, 1):
            for record in self._records(store, Path(path)):
                batch.append(record)
                size += record.size
            if size >= _BATCH_BYTES or done % _BATCH_FILES == 0 or done == len(files):
                self._publish(batch)
                batch, size = [], 0
                show(done, len(files))

    def _publish(self, batch: list[Record]) -> None:
        try:
            self._publisher.publish(batch)
        except SetupProblem as problem:
            raise SetupProblem(
                f"{problem}. The import is not complete: run it again, which repeats the same ids"
            ) from None

    def _records(self, store: ResultStore, path: Path) -> Iterator[Record]:
        try:
            for result in read_results(path):
                if self._until and result.clock_time >= self._until:
                    self.counts.later += 1
                    continue
                observation_id = self._new_id(result)
                if observation_id is None:
                    self.counts.repeated += 1
                    continue
                document = stored_document(
                    result.body, store.datasources, store.suite(result.suite)
                )
                stamp = Stamp(
                    result.gx_version, observation_id, result.run_time, labels={"imported": "true"}
                )
                yield from self._publisher.prepare(document, stamp)
                self.counts.imported += 1
        except (SettingsError, SetupProblem):
            raise
        except OSError as error:
            self._skip(path, error.strerror)
        except (NotAResult, MalformedDocument) as error:
            self._skip(path, error)
        except CannotFit:
            self._skip(path, "it does not fit even when split and cut")
        except Exception as error:  # one odd file must not stop the rest; the text may quote a row
            self._skip(path, f"a field of it is damaged ({type(error).__name__})")

    def _new_id(self, result: StoredResult) -> Optional[UUID]:
        """Gives a result's id, or None for a copy. Results with equal times are numbered."""
        first = uuid5(_ID_NAMESPACE, result.identity)
        digest = hashlib.sha256(json.dumps(result.body, sort_keys=True).encode()).digest()
        earlier = self._seen.setdefault(first, set())
        if digest in earlier:
            return None
        earlier.add(digest)
        return first if len(earlier) == 1 else uuid5(first, str(len(earlier)))

    def _skip(self, path: object, cause: object) -> None:
        self.counts.skipped += 1
        logger.warning("skipped %s: %s", path, cause)
