"""What the pipeline must arrive at, worked out from the fleet's ground truth and with none of the stages' code."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pipeline.times import SECOND_US
from simulator.checkers.evidence import WindowKey
from simulator.fleet.faults import COUNTER_MODULUS_WH, MeterFault
from simulator.fleet.ids import device_id_of
from simulator.fleet.noise import Floats, Integers
from simulator.scenarios.traffic import Key, Traffic

WINDOW_US = {"10m": 600 * SECOND_US, "1h": 3600 * SECOND_US, "1d": 86_400 * SECOND_US}  # the fleet is on UTC
_LONGEST_GLITCH = 5


class ExpectedWindow(NamedTuple):
    samples: int
    figures: dict[str, float]  # by the column's name
    energy_wh: float | None  # None where the counter's faults overlap, and the truth is not what a judge can know


class Oracle:
    def __init__(self, traffic: Traffic) -> None:
        self.values: dict[Key, dict[str, float]] = {}  # measured and synthesized
        self.windows: dict[WindowKey, ExpectedWindow] = {}
        by_device = defaultdict(list)
        for key in sorted(traffic.truth):
            by_device[key[0]].append(key)
        for device_id, keys in by_device.items():
            measured = np.array([list(traffic.truth[key].values()) for key in keys]).T
            columns = dict(zip(traffic.truth[keys[0]], measured, strict=True))
            columns |= _synthesized(columns)
            table = np.array(list(columns.values())).T
            self.values |= {
                key: dict(zip(columns, row, strict=True)) for key, row in zip(keys, table.tolist(), strict=True)
            }
            times_us = np.array([time_us for _, time_us in keys])
            faults = [fault for fault in traffic.meter_faults if device_id_of(fault.device) == device_id]
            ct_ratio = traffic.metering.devices[device_id]["ct_ratio"]
            booked = _booked_wh(times_us, columns["AE_TOT"], faults, ct_ratio)
            for size, length_us in WINDOW_US.items():
                for start_us, window in _windows(times_us, list(columns), table, booked, length_us):
                    self.windows[device_id, size, start_us] = window


def _synthesized(columns: dict[str, Floats]) -> dict[str, Floats]:
    def phases(name: str, suffixes: str = "R S T") -> Floats:
        return np.array([columns[f"{name}_{suffix}"] for suffix in suffixes.split()])

    made = {f"{name}_TOT": phases(name).sum(axis=0) for name in "PQS"}
    made["PF_TOT"] = made["P_TOT"] / made["S_TOT"]
    for name in ("VRMS", "IRMS"):
        each = phases(name)
        mean = made[f"{name}_A"] = each.sum(axis=0) / 3
        made[f"{name}_IMB"] = 100 * np.abs(each - mean).max(axis=0) / mean
    lines = phases("VRMS", "RS ST TR")
    root = np.sqrt((3 - 6 * (lines**4).sum(axis=0) / (lines**2).sum(axis=0) ** 2).clip(0, 1))
    return made | {"VRMS_U2": 100 * np.sqrt((1 - root) / (1 + root))}


def _booked_wh(
    times_us: Integers, counter_wh: Floats, faults: list[MeterFault], ct_ratio: float
) -> tuple[Integers, Floats] | None:
    """The energy up to each reading that counts. It knows what befell the counter, where the pipeline must infer it."""
    of_counter = [fault for fault in faults if fault.kind in ("glitch", "reset", "wrap")]
    kind = of_counter[0].kind if of_counter else None
    sound = ~of_counter[0].covers(times_us) if kind == "glitch" else np.full(len(times_us), True)
    if len(of_counter) > 1 or len(sound) - sound.sum() > _LONGEST_GLITCH or not sound.any():
        return None
    times_us, counter_wh = times_us[sound], counter_wh[sound]
    rises_wh = np.diff(counter_wh, prepend=counter_wh[0])
    for at in np.flatnonzero(rises_wh < 0):
        if kind == "wrap":
            rises_wh[at] += COUNTER_MODULUS_WH * ct_ratio
        else:  # a reset books nothing until a later reading rises from it
            rises_wh[at] = counter_wh[at] if counter_wh[-1] > counter_wh[at] else 0
    return times_us, rises_wh.cumsum()


def _windows(
    times_us: Integers, names: list[str], table: Floats, booked: tuple[Integers, Floats] | None, length_us: int
) -> Iterator[tuple[int, ExpectedWindow]]:
    """Every window from the first reading to the last. `table` has a row for each reading."""
    edges_us = np.arange(times_us[0] // length_us, times_us[-1] // length_us + 2) * length_us
    energies_wh = np.diff(np.interp(edges_us, *booked)).tolist() if booked else [None] * (len(edges_us) - 1)
    firsts = np.searchsorted(times_us, edges_us)
    counts = np.diff(firsts)
    filled, divisors = firsts[:-1][counts > 0], counts[counts > 0, None]
    lows, highs = np.minimum.reduceat(table, filled), np.maximum.reduceat(table, filled)
    means, squares = np.add.reduceat(table, filled) / divisors, np.add.reduceat(table**2, filled) / divisors
    rows = iter(np.hstack([lows, highs, means, np.sqrt(squares)]).tolist())
    labels = [f"{name}_{figure}" for figure in ("min", "max", "mean", "rms") for name in names]
    for start_us, count, energy_wh in zip(edges_us.tolist(), counts.tolist(), energies_wh, strict=False):
        yield start_us, ExpectedWindow(count, dict(zip(labels, next(rows), strict=True)) if count else {}, energy_wh)
