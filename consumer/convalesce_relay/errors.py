"""Names each way that delivery can fail, after what the sender must then do.

A failure that a person must mend is a `SetupProblem`, which `convalesce_events` defines.
"""

from enum import Enum
from typing import Optional


class Reason(Enum):
    """Why an event is a dead letter. The values are stored, and never change."""

    UNREADABLE = "Unreadable"
    REFUSED = "Refused"
    SERVER_ERROR = "ServerError"


class NotNow(Exception):
    """A temporary failure. The sender should make the same request again later."""

    def __init__(self, cause: str, retry_after: Optional[float] = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class ServerError(NotNow):
    """A 500 from Convalesce. The cause is its own trouble, or one event that it cannot handle."""


class Refused(Exception):
    """A permanent refusal: something in the request's body will never be accepted."""

    def __init__(self, cause: str, explanation: bytes = b"") -> None:
        super().__init__(cause)
        self.explanation = explanation
        """The receiver's own words. They may quote the data, so they are never logged or stored."""


class Pending(Exception):
    """Rules or a schema are still being fetched. The caller should try again in a moment."""
