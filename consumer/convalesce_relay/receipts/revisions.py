"""Keeps the latest revision of the rules among the receipts, so that its loss is noticed."""

import time
from typing import Optional

import orjson

from convalesce_relay.kafka.clients import MissingTopic
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.reader import Span
from convalesce_relay.kafka.topics import Topics, ensure_topic
from convalesce_relay.receipts.format import Command, ResultState, new_receipt

_LATEST_RECEIPTS = 200


def mark_revision(cluster: Cluster, topics: Topics, revision: int) -> None:
    """Writes a receipt of no events under a revision."""
    ensure_topic(cluster, topics, topics.receipts)
    receipt = new_receipt(ResultState.DELIVERED, Command.POLICY, time.time(), revision, [])
    cluster.write(topics.receipts, [(None, orjson.dumps(receipt))])


def last_revision(cluster: Cluster, topics: Topics) -> int:
    """Gives the highest revision among the latest receipts that name one, or 0."""
    try:
        start, end = cluster.spans(topics.receipts)[0]
    except MissingTopic:
        return 0
    while start < end:
        latest = Span(max(start, end - _LATEST_RECEIPTS), end)
        named = (_revision(each.value()) for each in cluster.read(topics.receipts, {0: latest}))
        if revisions := [revision for revision in named if revision is not None]:
            return max(revisions)
        end = latest.start
    return 0


def _revision(value: Optional[bytes]) -> Optional[int]:
    """Reads only this field, so that a receipt of any version counts and none stops a sender."""
    try:
        revision = orjson.loads(value or b"")["revision"]
    except (ValueError, TypeError, KeyError):
        return None
    return revision if type(revision) is int else None
