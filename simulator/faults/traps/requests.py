"""Traps that fire when a request for one reading reaches a stage."""

from typing import Literal

from pydantic import Field

from pipeline.contracts.codec import encode
from pipeline.ports import Slot, Swap
from pipeline.runs import parse_buffer
from simulator.faults.base import SERVICE_OR_STAGE, StageName, Times, Trap
from simulator.faults.runtime import Site


class RequestTrap(Trap):
    local = True
    loses_work = True
    service: StageName = Field(validation_alias=SERVICE_OR_STAGE)
    count: Times | None = 1

    def lets_through(self, site: Site, device_id: str) -> bool:
        raise NotImplementedError


class Stuck(RequestTrap):
    """One run hangs in a healthy stage, which answers none of its requests."""

    kind = "stuck"
    sticky = True

    def lets_through(self, site: Site, device_id: str) -> bool:
        return False


class _Tampering(RequestTrap):
    touches = ("redis",)

    def lets_through(self, site: Site, device_id: str) -> bool:
        [slot] = site.ports.buffers.read([device_id])
        if slot.fence and slot.buffer:
            site.ports.buffers.swap([Swap(device_id, slot, Slot(slot.fence, self.replacement(slot)))])
        return True

    def replacement(self, slot: Slot) -> bytes | None:
        return None


class DeleteBuffer(_Tampering):
    """A device's buffer is deleted just before a stage reads it."""

    kind = "delete-buffer"


class OverwriteBuffer(_Tampering):
    """A device's buffer is overwritten just before a stage reads it, by another stream's or by garbage."""

    kind = "overwrite-buffer"
    content: Literal["other-stream", "garbage"] = "other-stream"

    def replacement(self, slot: Slot) -> bytes:
        buffer = parse_buffer(slot)
        if buffer is None or self.content == "garbage":
            return b'{"device_id":'
        buffer.ingest.raw_id += 1_000_000
        if buffer.stream:
            buffer.stream.stream_id += 1_000_000
        buffer.buffers.measurements = dict.fromkeys(buffer.buffers.measurements, 1)
        return encode(buffer)
