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
from services.window.bounds import CELL_US, SIZES, utc_start_us, window_at
from services.window.checkpoints import Revision, revisions
from services.window.device import SELECT_DEVICES, Device, format_open_windows
from services.window.pages import batches
from services.window.samples import POINT, Samples, layout_of
from services.window.summary import summarise

COUNTER = "AE_TOT"
_DEVICE = f"{SELECT_DEVICES} WHERE device_id = ?"
_PACKET = "SELECT stream_id, measurements FROM packets WHERE stream_id = ?"
_REACH = 32  # how many windows after a changed one a closing judges again, at most


class Closing(NamedTuple):
    rows: list[tuple[Table, Row]]
    left_us: list[int]  # the checkpoints that it left behind


RawCounter = tuple[str, float]  # the packet as it came, and the Wh for each unit of its counter
Stored = tuple[Device | None, RawCounter | None, Closing | None]


def load(tx: Transaction, readings: Sequence[Reading]) -> list[Stored]:
    devices = {row[0]: Device._make(row) for row in tx.query_each(_DEVICE, [(r.device_id,) for r in readings])}
    raws = _raw_counters(tx, readings)
    due = {
        device: [start_us for start_us in device.open_starts_us() if start_us != utc_start_us(r.device_time_us)]
        for r in readings
        if (device := devices.get(r.device_id)) and device.is_due_to_close(r.device_time_us)
    }
    closings = {
        revision.device.device_id: _close(revision)
        for batch in batches(due)
        for revision in revisions(Samples(tx), {device: due[device] for device in batch})
        if revision.changed
    }
    return [(devices.get(r.device_id), raws.get(r.stream_id), closings.get(r.device_id)) for r in readings]


def _raw_counters(tx: Transaction, readings: Sequence[Reading]) -> dict[int, RawCounter]:
    """By stream, for the counters that calibration has scaled. The ledger keeps the packet of an open run."""
    scales = {}
    for reading in readings:
        terms = reading.settings.calibration_at(reading.device_time_us).terms.get(COUNTER)
        if terms and COUNTER in reading.measurements:
            gain, _, ratio = terms
            scales[reading.stream_id] = gain * ratio
    packets: dict[int, str] = dict(tx.query_each(_PACKET, [(stream_id,) for stream_id in scales]))
    return {stream_id: (packets[stream_id], scale) for stream_id, scale in scales.items()}


def _close(revision: Revision) -> Closing:
    summaries = [summarise(start_us, samples, revision.store) for start_us, samples in revision.changed.items()]
    rows = [(WINDOWS, summary.to_row(revision.device.device_id)) for summary in summaries]
    rows += [(WINDOW_COUNTERS, row) for row in revision.checkpoints(_REACH)]
    return Closing(rows, revision.left_us)


def count_sample(reading: Reading) -> Outcome:
    device_id, time_us, settings = reading.device_id, reading.device_time_us, reading.settings
    device, raw, closing = reading.state
    values = reading.measurements | reading.synthesized
    layout = layout_of(tuple(values))
    counter = None
    if COUNTER in values:
        value, scale = (orjson.loads(raw[0])[COUNTER], raw[1]) if raw else (values[COUNTER], 1.0)
        counter = POINT.pack(time_us, value, scale, settings.max_power_w, settings.counter_modulus or 0.0)
    sample = reading.stream_id, device_id, time_us, layout.id, layout.packing.pack(*values.values()), counter
    rows: list[tuple[Table, Row]] = [(WINDOW_SAMPLES, sample)]
    if device is None or device.layout != layout.id:
        rows.append((WINDOW_LAYOUTS, (device_id, layout.id, orjson.dumps(layout.names).decode())))

    start_us = utc_start_us(time_us)
    if device is None:
        open_samples, open_windows = 1, format_open_windows([start_us])
    elif closing:
        rows += closing.rows
        open_samples, open_windows = 1, format_open_windows([start_us], closing.left_us)
    else:
        open_samples, open_windows = device.open_samples + 1, device.open_windows
        if utc_start_us(device.previous_us) != start_us:
            open_windows = format_open_windows({start_us, *device.open_starts_us()}, device.behind_us())
    if device is None or time_us > device.newest_us:
        newest_us, silent_us = time_us, reading.now_us + seconds_to_us(settings.silence_sec)
    else:
        newest_us, silent_us = device.newest_us, device.silent_us
    oldest_us = device.oldest_us if device and device.oldest_us < time_us else time_us
    times = oldest_us, newest_us, silent_us, time_us
    rows.append((WINDOW_DEVICES, (device_id, settings.timezone, *times, layout.id, open_samples, open_windows)))

    end_us, touched = _touched(time_us - time_us % CELL_US, settings.zone)
    return Outcome({"buffers.window": {**touched, "late": newest_us >= end_us}}, rows)


@lru_cache(maxsize=256)
def _touched(instant_us: int, zone: ZoneInfo) -> tuple[int, dict[str, dict[str, str]]]:
    """The end of the ten minutes around an instant, and its three windows as the buffer shows them."""
    bounds = {size: window_at(size, instant_us, zone) for size in SIZES}
    shown = {size: {"start": format_time(start), "end": format_time(end)} for size, (start, end) in bounds.items()}
    return bounds["10m"][1], shown


STAGE = Stage("window", count_sample, load)
