"""Faults of metering, laid over a healthy meter's readings."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simulator.fleet.noise import Floats, Integers
from simulator.fleet.site import Sites

MeterFaultKind = Literal["glitch", "reset", "wrap", "export", "sag", "swell", "lost_phase"]
COUNTER_MODULUS_WH = 838_860.8  # 23 bits of 0.1 Wh

_VOLTAGE_FACTORS: dict[str, ArrayLike] = {"sag": 0.8, "swell": 1.15, "lost_phase": np.array([[1], [1], [0.001]])}
_FLOW_FACTORS: dict[str, ArrayLike] = {"export": -1.0, "lost_phase": np.array([[1], [1], [0.0]])}


class MeterFault(NamedTuple):
    """By device time, start included and end excluded.

    glitch      the import counter reads 0
    reset       the import counter starts again from 0 at `from_us`
    wrap        the import counter passes its modulus at `from_us`; a device has one wrap at most
    export      the power flows to the grid
    sag, swell  the voltage is 80 % or 115 % of the usual
    lost_phase  phase T is dead
    """

    kind: MeterFaultKind
    device: int
    from_us: int
    until_us: int

    def covers(self, time_us: Integers) -> NDArray[np.bool_]:
        return (self.from_us <= time_us) & (time_us < self.until_us)


class FaultyMeter:
    """One meter and all its faults."""

    def __init__(self, site: Sites, faults: Sequence[MeterFault]) -> None:
        self._site = site
        self._faults = sorted(faults, key=lambda fault: fault.from_us)
        self.wraps = any(fault.kind == "wrap" for fault in faults)

    def voltage_factors(self, time_us: Integers) -> Floats:
        return self._factors(_VOLTAGE_FACTORS, time_us)

    def flow_factors(self, time_us: Integers) -> Floats:
        return self._factors(_FLOW_FACTORS, time_us)

    def counters_wh(self, time_us: Integers) -> tuple[Floats, Floats]:
        """What the import and export counters show."""
        imported_wh, exported_wh = self._energy_wh(time_us)
        shown_wh = imported_wh
        restarts = [fault for fault in self._faults if fault.kind in ("reset", "wrap")]
        for position, fault in enumerate(restarts):
            since_wh = imported_wh - self._energy_wh(np.array([fault.from_us]))[0]
            nears_modulus = fault.kind == "wrap" and position == 0
            shown_wh = np.where(nears_modulus | (time_us >= fault.from_us), since_wh, shown_wh)
        if self.wraps:
            shown_wh, exported_wh = shown_wh % COUNTER_MODULUS_WH, exported_wh % COUNTER_MODULUS_WH
        return np.where(self._active("glitch", time_us), 0.0, shown_wh), exported_wh

    def _energy_wh(self, time_us: Integers) -> tuple[Floats, Floats]:
        """What has really been imported and exported."""
        imported_wh = self._site.energy_wh(time_us)
        exported_wh = np.zeros_like(imported_wh)
        edges_us = {edge for f in self._faults if f.kind in _FLOW_FACTORS for edge in (f.from_us, f.until_us)}
        for from_us, until_us in pairwise(sorted(edges_us)):
            start_us = np.array([from_us])
            healthy_wh = self._site.energy_wh(time_us.clip(from_us, until_us)) - self._site.energy_wh(start_us)
            flow = float((self.flow_factors(start_us) * self._site.phase_share).sum())
            imported_wh -= healthy_wh * (1 - max(flow, 0))
            exported_wh += healthy_wh * max(-flow, 0)
        return imported_wh, exported_wh

    def _active(self, kind: str, time_us: Integers) -> NDArray[np.bool_]:
        active = np.zeros(len(time_us), dtype=np.bool_)
        for fault in self._faults:
            if fault.kind == kind:
                active |= fault.covers(time_us)
        return active

    def _factors(self, by_kind: Mapping[str, ArrayLike], time_us: Integers) -> Floats:
        factors = np.ones((3, len(time_us)))
        for kind, factor in by_kind.items():
            factors *= np.where(self._active(kind, time_us), factor, 1.0)
        return factors
