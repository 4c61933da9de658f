"""Refuses a feature that the installed confluent-kafka is too old for, and names the version.

Hosts often cannot choose their version, since Airflow pins it. So the package accepts old ones,
and each feature that needs more asks here when it is used.
"""

import re

import confluent_kafka

from convalesce_events.errors import SettingsError


def client_is_at_least(version: str) -> bool:
    return _numbers(str(confluent_kafka.__version__)) >= _numbers(version)


def require_client(version: str, feature: str) -> None:
    """Raises `SettingsError` unless confluent-kafka is `version` or later."""
    if not client_is_at_least(version):
        raise SettingsError(
            f"{feature} needs confluent-kafka {version} or later, and this is "
            f"{confluent_kafka.__version__}: run `pip install 'confluent-kafka>={version}'`"
        )


def workarounds() -> dict[str, int]:
    """Gives the properties without which a client of this version is not safe."""
    # Before 2.10, librdkafka corrupts its memory when a topic in its metadata cache gets a new id.
    # So the cache forgets a topic sooner than anyone can delete it and create it again.
    return {} if client_is_at_least("2.10") else {"metadata.max.age.ms": 20}


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
