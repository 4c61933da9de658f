"""The action over HTTP: through a real gateway, and against servers that answer as none should."""

import contextlib
import json
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest
import trustme

import convalesce_emit_gx
from convalesce_emit_gx.outbox.entry import read_entry, write_entry
from convalesce_events.codec import decode
from convalesce_events.document import open_document
from convalesce_events.gateway_protocol import split_records
from convalesce_events.sealing import Keyring, generate_keys
from devtools.kafka import free_port
from tests.support.events import ids_of, make_document, suite_result
from tests.support.gateway import TOKEN, Gateway
from tests.support.hosts import NO_KAFKA, Host, checkpoint_document, finish, noise, whole_from
from tests.support.loopback import JsonServer, LoadBalancer
from tests.support.pipeline import Pipeline
from tests.support.waiting import wait_for

SAVED_ENTRY = Path(__file__).parent / "outbox" / "fixtures" / "outbox_entry_v1.event"
TOPIC_LIMIT = 200_000


class RemoteHost(Host):
    """A host with no Kafka setting, whose gateway has a certificate from a private CA."""

    def __init__(self, gateway, monkeypatch, tmp_path):
        self.port, self._ca_file = gateway.port, gateway.pipeline.folder / "ca.pem"
        gateway.pipeline.outbox = tmp_path / "outbox"
        self._earlier = len(gateway.pipeline.records())
        super().__init__(gateway.pipeline, monkeypatch)

    def settings(self, **settings):
        route = {"GATEWAY_URL": f"https://127.0.0.1:{self.port}/", "GATEWAY_TOKEN": TOKEN}
        return {**NO_KAFKA, "TOPIC": None, **route, "CA_FILE": self._ca_file, **settings}

    def configure(self, **settings):
        return super().configure(**self.settings(**settings))

    def events(self, topic=None):
        return super().events()[self._earlier :]


@pytest.fixture(scope="module")
def gateway(kafka, tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("gateway"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "a.pem")
    with Pipeline(kafka, folder) as pipeline:
        pipeline.create_topic(pipeline.topic, max_message_bytes=TOPIC_LIMIT)
        gateway = Gateway(pipeline, f"--tls-cert={folder / 'a.pem'}")
        gateway.pipeline = pipeline
        with pytest.MonkeyPatch.context() as patch:
            RemoteHost(gateway, patch, folder).emit_until_published()
        yield gateway


@pytest.fixture
def remote(gateway, monkeypatch, tmp_path):
    return RemoteHost(gateway, monkeypatch, tmp_path)


@pytest.fixture
def without_kafka_client(monkeypatch, tmp_path):
    """Keeps the processes that a test starts from importing confluent-kafka."""
    (tmp_path / "confluent_kafka.py").write_text("raise ImportError('no wheel')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def test_a_host_and_its_commands_need_no_kafka_client(remote, without_kafka_client, tmp_path):
    def run(*arguments):
        done = remote.pipeline.run(*arguments, **remote.settings(INGEST_KEY=None, GROUP=None))
        assert done.returncode == 0, done.stdout + done.stderr

    [published], errors = finish(remote.start("publish()", **remote.settings()))
    assert (published["status"], errors) == ("published", "")
    [spooled], _ = finish(remote.start("publish()", **remote.settings(GATEWAY_TOKEN=None)))
    assert "CONVALESCE_GATEWAY_TOKEN is not set" in spooled["cause"]
    run("flush")
    run("check")
    stored = suite_result()
    stored["meta"]["run_id"] = {"run_name": None, "run_time": "2021-03-01T12:00:00+00:00"}
    (tmp_path / "results").mkdir()
    (tmp_path / "results" / "one.json").write_text(json.dumps(stored))
    run("import", tmp_path / "results")

    first, second, imported = remote.events()
    assert ids_of([first, second]) == ids_of([published, spooled])
    assert imported["labels"] == {"imported": "true"}


def test_with_neither_a_kafka_client_nor_a_gateway_a_host_spools(lone_host, without_kafka_client):
    [result], _ = finish(lone_host.start("publish()", KAFKA_BOOTSTRAP_SERVERS="127.0.0.1:9"))
    assert result["status"] == "spooled"
    assert "confluent-kafka cannot be imported" in result["cause"]


def test_threads_share_the_route(remote):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: remote.emit(), range(40)))
    assert {result["status"] for result in results} == {"published"}
    assert sorted(remote.ids()) == sorted(ids_of(results))


