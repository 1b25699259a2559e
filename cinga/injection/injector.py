"""Starts, lists and heals the faults of the pipeline that runs on a data folder."""

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from cinga.deployment import Deployment
from cinga.injection.board import Board, Injection, State
from cinga.waiting import poll
from pipeline.errors import InputError, WorkError
from simulator.faults.acts import Act, ServerOutage
from simulator.faults.base import MAX_SEC, Fault
from simulator.faults.devices import DeviceFault, Wrap
from simulator.faults.registry import parse_fault
from simulator.fleet.ids import device_id_of

MAX_ACTIVE = 100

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
        with self._board.edit() as state:
            _check(fault, state)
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

    def _look(self) -> State:
        with closing(Board(self._deployment.data_dir)) as board:
            return board.look()

    def _await(self, condition: Callable[[State], bool]) -> None:
        poll(lambda: condition(self._look()) or not self._deployment.running())
        if not condition(self._look()):
            raise WorkError("the pipeline stopped first, and its faults ended with it")

    def _require_running(self) -> None:
        if not self._deployment.running():
            folder = self._deployment.data_dir
            raise InputError(f"no pipeline is running on {folder}: start `cinga run`, or pass --data-dir")


def _check(fault: Fault, state: State) -> None:
    if len(state.injections) >= MAX_ACTIVE:
        raise InputError(f"{MAX_ACTIVE} faults are on already: heal some")
    for server in (fault.server,) if isinstance(fault, ServerOutage) else fault.touches:
        if server in state.protected:
            raise InputError(
                f"{fault.kind} would touch the outside server of {_OPTIONS[server]}: "
                "that needs `cinga run --allow-outside-faults`"
            )
    if (service := getattr(fault, "service", None)) and service not in state.services:
        raise InputError(f"this pipeline runs without {service}, so no fault can reach it")
    if isinstance(fault, Wrap):
        raise InputError("wrap needs a counter that is near its modulus from the start: use it in a scenario")
    if isinstance(fault, DeviceFault):
        if not state.devices:
            raise InputError(f"{fault.kind} is a fault of simulated devices, and this pipeline has none")
        if fault.device_id and fault.device_id not in map(device_id_of, range(state.devices)):
            raise InputError(f"device: the simulated devices are 0 to {state.devices - 1}")
