"""A real gateway and real Kafka: what is taken, what is refused, and what is said about it."""

import gzip
import json
import random
import re
import resource
import signal
import socket
import ssl
import subprocess
import sys
import urllib.request
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import trustme

from convalesce_events.codec import decode
from convalesce_events.gateway_protocol import EVENTS_PATH, MAX_RECORD_HEADER
from convalesce_gateway.connections import MAX_HEADER_BYTES
from devtools.kafka import Cluster, free_port
from tests.support.events import as_value, encode_v1, ids_of, make_document, make_event
from tests.support.gateway import (
    NAMED_TOKEN,
    OBSERVATIONS_PATH,
    SENDER,
    TOKEN,
    Gateway,
    GatewayClient,
    events_body,
    make_observation,
    observations_body,
)
from tests.support.pipeline import COMMAND, Pipeline, Process, foreign_environment
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
PATHS = [OBSERVATIONS_PATH, EVENTS_PATH]


def head(path=EVENTS_PATH, length=0, authorization=f"Bearer {TOKEN}", more=""):
    lines = f"Host: a\r\nAuthorization: {authorization}\r\nContent-Length: {length}\r\n{more}"
    return f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode()


def status_on(connection):
    """The status of the next answer, or None if the gateway closed the connection."""
    with suppress(ConnectionError):
        if answer := connection.recv(65_536):
            return int(answer.split()[1])
    return None


def metric(gateway, name):
    return float(
        re.search(rf"^convalesce_gateway_{name} (\S+)", gateway.get("/metrics").text, re.M)[1]
    )


def test_both_kinds_of_sender_reach_convalesce_under_the_policy(pipeline, tmp_path):
    gateway = Gateway(pipeline)
    observation = make_observation(make_document(["row value"])["payload"])
    event = make_event(make_document(["row value"]))
    assert gateway.post_observations(observation, token=NAMED_TOKEN).status == 202
    answer = gateway.post_events(event, token=NAMED_TOKEN)
    assert (answer.status, answer.headers[MAX_RECORD_HEADER]) == (202, str(8 * 1024 * 1024))
    assert metric(gateway, f'results_total{{route="events",sender="{SENDER}"}}') == 1
    # A 202 is Kafka's acknowledgement, so nothing depends on the gateway any more.
    gateway.process.stop(signal.SIGKILL)

    assert [decode(each.value())["labels"] for each in pipeline.records()] == [
        {"sender": SENDER}
    ] * 2
    (tmp_path / "policy.toml").write_text('[[rule]]\ncolumn = "state"\nvalues = "count"\n')
    pipeline.drain(POLICY_FILE=tmp_path / "policy.toml")
    assert ids_of(pipeline.receiver.observations) == ids_of([observation, event])
    assert "row value" not in json.dumps(pipeline.receiver.observations)


def test_an_empty_request_tests_the_token(gateway):
    assert (gateway.post_observations().status, gateway.post_events().status) == (202, 202)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    "authorization",
    ["", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", f"Bearer {SENDER}", "\xe9"],
)
def test_a_wrong_token_is_refused_before_the_body_is_sent(gateway, path, authorization):
    with gateway.connect(head(path, 1_000, authorization, "Expect: 100-continue\r\n")) as sender:
        assert status_on(sender) == 401


def test_a_sender_that_writes_its_whole_body_first_still_reads_the_refusal(gateway):
    assert gateway.post(EVENTS_PATH, bytes(7_000_000), token="wrong").status == 401


def with_results(results):
    payload = {"kwargs": {"validation_result_suite": {"results": results}}}
    return observations_body(make_observation(payload))


def with_payload(**payload):
    return observations_body(make_observation(payload))


def nested(depth):
    template = json.dumps({"observations": [make_observation({"a": "HERE"})]})
    return gzip.compress(template.replace('"HERE"', "[" * depth + "]" * depth).encode())


