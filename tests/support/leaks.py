"""Follows results through every place where they rest, and looks for planted markers in each.

A marker is `CANARY` and a word. Letters alone pass unchanged through JSON, URLs and SQL.
"""

import contextlib
import logging
import re

import orjson
import zstandard

from convalesce_emit_gx.outbox.entry import read_entry
from convalesce_events.codec import decode
from convalesce_relay.demo.receiver import Answer
from convalesce_rules import Rules
from tests.support.events import make_event

# Plant it where nothing withholds it, and it shows that the search can find a marker.
CONTROL = "CANARYcontrol"
_TOPIC = "CANARYtopic"
AT_REST = ("outbox", "topic", "dead letters")
CLEAN_LOGS = {"host log": {CONTROL}, "relay log": {_TOPIC}}


def markers_in(*things):
    """Each thing is bytes, or JSON data."""
    texts = (thing if isinstance(thing, bytes) else orjson.dumps(thing) for thing in things)
    return {
        "CANARY" + word.decode().lower()
        for text in texts
        for word in re.findall(rb"(?i)CANARY([a-z]+)", text)
    }


def markers_in_record(key, value):
    """All that somebody without a seal key can read."""
    header = dict(decode(value))
    document = header.pop("document")
    with contextlib.suppress(zstandard.ZstdError):
        document = zstandard.decompress(document)
    return markers_in(key, header, document)


def markers_on(messages):
    headers = [value for message in messages for _, value in message.headers() or ()]
    records = [markers_in_record(message.key(), message.value()) for message in messages]
    return markers_in(*headers).union(*records)


class Trail:
    """Results are spooled, flushed, refused, dead-lettered and redriven, so each place sees all."""

    def __init__(self, pipeline, monkeypatch, caplog):
        self.pipeline = pipeline
        self.unruled = []
        self._monkeypatch = monkeypatch
        self._caplog = caplog
        # Controls for the logs: the host names its outbox, and the relay its topic.
        pipeline.outbox = pipeline.folder / CONTROL
        pipeline.topic += f".{_TOPIC}"
        pipeline.dead_letter_topic = f"{pipeline.topic}.dlq"
        pipeline.create_topics()
        caplog.set_level(logging.DEBUG, "convalesce_emit_gx")
        apply = Rules.apply

        def keep_then_apply(rules, document):
            self.unruled.append(orjson.loads(orjson.dumps(document)))
            return apply(rules, document)

        monkeypatch.setattr(Rules, "apply", keep_then_apply)

    def set_up_host(self, **settings):
        variables = self.pipeline.host_variables(KAFKA_BOOTSTRAP_SERVERS=None, **settings)
        for name, value in variables.items():
            self._monkeypatch.setenv(name, value)

    def follow(self, **relay_settings):
        """The markers found in each place."""
        pipeline, receiver = self.pipeline, self.pipeline.receiver
        entries = [read_entry(path.read_bytes()) for path in pipeline.outbox.rglob("*.event")]
        refused = []
        receiver.intercept = lambda sent: sent and (refused.extend(sent) or Answer(422))
        flushed = pipeline.run("flush")
        commands = [pipeline.drain(LOG_LEVEL="debug", **relay_settings)]
        letters = pipeline.dead_letters()
        receiver.intercept = lambda _: None
        commands.append(pipeline.run("dlq", "redrive", LOG_LEVEL="debug", **relay_settings))
        records = pipeline.records()
        counts = map(len, (entries, records, letters, receiver.observations))
        assert set(counts) == {len(self.unruled)}
        found = {
            "outbox": set().union(
                *(markers_in_record(entry.key, entry.value) for entry in entries)
            ),
            "topic": markers_on(records),
            "dead letters": markers_on(letters),
            "receiver": markers_in(refused, receiver.observations),
            "host log": markers_in(self.host_log(), flushed.stdout, flushed.stderr),
        }
        return {
            **{place: markers - {_TOPIC} for place, markers in found.items()},
            "relay log": markers_in([command.stdout + command.stderr for command in commands]),
        }

    def host_log(self):
        """Ours alone: what GX logs on its own host is not in our hands."""
        ours = [record for record in self._caplog.records if record.name.startswith("convalesce")]
        return [logging.Formatter().format(record) for record in ours]

    def relay_unruled(self, **relay_settings):
        """Publish the same results past the host's rules, and give the markers that arrive."""
        receiver = self.pipeline.receiver
        receiver.observations.clear()
        self.pipeline.publish([make_event(document) for document in self.unruled])
        done = self.pipeline.drain(LOG_LEVEL="debug", **relay_settings)
        assert len(receiver.observations) == len(self.unruled)
        return markers_in(receiver.observations, done.stdout + done.stderr) - {_TOPIC}


def only_the_control():
    return {**{place: {CONTROL} for place in (*AT_REST, "receiver")}, **CLEAN_LOGS}
