"""What a stage is: a pure function from one reading to its patch and its rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from pipeline.config.device import DeviceSettings
from pipeline.contracts.buffer import DeviceBuffer
from pipeline.contracts.codec import encode
from pipeline.ports import Row, Transaction
from pipeline.sql.table import Table
from pipeline.times import to_us


class Reading:
    """A stage's view of a buffer. It cannot be written through: changes go in the `Outcome`'s patch."""

    __slots__ = ("_payloads", "device_id", "device_time_us", "now_us", "settings", "state", "stream_id", "trace_id")

    def __init__(
        self, buffer: DeviceBuffer, trace_id: str, stream_id: int, settings: DeviceSettings, now_us: int
    ) -> None:
        self._payloads = buffer.buffers
        self.trace_id = trace_id
        self.stream_id = stream_id
        self.device_id = buffer.device_id
        self.device_time_us = to_us(buffer.device_time)
        self.settings = settings  # of the configuration that this run is pinned to
        self.now_us = now_us
        self.state: Any = None  # what the stage's `load` found for this reading

    @property
    def measurements(self) -> "MappingProxyType[str, float]":
        return MappingProxyType(self._payloads.measurements)

    @property
    def synthesized(self) -> "MappingProxyType[str, float]":
        return MappingProxyType(self._payloads.synthesis)

    def value_row(self, values: Mapping[str, float]) -> Row:
        """A row of a `measurements_*` or `synthesis_*` table."""
        return self.stream_id, self.device_id, self.device_time_us, self.trace_id, encode(values).decode()


@dataclass(slots=True)
class Outcome:
    """`patch` is keyed by the rows of the ownership matrix. The runner adds the block's time and duration."""

    patch: dict[str, Any] = field(default_factory=dict)
    rows: Sequence[tuple[Table, Row]] = ()  # each replaces the row with the same key
    deletes: Sequence[tuple[Table, Row]] = ()  # by key
    data: dict[str, Any] | None = None  # for the success event


@dataclass(frozen=True)
class Stage:
    """`apply` does no I/O and reads no clock. It may run more than once for a reading, and raising fails that one.

    `load` only reads. It returns the stored state of each reading, in order, and no two of them share a device.
    """

    name: str
    apply: Callable[[Reading], Outcome]
    load: Callable[[Transaction, Sequence[Reading]], Sequence[Any]] | None = None
