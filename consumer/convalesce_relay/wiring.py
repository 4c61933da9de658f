"""Builds the relay's parts from its configuration. Only commands import this.

Any function here may raise `SettingsError`. Each imports what is slow to load when it is called,
so that no command pays for another's libraries.
"""

from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Optional

import orjson

from convalesce_events.codec import SchemaLookup
from convalesce_events.document import inflate
from convalesce_events.event import Event
from convalesce_events.kafka.registry import Registry
from convalesce_events.kafka.settings import KafkaSettings
from convalesce_events.sealing import Keyring
from convalesce_relay.convalesce.seal_keys import FileKeyring
from convalesce_relay.dead_letters.notes import LetterNotes
from convalesce_relay.dead_letters.reader import DeadLetterReader
from convalesce_relay.dead_letters.writer import DeadLetterWriter
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.topics import Topics
from convalesce_relay.settings import Config, read_ingest_key, require_sending
from convalesce_relay.state.log import StateLog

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
    from convalesce_relay.state.topic_state import SenderState


def cluster(config: Config) -> Cluster:
    return Cluster(KafkaSettings(config.variables), f"{config.settings.group}.reader")


def schema_lookup(config: Config) -> Optional[SchemaLookup]:
    registry = Registry.from_variables(config.variables)
    return partial(registry.lookup, topic=config.settings.topic) if registry else None


def keyring(config: Config) -> Keyring:
    keys = [key.get_secret_value() for key in config.settings.seal_private_keys]
    return FileKeyring(keys, config.seal_keys_file) if config.seal_keys_file else Keyring(keys)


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
        rules = state.awaited().rules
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
    from convalesce_relay.state.topic_state import SenderState

    state = SenderState(config, cluster)
    built = _sender(config, state)
    state.wait()
    return built


def service(config: Config) -> "Service":
    from convalesce_relay.delivery.workers import Workers
    from convalesce_relay.receipts.format import Command
    from convalesce_relay.service.runner import Service, Sink
    from convalesce_relay.service.tracker import Source
    from convalesce_relay.state.progress import Positions
    from convalesce_relay.state.topic_state import RelayState

    topic, group, kafka = config.settings.topic, config.settings.group, cluster(config)
    state = RelayState(config, kafka)
    receipts = receipt_writer(config, kafka, Command.RUN)
    sink = Sink(_sender(config, state), dead_letter_writer(config, kafka), receipts)
    source = Source(topic, group, kafka, Positions(kafka, state.log, topic, group))
    return Service(source, sink, state, Workers())


def _sender(config: Config, state: "SenderState") -> "Sender":
    from convalesce_relay.convalesce.preparing import Preparers
    from convalesce_relay.state.sender import GuardedSender

    require_sending(config.settings)
    preparers = Preparers(schema_lookup(config), keyring(config), config.settings.max_body_bytes)
    return GuardedSender(state, preparers)
