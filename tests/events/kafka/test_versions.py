import sys

import confluent_kafka
import pytest

from convalesce_events.errors import SettingsError
from convalesce_events.kafka.registry import Registry
from convalesce_events.kafka.settings import KafkaSettings
from convalesce_events.kafka.versions import client_is_at_least
from convalesce_relay.cli.run import run

REGISTRY = {"schema_registry_url": "http://127.0.0.1:9"}


def consumer_config(**variables):
    settings = KafkaSettings({"kafka_bootstrap_servers": "127.0.0.1:9", **variables})
    return settings.config("consumer", defaults={}, required={})


@pytest.mark.parametrize(
    ("installed", "enough"),
    [("2.4.0", False), ("2.15.0", False), ("2.15.1rc1", True), ("2.100.0", True), ("3.0", True)],
)
def test_versions_compare_by_their_numbers(monkeypatch, installed, enough):
    monkeypatch.setattr(confluent_kafka, "__version__", installed)
    assert client_is_at_least("2.15.1") is enough


@pytest.mark.parametrize(
    ("use", "needed"),
    [
        (lambda: consumer_config(kafka_group_protocol="consumer"), "2.12"),
        (lambda: consumer_config(kafka_https_ca_location="probe"), "2.11"),
        (lambda: Registry.from_variables(REGISTRY), "2.8"),
    ],
)
def test_a_feature_names_the_version_that_it_needs(monkeypatch, use, needed):
    monkeypatch.setattr(confluent_kafka, "__version__", "2.4.0")
    with pytest.raises(SettingsError, match=f"needs confluent-kafka {needed} or later.* is 2.4.0"):
        use()


def test_a_relay_that_keeps_running_names_the_version_that_it_needs(monkeypatch):
    monkeypatch.setattr(confluent_kafka, "__version__", "2.8.0")
    with pytest.raises(SettingsError, match=r"without --drain needs confluent-kafka 2\.10"):
        run()


@pytest.mark.skipif(not client_is_at_least("2.8"), reason="the version is named first")
def test_a_registry_without_its_extra_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka.schema_registry", None)
    with pytest.raises(SettingsError, match=r"convalesce-relay\[registry\]"):
        Registry.from_variables(REGISTRY)
