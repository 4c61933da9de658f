"""Keeps, in the state topic, what the dead-letter topic cannot say about itself.

A mark is deleted along with its letter. So a discard is also noted here, for `trace`, and so that
a copy which another command was making at that moment does not bring the letter back.
"""

import contextlib
import uuid
from collections.abc import Mapping, Sequence

from convalesce_relay.dead_letters.format import Letter
from convalesce_relay.kafka.clients import Denied, MissingTopic
from convalesce_relay.kafka.cluster import Cluster
from convalesce_relay.kafka.reader import Span
from convalesce_relay.kafka.topics import Topics, ensure_topic
from convalesce_relay.state.log import StateLog
from convalesce_relay.state.purges import PurgeList

_DISCARDED = "discarded/"
_UNDELETED = "dead-letters-undeleted/"
_LETTERS_PER_RECORD = 1_000
_DIGEST_CHARACTERS = 16


class LetterNotes:
    """Notes in the state topic on discarded and undeleted letters. Each call blocks on Kafka."""

    def __init__(self, cluster: Cluster, topics: Topics, state: StateLog) -> None:
        self._cluster = cluster
        self._topics = topics
        self._state = state
        self.purges = PurgeList(state)

    def note_discarded(self, letters: Sequence[Letter]) -> None:
        ensure_topic(self._cluster, self._topics, self._topics.state)
        for start in range(0, len(letters), _LETTERS_PER_RECORD):
            some = letters[start : start + _LETTERS_PER_RECORD]
            words = {each.observation_id for each in some if each.observation_id}
            words.update(f"{_short_digest(each)}@{_milliseconds(each)}" for each in some)
            self._state.put({f"{_DISCARDED}{uuid.uuid4()}": " ".join(sorted(words)).encode()})

    def discarded_ids(self) -> set[str]:
        return {word for word in self._words(_DISCARDED) if "@" not in word}

    def without_discarded(self, letters: list[Letter]) -> list[Letter]:
        """Leaves out moved copies of discarded letters. One written anew since then stays."""
        if all(each.offset == each.first_offset for each in letters):
            return letters
        discarded: dict[str, int] = {}
        for digest, _, time in (word.partition("@") for word in self._words(_DISCARDED)):
            if time.isdecimal():
                discarded[digest] = max(int(time), discarded.get(digest, 0))
        return [
            each
            for each in letters
            if each.offset == each.first_offset
            or _milliseconds(each) > discarded.get(_short_digest(each), -1)
        ]

    def note_undeleted(self, spans: Mapping[int, Span], counts: Mapping[int, int]) -> None:
        """Notes how many of each partition's records are marks, settled letters or repeats."""
        notes = {
            f"{_UNDELETED}{partition}": b"%d:%d:%d" % (partition, span.start, counts[partition])
            for partition, span in spans.items()
        }
        self._state.put(notes)

    def undeleted(self, spans: Mapping[int, Span]) -> int:
        """Adds up those notes, for the partitions from which nothing was deleted since."""
        notes = (map(int, word.split(":")) for word in self._words(_UNDELETED))
        return sum(
            count
            for partition, start, count in notes
            if partition in spans
            and spans[partition].start == start <= spans[partition].end - count
        )

    def _words(self, prefix: str) -> list[str]:
        # Letters can be listed before any relay has made the state topic.
        with contextlib.suppress(MissingTopic, Denied):
            self._state.refresh()
        items = self._state.items(prefix)
        return [word for each in items for word in each.value.decode(errors="replace").split()]


def _short_digest(letter: Letter) -> str:
    return letter.digest[:_DIGEST_CHARACTERS]


def _milliseconds(letter: Letter) -> int:
    return round(letter.time.timestamp() * 1000)
