"""From `waiting` to `holders`: a reading gets a run, and the run gets its device."""

from collections.abc import Sequence
from typing import NamedTuple

from pipeline.contracts.buffer import ingested_buffer
from pipeline.ledger.tally import lock_tally, save_tally
from pipeline.ports import Transaction
from pipeline.runs import Run, make_trace_id
from pipeline.sql.schema import HOLDERS, WAITING
from pipeline.sql.statements import delete_by_key
from pipeline.times import format_stamp, format_time

_DELETE_WAITING = delete_by_key(WAITING)


class Admitted(NamedTuple):
    runs: list[Run]
    looked_at: int  # how many of the devices, from the first; the others found no room


def admit(tx: Transaction, device_ids: Sequence[str], max_in_progress: int, now_us: int) -> Admitted:
    """Start a run for the first waiting reading of each device that has no run."""
    tally = lock_tally(tx)
    if not tally.waiting:
        return Admitted([], len(device_ids))
    room = max_in_progress - tally.in_progress
    if room < len(device_ids):
        room += tx.query("SELECT count(*) FROM setbacks")[0][0]  # or failing devices could shut out all the others
    devices = [(device_id,) for device_id in device_ids[: max(room, 0)]]
    held = set(tx.query_each("SELECT device_id FROM holders WHERE device_id = ?", devices))
    heads = tx.query_each(
        "SELECT device_id, turn, stream_id FROM waiting WHERE device_id = ? ORDER BY turn, stream_id LIMIT 1",
        [device for device in devices if device not in held],
    )
    runs = [
        Run(make_trace_id(number, tally.config_version), device_id, stream_id)
        for number, (device_id, _, stream_id) in enumerate(heads, start=tally.last_run + 1)
    ]
    if runs:
        tx.execute_each(_DELETE_WAITING, heads)
        tx.insert(HOLDERS, [(*run, now_us, None, 0, None) for run in runs])
        tally.last_run += len(runs)
        tally.waiting -= len(runs)
        tally.in_progress += len(runs)
        save_tally(tx, tally)
    return Admitted(runs, len(devices))


def devices_ready(tx: Transaction) -> list[str]:
    """The devices that have a waiting reading and no run, the longest waiting first."""
    held = set(tx.query("SELECT device_id FROM holders"))
    waiting = tx.query("SELECT min(turn), device_id FROM waiting GROUP BY device_id")
    return [device_id for _, device_id in sorted(waiting) if (device_id,) not in held]


def first_buffers(tx: Transaction, runs: Sequence[Run], process_ms: int = 0) -> dict[int, bytes]:
    """By stream id, each run's buffer at `ingested`, made from its stored packet."""
    rows = tx.query_each(
        "SELECT stream_id, device_id, device_time_us, received_us, measurements FROM packets WHERE stream_id = ?",
        [(run.stream_id,) for run in runs],
    )
    return {
        stream_id: ingested_buffer(
            device_id,
            format_time(device_time_us),
            measurements,
            {
                "ingest_time": format_stamp(received_us),
                "is_valid": True,
                "raw_id": stream_id,
                "process_time_ms": process_ms,
            },
        )
        for stream_id, device_id, device_time_us, received_us, measurements in rows
    }
