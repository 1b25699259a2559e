"""Things to do later, on one thread, which starts with the first of them."""

import sched
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from pipeline.errors import Outage

_POLL_SEC = 0.01


class Agenda:
    def __init__(self) -> None:
        self._scheduler = sched.scheduler()
        self._thread = threading.Thread(target=self._work, daemon=True)

    def add(self, delay_sec: float, action: Callable[[], object]) -> None:
        """An action that meets an outage is dropped."""
        self._scheduler.enter(delay_sec, 0, action)
        if not self._thread.is_alive():
            self._thread.start()

    def _work(self) -> None:
        while True:
            with suppress(Outage):
                self._scheduler.run(blocking=False)
            time.sleep(_POLL_SEC)
