"""Publishes many results for a command, which waits for Kafka and never spools."""

from collections.abc import Mapping, Sequence
from typing import Any

from convalesce_emit_gx.errors import SWITCHED_OFF, Unavailable, logger
from convalesce_emit_gx.events import Stamp
from convalesce_emit_gx.host import Host
from convalesce_emit_gx.publisher import Record, SizeLimit
from convalesce_emit_gx.waiting import COMMAND_SECONDS, Deadline
from convalesce_events.config.environment import read_secret_files
from convalesce_events.config.names import read_variables_strictly
from convalesce_events.errors import SettingsError


class BulkPublisher:
    """Applies the host's rules as `emit` does. Any bad setting raises `SettingsError`."""

    def __init__(self, environ: Mapping[str, str], dry_run: bool = False) -> None:
        self._host = host = Host(environ, read_secret_files(read_variables_strictly(environ)))
        self._timeout = max(host.settings.publish_timeout, COMMAND_SECONDS)
        if problems := list(filter(None, (host.seal_problem, *host.problems))):
            raise SettingsError("; ".join(problems))
        for warning in host.warnings:
            logger.warning("%s", warning)
        if not dry_run:
            host.connect(self._timeout)
            if host.publisher is None:
                raise SettingsError(host.publisher_problem or SWITCHED_OFF)
        self._publisher = host.publisher

    def __enter__(self) -> "BulkPublisher":
        return self

    def __exit__(self, *_: object) -> None:
        self._host.close(wait=1)

    def prepare(self, document: dict[str, Any], stamp: Stamp) -> list[Record]:
        """Gives a result's records, or raises `CannotFit` or `MalformedDocument`."""
        limit = SizeLimit(self._publisher, Deadline(self._timeout))
        return self._host.packer.pack(self._host.builder.build(document, stamp, None), limit.takes)

    def publish(self, records: Sequence[Record]) -> None:
        """Returns once Kafka has them all, or raises `SetupProblem`."""
        if self._publisher is None:
            return
        for delivery in self._publisher.publish(records, Deadline(self._timeout)):
            if not delivery.acknowledged:
                raise Unavailable(self._publisher.explain(delivery))
