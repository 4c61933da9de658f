"""Builds the relay's parts from its configuration. Only commands import this package.

This module has the parts that work on Kafka alone. `sending` adds those that apply rules and post
to Convalesce, and `relay` builds the service. They are apart so that no command waits for libraries
that it does not use. Any function may raise `SettingsError`.
"""

from functools import partial
from typing import Optional

from convalesce_events.codec import SchemaLookup
from convalesce_events.kafka.registry import Registry
from convalesce_events.kafka.settings import KafkaSettings
from convalesce_events.sealing import Keyring
from convalesce_relay.dead_letters.notes import LetterNotes
from convalesce_relay.dead_letters.reader import DeadLetterReader
from convalesce_relay.dead_letters.settling import Settler
from convalesce_relay.dead_letters.writer import DeadLetterWriter
from convalesce_relay.events.contents import DocumentOpener
from convalesce_relay.events.reader import EventReader
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.reader import ShowProgress
from convalesce_relay.kafka.topics import Topics
from convalesce_relay.receipts.reader import ReceiptReader
from convalesce_relay.settings import Config, FileKeyring
from convalesce_relay.state.log import StateLog


def cluster(config: Config) -> Cluster:
    return Cluster(KafkaSettings(config.variables), f"{config.settings.group}.reader")


def schema_lookup(config: Config) -> Optional[SchemaLookup]:
    registry = Registry.from_variables(config.variables)
    return partial(registry.lookup, topic=config.settings.topic) if registry else None


def keyring(config: Config) -> Keyring:
    keys = [key.get_secret_value() for key in config.settings.seal_private_keys]
    return FileKeyring(keys, config.seal_keys_file) if config.seal_keys_file else Keyring(keys)


def documents(config: Config) -> DocumentOpener:
    return DocumentOpener(partial(keyring, config), schema_lookup(config))


def dead_letter_reader(
    config: Config, cluster: Cluster, shared: Optional[DocumentOpener] = None
) -> DeadLetterReader:
    topics = Topics(config.settings.topic)
    notes = LetterNotes(cluster, topics, StateLog(cluster, topics.events))
    return DeadLetterReader(cluster, topics, notes, shared or documents(config))


def dead_letter_writer(config: Config, cluster: Cluster) -> DeadLetterWriter:
    return DeadLetterWriter(cluster, Topics(config.settings.topic), config.settings.group)


def event_reader(config: Config, cluster: Cluster) -> EventReader:
    topic, group = config.settings.topic, config.settings.group
    return EventReader(cluster, topic, group, documents(config), StateLog(cluster, topic))


def receipt_reader(config: Config, cluster: Cluster) -> ReceiptReader:
    return ReceiptReader(cluster, Topics(config.settings.topic))


def settler(config: Config, cluster: Cluster, show: ShowProgress) -> Settler:
    return Settler(dead_letter_reader(config, cluster), dead_letter_writer(config, cluster), show)