def test_a_large_sealed_result_is_split_for_the_gateways_topic(remote):
    public, private = generate_keys()
    large = checkpoint_document(2, 6, 100_000)
    result = remote.configure(SEAL_PUBLIC_KEY=public).emit(large)
    assert set(remote.ids()) == {result["observation_id"]}
    assert whole_from(remote.events(), Keyring([private])) == large["payload"]


def test_a_proxy_tunnels_it_and_never_sees_the_token(remote, monkeypatch):
    seen = []

    def copy(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65_536):
                seen.append(data)
                target.sendall(data)

    class Tunnel(StreamRequestHandler):
        def handle(self):
            seen.append(b"".join(iter(self.rfile.readline, b"\r\n")))
            with socket.create_connection(("127.0.0.1", remote.port)) as upstream:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=copy, args=(upstream, self.request), daemon=True).start()
                copy(self.request, upstream)

    with ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.server_address[1]}")
        monkeypatch.setenv("no_proxy", "")
        results = [remote.emit(), remote.emit()]

    assert remote.ids() == ids_of(results)
    assert seen[0].startswith(b"CONNECT 127.0.0.1")
    assert TOKEN.encode() not in b"".join(seen)


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"CA_FILE": None}, "set CONVALESCE_CA_FILE to its CA"),
        ({"CA_FILE": "/no/such/file"}, "CONVALESCE_CA_FILE cannot be read"),
        ({"GATEWAY_TOKEN": TOKEN + "x"}, "401; the token is wrong"),
        ({"GATEWAY_TOKEN": f"team:{TOKEN}"}, "CONVALESCE_GATEWAY_TOKEN is not valid"),
        ({"GATEWAY_TOKEN": None, "GATEWAY_TOKEN_FILE": "/no/such/file"}, "cannot read"),
        ({"GATEWAY_URL": None}, "CONVALESCE_GATEWAY_URL is not set"),
        ({"GATEWAY_URL": "https://me:TOKEN@127.0.0.1:PORT"}, "CONVALESCE_GATEWAY_URL is not valid"),
        ({"GATEWAY_URL": "127.0.0.1:PORT"}, "CONVALESCE_GATEWAY_URL is not valid"),
    ],
)
def test_a_bad_setting_spools_until_it_is_mended(remote, caplog, settings, fix):
    if url := settings.get("GATEWAY_URL"):
        settings = {"GATEWAY_URL": url.replace("PORT", str(remote.port)).replace("TOKEN", TOKEN)}
    result = remote.configure(**settings).emit()
    assert fix in result["cause"]
    assert TOKEN not in caplog.text
    assert TOKEN.encode() not in remote.waiting_files()[0].read_bytes()

    remote.configure()
    assert convalesce_emit_gx.flush(timeout=60) == 0
    assert set(remote.ids()) == {result["observation_id"]}


def test_the_token_is_masked_wherever_a_result_holds_it(remote, monkeypatch):
    monkeypatch.setenv("NOTE", f"see {TOKEN}")
    remote.configure(SEND_SETTINGS="on", FINGERPRINT_KEY="a-key", LABELS=f"note={TOKEN}")
    remote.emit(make_document([f"it was {TOKEN}"]))
    [event] = remote.events()
    text = json.dumps([open_document(event, Keyring()), event["labels"]])
    assert "it was ***" in text
    assert TOKEN not in text
    assert '"CONVALESCE_GATEWAY_TOKEN"' not in text


def test_a_silent_gateway_costs_one_deadline_and_the_outbox_drains_on_its_return(remote):
    # It takes connections, and forwards them only once it is entered.
    balancer = LoadBalancer(remote.port)
    remote.configure(GATEWAY_URL=f"https://127.0.0.1:{balancer.port}", PUBLISH_TIMEOUT=1)
    start = time.monotonic()
    results = [remote.emit() for _ in range(10)]
    assert time.monotonic() - start < 5
    assert "the gateway did not answer within 1 s" in results[0]["cause"]

    with balancer:
        wait_for(lambda: not remote.waiting_files(), "an empty outbox")
        assert set(remote.ids()) == set(ids_of(results))
        balancer.close_connections()
        assert remote.emit()["status"] == "published"


