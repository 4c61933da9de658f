"""Builds the relay's parts from its configuration. Only commands import this.

Any function here may raise `SettingsError`. Each imports what is slow to load when it is called,
so that no command pays for another's libraries.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Callable, Optional, cast

import orjson

from convalesce_events.codec import SchemaLookup
from convalesce_events.document import inflate
from convalesce_events.event import Event
from convalesce_events.kafka.registry import Registry
from convalesce_events.kafka.settings import KafkaSettings
from convalesce_events.sealing import Keyring
from convalesce_relay.dead_letters.notes import LetterNotes
from convalesce_relay.dead_letters.reader import DeadLetterReader
from convalesce_relay.dead_letters.writer import DeadLetterWriter
from convalesce_relay.errors import Pending
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.topics import Topics
from convalesce_relay.settings import Config, read_ingest_key, require_sending
from convalesce_relay.state.log import NotYet, StateLog

if TYPE_CHECKING:
    from convalesce_relay.dead_letters.settling import Settler
    from convalesce_relay.delivery.prepare import Sender
    from convalesce_relay.events.clock_leads import ClockLeads
    from convalesce_relay.events.reader import EventReader
    from convalesce_relay.kafka.progress_reports import ShowProgress
    from convalesce_relay.operations.trace import Tracer
    from convalesce_relay.receipts.format import Command
    from convalesce_relay.receipts.writer import ReceiptWriter
    from convalesce_relay.service.runner import Service
    from convalesce_relay.state.topic_state import TopicState


def cluster(config: Config) -> Cluster:
    return Cluster(KafkaSettings(config.variables), f"{config.settings.group}.reader")


def schema_lookup(config: Config) -> Optional[SchemaLookup]:
    registry = Registry.from_variables(config.variables)
    return partial(registry.lookup, topic=config.settings.topic) if registry else None


def keyring(config: Config) -> Keyring:
    return Keyring([key.get_secret_value() for key in config.settings.seal_private_keys])


def dead_letter_reader(config: Config, cluster: Cluster) -> DeadLetterReader:
    topics = Topics(config.settings.topic)
    notes = LetterNotes(cluster, topics, StateLog(cluster, topics.events))
    return DeadLetterReader(cluster, topics, notes, schema_lookup(config))


def dead_letter_writer(config: Config, cluster: Cluster) -> DeadLetterWriter:
    return DeadLetterWriter(cluster, Topics(config.settings.topic), config.settings.group)


def settler(config: Config, cluster: Cluster, show: "ShowProgress") -> "Settler":
    from convalesce_relay.dead_letters.settling import Settler

    return Settler(dead_letter_reader(config, cluster), dead_letter_writer(config, cluster), show)


def tracer(config: Config, cluster: Cluster, show: "ShowProgress") -> "Tracer":
    from convalesce_relay.operations.trace import Tracer
    from convalesce_relay.receipts.reader import ReceiptReader

    receipts = ReceiptReader(cluster, Topics(config.settings.topic))
    return Tracer(
        event_reader(config, cluster), receipts, dead_letter_reader(config, cluster), show
    )


def preview(config: Config, cluster: Cluster) -> Callable[[Event], list[Any]]:
    """Gives a function from an event to the observations that a sender would make of it."""
    from convalesce_relay.convalesce.envelope import ObservationBuilder
    from convalesce_relay.state.topic_state import TopicState

    state, keys = TopicState(config, cluster), keyring(config)
    state.wait()

    def observations(event: Event) -> list[Any]:
        rules = state.rules.awaited().rules
        builder = ObservationBuilder(rules, config.settings.max_body_bytes)
        return [orjson.loads(each) for each in builder.observations(event, inflate(event, keys))]

    return observations


def event_reader(config: Config, cluster: Cluster) -> "EventReader":
    from convalesce_relay.events.reader import EventReader

    topic, group = config.settings.topic, config.settings.group
    return EventReader(cluster, topic, group, schema_lookup(config), StateLog(cluster, topic))


def receipt_writer(config: Config, cluster: Cluster, command: "Command") -> "ReceiptWriter":
    from convalesce_relay.receipts.writer import ReceiptWriter

    topics = Topics(config.settings.topic)
    return ReceiptWriter(cluster, topics, command, _clock_leads(config, cluster))


def _clock_leads(config: Config, cluster: Cluster) -> "ClockLeads":
    from convalesce_relay.events.clock_leads import ClockLeads

    return ClockLeads(StateLog(cluster, config.settings.topic))


def verify_ingest_key(config: Config) -> None:
    from convalesce_relay.convalesce.client import IngestClient

    key = read_ingest_key(config)
    IngestClient(config.settings).verify(key)


def sender(config: Config, cluster: Cluster) -> "Sender":
    """Gives what `replay` and `dlq redrive` send with, once the topic's state has been read."""
    from convalesce_relay.state.topic_state import TopicState

    state = TopicState(config, cluster)
    built = _sender(config, state)
    state.wait()
    return built


def service(config: Config) -> "Service":
    from convalesce_relay.delivery.shipper import Outlets
    from convalesce_relay.delivery.workers import Workers
    from convalesce_relay.receipts.format import Command
    from convalesce_relay.service.group_reader import group_consumer
    from convalesce_relay.service.runner import Service, Sink, Source
    from convalesce_relay.state.progress import GroupProgress
    from convalesce_relay.state.topic_state import TopicState

    topic, group, kafka = config.settings.topic, config.settings.group, cluster(config)
    state = TopicState(config, kafka, relay=True)
    letters = dead_letter_writer(config, kafka)
    receipts = receipt_writer(config, kafka, Command.RUN)
    sink = Sink(_sender(config, state), Outlets(letters.write, receipts.record), receipts.flush)
    progress = GroupProgress(kafka, state.log, topic, group)
    source = Source(topic, group, kafka, partial(group_consumer, kafka, group), progress)
    return Service(source, sink, state, Workers())


def _sender(config: Config, state: "TopicState") -> "Sender":
    from convalesce_relay.convalesce.client import IngestClient, IngestKey
    from convalesce_relay.convalesce.envelope import room_for
    from convalesce_relay.convalesce.preparing import Preparers
    from convalesce_relay.delivery.prepare import Limits, Preparer

    settings = config.settings
    require_sending(settings)
    key, client = IngestKey(partial(read_ingest_key, config)), IngestClient(settings)
    preparers = Preparers(schema_lookup(config), keyring(config), settings.max_body_bytes)

    def preparer() -> Preparer:
        try:
            rules = state.rules.current()
        except NotYet:
            raise Pending from None
        state.destination.check(key.current())
        return preparers.under(rules)

    def send(_: Preparer, observations: Sequence[bytes]) -> None:
        current = key.current()
        # An empty request tests the receiver, and binds the topic to nobody.
        with state.destination.sending(current) if observations else nullcontext():
            client.post(observations, current)

    room = room_for(settings.batch_size, settings.max_body_bytes)
    limits = Limits(settings.batch_size, room, settings.max_in_flight)
    return cast("Sender", SimpleNamespace(preparer=preparer, send=send, limits=limits))
