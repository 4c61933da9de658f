"""Builds the service that `run`, `demo` and `dev` start."""

from convalesce_relay import wiring
from convalesce_relay.delivery.workers import Workers
from convalesce_relay.receipts.format import Command
from convalesce_relay.service.runner import Service
from convalesce_relay.service.tracker import Source
from convalesce_relay.settings import Config
from convalesce_relay.state.positions import PositionStore
from convalesce_relay.state.relay_state import RelayState
from convalesce_relay.wiring import sending


def service(config: Config) -> Service:
    topic, group, cluster = config.settings.topic, config.settings.group, wiring.cluster(config)
    state = RelayState(config, cluster)
    sink = sending.sink(config, cluster, sending.sender_under(config, state), Command.RUN)
    source = Source(topic, group, cluster, PositionStore(cluster, state.log, topic, group))
    return Service(source, sink, state, Workers())
