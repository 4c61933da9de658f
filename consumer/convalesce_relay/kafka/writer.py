"""Writes records, and waits for the brokers' answer to each."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Optional

from confluent_kafka import KafkaError, KafkaException, Producer

from convalesce_relay.kafka.clients import ClientFactory


class DeliveryReport(NamedTuple):
    """The brokers' answer to one record: an error, or the message as it was stored."""

    error: Optional[KafkaError]
    message: Any


class Writer:
    """A producer that connects at its first write. Safe to share between threads."""

    def __init__(self, clients: ClientFactory, tuning: Mapping[str, Any]) -> None:
        self._clients = clients
        self._tuning = tuning
        self._producer: Optional[Producer] = None

    def write(self, topic: str, records: Sequence[Mapping[str, Any]]) -> list[DeliveryReport]:
        """Blocks until each record has its report. A record is keywords for `Producer.produce`."""
        producer = self._producer
        if producer is None:
            producer = self._producer = self._clients.producer(**self._tuning)
        reports: dict[int, DeliveryReport] = {}

        def report(number: int, error: Optional[KafkaError], message: Any = None) -> None:
            reports[number] = DeliveryReport(error, message)

        for number, record in enumerate(records):
            try:
                producer.produce(topic, **record, on_delivery=partial(report, number))
            except KafkaException as refusal:
                report(number, refusal.args[0])
        # The producer reports on every record by its message.timeout.ms.
        while len(reports) < len(records):
            producer.flush(1)
        if any(each.error for each in reports.values()):
            # A producer remembers for minutes that a topic was missing or denied to it.
            self._producer = None
        return [reports[number] for number in range(len(records))]
