"""Starts, lists and heals the faults of the pipeline that runs on a data folder."""

import socket
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from typing import Any

from cinga.data_folder import Running
from cinga.deployment import Deployment
from cinga.heartbeats import live_heartbeats
from cinga.injection.board import Board, Injection, State
from cinga.waiting import poll
from pipeline.contracts.stages import SERVICE_NAMES
from pipeline.errors import InputError, Outage, WorkError
from pipeline.times import SystemClock
from simulator.faults.acts import Act, Kill, KillEverything, ServerOutage
from simulator.faults.base import MAX_SEC, Fault, Trap
from simulator.faults.devices import DeviceFault, Wrap
from simulator.faults.registry import parse_fault
from simulator.fleet.ids import device_id_of

MAX_ACTIVE = 100
ONLY_OURS = "only the processes that `cinga run` started take faults"

_OPTIONS = {"redis": "--redis", "kafka": "--kafka", "database": "--db"}


class Injector:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._board = Board(deployment.data_dir)

    def start(self, fault: Fault | Mapping[str, Any]) -> Injection:
        """Returns once the fault is in force, unless `at_sec` puts it off. A mistake raises `InputError`."""
        if not isinstance(fault, Fault):
            fault = parse_fault(fault)
        self._require_running()
        unreached = self.out_of_reach(fault)
        with self._board.edit() as state:
            _check(fault, state, unreached)
            injection = state.add(fault, state.now_us())
        if isinstance(fault, Act) and not fault.at_sec:
            self._await(lambda state: not (act := state.find(injection.id)) or bool(act.fired or act.error))
            if (act := self._look().find(injection.id)) and act.error:
                self.heal(act.id)
                raise WorkError(f"{fault.kind} could not be done: {act.error}")
            injection.fired = 1
        return injection

    def hold(self, stage: str, device_id: str) -> Injection:
        """The stage stops with the device's next reading in hand, and goes on when this is healed."""
        return self.start({"kind": "hang", "stage": stage, "device": device_id, "delay_sec": MAX_SEC})

    def active(self) -> list[Injection]:
        """A trap stays here until it is healed, even when it is spent. An act leaves when it is over."""
        return [each for each in self._look().injections if not each.healed] if self._deployment.running() else []

    def heal(self, injection_id: int | None = None) -> list[Injection]:
        """End one fault, or all, and return them. One that is over already is passed by."""
        self._require_running()
        with self._board.edit() as state:
            healed = [each for each in state.injections if injection_id in (None, each.id)]
            for injection in healed:
                if isinstance(injection.fault, Act):
                    injection.healed = True
                else:
                    state.remove(injection.id)
        self._await(lambda state: not any(state.find(each.id) for each in healed))
        return healed

    def out_of_reach(self, fault: Fault) -> list[str]:
        """The services with a worker that this fault should strike and cannot, since `cinga run` did not start it."""
        running = self._require_running()
        if not _works_in_processes(fault, running):
            return []
        unreached = set(SERVICE_NAMES).difference(self._look().services)
        with suppress(Outage), closing(self._deployment.open_db()) as db, db.read() as tx:
            heartbeats, pids = live_heartbeats(tx, SystemClock().now_us()), self._require_running().pids
            for each in heartbeats:
                if each.host != socket.gethostname() or each.pid not in pids.get(each.service, ()):
                    unreached.add(each.service)
        return [name for name in SERVICE_NAMES if name in unreached and getattr(fault, "service", None) in (None, name)]

    def _look(self) -> State:
        with closing(Board(self._deployment.data_dir)) as board:
            return board.look()

    def _await(self, condition: Callable[[State], bool]) -> None:
        poll(lambda: condition(self._look()) or not self._deployment.running())
        if not condition(self._look()):
            raise WorkError("the pipeline stopped first, and its faults ended with it")

    def _require_running(self) -> Running:
        if running := self._deployment.running():
            return running
        raise InputError(
            f"no pipeline is running on {self._deployment.data_dir}: start `cinga run`, or pass --data-dir;"
            " `cinga service` takes no faults"
        )


def _works_in_processes(fault: Fault, running: Running) -> bool:
    if isinstance(fault, ServerOutage):  # an outside server stays, and each process cuts its own connections
        embedded = {"kafka": running.embedded_kafka, "redis": running.embedded_redis, "database": not running.db}
        return not embedded[fault.server]
    return isinstance(fault, Trap | Kill | KillEverything)


def _check(fault: Fault, state: State, unreached: list[str]) -> None:
    if len(state.injections) >= MAX_ACTIVE:
        raise InputError(f"{MAX_ACTIVE} faults are on already: heal some")
    if any(isinstance(value, int) and value >= 2**63 for value in fault.written().values()):
        raise InputError(f"{fault.kind}: a number is too large")
    for server in (fault.server,) if isinstance(fault, ServerOutage) else fault.touches:
        if server in state.protected:
            raise InputError(
                f"{fault.kind} would touch the outside server of {_OPTIONS[server]}: "
                "that needs `cinga run --allow-outside-faults`"
            )
    if unreached and (getattr(fault, "service", None) or not state.services):
        raise InputError(f"{fault.kind} cannot reach {', '.join(unreached)}: {ONLY_OURS}")
    if isinstance(fault, Wrap):
        raise InputError("wrap needs a counter that is near its modulus from the start: use it in a scenario")
    if isinstance(fault, DeviceFault):
        if not state.devices:
            raise InputError(f"{fault.kind} is a fault of simulated devices, and this pipeline has none")
        if fault.device_id and fault.device_id not in map(device_id_of, range(state.devices)):
            raise InputError(f"device: the simulated devices are 0 to {state.devices - 1}")
