"""Writes an event, under today's rules, as the JSON that Convalesce receives."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, Optional
from uuid import uuid5

import orjson

from convalesce_events.document import is_parseable
from convalesce_events.errors import Unreadable
from convalesce_events.event import Shippable
from convalesce_relay.ids import IdSet
from convalesce_rules import CannotFit, MalformedDocument, Rules

_BODY_START = b'{"observations":['
_BODY_END = b"]}"
_REASON = re.compile(rb'"reason":"([^"\\]*)"')
# Stands for a chunk's index and count while it is measured.
_WIDEST_NUMBER = 10**6
_POINTER_BYTES = 100


class RulesInForce(NamedTuple):
    """One revision of the rules, compiled, with the ids of the purged results.

    Each change or purge makes a new object, which tells senders to prepare their events again.
    """

    revision: int
    rules: Rules
    purged: IdSet


def request_body(observations: Sequence[bytes]) -> Sequence[bytes]:
    """Gives the body in parts, so that a large observation is never copied."""
    return _BODY_START, b",".join(observations), _BODY_END


def room_for(count: int, max_body_bytes: int) -> int:
    """Gives the bytes that this many observations may take together in one request."""
    return max_body_bytes - sum(map(len, request_body([b""] * count)))


def declared_reasons(observation: bytes) -> Sequence[bytes]:
    """Gives the reason of each item in `excluded`, which is an observation's last field."""
    return _REASON.findall(observation, observation.rfind(b'"excluded":'))


class ObservationBuilder:
    """Applies one set of rules to events, and splits any observation that a request cannot take."""

    def __init__(self, rules: Rules, max_body_bytes: int) -> None:
        self._rules = rules
        self._max_bytes = room_for(1, max_body_bytes)
        self._masked = lru_cache(64)(rules.mask_text)

    def observations(self, event: Shippable, text: bytes) -> list[bytes]:
        """Gives one observation of the inflated document, or several if it is over the limit."""
        try:
            return self._observations(event, text)
        except (Unreadable, MemoryError):
            raise
        except MalformedDocument as error:
            raise Unreadable(str(error)) from None
        except CannotFit as error:
            raise Unreadable(
                f"{error}: raise the relay's CONVALESCE_MAX_BODY_BYTES and redrive, "
                "and give hosts the same limit as the relay"
            ) from None
        except Exception as error:
            # One odd document must neither stop the relay nor go out unruled. The error's own
            # text could quote it.
            raise Unreadable(f"the rules could not be applied ({type(error).__name__})") from None

    def _observations(self, event: Shippable, text: bytes) -> list[bytes]:
        if not is_parseable(text):
            raise Unreadable(
                "the document has too many values to be read within the relay's memory: "
                "upgrade its host, which will then split such results"
            )
        head = self._head(event, event["chunk_index"], event["chunk_count"])
        whole = _joined(head, self._rules.apply_json(text))
        if len(whole) <= self._max_bytes:
            return [whole]
        del whole
        room = self._max_bytes - len(self._head(event, _WIDEST_NUMBER, _WIDEST_NUMBER))
        if event["chunk_count"] is None:
            return self._numbered(event, self._rules.apply_and_split(text, room))
        # A chunk cannot become several: its siblings already state how many there are.
        with suppress(CannotFit):
            return [_joined(head, self._rules.apply_and_cut(text, room))]
        pieces = self._rules.apply_and_split(text, room - _POINTER_BYTES)
        # The same at each attempt, so that the receiver can drop a repeat.
        own_id = uuid5(event["observation_id"], f"{event['chunk_index']} in {len(pieces)}")
        first = orjson.loads(pieces[0])
        first["excluded"].append({"path": "*", "reason": f"continued in observation {own_id}"})
        apart = self._numbered({**event, "observation_id": own_id}, pieces)
        return [*apart, _joined(head, orjson.dumps(first))]

    def _numbered(self, event: Shippable, pieces: Sequence[bytes]) -> list[bytes]:
        if len(pieces) == 1:
            return [_joined(self._head(event, None, None), pieces[0])]
        return [
            _joined(self._head(event, index, len(pieces)), piece)
            for index, piece in enumerate(pieces)
        ]

    def _head(self, event: Shippable, index: Optional[int], count: Optional[int]) -> bytes:
        return orjson.dumps(
            {
                "tool": "great_expectations",
                "event": "validation_result",
                "tool_version": self._masked(event["gx_version"]),
                "envelope_version": 2,
                "client_version": self._masked(event["client_version"]),
                "observation_id": event["observation_id"],
                "emitted_at": event["emitted_at"],
                "chunk_index": index,
                "chunk_count": count,
            }
        )


def _joined(first: bytes, second: bytes) -> bytes:
    """Merges two JSON objects that share no key."""
    return b",".join((first[:-1], memoryview(second)[1:]))
