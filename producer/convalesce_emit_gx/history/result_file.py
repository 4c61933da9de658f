"""Reads a stored result, with the time of its run and what tells it from any other."""

import json
import re
import stat
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple, Optional

from convalesce_emit_gx.errors import NotAResult
from convalesce_emit_gx.serialize.containers import part

_MAX_FILE_BYTES = 250_000_000
# GX writes ISO 8601 in its extended form in some places, and its basic form in others.
_TIME = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)[T ](\d\d):?(\d\d):?(\d\d)(?:\.(\d{1,6})\d*)?(.*)")
# These releases write a checkpoint's local time as if it were UTC.
_MISLABELS_LOCAL_TIME = re.compile(r"0\.1[3-5]\.")


class StoredResult(NamedTuple):
    """One suite's result as GX stored it, and what is read from it."""

    body: dict[str, Any]
    suite: str
    gx_version: str
    run_time: datetime
    # When it really ran. A caller may give a run any time, such as the day that its data is for.
    clock_time: datetime
    # Names and times only: a digest of the values would let a reader test guesses at them.
    identity: str


def read_results(path: Path) -> list[StoredResult]:
    """Reads a suite's result, or each of a 0.x checkpoint's. Raises `NotAResult` or `OSError`."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise NotAResult("it is not a regular file")
    if status.st_size > _MAX_FILE_BYTES:
        raise NotAResult(f"it is larger than {_MAX_FILE_BYTES:,} bytes")
    try:
        # Unlike orjson, this takes the NaN and the long integers that GX writes, and a BOM.
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise NotAResult("it is cut, or not JSON") from None
    runs = part(content, "run_results")
    if runs and isinstance(runs, dict):
        return [_stored(part(run, "validation_result") or run) for run in runs.values()]
    return [_stored(content)]


def _stored(body: Any) -> StoredResult:
    results, meta = part(body, "results"), part(body, "meta")
    if not (
        isinstance(results, list)
        and isinstance(part(body, "success"), bool)
        and all(isinstance(each, dict) for each in results)
    ):
        raise NotAResult("it is not a suite's validation result")
    run_id = part(meta, "run_id")
    written = (
        part(run_id, "run_time") or run_id,  # before 0.11, the id is the time or a name
        part(meta, "validation_time"),
        part(meta, "batch_markers", "ge_load_time"),
    )
    times = [_time(each) for each in written]
    run_time = next(filter(None, times), None)
    if run_time is None:
        raise NotAResult("it does not say when it ran")
    version = meta.get("great_expectations_version") or meta.get("great_expectations.__version__")
    started, validated, loaded = times
    # GX 1.x copies the run's time into `validation_time`.
    clock_time = (validated != started and validated) or loaded or run_time
    if _MISLABELS_LOCAL_TIME.match(str(version)):
        run_time = clock_time
    suite = str(part(body, "suite_name") or part(meta, "expectation_suite_name"))
    batch = part(meta, "active_batch_definition")
    names = (
        part(run_id, "run_name"),
        part(meta, "validation_id"),
        part(batch, "datasource_name"),
        part(batch, "data_asset_name"),
    )
    return StoredResult(
        body,
        suite,
        str(version or "unknown"),
        run_time,
        clock_time,
        json.dumps([suite, *names, *(time and time.isoformat() for time in times)]),
    )


def _time(text: object) -> Optional[datetime]:
    found = _TIME.fullmatch(text) if isinstance(text, str) else None
    if found is None:
        return None
    *fields, fraction, zone = found.groups()
    try:
        plain = f"{''.join(fields)}.{fraction or 0}{zone or 'Z'}"
        return datetime.strptime(plain, "%Y%m%d%H%M%S.%f%z").astimezone(timezone.utc)
    except (ValueError, OverflowError):
        return None
