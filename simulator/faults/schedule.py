"""Decides when each of a virtual run's traps fires, and keeps the record."""

from collections.abc import Sequence
from random import Random
from typing import Any

from pipeline.ports import Clock
from pipeline.times import SECOND_US
from simulator.faults.base import Aimed, Fault, Firing, Trap
from simulator.faults.runtime import AimedT


def dice_of(fault: Fault, seed: int) -> Random:
    """Each fault has its own, so that taking one fault out of a scenario leaves the others' luck as it was."""
    return Random(f"{seed}/{fault.kind}/{fault.at_sec:g}")


class Schedule:
    def __init__(self, faults: Sequence[Fault], seed: int, clock: Clock, start_us: int) -> None:
        self.firings: list[Firing] = []
        self.healed = False
        self._clock = clock
        self._start_us = start_us
        self._traps = [fault for fault in faults if isinstance(fault, Trap)]
        self._positions = {id(fault): position for position, fault in enumerate(faults)}
        self._dice = [dice_of(fault, seed) for fault in faults]
        self._struck: list[list[str | None]] = [[] for _ in faults]  # the trace id of each firing
        self._by_family: dict[type, list[Any]] = {}

    def armed(self, family: type[AimedT], service: str) -> Sequence[AimedT]:
        traps = self._by_family.get(family)
        if traps is None:
            traps = self._by_family[family] = [trap for trap in self._traps if isinstance(trap, family)]
        if not traps or self.healed:
            return ()
        elapsed_sec = (self._clock.now_us() - self._start_us) / SECOND_US
        return [trap for trap in traps if trap.is_armed(service, elapsed_sec, len(self._struck_by(trap)))]

    def fire(self, fault: Aimed, service: str, device_id: str | None, trace_id: str | None, detail: str) -> bool:
        position = self._positions[id(fault)]
        struck = self._struck[position]
        if fault.sticky and trace_id in struck:
            return True
        if fault.is_spent(len(struck)) or self._dice[position].random() >= fault.probability:
            return False
        self.firings.append(Firing(position, fault.kind, self._clock.now_us(), service, device_id, trace_id, detail))
        struck.append(trace_id)
        return True

    def _struck_by(self, fault: Aimed) -> list[str | None]:
        return self._struck[self._positions[id(fault)]]
