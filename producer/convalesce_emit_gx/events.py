"""Turns a result's document into Kafka records.

`DraftBuilder` applies the host's rules and adds a `Header`, which gives a `Draft`. `Packer` then
compresses, seals and encodes the draft, as one record or as several chunks.
"""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, Callable, NamedTuple, Optional
from uuid import UUID, uuid4

import orjson

from convalesce_emit_gx.errors import logger
from convalesce_emit_gx.publisher import Record
from convalesce_emit_gx.serialize import scalars
from convalesce_emit_gx.serialize.containers import part
from convalesce_events import __version__
from convalesce_events.codec import encode
from convalesce_events.config.environment import read_text_file
from convalesce_events.config.settings import ENVELOPE_BYTES, WITHHOLD_ALL, HostSettings
from convalesce_events.document import compress, is_parseable
from convalesce_events.errors import SettingsError
from convalesce_events.event import Event, ExpectationHeader, Verdict
from convalesce_events.sealing import Sealer
from convalesce_rules import (
    DEFAULT_MASK,
    MASK_ALL,
    PolicyError,
    Rules,
    Validation,
    has_raised,
    parse_mask,
    validations,
)
from convalesce_rules.text.names import Context, is_credential
from convalesce_rules.text.spans import MASK

if TYPE_CHECKING:
    from convalesce_rules import Policy

# Every chunk repeats labels, which cannot be cut to make an event fit.
_MAX_LABELS = 64
_MAX_LABEL_CHARACTERS = 256
_REMEMBERED_NAMES = 256
_MAX_NAME_CHARACTERS = 1_000
_MAX_COUNT = 2**63 - 1
_POLICY_VARIABLE = "CONVALESCE_HOST_POLICY_FILE"
# A chunk's index and the number of chunks. Both are None for a whole result.
_ChunkPosition = tuple[Optional[int], Optional[int]]
# Stands for a chunk's place while the chunk is measured: no real one takes more bytes.
_WIDEST_PLACE = (2**31 - 1, 2**31 - 1)


class Stamp(NamedTuple):
    """Identifies a result. What is left out is a fresh id, the present time and this machine."""

    gx_version: str
    observation_id: Optional[UUID] = None
    emitted_at: Optional[datetime] = None
    host: Optional[str] = None
    labels: Optional[Mapping[str, str]] = None
    # The version of the client that made the result, if that was not this package.
    client_version: Optional[str] = None
    # The index and count, if that client split the result and this is one chunk of it.
    chunk: Optional[tuple[int, int]] = None


class Header:
    """The fields that all chunks of one result share: only names, verdicts and counts.

    The document may have any structure. It has been through the rules, so its names are masked.
    """

    def __init__(
        self,
        document: dict[str, Any],
        observation_id: UUID,
        gx_version: str,
        *,
        host: str,
        emitted_at: Optional[datetime] = None,
        labels: Optional[Mapping[str, str]] = None,
        outbox_depth: Optional[int] = None,
        client_version: str = __version__,
    ) -> None:
        found = validations(document)
        self._places = {validation.key: place for place, validation in enumerate(found)}
        self.shared: Event = {
            "observation_id": observation_id,
            "emitted_at": emitted_at or datetime.now(timezone.utc),
            "host": host,
            "gx_version": gx_version,
            "client_version": client_version,
            "checkpoint": _checkpoint(part(document, "payload", "kwargs")),
            "dataset_name": _name(part(document, "payload", "dataset_name")),
            "success": bool(found) and all(validation.success is True for validation in found),
            "chunk_index": None,
            "chunk_count": None,
            "outbox_depth": outbox_depth,
            "labels": dict(labels or {}),
            "validations": [
                {
                    "suite": _name(validation.suite),
                    "datasource": _name(validation.datasource),
                    "asset": _name(validation.asset),
                    "success": validation.success is True,
                }
                for validation in found
            ],
            "expectations": [],
            "seal_key_id": None,
            "document": b"",
        }

    @property
    def record_key(self) -> bytes:
        """The Kafka key, which keeps the runs of one checkpoint or suite in one partition."""
        if self.shared["checkpoint"]:
            return self.shared["checkpoint"].encode()
        names = [
            name or ""
            for first in self.shared["validations"][:1]
            for name in (first["datasource"], first["asset"], first["suite"])
        ]
        return ("/".join(names) or "//").encode()

    def event_for(self, document: dict[str, Any]) -> Event:
        """Gives the event for the whole document or one of its chunks, still without its bytes."""
        event = self.shared.copy()
        event["expectations"] = [
            expectation
            for validation in validations(document)
            for expectation in _expectations(validation, self._places.get(validation.key, 0))
        ]
        return event


