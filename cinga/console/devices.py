"""The device view's data. Every query is bounded by a key, so neither the fleet's size nor its age slows it."""

from typing import Any

from cinga import tables
from pipeline.config.metering import normal_device_id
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
    wanted = normal_device_id(text)
    # Both databases have `replace`, and it gives no character a meaning, as LIKE would.
    matching = "FROM window_devices WHERE ? = '' OR replace(device_id, ?, '') <> device_id"
    [(count,)] = tx.query(f"SELECT count(*) {matching}", wanted, wanted)
    rows = tx.query(f"SELECT device_id {matching} ORDER BY device_id LIMIT ?", wanted, wanted, _LISTED)
    return {"count": count, "device_ids": [device_id for (device_id,) in rows]}


def device_view(tx: Transaction, device_id: str, size: str, until_us: int) -> dict[str, Any]:
    """Its last readings up to that time, or its last windows of one size."""
    if size != "readings" and size not in _SPANS_US:
        raise InputError(f"size must be readings, {', '.join(_SPANS_US)}")
    found = tx.query("SELECT oldest_us, newest_us, timezone FROM window_devices WHERE device_id = ?", device_id)
    if not found:
        raise InputError(f"no reading of {device_id} has reached the window stage")
    [(oldest_us, newest_us, timezone)] = found
    times = tx.query(
        "SELECT device_time_us FROM fingerprints WHERE device_id = ? AND device_time_us <= ?"
        " ORDER BY device_time_us DESC LIMIT ?",
        device_id,
        min(max(until_us, oldest_us), newest_us),
        _READINGS,
    )
    first_us, last_us = times[-1][0], times[0][0]
    if size == "readings":
        points = _readings(tx, tables.Selection(device_id, first_us, last_us + 1))
    else:
        points = _windows(tx, tables.Selection(device_id, last_us - _SPANS_US[size], last_us + 1, size))
    alarms = tx.query(
        f"SELECT {', '.join(_ALARM_COLUMNS)} FROM alarms WHERE device_id = ? AND device_time_us <= ?"
        " ORDER BY device_time_us DESC, stream_id DESC LIMIT ?",
        device_id,
        last_us,
        _ALARMS,
    )
    return {
        "device_id": device_id,
        "timezone": timezone,
        "oldest_us": oldest_us,
        "until_us": last_us,
        "newest_us": newest_us,
        "size": size,
        "points": points,
        "alarms": [dict(zip(_ALARM_COLUMNS, row, strict=True)) for row in alarms],
    }


def _readings(tx: Transaction, selection: tables.Selection) -> list[dict[str, Any]]:
    return [
        {"at_us": parse_time(record["device_time"]), "stream_id": record["stream_id"]}
        | {name: record[name] for name in _PLOTTED if name in record}
        for record in tables.readings(tx, selection)
    ]


def _windows(tx: Transaction, selection: tables.Selection) -> list[dict[str, Any]]:
    return [
        {"at_us": parse_time(window["start"]), "end_us": parse_time(window["end"])}
        | {name: window[name] for name in ("count", "final", "energy_wh", "flags")}
        | {name: window[f"{name}_mean"] for name in _PLOTTED if f"{name}_mean" in window}
        | {name: window[name] for name in ("P_TOT_min", "P_TOT_max") if name in window}
        for window in tables.windows(tx, selection)
    ]
