"""Defines a host's logger and failures. Their text is the cause and its fix, with no values."""

import contextlib
import logging

from convalesce_events.errors import SetupProblem

logger = logging.getLogger("convalesce_emit_gx")

SWITCHED_OFF = "nothing is published while CONVALESCE_ENABLED is off or CONVALESCE_DRY_RUN is on"


class NotAResult(Exception):
    """What was handed over is not a GX result."""


class Unavailable(SetupProblem):
    """Nothing can be published now: Kafka, or the gateway, is down or wrongly set up."""


class Lost(Exception):
    """The result can be neither published nor spooled."""


def _handle(record: logging.LogRecord) -> None:
    # A host's log handler may raise, as one that ships logs can in the outage that we report.
    with contextlib.suppress(Exception):
        logging.Logger.handle(logger, record)


logger.handle = _handle  # type: ignore[method-assign]