def test_one_bad_entry_is_set_aside_and_the_rest_of_its_batch_is_published(remote):
    remote.configure(GATEWAY_TOKEN=None)
    sizes = (100, 100, 2 * TOPIC_LIMIT, 100, 100)
    results = [remote.emit(make_document(noise(size))) for size in sizes]
    damaged = remote.waiting_files()[0]
    damaged.write_bytes(write_entry(read_entry(damaged.read_bytes())._replace(value=b"damaged")))

    assert remote.configure().flush()[:3] == (3, 0, 2)
    assert remote.ids() == ids_of([results[1], *results[3:]])


def test_entries_for_kafka_or_another_topic_wait_until_they_are_adopted(remote):
    direct = {"GATEWAY_URL": None, "GATEWAY_TOKEN": None, "KAFKA_LINGR_MS": 5}
    results = [
        remote.configure(**direct, KAFKA_BOOTSTRAP_SERVERS="127.0.0.1:9").emit(),
        remote.configure(**direct, TOPIC="staging").emit(),
    ]
    queue = remote.pipeline.outbox / "convalesce-outbox" / "convalesce.gx.validations.waiting"
    queue.mkdir()
    shutil.copy(SAVED_ENTRY, queue)

    assert remote.configure().flush()[:2] == (1, 2)
    assert remote.ids() == ["00000000-0000-4000-8000-000000000001"]
    assert remote.flush(adopt=True)[:2] == (2, 0)
    assert set(remote.ids()[1:]) == set(ids_of(results))


def through(host, url, **settings):
    return host.configure(**NO_KAFKA, GATEWAY_URL=url, GATEWAY_TOKEN=TOKEN, **settings)


def test_a_gateway_without_its_topic_spools_and_the_outbox_drains_once_it_has_one(bare_host):
    gateway = Gateway(bare_host.pipeline)
    result = through(bare_host, gateway.url).emit()
    assert "the gateway answered 503" in result["cause"]
    bare_host.pipeline.create_topic(bare_host.pipeline.topic)
    wait_for(lambda: not bare_host.waiting_files(), "an empty outbox")
    assert set(bare_host.ids()) == {result["observation_id"]}


@pytest.mark.parametrize("status", [200, 301, 400, 404, 422, 429, 502])
def test_no_other_answer_counts_as_published_or_costs_an_entry(lone_host, caplog, status):
    with JsonServer() as server:
        server.forced = (status, TOKEN.encode())
        result = through(lone_host, server.url).emit()
        report = lone_host.flush()
    assert f"the gateway answered {status}" in result["cause"]
    assert (report[:3], report.failed) == ((0, 1, 0), True)
    assert TOKEN not in caplog.text + report.problem


def test_a_closed_port_spools_without_waiting_for_the_deadline(lone_host):
    script, url = "publish()", f"http://127.0.0.1:{free_port()}"
    process = lone_host.start(script, GATEWAY_URL=url, GATEWAY_TOKEN=TOKEN, PUBLISH_TIMEOUT=300)
    [result], _ = finish(process)
    assert "no answer from the gateway (Connection refused)" in result["cause"]


def test_a_reverse_proxys_body_limit_is_learnt_from_its_refusals(lone_host):
    accepted = []

    class Limited(JsonServer):
        def answer(self, method, path, body):
            if len(body) > 100_000:
                return 413, b""
            accepted.extend(value for _, value in split_records(body))
            return 202, b""

    large = checkpoint_document(1, 20, 20_000)
    with Limited() as server:
        results = [through(lone_host, server.url).emit(large) for _ in range(2)]
    events = [decode(value) for value in accepted]
    for result in results:
        chunks = [each for each in events if ids_of([each]) == ids_of([result])]
        assert whole_from(chunks) == large["payload"]
    # The second result is split to fit from the start, and leaves no stray chunk.
    assert ids_of(events).count(results[1]["observation_id"]) == len(chunks)
    assert ids_of(events)[-len(chunks) - 1] == results[0]["observation_id"]
