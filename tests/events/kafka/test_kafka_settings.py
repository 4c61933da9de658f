import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from convalesce_events.errors import SettingsError
from convalesce_events.kafka.settings import KafkaSettings

SASL = {"security_protocol": "SASL_SSL", "sasl_mechanism": "PLAIN", "sasl_username": "host"}
RELAY_DEFAULTS = {
    "fetch.max.bytes": 8 * 1024 * 1024,
    "reconnect.backoff.ms": 20,
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 15_000,
    "heartbeat.interval.ms": 1_000,
}


def settings(**properties):
    given = {"bootstrap_servers": "127.0.0.1:9", **properties}
    return KafkaSettings({f"kafka_{name}": value for name, value in given.items()})


def test_users_win_over_defaults_and_guarantees_win_over_users_under_either_name():
    config = settings(
        queue_buffering_max_ms="7",
        request_required_acks="0",
        allow_auto_create_topics="true",
        transactional_id="theirs",
    ).config("producer", defaults={"linger.ms": 1, "batch.size": 5}, required={"acks": "all"})
    assert (config["linger.ms"], config["batch.size"], config["acks"]) == ("7", 5, "all")
    assert config["allow.auto.create.topics"] is False
    assert not {"request.required.acks", "transactional.id"} & set(config)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("message.max.bytes", "20000000"),
        ("message.max.bytes", "200000000"),
        ("receive.message.max.bytes", "2000000"),
        ("reconnect.backoff.ms", "30000"),
        ("reconnect.backoff.max.ms", "10"),
        ("max.poll.interval.ms", "2000"),
        ("heartbeat.interval.ms", "20000"),
        ("session.timeout.ms", "1500"),
    ],
)
def test_a_users_setting_moves_the_defaults_that_depend_on_it(name, value):
    config = settings(**{name.replace(".", "_"): value}).config(
        "consumer", defaults=RELAY_DEFAULTS, required={"group.id": "test"}
    )
    Consumer(config).close()
    assert config[name] == value
    assert 3 * int(config["heartbeat.interval.ms"]) <= int(config["session.timeout.ms"])


@pytest.mark.parametrize("defaults", [{}, RELAY_DEFAULTS])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_poll_interval_ms", "30000"),
        ("session_timeout_ms", "600000"),
        ("fetch_max_bytes", "524288"),
    ],
)
def test_a_users_setting_moves_librdkafkas_own_defaults_too(name, value, defaults):
    config = settings(**{name: value}).config(
        "consumer", defaults=defaults, required={"group.id": "test"}
    )
    Consumer(config).close()
    assert config[name.replace("_", ".")] == value


@pytest.mark.needs_client("2.12")
def test_the_new_group_protocol_drops_what_the_broker_decides_even_from_a_providers_file():
    config = settings(group_protocol="CONSUMER", session_timeout_ms="45000").config(
        "consumer", defaults=RELAY_DEFAULTS, required={"group.id": "test"}
    )
    Consumer(config).close()
    assert config["group.protocol"] == "CONSUMER"


def test_idle_connections_are_closed_before_a_load_balancers_four_minutes():
    config = settings().config("consumer", defaults={}, required={})
    assert config["socket.keepalive.enable"]
    assert 0 < config["connections.max.idle.ms"] < 240_000


@pytest.mark.parametrize(
    ("role", "client", "kept"),
    [
        ("producer", Producer, "compression.type"),
        ("consumer", Consumer, "session.timeout.ms"),
        ("admin", AdminClient, "client.rack"),
    ],
)
def test_each_role_gets_only_its_own_properties(capfd, role, client, kept):
    shared = settings(
        acks="all",
        linger_ms="5",
        retries="3",
        compression_type="lz4",
        request_timeout_ms="30000",
        delivery_timeout_ms="60000",
        enable_idempotence="false",
        group_id="theirs",
        session_timeout_ms="45000",
        auto_offset_reset="latest",
        enable_auto_commit="false",
        fetch_min_bytes="1",
        isolation_level="read_committed",
        client_rack="a",
        log_level="4",
    )
    config = shared.config(role, defaults={}, required={})
    client(config)
    assert kept in config
    assert "CONFWARN" not in capfd.readouterr().err

    client({**config, "session.timeout.ms": 45000, "linger.ms": 5})
    assert "CONFWARN" in capfd.readouterr().err


