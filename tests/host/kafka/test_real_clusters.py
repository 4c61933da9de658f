import time

import pytest
import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from convalesce_events.kafka.versions import client_is_at_least
from tests.support.events import ids_of
from tests.support.hosts import NO_KAFKA, checkpoint_document, finish, whole_from
from tests.support.loopback import TokenEndpoint
from tests.support.secure_kafka import PLAIN_PASSWORD, SCRAM_PASSWORD, pkcs8
from tests.support.waiting import wait_for

MODULES = "org.apache.kafka.common.security"


def from_file(host, text, **settings):
    file = host.pipeline.folder / "client.properties"
    file.write_text(text)
    return {"KAFKA_CONFIG_FILE": file, **NO_KAFKA, **settings}


def scram_file(secure, password=SCRAM_PASSWORD):
    return f"""
        # As a provider hands it out
        bootstrap.servers={secure.addresses["SASL_SSL"]}
        security.protocol=SASL_SSL
        sasl.mechanism=SCRAM-SHA-512
        sasl.jaas.config={MODULES}.scram.ScramLoginModule required \\
            username="host" \\
            password="{password}";
        ssl.truststore.type=PEM
        ssl.truststore.location={secure.ca_file}
        key.serializer=org.apache.kafka.common.serialization.StringSerializer
        client.dns.lookup=use_all_dns_ips
        session.timeout.ms=45000
        acks=1
    """


def plain(secure, **settings):
    return {
        "KAFKA_BOOTSTRAP_SERVERS": secure.addresses["SASL_PLAINTEXT"],
        "KAFKA_SECURITY_PROTOCOL": "sasl_plaintext",
        "KAFKA_SASL_MECHANISM": "plain",
        "KAFKA_SASL_USERNAME": "host",
        "KAFKA_SASL_PASSWORD": PLAIN_PASSWORD,
        **settings,
    }


def assert_publishes(host):
    result = host.emit()
    assert result["status"] == "published", result
    assert result["observation_id"] in host.ids()


def allow_only(pipeline, user, operation):
    binding = AclBinding(
        ResourceType.TOPIC,
        pipeline.topic,
        ResourcePatternType.LITERAL,
        f"User:{user}",
        "*",
        operation,
        AclPermissionType.ALLOW,
    )
    pipeline.admin.create_acls([binding])[binding].result(30)


@pytest.mark.needs_client("2.6.1")
def test_scram_over_tls_from_a_java_file(secure, secure_host):
    results, errors = finish(
        secure_host.start("publish()", **from_file(secure_host, scram_file(secure)))
    )
    assert secure_host.ids() == ids_of(results)
    assert errors == ""


@pytest.mark.needs_client("2.6.1")
def test_a_refused_password_spools_with_the_cause_until_the_file_is_mended(secure, secure_host):
    settings = from_file(secure_host, scram_file(secure, "wrong-s3cret"))
    [result], errors = finish(secure_host.start("publish()", **settings))
    assert result["status"] == "spooled"
    assert result["seconds"] < 10
    assert "refused the login" in result["cause"]
    assert "client.properties' line 6" in result["cause"]
    assert "s3cret" not in errors
    assert len(errors.splitlines()) == 1

    assert secure_host.configure(**settings).emit()["status"] == "spooled"
    assert "refused the login" in secure_host.flush().problem
    from_file(secure_host, scram_file(secure))
    assert_publishes(secure_host)


def test_a_password_over_tls_works_on_any_client(secure, secure_host):
    tls = {"KAFKA_SECURITY_PROTOCOL": "SASL_SSL", "KAFKA_SSL_CA_LOCATION": secure.ca_file}
    secure_host.configure(
        **plain(secure, KAFKA_BOOTSTRAP_SERVERS=secure.addresses["SASL_SSL"], **tls)
    )
    assert_publishes(secure_host)


@pytest.mark.skipif(client_is_at_least("2.6.1"), reason="this client can log in")
def test_a_client_too_old_for_scram_spools_and_names_the_version(secure, secure_host):
    result = secure_host.configure(**from_file(secure_host, scram_file(secure))).emit()
    assert (result["status"], "confluent-kafka 2.6.1" in result["cause"]) == ("spooled", True)


