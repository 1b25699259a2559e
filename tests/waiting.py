"""How tests wait for something that another process or thread does."""

import time

from pipeline.errors import Outage

_POLL_SEC = 0.02


def eventually(condition, patience_sec=90):
    """Wait for a true result, through outages, and return it."""
    deadline_sec = time.monotonic() + patience_sec
    last = None
    while time.monotonic() < deadline_sec:
        try:
            if last := condition():
                return last
        except Outage as outage:
            last = outage
        time.sleep(_POLL_SEC)
    raise AssertionError(f"still {last!r} after {patience_sec} s")
