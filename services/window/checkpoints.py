"""The counter's judge, stored after each window that has counter values, so that a change is judged from nearby."""

from collections.abc import Mapping
from heapq import heappop, heappush

import orjson

from pipeline.ports import Row
from services.window.counter import Counter
from services.window.samples import Samples, counter_points

_SELECT = "SELECT device_id, start_us, state, spans FROM window_counters WHERE device_id = ?"
_BEFORE = f"{_SELECT} AND start_us < ? ORDER BY start_us DESC LIMIT 1"
ONWARD = f"{_SELECT} AND start_us >= ? ORDER BY start_us"


def rejudge(store: Samples, changed: Mapping[int, list[Row]]) -> list[Row]:
    """New rows for the windows whose samples `changed`, and for later ones until the judge is back in its old state."""
    tx, device_id = store.tx, store.device_id
    rows: list[Row] = []
    due = sorted(changed)
    onward: list[Row] | None = None  # the next stored rows; once there are none, nothing more is asked
    counter = None
    while due:
        start_us = heappop(due)
        if onward != []:
            counter = None
            onward = tx.query(f"{ONWARD} LIMIT 2", device_id, start_us)
        stored = {row[1]: row[2] for row in onward}
        points = counter_points(changed[start_us] if start_us in changed else store.of_windows([start_us])[start_us])
        if not points and start_us not in stored:
            continue
        if counter is None:
            before = max(rows[-1:] + tx.query(_BEFORE, device_id, start_us), key=lambda row: row[1], default=None)
            counter = Counter.from_json(before[2]) if before else Counter()
        spans = orjson.dumps(counter.feed(points), default=tuple).decode()
        state = counter.to_json()
        rows.append((device_id, start_us, state, spans))
        if stored.pop(start_us, None) != state and stored and min(stored) not in due:
            heappush(due, min(stored))
    return rows