@pytest.mark.parametrize("servers", ["PLAINTEXT://127.0.0.1:9", "[::1]:9, localhost,"])
def test_the_ways_of_listing_brokers(servers):
    assert settings(bootstrap_servers=servers).bootstrap_servers == servers


def test_kubernetes_service_links_are_not_taken_for_properties():
    links = settings(port="tcp://10.0.0.1:9092", service_host="10.0.0.1", port_9092_tcp_port="9092")
    assert links.config("admin", defaults={}, required={}) == settings().config(
        "admin", defaults={}, required={}
    )


@pytest.mark.parametrize(
    ("properties", "named"),
    [
        (
            {"sasl_pasword": "s3cret"},
            "CONVALESCE_KAFKA_SASL_PASWORD is not a Kafka client property",
        ),
        ({"bootstrap_servers": "https://127.0.0.1:9"}, "BOOTSTRAP_SERVERS is not valid"),
        ({"bootstrap_servers": "host:s3cret@127.0.0.1:9"}, "BOOTSTRAP_SERVERS is not valid"),
        ({"acks": "s3cret"}, "CONVALESCE_KAFKA_ACKS is not valid"),
        ({"error_cb": "s3cret"}, "CONVALESCE_KAFKA_ERROR_CB is not"),
        ({"logger": "s3cret"}, "CONVALESCE_KAFKA_LOGGER is not"),
        ({"security_protocol": "SASL_SSL"}, "CONVALESCE_KAFKA_SASL_MECHANISM is not set"),
        ({**SASL, "sasl_mechanism": "s3cret"}, "CONVALESCE_KAFKA_SASL_MECHANISM is not valid"),
        (SASL, "CONVALESCE_KAFKA_SASL_PASSWORD is not set"),
        ({"security_protocol": "SSL", "ssl_ca_location": "/no/ca"}, "SSL_CA_LOCATION: '/no/ca'"),
        ({"security_protocol": "SSL", "ssl_key_location": "-----BEGIN s3cret"}, "SSL_KEY_LOCATION"),
    ],
)
def test_a_bad_property_is_named_and_not_echoed(properties, named):
    with pytest.raises(SettingsError) as refusal:
        settings(**properties)
    assert named in str(refusal.value)
    assert "s3cret" not in str(refusal.value)


def test_a_ca_file_that_is_not_pem_is_explained(tmp_path, capfd):
    (tmp_path / "ca.jks").write_bytes(b"\xfe\xed\xfe\xed")
    kafka = settings(security_protocol="SSL", ssl_ca_location=str(tmp_path / "ca.jks"))
    with pytest.raises(KafkaException) as failure:
        Producer(kafka.config("producer", defaults={}, required={}))
    assert "CONVALESCE_KAFKA_SSL_CA_LOCATION" in kafka.explain(failure.value.args[0])
    assert capfd.readouterr().err == ""


def test_an_explanation_is_one_printable_line_without_secrets():
    error = KafkaError(KafkaError._AUTHENTICATION, "no such login:\n\x1b[31m host/s3cret")
    text = settings(**SASL, sasl_password="s3cret").explain(error)
    assert "CONVALESCE_KAFKA_SASL_PASSWORD" in text
    assert "host/***" in text
    assert text.isprintable()


def test_silence_under_oauth_also_points_at_the_token_endpoint():
    silence = KafkaError(KafkaError._TIMED_OUT)
    oauth = settings(sasl_oauthbearer_token_endpoint_url="http://127.0.0.1:9")
    assert "TOKEN_ENDPOINT_URL" in oauth.explain(silence)
    assert "TOKEN_ENDPOINT_URL" not in settings().explain(silence)
