"""Bases for wrappers around the ports. They pass on the calls that a wrapper leaves alone."""

from collections.abc import Sequence

from pipeline.ports import BufferStore, Bus, Consumer, Offsets, Slot


class PassingBus:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def consumer(self, group: str, topics: Sequence[str]) -> Consumer:
        return self._bus.consumer(group, topics)

    def offsets(self, group: str, topics: Sequence[str]) -> dict[tuple[str, int], Offsets]:
        return self._bus.offsets(group, topics)

    def close(self) -> None:
        self._bus.close()


class PassingBuffers:
    def __init__(self, buffers: BufferStore) -> None:
        self._buffers = buffers

    def read(self, device_ids: Sequence[str]) -> list[Slot]:
        return self._buffers.read(device_ids)

    def device_ids(self) -> list[str]:
        return self._buffers.device_ids()

    def close(self) -> None:
        self._buffers.close()
