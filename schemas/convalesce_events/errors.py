"""Failures shared by both sides. Their text never holds a secret or a row value."""


class SettingsError(Exception):
    """A setting is missing or wrong. The text is one line: the variable, the cause, the fix."""


class Unreadable(Exception):
    """This record cannot be read, and waiting will not change that."""


class SetupProblem(Exception):
    """Nothing is wrong with the data: the same work succeeds once the set-up is mended."""
