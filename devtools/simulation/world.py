"""One installation in memory: Kafka, Convalesce, hosts' events, relays and an operator's shell."""

import json
import signal
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Callable, Optional

from convalesce_events.codec import encode
from devtools.simulation.broker import Broker, Record
from devtools.simulation.clients import Client
from devtools.simulation.product import Product
from devtools.simulation.receiver import EventId, Receiver, names
from devtools.simulation.scheduler import START_OF_TIME, Process, Scheduler
from tests.support.events import make_document, make_event, suite_result

EVENTS, DEAD_LETTERS, STATE, RECEIPTS = TOPICS = (
    "events",
    "events.dlq",
    "events.state",
    "events.receipts",
)
COLUMNS = ("colour", "size", "shape")
"""Every event has a failing value in each, which a policy may hide."""
OUR_KEY = "key-of-our-team"


def value_in(column: str) -> str:
    return f"plain {column} value"


def marker_of(name: str) -> str:
    """Gives a text that is sent with one result alone, whatever its id and the rules."""
    return f"1.{int(name[-6:])}.0-marked"


def policy(columns: Collection[str]) -> str:
    """Writes a policy that hides these columns. With none, its one rule matches nothing."""
    return "".join(
        f'[[rule]]\ncolumn = "{column}"\nvalues = "count"\n'
        for column in sorted(columns) or ["colur"]
    )


def _document() -> bytes:
    document, results = make_document(), []
    for column in COLUMNS:
        [result] = suite_result([value_in(column)])["results"]
        result["expectation_config"]["kwargs"]["column"] = column
        results.append(result)
    document["payload"]["kwargs"]["validation_result_suite"]["results"] = results
    return make_event(document)["document"]


_DOCUMENT = _document()


@dataclass
class Published:
    """An event that Kafka has acknowledged to a host."""

    id: EventId
    partition: int
    record: Record


def output(process: Process) -> list[Any]:
    """Reads what a command wrote with `--json`."""
    return [json.loads(line) for line in process.stdout.getvalue().splitlines()]


