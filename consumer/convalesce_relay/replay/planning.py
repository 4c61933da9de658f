"""Decides which offsets and times a replay covers, when it begins and when it resumes."""

import logging
import uuid
from datetime import datetime
from typing import Optional

from convalesce_relay.events.reader import EventReader
from convalesce_relay.kafka.cluster import Span, record_count
from convalesce_relay.replay.progress import Plan

log = logging.getLogger(__name__)


def new_plan(
    events: EventReader, since: datetime, until: Optional[datetime], id_namespace: uuid.UUID
) -> Plan:
    topic_id = events.cluster.topic_id(events.topic)
    return Plan(since, until, id_namespace, topic_id, events.spans(since))


def warn_of_retention(events: EventReader, since: datetime) -> None:
    kept = events.cluster.spans(events.topic)
    recent = events.cluster.since(events.topic, kept, since)
    if trimmed := [part for part, span in kept.items() if 0 < span.start == recent[part].start]:
        log.warning(
            "retention has removed older events from partitions %s, and all that is left "
            "there is newer than --since: the start of the range may be gone",
            trimmed,
        )


def resumed_plans(
    events: EventReader, begun: Plan, since: datetime, until: Optional[datetime]
) -> list[Plan]:
    """Plans the rest of an interrupted replay, then what its times have come to mean since.

    Each plan takes the earlier ones as done, so any of them can be resumed in the same way.
    """
    kept = events.cluster.spans(events.topic)
    topic_id = events.cluster.topic_id(events.topic)
    beyond_end = any(span.end > kept[part].end for part, span in begun.remaining.items())
    if beyond_end or begun.topic_id not in (None, topic_id):
        log.warning("topic %s was recreated: the range is read from its start", events.topic)
        begun = new_plan(events, begun.since, begun.until, begun.id_namespace)
    begun.topic_id = topic_id
    log.info(
        "resuming the replay of events since %s, with %d left to scan (--restart begins a new one)",
        begun.since.isoformat(timespec="seconds"),
        record_count(begun.remaining),
    )
    plans = [begun]
    if (since, until) == (begun.since, begun.until):
        return plans
    seen_up_to = {part: begun.remaining.get(part, Span(0, 0)).end for part in kept}
    if until and begun.until and until > begun.until:
        now_in_range = new_plan(events, max(since, begun.until), until, begun.id_namespace)
        for part, (start, _) in now_in_range.remaining.items():
            now_in_range.remaining[part] = Span(min(start, seen_up_to[part]), seen_up_to[part])
        plans.append(now_in_range)
    published_since = new_plan(events, since, until, begun.id_namespace)
    for part, (start, end) in published_since.remaining.items():
        published_since.remaining[part] = Span(max(start, seen_up_to[part]), end)
    return [*plans, published_since]