def test_plain_with_the_password_in_a_file_that_is_rotated(secure, secure_host, tmp_path):
    file = tmp_path / "password"
    file.write_text("expired\n")
    secure_host.configure(**plain(secure, KAFKA_SASL_PASSWORD=None, KAFKA_SASL_PASSWORD_FILE=file))
    assert "CONVALESCE_KAFKA_SASL_PASSWORD" in secure_host.emit()["cause"]
    file.write_text(f"{PLAIN_PASSWORD}\r\n")
    assert_publishes(secure_host)


@pytest.mark.parametrize("form", ["files", "pem keystore", "pkcs12", "inline"])
def test_mutual_tls(secure, secure_host, tmp_path, form):
    client = secure.authority.issue_cert("host.example")
    key, certificate = pkcs8(client), client.cert_chain_pems[0].bytes()
    bundle = pkcs12.serialize_key_and_certificates(
        b"host",
        serialization.load_pem_private_key(key, None),
        x509.load_pem_x509_certificate(certificate),
        None,
        serialization.BestAvailableEncryption(b"store-s3cret"),
    )
    files = {"key": key, "cert": certificate, "both.pem": key + certificate, "client.p12": bundle}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)

    def inline(pem):
        return " \\\n    ".join(pem.decode().splitlines())

    lines = {
        "files": f"ssl.key.location={tmp_path}/key\nssl.certificate.location={tmp_path}/cert",
        "pem keystore": f"ssl.keystore.type=PEM\nssl.keystore.location={tmp_path}/both.pem",
        "pkcs12": f"ssl.keystore.type=PKCS12\nssl.keystore.location={tmp_path}/client.p12\n"
        "ssl.keystore.password=store-s3cret\nssl.key.password=store-s3cret",
        "inline": f"ssl.keystore.key={inline(key)}\n"
        f"ssl.keystore.certificate.chain={inline(certificate)}",
    }[form]
    text = f"""
        bootstrap.servers={secure.addresses["SSL"]}
        security.protocol=SSL
        ssl.truststore.certificates={inline(secure.ca_file.read_bytes())}
        {lines}
    """
    assert_publishes(secure_host.configure(**from_file(secure_host, text)))


@pytest.mark.parametrize("secret", ["oauth-s3cret", "wrong-s3cret"])
def test_oauth_from_a_java_file(secure, secure_host, secret):
    with TokenEndpoint(login="host:oauth-s3cret") as tokens:
        text = f"""
            bootstrap.servers={secure.addresses["SASL_PLAINTEXT"]}
            security.protocol=SASL_PLAINTEXT
            sasl.mechanism=OAUTHBEARER
            sasl.oauthbearer.token.endpoint.url={tokens.url}/token
            sasl.login.callback.handler.class={MODULES}.oauthbearer.OAuthBearerLoginCallbackHandler
            sasl.jaas.config={MODULES}.oauthbearer.OAuthBearerLoginModule required \\
                clientId='host' clientSecret='{secret}' scope='kafka' extension_cluster='one';
        """
        [result], errors = finish(secure_host.start("publish()", **from_file(secure_host, text)))
    if secret == "oauth-s3cret":
        assert secure_host.ids() == [result["observation_id"]]
    else:
        assert "the OAuth login failed" in result["cause"]
        assert "s3cret" not in errors