class World:
    """Whoever makes it is the operator: time passes only inside the methods that wait."""

    def __init__(
        self,
        product: Product,
        folder: Path,
        seed: int = 0,
        timer_slack: float = 0,
        has_topic_ids: bool = True,
    ) -> None:
        self.scheduler = Scheduler(seed, timer_slack)
        self.broker = Client.broker = Broker(self.scheduler, has_topic_ids)
        self.receiver = Receiver(self.broker)
        self.product = product
        self.variables = {
            "topic": EVENTS,
            "group": "relays",
            "endpoint": "http://127.0.0.1:9",
            "kafka_bootstrap_servers": "127.0.0.1:9",
        }
        """What every process is given, without the prefix."""
        self.key = OUR_KEY
        self.latency = 0.002
        self.published: dict[bytes, Published] = {}
        """By each record's value."""
        self.processes: list[Process] = []
        self._folder = folder
        self._results = 0

    @property
    def now(self) -> float:
        return self.scheduler.now

    @property
    def relays(self) -> list[Process]:
        return [each for each in self.processes if each.alive and each.name.startswith("relay")]

    def note(self, what: str) -> None:
        self.scheduler.note("operator", what)

    def history(self) -> str:
        return "\n".join(self.scheduler.history).replace(f"{self._folder}/", "")

    def wait(self, seconds: float) -> None:
        self.scheduler.sleep(seconds)

    def wait_for(self, ready: Callable[[], object], seconds: float) -> bool:
        deadline = self.now + seconds
        while not ready() and self.now < deadline:
            self.wait(0.5)
        return bool(ready())

    def write_file(self, name: str, text: str) -> str:
        (self._folder / name).write_text(text)
        return str(self._folder / name)

    def publish(self, partition: int, chunks: int = 1, damaged: bool = False) -> list[Published]:
        """Appends one result, as a host that withholds nothing would."""
        self._results += 1
        name, added = f"00000000-0000-4000-8000-{self._results:012}", []
        for chunk in range(chunks) if chunks > 1 else [None]:
            event = make_event(
                b"damaged" if damaged else _DOCUMENT,
                observation_id=uuid.UUID(name),
                emitted_at=datetime.fromtimestamp(int(START_OF_TIME + self.now), timezone.utc),
                gx_version=marker_of(name),
                chunk_index=chunk,
                chunk_count=None if chunk is None else chunks,
            )
            record = self.broker.append((EVENTS, partition), b"nightly", encode(event))
            added.append(Published((name, chunk), partition, record))
            self.published[record.value] = added[-1]
        what = f"{names([each.id for each in added])}{' (damaged)' * damaged}"
        self.scheduler.note("host", f"publishes {what} at {partition}:{added[0].record.offset}")
        return added

    def events_in(self, records: Sequence[Record]) -> list[Published]:
        return [self.published[each.value] for each in records if each.value in self.published]

    def start(self, *arguments: str, name: Optional[str] = None, **variables: str) -> Process:
        """Starts a command, and leaves it running."""
        if "ingest_key_file" not in variables:
            variables.setdefault("ingest_key", self.key)
        given = {**self.variables, **variables}
        number = len(self.processes) + 1
        environ = {f"CONVALESCE_{key.upper()}": value for key, value in given.items()}
        process = Process(f"{name or arguments[0]}-{number}", number, environ)
        self.processes.append(process)
        self.broker.link(process).latency = self.latency

        def main() -> None:
            try:
                process.exit_code = self.product.main(arguments)
            finally:
                process.ended_at = min(process.ended_at, self.now)
                said = process.stderr.getvalue() or process.stdout.getvalue()
                first_line = said.partition("\n")[0][:300]
                self.scheduler.note(process.name, f"exits with {process.exit_code}: {first_line}")

        settings = " ".join(f"{key}={value}" for key, value in variables.items())
        self.scheduler.note(process.name, f"starts: {' '.join(arguments)}  [{settings}]")
        self.scheduler.spawn(process, main)
        return process

    def run(self, *arguments: str, **variables: str) -> Process:
        """Starts a command, and waits for it to end."""
        process = self.start(*arguments, **variables)
        self.wait(0.2)
        self.wait_for(lambda: not process.alive, 300)
        return process

    def start_relay(self, **variables: str) -> Process:
        return self.start("run", name="relay", **variables)

    def stop(self, process: Process) -> None:
        """Sends SIGTERM, which kills a process that has no handler yet."""
        handler = process.signal_handlers.get(signal.SIGTERM)
        if not callable(handler):
            self.kill(process)
            return
        self.scheduler.note(process.name, "gets SIGTERM")
        self.scheduler.spawn(process, lambda: handler(signal.SIGTERM, None))

    def kill(self, process: Process, at_step: str = "") -> None:
        if process.alive:
            process.ended_at, process.frozen = self.now, False
            self.scheduler.note(process.name, f"IS KILLED{at_step and f' at: {at_step}'}")

    def freeze(self, process: Process, seconds: float, at_step: str = "") -> None:
        if process.alive and not process.frozen:
            process.frozen = True
            where = at_step and f" at: {at_step}"
            self.scheduler.note(process.name, f"IS FROZEN for {seconds:.0f} s{where}")
            self.scheduler.after(seconds, lambda: self.thaw(process))

    def thaw(self, process: Process) -> None:
        if process.frozen:
            self.scheduler.note(process.name, "thaws")
            self.scheduler.thaw(process)

    def why_unready(self, relay: Process) -> Optional[str]:
        """Gives what `/readyz` would complain of."""
        return "starting" if relay.service is None else self._health("why_unready", relay)

    def why_unhealthy(self, relay: Process) -> Optional[str]:
        """Gives what `/healthz` would complain of."""
        return relay.service and self._health("why_unhealthy", relay)

    def _health(self, question: str, relay: Process) -> Optional[str]:
        judge = getattr(self.product.module("telemetry.health"), question)
        return self.scheduler.call_in(
            relay, lambda: judge(relay.service.snapshot, self.scheduler.monotonic())
        )
