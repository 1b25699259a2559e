"""Traps that change what a stage's function makes of a reading."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from pipeline.errors import StageError
from pipeline.stage import Outcome
from simulator.faults.base import SERVICE_OR_STAGE, StageName, Trap


class StageTrap(Trap):
    local = True
    service: StageName = Field(validation_alias=SERVICE_OR_STAGE)

    @property
    def is_retryable(self) -> bool:
        return True

    def spoil(self, outcome: Outcome) -> Outcome:
        raise NotImplementedError


class Fail(StageTrap):
    """A stage raises an error for a reading."""

    kind = "fail"
    retryable: bool = Field(True, strict=True)

    @property
    def is_retryable(self) -> bool:
        return self.retryable

    def spoil(self, outcome: Outcome) -> Outcome:
        raise StageError("INJECTED_FAULT", "a fault was injected", retryable=self.retryable)


class BadRow(StageTrap):
    """A stage makes a row that the database refuses."""

    kind = "bad-row"
    service: Literal["stream", "raw_writer", "synthesis", "window"] = Field(validation_alias=SERVICE_OR_STAGE)

    def spoil(self, outcome: Outcome) -> Outcome:
        return replace(outcome, rows=[(table, (*row[:-1], object())) for table, row in outcome.rows])


class Trespass(StageTrap):
    """A stage tries to write a block that belongs to ingest."""

    kind = "trespass"

    @property
    def is_retryable(self) -> bool:
        return False

    def spoil(self, outcome: Outcome) -> Outcome:
        block = {"ingest_time": "2001-01-01T00:00:00Z", "is_valid": False, "raw_id": 0, "process_time_ms": 0}
        return replace(outcome, patch={**outcome.patch, "ingest": block})
