"""Pruning, a bounded piece at a time. Fingerprints stay, so that a resend of a pruned reading is still a duplicate."""

from pipeline.ledger.requeue import failed_streams, unfinished_streams
from pipeline.ledger.tally import lock_tally, read_tally
from pipeline.ports import Transaction
from pipeline.runs import make_trace_id

CHUNK = 5_000


def prune_packets(tx: Transaction, before_us: int, after_stream_id: int) -> int | None:
    """Drop completed readings' packets, runs and log entries. Returns where to go on, or None when all is done."""
    rows = tx.query(
        "SELECT stream_id, received_us FROM packets WHERE stream_id > ? ORDER BY stream_id LIMIT ?",
        after_stream_id,
        CHUNK,
    )
    old = [stream_id for stream_id, received_us in rows if received_us < before_us]
    if not old:
        return None
    lock_tally(tx)
    needed = unfinished_streams(tx).union(failed_streams(tx))
    keys = [(stream_id,) for stream_id in old if stream_id not in needed]
    for table in ("packets", "runs", "event_log"):
        tx.execute_each(f"DELETE FROM {table} WHERE stream_id = ?", keys)
    return int(rows[-1][0])


def prune_rejects(tx: Transaction, before_us: int) -> bool:
    """True if there may be more to prune."""
    rows = tx.query("SELECT id, received_us FROM rejects ORDER BY id LIMIT ?", CHUNK)
    old = [(number,) for number, received_us in rows if received_us < before_us]
    tx.execute_each("DELETE FROM rejects WHERE id = ?", old)
    return len(old) == CHUNK


def prune_traces(tx: Transaction, keep: int) -> bool:
    """Keep the traces of the newest runs. True if there may be more to prune."""
    oldest_kept = make_trace_id(read_tally(tx).last_run - keep + 1, 0)
    old = tx.query("SELECT trace_id FROM traces WHERE trace_id < ? ORDER BY trace_id LIMIT ?", oldest_kept, CHUNK)
    if old:
        tx.execute("DELETE FROM traces WHERE trace_id <= ?", old[-1][0])
    return len(old) == CHUNK
