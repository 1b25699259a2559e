"""A sample is one reading's values, packed. Every figure of a window is computed from its samples."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import starmap
from struct import Struct
from typing import NamedTuple

import orjson

from pipeline.ports import Row, Transaction
from services.window.bounds import TEN_MINUTES_US
from services.window.counter import Point

POINT = Struct("<q4d")


class Layout(NamedTuple):
    """The names of a sample's values, which a device seldom changes and so are stored apart."""

    id: int
    names: str  # JSON
    packing: Struct


@lru_cache(maxsize=1024)
def layout_of(names: tuple[str, ...]) -> Layout:
    text = orjson.dumps(names)
    digest = int.from_bytes(blake2b(text, digest_size=8).digest(), signed=True)
    return Layout(digest, text.decode(), Struct(f"<{len(names)}d"))


def counter_points(samples: Sequence[Row]) -> list[Point]:
    return sorted(starmap(Point, POINT.iter_unpack(b"".join([sample[3] for sample in samples if sample[3]]))))


class Samples:
    """One device's stored samples, as rows of time, layout, data and counter."""

    def __init__(self, tx: Transaction, device_id: str) -> None:
        self.tx = tx
        self.device_id = device_id
        self._names: dict[int, list[str]] = {}

    def of_windows(self, starts_us: Sequence[int]) -> dict[int, list[Row]]:
        """For each start, the samples of the ten minutes from it. The starts are on one grid."""
        windows: dict[int, list[Row]] = defaultdict(list)
        for sample in self.tx.query_each(
            "SELECT device_time_us, layout, data, counter FROM window_samples "
            "WHERE device_id = ? AND device_time_us >= ? AND device_time_us < ?",
            [(self.device_id, start_us, start_us + TEN_MINUTES_US) for start_us in starts_us],
        ):
            windows[sample[0] - (sample[0] - starts_us[0]) % TEN_MINUTES_US].append(sample)
        return windows

    def names(self, layout: int) -> list[str]:
        if layout not in self._names:
            query = "SELECT names FROM window_layouts WHERE device_id = ? AND layout = ?"
            self._names[layout] = orjson.loads(self.tx.query(query, self.device_id, layout)[0][0])
        return self._names[layout]
