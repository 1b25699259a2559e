"""What tracing and metrics together cost the embedded default.

Two pipelines take short laps in turn, so that a slow moment of the machine hits both alike. One has the default
settings and is scraped each second. The other keeps no trace, and nobody scrapes it.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from math import sqrt
from statistics import mean, stdev

from benchmarks.driver import Driver, warmed_up
from benchmarks.timing import request_ms
from benchmarks.usage import Spent
from benchmarks.workload import Workload

_SWEEPS_PER_LAP = 5


@contextmanager
def _scraped_each_second(driver: Driver) -> Iterator[None]:
    def scrape() -> None:
        wait_sec = 0.5  # so that a short lap gets its share
        while not stop.wait(wait_sec):
            request_ms(f"{driver.running.console_url}/metrics")
            wait_sec = 1

    stop, scraper = threading.Event(), threading.Thread(target=scrape)
    scraper.start()
    try:
        yield
    finally:
        stop.set()
        scraper.join()


def _percent(name: str, shares: Sequence[float]) -> dict[str, float]:
    """The mean, and twice its standard error."""
    margin = 2 * stdev(shares) / sqrt(len(shares))
    return {f"{name}_percent": round(100 * mean(shares), 1), f"{name}_margin": round(100 * margin, 1)}


def cost_of_observing(workload: Workload, rounds: int) -> dict[str, float]:
    """A round has two laps of each pipeline, one in each order."""
    readings = _SWEEPS_PER_LAP * workload.devices
    with warmed_up(workload) as observed, warmed_up(workload, "[retention]\ntraces = 0\n") as plain:
        laps: dict[Driver, list[Spent]] = {observed: [], plain: []}
        for driver in (observed, plain, plain, observed) * rounds:
            with _scraped_each_second(driver) if driver is observed else nullcontext():
                laps[driver].append(driver.flood(workload, readings))
    pairs = list(zip(laps[observed], laps[plain], strict=True))
    lost_rate = [1 - off.wall_sec / on.wall_sec for on, off in pairs]
    more_cpu = [sum(on.cpu_sec.values()) / sum(off.cpu_sec.values()) - 1 for on, off in pairs]
    return _percent("lost_rate", lost_rate) | _percent("more_cpu", more_cpu)
