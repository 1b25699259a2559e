"""The counter's judge, stored after each window that has counter values, so that a change is judged from nearby.

A change can alter every later checkpoint, and so can each reading of a log that runs newest first. So the stage follows
it only so far, and notes the checkpoints that are left *behind*. Later closings go on there, and so do readers.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from heapq import heappop, heappush
from operator import itemgetter

import orjson

from pipeline.ports import Row, Transaction
from services.window.counter import Counter
from services.window.device import Device
from services.window.pages import FIRST_PAGE_ROWS, first_pages
from services.window.samples import Samples, SamplesByStart, counter_points

_SELECT = "SELECT device_id, start_us, state, spans FROM window_counters WHERE device_id = ?"
ONWARD = f"{_SELECT} AND start_us >= ? ORDER BY start_us"
_BEFORE = "SELECT start_us FROM window_counters WHERE device_id = ? AND start_us < ? ORDER BY start_us DESC LIMIT 1"
_NEARBY = f"{_SELECT} AND start_us >= coalesce(({_BEFORE}), 0) ORDER BY start_us"


class Revision:
    """The samples of a device's open windows, and what they change in its checkpoints."""

    def __init__(self, store: Samples, device: Device, changed: SamplesByStart, nearby: list[Row]) -> None:
        self.store, self.device, self.changed = store, device, changed
        self._nearby = nearby
        self.left_us: list[int] = []  # the starts at which `checkpoints` left off

    def checkpoints(self, reach: float = math.inf) -> Iterator[Row]:
        """New rows, in order: after each change until the judge is back in its old state, or for `reach` windows."""
        device_id, behind_us, page = self.device.device_id, self.device.behind_us(), self._nearby
        changes_us = {*self.changed, *behind_us[:1]}
        due = sorted(changes_us)
        counter, judged_us = Counter(), 0
        steps = until_us = 0  # since the last change; and the end of the stretch behind, once it is entered
        while due:
            start_us = heappop(due)
            steps = 0 if start_us in changes_us else steps + 1
            if start_us in behind_us[:1]:
                until_us = behind_us[1]
            if len(page) == FIRST_PAGE_ROWS and page[-1][1] <= start_us:
                page = _nearby_pages(self.store.tx, {device_id: start_us})[device_id]
            at = bisect_left(page, start_us, key=itemgetter(1))
            stored = {row[1]: row[2] for row in page[at : at + 2]}
            points = counter_points(self.changed.get(start_us) or self.store.of_window(device_id, start_us))
            if not points and start_us not in stored:
                continue
            if at and page[at - 1][1] > judged_us:
                counter = Counter.from_json(page[at - 1][2])
            spans = orjson.dumps(counter.feed(points), default=tuple).decode()
            state, judged_us = counter.to_json(), start_us
            yield device_id, start_us, state, spans
            unsettled = stored.pop(start_us, None) != state or start_us < until_us
            if unsettled and stored and (next_us := min(stored)) not in due:
                if steps < reach:
                    heappush(due, next_us)
                else:
                    self.left_us += next_us, max(next_us, until_us)
                    until_us = 0


def revisions(store: Samples, starts_us: Mapping[Device, Sequence[int]]) -> list[Revision]:
    """Of these windows of each device. They take two round trips together, unless a change reaches far."""
    changed = store.of_windows({device.device_id: starts for device, starts in starts_us.items()})
    firsts_us = {d.device_id: min([*starts, *d.behind_us()], default=0) for d, starts in starts_us.items()}
    nearby = _nearby_pages(store.tx, firsts_us)
    return [Revision(store, device, changed[device.device_id], nearby[device.device_id]) for device in starts_us]


def _nearby_pages(tx: Transaction, starts_us: Mapping[str, int]) -> dict[str, list[Row]]:
    """By device, the checkpoints from the last one before its start."""
    return first_pages(tx, _NEARBY, [(device_id, device_id, start_us) for device_id, start_us in starts_us.items()])