class Draft(NamedTuple):
    """A result that has passed the rules, and is not yet packed into records."""

    document: dict[str, Any]
    # The document as JSON.
    text: bytes
    header: Header


class DraftBuilder:
    """Applies a host's rules to documents, masking `secrets` wherever they turn up."""

    def __init__(self, settings: HostSettings, secrets: list[str]) -> None:
        # A line for each setting that could not be read, and has a safe value in its place.
        self.problems: list[str] = []
        self._settings = settings
        self._secrets = secrets
        self._warned_of_no_key = False
        policies = self._read_policies()
        # Without its policy, a host cannot tell which values or queries it may send.
        readable = policies is not None
        self._rules = Rules(
            send_samples=settings.gx_send_samples and readable,
            send_source=settings.send_source and readable,
            policies=policies if policies is not None else [_withholding_policy()],
            send_settings=settings.send_settings is not False,
            settings_skip=settings.settings_skip,
            mask=self._read_mask(),
            settings_secret=settings.settings_secret,
            own_secrets=secrets,
        )
        # Versions, the host's name and most labels are the same for each result.
        self._mask_name = lru_cache(_REMEMBERED_NAMES)(self._mask)

    def build(self, document: dict[str, Any], stamp: Stamp, outbox_depth: Optional[int]) -> Draft:
        """Changes the document in place, and gives it a header."""
        text, mask = self._rules.apply(document), self._mask_name
        labels = {**self._settings.labels, **(stamp.labels or {})}
        header = Header(
            document,
            stamp.observation_id or uuid4(),
            mask(stamp.gx_version),
            emitted_at=stamp.emitted_at,
            host=mask(stamp.host or socket.gethostname()),
            labels=_header_labels(labels, mask),
            outbox_depth=outbox_depth,
            client_version=mask(stamp.client_version) if stamp.client_version else __version__,
        )
        if stamp.chunk:
            header.shared["chunk_index"], header.shared["chunk_count"] = stamp.chunk
        return Draft(document, text, header)

    def add_environment(self, document: dict[str, Any]) -> None:
        """Adds this process's variables to a document, for CONVALESCE_SEND_SETTINGS."""
        from convalesce_rules import collect_settings  # Most hosts send no settings.

        collected = collect_settings(
            os.environ.copy(),
            secret=self._settings.settings_secret,
            sealed=self._settings.seal_public_key is not None,
            skip=self._settings.settings_skip,
            own_secrets=self._secrets,
        )
        document["payload"]["settings"] = collected.settings
        document["excluded"].extend(collected.excluded)
        if collected.unkeyed and not self._warned_of_no_key:
            self._warned_of_no_key = True
            logger.warning(
                "Convalesce: settings that look like credentials are left out: to send their "
                "fingerprints, set CONVALESCE_FINGERPRINT_KEY or CONVALESCE_SEAL_PUBLIC_KEY"
            )

    def _mask(self, name: str) -> str:
        return self._rules.mask_text(scalars.text(name))

    def _read_policies(self) -> Optional[list[Policy]]:
        """Gives the host's policy, if it has one. None if it has one that cannot be read."""
        path = self._settings.host_policy_file
        if path is None:
            return []
        if path == WITHHOLD_ALL:
            return None
        from convalesce_rules import parse_policy  # It loads pydantic, which is slow.

        try:
            return [_without_fingerprints(parse_policy(read_text_file(path, _POLICY_VARIABLE)))]
        except SettingsError as error:
            cause = str(error)
        except PolicyError as error:
            cause = f"{_POLICY_VARIABLE}: {path!r}, {error}"
        self.problems.append(f"{cause}; until then every value is withheld")
        return None

    def _read_mask(self) -> frozenset[str]:
        try:
            return parse_mask(self._settings.mask) if self._settings.mask else DEFAULT_MASK
        except ValueError as fix:
            self.problems.append(
                f"CONVALESCE_MASK is not valid: {fix}; until then it counts as all"
            )
            return MASK_ALL


