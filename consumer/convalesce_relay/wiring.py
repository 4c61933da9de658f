"""Builds the relay's parts from its configuration. Only commands import this.

Any function here may raise `SettingsError`. Each imports what is slow to load when it is called,
so that no command pays for another's libraries.
"""

from functools import partial
from typing import TYPE_CHECKING, Optional

from convalesce_events.codec import SchemaLookup
from convalesce_events.kafka.registry import Registry
from convalesce_events.kafka.settings import KafkaSettings
from convalesce_events.sealing import Keyring
from convalesce_relay.convalesce.seal_keys import FileKeyring
from convalesce_relay.dead_letters.notes import LetterNotes
from convalesce_relay.dead_letters.reader import DeadLetterReader
from convalesce_relay.dead_letters.writer import DeadLetterWriter
from convalesce_relay.events.contents import Documents
from convalesce_relay.ids import IdSet
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.topics import Topics
from convalesce_relay.settings import Config, read_ingest_key, require_sending
from convalesce_relay.state.log import StateLog

if TYPE_CHECKING:
    from convalesce_relay.dead_letters.settling import Settler
    from convalesce_relay.events.clock_leads import ClockLeads
    from convalesce_relay.events.reader import EventReader
    from convalesce_relay.kafka.progress_reports import ShowProgress
    from convalesce_relay.operations.audit import Audit
    from convalesce_relay.operations.payloads import Payloads, SentPayloads
    from convalesce_relay.operations.purge import Purge
    from convalesce_relay.operations.trace import Tracer
    from convalesce_relay.receipts.format import Command
    from convalesce_relay.receipts.writer import ReceiptWriter
    from convalesce_relay.selection import Selection
    from convalesce_relay.service.runner import Service
    from convalesce_relay.state.sender import GuardedSender
    from convalesce_relay.state.topic_state import SenderState


def cluster(config: Config) -> Cluster:
    return Cluster(KafkaSettings(config.variables), f"{config.settings.group}.reader")


def schema_lookup(config: Config) -> Optional[SchemaLookup]:
    registry = Registry.from_variables(config.variables)
    return partial(registry.lookup, topic=config.settings.topic) if registry else None


def keyring(config: Config) -> Keyring:
    keys = [key.get_secret_value() for key in config.settings.seal_private_keys]
    return FileKeyring(keys, config.seal_keys_file) if config.seal_keys_file else Keyring(keys)


def documents(config: Config) -> Documents:
    return Documents(partial(keyring, config), schema_lookup(config))


def dead_letter_reader(
    config: Config, cluster: Cluster, shared: Optional[Documents] = None
) -> DeadLetterReader:
    topics = Topics(config.settings.topic)
    notes = LetterNotes(cluster, topics, StateLog(cluster, topics.events))
    return DeadLetterReader(cluster, topics, notes, shared or documents(config))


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


def audit(
    config: Config, cluster: Cluster, events: "EventReader", selection: "Selection"
) -> "Audit":
    from convalesce_relay.operations.audit import Audit
    from convalesce_relay.receipts.reader import ReceiptReader
    from convalesce_relay.state.stored import StoredState

    receipts = ReceiptReader(cluster, Topics(config.settings.topic))
    return Audit(StoredState(config.settings, cluster), events, receipts, selection)


def purge(config: Config, cluster: Cluster, events: "EventReader", show: "ShowProgress") -> "Purge":
    from convalesce_relay.operations.purge import Purge
    from convalesce_relay.state.stored import StoredState

    letters = dead_letter_reader(config, cluster, events.documents)
    state = StoredState(config.settings, cluster)
    return Purge(state, events, letters, settler(config, cluster, show), show)


def payloads(config: Config, cluster: Cluster) -> "Payloads":
    from convalesce_relay.convalesce.preparing import Preparers
    from convalesce_relay.operations.payloads import Payloads
    from convalesce_relay.state.topic_state import TopicState

    state = TopicState(config, cluster)
    preparers = Preparers(schema_lookup(config), keyring(config), config.settings.max_body_bytes)
    state.wait()
    return Payloads(state, preparers)


def sent_payloads(
    config: Config, events: "EventReader", selection: "Selection", show: "ShowProgress"
) -> "SentPayloads":
    from convalesce_relay.operations.payloads import SentPayloads
    from convalesce_relay.receipts.reader import ReceiptReader
    from convalesce_relay.receipts.sendings import Sendings

    # Only the selected results' receipts are held, and they are read after the positions.
    positions = events.positions()
    selected = events.select(selection, show, with_purged=True)
    wanted = IdSet(str(event["observation_id"]) for _, event in selected)
    receipts = ReceiptReader(events.cluster, Topics(events.topic)).every(show)
    sendings = Sendings(receipts, wanted.__contains__)
    return SentPayloads(payloads(config, events.cluster), sendings, positions)


def event_reader(config: Config, cluster: Cluster) -> "EventReader":
    from convalesce_relay.events.reader import EventReader

    topic, group = config.settings.topic, config.settings.group
    return EventReader(cluster, topic, group, documents(config), StateLog(cluster, topic))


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


def sender(config: Config, cluster: Cluster) -> "GuardedSender":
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


def _sender(config: Config, state: "SenderState") -> "GuardedSender":
    from convalesce_relay.convalesce.preparing import BackgroundLookup, Preparers
    from convalesce_relay.state.sender import GuardedSender

    require_sending(config.settings)
    lookup = schema_lookup(config)
    background = lookup and BackgroundLookup(lookup)
    preparers = Preparers(background, keyring(config), config.settings.max_body_bytes)
    return GuardedSender(state, preparers)
