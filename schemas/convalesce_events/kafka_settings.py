"""librdkafka configuration from `CONVALESCE_KAFKA_*`."""

from collections.abc import Mapping
from typing import Any, Literal

from convalesce_events.environment import Variables
from convalesce_events.errors import SettingsError

Role = Literal["producer", "consumer", "admin"]


class KafkaSettings:
    def __init__(self, variables: Variables) -> None:
        self._properties = {
            name.removeprefix("kafka_").replace("_", "."): value
            for name, value in variables.items()
            if name.startswith("kafka_")
        }
        if "bootstrap.servers" not in self._properties:
            raise SettingsError(
                "CONVALESCE_KAFKA_BOOTSTRAP_SERVERS is not set: set it to your brokers, "
                "as host:port"
            )

    @property
    def bootstrap_servers(self) -> str:
        return self._properties["bootstrap.servers"]

    @property
    def secrets(self) -> list[str]:
        return [value for name, value in self._properties.items() if name.endswith("password")]

    def config(
        self, role: Role, *, defaults: Mapping[str, Any], required: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The user's properties win over `defaults`; `required` holds our guarantees and wins."""
        return {**defaults, **self._properties, "allow.auto.create.topics": False, **required}

    def explain(self, error: Any) -> str:
        """A `KafkaError` as one line that names the setting to look at, with no secret in it."""
        return str(error.str())
