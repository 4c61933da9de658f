import json
import socket
import ssl
import threading
import time
from functools import partial

import pytest
import trustme

from convalesce_events.codec import (
    SCHEMA_TEXT,
    decode,
    encode,
    schema_fingerprint,
    with_registry_framing,
)
from convalesce_events.errors import SettingsError, SetupProblem, Unreadable
from convalesce_events.kafka.registry import Registry
from devtools.kafka import free_port
from tests.support.events import V1_TEXT, encode_v1, make_event
from tests.support.loopback import StandInRegistry

pytestmark = pytest.mark.needs_client("2.8")


@pytest.fixture
def server():
    with StandInRegistry() as server:
        yield server


def registry_at(url, **more):
    given = {"url": url, **more}
    return Registry.from_variables({f"schema_registry_{name}": given[name] for name in given})


def test_there_is_none_unless_a_url_is_set():
    assert Registry.from_variables({"kafka_bootstrap_servers": "127.0.0.1:9"}) is None


def test_a_registered_id_gives_our_fingerprint_and_is_asked_for_once(server):
    schema_id = registry_at(server.url).register("events")
    server.requests.clear()
    registry = registry_at(server.url)
    assert [registry.lookup(schema_id) for _ in range(3)] == [schema_fingerprint(SCHEMA_TEXT)] * 3
    assert len(server.requests) == 1


def test_a_schema_that_is_already_there_needs_no_right_to_write(server):
    first = registry_at(server.url).register("events")
    server.requests.clear()
    assert registry_at(server.url).register("events") == first
    assert server.requests == [("POST", "/subjects/events-value")]


def test_an_unknown_id_is_unreadable_and_remembered_for_a_while(server, monkeypatch):
    registry = registry_at(server.url)
    for _ in range(3):
        with pytest.raises(Unreadable, match="not in the registry"):
            registry.lookup(server.FIRST_ID)
    assert len(server.requests) == 1

    server.add(SCHEMA_TEXT)
    later = time.monotonic() + 60
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert registry.lookup(server.FIRST_ID) == schema_fingerprint(SCHEMA_TEXT)


class Karapace(StandInRegistry):
    """Looks up by exact text, and answers for what a user may not see as if it were missing."""

    def __init__(self):
        super().__init__(login="user:s3cret")
        self.versions, self.rights = [], {"read", "write"}

    def answer(self, method, path, body):
        missing = 404, {"error_code": 40401, "message": "Subject not found"}
        numbers = self.versions if "read" in self.rights else []
        if path == "/subjects":
            return 200, ["another-value"] + ["events-value"] * bool(numbers)
        if path.startswith("/schemas/ids/") and not numbers:
            return 404, {"error_code": 40403, "message": "Schema not found"}
        if (method, path) == ("POST", "/subjects/events-value/versions"):
            if "write" not in self.rights:
                return missing
            self.versions.append(self.add(json.loads(body)["schema"]))
            return 200, {"id": self.versions[-1]}
        if (method, path) == ("POST", "/subjects/events-value"):
            return 404, {"error_code": 40403, "message": "Schema not found"}
        if path == "/subjects/events-value/versions":
            return (200, list(range(1, len(numbers) + 1))) if numbers else missing
        if path.startswith("/subjects/events-value/versions/"):
            version = int(path.rpartition("/")[2])
            number = numbers[version - 1]
            return 200, dict(
                self.schemas[number], subject="events-value", version=version, id=number
            )
        return super().answer(method, path, body)

    def client(self):
        return registry_at(self.url, username="user", password="s3cret")


def test_a_schema_that_the_user_may_not_read_holds_and_is_not_taken_for_unknown():
    with Karapace() as server:
        schema_id, registry = server.client().register("events"), server.client()
        server.rights = set()
        for call in (
            lambda: registry.lookup(schema_id, "events"),
            lambda: registry.check("events"),
        ):
            with pytest.raises(SetupProblem, match="no subject events-value: allow it to read"):
                call()
        server.rights = {"read"}
        assert registry.lookup(schema_id, "events") == schema_fingerprint(SCHEMA_TEXT)
        with pytest.raises(Unreadable, match="not in the registry"):
            registry.lookup(schema_id + 1, "events")


def test_a_read_only_host_finds_its_schema_by_canonical_form_among_other_versions():
    edited = json.dumps({**json.loads(SCHEMA_TEXT), "doc": "Reworded."})
    with Karapace() as server:
        server.rights = {"read"}
        server.versions = [server.add('"string"')]
        with pytest.raises(SetupProblem, match="`convalesce-relay topics create` registers it"):
            server.client().register("events")
        server.versions += [server.add(edited), server.add("{}", "JSON")]
        assert server.client().register("events") == server.versions[1]


def test_a_read_only_host_with_only_the_first_releases_schema_is_told_to_create_topics():
    with Karapace() as server:
        server.rights, server.versions = {"read"}, [server.add(V1_TEXT)]
        registry, event = server.client(), make_event()
        with pytest.raises(SetupProblem, match="`convalesce-relay topics create` registers it"):
            registry.register("events")
        assert decode(with_registry_framing(encode_v1(event), server.versions[0]), registry.lookup)


