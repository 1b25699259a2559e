"""The write guard. Every change that a stage makes passes the ownership matrix and the buffer's model here."""

from functools import cache
from typing import Any, NotRequired, cast, get_args, get_origin, get_type_hints

import orjson
from pydantic import TypeAdapter, ValidationError

from pipeline.contracts.buffer import DeviceBuffer, Payloads
from pipeline.contracts.stages import POSITION, STEPS, owned_by
from pipeline.errors import StageError, describe
from pipeline.stage import Outcome
from pipeline.times import format_stamp

_MOVED_BY_THE_GUARD = {"current_stage", "state_version"}


@cache
def _model(path: str) -> TypeAdapter[Any]:
    parent, _, name = path.rpartition(".")
    hint = get_type_hints(Payloads if parent else DeviceBuffer, include_extras=True)[name]
    return TypeAdapter(get_args(hint)[0] if get_origin(hint) is NotRequired else hint)


class Guard:
    def __init__(self, stage: str) -> None:
        self._step = STEPS[POSITION[stage]]
        self._tables = frozenset(self._step.tables)
        self._checks = {path: _model(path).validator.validate_python for path in owned_by(stage) - _MOVED_BY_THE_GUARD}

    def advance(self, buffer: DeviceBuffer, outcome: Outcome, now_us: int, process_ms: int) -> DeviceBuffer:
        """The buffer one stage further on. Raises a `StageError` if the outcome writes what the stage does not own."""
        step, patch = self._step, outcome.patch
        for table, _ in (*outcome.rows, *outcome.deletes):
            if table.name not in self._tables:
                raise self._refusal(f"the table {table.name}")
        if outcome.data:
            try:
                orjson.dumps(outcome.data)  # now it fails one reading, and in the announcement it would fail the batch
            except TypeError as error:
                raise StageError("CONTRACT_VIOLATION", f"data: {error}", retryable=False) from None
        if step.time_field:
            stamp = {step.time_field: format_stamp(now_us), "process_time_ms": process_ms}
            patch = {**patch, step.name: {**stamp, **patch.get(step.name, {})}}
        changed: dict[str, Any] = {**buffer, "buffers": {**buffer["buffers"]}}
        for path, value in patch.items():
            if path not in self._checks:
                raise self._refusal(path)
            parent, _, name = path.rpartition(".")
            try:
                (changed[parent] if parent else changed)[name] = self._checks[path](value)
            except ValidationError as error:
                raise StageError("CONTRACT_VIOLATION", f"{path}.{describe(error)[0]}", retryable=False) from None
        if step.leaves:
            changed["current_stage"] = step.leaves
            changed["state_version"] += 1
        return cast(DeviceBuffer, changed)

    def _refusal(self, what: str) -> StageError:
        return StageError("OWNERSHIP_VIOLATION", f"{self._step.name} may not write {what}", retryable=False)
