"""Out of `holders`: a run that has ended gives its device back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import orjson

from pipeline.ledger.holders import holders_of
from pipeline.ledger.tally import lock_tally, save_tally
from pipeline.ports import Transaction
from pipeline.runs import Run
from pipeline.sql.schema import FAILED, WAITING


@dataclass(frozen=True)
class Ending:
    status: Literal["completed", "permanent_failed", "replaced"]
    stage: str | None = None  # where it failed or stuck
    retry_count: int | None = None  # of that stage
    error_code: str | None = None
    error_message: str | None = None
    successor: int | None = None  # the stream that takes the buffer of a replaced run

    @lru_cache(maxsize=16)  # noqa: B019 - nearly every ending is COMPLETED
    def to_json(self) -> str:
        return orjson.dumps({name: value for name, value in vars(self).items() if value is not None}).decode()


COMPLETED = Ending("completed")


@lru_cache(maxsize=16)
def parse_ending(text: str) -> Ending:
    return Ending(**orjson.loads(text))


def release(tx: Transaction, runs: Sequence[Run], now_us: int) -> dict[Run, Ending]:
    """Returns the runs that this call released, each with the ending that the ledger had for it."""
    tally = lock_tally(tx)
    asked = set(runs)
    released, maybe_set_back = {}, []
    for run, _, ending_json, again, lifecycle in holders_of(tx, {run.device_id: None for run in runs}):
        if run not in asked or ending_json is None:
            continue
        ending = released[run] = parse_ending(ending_json)
        if lifecycle:
            maybe_set_back.append((run.device_id,))
        if again or ending.status == "replaced":
            _queue_again(tx, run, ending.successor)
            tally.waiting += 1
        elif ending.status == "permanent_failed":
            tx.insert(FAILED, [(*run, now_us, ending.stage, ending.error_code, ending.error_message)])
            tally.permanent_failed += 1
    tx.execute_each("DELETE FROM holders WHERE device_id = ?", [(run.device_id,) for run in released])
    tx.execute_each("DELETE FROM setbacks WHERE device_id = ?", maybe_set_back)
    tally.in_progress -= len(released)
    save_tally(tx, tally)
    return released


def _queue_again(tx: Transaction, run: Run, successor: int | None) -> None:
    """The reading goes to the back of its device's queue, and its successor to the front."""
    [(first, last)] = tx.query("SELECT min(turn), max(turn) FROM waiting WHERE device_id = ?", run.device_id)
    if successor is not None and first is not None:
        tx.execute(
            "UPDATE waiting SET turn = ? WHERE device_id = ? AND stream_id = ?", first - 1, run.device_id, successor
        )
    tx.insert(WAITING, [(run.device_id, run.stream_id if last is None else last + 1, run.stream_id)])
