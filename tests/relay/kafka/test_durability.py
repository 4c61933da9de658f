"""What the relay stores must survive the loss of a broker, whatever the user's settings."""

import pytest

from convalesce_events.errors import Unreadable
from convalesce_events.kafka.settings import KafkaSettings
from convalesce_relay import wiring
from convalesce_relay.delivery.interfaces import Settlement
from convalesce_relay.kafka.record import Record, Rejection
from convalesce_relay.receipts.format import Command
from convalesce_relay.state.log import StateLog
from convalesce_relay.wiring import sending
from tests.support.state import connect

REJECTION = Rejection(Record(0, 0, 0, None, b"bad"), Unreadable("damaged"))


def write_letter(config, cluster):
    wiring.dead_letter_writer(config, cluster).write([REJECTION])


def write_receipt(config, cluster):
    receipts = sending.receipt_writer(config, cluster, Command.RUN)
    receipts.record(Settlement(0, 0, 1, (), [REJECTION]))
    receipts.flush()


def write_state(config, cluster):
    StateLog(cluster, config.settings.topic).put({"key": b"value"})


@pytest.mark.parametrize("write", [write_letter, write_receipt, write_state])
@pytest.mark.parametrize("settings", [{}, {"KAFKA_REQUEST_REQUIRED_ACKS": "1"}])
def test_every_write_waits_for_all_replicas_in_sync(pipeline, monkeypatch, write, settings):
    start, acks = KafkaSettings.start, []

    def watched(self, kind, config):
        if kind.__name__ == "Producer":
            acks.extend(value for name, value in config.items() if name.endswith("acks"))
        return start(self, kind, config)

    monkeypatch.setattr(KafkaSettings, "start", watched)
    write(*connect(pipeline, **settings))
    assert acks == ["all"]
