"""Waits for what another process does."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from pipeline.errors import Outage

T = TypeVar("T")


def poll(look: Callable[[], T | None], patience_sec: float = math.inf, every_sec: float = 0.02) -> T | None:
    """Look again and again, through outages, and return the first true result. None if the patience ran out."""
    deadline_sec = time.monotonic() + patience_sec
    while True:
        with suppress(Outage):
            if found := look():
                return found
        if time.monotonic() >= deadline_sec:
            return None
        time.sleep(every_sec)
