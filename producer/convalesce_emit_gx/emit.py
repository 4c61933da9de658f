"""Takes one result to Kafka, or else to the outbox, without ever failing the checkpoint."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, Callable, Optional
from uuid import uuid4

import orjson

from convalesce_emit_gx.errors import Lost, NotAResult, Unavailable, logger
from convalesce_emit_gx.events import Draft, Header, Stamp
from convalesce_emit_gx.host import Host, current_host, no_fork
from convalesce_emit_gx.publisher import Publisher, Record, SizeLimit
from convalesce_emit_gx.waiting import Deadline, despite_ctrl_c, exceptions_deferred, interrupted
from convalesce_rules import CannotFit

Document = dict[str, Any]
# What the action returns: plain data, with a `status` of published, spooled, lost or disabled.
Outcome = dict[str, Any]

_INTERRUPTED = "the task was interrupted"
_MAX_SKEW_SECONDS = 300

# The lists of the `collect_outcomes` blocks that are open. GX 1.x discards what an action returns.
_collectors: ContextVar[tuple[list[Outcome], ...]] = ContextVar("collectors", default=())


@contextlib.contextmanager
def collect_outcomes() -> Iterator[list[Outcome]]:
    """Gives a list that gains the outcome of each result that this thread sends in the block."""
    outcomes: list[Outcome] = []
    token = _collectors.set((*_collectors.get(), outcomes))
    try:
        yield outcomes
    finally:
        _collectors.reset(token)


def emit(build_document: Callable[[], Document], **stamp: Any) -> Outcome:
    """Publishes or spools a document, and gives the outcome. The keywords are `Stamp`'s fields.

    It raises only what was meant for the caller, such as a task's time limit.
    """
    with exceptions_deferred():
        outcome = _emit(build_document, Stamp(**stamp))
        for outcomes in _collectors.get():
            outcomes.append(dict(outcome))
        return outcome


def _emit(build_document: Callable[[], Document], stamp: Stamp) -> Outcome:
    header = None
    try:
        host = despite_ctrl_c(current_host)
        if not host.settings.enabled:
            return _not_emitted("disabled", "CONVALESCE_ENABLED is off", None)
        if host.seal_problem:
            raise Lost(host.seal_problem)
        draft = despite_ctrl_c(lambda: _draft(host, build_document(), stamp))
        header = draft.header
        if host.settings.dry_run:
            _log_header(header, draft.document)
            return _not_emitted("disabled", "CONVALESCE_DRY_RUN is on", header)
        outcome = _Shipment(host, draft).deliver()
        return {
            "convalesce_emitted": True,
            "redacted": not host.settings.gx_send_samples,
            **outcome,
            "observation_id": str(header.shared["observation_id"]),
        }
    except (Lost, NotAResult) as error:
        cause = str(error)
    except CannotFit:
        cause = "the result does not fit even when split and cut: raise CONVALESCE_MAX_BODY_BYTES"
    except Exception as error:  # only its type is told: its text may quote a row or a secret
        cause = f"the result could not be prepared ({type(error).__name__})"
    logger.error("Convalesce: this result is lost: %s", cause)
    return _not_emitted("lost", cause, header)


def _draft(host: Host, document: Document, stamp: Stamp) -> Draft:
    if host.settings.send_settings:
        host.builder.add_environment(document)
    depth = host.outbox_depth()
    # Before Python 3.12, a cached property takes a lock, which a forked child would never get back.
    with no_fork():
        return host.builder.build(document, stamp, depth)


def _log_header(header: Header, document: Document) -> None:
    fields = {**header.event_for(document)}
    del fields["document"]
    # A warning, so that it shows where logging was never set up.
    logger.warning("Convalesce: dry run, nothing is published: %s", orjson.dumps(fields).decode())


def _not_emitted(status: str, error: str, header: Optional[Header]) -> Outcome:
    return {
        "convalesce_emitted": False,
        "error": error,
        "status": status,
        "observation_id": str(header.shared["observation_id"]) if header else None,
    }


class _Shipment:
    """The delivery of one result, to Kafka or else the outbox. All its waits share one deadline."""

    def __init__(self, host: Host, draft: Draft) -> None:
        self._host = host
        self._draft = draft
        self._packed = False
        self._deadline = Deadline(host.settings.publish_timeout)
        self._limit = SizeLimit(host.publisher, self._deadline)
        self._unacknowledged: list[Record] = []

    def deliver(self) -> dict[str, str]:
        """Gives the status, and the cause of a spooled result. Raises `Lost`."""
        try:
            despite_ctrl_c(self._pack)
            if self._host.publisher is None:
                raise Unavailable(self._host.publisher_problem)
            self._publish(self._host.publisher)
        except Unavailable as outage:
            cause = _INTERRUPTED if interrupted() else str(outage)
        except CannotFit:
            cause = (
                "the size limit leaves no room for an event: raise the topic's max.message.bytes, "
                "or CONVALESCE_KAFKA_MESSAGE_MAX_BYTES"
            )
            self._limit = SizeLimit(None, self._deadline)
            self._pack()
        except Exception as error:  # whatever went wrong, the outbox can still keep the result
            if not self._unacknowledged:
                raise
            cause = f"publishing failed ({type(error).__name__})"
        except BaseException:  # Ctrl-C, or a greenlet's timeout
            with contextlib.suppress(Lost):
                if self._unacknowledged:
                    self._host.spool().add(self._unacknowledged, _INTERRUPTED)
            raise
        else:
            if self._draft.header.shared["outbox_depth"] != 0 and not interrupted():
                self._host.spool().drain_briefly(self._deadline)
            return {"status": "published"}
        self._host.spool().add(self._unacknowledged, cause)
        return {"status": "spooled", "cause": cause}

    def _pack(self) -> None:
        # Packing can cut the document, so another try starts from its text.
        if self._packed:
            self._draft = self._draft._replace(document=orjson.loads(self._draft.text))
        self._packed = True
        self._unacknowledged = self._host.packer.pack(self._draft, self._limit.takes)

    def _publish(self, publisher: Publisher) -> None:
        """Packs smaller records for as long as one is refused as too large."""
        while True:
            deliveries = publisher.publish(self._unacknowledged, self._deadline)
            failed = [delivery for delivery in deliveries if not delivery.acknowledged]
            self._unacknowledged = [delivery.record for delivery in failed]
            if not failed:
                self._check_clock(deliveries[-1].broker_time)
                return
            refused = [delivery for delivery in failed if delivery.too_large]
            if not refused:
                cause = publisher.explain(failed[0])
                publisher.report_outage(cause)
                raise Unavailable(cause)
            self._limit.lower_below(min(delivery.record.size for delivery in refused))
            if len(refused) < len(deliveries):
                # Under the same id, the receiver would drop new chunks as repeats of the old ones.
                self._draft.header.shared["observation_id"] = uuid4()
            self._pack()

    def _check_clock(self, broker_time: Optional[float]) -> None:
        skew = time.time() - broker_time if broker_time else 0
        if abs(skew) > _MAX_SKEW_SECONDS and not self._host.warned_of_clock:
            self._host.warned_of_clock = True
            logger.warning(
                "Convalesce: this machine's clock is %d minutes %s Kafka's, so results carry "
                "wrong times: set up time synchronisation",
                round(abs(skew) / 60),
                "ahead of" if skew > 0 else "behind",
            )
