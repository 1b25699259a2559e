"""Runs many seeds, on several cores, and adds up what they reached."""

import gc
import multiprocessing
import signal
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from simulator.search.trial import Trial, try_seed

_SEEDS_PER_HANDOVER = 4


def _prepare() -> None:
    # A seed makes many objects, and the collector need not look at the libraries' each time.
    gc.freeze()
    gc.set_threshold(50_000, 5, 5)


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    _prepare()


def trials(seeds: range, jobs: int) -> Iterator[Trial]:
    """In the order of the seeds."""
    if jobs == 1 or len(seeds) <= _SEEDS_PER_HANDOVER:
        _prepare()
        yield from map(try_seed, seeds)
        return
    with multiprocessing.get_context("spawn").Pool(jobs, _prepare_worker) as pool:
        yield from pool.imap(try_seed, seeds, _SEEDS_PER_HANDOVER)


@dataclass
class Coverage:
    """By the name of a fault or a path: how often in all, and in how many seeds."""

    times: Counter[str] = field(default_factory=Counter)
    seeds: Counter[str] = field(default_factory=Counter)

    def add(self, counts: Counter[str]) -> None:
        self.times.update(counts)
        self.seeds.update(counts.keys())
