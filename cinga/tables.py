"""The tables that `cinga export` writes, as iterators of rows in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import orjson

from pipeline.ledger.release import parse_ending
from pipeline.ports import Row, Transaction
from pipeline.sql.schema import VALUE_TABLES
from pipeline.times import SystemClock, format_time
from services.window import report as window_report
from services.window.report import Record


class Selection(NamedTuple):
    """From `from_us` up to, but not including, `to_us`. None selects everything."""

    device_id: str | None = None
    from_us: int | None = None
    to_us: int | None = None
    size: str | None = None  # of windows


class ExportTable(NamedTuple):
    rows: Callable[[Transaction, Selection], Iterator[Record]]
    columns: Sequence[str]
    has_variables: bool = False  # rows have further keys, which differ from row to row


def _select(tx: Transaction, query: str, time_column: str, selection: Selection, order: str) -> Iterator[Row]:
    """The query calls its main table `t`."""
    filters = {
        "t.device_id = ?": selection.device_id,
        f"t.{time_column} >= ?": selection.from_us,
        f"t.{time_column} < ?": selection.to_us,
    }
    given = {condition: value for condition, value in filters.items() if value is not None}
    return tx.stream(f"{query} WHERE {' AND '.join(given) or 'TRUE'} ORDER BY {order}", *given.values())


_READINGS = (
    f"SELECT t.device_id, t.device_time_us, t.stream_id, {', '.join(f'{name}.data' for name in VALUE_TABLES)} "
    f"FROM fingerprints t {' '.join(f'LEFT JOIN {name} ON {name}.stream_id = t.stream_id' for name in VALUE_TABLES)}"
)


def readings(tx: Transaction, selection: Selection) -> Iterator[Record]:
    """By device and device time. A reading that has not come as far as the raw writer has no row."""
    rows = _select(tx, _READINGS, "device_time_us", selection, "t.device_id, t.device_time_us, t.digest")
    for device_id, time_us, stream_id, *stored in rows:
        if any(stored):
            record = {"device_id": device_id, "device_time": format_time(time_us), "stream_id": stream_id}
            for values in filter(None, stored):
                record.update(orjson.loads(values))
            yield record


def windows(tx: Transaction, selection: Selection) -> Iterator[Record]:
    device_id, from_us, to_us, size = selection
    return window_report.read_windows(tx, SystemClock().now_us(), device_id, size, from_us, to_us)


_ALARM_COLUMNS = ("device_id", "rule", "event_type", "device_time", "stream_id", "variable", "value")


def alarms(tx: Transaction, selection: Selection) -> Iterator[Record]:
    """By device and device time."""
    query = "SELECT device_id, rule, event_type, device_time_us, stream_id, variable, value FROM alarms t"
    for row in _select(tx, query, "device_time_us", selection, "device_id, device_time_us, stream_id, rule"):
        yield dict(zip(_ALARM_COLUMNS, row, strict=True), device_time=format_time(row[3]))


_RUN_COLUMNS = (
    "trace_id", "device_id", "stream_id", "admitted_at", "terminal_status", "failed_stage", "retry_total",
    "end_to_end_ms", "cleanup_done",
)  # fmt: skip


def runs(tx: Transaction, selection: Selection) -> Iterator[Record]:
    """By the time of admission: the runs that have ended, and then the open ones."""
    head = "SELECT trace_id, device_id, stream_id, admitted_us"
    ended = f"{head}, terminal_status, failed_stage, retry_total, ended_us - admitted_us FROM runs t"
    for *run, admitted_us, status, stage, retries, took_us in _select(
        tx, ended, "admitted_us", selection, "stream_id, trace_id"
    ):
        values = (*run, format_time(admitted_us), status, stage, retries, took_us / 1000, True)
        yield dict(zip(_RUN_COLUMNS, values, strict=True))
    for *run, admitted_us, ending_json, lifecycle in _select(
        tx, f"{head}, ending, lifecycle FROM holders t", "admitted_us", selection, "stream_id"
    ):
        ending = parse_ending(ending_json) if ending_json else None
        status = ending.status if ending else None
        stage = ending.stage if ending and status == "permanent_failed" else None
        retries = sum(orjson.loads(lifecycle)["retries"].values()) if lifecycle else 0
        values = (*run, format_time(admitted_us), status, stage, retries, None, False)
        yield dict(zip(_RUN_COLUMNS, values, strict=True))


_EVENT_COLUMNS = (
    "trace_id", "device_id", "stream_id", "event", "terminal_status", "cleanup_result", "failed_stage", "retry_count",
    "max_retry", "error_code", "error_message",
)  # fmt: skip


def event_log(tx: Transaction, selection: Selection) -> Iterator[Record]:
    query = f"SELECT {', '.join(_EVENT_COLUMNS)}, created_us FROM event_log t"
    # An escalation comes before its cleanup, and is the entry without a cleanup result.
    order = "stream_id, trace_id, cleanup_result IS NOT NULL"
    for *values, created_us in _select(tx, query, "created_us", selection, order):
        yield dict(zip(_EVENT_COLUMNS, values, strict=True), created_at=format_time(created_us))


def rejects(tx: Transaction, selection: Selection) -> Iterator[Record]:
    """By the time of receipt. A reject belongs to no device."""
    query = "SELECT received_us, reason, packet FROM rejects t"
    for received_us, reason, packet in _select(tx, query, "received_us", selection._replace(device_id=None), "id"):
        text = bytes(packet).decode(errors="backslashreplace")
        yield {"received_at": format_time(received_us), "reason": reason, "packet": text}


TABLES = {
    "readings": ExportTable(readings, ("device_id", "device_time", "stream_id"), has_variables=True),
    "windows": ExportTable(windows, window_report.COLUMNS, has_variables=True),
    "alarms": ExportTable(alarms, _ALARM_COLUMNS),
    "runs": ExportTable(runs, _RUN_COLUMNS),
    "event-log": ExportTable(event_log, (*_EVENT_COLUMNS, "created_at")),
    "rejects": ExportTable(rejects, ("received_at", "reason", "packet")),
}
