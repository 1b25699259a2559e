"""What the window stage remembers of a device."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

import orjson

from pipeline.sql.schema import WINDOW_DEVICES
from services.window.bounds import TEN_MINUTES_US

SELECT_DEVICES = f"SELECT {', '.join(WINDOW_DEVICES.columns)} FROM window_devices"
_WORTH_CLOSING = 32  # samples; fewer do not repay the queries
_MAX_OPEN_WINDOWS = 8  # up to twice as many, by device


class Device(NamedTuple):
    device_id: str
    timezone: str
    oldest_us: int
    newest_us: int
    silent_us: int  # by the wall clock: when it counts as silent, unless a newer reading comes
    previous_us: int  # the device time of the reading that came last
    layout: int  # of that reading
    open_samples: int  # how many came since windows were last closed
    # JSON: the starts of the windows whose stored figures are missing or behind their samples. Seldom, a list follows
    # them: the first and the last start of a stretch of checkpoints that have to be judged again.
    open_windows: str

    def open_starts_us(self) -> list[int]:
        return [each for each in orjson.loads(self.open_windows) if isinstance(each, int)]

    def behind_us(self) -> list[int]:
        """The two ends of that stretch, or nothing."""
        return orjson.loads(self.open_windows)[-1] if self.open_windows.endswith("]]") else []

    def is_due_to_close(self, time_us: int) -> bool:
        """Every ten minutes of device time, at a moment of its own, so that a fleet's work does not come at once."""
        spread = crc32(self.device_id.encode())
        if self.open_windows.count(",") >= _MAX_OPEN_WINDOWS + spread % _MAX_OPEN_WINDOWS:
            return True
        turned = (time_us + spread) // TEN_MINUTES_US != (self.previous_us + spread) // TEN_MINUTES_US
        return turned and self.open_samples >= _WORTH_CLOSING


def format_open_windows(starts_us: Iterable[int], behind_us: Sequence[int] = ()) -> str:
    stretch = [(min(behind_us), max(behind_us))] if behind_us else []
    return orjson.dumps([*sorted(starts_us), *stretch]).decode()
