"""The faults of the run: a receiver that fails, and processes that are killed or frozen."""

import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress

from convalesce_events.errors import SetupProblem
from convalesce_events.peek import peek_id
from convalesce_relay import wiring
from convalesce_relay.demo.receiver import Answer
from convalesce_relay.settings import read_config
from convalesce_relay.state.log import StateLog
from convalesce_relay.state.positions import PositionStore
from tests.support.gateway import Gateway
from tests.support.waiting import wait_for

REQUEST_TIMEOUT = 2
SESSION_SECONDS = 6
BROKER_PROPERTIES = {
    # Under group.protocol=consumer, these are the broker's to set.
    "group.consumer.min.session.timeout.ms": SESSION_SECONDS * 1000,
    "group.consumer.session.timeout.ms": SESSION_SECONDS * 1000,
    "group.consumer.min.heartbeat.interval.ms": 1_000,
    "group.consumer.heartbeat.interval.ms": 1_000,
}
_PROTOCOLS = (
    {"KAFKA_GROUP_PROTOCOL": "classic", "KAFKA_SESSION_TIMEOUT_MS": SESSION_SECONDS * 1000},
    {"KAFKA_GROUP_PROTOCOL": "consumer"},
)
_ODD = ("no answer", "too slow", "accepted, no answer", "trickle")
_PASSING = (408, 425, 429, 500, 502, 503, 504, *_ODD)
_SETUP = (401, 403, 404)
_REFUSALS = (400, 413, 422)
RECEIVER_FAULTS = (*_PASSING, *_SETUP, *_REFUSALS)


class FaultyReceiver:
    """Fails some requests, in every way in turn, and refuses about one event in 500 for good."""

    def __init__(self, receiver, seed):
        self.arrivals = []
        self.faults = Counter()
        self.outage = None
        self._turn = 0
        self._chance = random.Random(seed)
        self._lock = threading.Lock()
        receiver.intercept = self._intercept
        receiver.accept = self._accept

    def _accept(self, observations):
        self.arrivals.extend([each["observation_id"] for each in observations])

    def _choose(self, observations):
        if self.outage:
            return self.outage
        if self._chance.random() < 0.03:
            self._turn += 1
            return (*_PASSING, *_SETUP)[self._turn % len((*_PASSING, *_SETUP))]
        if any(int(each["observation_id"][:8], 16) % 500 == 0 for each in observations):
            return min(_REFUSALS, key=self.faults.__getitem__)
        return None

    def _intercept(self, observations):
        with self._lock:
            fault = self._choose(observations)
            if fault is None:
                return None
            self.faults[fault] += 1
        if isinstance(fault, int):
            return Answer(fault, {"Retry-After": "1"} if fault == 429 else {})
        if fault == "trickle":
            return Answer(202, trickle_seconds=3_600)
        if fault == "too slow":
            time.sleep(REQUEST_TIMEOUT + 0.5)
        if fault == "accepted, no answer":
            self._accept(observations)
        return Answer(None)


