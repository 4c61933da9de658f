"""Builds the parts that send events, and those that show what would be sent or was sent."""

from convalesce_relay import wiring
from convalesce_relay.convalesce.preparing import BackgroundLookup, PreparerFactory
from convalesce_relay.events.clock_leads import ClockLeads
from convalesce_relay.events.reader import EventReader
from convalesce_relay.ids import IdSet
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.reader import ShowProgress
from convalesce_relay.kafka.topics import Topics
from convalesce_relay.operations.payloads import Payloads, SentPayloads
from convalesce_relay.receipts.format import Command
from convalesce_relay.receipts.writer import ReceiptWriter
from convalesce_relay.selection import Selection
from convalesce_relay.settings import Config, require_sending
from convalesce_relay.sink import Sink
from convalesce_relay.state.log import StateLog
from convalesce_relay.state.sender import GuardedSender, SenderState
from convalesce_relay.state.topic_state import TopicState


def sender(config: Config, cluster: Cluster) -> GuardedSender:
    """Gives what `replay` and `dlq redrive` send with. Blocks until the rules have been read."""
    state = SenderState(config, cluster)
    built = sender_under(config, state)
    state.wait()
    return built


def sender_under(config: Config, state: SenderState) -> GuardedSender:
    """Gives a sender that obeys this state, which the caller must start."""
    require_sending(config.settings)
    lookup = wiring.schema_lookup(config)
    background = lookup and BackgroundLookup(lookup)
    preparers = PreparerFactory(background, wiring.keyring(config), config.settings.max_body_bytes)
    return GuardedSender(state, preparers)


def sink(config: Config, cluster: Cluster, sender: GuardedSender, command: Command) -> Sink:
    dead_letters = wiring.dead_letter_writer(config, cluster)
    return Sink(sender, dead_letters, receipt_writer(config, cluster, command))


def receipt_writer(config: Config, cluster: Cluster, command: Command) -> ReceiptWriter:
    topic = config.settings.topic
    return ReceiptWriter(cluster, Topics(topic), command, ClockLeads(StateLog(cluster, topic)))


def payloads(config: Config, cluster: Cluster) -> Payloads:
    """Gives what `--payload` shows events with. Blocks until the rules have been read."""
    built = _payloads(config, cluster)
    built.state.wait()
    return built


def sent_payloads(
    config: Config, events: EventReader, selection: Selection, show: ShowProgress
) -> SentPayloads:
    """Gives what `--as-sent` shows events with. Blocks while it reads events and receipts."""
    # Only the selected results' receipts are kept, and they are read after the positions.
    positions = events.positions()
    selected = events.select(selection, show, with_purged=True)
    wanted = IdSet(str(event["observation_id"]) for _, event in selected)
    index = wiring.receipt_reader(config, events.cluster).index(wanted.__contains__, show)
    return SentPayloads(_payloads(config, events.cluster), index, positions)


def _payloads(config: Config, cluster: Cluster) -> Payloads:
    lookup, keyring = wiring.schema_lookup(config), wiring.keyring(config)
    preparers = PreparerFactory(lookup, keyring, config.settings.max_body_bytes)
    return Payloads(TopicState(config, cluster), preparers)
