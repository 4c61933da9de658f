"""Defines the failures that both sides share. Their text never contains a secret or a row value."""


class SettingsError(Exception):
    """A setting is missing or wrong. The text is one line: the variable, the cause, the fix."""


class Unreadable(Exception):
    """A record cannot be read, and waiting will not change that."""


class SetupProblem(Exception):
    """The set-up is wrong and the data is fine: the same work succeeds once it is mended."""
