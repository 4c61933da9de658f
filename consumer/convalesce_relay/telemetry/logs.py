"""Writes log lines, plain or JSON, in which nobody's text can start a line or move the cursor."""

import logging
from datetime import datetime, timezone

import orjson

from convalesce_relay.text import printable


class _Formatter(logging.Formatter):
    """Writes a record as one line, with control characters escaped."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, timezone.utc)
        line = {
            "time": moment.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": printable(record.getMessage()),
        }
        if self.as_json:
            return orjson.dumps(line).decode()
        return f"{line['time']} {record.levelname:<7} {line['message']}"


def configure(log_format: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=log_format == "json"))
    # Other libraries' detail can include URLs and headers.
    handler.addFilter(
        lambda record: record.levelno >= logging.WARNING or record.name.startswith("convalesce_")
    )
    handler.setLevel(level.upper())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("convalesce_relay").setLevel(level.upper())


def is_json() -> bool:
    formatters = (handler.formatter for handler in logging.getLogger().handlers)
    return any(isinstance(each, _Formatter) and each.as_json for each in formatters)
