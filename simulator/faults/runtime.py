"""What faults need from a runtime. The virtual world and the real processes each supply these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from pipeline.ports import Ports
from simulator.faults.base import Aimed, Server

AimedT = TypeVar("AimedT", bound=Aimed)


class Faults(Protocol):
    """Which traps are set. It is also asked inside SQL transactions, so it must not use the pipeline's database."""

    def armed(self, family: type[AimedT], service: str) -> Sequence[AimedT]:
        """The faults of this class that may fire in this service now."""

    def fire(self, fault: Aimed, service: str, device_id: str | None, trace_id: str | None, detail: str) -> bool:
        """Draw the fault's probability, spend its count and record the firing. False if it does not fire."""


class Process(Protocol):
    """The process that a wrapped service runs in."""

    def crash(self) -> None:
        """Die at once, as by SIGKILL. A supervisor starts the service again."""

    def pause(self, duration_sec: float) -> None:
        """Freeze every thread, as by SIGSTOP, so that Kafka gives the partitions to another worker."""

    def sleep(self, duration_sec: float) -> None:
        """Block the calling worker alone."""

    def later(self, delay_sec: float, action: Callable[[], None]) -> None:
        """Return at once, and call `action` after the delay. It may raise `Outage`."""


@dataclass(frozen=True)
class Site:
    """Where a trap fires."""

    service: str
    faults: Faults
    process: Process
    ports: Ports  # without faults; a change to a buffer is recorded as made from outside


class World(Protocol):
    """What an act can do."""

    @property
    def ports(self) -> Ports:
        """An operator's own connections. What they publish is recorded."""

    def disconnect(self, server: Server) -> None: ...

    def reconnect(self, server: Server) -> None: ...

    def flush_redis(self) -> None: ...

    def wipe_broker(self) -> None:
        """Lose every message and every committed offset."""

    def kill(self, service: str) -> None:
        """SIGKILL all its processes, and keep them down until `start`."""

    def start(self, service: str) -> None: ...
