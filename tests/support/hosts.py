"""A host, in this process or in one of its own, that emits hand-made documents."""

import functools
import json
import os
import random
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from convalesce_emit_gx.emit import emit
from convalesce_emit_gx.outbox.entry import read_entry
from convalesce_emit_gx.outbox.flush import flush, inspect_outbox
from convalesce_events.codec import decode
from convalesce_events.config.environment import read_variables
from convalesce_events.document import open_document
from convalesce_events.sealing import Keyring
from tests.support.events import ids_of, make_document, suite_result
from tests.support.pipeline import foreign_environment
from tests.support.waiting import wait_for

NO_KAFKA = {"KAFKA_BOOTSTRAP_SERVERS": None}
# Spools at once too, but for the test's own cluster.
BAD_KAFKA = {"KAFKA_LINGR_MS": 5}

_PRELUDE = """
import json, os, sys, time
from convalesce_emit_gx.emit import emit
from tests.support.events import make_document

def publish():
    start = time.monotonic()
    result = emit(make_document, gx_version="1.25.0")
    result.update(seconds=time.monotonic() - start, ended=time.time())
    os.write(1, json.dumps(result).encode() + b"\\n")
"""


class Host:
    def __init__(self, pipeline, monkeypatch):
        self.pipeline = pipeline
        self._monkeypatch = monkeypatch
        self.configure()

    def configure(self, **settings):
        """Replaces all earlier settings."""
        for name in [name for name in os.environ if "CONVALESCE_" in name]:
            self._monkeypatch.delenv(name)
        for name, value in self.pipeline.host_variables(**settings).items():
            self._monkeypatch.setenv(name, value)
        return self

    def emit(self, document=None, **stamp):
        text = json.dumps(document or make_document())
        return emit(lambda: json.loads(text), gx_version="1.25.0", **stamp)

    def emit_until_published(self):
        """Every result on the way."""
        results = []

        def published():
            results.append(self.emit())
            return results[-1]["status"] == "published"

        wait_for(published, "a published result")
        return results

    def flush(self, on_progress=None, **options):
        return flush(read_variables(), on_progress, **options)

    def outbox(self):
        return inspect_outbox(read_variables())

    def waiting_files(self):
        return sorted(self.pipeline.outbox.glob("*/*.waiting/*"))

    def spooled_event(self):
        """The newest."""
        newest = max(self.waiting_files(), key=lambda path: path.name)
        return decode(read_entry(newest.read_bytes()).value)

    def spooled_text(self):
        return json.dumps(open_document(self.spooled_event(), Keyring()), ensure_ascii=False)

    def events(self, topic=None):
        return [decode(record.value()) for record in self.pipeline.records(topic)]

    def ids(self, topic=None):
        return ids_of(self.events(topic))

    def start(self, script, first="", **settings):
        """The script may call `publish()`, which prints a result. `first` precedes our import."""
        return subprocess.Popen(
            [sys.executable, "-c", textwrap.dedent(first) + _PRELUDE + textwrap.dedent(script)],
            env={**foreign_environment(), **self.pipeline.host_variables(**settings)},
            cwd=Path(__file__).parents[2],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )


def finish(process):
    """The results that a started host printed, and its standard error."""
    try:
        output, errors = process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return [json.loads(line) for line in output.splitlines()], errors


def noise(size, seed=0):
    """Values that compress to about `size` bytes."""
    source = random.Random(seed)
    return [source.randbytes(50).hex() for _ in range(size // 50)]


def checkpoint_document(validations, expectations, size):
    """A 1.x result in which each expectation compresses to about `size` bytes."""
    run_results = {}
    for number in range(validations):
        result = suite_result(suite=f"suite-{number}", asset=f"asset-{number}")
        result["results"] = [
            suite_result(noise(size, f"{number}/{place}"))["results"][0]
            for place in range(expectations)
        ]
        run_results[f"ValidationResultIdentifier::suite-{number}/run/time/batch"] = result
    checkpoint = {"run_results": run_results, "checkpoint_config": {"name": "nightly"}}
    return {"payload": {"args": [], "kwargs": {"checkpoint_result": checkpoint}}, "excluded": []}


def whole_from(events, keyring=None):
    """The payload that these chunks merge into. Repeats are dropped, and none may be missing."""
    chunks = {event["chunk_index"] or 0: event for event in events}
    assert {event["chunk_count"] or 1 for event in events} == {len(chunks)}
    documents = [open_document(chunks[index], keyring or Keyring()) for index in sorted(chunks)]
    return functools.reduce(_merge, [document["payload"] for document in documents])


def _merge(first, second):
    if isinstance(first, list):
        return first + second
    return {**first, **{k: _merge(first[k], v) if k in first else v for k, v in second.items()}}


def set_topic_limit(pipeline, limit):
    name = "max.message.bytes"
    item = ConfigEntry(name, str(limit), incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", pipeline.topic, incremental_configs=[item])
    pipeline.admin.incremental_alter_configs([topic])[topic].result(30)
    wait_for(
        lambda: (
            pipeline.admin.describe_configs([topic])[topic].result(30)[name].value == str(limit)
        ),
        "the topic's new limit",
    )
    # The broker describes a setting just before its log takes it up.
    time.sleep(0.2)
