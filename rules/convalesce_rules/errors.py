"""Defines the errors that the rules raise. No message quotes anything from a document."""


class MalformedDocument(Exception):
    """The rules cannot be applied to the document, so it must not be sent."""


class CannotFit(Exception):
    """Even the verdicts and counts alone are over the size limit."""


class PolicyError(Exception):
    """The policy cannot be used as written."""