@pytest.mark.parametrize(
    ("make_body", "status", "named"),
    [
        (lambda: gzip.compress(b" " * 20_000_000, 1), 413, "5,000,000 bytes"),
        (lambda: gzip.compress(b"[" + b"{}," * 1_500_000, 1), 413, "too many values"),
        # A long integer, or a reference, makes the gateway copy what it has parsed.
        (lambda: with_payload(a=[[[]]] * 300_000, b=10**30), 413, "too many values"),
        (lambda: with_payload(a={"$id": 1, "a": [[[]]] * 400_000}, b={"$ref": 1}), 413, "$ref"),
        (lambda: observations_body(*[make_observation()] * 51), 413, "50 observations"),
        (lambda: with_results([{}] * 50_000), 413, "50,000 validations and expectations"),
        (lambda: nested(500), 422, "levels deep"),
        (lambda: nested(100_000), 422, "levels deep"),
        (lambda: observations_body(make_observation(), make_observation(tool="dbt")), 422, "only"),
        (lambda: observations_body(make_observation())[:-3], 400, "gzip"),
        (lambda: b"{}", 400, "gzip"),
        (lambda: gzip.compress(b'{"observations": [NaN]}'), 400, "JSON"),
    ],
)
def test_a_refused_request_publishes_nothing(gateway, shared_pipeline, make_body, status, named):
    before = shared_pipeline.watermarks(shared_pipeline.topic)
    answer = gateway.post(OBSERVATIONS_PATH, make_body())
    assert (answer.status, named in answer.text) == (status, True), answer.text
    assert shared_pipeline.watermarks(shared_pipeline.topic) == before


@pytest.mark.parametrize("path", PATHS)
def test_a_body_past_the_limit_is_refused_however_it_is_framed(gateway, path):
    with gateway.connect(head(path, 8_000_001)) as sender:
        assert status_on(sender) == 413
    assert gateway.post(path, (bytes(1_000_000) for _ in range(9))).status == 413


