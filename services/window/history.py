"""One device's ten-minute windows, from what is stored and from the samples of those that are still open."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from heapq import merge
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple, TypeVar

from pipeline.ports import Row, Transaction
from pipeline.sql.schema import WINDOWS
from services.window.bounds import TEN_MINUTES_US, Bounds, utc_start_us
from services.window.checkpoints import ONWARD, Revision, revisions
from services.window.device import Device
from services.window.energy import MAX_SILENCE_US, Share, counter_shares, with_power_shares
from services.window.pages import first_pages, read_on
from services.window.samples import Samples
from services.window.summary import Summary, summarise

_WINDOWS = (
    f"SELECT {', '.join(WINDOWS.columns)} FROM windows "
    "WHERE device_id = ? AND start_us >= ? AND start_us < ? ORDER BY start_us"
)

Item = TypeVar("Item", bound=Row)


class Window(NamedTuple):
    start_us: int
    summary: Summary | None  # none without samples
    energy_wh: float | None
    flags: set[str]


class History(NamedTuple):
    revision: Revision
    asked: Bounds  # starts and ends with a window
    first_summaries: list[Row]
    first_checkpoints: list[Row]

    def windows(self) -> Iterator[Window]:
        """Those with samples or energy, in order."""
        asked, summaries, checkpoints = self.asked, self._summaries(), self._checkpoints()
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
                if silent and summary.power and not counted and summary.first_us > self.revision.device.oldest_us:
                    flags.add("gap")
                heard_us = summary.last_us
            if asked[0] <= start_us < asked[1]:
                yield Window(start_us, summary, sum(share.energy_wh for share in shares) if shares else None, flags)

    def _summaries(self) -> Iterator[Summary]:
        store, changed = self.revision.store, self.revision.changed
        from_us, to_us = _with_margins(self.asked)
        fresh = (summarise(at_us, changed[at_us], store) for at_us in sorted(changed) if from_us <= at_us < to_us)
        stored = map(Summary.from_row, read_on(store.tx, _WINDOWS, self.first_summaries, to_us))
        summaries = _overlaid(fresh, stored, itemgetter(0)) if self.first_summaries else fresh
        if not (shift_us := self.asked[0] % TEN_MINUTES_US):
            return summaries
        # Stored windows follow UTC. In a zone such as Kathmandu's, each of them straddles two of the device's.
        times_us = (time_us for summary in summaries for time_us in (summary.first_us, summary.last_us))
        starts_us = groupby(time_us - (time_us - shift_us) % TEN_MINUTES_US for time_us in times_us)
        device_id = self.revision.device.device_id
        return (summarise(start_us, store.of_window(device_id, start_us), store) for start_us, _ in starts_us)

    def _checkpoints(self) -> Iterator[Row]:
        from_us = utc_start_us(self.asked[0])
        fresh = (row for row in self.revision.checkpoints() if row[1] >= from_us)
        stored = read_on(self.revision.store.tx, ONWARD, self.first_checkpoints)
        return _overlaid(fresh, stored, itemgetter(1)) if self.first_checkpoints else fresh


def histories(tx: Transaction, asked: Mapping[Device, Bounds]) -> Iterator[History]:
    """Short ones take four round trips together."""
    summaries = first_pages(tx, _WINDOWS, [(d.device_id, *_with_margins(bounds)) for d, bounds in asked.items()])
    checkpoints = first_pages(tx, ONWARD, [(d.device_id, utc_start_us(bounds[0])) for d, bounds in asked.items()])
    for revision in revisions(Samples(tx), {device: device.open_starts_us() for device in asked}):
        device = revision.device
        yield History(revision, asked[device], summaries[device.device_id], checkpoints[device.device_id])


def _with_margins(asked: Bounds) -> Bounds:
    """The stored windows from which power can run into `asked`."""
    return utc_start_us(asked[0]) - MAX_SILENCE_US, asked[1] + MAX_SILENCE_US + TEN_MINUTES_US


def _overlaid(fresh: Iterable[Item], stored: Iterable[Item], start_of: Callable[[Item], int]) -> Iterator[Item]:
    """The stored items in order, with the fresh ones in place of them or between them."""
    return (next(same) for _, same in groupby(merge(fresh, stored, key=start_of), start_of))
