"""One broker with a listener for each way of logging in. Tests may freeze and restart it."""

import contextlib
from types import SimpleNamespace

import trustme

from devtools.kafka import Cluster, free_port
from tests.support.loopback import LoadBalancer

SCRAM_PASSWORD = "scram-s3cret/+x"
PLAIN_PASSWORD = "plain-s3cret"
_MODULES = "org.apache.kafka.common.security"


@contextlib.contextmanager
def secure_kafka(folder):
    """SASL_SSL has SCRAM, SSL wants a client certificate, SASL_PLAINTEXT has PLAIN and OAuth.

    SASL_PLAINTEXT is reached through a load balancer.
    """
    authority = trustme.CA()
    ca_file, broker_file = folder / "ca.pem", folder / "broker.pem"
    authority.cert_pem.write_to_path(ca_file)
    broker = authority.issue_cert("127.0.0.1")
    broker_file.write_bytes(pkcs8(broker) + broker.cert_chain_pems[0].bytes())
    ports = {name: free_port() for name in ("PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT")}
    with LoadBalancer(ports["SASL_PLAINTEXT"]) as balancer:
        advertised = {**ports, "SASL_PLAINTEXT": balancer.port}
        addresses = {name: f"127.0.0.1:{port}" for name, port in advertised.items()}
        plain_login = f'{_MODULES}.plain.PlainLoginModule required user_host="{PLAIN_PASSWORD}";'
        properties = {
            "advertised.listeners": ",".join(f"{name}://{at}" for name, at in addresses.items()),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": broker_file,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": ca_file,
            "listener.name.ssl.ssl.client.auth": "required",
            "listener.name.sasl_ssl.sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": plain_login,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                f"{_MODULES}.scram.ScramLoginModule required;"
            ),
            "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": plain_login,
            "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config": (
                f"{_MODULES}.oauthbearer.OAuthBearerLoginModule required "
                'unsecuredLoginStringClaim_sub="broker";'
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 300,
        }
        with Cluster(
            [ports.pop("PLAINTEXT")],
            listeners=ports,
            properties=properties,
            format_arguments=[
                "--add-scram",
                f"SCRAM-SHA-512=[name=host,password={SCRAM_PASSWORD}]",
            ],
        ) as cluster:
            yield SimpleNamespace(
                broker=cluster.brokers[0],
                addresses=addresses,
                authority=authority,
                ca_file=ca_file,
                balancer=balancer,
            )


def pkcs8(certificate):
    """The private key in the one PEM form that Java reads."""
    from cryptography.hazmat.primitives import serialization as forms

    key = forms.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    return key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
