"""Commands on a new broker that, like a hosted one, denies by default and caps its topics."""

import json
import os
import ssl
import subprocess
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from convalesce_events.errors import SetupProblem
from convalesce_events.kafka.settings import KafkaSettings
from convalesce_events.kafka.versions import client_is_at_least
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.topics import Topics, ensure_topic
from devtools import kafka as brokers
from devtools.jars import classpath
from tests.support.events import encode_v1, ids_of, make_event
from tests.support.hosts import Host
from tests.support.loopback import TokenEndpoint
from tests.support.operating import produce
from tests.support.pipeline import Pipeline
from tests.support.secure_kafka import pkcs8
from tests.support.waiting import wait_for

MODULES = "org.apache.kafka.common.security"
OAUTH = f'{MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="a";'


@pytest.fixture(scope="module")
def hosted(java, tmp_path_factory):
    """PLAINTEXT is for an administrator, SASL_SSL for IAM, and SASL_PLAINTEXT for other logins."""
    folder, authority = tmp_path_factory.mktemp("hosted"), trustme.CA()
    source = Path(__file__).with_name("Hosted.java")
    subprocess.run(
        ["javac", "-proc:none", "-cp", classpath("kafka"), "-d", folder, source], check=True
    )
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    (folder / "broker.pem").write_bytes(pkcs8(certificate) + certificate.cert_chain_pems[0].bytes())
    iam, login = "listener.name.sasl_ssl", "listener.name.sasl_plaintext"
    ports = {"SASL_SSL": brokers.free_port(), "SASL_PLAINTEXT": brokers.free_port()}
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "create.topic.policy.class.name": "Hosted$Caps",
        # As many as by default, so that coordinators are still loading when first asked.
        "offsets.topic.num.partitions": 50,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        f"{iam}.sasl.enabled.mechanisms": "OAUTHBEARER",
        f"{iam}.oauthbearer.sasl.jaas.config": OAUTH,
        f"{iam}.oauthbearer.sasl.server.callback.handler.class": "Hosted$Iam",
        f"{login}.sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
        f"{login}.oauthbearer.sasl.jaas.config": OAUTH,
        f"{login}.plain.sasl.jaas.config": (
            f'{MODULES}.plain.PlainLoginModule required user_relay="s3cret" user_host="s3cret";'
        ),
    }
    with brokers.Cluster(listeners=ports, properties=properties, plugins=folder) as cluster:
        addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
        yield SimpleNamespace(
            admin=cluster.bootstrap, addresses=addresses, authority=authority, ca=folder / "ca.pem"
        )


@pytest.fixture
def pipeline(hosted, tmp_path):
    with Pipeline(hosted.admin, tmp_path) as pipeline:
        yield pipeline


def login(hosted, user):
    return {
        "KAFKA_BOOTSTRAP_SERVERS": hosted.addresses["SASL_PLAINTEXT"],
        "KAFKA_SECURITY_PROTOCOL": "SASL_PLAINTEXT",
        "KAFKA_SASL_MECHANISM": "PLAIN",
        "KAFKA_SASL_USERNAME": user,
        "KAFKA_SASL_PASSWORD": "s3cret",
    }


def connect(settings):
    variables = {name.lower(): str(value) for name, value in settings.items()}
    return Cluster(KafkaSettings(variables), "test.reader")


def allow(pipeline, user, operations, name, kind=ResourceType.TOPIC):
    """A name that ends in * is a prefix."""
    pattern = ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL
    for operation in operations.split():
        fields = (kind, name.rstrip("*"), pattern, f"User:{user}", "*", AclOperation[operation])
        binding = AclBinding(*fields, AclPermissionType.ALLOW)
        pipeline.admin.create_acls([binding])[binding].result(30)
    ours = AclBindingFilter(*fields, AclPermissionType.ALLOW)
    wait_for(lambda: pipeline.admin.describe_acls(ours).result(30), "the broker to have the ACL")


def allow_as_documented(pipeline, user):
    allow(pipeline, user, "READ DESCRIBE_CONFIGS", f"{pipeline.topic}*")
    allow(pipeline, user, "WRITE", f"{pipeline.topic}.*")
    allow(pipeline, user, "READ", f"{pipeline.group}*", ResourceType.GROUP)


def checked(pipeline, role, **settings):
    report = json.loads(pipeline.run("check", "--json", "--role", role, **settings).stdout)
    return {each["check"]: f"{each['result']} {each['detail']}" for each in report["checks"]}


def not_ok(findings):
    return {check: text for check, text in findings.items() if not text.startswith("ok")}


