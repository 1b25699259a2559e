"""Clocks for virtual time."""

import time


class VirtualClock:
    """Stands still until it is moved."""

    def __init__(self, start_us: int) -> None:
        self._now_us = start_us

    def now_us(self) -> int:
        return self._now_us

    def skip_to(self, instant_us: int) -> None:
        self._now_us = max(self._now_us, instant_us)


class SkippingClock:
    """Runs with the real clock, and skips what would be spent waiting."""

    def __init__(self) -> None:
        self._skipped_us = 0

    def now_us(self) -> int:
        return time.time_ns() // 1000 + self._skipped_us

    def skip_to(self, instant_us: int) -> None:
        self._skipped_us += max(instant_us - self.now_us(), 0)
