"""Takes results over HTTP and publishes them to Kafka, as a host on behalf of others.

A request passes through `connections`, `server` and `bodies`. Then `intake` turns its body into
Kafka records, and `publishing` waits for Kafka's acknowledgement. The gateway stores nothing: a
sender keeps a result until it gets a 202.
"""

from importlib.util import find_spec

from convalesce_events.errors import SettingsError


def has_extra() -> bool:
    """Tells whether the HTTP server is installed. The other modules need it."""
    return all(find_spec(name) for name in ("aiohttp", "uvloop"))


def require_extra() -> None:
    if not has_extra():
        raise SettingsError(
            "the gateway's HTTP server is not installed: pip install 'convalesce-relay[gateway]'"
        )
