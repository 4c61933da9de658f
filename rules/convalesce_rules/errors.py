"""What the rules can refuse. No message holds anything taken from a document."""


class MalformedDocument(Exception):
    """Not a payload with its `excluded` list: no rule can be applied, so do not send it."""


class CannotFit(Exception):
    """Even the verdicts and counts alone are over the size limit."""


class PolicyError(Exception):
    """The policy cannot be used as written."""
