"""The open runs: the one that holds each device."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pipeline.ports import Row, Transaction
from pipeline.runs import Run
from pipeline.sql.schema import SETBACKS


class Holder(NamedTuple):
    run: Run
    admitted_us: int
    ending: str | None  # JSON, once the run's end is decided
    again: int  # 1 if the reading is to run once more after this run
    lifecycle: str | None  # JSON: what the observer has saved


_SELECT = "SELECT trace_id, device_id, stream_id, admitted_us, ending, again, lifecycle FROM holders"


def _holders(rows: list[Row]) -> list[Holder]:
    return [Holder(Run(*row[:3]), *row[3:]) for row in rows]


def all_holders(tx: Transaction) -> list[Holder]:
    return _holders(tx.query(f"{_SELECT} ORDER BY trace_id"))


def holders_of(tx: Transaction, device_ids: Iterable[str]) -> list[Holder]:
    return _holders(tx.query_each(_SELECT + " WHERE device_id = ?", [(device_id,) for device_id in device_ids]))


def lock_open_runs(tx: Transaction, runs: Sequence[Run]) -> set[str]:
    """The SQL fence: the trace ids that may still write. None of them can end before this transaction does."""
    rows = tx.query_each(
        "SELECT trace_id FROM holders WHERE device_id = ? AND ending IS NULL FOR UPDATE",
        [(run.device_id,) for run in runs],
    )
    return {trace_id for (trace_id,) in rows}


def save_lifecycles(tx: Transaction, lifecycles: Sequence[tuple[Run, str]]) -> None:
    tx.execute_each(
        "UPDATE holders SET lifecycle = ? WHERE device_id = ? AND trace_id = ?",
        [(lifecycle, run.device_id, run.trace_id) for run, lifecycle in lifecycles],
    )


def mark_setbacks(tx: Transaction, runs: Sequence[Run]) -> None:
    """These runs wait for a retry. Until they end, they take no place under the cap on admission."""
    still_open = lock_open_runs(tx, runs)
    tx.upsert(SETBACKS, [(run.device_id,) for run in runs if run.trace_id in still_open])


def mark_endings(tx: Transaction, endings: Sequence[tuple[Run, str]]) -> None:
    """The first ending of a run stands. From here on its workers can write no row."""
    tx.execute_each(
        "UPDATE holders SET ending = ? WHERE device_id = ? AND trace_id = ? AND ending IS NULL",
        [(ending, run.device_id, run.trace_id) for run, ending in endings],
    )


def newer_waiting(tx: Transaction, runs: Sequence[Run]) -> dict[str, int]:
    """By device, the next waiting reading that is newer than the run's."""
    rows = tx.query_each(
        "SELECT device_id, stream_id FROM waiting WHERE device_id = ? AND stream_id > ?"
        " ORDER BY turn, stream_id LIMIT 1",
        [(run.device_id, run.stream_id) for run in runs],
    )
    return dict(rows)