class Chaos:
    """Starts the relays and the gateways, and causes one fault after another."""

    def __init__(self, pipeline, relays, gateway_ports, brokers, hosts, receiver, seed, say):
        self.done = Counter()
        self.on_deleted_topics = set()
        self._pipeline = pipeline
        self._brokers = brokers
        self._hosts = hosts
        self._say = say
        self._receiver = receiver
        self._chance = random.Random(seed)
        self._protocols = self._chance.sample(_PROTOCOLS, 2)
        self.relays = [self._start_relay() for _ in range(relays)]
        self.gateways = [self._start_gateway(port) for port in gateway_ports]

    def run(self):
        """Every fault once, and then again for as long as a host is publishing."""
        self._round(until=lambda: False)
        while not self._hosts_finished():
            self._round(until=self._hosts_finished)

    def _hosts_finished(self):
        return all(host.poll() is not None for host in self._hosts)

    def _round(self, until):
        faults = [
            self.kill_relay,
            self.kill_relay_in_an_outage,
            self.stop_relay,
            self.freeze_relay,
            self.kill_broker,
            self.freeze_broker,
            self.kill_gateway,
            self.stop_gateway,
            self.kill_gateways_with_a_broker,
            self.fence_relay,
            self.switch_group_protocol,
            self.recreate_topic,
        ]
        for fault in self._chance.sample(faults, len(faults)):
            if until():
                return
            time.sleep(self._chance.uniform(1, 3))
            name = fault.__name__.replace("_", " ")
            self._say(name)
            fault()
            self.done[name] += 1

    def kill_relay(self):
        self._replace_relay(signal.SIGKILL)

    def stop_relay(self):
        self._replace_relay(signal.SIGTERM)

    def kill_relay_in_an_outage(self):
        """Every relay, with events read but not delivered: what an early commit would lose."""
        self._receiver.outage = self._chance.choice((503, *_SETUP))
        time.sleep(3)
        for _ in list(self.relays):
            self._replace_relay(signal.SIGKILL, 0)
        self._receiver.outage = None

    def freeze_relay(self):
        relay = self._chance.choice(self.relays).popen
        relay.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_SECONDS + 2)
        relay.send_signal(signal.SIGCONT)

    def kill_gateway(self):
        self._replace_gateways(signal.SIGKILL, [self._chance.choice(self.gateways)])

    def stop_gateway(self):
        assert self._replace_gateways(signal.SIGTERM, [self._chance.choice(self.gateways)]) == [0]

    def kill_gateways_with_a_broker(self):
        """Every gateway, with events that Kafka lacks: what an early 202 would lose."""
        self.kill_broker(lambda: self._replace_gateways(signal.SIGKILL, self.gateways))

    def kill_broker(self, meanwhile=lambda: None):
        broker = self._chance.choice(self._brokers)
        broker.kill()
        time.sleep(1)
        meanwhile()
        time.sleep(2)
        broker.start()
        broker.wait_until_listening()

    def freeze_broker(self):
        broker = self._chance.choice(self._brokers)
        broker.freeze()
        time.sleep(self._chance.uniform(4, 12))
        broker.thaw()

    def fence_relay(self):
        name = f"twin-{self.done['fence relay']}"
        twins = [self._start_relay(KAFKA_GROUP_INSTANCE_ID=name) for _ in range(2)]
        wait_for(lambda: any(each.popen.poll() for each in twins), "a relay to be fenced", 120)
        codes = sorted(each.stop() for each in twins)
        assert codes[-1] == 1, [each.output[-2000:] for each in twins]

    def switch_group_protocol(self):
        """By a rolling restart, so the group has both kinds of member for a while."""
        self._protocols.reverse()
        for _ in list(self.relays):
            self._replace_relay(signal.SIGTERM, 0)

    def recreate_topic(self):
        """With events waiting. Hosts stand still meanwhile, so that what is deleted is known."""
        pipeline = self._pipeline
        cluster = wiring.cluster(read_config(pipeline.relay_variables()))
        topic, state = pipeline.topic, StateLog(cluster, pipeline.topic)
        progress = PositionStore(cluster, state, topic, pipeline.group)

        def seen_by_relays():
            with suppress(SetupProblem):
                ends = {
                    part: (cluster.topic_id(topic), span.end)
                    for part, span in cluster.spans(topic).items()
                }
                state.refresh()
                saved = {part: (each.topic_id, each.end) for part, each in progress.saved().items()}
                return saved == ends
            return False

        self._receiver.outage = 503
        time.sleep(2)
        publishers = [*self._hosts, *(gateway.process.popen for gateway in self.gateways)]
        for publisher in publishers:
            publisher.send_signal(signal.SIGSTOP)
        time.sleep(1)
        wait_for(seen_by_relays, "the relays to see the topic's end", 180)
        self.on_deleted_topics |= {peek_id(each.value()) for each in pipeline.records()}
        pipeline.delete_topic(topic)
        self._replace_relay(signal.SIGKILL)
        wait_for(lambda: pipeline.run("topics", "create").returncode == 0, "the topic", 120)
        self._receiver.outage = None
        for publisher in publishers:
            publisher.send_signal(signal.SIGCONT)

    def _start_gateway(self, port):
        return Gateway(self._pipeline, port=port, PUBLISH_TIMEOUT=None)

    def _replace_gateways(self, number, chosen):
        """Ends them with a signal, starts others on their ports, and gives their exit codes."""
        ended = [gateway.process for gateway in chosen]
        for process in ended:
            assert process.popen.poll() is None, f"a gateway died:\n{process.output[-3000:]}"
        codes = [process.stop(number) for process in ended]
        for process in ended:
            assert "Traceback" not in process.output, process.output[-3000:]
        self.gateways = [
            self._start_gateway(each.port) if each in chosen else each for each in self.gateways
        ]
        return codes

    def _start_relay(self, **settings):
        settings |= self._protocols[0]
        return self._pipeline.start("run", TIMEOUT=REQUEST_TIMEOUT, **settings)

    def _replace_relay(self, number, index=None):
        relay = self.relays.pop(
            self._chance.randrange(len(self.relays)) if index is None else index
        )
        assert relay.popen.poll() is None, f"a relay died by itself:\n{relay.output[-3000:]}"
        relay.stop(number)
        assert "Traceback" not in relay.output, relay.output[-3000:]
        self.relays.append(self._start_relay())
