"""The theatre of virtual time: supervises the processes, and does what the acts ask."""

from collections import Counter
from functools import partial

from pipeline.buffers.memory import EMPTY
from pipeline.contracts.recording_check import OUTSIDE
from pipeline.contracts.stages import SERVICE_NAMES
from pipeline.ports import Database
from pipeline.times import SECOND_US, seconds_to_us
from simulator.checkers.evidence import Receipt
from simulator.clocks import VirtualClock
from simulator.faults.base import Server
from simulator.faults.schedule import Schedule
from simulator.fleet.ids import device_id_of
from simulator.recording import MemoryRecording, buffer_line, recorded
from simulator.scenarios.model import Scenario
from simulator.scenarios.traffic import Post
from simulator.world.devices import VirtualDevice
from simulator.world.process import VirtualProcess
from simulator.world.scheduler import Scheduler
from simulator.world.servers import Servers

_RESTART_US = SECOND_US
_STEPS_PER_VIRTUAL_SECOND = 20_000  # and more for each reading; beyond that a worker is spinning
_MAX_ERRORS = 20


class Runaway(Exception):
    """The services spin, or die again and again, so there is no use in going on."""


class VirtualWorld:
    grace_sec = 0.0

    def __init__(self, scenario: Scenario, db: Database, clock: VirtualClock) -> None:
        self.scenario = scenario
        self.scheduler = Scheduler(clock, scenario.seed)
        self.servers = Servers(self.scheduler, db)
        self.schedule = Schedule(scenario.faults, scenario.seed, clock, clock.now_us())
        self.recording = MemoryRecording()
        self.ports = recorded(self.servers.ports(), self.recording, OUTSIDE)
        self.receipts: list[Receipt] = []
        self.errors: list[str] = []
        self._clock = clock
        self._start_us = clock.now_us()
        self._busy_until_us = 0
        self._step_limit = _STEPS_PER_VIRTUAL_SECOND + 100 * scenario.fleet.devices * scenario.fleet.readings
        self._steps = self._counted_second = 0
        self._held_down: Counter[str] = Counter()
        self._processes: dict[str, list[VirtualProcess]] = {name: [] for name in SERVICE_NAMES}
        self._devices = {
            device_id_of(index): VirtualDevice(self.scheduler, lambda: self._processes["ingest"], self.receipts)
            for index in range(scenario.fleet.devices)
        }
        for name in SERVICE_NAMES:
            self._supervise(name)

    # For the processes

    def restart(self, process: VirtualProcess) -> None:
        self._end(process)
        self.scheduler.after(_RESTART_US, partial(self._supervise, process.name))

    def stay_busy(self, duration_sec: float) -> None:
        self._busy_until_us = max(self._busy_until_us, self._clock.now_us() + seconds_to_us(duration_sec))

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > self._step_limit:
            second = self._clock.now_us() // SECOND_US
            if second - self._counted_second <= 1:
                raise Runaway("a worker keeps working and gets nowhere")
            self._steps, self._counted_second = 0, second
        if len(self.errors) >= _MAX_ERRORS:
            raise Runaway("a service keeps dying")

    # For the director

    def sleep(self, duration_sec: float) -> None:
        self.scheduler.current.sleep(seconds_to_us(duration_sec))

    def sleep_until(self, at_sec: float) -> None:
        if (ahead_us := self._start_us + seconds_to_us(at_sec) - self._clock.now_us()) > 0:
            self.scheduler.current.sleep(ahead_us)

    def send(self, post: Post) -> None:
        self._devices[post.device_id].send(post)

    def is_quiet(self) -> bool:
        settled = self._clock.now_us() > self._busy_until_us + SECOND_US
        return settled and not any(device.unanswered for device in self._devices.values())

    def heal(self) -> None:
        self.schedule.healed = True

    # For the acts

    def disconnect(self, server: Server) -> None:
        self.servers.away[server] += 1

    def reconnect(self, server: Server) -> None:
        self.servers.away -= Counter([server])
        for processes in self._processes.values():
            for process in processes:
                process.wake()

    def flush_redis(self) -> None:
        slots = self.servers.buffers.slots
        self.recording.lines += [buffer_line(device_id, OUTSIDE, EMPTY) for device_id in slots]
        slots.clear()

    def wipe_broker(self) -> None:
        self.servers.bus.wipe()
        self.servers.wake_readers(everyone=True)

    def kill(self, service: str) -> None:
        self._held_down[service] += 1
        for process in list(self._processes[service]):
            self._end(process)

    def start(self, service: str) -> None:
        self._held_down[service] -= 1
        self._supervise(service)

    def _supervise(self, service: str) -> None:
        while not self._held_down[service] and len(self._processes[service]) < self.scenario.workers:
            self._processes[service].append(VirtualProcess(self, service))

    def _end(self, process: VirtualProcess) -> None:
        self._processes[process.name].remove(process)
        process.kill()
        for device in self._devices.values():
            device.lose_connection(process)
