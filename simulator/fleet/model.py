"""The seeded fleet. A packet is a pure function of the seed, the device and the time.

So a second run continues the counters with no stored state, history can be made at any step, and a small fleet is the
start of a larger one.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pipeline.times import format_time
from simulator.fleet.faults import COUNTER_MODULUS_WH, FaultyMeter, MeterFault
from simulator.fleet.ids import device_id_of
from simulator.fleet.noise import Floats, Integers, derive, uniform
from simulator.fleet.site import Sites

__all__ = ["ALL_DEVICES", "Devices", "Fleet", "MeterFault"]

Devices = slice | Sequence[int] | Integers

ALL_DEVICES = slice(None)
_CT_RATIOS = (20, 40, 10, 120, 30, 200, 1)
_STATUS_HEALTHY = 1 << 30  # bit 0 is the pump
_DROP_V_PER_W = 0.004
_PUMP_POWER_FACTOR_LOSS = 0.1

_UNSCALED = ("VRMS_R", "VRMS_S", "VRMS_T", "VRMS_RS", "VRMS_ST", "VRMS_TR", "FQ", "PF_R", "PF_S", "PF_T", "B_IV")
_BEHIND_CT = (*(f"{name}_{phase}" for name in ("IRMS", "P", "Q", "S") for phase in "RST"), "AE_TOT", "AE_EXP_TOT")
_NAMES = (*_UNSCALED, *_BEHIND_CT, "RSSI", "STATUS")


class Fleet:
    """Where `time_us` is an array, a result has each of the devices at the first time, then at the next."""

    def __init__(self, devices: int, seed: int, interval_sec: float = 2, faults: Sequence[MeterFault] = ()) -> None:
        self.interval_sec = interval_sec
        self.device_ids = [device_id_of(index) for index in range(devices)]
        self._indexes = np.arange(devices)
        self._ct_ratios = np.resize(_CT_RATIOS, devices)
        self._keys = derive(derive(np.array([seed % 2**64], dtype=np.uint64), np.array([0])), self._indexes)
        self._sites = Sites.draw(self._keys)
        self._faulty: dict[int, FaultyMeter] = {}
        for device in sorted({fault.device for fault in faults}):
            self.set_faults(device, [fault for fault in faults if fault.device == device])

    def set_faults(self, device: int, faults: Sequence[MeterFault]) -> None:
        self._faulty[device] = FaultyMeter(self._sites.take(np.array([device])), faults)

    def settings(self) -> dict[str, dict[str, Any]]:
        """Each device's `[devices."ID"]` table."""
        tables = [{"ct_ratio": ratio} for ratio in self._ct_ratios.tolist()]
        for device, meter in self._faulty.items():
            if meter.wraps:
                tables[device]["counter_modulus"] = COUNTER_MODULUS_WH
        return dict(zip(self.device_ids, tables, strict=True))

    def packets(self, time_us: ArrayLike, devices: Devices = ALL_DEVICES) -> list[dict[str, Any]]:
        """What the meters send: values on the secondary side of their transformers."""
        times_us, indexes = self._pairs(time_us, devices)
        return [
            {"device_id": self.device_ids[index], "device_time": format_time(at_us), "measurements": measurements}
            for index, at_us, measurements in zip(
                indexes.tolist(), times_us.tolist(), self._measure(times_us, indexes, primary=False), strict=True
            )
        ]

    def primary_values(self, time_us: ArrayLike, devices: Devices = ALL_DEVICES) -> list[dict[str, float]]:
        """The ground truth of `packets`: each one's measurements on the primary side."""
        return self._measure(*self._pairs(time_us, devices), primary=True)

    def _pairs(self, time_us: ArrayLike, devices: Devices) -> tuple[Integers, Integers]:
        times_us = np.asarray(time_us, dtype=np.int64).reshape(-1)
        indexes = self._indexes[devices if isinstance(devices, slice) else np.asarray(devices, dtype=np.int64)]
        return times_us.repeat(len(indexes)), np.tile(indexes, len(times_us))

    def _measure(self, times_us: Integers, indexes: Integers, *, primary: bool) -> list[dict[str, float]]:
        sites = self._sites.take(indexes)
        noise = uniform(derive(self._keys[indexes], times_us), 9) - 0.5
        pump_runs = sites.pump_runs(times_us)
        active_w = sites.power_w(times_us) * sites.phase_share
        phase_v = sites.no_load_v - _DROP_V_PER_W * active_w + 0.6 * noise[:3]
        counters_wh = np.array([sites.energy_wh(times_us), np.zeros(len(indexes))])
        for device, meter in self._faulty.items():
            its = indexes == device
            if its.any():
                phase_v[:, its] *= meter.voltage_factors(times_us[its])
                active_w[:, its] *= meter.flow_factors(times_us[its])
                counters_wh[:, its] = meter.counters_wh(times_us[its])

        cos_phi = sites.power_factor - _PUMP_POWER_FACTOR_LOSS * pump_runs + 0.004 * noise[3:6]
        apparent_va = np.abs(active_w) / cos_phi
        unscaled = np.vstack([
            phase_v.round(2),
            _line_to_line_v(phase_v).round(2),
            (_grid_frequency_hz(times_us) + 0.004 * noise[6]).round(3),
            (cos_phi * np.sign(active_w)).round(4),
            (3.02 + 0.02 * noise[7]).round(2),
        ])  # fmt: skip
        behind_ct = np.vstack([
            (apparent_va / phase_v).round(4),
            np.vstack([active_w, apparent_va * np.sqrt(1 - cos_phi**2), apparent_va]).round(2),
            counters_wh.round(3),
        ])  # fmt: skip
        if primary:
            behind_ct *= self._ct_ratios[indexes]
        fractional = np.vstack([unscaled, behind_ct]).T.tolist()
        whole = np.array([sites.signal + 4 * noise[8], _STATUS_HEALTHY + pump_runs]).T.astype(np.int64).tolist()
        return [dict(zip(_NAMES, first + last, strict=False)) for first, last in zip(fractional, whole, strict=True)]


def _line_to_line_v(phase_v: Floats) -> Floats:
    """The law of cosines, for phases 120 degrees apart."""
    next_v = phase_v[[1, 2, 0]]
    return np.sqrt(phase_v**2 + next_v**2 + phase_v * next_v)


def _grid_frequency_hz(times_us: Integers) -> Floats:
    """The whole fleet hangs on one grid."""
    return 50 + 0.03 * np.sin(times_us / 97e6) + 0.015 * np.sin(times_us / 11e6)
