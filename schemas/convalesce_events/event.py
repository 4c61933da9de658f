"""The event as Python data. The `.avsc` file documents each field."""

from datetime import datetime
from typing import Literal, Optional, TypedDict
from uuid import UUID

Verdict = Literal["PASSED", "FAILED", "ERRORED"]


class ValidationHeader(TypedDict):
    suite: Optional[str]
    datasource: Optional[str]
    asset: Optional[str]
    success: bool


class ExpectationHeader(TypedDict):
    validation: int
    type: str
    column: Optional[str]
    verdict: Verdict
    element_count: Optional[int]
    unexpected_count: Optional[int]


class Summary(TypedDict):
    """The leading fields, which are all that a filter needs."""

    observation_id: UUID
    emitted_at: datetime
    host: str
    gx_version: str
    client_version: str
    checkpoint: Optional[str]
    dataset_name: Optional[str]
    success: bool
    chunk_index: Optional[int]
    chunk_count: Optional[int]
    validations: list[ValidationHeader]


class Event(Summary):
    expectations: list[ExpectationHeader]
    seal_key_id: Optional[str]
    document: bytes
