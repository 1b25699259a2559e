"""In the supervisor's process: begins and ends the acts on the board, and freezes the processes that ask for it."""

import logging
import threading
from contextlib import closing

from cinga.injection.board import Board, Injection
from cinga.injection.world import ProcessWorld
from pipeline.errors import Outage
from simulator.faults.acts import Act

log = logging.getLogger(__name__)

_POLL_SEC = 0.05


class Conductor:
    def __init__(self, board: Board, world: ProcessWorld) -> None:
        self._board = board
        self._world = world
        self._begun: dict[int, Act] = {}
        self._frozen: set[int] = set()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """End every fault, for good."""
        self._closed.set()
        self._thread.join()

    def _work(self) -> None:
        with closing(self._world), closing(self._board):
            while not self._closed.wait(_POLL_SEC):
                state = self._board.look()
                self._freeze(state.frozen_pids())
                for injection in state.injections:
                    if isinstance(injection.fault, Act):
                        self._conduct(injection, injection.fault, injection.elapsed_sec(state.now_us()))
            with self._board.edit():
                self._board.remove()
            self._freeze(set())
            for act in self._begun.values():
                act.end(self._world)

    def _freeze(self, pids: set[int]) -> None:
        for pid in self._frozen - pids:
            self._world.thaw(pid)
        for pid in pids - self._frozen:
            self._world.freeze(pid)
        self._frozen = pids

    def _conduct(self, injection: Injection, act: Act, elapsed_sec: float) -> None:
        if injection.id in self._begun:
            if injection.healed or not act.covers(elapsed_sec) or act.is_instant:
                self._end(injection.id, act)
        elif injection.healed:
            self._remove(injection.id)
        elif elapsed_sec >= act.at_sec and not injection.error:
            self._begin(injection.id, act)

    def _begin(self, injection_id: int, act: Act) -> None:
        log.warning("injecting %s", act)
        error = None
        try:
            act.begin(self._world)
        except Outage as outage:
            act.end(self._world)  # it may be half done
            error = str(outage)
        else:
            self._begun[injection_id] = act
        with self._board.edit() as state:
            if injection := state.find(injection_id):
                injection.fired, injection.error = int(error is None), error

    def _end(self, injection_id: int, act: Act) -> None:
        act.end(self._world)
        del self._begun[injection_id]
        self._remove(injection_id)

    def _remove(self, injection_id: int) -> None:
        with self._board.edit() as state:
            state.remove(injection_id)
