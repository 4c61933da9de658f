import base64
import os
import threading
import time
from urllib.parse import unquote

import pytest

from convalesce_events.errors import SettingsError, SetupProblem
from convalesce_events.kafka.settings import KafkaSettings

# Only parsed: no client is started with these.
PROVISIONED = "b-1.demo.abc123.c2.kafka.eu-north-1.amazonaws.com:9098"
SERVERLESS = "boot-abc123.c1.kafka-serverless.us-east-2.amazonaws.com:9098"
AWS = "software.amazon.msk.auth.iam"


@pytest.fixture(autouse=True)
def made_up_keys(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "someone")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")


def settings_for(servers, **more):
    given = {"security_protocol": "SASL_SSL", "sasl_mechanism": "aws_msk_iam", **more}
    variables = {f"kafka_{name}": value for name, value in given.items()}
    return KafkaSettings({**variables, "kafka_bootstrap_servers": servers})


class OldClient(dict):
    """Keeps its configuration, and asks for a token only when it is polled."""

    def poll(self, _timeout):
        self["polled"] = self["oauth_cb"]("")


def config(servers, **more):
    settings = settings_for(servers, **more)
    return settings.start(OldClient, settings.config("producer", defaults={}, required={}))


@pytest.mark.parametrize(
    ("servers", "more", "region"),
    [
        (PROVISIONED, {}, "eu-north-1"),
        (SERVERLESS, {}, "us-east-2"),
        ("127.0.0.1:9", {}, "ap-south-1"),
        (PROVISIONED, {"sasl_aws_region": "ca-central-1"}, "ca-central-1"),
        (
            SERVERLESS,
            {
                "sasl_mechanism": "OAUTHBEARER",
                "sasl_login_callback_handler_class": f"{AWS}.IAMOAuthBearerLoginCallbackHandler",
            },
            "us-east-2",
        ),
    ],
)
def test_the_token_is_signed_for_the_brokers_region(monkeypatch, servers, more, region):
    monkeypatch.setenv("AWS_REGION", "ap-south-1")
    made = config(servers, **more)
    token, expiry = made["polled"]
    assert made["sasl.mechanism"] == "OAUTHBEARER"
    assert f"/{region}/kafka-cluster/" in unquote(base64.urlsafe_b64decode(token + "==").decode())
    assert 0 < expiry - time.time() <= 900


def test_a_missing_region_or_signer_is_named(monkeypatch):
    with pytest.raises(SettingsError, match="CONVALESCE_KAFKA_SASL_AWS_REGION"):
        config("127.0.0.1:9")
    monkeypatch.setattr("convalesce_events.kafka.msk.find_spec", lambda _: None)
    with pytest.raises(SettingsError, match=r"convalesce-relay\[msk\]"):
        config(PROVISIONED)


def test_a_client_is_handed_over_while_its_constructor_still_sleeps():
    woken = threading.Event()

    class Sleeper:
        def __init__(self, config):
            config["oauth_cb"]("")
            self.slept_through = False
            self.slept_through = not woken.wait(30)

    client = settings_for("127.0.0.1:9", sasl_aws_region="eu-west-1").start(Sleeper, {})
    assert not getattr(client, "slept_through", False)
    woken.set()


def test_without_credentials_no_client_is_made():
    settings = settings_for("127.0.0.1:9", sasl_aws_region="eu-west-1", sasl_aws_profile="absent")
    with pytest.raises(SetupProblem, match="no AWS credentials"):
        settings.start(dict, {})
