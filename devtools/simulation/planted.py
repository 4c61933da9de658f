"""Faults to put into the relay on purpose, to show that the simulation's checks can fail.

Each is an edit to the simulation's private copy of the source. When the source changes so that an
edit no longer fits, loading says so: write the same fault against the new code.
"""

from typing import NamedTuple

from devtools.simulation.product import Edit


class Planted(NamedTuple):
    """One fault, and the first word of the violation that it must cause."""

    caught_as: str
    edit: Edit


FAULTS = {
    "old-rules-are-trusted-for-ever": Planted(
        "leak", Edit("state/topic_state.py", "now - confirmed.at <= TRUSTED_SECONDS", "True")
    ),
    "rules-are-not-checked-again-once-connected": Planted(
        "leak", Edit("state/sender.py", ".ingest_key, require_current)", ".ingest_key)")
    ),
    "the-state-is-not-read-to-the-leaders-end": Planted(
        "leak",
        Edit(
            "kafka/follower.py", "self._arrived or self._position < end", "self.has_new_records()"
        ),
    ),
    "a-lost-revision-goes-unnoticed": Planted(
        "leak",
        Edit("state/stored.py", "if self.revision_in_receipts > latest.number:", "if False:"),
    ),
    "an-emptied-state-topic-counts-as-new": Planted(
        "leak", Edit("state/stored.py", "if self._was_emptied():", "if False:")
    ),
    "any-key-in-the-key-file-is-used": Planted(
        "leak", Edit("state/keys.py", " and each.key.matches(key)", "")
    ),
    "a-policy-loosens-without-yes": Planted(
        "leak", Edit("cli/policy.py", "if proposal.lifted and not yes:", "if False:")
    ),
    "an-offset-is-trusted-without-its-record": Planted(
        "loss", Edit("kafka/anchors.py", 'return zlib.crc32(value or b"")', "return 0")
    ),
    "an-offset-is-saved-before-its-event-is-sent": Planted(
        "loss",
        Edit(
            "service/partition.py",
            "anchors, unchecked = self._anchors, []",
            "anchors, unchecked = (self._read_up_to, *self._anchors), []",
        ),
    ),
    "waiting-letters-are-deleted-without-a-copy": Planted(
        "loss", Edit("dead_letters/settling.py", "in_the_way += letters", "pass")
    ),
    "a-letter-is-known-by-its-offset": Planted(
        "loss", Edit("dead_letters/reader.py", "letter.digest == digest_of(message)", "True")
    ),
    "letters-are-deleted-without-a-last-look": Planted(
        "loss", Edit("dead_letters/settling.py", "self._reader.last_records(scan.spans) == ", "")
    ),
    "a-refused-event-gets-a-receipt-of-delivery": Planted(
        "trace", Edit("receipts/writer.py", "State.DEAD_LETTERED", "State.DELIVERED")
    ),
    "a-request-without-an-answer-is-not-audited": Planted(
        "audit", Edit("receipts/reader.py", "attempts.add(receipt)", "pass")
    ),
    "a-purge-misses-what-is-being-retried": Planted(
        "purge", Edit("state/topic_state.py", "len(purged) == last.purged", "True")
    ),
    "a-purge-cuts-past-the-relays": Planted(
        "loss", Edit("operations/purge.py", "positions.get(p, 0) + 1,", "10**9,")
    ),
    "a-purge-leaves-its-last-record": Planted(
        "purge", Edit("operations/purge.py", "cut.offset for", "cut.offset - 1 for")
    ),
    "a-stall-is-never-reported": Planted(
        "loss", Edit("telemetry/health.py", " or snapshot.stall", "")
    ),
    "a-hold-never-ends": Planted(
        "stuck", Edit("delivery/problems.py", "self._problems.pop(source, None)", "pass")
    ),
}
