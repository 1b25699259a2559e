"""Windows as `cinga export windows` writes them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from pipeline.catalogue import REGISTERS
from pipeline.ports import Row, Transaction
from pipeline.times import format_time
from services.window import statistics
from services.window.bounds import HOUR_US, SIZES, Bounds, window_at
from services.window.device import SELECT_DEVICES, Device
from services.window.history import History, Window, histories
from services.window.pages import batches

COLUMNS = ("device_id", "size", "start", "end", "count", "final", "energy_wh", "flags")  # and four per variable
_KEPT_US = 100 * HOUR_US  # a longer history is read again for each size, so that memory stays bounded

Record = dict[str, Any]


def read_windows(
    tx: Transaction,
    now_us: int,
    device_id: str | None = None,
    size: str | None = None,
    from_us: int | None = None,
    to_us: int | None = None,
) -> Iterator[Record]:
    """The whole windows that overlap the time from `from_us` up to `to_us`, by device, size and start."""
    if device_id is None:
        rows: Iterable[Row] = tx.stream(f"{SELECT_DEVICES} ORDER BY device_id")
    else:
        rows = tx.query(f"{SELECT_DEVICES} WHERE device_id = ?", device_id)
    sizes = [size] if size else list(SIZES)  # the largest is last, and covers the others
    for devices in batches(map(Device._make, rows)):
        asked = {device: bounds for device in devices if (bounds := _asked(device, sizes[-1], from_us, to_us))}
        for history in histories(tx, asked):
            yield from _records(history, sizes, now_us, from_us, to_us)


def mark_silent(tx: Transaction, device_ids: Iterable[str], now_us: int) -> None:
    """These devices have said all that they had to say, as at the end of a log."""
    # From the newest reading on, if that is sooner: a virtual clock may be ahead of the reader's.
    tx.execute_each(
        "UPDATE window_devices SET silent_us = CASE WHEN newest_us < ? THEN newest_us ELSE ? END WHERE device_id = ?",
        [(now_us, now_us, device_id) for device_id in device_ids],
    )


def _asked(device: Device, size: str, from_us: int | None, to_us: int | None) -> Bounds | None:
    zone = ZoneInfo(device.timezone)
    start_us, end_us = window_at(size, device.oldest_us, zone)[0], window_at(size, device.newest_us, zone)[1]
    start_us = start_us if from_us is None else max(start_us, from_us)
    end_us = end_us if to_us is None else min(end_us, to_us)
    return (window_at(size, start_us, zone)[0], window_at(size, end_us - 1, zone)[1]) if start_us < end_us else None


def _records(
    history: History, sizes: Sequence[str], now_us: int, from_us: int | None, to_us: int | None
) -> Iterator[Record]:
    device, (start_us, end_us) = history.revision.device, history.asked
    zone = ZoneInfo(device.timezone)
    final_us = max(device.newest_us, now_us) if now_us >= device.silent_us else device.newest_us
    kept = list(history.windows()) if end_us - start_us <= _KEPT_US else None
    last_parts: list[Window] = []
    for size in sizes:
        for (start_us, end_us), parts in _grouped(history.windows() if kept is None else kept, size, zone):
            if (from_us is not None and end_us <= from_us) or (to_us is not None and start_us >= to_us):
                continue
            if parts != last_parts:  # or else it is the only window of its hour or day
                last_parts, totals = parts, _totals(parts)
            yield totals | {
                "device_id": device.device_id,
                "size": size,
                "start": format_time(start_us),
                "end": format_time(end_us),
                "final": end_us <= final_us,
            }


def _grouped(windows: Iterable[Window], size: str, zone: ZoneInfo) -> Iterator[tuple[Bounds, list[Window]]]:
    bounds = 0, 0
    parts: list[Window] = []
    for window in windows:
        if not parts or window.start_us >= bounds[1]:
            if parts:
                yield bounds, parts
            bounds, parts = window_at(size, window.start_us, zone), []
        parts.append(window)
    if parts:
        yield bounds, parts


def _totals(parts: list[Window]) -> Record:
    """A record with the columns that follow from its ten-minute windows alone."""
    summaries = [part.summary for part in parts if part.summary]
    figures = statistics.combine([summary.statistics for summary in summaries])
    blank, variables = _columns(tuple(figures))
    record = blank.copy()
    for name, low_key, high_key, mean_key, rms_key in variables:
        _, low, high, mean, rms = figures[name]
        record[low_key], record[high_key] = (int(low), int(high)) if name in REGISTERS else (low, high)
        record[mean_key], record[rms_key] = (low, abs(low)) if low == high else (mean, rms)
    energies_wh = [part.energy_wh for part in parts if part.energy_wh is not None]
    if energies_wh and math.isfinite(energy_wh := sum(energies_wh)):
        record["energy_wh"] = _tidy(energy_wh)
    record["count"] = sum([summary.samples for summary in summaries])
    record["flags"] = " ".join(sorted({flag for part in parts for flag in part.flags}))
    return record


@lru_cache(maxsize=64)
def _columns(names: tuple[str, ...]) -> tuple[Record, list[tuple[str, ...]]]:
    """An empty record for these variables, and each of them with its four columns."""
    variables = [(name, *(f"{name}_{figure}" for figure in ("min", "max", "mean", "rms"))) for name in sorted(names)]
    return dict.fromkeys([*COLUMNS, *(key for _, *keys in variables for key in keys)]), variables


def _tidy(energy_wh: float) -> float:
    """Without the last digits, which are the noise of binary fractions."""
    return float(f"{energy_wh:.12g}")