def test_another_programs_record_is_unreadable_whatever_the_registry_hides():
    with Karapace() as server:
        lookup = partial(server.client().lookup, topic="events")
        with pytest.raises(Unreadable, match="not an Avro event"):
            decode(b"\0\0\0\0\7\x0aorder", lookup)
        with pytest.raises(SetupProblem, match="no subject"):
            decode(with_registry_framing(encode(make_event()), 7), lookup)


def test_an_answer_that_trickles_is_given_up(monkeypatch):
    monkeypatch.setattr("convalesce_events.kafka.registry._DEADLINE_SECONDS", 0.5)
    done = threading.Event()

    def trickle(listener):
        with listener.accept()[0] as client:
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n")
            while not done.wait(0.1):
                client.sendall(b" ")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, args=(listener,), daemon=True).start()
        with pytest.raises(SetupProblem, match="did not finish answering"):
            registry_at(f"http://127.0.0.1:{listener.getsockname()[1]}").lookup(1)
        done.set()


def test_only_so_many_ids_are_remembered(server):
    registry = registry_at(server.url)
    schema_id = server.add(SCHEMA_TEXT)
    registry.lookup(schema_id)
    for number in range(2_000):
        with pytest.raises(Unreadable, match="out of range"):
            registry.lookup(2**31 + number)
    registry.lookup(schema_id)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("text", "kind"),
    [('syntax = "proto3";', "PROTOBUF"), ("{}", "JSON"), ('"a.Reference"', "AVRO")],
)
def test_a_schema_that_cannot_be_ours_is_unreadable(server, text, kind):
    with pytest.raises(Unreadable, match="Avro schema"):
        registry_at(server.url).lookup(server.add(text, kind))


@pytest.mark.parametrize(
    "forced",
    [None, (200, b"<html>sign in</html>"), (200, {"ok": True}), (404, b"<html>"), (500, b"oops")],
    ids=["wrong path", "a page", "other JSON", "a 404 page", "failing"],
)
def test_a_wrong_url_is_a_setup_problem_and_never_an_unknown_id(server, forced):
    server.forced = forced
    registry = registry_at(f"{server.url}/wrong")
    for call in (registry.check, lambda: registry.lookup(1), lambda: registry.register("events")):
        with pytest.raises(SetupProblem, match="Schema Registry"):
            call()


def test_an_unreachable_registry_is_named_without_its_password():
    with pytest.raises(SetupProblem, match="CONVALESCE_SCHEMA_REGISTRY_URL") as problem:
        registry_at(f"http://user:s3cret@127.0.0.1:{free_port()}").lookup(1)
    assert "s3cret" not in str(problem.value)


def test_a_registry_that_hangs_is_given_up_in_seconds(server):
    server.running.clear()
    start = time.monotonic()
    with pytest.raises(SetupProblem, match="cannot be reached"):
        registry_at(server.url).lookup(1)
    assert time.monotonic() - start < 8


@pytest.mark.parametrize(
    "lines",
    [
        "basic.auth.credentials.source=USER_INFO\nbasic.auth.user.info=key:s3:cret",
        "schema.registry.basic.auth.user.info=key:s3:cret",
        "basic.auth.credentials.source=SASL_INHERIT\nsasl.username=key\nsasl.password=s3:cret",
    ],
)
def test_the_login_comes_from_a_providers_file_or_from_variables(server, tmp_path, lines):
    server.login = "key:s3:cret"
    file = tmp_path / "client.properties"
    file.write_text(f"schema.registry.url={server.url}\n{lines}\n")
    assert Registry.from_variables({"kafka_config_file": str(file)}).register("events")
    assert registry_at(server.url, username="key", password="s3:cret").register("events")
    wrong = {"kafka_config_file": str(file), "schema_registry_password": "old"}
    with pytest.raises(SetupProblem, match=r"401.*CONVALESCE_SCHEMA_REGISTRY_PASSWORD"):
        Registry.from_variables(wrong).check()


def test_a_private_ca(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with StandInRegistry(tls=tls) as server:
        with pytest.raises(SetupProblem, match="CONVALESCE_SCHEMA_REGISTRY_SSL_CA_LOCATION"):
            registry_at(server.url).check()
        assert registry_at(server.url, ssl_ca_location=str(tmp_path / "ca.pem")).register("events")


@pytest.mark.parametrize(
    ("url", "more", "named"),
    [
        ("user:s3cret@127.0.0.1:8081", {}, "CONVALESCE_SCHEMA_REGISTRY_URL is not valid"),
        ("http://127.0.0.1:9", {"password": "s3cret"}, "CONVALESCE_SCHEMA_REGISTRY_USERNAME"),
        ("http://a:s3cret@127.0.0.1:9", {"username": "a", "password": "b"}, "the login once"),
        ("https://127.0.0.1:9", {"ssl_ca_location": "/no/such/file"}, "SSL_CA_LOCATION"),
    ],
)
def test_bad_settings_are_named_and_not_echoed(url, more, named):
    with pytest.raises(SettingsError, match=named) as refusal:
        registry_at(url, **more)
    assert "s3cret" not in str(refusal.value)
