"""The write guard. Every change that a stage makes passes the ownership matrix and the buffer's model here.

Only the parts that a stage owns are written anew. The others are copied byte for byte.
"""

from collections.abc import Callable
from typing import Any

from msgspec import Raw, Struct, defstruct
from msgspec.json import Decoder

from pipeline.contracts.buffer import DeviceBuffer, Payloads
from pipeline.contracts.codec import UNREADABLE, encode, fields_of, first_mistake, when_present
from pipeline.contracts.stages import POSITION, STATE_VERSION, STEPS, owned_by
from pipeline.errors import StageError
from pipeline.stage import Outcome
from pipeline.times import format_stamp

_MOVED_BY_THE_GUARD = {"current_stage", "state_version"}


def _splitter(model: type[Struct]) -> Callable[[bytes | Raw], Any]:
    """Reads an object's fields as the text that they are."""
    fields = [(name, Raw, Raw()) for name in model.__struct_fields__]
    return Decoder(defstruct("Parts", fields, omit_defaults=True, gc=False)).decode


_split_buffer, _split_payloads = _splitter(DeviceBuffer), _splitter(Payloads)


def _place(path: str) -> tuple[bool, str, Decoder[Any]]:
    """Whether it is a payload, its name, and its model's decoder."""
    parent, _, name = path.rpartition(".")
    return bool(parent), name, Decoder(when_present(fields_of(Payloads if parent else DeviceBuffer)[name]))


class Guard:
    def __init__(self, stage: str) -> None:
        self._step = STEPS[POSITION[stage]]
        self._tables = frozenset(self._step.tables)
        self._places = {path: _place(path) for path in owned_by(stage) - _MOVED_BY_THE_GUARD}

    def advance(self, buffer: bytes, outcome: Outcome, now_us: int, process_ms: int) -> bytes:
        """The buffer one stage further on. Raises a `StageError` if the outcome writes what the stage does not own."""
        step, patch = self._step, outcome.patch
        for table, _ in (*outcome.rows, *outcome.deletes):
            if table.name not in self._tables:
                raise self._refusal(f"the table {table.name}")
        if outcome.data:
            _encoded("data", outcome.data)  # now it fails one reading, and in the announcement it would fail the batch
        if step.time_field:
            block = {step.time_field: format_stamp(now_us), "process_time_ms": process_ms, **patch.get(step.name, {})}
            patch = {**patch, step.name: block}
        if not step.leaves and not patch:
            return buffer
        parts = _split_buffer(buffer)
        for path, value in patch.items():
            if path not in self._places:
                raise self._refusal(path)
            is_payload, name, decoder = self._places[path]
            text = _encoded(path, value)
            try:
                decoder.decode(text)
            except UNREADABLE:
                raise _violation(first_mistake(text, decoder.type, path)) from None
            if is_payload and isinstance(parts.buffers, Raw):
                parts.buffers = _split_payloads(parts.buffers)
            setattr(parts.buffers if is_payload else parts, name, Raw(text))
        assert step.leaves, "a stage that leaves the buffer as it is owns no part of it"
        parts.current_stage, parts.state_version = step.leaves, STATE_VERSION[step.leaves]
        return encode(parts)

    def _refusal(self, what: str) -> StageError:
        return StageError("OWNERSHIP_VIOLATION", f"{self._step.name} may not write {what}", retryable=False)


def _encoded(path: str, value: Any) -> bytes:
    try:
        return encode(value)
    except (TypeError, *UNREADABLE) as error:
        raise _violation(f"{path}: {error}") from None


def _violation(text: str) -> StageError:
    return StageError("CONTRACT_VIOLATION", text, retryable=False)
