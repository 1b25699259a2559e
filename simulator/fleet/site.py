"""The installation behind each meter. Its power is a formula of time, and its energy is that formula's integral.

All of it is on the secondary side of the current transformers, where a full load is 5 A whatever the site's size.
"""

from typing import NamedTuple

import numpy as np

from pipeline.times import SECOND_US, parse_time
from simulator.fleet.noise import Floats, Integers, Keys, uniform

_ORIGIN_US = parse_time("2001-01-01T00:00:00Z")  # counters start here, as ingest accepts nothing earlier
_DAY_SEC = 86_400
_HOUR_SEC = 3_600


def _seconds(time_us: Integers) -> Floats:
    return (time_us - _ORIGIN_US) / SECOND_US


class Sites(NamedTuple):
    """The last axis of each array runs over sites. Those of a phase or a wave have three rows."""

    base_w: Floats
    pump_w: Floats
    pump_period_sec: Floats
    pump_run_sec: Floats
    pump_lead_sec: Floats
    wave_w: Floats  # the day's curve, its morning and evening peaks, and a quick flutter
    wave_period_sec: Floats
    wave_peak_sec: Floats
    phase_share: Floats
    no_load_v: Floats
    power_factor: Floats
    signal: Floats

    @classmethod
    def draw(cls, keys: Keys) -> "Sites":
        draws = uniform(keys, 19)
        base, pump, period, duty, lead, peak, flutter, grid, signal, swing = draws[:10]
        share, voltage, power_factor = draws[10:13], draws[13:16], draws[16:19]
        base_w = 300 + 600 * base
        pump_period_sec = np.round(180 + 2_400 * period**2)
        day_sec = np.full_like(base, _DAY_SEC)
        return cls(
            base_w=base_w,
            pump_w=500 + 700 * pump,
            pump_period_sec=pump_period_sec,
            pump_run_sec=np.round(pump_period_sec * (0.35 + 0.4 * duty)),
            pump_lead_sec=np.round(pump_period_sec * lead),
            wave_w=base_w * np.array([0.25 + 0.25 * swing, 0.2 - 0.1 * swing, 0.02 + 0.02 * flutter]),
            wave_period_sec=np.array([day_sec, day_sec / 2, 17 + 40 * flutter]),
            wave_peak_sec=_HOUR_SEC * np.array([11 + 4 * peak, 5 + 4 * peak, lead]),
            phase_share=(6 + share) / (6 + share).sum(axis=0),
            no_load_v=228 + 8 * grid + 2.5 * voltage,
            power_factor=0.93 + 0.04 * power_factor,
            signal=12 + 17 * signal,
        )

    def take(self, indexes: Integers) -> "Sites":
        return Sites(*(field.take(indexes, axis=-1) for field in self))

    def pump_runs(self, time_us: Integers) -> Floats:
        """1 while the pump runs, else 0."""
        return ((_seconds(time_us) + self.pump_lead_sec) % self.pump_period_sec < self.pump_run_sec).astype(np.float64)

    def power_w(self, time_us: Integers) -> Floats:
        waves_w: Floats = (self.wave_w * np.cos(self._wave_angle(time_us))).sum(axis=0)
        return self.base_w + waves_w + self.pump_w * self.pump_runs(time_us)

    def energy_wh(self, time_us: Integers) -> Floats:
        seconds = _seconds(time_us)
        cycles, into_cycle_sec = np.divmod(seconds + self.pump_lead_sec, self.pump_period_sec)
        pumped_sec = cycles * self.pump_run_sec + np.minimum(into_cycle_sec, self.pump_run_sec)
        waves = self.wave_w * self.wave_period_sec / (2 * np.pi) * (1 + np.sin(self._wave_angle(time_us)))
        joules: Floats = self.base_w * seconds + self.pump_w * pumped_sec + waves.sum(axis=0)
        return joules / _HOUR_SEC

    def _wave_angle(self, time_us: Integers) -> Floats:
        return 2 * np.pi * ((_seconds(time_us) - self.wave_peak_sec) / self.wave_period_sec % 1)
