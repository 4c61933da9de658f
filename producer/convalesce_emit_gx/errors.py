class NotAResult(Exception):
    """What was handed over is not a GX result. The message holds no values, so it is reported."""
