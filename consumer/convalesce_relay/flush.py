"""The command line's one door to the host's package, which a relay never loads."""

from convalesce_emit_gx.flush import flush, inspect_outbox
from convalesce_emit_gx.settings import HostSettings

__all__ = ["HostSettings", "flush", "inspect_outbox"]
