"""The shape of every service: something that a process loop or a simulated scheduler steps."""

from dataclasses import dataclass
from typing import Protocol


@dataclass
class Stats:
    """Running totals of one service's process."""

    done: int = 0
    failed: int = 0
    dead_letters: int = 0
    retries: int = 0
    latency_us: int = 0  # summed over `done`


class Worker(Protocol):
    def step(self, wait_sec: float) -> bool:
        """Do one batch, waiting up to `wait_sec` for input. False when there was nothing to do.

        After an `Outage` the worker keeps its unfinished work, and the next step takes it up again.
        """

    def due_us(self) -> int | None:
        """When the next timer needs a step even if no input comes."""

    def close(self) -> None: ...
