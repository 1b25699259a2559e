"""Runs greenlets in virtual time. All order comes from the clock and the dice, so a seed repeats exactly."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from random import Random

from greenlet import GreenletExit, greenlet

from simulator.clocks import VirtualClock


class Scheduler:
    def __init__(self, clock: VirtualClock, seed: int) -> None:
        self.clock = clock
        self.dice = Random(f"{seed}/scheduler")
        # Each seed has its own temper: how often a worker is overtaken, and for how long.
        self.switch_probability = self.dice.choice((0.02, 0.1, 0.4))
        self._longest_lag_us = self.dice.choice((1_000, 5_000, 20_000))
        self.tasks: dict[Task, None] = {}
        self.current: Task
        self._agenda: list[tuple[int, int, Callable[[], None]]] = []
        self._numbers = count()

    def lag_us(self) -> int:
        return 1 + int(self.dice.random() * self._longest_lag_us)

    def after(self, delay_us: int, action: Callable[[], None]) -> None:
        heappush(self._agenda, (self.clock.now_us() + delay_us, next(self._numbers), action))

    def run(self, main: "Task") -> None:
        """Until `main` ends. The other tasks end with it."""
        agenda, skip_to = self._agenda, self.clock.skip_to
        try:
            while main.alive:
                due_us, _, action = heappop(agenda)
                skip_to(due_us)
                action()
        finally:
            for task in list(self.tasks):
                task.kill()
                task.resume()
            agenda.clear()


class Task:
    """One thread of a virtual process. An exception that escapes from `body` comes out of `Scheduler.run`."""

    def __init__(self, scheduler: Scheduler, body: Callable[[], None]) -> None:
        self.alive = True
        self.frozen_until_us = 0
        self._scheduler = scheduler
        self._body = body
        self._greenlet = greenlet(self._run)
        self._idle = False
        self._alarm = 0  # only the newest counts
        scheduler.tasks[self] = None
        self._set_alarm(0)

    def sleep(self, duration_us: int) -> None:
        """Called by the task itself, as `idle` is."""
        self._set_alarm(duration_us)
        self._give_way()

    def idle(self, limit_us: int | None) -> None:
        """Sleep until `wake`, or for the limit."""
        self._idle = True
        if limit_us is not None:
            self._set_alarm(limit_us)
        self._give_way()

    def wake(self) -> None:
        if self._idle:
            self._idle = False
            self._set_alarm(self._scheduler.lag_us())

    def kill(self) -> None:
        """It takes no further step."""
        self.alive, self.frozen_until_us = False, 0
        self._set_alarm(0)

    def resume(self) -> None:
        self._alarm += 1
        self._idle = False
        self._scheduler.current = self
        self._greenlet.parent = greenlet.getcurrent()
        self._greenlet.switch()

    def _run(self) -> None:
        try:
            if self.alive:
                self._body()
        finally:
            self.alive = False
            self._alarm += 1
            del self._scheduler.tasks[self]

    def _set_alarm(self, delay_us: int) -> None:
        self._alarm = alarm = self._alarm + 1

        def ring() -> None:
            if alarm == self._alarm and not self._greenlet.dead:
                frozen_us = self.frozen_until_us - self._scheduler.clock.now_us()
                if frozen_us > 0:
                    self._set_alarm(frozen_us)
                else:
                    self.resume()

        self._scheduler.after(delay_us, ring)

    def _give_way(self) -> None:
        assert self._greenlet.parent is not None
        self._greenlet.parent.switch()
        if not self.alive:
            raise GreenletExit
