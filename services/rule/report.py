"""The alarm log, as `cinga export alarms` writes it."""

from collections.abc import Iterator
from typing import Any

from pipeline.ports import Transaction
from pipeline.times import format_time

COLUMNS = ("device_id", "rule", "event_type", "device_time", "stream_id", "variable", "value")


def read_alarms(
    tx: Transaction, device_id: str | None = None, from_us: int | None = None, to_us: int | None = None
) -> Iterator[dict[str, Any]]:
    """By device and device time, from `from_us` up to but not including `to_us`."""
    filters = {"device_id = ?": device_id, "device_time_us >= ?": from_us, "device_time_us < ?": to_us}
    given = {condition: value for condition, value in filters.items() if value is not None}
    rows = tx.stream(
        "SELECT device_id, rule, event_type, device_time_us, stream_id, variable, value FROM alarms "
        f"WHERE {' AND '.join(given) or 'TRUE'} ORDER BY device_id, device_time_us, stream_id, rule",
        *given.values(),
    )
    for row in rows:
        yield dict(zip(COLUMNS, row, strict=True), device_time=format_time(row[3]))
