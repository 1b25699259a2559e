"""Back to `waiting`, for a redrive or a reprocess."""

from collections.abc import Sequence

from pipeline.errors import InputError
from pipeline.ledger.tally import lock_tally, save_tally
from pipeline.ports import Transaction
from pipeline.sql.schema import WAITING


def unfinished_streams(tx: Transaction) -> set[int]:
    """The readings that wait or are in progress."""
    return {stream_id for (stream_id,) in tx.query("SELECT stream_id FROM waiting UNION SELECT stream_id FROM holders")}


def failed_streams(tx: Transaction) -> list[int]:
    return [stream_id for (stream_id,) in tx.query("SELECT stream_id FROM failed ORDER BY stream_id")]


def requeue(tx: Transaction, stream_ids: Sequence[int]) -> None:
    """Give each reading one more run, in this order, whatever became of it. One that waits has that run ahead."""
    tally = lock_tally(tx)
    keys = [(stream_id,) for stream_id in dict.fromkeys(stream_ids)]
    found = tx.query_each("SELECT stream_id, device_id FROM packets WHERE stream_id = ?", keys)
    device_of: dict[int, str] = dict(found)
    if missing := [stream_id for stream_id in stream_ids if stream_id not in device_of]:
        raise InputError(f"the ledger has no packet for stream {missing[0]}")
    # An open run is pinned to the settings of its start, so its reading goes round once more.
    tx.execute_each(
        "UPDATE holders SET again = 1 WHERE device_id = ? AND stream_id = ?",
        [(device_id, stream_id) for stream_id, device_id in device_of.items()],
    )
    failed = tx.query_each("SELECT stream_id FROM failed WHERE stream_id = ?", keys)
    tx.execute_each("DELETE FROM failed WHERE stream_id = ?", failed)
    unfinished = unfinished_streams(tx)
    queued = [stream_id for (stream_id,) in keys if stream_id not in unfinished]
    turns = enumerate(queued, start=tally.accepted + 1)
    tx.insert(WAITING, [(device_of[stream_id], turn, stream_id) for turn, stream_id in turns])
    tally.permanent_failed -= len(failed)
    tally.waiting += len(queued)
    save_tally(tx, tally)


def redrive(tx: Transaction, stream_ids: Sequence[int]) -> list[int]:
    """Requeue those of the readings that are `permanent_failed`, and return them."""
    lock_tally(tx)
    rows = tx.query_each("SELECT stream_id FROM failed WHERE stream_id = ?", [(each,) for each in stream_ids])
    failed = sorted({stream_id for (stream_id,) in rows})
    requeue(tx, failed)
    return failed
