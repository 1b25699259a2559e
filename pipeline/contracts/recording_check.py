"""Checks a recording line by line: each value against its contract, and each buffer write against the one before."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pipeline.contracts.buffer import buffer_key
from pipeline.contracts.stages import OWNERSHIP, POSITION, STEPS, owned_by
from pipeline.contracts.validation import check_buffer, check_message

OUTSIDE = "fault"  # the `service` of a line that records a change made from outside the pipeline

Buffer = dict[str, Any]


class Problem(NamedTuple):
    kind: Literal["contract", "ownership", "order"]
    text: str


def value_at(buffer: Buffer, path: str) -> Any:
    """The field or block that a row of the ownership matrix names. An empty payload is as good as none."""
    parent, _, name = path.rpartition(".")
    return (buffer[parent] if parent else buffer).get(name) or None


class RecordingCheck:
    def __init__(self, *, gaps: bool = False) -> None:
        """`gaps` forgives a missing line, as when a real process is killed between a write and its record."""
        self._gaps = gaps
        self._buffers: dict[str, Buffer | None] = {}  # None once deleted; no entry while unknown

    def feed(self, line: dict[str, Any]) -> list[Problem]:
        if "topic" in line:
            return [Problem("contract", text) for text in check_message(line)]
        key, service, buffer = str(line.get("buffer")), line.get("service"), line.get("value")
        known = key in self._buffers
        before = self._buffers.pop(key, None)
        if service == OUTSIDE:
            return []
        if buffer is not None and (problems := check_buffer(buffer)):
            return [Problem("contract", text) for text in problems]
        self._buffers[key] = buffer
        if buffer is not None and key != buffer_key(buffer["device_id"]):
            return [Problem("contract", f"device_id: does not match the key {key}")]
        if service == "observer" or (known and buffer == before):
            return []
        return list(self._write_problems(str(service), known, before, buffer))

    def _write_problems(
        self, service: str, known: bool, before: Buffer | None, buffer: Buffer | None
    ) -> Iterator[Problem]:
        step = STEPS[POSITION[service]] if service in POSITION else None
        if step is None or step.leaves is None or buffer is None:
            yield Problem("ownership", f"{service} may not {'write' if buffer else 'delete'} a buffer")
        elif buffer["current_stage"] != step.leaves:
            yield Problem("order", f"current_stage: {service} must leave {step.leaves}, not {buffer['current_stage']}")
        elif service == "ingest" or not known:
            return
        elif before is None or before["state_version"] + 1 != buffer["state_version"]:
            repeated = (
                before and _raw_id(before) == _raw_id(buffer) and before["state_version"] >= buffer["state_version"]
            )
            if repeated or not self._gaps:
                was = before["current_stage"] if before else "no buffer"
                yield Problem("order", f"current_stage: {service} went from {was} to {step.leaves}")
        else:
            for path in sorted(OWNERSHIP.keys() - owned_by(service)):
                if value_at(before, path) != value_at(buffer, path):
                    yield Problem("ownership", f"{path}: {service} may only read it")


def _raw_id(buffer: Buffer) -> int:
    return int(buffer["ingest"]["raw_id"])
