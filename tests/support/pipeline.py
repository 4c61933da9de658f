"""A private topic, receiver and outbox on the test broker, and the real command line."""

import os
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from convalesce_events.config.settings import TOPIC_MAX_MESSAGE_BYTES
from convalesce_events.kafka.versions import workarounds
from convalesce_relay.demo.receiver import StandInReceiver
from tests.support.events import as_value
from tests.support.waiting import wait_for

# Where an environment with the oldest Kafka client has the oldest on which a relay keeps running.
SERVICE_CLIENT = Path(sys.prefix, "service-client")
COMMAND = [sys.executable, "-m", "convalesce_relay"]


def foreign_environment():
    """This process's environment without any of our variables."""
    return {name: value for name, value in os.environ.items() if "CONVALESCE_" not in name}


class Process:
    """A command in the background, with its output in a file."""

    def __init__(self, command, environment, log):
        self._log = log
        with log.open("wb") as output:
            self.popen = subprocess.Popen(command, env=environment, stdout=output, stderr=output)

    @property
    def output(self):
        return self._log.read_text()

    def wait_for_output(self, text):
        wait_for(lambda: text in self.output or self.popen.poll() is not None, repr(text))
        assert text in self.output, self.output

    def stop(self, number=signal.SIGTERM):
        self.popen.send_signal(number)
        return self.popen.wait(40)


class Pipeline:
    """Keyword settings are variables without their prefix: `GX_SEND_SAMPLES="false"`.

    A setting of None is left out.
    """

    def __init__(self, bootstrap, folder):
        self.bootstrap = bootstrap
        self.folder = folder
        self.topic = f"test.{uuid.uuid4().hex[:12]}"
        self.dead_letter_topic = f"{self.topic}.dlq"
        self.state_topic = f"{self.topic}.state"
        self.receipts_topic = f"{self.topic}.receipts"
        self.group = f"{self.topic}.relay"
        self.outbox = folder / "outbox"
        self.receiver = StandInReceiver()
        self.admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 0, **workarounds()})
        self.processes = []

    def __enter__(self):
        self.receiver.__enter__()
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.stop(signal.SIGKILL)
        self.receiver.__exit__()

    def create_topic(self, name, partitions=1, max_message_bytes=TOPIC_MAX_MESSAGE_BYTES, **config):
        """Keywords are topic configs: `cleanup_policy="compact"`."""
        config = {
            "max.message.bytes": str(max_message_bytes),
            "message.timestamp.type": "LogAppendTime",
            **{key.replace("_", "."): str(value) for key, value in config.items()},
        }
        self.admin.create_topics([NewTopic(name, partitions, config=config)])[name].result(60)
        wait_for(lambda: self.watermarks(name), f"leaders of {name}")

    def create_topics(self, partitions=1, max_message_bytes=TOPIC_MAX_MESSAGE_BYTES, **config):
        """Keywords are configs of the events topic."""
        with ThreadPoolExecutor() as pool:
            made = [
                pool.submit(self.create_topic, self.topic, partitions, max_message_bytes, **config),
                pool.submit(self.create_topic, self.dead_letter_topic, 1, max_message_bytes),
                pool.submit(self.create_topic, self.state_topic, cleanup_policy="compact"),
                pool.submit(self.create_topic, self.receipts_topic),
            ]
        for each in made:
            each.result()
        return self

    def delete_topic(self, name):
        self.admin.delete_topics([name])[name].result(60)
        wait_for(lambda: name not in self.admin.list_topics(None, 30).topics, f"{name} to go")

    def host_variables(self, **settings):
        """What a host needs, which is no ingest key."""
        chosen = {
            "KAFKA_BOOTSTRAP_SERVERS": self.bootstrap,
            "TOPIC": self.topic,
            "SPOOL_DIR": self.outbox,
            "ENDPOINT": self.receiver.endpoint,
            # A busy test machine must not turn "published" into "spooled".
            "PUBLISH_TIMEOUT": 20,
            **settings,
        }
        return {
            f"CONVALESCE_{name}": str(value) for name, value in chosen.items() if value is not None
        }

    def relay_variables(self, **settings):
        relay = {"GROUP": self.group, "INGEST_KEY": self.receiver.ingest_key}
        return self.host_variables(**{**relay, **settings})

    def _environment(self, arguments, settings):
        environment = {**foreign_environment(), **self.relay_variables(**settings)}
        if arguments[:1] == ("run",) and "--drain" not in arguments and SERVICE_CLIENT.exists():
            paths = (SERVICE_CLIENT, environment.get("PYTHONPATH"))
            environment["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)
        return environment

    def run(self, *arguments, **settings):
        """Run `convalesce-relay` to its end."""
        environment = self._environment(arguments, settings)
        done = subprocess.run(
            [*COMMAND, *arguments], env=environment, capture_output=True, text=True, timeout=150
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def drain(self, **settings):
        """Relay all that is on the topic, and give the finished command."""
        done = self.run("run", "--drain", **settings)
        assert done.returncode == 0, done.stderr
        return done

    def start(self, *arguments, **settings):
        environment = self._environment(arguments, settings)
        log = self.folder / f"process-{len(self.processes)}.log"
        self.processes.append(Process([*COMMAND, *arguments], environment, log))
        return self.processes[-1]

    def publish(self, events, partition=0):
        """Put events, or raw values, straight on the topic. No partition means in turn."""
        # Batches are no larger than a gateway's. Those of 1 MB reach a relay unevenly.
        sizes = {"message.max.bytes": 10**7, "batch.size": 32_768}
        producer = Producer({"bootstrap.servers": self.bootstrap, **sizes})
        count = len(self._partitions(self.topic))
        errors = []
        for number, event in enumerate(events):
            place = number % count if partition is None else partition
            producer.produce(
                self.topic,
                as_value(event),
                partition=place,
                on_delivery=lambda error, _: error and errors.append(error),
            )
            if number % 10_000 == 0:
                producer.flush(60)
        assert producer.flush(60) == 0
        assert not errors

    def records(self, topic=None):
        """Every Kafka message now on the topic."""
        topic = topic or self.topic
        consumer = self._consumer()
        spans = {
            number: consumer.get_watermark_offsets(TopicPartition(topic, number), 30)
            for number in self._partitions(topic)
        }
        consumer.assign([TopicPartition(topic, number, low) for number, (low, _) in spans.items()])
        total = sum(high - low for low, high in spans.values())
        messages = consumer.consume(total, 60) if total else []
        consumer.close()
        assert len(messages) == total
        return messages

    def dead_letters(self):
        return self.records(self.dead_letter_topic)

    def committed(self, partition=0):
        """The live group's offset, or None."""
        consumer = self._consumer()
        offset = consumer.committed([TopicPartition(self.topic, partition)], 30)[0].offset
        consumer.close()
        return offset if offset >= 0 else None

    def received(self, count):
        """The receiver's observations, once there are that many."""
        wait_for(lambda: len(self.receiver.observations) >= count, f"{count} observations")
        return self.receiver.observations

    def _consumer(self):
        config = {"group.id": self.group, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        return Consumer({"bootstrap.servers": self.bootstrap, **config})

    def _partitions(self, topic):
        return self.admin.list_topics(topic, 30).topics[topic].partitions

    def watermarks(self, topic):
        consumer = self._consumer()
        try:
            return [
                consumer.get_watermark_offsets(TopicPartition(topic, number), 30)
                for number in self._partitions(topic)
            ]
        except KafkaException:
            return False
        finally:
            consumer.close()
