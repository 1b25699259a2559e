"""One device's ten-minute windows, from what is stored and from the samples of those that are still open."""

from collections.abc import Iterator
from heapq import merge
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from pipeline.ports import Row, Transaction
from pipeline.sql.schema import WINDOWS
from services.window.bounds import TEN_MINUTES_US, Bounds
from services.window.checkpoints import ONWARD, rejudge
from services.window.device import Device
from services.window.energy import MAX_SILENCE_US, Share, counter_shares, with_power_shares
from services.window.samples import Samples
from services.window.summary import Summary, summarise

_WINDOWS = f"SELECT {', '.join(WINDOWS.columns)} FROM windows WHERE device_id = ? AND start_us >= ? AND start_us < ?"
_PAGE_ROWS = 144


class Window(NamedTuple):
    start_us: int
    summary: Summary | None  # none without samples
    energy_wh: float | None
    flags: set[str]


class History:
    def __init__(self, tx: Transaction, device: Device) -> None:
        self._device = device
        self._store = store = Samples(tx, device.device_id)
        open_windows = store.of_windows(device.open_starts_us())
        self._open = [
            summarise(start, open_windows[start], store).to_row(device.device_id) for start in sorted(open_windows)
        ]
        self._checkpoints = rejudge(store, open_windows)

    def windows(self, asked: Bounds) -> Iterator[Window]:
        """Those with samples or energy, in order. `asked` starts and ends with a window."""
        summaries = self._summaries(asked[0] - MAX_SILENCE_US, asked[1] + MAX_SILENCE_US + TEN_MINUTES_US)
        checkpoints = self._rows(ONWARD, self._checkpoints, asked[0] - asked[0] % TEN_MINUTES_US)
        pieces = merge(with_power_shares(summaries, asked), counter_shares(checkpoints, asked), key=itemgetter(0))
        heard_us = None
        for start_us, group in groupby(pieces, itemgetter(0)):
            summary = None
            counted: list[Share] = []
            integrated: list[Share] = []
            for piece in group:
                if isinstance(piece, Summary):
                    summary = piece
                else:
                    (counted if piece.from_counter else integrated).append(piece)
            shares = counted or integrated
            flags = {flag for share in shares for flag in share.flags}
            if summary:
                silent = heard_us is None or summary.first_us - heard_us > MAX_SILENCE_US
                if silent and summary.power and not counted and summary.first_us > self._device.oldest_us:
                    flags.add("gap")
                heard_us = summary.last_us
            if asked[0] <= start_us < asked[1]:
                yield Window(start_us, summary, sum(share.energy_wh for share in shares) if shares else None, flags)

    def _summaries(self, from_us: int, to_us: int) -> Iterator[Summary]:
        shift_us = from_us % TEN_MINUTES_US
        fresh = [row for row in self._open if row[1] < to_us]
        rows = self._rows(f"{_WINDOWS} ORDER BY start_us", fresh, from_us - shift_us, to_us)
        if not shift_us:
            yield from map(Summary.from_row, rows)
            return
        # Stored windows follow UTC. In a zone such as Kathmandu's, each of them straddles two of the device's.
        starts_us = (time_us - (time_us - shift_us) % TEN_MINUTES_US for row in rows for time_us in row[3:5])
        for start_us, _ in groupby(starts_us):
            yield summarise(start_us, self._store.of_windows([start_us])[start_us], self._store)

    def _rows(self, query: str, fresh: list[Row], from_us: int, *more: int) -> Iterator[Row]:
        """The stored rows from a start on, with `fresh` ones in place of them or between them."""
        rows = merge([row for row in fresh if row[1] >= from_us], self._pages(query, from_us, *more), key=itemgetter(1))
        return (next(same) for _, same in groupby(rows, itemgetter(1)))

    def _pages(self, query: str, from_us: int, *more: int) -> Iterator[Row]:
        while True:
            rows = self._store.tx.query(f"{query} LIMIT {_PAGE_ROWS}", self._device.device_id, from_us, *more)
            yield from rows
            if len(rows) < _PAGE_ROWS:
                return
            from_us = rows[-1][1] + 1