class Packer:
    """Packs a draft into one record if that fits Convalesce and the topic, else into chunks."""

    def __init__(self, max_body_bytes: int, sealer: Optional[Sealer]) -> None:
        self.max_body_bytes = max_body_bytes
        self.sealer = sealer

    def pack(self, draft: Draft, topic_takes: Callable[[int], bool]) -> list[Record]:
        """Gives a draft's records, and may cut its document. Raises `CannotFit`."""
        document, whole_text, header = draft
        given = header.shared["chunk_index"], header.shared["chunk_count"]

        def fitting(piece: dict[str, Any], text: bytes, place: _ChunkPosition) -> Optional[Record]:
            if len(text) > self.max_body_bytes - ENVELOPE_BYTES or not is_parseable(text):
                return None
            record = self._record(piece, text, header, *place)
            return record if topic_takes(record.size) else None

        def fits(piece: dict[str, Any]) -> bool:
            return fitting(piece, orjson.dumps(piece), _WIDEST_PLACE) is not None

        if whole := fitting(document, whole_text, given):
            return [whole]
        from convalesce_rules import cut, split  # Few results are so large.

        if given != (None, None):  # The other chunks have their places, so this one stays one.
            cut(document, fits)
            return [self._record(document, orjson.dumps(document), header, *given)]
        chunks = split(document, fits)
        if len(chunks) == 1:
            return [self._record(chunks[0], orjson.dumps(chunks[0]), header, None, None)]
        return [
            self._record(chunk, orjson.dumps(chunk), header, index, len(chunks))
            for index, chunk in enumerate(chunks)
        ]

    def _record(
        self,
        piece: dict[str, Any],
        text: bytes,
        header: Header,
        index: Optional[int],
        count: Optional[int],
    ) -> Record:
        event = header.event_for(piece)
        event["chunk_index"], event["chunk_count"] = index, count
        event["document"] = compress(text)
        if self.sealer:
            event["seal_key_id"] = self.sealer.key_id
            event["document"] = self.sealer.seal(event["document"])
        return Record(header.record_key, encode(event))


def _without_fingerprints(policy: Policy) -> Policy:
    """Makes `fingerprint` act as `count`, since only relays have the key for values."""
    from convalesce_rules import Policy

    def level(given: str) -> str:
        return "count" if given == "fingerprint" else given

    rules = [rule._replace(values=level(rule.values)) for rule in policy.rules]
    return Policy(rules, level(policy.default), policy.lines)


def _withholding_policy() -> Policy:
    from convalesce_rules import Policy

    return Policy(default="count")


def _header_labels(labels: Mapping[str, str], mask: Callable[[str], str]) -> dict[str, str]:
    """Masks labels, and only then cuts them, so that no secret is split."""
    return {
        mask(name)[:_MAX_LABEL_CHARACTERS]: (
            MASK if _is_credential_label(name, value) else mask(value)[:_MAX_LABEL_CHARACTERS]
        )
        for name, value in islice(labels.items(), _MAX_LABELS)
    }


def _is_credential_label(name: str, value: str) -> bool:
    # Labels such as `partition_key` are common, so a key's value must also look like a secret.
    context = Context.META if name.lower().endswith("key") else Context.OPTION
    return is_credential(name, value, context)


def _checkpoint(arguments: Any) -> Optional[str]:
    identifier = part(arguments, "checkpoint_identifier")
    return (
        _name(part(arguments, "checkpoint_result", "checkpoint_config", "name"))
        or _name(part(arguments, "validation_result_suite", "meta", "checkpoint_name"))
        or _name(part(identifier, "configuration_key"))
        or _name(part(identifier, "resource_name"))
        or _name(identifier)
    )


def _expectations(validation: Validation, place: int) -> Iterator[ExpectationHeader]:
    for index, result in enumerate(validation.results, validation.first):
        config, counts = result.get("expectation_config"), result.get("result")
        config = config if type(config) is dict else {}
        counts = counts if type(counts) is dict else {}
        yield {
            "validation": place,
            "type": _name(config.get("type") or config.get("expectation_type")) or "unknown",
            "column": _columns(config.get("kwargs")) or _columns(validation.defaults(index)),
            "verdict": _verdict(result),
            "element_count": _count(counts.get("element_count")),
            "unexpected_count": _count(counts.get("unexpected_count")),
            "id": _name(config.get("id") or config.get("ge_cloud_id")),
            "severity": _name(config.get("severity")),
        }


def _columns(arguments: Any) -> Optional[str]:
    if type(arguments) is not dict:
        return None
    column = arguments.get("column")
    if type(column) is str:
        return column[:_MAX_NAME_CHARACTERS] or None
    names = arguments.get("column_list")
    if not isinstance(names, list):
        names = [column, arguments.get("column_A"), arguments.get("column_B")]
    # A frame's columns may be numbered.
    return _name(",".join(str(name) for name in names if type(name) in (str, int)))


def _verdict(result: dict[str, Any]) -> Verdict:
    if has_raised(result):
        return "ERRORED"
    return "PASSED" if result.get("success") is True else "FAILED"


def _name(value: Any) -> Optional[str]:
    return value[:_MAX_NAME_CHARACTERS] if value and isinstance(value, str) else None


def _count(value: Any) -> Optional[int]:
    if type(value) is float and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value <= _MAX_COUNT else None
