"""What processes use: CPU time and memory."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import psutil

Processes = Mapping[str, psutil.Process]


def _cpu_sec(process: psutil.Process, counted_apart: set[int]) -> float:
    """With its children, living or ended, such as PostgreSQL's sessions."""
    total_sec = 0.0
    for member in (process, *process.children()):
        if member is process or member.pid not in counted_apart:
            with suppress(psutil.NoSuchProcess):
                total_sec += sum(member.cpu_times()[:4])
    return total_sec


def memory_mb(processes: Processes) -> dict[str, float]:
    """The proportional set size, which counts a shared page once in all."""
    return {name: round(process.memory_full_info().pss / 2**20, 1) for name, process in processes.items()}


class Spent(NamedTuple):
    wall_sec: float
    cpu_sec: dict[str, float]

    @property
    def percent_of_core(self) -> float:
        return round(100 * sum(self.cpu_sec.values()) / self.wall_sec, 1)

    def per_reading(self, readings: int) -> dict[str, float]:
        cpu_us = round(sum(self.cpu_sec.values()) / readings * 1e6)
        return {"readings_per_sec": round(readings / self.wall_sec), "cpu_us": cpu_us}

    def cpu_us_by_process(self, readings: int) -> dict[str, float]:
        return {name: round(sec / readings * 1e6) for name, sec in self.cpu_sec.items()}


class Stopwatch:
    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._started_sec = time.perf_counter()
        self._cpu_before_sec = self._cpu_sec()

    def read(self) -> Spent:
        wall_sec = time.perf_counter() - self._started_sec
        return Spent(wall_sec, {name: sec - self._cpu_before_sec[name] for name, sec in self._cpu_sec().items()})

    def _cpu_sec(self) -> dict[str, float]:
        pids = {process.pid for process in self._processes.values()}
        return {name: _cpu_sec(process, pids) for name, process in self._processes.items()}
