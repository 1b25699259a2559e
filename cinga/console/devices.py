"""The device view's data. Every query is bounded by a key, so neither the fleet's size nor its age slows it."""

from typing import Any

from cinga import tables
from pipeline.errors import InputError
from pipeline.ports import Transaction
from pipeline.times import SECOND_US, parse_time

_LISTED = 100
_READINGS = 300
_ALARMS = 50
_DAY_US = 86_400 * SECOND_US
_SPANS_US = {"10m": _DAY_US, "1h": 3 * _DAY_US, "1d": 14 * _DAY_US}
_PLOTTED = (*(f"{kind}_{phase}" for kind in ("VRMS", "IRMS") for phase in "RSTA"), "P_TOT", "VRMS_IMB", "IRMS_IMB")
_ALARM_COLUMNS = ("device_time_us", "stream_id", "rule", "event_type", "variable", "value")


def find_devices(tx: Transaction, text: str) -> dict[str, Any]:
    """The devices whose id contains the text, once a reading of theirs has reached the window stage."""
    wanted = text.strip().upper()
    # Both databases have `replace`, and it gives no character a meaning, as LIKE would.
    matching = "FROM window_devices WHERE ? = '' OR replace(device_id, ?, '') <> device_id"
    [(count,)] = tx.query(f"SELECT count(*) {matching}", wanted, wanted)
    rows = tx.query(f"SELECT device_id {matching} ORDER BY device_id LIMIT ?", wanted, wanted, _LISTED)
    return {"count": count, "device_ids": [device_id for (device_id,) in rows]}


def device_view(tx: Transaction, device_id: str, size: str) -> dict[str, Any]:
    """Its newest readings, or its newest windows of one size."""
    if size != "readings" and size not in _SPANS_US:
        raise InputError(f"size must be readings, {', '.join(_SPANS_US)}")
    found = tx.query("SELECT newest_us, timezone FROM window_devices WHERE device_id = ?", device_id)
    if not found:
        raise InputError(f"no reading of {device_id} has reached the window stage")
    [(newest_us, timezone)] = found
    points = _readings(tx, device_id, newest_us) if size == "readings" else _windows(tx, device_id, size, newest_us)
    alarms = tx.query(
        f"SELECT {', '.join(_ALARM_COLUMNS)} FROM alarms WHERE device_id = ? ORDER BY device_time_us DESC LIMIT ?",
        device_id,
        _ALARMS,
    )
    return {
        "device_id": device_id,
        "timezone": timezone,
        "newest_us": newest_us,
        "size": size,
        "points": points,
        "alarms": [dict(zip(_ALARM_COLUMNS, row, strict=True)) for row in alarms],
    }


def _readings(tx: Transaction, device_id: str, newest_us: int) -> list[dict[str, Any]]:
    times = tx.query(
        "SELECT device_time_us FROM fingerprints WHERE device_id = ? AND device_time_us <= ?"
        " ORDER BY device_time_us DESC LIMIT ?",
        device_id,
        newest_us,
        _READINGS,
    )
    return [
        {"at_us": parse_time(record["device_time"]), "stream_id": record["stream_id"]}
        | {name: record[name] for name in _PLOTTED if name in record}
        for record in tables.readings(tx, tables.Selection(device_id, times[-1][0], newest_us + 1))
    ]


def _windows(tx: Transaction, device_id: str, size: str, newest_us: int) -> list[dict[str, Any]]:
    return [
        {"at_us": parse_time(window["start"]), "end_us": parse_time(window["end"])}
        | {name: window[name] for name in ("count", "final", "energy_wh", "flags")}
        | {name: window[f"{name}_mean"] for name in _PLOTTED if f"{name}_mean" in window}
        | {name: window[name] for name in ("P_TOT_min", "P_TOT_max") if name in window}
        for window in tables.windows(tx, tables.Selection(device_id, newest_us - _SPANS_US[size], None, size))
    ]
