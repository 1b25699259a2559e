"""What the fault wrappers need of a real process: the faults that are set, and ways to die, freeze and wait."""

import os
import signal
import threading
from collections.abc import Callable, Sequence
from random import random

from cinga.injection.agenda import Agenda
from cinga.injection.board import Board, Injection
from pipeline.times import SECOND_US, SystemClock, seconds_to_us
from simulator.faults.base import Aimed, Firing
from simulator.faults.runtime import AimedT
from simulator.faults.traps.stages import StageTrap

_POLL_SEC = 0.02


class Traps:
    """`Faults` and `Process` for one thread. Healing a fault, or stopping the process, ends what it holds up."""

    def __init__(self, board: Board, stop: threading.Event, *, recorded: bool = False) -> None:
        self._board = board
        self._stop = stop
        self._recorded = recorded
        self._offered: dict[type, list[Injection]] = {}
        self._agenda = Agenda()
        self._fired_id = 0  # the wrappers strike right after they fire

    def armed(self, family: type[AimedT], service: str) -> Sequence[AimedT]:
        # A stage's function asks for each reading, and the runner has just looked for the whole batch.
        injections = (self._board.state if family is StageTrap else self._board.look()).injections
        if not injections:
            return ()
        now_us = self._now_us()
        self._offered[family] = [
            each
            for each in injections
            if isinstance(each.fault, family) and each.fault.is_armed(service, each.elapsed_sec(now_us), each.fired)
        ]
        return [each.fault for each in self._offered[family] if isinstance(each.fault, family)]

    def injection_of(self, fault: Aimed) -> Injection:
        return next(each for offered in self._offered.values() for each in offered if each.fault is fault)

    def fire(self, fault: Aimed, service: str, device_id: str | None, trace_id: str | None, detail: str) -> bool:
        seen = self.injection_of(fault)
        if trace_id in seen.runs:
            return True
        if seen.spent or random() >= fault.probability:
            return False
        with self._board.edit() as state:
            injection, now_us = state.find(seen.id), state.now_us()
            if injection is None or injection.spent or trace_id in injection.runs:
                return injection is not None and trace_id in injection.runs
            injection.fired += 1
            injection.held_until_us = now_us + seconds_to_us(getattr(fault, "delay_sec", 0))
            if fault.sticky:
                injection.runs.append(trace_id)
            if self._recorded:
                at_us = SystemClock().now_us()
                self._board.note(Firing(injection.id, fault.kind, at_us, service, device_id, trace_id, detail))
        self._fired_id = injection.id
        return True

    def crash(self) -> None:
        os.kill(os.getpid(), signal.SIGKILL)

    def pause(self, duration_sec: float) -> None:
        """The supervisor sends both signals, so that SIGCONT cannot come before SIGSTOP."""
        with self._board.edit() as state:
            if injection := state.find(self._fired_id):
                now_us = state.now_us()
                still_frozen = [(pid, until_us) for pid, until_us in injection.frozen if until_us > now_us]
                injection.frozen = [*still_frozen, (os.getpid(), now_us + seconds_to_us(duration_sec))]
        self.sleep(duration_sec)

    def sleep(self, duration_sec: float) -> None:
        until_us = self._board.look().now_us() + seconds_to_us(duration_sec)
        while (left_us := until_us - self._now_us()) > 0 and self._board.look().find(self._fired_id):
            if self._stop.wait(min(left_us / SECOND_US, _POLL_SEC)):
                return

    def later(self, delay_sec: float, action: Callable[[], None]) -> None:
        self._agenda.add(delay_sec, action)

    def _now_us(self) -> int:
        return self._board.state.now_us()
