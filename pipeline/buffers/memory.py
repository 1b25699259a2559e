"""The buffer store in a dictionary, for virtual time."""

from collections.abc import Sequence

from pipeline.ports import Slot, Swap

EMPTY = Slot(None, None)


class MemoryBuffers:
    def __init__(self) -> None:
        self.slots: dict[str, Slot] = {}

    def read(self, device_ids: Sequence[str]) -> list[Slot]:
        return [self.slots.get(device_id, EMPTY) for device_id in device_ids]

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        applied = []
        for device_id, old, new in swaps:
            matches = self.slots.get(device_id, EMPTY) in (old, new)
            if matches:
                self.slots[device_id] = new
            applied.append(matches)
        return applied

    def device_ids(self) -> list[str]:
        return [device_id for device_id, slot in self.slots.items() if slot.buffer is not None]

    def close(self) -> None:
        """Other services still use the dictionary."""
