"""A run is one admission of a reading. Its trace id orders it, pins its configuration and fences its writes."""

import re
from typing import NamedTuple

from pipeline.contracts.buffer import DeviceBuffer, decode_buffer
from pipeline.contracts.codec import UNREADABLE
from pipeline.contracts.stages import STATE_VERSION
from pipeline.ports import Slot

ENDED = b":ended"
_FENCE = re.compile(rb"run-\d{16}-cfg\d+")


class Run(NamedTuple):
    trace_id: str
    device_id: str
    stream_id: int


def make_trace_id(run_number: int, config_version: int) -> str:
    return f"run-{run_number:016d}-cfg{config_version}"


def config_version_of(trace_id: str) -> int:
    return int(trace_id.rpartition("-cfg")[2])


def ended_slot(trace_id: str) -> Slot:
    """The fence outlives the buffer, so that a worker that wakes late cannot create the buffer again."""
    return Slot(trace_id.encode() + ENDED, None)


def fenced_run(slot: Slot) -> str:
    """The trace id in the fence, ended or not, or "". Of two trace ids the later run's sorts last."""
    match = _FENCE.match(slot.fence or b"")
    return match[0].decode() if match else ""


def parse_buffer(slot: Slot) -> DeviceBuffer | None:
    try:
        return decode_buffer(slot.buffer or b"")
    except UNREADABLE:
        return None


def stream_of(buffer: DeviceBuffer) -> int:
    return buffer.stream.stream_id if buffer.stream else buffer.ingest.raw_id


def buffer_of(run: Run, slot: Slot, min_version: int) -> DeviceBuffer | None:
    """The run's buffer. None if it is missing, unreadable, another run's, or has not come as far as it should."""
    buffer = parse_buffer(slot) if slot.fence == run.trace_id.encode() else None
    if (
        buffer is not None
        and buffer.device_id == run.device_id
        and stream_of(buffer) == run.stream_id
        and min_version <= buffer.state_version == STATE_VERSION[buffer.current_stage]
    ):
        return buffer
    return None
