"""Names each way that delivery can fail, for what the sender must do. See also `SetupProblem`."""

from enum import Enum
from typing import Optional


class Reason(Enum):
    """Says why an event is a dead letter. The values are stored, and never change."""

    UNREADABLE = "Unreadable"
    REFUSED = "Refused"
    SERVER_ERROR = "ServerError"


class NotNow(Exception):
    """Send the same again later."""

    def __init__(self, cause: str, retry_after: Optional[float] = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class ServerError(NotNow):
    """A 500: the service's own trouble, or else one event that it chokes on."""


class Refused(Exception):
    """Something in this body will never be accepted."""

    def __init__(self, cause: str, explanation: bytes = b"") -> None:
        super().__init__(cause)
        self.explanation = explanation
        """The receiver's own words. They may quote the data, so they are never logged or stored."""


class Pending(Exception):
    """An answer that is needed is on its way: ask again in a moment."""
