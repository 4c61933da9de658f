"""Describes the event as Python data. The newest `.avsc` file documents each field.

Each of the three forms adds the schema's next fields, so a reader can stop when it has enough.
"""

from datetime import datetime
from typing import Literal, Optional, TypedDict
from uuid import UUID

Verdict = Literal["PASSED", "FAILED", "ERRORED"]


class ValidationHeader(TypedDict):
    """The names and the verdict of one suite's run against one batch."""

    suite: Optional[str]
    datasource: Optional[str]
    asset: Optional[str]
    success: bool


class ExpectationHeader(TypedDict):
    """One expectation's verdict and counts. `validation` is an index into `validations`."""

    validation: int
    type: str
    column: Optional[str]
    verdict: Verdict
    element_count: Optional[int]
    unexpected_count: Optional[int]
    id: Optional[str]
    severity: Optional[str]


class Shippable(TypedDict):
    """What the relay needs to ship an event."""

    observation_id: UUID
    emitted_at: datetime
    gx_version: str
    client_version: str
    checkpoint: Optional[str]
    chunk_index: Optional[int]
    chunk_count: Optional[int]
    seal_key_id: Optional[str]
    document: bytes


class Summary(Shippable):
    """Adds what a filter needs."""

    host: str
    dataset_name: Optional[str]
    success: bool
    outbox_depth: Optional[int]
    labels: dict[str, str]
    validations: list[ValidationHeader]


class Event(Summary):
    """Adds each expectation's verdict, which is most of the work of decoding."""

    expectations: list[ExpectationHeader]
