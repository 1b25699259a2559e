"""What an act does to real processes: signals for our own, and cut connections for an outside server."""

import signal
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from cinga.deployment import Deployment
from cinga.injection.board import Board
from cinga.runtime.supervisor import Supervisor
from cinga.waiting import poll
from pipeline.buffers.memory import EMPTY
from pipeline.contracts.recording_check import OUTSIDE
from pipeline.contracts.stages import TOPICS
from pipeline.errors import Outage
from pipeline.ports import Ports
from simulator.faults.base import Server
from simulator.recording import FileRecording, Line, buffer_line, recorded

_CHILDREN = {"kafka": "broker", "redis": "redis"}
_USUAL_PORTS = {"redis": 6379, "database": 5432}
_NOT_RUNNING = (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
_POLL_SEC = 0.002


class ProcessWorld:
    """For one thread. Acts may overlap: a server or a service is back when the last of them has ended."""

    def __init__(
        self, deployment: Deployment, outside: list[Server], supervisor: Supervisor, record: Path | None
    ) -> None:
        self._deployment = deployment
        self._outside = outside
        self._supervisor = supervisor
        self._exits = ExitStack()
        self.board = self._exits.enter_context(closing(Board(deployment.data_dir)))
        self._recording = self._exits.enter_context(closing(FileRecording(record, fresh=False))) if record else None
        self._depths = Counter[str]()
        self._database_lock = self._exits.enter_context(ExitStack())

    @cached_property
    def ports(self) -> Ports:
        ports = self._deployment.open_ports()
        for adapter in (ports.bus, ports.buffers, ports.db):
            self._exits.callback(adapter.close)
        return recorded(ports, self._recording, OUTSIDE)

    def disconnect(self, server: Server) -> None:
        self._depths[server] += 1
        if self._depths[server] == 1:
            if server in self._outside:
                ports = self._ports_of(server)
                with self.board.edit() as state:
                    state.cut[server] = ports
            elif server == "database":
                db = self._database_lock.enter_context(closing(self._deployment.open_db()))
                self._database_lock.enter_context(db.write())
            else:
                self._supervisor.signal(_CHILDREN[server], signal.SIGSTOP)

    def reconnect(self, server: Server) -> None:
        if not self._ends_last(server):
            return
        if server in self._outside:
            with self.board.edit() as state:
                state.cut.pop(server, None)
        elif server == "database":
            self._database_lock.close()
        else:
            self._supervisor.signal(_CHILDREN[server], signal.SIGCONT)

    def flush_redis(self) -> None:
        with closing(self._deployment.open_buffers()) as buffers, self.recording_turn() as lines:
            lines += [buffer_line(device_id, OUTSIDE, EMPTY) for device_id in buffers.flush()]

    def wipe_broker(self) -> None:
        if "kafka" in self._outside:
            with closing(self._deployment.open_bus()) as bus, suppress(Outage):  # the act must still come to its end
                bus.empty(TOPICS)
        else:
            self._supervisor.signal("broker", signal.SIGKILL)

    def kill(self, service: str) -> None:
        self._depths[service] += 1
        self._supervisor.hold_down(service)

    def start(self, service: str) -> None:
        if self._ends_last(service):
            self._supervisor.let_up(service)

    def freeze(self, pid: int) -> None:
        """SIGSTOP, at a moment when the process holds no lock that would freeze the others with it."""
        with ExitStack() as locks, suppress(psutil.NoSuchProcess):
            if self._deployment.sqlite_path and not self._depths["database"]:
                with suppress(Outage):
                    locks.enter_context(self.ports.db.write())
            locks.enter_context(self.recording_turn())
            locks.enter_context(self.board.edit())
            if self._signal_child(pid, psutil.Process.suspend):
                poll(lambda: psutil.Process(pid).status() in _NOT_RUNNING, every_sec=_POLL_SEC)

    def thaw(self, pid: int) -> None:
        with suppress(psutil.NoSuchProcess):
            self._signal_child(pid, psutil.Process.resume)

    def recording_turn(self) -> AbstractContextManager[list[Line]]:
        """In a run that is recorded, no service writes a buffer or publishes meanwhile."""
        return self._recording.turn() if self._recording else nullcontext([])

    def close(self) -> None:
        self._exits.close()

    def _signal_child(self, pid: int, send: Callable[[psutil.Process], None]) -> bool:
        if is_ours := any(pid in pids for pids in self._supervisor.pids().values()):
            send(psutil.Process(pid))
        return is_ours

    def _ends_last(self, name: str) -> bool:
        self._depths[name] -= 1
        return not self._depths[name]

    def _ports_of(self, server: Server) -> list[int]:
        if server == "kafka":
            with closing(self._deployment.open_bus()) as bus:
                return bus.broker_ports()
        url = self._deployment.redis if server == "redis" else self._deployment.db
        port = urlsplit(str(url)).netloc.rpartition(":")[2]
        return [int(port) if port.isdecimal() else _USUAL_PORTS[server]]
