"""Windows as `cinga export windows` writes them."""

import math
from collections.abc import Iterable, Iterator
from typing import Any
from zoneinfo import ZoneInfo

from pipeline.catalogue import REGISTERS
from pipeline.ports import Transaction
from pipeline.times import format_time
from services.window import statistics
from services.window.bounds import SIZES, Bounds
from services.window.device import SELECT_DEVICES, Device
from services.window.history import History, Window

COLUMNS = ("device_id", "size", "start", "end", "count", "final", "energy_wh", "flags")  # and four per variable


def read_windows(
    tx: Transaction,
    now_us: int,
    device_id: str | None = None,
    size: str | None = None,
    from_us: int | None = None,
    to_us: int | None = None,
) -> Iterator[dict[str, Any]]:
    """The whole windows that overlap the time from `from_us` up to `to_us`, by device, size and start."""
    if device_id is None:
        rows: Iterable[Any] = tx.stream(f"{SELECT_DEVICES} ORDER BY device_id")
    else:
        rows = tx.query(f"{SELECT_DEVICES} WHERE device_id = ?", device_id)
    for device in map(Device._make, rows):
        zone, history = ZoneInfo(device.timezone), None
        final_us = max(device.newest_us, now_us) if now_us >= device.silent_us else device.newest_us
        for name in [size] if size else SIZES:
            if asked := _asked(device, name, zone, from_us, to_us):
                history = history or History(tx, device)
                for bounds, parts in _grouped(history.windows(asked), name, zone):
                    yield _row(device.device_id, name, bounds, bounds[1] <= final_us, parts)


def mark_silent(tx: Transaction, device_ids: Iterable[str], now_us: int) -> None:
    """These devices have said all that they had to say, as at the end of a log."""
    # From the newest reading on, if that is sooner: a virtual clock may be ahead of the reader's.
    tx.execute_each(
        "UPDATE window_devices SET silent_us = CASE WHEN newest_us < ? THEN newest_us ELSE ? END WHERE device_id = ?",
        [(now_us, now_us, device_id) for device_id in device_ids],
    )


def _asked(device: Device, size: str, zone: ZoneInfo, from_us: int | None, to_us: int | None) -> Bounds | None:
    start_us, end_us = SIZES[size](device.oldest_us, zone)[0], SIZES[size](device.newest_us, zone)[1]
    start_us = start_us if from_us is None else max(start_us, from_us)
    end_us = end_us if to_us is None else min(end_us, to_us)
    return (SIZES[size](start_us, zone)[0], SIZES[size](end_us - 1, zone)[1]) if start_us < end_us else None


def _grouped(windows: Iterable[Window], size: str, zone: ZoneInfo) -> Iterator[tuple[Bounds, list[Window]]]:
    bounds = 0, 0
    parts: list[Window] = []
    for window in windows:
        if not parts or window.start_us >= bounds[1]:
            if parts:
                yield bounds, parts
            bounds, parts = SIZES[size](window.start_us, zone), []
        parts.append(window)
    if parts:
        yield bounds, parts


def _row(device_id: str, size: str, bounds: Bounds, final: bool, parts: list[Window]) -> dict[str, Any]:
    summaries = [part.summary for part in parts if part.summary]
    energies_wh = [part.energy_wh for part in parts if part.energy_wh is not None]
    energy_wh = sum(energies_wh)
    row = {
        "device_id": device_id,
        "size": size,
        "start": format_time(bounds[0]),
        "end": format_time(bounds[1]),
        "count": sum(summary.samples for summary in summaries),
        "final": final,
        "energy_wh": _tidy(energy_wh) if energies_wh and math.isfinite(energy_wh) else None,
        "flags": " ".join(sorted(set().union(*(part.flags for part in parts)))),
    }
    figures = statistics.combine([summary.statistics for summary in summaries])
    for name, (_, low, high, mean, rms) in sorted(figures.items()):
        row[f"{name}_min"], row[f"{name}_max"] = (int(low), int(high)) if name in REGISTERS else (low, high)
        row[f"{name}_mean"], row[f"{name}_rms"] = (low, abs(low)) if low == high else (mean, rms)
    return row


def _tidy(energy_wh: float) -> float:
    """Without the last digits, which are the noise of binary fractions."""
    return float(f"{energy_wh:.12g}")