def test_the_first_commands_on_a_new_cluster_wait_for_its_coordinators(pipeline):
    assert pipeline.run("topics", "create").returncode == 0
    commands = [pipeline.start(name) for name in ("check", "status", "status")]
    assert [each.popen.wait(100) for each in commands] == [0, 0, 0], [c.output for c in commands]


@pytest.mark.parametrize("cap", [8_388_608, 2_097_164, 1_046_528])
def test_topics_are_created_within_a_services_caps(pipeline, cap):
    topic = f"capped.{cap}.{uuid.uuid4().hex}"
    done = pipeline.run("topics", "create", "--partitions=2", TOPIC=topic)
    assert (done.returncode, done.stdout.count("Created")) == (0, 4), done.stderr
    assert "min.insync.replicas" in done.stdout
    cluster = connect({"KAFKA_BOOTSTRAP_SERVERS": pipeline.bootstrap})
    events, letters, state = (cluster.topic_config(topic + end) for end in ("", ".dlq", ".state"))
    assert 0.95 * cap < int(letters["max.message.bytes"]) <= cap
    assert int(events["max.message.bytes"]) == int(letters["max.message.bytes"]) - 8_192
    assert (events["message.timestamp.type"], letters["retention.ms"]) == ("LogAppendTime", "-1")
    assert state["cleanup.policy"] == "compact"


def test_a_size_that_was_asked_for_is_not_given_up_silently(pipeline):
    done = pipeline.run("topics", "create", "--max-message-bytes=4000000", TOPIC="capped.2097164.a")
    assert (done.returncode, "Not on this plan" in done.stderr) == (1, True)


@pytest.mark.needs_client("2.12")
def test_check_names_each_missing_acl_until_the_documented_ones_are_given(hosted, pipeline):
    relay, topic = login(hosted, "relay"), pipeline.topic
    assert f"Create on topic {topic}.dlq" in pipeline.run("topics", "create", **relay).stderr
    pipeline.run("topics", "create", "--partitions=1")
    assert f"Read on topic {topic}" in checked(pipeline, "relay", **relay)["topic"]

    allow(pipeline, "relay", "READ", topic)
    allow(pipeline, "relay", "READ", f"{topic}.dlq")
    findings = checked(pipeline, "relay", **relay)
    assert findings["topic"].startswith("warn")
    assert f"DescribeConfigs on topic {topic}" in findings["topic"]
    assert findings["dead letters"].endswith(f"user Write on topic {topic}.dlq")
    assert findings["state"].endswith(f"Read and Write on topic {topic}.state")
    assert findings["group"].endswith(f"Read on group {pipeline.group}")

    allow_as_documented(pipeline, "relay")
    assert not_ok(checked(pipeline, "relay", **relay)) == {}
    events = [make_event()]
    pipeline.publish([*events, b"bad"])
    pipeline.drain(**relay, KAFKA_GROUP_PROTOCOL="consumer")
    assert ids_of(pipeline.receiver.observations) == ids_of(events)
    status = json.loads(pipeline.run("status", "--json", **relay).stdout)
    assert (status["lag"], status["dead_letters"]) == (0, 1)
    for command in (
        f"trace {events[0]['observation_id']}",
        "replay --since 1h",
        "dlq discard 0:0 --yes",
        "policy clear",
    ):
        done = pipeline.run(*command.split(), **relay)
        assert done.returncode in (0, 3), (command, done.stderr)


@pytest.mark.needs_client("2.15.1")
def test_settled_letters_are_deleted_once_the_user_may(hosted, pipeline):
    relay = login(hosted, "relay")
    pipeline.create_topics()
    allow_as_documented(pipeline, "relay")
    produce(pipeline, pipeline.dead_letter_topic, [{"value": each} for each in "abc"])
    done = pipeline.run("dlq", "discard", "0:1", "--yes", **relay)
    assert (done.returncode, "Delete on topic" in done.stderr) == (0, True)
    assert [each.value() for each in pipeline.dead_letters()] == [b"a", b"b", b"c", None]
    allow(pipeline, "relay", "DELETE", pipeline.dead_letter_topic)
    pipeline.run("dlq", "discard", "0:2", "--yes", **relay)
    assert [each.value() for each in pipeline.dead_letters()] == [b"a"]


