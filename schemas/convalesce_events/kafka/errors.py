"""Gives the fix for each of librdkafka's errors. `<a.property>` stands for where it was set."""

import re
from typing import Any, Optional

from confluent_kafka import KafkaError

_UNREACHABLE = "Kafka cannot be reached: check <bootstrap.servers>, and that the brokers are up"
# A broker that expects TLS or a login just hangs up on a client without them.
_NO_CONNECTION = (
    "no connection to Kafka lasts: check <bootstrap.servers>, that the brokers are up, "
    "and that <security.protocol> is what their port expects"
)
_SILENT = "Kafka did not answer in time: check <bootstrap.servers>, and that the brokers are up"
_NO_TOPIC = (
    "the topic does not exist: give CONVALESCE_TOPIC the same value on hosts and relays, "
    "and if it has that already, run `convalesce-relay topics create`"
)
_FEW_REPLICAS = (
    "too few replicas are in sync: check the brokers and the topic's min.insync.replicas"
)
_WRONG_LOGIN = "Kafka refused the login: check <sasl.username> and <sasl.password>"

# librdkafka gives a few codes to many causes, and tells them apart only in its text.
_BY_TEXT = {
    r"(OIDC|OAUTHBEARER token).*certificate": (
        "the token endpoint's certificate is not trusted: set <https.ca.location> to its CA's "
        "PEM file, which needs confluent-kafka 2.11 or later"
    ),
    r"(ssl\.ca\.\w+|ssl\.certificate\.\w+) failed": (
        "a certificate cannot be read: <ssl.ca.location> and <ssl.certificate.location> "
        "must be PEM files"
    ),
    r"ssl\.key\.\w+ failed|Private key check failed": (
        "the client key cannot be used: check <ssl.key.location> and <ssl.key.password>"
    ),
    r"PKCS#12|ssl\.keystore\.location": (
        "the keystore cannot be read: <ssl.keystore.location> must be a PKCS12 file "
        "that <ssl.keystore.password> opens"
    ),
    r"certificate verify failed": (
        "the broker's certificate is not trusted: set <ssl.ca.location> to its CA's PEM file, "
        "and use a host name that the certificate lists"
    ),
    r"alert (certificate|bad certificate|unknown ca)": (
        "the broker wants a client certificate that it trusts: "
        "check <ssl.certificate.location> and <ssl.key.location>"
    ),
    r"No provider for SASL mechanism GSSAPI": (
        "this build of confluent-kafka has no Kerberos: build it from source, "
        "or change <sasl.mechanism>"
    ),
    r"Unsupported SASL mechanism|mechanism handshake failed: Broker: Unsupported": (
        "the broker does not offer this mechanism: check <sasl.mechanism>"
    ),
    r"not valid in current SASL state": (
        "the broker expects no login on this port: check <security.protocol>"
    ),
    r"OIDC|OAUTHBEARER|acquire SASL|invalid_token|oauthbearer": (
        "the OAuth login failed: check <sasl.oauthbearer.token.endpoint.url>, "
        "<sasl.oauthbearer.client.id> and <sasl.oauthbearer.client.secret>"
    ),
    r"Connection refused|Connection setup timed out|No route to host|is unreachable": _UNREACHABLE,
}
_CLOSED = re.compile(r"Disconnected|SSL handshake failed|Invalid response size|reset by peer")

LOGIN_FAILED = (KafkaError._AUTHENTICATION, KafkaError.SASL_AUTHENTICATION_FAILED)

_BY_CODE = {
    **dict.fromkeys(LOGIN_FAILED, _WRONG_LOGIN),
    KafkaError._RESOLVE: (
        "a broker's name does not resolve: check <bootstrap.servers>, "
        "and the brokers' advertised.listeners"
    ),
    KafkaError._TRANSPORT: _NO_CONNECTION,
    KafkaError._ALL_BROKERS_DOWN: _NO_CONNECTION,
    KafkaError._TIMED_OUT: _SILENT,
    KafkaError._TIMED_OUT_QUEUE: _SILENT,
    KafkaError._MSG_TIMED_OUT: _SILENT,
    KafkaError.UNKNOWN_TOPIC_OR_PART: _NO_TOPIC,
    KafkaError._UNKNOWN_TOPIC: _NO_TOPIC,
    KafkaError._UNKNOWN_PARTITION: _NO_TOPIC,
    KafkaError.TOPIC_AUTHORIZATION_FAILED: (
        "an ACL is missing on the topic: a host needs Write, and a relay Read; "
        "`convalesce-relay check` names each one"
    ),
    KafkaError.GROUP_AUTHORIZATION_FAILED: (
        "an ACL is missing on the group: a relay needs Read on CONVALESCE_GROUP"
    ),
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: (
        "an ACL is missing on the cluster: use a Kafka user that has it"
    ),
    KafkaError.MSG_SIZE_TOO_LARGE: (
        "the record is too large: raise the topic's max.message.bytes, or <message.max.bytes>"
    ),
    KafkaError.INVALID_TIMESTAMP: (
        "this machine's clock is too far from the broker's: set it right, "
        "and set the topic's message.timestamp.type to LogAppendTime"
    ),
    KafkaError.NOT_ENOUGH_REPLICAS: _FEW_REPLICAS,
    KafkaError.NOT_ENOUGH_REPLICAS_AFTER_APPEND: _FEW_REPLICAS,
}

# What librdkafka adds that helps no user: `(after 5ms in state CONNECT)`, `ssl_lib.c:123:`.
_NOISE = re.compile(r" ?\(after \d+ms in state [^)]*\)|\S+\.c:\d+:\w*:? ?")
_MAX_DETAIL = 300


def advice_for(error: Any, protocol: str) -> Optional[str]:
    """Gives the fix for a `KafkaError`, under this security protocol. None if none is known."""
    text = error.str()
    for pattern, advice in _BY_TEXT.items():
        if re.search(pattern, text):
            return advice
    if _CLOSED.search(text):
        return (
            "the broker closed the connection: if it is up, check that <security.protocol>, "
            f"now {protocol}, is what this port expects"
        )
    return _BY_CODE.get(error.code())


def without_noise(text: str) -> str:
    """Makes one short printable line: some of the text comes from the other end."""
    printable = "".join(each if each.isprintable() else " " for each in _NOISE.sub("", text))
    return " ".join(printable.split())[:_MAX_DETAIL]
