"""The ledger's counts, in one row, whose lock is also the ledger's lock."""

from dataclasses import dataclass, fields
from operator import attrgetter

from pipeline.ports import Transaction


@dataclass(slots=True)
class Tally:
    accepted: int  # also the newest stream id
    waiting: int
    in_progress: int
    permanent_failed: int
    rejected: int
    duplicates: int
    last_run: int
    config_version: int

    @property
    def unfinished(self) -> int:
        return self.waiting + self.in_progress

    @property
    def requeue_mark(self) -> int:
        """Rises when a stored reading is queued again, and at no other time."""
        return self.last_run + self.waiting - self.accepted

    @property
    def completed(self) -> int:
        return self.accepted - self.unfinished - self.permanent_failed


_COLUMNS = [field.name for field in fields(Tally)]
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM tally WHERE id = 1"
_LOCK = f"{_SELECT} FOR UPDATE"
_UPDATE = f"UPDATE tally SET {', '.join(f'{column} = ?' for column in _COLUMNS)} WHERE id = 1"
_values = attrgetter(*_COLUMNS)


def read_tally(tx: Transaction) -> Tally:
    return Tally(*tx.query(_SELECT)[0])


def lock_tally(tx: Transaction) -> Tally:
    return Tally(*tx.query(_LOCK)[0])


def save_tally(tx: Transaction, tally: Tally) -> None:
    tx.execute(_UPDATE, *_values(tally))
