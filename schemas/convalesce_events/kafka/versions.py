"""Refuses a feature that the installed confluent-kafka is too old for, and names the version.

Hosts often cannot choose their version, since Airflow pins it. So the package accepts old ones,
and each feature that needs more asks here when it is used.
"""

import confluent_kafka

from convalesce_events.errors import SettingsError

SAFE_METADATA_CACHE = "2.10"
"""Earlier versions corrupt their memory when a topic in their metadata cache gets a new id."""


def client_is_at_least(version: str) -> bool:
    return _numbers(str(confluent_kafka.__version__)) >= _numbers(version)


def require_client(version: str, feature: str) -> None:
    """Raises `SettingsError` unless confluent-kafka is `version` or later."""
    if not client_is_at_least(version):
        raise SettingsError(
            f"{feature} needs confluent-kafka {version} or later, and this is "
            f"{confluent_kafka.__version__}: run `pip install 'confluent-kafka>={version}'`"
        )


def workarounds(*, joins_group: bool = False) -> dict[str, int]:
    """Gives the properties that keep an old client from seeing a cached topic's new id."""
    if client_is_at_least(SAFE_METADATA_CACHE):
        return {}
    if joins_group:
        # It cannot join without the cache, so it never refreshes that. This suits only a short run.
        return {"topic.metadata.refresh.interval.ms": -1, "metadata.max.age.ms": 86_400_000}
    # The cache forgets a topic sooner than anyone can delete it and create it again.
    return {"metadata.max.age.ms": 20}


def _numbers(version: str) -> list[int]:
    spaced = "".join(sign if sign.isdigit() else " " for sign in version)
    return [int(number) for number in spaced.split()[:3]]
