"""What ten minutes of samples come to: their statistics, and the integral of imported power between them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from struct import Struct
from typing import NamedTuple

import orjson

from pipeline.ports import Row
from services.window import statistics
from services.window.bounds import HOUR_US
from services.window.samples import Samples

_POWER = Struct("<qdqdd")


class Power(NamedTuple):
    """The first and the last sample of imported power, and the energy between the two."""

    first_us: int
    first_w: float
    last_us: int
    last_w: float
    energy_wh: float


class Summary(NamedTuple):
    start_us: int
    samples: int
    first_us: int
    last_us: int
    statistics: statistics.Statistics
    power: Power | None

    def to_row(self, device_id: str) -> Row:
        names = orjson.dumps(list(self.statistics)).decode()
        return device_id, *self[:4], names, statistics.pack(self.statistics), self.power and _POWER.pack(*self.power)

    @classmethod
    def from_row(cls, row: Row) -> "Summary":
        _, start_us, samples, first_us, last_us, names, packed, power = row
        figures = statistics.unpack(orjson.loads(names), packed)
        return cls(start_us, samples, first_us, last_us, figures, power and Power(*_POWER.unpack(power)))


def summarise(start_us: int, samples: Sequence[Row], store: Samples) -> Summary:
    by_layout = defaultdict(list)
    for sample in samples:
        by_layout[sample[2]].append(sample)
    columns: dict[str, list[float]] = defaultdict(list)
    times_us: list[int] = []
    power: list[tuple[int, float]] = []
    for layout_id, alike in by_layout.items():
        device_ids, layout_times_us, _, data, _ = zip(*alike, strict=True)
        _, names, packing = store.layout(device_ids[0], layout_id)
        for name, values in zip(names, zip(*map(packing.unpack, data), strict=True), strict=True):
            columns[name] += values
            if name == "P_TOT":
                power += zip(layout_times_us, values, strict=True)
        times_us += layout_times_us
    return Summary(
        start_us, len(samples), min(times_us), max(times_us), statistics.describe(columns), _integrate(power)
    )


def _integrate(power: list[tuple[int, float]]) -> Power | None:
    if not power:
        return None
    imported = [(time_us, watts if watts > 0 else 0.0) for time_us, watts in sorted(power)]
    doubled = sum([(w0 + w1) * (t1 - t0) for (t0, w0), (t1, w1) in pairwise(imported)])
    return Power(*imported[0], *imported[-1], doubled / 2 / HOUR_US)
