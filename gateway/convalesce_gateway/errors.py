"""Defines the gateway's answers to a request that it does not take."""


class Refusal(Exception):
    """An HTTP error answer. Its text goes to the sender and the log, and never quotes a request."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class TooLarge(Refusal):
    """A 413: the request is past a limit on its size."""

    def __init__(self, text: str) -> None:
        super().__init__(413, text)


class TooLargeForTopic(TooLarge):
    """A 413: an event is past the topic's limit on a record."""

    def __init__(self) -> None:
        super().__init__("an event is too large for the topic: raise its max.message.bytes")


class TryAgain(Refusal):
    """A 503: the request is fine, and can succeed later."""

    def __init__(self, text: str) -> None:
        super().__init__(503, text)