@pytest.mark.parametrize("before", ["", "\r\n\r\n"])
def test_endless_headers_end_the_connection(gateway, before):
    lines = "".join(f"X-{n}: {'a' * 4_000}\r\n" for n in range(MAX_HEADER_BYTES // 4_000 + 1))
    with gateway.connect(f"{before}POST {EVENTS_PATH} HTTP/1.1\r\n{lines}".encode()) as sender:
        sender.settimeout(3)  # Sooner than its time runs out.
        assert status_on(sender) is None


def test_senders_that_stall_are_dropped_and_keep_nobody_out(gateway):
    with ExitStack() as stack:
        silent = [stack.enter_context(gateway.connect(b"POST /v1")) for _ in range(100)]
        # Together these fill the memory for large bodies.
        stalled = [
            stack.enter_context(gateway.connect(head(length=8_000_000) + bytes(7_990_000)))
            for _ in range(3)
        ]
        wait_for(lambda: metric(gateway, "body_bytes") == 3 * 7_990_000, "the bodies")
        large = make_event(random.Random(1).randbytes(100_000))
        answer = gateway.post_events(large)
        assert (answer.status, answer.headers["Retry-After"]) == (503, "2")
        assert gateway.post_events(make_event()).status == 202
        assert gateway.post_observations(make_observation()).status == 202

        with gateway.connect(head(length=9_000)) as trickling:
            trickling.settimeout(0.5)
            for _ in range(120):  # It never pauses for long, and is still too slow.
                with suppress(socket.timeout):
                    trickling.sendall(b"x")
                    assert status_on(trickling) == 408
                    break
            else:
                pytest.fail("the gateway is still waiting")
        assert {status_on(each) for each in stalled} == {408}
        assert {status_on(each) for each in silent} == {None}
    assert gateway.post_events(large).status == 202
    assert metric(gateway, "body_bytes") == 0


def test_when_connections_run_out_the_longest_waiting_makes_room(shared_pipeline):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
    try:
        gateway = Gateway(shared_pipeline).wait_until_ready()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    with ExitStack() as stack:
        stalled = []
        for _ in range(250):
            request = head(length=9, more="Expect: 100-continue\r\n")
            stalled.append(stack.enter_context(gateway.connect(request)))
            assert status_on(stalled[-1]) == 100
        assert gateway.post_events(make_event()).status == 202
        assert status_on(stalled[0]) is None


def damaged(chance, data):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(data) + 1)
        data[at : at + chance.choice((0, 1, 1, 9))] = chance.randbytes(chance.choice((0, 1, 1, 5)))
    return bytes(data)


def reshaped(chance, node, odd_values):
    """Copies JSON data, with about one value in thirty replaced by one of another kind."""
    if chance.random() < 0.03:
        return chance.choice(odd_values)
    if isinstance(node, dict):
        return {key: reshaped(chance, value, odd_values) for key, value in node.items()}
    return [reshaped(chance, each, odd_values) for each in node] if isinstance(node, list) else node


def test_no_damaged_request_fails_the_gateway_or_reaches_its_log(gateway, shared_pipeline):
    chance, value = random.Random(21), f"value-{uuid.uuid4().hex}"
    odd_values = [
        *(None, True, -1, 2**70, 1e308, "", value, "\ud800", "\n\x1b", [], [[value]], {}),
        *({value: value}, {"$ref": 1}, {"$id": 1, "a": {"$ref": 1}}, {"redacted": True}),
    ]
    document = make_document([value])
    chunk = {"chunk_index": 0, "chunk_count": 2}
    statuses = set()
    for number in range(150):
        observation = make_observation(document["payload"], **(chunk if number % 2 else {}))
        text = json.dumps({"observations": [observation]}).encode()
        event = chance.choice((as_value, encode_v1))(make_event(document, checkpoint=value))
        for path, body in (
            (OBSERVATIONS_PATH, observations_body(reshaped(chance, observation, odd_values))),
            (OBSERVATIONS_PATH, gzip.compress(damaged(chance, text))),
            (OBSERVATIONS_PATH, damaged(chance, gzip.compress(text))),
            (EVENTS_PATH, events_body(damaged(chance, event))),
            (EVENTS_PATH, damaged(chance, events_body(event))),
        ):
            answer = gateway.post(path, body)
            assert value not in answer.text
            statuses.add(answer.status)
        with gateway.connect(damaged(chance, head(chance.choice(PATHS), len(text))) + text) as raw:
            raw.settimeout(0.1)  # After some damage, the gateway rightly waits for more.
            with suppress(socket.timeout):
                statuses.add(status_on(raw))
    assert {202, 400, 401, 422} <= statuses <= {202, 400, 401, 404, 405, 408, 413, 422, None}
    log = gateway.process.output
    assert not [each for each in (value, TOKEN[:16], "Traceback", "ERROR") if each in log], log
    shared_pipeline.drain()


def test_a_record_that_the_topic_cannot_take_gets_413(bare_pipeline):
    gateway = Gateway(bare_pipeline.create_topics(max_message_bytes=50_000))
    answer = gateway.post_events(make_event(), make_event(bytes(60_000)))
    assert (answer.status, answer.headers[MAX_RECORD_HEADER]) == (413, "50000")
    assert bare_pipeline.records() == []


def test_without_its_topic_it_is_alive_but_not_ready_and_then_recovers(bare_pipeline):
    gateway = Gateway(bare_pipeline)
    for answer in (gateway.post_observations(make_observation()), gateway.post_events()):
        assert (answer.status, answer.headers["Retry-After"]) == (503, "2")
    assert [gateway.get(path).status for path in ("/healthz", "/readyz")] == [200, 503]
    assert metric(gateway, "ready") == 0
    gateway.process.wait_for_output("topics create")
    bare_pipeline.create_topics()
    assert gateway.wait_until_ready().post_events(make_event()).status == 202


@pytest.mark.slow
def test_a_frozen_broker_means_503_and_an_idle_gateway_notices(java, tmp_path):
    with Cluster() as cluster, Pipeline(cluster.bootstrap, tmp_path) as pipeline:
        busy, idle = (
            Gateway(each, PUBLISH_TIMEOUT=2).wait_until_ready()
            for each in (pipeline.create_topics(), pipeline)
        )
        cluster.brokers[0].freeze()
        assert busy.post_observations(make_observation()).status == 503
        wait_for(lambda: idle.get("/readyz").status == 503, "the idle gateway to notice")
        cluster.brokers[0].thaw()
        for gateway in (busy, idle):
            assert gateway.wait_until_ready().post_events(make_event()).status == 202


def test_it_answers_what_has_begun_before_it_stops(pipeline):
    gateway = Gateway(pipeline).wait_until_ready()
    body = events_body(make_event())
    with gateway.connect(head(length=len(body), more="Expect: 100-continue\r\n")) as sender:
        assert status_on(sender) == 100
        with gateway.connect() as idle:
            wait_for(lambda: metric(gateway, "connections") >= 3, "the idle connection")
            gateway.process.popen.terminate()
            assert status_on(idle) is None
        with pytest.raises(ConnectionError):
            gateway.connect()
        sender.sendall(body)
        assert status_on(sender) == 202
    assert gateway.process.popen.wait(30) == 0
    assert len(pipeline.records()) == 1


def test_it_serves_tls_with_metrics_apart(shared_pipeline, tmp_path):
    authority, pem, port = trustme.CA(), tmp_path / "server.pem", free_port()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    gateway = Gateway(shared_pipeline, f"--tls-cert={pem}", f"--metrics-port={port}")
    assert "listening on https://127.0.0.1:" in gateway.process.output
    tls = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())

    def status(url, body=None):
        request = urllib.request.Request(url, body, {"Authorization": f"Bearer {TOKEN}"})
        try:
            return urllib.request.urlopen(request, context=tls, timeout=60).status
        except urllib.error.HTTPError as error:
            return error.code

    secure, plain = f"https://127.0.0.1:{gateway.port}", f"http://127.0.0.1:{port}"
    body = events_body(make_event())
    with gateway.connect(head()) as without_tls:
        assert not without_tls.recv(99).startswith(b"HTTP")
    assert [status(url + EVENTS_PATH, body) for url in (secure, plain)] == [202, 404]
    assert [status(url + "/metrics") for url in (secure, plain)] == [404, 200]


