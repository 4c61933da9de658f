"""Apache Kafka on loopback, for development and tests: `python -m devtools.kafka --port 9092`."""

import argparse
import base64
import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Optional

from devtools.jars import classpath, java_available

START_SECONDS = 120
QUICK_START = "-XX:TieredStopAtLevel=1"
"""Has a JVM spend far less time compiling, for slower code once it is warm."""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _java(*arguments: str, plugins: Optional[Path] = None) -> list[str]:
    options = ["-Xmx768m", "-XX:+UseSerialGC", "-Dlog4j2.level=WARN"]
    path = os.pathsep.join(map(str, filter(None, [classpath("kafka"), plugins])))
    return ["java", *options, "-cp", path, *arguments]


class Broker:
    def __init__(
        self, folder: Path, port: int, plugins: Optional[Path], java_options: Sequence[str]
    ) -> None:
        self._java_options = java_options
        self.port = port
        self.plugins = plugins
        self.controller_port = free_port()
        self.folder = folder
        self.config = folder / "server.properties"
        self.log = folder / "server.log"
        self.process: Optional[subprocess.Popen[bytes]] = None

    def start(self) -> None:
        with self.log.open("ab") as log:
            command = _java(
                *self._java_options, "kafka.Kafka", str(self.config), plugins=self.plugins
            )
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def wait_until_listening(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.process and self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.1)
        raise RuntimeError(f"Kafka did not start:\n{self.log.read_text()[-3000:]}")

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def _signal(self, number: int) -> None:
        if self.process:
            self.process.send_signal(number)


class Cluster:
    """KRaft nodes, each broker and controller, with a fresh data folder that goes at exit.

    `listeners` adds listeners to a one-node cluster, as {security protocol: port}. `plugins` is a
    folder of Java classes that `properties` may name.
    """

    def __init__(
        self,
        ports: Sequence[int] = (),
        *,
        listeners: Optional[Mapping[str, int]] = None,
        properties: Optional[Mapping[str, object]] = None,
        format_arguments: Sequence[str] = (),
        plugins: Optional[Path] = None,
        java_options: Sequence[str] = (),
    ) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="convalesce-kafka-"))
        self._listeners = listeners or {}
        self._properties = properties or {}
        self._format_arguments = format_arguments
        self.brokers = [
            Broker(self._folder / str(node), port, plugins, java_options)
            for node, port in enumerate(ports or [free_port()])
        ]
        self.bootstrap = ",".join(f"127.0.0.1:{broker.port}" for broker in self.brokers)

    def __enter__(self) -> "Cluster":
        cluster_id = base64.b32encode(uuid.uuid4().bytes).decode()[:21] + "A"
        try:
            for node, broker in enumerate(self.brokers):
                self._format(node, broker, cluster_id)
                broker.start()
            for broker in self.brokers:
                broker.wait_until_listening()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for broker in self.brokers:
            broker.kill()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _format(self, node: int, broker: Broker, cluster_id: str) -> None:
        ports = {"PLAINTEXT": broker.port, **self._listeners}
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())
        replicas = len(self.brokers)
        properties = {
            "node.id": node,
            "broker.rack": f"rack-{node}",
            "process.roles": "broker,controller",
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{broker.controller_port}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in ports)]
            ),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(
                f"{number}@127.0.0.1:{voter.controller_port}"
                for number, voter in enumerate(self.brokers)
            ),
            "log.dirs": broker.folder / "data",
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "offsets.topic.num.partitions": 3,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": 1,
            **self._properties,
        }
        broker.folder.mkdir()
        broker.config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        arguments = ["format", "-t", cluster_id, "-c", str(broker.config), *self._format_arguments]
        subprocess.run(
            _java(QUICK_START, "kafka.tools.StorageTool", *arguments, plugins=broker.plugins),
            check=True,
            stdout=subprocess.DEVNULL,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Run one Apache Kafka node until interrupted.")
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    if not java_available():
        sys.exit("Kafka needs Java 17 and Maven on PATH. `convalesce-relay demo` needs neither.")
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            sys.exit(f"Port {port} is in use: choose another with `make kafka PORT=n`.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), Cluster([port]) as cluster:
        print(f"export CONVALESCE_KAFKA_BOOTSTRAP_SERVERS={cluster.bootstrap}", flush=True)
        broker = cluster.brokers[0]
        if broker.process:
            broker.process.wait()
        sys.exit(f"Kafka stopped:\n{broker.log.read_text()[-3000:]}")


if __name__ == "__main__":
    main()
