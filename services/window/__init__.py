"""Window: counts each reading as a sample of its ten minutes.

Storing the sample, under the reading's own key, is all that counts it, so a repeat or a newer run only replaces it.
That leaves its window *open*. Now and then a reading *closes* its device's other open windows: their statistics and
energy are computed afresh from their samples and stored. `report` does the same in memory for those still open, and
rolls up hours and days. A late reading, or one that is reprocessed, simply opens its window again.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import orjson

from pipeline.ports import Row, Transaction
from pipeline.sql.schema import WINDOW_COUNTERS, WINDOW_DEVICES, WINDOW_LAYOUTS, WINDOW_SAMPLES, WINDOWS
from pipeline.sql.table import Table
from pipeline.stage import Outcome, Reading, Stage
from pipeline.times import format_time, seconds_to_us
from services.window.bounds import CELL_US, SIZES, TEN_MINUTES_US
from services.window.checkpoints import rejudge
from services.window.device import SELECT_DEVICES, Device
from services.window.samples import POINT, Samples, layout_of
from services.window.summary import summarise

COUNTER = "AE_TOT"
_DEVICE = f"{SELECT_DEVICES} WHERE device_id = ?"
_PACKET = "SELECT stream_id, measurements FROM packets WHERE stream_id = ?"


class Stored(NamedTuple):
    device: Device | None
    packet: str | None  # as it came, if calibration has scaled its counter
    closed: list[tuple[Table, Row]]  # the rows of the windows that this reading closes


def load(tx: Transaction, readings: Sequence[Reading]) -> list[Stored]:
    devices = {row[0]: Device._make(row) for row in tx.query_each(_DEVICE, [(r.device_id,) for r in readings])}
    packets: dict[int, str] = dict(tx.query_each(_PACKET, [(r.stream_id,) for r in readings if _counter_terms(r)]))
    states = []
    for reading in readings:
        device = devices.get(reading.device_id)
        due = device and device.is_due_to_close(reading.device_time_us)
        closed = _close(tx, device, reading.device_time_us) if device and due else []
        states.append(Stored(device, packets.get(reading.stream_id), closed))
    return states


def _counter_terms(reading: Reading) -> tuple[float, float, float] | None:
    terms = reading.settings.calibration_at(reading.device_time_us).terms.get(COUNTER)
    return terms if terms and COUNTER in reading.measurements else None


def _close(tx: Transaction, device: Device, time_us: int) -> list[tuple[Table, Row]]:
    store = Samples(tx, device.device_id)
    windows = store.of_windows(
        [start for start in device.open_starts_us() if not 0 <= time_us - start < TEN_MINUTES_US]
    )
    summaries = [summarise(start_us, samples, store) for start_us, samples in windows.items()]
    return [
        *((WINDOWS, summary.to_row(device.device_id)) for summary in summaries),
        *((WINDOW_COUNTERS, row) for row in rejudge(store, windows)),
    ]


def count_sample(reading: Reading) -> Outcome:
    device_id, time_us, settings = reading.device_id, reading.device_time_us, reading.settings
    device, packet, closed = reading.state
    values = reading.measurements | reading.synthesized
    layout = layout_of(tuple(values))
    counter = _counter_point(reading, values[COUNTER], packet) if COUNTER in values else None
    sample = reading.stream_id, device_id, time_us, layout.id, layout.packing.pack(*values.values()), counter
    rows = [(WINDOW_SAMPLES, sample), *closed]
    if device is None or device.layout != layout.id:
        rows.append((WINDOW_LAYOUTS, (device_id, layout.id, layout.names)))

    start_us = time_us - time_us % TEN_MINUTES_US
    if device is None or closed:
        open_samples, open_windows = 1, f"[{start_us}]"
    else:
        open_samples, open_windows = device.open_samples + 1, device.open_windows
        if not 0 <= device.previous_us - start_us < TEN_MINUTES_US:
            open_windows = orjson.dumps(sorted({start_us, *device.open_starts_us()})).decode()
    if device is None or time_us > device.newest_us:
        newest_us, silent_us = time_us, reading.now_us + seconds_to_us(settings.silence_sec)
    else:
        newest_us, silent_us = device.newest_us, device.silent_us
    oldest_us = device.oldest_us if device and device.oldest_us < time_us else time_us
    times = oldest_us, newest_us, silent_us, time_us
    rows.append((WINDOW_DEVICES, (device_id, settings.timezone, *times, layout.id, open_samples, open_windows)))

    end_us, touched = _touched(time_us - time_us % CELL_US, settings.zone)
    return Outcome({"buffers.window": {**touched, "late": newest_us >= end_us}}, rows)


def _counter_point(reading: Reading, value: float, packet: str | None) -> bytes:
    settings, scale = reading.settings, 1.0
    if terms := _counter_terms(reading):
        assert packet, "the ledger keeps the packet of an open run"
        gain, _, ratio = terms
        value, scale = orjson.loads(packet)[COUNTER], gain * ratio
    return POINT.pack(reading.device_time_us, value, scale, settings.max_power_w, settings.counter_modulus or 0.0)


@lru_cache(maxsize=256)
def _touched(instant_us: int, zone: ZoneInfo) -> tuple[int, dict[str, dict[str, str]]]:
    """The end of the ten minutes around an instant, and its three windows as the buffer shows them."""
    bounds = {size: bounds_of(instant_us, zone) for size, bounds_of in SIZES.items()}
    shown = {size: {"start": format_time(start), "end": format_time(end)} for size, (start, end) in bounds.items()}
    return bounds["10m"][1], shown


STAGE = Stage("window", count_sample, load)