@pytest.mark.needs_client("2.15.1")
def test_a_purge_only_blocks_until_the_user_may_delete(hosted, pipeline):
    relay = login(hosted, "relay")
    pipeline.create_topics()
    pipeline.publish([make_event()])
    pipeline.drain()
    allow_as_documented(pipeline, "relay")
    done = pipeline.run("purge", "--since", "1h", "--yes", **relay)
    assert (done.returncode, "Delete on topic" in done.stdout) == (3, True)
    allow(pipeline, "relay", "DELETE", pipeline.topic)
    assert pipeline.run("purge", "--since", "1h", "--yes", **relay).returncode == 0
    assert pipeline.records() == []


def test_a_relay_with_acls_for_the_events_topic_alone_holds_and_names_the_upgrade(hosted, pipeline):
    pipeline.create_topic(pipeline.topic)
    pipeline.create_topic(pipeline.dead_letter_topic)
    allow(pipeline, "relay", "READ", pipeline.topic)
    allow(pipeline, "relay", "WRITE", pipeline.dead_letter_topic)
    allow(pipeline, "relay", "READ", pipeline.group, ResourceType.GROUP)
    pipeline.publish([make_event()])
    relay = pipeline.start("run", **login(hosted, "relay"))
    relay.wait_for_output("`convalesce-relay topics create`")
    assert f"Read and Write on topics {pipeline.topic}.state and" in relay.output
    assert pipeline.receiver.observations == []

    pipeline.run("topics", "create")
    for name in ("state", "receipts"):
        allow(pipeline, "relay", "READ WRITE", f"{pipeline.topic}.{name}")
    pipeline.publish([b"bad"])
    wait_for(lambda: pipeline.committed() == 2, "both records to be settled")
    assert len(pipeline.received(1)) == len(pipeline.dead_letters()) == 1


@pytest.mark.slow
def test_a_missing_group_acl_is_named_each_time_until_it_is_given(hosted, pipeline):
    pipeline.create_topic(pipeline.topic)
    allow(pipeline, "relay", "READ", pipeline.topic)
    cluster = connect(login(hosted, "relay"))
    for _ in range(2):
        with pytest.raises(SetupProblem, match=f"Read on group {pipeline.group}"):
            cluster.committed(pipeline.group, pipeline.topic, [0])
    allow(pipeline, "relay", "READ", pipeline.group, ResourceType.GROUP)
    assert cluster.committed(pipeline.group, pipeline.topic, [0]) == {}


@pytest.mark.parametrize("operations", ["", pytest.param("DESCRIBE", marks=pytest.mark.slow)])
def test_a_relay_that_may_not_join_its_group_holds_until_it_may(hosted, pipeline, operations):
    pipeline.create_topics().publish([make_event()])
    allow(pipeline, "relay", "READ", f"{pipeline.topic}*")
    allow(pipeline, "relay", "WRITE", f"{pipeline.topic}.*")
    if operations:
        allow(pipeline, "relay", operations, pipeline.group, ResourceType.GROUP)
    relay = pipeline.start("run", **login(hosted, "relay"))
    relay.wait_for_output("holding: an ACL is missing")
    assert f"Read on group {pipeline.group}" in relay.output
    allow(pipeline, "relay", "READ", pipeline.group, ResourceType.GROUP)
    assert len(pipeline.received(1)) == 1
    relay.wait_for_output("no longer holding")


def test_a_host_needs_only_write(hosted, pipeline):
    host = login(hosted, "host")
    pipeline.run("topics", "create", "--partitions=1")
    allow(pipeline, "host", "DESCRIBE_CONFIGS DESCRIBE", pipeline.topic)
    assert checked(pipeline, "host", **host)["topic"].endswith(f"Write on topic {pipeline.topic}")
    allow(pipeline, "host", "WRITE", pipeline.topic)
    assert not_ok(checked(pipeline, "host", **host)) == {}


def test_a_relay_creates_its_state_topic_where_it_may_and_else_names_the_fix(hosted, pipeline):
    relay, topics = login(hosted, "relay"), Topics(pipeline.topic)
    pipeline.create_topic(topics.events)
    allow(pipeline, "relay", "READ", topics.events)
    cluster = connect(relay)
    for granted in ("", "READ WRITE"):
        if granted:
            allow(pipeline, "relay", granted, topics.state)
        with pytest.raises(SetupProblem, match=r"`convalesce-relay topics create`.*Read and Write"):
            ensure_topic(cluster, topics, topics.state)
    assert checked(pipeline, "relay", **relay)["state"].startswith("fail")

    allow(pipeline, "relay", "CREATE", topics.state)
    assert checked(pipeline, "relay", **relay)["state"].startswith("warn")
    assert [ensure_topic(cluster, topics, topics.state) for _ in range(2)] == [True, False]
    # Reading takes no right to any group.
    cluster.write(topics.state, [(b"key", b"value")])
    assert len(list(cluster.read(topics.state, cluster.spans(topics.state)))) == 1


