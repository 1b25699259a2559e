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
        self._aimed_at: dict[tuple[type, str], list[Any]] = {}

    def armed(self, family: type[AimedT], service: str) -> Sequence[AimedT]:
        traps = self._aimed_at.get((family, service))
        if traps is None:
            traps = [trap for trap in self._traps if isinstance(trap, family) and trap.service in (None, service)]
            self._aimed_at[family, service] = traps
        if not traps or self.healed:
            return ()
        elapsed_sec = (self._clock.now_us() - self._start_us) / SECOND_US
        return [trap for trap in traps if trap.covers(elapsed_sec) and (trap.sticky or not self._is_spent(trap))]

    def fire(self, fault: Aimed, service: str, device_id: str | None, trace_id: str | None, detail: str) -> bool:
        position = self._positions[id(fault)]
        if isinstance(fault, Trap) and fault.sticky and trace_id in self._struck[position]:
            return True
        if self._is_spent(fault) or self._dice[position].random() >= fault.probability:
            return False
        self.firings.append(Firing(position, fault.kind, self._clock.now_us(), service, device_id, trace_id, detail))
        self._struck[position].append(trace_id)
        return True

    def _is_spent(self, fault: Aimed) -> bool:
        return fault.count is not None and len(self._struck[self._positions[id(fault)]]) >= fault.count
