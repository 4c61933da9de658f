"""Ties an offset to the record before it, so that it cannot be mistaken for one in another log.

Kafka gives offsets out again after a topic is recreated, restored or loses its tail, and a copy on
another cluster has offsets of its own. A checksum of the record before an offset detects each case.
"""

import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Optional

from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.reader import Span
from convalesce_relay.kafka.record import Record


class Anchor(NamedTuple):
    """An offset, and the identity of the last record before it. This is a stored format."""

    offset: int
    record_offset: int = -1
    """Further back than `offset - 1` after a transaction's marker, and -1 for no record."""
    checksum: int = 0
    """The CRC-32 of that record's value."""

    @classmethod
    def after(cls, record: Record, offset: int) -> "Anchor":
        return cls(offset, record.offset, _checksum(record.value))


def broken_partitions(
    cluster: Cluster, topic: str, spans: Mapping[int, Span], anchors: Mapping[int, Sequence[Anchor]]
) -> set[int]:
    """Gives the partitions in which any of these anchors no longer matches its record.

    An anchor stays valid if retention or a purge has removed its record, and all before its offset.
    """
    while broken := _broken_within(cluster, topic, spans, anchors):
        # Records may have been removed since the spans were taken, which breaks nothing.
        now = cluster.available_spans(topic)
        cut = {p: span for p in broken if (span := now.get(p)) and span.start > spans[p].start}
        if not cut:
            break
        spans = {**spans, **cut}
    return broken


def _broken_within(
    cluster: Cluster, topic: str, spans: Mapping[int, Span], anchors: Mapping[int, Sequence[Anchor]]
) -> set[int]:
    broken = {p for p, some in anchors.items() if any(a.offset > spans[p].end for a in some)}
    ranges = {
        partition: Span(
            max(spans[partition].start, min(each.record_offset for each in some)),
            max(each.offset for each in some),
        )
        for partition, some in anchors.items()
        if some and partition not in broken
    }
    found: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for message in cluster.read(topic, ranges):
        found[message.partition()].append((message.offset(), _checksum(message.value())))
    for partition in ranges:
        records = found[partition]
        for offset, record_offset, checksum in anchors[partition]:
            count = bisect_left(records, (offset,))
            is_kept = record_offset >= spans[partition].start
            if records[max(0, count - 1) : count] != [(record_offset, checksum)] * is_kept:
                broken.add(partition)
    return broken


def anchors_at(
    cluster: Cluster, topic: str, spans: Mapping[int, Span], offsets: Mapping[int, int]
) -> dict[int, Anchor]:
    """Reads the record before each offset, and looks further back where a marker stands there."""
    anchors = {partition: Anchor(offset) for partition, offset in offsets.items()}
    ranges = {p: Span(max(spans[p].start, offset - 1), offset) for p, offset in offsets.items()}
    while ranges:
        for record in map(Record.of, cluster.read(topic, ranges)):
            anchors[record.partition] = Anchor.after(record, offsets[record.partition])
        ranges = {
            partition: Span(max(spans[partition].start, start - 8 * (end - start)), start)
            for partition, (start, end) in ranges.items()
            if anchors[partition].record_offset < 0 and start > spans[partition].start
        }
    return anchors


def _checksum(value: Optional[bytes]) -> int:
    return zlib.crc32(value or b"")