def test_a_relay_with_acls_for_the_events_topic_alone_holds_until_it_has_its_state(
    hosted, pipeline
):
    for topic in (pipeline.topic, pipeline.dead_letter_topic):
        pipeline.create_topic(topic)
        allow(pipeline, "relay", "READ WRITE", topic)
    allow(pipeline, "relay", "READ", f"{pipeline.group}*", ResourceType.GROUP)
    pipeline.publish([encode_v1(make_event())])
    relay = pipeline.start("run", **login(hosted, "relay"))
    relay.wait_for_output("`convalesce-relay topics create`")
    acls = f"Read and Write on topics {pipeline.state_topic} and {pipeline.receipts_topic}"
    assert acls in relay.output
    assert pipeline.run("topics", "create").returncode == 0
    replay = pipeline.run("replay", "--since", "1h", **login(hosted, "relay"))
    assert f"Read on topic {pipeline.state_topic}" in replay.stderr
    assert pipeline.receiver.observations == []
    for topic in (pipeline.state_topic, pipeline.receipts_topic):
        allow(pipeline, "relay", "READ WRITE", topic)
    pipeline.received(1)


@pytest.mark.parametrize("trusted_by", ["the system", "the brokers' CA", "nobody"])
@pytest.mark.needs_client("2.11")
def test_an_oauth_token_comes_over_https(hosted, monkeypatch, trusted_by):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    hosted.authority.issue_cert("127.0.0.1").configure_cert(tls)
    if trusted_by == "the system":
        monkeypatch.setenv("SSL_CERT_FILE", str(hosted.ca))
    with TokenEndpoint(login="host:s3cret", tls=tls) as tokens:
        cluster = connect(
            {
                "KAFKA_BOOTSTRAP_SERVERS": hosted.addresses["SASL_PLAINTEXT"],
                "KAFKA_SECURITY_PROTOCOL": "SASL_PLAINTEXT",
                "KAFKA_SASL_MECHANISM": "OAUTHBEARER",
                "KAFKA_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL": tokens.url,
                "KAFKA_SASL_OAUTHBEARER_CLIENT_ID": "host",
                "KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET": "s3cret",
                **({"KAFKA_SSL_CA_LOCATION": hosted.ca} if trusted_by == "the brokers' CA" else {}),
            }
        )
        if trusted_by == "nobody":
            with pytest.raises(SetupProblem, match="CONVALESCE_KAFKA_HTTPS_CA_LOCATION"):
                cluster.metadata("any")
        else:
            assert cluster.metadata("any").brokers


@pytest.fixture
def iam(hosted, tmp_path, monkeypatch):
    """Settings for a Java file as AWS hands it out, and made-up keys in profiles of their own."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    (tmp_path / "aws").write_text(
        "".join(
            f"[{name}]\naws_access_key_id={name}\naws_secret_access_key=made-up\n"
            for name in ("default", "unknown")
        )
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws"))
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")

    def settings(options=""):
        (tmp_path / "client.properties").write_text(
            f"""security.protocol=SASL_SSL
            sasl.mechanism=AWS_MSK_IAM
            sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required {options};
            sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler
            """
        )
        return {
            "KAFKA_CONFIG_FILE": tmp_path / "client.properties",
            "KAFKA_BOOTSTRAP_SERVERS": hosted.addresses["SASL_SSL"],
            "KAFKA_SSL_CA_LOCATION": hosted.ca,
        }

    return settings


def test_a_host_and_a_relay_sign_in_with_iam(pipeline, iam, monkeypatch):
    pipeline.run("topics", "create", "--partitions=1")
    allow_as_documented(pipeline, "default@eu-west-1")
    allow(pipeline, "default@eu-west-1", "WRITE", pipeline.topic)
    result = Host(pipeline, monkeypatch).configure(**iam()).emit()
    assert result["status"] == "published", result
    if not client_is_at_least("2.13"):
        assert "needs confluent-kafka 2.13" in pipeline.run("run", "--drain", **iam()).stderr
        return
    pipeline.drain(**iam())
    assert ids_of(pipeline.receiver.observations) == [result["observation_id"]]


@pytest.mark.parametrize(
    ("profile", "fix"),
    [
        ("unknown", "allow it kafka-cluster:Connect"),
        ("absent", "no AWS credentials"),
    ],
)
def test_a_failed_iam_login_names_its_fix(pipeline, iam, profile, fix):
    done = pipeline.run("status", **iam(f'awsProfileName="{profile}"'))
    assert fix in done.stderr
