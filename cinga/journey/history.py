"""Reads a reading's runs from the ledger, the observer's records and, for an open run, Redis."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import orjson

from cinga.journey.moments import Moment, ending_moments, moments_of
from cinga.journey.snapshots import Snapshot, snapshots_of
from cinga.journey.waits import Waits, lifecycle_of
from pipeline.contracts.stages import ESCALATED
from pipeline.errors import InputError, Outage
from pipeline.ledger.holders import Holder, holders_of
from pipeline.ledger.release import Ending
from pipeline.ledger.tally import read_tally
from pipeline.ports import BufferStore, Slot, Transaction
from pipeline.runs import buffer_of
from pipeline.times import format_time


@dataclass
class RunHistory:
    trace_id: str
    status: str
    admitted_us: int
    ended_us: int | None = None
    awaits: str | None = None  # the stage whose answer an open run needs next
    moments: list[Moment] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)  # none once the run's trace is pruned


@dataclass
class Journey:
    stream_id: int
    device_id: str
    device_time: str
    status: str  # waiting, in_progress, completed or permanent_failed
    runs: list[RunHistory]
    waits_for: str | None = None


def read_journey(tx: Transaction, buffers: BufferStore | None, stream_id: int, waits: Waits) -> Journey:
    packets = tx.query("SELECT device_id, device_time_us, measurements FROM packets WHERE stream_id = ?", stream_id)
    if not packets:
        accepted = read_tally(tx).accepted
        if 0 < stream_id <= accepted:
            raise InputError(f"stream {stream_id} completed, and its history is older than `ledger_days`")
        raise InputError(f"stream {stream_id} does not exist: {accepted:,} readings have been accepted")
    [(device_id, device_time_us, measurements)] = packets
    raw = orjson.loads(measurements)
    journey = Journey(stream_id, device_id, format_time(device_time_us), "completed", _ended_runs(tx, stream_id, raw))
    holder = next(iter(holders_of(tx, [device_id])), None)
    if holder and holder.run.stream_id == stream_id:
        _add_open_run(journey, holder, buffers, raw, waits)
    elif turns := tx.query("SELECT turn FROM waiting WHERE device_id = ? AND stream_id = ?", device_id, stream_id):
        [(ahead,)] = tx.query("SELECT count(*) FROM waiting WHERE device_id = ? AND turn < ?", device_id, *turns[0])
        journey.status, journey.waits_for = "waiting", waits.of_queued(holder, ahead)
    elif tx.query("SELECT 1 FROM failed WHERE stream_id = ?", stream_id):
        journey.status, journey.waits_for = "permanent_failed", "Has failed for good, and waits for a redrive."
    return journey


def _ended_runs(tx: Transaction, stream_id: int, raw: Mapping[str, float]) -> list[RunHistory]:
    rows = tx.query(
        "SELECT r.trace_id, r.admitted_us, r.ended_us, t.timeline, t.buffer, c.cleanup_result,"
        " r.terminal_status, c.failed_stage, c.retry_count, e.error_code, e.error_message FROM runs r"
        " LEFT JOIN traces t ON t.trace_id = r.trace_id"
        " LEFT JOIN event_log c ON c.stream_id = r.stream_id AND c.trace_id = r.trace_id AND c.event <> ?"
        " LEFT JOIN event_log e ON e.stream_id = r.stream_id AND e.trace_id = r.trace_id AND e.event = ?"
        " WHERE r.stream_id = ? ORDER BY r.trace_id",
        ESCALATED,
        ESCALATED,
        stream_id,
    )
    runs = []
    for trace_id, admitted_us, ended_us, timeline, stored, cleanup_result, *cause in rows:
        ending = Ending(*cause)
        moments = moments_of(orjson.loads(timeline or "[]")) + ending_moments(ending, cleanup_result, ended_us)
        snapshots = snapshots_of(Slot(None, stored and bytes(stored)), raw)
        runs.append(RunHistory(trace_id, ending.status, admitted_us, ended_us, None, moments, snapshots))
    return runs


def _add_open_run(
    journey: Journey, holder: Holder, buffers: BufferStore | None, raw: Mapping[str, float], waits: Waits
) -> None:
    lifecycle = lifecycle_of(holder)
    run = RunHistory(
        holder.run.trace_id,
        "in_progress",
        holder.admitted_us,
        moments=moments_of(map(orjson.loads, lifecycle.timeline)),
    )
    with suppress(Outage):
        if buffers and buffer_of(holder.run, slot := buffers.read([journey.device_id])[0], 1):
            run.snapshots = snapshots_of(slot, raw)
    # The observer saves a run only now and then, so the buffer may be further on.
    if len(run.snapshots) - 1 > lifecycle.passed:
        lifecycle.passed, lifecycle.retry = len(run.snapshots) - 1, None
    run.awaits = "observer" if lifecycle.ending else lifecycle.awaited.name
    journey.runs.append(run)
    journey.status, journey.waits_for = "in_progress", waits.of_open_run(lifecycle)