@pytest.mark.parametrize(
    ("listener", "protocol", "trusted", "named"),
    [
        ("SASL_SSL", "SASL_SSL", False, "set CONVALESCE_KAFKA_SSL_CA_LOCATION"),
        ("SSL", "SSL", True, "CONVALESCE_KAFKA_SSL_CERTIFICATE_LOCATION"),
        ("PLAINTEXT", "SSL", True, "CONVALESCE_KAFKA_SECURITY_PROTOCOL"),
        ("SASL_SSL", "PLAINTEXT", True, "CONVALESCE_KAFKA_SECURITY_PROTOCOL"),
        ("SASL_PLAINTEXT", "PLAINTEXT", True, "CONVALESCE_KAFKA_SECURITY_PROTOCOL"),
        ("PLAINTEXT", "SASL_PLAINTEXT", True, "CONVALESCE_KAFKA_SECURITY_PROTOCOL"),
        ("SASL_SSL", "SASL_SSL", True, "CONVALESCE_KAFKA_SASL_MECHANISM"),
    ],
)
def test_each_mismatch_names_its_setting(
    secure, secure_host, tmp_path, listener, protocol, trusted, named
):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    settings = plain(
        secure,
        KAFKA_BOOTSTRAP_SERVERS=secure.addresses[listener],
        KAFKA_SECURITY_PROTOCOL=protocol,
        KAFKA_SSL_CA_LOCATION=secure.ca_file if trusted else tmp_path / "other.pem",
        KAFKA_SASL_MECHANISM="SCRAM-SHA-256" if named.endswith("MECHANISM") else "PLAIN",
        PUBLISH_TIMEOUT=1,
    )
    result = secure_host.configure(**settings).emit()
    assert result["status"] == "spooled"
    assert named in result["cause"]
    assert "\n" not in result["cause"]


@pytest.mark.parametrize(
    ("user", "operation"), [("other", AclOperation.WRITE), ("host", AclOperation.READ)]
)
def test_a_missing_acl_is_named(secure, secure_host, user, operation):
    allow_only(secure_host.pipeline, user, operation)
    secure_host.configure(**plain(secure))
    assert "an ACL is missing" in wait_for(lambda: secure_host.emit().get("cause"), "a refusal")


def test_a_host_that_may_only_write_finds_a_small_topics_limit_by_refusal(secure, secure_host):
    pipeline = secure_host.pipeline
    pipeline.topic += ".small"
    allow_only(pipeline, "host", AclOperation.WRITE)
    pipeline.create_topic(pipeline.topic, max_message_bytes=120_000)
    document = checkpoint_document(1, 20, 20_000)

    result = secure_host.configure(**plain(secure)).emit(document)

    assert result["status"] == "published"
    events = [
        e for e in secure_host.events() if str(e["observation_id"]) == result["observation_id"]
    ]
    assert whole_from(events) == document["payload"]
    again = secure_host.emit(document)
    assert set(secure_host.ids()[-2 * len(events) :]) == set(ids_of([result, again]))


def test_a_connection_closed_by_a_load_balancer_is_made_again(secure, secure_host):
    assert_publishes(secure_host.configure(**plain(secure, PUBLISH_TIMEOUT=None)))
    secure.balancer.close_connections()
    assert_publishes(secure_host)


def test_an_idle_connection_is_given_up_before_a_load_balancer_forgets_it(secure, secure_host):
    settings = plain(secure, PUBLISH_TIMEOUT=None, KAFKA_CONNECTIONS_MAX_IDLE_MS=300)
    assert_publishes(secure_host.configure(**settings))
    secure.balancer.forget_connections()
    time.sleep(2.5)
    assert_publishes(secure_host)


def test_a_connection_forgotten_in_use_costs_one_deadline(secure, secure_host):
    results = secure_host.configure(**plain(secure, PUBLISH_TIMEOUT=1)).emit_until_published()
    secure.balancer.forget_connections()
    results += secure_host.emit_until_published()
    secure_host.flush()
    assert "spooled" in [result["status"] for result in results]
    assert set(secure_host.ids()) == set(ids_of(results))


def test_only_the_chunks_that_were_not_acknowledged_are_spooled(secure, secure_host):
    settings = plain(secure, PUBLISH_TIMEOUT=1, MAX_BODY_BYTES=50_000)
    secure_host.configure(**settings).emit_until_published()
    document = checkpoint_document(2, 10, 15_000)
    secure.balancer.forget_connections_after(150_000)

    result = secure_host.emit(document)

    assert result["status"] == "spooled"
    spooled = len(secure_host.waiting_files())
    secure_host.flush()
    chunks = [event for event in secure_host.events() if event["chunk_count"]]
    assert spooled < chunks[0]["chunk_count"]
    assert whole_from(chunks) == document["payload"]
