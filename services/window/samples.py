"""A sample is one reading's values, packed. Every figure of a window is computed from its samples."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import starmap
from struct import Struct
from typing import NamedTuple

import orjson

from pipeline.packet import digest_of
from pipeline.ports import Row, Transaction
from services.window.bounds import TEN_MINUTES_US, utc_start_us
from services.window.counter import Point

POINT = Struct("<q4d")
_SAMPLES = (
    "SELECT device_id, device_time_us, layout, data, counter FROM window_samples "
    "WHERE device_id = ? AND device_time_us >= ? AND device_time_us < ?"
)

SamplesByStart = dict[int, list[Row]]


class Layout(NamedTuple):
    """The names of a sample's values, which a device seldom changes and so are stored apart."""

    id: int
    names: tuple[str, ...]
    packing: Struct


@lru_cache(maxsize=1024)
def layout_of(names: tuple[str, ...]) -> Layout:
    digest = digest_of(orjson.dumps(names))
    return Layout(digest, names, Struct(f"<{len(names)}d"))


def counter_points(samples: Sequence[Row]) -> list[Point]:
    return sorted(starmap(Point, POINT.iter_unpack(b"".join([sample[4] for sample in samples if sample[4]]))))


class Samples:
    """The stored samples, as rows of device, time, layout, data and counter."""

    def __init__(self, tx: Transaction) -> None:
        self.tx = tx
        self._layouts: dict[int, Layout] = {}

    def of_window(self, device_id: str, start_us: int) -> list[Row]:
        return self.tx.query(_SAMPLES, device_id, start_us, start_us + TEN_MINUTES_US)

    def of_windows(self, starts_us: Mapping[str, Sequence[int]]) -> dict[str, SamplesByStart]:
        """By device, in one round trip. The windows are ten minutes of UTC."""
        found: dict[str, SamplesByStart] = {device_id: defaultdict(list) for device_id in starts_us}
        spans = [(device_id, at_us, at_us + TEN_MINUTES_US) for device_id in found for at_us in starts_us[device_id]]
        for sample in self.tx.query_each(_SAMPLES, spans):
            found[sample[0]][utc_start_us(sample[1])].append(sample)
        return found

    def layout(self, device_id: str, layout_id: int) -> Layout:
        if layout_id not in self._layouts:  # it is a digest of the names, and so the same for every device
            query = "SELECT names FROM window_layouts WHERE device_id = ? AND layout = ?"
            [(names,)] = self.tx.query(query, device_id, layout_id)
            self._layouts[layout_id] = layout_of(tuple(orjson.loads(names)))
        return self._layouts[layout_id]