@pytest.mark.parametrize(
    ("options", "settings", "named"),
    [
        ((), {"GATEWAY_TOKENS": None}, "CONVALESCE_GATEWAY_TOKENS is not set"),
        ((), {"MASK": "emial"}, "CONVALESCE_MASK"),
        ((), {"DRY_RUN": "true"}, "CONVALESCE_DRY_RUN"),
        (("--tls-cert=absent.pem",), {}, "--tls-cert"),
    ],
)
def test_a_bad_setting_stops_it_from_starting(bare_pipeline, options, settings, named):
    done = bare_pipeline.run(
        "gateway", "--port=0", *options, **{"GATEWAY_TOKENS": TOKEN, **settings}
    )
    assert (done.returncode, named in done.stderr) == (2, True), done.stderr


def test_without_the_extra_the_command_names_it():
    script = "import sys; sys.modules['aiohttp'] = None; import convalesce_relay.__main__"
    done = subprocess.run([sys.executable, "-c", script, "gateway"], capture_output=True, text=True)
    assert (done.returncode, "convalesce-relay[gateway]" in done.stderr) == (2, True), done.stderr


def test_every_metric_is_in_the_guide_and_every_alert_has_its_metric(gateway):
    gateway.post_events(make_event())
    served = set(re.findall(r"# TYPE (convalesce_gateway_\w+)", gateway.get("/metrics").text))
    guide = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in served if f"`{name}`" not in guide and "_created" not in name] == []
    alerted = set(re.findall(r"convalesce_gateway_\w+", (ROOT / "deploy/alerts.yml").read_text()))
    assert alerted
    assert alerted <= served


def test_dev_shows_what_is_posted_to_its_gateway(tmp_path):
    dev = Process([*COMMAND, "dev", "--json"], foreign_environment(), tmp_path / "dev.log")
    try:
        dev.wait_for_output("#   export CONVALESCE_ENDPOINT")
        port, token = re.search(r"#   export \S+:(\d+) \w+INGEST_KEY=(\w+)", dev.output).groups()
        observation = make_observation()
        assert GatewayClient(int(port)).post_observations(observation, token=token).status == 202
        dev.wait_for_output(observation["observation_id"])
    finally:
        assert dev.stop() == 0


def test_check_knows_a_gateway_and_a_host_behind_one(gateway, shared_pipeline):
    def findings(**settings):
        done = shared_pipeline.run("check", "--json", INGEST_KEY=None, GROUP=None, **settings)
        return {each["check"]: each for each in json.loads(done.stdout)["checks"]}

    own = findings(GATEWAY_TOKENS=f"{SENDER}:{TOKEN}")
    assert {each["result"] for each in own.values()} == {"ok"}
    assert (own["tokens"]["detail"], "topic" in own) == (f"1 token for {SENDER}", True)

    route = {"KAFKA_BOOTSTRAP_SERVERS": None, "GATEWAY_URL": gateway.url}
    host = findings(**route, GATEWAY_TOKEN="wrong")
    assert (host["gateway"]["result"], "broker" in host) == ("fail", False)
    assert "CONVALESCE_GATEWAY_TOKEN" in host["gateway"]["detail"]
