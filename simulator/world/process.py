"""One life of one service's process: a task for each worker, until it is killed."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from greenlet import GreenletExit

from pipeline.errors import Outage
from pipeline.ports import Ports
from pipeline.times import SECOND_US, seconds_to_us
from pipeline.worker import Worker
from services.ingest.intake import Request
from simulator.checkers.evidence import told_briefly
from simulator.faults.wrappers import faulty_ports, faulty_stages
from simulator.wiring import build_service
from simulator.world.scheduler import Task
from simulator.world.servers import Member, remote

if TYPE_CHECKING:
    from simulator.world.virtual import VirtualWorld

SESSION_US = 6 * SECOND_US  # until Kafka gives a silent member's partitions away
_OUTAGE_PAUSE_US = SECOND_US // 4
_LONG_OUTAGE_PAUSE_US = 10 * SECOND_US  # the end of an outage wakes every worker


class VirtualProcess:
    def __init__(self, world: "VirtualWorld", name: str) -> None:
        self.name = name
        self._world = world
        self._scheduler = world.scheduler
        self._member: Member
        self._service = build_service(
            name, self._open_ports, world.scenario.config, faulty_stages(name, world.schedule)
        )
        self._tasks = [Task(self._scheduler, partial(self._work, worker)) for worker in self._service.workers]
        self._member.reader = self._tasks[0]  # the first worker of each service is the one that reads the bus

    def post(self, request: Request) -> None:
        assert self._service.intake
        self._service.intake.requests.put(request)
        self._tasks[1].wake()

    def wake(self) -> None:
        for task in self._tasks:
            task.wake()

    def kill(self) -> None:
        for task in self._tasks:
            task.kill()
        # The broker sees the connection close, or else waits for the session to run out.
        self._scheduler.after(self._scheduler.dice.choice((0, SESSION_US)), self._member.close)

    def crash(self) -> None:
        self._world.restart(self)
        raise GreenletExit

    def pause(self, duration_sec: float) -> None:
        duration_us = seconds_to_us(duration_sec)
        for task in self._tasks:
            task.frozen_until_us = self._scheduler.clock.now_us() + duration_us
        if duration_us > SESSION_US:
            self._scheduler.after(SESSION_US, self._member.expel)
        self.sleep(duration_sec)
        self.wake()

    def sleep(self, duration_sec: float) -> None:
        self._world.stay_busy(duration_sec)
        self._scheduler.current.sleep(seconds_to_us(duration_sec))

    def later(self, delay_sec: float, action: Callable[[], None]) -> None:
        def act() -> None:
            with suppress(Outage):
                action()

        self._world.stay_busy(delay_sec)
        self._scheduler.after(seconds_to_us(delay_sec), act)

    def _open_ports(self) -> Ports:
        world = self._world
        ports = world.servers.ports(partial(setattr, self, "_member"))
        return remote(world.servers, faulty_ports(ports, world.recording, self.name, world.schedule, self))

    def _work(self, worker: Worker) -> None:
        task, now_us, world = self._scheduler.current, self._scheduler.clock.now_us, self._world
        reads = task is self._member.reader
        while True:
            world.count_step()
            try:
                worked = worker.step(0)
            except Outage:
                task.idle(_LONG_OUTAGE_PAUSE_US if world.servers.away else _OUTAGE_PAUSE_US)
                continue
            except Exception as error:
                world.errors.append(f"{self.name} died of {told_briefly(error)}")
                self.crash()
            if worked and not reads:
                self._tasks[0].wake()  # intake has news for admission
            if not worked and not (reads and self._member.has_news()):
                due_us = worker.due_us()
                task.idle(None if due_us is None else max(due_us - now_us(), 1))
