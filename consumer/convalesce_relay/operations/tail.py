"""Passes the topic's events to a writer, and warns of each record that cannot be shown."""

import logging
from collections.abc import Iterable
from typing import Callable, Optional

from convalesce_events.codec import decode
from convalesce_events.errors import Unreadable
from convalesce_events.event import Event, Summary
from convalesce_relay.events.reader import EventReader
from convalesce_relay.kafka.progress_reports import ShowProgress
from convalesce_relay.kafka.record import Record
from convalesce_relay.selection import Selection
from convalesce_relay.text import counted

log = logging.getLogger(__name__)

Write = Callable[[Record, Event], None]


def stored_events(
    events: EventReader, selection: Selection, write: Write, show: ShowProgress
) -> None:
    _write_all(events, events.select(selection, show), write)
    if events.hidden:
        log.warning("not shown: %s that Kafka still holds", counted(events.hidden, "purged event"))


def follow_events(events: EventReader, selection: Selection, write: Write) -> None:
    _write_all(events, events.follow(selection), write)


def _write_all(
    events: EventReader, records: Iterable[tuple[Record, Optional[Summary]]], write: Write
) -> None:
    events.on_unreadable = _warn
    for record, selected in records:
        try:
            if selected:
                write(record, decode(record.value, events.lookup))
        except Unreadable as error:
            _warn(record, error)


def _warn(record: Record, error: Unreadable) -> None:
    log.warning("partition %d offset %d: %s", record.partition, record.offset, error)
